//! End-to-end tests of gprec and ganalyze.
