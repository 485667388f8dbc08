//! How each user's and each service's pairs were doing in each slice of the fit, for questions
//! about that time.

use qoscast_core::{Error, Observation, Reader, Result, Side, Timeline, World, Writer};
use serde::{Deserialize, Serialize};

use super::inputs::squash;
use crate::baseline::Baselines;

/// Sums over probes: their number; their residuals cut narrowly and widely, and as a difference
/// of values; and how many were high, very high, low and failed.
const SUMS: usize = 8;
type Sums = [f32; SUMS];
const INPUTS_PER_SIDE: usize = 20;
pub(super) const INPUTS: usize = 2 * INPUTS_PER_SIDE;
/// Slices are joined until each entity has so many probes in one, on average.
const FEWEST_PROBES: usize = 3;
const MOST_ENTRIES: usize = 1 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shape {
    /// A period is 2^`shift` slices.
    shift: u32,
    periods: usize,
}

pub(super) struct Conditions {
    timeline: Timeline,
    shapes: [Shape; 2],
    /// Per side and entity, the sums of each period and then of all. Empty where probes are too few.
    sums: [Vec<Sums>; 2],
}

/// Per side, the sums of a period, of the two beside it, and of all.
pub(super) struct Inputs([[Sums; 3]; 2]);

fn add(sums: &mut Sums, other: &Sums, sign: f32) {
    sums.iter_mut().zip(other).for_each(|(sum, other)| *sum += sign * other);
}

impl Conditions {
    fn period(&self, side: Side, time: i64) -> usize {
        self.timeline.slice_of(time).unbounded_shr(self.shapes[side as usize].shift) as usize
    }

    fn of_entity(&self, side: Side, entity: u32) -> &[Sums] {
        let length = self.shapes[side as usize].periods + 1;
        self.sums[side as usize].chunks_exact(length).nth(entity as usize).unwrap_or(&[])
    }

    /// What a probe adds to the sums. A service is not blamed for what its user went through.
    fn share_of(&self, side: Side, row: &Observation, baselines: &Baselines) -> Sums {
        let baseline = baselines.fitted(row.user, row.service).filter(|baseline| baseline.noise > 0.0);
        let Some(baseline) = baseline.filter(|_| !row.failed()) else {
            return [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, row.failed().into()];
        };
        let scale = baselines.scale();
        let mut residual = scale.log(row.value) - baseline.level;
        if side == Side::Service {
            let of_user = self.of_entity(Side::User, row.user).get(self.period(Side::User, row.time));
            residual -= of_user.map_or(0.0, |sums| sums[1] / (sums[0] + 10.0));
        }
        let added = ((residual.exp() - 1.0) * (baseline.level - scale.typical).exp()).clamp(-1.0, 1.0);
        let [high, very_high, low] = [residual > 0.7, residual > 2.0, residual < -0.7].map(f32::from);
        [1.0, residual.clamp(-0.3, 0.3), residual.clamp(-1.5, 1.5), added, high, very_high, low, 0.0]
    }

    pub fn fit(world: &World, baselines: &Baselines, timeline: Timeline) -> Self {
        let rows: usize =
            (0..world.history.users()).map(|user| world.history.count(Side::User, user) as usize).sum();
        let shapes = world.features.map(|features| {
            let most = (rows / FEWEST_PROBES).min(MOST_ENTRIES) / features.len().max(1);
            let mut shapes =
                (0..32).map(|shift| Shape { shift, periods: ((timeline.slices - 1) >> shift) as usize + 1 });
            shapes
                .find(|shape| (2..=most).contains(&shape.periods))
                .unwrap_or(Shape { shift: 32, periods: 1 })
        });
        let mut conditions = Self { timeline, shapes, sums: Default::default() };
        for side in Side::BOTH.into_iter().filter(|&side| shapes[side as usize].periods > 1) {
            let periods = shapes[side as usize].periods;
            let mut sums = vec![[0.0; SUMS]; world.features[side as usize].len() * (periods + 1)];
            for row in world.history.rows() {
                let share = conditions.share_of(side, &row, baselines);
                for period in [conditions.period(side, row.time), periods] {
                    add(&mut sums[row.entity(side) as usize * (periods + 1) + period], &share, 1.0);
                }
            }
            conditions.sums[side as usize] = sums;
        }
        conditions
    }

    pub fn at(&self, ends: [u32; 2], time: i64) -> Inputs {
        Inputs(Side::BOTH.map(|side| {
            let Some((all, periods)) = self.of_entity(side, ends[side as usize]).split_last() else {
                return [[0.0; SUMS]; 3];
            };
            let (period, mut beside) = (self.period(side, time), [0.0; SUMS]);
            let neighbours =
                [period.wrapping_sub(1), period + 1].into_iter().filter_map(|at| periods.get(at));
            neighbours.for_each(|sums| add(&mut beside, sums, 1.0));
            [periods.get(period).copied().unwrap_or_default(), beside, *all]
        }))
    }

    /// The conditions of a probe of the fit, as they would be had it not been measured.
    pub fn without(&self, row: &Observation, baselines: &Baselines) -> Inputs {
        let mut inputs = self.at([row.user, row.service], row.time);
        for side in Side::BOTH.into_iter().filter(|&side| !self.sums[side as usize].is_empty()) {
            let share = self.share_of(side, row, baselines);
            [0, 2].into_iter().for_each(|part| add(&mut inputs.0[side as usize][part], &share, -1.0));
        }
        inputs
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("shape", &(self.timeline, self.shapes));
        Side::BOTH.into_iter().for_each(|side| out.put(side.noun(), self.sums[side as usize].as_flattened()));
    }

    pub fn load(saved: &Reader) -> Result<Self> {
        let (timeline, shapes): (Timeline, [Shape; 2]) = saved.get_json("shape")?;
        let sums = [saved.get::<f32>("user")?, saved.get("service")?].map(|sums| sums.as_chunks().0.to_vec());
        let sound =
            |sums: &Sums| sums.iter().all(|sum| sum.abs() < 1e12) && sums[0] >= 0.0 && sums[SUMS - 1] >= 0.0;
        match timeline.is_valid()
            && shapes.iter().all(|shape| shape.periods <= MOST_ENTRIES)
            && sums.iter().flatten().all(sound)
        {
            true => Ok(Self { timeline, shapes, sums }),
            false => Err(Error::damaged("its past conditions are not valid")),
        }
    }
}

impl Inputs {
    /// Writes them for a pair of this `level` and `spread`, and gives the size of the shift that they suggest.
    pub fn write(&self, level: f32, spread: f32, out: &mut [f32]) -> f32 {
        let (mut shift_unit, per_value) = (0.0, (-level).min(6.0).exp());
        for ([now, beside, all], out) in self.0.iter().zip(out.chunks_exact_mut(INPUTS_PER_SIDE)) {
            let mean = |sums: &Sums, index: usize| {
                sums[index] / (sums[0] + 1.0 + if index == SUMS - 1 { sums[index] } else { 0.0 })
            };
            let share = |sums: &Sums, index: usize| squash(20.0 * mean(sums, index));
            out.copy_from_slice(&[
                0.3 * now[0].ln_1p(),
                squash(30.0 * mean(now, 1)),
                squash(10.0 * mean(now, 1) / spread),
                share(now, 2),
                share(now, 3),
                squash(10.0 * mean(now, 3) * per_value),
                share(now, 4),
                share(now, 5),
                share(now, 6),
                share(now, 7),
                squash(30.0 * mean(beside, 1)),
                share(beside, 2),
                share(beside, 4),
                share(beside, 7),
                squash(30.0 * mean(all, 1)),
                share(all, 2),
                share(all, 4),
                share(all, 5),
                share(all, 6),
                share(all, 7),
            ]);
            shift_unit += mean(now, 2).abs();
        }
        shift_unit
    }
}
