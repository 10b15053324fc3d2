//! What the model keeps of a process's commands and calls.

use std::sync::Arc;

use gprec_format::{CommandKind, Operation, Outcome};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::base::{Name, is_point_to_point};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Compute,
    Collective,
    /// A send or a receive.
    Exchange,
    Upload,
    Download,
    /// A fill, or a copy that involves the host's memory on neither side or on both.
    OtherTransfer,
}

impl Class {
    pub(super) fn is_kernel(self) -> bool {
        matches!(self, Self::Compute | Self::Collective | Self::Exchange)
    }
}

/// A command that keeps a device busy. Its times are on its trace's own clock.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub launch_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    /// The low bits of its call's correlation, which tell apart the calls of one instant.
    pub call: u32,
    pub tid: u32,
    /// An index into `Labels`.
    pub label: u32,
    pub class: Class,
    pub outcome: Outcome,
    /// Whether it stands for a whole graph or list of commands.
    pub is_batch: bool,
}

impl Work {
    pub(super) fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    pub(super) fn is_watched(&self) -> bool {
        self.outcome == Outcome::Watched
    }
}

/// A call in which a thread waited for a device, and that succeeded.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub start_ns: u64,
    pub end_ns: u64,
    pub tid: u32,
}

/// Numbers the kernels by name, and other commands by kind. Sizes are left out, since they vary
/// with the batch.
#[derive(Default)]
pub(super) struct Labels(IndexMap<(CommandKind, String), (Class, Arc<Name>), FxBuildHasher>);

impl Labels {
    pub(super) fn of(&mut self, operation: Operation) -> (u32, Class) {
        let kind = operation.kind;
        let symbol = match kind {
            CommandKind::Kernel | CommandKind::Batch => operation.name,
            _ => String::new(),
        };
        let entry = self.0.entry((kind, symbol));
        let label = entry.index() as u32;
        let (class, _) = entry.or_insert_with_key(|(_, symbol)| {
            let name = Name::new(symbol.clone(), operation.kernel_id);
            let class = match kind {
                CommandKind::Kernel if name.collective().is_some_and(is_point_to_point) => {
                    Class::Exchange
                }
                CommandKind::Kernel if name.is_collective() => Class::Collective,
                CommandKind::Kernel | CommandKind::Batch => Class::Compute,
                CommandKind::HostToDevice => Class::Upload,
                CommandKind::DeviceToHost | CommandKind::Map => Class::Download,
                _ => Class::OtherTransfer,
            };
            (class, name)
        });
        (label, *class)
    }

    /// Returns `None` for a command that is not a single kernel.
    pub(super) fn kernel(&self, label: u32) -> Option<&Arc<Name>> {
        let ((kind, _), (_, name)) = self.0.get_index(label as usize)?;
        (*kind == CommandKind::Kernel).then_some(name)
    }
}
