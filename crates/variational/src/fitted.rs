//! The fitted model. An answer is the members' histogram, calibrated.

use std::sync::Arc;

use qoscast_core::{
    Distribution, Error, Forecaster, IsOrdinary, Query, Reader, Result, Run, Side, World, Writer,
};

use crate::bins::Bins;
use crate::calibration::{Calibration, Check};
use crate::ensemble::{Ensemble, Histograms};
use crate::learn::relearn;

/// The better an entity was known, the more its measured pairs must grow to tell anything new.
fn is_worth_relearning(then: u32, now: u32) -> bool {
    now > then && f64::from(now) >= f64::from(then) * if then < 64 { 1.1 } else { 1.5 }
}

#[derive(Clone)]
pub struct Fitted {
    pub(crate) bins: Bins,
    pub(crate) ensemble: Ensemble,
    calibration: Calibration,
    /// Per side, how many measured pairs each entity had when it was last learnt.
    learnt_from: Arc<[Vec<u32>; 2]>,
}

fn pair_counts(world: &World, side: Side) -> impl Iterator<Item = u32> {
    (0..world.features[side as usize].len() as u32).map(move |entity| world.history.pair_count(side, entity))
}

impl Fitted {
    /// `histograms` answer `checks`.
    pub(crate) fn new(
        world: &World,
        bins: Bins,
        ensemble: Ensemble,
        checks: &[Check],
        histograms: Option<Histograms>,
    ) -> Self {
        let calibration = histograms.map_or_else(Calibration::default, |histograms| {
            Calibration::fit(checks.iter().enumerate().map(|(index, check)| {
                let mut raw = Distribution::default();
                Calibration::default().apply(None, &bins, histograms.cumulative(index), &mut raw);
                (check, raw)
            }))
        });
        let learnt_from = Arc::new(Side::BOTH.map(|side| pair_counts(world, side).collect()));
        Self { bins, ensemble, calibration, learnt_from }
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (bins, calibration): (Bins, Calibration) = saved.get_json("answer")?;
        let ensemble = Ensemble::load(saved, world)?;
        if !bins.is_valid() || bins.len() != ensemble.layout.bins {
            return Err(Error::damaged("its bins are not valid"));
        }
        if !calibration.is_valid() {
            return Err(Error::damaged("its calibration is not valid"));
        }
        let learnt_from = Arc::new([saved.get("user_pairs")?, saved.get("service_pairs")?]);
        Ok(Self { bins, ensemble, calibration, learnt_from })
    }

    fn learnt_from(&self, side: Side, entity: u32) -> u32 {
        self.learnt_from[side as usize].get(entity as usize).copied().unwrap_or(0)
    }
}

impl Forecaster for Fitted {
    fn forecast(&self, world: &World, queries: &[Query], answer: &mut dyn FnMut(&Distribution)) {
        // Time makes no difference here, so a run of queries about one pair is answered once.
        let runs = || queries.chunk_by(|a, b| (a.user, a.service) == (b.user, b.service));
        let histograms = self.ensemble.histograms(world, &Vec::from_iter(runs().map(|run| run[0])));
        let mut calibrated = Distribution::default();
        for (index, run) in runs().enumerate() {
            let is_new = |&side: &Side| self.learnt_from(side, run[0].entity(side)) == 0;
            let newcomer = [Side::Service, Side::User].into_iter().find(is_new);
            self.calibration.apply(newcomer, &self.bins, histograms.cumulative(index), &mut calibrated);
            run.iter().for_each(|_| answer(&calibrated));
        }
    }

    fn update(&self, world: &World, is_ordinary: IsOrdinary, run: &Run) -> Result<Box<dyn Forecaster>> {
        let mut next = self.clone();
        let chosen = Side::BOTH.map(|side| {
            let choose = |(entity, now): (usize, u32)| {
                let chosen = is_worth_relearning(self.learnt_from(side, entity as u32), now);
                if chosen {
                    let counts = &mut Arc::make_mut(&mut next.learnt_from)[side as usize];
                    counts.resize(counts.len().max(entity + 1), 0);
                    counts[entity] = now;
                }
                chosen
            };
            pair_counts(world, side).enumerate().map(choose).collect()
        });
        next.ensemble = relearn(&next, world, &chosen, is_ordinary, run)?;
        Ok(Box::new(next))
    }

    fn save(&self, out: &mut Writer) {
        out.put_json("answer", &(&self.bins, &self.calibration));
        out.put("user_pairs", &self.learnt_from[0]);
        out.put("service_pairs", &self.learnt_from[1]);
        self.ensemble.save(out);
    }
}
