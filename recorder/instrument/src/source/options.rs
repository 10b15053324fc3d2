//! The build options that bear on preprocessing.

use crate::Error;
use std::path::PathBuf;

#[derive(Default)]
pub(super) struct Options {
    /// `-D` and `-U`, as lines of `#define` and `#undef`.
    pub directives: String,
    /// The macros that they name.
    pub names: Vec<String>,
    /// Those among them whose values have quotes other than one pair around the whole. Drivers
    /// differ in what they make of those.
    pub oddly_quoted: Vec<String>,
    pub include_folders: Vec<PathBuf>,
    /// The files of `-include` and `-imacros`.
    pub forced_includes: Vec<String>,
    is_cpp: bool,
}

impl Options {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut words = split(text).into_iter();
        while let Some(word) = words.next() {
            let (word, is_odd) = (word.text, word.is_oddly_quoted);
            options.is_cpp |= word.to_ascii_lowercase().starts_with("-cl-std=clc++");
            if let "-include" | "-imacros" = word.as_str() {
                let file = words.next().map(|file| file.text);
                options.forced_includes.extend(file);
            }
            let Some((flag @ ("-D" | "-U" | "-I"), attached)) = word.split_at_checked(2) else {
                continue;
            };
            let value = if attached.is_empty() {
                words.next().map(|word| (word.text, word.is_oddly_quoted))
            } else {
                Some((attached.to_owned(), is_odd))
            };
            let (value, is_odd) = value
                .ok_or_else(|| Error::new(format!("the build option {flag} lacks its value")))?;
            if flag == "-I" {
                options.include_folders.push(value.into());
                continue;
            }
            let (head, body) = value.split_once('=').unwrap_or((&value, "1"));
            options.directives += &match flag {
                "-D" => format!("#define {head} {body}\n"),
                _ => format!("#undef {head}\n"),
            };
            let name = head.split_once('(').map_or(head, |(name, _)| name);
            options.oddly_quoted.extend(is_odd.then(|| name.to_owned()));
            options.names.push(name.to_owned());
        }
        Ok(options)
    }

    /// Fails if a unit with these options cannot be rewritten.
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.is_cpp {
            return Err(Error::new(
                "C++ for OpenCL is not counted as source; compile it to SPIR-V and load that",
            ));
        }
        if !self.forced_includes.is_empty() {
            return Err(Error::new(
                "the build options -include and -imacros are not supported; use #include in the \
                 source",
            ));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Word {
    text: String,
    is_oddly_quoted: bool,
}

/// Splits at white space outside double quotes, which are dropped unless escaped.
fn split(text: &str) -> Vec<Word> {
    let (mut words, mut word) = (Vec::new(), Word::default());
    let mut quoted = false;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' => {
                word.is_oddly_quoted |= match quoted {
                    true => characters.peek().is_some_and(|next| !next.is_whitespace()),
                    false => word.text.contains('=') && !word.text.ends_with('='),
                };
                quoted = !quoted;
            }
            '\\' if characters.next_if_eq(&'"').is_some() => {
                word.is_oddly_quoted = true;
                word.text.push('"');
            }
            _ if character.is_ascii_whitespace() && !quoted => {
                words.push(std::mem::take(&mut word));
            }
            _ => word.text.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.text.is_empty());
    words
}
