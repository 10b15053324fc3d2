//! A trace that has its name from the start, so that it can be read while it is being recorded.

use std::fs::File;
use std::io;
use std::path::Path;

use gprec_format::Writer;

use crate::{Draft, Kind, Published, publish};

/// Another run can move the trace between our finding it and our opening it, but only three times:
/// to a number, to `FILE.old`, and to a number again.
const ATTEMPTS: usize = 8;

/// Publishes a trace that holds nothing yet, and returns its writer.
pub fn begin_trace(path: &Path) -> io::Result<(Published, Writer)> {
    // With its header it is a trace, which no other run deletes, and a full disk has shown by now.
    let (draft, file) = Draft::file(path, Kind::Trace)?;
    drop(Writer::new(file)?);
    let published = publish(vec![draft])?.remove(0);
    // It is opened anew because NFS cannot take the draft's name away from a file that is open.
    let reopen = || {
        let path = published.whereabouts().ok_or(io::ErrorKind::NotFound)?;
        let file = File::options().read(true).write(true).open(path)?;
        match published.is(&file.metadata()?) {
            true => Writer::new(file),
            false => Err(io::ErrorKind::NotFound.into()),
        }
    };
    match (1..ATTEMPTS).fold(reopen(), |writer, _| writer.or_else(|_| reopen())) {
        Ok(writer) => Ok((published, writer)),
        Err(error) => {
            published.take_back();
            Err(error)
        }
    }
}
