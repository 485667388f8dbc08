//! What a refit learns from: what the base holds and the log since, less what is to be forgotten.

use std::sync::Arc;

use foldhash::HashSet;
use qoscast::core::{TimeKind, TimeRuns, Timeline};
use qoscast::{Dataset, Entities, Model, Observation, Result, Side};

use crate::served::Base;
use crate::store::{Change, Position, Retired, Store};
use crate::{Options, names};

/// Without any time, a model counts its fit as from 0 and its updates as from this.
const LAST_UNDATED: i64 = 1;

fn entities_mut(data: &mut Dataset, side: Side) -> &mut Entities {
    Arc::make_mut(if side == Side::User { &mut data.users } else { &mut data.services })
}

/// The entities that are to be kept, without their empty attributes, and where each now is.
fn only(entities: &Entities, keep: impl Fn(u32, &str) -> bool) -> (Entities, Vec<Option<u32>>) {
    let mut kept = Entities::default();
    let all = (0..).zip(entities.ids.names());
    let places = Vec::from_iter(all.map(|(entity, id)| keep(entity, id).then(|| kept.ids.intern(id))));
    for column in &entities.columns {
        let values = (0..).zip(&places).filter_map(|(entity, &place)| Some((place?, column.get(entity)?)));
        for (place, value) in values.filter(|(_, value)| !value.is_empty()) {
            kept.column_mut(&column.name).set(place, value);
        }
    }
    (kept, places)
}

/// The attributes that the server was started with, but for those of retired ids.
pub fn listed(options: &Options, store: &Store) -> Result<[Entities; 2]> {
    let retired = store.retired()?;
    let of_side =
        |side| only(&options.attributes[side as usize], |_, id| retired.until(side, id).is_none()).0;
    Ok(Side::BOTH.map(of_side))
}

/// With `replace`, the value takes the place of one that is set.
fn describe(data: &mut Dataset, side: Side, [id, name, value]: [&str; 3], replace: bool) {
    let is_shared = data.symmetric;
    for side in Side::BOTH.into_iter().filter(|&other| other == side || is_shared) {
        let entities = entities_mut(data, side);
        let (entity, name) = (entities.ids.intern(id), names::among(entities, side, name).to_owned());
        let column = entities.column_mut(&name);
        if replace || column.code(entity).is_none() {
            column.set(entity, value);
        }
    }
}

pub struct Training {
    /// The ids and attributes that the metrics share, with no rows.
    data: Dataset,
    /// The rows of each, and how many measurements it stands for, with those that the base no longer holds.
    metrics: Vec<(Dataset, u64)>,
}

impl Training {
    /// Each metric that has a value in the log up to `end`, without the measurements from before `cutoff`.
    pub fn gather(
        base: Option<&Base>,
        store: &Store,
        end: Position,
        cutoff: Option<i64>,
        options: &Options,
    ) -> Result<Vec<(Dataset, u64)>> {
        let mut training = Self {
            data: Dataset { names: store.column_names()?, ..Dataset::default() },
            metrics: Vec::new(),
        };
        if let Some(Base { model, .. }) = base {
            let counts = model.describe().metrics.into_iter().map(|metric| metric.measurements);
            training.metrics.extend(model.each_metric().map(Model::dataset).zip(counts));
            training.data = training.metrics[0].0.with_rows(Vec::new());
        }
        training.add_measurements(base, store, end.rows)?;
        let outlived = training.add_attributes(store, end.attributes, &listed(options, store)?)?;
        training.forget(&store.retired()?, cutoff, &outlived);
        training.metrics.retain(|(data, _)| data.successes().next().is_some());
        Ok(training.metrics)
    }

    fn add_measurements(&mut self, base: Option<&Base>, store: &Store, last: i64) -> Result<()> {
        let model = base.map(|base| &base.model);
        let has_position = model.map(|model| store.position_of(model)).transpose()?.flatten().is_some();
        let (metrics, fitted, mut kind) = (store.metrics(model)?, self.metrics.len(), TimeKind::Instant);
        for metric in &metrics[fitted..] {
            let mut data = Dataset { unit: metric.unit.clone(), max_value: None, ..self.data.clone() };
            data.names.value.clone_from(&metric.name);
            data.names.time.get_or_insert_with(|| "time".into());
            self.metrics.push((data, 0));
        }
        store.measurements(base.map_or(0, |base| base.includes.rows), last, |_, row| {
            let is_new = has_position || !model.is_some_and(|file| row.is_in(file));
            if let Some(place) = metrics.iter().position(|metric| metric.is(&row.metric)).filter(|_| is_new) {
                let user = entities_mut(&mut self.data, Side::User).ids.intern(&row.user);
                let service = entities_mut(&mut self.data, Side::Service).ids.intern(&row.service);
                let own = model.and_then(|model| model.find_metric(&row.metric));
                let (value, (data, measurements)) =
                    (own.map_or(row.value, |own| own.as_held(row.value)), &mut self.metrics[place]);
                data.rows.push(Observation { user, service, time: row.time.at, value });
                (kind, *measurements) = (row.time.kind, *measurements + 1);
            }
            Ok(())
        })?;
        for (data, _) in self.metrics[fitted..].iter_mut().filter(|(data, _)| !data.rows.is_empty()) {
            data.timeline = Some(Timeline::of(&TimeRuns::new(kind, &data.rows), &data.rows, None)?);
        }
        Ok(())
    }

    /// Gives the ids whose stored attributes are older than any stored measurement.
    fn add_attributes(
        &mut self,
        store: &Store,
        last: i64,
        listed: &[Entities; 2],
    ) -> Result<[HashSet<String>; 2]> {
        let (mut outlived, expired) = (<[HashSet<String>; 2]>::default(), store.expired()?);
        for stored in store.attributes(0, last)? {
            describe(&mut self.data, stored.side, [&stored.id, &stored.name, &stored.value], false);
            let outlived = &mut outlived[stored.side as usize];
            let _ =
                if stored.after < expired { outlived.insert(stored.id) } else { outlived.remove(&stored.id) };
        }
        for (side, listed) in Side::BOTH.into_iter().zip(listed) {
            for (entity, id) in (0..).zip(listed.ids.names()) {
                for (column, value) in listed.columns.iter().filter_map(|c| Some((c, c.get(entity)?))) {
                    describe(&mut self.data, side, [id, &column.name, value], true);
                }
            }
        }
        for edit in store.edits(0)? {
            if let Change::Attribute { name, value } = &edit.change
                && self.data.entities(edit.side).ids.find(&edit.id).is_some()
            {
                describe(&mut self.data, edit.side, [&edit.id, name, value.as_deref().unwrap_or("")], true);
            }
        }
        Ok(outlived)
    }

    /// An id goes with its last measurement. One that had none goes if it is retired or `outlived`.
    fn forget(&mut self, retired: &Retired, cutoff: Option<i64>, outlived: &[HashSet<String>; 2]) {
        let Self { data, metrics } = self;
        let measured = |metrics: &[(Dataset, u64)], side| {
            let mut seen = vec![false; data.entities(side).len()];
            metrics
                .iter()
                .flat_map(|(own, _)| &own.rows)
                .for_each(|row| seen[row.entity(side) as usize] = true);
            seen
        };
        let until = Side::BOTH.map(|side| {
            let of_either =
                |id| retired.until(side, id).max(retired.until(side.other(), id).filter(|_| data.symmetric));
            Vec::from_iter(data.entities(side).ids.names().map(of_either))
        });
        let had = Side::BOTH.map(|side| measured(metrics, side));
        for (own, measurements) in metrics.iter_mut() {
            let rows = own.rows.len();
            own.rows.retain(|row| {
                let is_current =
                    |side: Side| until[side as usize][row.entity(side) as usize] < Some(row.time);
                let is_undated = own.timeline.is_none() && row.time <= LAST_UNDATED;
                (is_undated || cutoff <= Some(row.time)) && Side::BOTH.into_iter().all(is_current)
            });
            *measurements = measurements.saturating_sub((rows - own.rows.len()) as u64);
        }

        let [(users, user_places), (services, service_places)] = Side::BOTH.map(|side| {
            let (has, index) = (measured(metrics, side), side as usize);
            only(data.entities(side), |entity, id| {
                let entity = entity as usize;
                let has_expired = cutoff.is_some() && (had[index][entity] || outlived[index].contains(id));
                has[entity] || !(has_expired || until[index][entity].is_some())
            })
        });
        let (users, services) = (Arc::new(users), Arc::new(services));
        for (own, _) in metrics {
            (own.users, own.services) = (users.clone(), services.clone());
            for row in &mut own.rows {
                let places = user_places[row.user as usize].zip(service_places[row.service as usize]);
                (row.user, row.service) = places.expect("an entity with a row is kept");
            }
        }
    }
}
