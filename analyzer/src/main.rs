//! Turns gprec traces into tables and timelines.
fn main() {}
