//! Tables with one measurement a row.
//!
//! Chunks are parsed side by side against the ids known so far, and taken in one after another, so
//! the result is the same on any number of threads.

use qoscast_core::{ColumnNames, LogPosition, Observation, Result, Side};
use rayon::prelude::*;

use super::builder::{Builder, MANY_ROWS, TableSettings, reserve};
use super::exports::LogSpans;
use super::id_encoder::Keys;
use super::parser::{ParsedChunk, Plan};
use super::row_attributes::PossibleRoles;
use crate::ReadOptions;
use crate::cell::Unit;
use crate::column::{TimeReader, ValueReader};
use crate::options::says_none;
use crate::outcome::Outcome;
use crate::roles::Roles;
use crate::table::{Chunk, Format, TableReader};

const CHUNKS_PER_THREAD: usize = 4;
/// The room made once a pipe proves long. It takes no memory until it is used.
const ROWS_OF_A_LONG_PIPE: usize = 100_000_000;

impl Plan {
    fn new(builder: &mut Builder, table: &TableReader, options: &ReadOptions) -> Result<Self> {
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
        let (rules, time_kind) = (builder.rules(table, &value), times.and_then(|times| times.kind));
        let reading = TableSettings {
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
        let possible = PossibleRoles {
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
            rules,
            log: log.map(|column| (column, builder.exported.clone())),
            candidates: others
                .map(|&column| (column, builder.row_attributes.candidate(&table.header[column], possible)))
                .collect(),
            roles,
        })
    }

    /// Gives the piece's new ids their final numbers. `known` counts the ids that it was parsed with.
    fn take_in(
        &self,
        mut chunk: ParsedChunk,
        known: [u32; 2],
        keys: &mut [Keys; 2],
        builder: &mut Builder,
    ) -> Vec<Observation> {
        let places = [0, 1].map(|side| {
            chunk.fresh[side].0.names().map(|id| builder.ids[side].intern(id)).collect::<Vec<_>>()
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
            for row in &mut chunk.rows {
                (row.user, row.service) = (place(Side::User, row.user), place(Side::Service, row.service));
            }
        }
        for (side, (_, fresh)) in Side::BOTH.into_iter().zip(chunk.fresh) {
            keys[side as usize].extend(fresh.into_iter().map(|(key, entity)| (key, place(side, entity))));
        }
        for (&(_, candidate), new_cells) in self.candidates.iter().zip(&chunk.new_cells) {
            builder.row_attributes.take_in(candidate, new_cells, place);
        }
        builder.tally.add(chunk.tally);
        chunk.rows
    }
}

fn next_chunks(table: &mut TableReader, per_thread: usize) -> Result<Vec<Box<dyn Chunk>>> {
    let count = (per_thread * rayon::current_num_threads()).min(64);
    std::iter::from_fn(|| table.next_chunk().transpose()).take(count).collect()
}

/// `options` are those for this table, with the conventions of the earlier ones.
pub(super) fn read(builder: &mut Builder, mut table: TableReader, options: &ReadOptions) -> Result<()> {
    let plan = Plan::new(builder, &table, options)?;
    let (progress, run) = (table.progress.clone(), builder.run);
    let (mut task, mut keys) = (None, <[Keys; 2]>::default());
    // The first round is short, since every id and attribute in it is new.
    let mut chunks = next_chunks(&mut table, 1)?;
    let (earlier_rows, mut done) = (builder.rows.len(), 0);
    // The rows of one round are appended while the next is parsed, and their buffers used again.
    let (mut parsed, mut spare) = (Vec::<Vec<Observation>>::new(), Vec::new());
    let mut exported = LogSpans::default();
    while !chunks.is_empty() || !parsed.is_empty() {
        let now = progress.done();
        let Builder { ids, row_attributes, rows, .. } = builder;
        let known = ids.each_ref().map(|ids| ids.len() as u32);
        spare.resize_with(chunks.len(), Vec::new);
        let work = chunks.into_par_iter().zip(spare).with_max_len(1);
        let append = || parsed.iter_mut().for_each(|chunk| rows.append(chunk));
        let parse = || {
            work.map(|(chunk, buffer)| plan.parse(&*chunk, ids, &keys, row_attributes, buffer))
                .collect::<Vec<_>>()
        };
        let (_, (next, pieces)) =
            rayon::join(append, || rayon::join(|| next_chunks(&mut table, CHUNKS_PER_THREAD), parse));
        spare = std::mem::take(&mut parsed);
        for chunk in pieces {
            let chunk = chunk?;
            exported.join(&chunk.exported);
            parsed.push(plan.take_in(chunk, known, &mut keys, builder));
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
