//! Follows a user or service whose values have moved by a factor since the fit.
//!
//! Each entity keeps its latest surprises. When a run of them is far better explained by one common
//! factor than by none, the entity's level changes from the start of that run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use qoscast_core::stats::median;
use qoscast_core::{Cell, Distribution, Error, Reader, Result, Row, Sample, Side, Writer};

use super::super::bins::Bins;

const WINDOW: usize = 16;
/// Per side. A user needs more, since neighbouring services often surprise together.
const SHORTEST_RUN: [usize; 2] = [12, 5];
/// The log-likelihood ratio that a change needs, and the least change, as a logarithm.
const EVIDENCE: f32 = 9.0;
const SMALLEST_SHIFT: f32 = 0.25;
/// No prediction is trusted to less than this, as a logarithm.
const SMALLEST_SCALE: f32 = 0.15;
/// A user has changed only if so many services say so; one slow pair is laid to its service.
const WITNESSES: usize = 3;
const MOST_CHANGES: usize = 32;
const LARGEST_LOG_LEVEL: f32 = 14.0;

/// A measurement against what the model, at the level of the fit, expected.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Surprise {
    entities: [u32; 2],
    slice: u32,
    arrival: u32,
    log_ratio: f32,
    scale: f32,
}

impl Surprise {
    pub fn new(row: &Row, arrival: u32, expected: &Distribution, bins: &Bins) -> Self {
        let [low, middle, high] = [0.25, 0.5, 0.75].map(|level| bins.log(expected.quantile(level)));
        // The quartiles of Student's t with two degrees of freedom lie 1.63 scales apart.
        let scale = ((high - low) / 1.63).max(SMALLEST_SCALE);
        Self {
            entities: [row.user, row.service],
            slice: row.time,
            arrival,
            log_ratio: bins.log(row.value) - middle,
            scale,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Change {
    entity: u32,
    slice: u32,
    arrival: u32,
    /// The logarithm of the entity's level from then on.
    log_level: f32,
}

/// Indexed by [`Side`], and then by entity.
type ByEntity<T> = [BTreeMap<u32, Arc<Vec<T>>>; 2];

#[derive(Clone, Default)]
pub(in super::super) struct Drift {
    changes: ByEntity<Change>,
    windows: ByEntity<Surprise>,
}

impl Drift {
    fn log_level(&self, side: Side, entity: u32, applies: impl Fn(&Change) -> bool) -> f32 {
        let changes = self.changes[side as usize].get(&entity);
        changes
            .and_then(|changes| changes.iter().rev().find(|change| applies(change)))
            .map_or(0.0, |c| c.log_level)
    }

    fn log_level_on_arrival(&self, entities: [u32; 2], arrival: u32) -> f32 {
        Side::BOTH
            .into_iter()
            .map(|side| self.log_level(side, entities[side as usize], |c| c.arrival <= arrival))
            .sum()
    }

    /// The factor between the values of the fit and those of `cell`.
    pub fn level_at(&self, cell: &Cell) -> f32 {
        let log: f32 =
            Side::BOTH.into_iter().map(|s| self.log_level(s, cell.entity(s), |c| c.slice <= cell.time)).sum();
        if log == 0.0 { 1.0 } else { log.exp() }
    }

    /// What the sample's value would have been at the level of the fit.
    pub fn original(&self, user: u32, sample: &Sample) -> f32 {
        match sample.arrival {
            0 => sample.value,
            arrival => sample.value / self.log_level_on_arrival([user, sample.service], arrival).exp(),
        }
    }

    /// Shows each surprise to those of its two entities that are `concerned`.
    pub(super) fn watch(&mut self, surprises: &[Surprise], concerned: impl Fn(Side, u32) -> bool) {
        for surprise in surprises {
            for side in [Side::Service, Side::User] {
                let entity = surprise.entities[side as usize];
                if !concerned(side, entity) {
                    continue;
                }
                let window = Arc::make_mut(self.windows[side as usize].entry(entity).or_default());
                window.drain(..(window.len() + 1).saturating_sub(WINDOW));
                window.insert(window.partition_point(|other| other.arrival <= surprise.arrival), *surprise);
                self.refine(side, entity);
                self.detect(side, entity);
            }
        }
    }

    /// What the levels leave unexplained of each surprise in the entity's window, and the window.
    fn residuals(&self, side: Side, entity: u32) -> (Vec<f32>, Arc<Vec<Surprise>>) {
        let window = self.windows[side as usize][&entity].clone();
        (
            window.iter().map(|s| s.log_ratio - self.log_level_on_arrival(s.entities, s.arrival)).collect(),
            window,
        )
    }

    /// A change is declared on a few measurements; the next ones sharpen its size.
    fn refine(&mut self, side: Side, entity: u32) {
        let Some(&latest) = self.changes[side as usize].get(&entity).and_then(|changes| changes.last())
        else {
            return;
        };
        let (mut residuals, window) = self.residuals(side, entity);
        if window[0].arrival <= latest.arrival {
            let since = window.partition_point(|surprise| surprise.arrival < latest.arrival);
            self.record(
                side,
                Change { log_level: latest.log_level + median(&mut residuals[since..]), ..latest },
            );
        }
    }

    fn detect(&mut self, side: Side, entity: u32) {
        if self.windows[side as usize][&entity].len() < SHORTEST_RUN[side as usize] {
            return;
        }
        let (residuals, window) = self.residuals(side, entity);
        let cost = |residual: f32, scale: f32| 1.5 * (0.5 * (residual / scale).powi(2)).ln_1p();
        let mut best = None;
        for start in 0..=window.len() - SHORTEST_RUN[side as usize] {
            let (run, residuals) = (&window[start..], &residuals[start..]);
            // Counting rules most runs out before any median is taken.
            let beyond =
                |sign: f32| residuals.iter().filter(|&&residual| sign * residual > SMALLEST_SHIFT).count();
            if 3 * beyond(1.0).max(beyond(-1.0)) < 2 * run.len() {
                continue;
            }
            let shift = median(&mut residuals.to_vec());
            let gains = run
                .iter()
                .zip(residuals)
                .map(|(s, &residual)| cost(residual, s.scale) - cost(residual - shift, s.scale));
            let evidence: f32 = gains.sum();
            let services = || run.iter().map(|surprise| surprise.entities[1]).collect::<BTreeSet<_>>().len();
            if evidence > best.map_or(EVIDENCE, |(most, _, _)| most)
                && (side == Side::Service || services() >= WITNESSES)
            {
                best = Some((evidence, run[0], shift));
            }
        }
        if let Some((_, first, shift)) = best {
            let log_level = self.log_level(side, entity, |_| true) + shift;
            self.record(side, Change { entity, slice: first.slice, arrival: first.arrival, log_level });
        }
    }

    /// `change` replaces any that came no earlier.
    fn record(&mut self, side: Side, change: Change) {
        let changes = Arc::make_mut(self.changes[side as usize].entry(change.entity).or_default());
        changes.retain(|other| other.arrival < change.arrival);
        changes.drain(..(changes.len() + 1).saturating_sub(MOST_CHANGES));
        changes.push(Change {
            log_level: change.log_level.clamp(-LARGEST_LOG_LEVEL, LARGEST_LOG_LEVEL),
            ..change
        });
    }

    pub(super) fn save(&self, out: &mut Writer) {
        fn words<T: Pod>(lists: &BTreeMap<u32, Arc<Vec<T>>>) -> Vec<u32> {
            lists.values().flat_map(|list| bytemuck::cast_slice::<T, u32>(list)).copied().collect()
        }
        for side in Side::BOTH {
            let mut out = out.scope(side.noun());
            out.put("changes", &words(&self.changes[side as usize]));
            out.put("windows", &words(&self.windows[side as usize]));
        }
    }

    pub(super) fn load(saved: &Reader) -> Result<Self> {
        fn lists<T: Pod>(words: Vec<u32>, entity: impl Fn(&T) -> u32) -> Result<BTreeMap<u32, Arc<Vec<T>>>> {
            let items: &[T] = bytemuck::try_cast_slice(&words).map_err(Error::damaged)?;
            let lists = items.chunk_by(|a, b| entity(a) == entity(b));
            Ok(lists.map(|list| (entity(&list[0]), Arc::new(list.to_vec()))).collect())
        }
        let mut drift = Self::default();
        for side in Side::BOTH {
            let saved = saved.scope(side.noun());
            drift.changes[side as usize] = lists(saved.get("changes")?, |change: &Change| change.entity)?;
            drift.windows[side as usize] =
                lists(saved.get("windows")?, |s: &Surprise| s.entities[side as usize])?;
        }
        let mut changes = drift.changes.iter().flat_map(BTreeMap::values).flat_map(|list| list.iter());
        let mut surprises = drift.windows.iter().flat_map(BTreeMap::values).flat_map(|list| list.iter());
        match changes.all(|change| change.log_level.abs() <= LARGEST_LOG_LEVEL)
            && surprises.all(|surprise| surprise.log_ratio.is_finite() && surprise.scale >= SMALLEST_SCALE)
        {
            true => Ok(drift),
            false => Err(Error::damaged("a level is out of range")),
        }
    }
}
