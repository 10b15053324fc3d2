//! The build options that bear on preprocessing.

use crate::Error;
use std::path::PathBuf;

#[derive(Default)]
pub(super) struct Options {
    /// `-D` and `-U`, as lines of `#define` and `#undef`.
    pub directives: String,
    /// The macros that they name.
    pub names: Vec<String>,
    pub include_folders: Vec<PathBuf>,
}

impl Options {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut words = split(text).into_iter();
        while let Some(word) = words.next() {
            if word.to_ascii_lowercase().starts_with("-cl-std=clc++") {
                return Err(Error::new(
                    "C++ for OpenCL is not counted as source; compile it to SPIR-V and load that",
                ));
            }
            if let "-include" | "-imacros" = word.as_str() {
                return Err(Error::new(format!(
                    "the build option {word} is not supported; use #include in the source"
                )));
            }
            let Some((flag @ ("-D" | "-U" | "-I"), attached)) = word.split_at_checked(2) else {
                continue;
            };
            let value = if attached.is_empty() {
                words.next()
            } else {
                Some(attached.to_owned())
            };
            let value = value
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
            options
                .names
                .extend(head.split('(').next().map(str::to_owned));
        }
        Ok(options)
    }
}

/// Splits at white space outside double quotes, which are dropped unless escaped.
fn split(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quoted = false;
    let mut characters = text.chars().peekable();
    while let Some(mut character) = characters.next() {
        match character {
            '"' => {
                quoted = !quoted;
                continue;
            }
            '\\' => character = characters.next_if_eq(&'"').unwrap_or(character),
            _ if character.is_ascii_whitespace() && !quoted => {
                words.push(String::new());
                continue;
            }
            _ => {}
        }
        let last = words.len() - 1;
        words[last].push(character);
    }
    words.retain(|word| !word.is_empty());
    words
}
