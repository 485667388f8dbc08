//! A batch whose cells are parts of one text.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

use qoscast_core::{Result, TimeKind};

use super::{Batch, NO_TIME, Origin, Visitor};
use crate::cell::{decimal_in_word, digits_in_word, plain_time, trim};

/// Where the cells of some rows are in a text, and the rows in their source.
pub(super) trait Grid {
    fn rows(&self) -> usize;
    fn width(&self) -> usize;
    fn range(&self, row: usize, column: usize) -> Range<usize>;
    fn line(&self, row: usize) -> u64;

    /// Whether the cell is one of its record's fields.
    fn is_field(&self, _row: usize, _column: usize) -> bool {
        true
    }
}

#[inline(never)]
fn long_number(text: &str) -> f32 {
    fast_float2::parse(trim(text)).unwrap_or(f64::NAN) as f32
}

pub(super) struct TextBatch<'a, G> {
    text: &'a str,
    grid: G,
    origin: &'a Origin,
    /// Room for the fields of a record.
    fields: RefCell<Vec<&'a str>>,
}

impl<'a, G: Grid> TextBatch<'a, G> {
    pub fn new(text: &'a str, grid: G, origin: &'a Origin) -> Self {
        Self { text, grid, origin, fields: RefCell::default() }
    }

    /// A cell of one to eight bytes as a word, whose last byte is the highest and which has zeros
    /// below; and its length.
    #[inline(always)]
    fn word(&self, cell: &Range<usize>) -> Option<(u64, usize)> {
        let length @ 1..=8 = cell.end - cell.start else {
            return None;
        };
        let word = u64::from_le_bytes(*self.text.as_bytes().get(cell.start..)?.first_chunk()?);
        Some((word << (64 - 8 * length), length))
    }

    #[inline(always)]
    fn cells(&self, column: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.len()).map(move |row| self.grid.range(row, column))
    }
}

impl<G: Grid> Batch for TextBatch<'_, G> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.grid.rows()
    }

    #[inline(always)]
    fn text(&self, row: usize, column: usize) -> Cow<'_, str> {
        trim(&self.text[self.grid.range(row, column)]).into()
    }

    #[inline(always)]
    fn key(&self, row: usize, column: usize) -> Option<u64> {
        let cell = self.grid.range(row, column);
        if cell.is_empty() { Some(0) } else { self.word(&cell).map(|(word, _)| word) }
    }

    fn numbers(&self, column: usize, out: &mut Vec<f32>) {
        out.extend(self.cells(column).map(|cell| {
            let short = self.word(&cell).and_then(|(word, length)| decimal_in_word(word, length));
            short.unwrap_or_else(|| long_number(&self.text[cell]))
        }));
    }

    fn times(&self, column: usize, kind: TimeKind, out: &mut Vec<i64>) {
        let slice = |cell| {
            let (word, length) = self.word(&cell).filter(|&(_, length)| length < 8)?;
            digits_in_word(word, length).map(i64::from)
        };
        let instant = |cell| Some(plain_time(trim(&self.text[cell])).filter(|time| time.kind == kind)?.at);
        match kind {
            TimeKind::Slice => out.extend(self.cells(column).map(|cell| slice(cell).unwrap_or(NO_TIME))),
            TimeKind::Instant => out.extend(self.cells(column).map(|cell| instant(cell).unwrap_or(NO_TIME))),
        }
    }

    fn offer(&self, row: usize, each: &mut Visitor) -> Result<()> {
        let (grid, mut fields) = (&self.grid, self.fields.borrow_mut());
        let columns = (0..grid.width()).filter(|&column| grid.is_field(row, column));
        fields.clear();
        fields.extend(columns.map(|column| &self.text[grid.range(row, column)]));
        self.origin.offer(&fields, grid.line(row), each)
    }
}
