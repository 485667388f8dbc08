//! Writes result tables as CSV, TSV, JSON Lines or Parquet.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch, StringArray};
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use qoscast_core::{AtomicFile, Error, Result, overwrite, printable_lines};
use rayon::prelude::*;

use crate::Texts;

const ROWS_PER_PIECE: usize = 4096;

/// One column of a table.
#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    Text(&'a Texts),
    /// NaN is written as empty or null.
    Number(&'a [f32]),
    Whole(&'a [i64]),
}

impl Field<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Text(texts) => texts.len(),
            Self::Number(numbers) => numbers.len(),
            Self::Whole(numbers) => numbers.len(),
        }
    }

    fn to_arrow(self) -> ArrayRef {
        match self {
            Self::Text(texts) => Arc::new(StringArray::from_iter_values(texts.iter())),
            Self::Number(numbers) => {
                Arc::new(numbers.iter().map(|&x| (!x.is_nan()).then_some(x)).collect::<Float32Array>())
            }
            Self::Whole(numbers) => Arc::new(Int64Array::from(numbers.to_vec())),
        }
    }
}

/// The columns as one Arrow batch, as they are written to Parquet.
fn to_record_batch(header: &[String], columns: &[Field]) -> Result<RecordBatch> {
    let named = header.iter().zip(columns).map(|(name, column)| (name, column.to_arrow(), true));
    RecordBatch::try_from_iter_with_nullable(named).map_err(|cause| Error::data(cause.to_string()))
}

enum Sink {
    Stdout(io::Stdout),
    File(AtomicFile),
    Gzip(Box<GzEncoder<AtomicFile>>),
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(out) => out,
            Self::File(out) => out,
            Self::Gzip(out) => out,
        }
    }
}

enum Format {
    Delimited(u8),
    /// Holds the text before each value: `{"user":`, `,"service":` and so on.
    JsonLines(Vec<String>),
    /// The writer starts with the first rows, which give the columns' types.
    Parquet(Option<Box<ArrowWriter<Vec<u8>>>>),
}

/// Writes a table in pieces. A file appears whole on [`TableWriter::finish`], or not at all.
pub struct TableWriter {
    sink: Sink,
    format: Format,
    header: Vec<String>,
    name: PathBuf,
    to_terminal: bool,
}

impl TableWriter {
    /// CSV on standard output for `None` or `-`; otherwise the extension gives the format.
    pub fn create(path: Option<&Path>, header: &[String]) -> Result<Self> {
        Self::open(path, header, AtomicFile::create)
    }

    /// Like [`Self::create`], for measurements: the file is no more readable than `sources`.
    pub fn create_from(path: Option<&Path>, header: &[String], sources: &[PathBuf]) -> Result<Self> {
        Self::open(path, header, |path| AtomicFile::create_from(path, sources))
    }

    fn open(
        path: Option<&Path>,
        header: &[String],
        create: impl Fn(&Path) -> Result<AtomicFile>,
    ) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        let name = path.map(|path| path.to_string_lossy().to_lowercase()).unwrap_or_default();
        let plain = name.strip_suffix(".gz").unwrap_or(&name);
        let format = match Path::new(plain).extension().and_then(|e| e.to_str()) {
            Some("tsv" | "tab") => Format::Delimited(b'\t'),
            Some("jsonl" | "ndjson") => Format::JsonLines(json_keys(header)),
            Some("parquet" | "pq") => Format::Parquet(None),
            Some(other @ ("json" | "xlsx" | "xls" | "zip" | "zst" | "xz" | "bz2" | "feather" | "arrow")) => {
                return Err(Error::usage(format!(
                    "cannot write a .{other} file; end the name in .csv, .tsv, .jsonl or .parquet"
                )));
            }
            _ => Format::Delimited(b','),
        };
        let file = path.map(|path| overwrite::check_table(path).and_then(|()| create(path))).transpose()?;
        let to_terminal = file.as_ref().map_or_else(|| io::stdout().is_terminal(), AtomicFile::is_terminal);
        let sink = match file {
            None => Sink::Stdout(io::stdout()),
            Some(file) if plain == name => Sink::File(file),
            Some(file) => Sink::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::new(3)))),
        };
        let name = path.unwrap_or(Path::new("standard output")).to_owned();
        let mut writer = Self { sink, format, header: header.to_vec(), name, to_terminal };
        if let Format::Delimited(_) = writer.format {
            let names: Vec<Texts> = header.iter().map(|name| Texts::from_iter([name])).collect();
            writer.write(&names.iter().map(Field::Text).collect::<Vec<_>>())?;
        }
        Ok(writer)
    }

    /// Appends rows: one field for each name in the header, all of one length.
    pub fn write(&mut self, columns: &[Field]) -> Result<()> {
        let rows = columns.first().map_or(0, Field::len);
        assert!(columns.len() == self.header.len() && columns.iter().all(|column| column.len() == rows));
        let pieces = match &mut self.format {
            Format::Delimited(separator) => {
                let separator = *separator;
                in_pieces(rows, |row, out| delimited_row(columns, row, separator, out))
            }
            Format::JsonLines(keys) => in_pieces(rows, |row, out| json_row(columns, row, keys, out)),
            Format::Parquet(writer) => {
                let batch = to_record_batch(&self.header, columns)?;
                vec![parquet_rows(writer, &batch).map_err(Error::io("write", &self.name))?]
            }
        };
        let out = self.sink.writer();
        let mut pieces = pieces.iter();
        let written = pieces.try_for_each(|piece| match self.to_terminal {
            true => out.write_all(printable_lines(&String::from_utf8_lossy(piece)).as_bytes()),
            false => out.write_all(piece),
        });
        written.map_err(Error::io("write", &self.name))
    }

    pub fn finish(mut self) -> Result<()> {
        if let Format::Parquet(None) = self.format {
            self.write(&vec![Field::Text(&Texts::default()); self.header.len()])?;
        }
        let failed = || Error::io("write", &self.name);
        if let Format::Parquet(Some(writer)) = self.format {
            let rest = writer.into_inner().map_err(io::Error::other);
            rest.and_then(|rest| self.sink.writer().write_all(&rest)).map_err(failed())?;
        }
        match self.sink {
            Sink::Stdout(mut out) => out.flush().map_err(failed()),
            Sink::File(file) => file.commit(),
            Sink::Gzip(encoder) => encoder.finish().map_err(failed())?.commit(),
        }
    }
}

fn in_pieces(rows: usize, write_row: impl Fn(usize, &mut Vec<u8>) + Sync) -> Vec<Vec<u8>> {
    let piece = |index: usize| {
        let mut out = Vec::new();
        for row in index * ROWS_PER_PIECE..rows.min((index + 1) * ROWS_PER_PIECE) {
            write_row(row, &mut out);
        }
        out
    };
    match rows.div_ceil(ROWS_PER_PIECE) {
        1 => vec![piece(0)],
        count => (0..count).into_par_iter().map(piece).collect(),
    }
}

/// Returns the bytes that are ready.
fn parquet_rows(writer: &mut Option<Box<ArrowWriter<Vec<u8>>>>, batch: &RecordBatch) -> io::Result<Vec<u8>> {
    let writer = match writer {
        Some(writer) => writer,
        None => {
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            writer.insert(Box::new(ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties))?))
        }
    };
    writer.write(batch)?;
    Ok(std::mem::take(writer.inner_mut()))
}

fn push_number(number: f32, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(number).as_bytes();
    out.extend_from_slice(text.strip_suffix(b".0").unwrap_or(text));
}

/// Whether the text, after any apostrophes, begins as a spreadsheet's formula does. Such a text is
/// written behind one more apostrophe, which reading takes off again.
pub(crate) fn begins_like_formula(text: &[u8]) -> bool {
    matches!(text.iter().find(|&&byte| byte != b'\''), Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r'))
}

fn push_text(text: &str, out: &mut Vec<u8>) {
    // A spreadsheet may split at any of these, whichever one separates this file's fields.
    let quoted = text.bytes().any(|byte| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\n' | b'\r'));
    if quoted {
        out.push(b'"');
    }
    if begins_like_formula(text.as_bytes()) && !text.parse().is_ok_and(f64::is_finite) {
        out.push(b'\'');
    }
    if quoted {
        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}

fn delimited_row(columns: &[Field], row: usize, separator: u8, out: &mut Vec<u8>) {
    for column in columns {
        match column {
            Field::Text(texts) => push_text(texts.get(row), out),
            Field::Number(numbers) if numbers[row].is_nan() => {}
            Field::Number(numbers) => push_number(numbers[row], out),
            Field::Whole(numbers) => out.extend(numbers[row].to_string().bytes()),
        }
        out.push(separator);
    }
    out.pop();
    out.push(b'\n');
}

fn json_keys(header: &[String]) -> Vec<String> {
    let key = |(index, name): (usize, &String)| {
        format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(name.as_str()))
    };
    header.iter().enumerate().map(key).collect()
}

fn json_row(columns: &[Field], row: usize, keys: &[String], out: &mut Vec<u8>) {
    for (column, key) in columns.iter().zip(keys) {
        out.extend_from_slice(key.as_bytes());
        match column {
            Field::Text(texts) => {
                serde_json::to_writer(&mut *out, texts.get(row)).expect("a string always fits in a vector");
            }
            Field::Number(numbers) if numbers[row].is_finite() => push_number(numbers[row], out),
            Field::Number(_) => out.extend_from_slice(b"null"),
            Field::Whole(numbers) => out.extend(numbers[row].to_string().bytes()),
        }
    }
    out.extend_from_slice(b"}\n");
}
