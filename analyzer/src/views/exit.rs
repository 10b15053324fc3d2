//! How a program ended, in words and as the two columns that programs get.

use gprec_format::Exit;

use crate::doc::Value;

pub(super) fn describe(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exit status {code}"),
        Exit::Signal(signal) => match signal_hook::low_level::signal_name(signal) {
            Some(name) => format!("killed by {name}"),
            None => format!("killed by signal {signal}"),
        },
    }
}

pub(super) fn code(exit: Option<Exit>) -> Option<Value> {
    match exit? {
        Exit::Code(code) => Some(Value::id(code)),
        Exit::Signal(_) => None,
    }
}

pub(super) fn signal(exit: Option<Exit>) -> Option<Value> {
    match exit? {
        Exit::Code(_) => None,
        Exit::Signal(signal) => Some(Value::id(signal)),
    }
}
