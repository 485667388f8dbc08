//! The served model against its successor, on measurements that neither was fitted on.

use qoscast::core::stats::mean_and_deviation;
use qoscast::{Result, Run};

use crate::accuracy::{ScoredMeasurement, sample};
use crate::served::Served;
use crate::store::{Position, Store};

/// One in so many of the measurements since the last fit is held out, up to a number.
const HELD_OUT: (i64, i64) = (5, 20_000);
/// Each part is predicted and then learnt, as the server does.
const PARTS: i64 = 4;
const ROWS_SCORED_PER_PART: i64 = 2000;

/// How much of the log up to `end` the successor of `served` may be fitted on.
pub fn training_end(served: &Served, end: Position) -> Position {
    let held_out = ((end.rows - served.base.includes.rows) / HELD_OUT.0).min(HELD_OUT.1);
    Position { rows: end.rows - held_out, ..end }
}

/// Why the second of `models` is not to be used, if so. Both have the log up to one position.
pub fn reason_to_reject(
    mut models: [Served; 2],
    store: &Store,
    end: Position,
    run: &Run,
) -> Result<Option<String>> {
    let (start, mut losses) = (models[0].applied.rows, [Vec::new(), Vec::new()]);
    for part in 1..=PARTS {
        let until = Position { rows: start + (end.rows - start) * part / PARTS, ..end };
        let mut rows = sample(store, models[0].applied.rows, until.rows, ROWS_SCORED_PER_PART)?;
        rows.retain(|row| models.iter().all(|served| served.model.find_metric(&row.metric).is_some()));
        for (served, losses) in models.iter_mut().zip(&mut losses) {
            losses.extend(
                ScoredMeasurement::all(&served.model, &rows, run)?.iter().map(ScoredMeasurement::loss),
            );
            *served = served.apply_at_once(store, until, run)?;
        }
    }
    if models[0].model.has_incident_that_ends_in(&models[1].model) {
        return Ok(Some("it would end a running incident".into()));
    }
    let [old, new] = losses.each_ref().map(|losses| losses.iter().sum::<f64>());
    let describe = || {
        format!(
            "its loss on the last {} measurements is {:.1}% higher",
            end.rows - start,
            100.0 * (new / old - 1.0)
        )
    };
    Ok(is_worse(&losses[1], &losses[0]).then(describe))
}

/// Whether the losses are higher than the `others` by more than the standard error of that difference.
fn is_worse(losses: &[f64], others: &[f64]) -> bool {
    let (excess, deviation) = mean_and_deviation(losses.iter().zip(others).map(|(own, other)| own - other));
    excess > deviation / (losses.len() as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::is_worse;

    #[test]
    fn chance_alone_does_not_make_a_model_worse() {
        let old = [1.0, 2.0, 3.0, 4.0];
        assert!(is_worse(&[1.1, 2.2, 3.1, 4.1], &old));
        assert!(!is_worse(&[2.0, 1.1, 4.0, 3.1], &old) && !is_worse(&old, &old) && !is_worse(&[], &[]));
    }
}
