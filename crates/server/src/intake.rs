//! What has to hold of a measurement before it is stored, so that applying it cannot fail.

use foldhash::HashMap;
use qoscast::core::TimeKind;
use qoscast::{Entities, Model, Moment, Query, Side};

use crate::limits;
use crate::problem::{Outcome, Problem};
use crate::store::{Measurement, Store};

pub struct Intake {
    pub store: Store,
    pub newcomers: Newcomers,
}

/// The ids and attribute names that have been accepted and that the model file lacks.
#[derive(Default)]
pub struct Newcomers([Entities; 2]);

impl Newcomers {
    pub fn between(file: &Model, served: &Model) -> Self {
        Self(Side::BOTH.map(|side| {
            let (old, new) = (file.entities(side), served.entities(side));
            let ids = new.ids.names().filter(|id| old.ids.find(id).is_none()).collect();
            let mut added = Entities { ids, columns: Vec::new() };
            for column in new.columns.iter().filter(|column| old.column(&column.name).is_none()) {
                added.column_mut(&column.name);
            }
            added
        }))
    }

    /// Those of a batch's ids and attribute names that are new, unless they pass a limit.
    pub fn check<'a>(
        &self,
        model: &Model,
        ids: impl Iterator<Item = (Side, &'a str)>,
        attributes: &'a [Entities; 2],
        most_ids: usize,
    ) -> Outcome<Self> {
        let mut fresh = Self::default();
        let described = Side::BOTH
            .into_iter()
            .flat_map(|side| attributes[side as usize].ids.names().map(move |id| (side, id)));
        for (side, id) in ids.chain(described) {
            if model.find(side, id) == Query::UNKNOWN && self.0[side as usize].ids.find(id).is_none() {
                fresh.0[side as usize].ids.intern(id);
            }
        }
        let [had, more] = [self, &fresh].map(|all| all.0.iter().map(Entities::len).sum::<usize>());
        if more > 0 && had + more > most_ids {
            return Err(Problem::too_large(
                "measurements",
                format!(
                    "{more} new ids, on top of {had} since the fit, pass the limit of {most_ids}; \
                     swap in a refit, or raise --max-new-ids"
                ),
            ));
        }
        for (side, (had, fresh)) in Side::BOTH.into_iter().zip(self.0.iter().zip(&mut fresh.0)) {
            for name in attributes[side as usize].columns.iter().map(|column| &column.name) {
                if model.entities(side).column(name).or(had.column(name)).is_none() {
                    fresh.column_mut(name);
                }
            }
            if !fresh.columns.is_empty() && had.columns.len() + fresh.columns.len() > limits::ATTRIBUTE_NAMES
            {
                return Err(too_many_names(side));
            }
        }
        Ok(fresh)
    }

    pub fn add(&mut self, fresh: &Self) {
        for (had, fresh) in self.0.iter_mut().zip(&fresh.0) {
            had.merge(fresh);
        }
    }
}

pub fn too_many_names(side: Side) -> Problem {
    let message = format!(
        "at most {} attribute names may be added to those of the model; leave out the rest",
        limits::ATTRIBUTE_NAMES
    );
    Problem::too_large(format!("{}s", side.noun()), message)
}

/// The time that the server counts as now. A model file's own newest time may be later.
pub fn present(model: &Model) -> Moment {
    match model.timeline().map(|timeline| timeline.kind) {
        Some(kind) => Moment { kind, at: model.present() },
        None => Moment::now(),
    }
}

/// The time to store. An instant that is yet to come is stored as `present`, so that it moves nothing.
pub fn stored_time(given: Option<Moment>, model: &Model, present: Moment) -> Outcome<Moment> {
    let time =
        given.filter(|time| model.timeline().is_some() || time.kind == present.kind).unwrap_or(present);
    let at = time.of_kind(present.kind).map_err(Problem::of("time"))?;
    let (leeway, latest) = match present.kind {
        TimeKind::Instant => (limits::MILLISECONDS_AHEAD, present.at),
        TimeKind::Slice => (limits::SLICES_AHEAD, at),
    };
    if at > present.at.saturating_add(leeway) {
        Err(Problem::invalid("time", format!("{time} is too far after {present}; check the clock")))
    } else if at < 0 {
        Err(Problem::invalid("time", format!("{time} is before 1970; check the clock")))
    } else {
        Ok(Moment { at: at.min(latest), ..time })
    }
}

impl Intake {
    /// Leaves out the rows that the model file or another batch has brought, with the same pair,
    /// stated time and value. Between two batches with keys, equal rows are true repeats.
    pub fn without_duplicates<'a>(
        &self,
        rows: Vec<Measurement<'a>>,
        has_key: bool,
        model: &Model,
    ) -> Outcome<Vec<Measurement<'a>>> {
        let (mut fresh, mut dropped) = (Vec::with_capacity(rows.len()), HashMap::default());
        for row in rows {
            if row.stated_time.is_some() {
                let (stored, with_key) = self.store.copies(&row)?;
                let brought = stored.max(row.copies_in(model)) - if has_key { with_key } else { 0 };
                if brought > 0 {
                    let key = (row.user.clone(), row.service.clone(), row.stated_time, row.value.to_bits());
                    let dropped: &mut usize = dropped.entry(key).or_default();
                    if *dropped < brought {
                        *dropped += 1;
                        continue;
                    }
                }
            }
            fresh.push(row);
        }
        Ok(fresh)
    }
}
