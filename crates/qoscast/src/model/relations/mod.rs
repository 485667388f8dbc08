//! What a model's metrics say about one another: how one informs the prediction of another (`link`),
//! and how their outcomes go together (`dependence`). Both are learnt on pairs that were held out of
//! further fits (`held_out`).

mod dependence;
mod held_out;
mod link;
mod regression;

use qoscast_core::{
    Distribution, Error, Forecaster, Observation, Query, Result, Run, Sample, World, Writer, stats,
};
use serde::{Deserialize, Serialize};

use super::Model;
pub(crate) use dependence::Dependence;
use held_out::HeldOut;
use link::{Evidence, Link};

/// A pair's level is the median of so many of its values, spread evenly.
const VALUES_PER_LEVEL: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Relations {
    /// For each metric, the most helpful first.
    links: Vec<Vec<Link>>,
    /// For each metric, with each of the earlier ones.
    dependences: Vec<Vec<Dependence>>,
}

fn values(pair: &[Sample], most: usize) -> Vec<f32> {
    let working = pair.iter().filter(|sample| !sample.failed());
    let step = working.clone().count().div_ceil(most).max(1);
    working.step_by(step).map(|sample| sample.value).collect()
}

fn level(pair: &[Sample]) -> Option<f32> {
    let mut values = values(pair, VALUES_PER_LEVEL);
    (!values.is_empty()).then(|| stats::median(&mut values))
}

impl Relations {
    /// `rows` are those of each of the `metrics`, numbered alike and in the order of their source.
    pub fn fit(metrics: &[Model], rows: &[&[Observation]], run: &Run) -> Result<Self> {
        let held_out = metrics.iter().map(|model| HeldOut::new(model, run)).collect::<Result<Vec<_>>>()?;
        let mut relations = Self::default();
        for (own, model) in metrics.iter().enumerate() {
            let mut links = Vec::new();
            for source in (0..metrics.len()).filter(|&source| source != own) {
                run.check()?;
                links.extend(Link::fit_both(
                    model,
                    &held_out[own],
                    source,
                    &metrics[source],
                    &held_out[source],
                ));
            }
            links.sort_by(|a, b| b.gain.total_cmp(&a.gain));
            relations.links.push(links);
            let with = |other: usize| {
                Dependence::fit([own, other].map(|at| &held_out[at]), [rows[own], rows[other]])
            };
            relations.dependences.push((0..own).map(with).collect());
        }
        Ok(relations)
    }

    pub fn check(&self, metrics: usize) -> Result<()> {
        let sound = self.links.iter().flatten().all(|link| link.source < metrics && link.is_valid())
            && self.dependences.iter().flatten().all(Dependence::is_valid);
        if sound { Ok(()) } else { Err(Error::damaged("the relations of its metrics are not valid")) }
    }

    pub fn dependence(&self, a: usize, b: usize) -> Dependence {
        self.dependences.get(a.max(b)).and_then(|earlier| earlier.get(a.min(b))).copied().unwrap_or_default()
    }

    fn links(&self, metric: usize) -> &[Link] {
        self.links.get(metric).map_or(&[], Vec::as_slice)
    }

    /// The metrics that inform this one.
    pub fn sources(&self, metric: usize) -> Vec<usize> {
        let mut sources = Vec::from_iter(self.links(metric).iter().map(|link| link.source));
        sources.sort_unstable();
        sources.dedup();
        sources
    }
}

impl Model {
    /// What this metric alone says of each pair.
    fn evidence(&self, queries: &[Query]) -> Vec<Evidence> {
        let (mut found, mut remaining) = (Vec::with_capacity(queries.len()), queries.iter());
        self.forecaster.forecast(&self.world(), queries, &mut |usual| {
            let measured =
                remaining.next().and_then(|query| level(self.history.of_pair(query.user, query.service)));
            found.push(Evidence { measured, usual: usual.median() });
        });
        found
    }
}

/// What is usual for a model's metric, given its others. A pair with values of its own needs no help.
pub(super) struct CrossMetricForecaster<'a>(pub &'a Model);

impl Forecaster for CrossMetricForecaster<'_> {
    fn forecast(&self, world: &World, queries: &[Query], answer: &mut dyn FnMut(&Distribution)) {
        let (model, relations) = (self.0, self.0.relations());
        let links = relations.links(model.metric_place());
        if links.is_empty() {
            return model.forecaster.forecast(world, queries, answer);
        }
        let sources = relations.sources(model.metric_place());
        let evidence = |(place, other): (usize, &Model)| {
            if sources.contains(&place) { other.evidence(queries) } else { Vec::new() }
        };
        let evidence = Vec::from_iter(model.each_metric().enumerate().map(evidence));
        let (mut remaining, mut informed) = (queries.iter().enumerate(), Distribution::default());
        model.forecaster.forecast(world, queries, &mut |usual| {
            let Some((index, query)) = remaining.next() else { return };
            let is_unmeasured = world.history.of_pair(query.user, query.service).iter().all(Sample::failed);
            let mut offers = links.iter().map(|link| (link, evidence[link.source][index]));
            match offers.find(|(link, evidence)| is_unmeasured && link.takes(evidence)) {
                Some((link, evidence)) => {
                    link.apply(world, query, evidence, usual, &mut informed);
                    answer(&informed);
                }
                None => answer(usual),
            }
        });
    }

    fn save(&self, out: &mut Writer) {
        self.0.forecaster.save(out);
    }
}
