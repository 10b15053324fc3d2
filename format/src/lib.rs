//! The gprec trace model and its file format.
