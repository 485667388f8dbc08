//! Model files of format 1. A point model's parameters are read as they are. The default model's
//! are not: it is fitted again from the measurements and attributes that the file holds.

use std::path::Path;

use qoscast_core::{Action, Error, LogPosition, Result, Run, Store, message};
use serde_json::{Value, json};

use super::{Contents, Manifest, Model};
use crate::ModelSpec;

pub(super) fn manifest(mut old: Value, store: &Store) -> Result<Manifest> {
    let fields = old.as_object_mut().ok_or_else(|| Error::damaged("it has no manifest"))?;
    let [names, unit, max_value] =
        ["names", "unit", "max_value"].map(|key| fields.remove(key).unwrap_or_default());
    fields.insert("schema".into(), json!({"names": names, "unit": unit, "max_value": max_value}));
    fields.insert("positions".into(), json!([LogPosition::of_file(&store.digest())]));
    serde_json::from_value(old).map_err(Error::damaged)
}

pub(super) fn fit_again(contents: Contents, spec: &ModelSpec, path: &Path, run: &Run) -> Result<Model> {
    let (data, name) = (contents.dataset(), path.display());
    let forgotten =
        contents.describe_forgotten(data.rows.len()).map(|text| format!("; {text}")).unwrap_or_default();
    let rows = data.rows.len();
    run.notice(
        message![
            "{name} has format 1, so it is fitted again from the {rows} measurements that it holds{forgotten}"
        ]
        .advise(message!["to do that once and for all, ", Action::Convert(name.to_string())]),
    );
    let old = contents.manifest;
    let mut model = Model::fit(&data, spec, &run.with_seed(old.seed))?;
    model.manifest.fitted_rows = old.fitted_rows.saturating_add(old.updated_rows);
    Ok(model)
}
