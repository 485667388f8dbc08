//! Appending to the log, and reading it back.

use std::borrow::Cow;

use qoscast::core::TimeKind;
use qoscast::{Entities, Model, Moment, Observation, Result, Side};
use rusqlite::{Connection, OptionalExtension, params};

use super::{Metric, Store, failed, metrics};

/// How much of the log is meant: the numbers of its last measurement and its last attribute or edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub rows: i64,
    pub attributes: i64,
}

#[derive(Clone)]
pub struct Measurement<'a> {
    pub user: Cow<'a, str>,
    pub service: Cow<'a, str>,
    pub metric: Cow<'a, str>,
    pub time: Moment,
    /// [`Observation::FAILED`] for a probe that failed.
    pub value: f32,
    /// The instant that the client gave. It differs from `time` where that client's clock ran ahead.
    pub stated_time: Option<i64>,
}

impl Measurement<'_> {
    /// Whether a model file that does not say how much of the log it has holds this measurement.
    pub fn is_in(&self, file: &Model) -> bool {
        self.time.kind == TimeKind::Instant && self.copies_in(file) > 0
    }

    /// How many measurements of this pair, metric, time and value the model holds.
    pub fn copies_in(&self, model: &Model) -> usize {
        let Some(model) = model.find_metric(&self.metric) else { return 0 };
        let (user, service) = (model.find(Side::User, &self.user), model.find(Side::Service, &self.service));
        model.history().copies(&Observation {
            user,
            service,
            time: self.time.at,
            value: model.as_held(self.value),
        })
    }
}

pub struct Attribute {
    /// How many measurements were stored before it.
    pub after: i64,
    pub side: Side,
    pub id: String,
    pub name: String,
    pub value: String,
}

/// What is remembered of a batch, to answer its retry.
pub struct Batch {
    pub digest: String,
    /// The number of the last measurement that was stored with it or before it.
    pub last: i64,
}

impl Store {
    pub fn end(&self) -> Result<Position> {
        self.ask(end)
    }

    /// Ends the step that batches have been joining, so that it can be applied.
    pub fn close_step(&mut self) -> Result<Position> {
        self.step_open = false;
        self.end()
    }

    pub fn batch(&self, key: &str) -> Result<Option<Batch>> {
        self.ask(|db| {
            let mut query = db.prepare_cached("SELECT digest, last FROM batches WHERE key = ?")?;
            query.query_row([key], |row| Ok(Batch { digest: row.get(0)?, last: row.get(1)? })).optional()
        })
    }

    /// How many stored measurements equal `row` and its stated time, and how many of those came with a key.
    pub fn copies(&self, row: &Measurement) -> Result<(usize, usize)> {
        let sql = "SELECT count(*), ifnull(sum(has_key), 0) FROM measurements
                   WHERE stated_time = ? AND user = ? AND service = ? AND value IS ?
                     AND metric = (SELECT number FROM metrics WHERE name = ?)";
        let values = params![
            row.stated_time,
            row.user,
            row.service,
            (row.value != Observation::FAILED).then_some(row.value),
            row.metric
        ];
        let (all, keyed): (u32, u32) =
            self.ask(|db| db.prepare_cached(sql)?.query_row(values, |row| row.try_into()))?;
        Ok((all as usize, keyed as usize))
    }

    /// `retry` is the batch's (idempotency key, digest), and `metrics` are those of its rows. Gives the
    /// number of the last measurement.
    pub fn append(
        &mut self,
        retry: Option<(&str, &str)>,
        rows: &[Measurement],
        metrics: &[Metric],
        attributes: &[Entities; 2],
    ) -> Result<i64> {
        let step_open = self.step_open;
        let (before, after) = self.write(|db| {
            let (before, metrics) = (end(db)?, metrics::add(db, metrics)?);
            let mut insert =
                db.prepare_cached("INSERT OR IGNORE INTO attributes VALUES (?, ?, ?, ?, ?, ?)")?;
            let mut next = before.attributes + 1;
            for (side, entities) in Side::BOTH.into_iter().zip(attributes) {
                for (entity, id) in (0..).zip(entities.ids.names()) {
                    for column in &entities.columns {
                        if let Some(value) = column.get(entity) {
                            let values = params![next, before.rows, side.noun(), id, column.name, value];
                            next += insert.execute(values)? as i64;
                        }
                    }
                }
            }
            let mut insert =
                db.prepare_cached("INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
            for (number, row) in (before.rows + 1..).zip(rows) {
                let (instant, value) = (
                    row.time.kind == TimeKind::Instant,
                    (row.value != Observation::FAILED).then_some(row.value),
                );
                insert.execute(params![
                    number,
                    row.user,
                    row.service,
                    instant,
                    row.time.at,
                    row.stated_time,
                    retry.is_some(),
                    metrics.iter().position(|metric| metric.is(&row.metric)).map(|place| place as i64 + 1),
                    value
                ])?;
            }
            let after = end(db)?;
            if let Some((key, digest)) = retry {
                let mut insert = db.prepare_cached("INSERT INTO batches VALUES (?, ?, ?)")?;
                insert.execute(params![key, digest, after.rows])?;
            }
            if step_open {
                let sql = "DELETE FROM steps WHERE measurements = ? AND attributes = ?";
                db.prepare_cached(sql)?.execute([before.rows, before.attributes])?;
            }
            add_step(db, after).map(|()| (before, after))
        })?;
        self.step_open |= before != after;
        Ok(after.rows)
    }

    /// Visits the measurements after number `after`, up to number `last`, each with its number.
    /// Those of retired ids are left out.
    pub fn measurements(
        &self,
        after: i64,
        last: i64,
        mut visit: impl FnMut(i64, Measurement) -> Result<()>,
    ) -> Result<()> {
        fn read<'a>(
            row: &'a rusqlite::Row,
            metrics: &'a [Metric],
        ) -> rusqlite::Result<(i64, Measurement<'a>)> {
            let metric = metrics
                .get(row.get::<_, u32>(7)?.wrapping_sub(1) as usize)
                .ok_or(rusqlite::Error::QueryReturnedNoRows)?;
            let kind = if row.get(3)? { TimeKind::Instant } else { TimeKind::Slice };
            let measurement = Measurement {
                user: row.get_ref(1)?.as_str()?.into(),
                service: row.get_ref(2)?.as_str()?.into(),
                metric: metric.name.as_str().into(),
                time: Moment { kind, at: row.get(4)? },
                value: row.get::<_, Option<f32>>(8)?.unwrap_or(Observation::FAILED),
                stated_time: row.get(5)?,
            };
            Ok((row.get(0)?, measurement))
        }
        let (failed, retired, metrics) = (failed(&self.path), self.retired()?, self.metrics(None)?);
        let sql = "SELECT * FROM measurements WHERE number > ? AND number <= ? ORDER BY number";
        let mut query = self.connection.prepare_cached(sql).map_err(&failed)?;
        let mut rows = query.query([after, last]).map_err(&failed)?;
        while let Some(row) = rows.next().map_err(&failed)? {
            let (number, measurement) = read(row, &metrics).map_err(&failed)?;
            let ends = [(Side::User, &measurement.user), (Side::Service, &measurement.service)];
            if ends.into_iter().all(|(side, id)| retired.until(side, id) < Some(measurement.time.at)) {
                visit(number, measurement)?;
            }
        }
        Ok(())
    }

    pub fn attributes(&self, after: i64, last: i64) -> Result<Vec<Attribute>> {
        self.ask(|db| {
            let mut query = db.prepare_cached(
                "SELECT after, side = 'user', id, name, value FROM attributes
                 WHERE number > ? AND number <= ? ORDER BY number",
            )?;
            let rows = query.query_map([after, last], |row| {
                let (after, of_user, id, name, value) = row.try_into()?;
                Ok(Attribute { after, side: side(of_user), id, name, value })
            });
            rows?.collect()
        })
    }
}

pub(super) fn end(db: &Connection) -> rusqlite::Result<Position> {
    let mut query = db.prepare_cached(
        "SELECT ifnull((SELECT max(number) FROM measurements), 0),
                max(ifnull((SELECT max(number) FROM attributes), 0), ifnull((SELECT max(number) FROM edits), 0))",
    )?;
    query.query_row([], position)
}

pub(super) fn side(of_user: bool) -> Side {
    if of_user { Side::User } else { Side::Service }
}

pub(super) fn position(row: &rusqlite::Row) -> rusqlite::Result<Position> {
    Ok(Position { rows: row.get(0)?, attributes: row.get(1)? })
}

pub(super) fn add_step(db: &Connection, end: Position) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO steps VALUES (?, ?)")?
        .execute([end.rows, end.attributes])
        .map(drop)
}
