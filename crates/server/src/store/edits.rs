//! Retirements and changed attributes.

use foldhash::HashMap;
use qoscast::{Model, Query, Result, Side};
use rusqlite::params;

use super::{Store, add_step, end, side};
use crate::names;

pub struct Edit {
    pub side: Side,
    pub id: String,
    pub change: Change,
}

pub enum Change {
    /// The id's measurements up to this time are disregarded, and so is the id unless it has later ones.
    Retire { until: i64 },
    /// No value takes the attribute away.
    Attribute { name: String, value: Option<String> },
}

impl Edit {
    /// Whether `model` is as the edit wants it.
    pub fn holds_in(&self, model: &Model) -> bool {
        let (entities, entity) = (model.entities(self.side), model.find(self.side, &self.id));
        match &self.change {
            _ if entity == Query::UNKNOWN => true,
            Change::Retire { .. } => false,
            Change::Attribute { name, value } => {
                let column = entities.column(names::among(entities, self.side, name));
                column.and_then(|column| column.get(entity)) == value.as_deref()
            }
        }
    }
}

/// By side, the time up to which each retired id is disregarded.
#[derive(Default)]
pub struct Retired([HashMap<String, i64>; 2]);

impl Retired {
    pub fn until(&self, side: Side, id: &str) -> Option<i64> {
        self.0[side as usize].get(id).copied()
    }
}

impl Store {
    /// Gives the number of the last edit.
    pub fn edit(&mut self, edits: &[Edit]) -> Result<i64> {
        self.step_open = false;
        self.write(|db| {
            for (number, Edit { side, id, change }) in (end(db)?.attributes + 1..).zip(edits) {
                let (name, value, until) = match change {
                    Change::Attribute { name, value } => (name.as_str(), value.as_deref(), None),
                    Change::Retire { until } => {
                        for table in ["attributes", "edits"] {
                            let sql = format!("DELETE FROM {table} WHERE side = ? AND id = ?");
                            db.prepare_cached(&sql)?.execute([side.noun(), id])?;
                        }
                        ("", None, Some(until))
                    }
                };
                db.prepare_cached("INSERT OR REPLACE INTO edits VALUES (?, ?, ?, ?, ?, ?)")?
                    .execute(params![number, side.noun(), id, name, value, until])?;
            }
            let after = end(db)?;
            add_step(db, after).map(|()| after.attributes)
        })
    }

    /// Those after number `after`, oldest first.
    pub fn edits(&self, after: i64) -> Result<Vec<Edit>> {
        let sql = "SELECT side = 'user', id, name, value, until FROM edits WHERE number > ? ORDER BY number";
        let read = |row: &rusqlite::Row| {
            let (of_user, id, name, value, until): (_, _, _, _, Option<i64>) = row.try_into()?;
            let change = until.map_or(Change::Attribute { name, value }, |until| Change::Retire { until });
            Ok(Edit { side: side(of_user), id, change })
        };
        self.ask(|db| db.prepare_cached(sql)?.query_map([after], read)?.collect())
    }

    pub fn retired(&self) -> Result<Retired> {
        let mut retired = Retired::default();
        for Edit { side, id, change } in self.edits(0)? {
            if let Change::Retire { until } = change {
                retired.0[side as usize].insert(id, until);
            }
        }
        Ok(retired)
    }
}
