//! The chance that a probe fails: the pair's own record, shrunk toward its service's.

use qoscast_core::{Cell, Error, History, Reader, Result, Row, Sample, Writer};

/// With time, a pair is judged by so many of its latest probes.
const PAIR_MEMORY: usize = 100;
/// Old probes of a service count as at most so many, so that updates can move its rate.
const SERVICE_MEMORY: f32 = 200.0;
/// The service's rate counts as so many probes of a pair, and the overall rate likewise.
const SHRINKAGE: f32 = 3.0;

/// (failed, all) probes.
type Tally = [f32; 2];

fn shrunk([failed, all]: Tally, toward: f32) -> f32 {
    (failed + SHRINKAGE * toward) / (all + SHRINKAGE)
}

fn tally(pair: &[Sample], timed: bool) -> Tally {
    let updated = pair.last().is_some_and(|sample| sample.arrival > 0);
    let recent = if timed || updated { &pair[pair.len().saturating_sub(PAIR_MEMORY)..] } else { pair };
    [recent.iter().filter(|sample| sample.failed()).count() as f32, recent.len() as f32]
}

#[derive(Clone, Debug)]
pub(super) struct Failures {
    services: Vec<Tally>,
    /// The typical service's rate, for services with few probes.
    typical: f32,
    timed: bool,
    seen: bool,
}

impl Failures {
    pub(super) fn new(history: &History, services: usize, timed: bool) -> Self {
        let mut tallies = vec![[0.0; 2]; services];
        let mut seen = false;
        for pair in (0..history.users()).flat_map(|user| history.pairs_of(user)) {
            let ([failed, all], sum) = (tally(pair, timed), &mut tallies[pair[0].service as usize]);
            *sum = [sum[0] + failed, sum[1] + all];
            seen |= pair.iter().any(Sample::failed);
        }
        Self::of(tallies, timed, seen)
    }

    fn of(services: Vec<Tally>, timed: bool, seen: bool) -> Self {
        let rates =
            services.iter().filter(|[_, all]| *all > 0.0).map(|[failed, all]| f64::from(failed / all));
        let typical = qoscast_core::stats::mean_and_deviation(rates).0 as f32;
        Self { services, typical, timed, seen }
    }

    pub(super) fn with_rows(&self, rows: &[Row], services: usize) -> Self {
        let mut tallies = self.services.clone();
        tallies.resize(services, [0.0; 2]);
        for row in rows {
            let [failed, all] = &mut tallies[row.service as usize];
            let kept = (SERVICE_MEMORY / *all).min(1.0);
            (*failed, *all) = (*failed * kept + f32::from(row.failed()), *all * kept + 1.0);
        }
        Self::of(tallies, self.timed, self.seen || rows.iter().any(Row::failed))
    }

    /// Whether any probe ever failed.
    pub(super) fn seen(&self) -> bool {
        self.seen
    }

    pub(super) fn rate(&self, cell: &Cell, pair: &[Sample]) -> f32 {
        if !self.seen {
            return 0.0;
        }
        let service = self.services.get(cell.service as usize).copied().unwrap_or_default();
        let until = pair.partition_point(|sample| sample.time <= cell.time);
        let pair = &pair[..until.max(PAIR_MEMORY).min(pair.len())];
        shrunk(tally(pair, self.timed), shrunk(service, self.typical))
    }

    pub(super) fn save(&self, out: &mut Writer) {
        out.put("services", self.services.as_flattened());
        out.put_json("seen", &self.seen);
    }

    pub(super) fn load(saved: &Reader, timed: bool) -> Result<Self> {
        let services: Vec<Tally> = saved.get::<f32>("services")?.as_chunks().0.to_vec();
        if !services.iter().all(|&[failed, all]| all.is_finite() && (0.0..=all).contains(&failed)) {
            return Err(Error::damaged("its failure counts are not valid"));
        }
        Ok(Self::of(services, timed, saved.get_json("seen")?))
    }
}
