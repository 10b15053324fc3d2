//! Writes gprec traces in Perfetto's format.
