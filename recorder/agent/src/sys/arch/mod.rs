//! All of the agent's assembly. Another processor needs a file here with the same items.

mod x86_64;

pub(crate) use x86_64::*;
