//! What the recorder did to a launch that makes its time differ from a plain run's.

use gprec_format::Operation;

pub struct Mark {
    /// The name of the property by which an operation has this mark.
    pub name: &'static str,
    /// The character that stands beside a marked kernel's times in a table.
    pub sign: char,
    pub meaning: &'static str,
}

pub const MARKS: [Mark; 2] = [
    Mark {
        name: "instrumented",
        sign: '*',
        meaning: "their times include the counting of --blocks",
    },
    Mark {
        name: "serialised",
        sign: '^',
        meaning: "they ran alone, to be measured, and may have been replayed",
    },
];

impl Mark {
    pub fn is_on(&self, operation: &Operation) -> bool {
        let mut properties = operation.properties.iter();
        properties.any(|(name, value)| name == self.name && *value != 0)
    }
}

pub fn mark_names(operation: &Operation) -> impl Iterator<Item = &'static str> {
    let marks = MARKS.iter().filter(|mark| mark.is_on(operation));
    marks.map(|mark| mark.name)
}
