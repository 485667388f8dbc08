//! Wide tables with one user a row and one service a column.

use qoscast_core::{ColumnNames, Error, Moment, Observation, Parameter, Result, Side, message};

use super::builder::{Builder, TableSettings, reserve};
use super::layout::{Labels, is_hollow, side_of_rows};
use super::tally::ValueRules;
use crate::cell::{Value, attribute, checked_id, is_total};
use crate::column::ValueReader;
use crate::skip::Skip;
use crate::table::{Origin, Record, TableReader};
use crate::{limits, names};

struct Column {
    /// Its place among a record's fields.
    field: usize,
    label: String,
    /// Its number, once it has a measurement.
    entity: Option<u32>,
}

struct Reader<'a, 'b> {
    builder: &'a mut Builder<'b>,
    origin: Origin,
    labels: Labels,
    header: Vec<String>,
    /// The side of the rows.
    side: Side,
    columns: Vec<Column>,
    values: ValueReader,
    rules: ValueRules,
    /// The same hosts are on both sides.
    has_diagonal: bool,
    position: usize,
    time: i64,
}

impl Reader<'_, '_> {
    fn take(&mut self, record: &Record) -> Result<()> {
        let width = self.header.len();
        if record.is_filler() {
            // With nothing but its place to name it, a row of empty cells still counts.
            self.position += usize::from(record.fields.len() >= width.max(2) && record.get(0).is_empty());
            return Ok(());
        }
        record.check_width(width)?;
        if record.fields.len() < width {
            return Err(Error::data(format!(
                "the row has {} fields but the matrix has {width} columns; write NA for a missing value",
                record.fields.len()
            )));
        }
        let index = self.position;
        self.position += 1;
        let label = self
            .labels
            .rows
            .map_or_else(|| Ok(index.to_string().into()), |column| checked_id(record.get(column)))?;
        let builder = &mut *self.builder;
        let repeated = self.labels.columns && record.repeats(&self.header);
        let reasons = [
            (repeated, Skip::RepeatedHeader),
            (label.is_empty(), Skip::MissingId),
            (is_total(&label), Skip::Total),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|found| found.0) {
            builder.tally.skip(reason, &self.origin, record.line);
            return Ok(());
        }
        let [across, down] = [self.side, self.side.other()].map(|side| side as usize);
        let listed = builder.labels[across].ids.intern(&label);
        for &column in &self.labels.attributes {
            let (name, text) = (&self.header[column], record.get(column));
            if let Some(text) = attribute(name, text) {
                builder.labels[across].column_mut(name).set(listed, &text);
            }
        }
        reserve(&mut builder.rows, width, 0)?;
        let (mut entity, labelled) = (None, self.labels.columns && self.labels.rows.is_some());
        for (place, column) in self.columns.iter_mut().enumerate() {
            let on_diagonal = || if labelled { column.label == label } else { place == index };
            let value = match self.values.read(record.get(column.field), "")? {
                Value::Number(0.0) if self.has_diagonal && on_diagonal() => Err(Skip::Zero),
                value => self.rules.of(value, &mut builder.tally),
            };
            match value {
                Ok(value) => {
                    let mut pair = [0; 2];
                    pair[across] = *entity.get_or_insert_with(|| builder.ids[across].intern(&label));
                    pair[down] =
                        *column.entity.get_or_insert_with(|| builder.ids[down].intern(&column.label));
                    builder.rows.push(Observation {
                        user: pair[0],
                        service: pair[1],
                        time: self.time,
                        value,
                    });
                }
                Err(reason) => builder.tally.skip(reason, &self.origin, record.line),
            }
        }
        builder.check_ids()?;
        builder.run.check()
    }
}

/// The columns that hold values.
fn columns(table: &TableReader, labels: &Labels) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for (field, name) in table.header.iter().enumerate() {
        if labels.rows == Some(field)
            || labels.attributes.binary_search(&field).is_ok()
            || table.is_index(field)
            || is_total(name)
        {
            continue;
        } else if name.is_empty() {
            return Err(Error::data(format!("{}: column {} has no label; add it", table.name(), field + 1)));
        }
        let label = if labels.columns { checked_id(name)?.into_owned() } else { columns.len().to_string() };
        columns.push(Column { field, label, entity: None });
    }
    Ok(columns)
}

/// `time` is the matrix's, if it is one of a series.
pub(super) fn read(
    builder: &mut Builder,
    mut table: TableReader,
    mut labels: Labels,
    time: Option<Moment>,
) -> Result<()> {
    if !builder.options.conditions.is_empty() || builder.options.user_id.is_some() {
        return Err(Error::usage(message![
            table.name(),
            " is a matrix; ",
            Parameter::Where,
            " and ",
            Parameter::UserId,
            " are for tables with one measurement a row"
        ]));
    }
    if labels.no_corner {
        table.header.insert(0, String::new());
    } else if !labels.columns {
        table.drop_header();
    }
    table.check_width(limits::MATRIX_COLUMNS)?;
    // Columns past the header's end have no name, and cannot hold anything.
    labels.attributes.retain(|&column| column < table.header.len());
    let mut columns = columns(&table, &labels)?;
    columns.retain(|column| !builder.options.ignores(&column.label));
    let corner = labels.rows.and_then(|column| table.header.get(column)).map_or("", String::as_str);
    let in_corner = Some(corner).filter(|corner| names::value_rank(corner).is_some());
    let name = builder.options.value_column.as_deref().or(in_corner).unwrap_or("value");
    let (value, stated) = builder.describe(&table, name);
    let fields: Vec<usize> = columns.iter().map(|column| column.field).collect();
    let values = ValueReader::new(&table, &fields, builder.options.decimal, stated, builder.unit());
    let rules = builder.rules(&table, &value);
    let names = ColumnNames { value, time: time.map(|_| "time".into()), ..ColumnNames::default() };
    let (kind, time) = (time.map(|time| time.kind), time.map_or(0, |time| time.at));
    let reading = TableSettings {
        layout: "matrix",
        names,
        unit: values.unit,
        states_unit: values.is_stated(),
        time_kind: kind,
        has_status: false,
    };
    builder.begin(&table, reading)?;
    if !builder.window.times(&table, kind)?.contains(&time) {
        return table.visit_rows(&mut |_| {
            builder.tally.skipped[Skip::OutsideRange as usize] += columns.len() as u64;
            Ok(())
        });
    }
    let side = side_of_rows(corner).unwrap_or(Side::User);
    for column in &columns {
        builder.labels[side.other() as usize].ids.intern(&column.label);
    }
    let has_diagonal = labels.columns && labels.rows.is_some()
        || is_hollow(&table, usize::from(labels.rows == Some(0)))
        || table.sample.len() == columns.len();
    let (origin, header) = (table.origin.clone(), table.header.clone());
    let mut reader = Reader {
        builder,
        origin,
        labels,
        header,
        side,
        columns,
        values,
        rules,
        has_diagonal,
        position: 0,
        time,
    };
    table.visit(&mut |record| reader.take(record))
}
