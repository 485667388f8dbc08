//! Splits CSV and its relatives into fields.

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};
use memchr::{memchr_iter, memrchr};
use qoscast_core::{Error, Result};

use super::batch::AsRecords;
use super::blocks::{Block, Blocks};
use super::marks::Quoting;
use super::plain::PlainText;
use super::record::Batched;
use super::{Chunk, Format, OpenOptions, Origin, TableReader, Visitor, sniff};
use crate::Texts;

const SNIFFED_BYTES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// A run of spaces counts as one.
    pub separator: u8,
    pub newline: u8,
}

/// Reads the records of some text, which begins with one.
struct Records<'a> {
    reader: csv_core::Reader,
    dialect: Dialect,
    rest: &'a [u8],
    buffer: Vec<u8>,
}

/// A quote opens and is not closed.
struct Unclosed;

impl<'a> Records<'a> {
    fn new(dialect: Dialect, text: &'a [u8]) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(dialect.separator)
            .terminator(Terminator::Any(dialect.newline))
            .build();
        Self { reader, dialect, rest: text, buffer: vec![0; text.len() + 1] }
    }

    /// The next field, and whether it ends its record.
    fn field(&mut self) -> std::result::Result<(&[u8], bool), Unclosed> {
        // The library takes a quote after a space for text.
        let spaces = self.rest.iter().take_while(|&&byte| byte == b' ').count();
        let input = &self.rest[spaces..];
        let (result, read, written) = self.reader.read_field(input, &mut self.buffer);
        let (is_closed, is_last) = match result {
            ReadFieldResult::Field { record_end } => (read > 0, record_end),
            _ => (false, true),
        };
        self.rest = &input[read..];
        // It also lets a stray quote swallow the rows below in silence.
        let raw = input[..read - usize::from(is_closed)].trim_ascii_end();
        if raw.first() == Some(&b'"') {
            let is_odd = memchr_iter(b'"', raw).count() % 2 == 1;
            if is_odd || !raw.ends_with(b"\"") {
                let is_text = (is_closed || !is_odd) && !raw.contains(&self.dialect.newline);
                return if is_text { Ok((raw, is_last)) } else { Err(Unclosed) };
            }
        }
        Ok((&self.buffer[..written], is_last))
    }

    /// Shows `each` the fields of the next record. A blank line has none.
    fn record(&mut self, mut each: impl FnMut(&[u8])) -> std::result::Result<(), Unclosed> {
        let spaces = self.rest.iter().take_while(|&&byte| byte == b' ').count();
        if self.rest.get(spaces).is_none_or(|&byte| byte == self.dialect.newline) {
            self.rest = self.rest.get(spaces + 1..).unwrap_or_default();
            return Ok(());
        }
        loop {
            let is_spaced = self.dialect.separator == b' ';
            let (field, is_last) = self.field()?;
            if !(is_spaced && is_last && field.is_empty()) {
                each(field);
            }
            if is_last {
                return Ok(());
            }
        }
    }
}

impl Dialect {
    fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        let lines = &bytes[..=memrchr(self.newline, bytes)?];
        if self.quoting(lines) != Quoting::Full {
            return Some(lines.len() - 1);
        }
        let (mut records, mut last) = (Records::new(self, lines), None);
        while !records.rest.is_empty() && records.record(|_| ()).is_ok() {
            last = Some(lines.len() - records.rest.len() - 1);
        }
        last
    }

    pub fn split(self, text: &str, mut line: u64, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let (mut records, mut fields) = (Records::new(self, text.as_bytes()), Texts::default());
        while !records.rest.is_empty() {
            let before = records.rest;
            fields.clear();
            records
                .record(|field| fields.push(str::from_utf8(field).expect("it is cut at ASCII marks")))
                .map_err(|Unclosed| {
                    origin.locate(
                        line,
                        Error::data("a quote opens here and is not closed; close it or remove it"),
                    )
                })?;
            origin.offer(&fields.iter().collect::<Vec<_>>(), line, each)?;
            line += memchr_iter(self.newline, &before[..before.len() - records.rest.len()]).count() as u64;
        }
        Ok(())
    }
}

struct Text(Block, Dialect);

impl Chunk for Text {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        match self.batched() {
            Some(Batched::Text(plain)) => plain.feed(0, origin, &mut AsRecords(each)),
            _ => self.1.split(&self.0.text, self.0.first_line, origin, each),
        }
    }

    fn batched(&self) -> Option<Batched<'_>> {
        let Self(Block { text, first_line }, dialect) = self;
        let quoting = dialect.quoting(text.as_bytes());
        (quoting != Quoting::Full).then_some(Batched::Text(PlainText {
            text,
            first_line: *first_line,
            dialect: *dialect,
            quoting,
        }))
    }
}

pub(super) fn open(mut blocks: Blocks, expected: &OpenOptions) -> Result<TableReader> {
    let (origin, progress) = (blocks.origin.clone(), blocks.progress.clone());
    let start = blocks.head().iter().take(1000);
    if 5 * start.clone().filter(|byte| matches!(byte, 0..=8 | 14..=25)).count() > start.len().max(20) {
        return Err(Error::data(format!(
            "{} is not text; save it as CSV in UTF-8, or as Parquet",
            origin.name
        )));
    }
    let head = blocks.first_lines(SNIFFED_BYTES)?;
    let found = sniff::find_header(&head, blocks.newline, &origin, expected)?;
    blocks.skip_to(found.next_line);
    let dialect = found.dialect;
    let chunks = std::iter::from_fn(move || {
        let block = blocks.next(|bytes| dialect.last_record_end(bytes)).transpose()?;
        Some(block.map(|block| Box::new(Text(block, dialect)) as Box<dyn Chunk>))
    });
    let mut table =
        TableReader::new(origin, Format::Delimited(dialect.separator), found.names, Box::new(chunks))?;
    (table.header_line, table.progress) = (found.line, progress);
    Ok(table)
}
