//! Turns the rows of one chunk into observations.
//!
//! Batches are read a column at a time. A row with a cell that has no short cut is then finished on
//! its own, and one that is no measurement comes again as a record, which tells why.

use std::ops::{Range, RangeInclusive};

use qoscast_core::{Error, Ids, Moment, Observation, Result, TimeKind};

use super::exports::LogSpans;
use super::id_encoder::{IdEncoder, Keys, UNNUMBERED};
use super::row_attributes::{NewCells, RowAttributes};
use super::tally::{Tally, ValueRules};
use crate::Zero;
use crate::cell::{Value, quoted};
use crate::column::{TimeReader, ValueReader};
use crate::roles::Roles;
use crate::skip::Skip;
use crate::table::{Batch, Cells, Chunk, NO_TIME, Origin, Record, RowSink};

/// How the rows of one table are read.
pub(super) struct Plan {
    pub origin: Origin,
    pub header: Vec<String>,
    pub roles: Roles,
    /// A shorter row lacks an id, its time or its value.
    pub needed_width: usize,
    pub values: ValueReader,
    pub times: Option<TimeReader>,
    pub range: RangeInclusive<i64>,
    pub rules: ValueRules,
    /// Each other column, and its number among the candidates for attributes.
    pub candidates: Vec<(usize, usize)>,
    /// In an export, the column of positions, and what was read before it.
    pub log: Option<(usize, LogSpans)>,
}

pub(super) struct ParsedChunk {
    pub rows: Vec<Observation>,
    pub fresh: [(Ids, Keys); 2],
    pub exported: LogSpans,
    pub new_cells: Vec<NewCells>,
    pub tally: Tally,
}

impl Plan {
    /// `rows` is an empty buffer.
    pub fn parse(
        &self,
        chunk: &(dyn Chunk + 'static),
        known: &[Ids; 2],
        keys: &[Keys; 2],
        row_attributes: &RowAttributes,
        rows: Vec<Observation>,
    ) -> Result<ParsedChunk> {
        let mut parser = Parser {
            plan: self,
            row_attributes,
            encoders: [0, 1].map(|side| IdEncoder::new(&known[side], &keys[side])),
            columns: Columns::default(),
            last_time: Default::default(),
            exported: LogSpans::default(),
            rows,
            new_cells: self.candidates.iter().map(|_| NewCells::default()).collect(),
            tally: Tally::default(),
        };
        chunk.feed(self.header.len(), &self.origin, &mut parser)?;
        let Parser { rows, encoders, new_cells, tally, exported, .. } = parser;
        let fresh = encoders.map(|encoder| (encoder.fresh, encoder.fresh_keys));
        Ok(ParsedChunk { exported, rows, fresh, new_cells, tally })
    }

    /// Each row's time if it is in range, or else [`NO_TIME`].
    fn plain_times(&self, batch: &impl Batch, out: &mut Vec<i64>) {
        out.clear();
        match self.times.map(|times| (times.columns, times.kind)) {
            None => out.resize(batch.len(), 0),
            Some((columns, Some(kind))) if columns.clock.is_none() => {
                batch.times(columns.main, kind, out);
                let valid = valid_times(kind);
                let wanted = valid.start.max(*self.range.start())..=(valid.end - 1).min(*self.range.end());
                out.iter_mut().for_each(|time| *time = if wanted.contains(time) { *time } else { NO_TIME });
            }
            Some(_) => out.resize(batch.len(), NO_TIME),
        }
    }

    /// Each row's value if it is a success with a plain number above 0, or else NaN.
    fn plain_values(&self, batch: &impl Batch, columns: &mut Columns) {
        let Columns { values: out, fingerprints, .. } = columns;
        out.clear();
        if !self.values.is_direct() || self.roles.unit.is_some() {
            return out.resize(batch.len(), f32::NAN);
        }
        batch.numbers(self.roles.value, out);
        let below = self.rules.max_value.min(Observation::MAX_VALUE);
        out.iter_mut()
            .for_each(|value| *value = if 0.0 < *value && *value < below { *value } else { f32::NAN });
        for outcome in &self.roles.outcomes {
            let mut success = None;
            batch.fingerprints(outcome.column, 0..batch.len(), fingerprints);
            for (row, value) in out.iter_mut().enumerate().filter(|(_, value)| !value.is_nan()) {
                let cell = Some(fingerprints[row]);
                if cell == success {
                    continue;
                }
                match outcome.failed(&batch.row(row)) {
                    Ok(false) => success = cell.filter(|_| !outcome.needs_total()),
                    _ => *value = f32::NAN,
                }
            }
        }
    }
}

/// Slice numbers, or Unix milliseconds.
fn valid_times(kind: TimeKind) -> Range<i64> {
    0..(if kind == TimeKind::Slice { 1 } else { 1000 }) << 32
}

/// A row of which nothing has been read.
const UNREAD: Observation =
    Observation { user: UNNUMBERED, service: UNNUMBERED, time: NO_TIME, value: f32::NAN };

/// What the short cuts gave for a batch, with the fields of [`UNREAD`] where they gave nothing.
#[derive(Default)]
struct Columns {
    ids: [Vec<u32>; 2],
    times: Vec<i64>,
    values: Vec<f32>,
    /// Of the column at hand.
    fingerprints: Vec<u64>,
}

impl Columns {
    #[inline(always)]
    fn rows(&self, rows: Range<usize>) -> impl Iterator<Item = Observation> {
        let ids = self.ids[0][rows.clone()].iter().zip(&self.ids[1][rows.clone()]);
        let rest = self.times[rows.clone()].iter().zip(&self.values[rows]);
        ids.zip(rest).map(|((&user, &service), (&time, &value))| Observation { user, service, time, value })
    }
}

#[inline(always)]
fn is_whole(row: &Observation) -> bool {
    (row.user != UNNUMBERED) & (row.service != UNNUMBERED) & (row.time != NO_TIME) & !row.value.is_nan()
}

struct Parser<'a> {
    plan: &'a Plan,
    row_attributes: &'a RowAttributes,
    encoders: [IdEncoder<'a>; 2],
    columns: Columns,
    /// The last time that was read from its text: sorted files repeat it.
    last_time: (String, Option<i64>),
    exported: LogSpans,
    rows: Vec<Observation>,
    new_cells: Vec<NewCells>,
    tally: Tally,
}

impl Parser<'_> {
    fn time(&mut self, cells: &impl Cells) -> Result<Option<i64>> {
        let Some(times) = &self.plan.times else {
            return Ok(Some(0));
        };
        let text = times.text(cells);
        if self.last_time.0 != text {
            let outside = || {
                Error::data(format!("the time {} is not between 1970 and 2106; correct it", quoted(&text)))
            };
            let checked = |Moment { kind, at }| match times.kind.is_some() && valid_times(kind).contains(&at)
            {
                true => Ok(at),
                false => Err(outside()),
            };
            self.last_time.1 = times.read(&text)?.map(checked).transpose()?;
            self.last_time.0.replace_range(.., &text);
        }
        Ok(self.last_time.1)
    }

    fn failed(&self, cells: &impl Cells) -> Result<bool> {
        let mut outcomes = self.plan.roles.outcomes.iter();
        outcomes.try_fold(false, |failed, outcome| Ok(failed || outcome.failed(cells)?))
    }

    fn value(&mut self, cells: &impl Cells) -> Result<std::result::Result<f32, Skip>> {
        let Plan { roles, values, rules, .. } = self.plan;
        let unit = roles.unit.map_or("".into(), |unit| cells.text(unit));
        let value =
            if self.failed(cells)? { Value::Failed } else { values.read(&cells.text(roles.value), &unit)? };
        let [user, service] = roles.pair.ids;
        if value == Value::Number(0.0)
            && rules.zero == Some(Zero::Failed)
            && cells.text(user) == cells.text(service)
        {
            return Ok(Err(Skip::Zero));
        }
        Ok(rules.of(value, &mut self.tally))
    }

    /// Reads what `row` lacks and adds it, or says why not. `key` is as in [`Batch::key`], for a column.
    fn finish(
        &mut self,
        mut row: Observation,
        cells: &impl Cells,
        key: impl Fn(usize) -> Option<u64>,
    ) -> Result<Option<Skip>> {
        let (columns, mut ids) = (self.plan.roles.pair.ids, [row.user, row.service]);
        let texts = [0, 1].map(|side| (ids[side] == UNNUMBERED).then(|| cells.text(columns[side])));
        if texts.iter().flatten().any(|text| text.is_empty()) {
            return Ok(Some(Skip::MissingId));
        }
        if row.time == NO_TIME {
            match self.time(cells)? {
                Some(time) if self.plan.range.contains(&time) => row.time = time,
                Some(_) => return Ok(Some(Skip::OutsideRange)),
                None => return Ok(Some(Skip::MissingTime)),
            }
        }
        if let Some((column, earlier)) = &self.plan.log
            && self.exported.see(&cells.text(*column), earlier)?
        {
            return Ok(Some(Skip::Duplicate));
        }
        if row.value.is_nan() {
            match self.value(cells)? {
                Ok(value) => row.value = value,
                Err(reason) => return Ok(Some(reason)),
            }
        }
        for (side, text) in texts.iter().enumerate() {
            if let Some(text) = text {
                ids[side] = self.encoders[side].number(text, key(columns[side]))?;
            }
        }
        self.rows.push(Observation { user: ids[0], service: ids[1], ..row });
        for (&(column, candidate), new_cells) in self.plan.candidates.iter().zip(&mut self.new_cells) {
            if self.row_attributes.may_be_attribute(candidate) {
                let (rows, fingerprints) = (&self.rows[self.rows.len() - 1..], [cells.fingerprint(column)]);
                self.row_attributes.see(candidate, rows, &fingerprints, |_| cells.text(column), new_cells);
            }
        }
        Ok(None)
    }

    /// Adds rows of a batch that lack nothing.
    fn add_whole(&mut self, batch: &impl Batch, rows: Range<usize>, columns: &mut Columns) {
        let before = self.rows.len();
        self.rows.extend(columns.rows(rows.clone()));
        for (&(column, candidate), new_cells) in self.plan.candidates.iter().zip(&mut self.new_cells) {
            if self.row_attributes.may_be_attribute(candidate) {
                batch.fingerprints(column, rows.clone(), &mut columns.fingerprints);
                let text = |row| batch.text(rows.start + row, column);
                self.row_attributes.see(
                    candidate,
                    &self.rows[before..],
                    &columns.fingerprints,
                    text,
                    new_cells,
                );
            }
        }
    }

    fn try_record(&mut self, record: &Record) -> Result<Option<Skip>> {
        record.check_width(self.plan.header.len())?;
        match record.fields.len() < self.plan.needed_width && !self.failed(record)? {
            true => Ok(Some(Skip::Incomplete)),
            false => self.finish(UNREAD, record, |_| None),
        }
    }
}

impl RowSink for Parser<'_> {
    fn take_batch(&mut self, batch: &impl Batch) -> Result<()> {
        let (plan, mut columns) = (self.plan, std::mem::take(&mut self.columns));
        for (side, ids) in columns.ids.iter_mut().enumerate() {
            self.encoders[side].look_up(batch, plan.roles.pair.ids[side], ids);
        }
        plan.plain_times(batch, &mut columns.times);
        plan.plain_values(batch, &mut columns);
        let mut start = 0;
        while start < batch.len() {
            let unfinished = (start..)
                .zip(columns.rows(start..batch.len()))
                .find(|(_, row)| !is_whole(row) || plan.log.is_some());
            let end = unfinished.map_or(batch.len(), |(end, _)| end);
            if end > start {
                self.add_whole(batch, start..end, &mut columns);
            }
            if let Some((_, row)) = unfinished
                && !matches!(self.finish(row, &batch.row(end), |column| batch.key(end, column)), Ok(None))
            {
                batch.offer(end, &mut |record| self.take(record))?;
            }
            start = end + 1;
        }
        self.columns = columns;
        Ok(())
    }

    fn take(&mut self, record: &Record) -> Result<()> {
        let reason = match self.try_record(record) {
            Ok(None) => return Ok(()),
            _ if record.is_filler() => return Ok(()),
            _ if record.repeats(&self.plan.header) => Skip::RepeatedHeader,
            Ok(Some(reason)) => reason,
            Err(error) => return Err(error),
        };
        self.tally.skip(reason, &self.plan.origin, record.line);
        Ok(())
    }
}
