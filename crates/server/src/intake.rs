//! What has to hold of a measurement before it is stored, so that applying it cannot fail.

use axum::http::StatusCode;
use foldhash::HashMap;
use qoscast::core::{TimeKind, describe_duplicates};
use qoscast::{Entities, Model, Moment, Query, Side};

use crate::live::Live;
use crate::problem::{ApiResult, Problem};
use crate::store::{Measurement, Metric, Store};
use crate::{limits, log};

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
    fn check<'a>(
        &self,
        model: Option<&Model>,
        ids: impl Iterator<Item = (Side, &'a str)>,
        attributes: &'a [Entities; 2],
        most_ids: usize,
    ) -> ApiResult<Self> {
        let mut fresh = Self::default();
        let described = Side::BOTH
            .into_iter()
            .flat_map(|side| attributes[side as usize].ids.names().map(move |id| (side, id)));
        for (side, id) in ids.chain(described) {
            if model.is_none_or(|model| model.find(side, id) == Query::UNKNOWN)
                && self.0[side as usize].ids.find(id).is_none()
            {
                fresh.0[side as usize].ids.intern(id);
            }
        }
        let [had, more] = [self, &fresh].map(|all| all.0.iter().map(Entities::len).sum::<usize>());
        if more > 0 && had + more > most_ids {
            return Err(Problem::too_large(
                "measurements",
                format!(
                    "{more} new ids, on top of {had} since the fit, pass the limit of {most_ids}; \
                     swap in a refit, or restart the server with refits or with a higher limit"
                ),
            ));
        }
        for (side, (had, fresh)) in Side::BOTH.into_iter().zip(self.0.iter().zip(&mut fresh.0)) {
            for name in attributes[side as usize].columns.iter().map(|column| &column.name) {
                if model.and_then(|model| model.entities(side).column(name)).or(had.column(name)).is_none() {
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

    fn add(&mut self, fresh: &Self) {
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

pub fn check_metric_count(metrics: &[Metric]) -> ApiResult<()> {
    let most = qoscast::io::limits::METRICS;
    metrics.get(most).map_or(Ok(()), |extra| {
        let message =
            format!("{:?} would pass the limit of {most} metrics; use another server for it", extra.name);
        Err(Problem::too_large("metric", message))
    })
}

/// The time that the server counts as now. A model file's own newest time may be later.
pub fn present(model: Option<&Model>) -> Moment {
    let of_model = |model: &Model| Some(Moment { kind: model.timeline()?.kind, at: model.present() });
    model.and_then(of_model).unwrap_or_else(Moment::now)
}

/// The time to store. An instant that is yet to come is stored as `present`, so that it moves nothing.
pub fn stored_time(given: Option<Moment>, present: Moment) -> ApiResult<Moment> {
    // Slice numbers mean nothing to a model without time.
    let time = given.filter(|time| time.kind == present.kind).unwrap_or(present);
    let at = time.at;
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

/// Checked measurements, and the attributes that came with them.
pub struct Batch<'a> {
    pub rows: Vec<Measurement<'a>>,
    /// Those of the rows, and maybe more.
    pub metrics: Vec<Metric>,
    pub attributes: [Entities; 2],
    /// The idempotency key, and the digest of the batch.
    pub retry: Option<(&'a str, &'a str)>,
}

impl Intake {
    /// Stores what is new of `batch`. Gives the size of the store, and what the sender should know.
    pub fn accept(&mut self, live: &Live, batch: Batch) -> ApiResult<(i64, Vec<String>)> {
        let served = live.served_if_any();
        let model = served.as_ref().map(|served| &served.model);
        model.map(Model::check_can_update).transpose()?;
        if served.as_ref().is_some_and(|served| live.stored() - served.applied.rows > limits::BACKLOG) {
            return Err(Problem::busy("the model is catching up; send the batch again"));
        }
        let mut metrics = self.store.metrics(model)?;
        batch.metrics.into_iter().for_each(|metric| _ = metric.add_to(&mut metrics));
        check_metric_count(&metrics)?;
        let (given, attributes) = (batch.rows.len(), batch.attributes);
        let rows = self.without_duplicates(batch.rows, batch.retry.is_some(), model)?;
        let mut notices =
            Vec::from_iter((rows.len() < given).then(|| describe_duplicates(given - rows.len())));
        let mut ahead = rows.iter().filter(|row| row.stated_time.is_some_and(|stated| stated > row.time.at));
        notices.extend(ahead.next().map(|first| {
            let (count, now) = (1 + ahead.count(), first.time);
            format!("{count} measurements are dated after the server's clock, and count as from {now}")
        }));
        let ids = rows.iter().flat_map(|row| [(Side::User, &*row.user), (Side::Service, &*row.service)]);
        // A server that refits makes room for new ids that way.
        let limit = (!live.options.refit).then_some(live.options.max_new_ids);
        let fresh = self.newcomers.check(model, ids, &attributes, limit.unwrap_or(usize::MAX))?;
        let stored = self.write(live, |store| store.append(batch.retry, &rows, &metrics, &attributes))?;
        self.newcomers.add(&fresh);
        live.has_stored(stored);
        Ok((stored, notices))
    }

    /// Makes a change to the store, or answers why it cannot be made.
    pub fn write<T>(
        &mut self,
        live: &Live,
        change: impl FnOnce(&mut Store) -> qoscast::Result<T>,
    ) -> ApiResult<T> {
        change(&mut self.store).map_err(|error| {
            if self.store.is_lost() {
                live.has_lost_store();
            }
            let cure = if self.store.is_lost() { "" } else { "; check that the disk has room" };
            let message = format!("nothing was stored{cure} ({error})");
            log::warn(&message);
            Problem::new(StatusCode::INSUFFICIENT_STORAGE, message)
        })
    }

    /// Leaves out the rows that the model file or another batch has brought, with the same pair, metric,
    /// stated time and value. Between two batches with keys, equal rows are true repeats.
    fn without_duplicates<'a>(
        &self,
        rows: Vec<Measurement<'a>>,
        has_key: bool,
        model: Option<&Model>,
    ) -> ApiResult<Vec<Measurement<'a>>> {
        let (mut fresh, mut dropped) = (Vec::with_capacity(rows.len()), HashMap::default());
        for row in rows {
            if row.stated_time.is_some() {
                let (stored, with_key) = self.store.copies(&row)?;
                let brought = stored.max(model.map_or(0, |model| row.copies_in(model)))
                    - if has_key { with_key } else { 0 };
                if brought > 0 {
                    let key = (
                        [&row.user, &row.service, &row.metric].map(Clone::clone),
                        row.stated_time,
                        row.value.to_bits(),
                    );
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
