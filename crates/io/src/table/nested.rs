//! A matrix as a JSON object of objects: `{"user": {"service": 12.5}}`.

use qoscast_core::{Error, Ids, Result};
use serde_json::{Map, Value};

use super::{Chunk, Format, FormatHints, Origin, Rows, TableReader};
use crate::cell::is_value;
use crate::names::OutcomeKind;
use crate::quantity::Quantity;
use crate::{Layout, limits, names};

const CORNER: &str = "user";
const MOST_CELLS: usize = 1 << 28;

fn cell(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) if is_value(text) => Some(text.clone()),
        _ => None,
    }
}

/// Whether a key names a field, and so no user or service.
fn is_field(key: &str) -> bool {
    let is_measure = || Quantity::of(key).is_named() && !key.contains(['.', '/', ':', '-']);
    is_measure()
        || names::is_id(key)
        || names::is_plain_time(key)
        || names::is_bare_value(key)
        || OutcomeKind::of(key).is_some_and(OutcomeKind::is_plain)
}

/// The rows and the labels of the columns.
fn parse(text: &str) -> Option<(Map<String, Value>, Ids)> {
    // Most documents are ruled out by their first value.
    text.split_once('{')?.1.split_once("\":")?.1.trim_start().starts_with('{').then_some(())?;
    let users: Map<String, Value> = serde_json::from_str(text).ok()?;
    let mut services = Ids::default();
    for row in users.values() {
        for (service, value) in row.as_object()? {
            cell(value)?;
            services.intern(service);
        }
    }
    let are_fields = |fields: usize, keys: usize| 2 * fields >= keys;
    let is_record = are_fields(users.keys().filter(|key| is_field(key)).count(), users.len())
        || are_fields(services.names().filter(|key| is_field(key)).count(), services.len());
    (!is_record).then_some((users, services))
}

pub(super) fn is_matrix(text: &str) -> bool {
    parse(text).is_some()
}

pub(super) fn open(origin: &Origin, text: &str) -> Result<Option<TableReader>> {
    let Some((users, services)) = parse(text) else {
        return Ok(None);
    };
    if services.len() > limits::MATRIX_COLUMNS || users.len() * services.len() > MOST_CELLS {
        return Err(Error::limit(format!(
            "{} is a matrix of more than the limit of {MOST_CELLS} cells; give one measurement a line",
            origin.name
        )));
    }
    let mut rows = Rows::default();
    for (number, (user, row)) in (1..).zip(&users) {
        let cells = services.names().map(|service| cell(&row[service]).unwrap_or_default());
        rows.push(number, std::iter::once(user.clone()).chain(cells));
    }
    let header = std::iter::once(CORNER).chain(services.names()).map(str::to_owned).collect();
    let chunks = Box::new(std::iter::once(Ok(Box::new(rows) as Box<dyn Chunk>)));
    let table = TableReader::new(Origin { noun: "row", ..origin.clone() }, Format::Json, header, chunks)?;
    let hints = FormatHints { layout: Some(Layout::Matrix), ..FormatHints::NOTHING };
    Ok(Some(TableReader { hints, index: vec![CORNER.into()], ..table }))
}
