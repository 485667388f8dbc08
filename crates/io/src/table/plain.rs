//! A short cut through text whose every separator ends a field, for rows that need no cleaning.
//!
//! It is the one splitter of our own, and is kept for its speed: see docs/architecture.md.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter};
use qoscast_core::{Moment, Result};

use super::cells::slice;
use super::delimited::Dialect;
use super::marks::Quoting;
use super::{Cells, Origin, RowTaker};
use crate::cell::{decimal_in_word, digits_in_word};

/// Few enough that they and their fields' places stay in the first cache.
const STRETCH_BYTES: usize = 1 << 13;

pub(crate) struct Plain<'a> {
    pub(super) text: &'a str,
    pub(super) first_line: u64,
    pub(super) dialect: Dialect,
    pub(super) quoting: Quoting,
}

/// The cells of one line, as they stand.
struct Line<'a, const QUOTED: bool> {
    text: &'a str,
    /// Where each cell begins, and where the next line does.
    starts: &'a [u32],
}

impl<const QUOTED: bool> Line<'_, QUOTED> {
    #[inline(always)]
    fn range(&self, column: usize) -> Range<usize> {
        let (start, end) = (self.starts[column] as usize, self.starts[column + 1] as usize - 1);
        if !QUOTED {
            return start..end;
        }
        match self.text.as_bytes()[start..end] {
            [b'"', .., b'"'] => start + 1..end - 1,
            [b'"', .., b'"', b'\r'] => start + 1..end - 2,
            _ => start..end,
        }
    }

    /// A cell of one to eight bytes as a word, whose last byte is the highest and which has zeros
    /// below; and its length.
    #[inline(always)]
    fn word(&self, column: usize) -> Option<(u64, usize)> {
        let (range, bytes) = (self.range(column), self.text.as_bytes());
        let length @ 1..=8 = range.end - range.start else {
            return None;
        };
        Some((u64::from_le_bytes(*bytes.get(range.start..)?.first_chunk()?) << (64 - 8 * length), length))
    }
}

impl<const QUOTED: bool> Cells for Line<'_, QUOTED> {
    #[inline(always)]
    fn text(&self, column: usize) -> Cow<'_, str> {
        super::trim(&self.text[self.range(column)]).into()
    }

    #[inline(always)]
    fn key(&self, column: usize) -> Option<u64> {
        self.word(column).map(|(word, _)| word)
    }

    #[inline(always)]
    fn number(&self, column: usize) -> Option<f32> {
        self.word(column).and_then(|(word, length)| decimal_in_word(word, length))
    }

    #[inline(always)]
    fn moment(&self, column: usize) -> Option<Moment> {
        self.word(column).and_then(|(word, length)| slice(digits_in_word(word, length)?.into()))
    }
}

impl Plain<'_> {
    pub fn visit(&self, width: usize, origin: &Origin, taker: &mut impl RowTaker) -> Result<()> {
        match self.quoting {
            Quoting::None => self.walk::<false>(width, origin, taker),
            _ => self.walk::<true>(width, origin, taker),
        }
    }

    fn walk<const QUOTED: bool>(
        &self,
        width: usize,
        origin: &Origin,
        taker: &mut impl RowTaker,
    ) -> Result<()> {
        let Self { text, dialect, .. } = *self;
        let (bytes, mut line) = (text.as_bytes(), self.first_line);
        let (mut starts, mut texts, mut from) = (Vec::new(), Vec::new(), 0);
        // The last lines are left to the slow way, so that every stretch can be read in whole pieces.
        while let Some(ahead) = bytes.get(from + STRETCH_BYTES..bytes.len().saturating_sub(64))
            && let Some(end) = memchr(dialect.newline, ahead)
        {
            let to = from + STRETCH_BYTES + end + 1;
            starts.clear();
            starts.push(from as u32);
            for (piece, at) in bytes[from..to + 63].as_chunks().0.iter().zip((from as u32 + 1..).step_by(64))
            {
                let mut ends = dialect.field_ends(piece);
                starts.extend((0..ends.count_ones()).map(|_| {
                    let start = at + ends.trailing_zeros();
                    ends &= ends.wrapping_sub(1);
                    start
                }));
            }
            let ends_line = |start: &u32| bytes[*start as usize - 1] == dialect.newline;
            // Where every line has its columns, as is usual, their ends need no search.
            let (lines, fields) = (memchr_iter(dialect.newline, &bytes[from..to]).count(), &starts[1..]);
            let is_regular = width > 0
                && fields.get(lines * width - 1) == Some(&(to as u32))
                && fields.chunks_exact(width).take(lines).all(|line| ends_line(&line[width - 1]));
            let mut rest = &starts[..];
            while from < to {
                let fields =
                    if is_regular { width } else { 1 + rest[1..].iter().position(ends_line).unwrap_or(0) };
                let (cells, next) =
                    (Line::<QUOTED> { text, starts: &rest[..=fields] }, rest[fields] as usize);
                if fields != width || !taker.take_quickly(&cells) {
                    let is_field =
                        |&column: &usize| dialect.separator != b' ' || rest[column] + 1 < rest[column + 1];
                    texts.clear();
                    texts.extend((0..fields).filter(is_field).map(|column| &text[cells.range(column)]));
                    origin.offer(&texts, line, &mut |record| taker.take(record))?;
                }
                (rest, from, line) = (&rest[fields..], next, line + 1);
            }
        }
        dialect.split(&text[from..], line, origin, &mut |record| taker.take(record))
    }
}
