//! Applying the log to a model. A start, a swap and live updates all go this way.

use std::mem::take;
use std::sync::Arc;

use foldhash::HashSet;
use qoscast::core::{ColumnNames, TimeKind, TimeRuns, Timeline};
use qoscast::{Dataset, Entities, Model, Observation, Result, Run, Side};

use super::metrics::is_renamed;
use super::{Attribute, Measurement, Metric, Position, Store, position};
use crate::names;

const ROWS_PER_UPDATE: usize = 1 << 20;

/// A model, and what it has yet to be told.
struct Pending<'a> {
    model: Model,
    /// The model file, where it may hold stored measurements without saying so.
    file: Option<&'a Model>,
    run: &'a Run,
    entities: [Entities; 2],
    measured: [HashSet<u32>; 2],
    /// Each metric with its rows, and how many those are in all.
    metrics: Vec<(Metric, Vec<Observation>)>,
    count: usize,
}

impl Pending<'_> {
    fn describe(&mut self, attribute: &Attribute) -> Result<()> {
        let side = attribute.side as usize;
        // A model takes attributes only from before an entity's first value, so the order is kept.
        if self.entities[side].ids.find(&attribute.id).is_some_and(|id| self.measured[side].contains(&id)) {
            self.apply()?;
        }
        let entities = &mut self.entities[side];
        let entity = entities.ids.intern(&attribute.id);
        let column = entities.column_mut(names::among(
            self.model.entities(attribute.side),
            attribute.side,
            &attribute.name,
        ));
        if column.code(entity).is_none() {
            column.set(entity, &attribute.value);
        }
        Ok(())
    }

    /// A model that was fitted without time takes the instants at which its updates came.
    fn time_kind(&self) -> TimeKind {
        self.model.timeline().map_or(TimeKind::Instant, |timeline| timeline.kind)
    }

    fn measure(&mut self, row: &Measurement) -> Result<()> {
        if self.file.is_some_and(|file| row.is_in(file)) {
            return Ok(());
        }
        let [user, service] = [(Side::User, &row.user), (Side::Service, &row.service)].map(|(side, id)| {
            let entity = self.entities[side as usize].ids.intern(id);
            self.measured[side as usize].insert(entity);
            entity
        });
        let time = if row.time.kind == self.time_kind() { row.time.at } else { 0 };
        if let Some((_, rows)) = self.metrics.iter_mut().find(|(metric, _)| metric.is(&row.metric)) {
            rows.push(Observation { user, service, time, value: row.value });
        }
        self.count += 1;
        if self.count == ROWS_PER_UPDATE { self.apply() } else { Ok(()) }
    }

    fn apply(&mut self) -> Result<()> {
        let [users, services] = take(&mut self.entities).map(Arc::new);
        self.measured = Default::default();
        if take(&mut self.count) == 0 {
            self.model = self.model.with_attributes(&users, &services);
            return Ok(());
        }
        let (kind, mut sets) = (self.time_kind(), Vec::new());
        for (metric, rows) in self.metrics.iter_mut().filter(|(_, rows)| !rows.is_empty()) {
            // An update needs only the kind of time, but a new metric is fitted.
            let timeline = match self.model.find_metric(&metric.name) {
                Some(_) => Timeline { kind, ..Timeline::numbered(1) },
                None => Timeline::of(&TimeRuns::new(kind, rows), rows, None)?,
            };
            sets.push(Dataset {
                users: users.clone(),
                services: services.clone(),
                rows: take(rows),
                timeline: Some(timeline),
                names: ColumnNames { value: metric.name.clone(), ..self.model.names().clone() },
                unit: metric.unit.clone(),
                ..Dataset::default()
            });
        }
        self.model = self.model.extend_metrics(&sets, self.run)?.0;
        Ok(())
    }
}

impl Store {
    /// The ends of the steps from `from` on, itself included.
    pub fn steps(&self, from: Position) -> Result<Vec<Position>> {
        self.ask(|db| {
            let sql = "SELECT * FROM steps WHERE (measurements, attributes) >= (?, ?) ORDER BY 1, 2";
            db.prepare_cached(sql)?.query_map([from.rows, from.attributes], position)?.collect()
        })
    }

    /// `model`, which has the log up to `from`, with the log up to `end`. It comes from `file`.
    pub fn replay(
        &self,
        model: &Model,
        file: &Model,
        from: Position,
        end: Position,
        run: &Run,
    ) -> Result<Model> {
        let mut pending = Pending {
            model: model.clone(),
            file: self.position_of(file)?.is_none().then_some(file),
            run,
            entities: Default::default(),
            measured: Default::default(),
            metrics: self.metrics(Some(model))?.into_iter().map(|metric| (metric, Vec::new())).collect(),
            count: 0,
        };
        let new_name = is_renamed(&self.metrics(None)?, model).then_some(model.names().value.as_str());
        let mut attributes = self.attributes(from.attributes, end.attributes)?.into_iter().peekable();
        self.measurements(from.rows, end.rows, |number, row| {
            while let Some(attribute) = attributes.next_if(|attribute| attribute.after < number) {
                pending.describe(&attribute)?;
            }
            pending.measure(&Measurement { metric: new_name.map_or(row.metric, Into::into), ..row })
        })?;
        attributes.try_for_each(|attribute| pending.describe(&attribute))?;
        pending.apply()?;
        Ok(pending.model.at_position(self.log_position(end)?))
    }
}
