//! One row, read cell by cell, with short cuts for the cells that need no cleaning.

use std::borrow::Cow;

use qoscast_core::{Moment, Result, TimeKind};

use super::Record;

/// A short cut gives what the cell's text would, or else nothing.
pub(crate) trait Cells {
    /// Trimmed.
    fn text(&self, column: usize) -> Cow<'_, str>;

    /// A number that, within one column of one chunk, only equal texts share.
    fn key(&self, _column: usize) -> Option<u64> {
        None
    }

    /// A plain number that is not negative.
    fn number(&self, _column: usize) -> Option<f32> {
        None
    }

    fn moment(&self, _column: usize) -> Option<Moment> {
        None
    }
}

impl Cells for Record<'_> {
    #[inline]
    fn text(&self, column: usize) -> Cow<'_, str> {
        self.get(column).into()
    }
}

/// The slice with this number, unless it is so large that it could spell a date.
#[inline]
pub(super) fn slice(at: i64) -> Option<Moment> {
    (0..10_000_000).contains(&at).then_some(Moment { kind: TimeKind::Slice, at })
}

pub(crate) trait RowTaker {
    /// Takes a row that has every column, or returns false; it then comes again as a record.
    fn take_quickly(&mut self, cells: &impl Cells) -> bool;
    fn take(&mut self, record: &Record) -> Result<()>;
}
