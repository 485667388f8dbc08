//! How many of the stored measurements a model file contains, when the store first meets it.

use qoscast::core::{LogPosition, Message, Parameter, TimeKind, message};
use qoscast::{Error, Model, Query, Result, Side};

use super::metrics::is_renamed;
use super::{Metric, Position, Store};

/// So many stored measurements show whether a model is of the same network.
const ROWS_COMPARED: i64 = 10_000;

impl Store {
    pub fn identity(&self) -> Result<String> {
        self.ask(|db| db.prepare_cached("SELECT identity FROM store")?.query_row([], |row| row.get(0)))
    }

    /// A position as a model file records it.
    pub fn log_position(&self, position: Position) -> Result<LogPosition> {
        Ok(LogPosition { store: self.identity()?, rows: position.rows as u64 })
    }

    /// The position that the model's file records, or that of the file of format 1 that it comes from.
    pub fn position_of(&self, model: &Model) -> Result<Option<u64>> {
        let mut rows = LogPosition::of(&self.identity()?, model.positions());
        for digest in model.positions().iter().filter_map(LogPosition::file) {
            rows = rows.max(self.recorded(digest)?.map(|rows| rows as u64));
        }
        Ok(rows)
    }

    fn check_same_quantity(&self, model: &Model) -> Result<()> {
        let (store, stored) = (self.path.display(), self.metrics(None)?);
        for metric in Metric::all_of(model) {
            let own = stored.iter().find(|own| own.is(&metric.name) || is_renamed(&stored, model));
            let units = own.and_then(|own| own.unit.as_ref()).zip(metric.unit.as_ref());
            if let Some((ours, theirs)) = units.filter(|(ours, theirs)| ours != theirs) {
                return Err(Error::data(format!(
                    "the store {store} holds values in {ours}, and the model's are in {theirs}"
                ))
                .advise(another_store()));
            }
        }
        let sql = "SELECT EXISTS (SELECT 1 FROM measurements WHERE is_instant != ?)";
        let differs = |kind| self.ask(|db| db.query_row(sql, [kind == TimeKind::Instant], |row| row.get(0)));
        match model.timeline().map(|timeline| differs(timeline.kind)).transpose()? {
            Some(true) => Err(Error::data(format!("the model and the store {store} count time differently"))
                .advise(another_store())),
            _ => Ok(()),
        }
    }

    /// Why a model that has none of the stored measurements should not be given them.
    fn mismatch_with(&self, model: &Model, rows: i64) -> Result<Option<String>> {
        let (theirs, stored, mut strangers) = (&model.names().value, self.metrics(None)?, 0);
        if let Some(ours) =
            stored.first().filter(|_| stored.iter().all(|own| model.find_metric(&own.name).is_none()))
        {
            return Ok(Some(format!("it holds {:?}, not {theirs:?}", ours.name)));
        }
        let mut compared = 0;
        self.measurements(rows - ROWS_COMPARED, rows, |_, row| {
            compared += 1;
            let ends = [model.find(Side::User, &row.user), model.find(Side::Service, &row.service)];
            strangers += i64::from(ends == [Query::UNKNOWN; 2]);
            Ok(())
        })?;
        Ok((2 * strangers > compared).then(|| "the model knows few of its ids".into()))
    }

    /// How many stored measurements `model` contains: `stated`, or else as its file records.
    pub fn included_in(&self, model: &Model, stated: Option<u64>) -> Result<i64> {
        let (end, store) = (self.end()?, self.path.display());
        if end != Position::default() {
            self.check_same_quantity(model)?;
        }
        if let Some(rows) = stated.or(self.position_of(model)?) {
            return i64::try_from(rows).ok().filter(|&rows| rows <= end.rows).ok_or_else(|| {
                Error::data(format!("the store {store} has {} measurements, fewer than {rows}", end.rows))
                    .advise(message!["say how many the model contains with ", Parameter::Includes])
            });
        }
        let unmarked: Option<i64> =
            self.ask(|db| db.query_row("SELECT unmarked_export FROM store", [], |row| row.get(0)))?;
        if let Some(last) = unmarked {
            return Err(Error::data(format!(
                "cannot tell whether the model was fitted on an export of {store} that an older qoscast made"
            ))
            .advise(message![
                "say how many stored measurements it contains, as with ",
                Parameter::Includes.with_number(last),
                " for that export"
            ]));
        }
        match self.mismatch_with(model, end.rows)?.filter(|_| end != Position::default()) {
            None => Ok(0),
            Some(doubt) => {
                Err(Error::data(format!("the store {store} seems to belong to another model: {doubt}"))
                    .advise(another_store())
                    .advise(message!["apply all of it with ", Parameter::Includes.with_number(0)]))
            }
        }
    }
}

fn another_store() -> Message {
    message!["use another ", Parameter::Store]
}
