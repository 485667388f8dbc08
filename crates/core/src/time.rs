use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Observation, Parameter, Result, TimeRuns, message};

const DAY: i64 = 86_400;
/// The default lengths of a slice in seconds. Each divides the next.
const LADDER: [i64; 12] =
    [60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, DAY, 7 * DAY, 28 * DAY, 364 * DAY];
const MOST_DEFAULT_SLICES: i64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeKind {
    /// The data numbers its own slices.
    Slice,
    /// Milliseconds since 1970 in UTC.
    Instant,
}

/// A time as a file or a request gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub kind: TimeKind,
    pub at: i64,
}

impl Moment {
    /// The clock's time.
    pub fn now() -> Self {
        Self { kind: TimeKind::Instant, at: jiff::Timestamp::now().as_millisecond() }
    }

    /// The time, for a model whose times are of this `kind`.
    pub fn of_kind(self, kind: TimeKind) -> Result<i64> {
        let wanted = match kind {
            _ if kind == self.kind => return Ok(self.at),
            TimeKind::Slice => "slice numbers",
            TimeKind::Instant => "dates or Unix times",
        };
        Err(Error::data(format!(
            "the time {self} does not fit the model, whose times are {wanted}; give {wanted}"
        )))
    }
}

impl std::fmt::Display for Moment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.kind, jiff::Timestamp::from_millisecond(self.at)) {
            (TimeKind::Instant, Ok(instant)) => instant.fmt(f),
            _ => self.at.fmt(f),
        }
    }
}

/// How time is cut into slices `0..slices`, for the models and the splits that need them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    pub kind: TimeKind,
    /// The start of slice 0. It is a multiple of `step`, so that files cut alike line up.
    pub origin: i64,
    /// The length of a slice: milliseconds for instants, otherwise 1.
    pub step: i64,
    pub slices: u32,
}

impl Timeline {
    pub const MAX_SLICES: u32 = 10_000_000;

    /// The slices of length `step` that hold `first..=last`.
    pub fn covering(kind: TimeKind, first: i64, last: i64, step: i64) -> Result<Self> {
        let step = step.max(1);
        let slices = i128::from(last.div_euclid(step)) - i128::from(first.div_euclid(step)) + 1;
        if slices > i128::from(Self::MAX_SLICES) {
            let [first, last] = [first, last].map(|at| Moment { kind, at });
            return Err(Error::limit(format!(
                "the times from {first} to {last} make {slices} slices, more than the limit of {}",
                Self::MAX_SLICES
            ))
            .advise("check for a stray time")
            .advise(message!["use a longer ", Parameter::Interval]));
        }
        Ok(Self {
            kind,
            origin: first.div_euclid(step).saturating_mul(step),
            step,
            slices: slices.max(1) as u32,
        })
    }

    /// The slices that hold `rows`, strays aside. `step` is the length of one, for instants.
    pub fn of(runs: &TimeRuns, rows: &[Observation], step: Option<i64>) -> Result<Self> {
        let range = runs.range().unwrap_or(0..=0);
        let step = match runs.kind {
            TimeKind::Slice => 1,
            TimeKind::Instant => step.unwrap_or_else(|| default_step(rows, &range)),
        };
        Self::covering(runs.kind, *range.start(), *range.end(), step)
    }

    pub fn is_valid(&self) -> bool {
        self.step >= 1 && (1..=Self::MAX_SLICES).contains(&self.slices)
    }

    /// Slices numbered from 0.
    pub fn numbered(slices: u32) -> Self {
        Self { kind: TimeKind::Slice, origin: 0, step: 1, slices }
    }

    pub fn start_of(&self, slice: u32) -> Moment {
        Moment { kind: self.kind, at: self.origin.saturating_add(self.step.saturating_mul(slice.into())) }
    }

    /// The slice that holds `time`, or else the nearer end.
    #[inline]
    pub fn slice_of(&self, time: i64) -> u32 {
        let since = time.saturating_sub(self.origin);
        (if self.step == 1 { since } else { since / self.step }).clamp(0, i64::from(self.slices) - 1) as u32
    }

    /// Whether each slice holds any of the rows whose times are in `range`.
    pub fn used_slices(&self, rows: &[Observation], range: &RangeInclusive<i64>) -> Vec<bool> {
        let used = Vec::from_iter((0..self.slices).map(|_| AtomicBool::new(false)));
        rows.par_chunks(1 << 10).with_min_len(64).for_each(|rows| {
            // Most logs are in the order of time, so the slice of the first row is that of its neighbours.
            let (mut start, mut length) = (0, 0);
            for time in rows.iter().map(|row| row.time) {
                if time.wrapping_sub(start) as u64 >= length && range.contains(&time) {
                    let slice = self.slice_of(time);
                    if !used[slice as usize].load(Relaxed) {
                        used[slice as usize].store(true, Relaxed);
                    }
                    if length == 0 {
                        (start, length) = (self.start_of(slice).at, self.step as u64);
                    }
                }
            }
        });
        used.into_iter().map(AtomicBool::into_inner).collect()
    }
}

/// The shortest length that makes few enough slices, made longer while that merges hardly any:
/// hourly probes get an hour, not four quarters of which three are empty.
fn default_step(rows: &[Observation], range: &RangeInclusive<i64>) -> i64 {
    let (first, last) = (*range.start(), *range.end());
    let steps = LADDER.into_iter().map(|seconds| 1000 * seconds);
    let mut steps = steps.skip_while(|step| last / step - first / step >= MOST_DEFAULT_SLICES);
    let Some(shortest) = steps.next() else { return 1000 * LADDER[LADDER.len() - 1] };
    let (origin, slices) = (first / shortest * shortest, (last / shortest - first / shortest + 1) as u32);
    let used = Timeline { kind: TimeKind::Instant, origin, step: shortest, slices }.used_slices(rows, range);
    let count = |step: i64| {
        let starts =
            (first / shortest..).zip(&used).filter(|&(_, &used)| used).map(|(slice, _)| slice * shortest);
        let mut slices: Vec<i64> = starts.map(|start| start / step).collect();
        slices.dedup();
        slices.len()
    };
    let most = count(shortest);
    steps.take_while(|&step| most > 1 && 10 * count(step) > 9 * most).last().unwrap_or(shortest)
}
