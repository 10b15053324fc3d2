//! All that is kept of one file, which is one process, with times as they are in the file.

use std::collections::BTreeMap;

use gprec_format::{Api, CommandKind, Scope};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::collectives::Collectives;
use super::event::{Arguments, Event, Role, id};
use super::file::Header;
use super::json::{Fault, Raw, Scanned};
use super::memory::Tensors;
use super::scopes::{self, Scopes};
use crate::source::shortened;
use crate::timeline::{Cause, HostCall, Marker, Span, Text, Texts, Work};

const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Default)]
pub(super) struct Capture {
    pub header: Header,
    /// The entries of `traceEvents`, whatever became of them.
    pub events: u64,
    /// The pids of the host's events. There is only one, unless several files were merged.
    pub pids: IndexSet<u32, FxBuildHasher>,
    /// The names of processes and threads, keyed by pid and, for a thread, its tid.
    pub labels: BTreeMap<(u32, Option<u32>), Text>,
    pub texts: Texts,
    pub shapes: IndexSet<Shape, FxBuildHasher>,
    pub work: Vec<Work>,
    pub calls: Vec<HostCall>,
    pub markers: Vec<Marker>,
    pub scopes: Scopes,
    pub collectives: Collectives,
    pub tensors: Tensors,
    /// The events that were not understood, and a description of the first.
    pub unknown: Option<(u64, String)>,
    pub stack_frames_left_out: u64,
    keeps_stack_frames: bool,
    launches: IndexSet<Launch, FxBuildHasher>,
    /// An index into `launches` for each call that says anything of its work, keyed by correlation.
    launched: FxHashMap<u64, u32>,
}

/// What many kernels or transfers have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub kind: CommandKind,
    pub name: Text,
    pub device: u32,
    pub stream: u32,
    pub registers: Option<u64>,
    pub launch: Launch,
}

/// What stands on the device's event or on its call, depending on the vendor and the release.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Launch {
    grid: Option<[u64; 3]>,
    pub block: Option<[u64; 3]>,
    pub shared_bytes: Option<u64>,
    /// In a shape this is `None`, as sizes vary too much to be shared.
    bytes: Option<u64>,
    grid_is_in_items: bool,
    pub in_graph: bool,
}

impl Launch {
    fn of(args: &Arguments) -> Self {
        let size = |raw: Raw| raw.size().filter(|size| !size.contains(&0));
        Self {
            grid: size(args.grid),
            block: size(args.block),
            shared_bytes: args.shared.count(),
            ..Self::default()
        }
    }

    pub(super) fn global_size(&self) -> Option<[u64; 3]> {
        if self.grid_is_in_items {
            return self.grid;
        }
        let (grid, block) = self.grid.zip(self.block)?;
        Some([0, 1, 2].map(|axis| grid[axis].saturating_mul(block[axis])))
    }
}

impl Capture {
    pub(super) fn new(keeps_stack_frames: bool) -> Self {
        Self {
            keeps_stack_frames,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.work.is_empty() && self.calls.is_empty() && self.markers.is_empty()
    }

    pub(super) fn add(&mut self, event: &Event) -> Scanned<()> {
        let role = event.role()?;
        match role {
            Role::Ignored => {}
            Role::Link => self.add_link(event),
            Role::Label => self.add_label(event),
            Role::Unknown => {
                let (phase, category) = (event.phase.text(), event.category.text());
                let describe = || (0, shortened(&format!("{category:?} with `ph` {phase:?}")));
                self.unknown.get_or_insert_with(describe).0 += 1;
            }
            _ if event.name.is_absent() => return Err(Fault::Expected(&"an event with a `name`")),
            role @ (Role::Kernel | Role::Copy | Role::Fill) => self.add_work(event, role)?,
            Role::Call => self.add_call(event)?,
            role => self.add_marker(event, role)?,
        }
        self.collectives.add(event, role);
        self.tensors.add(event);
        self.events += 1;
        Ok(())
    }

    fn add_label(&mut self, event: &Event) {
        let label = event.args.name.text();
        let (tid, name) = match event.name.unquoted() {
            b"process_name" => (None, &*label),
            // A device's number can be the pid too, and its streams are labelled like threads.
            b"thread_name" if !label.starts_with("stream ") => {
                let own = label
                    .strip_prefix("thread ")
                    .and_then(|rest| rest.split_once('('));
                let own = own.and_then(|(_, name)| name.strip_suffix(')'));
                (Some(id(event.tid)), own.unwrap_or(&label))
            }
            _ => return,
        };
        self.labels
            .insert((id(event.pid), tid), self.texts.intern(name));
    }

    /// Returns the thread. One that was idle throughout has Python stack frames, but no ids.
    fn on_the_host(&mut self, event: &Event) -> u32 {
        let pid = id(event.pid);
        if pid != 0 && self.pids.first() != Some(&pid) {
            self.pids.insert(pid);
        }
        id(event.tid)
    }

    fn add_marker(&mut self, event: &Event, role: Role) -> Scanned<()> {
        let mut name = event.name.text();
        // With its object's address, each call of a method would have a name of its own.
        if role == Role::StackFrame
            && name.starts_with("<built-in method")
            && let Some(at) = memchr::memmem::rfind(name.as_bytes(), b" at 0x")
        {
            name = [&name[..at], ">"].concat().into();
        }
        let (span, text) = (event.span(role)?, self.texts.intern(&name));
        let is_step = name.starts_with("ProfilerStep#");
        if matches!(role, Role::Operator | Role::StackFrame) && !is_step {
            self.scopes.list.push(scopes::Scope {
                span,
                tid: id(event.tid),
                name: text,
                is_python: role == Role::StackFrame,
            });
        }
        if role == Role::StackFrame && !self.keeps_stack_frames {
            self.stack_frames_left_out += 1;
            return Ok(());
        }
        let marker = Marker {
            span,
            name: text,
            scope: match role {
                Role::Mark => Scope::Instant,
                // The backward pass belongs to the step, but runs on other threads.
                _ if is_step => Scope::Process,
                _ => Scope::Thread,
            },
            tid: self.on_the_host(event),
        };
        self.markers.push(marker);
        Ok(())
    }

    /// A link only adds to what is known, so an import does without one that it cannot read.
    fn add_link(&mut self, event: &Event) {
        if let (Some(link), Ok([time, _])) = (event.id.count(), event.span(Role::Link)) {
            let end = usize::from(event.phase.unquoted() == b"f");
            self.scopes.links.entry(link).or_default()[end] = Some((id(event.tid), time));
        }
    }

    fn add_call(&mut self, event: &Event) -> Scanned<()> {
        let (name, correlation) = (event.name.text(), correlation(event)?);
        let launch = Launch {
            bytes: event.args.bytes.count(),
            grid_is_in_items: matches!(
                &*name,
                "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel"
            ),
            in_graph: name.contains("GraphLaunch"),
            ..Launch::of(&event.args)
        };
        if launch != Launch::default() && correlation != 0 {
            let index = self.launches.insert_full(launch).0;
            self.launched.insert(correlation, index as u32);
        }
        let call = HostCall {
            span: event.span(Role::Call)?,
            name: self.texts.intern(&name),
            api: match name.trim_start_matches('_').as_bytes() {
                [b'c', b'u', ..] => Api::Cuda,
                [b'h', b'i', b'p', ..] => Api::Hip,
                _ => Api::Other,
            },
            cause: Cause {
                tid: self.on_the_host(event),
                correlation,
            },
        };
        self.calls.push(call);
        Ok(())
    }

    fn add_work(&mut self, event: &Event, role: Role) -> Scanned<()> {
        let (name, args) = (event.name.text(), &event.args);
        let either = |own: Raw, track: Raw| id(if own.is_absent() { track } else { own });
        let shape = Shape {
            kind: match role {
                Role::Kernel => CommandKind::Kernel,
                Role::Fill => CommandKind::Fill,
                _ => direction(&name),
            },
            name: self.texts.intern(&name),
            device: either(args.device, event.pid),
            stream: either(args.stream, event.tid),
            registers: args.registers.count(),
            launch: Launch::of(args),
        };
        self.work.push(Work {
            span: Some(event.span(role)?),
            shape: self.shapes.insert_full(shape).0 as u32,
            dispatch: None,
            cause: Cause {
                tid: 0,
                correlation: correlation(event)?,
            },
            bytes: count_or_0(args.bytes, &"an event whose `bytes` is a count")?,
        });
        Ok(())
    }

    /// Does what needs all the events, since work can come before its call.
    pub(super) fn complete(&mut self) {
        self.pair_uncorrelated();
        for work in &mut self.work {
            let Some(&call) = self.launched.get(&work.cause.correlation) else {
                continue;
            };
            let (call, mut shape) = (
                self.launches[call as usize],
                self.shapes[work.shape as usize],
            );
            if shape.kind == CommandKind::Kernel {
                shape.launch = Launch {
                    grid: shape.launch.grid.or(call.grid),
                    block: shape.launch.block.or(call.block),
                    shared_bytes: shape.launch.shared_bytes.or(call.shared_bytes),
                    bytes: None,
                    ..call
                };
            } else if work.bytes == 0 {
                work.bytes = call.bytes.unwrap_or(0);
            }
            shape.launch.in_graph = call.in_graph;
            work.shape = self.shapes.insert_full(shape).0 as u32;
        }
        self.launched = FxHashMap::default();

        // A driver call within a runtime call has the same id, which must name one call.
        (self.calls).sort_by_key(|call| (call.cause.correlation, call.span[0], !call.span[1]));
        for same in (self.calls).chunk_by_mut(|a, b| a.cause.correlation == b.cause.correlation) {
            same[1..]
                .iter_mut()
                .for_each(|call| call.cause.correlation = 0);
        }
    }

    /// ROCm 6.1 gives RCCL's kernels the correlation 0. If just as many launches lack a kernel, and
    /// each comes before one of those, then they are each other's, in order.
    fn pair_uncorrelated(&mut self) {
        let is_orphan = |work: &Work| {
            work.cause.correlation == 0
                && self.shapes[work.shape as usize].kind == CommandKind::Kernel
        };
        if !self.work.iter().any(is_orphan) {
            return;
        }
        let mut taken = FxHashSet::from_iter(self.work.iter().map(|work| work.cause.correlation));
        let mut launches = Vec::from_iter(self.calls.iter().filter(|call| {
            let name = self.texts.get(call.name);
            name.contains("Launch")
                && name.contains("Kernel")
                && taken.insert(call.cause.correlation)
        }));
        let mut kernels = Vec::from_iter(self.work.iter_mut().filter(|work| is_orphan(work)));
        launches.sort_by_key(|call| call.span);
        kernels.sort_by_key(|work| work.span);
        let is_in_order = (launches.iter().zip(&kernels))
            .all(|(call, work)| work.span.is_some_and(|span| call.span[0] <= span[0]));
        if launches.len() == kernels.len() && is_in_order {
            for (call, work) in launches.into_iter().zip(kernels) {
                work.cause.correlation = call.cause.correlation;
            }
        }
    }

    /// Returns the span from the first timestamp that can be true to the last, if there is any.
    pub(super) fn extent(&self) -> Option<Span> {
        let spans = || {
            (self.work.iter().filter_map(|work| work.span))
                .chain(self.calls.iter().map(|call| call.span))
                .chain(self.markers.iter().map(|marker| marker.span))
                .filter(|[start, end]| start <= end)
        };
        // A time that is missing is written as 0. That is a true time only in a file whose times
        // were moved to begin there.
        let least = spans().map(|span| span[0]).filter(|&start| start > 0).min();
        let least = least.filter(|&start| start > HOUR_NS).unwrap_or(0);
        let sound = spans().filter(|span| span[0] >= least);
        sound.reduce(|all, span| [all[0].min(span[0]), all[1].max(span[1])])
    }
}

fn correlation(event: &Event) -> Scanned<u64> {
    count_or_0(
        event.args.correlation,
        &"an event whose `correlation` is a count",
    )
}

fn count_or_0(raw: Raw, expected: &'static &'static str) -> Scanned<u64> {
    (raw.count().or(raw.is_absent().then_some(0))).ok_or(Fault::Expected(expected))
}

/// Reads the kind from a name such as `Memcpy HtoD (Pinned -> Device)`. `A` is an array, `P` a
/// peer.
fn direction(name: &str) -> CommandKind {
    match name.split(' ').nth(1).unwrap_or(name) {
        "HtoD" | "HtoA" | "CopyHostToDevice" => CommandKind::HostToDevice,
        "DtoH" | "AtoH" | "CopyDeviceToHost" => CommandKind::DeviceToHost,
        "DtoD" | "DtoA" | "AtoD" | "AtoA" | "PtoP" | "CopyDeviceToDevice" => {
            CommandKind::DeviceToDevice
        }
        _ => CommandKind::OtherTransfer,
    }
}
