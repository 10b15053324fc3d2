//! Prints a document in each format. Text and Markdown are for people; JSON and CSV for programs.

mod cells;
pub(crate) mod csv;
mod json;
mod markdown;
mod text;
pub(crate) mod units;

use std::io::{self, Write};

use clap::ValueEnum;

pub(crate) use cells::{Labels, is_numeric};
pub(crate) use json::write_value as write_json;

use crate::table::Document;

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
}

pub(crate) fn document(document: Document, format: Format, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => text::write(document, out),
        Format::Json => json::write(document, out),
        Format::Csv => csv::write(document, out),
        Format::Md => markdown::write(document, out),
    }
}
