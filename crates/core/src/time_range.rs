//! The range of a log's times, without the strays that a wrong clock leaves.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Moment, Observation, TimeKind};

const HOUR: i64 = 3_600_000;
/// Times are apart from the log beyond a gap of so many times its length.
const GAP_PER_SPAN: i64 = 4;
/// Past such a gap so few rows are strays. More of them are a new start, unless the gap is absurd.
const FEW_ROWS: u64 = 2;

/// A log's times as runs without a long gap. It is the same in whatever order they are added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeRuns {
    pub kind: TimeKind,
    /// By its first time, each run's last time and number of rows.
    runs: BTreeMap<i64, (i64, u64)>,
}

/// The first time, the last and the count of groups of rows that lie within `reach`, in order.
fn short_runs(rows: &[Observation], reach: i64) -> Vec<(i64, i64, u64)> {
    const EMPTY: (i64, i64, u64) = (i64::MAX, i64::MIN, 0);
    let add = |run: (i64, i64, u64), time: i64| (run.0.min(time), run.1.max(time), run.2 + 1);
    let times = rows.iter().map(|row| row.time);
    let all @ (first, last, _) = times.clone().fold(EMPTY, add);
    let bucket = |time: i64| (time.abs_diff(first) >> reach.ilog2()) as usize;
    match bucket(last) {
        0 => vec![all],
        highest if highest < rows.len() => {
            let mut runs = vec![EMPTY; highest + 1];
            times.for_each(|time| runs[bucket(time)] = add(runs[bucket(time)], time));
            runs.retain(|run| run.2 > 0);
            runs
        }
        _ => {
            let mut runs = Vec::from_iter(times.map(|time| (time, time, 1)));
            runs.sort_unstable();
            runs
        }
    }
}

impl TimeRuns {
    pub fn new(kind: TimeKind, rows: &[Observation]) -> Self {
        let mut all = Self { kind, runs: BTreeMap::new() };
        all.extend(rows);
        all
    }

    pub fn is_valid(&self) -> bool {
        self.runs.iter().all(|(&first, &(last, count))| {
            [0, first, last, Observation::LATEST_TIME].is_sorted() && count > 0
        })
    }

    /// The shortest gap that can set a stray apart, and one that no real log has.
    fn gaps(&self) -> (i64, i64) {
        match self.kind {
            TimeKind::Instant => (6 * HOUR, 10 * 365 * 24 * HOUR),
            TimeKind::Slice => (100, 1_000_000),
        }
    }

    pub fn extend(&mut self, rows: &[Observation]) {
        let reach = self.gaps().0;
        let runs_of = |rows: &[Observation]| {
            let mut runs = short_runs(rows, reach);
            runs.dedup_by(|next, run| {
                let joins = next.0 <= run.1 + reach;
                *run = if joins { (run.0, run.1.max(next.1), run.2 + next.2) } else { *run };
                joins
            });
            runs
        };
        let parts: Vec<_> = rows.par_chunks(1 << 16).map(runs_of).collect();
        for (mut first, mut last, mut count) in parts.into_iter().flatten() {
            while let Some((&start, &(end, more))) = self
                .runs
                .range(..=last + reach)
                .next_back()
                .filter(|(_, run)| run.0.saturating_add(reach) >= first)
            {
                self.runs.remove(&start);
                (first, last, count) = (first.min(start), last.max(end), count.saturating_add(more));
            }
            self.runs.insert(first, (last, count));
        }
    }

    /// From the first time to the last, strays aside; `None` without any.
    pub fn range(&self) -> Option<RangeInclusive<i64>> {
        let runs = Vec::from_iter(self.runs.iter().map(|(&first, &(last, count))| (first, last, count)));
        let mut before = vec![0_u64];
        runs.iter().for_each(|run| before.push(before[before.len() - 1].saturating_add(run.2)));
        let total = before.last().copied().filter(|&total| total > 0)?;
        let holding = |row: u64| before.partition_point(|&count| count <= row) - 1;
        let (mut low, mut high) = (holding(total / 3), holding(total - 1 - total / 3));
        let tomorrow = (self.kind == TimeKind::Instant).then(|| Moment::now().at + 24 * HOUR);
        loop {
            let span = runs[high].1.saturating_sub(runs[low].0);
            let belongs = |end: i64, start: i64, beyond: u64| {
                let (gap, few) = (start.saturating_sub(end), beyond <= FEW_ROWS && 20 * beyond <= total);
                let yet_to_come = tomorrow.is_some_and(|tomorrow| end <= tomorrow && tomorrow < start);
                !(yet_to_come || gap / GAP_PER_SPAN > span && (few || gap > self.gaps().1))
            };
            if high + 1 < runs.len() && belongs(runs[high].1, runs[high + 1].0, total - before[high + 1]) {
                high += 1;
            } else if low > 0 && belongs(runs[low - 1].1, runs[low].0, before[low]) {
                low -= 1;
            } else {
                return Some(runs[low].0..=runs[high].1);
            }
        }
    }

    /// What users are told of the strays among `rows`, if there are any.
    pub fn describe_strays(&self, rows: &[Observation]) -> Option<String> {
        let range = self.range().filter(|_| self.runs.len() > 1)?;
        let mut strays = rows.iter().map(|row| row.time).filter(|time| !range.contains(time));
        let [stray, first, last] =
            [strays.next()?, *range.start(), *range.end()].map(|at| Moment { kind: self.kind, at });
        Some(format!(
            "{} measurements, such as one of {stray}, lie far from the others ({first} to {last}); \
             they are kept, but do not set the present; check the clock that dated them",
            1 + strays.count()
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const START: i64 = 1_700_000_000_000;
    const YEAR: i64 = 365 * 24 * HOUR;

    fn rows(times: impl IntoIterator<Item = i64>) -> Vec<Observation> {
        times.into_iter().map(|time| Observation { user: 0, service: 0, time, value: 1.0 }).collect()
    }

    #[test]
    fn strays_are_left_out_and_a_new_start_is_not() {
        let end = START + 99 * 60_000;
        let last = |more: &[i64]| {
            let times = (0..100).map(|minute| START + minute * 60_000).chain(more.iter().copied());
            let range = TimeRuns::new(TimeKind::Instant, &rows(times)).range().unwrap();
            assert_eq!(*range.start(), START);
            *range.end()
        };
        assert_eq!(last(&[0, 1, 2, 3, START + 75 * YEAR]), end);
        assert_eq!(last(&[START + YEAR]), end);
        assert_eq!(last(&[START + 75 * YEAR; 20]), end);
        assert_eq!(last(&[START + YEAR; 3]), START + YEAR);
        assert_eq!(last(&[end + 5 * HOUR]), end + 5 * HOUR);
    }

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_order_of_the_rows_does_not_matter(mut times in prop::collection::vec(0..5000_i64, 1..60)) {
            let mut one_by_one = TimeRuns::new(TimeKind::Slice, &[]);
            times.iter().for_each(|&time| one_by_one.extend(&rows([time])));
            times.sort_unstable();
            prop_assert_eq!(one_by_one, TimeRuns::new(TimeKind::Slice, &rows(times)));
        }
    }
}
