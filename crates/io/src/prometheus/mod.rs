//! Prometheus series as a long table: labels become ids and attributes, and the series that say
//! which probes failed are joined to the durations.

mod answer;
mod client;
mod counters;
mod measure;
mod outcomes;
mod pooling;
mod repeats;
mod selector;
mod server;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use qoscast_core::{Error, Parameter, Result, Run, message};

pub(crate) use server::query;

use crate::cell::quoted;
use crate::options::says_none;
use crate::selection::{Condition, Selection};
use crate::skip::Skip;
use crate::table::TableReader;
use crate::{ReadOptions, limits};
use answer::{Answer, one_line};
use measure::Measure;

const NAME: &str = "__name__";
/// The metric of series that have no name, as the result of a function has none.
const UNNAMED: &str = "value";

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// In milliseconds.
    pub at: i64,
    pub value: f64,
}

/// One metric's series, by their other labels.
type Metric = BTreeMap<Labels, Vec<Sample>>;
type Metrics = BTreeMap<String, Metric>;

#[derive(Clone, Copy)]
struct Probe {
    at: i64,
    value: f64,
    failed: bool,
}

/// The probes of each series, in order of time.
type Probes = BTreeMap<Labels, Vec<Probe>>;

/// The series of every Prometheus source.
#[derive(Default)]
pub(crate) struct Collection {
    metrics: Metrics,
    sources: Vec<String>,
    samples: usize,
    /// Some of the samples may be a range query's.
    has_saved_answers: bool,
    warnings: Vec<String>,
}

pub(crate) struct Joined {
    pub table: TableReader,
    /// With the table's value, time and outcome columns named.
    pub options: ReadOptions,
    pub skipped: [(Skip, u64); 2],
}

/// What the steps of a join have in common.
struct Context<'a> {
    /// The sources, for messages.
    name: String,
    options: &'a ReadOptions,
    run: &'a Run,
}

impl Context<'_> {
    fn fault(&self, what: impl std::fmt::Display) -> Error {
        Error::data(format!("{}: {what}", self.name))
    }
}

/// The sample at this very time, of samples in order.
fn sample_at(samples: &[Sample], at: i64) -> Option<f64> {
    let value = samples[samples.binary_search_by_key(&at, |sample| sample.at).ok()?].value;
    (!value.is_nan()).then_some(value)
}

/// Sorts the samples, and gives the number of those that two sources shared.
fn put_in_order(name: &str, metric: &mut Metric, context: &Context) -> Result<u64> {
    let (mut shared, mut differing) = (0, 0);
    for samples in metric.values_mut() {
        samples.sort_by_key(|sample| sample.at);
        samples.dedup_by(|next, kept| {
            let same_time = next.at == kept.at;
            shared += u64::from(same_time);
            differing += u64::from(same_time && next.value.to_bits() != kept.value.to_bits());
            same_time
        });
    }
    // A range query's last step may have come before a scrape was stored, so a few may differ.
    if 2 * differing > shared {
        return Err(context.fault(format!(
            "series of {} have the same labels and times but other values; tell them apart in the queries, with \
             label_replace on a label or on {NAME}",
            quoted(name)
        )));
    }
    Ok(shared)
}

impl Collection {
    /// Returns the number of samples added.
    fn add(&mut self, series: Vec<(Labels, Vec<Sample>)>) -> Result<usize> {
        let before = self.samples;
        for (mut labels, samples) in series.into_iter().filter(|(_, samples)| !samples.is_empty()) {
            self.samples += samples.len();
            let name = labels.remove(NAME).unwrap_or_else(|| UNNAMED.into());
            self.metrics.entry(name).or_default().entry(labels).or_default().extend(samples);
        }
        if self.samples > limits::SAMPLES {
            return Err(Error::limit(format!(
                "there are more than the limit of {} Prometheus samples; select fewer series or a shorter time",
                limits::SAMPLES
            )));
        }
        Ok(self.samples - before)
    }

    fn add_warnings(&mut self, source: &str, warnings: &[String]) {
        for warning in warnings.iter().map(|warning| format!("{source} warns: {}", one_line(warning))) {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// Adds series whose samples are each one scrape.
    pub fn add_raw(&mut self, name: &str, series: Vec<(Labels, Vec<Sample>)>) -> Result<()> {
        self.sources.push(name.to_owned());
        self.add(series).map(drop)
    }

    /// Adds the answers that a file holds, one after another.
    pub fn add_saved(&mut self, name: &str, text: &str) -> Result<()> {
        for answer in serde_json::Deserializer::from_str(text).into_iter::<Answer>() {
            let fault = |cause: String| {
                Error::data(format!("{name}: {cause}; run the query again and save its whole answer"))
            };
            let answer = answer.map_err(|cause| {
                fault(format!("this is not valid JSON from Prometheus ({})", one_line(&cause.to_string())))
            })?;
            self.add(answer.series().map_err(fault)?)?;
            self.add_warnings(name, &answer.warnings);
        }
        self.sources.push(name.to_owned());
        self.has_saved_answers = true;
        Ok(())
    }

    /// The sources, if none of them has the metric that `options` name. Only a metric that `is_alone`
    /// may be series without a name.
    pub fn lacking(&self, options: &ReadOptions, is_alone: bool, run: &Run) -> Option<String> {
        let context = Context { name: self.sources.join(", "), options, run };
        let found =
            Measure::choose(&self.metrics, &context).is_ok_and(|found| is_alone || found.metric != UNNAMED);
        (!found && !self.sources.is_empty()).then_some(context.name)
    }

    /// The table of all the samples, if there was any Prometheus source.
    pub fn join(mut self, options: &ReadOptions, run: &Run) -> Result<Option<Joined>> {
        if self.sources.is_empty() {
            return Ok(None);
        }
        self.warnings.iter().for_each(|warning| run.notice(warning.as_str()));
        let context = Context { name: self.sources.join(", "), options, run };
        let conditions = Condition::all(options)?;
        // An outcome's series may have fewer labels than those that it goes with.
        let is_chosen = |labels: &Labels| {
            conditions.iter().all(|one| labels.get(&one.column).is_none_or(|text| one.holds(text)))
        };
        self.metrics.values_mut().for_each(|metric| metric.retain(|labels, _| is_chosen(labels)));
        self.metrics.retain(|_, metric| !metric.is_empty());
        if self.metrics.is_empty() && !conditions.is_empty() {
            return Err(context
                .fault("no series has the labels that are asked for")
                .advise(message!["check ", Parameter::Where]));
        }
        let labels = self.metrics.values().flat_map(Metric::keys).flat_map(Labels::keys);
        let labels: BTreeSet<String> = labels.cloned().collect();
        let measure = Measure::choose(&self.metrics, &context)?;
        let mut repeated = 0;
        for (name, metric) in &mut self.metrics {
            metric.retain(|labels, _| measure.selects(labels));
            let shared = put_in_order(name, metric, &context)?;
            repeated += if *name == measure.metric { shared } else { 0 };
        }
        let mut probes = measure.take_probes(&mut self.metrics, &context)?;
        pooling::check_measures(&probes, &context)?;
        let measured: Vec<_> = probes.iter().map(pooling::Extent::new).collect();

        let outcomes = outcomes::find(&self.metrics, &measure, &probes, &context)?;
        let mut unknown = 0;
        for outcome in &outcomes {
            unknown += outcome.apply(&mut probes, &measure, &context)?;
        }
        if measure.is_histogram {
            // An interval with no observation is no measurement, unless an outcome made it a failure.
            probes
                .values_mut()
                .for_each(|probes| probes.retain(|probe| probe.failed || !probe.value.is_nan()));
        } else if self.has_saved_answers {
            repeated += repeats::drop_copies(&mut probes);
        }

        let any_failed = probes.values().flatten().any(|probe| probe.failed);
        let outcome = outcomes.first().map(|outcome| (outcome.name, outcome.is_failure));
        let outcome = outcome.or(any_failed.then_some(("success", false)));
        let table = table::new(probes, &measure.name, outcome, &context)?;
        let mut options = options.clone();
        if let Some((name, is_failure)) = outcome {
            options.success_column = (!is_failure).then(|| name.into());
            options.failure_column = is_failure.then(|| name.into());
        }
        if !says_none(&options.time_column) {
            options.time_column = Some(table::TIME.into());
        }
        options.value_column = Some(measure.name);
        // A histogram's status label has chosen among its series, and is no column of the table.
        options.conditions.retain(|text| {
            let name = text.split(['=', '!']).next().unwrap_or_default().trim();
            table.column(name).is_some() || !labels.contains(name)
        });
        let table = Selection::default().apply(table, &mut options)?;
        pooling::check_pairs(&measured, &table, &options, &context)?;
        let skipped = [(Skip::RepeatedSample, repeated), (Skip::UnknownSuccess, unknown)];
        Ok(Some(Joined { table, options, skipped }))
    }
}
