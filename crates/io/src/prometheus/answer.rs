//! The JSON of Prometheus's query API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Labels, Sample};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer<'a> {
    #[serde(borrow)]
    data: Option<Data<'a>>,
    pub error_type: Option<String>,
    error: Option<String>,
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
struct Series<'a> {
    metric: BTreeMap<String, String>,
    #[serde(borrow, default)]
    values: Vec<Point<'a>>,
    #[serde(borrow)]
    value: Option<Point<'a>>,
}

/// The server's words as part of a one-line message.
pub(super) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
}

impl Answer<'_> {
    /// The series, or what is wrong with the answer.
    pub fn series(&self) -> Result<Vec<(Labels, Vec<Sample>)>, String> {
        let data = match (&self.error, &self.data) {
            (Some(error), _) => {
                return Err(format!("Prometheus answered with an error ({})", one_line(error)));
            }
            (None, Some(data)) if ["matrix", "vector"].contains(&data.result_type.as_str()) => data,
            _ => return Err("the answer holds no series".into()),
        };
        let all: Vec<Series> = serde_json::from_str(data.result.get()).map_err(|cause| {
            format!("the series are not as Prometheus writes them ({})", one_line(&cause.to_string()))
        })?;
        let sample = |Point(seconds, text): &Point| match text.parse() {
            Ok(value) => Ok(Sample { at: (seconds * 1000.0).round() as i64, value }),
            Err(_) => Err(format!("the sample {} is not a number", crate::table::quoted(text))),
        };
        let convert = |series: Series| {
            let samples = series.values.iter().chain(&series.value).map(sample).collect::<Result<_, _>>()?;
            Ok((series.metric, samples))
        };
        all.into_iter().map(convert).collect()
    }
}
