//! The series that say which probes failed.

use std::collections::{BTreeMap, BTreeSet};

use qoscast_core::{Parameter, Result, message};

use super::measure::Measure;
use super::{Context, Labels, Metric, Metrics, Probe, Probes, Sample, counters, sample_at};
use crate::cell::{listed, quoted};
use crate::options::says_none;
use crate::{ReadOptions, names};

const PROBE_SUCCESS: &str = "probe_success";
/// How an exporter's durations begin, and the series, by any of its names, in which it reports failures.
const EXPORTERS: [(&str, &[&str]); 3] = [
    ("probe_", &[PROBE_SUCCESS]),
    ("ping_rtt_", &["ping_loss_ratio", "ping_loss_percent"]),
    // It counts the pings sent, and observes only those that come back.
    ("smokeping_response_duration_", &["smokeping_requests_total"]),
];
const OUTCOME_WORDS: [&str; 10] =
    ["success", "up", "loss", "lost", "failed", "failure", "failures", "error", "errors", "timeouts"];
/// Outcome series may lack some labels of the durations, in at most this many ways.
const LABEL_SETS: usize = 100;

/// The names that the options give, each with whether it is true for a failure.
pub(super) fn given(options: &ReadOptions) -> impl Iterator<Item = (&str, bool)> {
    let both = [(&options.success_column, false), (&options.failure_column, true)];
    let named = both.into_iter().filter(|(option, _)| !says_none(option));
    named.filter_map(|(option, is_failure)| Some((option.as_deref()?, is_failure)))
}

/// The names under which the exporter of this metric reports failures, unless the options say otherwise.
pub(super) fn usual(metric: &str, options: &ReadOptions) -> &'static [&'static str] {
    let exporter = EXPORTERS.iter().find(|(start, _)| metric.starts_with(start));
    exporter.filter(|_| options.success_column.is_none()).map_or(&[], |(_, names)| names)
}

/// Whether the metric gives values only if it is asked for by name.
pub(super) fn is_only_outcome(name: &str, options: &ReadOptions) -> bool {
    EXPORTERS.iter().any(|(_, names)| names.contains(&name)) || given(options).any(|(given, _)| given == name)
}

/// The word that makes an outcome of `ping_loss_ratio` or `dns_errors_total`.
fn outcome_word(name: &str) -> Option<String> {
    let mut words = names::words(name).into_iter();
    let last = words.rfind(|word| !["total", "count", "ratio", "percent", "rate"].contains(&word.as_str()));
    last.filter(|word| OUTCOME_WORDS.contains(&word.as_str()))
}

fn is_loss(name: &str) -> bool {
    names::words(name).iter().any(|word| word == "loss")
}

pub(super) struct Outcome<'a> {
    pub name: &'a str,
    pub is_failure: bool,
    series: &'a Metric,
}

/// The outcomes to join, which are those given or else those that are plain. Others are asked about.
pub(super) fn find<'a>(
    metrics: &'a Metrics,
    measure: &Measure,
    probes: &Probes,
    context: &Context,
) -> Result<Vec<Outcome<'a>>> {
    let (options, value) = (context.options, quoted(&measure.metric));
    let named = |name: &str, is_failure| {
        metrics.get_key_value(name).map(|(name, series)| Outcome { name, is_failure, series })
    };
    let mut found = Vec::new();
    for (name, is_failure) in given(options) {
        match named(name, is_failure) {
            Some(outcome) => found.push(outcome),
            // A label is a column, which the table's reader knows how to read.
            None if probes
                .keys()
                .any(|labels| labels.contains_key(name.split('=').next().unwrap_or(name))) => {}
            None => {
                return Err(context.fault(format!(
                    "there is no series {} over the times of {value}; check the name, or also give a saved answer for it",
                    quoted(name)
                )));
            }
        }
    }
    if options.success_column.is_some() {
        return Ok(found);
    }
    let usual = usual(&measure.metric, options);
    let mut plain = usual.iter().chain(&[PROBE_SUCCESS]);
    match plain.find_map(|name| named(name, *name != PROBE_SUCCESS)) {
        Some(outcome) if found.iter().all(|given| given.name != outcome.name) => found.push(outcome),
        _ if options.failure_column.is_some() => {}
        _ if usual == [PROBE_SUCCESS] && measure.metric != PROBE_SUCCESS => {
            return Err(context.fault(format!(
                "there is {value} but no {PROBE_SUCCESS}, so failed probes would pass for fast ones; also give a \
                 saved answer for {PROBE_SUCCESS} over the same times"
            )));
        }
        _ => {
            let others =
                metrics.iter().filter(|(name, _)| outcome_word(name).is_some() && !options.ignores(name));
            let others = others.map(|(name, series)| Outcome { name, is_failure: true, series });
            found
                .extend(others.filter(|other| other.series.keys().any(|labels| probes.contains_key(labels))));
            if found.iter().any(|other| !is_loss(other.name)) {
                let names = listed(found.iter().map(|other| other.name));
                return Err(context
                    .fault(format!("{names} may say which probes failed"))
                    .advise(message![
                        "name the one that does with ",
                        Parameter::SuccessColumn,
                        " if it is 1 for a success, or ",
                        Parameter::FailureColumn,
                        " if it is above 0 for a failure"
                    ])
                    .advise(message!["else give it to ", Parameter::IgnoreColumn]));
            }
            if let ([], [name, ..]) = (&found[..], usual) {
                context
                    .run
                    .notice(format!("lost probes are not counted, since {} has no {name}", context.name));
            }
        }
    }
    Ok(found)
}

/// Whether a sample of an outcome series is a failure.
#[derive(Clone, Copy)]
enum Rule {
    Success,
    /// From this value on a probe has failed; below it, only if it has no duration.
    FailureFrom(f64),
}

impl Rule {
    fn fails(self, outcome: f64, duration: f64) -> bool {
        match self {
            Self::Success => outcome < 1.0,
            Self::FailureFrom(all) => {
                outcome > 0.0 && (outcome >= all || duration == 0.0 || duration.is_nan())
            }
        }
    }

    /// The samples that would be failures with no duration. Outside `span`, those beyond a probe
    /// that was answered are of a time that the durations do not cover.
    fn lost(self, outcomes: &[Sample], (first, last): (i64, i64)) -> impl Iterator<Item = Probe> {
        let answered = || outcomes.iter().filter(|sample| self.was_answered(sample)).map(|sample| sample.at);
        let start = answered().rfind(|&at| at < first).unwrap_or(i64::MIN);
        let end = answered().find(|&at| at > last).unwrap_or(i64::MAX);
        let lost = outcomes
            .iter()
            .filter(move |one| start < one.at && one.at < end && self.fails(one.value, f64::NAN));
        lost.map(|sample| Probe { at: sample.at, value: f64::NAN, failed: true })
    }

    fn was_answered(self, outcome: &Sample) -> bool {
        !self.fails(outcome.value, 1.0)
    }
}

impl Outcome<'_> {
    fn rule(&self, is_counter: bool) -> Rule {
        let words = names::words(self.name);
        let says = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let above_one = || self.series.values().flatten().any(|sample| sample.value > 1.0);
        match self.is_failure {
            false => Rule::Success,
            true if is_counter => Rule::FailureFrom(f64::INFINITY),
            true if says(&["percent", "pct"]) || is_loss(self.name) && above_one() => {
                Rule::FailureFrom(100.0)
            }
            true if says(&["loss", "ratio"]) => Rule::FailureFrom(1.0),
            true => Rule::FailureFrom(0.0),
        }
    }

    /// Marks the probes that failed, and adds those that left no duration. Gives the number that
    /// were dropped because nothing says whether they succeeded.
    pub fn apply(&self, probes: &mut Probes, measure: &Measure, context: &Context) -> Result<u64> {
        let (name, is_counter) = (quoted(self.name), counters::is_counter(self.name, self.series));
        if is_counter && !(self.is_failure && measure.is_histogram) {
            return Err(context.fault(format!(
                "{name} is a cumulative counter, which does not say whether a given probe failed; give a series \
                 that is 0 or 1 for each, such as a recording rule for increase(NAME[1m]) > bool 0"
            )));
        }
        let rises =
            || self.series.iter().map(|(labels, all)| (labels.clone(), counters::rises(all))).collect();
        let rises: Option<Metric> = is_counter.then(rises);
        let (series, rule) = (rises.as_ref().unwrap_or(self.series), self.rule(is_counter));
        let times = probes.values().flatten().map(|probe| probe.at);
        let span = times.fold((i64::MAX, i64::MIN), |(first, last), at| (first.min(at), last.max(at)));
        let label_sets: BTreeSet<Vec<&String>> =
            series.keys().map(|labels| labels.keys().collect()).collect();

        // The series of durations that each outcome series belongs to.
        let mut owners = BTreeMap::<&Labels, Vec<Labels>>::new();
        let (mut joined, mut dropped) = (false, 0);
        for (labels, probes) in probes.iter_mut() {
            let shared = |keys: &Vec<&String>| {
                keys.iter()
                    .map(|&key| Some((key.clone(), labels.get(key)?.clone())))
                    .collect::<Option<Labels>>()
            };
            let mut fewer = label_sets.iter().take(LABEL_SETS).filter_map(shared);
            let own =
                series.get_key_value(labels).or_else(|| fewer.find_map(|some| series.get_key_value(&some)));
            if let Some((own, _)) = own {
                owners.entry(own).or_default().push(labels.clone());
            }
            let (outcomes, before) = (own.map_or(&[][..], |(_, samples)| samples), probes.len());
            probes.retain_mut(|probe| {
                let outcome = sample_at(outcomes, probe.at);
                joined |= outcome.is_some();
                probe.failed |= outcome.is_some_and(|outcome| rule.fails(outcome, probe.value));
                // A series of errors often begins with the first error.
                outcome.is_some() || self.is_failure
            });
            dropped += (before - probes.len()) as u64;
        }
        let jobs: BTreeSet<_> = probes.keys().map(|labels| labels.get("job").cloned()).collect();
        for (labels, outcomes) in series {
            // The blackbox exporter gives a dead target durations too, so one without them was not selected.
            let is_dead_target = self.name != PROBE_SUCCESS
                && jobs.contains(&labels.get("job").cloned())
                && !outcomes.iter().any(|sample| rule.was_answered(sample));
            let owners = match owners.remove(labels) {
                Some(owners) => owners,
                None if is_dead_target => vec![labels.clone()],
                None => continue,
            };
            let mut lost = Vec::from_iter(rule.lost(outcomes, span));
            for known in owners.iter().filter_map(|owner| probes.get(owner)) {
                lost.retain(|lost| known.binary_search_by_key(&lost.at, |probe| probe.at).is_err());
            }
            joined |= is_dead_target;
            let own = probes.entry(owners[0].clone()).or_default();
            own.extend(lost);
            own.sort_by_key(|probe| probe.at);
        }
        if !joined {
            return Err(context.fault(format!(
                "no sample of {name} has the labels and time of a duration; query both with the same start, end and step"
            )));
        }
        Ok(dropped)
    }
}
