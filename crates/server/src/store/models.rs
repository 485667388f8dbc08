//! The record of the model files that were served.

use qoscast::core::ColumnNames;
use qoscast::{Model, Result};
use rusqlite::{OptionalExtension, params};

use super::{Position, Store, add_step, end, metrics};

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
        let names = model.names();
        let time = model.timeline().map(|_| names.time.as_deref().unwrap_or("time"));
        self.write(|db| {
            // An empty store takes any model, so the earlier ones may have nothing to do with it.
            if end(db)? == Position::default() {
                db.execute_batch("DELETE FROM models; DELETE FROM metrics")?;
            }
            db.execute("DELETE FROM steps", [])?;
            steps.iter().try_for_each(|&step| add_step(db, step))?;
            metrics::adopt(db, model)?;
            let superseded = "UPDATE store SET unmarked_export = NULL WHERE unmarked_export <= ?";
            db.execute(superseded, [includes])?;
            let values = params![digest, includes, names.user, names.service, time];
            db.execute("INSERT OR REPLACE INTO models VALUES (NULL, ?, ?, ?, ?, ?)", values).map(drop)
        })
    }

    /// What the latest model called its columns, or else the usual names.
    pub fn column_names(&self) -> Result<ColumnNames> {
        let sql = "SELECT user_column, service_column, time_column FROM models ORDER BY number DESC LIMIT 1";
        let found = self.ask(|db| db.query_row(sql, [], |row| row.try_into()).optional())?;
        let usual = ColumnNames { time: Some("time".into()), ..ColumnNames::default() };
        Ok(found.map_or(usual.clone(), |(user, service, time)| ColumnNames { user, service, time, ..usual }))
    }
}
