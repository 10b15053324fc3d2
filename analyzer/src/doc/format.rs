//! Prints a document in each format. Text and Markdown are for people; JSON and CSV for programs.

use std::io::{self, Write};

use clap::ValueEnum;

use super::{Document, csv, json, markdown, text};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Md,
}

impl Format {
    pub(crate) fn is_for_people(self) -> bool {
        matches!(self, Self::Text | Self::Md)
    }

    pub(crate) fn write(self, document: Document, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Text => text::write(document, out),
            Self::Json => json::write(document, out),
            Self::Csv => csv::write(document, out),
            Self::Md => markdown::write(document, out),
        }
    }
}
