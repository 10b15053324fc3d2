//! Macro definition and expansion.
//!
//! An expansion is pushed back onto the input, with a mark below it that says when the macro may be
//! expanded again. Only the expansion of arguments recurses.

use super::lex::{Kind, Token, lex, spell};
use super::preprocess::Preprocessor;
use crate::{Error, limits::MAX_NESTING};
use std::{cell::Cell, rc::Rc};

pub(super) struct Macro {
    /// `None` for a macro without parentheses.
    parameters: Option<Vec<Rc<str>>>,
    variadic: bool,
    body: Vec<Token>,
    expanding: Cell<bool>,
}

/// Input that comes before the rest of the file.
pub(super) enum Pending {
    Token(Token),
    EndOf(Rc<Macro>),
    /// The end of a list that is being expanded by itself.
    Stop,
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
        loop {
            match self.pending.pop() {
                Some(Pending::Token(mut token)) => {
                    token.inert |= token.kind == Kind::Name
                        && self
                            .defined(&token.text)
                            .is_some_and(|found| found.expanding.get());
                    return Ok(Some(token));
                }
                Some(Pending::EndOf(finished)) => finished.expanding.set(false),
                Some(Pending::Stop) => {
                    self.pending.push(Pending::Stop);
                    return Ok(None);
                }
                None => return self.next_from_file(),
            }
        }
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
        let mut expanded = vec![None; arguments.len()];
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
                expanded[index] = Some(self.expand_all(&arguments[index])?);
            }
        }
        let tokens = self.substitute(name, &found, &arguments, &expanded)?;
        found.expanding.set(true);
        self.pending.push(Pending::EndOf(found));
        self.pending
            .extend(tokens.into_iter().rev().map(Pending::Token));
        Ok(true)
    }

    fn arguments(&mut self, name: &Token, of: &Macro) -> Result<Option<Vec<Vec<Token>>>, Error> {
        let Some(wanted) = of.parameters.as_ref().map(Vec::len) else {
            return Ok(Some(Vec::new()));
        };
        let next = self.next_unexpanded()?;
        if !next.as_ref().is_some_and(|token| token.is("(")) {
            self.pending.extend(next.map(Pending::Token));
            return Ok(None);
        }
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0usize);
        loop {
            let Some(token) = self.next_unexpanded()? else {
                return Err(self.error(name, &format!("the call of `{}` lacks its `)`", name.text)));
            };
            match &*token.text {
                ")" if depth == 0 => break,
                "," if depth == 0 && !(of.variadic && arguments.len() + 1 == wanted) => {
                    arguments.push(std::mem::take(&mut current));
                    continue;
                }
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
            current.push(token);
        }
        if wanted > 0 || !current.is_empty() {
            arguments.push(current);
        }
        if of.variadic && arguments.len() + 1 == wanted {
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
        Ok(Some(arguments))
    }

    fn substitute(
        &mut self,
        name: &Token,
        found: &Macro,
        written: &[Vec<Token>],
        expanded: &[Option<Vec<Token>>],
    ) -> Result<Vec<Token>, Error> {
        let mut result: Vec<Token> = Vec::new();
        // Whether a `##` comes before this piece, and whether there was anything to its left.
        let (mut pasting, mut has_left) = (false, false);
        let mut body = found.body.iter().peekable();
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
            let quoted = body
                .peek()
                .and_then(|next| found.parameter(next))
                .filter(|_| token.is("#"));
            let mut piece = if let Some(index) = quoted {
                body.next();
                vec![own.replaced(Kind::Quoted, &stringify(&written[index]))]
            } else if let Some(index) = found.parameter(token) {
                let is_rest = found.variadic && index + 1 == written.len();
                // GNU's `, ## __VA_ARGS__` pastes nothing, and drops a comma that nothing follows.
                if pasting && is_rest && result.last().is_some_and(|left| left.is(",")) {
                    result.pop_if(|_| written[index].is_empty());
                    has_left = false;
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
            if let Some(first) = piece.first_mut() {
                first.after_space = if result.is_empty() { name } else { token }.after_space;
                if let Some(left) = result.pop_if(|_| pasting && has_left) {
                    *first = self.paste(&left, first)?;
                }
            }
            result.append(&mut piece);
            has_left = !is_empty || (pasting && has_left);
            pasting = false;
        }
        Ok(result)
    }

    fn paste(&mut self, left: &Token, right: &Token) -> Result<Token, Error> {
        let text = format!("{}{}", left.text, right.text);
        match &lex(text.as_bytes(), left.place.file, &mut self.budget)?[..] {
            [one] => Ok(left.replaced(one.kind, &one.text)),
            _ => Err(self.error(left, &format!("## makes `{text}`, which is not one token"))),
        }
    }
}

fn stringify(tokens: &[Token]) -> String {
    let escape = |token: &Token| match token.kind {
        Kind::Quoted => token.replaced(
            Kind::Quoted,
            &token.text.replace('\\', "\\\\").replace('"', "\\\""),
        ),
        _ => token.clone(),
    };
    format!(
        "\"{}\"",
        spell(&tokens.iter().map(escape).collect::<Vec<_>>())
    )
}
