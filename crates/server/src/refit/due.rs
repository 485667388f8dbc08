//! When to refit.

use qoscast::{Result, Side};

use super::retention::Retention;
use crate::Options;
use crate::served::Served;
use crate::store::Store;

/// Fewer new measurements than this are not worth a refit, and too few to judge one by.
const FEWEST_NEW: i64 = 10;
const DAY: i64 = 24 * 3_600_000;
/// A model that has aged by a day is refitted if so many measurements have come since.
const NEW_IN_A_DAY: i64 = 1000;

pub struct Due {
    pub reason: String,
    /// Whether the new model is used even if it is worse, since the old one holds what must go.
    pub is_forced: bool,
}

/// A retirement or a changed attribute that is not in effect.
pub fn for_edits(served: &Served, store: &Store) -> Result<Option<Due>> {
    let edits = store.edits(served.base.includes.attributes)?;
    let due = || Due { reason: "ids were retired or attributes changed".into(), is_forced: true };
    Ok(edits.iter().any(|edit| !edit.holds_in(&served.model)).then(due))
}

/// `held` is how many measurements the base holds.
pub fn for_measurements(served: &Served, held: i64, store: &Store, options: &Options) -> Result<Option<Due>> {
    let (base, new) = (&served.base, served.applied.rows - served.base.includes.rows);
    if let Some(retention) = Retention::of(served, store, options)? {
        let periods = retention.periods_overdue(served, store)?;
        if periods > 0 {
            let is_forced = periods > 1 || new < FEWEST_NEW;
            return Ok(Some(Due { reason: "measurements have expired".into(), is_forced }));
        }
    }
    let ids =
        |model: &qoscast::Model| Side::BOTH.map(|side| model.entities(side).len()).iter().sum::<usize>();
    let new_ids = ids(&served.model).saturating_sub(ids(&base.model));
    let age = served.model.time_span().zip(base.model.time_span()).map_or(0, |(now, then)| now[1] - then[1]);
    let reason = match served.refit_due() {
        _ if new < FEWEST_NEW => return Ok(None),
        Some(reason) => reason.into(),
        _ if 2 * new > held => {
            format!("updates have added {new} measurements to the {held} that the fit holds")
        }
        _ if new_ids > options.max_new_ids => format!("{new_ids} users and services are new"),
        _ if age > DAY && new >= NEW_IN_A_DAY => "the fit is a day old".into(),
        _ => return Ok(None),
    };
    Ok(Some(Due { reason, is_forced: false }))
}
