//! What PyTorch says of its collectives.
//!
//! In recent releases, the operator `record_param_comms` has the operation, the sizes and the
//! process group as arguments, and most kernels repeat them. Before that there is only a range such
//! as `nccl:all_reduce`, with the shape of its input. RCCL's collectives look the same as NCCL's.

use std::collections::BTreeMap;

use anyhow::Result;
use gprec_format::ProcessId;
use gprec_format::tables::{CollectiveCall, CollectiveKind, Communicator};
use rustc_hash::FxHashMap;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::event::{Event, Role, id};
use super::json::Raw;
use crate::output::Output;
use crate::timeline::{HostCall, Span};

#[derive(Default)]
pub(super) struct CollectiveArguments<'a> {
    name: Raw<'a>,
    element: Raw<'a>,
    inputs: Raw<'a>,
    outputs: Raw<'a>,
    group: Raw<'a>,
    description: Raw<'a>,
    members: Raw<'a>,
    size: Raw<'a>,
    member: Raw<'a>,
    peer: Raw<'a>,
    sequence: Raw<'a>,
    shapes: Raw<'a>,
    types: Raw<'a>,
}

impl<'a> CollectiveArguments<'a> {
    pub(super) fn field(&mut self, key: &[u8]) -> Option<&mut Raw<'a>> {
        Some(match key {
            b"Collective name" => &mut self.name,
            b"dtype" => &mut self.element,
            b"In msg nelems" => &mut self.inputs,
            b"Out msg nelems" => &mut self.outputs,
            b"Process Group Name" | b"Process Group ID" => &mut self.group,
            b"Process Group Description" => &mut self.description,
            b"Process Group Ranks" => &mut self.members,
            b"Group size" => &mut self.size,
            b"Rank" => &mut self.member,
            b"Src Rank" | b"Dst Rank" => &mut self.peer,
            b"Seq" => &mut self.sequence,
            b"Input Dims" => &mut self.shapes,
            b"Input type" => &mut self.types,
            _ => return None,
        })
    }

    /// Returns one rank's share of the message.
    fn bytes(&self, kind: CollectiveKind) -> Option<u64> {
        use CollectiveKind::{AllToAll, Receive, ReduceScatter, Scatter};
        let elements = match kind {
            ReduceScatter | Scatter | Receive => self.outputs.count()?,
            AllToAll => self.inputs.count()?.checked_div(self.size.count()?)?,
            _ => self.inputs.count()?,
        };
        elements.checked_mul(element_bytes(&self.element.text())?)
    }

    /// The same from the shape of the input, which tells a share only if it is one.
    fn bytes_of_the_input(&self, kind: CollectiveKind) -> Option<u64> {
        if kind.has_shares() && kind != CollectiveKind::AllGather {
            return None;
        }
        let parse = |raw: Raw| serde_json::from_slice::<Value>(raw.0).ok();
        let element = element_bytes(parse(self.types)?[0].as_str()?)?;
        let shapes = parse(self.shapes)?;
        let mut lengths = shapes[0].as_array()?.iter();
        lengths.try_fold(element, |bytes, length| bytes.checked_mul(length.as_u64()?))
    }
}

#[derive(Default)]
pub(super) struct Collectives {
    /// The host's operators, each with its span.
    operators: Vec<(Span, CollectiveCall)>,
    /// The same from ranges, which serve only if no operator or kernel says more.
    ranges: Vec<(Span, CollectiveCall)>,
    /// The kernels, each with its start, which stands in for a launch that the file lacks.
    kernels: Vec<CollectiveCall>,
    /// Each group, with the global ranks of its members if the file lists them all.
    groups: BTreeMap<u64, (Communicator, Vec<u32>)>,
}

impl Collectives {
    /// Takes any event, and keeps what it says of a collective.
    pub(super) fn add(&mut self, event: &Event, role: Role) {
        let args = &event.args.collective;
        let range = event.name.unquoted().strip_prefix(b"nccl:");
        let (name, is_described) = match range {
            _ if !args.name.is_absent() => (args.name.unquoted(), true),
            Some(name) if matches!(role, Role::Range | Role::Operator) => (name, false),
            _ => return,
        };
        let (Some(kind), Ok(span)) = (kind(name), event.span(role)) else {
            return;
        };
        let is_between_two = matches!(kind, CollectiveKind::Send | CollectiveKind::Receive);
        let call = CollectiveCall {
            time_ns: span[0],
            tid: id(event.tid),
            operation: kind.name().into(),
            bytes: match is_described {
                true => args.bytes(kind),
                false => args.bytes_of_the_input(kind),
            },
            communicator: self.add_group(args),
            peer: small(args.peer),
            correlation: event.args.correlation.count().filter(|&id| id != 0),
            // Each rank numbers its own sends and receives.
            sequence: args.sequence.count().filter(|_| !is_between_two),
            is_captured: None,
        };
        match role {
            Role::Kernel if call.correlation.is_some() => self.kernels.push(call),
            Role::Range | Role::Operator if is_described => self.operators.push((span, call)),
            Role::Range | Role::Operator => self.ranges.push((span, call)),
            _ => {}
        }
    }

    fn add_group(&mut self, args: &CollectiveArguments) -> Option<u64> {
        let (name, members) = (args.group.unquoted(), args.members.unquoted());
        if name.is_empty() && matches!(members, b"" | b"[]") {
            return None;
        }
        let communicator = xxh3_64(&[name, members].concat());
        let (group, _) = self.groups.entry(communicator).or_insert_with(|| {
            let description = args.description.text();
            let name = match &*description {
                "" | "undefined" => args.group.text(),
                _ => description,
            };
            let group = Communicator {
                communicator,
                size: small(args.size),
                member: None,
                name: (!name.is_empty()).then(|| (*name).into()),
            };
            // A long list is cut short with dots, and so is not JSON.
            (group, serde_json::from_slice(members).unwrap_or_default())
        });
        group.member = group.member.or(small(args.member));
        Some(communicator)
    }

    /// Writes both tables. `origin` is the timestamp that becomes time 0.
    pub(super) fn write(
        self,
        (process, rank): (ProcessId, Option<u32>),
        origin: u64,
        launches: &[HostCall],
        output: &mut Output,
    ) -> Result<()> {
        let groups = self.groups.into_values().map(|(mut group, members)| {
            let place = members.iter().position(|&member| Some(member) == rank);
            group.member = group.member.or(place.map(|place| place as u32));
            group
        });
        output.write_rows(process, groups)?;

        let mut operators = match self.operators.is_empty() && self.kernels.is_empty() {
            true => self.ranges,
            false => self.operators,
        };
        operators.sort_by_key(|(span, call)| (call.tid, span[0], !span[1]));
        // An operator that encloses another, as a barrier does its all-reduce, launches nothing.
        operators.dedup_by(|inner, outer| {
            let encloses = inner.1.tid == outer.1.tid && inner.0[1] <= outer.0[1];
            if encloses {
                std::mem::swap(inner, outer);
            }
            encloses
        });
        let mut calls = tie(self.kernels, &mut operators, launches);
        calls.extend(operators.into_iter().map(|(_, call)| call));
        calls.sort_by_key(|call| call.time_ns);
        let calls = calls.into_iter().filter_map(|call| {
            let time_ns = call.time_ns.checked_sub(origin)?;
            Some(CollectiveCall { time_ns, ..call })
        });
        output.write_rows(process, calls)
    }
}

/// Gives each operator the correlation of the kernel that it launched, and returns the calls of the
/// kernels that have no operator.
fn tie(
    mut kernels: Vec<CollectiveCall>,
    operators: &mut [(Span, CollectiveCall)],
    launches: &[HostCall],
) -> Vec<CollectiveCall> {
    if kernels.is_empty() {
        return kernels;
    }
    let launches = launches.iter().map(|call| (call.cause.correlation, call));
    let launches: FxHashMap<u64, &HostCall> = launches.collect();
    kernels.retain_mut(|kernel| {
        let Some(launch) = kernel.correlation.and_then(|id| launches.get(&id)) else {
            kernel.tid = 0;
            return true;
        };
        (kernel.tid, kernel.time_ns) = (launch.cause.tid, launch.span[0].min(kernel.time_ns));
        let place = (kernel.tid, launch.span[0]);
        let before = operators.partition_point(|(span, call)| (call.tid, span[0]) <= place);
        match operators[..before].last_mut() {
            Some((span, call))
                if call.tid == kernel.tid
                    && launch.span[0] <= span[1]
                    && call.correlation.is_none() =>
            {
                call.correlation = kernel.correlation;
                false
            }
            _ => true,
        }
    });
    kernels
}

fn small(raw: Raw) -> Option<u32> {
    raw.count()?.try_into().ok()
}

/// Reads a name such as `_allgather_base` or `send 0->1`. `wait`, `init` and `coalesced` are none.
fn kind(name: &[u8]) -> Option<CollectiveKind> {
    use CollectiveKind::*;
    const WORDS: [(&str, CollectiveKind); 11] = [
        ("allreduce", AllReduce),
        ("allgather", AllGather),
        ("reducescatter", ReduceScatter),
        ("alltoall", AllToAll),
        ("barrier", Barrier),
        ("broadcast", Broadcast),
        ("reduce", Reduce),
        ("gather", Gather),
        ("scatter", Scatter),
        ("send", Send),
        ("recv", Receive),
    ];
    let letters = String::from_utf8_lossy(name).replace('_', "");
    let found = WORDS.iter().find(|(word, _)| letters.contains(word));
    found.map(|&(_, kind)| kind)
}

/// Takes the name of a `ScalarType`, or that of its type in C++.
fn element_bytes(name: &str) -> Option<u64> {
    let name = name.trim_start_matches("c10::").to_ascii_lowercase();
    Some(match &*name {
        "byte" | "char" | "bool" | "signed char" | "unsigned char" => 1,
        _ if name.starts_with("float8") || name.starts_with("float4") => 1,
        "short" | "short int" | "half" | "bfloat16" | "uint16" => 2,
        "int" | "float" | "uint32" | "complexhalf" => 4,
        "long" | "long int" | "double" | "uint64" | "complexfloat" => 8,
        "complexdouble" => 16,
        _ => return None,
    })
}
