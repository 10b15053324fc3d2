//! Renames that never overwrite.
//!
//! Runs that share an output take no lock, since many network file systems have none that reaches
//! other hosts. They stay safe because no rename here can destroy the file at its destination.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::{folder_of, if_present};

/// Renames `from`, and fails with `AlreadyExists` if `to` is taken.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and Lustre do not know the flag, but a new link is just as exclusive.
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {}
        result => return Ok(result?),
    }
    match fs::hard_link(from, to) {
        Ok(()) => fs::remove_file(from),
        Err(_) if fs::symlink_metadata(to).is_ok() => Err(ErrorKind::AlreadyExists.into()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(error),
        // A folder cannot be linked, but its rename replaces nothing but an empty folder.
        Err(_) => fs::rename(from, to).map_err(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty => ErrorKind::AlreadyExists.into(),
            _ => error,
        }),
    }
}

/// Swaps two names in one step, so that a reader always finds a whole file under each.
pub(crate) fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

/// `FILE.old` for `FILE`.
pub(crate) fn old_name(place: &Path) -> PathBuf {
    place.with_added_extension("old")
}

fn numbered_name(place: &Path, number: u64) -> PathBuf {
    old_name(place).with_added_extension(number.to_string())
}

/// Each `FILE.old.N` that there is for `FILE`, with its number.
pub(crate) fn numbered(place: &Path) -> impl Iterator<Item = (u32, PathBuf)> {
    let mut prefix = place.file_name().unwrap_or_default().to_owned();
    prefix.push(".old.");
    let entries = fs::read_dir(folder_of(place)).into_iter().flatten();
    entries.flatten().filter_map(move |entry| {
        let name = entry.file_name();
        let digits = (name.as_encoded_bytes()).strip_prefix(prefix.as_encoded_bytes())?;
        let number: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
        Some((number, numbered_name(place, number.into())))
    })
}

/// Moves `from` to the next `FILE.old.N` of `place`, which no other run will touch, and returns
/// that name. It is `None` if another run has taken `from` away first.
pub(crate) fn give_a_number(from: &Path, place: &Path) -> io::Result<Option<PathBuf>> {
    let Some(metadata) = if_present(fs::symlink_metadata(from))? else {
        return Ok(None);
    };
    let mut number = numbered(place).map(|(number, _)| u64::from(number)).max();
    // The name is reserved by creating it, which is exclusive on every file system.
    let to = loop {
        let to = numbered_name(place, *number.insert(number.unwrap_or(0) + 1));
        let reserved = match metadata.is_dir() {
            true => fs::create_dir(&to),
            false => File::create_new(&to).map(drop),
        };
        match reserved {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            reserved => break reserved.map(|()| to)?,
        }
    };
    let moved = fs::rename(from, &to).inspect_err(|_| remove(&to));
    Ok(if_present(moved)?.map(|()| to))
}

/// Removes a file or a folder that is known to be ours. One that stays does no harm.
pub(crate) fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}
