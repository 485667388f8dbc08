//! Parquet files, whose columns are decoded side by side.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;
use qoscast_core::Result;
use rayon::prelude::*;

use super::arrow::{self, guarded, rows_per_chunk};
use super::input::{Input, read_document};
use super::{Format, TableReader};

/// A writer that has filled a larger dictionary may have gone on without it.
const SMALL_DICTIONARY_BYTES: i64 = 1 << 17;
/// Each has the file open.
const MOST_DECODERS: usize = 16;

/// Text is read as a dictionary where the file has a small one, and otherwise as views into its
/// pages, so that none is copied for each row.
fn without_copied_text(found: &ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    let (file, groups) = (found.parquet_schema(), found.metadata().row_groups());
    let mut has_dictionary = vec![true; found.schema().fields().len()];
    for (leaf, chunk) in groups.iter().flat_map(|group| group.columns().iter().enumerate()) {
        let size = chunk.dictionary_page_offset().map(|start| chunk.data_page_offset().saturating_sub(start));
        has_dictionary[file.get_column_root_idx(leaf)] &=
            size.is_some_and(|size| size <= SMALL_DICTIONARY_BYTES);
    }
    let fields = found.schema().fields().iter().zip(has_dictionary).map(|(field, has_dictionary)| {
        let kind = match field.data_type() {
            kind if !kind.is_string() => kind.clone(),
            _ if has_dictionary => DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into()),
            _ => DataType::Utf8View,
        };
        (**field).clone().with_data_type(kind)
    });
    let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), found.schema().metadata().clone());
    ArrowReaderMetadata::try_new(
        found.metadata().clone(),
        ArrowReaderOptions::new().with_schema(schema.into()),
    )
}

/// The batches of a file. None spans two row groups, which have dictionaries of their own.
struct Batches<F> {
    open: F,
    metadata: ArrowReaderMetadata,
    next_group: usize,
    /// For consecutive columns of the current row group.
    decoders: Vec<ParquetRecordBatchReader>,
}

impl<F: Fn() -> std::io::Result<R>, R: ChunkReader + 'static> Batches<F> {
    fn open_group(&mut self) -> parquet::errors::Result<()> {
        let schema = self.metadata.schema();
        let columns = Vec::from_iter(0..schema.fields().len());
        let decoder = |columns: &[usize]| {
            ParquetRecordBatchReaderBuilder::new_with_metadata((self.open)()?, self.metadata.clone())
                .with_row_groups(vec![self.next_group])
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), columns.to_vec()))
                .with_batch_size(rows_per_chunk(schema))
                .build()
        };
        self.decoders.clear();
        for columns in columns.chunks(columns.len().div_ceil(MOST_DECODERS)) {
            self.decoders.push(decoder(columns)?);
        }
        self.next_group += 1;
        Ok(())
    }

    fn next(&mut self) -> parquet::errors::Result<Option<RecordBatch>> {
        loop {
            let parts: Vec<_> = self.decoders.par_iter_mut().map(Iterator::next).collect();
            if parts.iter().any(Option::is_some) {
                let uneven = || ParquetError::General("its columns differ in length".into());
                let mut columns = Vec::new();
                for part in parts {
                    columns.extend_from_slice(part.ok_or_else(uneven)??.columns());
                }
                let options = RecordBatchOptions::new().with_match_field_names(false);
                let schema: SchemaRef = Arc::clone(self.metadata.schema());
                return Ok(Some(RecordBatch::try_new_with_options(schema, columns, &options)?));
            } else if self.next_group == self.metadata.metadata().num_row_groups() {
                return Ok(None);
            }
            self.open_group()?;
        }
    }
}

fn table<R: ChunkReader + 'static>(
    name: String,
    open: impl Fn() -> std::io::Result<R> + Send + 'static,
) -> Result<TableReader> {
    let metadata = guarded(&name, || {
        without_copied_text(&ArrowReaderMetadata::load(&open()?, ArrowReaderOptions::new())?)
    })?;
    let (schema, rows) = (metadata.schema().clone(), metadata.metadata().file_metadata().num_rows());
    let (source, mut batches) =
        (name.clone(), Batches { open, metadata, next_group: 0, decoders: Vec::new() });
    let batches = std::iter::from_fn(move || guarded(&source, || batches.next()).transpose());
    arrow::table(name, Format::Parquet, &schema, rows.max(0) as u64, batches)
}

pub(super) fn open(input: Input) -> Result<TableReader> {
    if input.repeatable && !input.packed {
        let path = input.name.clone();
        return table(input.name, move || File::open(&path));
    }
    let mut whole = Vec::new();
    read_document(&input.name, input.bytes, &mut whole)?;
    let whole = bytes::Bytes::from(whole);
    table(input.name, move || Ok(whole.clone()))
}
