//! The rows that a point model trains and validates on.

use qoscast_core::split::holdout_draw;
use qoscast_core::stats::median;
use qoscast_core::{Input, Row, Shape, Side, World};

const VALIDATION_SHARE: f64 = 0.1;
const MOST_VALIDATION_ROWS: f64 = 4000.0;
const FEWEST_ROWS_TO_VALIDATE: usize = 100;

#[inline]
pub(super) fn slice(world: &World, time: i64) -> u32 {
    world.timeline.map_or(0, |timeline| timeline.slice_of(time))
}

/// The values of the history, sorted by cell, with repeats reduced as `input` asks.
pub(super) fn rows(world: &World, input: Input) -> Vec<Row> {
    let (mut rows, mut values) = (Vec::new(), Vec::new());
    for (user, pair) in world.history.pairs() {
        let groups = pair.chunk_by(|a, b| match input {
            Input::Pairs => true,
            Input::Cells => slice(world, a.time) == slice(world, b.time),
            Input::Rows => false,
        });
        for group in groups {
            values.clear();
            values.extend(group.iter().filter(|sample| !sample.failed()).map(|sample| sample.value));
            if !values.is_empty() {
                let time = if input == Input::Pairs { 0 } else { slice(world, group[0].time) };
                rows.push(Row { user, service: group[0].service, time, value: median(&mut values) });
            }
        }
    }
    rows
}

/// Moves some cells out of `rows`, but never the last one of a user or service.
pub(super) fn take_validation(rows: &mut Vec<Row>, shape: Shape, seed: u64) -> Vec<Row> {
    if rows.len() < FEWEST_ROWS_TO_VALIDATE {
        return Vec::new();
    }
    let share = VALIDATION_SHARE.min(MOST_VALIDATION_ROWS / rows.len() as f64);
    let drawn = |row: &Row| holdout_draw(row.user, row.service, row.time, seed) < share;
    let mut stays = Side::BOTH.map(|side| vec![false; shape.count(side)]);
    let (mut first, mut varies) = (None, false);
    for row in rows.iter().filter(|row| !drawn(row)) {
        stays[0][row.user as usize] = true;
        stays[1][row.service as usize] = true;
        varies |= *first.get_or_insert(row.value) != row.value;
    }
    let spare = |row: &Row| varies && stays[0][row.user as usize] && stays[1][row.service as usize];
    rows.extract_if(.., |row| drawn(row) && spare(row)).collect()
}

/// The mean of each user and of each service, times `scale`; −1 for one without a row.
pub(super) fn means(rows: &[Row], shape: Shape, scale: f32) -> [Vec<f32>; 2] {
    Side::BOTH.map(|side| {
        let means = qoscast_models::means::by_entity(rows, shape, side);
        means.into_iter().map(|mean| mean.map_or(-1.0, |mean| mean * scale)).collect()
    })
}
