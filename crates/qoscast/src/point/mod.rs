//! What every point model shares: scaling, validation rows, clipping, the answer for unknown ids,
//! and split-conformal intervals.

mod prepare;
mod residuals;

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{
    Cell, Distribution, Error, Estimator, Forecaster, Input, Observation, Predictor, Query, Reader, Result,
    Row, Run, Shape, Side, Training, World, Writer,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use residuals::Residuals;

/// A costly refit is made for more than one validation row in so many.
const WORTH_A_REFIT: usize = 200;
const BATCH: usize = 512;
/// The most repeats of one held-out cell that count toward the intervals.
const REPEATS_SCORED: usize = 8;

/// What a prediction comes from. Each source has intervals of its own.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Model,
    UserMean,
    ServiceMean,
    GlobalMean,
}

const SOURCES: [Source; 4] = [Source::Model, Source::UserMean, Source::ServiceMean, Source::GlobalMean];

#[derive(Serialize, Deserialize)]
struct Summary {
    shape: Shape,
    scale: f32,
    lowest: f32,
    highest: f32,
    mean: f32,
    /// Indexed by [`Source`].
    residuals: [Residuals; 4],
}

pub(crate) struct PointModel {
    summary: Summary,
    /// The mean of each user and of each service; negative for one without a value.
    means: [Vec<f32>; 2],
    /// `None` where every value is the same.
    predictor: Option<Box<dyn Predictor>>,
}

impl PointModel {
    pub(crate) fn fit<E: Estimator>(estimator: &E, world: &World, run: &Run) -> Result<Self> {
        let [users, services] = world.features;
        let timed = E::INPUT != Input::Pairs;
        let slices = if timed { world.timeline.map_or(1, |timeline| timeline.slices as usize) } else { 1 };
        let shape = Shape { users: users.len(), services: services.len(), slices };
        let count = (0..world.history.users()).map(|user| world.history.count(Side::User, user) as usize);
        estimator.check_size(shape, count.sum())?;

        let mut rows = prepare::rows(world, E::INPUT);
        let mut model = Self::of_means(&rows, shape);
        let scale = model.summary.scale;
        let varies = rows.iter().any(|row| row.value != rows[0].value);
        rows.iter_mut().for_each(|row| row.value /= scale);
        let validation = prepare::take_validation(&mut rows, shape, run.seed);
        let training = Training { rows: &rows, validation: &validation, shape, users, services, scale };
        let first = varies.then(|| estimator.fit(&training, run)).transpose()?;

        // Tiny data has no rows to spare, and takes every interval from its overall spread.
        let (scored, honest) = if validation.is_empty() { (&rows, false) } else { (&validation, true) };
        let checks = truths(scored, world, timed);
        let means_of_all = std::mem::replace(&mut model.means, prepare::means(&rows, shape, scale));
        let predictor = first.as_ref().map(|first| first as &dyn Predictor);
        let sources = if honest { SOURCES } else { [Source::GlobalMean; 4] };
        model.summary.residuals = model.residuals(predictor, sources, &checks, run)?;
        model.means = means_of_all;

        if let Some(mut fitted) = first {
            if honest && (!E::COSTLY_REFIT || validation.len() > rows.len() / WORTH_A_REFIT) {
                rows.extend(validation);
                rows.par_sort_by_key(Row::cell);
                let all = Training { rows: &rows, validation: &[], shape, users, services, scale };
                fitted = estimator.refit(fitted, &all, run)?;
            }
            model.predictor = Some(Box::new(fitted));
        }
        Ok(model)
    }

    /// A model that works its answers out when asked spends most of its fit here.
    fn residuals(
        &self,
        predictor: Option<&dyn Predictor>,
        sources: [Source; 4],
        checks: &[Row],
        run: &Run,
    ) -> Result<[Residuals; 4]> {
        let task = run.task("calibrating", (sources.len() * checks.len()) as u64);
        let mut all = <[Residuals; 4]>::default();
        for (residuals, source) in all.iter_mut().zip(sources) {
            let batches = checks.par_chunks(BATCH).map(|checks| {
                let cells: Vec<Cell> = checks.iter().map(Row::cell).collect();
                let points = self.points(predictor, source, &cells);
                task.advance(checks.len() as u64).map(|()| points)
            });
            let points = batches.collect::<Result<Vec<_>>>()?.into_iter().flatten();
            *residuals = Residuals::new(points.zip(checks.iter().map(|row| row.value)).collect());
        }
        Ok(all)
    }

    fn of_means(rows: &[Row], shape: Shape) -> Self {
        let values = || rows.iter().map(|row| row.value);
        let (mean, deviation) = mean_and_deviation(values().map(f64::from));
        let summary = Summary {
            shape,
            scale: if deviation as f32 > 0.0 { deviation as f32 } else { 1.0 },
            lowest: values().fold(f32::MAX, f32::min),
            highest: values().fold(0.0, f32::max),
            mean: mean as f32,
            residuals: Default::default(),
        };
        Self { summary, means: prepare::means(rows, shape, 1.0), predictor: None }
    }

    fn mean_of(&self, side: Side, cell: &Cell) -> Option<f32> {
        self.means[side as usize].get(cell.entity(side) as usize).copied().filter(|&mean| mean >= 0.0)
    }

    fn source(&self, cell: &Cell) -> Source {
        match (self.mean_of(Side::User, cell), self.mean_of(Side::Service, cell)) {
            (Some(_), Some(_)) => Source::Model,
            (Some(_), None) => Source::UserMean,
            (None, Some(_)) => Source::ServiceMean,
            (None, None) => Source::GlobalMean,
        }
    }

    fn fallback(&self, source: Source, cell: &Cell) -> f32 {
        let mean = match source {
            Source::UserMean => self.mean_of(Side::User, cell),
            Source::Model | Source::ServiceMean => self.mean_of(Side::Service, cell),
            Source::GlobalMean => None,
        };
        mean.unwrap_or(self.summary.mean)
    }

    /// The predictions of one source, in the data's unit and range.
    fn points(&self, predictor: Option<&dyn Predictor>, source: Source, cells: &[Cell]) -> Vec<f32> {
        let mut out = vec![f32::NAN; cells.len()];
        if let Some(predictor) = predictor.filter(|_| source == Source::Model && !cells.is_empty()) {
            predictor.predict(cells, &mut out);
        }
        for (point, cell) in out.iter_mut().zip(cells) {
            let value =
                if point.is_nan() { self.fallback(source, cell) } else { *point * self.summary.scale };
            *point = value.max(self.summary.lowest).min(self.summary.highest);
        }
        out
    }

    pub(crate) fn load<E: Estimator>(estimator: &E, saved: &Reader) -> Result<Self> {
        let summary: Summary = saved.get_json("summary")?;
        let shape = summary.shape;
        if shape.slices == 0 || !summary.residuals.iter().all(Residuals::is_whole) {
            return Err(Error::damaged("its intervals are incomplete"));
        }
        let means: [Vec<f32>; 2] = [
            saved.get_shaped("user_means", &[shape.users])?,
            saved.get_shaped("service_means", &[shape.services])?,
        ];
        // Rounding may take a mean a little past the largest value.
        let bounds = [summary.lowest, summary.highest, summary.mean];
        if !means
            .iter()
            .flatten()
            .chain(&bounds)
            .all(|value| (-1.0..=2.0 * Observation::MAX_VALUE).contains(value))
        {
            return Err(Error::damaged("a mean or a bound is out of range"));
        }
        let predictor = match saved.get_json("fitted")? {
            true => Some(Box::new(estimator.load(&saved.scope("predictor"), shape)?) as Box<dyn Predictor>),
            false => None,
        };
        Ok(Self { summary, means, predictor })
    }
}

/// The single measurements behind `rows`: an interval is about the next probe, not about a median.
fn truths(rows: &[Row], world: &World, timed: bool) -> Vec<Row> {
    let cells = rows.chunk_by(|a, b| a.cell() == b.cell()).map(|repeats| repeats[0]);
    let measured = cells.flat_map(|row| {
        let pair = world.history.of_pair(row.user, row.service).iter();
        let values: Vec<f32> = pair
            .filter(|s| !s.failed() && (!timed || prepare::slice(world, s.time) == row.time))
            .map(|s| s.value)
            .collect();
        let stride = values.len().div_ceil(REPEATS_SCORED).max(1);
        values.into_iter().skip(stride / 2).step_by(stride).map(move |value| Row { value, ..row })
    });
    measured.collect()
}

impl Forecaster for PointModel {
    fn forecast(&self, world: &World, queries: &[Query], answer: &mut dyn FnMut(&Distribution)) {
        let last = (self.summary.shape.slices - 1) as u32;
        let cell = |query: &Query| Cell {
            user: query.user,
            service: query.service,
            time: prepare::slice(world, query.time).min(last),
        };
        let cells: Vec<Cell> = queries.iter().map(cell).collect();
        let known = Vec::from_iter(cells.iter().filter(|cell| self.source(cell) == Source::Model).copied());
        let mut points = self.points(self.predictor.as_deref(), Source::Model, &known).into_iter();
        let mut distribution = Distribution::default();
        for cell in &cells {
            let source = self.source(cell);
            let point = (source == Source::Model).then(|| points.next()).flatten();
            let point = point.unwrap_or_else(|| self.fallback(source, cell));
            self.summary.residuals[source as usize].around(point, &mut distribution);
            answer(&distribution);
        }
    }

    fn save(&self, out: &mut Writer) {
        out.put_json("summary", &self.summary);
        out.put("user_means", &self.means[0]);
        out.put("service_means", &self.means[1]);
        out.put_json("fitted", &self.predictor.is_some());
        if let Some(predictor) = &self.predictor {
            predictor.save(&mut out.scope("predictor"));
        }
    }
}
