//! Gathers the rows of several tables.

use std::sync::Arc;

use qoscast_core::{
    ColumnNames, Dataset, Entities, Error, Ids, Message, Observation, Parameter, Result, Run, Side, TimeKind,
    describe_duplicates, message, remove_duplicates,
};
use unicode_normalization::UnicodeNormalization;

use super::exports::LogSpans;
use super::row_attributes::RowAttributes;
use super::several::{Notes, Pass, PassResult};
use super::tally::{Tally, ValueRules};
use super::window::Window;
use super::{metrics, scale, slices, zeros};
use crate::cell::{Unit, listed, quoted};
use crate::quantity::{Family, Quantity};
use crate::skip::Skip;
use crate::table::{Format, TableReader};
use crate::{Conventions, ReadOptions, ReadReport, SourceReport, Zero, limits, names, tools};

/// So many rows are not copied, which would hold them twice.
pub(super) const MANY_ROWS: usize = 1 << 20;

/// How a table is about to be read.
pub(super) struct TableSettings {
    pub layout: &'static str,
    pub names: ColumnNames,
    /// The unit that its values come out in.
    pub unit: Option<Unit>,
    pub states_unit: bool,
    pub time_kind: Option<TimeKind>,
    pub has_status: bool,
}

pub(super) struct Builder<'a> {
    pub options: &'a ReadOptions,
    pub pass: &'a Pass,
    pub notes: Notes,
    pub run: &'a Run,
    pub window: Window,
    pub ids: [Ids; 2],
    pub rows: Vec<Observation>,
    pub exported: LogSpans,
    pub row_attributes: RowAttributes,
    pub tally: Tally,
    /// A matrix's labels, some of which may have no measurement.
    pub labels: [Entities; 2],
    /// The size of the files after the one being read.
    pub bytes_to_come: u64,
    pub outcome_columns: Vec<String>,
    /// What the first table established.
    first: Option<Conventions>,
    time_kind: Option<TimeKind>,
    sources: Vec<SourceReport>,
    /// Where the rows of each source begin.
    starts: Vec<usize>,
    /// The sources whose values were converted to the unit of the earlier data.
    converted: Vec<bool>,
    /// A source of latencies in which nothing says what 0 means.
    doubtful_zeros: Option<String>,
}

impl<'a> Builder<'a> {
    pub fn new(pass: &'a Pass, run: &'a Run) -> Self {
        let options = &pass.options;
        Self {
            options,
            pass,
            notes: Notes::default(),
            run,
            window: Window::default(),
            ids: Default::default(),
            rows: Vec::new(),
            exported: LogSpans::up_to(options.like.as_ref().map_or(&[], |like| &like.positions)),
            row_attributes: RowAttributes::default(),
            tally: Tally::default(),
            labels: Default::default(),
            bytes_to_come: 0,
            outcome_columns: Vec::new(),
            first: None,
            time_kind: options.like.as_ref().and_then(|like| Some(like.timeline?.kind)),
            sources: Vec::new(),
            starts: Vec::new(),
            converted: Vec::new(),
            doubtful_zeros: None,
        }
    }

    /// What the next table has to line up with.
    pub fn conventions(&self) -> Option<&Conventions> {
        self.first.as_ref().or(self.options.like.as_ref())
    }

    pub fn unit(&self) -> Option<Unit> {
        Unit::named(self.conventions()?.unit.as_ref()?)
    }

    pub fn time_kind(&self) -> Option<TimeKind> {
        self.time_kind
    }

    fn max_value(&self) -> Option<f32> {
        self.options.max_value.or_else(|| self.options.like.as_ref()?.max_value)
    }

    /// What to call the values that `table` calls `name`, and their unit if it is stated.
    pub fn describe(&self, table: &TableReader, name: &str) -> (String, Option<Unit>) {
        let given = self.options.unit.as_deref().and_then(Unit::named);
        match table.hints.describe.and_then(|describe| describe(name)) {
            Some((name, unit)) => (name, given.or(Unit::named(unit))),
            None => (name.to_owned(), Unit::in_name(name).or(given)),
        }
    }

    fn zero(&self, table: &TableReader, value_name: &str) -> Option<Zero> {
        self.options.zero.or(table.hints.zero).or(tools::zero_of(value_name))
    }

    pub fn rules(&self, table: &TableReader, value_name: &str) -> ValueRules {
        let infinite_fails =
            qoscast_core::Better::from_name(value_name) != Some(qoscast_core::Better::Higher);
        ValueRules {
            max_value: self.max_value().unwrap_or(f32::INFINITY),
            zero: self.zero(table, value_name),
            infinite_fails,
        }
    }

    /// Notes a table that is about to be read, and checks that it goes with the earlier ones.
    pub fn begin(&mut self, table: &TableReader, reading: TableSettings) -> Result<()> {
        let TableSettings { layout, mut names, unit, states_unit, time_kind, has_status } = reading;
        for earlier in self.options.like.iter().chain(&self.first) {
            metrics::check_same(table, &names.value, &earlier.names.value, self.options)?;
        }
        let is_latency = match Quantity::of(&names.value).family {
            None => names::is_bare_value(&names.value) && table.format != Format::Arrow,
            family => family == Some(Family::Latency),
        };
        if is_latency && !has_status && self.zero(table, &names.value).is_none() {
            self.doubtful_zeros.get_or_insert_with(|| table.name().to_owned());
        }
        let earlier_unit = self.options.like.as_ref().and_then(|like| like.unit.as_ref());
        self.converted.push(states_unit && earlier_unit.is_some());
        if let (Some(first), Some(source)) = (&self.first, self.sources.first())
            && first.names.time.is_some() != names.time.is_some()
            && !table.sample.is_empty()
        {
            return Err(Error::data(format!("of {} and {}, only one has times", source.name, table.name()))
                .advise("add them to the other")
                .advise(message!["pass ", Parameter::TimeColumn.with("none")]));
        }
        if let Some(earlier) = self.conventions() {
            if let (None, Some(unit)) = (&earlier.unit, unit.filter(|_| earlier.names.value != names.value)) {
                self.run.notice(format!(
                    "{} is in {}, but the earlier data did not state its unit; the values are taken as they stand",
                    table.name(),
                    unit.name
                ));
            }
            // Converted values must not keep a name that states their old unit.
            if Unit::in_name(&names.value).is_some_and(|stated| Some(stated) != unit) {
                names.value.clone_from(&earlier.names.value);
            }
        }
        self.time_kind = self.time_kind.or(time_kind);
        let unit = unit.map(|unit| unit.name.to_owned());
        match &mut self.first {
            Some(first) if !self.rows.is_empty() => first.unit = first.unit.take().or(unit),
            first => {
                *first = Some(Conventions { names, unit, ..self.options.like.clone().unwrap_or_default() })
            }
        }
        let title_lines = table.header_line.saturating_sub(1);
        self.starts.push(self.rows.len());
        self.sources.push(SourceReport {
            name: table.name().into(),
            format: table.format.describe(),
            tool: table.hints.tool,
            layout,
            title_lines,
            unconverted: Vec::new(),
        });
        Ok(())
    }

    pub fn check_ids(&self) -> Result<()> {
        match Side::BOTH.into_iter().find(|&side| self.ids[side as usize].len() > limits::IDS) {
            Some(side) => Err(Error::limit(format!(
                "the data has more than the limit of {} {}s",
                limits::IDS,
                side.noun()
            ))
            .advise(message!["check ", Parameter::id_column_of(side)])),
            None => Ok(()),
        }
    }

    fn no_rows(&self) -> Error {
        let names =
            self.sources.iter().take(3).map(|source| source.name.as_str()).collect::<Vec<_>>().join(", ");
        let reasons: Vec<String> =
            self.tally.reasons().map(|(reason, count, _)| format!("{reason}: {count}")).collect();
        let counts = reasons.join(", ");
        Error::data(match (&self.first, reasons.is_empty()) {
            (None, _) => {
                "no data was given; name a file, a folder, a Prometheus server or - for standard input".into()
            }
(_, true) => message!["{names} has no usable row, only a header; check the export that made it"],
            _ if [Skip::NotSelected, Skip::OutsideRange]
                .iter()
                .any(|&why| self.tally.skipped[why as usize] > 0) =>
            {
message!["{names} has no row that is asked for ({counts})"].advise(message!["check ", Parameter::Where, ", ", Parameter::Since, " and ", Parameter::Until])
            }
            (Some(first), false)
                if self.tally.skipped[Skip::MissingId as usize] > 0 && reasons.len() == 1 =>
            {
                format!(
                    "{names} has no usable row ({}); check that {} and {} are the columns of the user and the service",
                    reasons.join(", "),
                    quoted(&first.names.user),
                    quoted(&first.names.service)
).into()
            }
(Some(first), false) => message!["{names} has no usable row ({counts})"].advise(format!("check that {} is the value column", quoted(&first.names.value))).advise(message!["pass ", Parameter::ValueColumn]),
        })
    }

    fn duplicates(&mut self) -> &mut u64 {
        &mut self.tally.skipped[Skip::Duplicate as usize]
    }

    /// Equal rows with only a slice number, or with no time, may well be true repeats.
    fn count_duplicates_once(&mut self, time_kind: Option<TimeKind>) {
        if time_kind == Some(TimeKind::Instant) {
            let removed = remove_duplicates(&mut self.rows, &self.starts);
            *self.duplicates() += removed.len() as u64;
            let failures = removed.iter().filter(|row| row.failed()).count() as u64;
            let failed = failures.min(self.tally.failed);
            self.tally.failed -= failed;
            self.tally.timed_out = self.tally.timed_out.saturating_sub(failures - failed);
        }
        if *self.duplicates() > 0 {
            self.run.notice(describe_duplicates(*self.duplicates() as usize));
        }
    }

    pub fn finish(mut self, listed_entities: [Option<Entities>; 2]) -> Result<PassResult> {
        let notes = std::mem::take(&mut self.notes);
        let read = match self.first.clone().filter(|_| !self.rows.is_empty() || *self.duplicates() > 0) {
            Some(first) => Ok(self.into_dataset(first, listed_entities)?),
            None => Err(self.no_rows()),
        };
        Ok(PassResult { read, notes })
    }

    fn into_dataset(
        mut self,
        first: Conventions,
        listed_entities: [Option<Entities>; 2],
    ) -> Result<(Dataset, ReadReport)> {
        let max_value = self.max_value();
        let time_kind = self.time_kind.filter(|_| first.names.time.is_some());
        self.row_attributes.check(&first.names.value)?;
        if let Some(name) = self.doubtful_zeros.as_ref().filter(|_| self.tally.zeros > 0) {
            zeros::check(if self.sources.len() == 1 { name } else { "the data" }, &self.rows, &self.ids)?;
        }
        let ends = self.starts.iter().skip(1).copied().chain([self.rows.len()]);
        for (index, (&start, end)) in
            self.starts.iter().zip(ends).enumerate().filter(|(index, _)| !self.converted[*index])
        {
            self.sources[index].unconverted = scale::sample(&self.rows[start..end]);
        }
        if let Some(step) = scale::describe_step(&self.rows, &self.ids, time_kind) {
            self.run.notice(step);
        }
        self.count_duplicates_once(time_kind);
        let timeline = slices::timeline(&self.rows, time_kind, self.options, self.run)?;
        let mut entities = self.ids.map(|ids| Entities { ids, columns: Vec::new() });
        let measured = [entities[0].len(), entities[1].len()];
        for (side, list) in Side::BOTH.into_iter().zip(listed_entities) {
            let Some(list) = list else { continue };
            let places = entities[side as usize].merge(&list);
            if places.iter().all(|&place| place as usize >= measured[side as usize]) {
                let unmatched = format!(
                    "no {0} in the table of {0}s ({1}) is in the measurements ({2})",
                    side.noun(),
                    listed(list.ids.names().take(2)),
                    listed(entities[side as usize].ids.names().take(2))
                );
                self.run.notice(
                    Message::from(unmatched)
                        .advise(message!["check the file given to ", Parameter::attributes_of(side)]),
                );
            }
        }
        let left_out =
            self.row_attributes.finish(&mut entities, measured, self.options.like.as_ref(), self.run)?;
        // A matrix's labels count as being in its rows, whether or not they have a value.
        let mut counts = measured;
        for side in Side::BOTH {
            let index = side as usize;
            counts[index] += entities[index]
                .merge(&self.labels[index])
                .iter()
                .filter(|&&place| place as usize >= measured[index])
                .count();
            if let Some(pair) = look_alikes(&entities[index].ids) {
                self.run.notice(format!(
                    "the {}s {} are kept apart, since ids are text; if they are one, spell them alike",
                    side.noun(),
                    listed(pair)
                ));
            }
        }
        let [users, services] = entities.map(Arc::new);
        if self.rows.len() < MANY_ROWS {
            self.rows.shrink_to_fit();
        }
        let (names, unit, symmetric) = (first.names, first.unit, self.options.symmetric);
        let (rows, positions) = (self.rows, self.exported.positions());
        let data = Dataset { users, services, rows, timeline, names, unit, max_value, symmetric, positions };
        let mut report = ReadReport::new(&data, counts);
        for (reason, count, first) in self.tally.reasons() {
            report.skipped += count;
            report.skipped_by_reason.insert(reason, count);
            report.first_skipped.extend(first.map(|place| (reason, place.clone())));
        }
        (report.failed, report.timed_out) = (self.tally.failed, self.tally.timed_out);
        (report.sources, report.left_out, report.success_columns) =
            (self.sources, left_out, self.outcome_columns);
        Ok((data, report))
    }
}

/// Two ids that differ only as slips in typing or exporting make them differ.
fn look_alikes(ids: &Ids) -> Option<[&str; 2]> {
    const MOST_COMPARED: usize = 50_000;
    let mut keys = Ids::default();
    ids.names().take(MOST_COMPARED).enumerate().find_map(|(index, id)| {
        let key =
            if id.is_ascii() { id.to_lowercase() } else { id.nfkc().collect::<String>().to_lowercase() };
        let first = keys.intern(key.strip_suffix(".0").unwrap_or(&key).trim_end_matches('.'));
        (first as usize != index).then(|| [ids.name(first), id])
    })
}

/// Makes room for `more` rows, and if possible for all that are `expected` in the end: growing
/// late would hold the rows twice.
pub(super) fn reserve(rows: &mut Vec<Observation>, more: usize, expected: usize) -> Result<()> {
    if rows.len() + more > limits::ROWS {
        return Err(Error::limit(format!(
            "the data has more than the limit of {} rows; read a part",
            limits::ROWS
        )));
    }
    if expected > rows.capacity() {
        let _ = rows.try_reserve((expected + expected / 4).min(limits::ROWS).saturating_sub(rows.len()));
    }
    let count = rows.len();
    rows.try_reserve(more)
        .map_err(|_| Error::limit(format!("memory ran out after {count} rows; read a part of the data")))
}
