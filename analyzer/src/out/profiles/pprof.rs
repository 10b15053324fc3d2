//! pprof's `Profile` message, in gzip. Each site is a location with one line and one function.
//!
//! The message needs only two of protobuf's wire types, and its fields may come in any order, so it
//! is streamed without a protobuf library.

use std::io::{self, Write};

use flate2::{Compression, GzBuilder};
use gprec_analysis::base::printable;
use gprec_analysis::stacks::{Cost, Profile, SiteKind};
use indexmap::IndexSet;

/// The fields of `Profile`.
const SAMPLE_TYPE: u64 = 1;
const SAMPLE: u64 = 2;
const MAPPING: u64 = 3;
const LOCATION: u64 = 4;
const FUNCTION: u64 = 5;
const STRING: u64 = 6;
const DEFAULT_SAMPLE_TYPE: u64 = 14;

/// The comment in the gzip header, by which `-o` knows an earlier export.
pub(crate) const COMMENT: &str = "pprof profile by ganalyze";

type Measure = (&'static str, &'static str, fn(&Cost) -> u64);

const MEASURES: [Measure; 3] = [
    ("device", "nanoseconds", Cost::device_ns),
    ("idle", "nanoseconds", |cost| cost.idle_ns),
    ("launches", "count", |cost| cost.launches),
];

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    /// Makes a message of these numbers, in the fields 1, 2 and so on.
    fn of(numbers: &[u64]) -> Self {
        let fields = (1..).zip(numbers);
        fields.fold(Self::default(), |message, (field, &number)| {
            message.number(field, number)
        })
    }

    fn varint(mut self, mut number: u64) -> Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    fn number(self, field: u64, number: u64) -> Self {
        self.varint(field << 3).varint(number)
    }

    fn bytes(self, field: u64, bytes: &[u8]) -> Self {
        let mut message = self.varint(field << 3 | 2).varint(bytes.len() as u64);
        message.0.extend(bytes);
        message
    }

    fn packed(self, field: u64, numbers: impl Iterator<Item = u64>) -> Self {
        self.bytes(field, &numbers.fold(Self::default(), Self::varint).0)
    }
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = GzBuilder::new()
        .comment(COMMENT)
        .write(out, Compression::default());
    let mut put = |field, bytes: &[u8]| gzip.write_all(&Message::default().bytes(field, bytes).0);
    let mut strings = IndexSet::from([String::new()]);
    let mut string = |text: &str| strings.insert_full(printable(text)).0 as u64;

    for (name, unit, _) in MEASURES {
        put(SAMPLE_TYPE, &Message::of(&[string(name), string(unit)]).0)?;
    }
    let default_type = Message::default().number(DEFAULT_SAMPLE_TYPE, string(MEASURES[0].0));
    // The fields 7 to 9 say that the mapping has names, files and lines, so pprof seeks no binary.
    put(MAPPING, &Message::of(&[1, 0, 0, 0, 0, 0, 1, 1, 1]).0)?;
    let tree = &profile.tree;
    for (id, site) in (1..).zip(tree.sites()) {
        let name = match (&site.function, &site.operator, site.kind) {
            (Some(function), None, kind) if kind != SiteKind::Idle => string(function),
            _ => string(&site.full_label()),
        };
        let file = site.file.as_ref().or(site.library.as_ref());
        // With a system name, pprof would take `<module>` for a template and cut it away.
        let function = [id, name, 0, string(file.map_or("", |file| file))];
        put(FUNCTION, &Message::of(&function).0)?;
        let line = Message::of(&[id, site.line.unwrap_or(0).into()]);
        put(LOCATION, &Message::of(&[id, 1]).bytes(4, &line.0).0)?;
    }
    for (node, cost) in profile.leaves() {
        let locations = (tree.ancestry(node)).map(|node| u64::from(tree.site_index(node)) + 1);
        let values = MEASURES.map(|(.., value)| value(&cost).min(i64::MAX as u64));
        if values != [0; 3] {
            let sample = Message::default().packed(1, locations);
            put(SAMPLE, &sample.packed(2, values.into_iter()).0)?;
        }
    }
    (strings.iter()).try_for_each(|text| put(STRING, text.as_bytes()))?;
    gzip.write_all(&default_type.0)?;
    gzip.finish().map(drop)
}
