//! Deleting what is too old to keep. The last row of each kind stays, since it carries the count.

use qoscast::{Result, Side};
use rusqlite::{OptionalExtension, params};

use super::{Store, end, side};

impl Store {
    /// The number up to which no measurement is left.
    pub fn expired(&self) -> Result<i64> {
        let sql = "SELECT ifnull(min(number) - 1, 0) FROM measurements";
        self.ask(|db| db.prepare_cached(sql)?.query_row([], |row| row.get(0)))
    }

    /// The time of the first measurement after number `after`.
    pub fn time_after(&self, after: i64) -> Result<Option<i64>> {
        let sql = "SELECT time FROM measurements WHERE number > ? ORDER BY number LIMIT 1";
        self.ask(|db| db.prepare_cached(sql)?.query_row([after], |row| row.get(0)).optional())
    }

    /// Deletes the measurements from before `time` among those after number `after`, up to number `last`.
    pub fn expire_measurements(&mut self, after: i64, last: i64, time: i64) -> Result<usize> {
        let sql = "DELETE FROM measurements WHERE number > ? AND number <= ? AND time < ?";
        self.write(|db| db.prepare_cached(sql)?.execute([after, last.min(end(db)?.rows - 1), time]))
    }

    /// Deletes the keys of batches that have expired. Of the attributes and edits up to number `last`
    /// it deletes those of ids that are not `in_use`, retirements only if they are from before `time`.
    pub fn expire_the_rest(
        &mut self,
        last: i64,
        time: i64,
        in_use: impl Fn(Side, &str) -> bool,
    ) -> Result<()> {
        let expired = self.expired()?;
        self.write(|db| {
            db.execute("DELETE FROM batches WHERE last <= ?", [expired])?;
            let last = last.min(end(db)?.attributes - 1);
            for (table, until) in [("attributes", "-1"), ("edits", "ifnull(until, -1)")] {
                let sql = format!(
                    "SELECT number, side = 'user', id FROM {table} WHERE number <= ? AND {until} < ?"
                );
                let mut query = db.prepare(&sql)?;
                let rows =
                    query.query_map(params![last, time], |row| <(i64, bool, String)>::try_from(row))?;
                for (number, of_user, id) in rows.collect::<rusqlite::Result<Vec<_>>>()? {
                    if !in_use(side(of_user), &id) {
                        db.prepare_cached(&format!("DELETE FROM {table} WHERE number = ?"))?
                            .execute([number])?;
                    }
                }
            }
            Ok(())
        })
    }
}
