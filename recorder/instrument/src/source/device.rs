//! Conditions that only the device's compiler can decide, and the probe programs that ask it.
//!
//! An `#if` that names a macro unknown to us is put to the device whole, and in code such names are
//! simply left for it to expand. Only `##` needs a macro's value (see [`super::spelling`]).

use super::Host;
use crate::Error;
use std::collections::BTreeMap;
use std::fmt::Write;

#[derive(Default)]
pub(super) struct Conditions {
    answers: BTreeMap<String, bool>,
    /// Those that the current pass had to guess, in the order met.
    guessed: Vec<String>,
    /// The answers of [`Self::word`].
    words: BTreeMap<String, Option<String>>,
}

impl Conditions {
    pub(super) fn holds(&mut self, condition: String, guess: bool) -> bool {
        self.answers.get(&condition).copied().unwrap_or_else(|| {
            self.guessed.push(condition);
            guess
        })
    }

    /// The value of a device's macro if it is one word, which the device makes part of a kernel's
    /// name.
    pub(super) fn word(
        &mut self,
        name: &str,
        host: &mut dyn Host,
        options: &str,
    ) -> Option<String> {
        let ask = || {
            let source = format!(
                "#define gprec_join(a, b) a##b\n#define gprec_name(a, b) gprec_join(a, b)\n\
                 __kernel void gprec_name(gprec_word_, {name})(void) {{}}\n"
            );
            let kernels = host.probe(&source, options).ok()?;
            let word = (kernels.iter()).find_map(|kernel| kernel.strip_prefix("gprec_word_"));
            word.map(str::to_owned)
        };
        self.words.entry(name.into()).or_insert_with(ask).clone()
    }

    pub(super) fn has_guesses(&self) -> bool {
        !self.guessed.is_empty()
    }

    /// Replaces guesses with the device's answers.
    pub(super) fn ask(&mut self, host: &mut dyn Host, options: &str) -> Result<(), Error> {
        let mut asked = std::mem::take(&mut self.guessed);
        let mut seen = rustc_hash::FxHashSet::default();
        asked.retain(|condition| seen.insert(condition.clone()));
        let mut reply = host.probe(&probe(&asked), options);
        if reply.is_err() && asked.len() > 1 {
            // A wrong guess can lead to a condition that makes no sense on this device. The first
            // was reached without guessing.
            asked.truncate(1);
            reply = host.probe(&probe(&asked), options);
        }
        let failed = |why: &str| {
            Error::new(format!(
                "the device's compiler did not decide `#if {}`: {why}",
                asked[0]
            ))
        };
        let kernels = reply.map_err(|log| failed(&log))?;
        let kernels: rustc_hash::FxHashSet<_> = kernels.iter().map(String::as_str).collect();
        if !kernels.contains("gprec_probe") {
            return Err(failed("it did not list the kernels of the probe"));
        }
        for (index, condition) in asked.into_iter().enumerate() {
            self.answers.insert(
                condition,
                kernels.contains(&*format!("gprec_probe_{index}")),
            );
        }
        Ok(())
    }

    /// Lines that fail the build on a device that would have answered otherwise.
    pub(super) fn guards(&self) -> String {
        let mut text = String::new();
        for (condition, &holds) in &self.answers {
            let otherwise = if holds { "#else\n" } else { "" };
            let _ = writeln!(
                text,
                "#if {condition}\n{otherwise}#error gprec: rewritten for another device\n#endif"
            );
        }
        text
    }
}

fn probe(conditions: &[String]) -> String {
    let mut text = String::from("__kernel void gprec_probe(void) {}\n");
    for (index, condition) in conditions.iter().enumerate() {
        let _ = writeln!(
            text,
            "#if {condition}\n__kernel void gprec_probe_{index}(void) {{}}\n#endif"
        );
    }
    text
}
