//! The range of times that is kept of a table.

use std::ops::RangeInclusive;

use qoscast_core::{Dataset, Error, Moment, Parameter, Result, TimeKind, TimeRuns, message};

use crate::cell::{Bound, parse_bound};
use crate::table::TableReader;
use crate::{ReadOptions, ReadReport};

/// Both ends belong to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    since: Option<Moment>,
    until: Option<Moment>,
}

fn no_times(name: &str) -> Error {
    Error::usage(format!("{name} has no times")).advise(message![
        "leave out ",
        Parameter::Since,
        " and ",
        Parameter::Until
    ])
}

/// The time of the last measurement of any metric, strays aside.
pub(super) fn newest(metrics: &[(Dataset, ReadReport)]) -> Result<Moment> {
    let last = |(data, _): &(Dataset, _)| {
        let kind = data.timeline?.kind;
        Some(Moment { kind, at: *TimeRuns::new(kind, &data.rows).range()?.end() })
    };
    metrics.iter().filter_map(last).max_by_key(|moment| moment.at).ok_or_else(|| no_times("the data"))
}

impl Window {
    /// A length of time counts back from the range's end, or else from the `present`.
    pub fn new(options: &ReadOptions, present: impl Fn() -> Result<Moment>) -> Result<Self> {
        let bound = |option: Parameter, text: &Option<String>, end: Option<Moment>, later: i64| {
            let length = match text.as_ref().map(|text| parse_bound(text, option, None)).transpose()? {
                None => return Ok(None),
                Some(Bound::At(moment)) => return Ok(Some(moment)),
                Some(Bound::Before(length)) => length,
            };
            match end.map_or_else(&present, Ok)? {
                Moment { kind: TimeKind::Slice, .. } => {
                    Err(Error::usage("the data numbers its own time slices").advise(message![
                        "give ",
                        option,
                        " a slice number"
                    ]))
                }
                end => Ok(Some(Moment { at: end.at - length + later, ..end })),
            }
        };
        let until = bound(Parameter::Until, &options.until, None, 0)?;
        // The last three hours of hourly probes are three rounds, not four.
        Ok(Self { since: bound(Parameter::Since, &options.since, until, 1)?, until })
    }

    /// For a table whose times are of this kind.
    pub fn times(&self, table: &TableReader, kind: Option<TimeKind>) -> Result<RangeInclusive<i64>> {
        let at = |bound: Option<Moment>, open: i64| match (bound, kind) {
            (None, _) => Ok(open),
            (Some(_), None) => Err(no_times(table.name())),
            (Some(moment), Some(kind)) if moment.kind == kind => Ok(moment.at),
            (_, Some(kind)) => Err(Error::usage(format!(
                "the times of {} are {}",
                table.name(),
                if kind == TimeKind::Slice { "slice numbers" } else { "dates" }
            ))
            .advise(message!["give ", Parameter::Since, " and ", Parameter::Until, " as such"])),
        };
        Ok(at(self.since, i64::MIN)?..=at(self.until, i64::MAX)?)
    }
}
