//! Arrow tables.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use qoscast_core::{Error, Result};

use super::arrow_batch::ArrowChunk;
use super::pandas::Frame;
use super::{Chunk, Format, Origin, Progress, TableReader};
use crate::cell::trim;
use crate::limits;

const CELLS_PER_CHUNK: usize = 1 << 18;
const MOST_ROWS_PER_CHUNK: usize = 1 << 15;

/// A table in memory.
#[derive(Clone, Debug)]
pub struct ArrowTable {
    /// What messages call it, such as `the table of users`.
    pub name: String,
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

/// The Parquet library panics on some damaged files.
pub(super) fn guarded<T, E: ToString>(
    name: &str,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(|| work().map_err(|cause| cause.to_string())));
    outcome.unwrap_or_else(|_| Err("it is damaged".into())).map_err(|cause| {
        let cause: String = cause.chars().filter(|c| !c.is_control()).take(200).collect();
        Error::data(format!("cannot read {name} ({cause}); export it again"))
    })
}

pub(super) fn rows_per_chunk(schema: &SchemaRef) -> usize {
    (CELLS_PER_CHUNK / schema.fields().len().max(1)).clamp(16, MOST_ROWS_PER_CHUNK)
}

pub(super) fn table(
    name: String,
    format: Format,
    schema: &SchemaRef,
    rows: u64,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> Result<TableReader> {
    if rows > limits::ROWS as u64 || schema.fields().is_empty() {
        return Err(Error::limit(format!(
            "{name} has {rows} rows in {} columns, and the limit is {} rows in one column or more; export a part",
            schema.fields().len(),
            limits::ROWS
        )));
    }
    let progress = Progress::of(rows);
    let counter = progress.clone();
    let frame = Frame::of(schema, rows);
    let names =
        schema.fields().iter().map(|field| field.name()).chain(frame.range.iter().map(|range| &range.0));
    let header = names.map(|name| trim(name).to_owned()).collect();
    let (index, source) = (frame.index.clone(), name.clone());
    let chunks = batches.map(move |batch| {
        let (batch, first_row) = (batch?, counter.done() + 1);
        let batch = guarded(&source, || frame.restore(batch, counter.done()))?;
        counter.advance(batch.num_rows());
        Ok(Box::new(ArrowChunk { batch, first_row }) as Box<dyn Chunk>)
    });
    let mut table = TableReader::new(Origin { name, noun: "row" }, format, header, Box::new(chunks))?;
    (table.progress, table.index) = (progress, index);
    Ok(table)
}

impl ArrowTable {
    pub(crate) fn open(self) -> Result<TableReader> {
        let rows = self.batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let size = rows_per_chunk(&self.schema);
        let pieces = self.batches.into_iter().flat_map(move |batch| {
            let rows = batch.num_rows();
            (0..rows).step_by(size).map(move |start| Ok(batch.slice(start, size.min(rows - start))))
        });
        table(self.name, Format::Arrow, &self.schema, rows, pieces)
    }
}
