//! Applying the log to a model. A start, a swap and live updates all go this way.

use std::mem::take;
use std::sync::Arc;

use foldhash::HashSet;
use qoscast::core::Timeline;
use qoscast::{Dataset, Entities, Model, Observation, Result, Run, Side};

use super::{Attribute, Measurement, Position, Store, position};
use crate::names;

const ROWS_PER_UPDATE: usize = 1 << 20;

/// A model, and what it has yet to be told.
struct Pending<'a> {
    model: Model,
    run: &'a Run,
    entities: [Entities; 2],
    measured: [HashSet<u32>; 2],
    rows: Vec<Observation>,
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
        let column = entities.column_mut(names::in_model(&self.model, attribute.side, &attribute.name));
        if column.code(entity).is_none() {
            column.set(entity, &attribute.value);
        }
        Ok(())
    }

    fn measure(&mut self, row: &Measurement) -> Result<()> {
        let [user, service] = [(Side::User, &row.user), (Side::Service, &row.service)].map(|(side, id)| {
            let entity = self.entities[side as usize].ids.intern(id);
            self.measured[side as usize].insert(entity);
            entity
        });
        self.rows.push(Observation { user, service, time: row.time.at, value: row.value });
        if self.rows.len() == ROWS_PER_UPDATE { self.apply() } else { Ok(()) }
    }

    fn apply(&mut self) -> Result<()> {
        let ([users, services], rows) = (take(&mut self.entities), take(&mut self.rows));
        self.measured = Default::default();
        let slices = || rows.iter().map(|row| row.time);
        let Some((first, last)) = slices().min().zip(slices().max()) else {
            self.model = self.model.with_attributes(&users, &services);
            return Ok(());
        };
        let timeline =
            self.model.timeline().map(|line| Timeline::covering(line.kind, first, last, line.step));
        let data = Dataset {
            users: Arc::new(users),
            services: Arc::new(services),
            rows,
            timeline: timeline.transpose()?,
            ..Dataset::default()
        };
        self.model = self.model.update(&data, self.run)?.0;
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

    /// `model`, which has the log up to `from`, with the log up to `end`.
    pub fn replay(&self, model: &Model, from: Position, end: Position, run: &Run) -> Result<Model> {
        let mut pending = Pending {
            model: model.clone(),
            run,
            entities: Default::default(),
            measured: Default::default(),
            rows: Vec::new(),
        };
        let mut attributes = self.attributes(from.attributes, end.attributes)?.into_iter().peekable();
        self.measurements(from.rows, end.rows, |number, row| {
            while let Some(attribute) = attributes.next_if(|attribute| attribute.after < number) {
                pending.describe(&attribute)?;
            }
            pending.measure(&row)
        })?;
        attributes.try_for_each(|attribute| pending.describe(&attribute))?;
        pending.apply()?;
        Ok(pending.model)
    }
}
