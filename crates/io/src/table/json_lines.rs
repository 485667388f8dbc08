//! Records of JSON, one a line, as rows.
//!
//! Most records differ from an earlier one only in their values. Those are matched against its
//! template, and serde_json parses the rest.

use std::ops::Range;
use std::sync::Arc;

use qoscast_core::{Error, Ids, Result};
use serde_json::value::RawValue;

use super::batch::{AsRecords, BATCH_ROWS};
use super::blocks::Block;
use super::json::{self, flatten, unquoted};
use super::marks::json_text_length;
use super::record::Batched;
use super::text_batch::{Grid, TextBatch};
use super::{Chunk, Origin, RowSink, Visitor};
use crate::cell::quoted;
use crate::names;
use crate::names::OutcomeKind;

const MOST_TEMPLATES: usize = 8;
/// Lets the end of a record be read in whole vectors.
const PADDING: &str = "                ";

fn bears_on_result(key: &str) -> bool {
    OutcomeKind::of(key).is_some_and(OutcomeKind::is_plain) || names::letters(key) == "unit"
}

/// A record without its values.
struct Template<'a> {
    /// The text before each value, and the value's column if it has one.
    slots: Vec<(&'a str, Option<u32>)>,
    end: &'a str,
}

impl<'a> Template<'a> {
    fn of(record: &'a str, keys: &Ids) -> Option<Self> {
        let (mut values, mut slots, mut done) = (Vec::new(), Vec::new(), 0);
        flatten(record, None, 1, &mut values).ok()?;
        for (key, value) in values {
            let (start, column) = (value.as_ptr().addr() - record.as_ptr().addr(), keys.find(&key));
            if column.is_none() && bears_on_result(&key) {
                return None;
            }
            slots.push((&record[done..start], column));
            done = start + value.len();
        }
        Some(Self { slots, end: &record[done..] })
    }
}

/// The length of the JSON number that `bytes` begin with.
#[inline(always)]
fn number_length(bytes: &[u8]) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let start = usize::from(bytes.first() == Some(&b'-'));
    let mut end = if bytes.get(start) == Some(&b'0') { start + 1 } else { digits(start)? };
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some(end)
}

/// Rows whose cells are parts of `text`.
struct Rows {
    text: String,
    cells: Vec<Range<u32>>,
    lines: Vec<u64>,
    width: usize,
}

impl Grid for &Rows {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.lines.len()
    }

    fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    fn range(&self, row: usize, column: usize) -> Range<usize> {
        let cell = &self.cells[row * self.width + column];
        cell.start as usize..cell.end as usize
    }

    fn line(&self, row: usize) -> u64 {
        self.lines[row]
    }
}

impl Rows {
    fn store(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    /// Empties the cells of the row after the last.
    fn begin(&mut self) {
        self.cells.truncate(self.lines.len() * self.width);
        self.cells.resize(self.cells.len() + self.width, 0..0);
    }

    #[inline(always)]
    fn set(&mut self, column: u32, cell: Range<usize>) {
        self.cells[self.lines.len() * self.width + column as usize] = cell.start as u32..cell.end as u32;
    }

    /// The value that `rest` begins with, unless it is an object: its length, and where its text is.
    /// A copy of `rest` is at `at`.
    #[inline(always)]
    fn value(&mut self, rest: &str, at: usize) -> Option<(usize, Range<usize>)> {
        let bytes = rest.as_bytes();
        match bytes.first()? {
            b'"' => {
                let end = 1 + json_text_length(&self.text.as_bytes()[at + 1..]);
                if bytes.get(end)? == &b'"' {
                    return Some((end + 1, at + 1..at + end));
                }
            }
            b'-' | b'0'..=b'9' => return number_length(bytes).map(|length| (length, at..at + length)),
            b't' if rest.starts_with("true") => return Some((4, at..at + 4)),
            b'f' if rest.starts_with("false") => return Some((5, at..at + 5)),
            b'n' if rest.starts_with("null") => return Some((4, 0..0)),
            b'[' => {}
            _ => return None,
        }
        self.parsed_value(rest)
    }

    #[inline(never)]
    fn parsed_value(&mut self, rest: &str) -> Option<(usize, Range<usize>)> {
        let value = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next()?.ok()?.get();
        Some((value.len(), self.store(&unquoted(value).ok()?)))
    }

    /// Fills the next row, if the record fits the template. A copy of the record is at `at`.
    fn fill_like(&mut self, template: &Template, record: &str, at: usize) -> Option<()> {
        let mut rest = record;
        self.begin();
        for &(before, column) in &template.slots {
            rest = rest.strip_prefix(before)?;
            let (length, cell) = self.value(rest, at + record.len() - rest.len())?;
            rest = &rest[length..];
            if let Some(column) = column {
                self.set(column, cell);
            }
        }
        (rest == template.end).then_some(())
    }

    fn fill(&mut self, record: &str, keys: &Ids) -> Result<()> {
        self.begin();
        for (key, value) in json::entries(record)? {
            if let Some(column) = keys.find(&key) {
                let cell = self.store(&value);
                self.set(column, cell);
            } else if !value.is_empty() && bears_on_result(&key) {
                return Err(Error::data(format!(
                    "the key {} first appears here, too late to be used; add it to the first record",
                    quoted(&key)
                )));
            }
        }
        Ok(())
    }

    fn hand_to(&mut self, sink: &mut impl RowSink, origin: &Origin) -> Result<()> {
        sink.take_batch(&TextBatch::new(&self.text, &*self, origin))?;
        self.text.clear();
        self.lines.clear();
        Ok(())
    }
}

/// The columns are `keys`.
pub(crate) struct JsonLines {
    pub(super) block: Block,
    pub(super) keys: Arc<Ids>,
}

impl JsonLines {
    pub(super) fn width(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn feed(&self, origin: &Origin, sink: &mut impl RowSink) -> Result<()> {
        let mut rows =
            Rows { text: String::new(), cells: Vec::new(), lines: Vec::new(), width: self.width() };
        let mut templates = Vec::new();
        for (line, record) in json::records(&self.block) {
            let at = rows.store(record).start;
            rows.store(PADDING);
            if !templates.iter().any(|template| rows.fill_like(template, record, at).is_some()) {
                if let Err(error) = rows.fill(record, &self.keys) {
                    return rows.hand_to(sink, origin).and(Err(origin.locate(line, error)));
                }
                if templates.len() < MOST_TEMPLATES {
                    templates.extend(Template::of(record, &self.keys));
                }
            }
            rows.lines.push(line);
            if rows.lines.len() == BATCH_ROWS {
                rows.hand_to(sink, origin)?;
            }
        }
        rows.hand_to(sink, origin)
    }
}

impl Chunk for JsonLines {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        self.feed(origin, &mut AsRecords(each))
    }

    fn batched(&self) -> Option<Batched<'_>> {
        Some(Batched::Json(self))
    }
}
