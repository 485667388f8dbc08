//! The tables' priors: Student's t around zero, with a learnt scale per table and dimension.

use qoscast_numeric::adam::{Adam, Step};

use super::embedding::Embedding;

/// Every list has rows of `width`.
pub(super) struct Priors<'a> {
    pub width: usize,
    /// Per table, the logarithm of the scale.
    pub logs: Vec<f32>,
    pub by_logs: Vec<f32>,
    moments: Adam,
    /// The tables whose priors add up to that of a key. See [`super::aliases`].
    groups: &'a [Vec<usize>],
    /// The squared scales, per table and per group.
    squares: Vec<f32>,
    pub group_squares: Vec<f32>,
}

impl<'a> Priors<'a> {
    pub fn new(logs: Vec<f32>, width: usize, groups: &'a [Vec<usize>]) -> Self {
        let [by_logs, squares] = [(); 2].map(|()| vec![0.0; logs.len()]);
        let group_squares = vec![0.0; groups.len() * width];
        let moments = Adam::default();
        let mut priors = Self { width, logs, by_logs, moments, groups, squares, group_squares };
        priors.add_up();
        priors
    }

    fn add_up(&mut self) {
        self.squares.iter_mut().zip(&self.logs).for_each(|(square, log)| *square = (2.0 * log).exp());
        self.group_squares.fill(0.0);
        for (sums, tables) in self.group_squares.chunks_exact_mut(self.width).zip(self.groups) {
            for table in tables {
                sums.iter_mut().zip(&self.squares[table * self.width..]).for_each(|(sum, own)| *sum += own);
            }
        }
    }

    /// For each dimension, how much of a group's prior is the table's.
    pub fn shares(&self, table: usize, group: usize) -> impl Iterator<Item = f32> {
        let own = self.squares[table * self.width..][..self.width].iter();
        own.zip(&self.group_squares[group * self.width..]).map(|(own, all)| own / all)
    }

    /// Takes a step by the gradient that the tables left.
    pub fn learn(&mut self, tables: &mut [Embedding], rate: f32) {
        let mut by_logs = std::mem::take(&mut self.by_logs);
        by_logs.fill(0.0);
        for (group, members) in self.groups.iter().enumerate() {
            // The first table of a group trains for all.
            let Some(by_group) = tables[members[0]].by_groups.chunks_mut(self.width).nth(group) else {
                continue;
            };
            for &table in members {
                let parts = self.shares(table, group).zip(&*by_group).map(|(share, all)| share * all);
                by_logs[table * self.width..].iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
            }
            by_group.fill(0.0);
        }
        self.moments.step(&mut self.logs, &by_logs, Step::new(rate, 0.0));
        self.logs.iter_mut().for_each(|log| *log = log.clamp(-7.0, 3.0));
        self.by_logs = by_logs;
        self.add_up();
    }
}
