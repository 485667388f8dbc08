//! Splits CSV and its relatives into fields.
//!
//! The `csv` crate cannot cut a stream into blocks for several threads, nor read a quoted field
//! that follows a space, and it lets an unclosed quote swallow rows in silence.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memrchr};
use qoscast_core::{Error, Result};

use super::blocks::{Block, Blocks};
use super::marks::Quoting;
use super::plain::Plain;
use super::record::Quick;
use super::{Chunk, Expected, Format, Origin, Table, Visitor, sniff};

const SNIFFED_BYTES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// A run of spaces counts as one.
    pub separator: u8,
    pub newline: u8,
}

/// Where a field that begins at some place lies.
enum Extent {
    /// Up to this separator or line end.
    Plain(usize),
    Quoted {
        inside: std::ops::Range<usize>,
        end: usize,
    },
    Unclosed,
}

impl Dialect {
    fn ends_field(self, byte: u8) -> bool {
        byte == self.separator || byte == self.newline
    }

    fn extent(self, bytes: &[u8], start: usize) -> Extent {
        let find = |from: usize, wanted: &dyn Fn(u8) -> bool| {
            bytes[from..].iter().position(|&byte| wanted(byte)).map_or(bytes.len(), |at| from + at)
        };
        let past_spaces = |from| find(from, &|byte| self.ends_field(byte) || !matches!(byte, b' ' | b'\r'));
        let plain = || Extent::Plain(find(start, &|byte| self.ends_field(byte)));
        let open = past_spaces(start);
        if bytes.get(open) != Some(&b'"') {
            return plain();
        }
        let mut close = find(open + 1, &|byte| byte == b'"');
        while bytes.get(close + 1) == Some(&b'"') {
            close = find(close + 2, &|byte| byte == b'"');
        }
        if close == bytes.len() {
            return Extent::Unclosed;
        }
        let end = past_spaces(close + 1);
        if bytes.get(end).is_none_or(|&byte| self.ends_field(byte)) {
            Extent::Quoted { inside: open + 1..close, end }
        } else if bytes[open..close].contains(&self.newline) {
            Extent::Unclosed
        } else {
            // Text that merely begins with a quoted word.
            plain()
        }
    }

    fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        let last_line_end = memrchr(self.newline, bytes)?;
        if self.quoting(&bytes[..=last_line_end]) != Quoting::Full {
            return Some(last_line_end);
        }
        let (mut start, mut last) = (0, None);
        while start < bytes.len()
            && let Extent::Plain(end) | Extent::Quoted { end, .. } = self.extent(bytes, start)
        {
            if bytes.get(end) == Some(&self.newline) {
                last = Some(end);
            }
            start = end + 1;
        }
        last
    }

    pub fn split(self, text: &str, first_line: u64, origin: &Origin, each: &mut Visitor) -> Result<()> {
        match memchr(b'"', text.as_bytes()) {
            None => self.split_unquoted(text, first_line, origin, each),
            Some(_) => self.split_quoted(text, first_line, origin, each),
        }
    }

    fn split_quoted(self, text: &str, mut line: u64, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let bytes = text.as_bytes();
        let (mut fields, mut escaped) = (Vec::new(), Vec::new());
        let (mut start, mut record_start) = (0, 0);
        while start < bytes.len() || !fields.is_empty() {
            let end = match self.extent(bytes, start.min(bytes.len())) {
                Extent::Plain(end) => {
                    if start < end || self.separator != b' ' {
                        fields.push(&text[start.min(end)..end]);
                    }
                    end
                }
                Extent::Quoted { inside, end } => {
                    if bytes[inside.clone()].contains(&b'"') {
                        escaped.push(fields.len());
                    }
                    fields.push(&text[inside]);
                    end
                }
                Extent::Unclosed => {
                    let message = "a quote opens here and is not closed; close it or remove it";
                    return Err(origin.locate(line, Error::Data(message.into())));
                }
            };
            start = end + 1;
            if bytes.get(end) == Some(&self.separator) {
                continue;
            }
            if escaped.is_empty() {
                origin.offer(&fields, line, each)?;
            } else {
                let mut owned: Vec<Cow<str>> = fields.iter().map(|&field| field.into()).collect();
                for column in escaped.drain(..) {
                    owned[column] = fields[column].replace("\"\"", "\"").into();
                }
                origin.offer(&owned.iter().map(|field| &**field).collect::<Vec<_>>(), line, each)?;
            }
            line += 1 + memchr_iter(self.newline, &bytes[record_start..end]).count() as u64;
            record_start = start;
            fields.clear();
        }
        Ok(())
    }

    fn split_unquoted(self, text: &str, mut line: u64, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let (whole, rest) = text.as_bytes().as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        if text.as_bytes().last().is_some_and(|&byte| byte != self.newline) {
            last[rest.len()] = self.newline;
        }
        let (mut fields, mut start) = (Vec::new(), 0);
        for (index, bytes) in whole.iter().chain([&last]).enumerate() {
            let mut ends = self.field_ends(bytes);
            while ends != 0 {
                let at = ends.trailing_zeros() as usize;
                ends &= ends - 1;
                let end = 64 * index + at;
                if start < end || self.separator != b' ' {
                    fields.push(&text[start..end]);
                }
                start = end + 1;
                if bytes[at] == self.newline {
                    origin.offer(&fields, line, each)?;
                    line += 1;
                    fields.clear();
                }
            }
        }
        Ok(())
    }
}

struct Text(Block, Dialect);

impl Chunk for Text {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        self.1.split(&self.0.text, self.0.first_line, origin, each)
    }

    fn quick(&self) -> Option<Quick<'_>> {
        let Self(Block { text, first_line }, dialect) = self;
        let quoting = dialect.quoting(text.as_bytes());
        (quoting != Quoting::Full).then_some(Quick::Text(Plain {
            text,
            first_line: *first_line,
            dialect: *dialect,
            quoting,
        }))
    }
}

pub(super) fn open(mut blocks: Blocks, expected: &Expected) -> Result<Table> {
    let (origin, progress) = (blocks.origin.clone(), blocks.progress.clone());
    let start = blocks.head().iter().take(1000);
    if 5 * start.clone().filter(|byte| matches!(byte, 0..=8 | 14..=25)).count() > start.len().max(20) {
        return Err(Error::Data(format!(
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
    let mut table = Table::new(origin, Format::Delimited(dialect.separator), found.names, Box::new(chunks))?;
    (table.header_line, table.progress) = (found.line, progress);
    Ok(table)
}
