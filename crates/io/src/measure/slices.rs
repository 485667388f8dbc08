//! The range of the rows' times, and the length of a slice.

use qoscast_core::{Error, Observation, Parameter, Result, Run, TimeKind, TimeRuns, Timeline, message};

use crate::ReadOptions;
use crate::cell::{describe_length, parse_length};

/// The length of a slice that the options ask for, in milliseconds.
pub fn slice_length(options: &ReadOptions) -> Result<Option<i64>> {
    let seconds =
        options.interval.as_ref().map(|text| parse_length(text, Parameter::Interval)).transpose()?;
    Ok(seconds.map(|seconds| seconds.min(u32::MAX.into()) * 1000))
}

pub(super) fn timeline(
    rows: &[Observation],
    kind: Option<TimeKind>,
    options: &ReadOptions,
    run: &Run,
) -> Result<Option<Timeline>> {
    let given = slice_length(options)?;
    let Some(kind) = kind else {
        if given.is_some() {
            run.notice(message![Parameter::Interval, " has no effect, since the data has no time column"]);
        }
        return Ok(None);
    };
    let earlier = options.like.as_ref().and_then(|like| like.timeline).map(|timeline| timeline.step);
    let step = match (kind, given, earlier) {
        (TimeKind::Slice, Some(_), _) => {
            return Err(Error::usage("the data numbers its own time slices")
                .advise(message!["leave out ", Parameter::Interval]));
        }
        (_, Some(given), Some(earlier)) if given != earlier => {
            return Err(Error::usage(format!(
                "the earlier data has slices of {}",
                describe_length(earlier / 1000)
            ))
            .advise(message!["leave out ", Parameter::Interval]));
        }
        _ => given.or(earlier),
    };
    let runs = TimeRuns::new(kind, rows);
    // Rows that follow earlier data are judged together with it, by the model.
    if let Some(strays) = runs.describe_strays(rows).filter(|_| earlier.is_none()) {
        run.notice(strays);
    }
    Timeline::of(&runs, rows, step).map(Some)
}
