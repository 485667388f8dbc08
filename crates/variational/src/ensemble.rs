//! The trained members, and the histograms that they give.

use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;
use qoscast_core::{Distribution, Error, Query, Reader, Result, Side, World, Writer};

use crate::bins::Bins;
use crate::layout::Layout;
use crate::network::{Activations, LEAST_CHANCE, ParameterRanges};
use crate::tables::{ABSENT, UNSEEN};
use qoscast_numeric::{WIDEST, vectorised};

/// The means of one table, for all members.
#[derive(Clone)]
pub(crate) struct Means {
    /// [row][member][dimension], so that one look-up serves every member.
    pub values: Vec<f16>,
    /// Per row, 1 if it was trained.
    pub learnt: Vec<u8>,
    /// [member][dimension]: the logarithm of the prior's deviation.
    pub log_priors: Vec<f32>,
}

impl Means {
    pub fn is_learnt(&self, row: u32) -> bool {
        self.learnt.get(row as usize).is_some_and(|&learnt| learnt == 1)
    }

    /// What every member has for `row`, or for an unseen key.
    pub fn of(&self, row: u32) -> &[f16] {
        let row = if self.is_learnt(row) { row } else { UNSEEN };
        &self.values[row as usize * self.log_priors.len()..][..self.log_priors.len()]
    }

    /// Stores one member's mean for `row`.
    pub fn set(&mut self, row: u32, member: usize, mean: &[f32]) {
        let start = row as usize * self.log_priors.len() + member * mean.len();
        let stored = &mut self.values[start..][..mean.len()];
        stored.convert_from_f32_slice(mean);
        // Subnormal numbers are slow to multiply.
        stored.iter_mut().filter(|value| !value.is_normal()).for_each(|value| *value = f16::ZERO);
    }

    pub fn grow(&mut self, rows: usize) {
        self.learnt.resize(rows.max(self.learnt.len()), 0);
        self.values.resize(self.learnt.len() * self.log_priors.len(), f16::ZERO);
    }
}

/// Adds `values` to `sum`. Unlike the library's conversion, this one vectorises with its caller, and
/// gives a finite number for any bits.
#[inline(always)]
pub(crate) fn add_halves(values: &[f16], sum: &mut [f32]) {
    const EXPONENT_GAP: f32 = (1_u128 << 112) as f32;
    for (sum, value) in sum.iter_mut().zip(values) {
        let spread = (i32::from(value.to_bits() as i16) << 13) as u32;
        *sum += f32::from_bits(spread & 0x8fff_ffff) * EXPONENT_GAP;
    }
}

#[derive(Clone)]
pub(crate) struct Ensemble {
    pub layout: Layout,
    /// Shared between a model and its updates until one of them changes.
    pub tables: Vec<Arc<Means>>,
    /// The dense parameters of each member. Empty where there is one bin and nothing to learn.
    pub networks: Arc<Vec<Vec<f32>>>,
}

/// For each bin and row of a batch, the members' summed chances of a value above the bin.
pub(crate) struct Histograms {
    above: Vec<f32>,
    stride: usize,
    members: f32,
}

impl Histograms {
    fn empty(activations: &Activations) -> Self {
        Self { above: vec![0.0; activations.output.len()], stride: activations.output_stride(), members: 0.0 }
    }

    fn add(&mut self, activations: &Activations) {
        self.members += 1.0;
        vectorised!(|lanes| for at in lanes.starts(activations.rows.next_multiple_of(WIDEST)) {
            let mut above = lanes.splat(1.0);
            for (passes, sum) in
                activations.output.chunks_exact(self.stride).zip(self.above.chunks_exact_mut(self.stride))
            {
                above = (above * lanes.load(passes, at)).max(lanes.splat(LEAST_CHANCE));
                above.add_to(sum, at);
            }
        });
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.above.iter_mut().zip(other.above).for_each(|(sum, other)| *sum += other);
        Self { members: self.members + other.members, ..self }
    }

    /// The row's histogram as it is, without calibration.
    pub fn distribution(&self, row: usize, bins: &Bins, out: &mut Distribution) {
        let mut before = 0.0;
        out.knots.clear();
        for (&(low, high), reached) in bins.ends.iter().zip(self.cumulative(row)) {
            if out.knots.last().is_none_or(|last| last.0 < low) {
                out.knots.push((low, before));
            }
            out.knots.push((high, reached));
            before = reached;
        }
    }

    /// For each bin, the chance that the row's value lies in it or below.
    pub fn cumulative(&self, row: usize) -> impl Iterator<Item = f32> {
        let (share, last) = (1.0 / self.members.max(1.0), self.above.len() - self.stride);
        let inner = self.above[..last].iter().skip(row).step_by(self.stride);
        inner.map(move |above| (1.0 - above * share).max(0.0)).chain([1.0])
    }
}

impl Ensemble {
    pub fn has_learnt(&self, world: &World, side: Side, entity: u32) -> bool {
        let ids = self.layout.id_table(side);
        self.tables
            .get(ids)
            .is_some_and(|means| means.is_learnt(self.layout.tables[ids].row(world, side, entity)))
    }

    pub fn histograms(&self, world: &World, queries: &[Query]) -> Histograms {
        let mut activations = Activations::new(&self.layout, queries.len());
        let mut histograms = Histograms::empty(&activations);
        self.run_members(world, queries, &mut activations, |activations| histograms.add(activations));
        histograms
    }

    pub fn histograms_by_member(&self, world: &World, queries: &[Query]) -> Vec<Histograms> {
        let mut members = Vec::new();
        self.run_members(world, queries, &mut Activations::new(&self.layout, queries.len()), |activations| {
            let mut histograms = Histograms::empty(activations);
            histograms.add(activations);
            members.push(histograms);
        });
        members
    }

    fn run_members(
        &self,
        world: &World,
        queries: &[Query],
        activations: &mut Activations,
        mut visit: impl FnMut(&Activations),
    ) {
        let layout = &self.layout;
        for (row, query) in queries.iter().enumerate() {
            activations.set_pair(layout, world, row, query, false);
        }
        let sums = Side::BOTH.map(|side| self.sums(world, queries, side));
        let ranges = ParameterRanges::of(layout);
        for (member, parameters) in self.networks.iter().enumerate() {
            for (side, sums) in Side::BOTH.into_iter().zip(&sums) {
                let (start, width) = (layout.start(side), layout.width);
                let inputs = activations.input.chunks_exact_mut(layout.stride());
                for (input, sums) in inputs.zip(sums.chunks_exact(width * self.networks.len())) {
                    input[start..][..width].copy_from_slice(&sums[member * width..][..width]);
                }
            }
            activations.forward(layout, &ranges, parameters);
            visit(activations);
        }
    }

    /// [query][member][dimension] of one side's vector.
    fn sums(&self, world: &World, queries: &[Query], side: Side) -> Vec<f32> {
        let length = self.layout.width * self.networks.len();
        let mut sums = vec![0.0; queries.len() * length];
        let tables = self.layout.tables.iter().zip(&self.tables).filter(|(key, _)| key.key(side).is_some());
        let tables: Vec<_> = tables.collect();
        let same = |a: &Query, b: &Query| a.entity(side) == b.entity(side);
        let mut start = 0;
        vectorised!(|_lanes| for run in queries.chunk_by(same) {
            for (key, means) in &tables {
                let row = key.row(world, side, run[0].entity(side));
                if row != ABSENT {
                    add_halves(means.of(row), &mut sums[start..]);
                }
            }
            for copy in 1..run.len() {
                sums.copy_within(start..start + length, start + copy * length);
            }
            start += run.len() * length;
        });
        sums
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("layout", &(&self.layout, self.networks.len()));
        out.put("hazard_networks", &self.networks.concat());
        for (index, means) in self.tables.iter().enumerate() {
            let mut out = out.scope(index);
            out.put("means", &means.values);
            out.put("learnt", &means.learnt);
            out.put("log_priors", &means.log_priors);
        }
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (layout, members): (Layout, usize) = saved.get_json("layout")?;
        if !layout.is_valid(world) {
            return Err(Error::damaged("its network has an impossible shape"));
        }
        let total = ParameterRanges::of(&layout).total;
        let networks = saved.get_finite("hazard_networks", &[members, total])?;
        let mut tables = Vec::new();
        for index in (0..layout.tables.len()).filter(|_| members > 0) {
            let (saved, width) = (saved.scope(index), layout.width);
            let learnt: Vec<u8> = saved.get("learnt")?;
            let values = saved.get_shaped("means", &[learnt.len().max(1), members, width])?;
            tables.push(Arc::new(Means {
                values,
                learnt,
                log_priors: saved.get_finite("log_priors", &[members, width])?,
            }));
        }
        Ok(Self { layout, tables, networks: Arc::new(networks.chunks(total).map(<[f32]>::to_vec).collect()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_converts_as_in_the_library_or_to_a_finite_number() {
        let halves: Vec<f16> = (0..=u16::MAX).map(f16::from_bits).collect();
        let mut sums = vec![0.0; halves.len()];
        add_halves(&halves, &mut sums);
        for (half, sum) in halves.into_iter().zip(sums) {
            assert!(if half.is_finite() { sum == half.to_f32() } else { sum.is_finite() }, "{half}");
        }
    }
}
