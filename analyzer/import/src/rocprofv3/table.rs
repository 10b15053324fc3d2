//! One of rocprofv3's CSV files, as it wrote it or as a spreadsheet saved it again.
//!
//! The `csv` crate splits the rows. Two things are particular to rocprofv3. It puts a marker's text
//! between quotes and escapes nothing in it, so a table that can hold markers is split with no
//! regard for quotes, and the pieces of that one column are joined again. And a timestamp can have
//! 17 digits, of which a spreadsheet keeps 15, so numbers are read strictly.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{Cursor, Read, Take};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, Terminator};

use crate::output::Output;
use crate::source::{HEAD_BYTES, Source};

/// How far down the header may be, under a title.
const MAX_TITLE_LINES: usize = 20;
const MAX_ROW_BYTES: u64 = 4 << 20;
const SPREADSHEET_DIGITS: u32 = 15;
const ORIGINAL: &str = "import the file as rocprofv3 wrote it";

const FREE_TEXT: [&str; 3] = ["Function", "Kernel_Name", "Instruction"];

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
    delimiter: u8,
    /// rocprofv3 quotes its headers, and spreadsheets do not.
    is_quoted: bool,
    /// The one column whose text often holds the delimiter.
    free_text: Option<usize>,
}

fn builder(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter);
    builder
}

/// Returns what lies between a cell's quotes, if the `csv` crate has left it any.
fn inside_quotes(cell: &str) -> Option<&str> {
    cell.trim().strip_prefix('"')?.strip_suffix('"')
}

fn bare(cell: &str) -> &str {
    inside_quotes(cell).unwrap_or(cell.trim())
}

impl Header {
    /// Finds the header in the start of a file. Returns it with the position of its line's end.
    fn locate(head: &[u8]) -> Option<(Self, usize)> {
        let lines = head.split(|byte| b"\r\n".contains(byte));
        let mut start = 0;
        lines.take(2 * MAX_TITLE_LINES).find_map(|line| {
            start += line.len() + 1;
            Some((Self::parse(line)?, start - 1))
        })
    }

    fn parse(line: &[u8]) -> Option<Self> {
        [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
            let names = builder(delimiter)
                .from_reader(line)
                .into_byte_records()
                .next()?
                .ok()?;
            let names = names.iter().map(String::from_utf8_lossy);
            let mut header = Self {
                names: names.map(|name| bare(&name).into()).collect(),
                delimiter,
                is_quoted: line.starts_with(b"\""),
                free_text: None,
            };
            header.free_text = FREE_TEXT.iter().find_map(|name| header.find(name));
            let landmarks = LANDMARKS.iter().filter_map(|name| header.find(name));
            (landmarks.count() >= 2).then_some(header)
        })
    }

    fn find(&self, name: &str) -> Option<usize> {
        let letters = |name: &'_ str| name.replace(['_', ' '], "").to_ascii_lowercase();
        let mut names = self.names.iter();
        names.position(|own| letters(own) == letters(name))
    }

    fn has_markers(&self) -> bool {
        self.find("Function").is_some()
    }

    /// Returns the cells of a row, if it has one for each column.
    fn cells<'r>(&self, record: &'r ByteRecord) -> Option<Vec<Cow<'r, str>>> {
        let mut cells: Vec<_> = record.iter().map(String::from_utf8_lossy).collect();
        let surplus = cells.len().checked_sub(self.names.len())?;
        let Some(at) = self.free_text else {
            return (surplus == 0).then_some(cells);
        };
        if surplus > 0 {
            let text = cells[at..=at + surplus].join(&char::from(self.delimiter).to_string());
            inside_quotes(&text)?;
            cells.splice(at..=at + surplus, [text.into()]);
        }
        // A spreadsheet doubles every quote in a text, and rocprofv3 doubles none.
        if let Some(text) = inside_quotes(&cells[at])
            && text.contains('"')
            && text.split("\"\"").all(|part| !part.contains('"'))
        {
            cells[at] = format!("\"{}\"", text.replace("\"\"", "\"")).into();
        }
        Some(cells)
    }
}

pub(super) fn has_header(head: &str) -> bool {
    Header::locate(head.as_bytes()).is_some()
}

pub(super) struct Table<'a> {
    source: &'a Source,
    /// The limit is set anew for each row.
    reader: csv::Reader<Take<Box<dyn Read + 'a>>>,
    header: Header,
    lines_before: u64,
}

impl<'a> Table<'a> {
    pub(super) fn open(source: &'a Source) -> Result<Self> {
        let (mut text, mut head) = (source.text()?, Vec::new());
        let read = (&mut text).take(HEAD_BYTES).read_to_end(&mut head);
        read.with_context(|| format!("{source} cannot be read"))?;
        let Some((header, end)) = Header::locate(&head) else {
            bail!("{source} has no header in its first {MAX_TITLE_LINES} lines; {ORIGINAL}");
        };
        // A spreadsheet on a Mac can end its lines with a carriage return alone.
        let (line_end, end_bytes) = match head[end..] {
            [] => (b'\n', 0),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [line_end, ..] => (line_end, 1),
        };
        let rest = Cursor::new(head.split_off(end + end_bytes)).chain(text);
        let lines_before = memchr::memchr_iter(line_end, &head).count() as u64;
        let reader = builder(header.delimiter)
            .terminator(Terminator::Any(line_end))
            .quoting(!header.has_markers())
            .from_reader(Read::take(Box::new(rest) as _, 0));
        Ok(Self {
            source,
            reader,
            header,
            lines_before,
        })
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
        format!("{} lacks the column {name}", self.source)
    }

    pub(super) fn required(&self, names: &'static str) -> Result<Column> {
        let column = self.optional(names);
        column.ok_or_else(|| anyhow!("{}; {ORIGINAL}", self.lack(names)))
    }

    /// Finds a column without which the trace is poorer, but still right.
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

    /// Reads the next line that is not empty, and returns the number of line breaks before it.
    fn next_line(&mut self, record: &mut ByteRecord) -> Result<Option<u64>> {
        let before = self.reader.position().line();
        let read = self.reader.read_byte_record(record);
        let is_more = read.with_context(|| format!("{} cannot be read", self.source))?;
        Ok(is_more.then(|| (self.reader.position().line() - before).max(1)))
    }

    /// Adds lines to a row until its quotes are closed, as a marker's text can hold line breaks.
    fn close_quotes(&mut self, record: &mut ByteRecord) -> Result<()> {
        let is_odd = |bytes: &[u8]| memchr::memchr_iter(b'"', bytes).count() % 2 == 1;
        let (mut is_open, mut more) = (is_odd(record.as_slice()), ByteRecord::new());
        let delimiter = self.header.delimiter;
        let mut row = Vec::from_iter(record.iter()).join(&delimiter);
        while is_open && let Some(breaks) = self.next_line(&mut more)? {
            row.pop_if(|last| *last == b'\r');
            row.extend(std::iter::repeat_n(b'\n', breaks as usize));
            row.extend(Vec::from_iter(&more).join(&delimiter));
            is_open = !is_odd(more.as_slice());
        }
        *record = row.split(|&byte| byte == delimiter).collect();
        // A column that a user has added may hold the delimiter too, and is then properly quoted.
        if self.header.cells(record).is_none() {
            builder(delimiter)
                .from_reader(&row[..])
                .read_byte_record(record)?;
        }
        Ok(())
    }

    /// Returns the number of rows. One that cannot be read is counted and left out, unless it shows
    /// that a spreadsheet has changed the file's numbers, or no row can be read.
    pub(super) fn rows(
        mut self,
        is_work: bool,
        output: &mut Output,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<u64> {
        let (source, mut record) = (self.source, ByteRecord::new());
        let (mut rows, long_times, mut first_fault) = (0, Cell::default(), None);
        loop {
            self.reader.get_mut().set_limit(MAX_ROW_BYTES);
            let start = self.reader.position().clone();
            if self.next_line(&mut record)?.is_none() {
                if let (0, Some(fault)) = (rows, first_fault) {
                    bail!("{fault}; {ORIGINAL}");
                }
                return self.check_rounding(long_times.get(), output).map(|()| rows);
            }
            // The reader counts only line feeds as lines.
            let number = self.lines_before + start.line().max(start.record() + 1);
            let place = || format!("{source}, line {number}");
            if record
                .as_slice()
                .iter()
                .all(|byte| b" \t\r\"".contains(byte))
            {
                continue;
            }
            let mut cells = self.header.cells(&record);
            if cells.is_none() && self.header.has_markers() {
                self.close_quotes(&mut record)?;
                cells = self.header.cells(&record);
            }
            ensure!(
                self.reader.get_ref().limit() > 0,
                "{}: a row is over the limit of {} MiB",
                place(),
                MAX_ROW_BYTES >> 20
            );
            let outcome = match cells {
                None => Err(anyhow!(
                    "the row does not have the header's {} columns, as if it were cut or edited",
                    self.header.names.len()
                )),
                // Files that were joined end to end repeat their header.
                Some(cells) if cells.iter().map(|cell| bare(cell)).eq(&self.header.names) => {
                    continue;
                }
                Some(cells) => take(&Row {
                    cells,
                    has_decimal_commas: self.header.delimiter != b',',
                    long_times: &long_times,
                }),
            };
            match outcome {
                Ok(()) => rows += 1,
                Err(fault) if fault.is::<Respelt>() => bail!("{}: {fault}; {ORIGINAL}", place()),
                Err(fault) => {
                    let fault = format!("{}: {fault}", place());
                    output.report("bad-events", is_work, || {
                        format!("{fault}, so that event cannot be used")
                    });
                    first_fault.get_or_insert(fault);
                }
            }
        }
    }

    /// A real clock that ticks every 10 ns looks rounded too, so the quotes decide.
    fn check_rounding(&self, times: LongTimes, output: &mut Output) -> Result<()> {
        if times.count < 2 || times.any_exact {
            return Ok(());
        }
        let finding = format!(
            "every timestamp in {} is rounded to {SPREADSHEET_DIGITS} digits, as a spreadsheet \
             leaves them",
            self.source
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

/// The fault of a number that was written anew. Rows that look sound may have been changed too.
#[derive(Debug)]
struct Respelt(String);

impl std::fmt::Display for Respelt {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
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
        bare(&self.cells[column.at])
    }

    /// Reads a name. A row without one is no event, and may be a spreadsheet's totals.
    pub(super) fn name(&self, column: Column) -> Result<&str> {
        let name = Some(self.text(column).trim()).filter(|name| !name.is_empty());
        name.ok_or_else(|| self.refuse(column, "where a name should be"))
    }

    pub(super) fn refuse(&self, column: Column, fault: &str) -> anyhow::Error {
        let text: String = self.text(column).chars().take(40).collect();
        let message = format!("{} is {text:?}, {fault}", column.name);
        let is_of_a_number =
            |letter: char| letter.is_ascii_digit() || " \u{a0}\u{202f},.'eE+".contains(letter);
        match text.contains(|letter: char| letter.is_ascii_digit())
            && text.chars().all(is_of_a_number)
        {
            true => anyhow::Error::msg(Respelt(message)),
            false => anyhow::Error::msg(message),
        }
    }

    pub(super) fn whole<T: FromStr>(&self, column: Column) -> Result<T> {
        let text = self.text(column).trim();
        let parsed = text.parse().ok().or_else(|| spelt_out(text)?.parse().ok());
        parsed.ok_or_else(|| match is_abridged(text) {
            true => self.refuse(column, ABRIDGED),
            false => self.refuse(column, "which is not a plain whole number"),
        })
    }

    /// Returns `None` for a column that is not there, or an empty cell.
    pub(super) fn known<T: FromStr>(&self, column: Option<Column>) -> Result<Option<T>> {
        let column = column.filter(|&column| !self.text(column).is_empty());
        column.map(|column| self.whole(column)).transpose()
    }

    pub(super) fn time(&self, column: Column) -> Result<u64> {
        let time: u64 = self.whole(column)?;
        if let Some(lost) = time
            .checked_ilog10()
            .and_then(|power| power.checked_sub(SPREADSHEET_DIGITS))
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

/// Returns the digits of a whole number such as `64.00` or `1.024E+03`, if it has them all.
fn spelt_out(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ','])?;
    // In `1.000` the mark may set thousands apart.
    let is_ambiguous = mantissa == number && fraction.len() == 3;
    let (shifted, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    (!is_ambiguous && rest.bytes().all(|digit| digit == b'0')).then(|| format!("{whole}{shifted}"))
}

const ABRIDGED: &str = "a form in which a spreadsheet drops digits";

/// Whether a number is in scientific notation, with too few digits to reach the units.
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
