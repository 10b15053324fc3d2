//! The profile for programs: a row for each sampled instruction.

use std::cmp::Reverse;
use std::sync::Arc;

use gprec_analysis::stalls::Site;

use super::{Sort, View};
use crate::doc::{Document, Layout, Part, Value};

/// Keeps the `top` rows with most samples, of `rows` in the order of the code. Returns how many
/// it has left out.
pub(super) fn keep_top<T>(
    rows: &mut Vec<T>,
    samples: impl Fn(&T) -> u128,
    top: usize,
    sort: Sort,
) -> usize {
    let omitted = rows.len().saturating_sub(top);
    let mut ranked: Vec<_> = rows.drain(..).enumerate().collect();
    ranked.sort_by_cached_key(|(_, row)| Reverse(samples(row)));
    ranked.truncate(top);
    if sort == Sort::Address {
        ranked.sort_unstable_by_key(|(position, _)| *position);
    }
    rows.extend(ranked.into_iter().map(|(_, row)| row));
    omitted
}

impl<'a> View<'a> {
    /// In a flat table, a site has a row for each of its reasons.
    pub(crate) fn sites(&self, is_flat: bool) -> Document<'a> {
        let mut sites: Vec<Site> = self.stalls.sites().collect();
        keep_top(&mut sites, |site| site.counts.total(), self.rows, self.sort);
        let table = if is_flat {
            site_columns(|&(site, _, _): &(Site, &str, u64)| site)
                .data("reason", |&(_, reason, _)| Value::text(reason))
                .data("samples", |&(_, _, samples)| Value::count(samples))
                .rows("", sites.into_iter().flat_map(Site::by_reason))
        } else {
            let reasons = |site: &Site| {
                let reasons = site.kernel.named(site.counts);
                let reasons = reasons.map(|(name, samples)| (name.clone(), Value::count(samples)));
                Value::Object(reasons.collect())
            };
            site_columns(|site: &Site| *site)
                .data("samples", |site| Value::Count(site.counts.total()))
                .data("reasons", reasons)
                .rows("", sites)
        };
        vec![
            Part::Field("samples", Value::Count(self.stalls.samples())),
            Part::Field("overflowed", Value::Bool(self.stalls.overflowed)),
            table,
        ]
    }
}

fn site_columns<'a, Row: 'a>(site: fn(&Row) -> Site<'a>) -> Layout<'a, Row> {
    let text = |text: &Option<Arc<str>>| text.as_deref().map(Value::text);
    let name = move |row: &Row| site(row).kernel.name.as_ref();
    Layout::new("sites")
        .data("kernel", move |row| name(row).map(Value::name))
        .data("kernel_id", move |row| name(row)?.hex_id().map(Value::Text))
        .data("symbol", move |row| name(row)?.mangled().map(Value::text))
        .data("ip", move |row| site(row).place.address.map(Value::id))
        .data("offset", move |row| site(row).place.offset.map(Value::id))
        .data("file", move |row| text(&site(row).place.file))
        .data("line", move |row| site(row).place.line.map(Value::id))
        .data("instruction", move |row| text(&site(row).place.instruction))
}
