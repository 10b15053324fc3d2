//! The walk's rules for `if`, loops and `switch`.

use super::body::{Enclosing, Insertion, Switch, Walk};
use super::eval::{Width, evaluate};
use super::trips::{Header, constant_trips};
use crate::{Branch, Count, Error, Loop};
use std::ops::Range;

/// How many tokens we look ahead for the end of a statement without braces.
const SHORT_STATEMENT: usize = 256;

/// An `if` whose `then` is about to be walked.
struct Choice {
    then: usize,
    not_taken: Count,
    /// The site of an `else` that we add.
    added_else: Option<u32>,
}

/// A `for` or `while` whose body is about to be walked.
struct Head {
    test: Range<usize>,
    step: Range<usize>,
    body: usize,
    entries: Count,
    iterations: Count,
}

// The functions that recurse keep little on the stack, and leave the rest to those that do not.
impl Walk<'_> {
    fn constant(&self, range: Range<usize>) -> Option<bool> {
        evaluate(&self.unit.tokens[range], Width::Code, &|_| None).map(|value| value.bits != 0)
    }

    /// The inside of the parentheses that follow the keyword at `at`.
    fn parenthesised(&self, at: usize) -> Result<Range<usize>, Error> {
        Ok(at + 2..self.expect(at + 1, "(")? - 1)
    }

    /// Walks a statement for which [`Insertion::Open`] has been inserted.
    fn braced(&mut self, at: usize) -> Result<usize, Error> {
        // Its own braces are no second level of nesting.
        let end = if self.unit.text(at) == "{" {
            self.compound(at)
        } else {
            self.statement(at)
        }?;
        self.insert(end, Insertion::Close);
        Ok(end)
    }

    /// `else if` is followed in a loop, as generated chains run to thousands.
    pub(super) fn if_chain(&mut self, mut at: usize) -> Result<usize, Error> {
        let mut joined = Count::default();
        let mut open_braces = 0;
        let end = loop {
            let choice = self.choice(at)?;
            let end = self.braced(choice.then)?;
            joined = joined.plus(&self.count);
            self.flow(choice.not_taken);
            if self.unit.text(end) != "else" {
                if let Some(site) = choice.added_else {
                    self.insert(end, Insertion::Else);
                    self.insert(end, Insertion::Count(site));
                    open_braces += 1;
                }
                break end;
            }
            at = end + 1;
            // Compilers limit the nesting of braces, so a chain gets them only for a counter.
            let (sites, mark) = (self.function.sites, self.edits.insertions.len());
            self.shorten_count(at);
            let continues = self.unit.text(at) == "if";
            if !continues || self.function.sites > sites {
                self.edits.insertions.insert(mark, (at, Insertion::Open));
                open_braces += usize::from(continues);
            }
            if !continues {
                break self.braced(at)?;
            }
        };
        self.edits
            .insertions
            .extend(std::iter::repeat_n((end, Insertion::Close), open_braces));
        self.flow(joined.plus(&self.count));
        Ok(end)
    }

    fn choice(&mut self, at: usize) -> Result<Choice, Error> {
        let block = self.mark(at)?;
        let test = self.parenthesised(at)?;
        let then = test.end + 1;
        self.expression(test.clone())?;
        self.insert(then, Insertion::Open);
        let mut added_else = None;
        let taken = match self.constant(test.clone()) {
            Some(holds) => self.count.times(holds.into()),
            None if self.is_bounds_check(test) => {
                let site = *added_else.insert(self.function.new_site());
                self.count.minus(&Count::site(site))
            }
            None => self.counter(then),
        };
        let not_taken = self.count.minus(&taken);
        let place = Some(self.unit.tokens[at].place);
        let branch = Branch {
            block,
            place,
            taken: taken.clone(),
            not_taken: not_taken.clone(),
        };
        self.function.branches.push(branch);
        self.flow(taken);
        Ok(Choice {
            then,
            not_taken,
            added_else,
        })
    }

    /// Whether this is like `if (id < n) { ... }` around the rest of a function. Few work-items fail
    /// such a test, and a counter that stays 0 is not flushed, so we count those.
    fn is_bounds_check(&self, test: Range<usize>) -> bool {
        let then = test.end + 1;
        let end = match self.unit.text(then) {
            "{" => Some(self.unit.after(then)),
            _ => self
                .unit
                .level(then)
                .take(SHORT_STATEMENT)
                .find(|&at| matches!(self.unit.text(at), ";" | "else"))
                .filter(|&at| self.unit.text(at) == ";")
                .map(|at| at + 1),
        };
        self.depth == 1
            && end.is_some_and(|end| self.unit.text(end) == "}")
            && self.unit.contains(test, &["<", "<="])
    }

    pub(super) fn top_tested_loop(&mut self, at: usize) -> Result<usize, Error> {
        let head = self.loop_head(at)?;
        let end = self.braced(head.body)?;
        self.loop_tail(head)?;
        Ok(end)
    }

    fn loop_head(&mut self, at: usize) -> Result<Head, Error> {
        let block = self.mark(at)?;
        let inside = self.parenthesised(at)?;
        let body = inside.end + 1;
        let (mut test, mut step, mut trips) = (inside.clone(), 0..0, None);
        if self.unit.text(at) == "for" {
            let first = self.find(inside.start, ";")?;
            let second = self.find(first + 1, ";")?;
            self.expression(inside.start..first)?;
            (test, step) = (first + 1..second, second + 1..inside.end);
            if !self.has_goto {
                let header = Header {
                    open: at + 1,
                    first,
                    second,
                    close: inside.end,
                };
                trips = constant_trips(self.unit, &header, self.fuel);
            }
        }
        self.insert(body, Insertion::Open);
        let entries = self.count.clone();
        let iterations = match trips {
            Some(trips) => entries.times(trips),
            None => self.counter(body),
        };
        self.begin_loop(at, block, iterations.clone());
        Ok(Head {
            test,
            step,
            body,
            entries,
            iterations,
        })
    }

    fn begin_loop(&mut self, at: usize, block: u32, iterations: Count) {
        self.function.loops.push(Loop {
            block,
            place: Some(self.unit.tokens[at].place),
            entries: self.count.clone(),
            iterations: iterations.clone(),
        });
        self.enclosing.push(Enclosing::default());
        self.flow(iterations);
    }

    fn loop_tail(&mut self, head: Head) -> Result<(), Error> {
        let Enclosing {
            breaks, continues, ..
        } = self.enclosing.pop().unwrap_or_default();
        self.flow(self.count.plus(&continues));
        self.expression(head.step)?;
        self.flow(self.count.plus(&head.entries));
        self.loop_test(head.test, &head.iterations, &breaks)
    }

    /// Passes a loop's test, which held `passes` times, to the code after the loop.
    fn loop_test(
        &mut self,
        test: Range<usize>,
        passes: &Count,
        breaks: &Count,
    ) -> Result<(), Error> {
        let endless = test.is_empty() || self.constant(test.clone()) == Some(true);
        if !endless && self.constant(test.clone()).is_none() {
            self.current_block(test.start)?;
        }
        self.expression(test)?;
        self.flow(if endless {
            breaks.clone()
        } else {
            self.count.minus(passes).plus(breaks)
        });
        Ok(())
    }

    pub(super) fn do_loop(&mut self, at: usize) -> Result<usize, Error> {
        let repeats = self.do_head(at)?;
        let end = self.braced(at + 1)?;
        self.do_tail(end, &repeats)
    }

    /// Gives how often the loop goes round again.
    fn do_head(&mut self, at: usize) -> Result<Count, Error> {
        let block = self.mark(at)?;
        self.insert(at + 1, Insertion::Open);
        let after_body = self.unit.after(at + 1);
        // The `do { ... } while (0)` of macros is no loop.
        if self.unit.text(at + 1) == "{"
            && self.constant(self.parenthesised(after_body)?) == Some(false)
        {
            self.enclosing.push(Enclosing::default());
            return Ok(Count::default());
        }
        let iterations = self.counter(at + 1);
        let repeats = iterations.minus(&self.count);
        self.begin_loop(at, block, iterations);
        Ok(repeats)
    }

    fn do_tail(&mut self, at: usize, repeats: &Count) -> Result<usize, Error> {
        self.expect(at, "while")?;
        let test = self.parenthesised(at)?;
        let Enclosing {
            breaks, continues, ..
        } = self.enclosing.pop().unwrap_or_default();
        self.flow(self.count.plus(&continues));
        self.loop_test(test.clone(), repeats, &breaks)?;
        self.expect(test.end + 1, ";")
    }

    pub(super) fn switch(&mut self, at: usize) -> Result<usize, Error> {
        let body = self.switch_head(at)?;
        let end = self.braced(body)?;
        let Enclosing { breaks, switch, .. } = self.enclosing.pop().unwrap_or_default();
        let skipped = switch
            .filter(|switch| !switch.has_default)
            .map(|switch| switch.unmatched);
        self.flow(self.count.plus(&breaks).plus(&skipped.unwrap_or_default()));
        Ok(end)
    }

    fn switch_head(&mut self, at: usize) -> Result<usize, Error> {
        let block = self.mark(at)?;
        let selector = self.parenthesised(at)?;
        let body = selector.end + 1;
        self.expression(selector)?;
        self.insert(body, Insertion::Open);
        let entries = self.count.clone();
        let switch = Switch {
            block,
            unmatched: entries.clone(),
            entries,
            has_default: false,
        };
        self.enclosing.push(Enclosing {
            switch: Some(switch),
            ..Enclosing::default()
        });
        self.flow(Count::default());
        Ok(body)
    }

    /// Passes `case ...:` or `default:`.
    pub(super) fn case(&mut self, at: usize) -> Result<usize, Error> {
        let mut open_questions = 0;
        let colon = self.unit.level(at).find(|&at| {
            open_questions +=
                i32::from(self.unit.text(at) == "?") - i32::from(self.unit.text(at) == ":");
            open_questions < 0
        });
        let next = colon.ok_or_else(|| self.error(at, "this lacks its `:`"))? + 1;
        let count = self.counter(next);
        let taken = count.minus(&self.count);
        let Some(switch) = self
            .enclosing
            .iter_mut()
            .rev()
            .find_map(|outer| outer.switch.as_mut())
        else {
            return Err(self.error(at, "this label is not in a switch"));
        };
        switch.has_default |= self.unit.text(at) == "default";
        switch.unmatched = switch.unmatched.minus(&taken);
        self.function.branches.push(Branch {
            block: switch.block,
            place: Some(self.unit.tokens[at].place),
            not_taken: switch.entries.minus(&taken),
            taken,
        });
        self.flow(count);
        self.mark(at)?;
        Ok(next)
    }
}
