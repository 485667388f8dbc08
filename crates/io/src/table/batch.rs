//! Rows that are read a column at a time, with short cuts for the cells that need no cleaning.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use qoscast_core::{Result, TimeKind};

use super::{Record, Visitor};

/// Few enough that their cells stay in the first cache.
pub(super) const BATCH_ROWS: usize = 256;
/// In place of a time that has no short cut.
pub(crate) const NO_TIME: i64 = -1;

/// The cells of one row.
pub(crate) trait Cells {
    /// Trimmed.
    fn text(&self, column: usize) -> Cow<'_, str>;

    /// Other texts of the column have the same one only by a rare chance.
    fn fingerprint(&self, column: usize) -> u64 {
        hash(&self.text(column))
    }
}

#[inline(always)]
pub(super) fn hash(text: &str) -> u64 {
    FixedState::default().hash_one(text.as_bytes())
}

impl Cells for Record<'_> {
    #[inline]
    fn text(&self, column: usize) -> Cow<'_, str> {
        self.get(column).into()
    }
}

/// Consecutive rows that have every column. A short cut gives what the cell's text would, or else nothing.
pub(crate) trait Batch: Sized {
    fn len(&self) -> usize;

    /// Trimmed.
    fn text(&self, row: usize, column: usize) -> Cow<'_, str>;

    /// A number that, within one column of one table, only equal texts share.
    fn key(&self, row: usize, column: usize) -> Option<u64>;

    /// As [`Cells::fingerprint`].
    #[inline(always)]
    fn fingerprint(&self, row: usize, column: usize) -> u64 {
        self.key(row, column).unwrap_or_else(|| hash(&self.text(row, column)))
    }

    /// Sets `out` to the fingerprints of these rows.
    fn fingerprints(&self, column: usize, rows: Range<usize>, out: &mut Vec<u64>) {
        out.clear();
        out.extend(rows.map(|row| self.fingerprint(row, column)));
    }

    /// If the chunk holds the column as a dictionary: each row's place in it, and its length.
    fn codes(&self, _column: usize) -> Option<(&[u32], usize)> {
        None
    }

    /// Appends each cell's number if it is a plain one with a decimal point, or else NaN.
    fn numbers(&self, column: usize, out: &mut Vec<f32>);

    /// Appends each cell's time if it is of this kind, or else [`NO_TIME`].
    fn times(&self, column: usize, kind: TimeKind, out: &mut Vec<i64>);

    /// Shows `each` one row as a record.
    fn offer(&self, row: usize, each: &mut Visitor) -> Result<()>;

    #[inline(always)]
    fn row(&self, row: usize) -> impl Cells {
        (self, row)
    }
}

impl<B: Batch> Cells for (&B, usize) {
    #[inline(always)]
    fn text(&self, column: usize) -> Cow<'_, str> {
        self.0.text(self.1, column)
    }

    #[inline(always)]
    fn fingerprint(&self, column: usize) -> u64 {
        self.0.fingerprint(self.1, column)
    }
}

/// Takes the rows of a chunk in order: in batches, and as records those that fit none.
pub(crate) trait RowSink {
    fn take_batch(&mut self, batch: &impl Batch) -> Result<()>;
    fn take(&mut self, record: &Record) -> Result<()>;
}

/// Takes every row as a record.
pub(super) struct AsRecords<'a, 'b>(pub &'a mut Visitor<'b>);

impl RowSink for AsRecords<'_, '_> {
    fn take_batch(&mut self, batch: &impl Batch) -> Result<()> {
        (0..batch.len()).try_for_each(|row| batch.offer(row, self.0))
    }

    fn take(&mut self, record: &Record) -> Result<()> {
        self.0(record)
    }
}
