//! Arithmetic on [`Count`]s.
//!
//! While a function is analysed alone, `per_item` stands for its number of calls, and sites are
//! numbered within it. [`crate::flow`] turns those into a kernel's terms.

use crate::{Count, Term};

impl Count {
    /// Once for each call of the function.
    pub(crate) fn once() -> Self {
        Self {
            per_item: 1,
            terms: Vec::new(),
        }
    }

    pub(crate) fn site(site: u32) -> Self {
        Self {
            per_item: 0,
            terms: vec![Term { site, factor: 1 }],
        }
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        self.plus_times(other, 1)
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        self.plus_times(other, -1)
    }

    pub(crate) fn times(&self, factor: i64) -> Self {
        Self::default().plus_times(self, factor)
    }

    /// `self + other * factor`.
    pub(crate) fn plus_times(&self, other: &Self, factor: i64) -> Self {
        let mut terms = self.terms.clone();
        terms.extend(other.terms.iter().map(|term| Term {
            site: term.site,
            factor: term.factor.wrapping_mul(factor),
        }));
        // A stable sort merges the two sorted runs in linear time.
        terms.sort_by_key(|term| term.site);
        terms.dedup_by(|next, kept| {
            let same = next.site == kept.site;
            if same {
                kept.factor = kept.factor.wrapping_add(next.factor);
            }
            same
        });
        terms.retain(|term| term.factor != 0);
        terms.shrink_to_fit();
        let per_item = self
            .per_item
            .wrapping_add(other.per_item.wrapping_mul(factor));
        Self { per_item, terms }
    }
}
