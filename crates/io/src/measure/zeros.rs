//! Latencies of exactly 0, which many tools write for a probe that failed.

use qoscast_core::{Error, Ids, Observation, Parameter, Result, message};
use rayon::prelude::*;

use crate::cell::quoted;

/// Fewer values do not show how near to 0 they come.
const LEAST_VALUES: usize = 8;
const SMALLEST_LOOKED_AT: usize = 1000;

/// Whether 0 is neither a small value rounded down nor the end of values that thin out toward it.
fn stands_apart(mut positive: Vec<f32>) -> bool {
    if positive.len() < LEAST_VALUES {
        return false;
    }
    positive.par_sort_unstable_by(f32::total_cmp);
    let median = positive[positive.len() / 2];
    positive.dedup();
    let (least, lowest) = (positive[0], &positive[..positive.len().min(10)]);
    let steps = positive.windows(2).take(SMALLEST_LOOKED_AT).map(|pair| pair[1] - pair[0]);
    let usual_step = (lowest[lowest.len() - 1] - least) / lowest.len() as f32;
    least >= 5.0 * steps.fold(least, f32::min) && (least >= 0.01 * median || least > 10.0 * usual_step)
}

/// Asks what the zeros off the diagonal mean, if they stand apart from the other values.
pub(super) fn check(name: &str, rows: &[Observation], [users, services]: &[Ids; 2]) -> Result<()> {
    let is_doubtful =
        |row: &&Observation| row.value == 0.0 && users.name(row.user) != services.name(row.service);
    let Some(first) = rows.iter().find(is_doubtful) else {
        return Ok(());
    };
    let positive: Vec<f32> = rows.iter().map(|row| row.value).filter(|value| value.is_normal()).collect();
    let least = positive.iter().copied().fold(f32::INFINITY, f32::min);
    if !stands_apart(positive) {
        return Ok(());
    }
    Err(Error::data(format!(
        "{name} has {} values of exactly zero, the first from {} to {}, and no other below {least}",
        rows.iter().filter(is_doubtful).count(),
        quoted(users.name(first.user)),
        quoted(services.name(first.service))
    ))
    .advise(message!["pass ", Parameter::Zero.with("failed"), " if those probes failed"])
    .advise(message![Parameter::Zero.with("missing"), " if they were not made"])
    .advise(Parameter::Zero.with("value")))
}
