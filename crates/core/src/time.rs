use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeKind {
    /// The data numbers its own slices.
    Slice,
    /// Milliseconds since 1970 in UTC.
    Instant,
}

/// A time as a file or a request gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub kind: TimeKind,
    pub at: i64,
}

impl std::fmt::Display for Moment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.kind, jiff::Timestamp::from_millisecond(self.at)) {
            (TimeKind::Instant, Ok(instant)) => instant.fmt(f),
            _ => self.at.fmt(f),
        }
    }
}

/// How time is cut into slices `0..slices`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    pub kind: TimeKind,
    /// The start of slice 0. It is a multiple of `step`, so that files cut alike line up.
    pub origin: i64,
    /// The length of a slice: milliseconds for instants, otherwise 1.
    pub step: i64,
    pub slices: u32,
}

impl Timeline {
    pub const MAX_SLICES: u32 = 10_000_000;

    /// The slices of length `step` that hold `first..=last`.
    pub fn covering(kind: TimeKind, first: i64, last: i64, step: i64) -> Result<Self> {
        let step = step.max(1);
        let slices = i128::from(last.div_euclid(step)) - i128::from(first.div_euclid(step)) + 1;
        if slices > i128::from(Self::MAX_SLICES) {
            let [first, last] = [first, last].map(|at| Moment { kind, at });
            return Err(Error::Limit(format!(
                "the times from {first} to {last} make {slices} slices, more than the limit of {}; \
                 check for a stray time, or use a longer --interval",
                Self::MAX_SLICES
            )));
        }
        Ok(Self {
            kind,
            origin: first.div_euclid(step).saturating_mul(step),
            step,
            slices: slices.max(1) as u32,
        })
    }

    /// Slices numbered from 0.
    pub fn numbered(slices: u32) -> Self {
        Self { kind: TimeKind::Slice, origin: 0, step: 1, slices }
    }

    pub fn start_of(&self, slice: u32) -> Moment {
        Moment { kind: self.kind, at: self.origin.saturating_add(self.step.saturating_mul(slice.into())) }
    }

    /// The slice of `moment`: 0 before the origin, and `slices` or more after the last slice.
    pub fn locate(&self, moment: Moment) -> Result<u32> {
        if moment.kind != self.kind {
            let wanted = match self.kind {
                TimeKind::Slice => "slice numbers",
                TimeKind::Instant => "dates or Unix times",
            };
            return Err(Error::Data(format!(
                "the time {moment} does not fit the model, whose times are {wanted}; give {wanted}"
            )));
        }
        let slice = moment.at.saturating_sub(self.origin) / self.step;
        Ok(slice.clamp(0, i64::from(u32::MAX - 1)) as u32)
    }
}
