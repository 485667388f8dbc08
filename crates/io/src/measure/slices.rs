//! Cuts the rows' times into slices.

use qoscast_core::{Error, Result, Row, Run, TimeKind, Timeline};
use rayon::prelude::*;

use crate::ReadOptions;
use crate::cell::{describe_length, parse_length};

const DAY: u32 = 86_400;
/// The default lengths of a slice in seconds. Each divides the next.
const LADDER: [u32; 12] =
    [60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, DAY, 7 * DAY, 28 * DAY, 364 * DAY];
const MOST_DEFAULT_SLICES: u32 = 200;
const ROWS_PER_PIECE: usize = 1 << 16;

/// The shortest length that makes few enough slices, made longer while that merges hardly any:
/// hourly probes get an hour, not four quarters of which three are empty.
fn default_step(rows: &[Row], first: u32, last: u32) -> u32 {
    let mut steps = LADDER.into_iter().skip_while(|step| last / step - first / step >= MOST_DEFAULT_SLICES);
    let shortest = steps.next().unwrap_or(LADDER[LADDER.len() - 1]);
    let none = || [false; MOST_DEFAULT_SLICES as usize];
    let mark = |rows: &[Row]| {
        let mut used = none();
        rows.iter().for_each(|row| used[(row.time / shortest - first / shortest) as usize] = true);
        used
    };
    let used = rows
        .par_chunks(ROWS_PER_PIECE)
        .map(mark)
        .reduce(none, |a, b| std::array::from_fn(|at| a[at] || b[at]));
    let count = |step: u32| {
        let starts =
            (first / shortest..).zip(used).filter(|&(_, used)| used).map(|(slice, _)| slice * shortest);
        let mut slices: Vec<u32> = starts.map(|start| start / step).collect();
        slices.dedup();
        slices.len()
    };
    let most = count(shortest);
    steps.take_while(|&step| most > 1 && 10 * count(step) > 9 * most).last().unwrap_or(shortest)
}

/// Replaces each row's slice number or Unix second by its place on the timeline.
pub(super) fn cut(
    rows: &mut [Row],
    kind: Option<TimeKind>,
    options: &ReadOptions,
    run: &Run,
) -> Result<Option<Timeline>> {
    let given = options.interval.as_ref().map(|text| parse_length(text, "--interval")).transpose()?;
    let Some(kind) = kind else {
        if given.is_some() {
            run.notice("--interval has no effect, since the data has no time column");
        }
        return Ok(None);
    };
    let widen = |a: (u32, u32), b: (u32, u32)| (a.0.min(b.0), a.1.max(b.1));
    let range = |rows: &[Row]| rows.iter().map(|row| (row.time, row.time)).fold((u32::MAX, 0), widen);
    let (first, last) = rows.par_chunks(ROWS_PER_PIECE).map(range).reduce(|| (u32::MAX, 0), widen);
    let earlier =
        options.like.as_ref().and_then(|like| like.timeline).map(|timeline| (timeline.step / 1000).max(1));
    let step = match (kind, given, earlier) {
        (TimeKind::Slice, None, _) => 1,
        (TimeKind::Slice, Some(_), _) => {
            return Err(Error::Usage("the data numbers its own time slices; leave out --interval".into()));
        }
        (_, Some(given), Some(earlier)) if given != earlier => {
            return Err(Error::Usage(format!(
                "the earlier data has slices of {}; leave out --interval",
                describe_length(earlier)
            )));
        }
        _ => given.or(earlier).unwrap_or_else(|| default_step(rows, first, last).into()),
    };
    let step = u32::try_from(step).unwrap_or(u32::MAX);
    let tick = if kind == TimeKind::Instant { 1000 } else { 1 };
    let [from, to, length] = [first, last, step].map(|time| tick * i64::from(time));
    let timeline = Timeline::covering(kind, from, to, length)?;
    if (step, first) != (1, 0) {
        let cut =
            |rows: &mut [Row]| rows.iter_mut().for_each(|row| row.time = row.time / step - first / step);
        rows.par_chunks_mut(ROWS_PER_PIECE).for_each(cut);
    }
    Ok(Some(timeline))
}
