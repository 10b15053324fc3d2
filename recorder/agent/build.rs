//! The agent has a thread, exit handlers and wrappers in other libraries' tables, so it must stay
//! mapped even if the loader that opened it closes it again.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
