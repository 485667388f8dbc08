//! A failed row has no value in any column. If a metric is measured in one row of twenty and took
//! all the failures, it would seem to fail twenty times as often as it does.

use foldhash::{HashMap, HashSet};
use qoscast_core::{Dataset, Observation, Query, Side};

use crate::ReadReport;

const REASON: &str = "failure of a probe of another metric";
/// A metric with this share of the values of the commonest is taken to be measured in every row.
const NEARLY_ALL: f64 = 0.9;

/// Leaves each metric that is a column its share of the failures that it has with the commonest.
pub(super) fn apportion(metrics: &mut [(Dataset, ReadReport)], are_columns: &[bool]) {
    let columns = || (0..metrics.len()).filter(|&index| are_columns[index]);
    let counts = Vec::from_iter(metrics.iter().map(|(data, _)| data.successes().count() as f64));
    let Some(commonest) = columns().max_by(|&a, &b| counts[a].total_cmp(&counts[b])) else { return };
    let is_rare =
        |&index: &usize| counts[index] < NEARLY_ALL * counts[commonest] && metrics[index].1.failed > 0;
    for index in Vec::from_iter(columns().filter(is_rare)) {
        let kept = kept_rows(&metrics[index].0, &metrics[commonest].0, counts[index] / counts[commonest]);
        let (data, report) = &mut metrics[index];
        let dropped = (data.rows.len() - kept.len()) as u64;
        if dropped > 0 {
            data.rows = kept;
            (report.measurements, report.failed) =
                (report.measurements - dropped, report.failed.saturating_sub(dropped));
            report.skipped += dropped;
            report.skipped_by_reason.insert(REASON, dropped);
        }
    }
}

/// `overall` is the share of the values of `common` that `rare` has.
fn kept_rows(rare: &Dataset, common: &Dataset, overall: f64) -> Vec<Observation> {
    let places = Side::BOTH.map(|side| {
        let own = &rare.entities(side).ids;
        Vec::from_iter(common.entities(side).ids.names().map(|id| own.find(id).unwrap_or(Query::UNKNOWN)))
    });
    let renumbered = common.rows.iter().map(|row| Observation {
        user: places[0][row.user as usize],
        service: places[1][row.service as usize],
        ..*row
    });
    let shared: HashSet<Query> =
        renumbered.clone().filter(Observation::failed).map(|row| row.query()).collect();
    // For each pair with failures: the values of `rare` and of `common`, and the failures that are owed.
    let mut pairs: HashMap<_, [f64; 3]> =
        shared.iter().map(|at| ((at.user, at.service), [0.0, 0.0, 0.5])).collect();
    let mut working = HashSet::default();
    for (which, row) in rare
        .rows
        .iter()
        .map(|&row| (0, row))
        .chain(renumbered.map(|row| (1, row)))
        .filter(|(_, row)| !row.failed())
    {
        working.extend([(0, row.user), (1, row.service)]);
        pairs.entry((row.user, row.service)).and_modify(|counts| counts[which] += 1.0);
    }
    let mut owed_overall = 0.5;
    let is_kept = |row: &&Observation| {
        let Some([own, all, owed]) =
            pairs.get_mut(&(row.user, row.service)).filter(|_| row.failed() && shared.contains(&row.query()))
        else {
            return true;
        };
        // A user or a service for which nothing works is down for every metric.
        let is_down = !working.contains(&(0, row.user)) || !working.contains(&(1, row.service));
        let (owed, share) = if *all > 0.0 {
            (owed, *own / *all)
        } else {
            (&mut owed_overall, if is_down { 1.0 } else { overall })
        };
        *owed += share.min(1.0);
        let is_due = *owed >= 1.0;
        *owed -= f64::from(is_due);
        is_due
    };
    rare.rows.iter().filter(is_kept).copied().collect()
}
