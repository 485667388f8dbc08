//! The fitted model. An answer is the members' histogram, calibrated, mixed with the pair's own
//! measurements, and moved to the level at which its user and service now run.

mod blend;
mod calibration;
mod drift;

use std::sync::Arc;

use qoscast_core::{
    Cell, Distribution, Error, Forecaster, Reader, Result, Row, Run, Sample, Side, World, Writer,
};
use rayon::prelude::*;

use super::bins::Bins;
use super::ensemble::{Ensemble, Histograms};
use super::layout::Question;
use super::learn::relearn;
use super::recent;
use blend::Blend;
use calibration::{Calibration, Ground};
use drift::{Drift, Surprise};

/// From so many measurements on, a run of surprises is a change and not just news.
const ESTABLISHED: u32 = 5;
const BATCH: usize = 256;

/// The better an entity was known, the more its measurements must grow to tell anything new.
fn is_worth_relearning(then: u32, now: u32) -> bool {
    f64::from(now) >= f64::from(then) * if then < 64 { 1.1 } else { 1.5 }
}

/// A held-out question with its answer.
pub(super) struct Check {
    pub question: Question,
    /// The side that training has not seen.
    pub newcomer: Option<Side>,
    /// Whether the pair's other measurements may be used.
    pub sees_pair: bool,
    pub truth: f32,
}

#[derive(Clone)]
pub struct Fitted {
    pub(super) bins: Bins,
    pub(super) ensemble: Ensemble,
    calibration: Calibration,
    /// For a time within the fit, and for a forecast.
    blends: [Blend; 2],
    pub(super) drift: Drift,
    /// Per side, how many measurements each entity had when it was last learnt.
    learnt_from: Arc<[Vec<u32>; 2]>,
}

impl Fitted {
    /// `histograms` answer `checks`.
    pub(super) fn new(
        world: &World,
        bins: Bins,
        ensemble: Ensemble,
        checks: &[Check],
        histograms: Option<Histograms>,
    ) -> Self {
        let counts = |side: Side| {
            (0..world.features[side as usize].len() as u32).map(|e| world.history.count(side, e)).collect()
        };
        let mut model = Self {
            bins,
            ensemble,
            calibration: Calibration::default(),
            blends: [Blend::default(); 2],
            drift: Drift::default(),
            learnt_from: Arc::new(Side::BOTH.map(counts)),
        };
        if let Some(histograms) = histograms {
            model.calibrate(world, checks, &histograms);
        }
        model
    }

    fn calibrate(&mut self, world: &World, checks: &[Check], histograms: &Histograms) {
        let ground = |check: &Check| {
            let pair = world.history.of_pair(check.question.cell.user, check.question.cell.service);
            let record =
                check.sees_pair && self.describe(pair, &check.question, &mut [0.0; recent::FEATURES]);
            Ground::of(check.newcomer, check.question.forecast, record)
        };
        let grounds: Vec<Ground> = checks.iter().map(ground).collect();
        let distribution = |calibration: &Calibration, index: usize| {
            let mut out = Distribution::default();
            calibration.apply(grounds[index], &self.bins, histograms.cumulative(index), &mut out);
            out
        };
        let raw = (0..checks.len())
            .map(|index| (grounds[index], &checks[index], distribution(&self.calibration, index)));
        let calibration = Calibration::fit(raw);
        for (blend, wanted) in self.blends.iter_mut().zip([Ground::Recorded, Ground::RecordedForecast]) {
            let picked = (0..checks.len()).filter(|&index| grounds[index] == wanted);
            let cases: Vec<_> =
                picked.map(|index| (&checks[index], distribution(&calibration, index))).collect();
            *blend = Blend::fit(world.history, &cases);
        }
        self.calibration = calibration;
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (bins, calibration, blends): (Bins, Calibration, [Blend; 2]) = saved.get_json("answer")?;
        let ensemble = Ensemble::load(saved, world)?;
        if !bins.is_valid() || bins.len() != ensemble.layout.bins {
            return Err(Error::damaged("its bins are not valid"));
        }
        if !calibration.is_valid() || !blends.iter().all(Blend::is_valid) {
            return Err(Error::damaged("its calibration is not valid"));
        }
        let learnt_from = Arc::new([saved.get("user_counts")?, saved.get("service_counts")?]);
        Ok(Self {
            bins,
            ensemble,
            calibration,
            blends,
            drift: Drift::load(&saved.scope("drift"))?,
            learnt_from,
        })
    }

    /// Any time after the fit's last slice is a forecast from the latest slice known by then.
    fn question(&self, world: &World, cell: Cell) -> Question {
        let forecast = self.ensemble.layout.last_slice.is_some_and(|last| cell.time > last);
        Question { cell: Cell { time: cell.time.min(world.slices.max(1) - 1), ..cell }, forecast }
    }

    /// Fills the inputs that tell of the question's pair, and says whether it has a record.
    pub(super) fn describe(&self, pair: &[Sample], question: &Question, out: &mut [f32]) -> bool {
        let (layout, value_of) =
            (&self.ensemble.layout, |sample: &Sample| self.drift.original(question.cell.user, sample));
        layout.is_timed() && recent::describe(pair, question, layout.nearest, value_of, &self.bins, out)
    }

    fn learnt_from(&self, side: Side, entity: u32) -> u32 {
        self.learnt_from[side as usize].get(entity as usize).copied().unwrap_or(0)
    }

    /// Answers at the level of the fit; with `own`, mixed with each pair's own measurements.
    fn at_original_level(
        &self,
        world: &World,
        cells: &[Cell],
        own: bool,
        mut answer: impl FnMut(&Cell, &mut Distribution),
    ) {
        let questions: Vec<Question> = cells.iter().map(|&cell| self.question(world, cell)).collect();
        let pairs: Vec<&[Sample]> =
            cells.iter().map(|cell| world.history.of_pair(cell.user, cell.service)).collect();
        let mut records = vec![false; cells.len()];
        let histograms = self.ensemble.histograms(world, cells, |index, out| {
            records[index] = self.describe(pairs[index], &questions[index], out);
        });
        let (mut calibrated, mut mixed, mut samples) =
            (Distribution::default(), Distribution::default(), Vec::new());
        for (index, (cell, question)) in cells.iter().zip(&questions).enumerate() {
            let newcomer = [Side::Service, Side::User]
                .into_iter()
                .find(|&side| self.learnt_from(side, cell.entity(side)) == 0);
            let ground = Ground::of(newcomer, question.forecast, records[index]);
            self.calibration.apply(ground, &self.bins, histograms.cumulative(index), &mut calibrated);
            let pair = if own { pairs[index] } else { &[] };
            let blend = self.blends[usize::from(question.forecast)];
            // A question about a slice of the data also sees what was measured in that slice.
            let same_slice = cell.time < world.slices.max(1) || !self.ensemble.layout.is_timed();
            blend.weigh(
                pair,
                question,
                same_slice,
                |sample| self.drift.original(cell.user, sample),
                &mut samples,
            );
            if samples.is_empty() {
                answer(cell, &mut calibrated);
            } else {
                mixed.set_mixture(&calibrated, 1.0, &samples);
                answer(cell, &mut mixed);
            }
        }
    }

    /// How far each of `rows`, which come with their arrival numbers, is from its prediction.
    fn surprises(&self, world: &World, rows: &[(u32, Row)], own: bool, run: &Run) -> Result<Vec<Surprise>> {
        let parts = rows.par_chunks(BATCH).map(|rows| {
            let cells: Vec<Cell> = rows.iter().map(|(_, row)| row.cell()).collect();
            let mut surprises = Vec::with_capacity(rows.len());
            self.at_original_level(world, &cells, own, |_, expected| {
                let (arrival, row) = rows[surprises.len()];
                surprises.push(Surprise::new(&row, arrival, expected, &self.bins));
            });
            run.check().map(|()| surprises)
        });
        Ok(parts.collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Forecaster for Fitted {
    fn forecast(&self, world: &World, cells: &[Cell], answer: &mut dyn FnMut(&Distribution)) {
        self.at_original_level(world, cells, true, |cell, distribution| {
            let level = self.drift.level_at(cell);
            if level != 1.0 {
                distribution.knots.iter_mut().for_each(|(value, _)| *value *= level);
            }
            answer(distribution);
        });
    }

    fn update(&self, before: &World, after: &World, rows: &[Row], run: &Run) -> Result<Box<dyn Forecaster>> {
        let arrivals = (1..).map(|count| before.history.arrivals().saturating_add(count));
        let rows = arrivals.zip(rows.iter().copied()).filter(|(_, row)| !row.failed());
        let (usual, novel): (Vec<_>, Vec<_>) = rows.partition(|(_, row): &(u32, Row)| {
            Side::BOTH.into_iter().all(|side| self.learnt_from(side, row.entity(side)) >= ESTABLISHED)
        });
        // Whole numbers would not stay whole under a factor.
        let watches = !self.bins.is_discrete() || self.bins.len() == 1;
        let mut next = self.clone();
        if watches {
            next.drift.watch(&self.surprises(before, &usual, true, run)?, |_, _| true);
        }

        let mut chosen = Side::BOTH.map(|side| vec![false; after.features[side as usize].len()]);
        for (side, (_, row)) in
            Side::BOTH.into_iter().flat_map(|side| usual.iter().chain(&novel).map(move |row| (side, row)))
        {
            let (entity, now) = (row.entity(side), after.history.count(side, row.entity(side)));
            if is_worth_relearning(self.learnt_from(side, entity), now) {
                chosen[side as usize][entity as usize] = true;
                let counts = &mut Arc::make_mut(&mut next.learnt_from)[side as usize];
                counts.resize(counts.len().max(chosen[side as usize].len()), 0);
                counts[entity as usize] = now;
            }
        }
        next.ensemble = relearn(&next, after, &chosen, run)?;
        // What a newcomer's vector could not explain, such as values past the last bin, its level can.
        if watches {
            let surprises = next.surprises(after, &novel, false, run)?;
            next.drift.watch(&surprises, |side, entity| self.learnt_from(side, entity) < ESTABLISHED);
        }
        Ok(Box::new(next))
    }

    fn save(&self, out: &mut Writer) {
        out.put_json("answer", &(&self.bins, &self.calibration, self.blends));
        out.put("user_counts", &self.learnt_from[0]);
        out.put("service_counts", &self.learnt_from[1]);
        self.ensemble.save(out);
        self.drift.save(&mut out.scope("drift"));
    }
}
