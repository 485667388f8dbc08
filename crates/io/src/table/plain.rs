//! Splits delimited text whose every line is a record, 64 bytes at a time.
//!
//! It stands beside csv-core for its speed: see docs/architecture.md.

use std::ops::Range;

use memchr::{memchr, memchr_iter};
use qoscast_core::Result;

use super::batch::AsRecords;
use super::delimited::Dialect;
use super::marks::{Quoting, within_quotes};
use super::text_batch::{Grid, TextBatch};
use super::{Origin, RowSink};

/// Few enough that they and their fields' places stay in the first cache.
const STRETCH_BYTES: usize = 1 << 13;

pub(crate) struct PlainText<'a> {
    pub(super) text: &'a str,
    pub(super) first_line: u64,
    pub(super) dialect: Dialect,
    pub(super) quoting: Quoting,
}

/// Consecutive lines with the same number of fields.
struct Lines<'a, const QUOTED: bool> {
    bytes: &'a [u8],
    /// Where each cell begins, and where the next line does.
    starts: &'a [u32],
    rows: usize,
    width: usize,
    first_line: u64,
    separator: u8,
}

impl<const QUOTED: bool> Lines<'_, QUOTED> {
    #[inline(always)]
    fn as_written(&self, row: usize, column: usize) -> Range<usize> {
        let cell = row * self.width + column;
        self.starts[cell] as usize..self.starts[cell + 1] as usize - 1
    }
}

impl<const QUOTED: bool> Grid for Lines<'_, QUOTED> {
    #[inline(always)]
    fn rows(&self) -> usize {
        self.rows
    }

    fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    fn range(&self, row: usize, column: usize) -> Range<usize> {
        let Range { start, mut end } = self.as_written(row, column);
        if (QUOTED || column + 1 == self.width) && end > start && self.bytes[end - 1] == b'\r' {
            end -= 1;
        }
        if QUOTED && self.bytes[start] == b'"' { start + 1..end - 1 } else { start..end }
    }

    fn line(&self, row: usize) -> u64 {
        self.first_line + row as u64
    }

    fn is_field(&self, row: usize, column: usize) -> bool {
        self.separator != b' ' || !self.as_written(row, column).is_empty()
    }
}

impl PlainText<'_> {
    /// For a table of `width` columns.
    pub fn feed(&self, width: usize, origin: &Origin, sink: &mut impl RowSink) -> Result<()> {
        match self.quoting {
            Quoting::None => self.split::<false>(width, origin, sink),
            _ => self.split::<true>(width, origin, sink),
        }
    }

    /// Where each field of `lines` begins, and some fields after them.
    fn find_fields<const QUOTED: bool>(&self, lines: Range<usize>, starts: &mut Vec<u32>) {
        let pieces = self.text.as_bytes()[lines.start..lines.end + 63].as_chunks().0;
        let mut quoted = 0;
        starts.clear();
        starts.push(lines.start as u32);
        for (piece, at) in pieces.iter().zip((lines.start as u32 + 1..).step_by(64)) {
            if QUOTED {
                quoted = within_quotes(piece, quoted).1;
            }
            let mut ends = self.dialect.field_ends(piece) & !quoted;
            starts.extend((0..ends.count_ones()).map(|_| {
                let start = at + ends.trailing_zeros();
                ends &= ends.wrapping_sub(1);
                start
            }));
        }
    }

    fn split<const QUOTED: bool>(
        &self,
        width: usize,
        origin: &Origin,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let Self { text, dialect, .. } = *self;
        let (bytes, mut line) = (text.as_bytes(), self.first_line);
        let (mut starts, mut from) = (Vec::new(), 0);
        // The last lines are left to csv-core, so that every stretch can be read in whole pieces.
        while let Some(ahead) = bytes.get(from..bytes.len().saturating_sub(64))
            && let (near, far) = ahead.split_at(ahead.len().min(STRETCH_BYTES))
            && let Some(end) = memchr::memrchr(dialect.newline, near)
                .or_else(|| Some(near.len() + memchr(dialect.newline, far)?))
        {
            let to = from + end + 1;
            self.find_fields::<QUOTED>(from..to, &mut starts);
            let ends_line = |start: &u32| bytes[*start as usize - 1] == dialect.newline;
            // Where every line has its columns, as is usual, their ends need no search.
            let (lines, fields) = (memchr_iter(dialect.newline, &bytes[from..to]).count(), &starts[1..]);
            let is_regular = width > 0
                && fields.get(lines * width - 1) == Some(&(to as u32))
                && fields.chunks_exact(width).take(lines).all(|line| ends_line(&line[width - 1]));
            let mut rest = &starts[..];
            while from < to {
                let (rows, fields) = if is_regular {
                    (lines, width)
                } else {
                    let within =
                        rest[1..].split_inclusive(ends_line).take_while(|line| line[0] as usize <= to);
                    let mut widths = within.map(<[u32]>::len);
                    let first = widths.next().unwrap_or(1);
                    (1 + widths.take_while(|&next| next == first).count(), first)
                };
                let grid = Lines::<QUOTED> {
                    bytes,
                    starts: rest,
                    rows,
                    width: fields,
                    first_line: line,
                    separator: dialect.separator,
                };
                let has_run_of_spaces = dialect.separator == b' '
                    && rest[..=rows * fields]
                        .windows(2)
                        .fold(false, |any, cell| any | (cell[0] + 1 == cell[1]));
                let batch = TextBatch::new(text, grid, origin);
                match fields == width && !has_run_of_spaces {
                    true => sink.take_batch(&batch)?,
                    false => AsRecords(&mut |record| sink.take(record)).take_batch(&batch)?,
                }
                rest = &rest[rows * fields..];
                (from, line) = (rest[0] as usize, line + rows as u64);
            }
        }
        dialect.split(&text[from..], line, origin, &mut |record| sink.take(record))
    }
}
