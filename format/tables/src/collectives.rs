//! What a program asked of a library of collectives, such as NCCL.
//!
//! A kernel's name says little of its collective, and nothing of its size or its peers. These rows
//! add that. The analyzer ties each call to its kernel, and matches the kernels across ranks.

use std::sync::Arc;

crate::table! {
    /// One process's membership of a communicator. It has no time, so every window keeps it.
    Communicator in "communicators" {
        /// The same on every member, such as NCCL's hash of the communicator.
        communicator: u64 as Id,
        /// The number of members.
        size: Option<u32> as Integer,
        /// This process's rank among the members.
        member: Option<u32> as Integer,
        /// What the framework calls the group, such as `default_pg`.
        name: Option<Arc<str>> as Text,
    }
}

crate::table! {
    /// One call of a collective, or of a send or a receive.
    ///
    /// Without a `correlation`, the call belongs to the next collective kernel that its thread
    /// launches. So the calls of one group all belong to the kernel that the group's end launches.
    CollectiveCall in "collective_calls" {
        /// The start of the call, which is not later than the launch of its kernel.
        time_ns: u64 as Time,
        tid: u32 as Integer,
        /// The [name](CollectiveKind::name) of a [`CollectiveKind`].
        operation: Arc<str> as Text,
        /// The count times the size of the type, as NCCL's functions take them. For an operation
        /// that [has a share for each rank](CollectiveKind::has_shares), that is one share.
        bytes: Option<u64> as Integer,
        communicator: Option<u64> as Id,
        /// The other end of a send or a receive, or the root, as a rank in the communicator.
        peer: Option<u32> as Integer,
        /// The correlation id of the call that launched the kernel, where the writer knows it.
        correlation: Option<u64> as Integer,
        /// The collective's number in its communicator, where that is the same on every member.
        sequence: Option<u64> as Integer,
        /// Whether the call was captured into a graph, and so launched nothing.
        is_captured: Option<bool> as Boolean,
    }
}

/// What a collective does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum CollectiveKind {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Barrier,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    Send,
    Receive,
    /// Sends and receives in one kernel, or one of the two if it is not known which.
    SendReceive,
    Other,
}

impl CollectiveKind {
    pub const ALL: [Self; 13] = [
        Self::AllReduce,
        Self::AllGather,
        Self::ReduceScatter,
        Self::AllToAll,
        Self::Barrier,
        Self::Broadcast,
        Self::Reduce,
        Self::Gather,
        Self::Scatter,
        Self::Send,
        Self::Receive,
        Self::SendReceive,
        Self::Other,
    ];

    /// The names are part of the file format.
    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "all-reduce",
            Self::AllGather => "all-gather",
            Self::ReduceScatter => "reduce-scatter",
            Self::AllToAll => "all-to-all",
            Self::Barrier => "barrier",
            Self::Broadcast => "broadcast",
            Self::Reduce => "reduce",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Send => "send",
            Self::Receive => "receive",
            Self::SendReceive => "send-receive",
            Self::Other => "other",
        }
    }

    /// A name that a later release added is [`Self::Other`].
    pub fn named(name: &str) -> Self {
        let mut kinds = Self::ALL.into_iter();
        kinds
            .find(|kind| kind.name() == name)
            .unwrap_or(Self::Other)
    }

    /// Whether the whole message is made of an equal share for each rank.
    pub fn has_shares(self) -> bool {
        matches!(
            self,
            Self::AllGather | Self::ReduceScatter | Self::AllToAll | Self::Gather | Self::Scatter
        )
    }
}
