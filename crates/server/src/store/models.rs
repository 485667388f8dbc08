//! The record of the model files that were served.

use qoscast::core::ColumnNames;
use qoscast::{Model, Result};
use rusqlite::{OptionalExtension, params};

use super::{Position, Store, add_step, end};

/// What the stored values are, as the latest model had it.
pub struct Quantity {
    pub names: ColumnNames,
    pub unit: Option<String>,
}

/// For a store that no model has been served from.
impl Default for Quantity {
    fn default() -> Self {
        Self { names: ColumnNames { time: Some("time".into()), ..ColumnNames::default() }, unit: None }
    }
}

impl Store {
    /// How many stored measurements the model file with this digest contains, if it was served before.
    pub fn recorded(&self, digest: &str) -> Result<Option<i64>> {
        let sql = "SELECT includes FROM models WHERE digest = ?";
        self.ask(|db| db.query_row(sql, [digest], |row| row.get(0)).optional())
    }

    /// Whether this is the model that was served last, which the steps and the snapshot are of.
    pub fn is_latest(&self, digest: &str, includes: i64) -> Result<bool> {
        let sql = "SELECT digest, includes FROM models ORDER BY number DESC LIMIT 1";
        let latest = self.ask(|db| db.query_row(sql, [], |row| row.try_into()).optional())?;
        Ok(latest == Some((digest.to_owned(), includes)))
    }

    /// Makes `model` the latest. It has taken the log in `steps`.
    pub fn record(&mut self, digest: &str, includes: i64, model: &Model, steps: &[Position]) -> Result<()> {
        self.discard_snapshot()?;
        let (names, unit) = (model.names(), model.conventions().unit);
        let time = model.timeline().map(|_| names.time.as_deref().unwrap_or("time"));
        self.write(|db| {
            // An empty store takes any model, so the earlier ones may have nothing to do with it.
            if end(db)? == Position::default() {
                db.execute("DELETE FROM models", [])?;
            }
            db.execute("DELETE FROM steps", [])?;
            steps.iter().try_for_each(|&step| add_step(db, step))?;
            db.execute("INSERT OR REPLACE INTO metrics VALUES (1, ?, ?)", params![names.value, unit])?;
            let superseded = "UPDATE store SET unmarked_export = NULL WHERE unmarked_export <= ?";
            db.execute(superseded, [includes])?;
            let values = params![digest, includes, names.user, names.service, time];
            db.execute("INSERT OR REPLACE INTO models VALUES (NULL, ?, ?, ?, ?, ?)", values).map(drop)
        })
    }

    /// Says what the values are, before any model does.
    pub fn name_values(&mut self, name: &str, unit: Option<&str>) -> Result<()> {
        self.write(|db| {
            db.execute("INSERT OR IGNORE INTO metrics VALUES (1, ?, ?)", params![name, unit]).map(drop)
        })
    }

    pub fn quantity(&self) -> Result<Option<Quantity>> {
        let sql = "SELECT ifnull(user_column, 'user'), ifnull(service_column, 'service'),
                          iif(digest IS NULL, 'time', time_column), name, unit
                   FROM metrics LEFT JOIN models WHERE metrics.number = 1 ORDER BY models.number DESC LIMIT 1";
        let found = self.ask(|db| db.query_row(sql, [], |row| row.try_into()).optional())?;
        Ok(found.map(|(user, service, time, value, unit)| Quantity {
            names: ColumnNames { user, service, time, value },
            unit,
        }))
    }
}
