//! A pair's samples around the time that is asked about.

use qoscast_core::{Observation, Sample};

/// So many of a pair's nearest samples bear on an answer.
pub(crate) const NEAREST: usize = 200;

/// A sample, from which causes may be taken out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Held {
    pub time: i64,
    pub value: f32,
    /// Whether a cause of failures covered it, so that it says nothing of the pair's own.
    pub in_outage: bool,
}

impl Held {
    pub fn of(sample: &Sample) -> Self {
        Self { time: sample.time, value: sample.value, in_outage: false }
    }

    pub fn failed(&self) -> bool {
        self.value == Observation::FAILED
    }
}

/// The part of a pair's samples in which the nearest to `time` lie.
pub(crate) fn around(pair: &[Sample], time: i64) -> &[Sample] {
    let place = pair.partition_point(|sample| sample.time <= time);
    &pair[place.saturating_sub(NEAREST)..pair.len().min(place + NEAREST)]
}

/// `samples`, which are in order of time, from the nearest to `time` outward.
pub(crate) fn nearest_first(samples: &[Held], time: i64) -> impl Iterator<Item = &Held> + Clone {
    let (mut before, mut after) = samples.split_at(samples.partition_point(|sample| sample.time <= time));
    let next = move || match (before.last(), after.first()) {
        (Some(earlier), later) if later.is_none_or(|later| time - earlier.time <= later.time - time) => {
            before.split_off_last()
        }
        _ => after.split_off_first(),
    };
    std::iter::from_fn(next).take(NEAREST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_come_first_from_both_sides() {
        let samples = [1, 4, 6, 7, 20].map(|time| Held { time, value: 1.0, in_outage: false });
        assert!(nearest_first(&samples, 5).map(|sample| sample.time).eq([4, 6, 7, 1, 20]));
    }

    #[test]
    fn two_hundred_on_each_side_are_near() {
        let pair = Vec::from_iter((0..500).map(|time| Sample { service: 0, time, value: 1.0 }));
        assert!(around(&pair, 250).iter().map(|sample| sample.time).eq(51..451));
    }
}
