//! What the walk needs from expressions: calls, barriers, and statements inside them.

use super::body::{Mention, Usage, Walk};
use super::builtins::is_built_in;
use crate::{Error, flow::Call};
use std::ops::Range;

/// Whether a call that comes after this token in its expression might not be made.
fn may_skip_what_follows(word: &str) -> bool {
    matches!(
        word,
        "&&" | "||" | "?" | "sizeof" | "vec_step" | "_Generic" | "_Alignof"
    ) || matches!(
        word,
        "typeof" | "__typeof" | "__typeof__" | "__alignof" | "__alignof__"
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
            }
            at += 1;
        }
        Ok(())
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
        let follows_type = at > start
            && self.unit.is_name(at - 1)
            && !matches!(
                self.unit.text(at - 1),
                "return" | "sizeof" | "__extension__"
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
