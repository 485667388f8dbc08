//! The model half of `inspect`.

use std::path::Path;

use qoscast::{Model, Result, Run};
use serde_json::Value;

use crate::output::{print, print_json, table};

pub fn show(path: &Path, json: bool, run: &Run) -> Result<()> {
    let description = Model::open(path, run)?.describe();
    if json {
        return print_json(&description);
    }
    let fields = qoscast::core::settings::to_json(&description);
    let rows = fields
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| vec![key.replace('_', " "), plain(value)]);
    print(&table(&rows.filter(|row| !row[1].is_empty()).collect::<Vec<_>>()))
}

/// A JSON value without its punctuation.
pub fn plain(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            Vec::from_iter(items.iter().map(plain)).join("; ")
        }
        Value::Array(items) => join(items.iter().map(plain).collect()),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !plain(value).is_empty());
            join(set.map(|(key, value)| format!("{key}={}", plain(value))).collect())
        }
        other => other.to_string(),
    }
}
