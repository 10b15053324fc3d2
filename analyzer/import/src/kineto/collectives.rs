//! What PyTorch says of its collectives.
//!
//! In recent releases, the operator `record_param_comms` has the operation, the sizes and the
//! process group as arguments, and most kernels repeat them. Before that there is only a range such
//! as `nccl:all_reduce`, with the shape of its input. RCCL's collectives look the same as NCCL's.

use gprec_format::tables::{CollectiveCall, CollectiveKind, Communicator};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::event::{Event, Role};
use crate::chrome::{Raw, id};
use crate::sink::{Collectives, as_name, collective_kind};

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

/// Takes any event, and keeps what it says of a collective.
pub(super) fn add(collectives: &mut Collectives, event: &Event, role: Role) {
    let args = &event.args.collective;
    let range = event.name.unquoted().strip_prefix(b"nccl:");
    let (name, is_described) = match range {
        _ if !args.name.is_absent() => (args.name.unquoted(), true),
        Some(name) if matches!(role, Role::Range | Role::Operator) => (name, false),
        _ => return,
    };
    let (Some(kind), Ok(span)) = (
        collective_kind(&String::from_utf8_lossy(name)),
        event.span(),
    ) else {
        return;
    };
    let is_between_two = matches!(kind, CollectiveKind::Send | CollectiveKind::Receive);
    let call = CollectiveCall {
        bytes: match is_described {
            true => args.bytes(kind),
            false => args.bytes_of_the_input(kind),
        },
        communicator: add_group(collectives, args),
        peer: small(args.peer),
        correlation: event.args.correlation.count().filter(|&id| id != 0),
        // Each rank numbers its own sends and receives.
        sequence: args.sequence.count().filter(|_| !is_between_two),
        ..Collectives::call(kind, id(event.tid), span[0])
    };
    match role {
        Role::Kernel if call.correlation.is_some() => collectives.kernels.push(call),
        Role::Range | Role::Operator if is_described => collectives.operators.push((span, call)),
        Role::Range | Role::Operator => collectives.ranges.push((span, call)),
        _ => {}
    }
}

fn add_group(collectives: &mut Collectives, args: &CollectiveArguments) -> Option<u64> {
    let (name, members) = (args.group.unquoted(), args.members.unquoted());
    if name.is_empty() && matches!(members, b"" | b"[]") {
        return None;
    }
    let communicator = xxh3_64(&[name, members].concat());
    let (group, _) = collectives.groups.entry(communicator).or_insert_with(|| {
        let description = args.description.text();
        let name = match &*description {
            "" | "undefined" => args.group.text(),
            _ => description,
        };
        let group = Communicator {
            communicator,
            size: small(args.size),
            member: None,
            name: (!name.is_empty()).then(|| as_name(&name).into()),
        };
        // A long list is cut short with dots, and so is not JSON.
        (group, serde_json::from_slice(members).unwrap_or_default())
    });
    group.member = group.member.or(small(args.member));
    Some(communicator)
}

fn small(raw: Raw) -> Option<u32> {
    raw.count()?.try_into().ok()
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
