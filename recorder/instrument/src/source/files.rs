//! The program's files: finding what an `#include` names, and naming places in messages.

use super::lex::{Token, spell};
use super::{Host, Unit};
use crate::{Error, Place, SourceFile, limits::check_size};
use rustc_hash::FxHashMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

#[derive(Default)]
pub(super) struct Files {
    stored: Vec<(String, Rc<[u8]>)>,
    /// Each path is read once, so that all passes over the source see the same text.
    read: FxHashMap<PathBuf, Option<Rc<[u8]>>>,
}

/// Where a file came from, which decides where its own `#include "..."` looks first.
#[derive(Clone)]
pub(super) enum Origin {
    /// The unit's source or one of its embedded headers, and the folder part of its name.
    Embedded(PathBuf),
    /// A file in this folder.
    Disk(PathBuf),
}

pub(super) struct Search<'a> {
    pub unit: &'a Unit<'a>,
    pub folders: &'a [PathBuf],
    /// The including file, unless the name was in angle brackets.
    pub beside: Option<&'a Origin>,
}

impl Files {
    pub(super) fn add(&mut self, name: &str, bytes: &[u8]) -> Result<u32, Error> {
        check_size(name, bytes.len())?;
        let known = self
            .stored
            .iter()
            .position(|file| file.0 == name && *file.1 == *bytes);
        Ok(known.unwrap_or_else(|| {
            self.stored.push((name.to_owned(), bytes.into()));
            self.stored.len() - 1
        }) as u32)
    }

    pub(super) fn bytes(&self, file: u32) -> Rc<[u8]> {
        self.stored[file as usize].1.clone()
    }

    pub(super) fn error(&self, place: Place, message: &str) -> Error {
        Error::new(format!(
            "{}:{}: {message}",
            self.stored[place.file as usize].0, place.line
        ))
    }

    pub(super) fn finish(self) -> Vec<SourceFile> {
        let file = |(name, bytes): (String, Rc<[u8]>)| SourceFile {
            name,
            text: Some(
                String::from_utf8_lossy(&bytes)
                    .trim_end_matches('\0')
                    .to_owned(),
            ),
        };
        self.stored.into_iter().map(file).collect()
    }

    pub(super) fn find(
        &mut self,
        name: &str,
        search: &Search,
        host: &mut dyn Host,
    ) -> Result<Option<(u32, Origin)>, Error> {
        let mut found = self.candidates(name, search, host)?;
        if let [(listed, _), _] = found[..] {
            return Err(Error::new(format!(
                "{name} in the working directory differs from {}, and drivers disagree on which \
                 to include; rename one",
                self.stored[listed as usize].0
            )));
        }
        Ok(found.pop())
    }

    /// The files that a driver may take for `name`. There are two if a folder of `-I` and the
    /// working directory have different ones, in that order.
    pub(super) fn candidates(
        &mut self,
        name: &str,
        search: &Search,
        host: &mut dyn Host,
    ) -> Result<Vec<(u32, Origin)>, Error> {
        let folder_of = |path: &Path| path.parent().unwrap_or(path).to_owned();
        let embedded = |path: &Path| {
            let wanted = without_dots(path);
            search
                .unit
                .headers
                .iter()
                .find(|h| without_dots(Path::new(h.name)) == wanted)
        };
        let mut found = Vec::new();
        let mut header = None;
        match search.beside {
            Some(Origin::Disk(folder)) => found.extend(self.load(folder.join(name), host)),
            Some(Origin::Embedded(folder)) => header = embedded(&folder.join(name)),
            None => {}
        }
        if found.is_empty() {
            if let Some(header) = header.or_else(|| embedded(Path::new(name))) {
                let origin = Origin::Embedded(folder_of(Path::new(header.name)));
                return Ok(vec![(self.add(header.name, header.source)?, origin)]);
            }
            let listed = search
                .folders
                .iter()
                .find_map(|folder| self.load(folder.join(name), host));
            found.extend(listed);
            found.extend(self.load(name.into(), host));
            found.dedup_by(|here, listed| here.1 == listed.1);
        }
        let store = |(path, bytes): (PathBuf, Rc<[u8]>)| {
            let file = self.add(&without_dots(&path).to_string_lossy(), &bytes)?;
            Ok((file, Origin::Disk(folder_of(&path))))
        };
        found.into_iter().map(store).collect()
    }

    fn load(&mut self, path: PathBuf, host: &mut dyn Host) -> Option<(PathBuf, Rc<[u8]>)> {
        let entry = self.read.entry(path.clone());
        let bytes = entry
            .or_insert_with(|| host.read(&path).map(Rc::from))
            .clone()?;
        Some((path, bytes))
    }
}

/// The name in `"name"` or `<name>`, and whether it is in quotes.
pub(super) fn header_name(operand: &[Token]) -> Option<(String, bool)> {
    let written = spell(operand);
    let between = |open, close| Some(written.strip_prefix(open)?.split_once(close)?.0);
    let quoted = between('"', '"');
    Some((quoted.or(between('<', '>'))?.to_owned(), quoted.is_some()))
}

/// One name for a file, however an `#include` spelled the way to it.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}
