//! The limits that bound the rewriters' time, memory and stack. The crate's documentation states
//! them.

use crate::Error;

pub(crate) const MAX_INPUT_BYTES: usize = 256 << 20;
/// Tokens read from files and made by macros, in one unit. A long token counts as several.
pub(crate) const MAX_TOKENS: usize = 16 << 20;
/// The deepest nesting of statements, `#include`s, macro calls in arguments and constant
/// expressions.
pub(crate) const MAX_NESTING: usize = 256;
pub(crate) const MAX_BLOCKS_PER_FUNCTION: usize = 50_000;
pub(crate) const MAX_MAP_ENTRIES: usize = 16 << 20;
pub(crate) const MAX_PROBES: usize = 32;

/// An allowance of work, for input whose cost is not bounded by its size.
pub(crate) struct Budget {
    limit: usize,
    spent: usize,
    unit: &'static str,
}

impl Budget {
    pub(crate) fn new(limit: usize, unit: &'static str) -> Self {
        Self {
            limit,
            spent: 0,
            unit,
        }
    }

    pub(crate) fn spend(&mut self, amount: usize) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(amount);
        if self.spent > self.limit {
            return Err(Error::new(format!(
                "the program needs more than {} {}; split it into smaller programs",
                self.limit, self.unit
            )));
        }
        Ok(())
    }
}

pub(crate) fn check_size(what: &str, bytes: usize) -> Result<(), Error> {
    if bytes > MAX_INPUT_BYTES {
        return Err(Error::new(format!(
            "{what} is larger than {} MiB; split it into smaller programs",
            MAX_INPUT_BYTES >> 20
        )));
    }
    Ok(())
}
