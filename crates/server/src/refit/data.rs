//! What a refit learns from: what the base holds and the log since, less what is to be forgotten.

use std::sync::Arc;

use foldhash::HashSet;
use qoscast::core::{TimeKind, TimeRuns, Timeline};
use qoscast::{Dataset, Entities, Observation, Result, Side};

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
    pub data: Dataset,
    /// How many measurements it stands for, with those that the base no longer holds.
    pub measurements: u64,
}

impl Training {
    /// The log up to `end`, without the measurements from before `cutoff`.
    pub fn gather(
        base: Option<&Base>,
        store: &Store,
        end: Position,
        cutoff: Option<i64>,
        options: &Options,
    ) -> Result<Self> {
        let mut training = match base {
            Some(base) => {
                Self { data: base.model.dataset(), measurements: base.model.describe().measurements }
            }
            None => {
                let quantity = store.quantity()?.unwrap_or_default();
                let data = Dataset { names: quantity.names, unit: quantity.unit, ..Dataset::default() };
                Self { data, measurements: 0 }
            }
        };
        training.add_measurements(base, store, end.rows)?;
        let outlived = training.add_attributes(store, end.attributes, &listed(options, store)?)?;
        training.forget(&store.retired()?, cutoff, &outlived);
        Ok(training)
    }

    fn add_measurements(&mut self, base: Option<&Base>, store: &Store, last: i64) -> Result<()> {
        let model = base.map(|base| &base.model);
        let has_position = model.map(|model| store.position_of(model)).transpose()?.flatten().is_some();
        let (data, mut kind) = (&mut self.data, TimeKind::Instant);
        store.measurements(base.map_or(0, |base| base.includes.rows), last, |_, row| {
            if has_position || !model.is_some_and(|file| row.is_in(file)) {
                let user = entities_mut(data, Side::User).ids.intern(&row.user);
                let service = entities_mut(data, Side::Service).ids.intern(&row.service);
                let value = model.map_or(row.value, |model| model.as_held(row.value));
                data.rows.push(Observation { user, service, time: row.time.at, value });
                (kind, self.measurements) = (row.time.kind, self.measurements + 1);
            }
            Ok(())
        })?;
        if base.is_none() {
            data.names.time.get_or_insert_with(|| "time".into());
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
        let data = &mut self.data;
        let measured = |data: &Dataset, side| {
            let mut seen = vec![false; data.entities(side).len()];
            data.rows.iter().for_each(|row| seen[row.entity(side) as usize] = true);
            seen
        };
        let until = Side::BOTH.map(|side| {
            let of_either =
                |id| retired.until(side, id).max(retired.until(side.other(), id).filter(|_| data.symmetric));
            Vec::from_iter(data.entities(side).ids.names().map(of_either))
        });
        let (had, rows) = (Side::BOTH.map(|side| measured(data, side)), data.rows.len());
        data.rows.retain(|row| {
            let is_current = |side: Side| until[side as usize][row.entity(side) as usize] < Some(row.time);
            let is_undated = data.timeline.is_none() && row.time <= LAST_UNDATED;
            (is_undated || cutoff <= Some(row.time)) && Side::BOTH.into_iter().all(is_current)
        });
        self.measurements = self.measurements.saturating_sub((rows - data.rows.len()) as u64);

        let [(users, user_places), (services, service_places)] = Side::BOTH.map(|side| {
            let (has, index) = (measured(data, side), side as usize);
            only(data.entities(side), |entity, id| {
                let entity = entity as usize;
                let has_expired = cutoff.is_some() && (had[index][entity] || outlived[index].contains(id));
                has[entity] || !(has_expired || until[index][entity].is_some())
            })
        });
        (data.users, data.services) = (Arc::new(users), Arc::new(services));
        for row in &mut data.rows {
            let places = user_places[row.user as usize].zip(service_places[row.service as usize]);
            (row.user, row.service) = places.expect("an entity with a row is kept");
        }
    }
}
