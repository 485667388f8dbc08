use qoscast_core::{Error, ErrorKind, Result};

use super::RowSink;
use super::arrow_batch::ArrowChunk;
use super::json_lines::JsonLines;
use super::plain::PlainText;
use crate::Texts;
use crate::cell::trim;

pub(crate) struct Record<'a> {
    pub fields: &'a [&'a str],
    pub line: u64,
}

impl<'a> Record<'a> {
    /// Trimmed, and empty past the record's end.
    #[inline]
    pub fn get(&self, column: usize) -> &'a str {
        self.fields.get(column).map_or("", |field| trim(field))
    }

    /// The first `width` cells, as [`Self::get`] gives them.
    pub fn cells(&self, width: usize) -> impl Iterator<Item = &'a str> + Clone {
        (0..width).map(|column| self.get(column))
    }

    pub fn texts(&self) -> Texts {
        self.fields.iter().map(|field| trim(field)).collect()
    }

    /// Whether this is no row at all: blank, a ruler, a code fence or a line of comment.
    pub fn is_filler(&self) -> bool {
        let ruler = |cell: &str| cell.len() >= 3 && cell.bytes().all(|byte| b"=-+:".contains(&byte));
        let first = self.get(0);
        let remark = first.starts_with("# ")
            || first.starts_with("```")
            || first == "#"
            || first.starts_with("sep=") && first.len() <= 5;
        (remark || first.is_empty() || ruler(first))
            && (1..self.fields.len())
                .map(|column| self.get(column))
                .all(|cell| cell.is_empty() || ruler(cell))
    }

    /// Whether this is the header again, as where files were joined.
    pub fn repeats(&self, header: &[String]) -> bool {
        header.iter().enumerate().all(|(column, name)| super::sniff::column_name(self.get(column)) == name)
    }

    /// Fails if text lies past the last column, since the fields before it may then be shifted.
    #[inline]
    pub fn check_width(&self, width: usize) -> Result<()> {
        if (width..self.fields.len()).all(|column| self.get(column).is_empty()) {
            return Ok(());
        }
        Err(Error::data(format!(
            "the row has {} fields but the table has {width} columns; put quotes around a field that \
             holds the separator, or name every column",
            self.fields.len()
        )))
    }
}

pub(crate) type Visitor<'a> = dyn FnMut(&Record) -> Result<()> + 'a;

/// Consecutive records of a table.
pub(crate) trait Chunk: Send + Sync {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()>;

    /// The chunk in a form whose rows can be taken in batches.
    fn batched(&self) -> Option<Batched<'_>> {
        None
    }
}

pub(crate) enum Batched<'a> {
    Text(PlainText<'a>),
    Json(&'a JsonLines),
    Arrow(&'a ArrowChunk),
}

impl dyn Chunk {
    pub(super) fn as_arrow(&self) -> Option<&ArrowChunk> {
        match self.batched()? {
            Batched::Arrow(chunk) => Some(chunk),
            _ => None,
        }
    }

    /// Gives `sink` every row, in order, of a table with `width` columns.
    pub fn feed(&self, width: usize, origin: &Origin, sink: &mut impl RowSink) -> Result<()> {
        match self.batched() {
            Some(Batched::Text(text)) => text.feed(width, origin, sink),
            Some(Batched::Json(lines)) if lines.width() == width => lines.feed(origin, sink),
            Some(Batched::Arrow(chunk)) if chunk.width() == width => chunk.feed(origin, sink),
            _ => self.visit(origin, &mut |record| sink.take(record)),
        }
    }
}

/// How messages name a source and a place in it.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub name: String,
    /// What is counted: `line`, `row` or `sample`.
    pub noun: &'static str,
}

impl Origin {
    pub fn place(&self, line: u64) -> String {
        format!("{}, {} {line}", self.name, self.noun)
    }

    pub fn locate(&self, line: u64, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Data => Error::BadRow {
                file: self.name.as_str().into(),
                line,
                message: error.within(self.place(line)).message(),
            },
            ErrorKind::Limit => error.within(self.place(line)),
            _ => error,
        }
    }

    /// Shows `each` one record, and says where a fault in it lies.
    #[inline]
    pub fn offer(&self, fields: &[&str], line: u64, each: &mut Visitor) -> Result<()> {
        each(&Record { fields, line }).map_err(|error| self.locate(line, error))
    }
}
