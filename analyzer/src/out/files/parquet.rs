//! A table as a folder of Parquet files, with Hive's layout for ranks: `rank=3/part-0.parquet`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use gprec_frames::{Batch, Cell, Column, Field, FileFormat, TableFile};
use gprec_output::Draft;

use super::Writer;

/// A writer holds the metadata of each row group until its file ends, so no file has more than
/// these.
const FILE_GROUPS: usize = 64;
const OPEN_FILES: usize = 64;

/// Hive's name for the partition of nulls.
const NO_RANK: &str = "rank=__HIVE_DEFAULT_PARTITION__";

pub(super) struct Parts<'a> {
    folder: &'a mut Draft,
    fields: Vec<Field>,
    by_rank: bool,
    /// Each rank's open file, with the number of its row groups.
    open: BTreeMap<Option<i64>, (TableFile, usize)>,
    files_begun: BTreeMap<Option<i64>, usize>,
}

impl<'a> Parts<'a> {
    /// If it is `by_rank`, the first field is the rank, and only the folders' names hold it.
    pub(super) fn new(folder: &'a mut Draft, fields: Vec<Field>, by_rank: bool) -> Self {
        Self {
            folder,
            fields,
            by_rank,
            open: BTreeMap::new(),
            files_begun: BTreeMap::new(),
        }
    }

    fn begin(&mut self, rank: Option<i64>) -> Result<TableFile> {
        let folder = match rank {
            Some(rank) => format!("rank={rank}").into(),
            None if self.by_rank => NO_RANK.into(),
            None => PathBuf::new(),
        };
        let number = self.files_begun.entry(rank).or_default();
        let file = self
            .folder
            .add(&folder.join(format!("part-{number}.parquet")))?;
        *number += 1;
        let fields = self.fields[usize::from(self.by_rank)..].to_vec();
        TableFile::new(file, FileFormat::Parquet, fields)
    }
}

impl Writer for Parts<'_> {
    fn write(&mut self, group: Vec<Batch>) -> Result<()> {
        let mut ranks = BTreeMap::<_, Vec<Batch>>::new();
        for mut batch in group {
            let rank = match self.by_rank.then(|| batch.columns.remove(0)) {
                Some(Column::Same(Cell::Int(rank))) => Some(rank),
                _ => None,
            };
            ranks.entry(rank).or_default().push(batch);
        }
        // A rank with no row in a whole group has most likely ended.
        for (_, (file, _)) in self
            .open
            .extract_if(.., |rank, _| !ranks.contains_key(rank))
        {
            file.finish()?;
        }
        for (rank, batches) in ranks {
            let (mut file, groups) = match self.open.remove(&rank) {
                Some(open) => open,
                None => (self.begin(rank)?, 0),
            };
            file.write(batches)?;
            if groups + 1 < FILE_GROUPS && self.open.len() < OPEN_FILES {
                self.open.insert(rank, (file, groups + 1));
            } else {
                file.finish()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        // Readers need a file to tell them an empty table's columns.
        if self.files_begun.is_empty() {
            self.by_rank = false;
            self.begin(None)?.finish()?;
        }
        self.open
            .into_values()
            .try_for_each(|(file, _)| file.finish())
    }
}
