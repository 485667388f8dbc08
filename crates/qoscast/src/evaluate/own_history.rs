//! The forecast that needs no model: the quantiles and the failure share of a pair's last probes.

use std::collections::VecDeque;

use foldhash::HashMap;
use qoscast_core::{Better, Distribution, Observation};

use super::score::RowPrediction;

pub(super) const WINDOWS: [usize; 4] = [3, 10, 30, 200];
const LONGEST: usize = WINDOWS[WINDOWS.len() - 1];

/// The latest outcomes and the latest values, oldest first.
#[derive(Default)]
struct Latest {
    failed: VecDeque<bool>,
    values: VecDeque<f32>,
}

impl Latest {
    fn add(&mut self, row: &Observation) {
        fn push<T>(list: &mut VecDeque<T>, item: T) {
            list.drain(..(list.len() + 1).saturating_sub(LONGEST));
            list.push_back(item);
        }
        push(&mut self.failed, row.failed());
        if !row.failed() {
            push(&mut self.values, row.value);
        }
    }
}

#[derive(Default)]
pub(super) struct OwnHistory {
    pairs: HashMap<(u32, u32), Latest>,
    /// Stands in for a pair without a value.
    all: Latest,
}

impl OwnHistory {
    /// `rows` are in order of time.
    pub fn add(&mut self, rows: &[Observation]) {
        for row in rows {
            self.pairs.entry((row.user, row.service)).or_default().add(row);
            self.all.add(row);
        }
    }

    pub fn predict(&self, row: &Observation, window: usize, better: Option<Better>) -> RowPrediction {
        let own = self.pairs.get(&(row.user, row.service));
        let (source, size) =
            own.filter(|own| !own.values.is_empty()).map_or((&self.all, LONGEST), |own| (own, window));
        let mut values = Vec::from_iter(source.values.iter().rev().take(size).copied());
        values.sort_unstable_by(f32::total_cmp);
        let share = |rank: usize| (rank as f32 + 0.5) / values.len() as f32;
        let inner = values.iter().enumerate().map(|(rank, &value)| (value, share(rank)));
        let knots =
            [(values[0], 0.0)].into_iter().chain(inner).chain([(values[values.len() - 1], 1.0)]).collect();
        let outcomes =
            own.unwrap_or(&self.all).failed.iter().rev().take(if own.is_some() { window } else { LONGEST });
        let failing = outcomes.clone().filter(|&&failed| failed).count() as f32 / outcomes.len() as f32;
        RowPrediction::of(&Distribution { knots }, failing, own.is_none(), better)
    }
}
