//! The outline of a preprocessed unit: its brackets, and where its functions are declared.
//!
//! Neither types nor expressions are parsed. That is what lets the device's own types, qualifiers
//! and macros through without our knowing them.

use super::files::Files;
use super::lex::{Kind, Token};
use crate::Error;
use rustc_hash::FxHashSet;
use std::ops::Range;

pub(super) struct Outline {
    pub tokens: Vec<Token>,
    /// Directives, each with the index of the token that it comes before.
    pub directives: Vec<(usize, Token)>,
    /// For a bracket, the index of the one that matches it.
    partners: Vec<u32>,
    pub declarations: Vec<Declaration>,
    /// The names of its variables at file scope that outlive a launch, and of constants that may
    /// hold their addresses. A few other words of their declarations are among them.
    pub lasting: FxHashSet<String>,
}

/// A function's prototype or definition, as token indices.
pub(super) struct Declaration {
    pub range: Range<usize>,
    pub name: usize,
    /// The `(` of its parameters.
    pub parameters: usize,
    /// The `{` of its body.
    pub body: Option<usize>,
}

pub(super) fn is_attribute(word: &str) -> bool {
    matches!(
        word,
        "__attribute__" | "__attribute" | "__kernel_exec" | "kernel_exec"
    )
}

pub(super) fn is_kernel_word(word: &str) -> bool {
    matches!(
        word,
        "kernel" | "__kernel" | "__kernel_exec" | "kernel_exec"
    )
}

/// Words of a declaration that take parentheses and are not its name.
fn takes_parentheses(word: &str) -> bool {
    is_attribute(word)
        || matches!(
            word,
            "typeof" | "__typeof" | "__typeof__" | "_Alignas" | "_Atomic"
        )
        || matches!(
            word,
            "asm" | "__asm" | "__asm__" | "__declspec" | "_Static_assert"
        )
}

impl Outline {
    pub(super) fn new(all: Vec<Token>, files: &Files) -> Result<Self, Error> {
        let (mut tokens, mut directives) = (Vec::with_capacity(all.len()), Vec::new());
        for token in all {
            if token.text.starts_with("gprec_") {
                let message = format!(
                    "`{}` starts with gprec_, which we need; rename it",
                    token.text
                );
                return Err(files.error(token.place, &message));
            }
            match token.kind {
                Kind::Directive => directives.push((tokens.len(), token)),
                _ => tokens.push(token),
            }
        }
        let partners = pair_brackets(&tokens, files)?;
        let mut outline = Self {
            tokens,
            directives,
            partners,
            declarations: Vec::new(),
            lasting: FxHashSet::default(),
        };
        let mut start = 0;
        while start < outline.tokens.len() {
            start = outline.declaration(start, files)?;
        }
        Ok(outline)
    }

    /// The token's text; empty beyond either end.
    pub(super) fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| &token.text)
    }

    pub(super) fn text_before(&self, at: usize) -> &str {
        self.text(at.wrapping_sub(1))
    }

    pub(super) fn is_name(&self, at: usize) -> bool {
        self.tokens
            .get(at)
            .is_some_and(|token| token.kind == Kind::Name)
    }

    /// The index after this token, or after the bracketed group that it opens.
    pub(super) fn after(&self, at: usize) -> usize {
        self.partners
            .get(at)
            .map_or(at, |&partner| at.max(partner as usize))
            + 1
    }

    /// The index of the token before `at`, passing over attributes.
    pub(super) fn before_attributes(&self, mut at: usize) -> usize {
        while self.text_before(at) == ")" {
            let open = self.partners[at - 1] as usize;
            if !is_attribute(self.text_before(open)) {
                break;
            }
            at = open - 1;
        }
        at.wrapping_sub(1)
    }

    /// The indices from `start` to the bracket that closes around it, with each inner group
    /// standing as its opening bracket.
    pub(super) fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), |&at| Some(self.after(at)))
            .take_while(|&at| !matches!(self.text(at), "" | ")" | "]" | "}"))
    }

    pub(super) fn find(&self, start: usize, text: &str) -> Option<usize> {
        self.level(start).find(|&at| self.text(at) == text)
    }

    pub(super) fn contains(&self, range: Range<usize>, words: &[&str]) -> bool {
        self.tokens[range]
            .iter()
            .any(|token| words.contains(&&*token.text))
    }

    /// The `(` after the name at `at`, in `name(` or `(name)(`.
    pub(super) fn parenthesis_after(&self, at: usize) -> Option<usize> {
        let wrapped = self.text_before(at) == "(" && self.text(at + 1) == ")";
        let next = at + 1 + usize::from(wrapped);
        (self.is_name(at) && self.text(next) == "(").then_some(next)
    }

    /// How many parameters or arguments follow the `(` at `open`.
    pub(super) fn list_length(&self, open: usize) -> usize {
        match (self.text(open + 1), self.text(open + 2)) {
            (")", _) | ("void", ")") => 0,
            _ => {
                1 + self
                    .level(open + 1)
                    .filter(|&at| self.text(at) == ",")
                    .count()
            }
        }
    }

    /// Whether one of `words` is among the declaration's specifiers and attributes.
    pub(super) fn says(&self, declaration: &Declaration, words: &[&str]) -> bool {
        let end = declaration.body.unwrap_or(declaration.range.end);
        self.contains(declaration.range.start..declaration.name, words)
            || self.contains(self.after(declaration.parameters)..end, words)
    }

    pub(super) fn is_kernel(&self, declaration: &Declaration) -> bool {
        (declaration.range.start..declaration.name).any(|at| is_kernel_word(self.text(at)))
    }

    /// Reads one declaration at file scope, and gives the index after it.
    fn declaration(&mut self, start: usize, files: &Files) -> Result<usize, Error> {
        let mut function = None;
        let mut has_value = false;
        let mut at = start;
        let body = loop {
            match self.text(at) {
                "" => return Err(files.error(self.tokens[start].place, "this lacks its `;`")),
                ";" => break None,
                "{" if function.is_some() && !has_value => break Some(at),
                "=" => has_value = true,
                word if takes_parentheses(word) && self.text(at + 1) == "(" => at += 1,
                // The name may be inside, as in `int (*rows(void))[4]`.
                "(" if function.is_none() && !has_value => {
                    at += 1;
                    continue;
                }
                _ if function.is_none() && !has_value => {
                    let is_list = |&open: &usize| {
                        !matches!(self.text(open + 1), "*" | "^")
                            && self.text(self.after(open)) != "("
                    };
                    function = self
                        .parenthesis_after(at)
                        .filter(is_list)
                        .map(|open| (at, open));
                }
                _ => {}
            }
            at = self.after(at);
        };
        let range = start..self.after(at);
        let is_type = self.contains(start..at, &["typedef"]);
        match function {
            Some((name, parameters)) if !is_type => {
                self.declarations.push(Declaration {
                    range: range.clone(),
                    name,
                    parameters,
                    body,
                });
            }
            _ if is_type => {}
            _ => self.mark_lasting(start, at),
        }
        Ok(range.end)
    }

    fn mark_lasting(&mut self, start: usize, semicolon: usize) {
        let names_one = (start..semicolon).any(|at| self.lasting.contains(self.text(at)));
        if names_one || self.declares_global(start, semicolon) {
            let names: Vec<_> = self
                .declared_names(start..semicolon)
                .map(Into::into)
                .collect();
            self.lasting.extend(names);
        }
    }

    fn declared_names(&self, range: Range<usize>) -> impl Iterator<Item = &str> {
        let ends_name =
            |word| matches!(word, ";" | "," | "=" | "[" | ")") || takes_parentheses(word);
        range
            .filter(move |&at| self.is_name(at) && ends_name(self.text(at + 1)))
            .map(|at| self.text(at))
    }

    /// A variable that outlives a launch and that a function uses: one of `lasting`, or a `static`
    /// one of its own.
    pub(super) fn lasting_in(
        &self,
        function: &Declaration,
        lasting: &FxHashSet<&str>,
    ) -> Option<&str> {
        let is_constant = |at: usize| {
            (at - 1..at + 4).any(|near| matches!(self.text(near), "constant" | "__constant"))
        };
        let end = function.range.end;
        (function.body?..end).find_map(|at| match self.text(at) {
            "static" if !is_constant(at) => self.declared_names(at..end).next(),
            word => lasting.contains(word).then_some(word),
        })
    }

    fn declares_global(&self, start: usize, semicolon: usize) -> bool {
        let words: Vec<_> = self.level(start).take_while(|&at| at < semicolon).collect();
        let says = |any: &[&str]| words.iter().any(|&at| any.contains(&self.text(at)));
        let names = words
            .iter()
            .filter(|&&at| self.is_name(at) && !is_attribute(self.text(at)));
        let only_a_type = says(&["struct", "union", "enum"]) && {
            let body = words.iter().find(|&&at| self.text(at) == "{");
            names
                .clone()
                .filter(|&at| body.is_none_or(|body| at > body))
                .count()
                <= if body.is_some() { 0 } else { 2 }
        };
        // In `constant int *p`, the pointer itself is not constant.
        let declarator = words.iter().map(|&at| self.text(at));
        let in_constant_space = declarator
            .take_while(|&word| word != "=")
            .filter(|&word| matches!(word, "constant" | "__constant" | "*"))
            .last()
            .is_some_and(|word| word != "*");
        let is_constant = in_constant_space || says(&["sampler_t", "_Static_assert"]);
        names.count() > 0 && !only_a_type && !is_constant
    }
}

fn pair_brackets(tokens: &[Token], files: &Files) -> Result<Vec<u32>, Error> {
    let unmatched =
        |token: &Token| files.error(token.place, &format!("unmatched `{}`", token.text));
    let mut partners = vec![0; tokens.len()];
    let mut open = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let wanted = match &*token.text {
            "(" | "[" | "{" => {
                open.push(at);
                continue;
            }
            ")" => "(",
            "]" => "[",
            "}" => "{",
            _ => continue,
        };
        let start = open.pop().filter(|&start| tokens[start].is(wanted));
        let start = start.ok_or_else(|| unmatched(token))?;
        (partners[start], partners[at]) = (at as u32, start as u32);
    }
    open.pop()
        .map_or(Ok(partners), |start| Err(unmatched(&tokens[start])))
}
