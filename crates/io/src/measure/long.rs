//! Tables with one measurement a row.
//!
//! Chunks are parsed side by side against the ids known so far, and taken in one after another, so
//! the result is the same on any number of threads.

use std::ops::RangeInclusive;

use qoscast_core::{ColumnNames, Error, Ids, LogPosition, Moment, Observation, Result, Side, TimeKind};
use rayon::prelude::*;

use super::builder::{Builder, MANY_ROWS, Reading, reserve};
use super::embedded::{Doubts, Embedded, Sightings};
use super::exports::Exported;
use super::numberer::{Keys, Last, Numberer};
use super::tally::{Meaning, Skip, Tally};
use crate::cell::{TimeReader, Unit, Value, ValueReader};
use crate::options::says_none;
use crate::outcome::Outcome;
use crate::roles::Roles;
use crate::table::{Cells, Chunk, Format, Origin, Record, RowTaker, Table, quoted};
use crate::{ReadOptions, Zero};

const CHUNKS_PER_THREAD: usize = 4;
/// The room made once a pipe proves long. It takes no memory until it is used.
const ROWS_OF_A_LONG_PIPE: usize = 100_000_000;

struct Plan {
    origin: Origin,
    header: Vec<String>,
    roles: Roles,
    /// A shorter row lacks an id, its time or its value.
    needed_width: usize,
    values: ValueReader,
    times: Option<TimeReader>,
    range: RangeInclusive<i64>,
    meaning: Meaning,
    /// A plain number above 0 and below this is the value as it stands.
    plain_below: f32,
    /// Each other column, and its number among the candidates for attributes.
    candidates: Vec<(usize, usize)>,
    /// In an export, the column of positions, and what was read before it.
    log: Option<(usize, Exported)>,
}

struct Parser<'a> {
    plan: &'a Plan,
    embedded: &'a Embedded,
    numberers: [Numberer<'a>; 2],
    last_time: Last<i64>,
    exported: Exported,
    rows: Vec<Observation>,
    sightings: Vec<Sightings>,
    tally: Tally,
}

struct Piece {
    rows: Vec<Observation>,
    fresh: [(Ids, Keys); 2],
    exported: Exported,
    sightings: Vec<Sightings>,
    tally: Tally,
}

impl Parser<'_> {
    #[inline(always)]
    fn time(&mut self, cells: &impl Cells) -> Result<Option<i64>> {
        let Some(times) = &self.plan.times else {
            return Ok(Some(0));
        };
        let plain = cells.moment(times.columns.main).filter(|_| times.columns.clock.is_none());
        match plain.filter(|moment| Some(moment.kind) == times.kind).and_then(row_time) {
            Some(time) => Ok(Some(time)),
            None => self.time_of_text(times, &times.text(cells)),
        }
    }

    fn time_of_text(&mut self, times: &TimeReader, text: &str) -> Result<Option<i64>> {
        if let Some(time) = self.last_time.get(text).filter(|_| !text.is_empty()) {
            return Ok(Some(time));
        }
        let Some(moment) = times.read(text)? else {
            return Ok(None);
        };
        let outside =
            || Error::data(format!("the time {} is not between 1970 and 2106; correct it", quoted(text)));
        Ok(Some(
            self.last_time.set(text, row_time(moment).filter(|_| times.kind.is_some()).ok_or_else(outside)?),
        ))
    }

    /// The value of a row that is not a plain success.
    #[inline(never)]
    fn unusual_value(&mut self, cells: &impl Cells, failed: bool) -> Result<std::result::Result<f32, Skip>> {
        let Plan { roles, values, meaning, .. } = self.plan;
        let unit = roles.unit.map_or("".into(), |unit| cells.text(unit));
        let value = if failed { Value::Failed } else { values.read(&cells.text(roles.value), &unit)? };
        let [user, service] = roles.pair.ids;
        if value == Value::Number(0.0)
            && meaning.zero == Some(Zero::Failed)
            && cells.text(user) == cells.text(service)
        {
            return Ok(Err(Skip::Zero));
        }
        Ok(meaning.of(value, &mut self.tally))
    }

    #[inline(always)]
    fn failed(&self, cells: &impl Cells) -> Result<bool> {
        let mut outcomes = self.plan.roles.outcomes.iter();
        outcomes.try_fold(false, |failed, outcome| Ok(failed || outcome.failed(cells)?))
    }

    /// Adds the row, or says why not.
    #[inline(always)]
    fn try_take(&mut self, cells: &impl Cells) -> Result<Option<Skip>> {
        let [users, services] = self.plan.roles.pair.ids;
        let keys = [cells.key(users), cells.key(services)];
        let known = [self.numberers[0].recall(keys[0]), self.numberers[1].recall(keys[1])];
        if known[0].is_none() && cells.text(users).is_empty()
            || known[1].is_none() && cells.text(services).is_empty()
        {
            return Ok(Some(Skip::MissingId));
        }
        let Some(time) = self.time(cells)? else {
            return Ok(Some(Skip::MissingTime));
        };
        if !self.plan.range.contains(&time) {
            return Ok(Some(Skip::OutsideRange));
        }
        if let Some((column, earlier)) = &self.plan.log
            && self.exported.see(&cells.text(*column), earlier)?
        {
            return Ok(Some(Skip::Duplicate));
        }
        let (plan, failed) = (self.plan, self.failed(cells)?);
        let value = match cells.number(plan.roles.value) {
            Some(number) if !failed && number > 0.0 && number < plan.plain_below => number,
            _ => match self.unusual_value(cells, failed)? {
                Ok(value) => value,
                Err(reason) => return Ok(Some(reason)),
            },
        };
        let user = known[0].map_or_else(|| self.numberers[0].learn(keys[0], &cells.text(users)), Ok)?;
        let service = known[1].map_or_else(|| self.numberers[1].learn(keys[1], &cells.text(services)), Ok)?;
        self.rows.push(Observation { user, service, time, value });
        for (&(column, candidate), sightings) in self.plan.candidates.iter().zip(&mut self.sightings) {
            self.embedded.see(candidate, [user, service], cells, column, sightings);
        }
        Ok(None)
    }

    fn try_record(&mut self, record: &Record) -> Result<Option<Skip>> {
        record.check_width(self.plan.header.len())?;
        match record.fields.len() < self.plan.needed_width && !self.failed(record)? {
            true => Ok(Some(Skip::Incomplete)),
            false => self.try_take(record),
        }
    }
}

/// The slice's number, or the Unix millisecond, if it is in range.
#[inline]
fn row_time(moment: Moment) -> Option<i64> {
    let per_second = if moment.kind == TimeKind::Slice { 1 } else { 1000 };
    (0..per_second << 32).contains(&moment.at).then_some(moment.at)
}

impl RowTaker for Parser<'_> {
    #[inline(always)]
    fn take_quickly(&mut self, cells: &impl Cells) -> bool {
        matches!(self.try_take(cells), Ok(None))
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

impl Plan {
    fn new(builder: &mut Builder, table: &Table, options: &ReadOptions) -> Result<Self> {
        let roles = Roles::find(table, options)?;
        let given =
            options.value_column.as_deref().filter(|name| !name.contains(|c: char| c.is_ascii_digit()));
        let name = if table.headerless { given.unwrap_or("value") } else { &table.header[roles.value] };
        let (value, stated) = builder.describe(table, name);
        let in_rows = || table.cells(roles.unit?).find_map(Unit::named);
        let wanted = builder.unit().or(stated).or_else(in_rows);
        let values = ValueReader::new(table, &[roles.value], options.decimal, stated, wanted);
        let times =
            roles.pair.time.map(|time| TimeReader::new(table, time, options.date_order, builder.time_kind()));
        let (user, service, time) = roles.pair.names(table);
        let (meaning, time_kind) = (builder.meaning(table, &value), times.and_then(|times| times.kind));
        let reading = Reading {
            layout: "long",
            names: ColumnNames { user, service, time, value },
            unit: values.unit,
            states_unit: values.is_stated() || roles.unit.is_some(),
            time_kind,
            has_status: roles.outcomes.iter().any(Outcome::is_status),
        };
        if !reading.has_status
            && options.success_column.is_none()
            && reading.names.value == "probe_duration_seconds"
        {
            builder.run.notice(format!(
                "{} has probe_duration_seconds but no probe_success, so failed probes pass for fast ones; export both",
                table.name()
            ));
        }
        builder.begin(table, reading)?;
        for name in roles.outcomes.iter().map(|outcome| &table.header[outcome.column]) {
            if !builder.outcome_columns.contains(name) {
                builder.outcome_columns.push(name.clone());
            }
        }
        let needed =
            roles.pair.ids.into_iter().chain([roles.value]).chain(roles.pair.time.map(|time| time.main));
        let log = table.header.iter().position(|name| qoscast_core::names::same(name, LogPosition::COLUMN));
        let others = roles.pair.others.iter().filter(|&&column| Some(column) != log);
        let doubts = Doubts {
            outcome: !says_none(&options.success_column) && !roles.outcomes.iter().any(Outcome::is_status),
            // Series are told apart by their labels, before they become a table.
            metric: table.format != Format::Prometheus,
        };
        Ok(Self {
            origin: table.origin.clone(),
            header: table.header.clone(),
            needed_width: needed.max().unwrap_or(0) + 1,
            values,
            times,
            range: match times.is_some() && time_kind.is_none() {
                true => i64::MIN..=i64::MAX,
                false => builder.window.times(table, time_kind)?,
            },
            meaning,
            plain_below: if values.is_direct() && roles.unit.is_none() { meaning.max_value } else { 0.0 },
            log: log.map(|column| (column, builder.exported.clone())),
            candidates: others
                .map(|&column| (column, builder.embedded.candidate(&table.header[column], doubts)))
                .collect(),
            roles,
        })
    }

    fn parse(
        &self,
        chunk: &(dyn Chunk + 'static),
        known: &[Ids; 2],
        keys: &[Keys; 2],
        embedded: &Embedded,
        rows: Vec<Observation>,
    ) -> Result<Piece> {
        let mut parser = Parser {
            plan: self,
            embedded,
            numberers: [0, 1].map(|side| Numberer::new(&known[side], &keys[side])),
            last_time: Last::default(),
            exported: Exported::default(),
            rows,
            sightings: self.candidates.iter().map(|_| Sightings::default()).collect(),
            tally: Tally::default(),
        };
        chunk.feed(self.header.len(), &self.origin, &mut parser)?;
        let Parser { rows, numberers, sightings, tally, exported, .. } = parser;
        Ok(Piece {
            exported,
            rows,
            fresh: numberers.map(|numberer| (numberer.fresh, numberer.fresh_keys)),
            sightings,
            tally,
        })
    }

    /// Gives the piece's new ids their final numbers. `known` counts the ids that it was parsed with.
    fn take_in(
        &self,
        mut piece: Piece,
        known: [u32; 2],
        keys: &mut [Keys; 2],
        builder: &mut Builder,
    ) -> Vec<Observation> {
        let places = [0, 1].map(|side| {
            piece.fresh[side].0.names().map(|id| builder.ids[side].intern(id)).collect::<Vec<_>>()
        });
        let place = |side: Side, entity: u32| {
            entity
                .checked_sub(known[side as usize])
                .map_or(entity, |fresh| places[side as usize][fresh as usize])
        };
        if places
            .iter()
            .zip(known)
            .any(|(places, known)| !places.iter().copied().eq(known..known + places.len() as u32))
        {
            for row in &mut piece.rows {
                (row.user, row.service) = (place(Side::User, row.user), place(Side::Service, row.service));
            }
        }
        for (side, (_, fresh)) in Side::BOTH.into_iter().zip(piece.fresh) {
            keys[side as usize].extend(fresh.into_iter().map(|(key, entity)| (key, place(side, entity))));
        }
        for (&(_, candidate), sightings) in self.candidates.iter().zip(&piece.sightings) {
            builder.embedded.take_in(candidate, sightings, place);
        }
        builder.tally.add(piece.tally);
        piece.rows
    }
}

fn next_chunks(table: &mut Table) -> Result<Vec<Box<dyn Chunk>>> {
    let count = (CHUNKS_PER_THREAD * rayon::current_num_threads()).min(64);
    std::iter::from_fn(|| table.next_chunk().transpose()).take(count).collect()
}

/// `options` are those for this table, with the conventions of the earlier ones.
pub(super) fn read(builder: &mut Builder, mut table: Table, options: &ReadOptions) -> Result<()> {
    let plan = Plan::new(builder, &table, options)?;
    let (progress, run) = (table.progress.clone(), builder.run);
    let (mut task, mut keys) = (None, <[Keys; 2]>::default());
    let mut chunks = next_chunks(&mut table)?;
    let (earlier_rows, mut done) = (builder.rows.len(), 0);
    // The rows of one round are appended while the next is parsed, and their buffers used again.
    let (mut parsed, mut spare) = (Vec::<Vec<Observation>>::new(), Vec::new());
    let mut exported = Exported::default();
    while !chunks.is_empty() || !parsed.is_empty() {
        let now = progress.done();
        let Builder { ids, embedded, rows, .. } = builder;
        let known = ids.each_ref().map(|ids| ids.len() as u32);
        spare.resize_with(chunks.len(), Vec::new);
        let work = chunks.into_par_iter().zip(spare).with_max_len(1);
        let append = || parsed.iter_mut().for_each(|piece| rows.append(piece));
        let parse = || {
            work.map(|(chunk, buffer)| plan.parse(&*chunk, ids, &keys, embedded, buffer)).collect::<Vec<_>>()
        };
        let (_, (next, pieces)) = rayon::join(append, || rayon::join(|| next_chunks(&mut table), parse));
        spare = std::mem::take(&mut parsed);
        for piece in pieces {
            let piece = piece?;
            exported.join(&piece.exported);
            parsed.push(plan.take_in(piece, known, &mut keys, builder));
        }
        builder.check_ids()?;
        chunks = next?;
        let more: usize = parsed.iter().map(Vec::len).sum();
        let share = (progress.total + builder.bytes_to_come) as f64 / now.max(1) as f64;
        let expected = match builder.rows.len() + more {
            rows if progress.total == 0 && rows > MANY_ROWS => ROWS_OF_A_LONG_PIPE,
            rows => earlier_rows + ((rows - earlier_rows) as f64 * share) as usize,
        };
        reserve(&mut builder.rows, more, expected)?;
        if !chunks.is_empty() && progress.total > 0 {
            task.get_or_insert_with(|| run.task("reading", progress.total)).advance(now - done)?;
            done = now;
        }
        run.check()?;
    }
    builder.exported.add(exported);
    Ok(())
}
