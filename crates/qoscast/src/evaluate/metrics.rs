//! Several metrics under one split: a cell that is held out is held out of them all.

use std::borrow::Cow;

use qoscast_core::split::{self, Split};
use qoscast_core::{Dataset, Error, Parameter, Result, TimeRuns, Timeline, message};

/// The metrics of one network, with ids and time slices in common.
pub(super) struct Metrics<'a> {
    pub each: Cow<'a, [Dataset]>,
    /// The rows of all, one metric after the other.
    pub pooled: Cow<'a, Dataset>,
}

impl<'a> Metrics<'a> {
    pub fn new(given: &'a [Dataset]) -> Result<Self> {
        let first = match given {
            [] => return Err(Error::usage("give the measurements of at least one metric")),
            [only] => return Ok(Self { each: given.into(), pooled: Cow::Borrowed(only) }),
            [first, ..] => first,
        };
        let kind = |data: &Dataset| data.timeline.map(|timeline| timeline.kind);
        if let Some(other) = given.iter().find(|other| kind(other) != kind(first)) {
            return Err(Error::data(format!(
                "{} and {} count time differently",
                first.names.value, other.names.value
            ))
            .advise("evaluate them apart")
            .advise(message!["pass ", Parameter::TimeColumn.with("none")]));
        }
        let mut each = Dataset::aligned(given);
        let mut pooled = each[0].with_rows(each.iter().flat_map(|data| &data.rows).copied().collect());
        if let Some(longest) =
            given.iter().filter_map(|data| data.timeline).max_by_key(|timeline| timeline.step)
        {
            let runs = TimeRuns::new(longest.kind, &pooled.rows);
            pooled.timeline = Some(Timeline::of(&runs, &pooled.rows, Some(longest.step))?);
        }
        each.iter_mut().for_each(|data| data.timeline = pooled.timeline);
        Ok(Self { each: each.into(), pooled: Cow::Owned(pooled) })
    }

    /// Each metric's training rows, and for each of its rows whether it is one.
    pub fn split(&self, split: &Split, seed: u64) -> Result<(Vec<Dataset>, Vec<Vec<bool>>)> {
        let mut all = split.training_mask(&self.pooled, seed)?.into_iter();
        let part = |data: &Dataset| {
            let mask = Vec::from_iter(all.by_ref().take(data.rows.len()));
            match data.rows.iter().zip(&mask).any(|(row, &train)| !train && !row.failed()) {
                true => Ok((split::sorted(data, split::part(data, &mask, true).rows), mask)),
                false => Err(Error::data(format!(
                    "this split leaves no test rows of {}; give more measurements or choose another split",
                    data.names.value
                ))),
            }
        };
        self.each.iter().map(part).collect()
    }
}
