//! One of rocprofv3's CSV files, as it wrote it or as a spreadsheet saved it again.
//!
//! A CSV library will not do: rocprofv3 does not escape the quotes in a marker's text. And as a
//! spreadsheet keeps 15 digits of a number, and a timestamp can have 17, numbers are read strictly.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::BufRead;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::output::Output;
use crate::source::Source;

/// How far down the header may be, under a title.
const MAX_TITLE_LINES: usize = 20;
const MAX_ROW_BYTES: usize = 4 << 20;
const SPREADSHEET_DIGITS: u32 = 15;
const ORIGINAL: &str = "import the file as rocprofv3 wrote it";

/// Any of rocprofv3's headers has two of these, even if it has lost a column.
const LANDMARKS: [&str; 13] = [
    "Start_Timestamp",
    "End_Timestamp",
    "Correlation_Id",
    "Dispatch_Id",
    "Kernel_Name",
    "Counter_Name",
    "Sample_Timestamp",
    "Node_Id",
    "Logical_Node_Id",
    "Agent_Type",
    "TotalDurationNs",
    "AverageNs",
    "MaxNs",
];

#[derive(Clone, Copy)]
pub(super) struct Column {
    at: usize,
    name: &'static str,
}

struct Header {
    names: Vec<String>,
    delimiter: char,
    /// rocprofv3 quotes its headers, and spreadsheets do not.
    is_quoted: bool,
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        [',', ';', '\t'].into_iter().find_map(|delimiter| {
            let names = split(line, delimiter)?.into_iter();
            let header = Self {
                names: names.map(|name| name.trim().into()).collect(),
                delimiter,
                is_quoted: line.starts_with('"'),
            };
            let landmarks = LANDMARKS.iter().filter_map(|name| header.find(name));
            (landmarks.count() >= 2).then_some(header)
        })
    }

    fn find(&self, name: &str) -> Option<usize> {
        let letters = |name: &'_ str| name.replace(['_', ' '], "").to_ascii_lowercase();
        let mut names = self.names.iter();
        names.position(|it| letters(it) == letters(name))
    }

    /// The cells of a row, if it has one for each column.
    fn cells<'l>(&self, line: &'l str) -> Option<Vec<Cow<'l, str>>> {
        let cells = split(line, self.delimiter).filter(|cells| cells.len() == self.names.len());
        cells.or_else(|| self.cells_around_text(line))
    }

    /// For a marker with quotes in it. No other column of its table holds a delimiter.
    fn cells_around_text<'l>(&self, line: &'l str) -> Option<Vec<Cow<'l, str>>> {
        let at = self.find("Function")?;
        let mut before: Vec<_> = line.splitn(at + 1, self.delimiter).collect();
        let rest = before.pop()?;
        let mut after: Vec<_> = rest
            .rsplitn(self.names.len() - at, self.delimiter)
            .collect();
        let text = after.pop()?.strip_prefix('"')?.strip_suffix('"')?;
        let bare = |cell: &'l str| cell.trim_matches('"');
        let cells =
            (before.into_iter().map(bare).chain([text])).chain(after.into_iter().rev().map(bare));
        Some(cells.map(Cow::from).collect::<Vec<_>>()).filter(|it| it.len() == self.names.len())
    }
}

/// `None` unless every quote is where RFC 4180 puts it.
fn split(mut line: &str, delimiter: char) -> Option<Vec<Cow<'_, str>>> {
    let mut cells = Vec::new();
    loop {
        let rest = if let Some(inside) = line.trim_start_matches(' ').strip_prefix('"') {
            let mut end = inside.find('"')?;
            while inside[end + 1..].starts_with('"') {
                end += 2 + inside[end + 2..].find('"')?;
            }
            cells.push(match &inside[..end] {
                text if text.contains('"') => text.replace("\"\"", "\"").into(),
                text => text.into(),
            });
            inside[end + 1..].trim_start_matches(' ')
        } else {
            let (text, rest) = line.split_at(line.find(delimiter).unwrap_or(line.len()));
            cells.push(text.trim().into());
            rest
        };
        if rest.is_empty() {
            return Some(cells);
        }
        line = rest.strip_prefix(delimiter)?;
    }
}

pub(super) fn has_header(head: &str) -> bool {
    let mut lines = head.split(['\n', '\r']).take(2 * MAX_TITLE_LINES);
    lines.any(|line| Header::parse(line).is_some())
}

struct Lines<'a> {
    source: &'a Source,
    reader: Box<dyn BufRead + 'a>,
    bytes: Vec<u8>,
    number: u64,
}

impl Lines<'_> {
    /// Adds the next line to `text`, without its end. Returns false at the end of the file.
    fn append_to(&mut self, text: &mut String) -> Result<bool> {
        let source = self.source;
        self.bytes.clear();
        self.number += 1;
        let unreadable = || format!("{source} cannot be read");
        // A spreadsheet on a Mac can end its lines with a carriage return alone.
        let mut end = None;
        while end.is_none() && self.bytes.len() <= MAX_ROW_BYTES {
            let buffer = self.reader.fill_buf().with_context(unreadable)?;
            if buffer.is_empty() {
                break;
            }
            end = memchr::memchr2(b'\n', b'\r', buffer);
            let taken = end.map_or(buffer.len(), |at| at + 1);
            self.bytes.extend_from_slice(&buffer[..taken]);
            self.reader.consume(taken);
        }
        if self.bytes.ends_with(b"\r")
            && (self.reader.fill_buf().with_context(unreadable)?).starts_with(b"\n")
        {
            self.reader.consume(1);
        }
        *text += String::from_utf8_lossy(&self.bytes).trim_end_matches(['\r', '\n']);
        Ok(!self.bytes.is_empty())
    }
}

pub(super) struct Table<'a> {
    lines: Lines<'a>,
    header: Header,
}

impl<'a> Table<'a> {
    pub(super) fn open(source: &'a Source) -> Result<Self> {
        let mut lines = Lines {
            source,
            reader: Box::new(source.text()?),
            bytes: Vec::new(),
            number: 0,
        };
        for _ in 0..MAX_TITLE_LINES {
            let mut line = String::new();
            lines.append_to(&mut line)?;
            if let Some(header) = Header::parse(&line) {
                return Ok(Self { lines, header });
            }
        }
        bail!("{source} has no header in its first {MAX_TITLE_LINES} lines; {ORIGINAL}")
    }

    /// Takes the names that the column has had, with a bar between them.
    pub(super) fn optional(&self, names: &'static str) -> Option<Column> {
        let column = |name| {
            Some(Column {
                at: self.header.find(name)?,
                name,
            })
        };
        names.split('|').find_map(column)
    }

    pub(super) fn has(&self, names: &'static str) -> bool {
        self.optional(names).is_some()
    }

    fn lack(&self, names: &str) -> String {
        let name = names.split('|').next().unwrap_or(names);
        format!("{} lacks the column {name}", self.lines.source)
    }

    pub(super) fn required(&self, names: &'static str) -> Result<Column> {
        let column = self.optional(names);
        column.ok_or_else(|| anyhow!("{}; {ORIGINAL}", self.lack(names)))
    }

    /// A column without which the trace is poorer, but right.
    pub(super) fn wanted(&self, names: &'static str, output: &mut Output) -> Option<Column> {
        let column = self.optional(names);
        if column.is_none() {
            let kind = format!(
                "no-column-{}",
                names.to_lowercase().replace(['_', '|'], "-")
            );
            let message = || format!("{}, so the trace lacks it too", self.lack(names));
            output.report(&kind, false, message);
        }
        column
    }

    /// Returns the number of rows.
    pub(super) fn rows(
        mut self,
        output: &mut Output,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<u64> {
        let (source, header) = (self.lines.source, &self.header);
        let (mut line, mut rows, long_times) = (String::new(), 0, Cell::default());
        while self.lines.append_to(&mut line)? {
            let number = self.lines.number;
            let is_blank =
                (line.chars()).all(|it| it.is_whitespace() || it == '"' || it == header.delimiter);
            if is_blank {
                line.clear();
                continue;
            }
            // A marker's text can hold line breaks.
            let mut cells = header.cells(&line);
            let mut is_open = cells.is_none() && line.matches('"').count() % 2 == 1;
            if is_open {
                while is_open && line.len() <= MAX_ROW_BYTES {
                    line.push('\n');
                    let start = line.len();
                    is_open = self.lines.append_to(&mut line)?
                        && line[start..].matches('"').count() % 2 == 0;
                }
                cells = header.cells(&line);
            }
            let place = || format!("{source}, line {number}");
            ensure!(
                line.len() <= MAX_ROW_BYTES,
                "{}: a row is over the limit of {} MiB",
                place(),
                MAX_ROW_BYTES >> 20
            );
            let Some(cells) = cells else {
                bail!(
                    "{}: the row does not have the header's {} columns; was the file cut or edited?",
                    place(),
                    header.names.len()
                );
            };
            // Files that were joined end to end repeat their header.
            if !cells.iter().eq(&header.names) {
                let row = Row {
                    cells,
                    has_decimal_commas: header.delimiter != ',',
                    long_times: &long_times,
                };
                take(&row).with_context(place)?;
                rows += 1;
            }
            line.clear();
        }
        self.check_rounding(long_times.get(), output).map(|()| rows)
    }

    /// A real clock that ticks every 10 ns looks rounded too, so the quotes decide.
    fn check_rounding(&self, times: LongTimes, output: &mut Output) -> Result<()> {
        if times.count < 2 || times.any_exact {
            return Ok(());
        }
        let finding = format!(
            "every timestamp in {} is rounded to {SPREADSHEET_DIGITS} digits, as a spreadsheet \
             leaves them",
            self.lines.source
        );
        ensure!(
            self.header.is_quoted,
            "{finding}, so durations would be wrong; {ORIGINAL}"
        );
        output.report("timestamps-rounded", false, || {
            format!("{finding}. If one has saved it, durations are inexact")
        });
        Ok(())
    }
}

/// The timestamps with more digits than a spreadsheet keeps.
#[derive(Clone, Copy, Default)]
struct LongTimes {
    count: u64,
    any_exact: bool,
}

pub(super) struct Row<'a> {
    cells: Vec<Cow<'a, str>>,
    has_decimal_commas: bool,
    long_times: &'a Cell<LongTimes>,
}

impl Row<'_> {
    pub(super) fn text(&self, column: Column) -> &str {
        &self.cells[column.at]
    }

    /// A row without one is no event: it may be a spreadsheet's totals.
    pub(super) fn name(&self, column: Column) -> Result<&str> {
        let name = Some(self.text(column).trim()).filter(|name| !name.is_empty());
        name.ok_or_else(|| self.refuse(column, "where a name should be"))
    }

    pub(super) fn refuse(&self, column: Column, fault: &str) -> anyhow::Error {
        let text: String = self.text(column).chars().take(40).collect();
        anyhow!("{} is {text:?}, {fault}; {ORIGINAL}", column.name)
    }

    pub(super) fn whole<T: FromStr>(&self, column: Column) -> Result<T> {
        let text = self.text(column).trim();
        let parsed = text.parse().ok().or_else(|| spelt_out(text)?.parse().ok());
        parsed.ok_or_else(|| match is_abridged(text) {
            true => self.refuse(column, ABRIDGED),
            false => self.refuse(column, "which is not a plain whole number"),
        })
    }

    /// `None` for a column that is not there, or an empty cell.
    pub(super) fn known<T: FromStr>(&self, column: Option<Column>) -> Result<Option<T>> {
        let column = column.filter(|&column| !self.text(column).is_empty());
        column.map(|column| self.whole(column)).transpose()
    }

    pub(super) fn time(&self, column: Column) -> Result<u64> {
        let time: u64 = self.whole(column)?;
        if let Some(lost) = time
            .checked_ilog10()
            .and_then(|it| it.checked_sub(SPREADSHEET_DIGITS))
        {
            self.long_times.update(|seen| LongTimes {
                count: seen.count + 1,
                any_exact: seen.any_exact || !time.is_multiple_of(10_u64.pow(lost + 1)),
            });
        }
        Ok(time)
    }

    pub(super) fn real(&self, column: Column) -> Result<f64> {
        let text = self.text(column).trim();
        let may_be_thousands = text.split_once(['.', ',']).is_some_and(|(whole, rest)| {
            (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3
        });
        if may_be_thousands && self.has_decimal_commas {
            return Err(self.refuse(column, "whose mark may set decimals or thousands apart"));
        }
        if is_abridged(text) {
            return Err(self.refuse(column, ABRIDGED));
        }
        let parsed = match self.has_decimal_commas {
            true => text.replace(',', ".").parse(),
            false => text.parse(),
        };
        parsed.map_err(|_| self.refuse(column, "which is not a plain number"))
    }
}

/// The digits of a whole number such as `64.00` or `1.024E+03`, if it has them all.
fn spelt_out(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ','])?;
    // In `1.000` the mark may set thousands apart.
    let is_ambiguous = mantissa == number && fraction.len() == 3;
    let (shifted, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    (!is_ambiguous && rest.bytes().all(|it| it == b'0')).then(|| format!("{whole}{shifted}"))
}

const ABRIDGED: &str = "a form in which a spreadsheet drops digits";

/// Whether it is in scientific notation, with too few digits to reach the units.
fn is_abridged(number: &str) -> bool {
    number
        .split_once(['e', 'E'])
        .is_some_and(|(mantissa, exponent)| {
            let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
            digits < 16
                && exponent
                    .parse()
                    .is_ok_and(|exponent: usize| digits <= exponent)
        })
}
