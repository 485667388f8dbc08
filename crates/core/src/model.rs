//! What a model implements.
//!
//! A point model implements [`Estimator`] and [`Predictor`]. The library adds ids, scaling, the
//! answer for unknown ids, clipping, intervals and the file around it. A model with a
//! distribution of its own implements [`Forecaster`].

use rayon::prelude::*;

use crate::{
    Cell, Distribution, Error, Features, History, Query, Reader, Result, Row, Run, Sample, Settings, Side,
    Timeline, Writer,
};

/// The size of the index spaces. Some users, services and slices may have no training row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    pub users: usize,
    pub services: usize,
    /// At least 1.
    pub slices: usize,
}

impl Shape {
    pub fn count(&self, side: Side) -> usize {
        match side {
            Side::User => self.users,
            Side::Service => self.services,
        }
    }
}

/// How a point model wants repeated measurements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// One row per pair, its median over repeats and time. Every `time` is 0.
    Pairs,
    /// One row per pair and slice, its median over repeats.
    Cells,
    /// Every measurement, with its slice.
    Rows,
}

/// All that a point model may learn from.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    /// Sorted by user, service and time; never empty. The values are finite, not negative, not
    /// all equal, and divided by `scale`.
    pub rows: &'a [Row],
    /// Rows held out of `rows`, for early stopping and choosing settings. Their users and services
    /// all occur in `rows`. Empty for tiny data and in [`Estimator::refit`].
    pub validation: &'a [Row],
    pub shape: Shape,
    pub users: &'a Features,
    pub services: &'a Features,
    /// The values' standard deviation in the data's own unit, for settings given in that unit.
    pub scale: f32,
}

impl Training<'_> {
    pub fn features(&self, side: Side) -> &Features {
        match side {
            Side::User => self.users,
            Side::Service => self.services,
        }
    }

    /// The mean absolute error of `predict` on the validation rows, if there are any.
    pub fn validation_error(&self, predict: impl Fn(&[Cell], &mut [f32]) + Sync) -> Option<f64> {
        let sums: Vec<f64> = (self.validation.par_chunks(BATCH))
            .map(|rows| {
                let cells: Vec<Cell> = rows.iter().map(Row::cell).collect();
                let mut out = vec![0.0; rows.len()];
                predict(&cells, &mut out);
                // Unlike `max`, `clamp` keeps a NaN, so that a diverged fit never looks best.
                let errors = rows.iter().zip(out).map(|(row, p)| (p.clamp(0.0, f32::MAX) - row.value).abs());
                errors.map(f64::from).sum()
            })
            .collect();
        (!sums.is_empty()).then(|| sums.iter().sum::<f64>() / self.validation.len() as f64)
    }
}

const BATCH: usize = 512;

/// Settings that can be fitted into a point model.
pub trait Estimator: Settings {
    type Fitted: Predictor;
    const INPUT: Input = Input::Pairs;
    /// Leaves [`Self::refit`] out where the validation rows are too few to make a difference.
    const COSTLY_REFIT: bool = false;

    /// Refuses, before any work, a size that the model cannot take. `rows` counts measurements.
    fn check_size(&self, _shape: Shape, _rows: usize) -> Result<()> {
        Ok(())
    }

    /// The same seed must give the same bytes at any thread count.
    fn fit(&self, data: &Training, run: &Run) -> Result<Self::Fitted>;

    /// Called after the intervals are calibrated, with the validation rows back among the
    /// training rows. A model that gains from them at a fair price fits again, reusing what
    /// `first` chose.
    fn refit(&self, first: Self::Fitted, _all: &Training, _run: &Run) -> Result<Self::Fitted> {
        Ok(first)
    }

    /// Reads what [`Predictor::save`] wrote, and checks every size and index against `shape`.
    fn load(&self, saved: &Reader, shape: Shape) -> Result<Self::Fitted>;
}

/// A fitted point model.
pub trait Predictor: Send + Sync + 'static {
    /// Fills `out` in the scaled unit. Callers run batches of at most a few thousand cells side by
    /// side, so this uses one thread. Every user and service has a training row, and every time is
    /// below `shape.slices`. A cell's answer must not depend on the rest of its batch.
    fn predict(&self, cells: &[Cell], out: &mut [f32]);

    fn save(&self, out: &mut Writer);
}

/// What a fitted model knows beside its own parameters. It grows with updates and newcomers.
#[derive(Clone, Copy)]
pub struct World<'a> {
    /// Indexed by [`Side`].
    pub features: [&'a Features; 2],
    pub history: &'a History,
    /// `None` where the fitted data has no time.
    pub timeline: Option<Timeline>,
}

/// Whether a user's sample was taken in ordinary times, and not in an incident.
pub type IsOrdinary<'a> = &'a (dyn Fn(u32, &Sample) -> bool + Sync);

/// A fitted model that answers with distributions, in the data's own unit.
pub trait Forecaster: Send + Sync {
    /// Calls `answer` once per query, in order, on one thread. Queries may hold [`Query::UNKNOWN`],
    /// entities that came after the fit, and any time.
    fn forecast(&self, world: &World, queries: &[Query], answer: &mut dyn FnMut(&Distribution));

    /// For each query, how far the usual value may be from the answer's median, in the data's unit. More
    /// measurements would remove this part of the answer's width, unlike the noise of single probes.
    /// `None` from a model that cannot tell the two apart.
    fn epistemic_widths(&self, _world: &World, _queries: &[Query]) -> Option<Vec<f32>> {
        None
    }

    /// A copy that has learnt what the history of `world` has gained.
    fn update(&self, _world: &World, _is_ordinary: IsOrdinary, _run: &Run) -> Result<Box<dyn Forecaster>> {
        Err(Error::unsupported("this model cannot be updated"))
    }

    fn save(&self, out: &mut Writer);
}
