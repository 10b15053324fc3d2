//! What the walk needs from expressions: calls, barriers, and statements inside them.

use super::body::{Mention, Usage, Walk};
use super::builtins::is_built_in;
use crate::{Error, flow::Call};
use std::ops::Range;

/// Whether a call that comes after this token in its expression might not be made. In braces, an
/// initialiser is dropped if it is one too many, or if a later one overrides it.
fn may_skip_what_follows(word: &str) -> bool {
    matches!(
        word,
        "&&" | "||" | "?" | "{" | "sizeof" | "vec_step" | "_Generic" | "_Alignof"
    ) || matches!(
        word.trim_matches('_'),
        "typeof" | "typeof_unqual" | "alignof"
    ) || word.starts_with("__builtin_")
}

fn synchronises(function: &str) -> bool {
    matches!(function, "barrier" | "wait_group_events")
        || ["work_group_", "async_work_group_"]
            .iter()
            .any(|start| function.starts_with(start))
}

impl Walk<'_> {
    pub(super) fn expression(&mut self, range: Range<usize>) -> Result<(), Error> {
        let unit = self.unit;
        let mut usage = Usage::Call;
        let mut at = range.start;
        while at < range.end {
            let word = unit.text(at);
            if word == "{" && unit.text_before(at) == "(" {
                at = self.statement_expression(at)?;
                continue;
            }
            if may_skip_what_follows(word) {
                usage = Usage::MaybeCall;
            } else if word == "^" && self.starts_block(at) {
                return Err(self.error(
                    at,
                    "blocks (`^`) cannot be counted; call a function instead",
                ));
            } else if unit.parenthesis_after(at).is_some() {
                self.call(at, range.start, usage)?;
            } else if word == "(" {
                self.check_indirect_call(at)?;
            }
            at += 1;
        }
        Ok(())
    }

    /// Fails if the parentheses at `open` name a function that is then called in a way that we
    /// cannot redirect, as in `(*f)(x)`, `_Generic(x, int: f)(x)` and the attribute `cleanup(f)`.
    fn check_indirect_call(&self, open: usize) -> Result<(), Error> {
        let (unit, end) = (self.unit, self.unit.after(open));
        let is_cleanup = unit.text_before(open).trim_matches('_') == "cleanup"
            && (self.resolve)(unit.text_before(open)).is_empty();
        if unit.text(end) != "(" && !is_cleanup {
            return Ok(());
        }
        let is_bare_function = |&at: &usize| {
            !(self.resolve)(unit.text(at)).is_empty()
                && unit.parenthesis_after(at).is_none()
                && !matches!(unit.text_before(at), "struct" | "union" | "enum")
        };
        match (open..end).find(is_bare_function) {
            Some(at) => {
                let name = unit.text(at);
                let message =
                    format!("this call of `{name}` cannot be counted; write `{name}(...)`");
                Err(self.error(at, &message))
            }
            None => Ok(()),
        }
    }

    /// Tells a block's `^` from an exclusive or, which follows an operand.
    fn starts_block(&self, at: usize) -> bool {
        matches!(
            self.unit.text_before(at),
            "(" | "," | "=" | "return" | ";" | "{"
        ) || self.unit.text(at + 1) == "{"
    }

    fn call(&mut self, at: usize, start: usize, mut usage: Usage) -> Result<(), Error> {
        let name = self.unit.text(at);
        let callees = (self.resolve)(name);
        if callees.is_empty() {
            self.function.synchronises |= synchronises(name);
            return Ok(());
        }
        if is_built_in(name) {
            let message = format!("`{name}` may mean the built-in function or yours; rename yours");
            return Err(self.error(at, &message));
        }
        let before = self.unit.before_attributes(at);
        let follows_type = (start..at).contains(&before)
            && self.unit.is_name(before)
            && !matches!(
                self.unit.text(before),
                "return" | "sizeof" | "__extension__" | "__real__" | "__imag__" | "vec_step"
            );
        if follows_type {
            usage = Usage::Prototype;
        } else {
            let call = |&callee: &usize| Call {
                callee,
                count: self.count.clone(),
            };
            self.function.calls.extend(callees.iter().map(call));
        }
        self.edits.mentions.push(Mention {
            at,
            callees: callees.to_vec(),
            usage,
        });
        Ok(())
    }

    /// GNU's `({ ... })`. It may be skipped, so it has a counter of its own.
    fn statement_expression(&mut self, open: usize) -> Result<usize, Error> {
        let around = (self.count.clone(), self.block);
        let entries = self.counter(open + 1);
        self.flow(entries.clone());
        let end = self.compound(open)?;
        if self.count != entries {
            let message = "a jump out of `({ ... })` cannot be counted; use `do { ... } while (0)`";
            return Err(self.error(open, message));
        }
        (self.count, self.block) = around;
        Ok(end)
    }
}
