//! A pair's own measurements near a time, as inputs of the network.

use qoscast_core::Sample;

use super::bins::Bins;
use super::layout::Question;

pub(super) const FEATURES: usize = 17;
pub(super) const NEAREST: usize = 24;

/// The samples before and after the question's slice. A forecast sees its own slice and no later
/// one; any other question does not see its own, which in training holds the answer.
fn around<'a>(pair: &'a [Sample], question: &Question) -> (&'a [Sample], &'a [Sample]) {
    let time = question.cell.time;
    let (until, after) = pair.split_at(pair.partition_point(|sample| sample.time <= time));
    match question.forecast {
        true => (until, &[]),
        false => (&until[..until.partition_point(|sample| sample.time < time)], after),
    }
}

/// Fills `out` from the `most` nearest samples, and says whether any was of use.
/// `value_of` gives a sample's value.
pub(super) fn describe(
    pair: &[Sample],
    question: &Question,
    most: usize,
    value_of: impl Fn(&Sample) -> f32,
    bins: &Bins,
    out: &mut [f32],
) -> bool {
    let (before, after) = around(pair, question);
    let gap = |sample: &Sample| sample.time.abs_diff(question.cell.time);
    let nearness =
        |sample: Option<&Sample>| sample.map_or(0.0, |sample| 2.0 / (1.0 + gap(sample) as f32).sqrt());
    // A pair that times out now and then is often slow in between.
    let near = before.iter().rev().take(most / 2).chain(after.iter().take(most / 2));
    let failing = near.clone().filter(|sample| sample.failed()).count() as f32 / (1 + near.count()) as f32;
    let beside =
        [before.last(), after.first()].map(|sample| nearness(sample.filter(|sample| sample.failed())));
    out.fill(0.0);
    out[..3].copy_from_slice(&[question.forecast.into(), 3.0 * failing, beside[0] + beside[1]]);

    let mut before = before.iter().rev().filter(|sample| !sample.failed()).peekable();
    let mut after = after.iter().filter(|sample| !sample.failed()).peekable();
    let (previous, second, next) = (before.peek().copied(), before.clone().nth(1), after.peek().copied());

    let (mut values, mut count) = ([0.0_f32; NEAREST], 0);
    while count < most.min(NEAREST) {
        let earlier = before.next_if(|sample| after.peek().is_none_or(|later| gap(sample) <= gap(later)));
        let Some(sample) = earlier.or_else(|| after.next()) else { break };
        values[count] = value_of(sample);
        count += 1;
    }
    if count == 0 {
        return false;
    }
    // The bits of floats that are not negative sort as the floats do, and faster.
    let mut sort_nearest = |size: usize| {
        let size = size.min(count);
        values[..size].sort_unstable_by_key(|value| value.to_bits());
        bins.standardised(0.5 * (values[(size - 1) / 2] + values[size / 2]))
    };
    let [of_three, of_seven, median] = [3, 7, NEAREST].map(&mut sort_nearest);
    let [lowest, low, high, highest] =
        [0, count / 4, count - 1 - count / 4, count - 1].map(|rank| bins.standardised(values[rank]));
    let level = |sample: Option<&Sample>| sample.map_or(median, |sample| bins.standardised(value_of(sample)));
    out[3..].copy_from_slice(&[
        1.0,
        (count as f32).sqrt() / 3.0,
        median,
        of_three,
        of_seven,
        lowest,
        low,
        high,
        highest,
        level(previous),
        level(second),
        level(next),
        nearness(previous),
        nearness(next),
    ]);
    true
}

#[cfg(test)]
mod tests {
    use qoscast_core::Cell;

    use super::*;

    #[test]
    fn a_question_never_sees_the_slices_that_hold_its_answer() {
        let pair = [1, 3, 3, 5].map(|time| Sample { time, ..Sample::default() });
        let seen = |forecast| {
            let (before, after) =
                around(&pair, &Question { cell: Cell { user: 0, service: 0, time: 3 }, forecast });
            before.iter().chain(after).map(|sample| sample.time).collect::<Vec<_>>()
        };
        assert_eq!((seen(false), seen(true)), (vec![1, 5], vec![1, 3, 3]));
    }
}
