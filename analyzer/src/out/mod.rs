//! The outputs that are more than a document, and the place where any output goes.

pub(crate) mod destination;
#[cfg(feature = "frames")]
pub(crate) mod files;
pub(crate) mod page;
#[cfg(feature = "perfetto")]
pub(crate) mod perfetto;
pub(crate) mod profiles;
#[cfg(feature = "frames")]
pub(crate) mod sql;
