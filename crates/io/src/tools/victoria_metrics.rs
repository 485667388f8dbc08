//! VictoriaMetrics' `/api/v1/export`: one series a line, with its raw samples.

use qoscast_core::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use super::parse;
use crate::prometheus::{Collection, Labels, Sample};
use crate::table::TableReader;

pub const KEYS: [&[&str]; 2] = [&["metric", "__name__", "values"], &["metric", "values", "timestamps"]];

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    values: Vec<Value>,
    timestamps: Vec<i64>,
}

/// A stale marker is null, and an infinity is text.
fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(f64::NAN)
}

pub fn read(mut records: TableReader, into: &mut Collection) -> Result<()> {
    let mut all = Vec::new();
    records.visit(&mut |record| {
        // Older versions write these words bare, which JSON does not allow.
        let mended = |_| record.get(0).replace("+Inf", "null").replace("-Inf", "null").replace("NaN", "null");
        let series = parse::<Series>("VictoriaMetrics", record.get(0));
        let Series { metric, values, timestamps } =
            series.map_err(mended).or_else(|text| parse("VictoriaMetrics", &text))?;
        if values.len() != timestamps.len() {
            return Err(Error::data("the series has not one time for each value; export it again"));
        }
        let samples =
            timestamps.into_iter().zip(&values).map(|(at, value)| Sample { at, value: number(value) });
        all.push((metric, samples.collect()));
        Ok(())
    })?;
    into.add_raw(records.name(), all)
}
