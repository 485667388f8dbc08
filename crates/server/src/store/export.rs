//! The store as a table that `qoscast fit` reads.

use std::path::Path;

use qoscast::core::LogPosition;
use qoscast::io::{Field, TableWriter, Texts};
use qoscast::{Entities, Observation, Result};

use super::{Change, Store};
use crate::names::heading;

const ROWS_PER_ROUND: i64 = 1 << 16;

/// Writes every stored measurement, and gives their number. A server may be using the store.
pub fn export(path: &Path, output: Option<&Path>) -> Result<u64> {
    let store = Store::open(path)?;
    let (end, names, metrics) = (store.end()?, store.column_names()?, store.metrics(None)?);
    let has_several = metrics.len() > 1;
    let mut entities = <[Entities; 2]>::default();
    for attribute in store.attributes(0, end.attributes)? {
        let entities = &mut entities[attribute.side as usize];
        let entity = entities.ids.intern(&attribute.id);
        entities.column_mut(&heading(attribute.side, &attribute.name)).set(entity, &attribute.value);
    }
    for edit in store.edits(0)? {
        if let Change::Attribute { name, value } = &edit.change {
            let entities = &mut entities[edit.side as usize];
            let entity = entities.ids.intern(&edit.id);
            entities.column_mut(&heading(edit.side, name)).set(entity, value.as_deref().unwrap_or(""));
        }
    }
    let sql = "SELECT EXISTS (SELECT 1 FROM measurements WHERE value IS NULL)";
    let failures: bool = store.ask(|db| db.query_row(sql, [], |row| row.get(0)))?;

    let mut header = vec![names.user, names.service];
    header.extend(names.time.clone());
    header.extend(entities.iter().flat_map(|side| &side.columns).map(|column| column.name.clone()));
    header.extend(failures.then(|| "success".into()));
    header.push(LogPosition::COLUMN.into());
    header.extend(has_several.then(|| "metric".into()));
    let identity = store.identity()?;
    let text_columns = header.len();
    header.push(metrics.first().filter(|_| !has_several).map_or(names.value, |only| only.name.clone()));

    let mut writer = TableWriter::create_from(output, &header, &[path.to_owned()])?;
    let mut count = 0;
    for after in (store.expired()?..end.rows).step_by(ROWS_PER_ROUND as usize) {
        let (mut columns, mut values) = (vec![Texts::default(); text_columns], Vec::new());
        store.measurements(after, end.rows.min(after + ROWS_PER_ROUND), |number, row| {
            let (ids, failed) = ([&*row.user, &*row.service], row.value == Observation::FAILED);
            let time = names.time.as_ref().map(|_| row.time.to_string());
            let attributes = entities.iter().zip(ids).flat_map(|(entities, id)| {
                let entity = entities.ids.find(id);
                entities.columns.iter().map(move |column| entity.and_then(|e| column.get(e)).unwrap_or(""))
            });
            let success = failures.then_some(if failed { "0" } else { "1" });
            let position = format!("{identity}:{number}");
            let texts =
                ids.into_iter().chain(time.as_deref()).chain(attributes).chain(success).chain([&*position]);
            let texts = texts.chain(has_several.then_some(&*row.metric));
            columns.iter_mut().zip(texts).for_each(|(column, text)| column.push(text));
            values.push(if failed { f32::NAN } else { row.value });
            Ok(())
        })?;
        count += values.len() as u64;
        writer.write(&Vec::from_iter(columns.iter().map(Field::Text).chain([Field::Number(&values)])))?;
    }
    writer.finish()?;
    Ok(count)
}
