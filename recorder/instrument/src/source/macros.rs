//! Macro definition and expansion.
//!
//! An expansion is pushed back onto the input, with a mark below it that says when the macro may be
//! expanded again. Only the expansion of arguments recurses.

use super::lex::{Kind, Token};
use super::preprocess::Preprocessor;
use crate::{Error, limits::MAX_NESTING};
use std::{cell::Cell, rc::Rc};

pub(super) struct Macro {
    /// The parameters' names, or `None` for a macro without parentheses.
    parameters: Option<Vec<Rc<str>>>,
    variadic: bool,
    pub body: Vec<Token>,
    expanding: Cell<bool>,
}

/// Input that comes before the rest of the file.
pub(super) enum Pending {
    Token(Token),
    EndOf(Rc<Macro>),
    /// White space that an empty expansion left, which goes to the next token.
    Space,
    /// The end of a list that is being expanded by itself.
    Stop,
}

/// The arguments of a macro's call, as written.
struct Arguments {
    values: Vec<Vec<Token>>,
    /// Whether the call ends before the comma that would start its variable arguments.
    omits_rest: bool,
    /// The presumed line on which the call ends.
    last_line: u32,
}

impl Macro {
    /// Reads what follows the name in a `#define`.
    pub(super) fn parse(mut rest: &[Token]) -> Option<Self> {
        let (mut parameters, mut variadic) = (None, false);
        if rest
            .first()
            .is_some_and(|token| token.is("(") && !token.after_space)
        {
            let close = rest.iter().position(|token| token.is(")"))?;
            let mut names = Vec::new();
            for parameter in rest[1..close]
                .split(|token| token.is(","))
                .filter(|_| close > 1)
            {
                let (name, dots) = match parameter {
                    _ if variadic => return None,
                    [dots] if dots.is("...") => ("__VA_ARGS__".into(), true),
                    [name, dots] if dots.is("...") => (name.text.clone(), true),
                    [name] if name.kind == Kind::Name => (name.text.clone(), false),
                    _ => return None,
                };
                names.push(name);
                variadic = dots;
            }
            parameters = Some(names);
            rest = &rest[close + 1..];
        }
        Some(Self {
            parameters,
            variadic,
            body: rest.to_vec(),
            expanding: Cell::new(false),
        })
    }

    fn parameter(&self, token: &Token) -> Option<usize> {
        self.parameters
            .as_ref()?
            .iter()
            .position(|name| *name == token.text)
    }
}

impl Preprocessor<'_> {
    pub(super) fn defined(&self, name: &str) -> Option<&Rc<Macro>> {
        self.macros.get(name)?.as_ref()
    }

    pub(super) fn next_unexpanded(&mut self) -> Result<Option<Token>, Error> {
        let mut after_space = false;
        let token = loop {
            match self.pending.pop() {
                Some(Pending::Token(mut token)) => {
                    token.inert |= token.kind == Kind::Name
                        && self
                            .defined(&token.text)
                            .is_some_and(|found| found.expanding.get());
                    break Some(token);
                }
                Some(Pending::Space) => after_space = true,
                Some(Pending::EndOf(finished)) => finished.expanding.set(false),
                Some(Pending::Stop) => {
                    self.pending.push(Pending::Stop);
                    break None;
                }
                None => break self.next_from_file()?,
            }
        };
        Ok(token.map(|token| Token {
            after_space: token.after_space || after_space,
            ..token
        }))
    }

    /// Forgets an expansion that has failed half-way, so that another can start.
    pub(super) fn abandon_expansion(&mut self) {
        for pending in self.pending.drain(..) {
            if let Pending::EndOf(unfinished) = pending {
                unfinished.expanding.set(false);
            }
        }
        self.depth = 0;
    }

    pub(super) fn next_expanded(&mut self) -> Result<Option<Token>, Error> {
        while let Some(token) = self.next_unexpanded()? {
            if token.kind != Kind::Name || token.inert {
                return Ok(Some(token));
            }
            let Some(found) = self.defined(&token.text).cloned() else {
                return self.built_in(token).map(Some);
            };
            if !self.expand(&token, found)? {
                return Ok(Some(token));
            }
        }
        Ok(None)
    }

    /// Expands `tokens` with no regard to what follows them.
    pub(super) fn expand_all(&mut self, tokens: &[Token]) -> Result<Vec<Token>, Error> {
        self.depth += 1;
        if let Some(first) = tokens.first().filter(|_| self.depth > MAX_NESTING) {
            return Err(self.too_deep(first, "macro calls"));
        }
        self.budget.spend(tokens.len())?;
        self.pending.push(Pending::Stop);
        self.pending
            .extend(tokens.iter().rev().cloned().map(Pending::Token));
        let mut expanded = Vec::new();
        while let Some(token) = self.next_expanded()? {
            expanded.push(token);
        }
        self.pending.pop();
        self.depth -= 1;
        Ok(expanded)
    }

    /// Pushes back the expansion of `name`; false if it lacks the parentheses that it needs.
    fn expand(&mut self, name: &Token, found: Rc<Macro>) -> Result<bool, Error> {
        let Some(arguments) = self.arguments(name, &found)? else {
            return Ok(false);
        };
        let mut expanded = vec![None; arguments.values.len()];
        for (position, token) in found.body.iter().enumerate() {
            let before = position.checked_sub(1).map(|before| &found.body[before]);
            let as_written = before.is_some_and(|before| before.is("#") || before.is("##"))
                || found
                    .body
                    .get(position + 1)
                    .is_some_and(|after| after.is("##"));
            if let Some(index) = found.parameter(token)
                && !as_written
                && expanded[index].is_none()
            {
                expanded[index] = Some(self.expand_all(&arguments.values[index])?);
            }
        }
        let (mut tokens, ends_in_space) = self.substitute(name, &found, &arguments, &expanded)?;
        for token in &mut tokens {
            token.presumed_line = arguments.last_line;
        }
        self.pending.extend(ends_in_space.then_some(Pending::Space));
        found.expanding.set(true);
        self.pending.push(Pending::EndOf(found));
        self.pending
            .extend(tokens.into_iter().rev().map(Pending::Token));
        Ok(true)
    }

    fn arguments(&mut self, name: &Token, of: &Macro) -> Result<Option<Arguments>, Error> {
        let Some(wanted) = of.parameters.as_ref().map(Vec::len) else {
            return Ok(Some(Arguments {
                values: Vec::new(),
                omits_rest: false,
                last_line: name.presumed_line,
            }));
        };
        let next = self.next_unexpanded()?;
        if !next.as_ref().is_some_and(|token| token.is("(")) {
            self.pending.extend(next.map(Pending::Token));
            return Ok(None);
        }
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0usize);
        let last_line = loop {
            let Some(token) = self.next_unexpanded()? else {
                return Err(self.error(name, &format!("the call of `{}` lacks its `)`", name.text)));
            };
            match &*token.text {
                ")" if depth == 0 => break token.presumed_line,
                "," if depth == 0 && !(of.variadic && arguments.len() + 1 == wanted) => {
                    arguments.push(std::mem::take(&mut current));
                    continue;
                }
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
            current.push(token);
        };
        if wanted > 0 || !current.is_empty() {
            arguments.push(current);
        }
        let omits_rest = of.variadic && arguments.len() + 1 == wanted;
        if omits_rest {
            arguments.push(Vec::new());
        }
        if arguments.len() != wanted {
            let message = format!(
                "`{}` takes {wanted} arguments, not {}",
                name.text,
                arguments.len()
            );
            return Err(self.error(name, &message));
        }
        Ok(Some(Arguments {
            values: arguments,
            omits_rest,
            last_line,
        }))
    }

    /// Also says whether white space follows the last token, as when an empty argument ends the
    /// body.
    fn substitute(
        &mut self,
        name: &Token,
        found: &Macro,
        arguments: &Arguments,
        expanded: &[Option<Vec<Token>>],
    ) -> Result<(Vec<Token>, bool), Error> {
        let written = &arguments.values;
        let mut result: Vec<Token> = Vec::new();
        let mut after_space = name.after_space;
        // Whether a `##` comes before this piece, and whether there was anything to its left.
        let (mut pasting, mut has_left) = (false, false);
        let (mut body, mut is_first) = (found.body.iter().peekable(), true);
        while let Some(token) = body.next() {
            if token.is("##") {
                pasting = true;
                continue;
            }
            let own = Token {
                place: name.place,
                offset: name.offset,
                ..token.clone()
            };
            let mut keeps_its_space = false;
            let quoted = body
                .peek()
                .and_then(|next| found.parameter(next))
                .filter(|_| token.is("#"));
            let mut piece = if let Some(index) = quoted {
                body.next();
                vec![self.stringify(&own, &written[index])?]
            } else if let Some(index) = found.parameter(token) {
                let is_rest = found.variadic && index + 1 == written.len();
                // GNU's `, ## __VA_ARGS__` pastes nothing, and drops the comma if the call has
                // none.
                if pasting && is_rest && result.last().is_some_and(|left| left.is(",")) {
                    result.pop_if(|_| arguments.omits_rest);
                    has_left = false;
                    keeps_its_space = written[index]
                        .first()
                        .is_some_and(|first| first.after_space);
                }
                let pasted = pasting || body.peek().is_some_and(|next| next.is("##"));
                expanded[index]
                    .as_ref()
                    .filter(|_| !pasted)
                    .unwrap_or(&written[index])
                    .clone()
            } else if token.is("__VA_OPT__") {
                return Err(self.error(name, "__VA_OPT__ is not supported; use `, ## __VA_ARGS__`"));
            } else {
                vec![own]
            };
            self.budget
                .spend(1 + piece.iter().map(Token::weight).sum::<usize>())?;
            let is_empty = piece.is_empty();
            after_space |= token.after_space && !pasting && !is_first;
            is_first = false;
            if let Some(first) = piece.first_mut() {
                let is_apart = std::mem::take(&mut after_space) || keeps_its_space;
                first.after_space = if result.is_empty() {
                    name.after_space
                } else {
                    is_apart
                };
                if let Some(left) = result.pop_if(|_| pasting && has_left) {
                    *first = self.paste(&left, first)?;
                }
            }
            result.append(&mut piece);
            has_left = !is_empty || (pasting && has_left);
            pasting = false;
        }
        Ok((result, after_space))
    }
}
