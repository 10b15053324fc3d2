//! A SQLite database that is only read. Nothing is locked, and nothing is written beside it.
//!
//! Rows come from one table at a time, and are joined by their readers. So no view or trigger of the
//! file is run, the time is linear whatever indices it has, and a row whose partner is missing is
//! counted instead of vanishing in a join.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::output::Output;
use crate::source::Source;

pub(crate) const MAGIC: &[u8] = b"SQLite format 3\0";

/// The endings of the files in which SQLite keeps changes that the database does not have yet.
pub(crate) const JOURNALS: [&str; 2] = ["-wal", "-journal"];

pub(crate) struct Database<'a> {
    pub source: &'a Source,
    connection: Connection,
    /// The names of each table's columns.
    tables: BTreeMap<String, Vec<String>>,
}

/// One value of a row. It is null if its column is optional and the table lacks it.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'r>(ValueRef<'r>);

impl<'r> Cell<'r> {
    pub(crate) fn is_null(self) -> bool {
        self.0 == ValueRef::Null
    }

    pub(crate) fn integer(self) -> Option<i64> {
        self.0.as_i64().ok()
    }

    /// SQLite stores a number of 64 bits as a signed one.
    pub(crate) fn id(self) -> Option<u64> {
        self.integer().map(i64::cast_unsigned)
    }

    pub(crate) fn count(self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    pub(crate) fn real(self) -> Option<f64> {
        self.0
            .as_f64()
            .ok()
            .or(self.integer().map(|whole| whole as f64))
    }

    pub(crate) fn bytes(self) -> Option<&'r [u8]> {
        self.0.as_bytes().ok()
    }

    pub(crate) fn text(self) -> Option<Cow<'r, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }
}

/// Returns three counts, if all are known.
pub(crate) fn size([x, y, z]: [Cell; 3]) -> Option<[u64; 3]> {
    Some([x.count()?, y.count()?, z.count()?])
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn damaged(source: &Source, error: rusqlite::Error) -> Error {
    anyhow!("{source} is a damaged database ({error}); export or copy it again")
}

impl<'a> Database<'a> {
    pub(crate) fn open(source: &'a Source) -> Result<Self> {
        let unreadable = || format!("{source} cannot be read");
        let path = source.plain_file()?.map(fs::canonicalize).transpose();
        let path = path.with_context(unreadable)?;
        let has_changes = |ending: &&str| {
            let journal = path
                .as_ref()
                .map(|path| fs::metadata(with_ending(path, ending)));
            journal.is_some_and(|journal| journal.is_ok_and(|journal| journal.len() > 0))
        };
        let journal = JOURNALS.into_iter().find(has_changes);
        if let (Some(path), None) = (&path, journal) {
            let escaped = path
                .as_os_str()
                .as_bytes()
                .iter()
                .map(|byte| format!("%{byte:02x}"));
            let uri = format!("file:{}?immutable=1", String::from_iter(escaped));
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            return Self::connect(source, uri.as_ref(), flags);
        }
        // SQLite reads only a plain file, and writes to one that has a journal. So it gets a copy,
        // which loses its name once it is open.
        let uncopied = || format!("{source} cannot be copied; set TMPDIR to a folder with room");
        let folder = tempfile::tempdir().with_context(uncopied)?;
        let copy = folder.path().join("copy");
        let mut file = File::create(&copy).with_context(uncopied)?;
        std::io::copy(&mut source.open()?, &mut file).with_context(unreadable)?;
        if let Some((path, ending)) = path.zip(journal) {
            let mut file = File::create(with_ending(&copy, ending)).with_context(uncopied)?;
            let mut journal = File::open(with_ending(&path, ending)).with_context(unreadable)?;
            std::io::copy(&mut journal, &mut file).with_context(unreadable)?;
        }
        Self::connect(source, &copy, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    fn connect(source: &'a Source, name: &Path, flags: OpenFlags) -> Result<Self> {
        let connect = || {
            let connection =
                Connection::open_with_flags(name, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            // One transaction holds all the reading, so that the files are opened only once.
            connection
                .execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; BEGIN")?;
            // A virtual table has no page.
            let mut columns = connection.prepare(
                "SELECT owner.name, own.name FROM sqlite_schema AS owner, pragma_table_info(owner.name) AS own \
                 WHERE owner.type = 'table' AND owner.rootpage > 0",
            )?;
            let mut tables = BTreeMap::<String, Vec<String>>::new();
            for pair in columns.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))? {
                let (table, column) = pair?;
                tables.entry(table).or_default().push(column);
            }
            drop(columns);
            Ok(Self {
                source,
                connection,
                tables,
            })
        };
        connect().map_err(|error| damaged(source, error))
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    pub(crate) fn has_table(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    pub(crate) fn has_column(&self, table: &str, column: &str) -> bool {
        let mut columns = self.tables.get(table).into_iter().flatten();
        columns.any(|own| own.eq_ignore_ascii_case(column))
    }

    pub(crate) fn count(&self, table: &str) -> Result<u64> {
        let query = format!("SELECT count(*) FROM {}", quoted(table));
        let count = self.connection.query_row(&query, [], |row| row.get(0));
        count
            .map(i64::cast_unsigned)
            .map_err(|error| damaged(self.source, error))
    }

    /// Gives `take` these columns of each row, and returns the number of rows for which it returned
    /// `None`. A table that is absent has no rows. A column's name ends in `?` if it may be absent.
    pub(crate) fn rows<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut take: impl FnMut([Cell; N]) -> Option<()>,
    ) -> Result<u64> {
        if !self.has_table(table) {
            return Ok(0);
        }
        let mut selected = Vec::new();
        for column in columns {
            let name = column.trim_end_matches('?');
            selected.push(match self.has_column(table, name) {
                true => quoted(name),
                false if name != column => "NULL".into(),
                false => bail!(
                    "{} lacks the column {name} of {table}; import the database as its tool wrote it",
                    self.source
                ),
            });
        }
        let query = format!(
            "SELECT {} FROM {} NOT INDEXED",
            selected.join(", "),
            quoted(table)
        );
        let mut read = || {
            let mut statement = self.connection.prepare(&query)?;
            let (mut rows, mut refused) = (statement.query([])?, 0);
            while let Some(row) = rows.next()? {
                let cells =
                    std::array::from_fn(|at| Cell(row.get_ref(at).unwrap_or(ValueRef::Null)));
                refused += u64::from(take(cells).is_none());
            }
            Ok(refused)
        };
        read().map_err(|error| damaged(self.source, error))
    }

    /// Reads a table of events like `rows`, and reports those that `take` could not use.
    pub(crate) fn events<const N: usize>(
        &self,
        (table, is_work): (&str, bool),
        columns: [&str; N],
        output: &mut Output,
        take: impl FnMut([Cell; N]) -> Option<()>,
    ) -> Result<()> {
        let refused = self.rows(table, columns, take)?;
        output.report_many("bad-events", is_work, refused, || {
            let source = self.source;
            format!("{source}: a row of {table} lacks its name or its times, so that event cannot be used")
        });
        Ok(())
    }
}
