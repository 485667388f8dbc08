//! Counters and histograms, whose samples are totals since a process began.

use std::collections::BTreeMap;

use qoscast_core::Result;

use super::{Context, Labels, Metric, Probe, Probes, Sample, UNNAMED, sample_at};
use crate::cell::quoted;
use crate::names;

const HISTOGRAM_PARTS: [&str; 3] = ["_sum", "_count", "_bucket"];
/// A series with no name is taken for a counter only after this many rises and no fall.
const RISES_OF_AN_UNNAMED_COUNTER: usize = 30;

/// The histogram or summary that a metric of this name would be a part of.
pub(super) fn histogram_of(name: &str) -> Option<&str> {
    HISTOGRAM_PARTS.iter().find_map(|part| name.strip_suffix(part))
}

/// The name alone does not tell: curl's `time_total` is a duration.
pub(super) fn is_counter(name: &str, metric: &Metric) -> bool {
    let steps = || metric.values().flat_map(|samples| samples.windows(2));
    let rises = steps().filter(|pair| pair[1].value > pair[0].value).count();
    let falls = steps().filter(|pair| pair[1].value < pair[0].value).count();
    match name {
        UNNAMED => falls == 0 && rises >= RISES_OF_AN_UNNAMED_COUNTER,
        // A counter falls only when its process starts again.
        _ => (name.ends_with("_total") || histogram_of(name).is_some()) && 2 * falls <= rises,
    }
}

/// How far a counter rose before each sample but the first. After a restart it rose from 0.
pub(super) fn rises(samples: &[Sample]) -> Vec<Sample> {
    let rise = |pair: &[Sample]| {
        let before = if pair[1].value < pair[0].value { 0.0 } else { pair[0].value };
        Sample { at: pair[1].at, value: pair[1].value - before }
    };
    samples.windows(2).map(rise).collect()
}

/// The observations between two scrapes.
#[derive(Default)]
struct Interval {
    sum: f64,
    succeeded: f64,
    failed: f64,
}

/// Takes out the label that holds an HTTP status, such as `code="503"`, and says whether that is a failure.
fn take_status(labels: &mut Labels) -> bool {
    let is_status = |name: &str, value: &str| {
        let code = value.len() == 3 && value.replace("xx", "00").parse::<u16>().is_ok_and(|code| code < 600);
        // Envoy gives a 0 where there was no response, and gRPC where all went well.
        let words = names::words(name);
        (code || value == "0" && name == "response_code")
            && words.last().is_some_and(|word| word == "code" || word == "status")
    };
    let statuses = labels.extract_if(.., |name, value| is_status(name, value));
    statuses.filter(|(_, code)| code.starts_with(['0', '4', '5'])).count() > 0
}

/// One probe for each interval between scrapes: the mean of its observations, NaN if it had none,
/// or a failure if none of them succeeded.
pub(super) fn means(name: &str, sums: &Metric, counts: &Metric, context: &Context) -> Result<Probes> {
    let mut all = BTreeMap::<Labels, BTreeMap<i64, Interval>>::new();
    for (labels, sums) in sums {
        let counts = counts.get(labels).map_or(&[][..], Vec::as_slice);
        let totals = sums.iter().filter(|sum| !sum.value.is_nan());
        let totals: Vec<_> =
            totals.filter_map(|sum| Some((sum.at, sum.value, sample_at(counts, sum.at)?))).collect();
        if totals.is_empty() && !sums.iter().all(|sum| sum.value.is_nan()) {
            return Err(context.fault(format!(
                "a series of the histogram {} has a _sum and no _count at the same times; save both with one query",
                quoted(name)
            )));
        }
        let mut labels = labels.clone();
        let failed = take_status(&mut labels);
        let intervals = all.entry(labels).or_default();
        for (before, &(at, sum, count)) in totals.iter().zip(totals.iter().skip(1)) {
            let restarted = sum < before.1 || count < before.2;
            let (sum, count) = if restarted { (sum, count) } else { (sum - before.1, count - before.2) };
            let interval = intervals.entry(at).or_default();
            if failed {
                interval.failed += count;
            } else if count > 0.0 {
                interval.sum += sum;
                interval.succeeded += count;
            }
        }
    }
    let intervals = || all.values().flat_map(BTreeMap::values);
    if intervals().all(|one| one.succeeded + one.failed == 0.0) {
        return Err(context.fault(format!(
            "the histogram {} never rises, so it shows no observation; query it over a longer time, as with NAME[1d]",
            quoted(name)
        )));
    }
    context.run.notice(format!(
        "{name} is a histogram, so each measurement is a mean between two scrapes, and varies less than single requests do"
    ));
    let hidden: f64 = intervals().filter(|one| one.succeeded > 0.0).map(|one| one.failed).sum();
    if hidden > 0.0 {
        context.run.notice(format!(
            "{hidden} requests with an error status are left out of those means; only an interval with no success counts as failed"
        ));
    }
    let probe = |(at, one): (i64, Interval)| Probe {
        at,
        value: one.sum / one.succeeded,
        failed: one.succeeded == 0.0 && one.failed > 0.0,
    };
    Ok(all
        .into_iter()
        .map(|(labels, intervals)| (labels, intervals.into_iter().map(probe).collect()))
        .collect())
}
