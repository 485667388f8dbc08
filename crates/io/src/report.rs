//! How the data was understood.

use std::collections::BTreeMap;

use qoscast_core::{
    Better, ColumnNames, Dataset, Message, Observation, Parameter, TimeKind, Timeline, message,
};
use rayon::prelude::*;
use serde::Serialize;

use crate::Conventions;
use crate::cell::describe_length;

const ROWS_PER_PIECE: usize = 1 << 16;
const ROWS_PER_RANGE: usize = 1 << 12;

#[derive(Clone, Debug, Serialize)]
pub struct SourceReport {
    pub name: String,
    pub format: &'static str,
    /// The program whose output it is, if that was recognised.
    pub tool: Option<&'static str>,
    /// `long` or `matrix`.
    pub layout: &'static str,
    /// The lines above the table.
    pub title_lines: u64,
    /// Some of its rows, unless their values were converted to the unit of earlier data.
    #[serde(skip)]
    pub(crate) unconverted: Vec<Observation>,
}

/// A column that became no attribute.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    pub column: String,
    pub reason: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct TimeReport {
    /// The starts of the first and the last slice.
    pub first: String,
    pub last: String,
    /// The length of a slice, unless the data numbers its own.
    pub interval: Option<String>,
}

/// Values that crowd at the top of the range, as time-outs do.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ValuesAtMaximum {
    /// The `max_value` that would mark them.
    pub from: f32,
    pub measurements: u64,
}

/// The counts are of what is in the measurement rows.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ReadReport {
    pub users: usize,
    pub services: usize,
    /// 0 where the data has no time.
    pub time_slices: u64,
    /// With those that failed or timed out.
    pub measurements: u64,
    pub skipped: u64,
    pub skipped_by_reason: BTreeMap<&'static str, u64>,
    /// The place of the first row skipped for each reason.
    pub first_skipped: BTreeMap<&'static str, String>,
    pub failed: u64,
    pub timed_out: u64,
    /// The distinct pairs of a user and a service.
    pub pairs: u64,
    /// Their share of all such pairs.
    pub density: f64,
    pub min: Option<f32>,
    pub max: Option<f32>,
    pub unit: Option<String>,
    pub better: Option<Better>,
    pub pile_up: Option<ValuesAtMaximum>,
    pub time: Option<TimeReport>,
    pub columns: ColumnNames,
    pub success_columns: Vec<String>,
    pub user_attributes: Vec<String>,
    pub service_attributes: Vec<String>,
    pub left_out: Vec<LeftOut>,
    pub sources: Vec<SourceReport>,
}

/// How many different keys the rows have, each below `bound`.
fn count_distinct(rows: &[Observation], bound: u64, key: impl Fn(&Observation) -> u64 + Sync + Send) -> u64 {
    if bound / 64 > rows.len() as u64 {
        let mut keys: Vec<u64> = rows.par_iter().map(key).collect();
        keys.par_sort_unstable();
        return keys.chunk_by(PartialEq::eq).count() as u64;
    }
    // Threads that shared a bitmap would fight over its cache lines. Each has at least a row for every word.
    let words = bound.div_ceil(64) as usize;
    let piece = rows.len().div_ceil(rayon::current_num_threads()).max(words).max(ROWS_PER_PIECE);
    let bitmaps = rows.par_chunks(piece).map(|rows| {
        let mut seen = vec![0_u64; words];
        rows.iter().map(&key).for_each(|key| seen[key as usize / 64] |= 1 << (key % 64));
        seen
    });
    let seen = bitmaps.reduce_with(|mut all, more| {
        all.iter_mut().zip(more).for_each(|(all, more)| *all |= more);
        all
    });
    seen.into_iter().flatten().map(|word| u64::from(word.count_ones())).sum()
}

/// The least and the greatest value of each piece of the rows, unless all of it failed.
fn ranges(rows: &[Observation]) -> Vec<Option<(f32, f32)>> {
    // Values are never negative, so their bits sort as they do, and integers compare in vectors.
    let widen = |a: (i32, i32), b: (i32, i32)| (a.0.min(b.0), a.1.max(b.1));
    let bits = |row: &Observation| {
        (row.value.to_bits() as i32, if row.failed() { -1 } else { row.value.to_bits() as i32 })
    };
    let of_piece = |rows: &[Observation]| {
        let (min, max) = rows.iter().map(bits).fold((i32::MAX, -1), widen);
        (max >= 0).then(|| (f32::from_bits(min as u32), f32::from_bits(max as u32)))
    };
    rows.par_chunks(ROWS_PER_RANGE).map(of_piece).collect()
}

/// There is one where the top hundredth of the range holds more than the quarter below it.
fn pile_up(rows: &[Observation], ranges: &[Option<(f32, f32)>], max: f32) -> Option<ValuesAtMaximum> {
    let floors = [max, 0.99 * max, 0.75 * max];
    let count = |rows: &[Observation]| {
        floors.map(|floor| {
            rows.iter().map(|row| u32::from((floor <= row.value) & (row.value <= max))).sum::<u32>() as usize
        })
    };
    let sum = |a: [usize; 3], b: [usize; 3]| [0, 1, 2].map(|band| a[band] + b[band]);
    let pieces = rows.par_chunks(ROWS_PER_RANGE).zip(ranges);
    let high = pieces.filter(|(_, range)| range.is_some_and(|range| range.1 >= floors[2]));
    let [at_max, top, upper] = high.map(|(rows, _)| count(rows)).reduce(|| [0; 3], sum);
    if max == 0.0 || top < (rows.len() / 1000).max(3) || top <= upper - top || 2 * top > rows.len() {
        return None;
    }
    let in_top = rows.iter().map(|row| row.value).filter(|value| (floors[1]..=max).contains(value));
    Some(match 2 * at_max >= top {
        true => ValuesAtMaximum { from: max, measurements: at_max as u64 },
        false => ValuesAtMaximum { from: in_top.fold(max, f32::min), measurements: top as u64 },
    })
}

impl ReadReport {
    /// What can be told from the data alone. `measured` counts the users and services in its rows.
    pub(crate) fn new(data: &Dataset, measured: [usize; 2]) -> Self {
        let ([users, services], rows) = (measured, &data.rows);
        let cells = users as u64 * services as u64;
        let pairs =
            count_distinct(rows, cells, |row| u64::from(row.user) * services as u64 + u64::from(row.service));
        let (ranges, better) = (ranges(rows), Better::from_name(&data.names.value));
        let range = ranges.iter().flatten().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let [user_attributes, service_attributes] =
            Conventions::attribute_names([&data.users, &data.services]);
        let slices = |timeline: Timeline| {
            timeline.used_slices(rows, &(i64::MIN..=i64::MAX)).into_iter().map(u64::from).sum()
        };
        Self {
            users,
            services,
            time_slices: data.timeline.map_or(0, slices),
            measurements: rows.len() as u64,
            pairs,
            density: pairs as f64 / cells.max(1) as f64,
            min: range.map(|range| range.0),
            max: range.map(|range| range.1),
            unit: data.unit.clone(),
            better,
            pile_up: range
                .filter(|_| better != Some(Better::Higher) && data.max_value.is_none())
                .and_then(|range| pile_up(rows, &ranges, range.1)),
            time: data.timeline.map(|timeline| TimeReport {
                first: timeline.start_of(0).to_string(),
                last: timeline.start_of(timeline.slices - 1).to_string(),
                interval: (timeline.kind == TimeKind::Instant).then(|| describe_length(timeline.step / 1000)),
            }),
            columns: data.names.clone(),
            user_attributes,
            service_attributes,
            ..Self::default()
        }
    }

    /// Such as `0.02 to 19.9 s`.
    pub fn describe_range(&self) -> Option<String> {
        Some(
            format!("{} to {} {}", self.min?, self.max?, self.unit.as_deref().unwrap_or(""))
                .trim_end()
                .to_owned(),
        )
    }

    /// The density as a percentage with three significant digits.
    pub fn describe_density(&self) -> String {
        let decimals = (-self.density.log10().floor()).clamp(0.0, 12.0) as usize;
        format!("{:.decimals$}%", 100.0 * self.density)
    }

    pub fn describe_pile_up(&self) -> Option<Message> {
        let ValuesAtMaximum { from, measurements } = self.pile_up?;
        Some(
            message!["{measurements} values pile up at the maximum"]
                .advise(message!["if they are time-outs, pass ", Parameter::MaxValue.with_number(from)]),
        )
    }

    pub fn one_line(&self) -> Message {
        let named = |column: &str, role: &str| match column.eq_ignore_ascii_case(role) {
            true => format!("{role}s"),
            false => format!("{role}s ({column})"),
        };
        let mut first = format!("read {} measurements of {}", self.measurements, self.columns.value);
        first.extend(self.describe_range().map(|range| format!(" ({range})")));
        first += &format!(
            ": {} {} x {} {}, density {}",
            self.users,
            named(&self.columns.user, "user"),
            self.services,
            named(&self.columns.service, "service"),
            self.describe_density()
        );
        if let Some(time) = &self.time {
            first += &format!(", {} time slices", self.time_slices);
            first.extend(time.interval.as_ref().map(|interval| format!(" of {interval}")));
        }
        let mut parts = vec![first];
        let counts = [(self.failed, "failed"), (self.timed_out, "timed out")];
        parts.extend(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")),
        );
        if self.skipped > 0 {
            let reasons: Vec<_> =
                self.skipped_by_reason.iter().map(|(reason, count)| format!("{reason}: {count}")).collect();
            parts.push(format!("skipped {} ({})", self.skipped, reasons.join(", ")));
        }
        let line = Message::from(parts.join("; ").replace(char::is_control, " "));
        match self.describe_pile_up() {
            Some(remark) => message![line, "; ", remark],
            None => line,
        }
    }
}
