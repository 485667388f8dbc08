//! Vivaldi network coordinates, with the heights and adjustments that Consul adds.

use qoscast_core::settings::within;
use qoscast_core::{Cell, Estimator, Predictor, Reader, Result, Rng, Run, Settings, Shape, Training, Writer};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::common::{check_memory, pairs_at_most, typical_value};

const MOST_ERROR: f32 = 1.5;
/// How quickly a node's error follows its latest one.
const ERROR_SMOOTHING: f32 = 0.25;
/// A node's adjustment is half its mean miss over so many probes.
const WINDOW: usize = 20;
/// As a share of the median value. A height of zero could never grow.
const LEAST_HEIGHT: f32 = 1e-3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vivaldi {
    /// The dimensions of the space.
    pub rank: usize,
    /// How often each pair's value is replayed as a probe.
    pub epochs: usize,
    /// The most that one probe moves a node, as a share of the miss.
    pub rate: f32,
}

impl Default for Vivaldi {
    fn default() -> Self {
        Self { rank: 8, epochs: 50, rate: 0.25 }
    }
}

impl Settings for Vivaldi {
    const NAME: &'static str = "vivaldi";
    const SUMMARY: &'static str = "Network coordinates, as in Consul; for latency";

    fn fast() -> Self {
        Self { epochs: 15, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within("rank", self.rank, 1..=500)?;
        within("epochs", self.epochs, 1..=100_000)?;
        within("rate", self.rate, 1e-6..=1.0)
    }
}

/// Where a node is: its height, its adjustment, and then its point.
type Coordinate = [f32];
const HEIGHT: usize = 0;
const ADJUSTMENT: usize = 1;
const POINT: usize = 2;

fn gap(a: &Coordinate, b: &Coordinate) -> f32 {
    a[POINT..].iter().zip(&b[POINT..]).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
}

/// The distance before adjustments.
fn raw_distance(a: &Coordinate, b: &Coordinate) -> f32 {
    gap(a, b) + a[HEIGHT] + b[HEIGHT]
}

fn distance(a: &Coordinate, b: &Coordinate) -> f32 {
    let raw = raw_distance(a, b);
    Some(raw + a[ADJUSTMENT] + b[ADJUSTMENT]).filter(|&adjusted| adjusted > 0.0).unwrap_or(raw)
}

/// What a node keeps beside its coordinate.
#[derive(Clone)]
struct Memory {
    error: f32,
    misses: [f32; WINDOW],
    probes: usize,
}

const NEWCOMER: Memory = Memory { error: MOST_ERROR, misses: [0.0; WINDOW], probes: 0 };

struct Physics {
    rate: f32,
    least_height: f32,
    /// The greatest value. Nodes that nearly meet would otherwise throw each other's height far up.
    most_height: f32,
}

impl Physics {
    /// Moves a node by a probe of another one, whose own error is `other_error`.
    fn observe(
        &self,
        own: &mut Coordinate,
        memory: &mut Memory,
        other: &Coordinate,
        other_error: f32,
        value: f32,
    ) {
        let miss = value - distance(own, other);
        let weight = memory.error / (memory.error + other_error).max(1e-6);
        let relative_miss = miss.abs() / value.max(self.least_height);
        memory.error =
            (memory.error + ERROR_SMOOTHING * weight * (relative_miss - memory.error)).min(MOST_ERROR);

        let stretch = self.rate * weight * miss / gap(own, other).max(self.least_height);
        own[POINT..]
            .iter_mut()
            .zip(&other[POINT..])
            .for_each(|(own, other)| *own += stretch * (*own - other));
        own[HEIGHT] = (own[HEIGHT] + stretch * (own[HEIGHT] + other[HEIGHT]))
            .max(self.least_height)
            .min(self.most_height);

        memory.misses[memory.probes % WINDOW] = value - raw_distance(own, other);
        memory.probes += 1;
        own[ADJUSTMENT] = memory.misses.iter().sum::<f32>() / (2 * WINDOW) as f32;
    }

    /// Nodes start slightly apart, so that the first probes have a direction to push in.
    fn start(&self, nodes: usize, width: usize, spread: f32, rng: &mut Rng) -> Vec<f32> {
        let entry = |at: usize| match at % width {
            HEIGHT => self.least_height,
            ADJUSTMENT => 0.0,
            _ => spread * (rng.random::<f32>() - 0.5),
        };
        (0..nodes * width).map(entry).collect()
    }
}

pub struct Coordinates {
    users: Vec<f32>,
    services: Vec<f32>,
    width: usize,
}

impl Estimator for Vivaldi {
    type Fitted = Coordinates;
    const COSTLY_REFIT: bool = true;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        let (nodes, pairs) = (shape.users + shape.services, pairs_at_most(shape, rows));
        let bytes = (nodes * (4 * self.rank + size_of::<Memory>())) as f64 + 32.0 * pairs as f64;
        check_memory(Self::NAME, bytes, format_args!("{nodes} nodes and {pairs} pairs"))
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Coordinates> {
        let (width, typical, mut rng) = (POINT + self.rank, typical_value(data.rows), run.rng(0));
        let most_height = data.rows.iter().map(|row| row.value).fold(0.0, f32::max);
        let physics = Physics { rate: self.rate, least_height: LEAST_HEIGHT * typical, most_height };
        let counts = [data.shape.users, data.shape.services];
        let [mut users, mut services] =
            counts.map(|count| physics.start(count, width, 0.1 * typical, &mut rng));
        let [mut user_memories, mut service_memories] = counts.map(|count| vec![NEWCOMER; count]);
        let mut rows = data.rows.to_vec();
        let task = run.task("replaying probes", self.epochs as u64);
        for _ in 0..self.epochs {
            rows.shuffle(&mut rng);
            for row in &rows {
                run.check()?;
                let (u, s) = (row.user as usize, row.service as usize);
                let (user, service) = (&mut users[u * width..][..width], &mut services[s * width..][..width]);
                physics.observe(user, &mut user_memories[u], service, service_memories[s].error, row.value);
                physics.observe(service, &mut service_memories[s], user, user_memories[u].error, row.value);
            }
            task.advance(1)?;
        }
        Ok(Coordinates { users, services, width })
    }

    fn refit(&self, _: Coordinates, all: &Training, run: &Run) -> Result<Coordinates> {
        self.fit(all, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Coordinates> {
        let width = POINT + self.rank;
        let users = saved.get_finite("users", &[shape.users, width])?;
        Ok(Coordinates { users, services: saved.get_finite("services", &[shape.services, width])?, width })
    }
}

impl Predictor for Coordinates {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        let at = |node: u32| node as usize * self.width..(node as usize + 1) * self.width;
        for (cell, out) in cells.iter().zip(out) {
            *out = distance(&self.users[at(cell.user)], &self.services[at(cell.service)]);
        }
    }

    fn save(&self, out: &mut Writer) {
        out.put("users", &self.users);
        out.put("services", &self.services);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn a_slow_probe_pushes_a_node_away_and_up() {
        // The distance is 5 + 1 + 1. Equal errors share a quarter of the miss of 8, a force of 1.
        let (mut own, mut memory) = ([1.0, 0.0, 3.0, 4.0], NEWCOMER);
        let physics = Physics { rate: 0.25, least_height: 1e-3, most_height: 99.0 };
        physics.observe(&mut own, &mut memory, &[1.0, 0.0, 0.0, 0.0], MOST_ERROR, 15.0);
        let expected = [1.4, (15.0 - 8.4) / 40.0, 3.6, 4.8];
        assert!(own.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5), "{own:?}");
        assert!((memory.error - (0.875 * 1.5 + 0.125 * 8.0 / 15.0)).abs() < 1e-5);
    }

    #[test]
    fn finds_an_unmeasured_distance_in_a_plane() {
        let length =
            |u: u32, s: u32| ((u % 4) as f32 - (s % 5) as f32 - 0.5).hypot((u / 4) as f32 - (s / 5) as f32);
        let sample = Sample::from_fn([16, 20, 1], |u, s, _| ((u, s) != (5, 18)).then(|| length(u, s)));
        let found = Sample::ask(&sample.fit(&Vivaldi { epochs: 200, ..Vivaldi::default() }), 5, 18, 0);
        assert!((found / length(5, 18) - 1.0).abs() < 0.05, "{found}");
    }
}
