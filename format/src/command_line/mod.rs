//! Masks a command line, so that a trace can be shared without the secrets that its program was
//! given.
//!
//! No list of token shapes can be complete, and a password may be any word or number. So everything
//! becomes `***` unless it is known to be harmless: the program, its script or module, the names of
//! options and variables, and the values that `values` allows. The words are read from left to
//! right, because what a word may be depends on the option before it.

mod values;
mod vocabulary;

use crate::{Process, Run};
use values::{is_harmless, is_plain, is_program, is_script, is_small_number};
use vocabulary::Purpose;

const MASK: &str = "***";

/// The property of a run that says how its command lines were stored. Release 0.1.0 wrote none.
const PROPERTY: &str = "command_line";
const MASKED: &str = "masked";
const FULL: &str = "full";

impl Run {
    /// Masks its command line unless `keeps_all`, and records which was done for the whole trace.
    pub fn set_masking(&mut self, keeps_all: bool) {
        if !keeps_all {
            self.command_line = mask_command_line(&self.command_line);
        }
        let value = if keeps_all { FULL } else { MASKED };
        self.properties.push((PROPERTY.into(), value.into()));
    }

    /// Whether the user asked for whole command lines.
    pub fn keeps_full_command_lines(&self) -> bool {
        self.property(PROPERTY) == Some(FULL)
    }

    /// Whether its command lines can be shown as they are: they were masked, or kept on purpose.
    pub fn has_showable_command_lines(&self) -> bool {
        matches!(self.property(PROPERTY), Some(MASKED | FULL))
    }
}

impl Process {
    pub fn mask_command_line(&mut self) {
        let masked = mask_command_line(&self.command_line);
        // An importer takes the name from the first word, which may have been a whole command.
        if let (Some(before), Some(after)) = (self.command_line.first(), masked.first())
            && self.name == file_name(before)
        {
            self.name = file_name(after).into();
        }
        self.command_line = masked;
    }
}

/// Gives a word for each word, with `***` for whatever could be a secret.
pub fn mask_command_line(words: &[String]) -> Vec<String> {
    let mut reader = Reader::default();
    let masked = words.iter().enumerate().map(|(index, word)| {
        // A process can rewrite its arguments into one title.
        if index == 0 && word.contains(char::is_whitespace) {
            return reader.script(word);
        }
        reader.word(word)
    });
    masked.collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What the words so far say about the next one.
#[derive(Clone, Copy, Default, PartialEq)]
enum Expecting {
    /// At the start, or after a program such as `env` or `python` that runs its first argument.
    #[default]
    Program,
    /// After Python's `-m`.
    Module,
    /// After a shell's `-c`.
    ShellScript,
    /// An option, the value of the last one, or an argument that belongs to none.
    Value(Purpose),
    /// The word after a secret, of which an option may take several.
    MoreSecrets,
}

/// A program whose options bring more code, until it has been given its script.
#[derive(Clone, Copy, PartialEq)]
enum Interpreter {
    Python,
    Shell,
}

#[derive(Default)]
struct Reader {
    expecting: Expecting,
    interpreter: Option<Interpreter>,
}

const ANYTHING: Expecting = Expecting::Value(Purpose::Unknown);

impl Reader {
    fn word(&mut self, word: &str) -> String {
        let expected = std::mem::replace(&mut self.expecting, ANYTHING);
        let is_option = word.starts_with('-') && !values::is_number(word);
        match expected {
            _ if word.is_empty() => String::new(),
            // A password can begin with a dash. But the option may also have been a mere switch.
            Expecting::Value(Purpose::Secret) if !is_known_option(word) => {
                self.expecting = Expecting::MoreSecrets;
                MASK.into()
            }
            Expecting::ShellScript if !is_option => Self::default().script(word),
            Expecting::Module if values::is_module(word) => {
                self.interpreter = word
                    .starts_with("torch.distributed.")
                    .then_some(Interpreter::Python);
                word.into()
            }
            Expecting::Program if word == "-u" && self.interpreter == Some(Interpreter::Python) => {
                self.expecting = expected;
                word.into()
            }
            _ if is_option => self.option(word),
            Expecting::Program if is_program(word) => self.program(word, true),
            Expecting::Program => {
                self.expecting = if word.contains('=') {
                    expected
                } else {
                    ANYTHING
                };
                value(word, Purpose::Unknown)
            }
            _ if is_script(word) || is_known_program(word) => self.program(word, false),
            Expecting::MoreSecrets => {
                self.expecting = expected;
                MASK.into()
            }
            Expecting::Value(purpose) => {
                // In `password= hunter` and `--set token hunter`, the name is a word of its own.
                if is_name(word.trim_end_matches(['=', ':']))
                    && Purpose::of(word) == Purpose::Secret
                {
                    self.expecting = Expecting::MoreSecrets;
                }
                // vLLM and its like take the model there.
                if word == "serve" {
                    self.expecting = Expecting::Value(Purpose::Name);
                }
                value(word, purpose)
            }
            Expecting::Module | Expecting::ShellScript => MASK.into(),
        }
    }

    /// `is_certain` says that it stands where only a program can, and is not just named like one.
    fn program(&mut self, word: &str, is_certain: bool) -> String {
        let name = unversioned(word);
        self.interpreter = if vocabulary::is_shell(name) {
            Some(Interpreter::Shell)
        } else {
            vocabulary::takes_a_module(name).then_some(Interpreter::Python)
        };
        if is_certain && vocabulary::runs_its_first_argument(name) {
            self.expecting = Expecting::Program;
        }
        word.into()
    }

    fn option(&mut self, word: &str) -> String {
        let name = word.trim_start_matches('-');
        let dashes = &word[..word.len() - name.len()];
        let is_shell_cluster = dashes == "-"
            && name.len() <= 4
            && name.ends_with('c')
            && name.chars().all(|letter| "ceilux".contains(letter));
        match self.interpreter {
            Some(Interpreter::Python) if ["-m", "--module"].contains(&word) => {
                self.expecting = Expecting::Module;
                return word.into();
            }
            Some(Interpreter::Shell) if is_shell_cluster => {
                (self.expecting, self.interpreter) = (Expecting::ShellScript, None);
                return word.into();
            }
            _ if name.is_empty() => return word.into(),
            _ => {}
        }
        let (name, given) = name
            .split_once('=')
            .map_or((name, None), |(name, given)| (name, Some(given)));
        let purpose = Purpose::of_option(name);
        // After one dash, all but the first letter may be a value, as in `-pVALUE`.
        let is_all_name = match dashes {
            "-" => name.len() == 1 || is_two_letters(name) || vocabulary::is_known_name(name),
            _ => dashes == "--",
        };
        if is_all_name && is_name(name) {
            let Some(given) = given else {
                self.expecting = Expecting::Value(purpose);
                return word.into();
            };
            return format!("{dashes}{name}={}", value(given, purpose));
        }
        if purpose == Purpose::Secret && given.is_none() {
            self.expecting = Expecting::MoreSecrets;
        }
        match word[1..].split_at_checked(1) {
            Some((letter, rest)) if is_name(letter) => {
                let is_shown =
                    Purpose::of_option(letter) != Purpose::Secret && is_small_number(rest);
                format!("-{letter}{}", if is_shown { rest } else { MASK })
            }
            _ => MASK.into(),
        }
    }

    /// Masks a shell's script. Only simple commands are understood: from the first quote, expansion
    /// or here-document on, words no longer end at spaces, so all the rest is masked.
    fn script(&mut self, script: &str) -> String {
        let mut masked = Vec::new();
        for word in script.split_whitespace() {
            if word.contains(['\'', '"', '\\', '`', '(', '{', '#', '<']) {
                masked.push(MASK.to_owned());
                self.expecting = Expecting::MoreSecrets;
                break;
            }
            if ["&&", "||", "|", ";", "&"].contains(&word) {
                *self = Self::default();
                masked.push(word.into());
            } else if let Some(last) = word.strip_suffix(';') {
                masked.push(self.word(last) + ";");
                *self = Self::default();
            } else {
                masked.push(self.word(word));
            }
        }
        masked.join(" ")
    }
}

/// `python` for `/usr/bin/python3.11`.
fn unversioned(program: &str) -> &str {
    file_name(program).trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
}

fn is_known_program(word: &str) -> bool {
    let name = unversioned(word);
    let version = &file_name(word)[name.len()..];
    let is_bare_or_a_path = !word.contains('/') || word.starts_with(['/', '.']);
    is_program(word) && is_bare_or_a_path && version.len() <= 4 && vocabulary::is_program(name)
}

/// Such as `-nb`. If the second letter were a value, it would be no secret.
fn is_two_letters(name: &str) -> bool {
    name.len() == 2 && name.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn is_known_option(word: &str) -> bool {
    let name = word
        .strip_prefix("--")
        .and_then(|rest| rest.split('=').next());
    name.is_some_and(vocabulary::is_known_name)
}

/// Whether it is spelt like the name of an option or a variable.
fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_')
        && !text.contains('/')
        && values::is_identifier(text)
}

/// Masks a value. It may be a setting, `KEY=VALUE`, as `env`, Hydra and `docker -e` take them.
fn value(word: &str, purpose: Purpose) -> String {
    if purpose == Purpose::Secret {
        return MASK.into();
    }
    if is_harmless(word, purpose) {
        return word.into();
    }
    if let Some((scheme, _)) = word.split_once("://")
        && vocabulary::is_scheme(scheme)
    {
        return format!("{scheme}://{MASK}");
    }
    match word.split_once('=') {
        // Base64 ends in `=`, and a password may have one anywhere.
        Some((key, given)) if is_key(key) && !given.is_empty() && !given.starts_with('=') => {
            let purpose = Purpose::of(key);
            let is_shown = purpose != Purpose::Secret && is_harmless(given, purpose);
            format!("{key}={}", if is_shown { given } else { MASK })
        }
        _ => MASK.into(),
    }
}

fn is_key(text: &str) -> bool {
    let key = text.trim_start_matches('+');
    let is_variable = key
        .chars()
        .all(|letter| letter.is_ascii_uppercase() || letter == '_');
    let is_compound = key.contains(['_', '.']) && (is_plain(key) || key == key.to_uppercase());
    is_name(key) && (is_variable || is_compound || vocabulary::is_known_name(key))
}
