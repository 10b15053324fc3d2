//! What `--counters` has the agent say.

use serde::{Deserialize, Serialize};

/// The hardware counters over one launch, which must have [`crate::Flags::SERIALISED`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterMessage {
    pub command: u64,
    /// How often the kernel ran to give these values. More than 1 if it was replayed.
    pub passes: u32,
    pub values: Vec<CounterValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterValue {
    pub name: String,
    pub unit: Option<String>,
    /// Whether it is a share, a rate or the like, whose values it makes no sense to add.
    pub ratio: bool,
    /// One that is not finite is not known.
    pub value: f64,
}
