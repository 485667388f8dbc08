//! One row, read cell by cell, with short cuts for the cells that need no cleaning.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use qoscast_core::{Moment, Result, TimeKind};

use super::{Record, Visitor};

/// A short cut gives what the cell's text would, or else nothing.
pub(crate) trait Cells {
    /// Trimmed.
    fn text(&self, column: usize) -> Cow<'_, str>;

    /// A number that, within one column of one table, only equal texts share.
    fn key(&self, _column: usize) -> Option<u64> {
        None
    }

    /// Like [`Self::key`], for any cell: other texts have the same one only by a rare chance.
    #[inline(always)]
    fn fingerprint(&self, column: usize) -> u64 {
        self.key(column).unwrap_or_else(|| FixedState::default().hash_one(self.text(column).as_bytes()))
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

/// Takes every row as a record.
pub(super) struct AsRecords<'a, 'b>(pub &'a mut Visitor<'b>);

impl RowTaker for AsRecords<'_, '_> {
    fn take_quickly(&mut self, _: &impl Cells) -> bool {
        false
    }

    fn take(&mut self, record: &Record) -> Result<()> {
        self.0(record)
    }
}

pub(crate) trait RowTaker {
    /// Takes a row that has every column, or returns false; it then comes again as a record.
    fn take_quickly(&mut self, cells: &impl Cells) -> bool;
    fn take(&mut self, record: &Record) -> Result<()>;
}
