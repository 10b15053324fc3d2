//! The library that gprec injects into a program.
