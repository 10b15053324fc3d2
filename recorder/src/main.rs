//! Records a GPU program into one small trace.
fn main() {}
