//! Rewriting without a device, for tests that run nothing.

use gprec_instrument::{Error, Flush, Host, RewrittenSource, Unit, rewrite_source};
use std::path::Path;

/// Files in memory, and a device for which no condition holds.
pub(crate) struct Offline<'a>(pub &'a [(&'a str, &'a str)]);

impl Host for Offline<'_> {
    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.0
            .iter()
            .find(|file| Path::new(file.0) == path)
            .map(|file| file.1.into())
    }

    fn probe(&mut self, _: &str, _: &str) -> Result<Vec<String>, String> {
        Ok(vec!["gprec_probe".into()])
    }
}

pub(crate) fn unit(source: &(impl AsRef<[u8]> + ?Sized)) -> Unit<'_> {
    Unit {
        name: "main.cl",
        source: source.as_ref(),
        options: "",
        headers: &[],
    }
}

pub(crate) fn rewrite(source: &(impl AsRef<[u8]> + ?Sized)) -> Result<RewrittenSource, Error> {
    rewrite_source(&[unit(source)], Flush::PerItem, &mut Offline(&[]))
}
