//! The times in the names of files, which make a series of their matrices.

use std::sync::LazyLock;

use qoscast_core::{Moment, TimeKind};
use regex_lite::Regex;

use super::folder::File;
use crate::ReadOptions;
use crate::cell::parse_moment;
use crate::options::says_none;

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let clock = r"(?:[T_ -]?([01]\d|2[0-3])(?:[-_:.h]?([0-5]\d)(?:[-_:.]?([0-5]\d))?)?)?";
    Regex::new(&format!(r"(?:^|\D)((?:19|20)\d\d)[-_.]?(\d\d)(?:[-_.]?(\d\d){clock})?(?:\D|$)"))
        .expect("it is valid")
});

fn date_in(name: &str) -> Option<Moment> {
    let parts = DATE.captures(name)?;
    let part = |number, default| parts.get(number).map_or(default, |part| part.as_str());
    let (date, clock) =
        ([part(1, ""), part(2, ""), part(3, "01")], [4, 5, 6].map(|number| part(number, "00")));
    parse_moment(&format!("{}T{}", date.join("-"), clock.join(":")), None).ok()
}

fn numbers_in(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect()
}

/// The one number by which the names differ, or the last number of a single name.
fn numbers(names: &[String]) -> Option<Vec<Moment>> {
    let words =
        |name: &String| name.split('.').next().unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "");
    let all: Vec<Vec<&str>> = names.iter().map(|name| numbers_in(name)).collect();
    let first = all.first()?;
    if all.iter().any(|numbers| numbers.len() != first.len())
        || names.iter().any(|name| words(name) != words(&names[0]))
    {
        return None;
    }
    let differing: Vec<usize> =
        (0..first.len()).filter(|&at| all.iter().any(|numbers| numbers[at] != first[at])).collect();
    let place = match differing[..] {
        [] => first.len().checked_sub(1)?,
        [place] => place,
        _ => return None,
    };
    all.iter().map(|numbers| parse_moment(numbers[place], None).ok()).collect()
}

/// For each file the time that its name gives, if those of all the files make a series, or go on
/// with that of earlier data.
pub(super) fn times(files: &[File], options: &ReadOptions) -> Vec<Option<Moment>> {
    let name = |file: &File| {
        let partitions = file.partitions.iter().rev().map(|(_, text)| format!("{text}_"));
        partitions.chain(file.path.file_name().map(|name| name.to_string_lossy().into())).collect()
    };
    let names: Vec<String> = files.iter().map(name).collect();
    let dates = names.iter().map(|name| date_in(name)).collect::<Option<Vec<_>>>();
    let fits = |times: &Vec<Moment>| {
        let is_series =
            times.iter().any(|time| *time != times[0]) && times.iter().all(|time| time.kind == times[0].kind);
        match options.like.as_ref().map(|like| like.timeline) {
            _ if says_none(&options.time_column) => false,
            None => is_series,
            Some(None) => false,
            // The number in one name may be anything, unless it goes on from the last slice.
            Some(Some(timeline)) => times.iter().all(|time| {
                let goes_on = time.at >= timeline.start_of(timeline.slices - 1).at;
                time.kind == timeline.kind && (is_series || goes_on || time.kind == TimeKind::Instant)
            }),
        }
    };
    match dates.filter(fits).or_else(|| numbers(&names).filter(fits)) {
        Some(times) => times.into_iter().map(Some).collect(),
        None => vec![None; files.len()],
    }
}
