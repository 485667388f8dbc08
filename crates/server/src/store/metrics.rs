//! The metrics that the stored values are of.

use qoscast::core::names;
use qoscast::{Model, Result};
use rusqlite::{Connection, params};

use super::Store;

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub unit: Option<String>,
}

impl Metric {
    /// With the unit that its name states.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), unit: qoscast::io::unit_in_name(name).map(Into::into) }
    }

    pub fn all_of(model: &Model) -> Vec<Self> {
        let conventions = model.metric_conventions().into_iter();
        conventions.map(|own| Self { name: own.names.value, unit: own.unit }).collect()
    }

    pub fn is(&self, name: &str) -> bool {
        names::same(&self.name, name)
    }

    /// Its place in `list`, to which it is added if it is new.
    pub fn add_to(self, list: &mut Vec<Self>) -> usize {
        list.iter().position(|known| known.is(&self.name)).unwrap_or_else(|| {
            list.push(self);
            list.len() - 1
        })
    }
}

/// In the order of their numbers, which count from 1.
pub(super) fn stored(db: &Connection) -> rusqlite::Result<Vec<Metric>> {
    let mut query = db.prepare_cached("SELECT name, unit FROM metrics ORDER BY number")?;
    query.query_map([], |row| Ok(Metric { name: row.get(0)?, unit: row.get(1)? }))?.collect()
}

/// Stores those of `metrics` that are new, and gives all that are stored.
pub(super) fn add(db: &Connection, metrics: &[Metric]) -> rusqlite::Result<Vec<Metric>> {
    let mut all = stored(db)?;
    for metric in metrics {
        let count = all.len();
        if metric.clone().add_to(&mut all) == count {
            db.execute(
                "INSERT INTO metrics VALUES (?, ?, ?)",
                params![count as i64 + 1, metric.name, metric.unit],
            )?;
        }
    }
    Ok(all)
}

/// Makes the metrics of `model` the store's, with their spelling and units.
pub(super) fn adopt(db: &Connection, model: &Model) -> rusqlite::Result<()> {
    if is_renamed(&stored(db)?, model) {
        db.execute("UPDATE metrics SET name = ?", [&model.names().value])?;
    }
    let own = Metric::all_of(model);
    for (number, stored) in (1..).zip(add(db, &own)?) {
        if let Some(Metric { name, unit }) = own.iter().find(|metric| metric.is(&stored.name)) {
            db.execute(
                "UPDATE metrics SET name = ?, unit = ? WHERE number = ?",
                params![name, unit, number],
            )?;
        }
    }
    Ok(())
}

/// A model of one metric that is served from a store of one takes it for its own, whatever its name.
pub(super) fn is_renamed(stored: &[Metric], model: &Model) -> bool {
    matches!(stored, [only] if !model.has_several_metrics() && !only.is(&model.names().value))
}

impl Store {
    /// Those of `model`, and then the others that are stored. The first is that of a value without a name.
    pub fn metrics(&self, model: Option<&Model>) -> Result<Vec<Metric>> {
        let mut all = model.map(Metric::all_of).unwrap_or_default();
        for metric in self.ask(stored)? {
            metric.add_to(&mut all);
        }
        Ok(all)
    }
}
