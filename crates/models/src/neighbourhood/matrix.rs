//! The sparse matrix of values, and estimates from correlated users or services.

use std::sync::OnceLock;

use qoscast_core::{Cell, Row, Shape, Side};

use super::similarities::Similarities;
use crate::groups::{Groups, Level};
use crate::lists::Lists;
use crate::means::by_entity;

/// The groups in which LACF looks for neighbours, narrowest first.
const NEARBY: [Level; 2] = [Level::Network, Level::Place];

/// One side's view of the matrix.
struct View {
    means: Vec<f32>,
    /// For each entity of the other side: who measured it, and how far from their own mean.
    witnesses: Lists<(u32, f32)>,
    /// Each entity's similarity to all others, worked out when it is first asked about.
    similarities: Vec<OnceLock<Similarities>>,
}

pub(super) struct Matrix {
    /// Indexed by [`Side`].
    views: [View; 2],
    pub neighbours: usize,
    /// Where given, neighbours are looked for nearby first.
    pub groups: Option<Groups>,
}

/// Makes `kept` the items that come with `true`, without a branch that could not be predicted.
fn keep<T: Copy + Default>(items: impl ExactSizeIterator<Item = (T, bool)>, kept: &mut Vec<T>) {
    kept.resize(items.len(), T::default());
    let mut count = 0;
    for (item, wanted) in items {
        kept[count] = item;
        count += usize::from(wanted);
    }
    kept.truncate(count);
}

impl Matrix {
    pub fn new(rows: &[Row], shape: Shape, neighbours: usize, groups: Option<Groups>) -> Self {
        let views = Side::BOTH.map(|side| {
            let means: Vec<f32> =
                by_entity(rows, shape, side).into_iter().map(Option::unwrap_or_default).collect();
            let witnesses = rows.iter().map(|row| {
                let entity = row.entity(side);
                (row.entity(side.other()) as usize, (entity, row.value - means[entity as usize]))
            });
            View {
                witnesses: Lists::new(shape.count(side.other()), witnesses),
                similarities: means.iter().map(|_| OnceLock::new()).collect(),
                means,
            }
        });
        Self { views, neighbours, groups }
    }

    pub fn mean(&self, side: Side, entity: u32) -> f32 {
        self.views[side as usize].means[entity as usize]
    }

    /// The entities of the other side that `entity` has a value with, and those values.
    fn values(&self, side: Side, entity: u32) -> impl Iterator<Item = (u32, f32)> {
        let view = &self.views[side.other() as usize];
        let partners = view.witnesses.get(entity as usize).iter();
        partners.map(|&(partner, deviation)| (partner, deviation + view.means[partner as usize]))
    }

    /// Pearson's correlation over two or more shared cells, around each entity's overall mean, with
    /// the other entities for which that is positive.
    fn correlations(&self, side: Side, entity: u32) -> Vec<(u32, f32)> {
        let view = &self.views[side as usize];
        let mut sums = vec![[0.0_f32; 4]; view.means.len()];
        for (partner, value) in self.values(side, entity) {
            let own = value - self.mean(side, entity);
            for &(other, theirs) in view.witnesses.get(partner as usize) {
                let (sums, terms) =
                    (&mut sums[other as usize], [own * theirs, own * own, theirs * theirs, 1.0]);
                *sums = std::array::from_fn(|i| sums[i] + terms[i]);
            }
        }
        sums[entity as usize] = [0.0; 4];
        let mut likely = Vec::new();
        let others = (0..sums.len() as u32).zip(&sums);
        keep(others.map(|(other, sums)| (other, (sums[3] >= 2.0) & (sums[0] > 0.0))), &mut likely);
        let correlation = |other: u32| {
            let [product, own, theirs, _] = sums[other as usize];
            let correlation = product / (own * theirs).sqrt();
            // Deviations this small are rounding errors of values that equal their mean.
            ((correlation > 0.0) & (own.min(theirs) > 1e-12)).then_some((other, correlation))
        };
        likely.into_iter().filter_map(correlation).collect()
    }

    /// Whether an entity is in the same group as `entity`; `None` if that has no group.
    fn group_of(&self, side: Side, level: Level, entity: u32) -> Option<impl Fn(u32) -> bool> {
        let groups = self.groups.as_ref()?;
        let key = groups.key(side, level, entity)?;
        Some(move |other| groups.key(side, level, other) == Some(key))
    }

    fn similarities(&self, side: Side, entity: u32) -> &Similarities {
        let view = &self.views[side as usize];
        view.similarities[entity as usize].get_or_init(|| {
            let mut similar = self.correlations(side, entity);
            let mut groups = NEARBY.iter().filter_map(|&level| self.group_of(side, level, entity));
            let large_enough = groups
                .find(|holds| similar.iter().filter(|&&(other, _)| holds(other)).count() >= self.neighbours);
            if let Some(holds) = large_enough {
                similar.retain(|&(other, _)| holds(other));
            }
            Similarities::new(view.means.len(), &similar)
        })
    }

    /// The entity's mean plus the weighted deviations of its most similar neighbours that have the
    /// value. `None` where there is no neighbour, or the result is not positive.
    pub fn estimate(&self, side: Side, cell: Cell, scratch: &mut Vec<(u32, f32)>) -> Option<f32> {
        let similarities = self.similarities(side, cell.entity(side));
        let witnesses = self.views[side as usize].witnesses.get(cell.entity(side.other()) as usize);
        keep(witnesses.iter().map(|&witness| (witness, similarities.contains(witness.0))), scratch);
        // The bits of positive numbers sort as the numbers do.
        scratch.iter_mut().for_each(|(other, _)| *other = similarities.of(*other).to_bits());
        if scratch.len() > self.neighbours {
            scratch.select_nth_unstable_by_key(self.neighbours, |&(bits, _)| !bits);
        }
        let nearest =
            scratch.iter().take(self.neighbours).map(|&(bits, deviation)| (f32::from_bits(bits), deviation));
        let (total, sum) = nearest
            .fold((0.0, 0.0), |(total, sum), (weight, deviation)| (total + weight, sum + weight * deviation));
        Some(self.mean(side, cell.entity(side)) + sum / total).filter(|&estimate| estimate > 0.0)
    }

    /// The service's mean from the user's network, or else from its place, or else from everywhere.
    pub fn nearby_mean(&self, cell: Cell) -> f32 {
        let mut groups = NEARBY.iter().filter_map(|&level| self.group_of(Side::User, level, cell.user));
        let mean = groups.find_map(|holds| {
            let values = self.values(Side::Service, cell.service).filter(|&(user, _)| holds(user));
            let (sum, count) = values.fold((0.0, 0), |(sum, count), (_, value)| (sum + value, count + 1));
            (count > 0).then(|| sum / count as f32)
        });
        mean.unwrap_or(self.mean(Side::Service, cell.service))
    }
}
