//! Which of the metrics holds the values.

use std::collections::BTreeSet;

use qoscast_core::{Error, Parameter, Result, message};

use super::counters::{self, histogram_of};
use super::selector::literal;
use super::{Context, Labels, Metric, Metrics, Probe, Probes, Sample, UNNAMED, outcomes, pooling};
use crate::cell::{listed, quoted};

pub(super) struct Measure {
    /// What the values are called.
    pub name: String,
    /// The metric, or the histogram, that they come from.
    pub metric: String,
    pub is_histogram: bool,
    /// The label and its value, where that chose among the metric's series.
    choice: Option<(String, String)>,
}

/// The histogram that a metric is a part of, if its sum and its count are both there.
fn whole_histogram<'a>(name: &'a str, metrics: &Metrics) -> Option<&'a str> {
    let has = |base: &str, part: &str| metrics.contains_key(&format!("{base}{part}"));
    histogram_of(name).filter(|base| has(base, "_sum") && has(base, "_count"))
}

impl Measure {
    /// The metric or histogram of this name. A summary's own name stands for its quantiles.
    fn named(name: &str, metrics: &Metrics) -> Option<Self> {
        let sum = format!("{name}_sum");
        let (metric, is_histogram) = match whole_histogram(name, metrics) {
            Some(base) if !name.ends_with("_count") => (base, true),
            _ if metrics.contains_key(name) => (name, false),
            _ => (whole_histogram(&sum, metrics)?, true),
        };
        Some(Self { name: metric.into(), metric: metric.into(), is_histogram, choice: None })
    }

    /// Only the series with a label whose value is `wanted`, such as the module `icmp`.
    fn narrowed(self, wanted: &str, metrics: &Metrics) -> Option<Self> {
        let value = wanted.strip_suffix(&format!("_{}", self.name)).unwrap_or(wanted);
        let series = &metrics[&format!("{}{}", self.metric, if self.is_histogram { "_sum" } else { "" })];
        let mut labels = series.keys().flatten();
        let (label, _) = labels.find(|(label, found)| *found == value && !pooling::is_place(label))?;
        // The metric's name says the unit, and whether lower is better.
        Some(Self {
            name: format!("{value}_{}", self.name),
            choice: Some((label.clone(), value.into())),
            ..self
        })
    }

    pub fn choose(metrics: &Metrics, context: &Context) -> Result<Self> {
        let options = context.options;
        let all = metrics.keys().filter(|name| !outcomes::is_only_outcome(name, options));
        let all: BTreeSet<&str> = all.map(|name| whole_histogram(name, metrics).unwrap_or(name)).collect();
        let only = || all.first().filter(|_| all.len() == 1).and_then(|name| Self::named(name, metrics));
        let find =
            |wanted: &String| Self::named(wanted, metrics).or_else(|| only()?.narrowed(wanted, metrics));
        let found = match &options.value_column {
            // A query's result may have no name, and the option can give it one.
            Some(wanted) => find(wanted).or_else(|| {
                only().filter(|only| only.metric == UNNAMED).map(|only| Self { name: wanted.clone(), ..only })
            }),
            None => options.like.as_ref().and_then(|like| find(&like.names.value)).or_else(only),
        };
        found.ok_or_else(|| match all.is_empty() {
            true => Error::data(format!(
                "{} holds no durations; query a series such as probe_duration_seconds",
                context.name
            )),
            false => Error::data(format!("{} holds the metrics {}", context.name, listed(&all)))
                .advise(message!["choose one with ", Parameter::ValueColumn]),
        })
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.choice.as_ref().is_none_or(|(label, value)| labels.get(label).is_none_or(|found| found == value))
    }

    pub fn take_probes(&self, metrics: &mut Metrics, context: &Context) -> Result<Probes> {
        let mut take = |part: &str| metrics.remove(&format!("{}{part}", self.metric)).unwrap_or_default();
        if self.is_histogram {
            return counters::means(&self.metric, &take("_sum"), &take("_count"), context);
        }
        let series = take("");
        self.check_gauge(&series, context)?;
        let probe = |Sample { at, value }| Probe { at, value, failed: false };
        Ok(series
            .into_iter()
            .map(|(labels, samples)| (labels, samples.into_iter().map(probe).collect()))
            .collect())
    }

    fn check_gauge(&self, series: &Metric, context: &Context) -> Result<()> {
        if !counters::is_counter(&self.metric, series) {
            return Ok(());
        }
        let name = quoted(&self.metric);
        Err(match histogram_of(&self.metric) {
Some(base) => {
let series = literal(&format!("{base}_(sum|count)"));
context.fault(format!("{name} is a cumulative part of a histogram")).advise(message![
"its latency needs the sum and the count, so query {{__name__=~{series}}}[1d] and give ", Parameter::ValueColumn.with(base)])
}
None => context.fault(format!(
                "{name} is a cumulative counter, not a measurement; save the answer of query_range for rate(NAME[5m]), \
                 divided by the rate of the count for a latency"
)),
})
    }
}
