//! The seal, by which we know a file that we wrote and that nobody has changed since.
//!
//! Content cannot prove that: a user may have added notes to a report, and the CSV of a query can
//! look like any other. So the seal is a hash of the file's name, size and time of modification,
//! kept outside its content. An edit changes the time, and so breaks the seal.
//!
//! It is stored in an extended attribute. Many NFS servers have none, and there it is stored as the
//! nanoseconds of the time of modification itself, which another file matches once in 10^9.

use std::ffi::OsStr;
use std::fs::{File, FileTimes, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use xxhash_rust::xxh3::xxh3_64;

const ATTRIBUTE: &str = "user.gprec.seal";

/// Seals a file that is whole, under the name that it is going to have.
pub(crate) fn apply(file: &File, name: &OsStr) -> io::Result<()> {
    let metadata = file.metadata()?;
    let value = attribute(name, &metadata);
    if fsetxattr(file, ATTRIBUTE, value.as_bytes(), XattrFlags::empty()).is_ok() {
        return Ok(());
    }
    // The second before is used, so that the time never lies in the future.
    let seconds = metadata.mtime() - 1;
    let nanoseconds = nanoseconds(name, metadata.size(), seconds);
    let time = UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds);
    // Some FUSE file systems ignore a change to one of the two times alone.
    file.set_times(FileTimes::new().set_accessed(time).set_modified(time))
}

pub(crate) fn is_intact(file: &File, name: &OsStr, metadata: &Metadata) -> bool {
    let mut stored = [0; 16];
    let length = fgetxattr(file, ATTRIBUTE, &mut stored[..]).unwrap_or(0);
    stored[..length] == *attribute(name, metadata).as_bytes()
        || metadata.mtime_nsec() == i64::from(nanoseconds(name, metadata.size(), metadata.mtime()))
}

fn attribute(name: &OsStr, metadata: &Metadata) -> String {
    let time = [metadata.mtime(), metadata.mtime_nsec()];
    format!("{:016x}", hash(name, metadata.size(), time))
}

/// It is never 0, which every file has on a file system that keeps only whole seconds.
fn nanoseconds(name: &OsStr, size: u64, seconds: i64) -> u32 {
    1 + (hash(name, size, [seconds, 0]) % 999_999_999) as u32
}

fn hash(name: &OsStr, size: u64, time: [i64; 2]) -> u64 {
    let numbers = [size as i64, time[0], time[1]].map(i64::to_le_bytes);
    xxh3_64(&[numbers.as_flattened(), name.as_encoded_bytes()].concat())
}
