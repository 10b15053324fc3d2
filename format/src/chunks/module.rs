//! A kernel source or binary, stored once so that analysis needs no other file.

use rkyv::{Archive, Deserialize, Serialize};

use super::{ALL_TIME, Codec, Encoded, check_rowless_frame, unarchive};
use crate::Frame;

#[derive(Clone, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub struct Module {
    /// The XXH3 hash of `bytes`, by which other chunks refer to it.
    pub id: u64,
    /// The code as the program or the driver gave it. Its own magic number says what it is.
    pub bytes: Vec<u8>,
}

impl Codec for Module {
    fn encode(&self) -> Result<Encoded, String> {
        Encoded::new(self, 0, ALL_TIME)
    }

    fn decode(archive: &[u8], frame: &Frame) -> Result<Self, String> {
        check_rowless_frame(frame, ALL_TIME)?;
        unarchive(archive)
    }
}
