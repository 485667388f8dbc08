//! Wide tables with one user a row and one service a column.

use std::collections::HashSet;

use qoscast_core::{ColumnNames, Entities, Error, Result, Row, Side};

use super::Known;
use super::builder::{Builder, Skip, reserve};
use crate::cell::{Unit, Value, ValueReader, checked_id, is_missing, is_number, is_value, is_whole_number};
use crate::table::{Record, Table};
use crate::{Layout, ReadOptions, limits, names};

/// A table this narrow is more likely long than a matrix.
const NARROW: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Labels {
    rows: bool,
    columns: bool,
    /// The header has no cell above the rows' labels, as R writes it.
    no_corner: bool,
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
fn is_hollow(table: &Table, first: usize) -> bool {
    let mut cells = (first..).zip(&table.sample).map(|(column, row)| row.get_or_empty(column));
    cells
        .all(|cell| is_missing(cell) || cell.replace(',', ".").parse().is_ok_and(|number: f64| number <= 0.0))
}

/// The side that a corner such as `user\service` or `target` gives to the rows.
fn side_of_rows(corner: &str) -> Option<Side> {
    let first = corner.split(['\\', '/']).next()?;
    Side::BOTH.into_iter().find(|&side| names::plain_id_rank(first, side).is_some())
}

/// Which labels the table has, if it is a matrix.
pub(super) fn recognise(table: &Table, options: &ReadOptions, known: Known) -> Result<Option<Labels>> {
    let layout = options.layout.or(known.layout);
    if known.layout == Some(Layout::Matrix) {
        return Ok(Some(Labels { rows: false, columns: false, no_corner: false }));
    }
    let Some((corner, heads)) = table.header.split_first().filter(|_| layout != Some(Layout::Long)) else {
        return Ok(None);
    };
    let (heads, first) = (heads.iter().map(String::as_str), table.cells(0));
    let width = table.filled_width().max(table.header.len());
    let no_corner = width == table.header.len() + 1
        && !is_value(corner)
        && table.sample.iter().all(|row| row.len() >= width);
    let bare_corner =
        corner.is_empty() || side_of_rows(corner).is_some() || names::neutral_id_rank(corner).is_some();
    let numbered = heads.clone().all(is_whole_number) && distinct(heads.clone());
    let columns = !table.is_text()
        || mostly_text(heads.clone())
        || numbered
            && (bare_corner || !is_value(corner) && counts_up(heads.clone()) && heads.len() >= NARROW)
        || heads.len() >= NARROW
            && table.sample.len() + 1 != width
            && counts_up(table.header.iter().map(String::as_str));
    let mirrored = first.clone().take(3).all(|label| table.header.iter().any(|name| name == label));
    let first_has_text = mostly_text(first.clone());
    let first_has_ids = first_has_text || first.clone().all(is_whole_number);
    let rows = first_has_text
        || columns
            && first_has_ids
            && !is_number(corner)
            && (bare_corner || no_corner || mirrored || counts_up(first.clone()));
    let ascending = heads.clone().map(|label| (label.len(), label)).is_sorted();
    if table.is_text()
        && corner.is_empty()
        && numbered
        && !ascending
        && table.sample.len() + 1 == width
        && is_hollow(table, 1)
    {
        return Err(Error::Data(format!(
            "{}: the first line may hold labels or values; write user in its first cell if they are labels, or NA if not",
            table.name()
        )));
    }
    let labels = Some(Labels { rows, columns, no_corner: no_corner && rows && columns });
    if layout == Some(Layout::Matrix) {
        return Ok(labels);
    }
    let names_ids = |side| table.header.iter().any(|name| names::plain_id_rank(name, side).is_some());
    let long = options.user_column.is_some()
        || options.service_column.is_some()
        || width < 3
        || table.sample.is_empty()
        || Side::BOTH.into_iter().all(names_ids)
        || names::is_plain_time(corner)
        || heads.clone().any(|name| {
            names::is_plain_time(name) || names::value_rank(name) == Some(0) && width <= 2 * NARROW
        })
        || (1..width).any(|column| mostly_text(table.cells(column)));
    if long {
        return Ok(None);
    }
    if columns {
        let sure = width > NARROW || bare_corner || mirrored || no_corner;
        return Ok(labels.filter(|_| if rows { sure && distinct(first) } else { !first_has_ids }));
    }
    let square =
        table.sample.len() + 1 + usize::from(rows) == width && is_hollow(table, 1 + usize::from(rows));
    if width > NARROW || square || !first_has_ids || !table.cells(1).all(is_whole_number) {
        Ok(labels)
    } else if !distinct(first.chain([corner.as_str()]))
        || !(2..width).all(|column| table.cells(column).all(is_whole_number))
    {
        Ok(None)
    } else {
        Err(Error::Data(format!(
            "{} has no header and may be a matrix or a list of measurements; pass --layout matrix or --layout long",
            table.name()
        )))
    }
}

struct Reader<'a, 'b> {
    builder: &'a mut Builder<'b>,
    /// The sides of the rows and of the columns.
    sides: [Side; 2],
    /// Each column's label, and its number once it has a measurement.
    columns: Vec<(String, Option<u32>)>,
}

impl Reader<'_, '_> {
    fn push(&mut self, label: &str, entity: &mut Option<u32>, column: usize, value: f32) {
        let [across, down] = self.sides.map(|side| side as usize);
        let (name, number) = &mut self.columns[column];
        let mut pair = [0; 2];
        pair[across] = *entity.get_or_insert_with(|| self.builder.ids[across].intern(label));
        pair[down] = *number.get_or_insert_with(|| self.builder.ids[down].intern(name));
        self.builder.rows.push(Row { user: pair[0], service: pair[1], time: 0, value });
    }
}

pub(super) fn read(builder: &mut Builder, mut table: Table, labels: Labels, known: Known) -> Result<()> {
    let first = usize::from(labels.rows);
    let corner = table
        .header
        .first()
        .filter(|_| labels.rows && labels.columns && !labels.no_corner)
        .cloned()
        .unwrap_or_default();
    if labels.no_corner {
        table.header.insert(0, String::new());
    }
    if !labels.columns {
        table.drop_header();
    }
    table.check_width(limits::MATRIX_COLUMNS)?;
    let (width, origin) = (table.header.len(), table.origin.clone());
    let label = |(index, name): (usize, &String)| match labels.columns {
        true if name.is_empty() => {
            Err(Error::Data(format!("{}: column {} has no label; add it", origin.name, index + first + 1)))
        }
        true => Ok((checked_id(name)?.into_owned(), None)),
        false => Ok((index.to_string(), None)),
    };
    let columns = table.header.iter().skip(first).enumerate().map(label).collect::<Result<Vec<_>>>()?;
    let in_corner = Some(corner.as_str()).filter(|corner| names::value_rank(corner).is_some());
    let name =
        known.quantity.map(|quantity| quantity.0).or(builder.options.value_column.as_deref()).or(in_corner);
    let value = name.unwrap_or("value").to_owned();
    let stated = known.quantity.map_or_else(|| Unit::in_name(&value), |(_, unit)| Unit::named(unit));
    let values = ValueReader::new(&table, first..width, builder.options.decimal, stated, builder.unit());
    let meaning = builder.meaning(&value, known.zero_is_missing);
    // Without labels, the same hosts are on both sides if the diagonal is hollow or the matrix square.
    let has_diagonal =
        labels.columns && labels.rows || is_hollow(&table, first) || table.sample.len() == columns.len();
    builder.begin(&table, "matrix", ColumnNames { value, ..ColumnNames::default() }, values.unit, None)?;
    let across = side_of_rows(&corner).unwrap_or(Side::User);
    builder.labels[across.other() as usize]
        .merge(&Entities { ids: columns.iter().map(|(label, _)| label).collect(), columns: Vec::new() });
    let mut reader = Reader { builder, sides: [across, across.other()], columns };
    let mut position = 0;
    table.visit(&mut |record: &Record| {
        // With nothing but its place to name it, a row of empty cells still counts.
        if record.is_filler()
            && (labels.rows || record.fields.len() < width.max(2) || !record.get(0).is_empty())
        {
            return Ok(());
        }
        record.check_width(width)?;
        if record.fields.len() < width {
            return Err(Error::Data(format!(
                "the row has {} fields but the matrix has {width} columns; write NA for a missing value",
                record.fields.len()
            )));
        }
        let index = position;
        position += 1;
        let label = if labels.rows { checked_id(record.get(0))? } else { index.to_string().into() };
        if label.is_empty() {
            reader.builder.tally.skip(Skip::MissingId, &origin, record.line);
            return Ok(());
        }
        reader.builder.labels[across as usize].ids.intern(&label);
        reserve(&mut reader.builder.rows, width, 0)?;
        let mut entity = None;
        for column in 0..reader.columns.len() {
            let on_diagonal = || {
                if labels.rows && labels.columns {
                    reader.columns[column].0 == label
                } else {
                    column == index
                }
            };
            let value = match values.read(record.get(first + column), "")? {
                Value::Number(0.0) if has_diagonal && on_diagonal() => Err(Skip::Zero),
                value => meaning.of(value, &mut reader.builder.tally),
            };
            match value {
                Ok(value) => reader.push(&label, &mut entity, column, value),
                Err(reason) => reader.builder.tally.skip(reason, &origin, record.line),
            }
        }
        reader.builder.check_ids()?;
        reader.builder.run.check()
    })
}
