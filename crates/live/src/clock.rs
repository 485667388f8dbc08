//! The one idea of time that every part of the live state uses.

use qoscast_core::{Error, Moment, Observation, Result, TimeKind, TimeRuns, World};
use serde::{Deserialize, Serialize};

const MINUTE: f64 = 60_000.0;
const GAPS_SAMPLED: usize = 200_000;
/// Without any time, the rows of the fit are from 0 and those of updates from this.
const UNDATED_UPDATE: i64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// `None` until a measurement has a time.
    runs: Option<TimeRuns>,
    /// The oldest time and the newest, strays aside.
    first: i64,
    newest: i64,
    /// The median gap between two probes of a pair in the fit, if there was one.
    cadence: Option<f64>,
}

impl Clock {
    pub(crate) fn fit(world: &World, rows: &[Observation]) -> Self {
        let Some(timeline) = world.timeline else { return Self::default() };
        let gaps =
            world.history.pairs().flat_map(|(_, pair)| pair.array_windows().map(|[a, b]| b.time - a.time));
        let mut gaps =
            Vec::from_iter(gaps.filter(|&gap| gap > 0).step_by(rows.len().div_ceil(GAPS_SAMPLED).max(1)));
        let middle = gaps.len() / 2;
        let cadence = (!gaps.is_empty()).then(|| *gaps.select_nth_unstable(middle).1 as f64);
        Self { cadence, ..Self::default() }.with_rows(rows, Some(timeline.kind))
    }

    pub(crate) fn with_rows(&self, rows: &[Observation], kind: Option<TimeKind>) -> Self {
        let Some(mut runs) = self.runs.clone().or_else(|| Some(TimeRuns::new(kind?, &[]))) else {
            return Self { newest: UNDATED_UPDATE, ..self.clone() };
        };
        runs.extend(rows);
        let (first, newest) = runs.range().map_or((self.first, self.newest), |range| range.into_inner());
        Self { runs: Some(runs), first, newest, cadence: self.cadence }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let sound = 0 <= self.first
            && (self.first..=Observation::LATEST_TIME).contains(&self.newest)
            && self.runs.as_ref().is_none_or(TimeRuns::is_valid)
            && (1.0..=Observation::LATEST_TIME as f64).contains(&self.cadence());
        if sound { Ok(()) } else { Err(Error::damaged("its times are not valid")) }
    }

    /// `None` until a measurement has a time.
    pub fn kind(&self) -> Option<TimeKind> {
        self.runs.as_ref().map(|runs| runs.kind)
    }

    pub fn runs(&self) -> Option<&TimeRuns> {
        self.runs.as_ref()
    }

    /// The oldest time, strays aside.
    pub fn first(&self) -> i64 {
        self.first
    }

    /// The newest time, strays aside.
    pub fn newest(&self) -> i64 {
        self.newest
    }

    /// The time of an update's rows that have none.
    pub fn time_of_undated(&self) -> i64 {
        if self.runs.is_some() { self.newest } else { UNDATED_UPDATE }
    }

    /// A time as users know it; `None` for that of undated rows.
    pub fn moment(&self, at: i64) -> Option<Moment> {
        self.kind().filter(|_| at >= self.first || at > UNDATED_UPDATE).map(|kind| Moment { kind, at })
    }

    /// The usual gap between two probes of a pair.
    pub fn cadence(&self) -> f64 {
        self.cadence.unwrap_or(if self.kind() == Some(TimeKind::Instant) { MINUTE } else { 1.0 })
    }

    /// The least time for which evidence of a cause is taken to hold, where probes come `gap` apart.
    pub(crate) fn shortest_incident(&self, gap: i64) -> f64 {
        (gap as f64).max(if self.kind() == Some(TimeKind::Instant) { 10.0 * MINUTE } else { 0.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Fleet;

    fn rows(times: &[i64]) -> Vec<Observation> {
        times.iter().map(|&time| Observation { user: 0, service: 0, time, value: 1.0 }).collect()
    }

    fn fit(times: &[i64]) -> Clock {
        Clock::fit(&Fleet::new(&rows(times)).world(), &rows(times))
    }

    #[test]
    fn the_cadence_is_the_median_gap_of_the_fit() {
        let clock = fit(&[10, 12, 15, 25, 25, 25]).with_rows(&rows(&[30]), None);
        assert_eq!((clock.cadence(), clock.first(), clock.newest()), (3.0, 10, 30));
        assert_eq!((clock.time_of_undated(), clock.shortest_incident(4)), (30, 4.0));
        assert_eq!(clock.runs().and_then(TimeRuns::range), Some(10..=30));
        assert_eq!(fit(&[7]).cadence(), 1.0);
    }

    #[test]
    fn undated_rows_have_no_moment() {
        let undated = Clock::default().with_rows(&rows(&[1]), None);
        assert_eq!((undated.newest(), undated.time_of_undated(), undated.moment(1)), (1, 1, None));
        let dated = undated.with_rows(&rows(&[5000]), Some(TimeKind::Instant));
        assert_eq!([0, 1, 2].map(|at| dated.moment(at).map(|moment| moment.at)), [None, None, Some(2)]);
        assert_eq!((dated.cadence(), dated.shortest_incident(5)), (60_000.0, 600_000.0));
        assert_eq!(fit(&[0, 1]).moment(0), Some(Moment { kind: TimeKind::Slice, at: 0 }));
    }

    #[test]
    fn impossible_times_are_refused() {
        let sound = || fit(&[3, 5]);
        assert!(sound().check().is_ok());
        let unsound = [
            Clock { first: -1, ..sound() },
            Clock { newest: 2, ..sound() },
            Clock { cadence: Some(0.0), ..sound() },
        ];
        assert!(unsound.iter().all(|clock| clock.check().is_err()));
    }
}
