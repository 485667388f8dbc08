//! AMF, adaptive matrix factorisation: an online model that goes through the slices in order.

use qoscast_core::settings::within;
use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{
    Cell, Estimator, Input, Predictor, Reader, Result, Row, Run, Settings, Shape, Training, Writer,
};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::common::{
    Slices, check_memory, climb, dot, log_offset, mean_value, occupied_at_most, within_if_set,
};
use crate::lists::Lists;

const USUAL_LAMBDA: f32 = 3e-4;
/// How quickly an entity's running error follows its latest one.
const ERROR_SMOOTHING: f32 = 0.3;
/// The power of the transform is chosen on so many values.
const SAMPLE: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Amf {
    pub rank: usize,
    /// The decay of a vector at each step. `None` chooses it on held-out rows.
    #[serde(with = "qoscast_core::auto")]
    pub lambda: Option<f32>,
    /// Passes over each slice.
    pub epochs: usize,
    pub rate: f32,
}

impl Default for Amf {
    fn default() -> Self {
        Self { rank: 10, lambda: None, epochs: 30, rate: 0.8 }
    }
}

impl Settings for Amf {
    const NAME: &'static str = "amf";
    const SUMMARY: &'static str = "Online matrix factorisation that follows the slices in order";

    fn fast() -> Self {
        Self { lambda: Some(USUAL_LAMBDA), epochs: 10, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within("rank", self.rank, 1..=500)?;
        within_if_set("lambda", self.lambda, 0.0..=0.1)?;
        within("epochs", self.epochs, 1..=100_000)?;
        within("rate", self.rate, 1e-6..=5.0)
    }
}

/// The Box–Cox transform, stretched so that the training values run from 0 to 1.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct BoxCox {
    offset: f64,
    power: f64,
    low: f64,
    span: f64,
}

impl BoxCox {
    /// Takes the power under which the values look most like a normal sample.
    fn new(rows: &[Row]) -> Self {
        let offset = f64::from(log_offset(rows));
        let sample =
            rows.iter().step_by(rows.len().div_ceil(SAMPLE)).map(|row| f64::from(row.value) + offset);
        let logs: Vec<f64> = sample.map(f64::ln).collect();
        let centre = mean_and_deviation(logs.iter().copied()).0;
        // Around the geometric mean, the likeliest power is the one with the least spread.
        let spread =
            |power: f64| mean_and_deviation(logs.iter().map(|log| (power * (log - centre)).exp() / power)).1;
        // The grid steps over 0, where the transform needs another formula.
        let powers = (-20..20).map(|step| (f64::from(step) + 0.5) / 20.0);
        let best = powers.map(|power| (spread(power), power)).min_by(|a, b| a.0.total_cmp(&b.0));
        let power = best.map_or(1.0, |(_, power)| power);
        let values = || rows.iter().map(|row| row.value);
        let ends = [values().fold(f32::MAX, f32::min), values().fold(0.0, f32::max)];
        let [low, high] = ends.map(|value| (f64::from(value) + offset).powf(power));
        Self { offset, power, low, span: high - low }
    }

    fn apply(&self, value: f32) -> f32 {
        (((f64::from(value) + self.offset).powf(self.power) - self.low) / self.span) as f32
    }

    fn invert(&self, share: f32) -> f32 {
        ((self.low + self.span * f64::from(share)).powf(self.power.recip()) - self.offset) as f32
    }
}

/// The vectors as they were at the end of each slice.
pub struct Snapshots {
    /// By slice, then users before services. A vector begins with its bias.
    vectors: Vec<f32>,
    width: usize,
    shape: Shape,
    slices: Slices,
    transform: BoxCox,
    lambda: f32,
}

fn share(user: &[f32], service: &[f32]) -> f32 {
    1.0 / (1.0 + (-(user[0] + service[0] + dot(&user[1..], &service[1..]))).exp())
}

/// One step of gradient descent. The side with the larger running error moves more.
fn learn([user, service]: [&mut [f32]; 2], errors: [&mut f32; 2], target: f32, rate: f32, lambda: f32) {
    let found = share(user, service);
    let relative_error = (found - target).abs() / target.max(0.01) + 1e-6;
    let (slope, total) = (rate * (found - target) * found * (1.0 - found), *errors[0] + *errors[1]);
    let [user_step, service_step] = errors.map(|error| {
        let weight = *error / total;
        *error += ERROR_SMOOTHING * weight * (relative_error - *error);
        weight * slope
    });
    let kept = 1.0 - rate * lambda;
    (user[0], service[0]) = (kept * user[0] - user_step, kept * service[0] - service_step);
    for (u, s) in user[1..].iter_mut().zip(&mut service[1..]) {
        (*u, *s) = (kept * *u - user_step * *s, kept * *s - service_step * *u);
    }
}

impl Amf {
    fn follow(&self, data: &Training, lambda: f32, run: &Run) -> Result<Snapshots> {
        let (shape, width) = (data.shape, self.rank + 1);
        let (slices, transform) = (Slices::new(data), BoxCox::new(data.rows));
        let by_slice = Lists::new(
            slices.len(),
            data.rows.iter().map(|row| (slices.of(row.time), (row.user, row.service, row.value))),
        );
        let middle = transform.apply(mean_value(data.rows)).clamp(0.01, 0.99);
        let (bias, mut rng) = ((middle / (1.0 - middle)).ln() / 2.0, run.rng(0));
        let [mut users, mut services] = [shape.users, shape.services].map(|count| {
            let start =
                |at: usize| if at.is_multiple_of(width) { bias } else { 0.5 * (rng.random::<f32>() - 0.5) };
            (0..count * width).map(start).collect::<Vec<_>>()
        });
        let mut vectors = Vec::with_capacity(slices.len() * (users.len() + services.len()));
        let task = run.task("following the slices", (slices.len() * self.epochs) as u64);
        for slice in 0..slices.len() {
            let mut rows = by_slice.get(slice).to_vec();
            rows.iter_mut().for_each(|(_, _, value)| *value = transform.apply(*value));
            let [mut user_errors, mut service_errors] =
                [shape.users, shape.services].map(|count| vec![1.0; count]);
            for _ in 0..self.epochs {
                rows.shuffle(&mut rng);
                for &(user, service, target) in &rows {
                    run.check()?;
                    let (user, service) = (user as usize, service as usize);
                    let pair =
                        [&mut users[user * width..][..width], &mut services[service * width..][..width]];
                    learn(
                        pair,
                        [&mut user_errors[user], &mut service_errors[service]],
                        target,
                        self.rate,
                        lambda,
                    );
                }
                task.advance(1)?;
            }
            vectors.extend(users.iter().chain(&services));
        }
        Ok(Snapshots { vectors, width, shape, slices, transform, lambda })
    }
}

impl Estimator for Amf {
    type Fitted = Snapshots;
    const COSTLY_REFIT: bool = true;
    const INPUT: Input = Input::Cells;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        let (entities, slices) = (shape.users + shape.services, occupied_at_most(shape, rows)[2]);
        let bytes = 8.0 * entities as f64 * (slices * (self.rank + 1)) as f64 + 28.0 * rows as f64;
        check_memory(
            Self::NAME,
            bytes,
            format_args!("{entities} users and services in each of {slices} slices"),
        )
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Snapshots> {
        match self.lambda {
            Some(lambda) => self.follow(data, lambda, run),
            None => climb(data, USUAL_LAMBDA, 2.0, 1e-5..=0.02, |lambda| self.follow(data, lambda, run)),
        }
    }

    fn refit(&self, first: Snapshots, all: &Training, run: &Run) -> Result<Snapshots> {
        self.follow(all, first.lambda, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Snapshots> {
        let (slices, width) = (Slices::load(saved, shape)?, self.rank + 1);
        let vectors = saved.get_finite("vectors", &[slices.len(), shape.users + shape.services, width])?;
        let (transform, lambda) = saved.get_json("transform_and_lambda")?;
        Ok(Snapshots { vectors, width, shape, slices, transform, lambda })
    }
}

impl Predictor for Snapshots {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        for (cell, out) in cells.iter().zip(out) {
            let first = self.slices.of(cell.time) * (self.shape.users + self.shape.services);
            let [user, service] = [cell.user as usize, self.shape.users + cell.service as usize]
                .map(|entity| &self.vectors[(first + entity) * self.width..][..self.width]);
            *out = self.transform.invert(share(user, service));
        }
    }

    fn save(&self, out: &mut Writer) {
        out.put("vectors", &self.vectors);
        self.slices.save(out);
        out.put_json("transform_and_lambda", &(self.transform, self.lambda));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn the_side_with_the_larger_error_takes_the_larger_step() {
        // The sum is 0, so the share is ½, its slope ¼, and the relative error 1.
        let (mut user, mut service, mut user_error, mut service_error) = ([-2.0, 1.0], [0.0, 2.0], 3.0, 1.0);
        learn([&mut user, &mut service], [&mut user_error, &mut service_error], 0.25, 1.0, 0.5);
        assert_eq!(user, [-1.0 - 0.75 / 16.0, 0.5 - 0.75 * 2.0 / 16.0]);
        assert_eq!(service, [-0.25 / 16.0, 1.0 - 0.25 / 16.0]);
        assert!((user_error - 2.55).abs() < 1e-5 && (service_error - 1.0).abs() < 1e-5);
    }

    #[test]
    fn the_transform_of_log_normal_values_is_nearly_a_logarithm() {
        let bell = |u: u32, s: u32| (u + s) as f32 / 10.0;
        let sample = Sample::from_fn([20, 20, 1], |u, s, _| Some(bell(u, s).exp()));
        let transform = BoxCox::new(&sample.rows);
        assert!(transform.power.abs() < 0.08, "{}", transform.power);
        assert!(
            transform.apply(1.0).abs() < 1e-6 && (transform.invert(transform.apply(7.0)) - 7.0).abs() < 1e-4
        );
    }

    #[test]
    fn each_slice_keeps_its_own_answer() {
        let sample = Sample::from_fn([8, 8, 2], |u, s, t| Some((1 + u + s) as f32 * [1.0, 4.0][t as usize]));
        let model = sample.fit(&Amf { epochs: 200, ..Amf::default() });
        let [before, after] = [0, 1].map(|time| Sample::ask(&model, 3, 4, time));
        assert!((before - 8.0).abs() < 1.0 && (after - 32.0).abs() < 4.0, "{before} {after}");
    }
}
