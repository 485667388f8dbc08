//! Grows one tree on a bootstrap sample, by squared error.

use qoscast_core::Rng;
use rand::RngExt;

use super::tree::{Node, Tree};
use super::{Binned, Cuts, Growth};

const SUM_BITS: u32 = 40;
/// The count of a [`Tally`] has the bits that its sum leaves.
pub(crate) const MOST_ROWS: usize = (1 << (u64::BITS - SUM_BITS)) - 1;
/// From this many rows up, scanning every bin is cheaper than noting which are used.
const MANY_ROWS: usize = 384;
/// So many features are tallied in one pass over a node's rows.
const GROUP: usize = 4;

/// A count and a sum of targets in one number, so that one addition updates both.
type Tally = u64;

fn count(tally: Tally) -> i64 {
    (tally >> SUM_BITS) as i64
}

fn sum(tally: Tally) -> i64 {
    (tally & ((1 << SUM_BITS) - 1)) as i64
}

#[derive(Clone, Copy, Default)]
struct Drawn {
    row: u32,
    tally: Tally,
}

#[derive(Clone, Copy, Default)]
struct Split {
    /// Proportional to the fall in squared error.
    gain: f64,
    feature: u16,
    cut: u8,
    left: Tally,
}

/// All zeros between uses.
struct Histogram {
    tallies: [Tally; 256],
    used: [u64; 4],
}

impl Histogram {
    /// Visits the used bins in rising order, and empties them.
    #[inline(always)]
    fn drain(&mut self, mut visit: impl FnMut(u8, Tally)) {
        for (word, used) in (0..4).zip(&mut self.used) {
            while *used != 0 {
                let bin = word * 64 + used.trailing_zeros() as u8;
                *used &= *used - 1;
                visit(bin, std::mem::take(&mut self.tallies[usize::from(bin)]));
            }
        }
    }

    fn span(&self) -> std::ops::Range<u8> {
        let words = || (0..4).zip(self.used).filter(|&(_, used)| used != 0);
        let low = words().next().map_or(0, |(word, used)| word * 64 + used.trailing_zeros());
        let high = words().next_back().map_or(0, |(word, used)| word * 64 + used.ilog2());
        low as u8..high as u8
    }
}

struct Grower<'a> {
    features: Binned<'a>,
    growth: Growth,
    cuts: Cuts,
    rng: Rng,
    /// Every feature, in the order of the latest draw.
    order: Vec<u16>,
    histograms: [Histogram; GROUP],
    spare: Vec<Drawn>,
    nodes: Vec<Node>,
}

/// The tree, and the rows that were not drawn for it.
pub(super) fn grow(
    features: Binned,
    targets: &[u16],
    growth: Growth,
    cuts: Cuts,
    mut rng: Rng,
) -> (Tree, Vec<u32>) {
    let rows = targets.len() as u32;
    let mut draws = vec![0_u32; targets.len()];
    for _ in 0..rows {
        draws[rng.random_range(0..rows) as usize] += 1;
    }
    let (mut drawn, mut left_out) = (Vec::new(), Vec::new());
    for (row, (&draws, &target)) in (0..).zip(draws.iter().zip(targets)) {
        match draws {
            0 => left_out.push(row),
            _ => drawn.push(Drawn { row, tally: u64::from(draws) * (1 << SUM_BITS | u64::from(target)) }),
        }
    }
    let mut grower = Grower {
        features,
        growth,
        cuts,
        rng,
        order: (0..features.width as u16).collect(),
        histograms: std::array::from_fn(|_| Histogram { tallies: [0; 256], used: [0; 4] }),
        spare: vec![Drawn::default(); drawn.len()],
        nodes: vec![Node::default()],
    };
    let total = drawn.iter().map(|drawn| drawn.tally).sum();
    grower.branch(0, &mut drawn, total, growth.depth);
    grower.nodes.shrink_to_fit();
    (Tree(grower.nodes), left_out)
}

impl Grower<'_> {
    fn branch(&mut self, index: u32, drawn: &mut [Drawn], total: Tally, depth: usize) {
        let may_split = depth > 0 && count(total) >= 2 * self.growth.leaf as i64;
        let split = if may_split { self.best_split(drawn, total) } else { Split::default() };
        if split.gain == 0.0 {
            let mean = (sum(total) + count(total) / 2) / count(total);
            self.nodes[index as usize] = Node::leaf(index, mean as u16);
            return;
        }
        let left = self.nodes.len() as u32;
        self.nodes[index as usize] = Node { left, feature: split.feature, cut: split.cut.into() };
        self.nodes.extend([Node::default(); 2]);
        let (lower, upper) = self.partition(drawn, split);
        self.branch(left, lower, split.left, depth - 1);
        self.branch(left + 1, upper, total - split.left, depth - 1);
    }

    /// Keeps the rows in order, so that the features are read front to back.
    fn partition<'d>(&mut self, drawn: &'d mut [Drawn], split: Split) -> (&'d mut [Drawn], &'d mut [Drawn]) {
        let mut lower = 0;
        for at in 0..drawn.len() {
            let one = drawn[at];
            // Writing to both sides avoids a branch that cannot be predicted.
            (drawn[lower], self.spare[at - lower]) = (one, one);
            lower += usize::from(self.features.row(one.row)[usize::from(split.feature)] <= split.cut);
        }
        let (lower, upper) = drawn.split_at_mut(lower);
        upper.copy_from_slice(&self.spare[..upper.len()]);
        (lower, upper)
    }

    fn best_split(&mut self, drawn: &[Drawn], total: Tally) -> Split {
        let width = self.order.len();
        let tried = ((self.growth.feature_share * width as f32) as usize).clamp(1, width);
        for at in 0..tried {
            self.order.swap(at, self.rng.random_range(at as u32..width as u32) as usize);
        }
        let mut best = Split::default();
        for first in (0..tried).step_by(GROUP) {
            let group: [u16; GROUP] = std::array::from_fn(|i| self.order[(first + i).min(tried - 1)]);
            match drawn.len() < MANY_ROWS {
                true => self.tally::<true>(drawn, group),
                false => self.tally::<false>(drawn, group),
            }
            for (slot, feature) in group.into_iter().enumerate() {
                match first + slot < tried {
                    true => self.improve(&mut best, slot, feature, total),
                    false => self.histograms[slot].drain(|_, _| ()),
                }
            }
        }
        best
    }

    fn tally<const FEW: bool>(&mut self, drawn: &[Drawn], group: [u16; GROUP]) {
        for one in drawn {
            let row = self.features.row(one.row);
            for (histogram, feature) in self.histograms.iter_mut().zip(group) {
                let bin = usize::from(row[usize::from(feature)]);
                histogram.tallies[bin] += one.tally;
                if FEW {
                    histogram.used[bin / 64] |= 1 << (bin % 64);
                }
            }
        }
        if !FEW {
            for histogram in &mut self.histograms {
                for (used, tallies) in histogram.used.iter_mut().zip(histogram.tallies.chunks(64)) {
                    *used = tallies.iter().rev().fold(0, |used, &tally| used << 1 | u64::from(tally != 0));
                }
            }
        }
    }

    /// Replaces `best` if the feature in that histogram has a better cut.
    fn improve(&mut self, best: &mut Split, slot: usize, feature: u16, total: Tally) {
        let (all, leaf) = (count(total), self.growth.leaf as i64);
        let mut offer = |cut: u8, left: Tally| {
            let (lower, upper) = (count(left), all - count(left));
            let lead = sum(left) as f64 * all as f64 - sum(total) as f64 * lower as f64;
            let sizes = (lower * upper) as f64;
            if (lead * lead > best.gain * sizes) & (lower.min(upper) >= leaf) {
                *best = Split { gain: lead * lead / sizes, feature, cut, left };
            }
        };
        let histogram = &mut self.histograms[slot];
        let mut left = 0;
        match self.cuts {
            Cuts::Best => {
                let mut previous = 0_u8;
                histogram.drain(|bin, tally| {
                    offer(previous.midpoint(bin), left);
                    (left, previous) = (left + tally, bin);
                });
            }
            Cuts::Random => {
                let span = histogram.span();
                let cut = if span.is_empty() { span.start } else { self.rng.random_range(span) };
                histogram.drain(|bin, tally| left += tally * u64::from(bin <= cut));
                offer(cut, left);
            }
        }
    }
}
