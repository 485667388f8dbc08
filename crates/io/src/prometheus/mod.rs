//! Prometheus series as a long table: labels become ids and attributes, and the blackbox
//! exporter's `probe_success` is joined to its durations.

mod answer;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use qoscast_core::{Error, Result, Run};

pub(crate) use server::query;

use crate::measure::Skip;
use crate::options::says_none;
use crate::table::{Chunk, Format, Origin, Table, Visitor, listed, quoted};
use crate::{ReadOptions, limits};
use answer::Answer;

const NAME: &str = "__name__";
const SUCCESS: &str = "probe_success";
/// Labels that tell apart different measures of one probe.
const MEASURE_LABELS: [&str; 3] = ["phase", "quantile", "le"];
/// How long a range query goes on repeating the last sample, by default.
const LOOKBACK_MILLISECONDS: u64 = 300_000;
const SAMPLES_PER_CHUNK: usize = 1 << 14;

type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy)]
struct Sample {
    /// In milliseconds.
    at: i64,
    value: f64,
}

/// The series of every Prometheus source.
#[derive(Default)]
pub(crate) struct Collection {
    series: BTreeMap<Labels, Vec<Sample>>,
    names: Vec<String>,
    samples: usize,
    repeats: u64,
    warnings: Vec<String>,
}

pub(crate) struct Joined {
    pub table: Table,
    /// With the table's value, time and success columns named.
    pub options: ReadOptions,
    pub skipped: [(Skip, u64); 2],
}

fn metric(labels: &Labels) -> &str {
    labels.get(NAME).map_or("value", String::as_str)
}

/// The name of the series that says which probes succeeded, if one is called for.
fn success_metric(options: &ReadOptions, is_probe: bool) -> Option<&str> {
    let given = options.success_column.as_deref().or(is_probe.then_some(SUCCESS));
    given.filter(|_| !says_none(&options.success_column))
}

/// Drops the copies that a range query makes where its step is shorter than the scrape interval.
/// Only a value of six digits or more is taken for a copy: two probes may well both give 12.5.
fn drop_step_copies(samples: &mut Vec<Sample>) {
    let digits = |value: f64| {
        format!("{value:e}").bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count()
    };
    samples.dedup_by(|next, kept| {
        next.value == kept.value
            && next.at.abs_diff(kept.at) <= LOOKBACK_MILLISECONDS
            && digits(next.value) >= 6
    });
}

/// A series's labels in the order of the table's columns, and its samples with their success.
type Rows = (Vec<String>, Vec<(Sample, bool)>);

struct Samples {
    series: Vec<Rows>,
    first: u64,
}

impl Chunk for Samples {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let (mut time, mut value, mut number) = (String::new(), ryu::Buffer::new(), self.first);
        for (labels, samples) in &self.series {
            for (sample, succeeded) in samples {
                time.clear();
                let _ = match jiff::Timestamp::from_millisecond(sample.at) {
                    Ok(instant) => write!(time, "{instant}"),
                    Err(_) => write!(time, "{} ms", sample.at),
                };
                let own = [time.as_str(), value.format(sample.value), if *succeeded { "1" } else { "0" }];
                origin.offer(
                    &own.into_iter().chain(labels.iter().map(String::as_str)).collect::<Vec<_>>(),
                    number,
                    each,
                )?;
                number += 1;
            }
        }
        Ok(())
    }
}

fn chunks(all: Vec<Rows>) -> Vec<Result<Box<dyn Chunk>>> {
    let mut chunks: Vec<Samples> = Vec::new();
    let mut number = 1;
    for rows in all {
        if chunks.last().is_none_or(|last| number - last.first >= SAMPLES_PER_CHUNK as u64) {
            chunks.push(Samples { series: Vec::new(), first: number });
        }
        number += rows.1.len() as u64;
        chunks.last_mut().expect("one was just added").series.push(rows);
    }
    chunks.into_iter().map(|chunk| Ok(Box::new(chunk) as Box<dyn Chunk>)).collect()
}

impl Collection {
    /// Returns the number of samples added.
    fn add(&mut self, series: Vec<(Labels, Vec<Sample>)>) -> Result<usize> {
        let before = self.samples;
        for (labels, samples) in series.into_iter().filter(|(_, samples)| !samples.is_empty()) {
            self.samples += samples.len();
            self.series.entry(labels).or_default().extend(samples);
        }
        if self.samples > limits::SAMPLES {
            return Err(Error::Limit(format!(
                "there are more than the limit of {} Prometheus samples; select fewer series or a shorter time",
                limits::SAMPLES
            )));
        }
        Ok(self.samples - before)
    }

    /// Adds the answers that a file holds, one after another.
    pub fn add_saved(&mut self, name: &str, text: &str) -> Result<()> {
        for answer in serde_json::Deserializer::from_str(text).into_iter::<Answer>() {
            let fault = |cause: String| {
                Error::Data(format!("{name}: {cause}; run the query again and save its whole answer"))
            };
            let answer = answer.map_err(|cause| {
                fault(format!(
                    "this is not valid JSON from Prometheus ({})",
                    answer::one_line(&cause.to_string())
                ))
            })?;
            let mut series = answer.series().map_err(fault)?;
            for (_, samples) in &mut series {
                let before = samples.len();
                drop_step_copies(samples);
                self.repeats += (before - samples.len()) as u64;
            }
            self.add(series)?;
            self.warnings.extend(
                answer.warnings.iter().map(|warning| format!("{name} warns: {}", answer::one_line(warning))),
            );
        }
        self.names.push(name.to_owned());
        Ok(())
    }

    fn metrics(&self) -> impl Iterator<Item = &str> {
        self.series.keys().map(metric).collect::<BTreeSet<_>>().into_iter()
    }

    /// The name of the one metric that holds the values.
    fn value_metric(&self, name: &str, options: &ReadOptions) -> Result<String> {
        let success = success_metric(options, true).unwrap_or(SUCCESS);
        let all: Vec<&str> = self.metrics().filter(|metric| *metric != success).collect();
        let named = |wanted: &String| all.iter().find(|metric| *metric == wanted);
        let earlier = options.like.as_ref().map(|like| &like.names.value);
        match (options.value_column.as_ref().map_or_else(|| earlier.and_then(named), named), &all[..]) {
            (Some(metric), _) => Ok((*metric).to_owned()),
            // A query's result may have no name, and the option can give it one.
            (None, ["value"]) => Ok(options.value_column.clone().unwrap_or_else(|| "value".into())),
            (None, [only]) if options.value_column.is_none() => Ok((*only).to_owned()),
            (None, []) => Err(Error::Data(format!(
                "{name} holds no durations; query a series such as probe_duration_seconds"
            ))),
            _ => Err(Error::Data(format!(
                "{name} holds the metrics {}; choose one with --value-column",
                listed(all)
            ))),
        }
    }

    /// The table of all the samples, if there was any Prometheus source.
    pub fn join(mut self, options: &ReadOptions, run: &Run) -> Result<Option<Joined>> {
        if self.names.is_empty() {
            return Ok(None);
        }
        self.warnings.iter().for_each(|warning| run.notice(warning));
        let name = self.names.join(", ");
        let value = self.value_metric(&name, options)?;
        let has_success = self.metrics().any(|metric| metric == SUCCESS);
        let success = success_metric(options, has_success || value.starts_with("probe_"));
        let (mut values, mut successes) = (Vec::new(), BTreeMap::new());
        let unnamed = !self.metrics().any(|metric| metric == value);
        for (mut labels, mut samples) in self.series {
            let before = samples.len();
            samples.sort_by_key(|sample| sample.at);
            samples.dedup_by_key(|sample| sample.at);
            let metric = labels.remove(NAME);
            if metric.is_some() && metric.as_deref() == success {
                successes.insert(labels, samples);
            } else if metric.map_or(unnamed, |metric| metric == value) {
                self.repeats += (before - samples.len()) as u64;
                values.push((labels, samples));
            }
        }
        if let Some(success) = success.filter(|_| successes.is_empty()) {
            return Err(Error::Data(format!(
                "{name} has {value} but no {success}, so failed probes would pass for fast ones; also give a saved \
                 answer for {success} over the same times, or pass --success-column none",
                value = answer::one_line(&value)
            )));
        }
        let columns = label_columns(&name, &values)?;
        let success_keys: BTreeSet<Vec<&String>> =
            successes.keys().map(|labels| labels.keys().collect()).collect();
        let (mut all, mut unknown) = (Vec::new(), 0);
        for (labels, samples) in values {
            let shared = |keys: &Vec<&String>| {
                keys.iter()
                    .map(|&key| Some((key.clone(), labels.get(key)?.clone())))
                    .collect::<Option<Labels>>()
            };
            let outcomes = successes
                .get(&labels)
                .or_else(|| success_keys.iter().take(100).find_map(|keys| successes.get(&shared(keys)?)));
            let succeeded = |sample: &Sample| match outcomes {
                Some(outcomes) => {
                    let outcome =
                        outcomes[outcomes.binary_search_by_key(&sample.at, |outcome| outcome.at).ok()?];
                    (!outcome.value.is_nan()).then_some(outcome.value >= 1.0)
                }
                None => success.is_none().then_some(true),
            };
            let rows: Vec<_> =
                samples.iter().filter_map(|sample| Some((*sample, succeeded(sample)?))).collect();
            unknown += (samples.len() - rows.len()) as u64;
            all.push((
                columns.iter().map(|column| labels.get(column).cloned().unwrap_or_default()).collect(),
                rows,
            ));
        }
        if all.iter().all(|(_, rows): &Rows| rows.is_empty()) {
            return Err(Error::Data(format!(
                "{name}: no success sample has the labels and time of a duration; query both with the same start, end and step"
            )));
        }
        // A column with no name is not used.
        let success_name = success.unwrap_or("");
        let header = ["time", &value, success_name].map(str::to_owned).into_iter().chain(columns).collect();
        let table = Table::new(
            Origin { name, noun: "sample" },
            Format::Prometheus,
            header,
            Box::new(chunks(all).into_iter()),
        )?;
        let time_column =
            if says_none(&options.time_column) { options.time_column.clone() } else { Some("time".into()) };
        let success_column = Some(success.unwrap_or("none").to_owned());
        let options =
            ReadOptions { value_column: Some(value), time_column, success_column, ..options.clone() };
        Ok(Some(Joined {
            table,
            options,
            skipped: [(Skip::RepeatedSample, self.repeats), (Skip::UnknownSuccess, unknown)],
        }))
    }
}

fn label_columns(name: &str, series: &[(Labels, Vec<Sample>)]) -> Result<Vec<String>> {
    for label in MEASURE_LABELS {
        let kinds: BTreeSet<&String> = series.iter().filter_map(|(labels, _)| labels.get(label)).collect();
        if let (Some(first), 2..) = (kinds.first(), kinds.len()) {
            return Err(Error::Data(format!(
                "{name} mixes series whose {label} is {}; select one in the query, as in {{{label}={}}}",
                listed(&kinds),
                quoted(first)
            )));
        }
    }
    let columns: BTreeSet<&String> = series.iter().flat_map(|(labels, _)| labels.keys()).collect();
    if columns.len() > limits::COLUMNS {
        return Err(Error::Limit(format!(
            "{name} has more labels than the limit of {}; drop some in the query",
            limits::COLUMNS
        )));
    }
    Ok(columns.into_iter().cloned().collect())
}
