//! Where a name leads: to a place in a folder, or to a stream such as a pipe or `/dev/stdout`.

use std::fs::{self, File};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{PROC_SUPER_MAGIC, statfs};

use crate::{folder_of, if_present};

/// The kernel's own limit. It is reached only if the links change while we follow them.
const MAX_LINKS: usize = 40;

/// The name at the end of a chain of symbolic links, whether or not a file has that name yet.
///
/// It stops at a link in `/proc`, which stands for an open file and not for a name.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    // The kernel refuses loops, and links that another user has planted in a shared folder.
    if_present(fs::metadata(path))?;
    let mut path = path.components().as_path().to_owned();
    for _ in 0..MAX_LINKS {
        if !path.is_symlink() || is_descriptor(&path) {
            return Ok(path);
        }
        path = folder_of(&path).join(fs::read_link(&path)?);
    }
    Err(rustix::io::Errno::LOOP.into())
}

fn is_descriptor(path: &Path) -> bool {
    path.is_symlink() && statfs(folder_of(path)).is_ok_and(|mount| mount.f_type == PROC_SUPER_MAGIC)
}

/// Whether `path` leads to something that is written to, and never replaced: a pipe, a terminal, a
/// device such as `/dev/null`, or a file that is open already, such as `/dev/stdout`.
pub fn is_stream(path: &Path) -> bool {
    let file_type = fs::metadata(path).map(|metadata| metadata.file_type());
    file_type.is_ok_and(|file_type| file_type.is_fifo() || file_type.is_char_device())
        || follow_links(path).is_ok_and(|end| is_descriptor(&end))
}

/// Opens a stream for writing. It never truncates, and never creates a file.
pub fn open_stream(path: &Path) -> io::Result<File> {
    let end = follow_links(path)?;
    let is_ours = fs::canonicalize(folder_of(&end)).ok() == fs::canonicalize("/proc/self/fd").ok();
    let number = end.file_name().and_then(|name| name.to_str()?.parse().ok());
    match number.filter(|_| is_ours) {
        // A copy shares the shell's position in the file, which opening it again would not.
        Some(number) => {
            // SAFETY: /proc has just listed the descriptor, and it is borrowed only to be copied.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
            Ok(descriptor.try_clone_to_owned()?.into())
        }
        None => File::options().append(true).open(end),
    }
}
