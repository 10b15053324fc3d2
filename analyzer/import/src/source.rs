//! A file to import. It may be compressed with gzip, and may be a pipe.

use std::borrow::Cow;
use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use walkdir::{DirEntry, WalkDir};

/// How much of a file's start an importer gets to recognise it by.
pub(crate) const HEAD_BYTES: u64 = 64 << 10;

/// A file whose data begin later than this needs `--from`.
pub(crate) const SEARCHED_BYTES: u64 = 64 << 20;

/// A pipe can be read only once, so it is held in memory.
const MAX_PIPE_BYTES: u64 = 1 << 30;

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];

/// A file to import, which is displayed as its path.
pub struct Source {
    pub path: PathBuf,
    /// Whether the user named it, and not a folder above it.
    pub(crate) is_named: bool,
    held: Option<Vec<u8>>,
}

impl Source {
    /// A folder stands for the files under it, in the order of their paths.
    pub fn find(path: PathBuf) -> Result<Vec<Self>> {
        let source = Self {
            path,
            is_named: true,
            held: None,
        };
        let metadata = fs::metadata(&source.path).with_context(|| source.unreadable())?;
        if metadata.is_dir() {
            let files = source.files_under().with_context(|| source.unreadable())?;
            ensure!(!files.is_empty(), "the folder {source} holds no files");
            return Ok(files);
        }
        if metadata.is_file() {
            return Ok(vec![source]);
        }
        let pipe = File::open(&source.path).with_context(|| source.unreadable())?;
        let bytes = source.read_within(pipe, MAX_PIPE_BYTES)?;
        Ok(vec![Self::from_bytes(source.path, bytes)])
    }

    /// Lists a folder's files. It does not follow links to folders, which can form a loop.
    fn files_under(&self) -> std::io::Result<Vec<Self>> {
        let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        let entries = WalkDir::new(&self.path)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        let entries = entries.filter_entry(|entry| !is_hidden(entry));
        let paths = entries.map(|entry| entry.map(DirEntry::into_path));
        let files = paths.filter(|path| path.as_ref().map_or(true, |path| path.is_file()));
        files
            .map(|path| {
                Ok(Self {
                    path: path?,
                    is_named: false,
                    held: None,
                })
            })
            .collect()
    }

    pub fn from_bytes(path: PathBuf, bytes: Vec<u8>) -> Self {
        let held = Some(bytes);
        Self {
            path,
            is_named: true,
            held,
        }
    }

    /// Returns its content from the start, uncompressed.
    pub(crate) fn open(&self) -> Result<Box<dyn BufRead + Send + '_>> {
        let mut raw: Box<dyn BufRead + Send> = match &self.held {
            Some(bytes) => Box::new(&bytes[..]),
            None => {
                let file = File::open(&self.path).with_context(|| self.unreadable())?;
                Box::new(BufReader::with_capacity(1 << 16, file))
            }
        };
        let start = raw.fill_buf().with_context(|| self.unreadable())?;
        if start.starts_with(&GZIP_MAGIC) {
            return Ok(Box::new(BufReader::new(MultiGzDecoder::new(raw))));
        }
        Ok(raw)
    }

    /// Returns its path, if that is of a regular file which is not compressed.
    pub(crate) fn plain_file(&self) -> Result<Option<&Path>> {
        if self.held.is_some() {
            return Ok(None);
        }
        let mut start = [0; GZIP_MAGIC.len()];
        let read = File::open(&self.path).and_then(|mut file| file.read_exact(&mut start));
        read.with_context(|| self.unreadable())?;
        Ok((start != GZIP_MAGIC).then_some(&self.path))
    }

    /// Returns its content as UTF-8, which is not checked.
    pub(crate) fn text(&self) -> Result<impl BufRead> {
        let reader = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.open()?);
        Ok(BufReader::with_capacity(1 << 16, reader))
    }

    pub(crate) fn head(&self) -> Result<Vec<u8>> {
        self.first(HEAD_BYTES)
    }

    /// A gzip file that is cut gives what it has: its importer decides what that is worth.
    pub(crate) fn first(&self, bytes: u64) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        let read = self.open()?.take(bytes).read_to_end(&mut head);
        match read {
            Err(error) if head.is_empty() || error.kind() != ErrorKind::UnexpectedEof => {
                Err(error).with_context(|| self.unreadable())
            }
            _ => Ok(head),
        }
    }

    /// Returns all of its content, if that is within `limit` bytes.
    pub(crate) fn read(&self, limit: u64) -> Result<Vec<u8>> {
        self.read_within(self.open()?, limit)
    }

    fn read_within(&self, reader: impl Read, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = reader.take(limit + 1).read_to_end(&mut bytes);
        read.with_context(|| self.unreadable())?;
        ensure!(
            bytes.len() as u64 <= limit,
            "{self} is over the limit of {} MiB",
            limit >> 20
        );
        Ok(bytes)
    }

    fn unreadable(&self) -> String {
        format!("{self} cannot be read")
    }
}

pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Cuts a text from a file short enough for a message.
pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}
