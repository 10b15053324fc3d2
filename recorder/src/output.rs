//! Names and creates the trace file, before the program starts.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gprec_format::Writer;

/// Expands `%p`, `%h`, `%r` and `%%`, and keeps ranks from sharing a name.
pub(crate) fn expand(pattern: &Path, pid: u32, host: &str, rank: Option<u32>) -> PathBuf {
    let (mut name, mut is_unique) = (Vec::new(), false);
    let mut rest = pattern.as_os_str().as_bytes();
    while let [first, after_first @ ..] = rest {
        let value = match rest {
            [b'%', b'p', ..] => pid.to_string(),
            [b'%', b'r', ..] => rank.unwrap_or(0).to_string(),
            [b'%', b'h', ..] => host.into(),
            [b'%', b'%', ..] => "%".into(),
            _ => {
                name.push(*first);
                rest = after_first;
                continue;
            }
        };
        is_unique |= b"pr".contains(&rest[1]);
        name.extend(value.bytes());
        rest = &rest[2..];
    }
    let mut path = PathBuf::from(OsString::from_vec(name));
    if let Some(rank) = rank.filter(|_| !is_unique && !path.is_dir()) {
        let extension = path.extension().map(OsString::from);
        path.set_extension(rank.to_string());
        path.add_extension(extension.unwrap_or_default());
    }
    path
}

/// A new trace, and the file that it displaced.
pub(crate) struct Output {
    pub(crate) path: PathBuf,
    displaced: Option<PathBuf>,
    /// The new file's inode.
    inode: u64,
}

impl Output {
    pub(crate) fn create(path: PathBuf) -> Result<(Self, Writer)> {
        let mut output = Self {
            path,
            displaced: None,
            inode: 0,
        };
        let opened = output
            .open()
            .with_context(|| format!("cannot write {}", output.path.display()));
        let writer =
            opened.map_err(|error| anyhow::anyhow!("{error:#}; choose another file with -o"))?;
        Ok((output, writer))
    }

    fn open(&mut self) -> Result<Writer> {
        if let Ok(existing) = fs::metadata(&self.path) {
            ensure!(existing.is_file(), "it is not a regular file");
        }
        // Creating it anew each time means that no two recorders ever share a file.
        let file = loop {
            match File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .open(&self.path)
            {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => self.displace()?,
                opened => break opened?,
            }
        };
        self.inode = file.metadata()?.ino();
        Ok(Writer::new(file).inspect_err(|_| self.take_back())?)
    }

    fn displace(&mut self) -> std::io::Result<()> {
        let old = self.path.with_added_extension("old");
        match fs::rename(&self.path, &old) {
            Ok(()) => self.displaced = Some(old),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Where the trace is now, as later runs with the same name displace it. Ask while it is open.
    pub(crate) fn whereabouts(&self) -> Option<PathBuf> {
        let is_ours = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.ino() == self.inode);
        [self.path.clone(), self.path.with_added_extension("old")]
            .into_iter()
            .find(is_ours)
    }

    /// Removes the new file and puts the old one back, when there will be no recording.
    pub(crate) fn take_back(&self) {
        let _ = match &self.displaced {
            Some(old) => fs::rename(old, &self.path),
            None => fs::remove_file(&self.path),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_expand_and_ranks_never_share_one() {
        for (pattern, rank, expected) in [
            ("trace.gpt", None, "trace.gpt"),
            ("trace.gpt", Some(3), "trace.3.gpt"),
            ("out.d/run", Some(3), "out.d/run.3"),
            ("a.b.gpt", Some(0), "a.b.0.gpt"),
            ("%h.gpt", Some(3), "node.3.gpt"),
            ("%h-%p.gpt", Some(3), "node-42.gpt"),
            ("%r/t.gpt", Some(3), "3/t.gpt"),
            ("%r.gpt", None, "0.gpt"),
            ("100%%r-%x%.gpt", Some(1), "100%r-%x%.1.gpt"),
        ] {
            assert_eq!(
                expand(pattern.as_ref(), 42, "node", rank),
                Path::new(expected)
            );
        }
    }
}
