//! Several metrics in one model. Each has a model of its own over the same ids and attributes; a
//! [`Model`] answers for one of them, and carries the others along.

use std::sync::Arc;

use qoscast_core::{Better, Dataset, Error, ErrorKind, Named, Parameter, Result, Run, Side, message, names};
use qoscast_io::{Conventions, limits};
use serde::Serialize;

use super::relations::{Dependence, Relations};
use super::{Model, UpdateReport};
use crate::ModelSpec;
use crate::registry::DEFAULT_MODEL;

/// The metrics beside the one that a model answers for.
#[derive(Clone, Default)]
pub(super) struct OtherMetrics {
    /// Each on its own, in their order.
    models: Arc<[Model]>,
    /// How many of them come before it.
    before: usize,
    relations: Arc<Relations>,
}

/// What a model says about one of its metrics.
#[derive(Clone, Debug, Serialize)]
pub struct MetricDescription {
    pub name: String,
    pub unit: Option<String>,
    pub better: Option<Better>,
    pub measurements: u64,
    /// The metrics that improve its prediction for pairs that lack it.
    pub informed_by: Vec<String>,
}

impl Model {
    /// Like [`Self::fit`], with a data set for each metric. The model answers for the first.
    pub fn fit_metrics(metrics: &[Dataset], spec: &ModelSpec, run: &Run) -> Result<Self> {
        if let [only] = metrics {
            return Self::fit(only, spec, run);
        }
        check_metrics(&Vec::from_iter(metrics.iter().map(|data| data.names.value.as_str())))?;
        if !spec.entry.adapts {
            return Err(Error::unsupported(format!("{} fits one metric at a time", spec.name()))
                .advise(message!["name one with ", Parameter::ValueColumn])
                .advise(format!("use {DEFAULT_MODEL}, which takes several")));
        }
        let mut metrics = Dataset::aligned(metrics);
        let symmetric = metrics.iter().any(|data| data.symmetric);
        metrics.iter_mut().for_each(|data| data.symmetric = symmetric);
        let fit = |data: &Dataset| Self::fit(data, spec, run).map_err(about(&data.names.value));
        let models = metrics.iter().map(fit).collect::<Result<Vec<_>>>()?;
        let relations =
            Relations::fit(&models, &Vec::from_iter(metrics.iter().map(|data| &data.rows[..])), run)?;
        Ok(Self::joined(models, 0, Arc::new(relations)))
    }

    /// Like [`Self::update`], for any of the metrics, which go by their names. One that the model
    /// lacks is fitted on its rows.
    pub fn update_metrics(&self, metrics: &[Dataset], run: &Run) -> Result<(Self, UpdateReport)> {
        self.learn_metrics(
            &Vec::from_iter(metrics.iter().map(|data| (self.place_of(&data.names.value), data))),
            true,
            run,
        )
    }

    /// Like [`Self::update_metrics`], for rows that are known to be new.
    pub fn extend_metrics(&self, metrics: &[Dataset], run: &Run) -> Result<(Self, UpdateReport)> {
        self.learn_metrics(
            &Vec::from_iter(metrics.iter().map(|data| (self.place_of(&data.names.value), data))),
            false,
            run,
        )
    }

    /// The same model, answering for the metric of this name. It is cheap.
    pub fn metric(&self, name: &str) -> Result<Self> {
        match self.place_of(name) {
            Some(place) if place == self.metric_place() => Ok(self.clone()),
            Some(place) => {
                Ok(Self::joined(self.single_metric_models(), place, self.others.relations.clone()))
            }
            None => {
                let message =
                    format!("the model has no metric {name:?}; it has {}", self.metric_names().join(", "));
                Err(Error::unknown(Named::Metric, name, message))
            }
        }
    }

    /// [`Self::metric`], or the model as it is where none is named.
    pub fn metric_or_default(&self, name: Option<&str>) -> Result<Self> {
        self.metric(name.unwrap_or(&self.names().value))
    }

    /// The first is the one that a model answers for when it is fitted or loaded.
    pub fn metric_names(&self) -> Vec<&str> {
        self.each_metric().map(|model| model.names().value.as_str()).collect()
    }

    pub fn has_several_metrics(&self) -> bool {
        !self.others.models.is_empty()
    }

    /// [`Self::conventions`] of each metric.
    pub fn metric_conventions(&self) -> Vec<Conventions> {
        self.each_metric().map(Self::conventions).collect()
    }

    pub(super) fn describe_metrics(&self) -> Vec<MetricDescription> {
        let names = self.metric_names();
        let describe = |(place, model): (usize, &Self)| MetricDescription {
            informed_by: self
                .relations()
                .sources(place)
                .into_iter()
                .map(|source| names[source].into())
                .collect(),
            name: model.names().value.clone(),
            unit: model.manifest.schema.unit.clone(),
            better: model.better(None).ok(),
            measurements: model.manifest.fitted_rows.saturating_add(model.manifest.updated_rows),
        };
        self.each_metric().enumerate().map(describe).collect()
    }

    /// A model for each metric, in their order, to look at its names and history. Ask [`Self::metric`]
    /// instead, which the others inform.
    pub fn each_metric(&self) -> impl Iterator<Item = &Self> + Clone {
        let (before, after) = self.others.models.split_at(self.others.before);
        before.iter().chain([self]).chain(after)
    }

    /// The one of [`Self::each_metric`] that has this name.
    pub fn find_metric(&self, name: &str) -> Option<&Self> {
        self.each_metric().find(|model| names::same(&model.names().value, name))
    }

    /// The services that a decision is among where none are named. One that agents time only in
    /// another way is left out: this metric would be a guess, and would not show that it is down.
    pub(crate) fn default_candidates(&self, run: &Run) -> Vec<u32> {
        let is_agents = |model: &&Self| names::AGENT_METRICS.contains(&model.names().value.as_str());
        let is_probed = |model: &Self, service: u32| {
            let history = model.history();
            history.count(Side::Service, service) > 0
                || (0..history.users()).any(|user| !history.of_pair(user, service).is_empty())
        };
        let others = Vec::from_iter(self.others.models.iter().filter(is_agents).filter(|_| is_agents(&self)));
        let (services, mut left_out) = (&self.entities(Side::Service).ids, Vec::new());
        let mut candidates = Vec::from_iter(0..services.len() as u32);
        candidates.retain(|&service| {
            let other = others.iter().find(|other| is_probed(other, service) && !is_probed(self, service));
            left_out.extend(other.map(|other| (services.name(service), &other.names().value)));
            other.is_none()
        });
        if let Some((id, other)) = left_out.first() {
            run.notice(format!(
                "{} services are not probed for {} and are left out, such as {id:?}; for that one, ask about the metric {other}",
                left_out.len(),
                self.names().value
            ));
        }
        candidates
    }

    /// Where the metric that it answers for stands among them.
    pub(crate) fn metric_place(&self) -> usize {
        self.others.before
    }

    pub(crate) fn place_of(&self, name: &str) -> Option<usize> {
        self.each_metric().position(|model| names::same(&model.names().value, name))
    }

    pub(super) fn relations(&self) -> &Relations {
        &self.others.relations
    }

    /// Of the metrics at these places.
    pub(crate) fn dependence(&self, a: usize, b: usize) -> Dependence {
        self.relations().dependence(a, b)
    }

    fn single_metric_models(&self) -> Vec<Self> {
        self.each_metric().map(|model| Self { others: OtherMetrics::default(), ..model.clone() }).collect()
    }

    /// One model of `models`, whose ids are numbered alike, that answers for the one at `place`.
    pub(super) fn joined(mut models: Vec<Self>, place: usize, relations: Arc<Relations>) -> Self {
        let (entities, mut positions) = (models[place].entities.clone(), Vec::new());
        models.iter().flat_map(Self::positions).for_each(|position| position.add_to(&mut positions));
        let mesh = models.iter().any(|model| model.manifest.mesh);
        for model in &mut models {
            (model.entities, model.manifest.positions, model.manifest.mesh) =
                (entities.clone(), positions.clone(), mesh);
        }
        let own = models.remove(place);
        Self { others: OtherMetrics { models: models.into(), before: place, relations }, ..own }
    }

    /// The model with each of its metrics changed alike.
    pub(super) fn map_metrics(&self, change: impl FnMut(Self) -> Self) -> Self {
        Self::joined(
            self.single_metric_models().into_iter().map(change).collect(),
            self.metric_place(),
            self.others.relations.clone(),
        )
    }

    /// `given` has each data set with the place of its metric, if the model has that.
    pub(super) fn learn_metrics(
        &self,
        given: &[(Option<usize>, &Dataset)],
        count_once: bool,
        run: &Run,
    ) -> Result<(Self, UpdateReport)> {
        self.check_can_update()?;
        let new = || given.iter().filter(|(place, _)| place.is_none()).map(|(_, data)| *data);
        check_metrics(&Vec::from_iter(
            self.metric_names().into_iter().chain(new().map(|data| &*data.names.value)),
        ))?;
        let described = given
            .iter()
            .fold(self.clone(), |model, (_, data)| model.with_attributes(&data.users, &data.services));
        let (mut models, mut report) = (described.single_metric_models(), UpdateReport::default());
        for &(place, data) in given {
            match place {
                Some(place) => {
                    let (model, part) = models[place].learn(data, count_once, run)?;
                    models[place] = model;
                    report.measurements += part.measurements;
                    report.duplicates += part.duplicates;
                }
                None if data.successes().next().is_none() => run.notice(format!(
                    "the {} failed probes of {} are left out, since a metric begins with its first value",
                    data.rows.len(),
                    data.names.value
                )),
                None => {
                    models.push(described.fit_further(data, run)?);
                    report.measurements += data.rows.len();
                    report.new_metrics.push(data.names.value.clone());
                }
            }
        }
        let mut relations = self.others.relations.clone();
        if !report.new_metrics.is_empty() {
            let rows = Vec::from_iter(models.iter().map(|model| Vec::from_iter(model.history.rows())));
            relations = Arc::new(Relations::fit(
                &models,
                &Vec::from_iter(rows.iter().map(Vec::as_slice)),
                &run.with_seed(self.manifest.seed),
            )?);
        }
        let next = Self::joined(models, self.metric_place(), relations);
        [report.new_users, report.new_services] =
            Side::BOTH.map(|side| next.measured(side) - self.measured(side));
        report.refit_due = next.refit_due();
        Ok((next, report))
    }

    /// A model of another metric over this one's ids, which include those of `data`.
    fn fit_further(&self, data: &Dataset, run: &Run) -> Result<Self> {
        self.check_symmetry(data)?;
        let [users, services] = self.entities.clone();
        let frame = Dataset { users, services, ..Dataset::default() };
        let mut data = Dataset::aligned(&[frame, data.clone()]).swap_remove(1);
        data.symmetric = self.manifest.symmetric;
        let model = Self::fit(&data, &self.spec, &run.with_seed(self.manifest.seed))?;
        Ok(Self { follows_clock: self.follows_clock, ..model })
    }

    /// How many users, or services, have a value of any metric.
    pub(super) fn measured(&self, side: Side) -> usize {
        let has_value = |&entity: &u32| self.each_metric().any(|model| model.history.count(side, entity) > 0);
        (0..self.entities(side).len() as u32).filter(has_value).count()
    }
}

pub(super) fn check_metrics(metrics: &[&str]) -> Result<()> {
    if !(1..=limits::METRICS).contains(&metrics.len()) {
        return Err(Error::limit(format!(
            "a model has from 1 to {} metrics, not {}",
            limits::METRICS,
            metrics.len()
        )));
    }
    match (1..metrics.len()).find(|&at| metrics[..at].iter().any(|other| names::same(other, metrics[at]))) {
        Some(at) => Err(Error::data(format!(
            "two metrics are called {:?}; give each column a name of its own",
            metrics[at]
        ))),
        None => Ok(()),
    }
}

/// Says which metric a fault of the data is in.
fn about(metric: &str) -> impl FnOnce(Error) -> Error {
    move |error| if error.kind() == ErrorKind::Data { error.within(metric) } else { error }
}
