//! Tells a matrix from a long table, and finds its labels.

use std::collections::HashSet;

use qoscast_core::{Error, Parameter, Result, Side, message};

use crate::cell::{is_missing, is_number, is_value, is_whole_number};
use crate::names::OutcomeKind;
use crate::quantity::Quantity;
use crate::table::{Format, TableReader, UNNAMED_INDEX};
use crate::{Layout, ReadOptions, limits, names};

/// A table this narrow is more likely long than a matrix.
const NARROW: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Labels {
    /// The column that labels the rows.
    pub rows: Option<usize>,
    /// Whether the first line labels the columns.
    pub columns: bool,
    /// The header has no cell above the rows' labels, as R writes it.
    pub no_corner: bool,
    /// Other columns of text, which describe the rows.
    pub attributes: Vec<usize>,
}

fn distinct<'a>(mut cells: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    cells.all(|cell| seen.insert(cell))
}

fn counts_up<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    let counts_from =
        |first: u64| cells.clone().zip(first..).all(|(cell, number)| cell.parse() == Ok(number));
    counts_from(0) || counts_from(1)
}

fn mostly_text<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.take(50).map(|cell| if is_value(cell) { -1 } else { 1 }).sum::<i32>() > 0
}

/// Whether the sample has no value on the diagonal that begins in this column.
pub(super) fn is_hollow(table: &TableReader, first: usize) -> bool {
    let mut cells = (first..).zip(&table.sample).map(|(column, row)| row.get_or_empty(column));
    cells
        .all(|cell| is_missing(cell) || cell.replace(',', ".").parse().is_ok_and(|number: f64| number <= 0.0))
}

/// The side that a corner such as `user\service` or `target` gives to the rows.
pub(super) fn side_of_rows(corner: &str) -> Option<Side> {
    let first = corner.split(['\\', '/']).next()?;
    Side::BOTH.into_iter().find(|&side| names::plain_id_rank(first, side).is_some())
}

/// Whether a header's cell is such as stands above a column of ids.
fn is_corner(name: &str) -> bool {
    name.is_empty() || side_of_rows(name).is_some() || names::neutral_id_rank(name).is_some()
}

/// Whether a header's cell is such as stands above a measure, a statistic or an outcome.
fn is_field(name: &str) -> bool {
    let quantity = Quantity::of(name);
    !name.contains(['.', '/', ':'])
        && (quantity.family.is_some()
            || quantity.is_average()
            || quantity.is_spread()
            || OutcomeKind::of(name).is_some_and(OutcomeKind::is_plain))
}

/// A table with at least one column, looked at as a matrix.
struct Grid<'a> {
    table: &'a TableReader,
    width: usize,
    text_columns: Vec<usize>,
}

impl Grid<'_> {
    fn corner(&self) -> &str {
        &self.table.header[0]
    }

    /// The first line past its first cell.
    fn heads(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.table.header[1..].iter().map(String::as_str)
    }

    /// Whether it is square with its first line, leaving aside so many columns.
    fn is_square(&self, aside: usize) -> bool {
        self.table.sample.len() + 1 + aside == self.width
    }

    /// Whether the rows are labelled as columns are.
    fn is_mirrored(&self) -> bool {
        self.table.cells(0).take(3).all(|label| self.table.header.iter().any(|name| name == label))
    }

    fn could_hold_ids(&self, column: usize) -> bool {
        self.text_columns.contains(&column) || self.table.cells(column).all(is_whole_number)
    }

    fn has_column_labels(&self) -> Result<bool> {
        if !self.table.is_text() || mostly_text(self.heads()) {
            return Ok(true);
        }
        let (corner, wide) = (self.corner(), self.heads().len() >= NARROW);
        let numbered = self.heads().all(is_whole_number) && distinct(self.heads());
        let ascending = self.heads().map(|label| (label.len(), label)).is_sorted();
        if numbered && corner.is_empty() && !ascending && self.is_square(0) && is_hollow(self.table, 1) {
            return Err(Error::data(format!(
                "{}: the first line may hold labels or values; write user in its first cell if they \
                 are labels, or NA if not",
                self.table.name()
            )));
        }
        Ok(match is_value(corner) && !corner.is_empty() {
            true => wide && !self.is_square(0) && counts_up([corner].into_iter().chain(self.heads())),
            false => numbered && (is_corner(corner) || wide && counts_up(self.heads())),
        })
    }

    fn labels(&self) -> Result<Labels> {
        let Self { table, width, text_columns } = self;
        let (columns, corner) = (self.has_column_labels()?, self.corner());
        let short_header =
            *width == table.header.len() + 1 && table.sample.iter().all(|row| row.len() >= *width);
        let numbered_rows = columns
            && self.could_hold_ids(0)
            && !is_number(corner)
            && (is_corner(corner) || short_header || self.is_mirrored() || counts_up(table.cells(0)));
        let named =
            text_columns.iter().find(|&&column| table.header.get(column).is_some_and(|name| is_corner(name)));
        // Beside a column of text, an index of numbers with no name is only left from choosing rows.
        let index = (0..*width).find(|&column| {
            let is_meant = table.header.get(column).is_some_and(|name| name != UNNAMED_INDEX);
            table.is_index(column) && (is_meant || text_columns.contains(&column) || text_columns.is_empty())
        });
        let has_ids = |&column: &usize| {
            index.is_some()
                && table.header.get(column).is_some_and(|name| names::is_id(name))
                && self.could_hold_ids(column)
        };
        let rows = named
            .copied()
            .or((0..*width).find(has_ids))
            .or(index)
            .or(numbered_rows.then_some(0))
            .or(text_columns.first().copied());
        let attributes =
            text_columns.iter().copied().filter(|&column| columns && Some(column) != rows).collect();
        Ok(Labels { rows, columns, no_corner: short_header && columns && rows == Some(0), attributes })
    }

    /// Whether its names are those of a long table, where a matrix would have labels.
    fn has_long_names(&self) -> bool {
        let header = &self.table.header;
        let names_ids = |side| header.iter().any(|name| names::plain_id_rank(name, side).is_some());
        Side::BOTH.into_iter().all(names_ids)
            || header.iter().any(|name| names::is_plain_time(name))
            || header.iter().filter(|name| is_field(name)).count() >= 2.max(header.len() / 4)
            || self.width <= 2 * NARROW && self.heads().any(|name| names::value_rank(name) == Some(0))
    }

    fn is_matrix(&self, labels: &Labels) -> Result<bool> {
        let Self { table, width, text_columns } = self;
        if labels.columns {
            let wide = width - labels.attributes.len() > NARROW;
            let marked = is_corner(self.corner()) || self.is_mirrored() || labels.no_corner;
            // A list of numbered users and services has an index too, once its rows are shuffled.
            let may_be_long = *width == NARROW && (0..2).all(|column| self.could_hold_ids(column));
            let is_indexed = !table.index.is_empty()
                && (!may_be_long || labels.rows.is_some_and(|column| !table.is_index(column)));
            return Ok(match labels.rows {
                Some(column) => {
                    (wide || (marked && column == 0 || is_indexed) && labels.attributes.is_empty())
                        && distinct(table.cells(column))
                }
                None => !self.could_hold_ids(0),
            });
        }
        if text_columns.iter().any(|&column| column > 0) {
            return Ok(false);
        }
        let aside = text_columns.len();
        if *width > NARROW
            || self.is_square(aside) && is_hollow(table, aside + 1)
            || !(0..2).all(|column| self.could_hold_ids(column))
        {
            return Ok(true);
        }
        if distinct(table.cells(0).chain([self.corner()]))
            && (2..*width).all(|column| self.could_hold_ids(column))
        {
            return Err(Error::data(format!(
                "{} has no header and may be a matrix or a list of measurements",
                table.name()
            ))
            .advise(message![
                "pass ",
                Parameter::Layout.with("matrix"),
                " or ",
                Parameter::Layout.with("long")
            ]));
        }
        Ok(false)
    }
}

/// Which labels the table has, if it is a matrix.
pub(super) fn matrix_labels(table: &TableReader, options: &ReadOptions) -> Result<Option<Labels>> {
    let known = table.hints;
    let layout = known.layout.or(options.layout);
    let width = table.filled_width().max(table.header.len());
    // Looking down each column of such a table would take far longer than its size warrants.
    if width > limits::COLUMNS && table.sample.iter().any(|row| row.len() < width / 2) {
        return Err(Error::limit(format!(
            "{} has {width} columns, more than the limit of {}, and rows too short for a matrix; check its separators and line ends",
            table.name(),
            limits::COLUMNS
        )));
    }
    if known.layout == Some(Layout::Matrix) && table.is_text() {
        return Ok(Some(Labels::default()));
    } else if layout == Some(Layout::Long) || table.header.is_empty() {
        return Ok(None);
    }
    let mut grid = Grid { table, width, text_columns: Vec::new() };
    let named_by_options =
        [&options.user_column, &options.service_column, &options.user_id].iter().any(|name| name.is_some());
    // The keys of a JSON record are nearly always the names of fields.
    let is_long = named_by_options || table.format == Format::Json;
    if layout.is_none() && (is_long || grid.width < 3 || table.sample.is_empty() || grid.has_long_names()) {
        return Ok(None);
    }
    // Past so many columns of text the rest are not looked at, and the reader reports the first.
    let text_columns = (0..grid.width).filter(|&column| mostly_text(table.cells(column)));
    grid.text_columns = text_columns.take(limits::COLUMNS).collect();
    let labels = grid.labels()?;
    Ok((layout.is_some() || grid.is_matrix(&labels)?).then_some(labels))
}
