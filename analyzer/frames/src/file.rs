//! Parquet and Arrow files, written a group of rows at a time.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use polars_arrow::io::ipc::write::default_ipc_fields;
use polars_core::prelude::{CompatLevel, DataFrame, Schema, SchemaExt};
use polars_io::SerWriter;
use polars_io::ipc::IpcWriter;
use polars_io::parquet::write::ParquetWriter;

use crate::{Batch, Field, batch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// With zstd, and each column's range in each row group.
    Parquet,
    /// The IPC file format, uncompressed, so that a reader can map it.
    Arrow,
}

enum Writer {
    Parquet(Box<polars_io::parquet::write::BatchedWriter<File>>),
    Arrow(Box<polars_io::ipc::BatchedWriter<File>>),
}

pub struct TableFile {
    fields: Vec<Field>,
    writer: Writer,
}

impl TableFile {
    pub fn new(file: File, format: FileFormat, fields: Vec<Field>) -> Result<Self> {
        let schema: Schema = batch::schema(&fields);
        let writer = match format {
            FileFormat::Parquet => {
                Writer::Parquet(Box::new(ParquetWriter::new(file).batched(&schema)?))
            }
            FileFormat::Arrow => {
                let arrow = schema.to_arrow(CompatLevel::newest());
                let ipc_fields = default_ipc_fields(arrow.iter_values());
                Writer::Arrow(Box::new(IpcWriter::new(file).batched(&schema, ipc_fields)?))
            }
        };
        Ok(Self { fields, writer })
    }

    /// Writes one row group, or one record batch.
    pub fn write(&mut self, batches: Vec<Batch>) -> Result<()> {
        let mut frame = batch::frame(&self.fields, batches)?;
        frame.rechunk_mut_par();
        match &mut self.writer {
            Writer::Parquet(writer) => Ok(writer.write_batch(&frame)?),
            Writer::Arrow(writer) => Ok(writer.write_batch(&frame)?),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.writer {
            Writer::Parquet(writer) => Ok(writer.finish().map(drop)?),
            Writer::Arrow(mut writer) => Ok(writer.finish()?),
        }
    }
}

pub(crate) fn write_whole(
    mut frame: DataFrame,
    format: FileFormat,
    out: &mut dyn Write,
) -> Result<()> {
    match format {
        FileFormat::Parquet => Ok(ParquetWriter::new(out).finish(&mut frame).map(drop)?),
        FileFormat::Arrow => Ok(IpcWriter::new(out).finish(&mut frame)?),
    }
}
