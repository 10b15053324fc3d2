//! The findings as a part of the report: sentences for people, and a table for programs.

use gprec_analysis::base::units::duration;

use crate::advice::{Finding, Findings};
use crate::doc::{Layout, Part, Value};

impl Findings {
    pub(super) fn parts(&self) -> Vec<Part<'_>> {
        let opening = match self.list.len() {
            0 => "Findings: none",
            1 => "Findings: one, with what its fix would save",
            _ => "Findings, by what their fixes would save: estimates, which may overlap",
        };
        let caveats = self.caveats.iter().map(|caveat| format!("- {caveat}"));
        let opening = [opening.into()].into_iter().chain(caveats);
        let mut parts = vec![Part::Prose(opening.collect())];
        parts.extend((1..).zip(&self.list).map(|(number, finding)| {
            let Finding { id, title, .. } = finding;
            Part::Prose(vec![
                format!("{number}. {title} ({id}): {}", self.saving(finding)),
                format!("- Evidence: {}", finding.evidence),
                format!("- Advice: {}", finding.advice),
            ])
        }));
        let table = Layout::<&Finding>::new("findings")
            .data("id", |finding| Value::text(finding.id))
            .data("title", |finding| Value::text(&finding.title))
            .data("evidence", |finding| Value::text(&finding.evidence))
            .data("advice", |finding| Value::text(&finding.advice))
            .data("saving_ns", |finding| {
                finding.saving_ns.map(Value::duration)
            })
            .data("saving_is_bound", |finding| {
                Value::Bool(finding.has_bound())
            })
            .figure("id", |finding| Value::text(finding.id))
            .figure("title", |finding| Value::text(&finding.title))
            .figure("evidence", |finding| Value::text(&finding.evidence))
            .figure("advice", |finding| Value::text(&finding.advice))
            .figure("saving", |finding| Value::Text(self.saving(finding)))
            .figure("share", |finding| {
                Some(Value::share(
                    finding.saving_ns?.into(),
                    self.covered_ns.into(),
                ))
            });
        parts.push(table.rows("", &self.list));
        parts
    }

    /// Words a saving, as in `about 1.20 s, 62% of the time`.
    fn saving(&self, finding: &Finding) -> String {
        let Some(ns) = finding.saving_ns else {
            let words = if finding.stops_the_job() {
                "fix this first"
            } else {
                "saving unknown"
            };
            return words.into();
        };
        let sign = if finding.has_bound() {
            "at most"
        } else {
            "about"
        };
        match 100.0 * ns as f64 / self.covered_ns.max(1) as f64 {
            ..1.0 => format!("{sign} {}", duration(ns)),
            percent => format!("{sign} {}, {percent:.0}% of the time", duration(ns)),
        }
    }
}
