//! What has to hold of a measurement before it is stored, so that applying it cannot fail.

use std::time::{SystemTime, UNIX_EPOCH};

use qoscast::core::{TimeKind, Timeline};
use qoscast::{Cell, Entities, Model, Moment, Side};

use crate::limits;
use crate::problem::{Outcome, Problem};
use crate::store::Store;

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
            if model.find(side, id) == Cell::UNKNOWN && self.0[side as usize].ids.find(id).is_none() {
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

pub fn now() -> Moment {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Moment { kind: TimeKind::Instant, at: since_1970.as_millis() as i64 }
}

/// The time to store. One stray time would make all true measurements look old, so it is refused.
pub fn stored_time(given: Option<Moment>, timeline: Option<Timeline>, now: Moment) -> Outcome<Moment> {
    let Some(line) = timeline else { return Ok(given.unwrap_or(now)) };
    let last = line.start_of(line.slices - 1).at;
    let (present, leeway) = match line.kind {
        TimeKind::Instant => (last.max(now.at), limits::MILLISECONDS_AHEAD),
        TimeKind::Slice => (last, limits::SLICES_AHEAD),
    };
    let present = Moment { kind: line.kind, at: present };
    let time = given.unwrap_or(present);
    time.of_kind(line.kind).map_err(Problem::of("time"))?;
    if time.at > present.at.saturating_add(leeway) {
        return Err(Problem::invalid("time", format!("{time} is too far after {present}; check the clock")));
    }
    match Timeline::covering(line.kind, line.origin.min(time.at), last.max(time.at), line.step) {
        Ok(_) => Ok(time),
        Err(_) => Err(Problem::invalid(
            "time",
            format!(
                "{time} is too far from the model's {}; check it, or refit on recent data",
                line.start_of(0)
            ),
        )),
    }
}
