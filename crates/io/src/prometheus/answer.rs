//! The JSON of Prometheus's query API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Labels, NAME, Sample};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer<'a> {
    #[serde(borrow)]
    data: Option<Data<'a>>,
    pub error_type: Option<String>,
    pub error: Option<String>,
    /// VictoriaMetrics says so when a storage node did not answer.
    #[serde(default)]
    pub is_partial: bool,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: String,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Point<'a>(f64, #[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Histogram<'a> {
    #[serde(borrow)]
    count: Cow<'a, str>,
    #[serde(borrow)]
    sum: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Series<'a> {
    metric: BTreeMap<String, String>,
    #[serde(borrow, default)]
    values: Vec<Point<'a>>,
    #[serde(borrow)]
    value: Option<Point<'a>>,
    #[serde(borrow, default)]
    histograms: Vec<(f64, Histogram<'a>)>,
    #[serde(borrow)]
    histogram: Option<(f64, Histogram<'a>)>,
}

/// The server's words as part of a one-line message.
pub(super) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
}

impl Answer<'_> {
    /// The series, with a native histogram as a `_sum` and a `_count`, or what is wrong with the answer.
    pub fn series(&self) -> Result<Vec<(Labels, Vec<Sample>)>, String> {
        let data = match (&self.error, &self.data) {
            (Some(error), _) => {
                return Err(format!("Prometheus answered with an error ({})", one_line(error)));
            }
            _ if self.is_partial => {
                return Err("the answer is partial, since some storage did not reply".into());
            }
            (None, Some(data)) if ["matrix", "vector"].contains(&data.result_type.as_str()) => data,
            _ => return Err("the answer holds no series".into()),
        };
        let all: Vec<Series> = serde_json::from_str(data.result.get()).map_err(|cause| {
            format!("the series are not as Prometheus writes them ({})", one_line(&cause.to_string()))
        })?;
        let mut found = Vec::new();
        for series in all {
            let histograms = || series.histograms.iter().chain(&series.histogram);
            if histograms().next().is_some() {
                // Without its name, a histogram may hold totals or rates.
                let name = series.metric.get(NAME).ok_or(
                    "the answer holds native histograms with no name, and so needs histogram_avg(rate(NAME[5m])) or NAME[1d] as its query",
                )?;
                let sums = histograms().map(|(seconds, one)| sample(*seconds, &one.sum)).collect();
                let counts = histograms().map(|(seconds, one)| sample(*seconds, &one.count)).collect();
                let parts: [(_, Result<_, _>); 2] = [("_sum", sums), ("_count", counts)];
                for (suffix, samples) in parts {
                    let mut labels = series.metric.clone();
                    labels.insert(NAME.into(), format!("{name}{suffix}"));
                    found.push((labels, samples?));
                }
            }
            let points = series.values.iter().chain(&series.value);
            let samples =
                points.map(|Point(seconds, text)| sample(*seconds, text)).collect::<Result<_, _>>()?;
            found.push((series.metric, samples));
        }
        Ok(found)
    }
}

fn sample(seconds: f64, text: &str) -> Result<Sample, String> {
    match text.parse() {
        Ok(value) => Ok(Sample { at: (seconds * 1000.0).round() as i64, value }),
        Err(_) => Err(format!("the sample {} is not a number", crate::cell::quoted(text))),
    }
}
