//! Asking a model.

use qoscast_core::{Better, Distribution, Error, Moment, Query, Result, Run, Side};
use qoscast_io::Texts;
use qoscast_live::{Effect, Forecast, Network};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Model;
use super::relations::CrossMetricForecaster;
use crate::request;

/// Cells go to the model so many at a time, whatever the number of threads.
pub(crate) const BATCH: usize = 256;

/// What an answer rests on, from the firmest ground to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The pair was in the data.
    Measured,
    /// Both sides were in the data.
    Inferred,
    /// A side is known only by its attributes.
    Attributes,
    /// Nothing is known of a side.
    Prior,
}

impl Basis {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Inferred => "inferred",
            Self::Attributes => "attributes",
            Self::Prior => "prior",
        }
    }
}

/// All that a model says about one cell.
pub struct Answer<'a> {
    pub cell: Query,
    /// The value of a probe that succeeds.
    pub distribution: &'a Distribution,
    pub basis: Basis,
    pub failure_rate: f32,
    /// Of the pair's last probe, up to the time asked about.
    pub last_measured: Option<Moment>,
    pub(crate) effects: &'a [Effect],
}

/// What to give for each pair, beside its median and mean.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct PredictOptions {
    /// The quantiles to add as columns.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LEVELS", value_delimiter = ','))]
    #[cfg_attr(feature = "clap", arg(default_values_t = Predictions::DEFAULT_LEVELS))]
    pub quantiles: Vec<f32>,
    /// Add the chance of a value at least as good as this.
    #[serde(default, deserialize_with = "request::slos")]
    #[cfg_attr(feature = "clap", arg(long, value_name = "[NAME=]VALUE", help = request::slo_help("Add the chance of a value at least as good as this")))]
    pub slo: Vec<String>,
    /// Which values are better, where the value column's name does not say.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true, requires = "slo"))]
    pub better: Option<Better>,
}

/// Answers as columns, in the order of the question.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Predictions {
    /// The median.
    pub prediction: Vec<f32>,
    pub mean: Vec<f32>,
    /// One column for each level that was asked for.
    pub quantiles: Vec<Vec<f32>>,
    /// That a probe succeeds and meets every SLO, if any was given.
    pub slo_chance: Option<Vec<f32>>,
    pub basis: Vec<Basis>,
    /// Present once the model has seen a probe fail.
    pub failure_rate: Option<Vec<f32>>,
    /// Present once the model has measurements with times.
    pub last_measured: Option<Vec<Option<Moment>>>,
}

impl Predictions {
    /// The 80% interval.
    pub const DEFAULT_LEVELS: [f32; 2] = [0.1, 0.9];

    /// The name of a quantile's column, such as `q0.1`.
    pub fn quantile_name(level: f32) -> String {
        format!("q{level}")
    }

    /// [`Self::last_measured`] as a column, which is empty for a pair without any.
    pub fn last_measured_texts(&self) -> Option<Texts> {
        let text = |time: &Option<Moment>| time.map(|time| time.to_string()).unwrap_or_default();
        self.last_measured.as_ref().map(|times| times.iter().map(text).collect())
    }

    fn push(&mut self, answer: &Answer, levels: &[f32], chance: Option<f32>) {
        self.prediction.push(answer.distribution.median());
        self.mean.push(answer.distribution.mean());
        for (column, &level) in self.quantiles.iter_mut().zip(levels) {
            column.push(answer.distribution.quantile(level));
        }
        self.slo_chance.iter_mut().for_each(|chances| chances.extend(chance));
        self.basis.push(answer.basis);
        if let Some(rates) = &mut self.failure_rate {
            rates.push(answer.failure_rate);
        }
        if let Some(times) = &mut self.last_measured {
            times.push(answer.last_measured);
        }
    }

    fn append(&mut self, other: Self) {
        self.prediction.extend(other.prediction);
        self.mean.extend(other.mean);
        for (column, more) in self.quantiles.iter_mut().zip(other.quantiles) {
            column.extend(more);
        }
        if let (Some(chances), Some(more)) = (&mut self.slo_chance, other.slo_chance) {
            chances.extend(more);
        }
        self.basis.extend(other.basis);
        if let (Some(rates), Some(more)) = (&mut self.failure_rate, other.failure_rate) {
            rates.extend(more);
        }
        if let (Some(times), Some(more)) = (&mut self.last_measured, other.last_measured) {
            times.extend(more);
        }
    }
}

/// Refuses quantile levels that are not strictly between 0 and 1, or that repeat.
pub fn check_levels(levels: &[f32]) -> Result<()> {
    for (index, level) in levels.iter().enumerate() {
        if !(*level > 0.0 && *level < 1.0) {
            return Err(Error::usage(format!("a quantile lies between 0 and 1, such as 0.95, not {level}")));
        }
        if levels[..index].contains(level) {
            return Err(Error::usage(format!("the quantile {level} is asked for twice; name it once")));
        }
    }
    Ok(())
}

impl Model {
    /// Whether predictions come with a failure rate.
    pub fn has_failures(&self) -> bool {
        self.history.has_failures()
    }

    /// What is known of one user or service: [`Basis::Inferred`] at best.
    pub fn basis_of(&self, side: Side, entity: u32) -> Basis {
        if self.history.count(side, entity) > 0 {
            Basis::Inferred
        } else if self.spec.entry.adapts && self.features[side as usize].describes(entity) {
            Basis::Attributes
        } else {
            Basis::Prior
        }
    }

    /// Shows `visit` the answer for each cell, in order and on this thread.
    pub fn for_each_answer(&self, cells: &[Query], mut visit: impl FnMut(&Answer)) {
        let (network, present) =
            (Network { world: self.world(), model: &CrossMetricForecaster(self) }, self.present());
        for batch in cells.chunks(BATCH) {
            let mut cells = batch.iter();
            self.live.forecast(&network, batch, present, &mut |forecast| {
                let Some(&cell) = cells.next() else { return };
                let basis = match forecast.measured {
                    false => {
                        self.basis_of(Side::User, cell.user).max(self.basis_of(Side::Service, cell.service))
                    }
                    true => Basis::Measured,
                };
                let Forecast { distribution, failure_rate, effects, .. } = *forecast;
                let within_machine = self.within_machine(cell, forecast);
                let distribution = within_machine.as_ref().unwrap_or(distribution);
                let last_measured = forecast.last_measured.and_then(|time| self.moment(time));
                visit(&Answer { cell, distribution, basis, failure_rate, last_measured, effects });
            });
        }
    }

    /// `summarise` of each cell's answer, in order, on all threads.
    pub fn map_answers<T: Send>(
        &self,
        cells: &[Query],
        run: &Run,
        summarise: impl Fn(&Answer) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = in_batches(cells, run, |batch| {
            let mut part = Vec::with_capacity(batch.len());
            self.for_each_answer(batch, |answer| part.push(summarise(answer)));
            part
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// For each cell, the part of its answer's width that more measurements would remove; `None` from a
    /// model that cannot tell it from noise.
    pub fn epistemic_widths(&self, cells: &[Query], run: &Run) -> Result<Option<Vec<f32>>> {
        let parts = in_batches(cells, run, |batch| self.forecaster.epistemic_widths(&self.world(), batch))?;
        Ok(parts.into_iter().collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
    }

    /// The median, the mean and the quantiles at `levels` of each cell.
    pub fn predict(&self, cells: &[Query], levels: &[f32], run: &Run) -> Result<Predictions> {
        self.predict_with(
            cells,
            &PredictOptions { quantiles: levels.into(), ..PredictOptions::default() },
            run,
        )
    }

    /// Like [`Self::predict`], and with the chance of meeting any SLOs.
    pub fn predict_with(&self, cells: &[Query], options: &PredictOptions, run: &Run) -> Result<Predictions> {
        let levels = &options.quantiles;
        check_levels(levels)?;
        let slos = options.slo.iter().map(|text| self.parse_slo(text)).collect::<Result<Vec<_>>>()?;
        let objective = (!slos.is_empty()).then(|| self.objective(&slos, options.better)).transpose()?;
        let empty = |rows: usize| Predictions {
            prediction: Vec::with_capacity(rows),
            mean: Vec::with_capacity(rows),
            quantiles: levels.iter().map(|_| Vec::with_capacity(rows)).collect(),
            slo_chance: objective.as_ref().map(|_| Vec::with_capacity(rows)),
            basis: Vec::with_capacity(rows),
            failure_rate: self.has_failures().then(|| Vec::with_capacity(rows)),
            last_measured: self.time_kind().map(|_| Vec::with_capacity(rows)),
        };
        let parts = in_batches(cells, run, |batch| {
            let mut part = empty(batch.len());
            self.for_each_chance(objective.as_ref(), batch, |answer, chance| {
                part.push(answer, levels, chance)
            });
            part
        })?;
        let mut all = empty(cells.len());
        parts.into_iter().for_each(|part| all.append(part));
        Ok(all)
    }
}

pub(crate) fn in_batches<T: Send>(
    cells: &[Query],
    run: &Run,
    work: impl Fn(&[Query]) -> T + Sync,
) -> Result<Vec<T>> {
    // A small question is not worth waking another thread for.
    if cells.len() <= BATCH {
        return Ok(vec![work(cells)]);
    }
    cells.par_chunks(BATCH).map(|batch| run.check().map(|()| work(batch))).collect()
}
