//! The fitted model. An answer is the members' histogram, calibrated, and moved by what else is known.

use std::sync::Arc;

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{
    Distribution, Error, Forecaster, IsOrdinary, Query, Reader, Result, Run, Side, World, Writer,
};

use crate::bins::Bins;
use crate::calibration::Calibration;
use crate::ensemble::Ensemble;
use crate::learn::relearn;
use crate::mesh::{self, Mesh};
use crate::process::Process;
use crate::reverse::Reverse;

/// The better an entity was known, the more its measured pairs must grow to tell anything new.
fn is_worth_relearning(then: u32, now: u32) -> bool {
    now > then && f64::from(now) >= f64::from(then) * if then < 64 { 1.1 } else { 1.5 }
}

#[derive(Clone)]
pub struct Fitted {
    pub(crate) bins: Bins,
    pub(crate) ensemble: Ensemble,
    calibration: Calibration,
    /// With its weight beside the networks.
    process: Option<(Arc<Process>, f32)>,
    reverse: Option<Reverse>,
    /// Per side, how many measured pairs each entity had when it was last learnt.
    learnt_from: Arc<[Vec<u32>; 2]>,
}

pub(crate) fn pair_counts(world: &World, side: Side) -> impl Iterator<Item = u32> {
    (0..world.features[side as usize].len() as u32).map(move |entity| world.history.pair_count(side, entity))
}

impl Fitted {
    pub(crate) fn new(
        world: &World,
        bins: Bins,
        ensemble: Ensemble,
        calibration: Calibration,
        process: Option<(Arc<Process>, f32)>,
        mesh: Option<Mesh>,
    ) -> Self {
        let learnt_from = Arc::new(Side::BOTH.map(|side| pair_counts(world, side).collect()));
        let fitted = Self { bins, ensemble, calibration, process, reverse: None, learnt_from };
        let reverse = mesh.map(|Mesh { two_way, .. }| {
            let (queries, mut expected) = (Vec::from_iter(two_way.iter().map(|pair| pair.query)), Vec::new());
            fitted.forecast(world, &queries, &mut |answer| expected.push(fitted.bins.log(answer.median())));
            Reverse::fit(&two_way, &expected)
        });
        Self { reverse, ..fitted }
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (bins, calibration, reverse, weight): (Bins, Calibration, Option<Reverse>, Option<f32>) =
            saved.get_json("answer")?;
        let ensemble = Ensemble::load(saved, world)?;
        if !bins.is_valid() || bins.len() != ensemble.layout.bins {
            return Err(Error::damaged("its bins are not valid"));
        }
        let weighs = weight.is_none_or(|weight| (0.0..=1.0).contains(&weight));
        if !(calibration.is_valid() && weighs && reverse.as_ref().is_none_or(Reverse::is_valid)) {
            return Err(Error::damaged("its calibration is not valid"));
        }
        let process = weight.map(|_| Process::load(saved, &ensemble.layout, world).map(Arc::new));
        let process = process.transpose()?.zip(weight);
        let learnt_from = Arc::new([saved.get("user_pairs")?, saved.get("service_pairs")?]);
        Ok(Self { bins, ensemble, calibration, process, reverse, learnt_from })
    }

    fn learnt_from(&self, side: Side, entity: u32) -> u32 {
        self.learnt_from[side as usize].get(entity as usize).copied().unwrap_or(0)
    }

    /// The logarithm of the process's median, and its weight.
    fn process_median(&self, world: &World, query: &Query) -> Option<(f32, f32)> {
        let (process, weight) = self.process.as_ref()?;
        Some((
            process.predict(&self.ensemble.layout, world, query)?,
            weight * process.freshness(world, query),
        ))
    }

    /// Per side, whether each entity is to be learnt again. They are noted as learnt.
    fn choose_to_relearn(&mut self, world: &World) -> [Vec<bool>; 2] {
        let mut chosen = world.features.map(|side| vec![false; side.len()]);
        for side in Side::BOTH {
            for (entity, now) in (0..).zip(pair_counts(world, side)) {
                if !is_worth_relearning(self.learnt_from(side, entity), now) {
                    continue;
                }
                // A machine has one vector, which is learnt from both its sides.
                let other = mesh::counterpart(world, side, entity).filter(|_| self.ensemble.layout.mesh);
                for (side, entity) in
                    [(side, entity)].into_iter().chain(other.map(|other| (side.other(), other)))
                {
                    let counts = &mut Arc::make_mut(&mut self.learnt_from)[side as usize];
                    counts.resize(counts.len().max(entity as usize + 1), 0);
                    counts[entity as usize] = world.history.pair_count(side, entity);
                    chosen[side as usize][entity as usize] = true;
                }
            }
        }
        chosen
    }
}

impl Forecaster for Fitted {
    fn forecast(&self, world: &World, queries: &[Query], answer: &mut dyn FnMut(&Distribution)) {
        // Time makes no difference here, so a run of queries about one pair is answered once.
        let runs = || queries.chunk_by(|a, b| (a.user, a.service) == (b.user, b.service));
        let histograms = self.ensemble.histograms(world, &Vec::from_iter(runs().map(|run| run[0])));
        let mut distribution = Distribution::default();
        for (index, run) in runs().enumerate() {
            let query = &run[0];
            let is_new = |&side: &Side| !self.ensemble.has_learnt(world, side, query.entity(side));
            let newcomer = [Side::Service, Side::User].into_iter().find(is_new);
            self.calibration.apply(newcomer, &self.bins, histograms.cumulative(index), &mut distribution);
            if let Some((log, weight)) = self.process_median(world, query) {
                self.bins.move_median(&mut distribution, log, weight);
            }
            // A pair's own samples say more than its reverse, and the caller mixes them in.
            if let Some(reverse) = &self.reverse
                && world.history.of_pair(query.user, query.service).is_empty()
            {
                reverse.condition(&mut distribution, mesh::reverse(world, query), &self.bins);
            }
            run.iter().for_each(|_| answer(&distribution));
        }
    }

    fn epistemic_widths(&self, world: &World, queries: &[Query]) -> Option<Vec<f32>> {
        let members = self.ensemble.histograms_by_member(world, queries);
        if members.len() < 2 {
            return None;
        }
        let mut distribution = Distribution::default();
        let doubt = |(index, query): (usize, &Query)| {
            let (mut medians, mut spread) = (Vec::with_capacity(members.len() + 1), 0.0);
            for member in &members {
                member.distribution(index, &self.bins, &mut distribution);
                medians.push(distribution.median());
                spread += distribution.spread() / members.len() as f32;
            }
            medians.extend(self.process_median(world, query).map(|(log, _)| self.bins.value(log)));
            let (_, disagreement) = mean_and_deviation(medians.into_iter().map(f64::from));
            // Like a standard error: what is noise averages out over the pairs of both ends.
            let unknown = |side| 1.0 / (1.0 + world.history.pair_count(side, query.entity(side)) as f32);
            spread.hypot(2.0 * disagreement as f32) * (unknown(Side::User) + unknown(Side::Service)).sqrt()
        };
        Some(queries.iter().enumerate().map(doubt).collect())
    }

    fn update(&self, world: &World, is_ordinary: IsOrdinary, run: &Run) -> Result<Box<dyn Forecaster>> {
        let mut next = self.clone();
        next.ensemble.layout.tables.iter_mut().for_each(|table| table.extend(world));
        let chosen = next.choose_to_relearn(world);
        next.ensemble = relearn(&next, world, &chosen, is_ordinary, run)?;
        Ok(Box::new(next))
    }

    fn save(&self, out: &mut Writer) {
        let weight = self.process.as_ref().map(|(_, weight)| weight);
        out.put_json("answer", &(&self.bins, &self.calibration, &self.reverse, weight));
        out.put("user_pairs", &self.learnt_from[0]);
        out.put("service_pairs", &self.learnt_from[1]);
        self.ensemble.save(out);
        self.process.iter().for_each(|(process, _)| process.save(out));
    }
}
