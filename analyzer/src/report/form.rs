//! The report's formats: those of every table, and the page that it alone has.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::render::Format;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain(Format),
    Page,
}

impl Default for Form {
    fn default() -> Self {
        Self::Plain(Format::default())
    }
}

impl ValueEnum for Form {
    fn value_variants<'a>() -> &'a [Self] {
        use Format::{Csv, Json, Md, Text};
        &[
            Self::Plain(Text),
            Self::Plain(Json),
            Self::Plain(Csv),
            Self::Plain(Md),
            Self::Page,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Plain(format) => format.to_possible_value(),
            Self::Page => Some(PossibleValue::new("html")),
        }
    }
}

impl Form {
    pub(super) fn is_for_people(self) -> bool {
        match self {
            Self::Plain(format) => format.is_for_people(),
            Self::Page => true,
        }
    }
}
