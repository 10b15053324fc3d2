//! The preprocessor's directives, and its passes over one unit.

use super::device::Conditions;
use super::eval::{Value, Width, evaluate};
use super::files::{Files, Origin, Search, header_name};
use super::lex::{Kind, Token, lex, spell, spell_apart, structural_trigraph};
use super::macros::{Macro, Pending};
use super::options::Options;
use super::spelling::{QUOTE, QUOTE_DEFINITION};
use super::{Host, Unit, promises, uncopyable};
use crate::limits::{Budget, MAX_NESTING, MAX_PROBES, MAX_TOKENS};
use crate::{Error, Place};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{fmt::Write, path::PathBuf, rc::Rc};

pub(super) struct Preprocessed {
    /// Directives that must come first.
    pub preamble: String,
    pub tokens: Vec<Token>,
}

/// Passes over the unit until none has had to guess what the device would say.
pub(super) fn preprocess(
    unit: &Unit,
    files: &mut Files,
    host: &mut dyn Host,
) -> Result<Preprocessed, Error> {
    let options = Options::parse(unit.options)?;
    options.check()?;
    let mut conditions = Conditions::default();
    for _ in 0..=MAX_PROBES {
        let tokens = Preprocessor::new(unit, &options, files, host, &mut conditions).run();
        if !conditions.has_guesses() {
            let mut preamble = conditions.guards();
            // These are expanded already, and the same options will define them again.
            for name in &options.names {
                let _ = writeln!(preamble, "#undef {name}");
            }
            let tokens = tokens?;
            if tokens.iter().any(|token| token.text.contains(QUOTE)) {
                preamble += QUOTE_DEFINITION;
            }
            return Ok(Preprocessed { preamble, tokens });
        }
        conditions.ask(host, unit.options)?;
    }
    Err(Error::new(format!(
        "conditions on the device's macros depend on each other more than {MAX_PROBES} deep; \
         flatten them"
    )))
}

pub(super) struct Preprocessor<'a> {
    pub unit: &'a Unit<'a>,
    pub options: &'a Options,
    pub files: &'a mut Files,
    pub host: &'a mut dyn Host,
    pub conditions: &'a mut Conditions,
    pub budget: Budget,
    /// `None` after an `#undef`. A name that is absent may be the device's.
    pub macros: FxHashMap<Rc<str>, Option<Rc<Macro>>>,
    pub pending: Vec<Pending>,
    pub depth: usize,
    open: Vec<OpenFile>,
    once: FxHashSet<u32>,
    in_condition: bool,
    counter: u32,
    /// An `#error` may follow from a wrong guess, so the pass goes on to collect the other guesses.
    first_error: Option<Error>,
}

struct OpenFile {
    tokens: std::iter::Peekable<std::vec::IntoIter<Token>>,
    origin: Origin,
    groups: Vec<Group>,
    /// What `#line` has added to `__LINE__`, modulo 2^32.
    line_shift: u32,
    /// The string that `#line` has given to `__FILE__`.
    presumed_name: Option<Rc<str>>,
}

/// An `#if` that has not met its `#endif`.
struct Group {
    start: Token,
    active: bool,
    /// No later `#elif` or `#else` can be active.
    settled: bool,
}

impl<'a> Preprocessor<'a> {
    pub(super) fn new(
        unit: &'a Unit<'a>,
        options: &'a Options,
        files: &'a mut Files,
        host: &'a mut dyn Host,
        conditions: &'a mut Conditions,
    ) -> Self {
        Self {
            unit,
            options,
            files,
            host,
            conditions,
            budget: Budget::new(MAX_TOKENS, "tokens once its macros are expanded"),
            macros: FxHashMap::default(),
            pending: Vec::new(),
            depth: 0,
            open: Vec::new(),
            once: FxHashSet::default(),
            in_condition: false,
            counter: 0,
            first_error: None,
        }
    }

    pub(super) fn error(&self, at: &Token, message: &str) -> Error {
        self.files.error(at.place, message)
    }

    pub(super) fn too_deep(&self, at: &Token, what: &str) -> Error {
        self.error(
            at,
            &format!("{what} nest more than {MAX_NESTING} deep; flatten them"),
        )
    }

    fn run(mut self) -> Result<Vec<Token>, Error> {
        let main = self.files.add(self.unit.name, self.unit.source)?;
        for bytes in [self.unit.source, self.options.directives.as_bytes()] {
            self.enter(bytes, main, Origin::Embedded(PathBuf::new()))?;
        }
        let mut tokens = Vec::new();
        while let Some(token) = self.next_expanded()? {
            if token.is("_Pragma") {
                tokens.extend(self.pragma_operator(&token)?);
            } else {
                self.check_device_macro(&token)?;
                tokens.push(token);
            }
            if let [.., name, open, close] = &tokens[..]
                && name.is("__builtin_LINE")
                && open.is("(")
                && close.is(")")
            {
                let line = name.replaced(Kind::Number, &format!("{}u", name.presumed_line));
                tokens.splice(tokens.len() - 3.., [line]);
            }
        }
        self.first_error.map_or(Ok(tokens), Err)
    }

    fn check_device_macro(&mut self, token: &Token) -> Result<(), Error> {
        match uncopyable::named_by_device_macro(&token.text) {
            Some(name) if self.defined(name).is_some() && self.is_device_macro(token) => {
                let message = format!(
                    "the driver's macro `{}` would not see your macro `{name}`; rename yours",
                    token.text
                );
                Err(self.error(token, &message))
            }
            _ => Ok(()),
        }
    }

    fn enter(&mut self, bytes: &[u8], file: u32, origin: Origin) -> Result<(), Error> {
        self.budget.spend(bytes.len() / 64)?;
        if let Some(line) = structural_trigraph(bytes) {
            let message = "compilers differ on this trigraph; put a space between its two `?`";
            return Err(self.files.error(Place { file, line }, message));
        }
        let tokens = lex(bytes, file, &mut self.budget)?.into_iter().peekable();
        self.open.push(OpenFile {
            tokens,
            origin,
            groups: Vec::new(),
            line_shift: 0,
            presumed_name: None,
        });
        Ok(())
    }

    /// The next token of active text, obeying the directives on the way to it.
    pub(super) fn next_from_file(&mut self) -> Result<Option<Token>, Error> {
        while let Some(file) = self.open.last_mut() {
            let shift = file.line_shift;
            let renumber = |token: Token| Token {
                presumed_line: token.place.line.wrapping_add(shift),
                ..token
            };
            let Some(token) = file.tokens.next().map(renumber) else {
                if let Some(group) = file.groups.pop() {
                    return Err(self.error(&group.start, "this #if lacks its #endif"));
                }
                self.open.pop();
                continue;
            };
            let active = file.groups.last().is_none_or(|group| group.active);
            if token.starts_line && token.is("#") {
                let rest_of_line = || file.tokens.next_if(|token| !token.starts_line);
                let line: Vec<_> = std::iter::from_fn(rest_of_line).map(renumber).collect();
                if let Some((name, rest)) = line.split_first()
                    && !self.conditional(name, rest, active)?
                    && active
                    && let Some(passed_on) = self.directive(name, rest)?
                {
                    return Ok(Some(passed_on));
                }
            } else if active {
                return Ok(Some(token));
            }
        }
        Ok(None)
    }

    /// Obeys `#if` and its kin; false for any other directive.
    fn conditional(&mut self, name: &Token, rest: &[Token], active: bool) -> Result<bool, Error> {
        let file = self.open.len() - 1;
        let mut group = match &*name.text {
            "if" | "ifdef" | "ifndef" => Group {
                start: name.clone(),
                active,
                settled: !active,
            },
            "elif" | "elifdef" | "elifndef" | "else" | "endif" => {
                let group = self.open[file].groups.pop();
                group.ok_or_else(|| self.error(name, &format!("#{} without #if", name.text)))?
            }
            _ => return Ok(false),
        };
        group.active = match &*name.text {
            "endif" => return Ok(true),
            _ if group.settled => false,
            "else" => true,
            "if" | "elif" => self.condition(rest)?,
            other => {
                let mut test = vec![name.replaced(Kind::Name, "defined")];
                test.extend(rest.first().cloned());
                self.condition(&test)? != other.ends_with("ndef")
            }
        };
        group.settled |= group.active;
        self.open[file].groups.push(group);
        Ok(true)
    }

    fn condition(&mut self, tokens: &[Token]) -> Result<bool, Error> {
        self.in_condition = true;
        let mut tokens = self.expand_all(tokens)?;
        self.in_condition = false;
        for token in tokens
            .iter_mut()
            .filter(|token| self.macros.contains_key(&token.text))
        {
            *token = token.replaced(Kind::Number, "0");
        }
        if let Some(value) = evaluate(&tokens, Width::Preprocessor, &|_| None) {
            return Ok(value.bits != 0);
        }
        let guess = evaluate(&tokens, Width::Preprocessor, &|_| Some(Value::truth(false)));
        Ok(self.conditions.holds(
            spell_apart(&tokens),
            guess.is_some_and(|value| value.bits != 0),
        ))
    }

    /// What a name that is no macro of the program's stands for.
    pub(super) fn built_in(&mut self, token: Token) -> Result<Token, Error> {
        let presumed_name = self
            .open
            .last()
            .and_then(|file| file.presumed_name.as_ref());
        if let Some(name) = presumed_name.filter(|_| token.is("__FILE__")) {
            return Ok(token.replaced(Kind::Quoted, name));
        }
        let number = match &*token.text {
            "__LINE__" => token.presumed_line,
            "__COUNTER__" => {
                self.counter += 1;
                self.counter - 1
            }
            "defined" if self.in_condition => {
                let [name] = &self.operand()?[..] else {
                    return Err(self.error(&token, "expected one macro's name"));
                };
                match self.macros.get(&name.text) {
                    Some(known) => known.is_some().into(),
                    None => {
                        return Ok(token.replaced(Kind::Name, &format!("defined({})", name.text)));
                    }
                }
            }
            "__has_include" if self.in_condition => {
                let operand = self.operand()?;
                self.find(&token, &operand)?.1.is_some().into()
            }
            name => {
                return Ok(Token {
                    scanned: true,
                    respelled: token.respelled || uncopyable::advice_for(name).is_some(),
                    ..token
                });
            }
        };
        Ok(token.replaced(Kind::Number, &number.to_string()))
    }

    /// The next token, or those between the next parentheses, as written.
    fn operand(&mut self) -> Result<Vec<Token>, Error> {
        let first = self.next_unexpanded()?;
        if !first.as_ref().is_some_and(|token| token.is("(")) {
            return Ok(first.into_iter().collect());
        }
        let mut tokens = Vec::new();
        while let Some(token) = self.next_unexpanded()?.filter(|token| !token.is(")")) {
            tokens.push(token);
        }
        Ok(tokens)
    }

    /// Obeys a directive, and gives the line that the device's compiler should see, if any.
    fn directive(&mut self, name: &Token, rest: &[Token]) -> Result<Option<Token>, Error> {
        match (&*name.text, rest) {
            ("define", [defined, rest @ ..]) if defined.kind == Kind::Name => {
                let mut parsed = Macro::parse(rest)
                    .ok_or_else(|| self.error(name, "this macro's parameters are malformed"))?;
                if (self.options.oddly_quoted.iter()).any(|name| defined.is(name)) {
                    for token in &mut parsed.body {
                        token.respelled = true;
                    }
                }
                self.macros
                    .insert(defined.text.clone(), Some(Rc::new(parsed)));
            }
            ("undef", [undefined, ..]) => {
                self.macros.insert(undefined.text.clone(), None);
                return Ok(Some(
                    name.replaced(Kind::Directive, &format!("#undef {}", undefined.text)),
                ));
            }
            ("include", _) => self.include(name, rest)?,
            ("pragma", _) => return self.pragma(name, rest),
            ("error", _) => {
                let error = self.error(name, &format!("#error {}", spell(rest)));
                self.first_error.get_or_insert(error);
            }
            ("line", _) => {
                let expanded = self.expand_all(rest)?;
                self.renumber(rest.last().unwrap_or(name), &expanded)?;
            }
            ("warning" | "ident", _) => {}
            _ if name.kind == Kind::Number => {
                let operands = [std::slice::from_ref(name), rest].concat();
                self.renumber(rest.last().unwrap_or(name), &operands)?;
            }
            (other, _) => return Err(self.error(name, &format!("cannot follow this #{other}"))),
        }
        Ok(None)
    }

    /// Obeys a `#line` whose last token is `end`. It changes `__LINE__` and `__FILE__` alone: the
    /// map's lines are those of the text that it stores.
    fn renumber(&mut self, end: &Token, operands: &[Token]) -> Result<(), Error> {
        let next = operands
            .first()
            .and_then(|line| line.text.parse::<u32>().ok());
        let name = operands.get(1);
        let Some(next) = next.filter(|_| name.is_none_or(|name| name.text.starts_with('"'))) else {
            return Err(self.error(
                end,
                "cannot follow this #line; give it a number and a string",
            ));
        };
        if let Some(file) = self.open.last_mut() {
            file.line_shift = next.wrapping_sub(end.place.line + 1);
            if let Some(name) = name {
                file.presumed_name = Some(name.text.clone());
            }
        }
        Ok(())
    }

    fn find(
        &mut self,
        at: &Token,
        rest: &[Token],
    ) -> Result<(String, Option<(u32, Origin)>), Error> {
        let written = match rest.first() {
            Some(first) if first.kind == Kind::Name => header_name(&self.expand_all(rest)?),
            _ => header_name(rest),
        };
        let (name, is_quoted) =
            written.ok_or_else(|| self.error(at, "expected \"file\" or <file>"))?;
        let beside = self.open.last().filter(|_| is_quoted);
        let search = Search {
            unit: self.unit,
            folders: &self.options.include_folders,
            beside: beside.map(|file| &file.origin),
        };
        let found = self.files.find(&name, &search, self.host)?;
        Ok((name, found))
    }

    fn include(&mut self, at: &Token, rest: &[Token]) -> Result<(), Error> {
        if self.open.len() > MAX_NESTING {
            return Err(self.too_deep(at, "#includes"));
        }
        match self.find(at, rest)? {
            (_, Some((file, _))) if self.once.contains(&file) => Ok(()),
            (_, Some((file, origin))) => self.enter(&self.files.bytes(file), file, origin),
            (name, None) => Err(self.error(
                at,
                &format!("cannot find {name}; name its folder with -I in the build options"),
            )),
        }
    }

    fn pragma(&mut self, at: &Token, rest: &[Token]) -> Result<Option<Token>, Error> {
        let text = match rest.split_first().map(|(first, rest)| (&*first.text, rest)) {
            None => return Ok(None),
            Some(("once", _)) => {
                self.once.insert(at.place.file);
                return Ok(None);
            }
            Some((name @ ("push_macro" | "pop_macro"), _)) => {
                let message = format!("#pragma {name} is not supported; use #undef and #define");
                return Err(self.error(at, &message));
            }
            Some(("OPENCL" | "STDC", _)) => spell(rest),
            // Our macros will be gone when the compiler reads the N of `#pragma unroll N`.
            Some((name, rest)) => format!("{name} {}", spell_apart(&self.expand_all(rest)?)),
        };
        let line = promises::pragma(text).map(|text| format!("#pragma {text}"));
        Ok(line.map(|line| at.replaced(Kind::Directive, &line)))
    }

    fn pragma_operator(&mut self, at: &Token) -> Result<Option<Token>, Error> {
        let operand = [
            self.next_expanded()?,
            self.next_expanded()?,
            self.next_expanded()?,
        ];
        let quoted = match &operand {
            [Some(open), Some(string), Some(close)] if open.is("(") && close.is(")") => string
                .text
                .strip_prefix('"')
                .and_then(|text| text.strip_suffix('"')),
            _ => None,
        };
        let quoted = quoted.ok_or_else(|| self.error(at, "_Pragma takes one string"))?;
        let text = quoted.replace("\\\"", "\"").replace("\\\\", "\\");
        let tokens = lex(text.as_bytes(), at.place.file, &mut self.budget)?;
        self.pragma(at, &tokens)
    }
}
