//! Which cells become measurements, and the count of those that do not.

use qoscast_core::Observation;

use crate::Zero;
use crate::cell::Value;
use crate::skip::{REASONS, Skip};
use crate::table::Origin;

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub skipped: [u64; REASONS.len()],
    /// Where each reason was first met, if that is known.
    first: [Option<String>; REASONS.len()],
    pub failed: u64,
    pub timed_out: u64,
    /// The zeros that were taken as values.
    pub zeros: u64,
}

impl Tally {
    pub fn skip(&mut self, reason: Skip, origin: &Origin, line: u64) {
        self.skipped[reason as usize] += 1;
        self.first[reason as usize].get_or_insert_with(|| origin.place(line));
    }

    pub fn add(&mut self, other: Self) {
        for (reason, first) in other.first.into_iter().enumerate() {
            self.skipped[reason] += other.skipped[reason];
            self.first[reason] = self.first[reason].take().or(first);
        }
        self.zeros += other.zeros;
        self.failed += other.failed;
        self.timed_out += other.timed_out;
    }

    pub fn reasons(&self) -> impl Iterator<Item = (&'static str, u64, Option<&String>)> {
        let all = (0..REASONS.len())
            .map(|reason| (REASONS[reason], self.skipped[reason], self.first[reason].as_ref()));
        all.filter(|&(_, count, _)| count > 0)
    }
}

/// Turns what a cell holds into a row's value.
#[derive(Clone, Copy)]
pub(super) struct ValueRules {
    pub max_value: f32,
    pub zero: Option<Zero>,
    /// An endless latency is a failure, but an endless throughput is a division by zero.
    pub infinite_fails: bool,
}

impl ValueRules {
    #[inline]
    pub fn of(&self, value: Value, tally: &mut Tally) -> std::result::Result<f32, Skip> {
        match value {
            Value::Number(0.0) if self.zero == Some(Zero::Missing) => return Err(Skip::Zero),
            Value::Number(0.0) if self.zero == Some(Zero::Failed) => tally.failed += 1,
            Value::Number(number) if number < self.max_value => {
                tally.zeros += u64::from(number == 0.0);
                return Ok(number);
            }
            Value::Missing => return Err(Skip::MissingValue),
            Value::Negative => return Err(Skip::Negative),
            Value::Infinite if !self.infinite_fails => return Err(Skip::Infinite),
            Value::Number(_) => tally.timed_out += 1,
            Value::Infinite | Value::Failed => tally.failed += 1,
        }
        Ok(Observation::FAILED)
    }
}
