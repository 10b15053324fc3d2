//! Reads collectives and communicators from the payloads of NCCL's ranges.
//!
//! `binaryData` begins with four words of 8 bytes: the domain, the schema, the payload's size and an
//! offset. The payload follows, and `NVTX_PAYLOAD_SCHEMA_ENTRIES` has the offset of each of its fields.

use anyhow::Result;
use gprec_format::tables::{CollectiveCall, CollectiveKind, Communicator};
use rustc_hash::FxHashMap;

use crate::database::Database;
use crate::sink::{Collectives, Span, collective_kind};

const HEADER_BYTES: usize = 32;

/// The offset of each field, keyed by domain and schema, and then by the field's name.
pub(super) struct Payloads(FxHashMap<(u32, u32), FxHashMap<String, usize>>);

struct Payload<'p> {
    fields: Option<&'p FxHashMap<String, usize>>,
    bytes: &'p [u8],
}

fn word<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

impl Payload<'_> {
    fn field<const N: usize>(&self, name: &str) -> Option<[u8; N]> {
        word(
            self.bytes,
            HEADER_BYTES.checked_add(*self.fields?.get(name)?)?,
        )
    }

    fn long(&self, name: &str) -> Option<u64> {
        self.field(name).map(u64::from_le_bytes)
    }

    fn int(&self, name: &str) -> Option<u32> {
        i32::from_le_bytes(self.field(name)?).try_into().ok()
    }
}

impl Payloads {
    pub(super) fn read(database: &Database) -> Result<Self> {
        let mut schemas = FxHashMap::<_, FxHashMap<_, _>>::default();
        let columns = ["domainId?", "schemaId?", "name?", "offset?"];
        database.rows(
            "NVTX_PAYLOAD_SCHEMA_ENTRIES",
            columns,
            |[domain, schema, name, offset]| {
                let fields = schemas
                    .entry((domain.id()? as u32, schema.id()? as u32))
                    .or_default();
                fields.insert(name.text()?.into(), offset.count().unwrap_or(0) as usize);
                Some(())
            },
        )?;
        Ok(Self(schemas))
    }

    /// Takes a range of NCCL's, such as `AllReduce`.
    pub(super) fn add(
        &self,
        function: &str,
        bytes: Option<&[u8]>,
        (tid, span): (u32, Span),
        collectives: &mut Collectives,
    ) {
        let bytes = bytes.unwrap_or_default();
        let [domain, schema] = [0, 8].map(|at| word(bytes, at).map(u32::from_le_bytes));
        let payload = Payload {
            fields: domain.zip(schema).and_then(|key| self.0.get(&key)),
            bytes,
        };
        let communicator = payload
            .long("NCCL communicator ID")
            .filter(|&hash| hash != 0);
        // A split or a shrink gives the size and the rank of its parent.
        let is_membership = ["CommInitRank", "CommDestroy", "CommAbort"]
            .iter()
            .any(|own| function.starts_with(own));
        if let Some(communicator) = communicator.filter(|_| is_membership) {
            let group = Communicator {
                communicator,
                size: payload.int("No. of ranks"),
                member: payload.int("Rank"),
                name: None,
            };
            collectives.groups.insert(communicator, (group, Vec::new()));
        } else if let Some(kind) = collective_kind(function) {
            let bytes = payload.long("Message size [bytes]");
            // NCCL drops an empty collective, so its row would be taken for that of the next kernel.
            if bytes != Some(0) || matches!(kind, CollectiveKind::Send | CollectiveKind::Receive) {
                let call = CollectiveCall {
                    bytes,
                    communicator,
                    peer: payload.int("Peer rank").or(payload.int("Root")),
                    ..Collectives::call(kind, tid, span[0])
                };
                collectives.operators.push((span, call));
            }
        }
    }
}
