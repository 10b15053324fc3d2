//! A table as CSV that is safe to open in a spreadsheet.

use std::fs::File;

use anyhow::Result;
use gprec_frames::{Batch, Cell, Column, Field};

use super::Writer;
use crate::doc::push_inert;

pub(super) struct CsvFile(csv::Writer<File>);

impl CsvFile {
    pub(super) fn new(file: File, fields: &[Field]) -> Result<Self> {
        let mut builder = csv::WriterBuilder::new();
        let mut writer = builder.buffer_capacity(1 << 18).from_writer(file);
        writer.write_record(fields.iter().map(|field| field.name))?;
        Ok(Self(writer))
    }
}

impl Writer for CsvFile {
    fn write(&mut self, group: Vec<Batch>) -> Result<()> {
        let (mut record, mut digits) = (csv::ByteRecord::new(), itoa::Buffer::new());
        for Batch { picks, columns } in group {
            // What rows share is spelled once.
            let shared = columns.iter().map(|column| match column {
                Column::Same(cell) => vec![spell(cell)],
                Column::Picked(cells) => cells.iter().map(spell).collect(),
                Column::Ints(_) | Column::SomeInts(_) => Vec::new(),
            });
            let shared: Vec<Vec<Vec<u8>>> = shared.collect();
            for (row, &pick) in picks.iter().enumerate() {
                record.clear();
                for (column, shared) in columns.iter().zip(&shared) {
                    record.push_field(match column {
                        Column::Ints(values) => digits.format(values[row]).as_bytes(),
                        Column::SomeInts(values) => match values[row] {
                            Some(value) => digits.format(value).as_bytes(),
                            None => &[],
                        },
                        Column::Same(_) => &shared[0],
                        Column::Picked(_) => &shared[pick as usize],
                    });
                }
                self.0.write_byte_record(&record)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

fn spell(cell: &Cell) -> Vec<u8> {
    match cell {
        Cell::Null | Cell::List(_) => Vec::new(),
        Cell::Bool(truth) => truth.to_string().into(),
        Cell::Int(number) => number.to_string().into(),
        Cell::Address(address) => address.to_string().into(),
        Cell::Float(number) => format!("{number:?}").into(),
        Cell::Text(text) => {
            let mut field = Vec::new();
            push_inert(text, &mut field);
            field
        }
    }
}
