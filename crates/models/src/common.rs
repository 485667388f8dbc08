//! What several point models share: limits, the choice of a setting, and empty time slices.

use std::ops::RangeInclusive;

use qoscast_core::settings::within;
use qoscast_core::split::occupied_slices;
use qoscast_core::stats::median;
use qoscast_core::{Error, Parameter, Predictor, Reader, Result, Row, Shape, Training, Writer, message};

const MEMORY_LIMIT: f64 = 8e9;

/// Refuses a fit that would need more than the memory limit. `what` is the part that needs it.
pub(crate) fn check_memory(model: &str, bytes: f64, what: impl std::fmt::Display) -> Result<()> {
    match bytes <= MEMORY_LIMIT {
        true => Ok(()),
        false => Err(Error::limit(format!(
            "{model} would need {:.1} GB for {what}, more than its limit of {} GB",
            bytes / 1e9,
            MEMORY_LIMIT / 1e9
        ))
        .advise(message![
            "use ",
            Parameter::Model.with("variational"),
            ", which takes data of this size"
        ])),
    }
}

/// The most users, services and slices that `rows` measurements can occupy.
pub(crate) fn occupied_at_most(shape: Shape, rows: usize) -> [usize; 3] {
    [shape.users, shape.services, shape.slices].map(|count| count.min(rows))
}

/// Checks a setting that may be `auto`.
pub(crate) fn within_if_set(key: &str, value: Option<f32>, range: RangeInclusive<f32>) -> Result<()> {
    value.map_or(Ok(()), |value| within(key, value, range))
}

/// The held-out error of `model`: infinite if it diverged, or if no rows are held out.
pub(crate) fn held_out_error(model: &impl Predictor, data: &Training) -> f64 {
    let error = data.validation_error(|cells, out| model.predict(cells, out));
    error.filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY)
}

/// Fits at `start`, then at `start` times rising or falling powers of `factor` within `range`, for
/// as long as the held-out error falls. Returns the best model.
pub(crate) fn climb<P: Predictor>(
    data: &Training,
    start: f32,
    factor: f32,
    range: RangeInclusive<f32>,
    mut fit: impl FnMut(f32) -> Result<P>,
) -> Result<P> {
    let mut best = fit(start)?;
    if data.validation.is_empty() {
        return Ok(best);
    }
    let mut least = held_out_error(&best, data);
    for factor in [factor, 1.0 / factor] {
        let mut moved = false;
        let steps = std::iter::successors(Some(start * factor), |value| Some(value * factor));
        for value in steps.take_while(|value| range.contains(value)) {
            let model = fit(value)?;
            let error = held_out_error(&model, data);
            if error >= least {
                break;
            }
            (best, least, moved) = (model, error, true);
        }
        if moved {
            break;
        }
    }
    Ok(best)
}

/// The median of the values above zero.
pub(crate) fn typical_value(rows: &[Row]) -> f32 {
    let mut positive: Vec<f32> = rows.iter().map(|row| row.value).filter(|&value| value > 0.0).collect();
    median(&mut positive)
}

/// What to add to a value before taking its logarithm, so that zero has one.
pub(crate) fn log_offset(rows: &[Row]) -> f32 {
    (0.01 * typical_value(rows)).max(f32::MIN_POSITIVE)
}

pub(crate) fn mean_value(rows: &[Row]) -> f32 {
    (rows.iter().map(|row| f64::from(row.value)).sum::<f64>() / rows.len() as f64) as f32
}

/// The most pairs that `rows` measurements can cover.
pub(crate) fn pairs_at_most(shape: Shape, rows: usize) -> usize {
    rows.min(shape.users.saturating_mul(shape.services))
}

/// Numbers the slices that have rows. An empty slice stands for the latest one before it that has
/// rows, or else for the first.
#[derive(Clone)]
pub(crate) struct Slices(Vec<u32>);

impl Slices {
    pub fn new(data: &Training) -> Self {
        Self(occupied_slices(data.rows.iter().map(|row| row.time), data.shape.slices as u32))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn of(&self, time: u32) -> usize {
        match self.0.get(time as usize) == Some(&time) {
            true => time as usize,
            false => self.0.partition_point(|&slice| slice <= time).saturating_sub(1),
        }
    }

    pub fn save(&self, out: &mut Writer) {
        out.put("slices", &self.0);
    }

    pub fn load(saved: &Reader, shape: Shape) -> Result<Self> {
        let slices = saved.get_indices("slices", shape.slices)?;
        match slices.is_empty() {
            true => Err(Error::damaged("it has no time slice")),
            false => Ok(Self(slices)),
        }
    }
}

/// Over the length of the shorter.
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
