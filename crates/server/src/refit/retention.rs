//! Keeping only the latest stretch of time.

use std::time::Duration;

use qoscast::core::{Parameter, TimeKind, message};
use qoscast::{Error, Model, Moment, Query, Result, Side};

use crate::live::{Live, lock};
use crate::served::Served;
use crate::store::Store;
use crate::{Options, log};

/// What has expired is let go of so many times in the time that is retained.
const PERIODS: i64 = 8;
/// Batches wait while so many rows are looked through.
const ROWS_PER_DELETION: i64 = 1 << 15;
const BETWEEN_DELETIONS: Duration = Duration::from_millis(2);

pub fn check_can_retain(model: &Model) -> Result<()> {
    model.check_can_update()?;
    match model.timeline().is_some_and(|timeline| timeline.kind == TimeKind::Slice) {
        true => Err(Error::usage(message![
            Parameter::Retain,
            " needs dates, but the model's times are slice numbers"
        ])),
        false => Ok(()),
    }
}

#[derive(Clone, Copy)]
pub struct Retention {
    /// Measurements from before this time have expired.
    pub cutoff: i64,
    /// In milliseconds.
    pub period: i64,
}

impl Retention {
    /// Age counts from the newest measurement, so that a pause in the probing empties nothing. What
    /// an old model file holds stays until the store itself reaches back far enough.
    pub fn of(served: &Served, store: &Store, options: &Options) -> Result<Option<Self>> {
        let Some((length, [_, newest])) = options.retain.zip(served.model.time_span()) else {
            return Ok(None);
        };
        let length = length.as_millis() as i64;
        let cutoff = newest.min(Moment::now().at) - length;
        let has_begun = store.expired()? > 0 || store.time_after(0)?.is_some_and(|oldest| oldest < cutoff);
        Ok(has_begun.then_some(Self { cutoff, period: length / PERIODS }))
    }

    /// For how many periods there have been expired measurements that only a refit can let go of.
    pub fn periods_overdue(self, served: &Served, store: &Store) -> Result<i64> {
        let in_model = served.model.time_span().map(|[first, _]| first);
        let oldest = in_model.into_iter().chain(store.time_after(served.base.includes.rows)?).min();
        Ok(oldest.map_or(0, |oldest| (self.cutoff - oldest).max(0) / self.period))
    }

    /// Deletes the expired measurements that the base contains; a restart needs the later ones.
    pub fn delete(self, live: &Live, served: &Served, reader: &Store) -> Result<()> {
        let (includes, mut deleted) = (served.base.includes, 0);
        for after in (reader.expired()?..includes.rows).step_by(ROWS_PER_DELETION as usize) {
            if let Some(intake) = lock(&live.intake).as_mut() {
                let last = includes.rows.min(after + ROWS_PER_DELETION);
                deleted += intake.store.expire_measurements(after, last, self.cutoff)?;
            }
            live.run.check()?;
            std::thread::sleep(BETWEEN_DELETIONS);
        }
        let in_use = |side: Side, id: &str| {
            served.model.find(side, id) != Query::UNKNOWN
                || live.options.attributes[side as usize].ids.find(id).is_some()
        };
        if let Some(intake) = lock(&live.intake).as_mut().filter(|_| deleted > 0) {
            intake.store.expire_the_rest(includes.attributes, self.cutoff, in_use)?;
            log::info(format!("deleted {deleted} expired measurements"));
        }
        Ok(())
    }
}
