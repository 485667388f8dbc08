//! Parquet files and Arrow batches. Cells become the text that a CSV export would hold, so that
//! ids, times and values mean the same in every format.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::reader::ChunkReader;
use qoscast_core::{Error, Result};

use super::input::{Input, read_document, read_error};
use super::{Chunk, Format, Origin, Progress, Table, Visitor, trim};
use crate::{Texts, limits};

const CELLS_PER_CHUNK: usize = 1 << 16;

/// A table in memory.
#[derive(Clone, Debug)]
pub struct ArrowTable {
    /// What messages call it, such as `the table of users`.
    pub name: String,
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

fn each<T: ArrowPrimitiveType>(array: &dyn Array, write: impl Fn(T::Native, &mut String)) -> Texts {
    let mut texts = Texts::default();
    for value in array.as_primitive::<T>() {
        texts.push_with(|out| value.map(|value| write(value, out)));
    }
    texts
}

/// A whole number has no point, so that an id in a column of floats still matches.
fn write_float(value: impl ryu::Float, out: &mut String) {
    let mut buffer = ryu::Buffer::new();
    match buffer.format(value) {
        "NaN" => {}
        text => out.push_str(text.strip_suffix(".0").unwrap_or(text)),
    }
}

fn texts(array: &dyn Array) -> std::result::Result<Texts, ArrowError> {
    let per_second = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000_i64,
    };
    Ok(match array.data_type() {
        DataType::Dictionary(_, values) => texts(&cast(array, values)?)?,
        DataType::Float32 => each::<Float32Type>(array, write_float),
        DataType::Float64 => each::<Float64Type>(array, write_float),
        DataType::Timestamp(unit, _) => each::<Int64Type>(&cast(array, &DataType::Int64)?, |ticks, out| {
            let milliseconds = i128::from(ticks) * 1000 / i128::from(per_second(unit));
            let instant =
                milliseconds.try_into().ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
            let _ = match instant {
                Some(instant) => write!(out, "{instant}"),
                None => write!(out, "{ticks} ticks"),
            };
        }),
        DataType::Duration(unit) => each::<Int64Type>(&cast(array, &DataType::Int64)?, |ticks, out| {
            write_float(ticks as f64 * 1000.0 / per_second(unit) as f64, out);
            out.push_str("ms");
        }),
        other => {
            // Some writers store text as bytes.
            let binary = matches!(other, DataType::Binary | DataType::LargeBinary | DataType::BinaryView);
            let text = binary.then(|| cast(array, &DataType::LargeUtf8).ok()).flatten();
            let array =
                text.as_deref().filter(|text| text.null_count() == array.null_count()).unwrap_or(array);
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
            let mut texts = Texts::default();
            for row in 0..array.len() {
                texts.push_with(|out| formatter.value(row).write(out))?;
            }
            texts
        }
    })
}

struct Batch {
    batch: RecordBatch,
    first_row: u64,
}

impl Chunk for Batch {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let columns = self.batch.columns().iter().map(|column| texts(column));
        let columns: Vec<Texts> = guarded(&origin.name, || columns.collect::<std::result::Result<_, _>>())?;
        let mut fields = Vec::new();
        for row in 0..self.batch.num_rows() {
            fields.clear();
            fields.extend(columns.iter().map(|column| column.get(row)));
            origin.offer(&fields, self.first_row + row as u64, each)?;
        }
        Ok(())
    }
}

/// The Parquet library panics on some damaged files.
fn guarded<T, E: ToString>(name: &str, work: impl FnOnce() -> std::result::Result<T, E>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(|| work().map_err(|cause| cause.to_string())));
    outcome.unwrap_or_else(|_| Err("it is damaged".into())).map_err(|cause| {
        let cause: String = cause.chars().filter(|c| !c.is_control()).take(200).collect();
        Error::Data(format!("cannot read {name} ({cause}); export it again"))
    })
}

fn rows_per_chunk(schema: &SchemaRef) -> usize {
    (CELLS_PER_CHUNK / schema.fields().len().max(1)).max(16)
}

fn table(
    name: String,
    format: Format,
    schema: &SchemaRef,
    rows: u64,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> Result<Table> {
    if rows > limits::ROWS as u64 || schema.fields().is_empty() {
        return Err(Error::Limit(format!(
            "{name} has {rows} rows in {} columns, and the limit is {} rows in one column or more; export a part",
            schema.fields().len(),
            limits::ROWS
        )));
    }
    let progress = Progress::of(rows);
    let counter = progress.clone();
    let chunks = batches.map(move |batch| {
        let (batch, first_row) = (batch?, counter.done() + 1);
        counter.advance(batch.num_rows());
        Ok(Box::new(Batch { batch, first_row }) as Box<dyn Chunk>)
    });
    let header = schema.fields().iter().map(|field| trim(field.name()).to_owned()).collect();
    let mut table = Table::new(Origin { name, noun: "row" }, format, header, Box::new(chunks))?;
    table.progress = progress;
    Ok(table)
}

impl ArrowTable {
    pub(crate) fn open(self) -> Result<Table> {
        let rows = self.batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let size = rows_per_chunk(&self.schema);
        let pieces = self.batches.into_iter().flat_map(move |batch| {
            let rows = batch.num_rows();
            (0..rows).step_by(size).map(move |start| Ok(batch.slice(start, size.min(rows - start))))
        });
        table(self.name, Format::Arrow, &self.schema, rows, pieces)
    }
}

fn parquet_table(name: String, file: impl ChunkReader + 'static) -> Result<Table> {
    let builder = guarded(&name, || ParquetRecordBatchReaderBuilder::try_new(file))?;
    let schema = builder.schema().clone();
    let rows = builder.metadata().file_metadata().num_rows().max(0) as u64;
    let mut reader = guarded(&name, || builder.with_batch_size(rows_per_chunk(&schema)).build())?;
    let source = name.clone();
    let batches = std::iter::from_fn(move || guarded(&source, || reader.next().transpose()).transpose());
    table(name, Format::Parquet, &schema, rows, batches)
}

pub(super) fn open_parquet(input: Input) -> Result<Table> {
    if input.repeatable && !input.packed {
        let file = std::fs::File::open(&input.name).map_err(read_error(&input.name))?;
        return parquet_table(input.name, file);
    }
    let mut whole = Vec::new();
    read_document(&input.name, input.bytes, &mut whole)?;
    parquet_table(input.name, bytes::Bytes::from(whole))
}
