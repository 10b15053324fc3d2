//! Reads the events of one file, which is one process.

use std::collections::BTreeMap;

use gprec_format::{Api, CommandKind, Scope};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::event::{Arguments, Event, Role};
use super::header::{self, Header};
use super::{collectives, memory};
use crate::chrome::{Dialect, Flaw, Raw, id, wide_id};
use crate::output::LeftOut;
use crate::sink::{
    Capture, Cause, Clock, Level, Settings, Shape, Text, Work, api_of, direction, in_items,
};

/// The year 2001 in Unix time. A timestamp that is later than this needs no base.
const DATED_NS: u64 = 1_000_000_000_000_000_000;

#[derive(Default)]
pub(super) struct Reader {
    capture: Capture,
    header: Header,
    /// The pids of the host's events. There is only one, unless several files were merged.
    pub pids: IndexSet<u32, FxBuildHasher>,
    /// The names of processes and threads, keyed by pid and, for a thread, its tid.
    labels: BTreeMap<(u32, Option<u32>), Text>,
    pub left_out: LeftOut,
    pub stack_frames_left_out: u64,
    keeps_stack_frames: bool,
    /// Until `finish`, the shape of each piece of work is an index into these.
    drafts: IndexSet<Draft, FxBuildHasher>,
    launches: IndexSet<Launch, FxBuildHasher>,
    /// An index into `launches` for each call that says anything of its work, keyed by correlation.
    launched: FxHashMap<u64, u32>,
}

/// What a device's event says of its shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Draft {
    kind: CommandKind,
    name: Text,
    device: u64,
    stream: u64,
    registers: Option<u64>,
    launch: Launch,
}

/// What stands on the device's event or on its call, depending on the vendor and the release.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Launch {
    grid: Option<[u64; 3]>,
    block: Option<[u64; 3]>,
    shared_bytes: Option<u64>,
    /// In a draft this is `None`, as sizes vary too much to be shared.
    bytes: Option<u64>,
    grid_is_in_items: bool,
    in_graph: bool,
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
}

impl Draft {
    fn with(self, call: Launch) -> Shape {
        let (own, is_kernel) = (self.launch, self.kind == CommandKind::Kernel);
        let of_kernel = if is_kernel { call } else { Launch::default() };
        let (grid, block) = (own.grid.or(of_kernel.grid), own.block.or(of_kernel.block));
        Shape {
            global_size: match of_kernel.grid_is_in_items {
                true => grid,
                false => in_items(grid, block),
            },
            local_size: block,
            settings: Settings {
                registers: self.registers,
                shared_bytes: own.shared_bytes.or(of_kernel.shared_bytes),
                in_graph: call.in_graph,
                ..Settings::default()
            },
            ..Shape::new(self.kind, self.name, self.device, self.stream)
        }
    }
}

impl Dialect for Reader {
    type Arguments<'a> = Arguments<'a>;

    const MEMBERS: &'static [&'static str] = &header::KEYS;
    const WHEN_CUT: &'static str = ". PyTorch writes the GPU's work last";

    fn event(&mut self, event: &Event) -> Result<(), Flaw> {
        let role = Role::of(event);
        match role {
            Role::Ignored => {}
            Role::Link => self.add_link(event),
            Role::Label => self.add_label(event),
            Role::Unknown => self.leave_out(event),
            Role::Kernel | Role::Copy | Role::Fill => {
                self.add_work(event, role).map_err(Flaw::of_work)?;
            }
            Role::Call => self.add_call(event)?,
            role => self.add_marker(event, role)?,
        }
        collectives::add(&mut self.capture.collectives, event, role);
        memory::add(&mut self.capture.tensors, event);
        Ok(())
    }

    fn member(&mut self, key: &[u8], value: Raw) {
        self.header.add(key, value);
    }

    fn is_empty(&self) -> bool {
        self.capture.is_empty()
    }
}

impl Reader {
    pub(super) fn new(keeps_stack_frames: bool) -> Self {
        Self {
            keeps_stack_frames,
            ..Self::default()
        }
    }

    fn leave_out(&mut self, event: &Event) {
        let (kind, args) = (event.kind(), &event.args);
        let words = ["kernel", "memcpy", "memset", "hpu_op", "ccp_events"];
        let is_work = event.phase.unquoted() == b"X"
            && (words
                .iter()
                .any(|word| kind.to_ascii_lowercase().contains(word))
                || !(args.device.is_absent() && args.stream.is_absent())
                || event.pid.unquoted() == b"CUDA functions");
        self.left_out.add(&kind, is_work, 1);
    }

    fn add_label(&mut self, event: &Event) {
        let label = event.args.name.text();
        let (tid, name) = match event.name.unquoted() {
            _ if label.is_empty() => return,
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
        (self.labels).insert((id(event.pid), tid), self.capture.texts.intern(name));
    }

    /// Returns the thread. One that was idle throughout has Python stack frames, but no ids.
    fn on_the_host(&mut self, event: &Event) -> u32 {
        let pid = id(event.pid);
        if pid != 0 && self.pids.first() != Some(&pid) && !event.category.is_absent() {
            self.pids.insert(pid);
        }
        id(event.tid)
    }

    fn add_marker(&mut self, event: &Event, role: Role) -> Result<(), Flaw> {
        let mut name = event.label()?;
        // With its object's address, each call of a method would have a name of its own.
        if role == Role::StackFrame
            && name.starts_with("<built-in method")
            && let Some(at) = memchr::memmem::rfind(name.as_bytes(), b" at 0x")
        {
            name = [&name[..at], ">"].concat().into();
        }
        let (span, text) = (event.span()?, self.capture.texts.intern(&name));
        let is_step = name.starts_with("ProfilerStep#");
        let level = match role {
            Role::Operator if !is_step => Some(Level::Operator),
            Role::StackFrame => Some(Level::Python),
            _ => None,
        };
        if let Some(level) = level {
            self.capture.scopes.add(level, text, id(event.tid), span);
        }
        if role == Role::StackFrame && !self.keeps_stack_frames {
            self.stack_frames_left_out += 1;
            return Ok(());
        }
        let scope = match role {
            Role::Mark => Scope::Instant,
            // The backward pass belongs to the step, but runs on other threads.
            _ if is_step => Scope::Process,
            _ => Scope::Thread,
        };
        let tid = self.on_the_host(event);
        self.capture.add_marker(text, scope, tid, span);
        Ok(())
    }

    /// A link only adds to what is known, so an import does without one that it cannot read.
    fn add_link(&mut self, event: &Event) {
        if let (Some(link), Ok([time, _])) = (event.id.count(), event.span()) {
            let end = usize::from(event.phase.unquoted() == b"f");
            self.capture.scopes.links.entry(link).or_default()[end] = Some((id(event.tid), time));
        }
    }

    fn add_call(&mut self, event: &Event) -> Result<(), Flaw> {
        let (name, span) = (event.label()?, event.span()?);
        let correlation = event.args.correlation.count().unwrap_or(0);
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
        let tid = self.on_the_host(event);
        (self.capture).add_call(&name, Cause { tid, correlation }, span, None);
        Ok(())
    }

    /// Work whose times cannot be read is kept without any.
    fn add_work(&mut self, event: &Event, role: Role) -> Result<(), Flaw> {
        let (name, args, span) = (event.label()?, &event.args, event.span());
        let either = |own: Raw, track: Raw| wide_id(if own.is_absent() { track } else { own });
        let draft = Draft {
            kind: match role {
                Role::Kernel => CommandKind::Kernel,
                Role::Fill => CommandKind::Fill,
                _ => kind_of_copy(&name),
            },
            name: self.capture.texts.intern(&name),
            device: either(args.device, event.pid),
            stream: either(args.stream, event.tid),
            registers: args.registers.count(),
            launch: Launch::of(args),
        };
        self.capture.work.push(Work {
            span: span.ok(),
            shape: self.drafts.insert_full(draft).0 as u32,
            dispatch: None,
            cause: Cause {
                tid: 0,
                correlation: args.correlation.count().unwrap_or(0),
            },
            bytes: args.bytes.count().unwrap_or(0),
        });
        span.map(drop)
    }

    /// Does what needs all the events, since work can come before its call.
    pub(super) fn finish(mut self) -> Capture {
        self.pair_uncorrelated();
        let (mut capture, header) = (self.capture, self.header);
        let mut shapes = FxHashMap::default();
        for work in &mut capture.work {
            let index = self.launched.get(&work.cause.correlation).copied();
            let call = index.map_or(Launch::default(), |index| self.launches[index as usize]);
            let draft = self.drafts[work.shape as usize];
            if draft.kind != CommandKind::Kernel && work.bytes == 0 {
                work.bytes = call.bytes.unwrap_or(0);
            }
            let shape = || capture.shapes.insert_full(draft.with(call)).0 as u32;
            work.shape = *shapes.entry((work.shape, index)).or_insert_with(shape);
        }

        // HIP's calls have CUDA's category, so only their names tell.
        let mut apis = (capture.calls.iter()).map(|call| api_of(capture.texts.get(call.name)));
        let described = if header.is_amd { Api::Hip } else { Api::Other };
        let api = apis.find(|&api| api != Api::Other).unwrap_or(described);
        capture.describe_devices(|shape| header.describe(shape.device, api));
        for number in memory::devices(&mut capture, api) {
            (capture.devices.entry(number)).or_insert_with(|| header.describe(number, api));
        }

        let pid = self.pids.first().copied().unwrap_or(0);
        for (&(_, tid), &name) in self.labels.range((pid, None)..=(pid, Some(u32::MAX))) {
            let name = capture.texts.get(name).to_owned();
            match tid {
                Some(tid) => _ = capture.threads.insert(tid, name),
                None => capture.program = Some(name),
            }
        }
        let starts = (capture.work.iter().filter_map(|work| work.span))
            .chain(capture.calls.iter().map(|call| call.span))
            .chain(capture.markers.iter().map(|marker| marker.span));
        let votes = starts
            .take(99)
            .map(|[start, _]| if start > DATED_NS { 1 } else { -1 });
        let base_ns = (votes.sum::<i32>() > 0).then_some(0).or(header.base_ns);
        Capture {
            host: header.host,
            pid: Some(pid),
            rank: header.rank,
            world_size: header.world_size,
            clock: base_ns.map_or(Clock::Unstated, Clock::Unix),
            is_merged: self.pids.len() > 1,
            ..capture
        }
    }

    /// ROCm 6.1 gives RCCL's kernels the correlation 0. If just as many launches lack a kernel, and
    /// each comes before one of those, then they are each other's, in order.
    fn pair_uncorrelated(&mut self) {
        let Capture {
            work, calls, texts, ..
        } = &mut self.capture;
        let is_orphan = |work: &Work| {
            work.cause.correlation == 0
                && self.drafts[work.shape as usize].kind == CommandKind::Kernel
        };
        if !work.iter().any(is_orphan) {
            return;
        }
        let mut taken = FxHashSet::from_iter(work.iter().map(|work| work.cause.correlation));
        let mut launches = Vec::from_iter(calls.iter().filter(|call| {
            let name = texts.get(call.name);
            name.contains("Launch")
                && name.contains("Kernel")
                && taken.insert(call.cause.correlation)
        }));
        let mut kernels = Vec::from_iter(work.iter_mut().filter(|work| is_orphan(work)));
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
}

/// Reads the kind from a name such as `Memcpy HtoD (Pinned -> Device)`.
fn kind_of_copy(name: &str) -> CommandKind {
    match name.split(' ').nth(1).unwrap_or(name) {
        "CopyHostToDevice" => CommandKind::HostToDevice,
        "CopyDeviceToHost" => CommandKind::DeviceToHost,
        "CopyDeviceToDevice" => CommandKind::DeviceToDevice,
        word => direction(word).unwrap_or(CommandKind::OtherTransfer),
    }
}
