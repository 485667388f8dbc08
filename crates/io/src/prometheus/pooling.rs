//! Keeps series that measure different things from being read as one measure.

use std::collections::{BTreeMap, BTreeSet};

use qoscast_core::{Error, Parameter, Result, message};

use super::{Context, Labels, Probe, Probes, outcomes};
use crate::cell::{listed, quoted};
use crate::names::OutcomeKind;
use crate::roles::PairColumns;
use crate::table::TableReader;
use crate::{ReadOptions, names};

const MODULE: &str = "module";
/// Labels that tell apart different measures, whatever the pair.
const MEASURE_LABELS: [&str; 7] = ["phase", "quantile", "percentile", "le", "vmrange", "stat", "statistic"];
/// The last words of labels that say where a probe ran or went, and not what it measured.
const PLACE_WORDS: [&str; 24] = [
    "instance",
    "pod",
    "node",
    "host",
    "hostname",
    "machine",
    "container",
    "ip",
    "addr",
    "address",
    "id",
    "replica",
    "prometheus",
    "cluster",
    "namespace",
    "site",
    "zone",
    "region",
    "dc",
    "datacenter",
    "location",
    "city",
    "country",
    "pop",
];

fn is_outcome(label: &str) -> bool {
    OutcomeKind::of(label).is_some_and(OutcomeKind::is_plain)
}

pub(super) fn is_place(label: &str) -> bool {
    names::is_id(label) || names::words(label).last().is_some_and(|word| PLACE_WORDS.contains(&word.as_str()))
}

/// A series's labels, and the times of its first and last probe.
pub(super) struct Extent {
    labels: Labels,
    times: Option<(i64, i64)>,
}

impl Extent {
    pub fn new((labels, probes): (&Labels, &Vec<Probe>)) -> Self {
        Self { labels: labels.clone(), times: probes.first().zip(probes.last()).map(|(a, b)| (a.at, b.at)) }
    }
}

fn values<'a>(series: impl IntoIterator<Item = &'a Labels>, label: &str) -> BTreeSet<&'a str> {
    series.into_iter().map(|labels| labels.get(label).map_or("", String::as_str)).collect()
}

fn mixed(label: &str, values: &BTreeSet<&str>, context: &Context) -> Error {
    let example = values.iter().find(|value| !value.is_empty()).copied().unwrap_or_default();
    Error::data(format!("{} mixes series whose label {} is {}", context.name, quoted(label), listed(values)))
        .advise(message![
            "choose one, as with ",
            Parameter::ValueColumn.with(example),
            " or ",
            Parameter::Where.with(format!("{label}={example}"))
        ])
}

/// Refuses a mix of phases, statistics or kinds of blackbox probe.
pub(super) fn check_measures(probes: &Probes, context: &Context) -> Result<()> {
    let ids = [&context.options.user_column, &context.options.service_column];
    for label in MEASURE_LABELS.into_iter().chain([MODULE]) {
        let values = values(probes.keys(), label);
        // `http_2xx` and `http_post_2xx` are one kind of probe, set up for different targets.
        let kind = |value: &&str| match label {
            MODULE => names::words(value).into_iter().next().map(|word| word.replace("https", "http")),
            _ => Some(value.to_string()),
        };
        let kinds: BTreeSet<_> = values.iter().filter(|value| !value.is_empty()).map(kind).collect();
        if kinds.len() > 1
            && !context.options.ignores(label)
            && ids.iter().all(|id| id.as_deref() != Some(label))
        {
            return Err(mixed(label, &values, context));
        }
    }
    Ok(())
}

/// The labels that differ among these series.
fn differing<'a>(series: &[&'a Extent]) -> BTreeSet<&'a str> {
    let labels = series.iter().flat_map(|one| one.labels.keys()).map(String::as_str);
    let first = &series[0].labels;
    let labels: BTreeSet<&str> = labels.collect();
    labels
        .into_iter()
        .filter(|&label| series.iter().any(|one| one.labels.get(label) != first.get(label)))
        .collect()
}

fn grouped<'a>(
    series: impl IntoIterator<Item = &'a Extent>,
    by: impl Fn(&str) -> bool,
) -> impl Iterator<Item = Vec<&'a Extent>> {
    let mut groups = BTreeMap::<Vec<_>, Vec<_>>::new();
    for one in series {
        groups.entry(one.labels.iter().filter(|(label, _)| by(label)).collect()).or_default().push(one);
    }
    groups.into_values().filter(|group| group.len() > 1)
}

/// Several series of one pair are pooled if they come from different places or follow one another.
/// Side by side from one place, they measure different things.
pub(super) fn check_pairs(
    series: &[Extent],
    table: &TableReader,
    options: &ReadOptions,
    context: &Context,
) -> Result<()> {
    let ids = PairColumns::find(table, options)?.ids.map(|column| table.header[column].as_str());
    let is_given =
        |label: &str| outcomes::given(options).any(|(name, _)| name.split('=').next() == Some(label));
    let mut pooled = BTreeSet::new();
    for pair in grouped(series, |label| ids.contains(&label)) {
        let refuse = |label| Err(mixed(label, &values(pair.iter().map(|one| &one.labels), label), context));
        let mut labels = differing(&pair);
        labels.retain(|label| !options.ignores(label));
        if labels.contains(MODULE) {
            return refuse(MODULE);
        }
        // The table's reader takes a label such as `status` for the outcome.
        labels.retain(|label| !is_outcome(label) && !is_given(label));
        for mut place in grouped(pair.iter().copied(), |label| is_place(label) || !labels.contains(label)) {
            place.sort_by_key(|one| one.times);
            let overlap = |two: &&[&Extent]| two[0].times.zip(two[1].times).is_some_and(|(a, b)| b.0 <= a.1);
            if let Some(label) = place.windows(2).find(overlap).and_then(|two| differing(two).pop_first()) {
                return refuse(label);
            }
        }
        pooled.extend(labels);
    }
    if !pooled.is_empty() {
        context.run.notice(format!(
            "series of one user and service that differ in {} are read together",
            listed(pooled)
        ));
    }
    Ok(())
}
