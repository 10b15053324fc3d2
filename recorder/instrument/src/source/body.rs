//! A walk over one function's statements that decides where counters go.
//!
//! The walk carries the count of the point that it has reached. Each real choice gets one counter,
//! and everything else follows because what flows in flows out: an `else` ran as often as its `if`
//! was reached, less its `then`.

use super::files::Files;
use super::outline::{Outline, is_attribute};
use crate::flow::Function;
use crate::limits::{MAX_BLOCKS_PER_FUNCTION, MAX_NESTING};
use crate::{Block, Count, Error, Line};

/// A count with more terms gets a counter of its own, which keeps the map's size linear.
const MAX_TERMS: usize = 48;

/// Text to put before a token.
#[derive(Clone, Copy)]
pub(super) enum Insertion {
    Open,
    Close,
    Else,
    Count(u32),
    /// After the `;` of a `return`.
    Returned,
}

#[derive(Default)]
pub(super) struct Edits {
    /// The insertions, each with its token's index. Those at one index apply in order.
    pub insertions: Vec<(usize, Insertion)>,
    /// Each name of one of the program's functions, by token index.
    pub mentions: Vec<Mention>,
    pub returns_early: bool,
    pub declares_local_memory: bool,
}

pub(super) struct Mention {
    pub at: usize,
    /// Several, if the name is overloaded.
    pub callees: Vec<usize>,
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    /// A call that is made whenever its statement runs.
    Call,
    /// A call that may be skipped, as after `&&`.
    MaybeCall,
    Prototype,
}

/// A loop or `switch` that the walk is in.
#[derive(Default)]
pub(super) struct Enclosing {
    pub breaks: Count,
    pub continues: Count,
    pub switch: Option<Switch>,
}

pub(super) struct Switch {
    pub block: u32,
    pub entries: Count,
    /// The entries that no label so far has taken.
    pub unmatched: Count,
    pub has_default: bool,
}

pub(super) struct Walk<'a> {
    pub unit: &'a Outline,
    pub files: &'a Files,
    /// The functions that a name can mean.
    pub resolve: &'a dyn Fn(&str) -> &'a [usize],
    pub fuel: &'a mut usize,
    pub has_goto: bool,
    pub function: Function,
    pub edits: Edits,
    /// How often control reaches the point of the walk.
    pub count: Count,
    /// The block that the next statement continues, if any.
    pub block: Option<u32>,
    pub enclosing: Vec<Enclosing>,
    pub depth: usize,
}

impl Walk<'_> {
    /// Walks the body whose `{` is at `open`.
    pub(super) fn function_body(&mut self, open: usize) -> Result<(), Error> {
        self.compound(open)?;
        if self.function.blocks.is_empty() {
            self.current_block(open)?;
        }
        self.edits.insertions.sort_by_key(|&(at, _)| at);
        self.edits.mentions.sort_by_key(|mention| mention.at);
        Ok(())
    }

    pub(super) fn error(&self, at: usize, message: &str) -> Error {
        let token = &self.unit.tokens[at.min(self.unit.tokens.len() - 1)];
        self.files.error(token.place, message)
    }

    pub(super) fn expect(&self, at: usize, text: &str) -> Result<usize, Error> {
        if self.unit.text(at) != text {
            return Err(self.error(
                at,
                &format!("expected `{text}`, not `{}`", self.unit.text(at)),
            ));
        }
        Ok(self.unit.after(at))
    }

    pub(super) fn find(&self, start: usize, text: &str) -> Result<usize, Error> {
        self.unit
            .find(start, text)
            .ok_or_else(|| self.error(start, &format!("this lacks its `{text}`")))
    }

    pub(super) fn insert(&mut self, at: usize, insertion: Insertion) {
        self.edits.insertions.push((at, insertion));
    }

    /// Puts a new counter before the token at `at`.
    pub(super) fn counter(&mut self, at: usize) -> Count {
        let site = self.function.new_site();
        self.insert(at, Insertion::Count(site));
        Count::site(site)
    }

    /// Ends the current block. The next runs `count` times.
    pub(super) fn flow(&mut self, count: Count) {
        self.count = count;
        self.block = None;
    }

    pub(super) fn shorten_count(&mut self, at: usize) {
        if self.count.terms.len() > MAX_TERMS {
            self.count = self.counter(at);
        }
    }

    pub(super) fn current_block(&mut self, at: usize) -> Result<u32, Error> {
        if let Some(block) = self.block {
            return Ok(block);
        }
        let blocks = self.function.blocks.len();
        if blocks >= MAX_BLOCKS_PER_FUNCTION {
            let message = format!("this function has over {blocks} blocks; split it");
            return Err(self.error(at, &message));
        }
        let token = &self.unit.tokens[at];
        self.function.blocks.push(Block {
            count: self.count.clone(),
            function: 0,
            place: Some(token.place),
            offset: token.offset,
            instructions: Vec::new(),
        });
        Ok(*self.block.insert(blocks as u32))
    }

    /// Records that a statement starts at `at`, and gives its block.
    pub(super) fn mark(&mut self, at: usize) -> Result<u32, Error> {
        let block = self.current_block(at)?;
        let place = self.unit.tokens[at].place;
        if self
            .function
            .lines
            .last()
            .is_none_or(|last| last.place != place)
        {
            self.function.lines.push(Line { place, block });
        }
        Ok(block)
    }

    pub(super) fn compound(&mut self, open: usize) -> Result<usize, Error> {
        let close = self.unit.after(open) - 1;
        let mut at = open + 1;
        while at < close {
            self.shorten_count(at);
            at = self.statement(at)?;
        }
        Ok(close + 1)
    }

    /// Walks the statement at `at`, and gives the index after it. Counters may land inside it at
    /// its own level, so the caller sees to it that it stands within braces.
    pub(super) fn statement(&mut self, at: usize) -> Result<usize, Error> {
        if self.depth >= MAX_NESTING {
            return Err(self.too_deep(at));
        }
        let at = self.labels(at)?;
        self.depth += 1;
        let end = match self.unit.text(at) {
            "{" => self.compound(at),
            // A label may end a block.
            "}" => Ok(at),
            "if" => self.if_chain(at),
            "for" | "while" => self.top_tested_loop(at),
            "do" => self.do_loop(at),
            "switch" => self.switch(at),
            _ => self.simple(at),
        };
        self.depth -= 1;
        end
    }

    fn too_deep(&self, at: usize) -> Error {
        let message = format!("statements nest over {MAX_NESTING} deep; move some into a function");
        self.error(at, &message)
    }

    /// Passes the labels and attributes before a statement.
    fn labels(&mut self, mut at: usize) -> Result<usize, Error> {
        loop {
            at = match (self.unit.text(at), self.unit.text(at + 1)) {
                (word, "(") if is_attribute(word) => self.unit.after(at + 1),
                ("[", "[") => self.unit.after(at),
                ("case", _) | ("default", ":") => self.case(at)?,
                (_, ":") if self.unit.is_name(at) => {
                    let count = self.counter(at + 2);
                    self.flow(count);
                    self.mark(at)?;
                    at + 2
                }
                _ => return Ok(at),
            };
        }
    }

    /// A jump, a declaration or an expression.
    fn simple(&mut self, at: usize) -> Result<usize, Error> {
        let semicolon = self.find(at, ";")?;
        let word = self.unit.text(at);
        // Statements that a macro of the device's opens would hide their control flow here.
        let is_keyword = |&at: &usize| {
            matches!(
                self.unit.text(at),
                "if" | "else" | "for" | "while" | "do" | "switch" | "case"
            ) || matches!(self.unit.text(at), "return" | "break" | "continue" | "goto")
        };
        let own_level = || self.unit.level(at).take_while(|&at| at < semicolon);
        let stray = own_level()
            .skip(usize::from(word != "else"))
            .find(is_keyword);
        if let Some(stray) = stray {
            let message = format!("expected `;` before `{}`", self.unit.text(stray));
            return Err(self.error(stray, &message));
        }
        let says = |words: &[&str]| own_level().any(|at| words.contains(&self.unit.text(at)));
        self.edits.declares_local_memory |= says(&["local", "__local"]) && !says(&["*"]);
        self.mark(at)?;
        self.expression(at..semicolon)?;
        match word {
            "return" => {
                self.insert(semicolon + 1, Insertion::Returned);
                let is_last = self.depth == 1 && self.unit.text(semicolon + 1) == "}";
                self.edits.returns_early |= !is_last;
            }
            "goto" => {}
            "break" | "continue" => {
                let mut outward = self.enclosing.iter_mut().rev();
                let Some(target) = outward.find(|outer| word == "break" || outer.switch.is_none())
                else {
                    return Err(self.error(at, &format!("`{word}` is not in a loop")));
                };
                let sum = if word == "break" {
                    &mut target.breaks
                } else {
                    &mut target.continues
                };
                *sum = sum.plus(&self.count);
            }
            _ => return Ok(semicolon + 1),
        }
        self.flow(Count::default());
        Ok(semicolon + 1)
    }
}
