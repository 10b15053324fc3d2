//! What is missing from a file, and the words for that.

use std::collections::BTreeMap;

use gprec_format::Damage;

use crate::base::units::counted;

/// What is missing from a file, as far as it has been read.
#[derive(Clone, Default)]
pub struct Losses {
    pub damage: Vec<Damage>,
    pub calls: u128,
    pub commands: u128,
    /// The rows that other damaged chunks held, by the name of their table or kind.
    pub rows: BTreeMap<String, u128>,
    /// Whether the file lacks its end, though nobody is writing it.
    pub cut: bool,
}

impl Losses {
    pub fn describe(&self) -> Option<String> {
        let faults = [
            self.describe_damage(),
            self.describe_records(),
            self.describe_cut(),
        ];
        let faults: Vec<String> = faults.into_iter().flatten().collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    pub fn describe_damage(&self) -> Option<String> {
        let first = self.damage.first()?;
        Some(match self.damage.len() {
            1 => format!("the file is damaged: {first}"),
            places => format!("the file is damaged in {places} places; in the first, {first}"),
        })
    }

    pub fn describe_records(&self) -> Option<String> {
        let calls = counted(self.calls, "call");
        let commands = counted(self.commands, "command");
        let records =
            (self.calls + self.commands > 0).then(|| format!("{calls} and {commands} are lost"));
        let rows = self.rows.iter().map(|(table, &rows)| {
            let verb = if rows == 1 { "is" } else { "are" };
            format!("{} of {table} {verb} lost", counted(rows, "row"))
        });
        records
            .into_iter()
            .chain(rows)
            .reduce(|all, next| format!("{all}; {next}"))
    }

    pub fn describe_cut(&self) -> Option<String> {
        self.cut.then(|| {
            "the trace is unfinished: it was cut short or gprec was killed, so its end is missing"
                .into()
        })
    }
}
