//! Counts as sums over sites, and their arithmetic.

plain_data! {
    /// How often something ran: `per_item * work-items + Σ factor * total of site`.
    ///
    /// The arithmetic wraps at 2^64, and the result is exact. Being linear, it holds for one launch
    /// and for the sums over many.
    #[derive(Default)]
    pub struct Count {
        /// The factor of the launch's number of work-items: the product of its global sizes.
        pub per_item: i64,
        /// Sorted by site, with no factor of 0.
        pub terms: Vec<Term>,
    }

    /// One site's part in a [`Count`].
    #[derive(Copy)]
    pub struct Term {
        /// The site's index in the kernel's buffer.
        pub site: u32,
        /// What its total is multiplied by.
        pub factor: i64,
    }
}

impl Count {
    /// The count, given each site's total over its tiles and buckets.
    ///
    /// # Panics
    /// If a term's site lies past the end of `site_totals`.
    pub fn evaluate(&self, work_items: u64, site_totals: &[u64]) -> u64 {
        let base = work_items.wrapping_mul(self.per_item as u64);
        self.terms.iter().fold(base, |sum, term| {
            sum.wrapping_add(site_totals[term.site as usize].wrapping_mul(term.factor as u64))
        })
    }

    /// Once for each work-item or, while a function is analysed alone, for each call of it.
    pub fn once() -> Self {
        Self {
            per_item: 1,
            terms: Vec::new(),
        }
    }

    pub fn site(site: u32) -> Self {
        Self {
            per_item: 0,
            terms: vec![Term { site, factor: 1 }],
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.plus_times(other, 1)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus_times(other, -1)
    }

    pub fn times(&self, factor: i64) -> Self {
        Self::default().plus_times(self, factor)
    }

    /// `self + other * factor`.
    pub fn plus_times(&self, other: &Self, factor: i64) -> Self {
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
