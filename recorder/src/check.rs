//! `gprec --check`: what can be recorded on this machine, and how to enable the rest.

mod cuda;
mod opencl;

use gprec_ring::Clock;

use crate::{agent, host};

pub(crate) fn run() {
    let agent = match agent::unpack() {
        Ok(path) => format!("ready, at {}", path.display()),
        Err(error) => format!("not usable: {error:#}"),
    };
    let clock = match host::clock() {
        Clock::Tsc => "the time-stamp counter",
        Clock::Monotonic => "clock_gettime, which costs about twice as much a call as the counter",
    };
    let not_yet = || vec!["not recorded by this release".to_owned()];
    let sections = [
        ("Agent", vec![agent]),
        ("Clock", vec![clock.into()]),
        ("OpenCL", opencl::describe()),
        ("Level Zero", not_yet()),
        ("CUDA", cuda::describe()),
    ];
    for (title, lines) in sections {
        for (index, line) in lines.iter().enumerate() {
            eprintln!("{:12}{line}", if index == 0 { title } else { "" });
        }
    }
}
