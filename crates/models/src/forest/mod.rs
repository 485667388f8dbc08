//! Random and extremely random regression forests over binned features, with out-of-bag output.

mod bins;
mod grow;
mod tree;

use std::sync::Mutex;

use qoscast_core::{Error, Reader, Result, Rng, Task, Writer};
use rand::SeedableRng;
use rayon::prelude::*;

pub(crate) use bins::{Binned, Edges, bin, edges};
pub(crate) use grow::MOST_ROWS;
use tree::{TOP, Tree};

/// How a feature's cut is chosen.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cuts {
    /// The best one, as in a random forest.
    Best,
    /// One at random, as in extremely randomised trees.
    Random,
}

#[derive(Clone, Copy)]
pub(crate) struct Growth {
    pub trees: usize,
    pub depth: usize,
    /// The fewest drawn rows in a leaf.
    pub leaf: usize,
    /// The share of the features that each node tries.
    pub feature_share: f32,
}

pub(crate) struct Forest(Vec<Tree>);

impl Forest {
    /// Fits `targets` from 0 to 1. Also returns, for each row, the mean of the trees that did not
    /// draw it, or the mean target if all did. Advances `task` once a tree.
    pub fn fit(
        features: Binned,
        targets: &[f32],
        growth: Growth,
        cuts: Cuts,
        rng: &mut Rng,
        task: &Task,
    ) -> Result<(Self, Vec<f32>)> {
        let targets: Vec<u16> =
            targets.iter().map(|target| (target * f32::from(TOP)).round().min(TOP.into()) as u16).collect();
        let rngs: Vec<Rng> = (0..growth.trees).map(|_| Rng::from_rng(rng)).collect();
        let votes = Mutex::new(vec![(0_u32, 0_u32); targets.len()]);
        let trees = rngs.into_par_iter().with_max_len(1).map(|rng| {
            let (tree, left_out) = grow::grow(features, &targets, growth, cuts, rng);
            let mut found = Vec::with_capacity(left_out.len());
            tree.walk(features, &left_out, |_, value| found.push(value));
            let mut votes = votes.lock().expect("no thread panics while it votes");
            for (row, value) in left_out.into_iter().zip(found) {
                let (sum, count) = &mut votes[row as usize];
                (*sum, *count) = (*sum + u32::from(value), *count + 1);
            }
            task.advance(1).map(|()| tree)
        });
        let forest = Self(trees.collect::<Result<_>>()?);
        let mean = targets.iter().map(|&target| u64::from(target)).sum::<u64>() / targets.len() as u64;
        let votes = votes.into_inner().expect("no thread panics while it votes");
        let out_of_bag = votes.into_iter().map(|(sum, count)| match count {
            0 => mean_vote(mean as u32, 1),
            _ => mean_vote(sum, count),
        });
        Ok((forest, out_of_bag.collect()))
    }

    pub fn predict(&self, features: Binned) -> Vec<f32> {
        let rows: Vec<u32> = (0..features.rows() as u32).collect();
        let mut sums = vec![0_u32; rows.len()];
        for tree in &self.0 {
            tree.walk(features, &rows, |row, value| sums[row] += u32::from(value));
        }
        sums.into_iter().map(|sum| mean_vote(sum, self.0.len() as u32)).collect()
    }

    pub fn save(&self, out: &mut Writer) {
        let sizes: Vec<u32> = self.0.iter().map(|tree| tree.0.len() as u32).collect();
        let nodes: Vec<_> = self.0.iter().flat_map(|tree| &tree.0).copied().collect();
        out.put("sizes", &sizes);
        out.put::<u32>("nodes", bytemuck::cast_slice(&nodes));
    }

    /// Reads a forest of `trees` trees over `width` features.
    pub fn load(saved: &Reader, trees: usize, width: usize) -> Result<Self> {
        let sizes: Vec<u32> = saved.get_shaped("sizes", &[trees])?;
        let words: Vec<u32> =
            saved.get_shaped("nodes", &[sizes.iter().map(|&size| size as usize).sum(), 2])?;
        let mut nodes = bytemuck::cast_slice(&words).iter().copied();
        let trees: Vec<Tree> =
            sizes.iter().map(|&size| Tree(nodes.by_ref().take(size as usize).collect())).collect();
        match trees.iter().all(|tree| tree.is_sound(width)) {
            true => Ok(Self(trees)),
            false => Err(Error::damaged("a tree leads nowhere")),
        }
    }
}

fn mean_vote(sum: u32, count: u32) -> f32 {
    sum as f32 / (count as f32 * f32::from(TOP))
}

#[cfg(test)]
mod tests {
    use qoscast_core::Run;
    use qoscast_core::stats::mix;

    use super::tree::Node;
    use super::*;

    fn fit(features: Binned, targets: &[f32], depth: usize, cuts: Cuts) -> (Forest, Vec<f32>) {
        let run = Run::new(1);
        let growth = Growth { trees: 30, depth, leaf: 1, feature_share: 1.0 };
        Forest::fit(features, targets, growth, cuts, &mut run.rng(0), &run.task("", 0)).unwrap()
    }

    #[test]
    fn a_stump_cuts_midway_in_the_gap_of_the_telling_feature() {
        for rows in [100, 2000] {
            let bins: Vec<u8> =
                (0..rows).flat_map(|i| [mix(i) as u8, [10, 70, 130, 255][i as usize % 4]]).collect();
            let targets: Vec<f32> = (0..rows).map(|i| [0.25, 0.25, 1.0, 1.0][i as usize % 4]).collect();
            let features = Binned { bins: &bins, stride: 2, width: 2 };
            let (forest, _) = fit(features, &targets, 1, Cuts::Best);
            assert!(forest.0.iter().all(|tree| tree.0[0] == Node { left: 1, feature: 1, cut: 100 }));
            assert!(forest.predict(features).iter().zip(&targets).all(|(a, b)| (a - b).abs() < 1e-4));
        }
    }

    #[test]
    fn out_of_bag_output_knows_nothing_of_its_own_row() {
        let bins: Vec<u8> = (0..3000).map(|i| mix(i) as u8).collect();
        let noise: Vec<f32> = (0..1000).map(|i| (mix(i + 5000) & 1) as f32).collect();
        let features = Binned { bins: &bins, stride: 3, width: 3 };
        let error =
            |found: &[f32]| found.iter().zip(&noise).map(|(a, b)| (a - b).abs()).sum::<f32>() / 1000.0;
        for cuts in [Cuts::Best, Cuts::Random] {
            let (forest, out_of_bag) = fit(features, &noise, 40, cuts);
            assert!(error(&forest.predict(features)) < 0.25, "{cuts:?}");
            assert!(error(&out_of_bag) > 0.46, "{cuts:?}");
        }
    }

    #[test]
    fn a_tree_that_loops_or_reads_past_the_row_is_unsound() {
        let stump =
            |left, feature| Tree(vec![Node { left, feature, cut: 9 }, Node::leaf(1, 0), Node::leaf(2, 0)]);
        assert_eq!(
            [stump(1, 1), stump(0, 1), stump(2, 1), stump(1, 2)].map(|t| t.is_sound(2)),
            [true, false, false, false]
        );
    }
}
