//! Finds the files that a unit may include, without asking the device anything.
//!
//! A kernel's identity depends on its headers, and has to be known at every build, with or without
//! `--blocks`. Exact preprocessing would need a probe on the device for most `#if`s, even for an
//! include guard. So we follow the `#include`s of every branch, and read each file once. Where a
//! macro names the file, we try each definition that the macro has in any branch. The result holds
//! all that the compiler reads, and at worst a few headers more.

use super::device::Conditions;
use super::files::{Files, Origin, Search};
use super::lex::{Kind, Token, lex_lines};
use super::macros::Macro;
use super::options::Options;
use super::preprocess::Preprocessor;
use super::{Host, Unit};
use crate::Error;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Bounds the search in folders whose links form a loop.
const MAX_FILES: usize = 4096;
/// How many combinations of definitions we try for one `#include`.
const MAX_COMBINATIONS: usize = 256;

/// The content of each header, embedded or on disk, that `unit` may include, in a fixed order.
/// `read` is as [`Host::read`]. What cannot be found or understood is left out.
pub fn included_files(
    unit: &Unit,
    read: &mut dyn FnMut(&Path) -> Option<Vec<u8>>,
) -> Vec<Rc<[u8]>> {
    let options = Options::parse(unit.options).unwrap_or_default();
    let (mut files, mut conditions) = (Files::default(), Conditions::default());
    let mut host = WithoutDevice(read);
    let mut scan = Scan {
        preprocessor: Preprocessor::new(unit, &options, &mut files, &mut host, &mut conditions),
        definitions: FxHashMap::default(),
        computed: Vec::new(),
        unread: VecDeque::new(),
        seen: FxHashSet::default(),
        found: Vec::new(),
    };
    // The only error is a limit, and the files up to there are still of use.
    let _ = scan.run();
    scan.found
}

struct WithoutDevice<'a>(&'a mut dyn FnMut(&Path) -> Option<Vec<u8>>);

impl Host for WithoutDevice<'_> {
    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.0(path)
    }

    fn probe(&mut self, _: &str, _: &str) -> Result<Vec<String>, String> {
        Err("there is no device to ask".into())
    }
}

struct Scan<'a> {
    preprocessor: Preprocessor<'a>,
    /// Every definition of each macro.
    definitions: FxHashMap<Rc<str>, Vec<Rc<Macro>>>,
    /// The operand of each `#include` that starts with a macro, and where it stands.
    computed: Vec<(Vec<Token>, Origin)>,
    unread: VecDeque<(Rc<[u8]>, Origin)>,
    seen: FxHashSet<u32>,
    found: Vec<Rc<[u8]>>,
}

impl Scan<'_> {
    fn run(&mut self) -> Result<(), Error> {
        let Preprocessor { unit, options, .. } = self.preprocessor;
        // Errors name their file, and all tokens here claim to be of the first.
        self.preprocessor.files.add(unit.name, &[])?;
        let top = Origin::Embedded(PathBuf::new());
        for name in &options.forced_includes {
            self.follow(name, Some(&top), false)?;
        }
        self.read(options.directives.as_bytes(), &top)?;
        self.read(unit.source, &top)?;
        loop {
            while let Some((text, origin)) = self.unread.pop_front() {
                self.read(&text, &origin)?;
            }
            // The files that were just read may have defined more.
            for (operand, origin) in self.computed.clone() {
                self.follow_computed(&operand, &origin)?;
            }
            if self.unread.is_empty() {
                return Ok(());
            }
        }
    }

    fn read(&mut self, text: &[u8], origin: &Origin) -> Result<(), Error> {
        let may_be_directive = |line: &[u8]| matches!(line[0], b'#' | b'%');
        self.preprocessor.budget.spend(text.len() / 64)?;
        let tokens = lex_lines(text, 0, &mut self.preprocessor.budget, may_be_directive)?;
        for line in tokens.chunk_by(|_, next| !next.starts_line) {
            let [hash, directive, first, rest @ ..] = line else {
                continue;
            };
            match &*directive.text {
                _ if !hash.is("#") => {}
                "define" => {
                    let definitions = self.definitions.entry(first.text.clone()).or_default();
                    definitions.extend(Macro::parse(rest).map(Rc::new));
                }
                "include" | "import" => self.include(&line[2..], origin, false)?,
                "include_next" => self.include(&line[2..], origin, true)?,
                // Whether a file exists can change the code too.
                "if" | "elif" => {
                    for test in line.split(|token| token.is("__has_include")).skip(1) {
                        self.include(test.get(1..).unwrap_or_default(), origin, false)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn include(&mut self, operand: &[Token], origin: &Origin, is_next: bool) -> Result<(), Error> {
        if operand.first().is_some_and(|word| word.kind == Kind::Name) {
            self.computed.push((operand.to_vec(), origin.clone()));
            return Ok(());
        }
        self.follow_literal(operand, origin, is_next)
    }

    fn follow_literal(
        &mut self,
        operand: &[Token],
        origin: &Origin,
        is_next: bool,
    ) -> Result<(), Error> {
        match super::files::header_name(operand) {
            Some((name, is_quoted)) => self.follow(&name, is_quoted.then_some(origin), is_next),
            None => Ok(()),
        }
    }

    /// For `#include_next`, takes the file from every folder that has one.
    fn follow(&mut self, name: &str, beside: Option<&Origin>, is_next: bool) -> Result<(), Error> {
        let Preprocessor { unit, options, .. } = self.preprocessor;
        let all = &options.include_folders[..];
        let searches = match is_next {
            true => all.chunks(1).map(|folder| (folder, None)).collect(),
            false => vec![(all, beside)],
        };
        for (folders, beside) in searches {
            let search = Search {
                unit,
                folders,
                beside,
            };
            let Preprocessor { files, host, .. } = &mut self.preprocessor;
            for (file, origin) in files.candidates(name, &search, *host)? {
                if self.found.len() < MAX_FILES && self.seen.insert(file) {
                    self.found.push(files.bytes(file));
                    self.unread.push_back((files.bytes(file), origin));
                }
            }
        }
        Ok(())
    }

    fn follow_computed(&mut self, operand: &[Token], origin: &Origin) -> Result<(), Error> {
        let latest =
            (self.definitions.iter()).map(|(name, all)| (name.clone(), all.last().cloned()));
        self.preprocessor.budget.spend(self.definitions.len())?;
        self.preprocessor.macros = latest.collect();
        let choices = self.macros_with_several_definitions(operand);
        let counts = choices.iter().map(|(_, definitions)| definitions.len());
        for mut combination in 0..counts.fold(1, usize::saturating_mul).min(MAX_COMBINATIONS) {
            for (name, definitions) in &choices {
                let chosen = definitions[combination % definitions.len()].clone();
                self.preprocessor.macros.insert(name.clone(), Some(chosen));
                combination /= definitions.len();
            }
            // Definitions from different branches need not fit together.
            match self.preprocessor.expand_all(operand) {
                Ok(expanded) => self.follow_literal(&expanded, origin, false)?,
                Err(_) => self.preprocessor.abandon_expansion(),
            }
        }
        Ok(())
    }

    /// Those that the expansion of `operand` may use.
    fn macros_with_several_definitions(&self, operand: &[Token]) -> Vec<(Rc<str>, Vec<Rc<Macro>>)> {
        let mut unvisited: Vec<_> = operand.iter().collect();
        let (mut visited, mut found) = (FxHashSet::default(), Vec::new());
        while let Some(token) = unvisited.pop() {
            if let Some(definitions) = self.definitions.get(&token.text)
                && visited.insert(&token.text)
            {
                unvisited.extend(definitions.iter().flat_map(|definition| &definition.body));
                if definitions.len() > 1 {
                    found.push((token.text.clone(), definitions.clone()));
                }
            }
        }
        found
    }
}
