//! One ranking: each candidate's distribution, judged by the criterion.

use qoscast_core::{Better, Cell, Distribution, Result, Run};
use rayon::prelude::*;

use super::{Audience, Criterion, Recommendation, Request};
use crate::{Answer, Basis, Model, Predictions};

struct Judged {
    candidate: usize,
    /// Smaller is better; later entries break ties.
    order: [f32; 3],
    summary: [f32; 3],
    score: Option<f32>,
    failure_rate: f32,
    basis: Basis,
}

pub(super) struct Judge<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub better: Better,
    pub candidates: Vec<(&'a str, u32)>,
    pub time: u32,
}

impl Judge<'_> {
    fn judge(&self, candidate: usize, values: &Distribution, failure_rate: f32, basis: Basis) -> Judged {
        let criterion = self.request.criterion;
        let score = criterion.score(values, failure_rate, self.better);
        let cost = score.map_or(f32::INFINITY, |score| match criterion {
            Criterion::Slo(_) => -score,
            Criterion::Quantile(_) => self.better.cost(score),
        });
        let [low, high] = Predictions::DEFAULT_LEVELS;
        let summary = [0.5, low, high].map(|level| values.quantile(level));
        let order = [cost, failure_rate, self.better.cost(summary[0])];
        Judged { candidate, order, summary, score, failure_rate, basis }
    }

    fn cell(&self, user: u32, candidate: usize) -> Option<Cell> {
        let service = self.candidates[candidate].1;
        (!self.model.is_same_machine(user, service)).then_some(Cell { user, service, time: self.time })
    }

    fn for_user(&self, user: u32, run: &Run) -> Result<Vec<Judged>> {
        let cells =
            (0..self.candidates.len()).filter_map(|candidate| Some((candidate, self.cell(user, candidate)?)));
        let (candidates, cells): (Vec<usize>, Vec<Cell>) = cells.unzip();
        let judge = |answer: &Answer| self.judge(0, answer.distribution, answer.failure_rate, answer.basis);
        let judged = self.model.map_answers(&cells, run, judge)?;
        Ok(judged
            .into_iter()
            .zip(candidates)
            .map(|(judged, candidate)| Judged { candidate, ..judged })
            .collect())
    }

    /// A group's outcome is that of a probe by one of its users, drawn at random.
    fn for_group(&self, users: &[u32], run: &Run) -> Result<Vec<Judged>> {
        let judged = (0..self.candidates.len()).into_par_iter().filter_map(|candidate| {
            let cells: Vec<Cell> = users.iter().filter_map(|&user| self.cell(user, candidate)).collect();
            let (mut members, mut bases) = (Vec::new(), Vec::new());
            self.model.for_each_answer(&cells, |answer| {
                members.push((answer.distribution.clone(), 1.0 - answer.failure_rate));
                bases.push(answer.basis);
            });
            bases.sort_unstable();
            let basis = *bases.get(bases.len().saturating_sub(1) / 2)?;
            let failing = 1.0 - members.iter().map(|member| member.1).sum::<f32>() / members.len() as f32;
            Some(run.check().map(|()| self.judge(candidate, &Distribution::pooled(&members), failing, basis)))
        });
        judged.collect()
    }

    pub fn ranking(&self, name: &str, users: &[u32], run: &Run) -> Result<Vec<Recommendation>> {
        let mut judged = match users {
            &[user] => self.for_user(user, run)?,
            _ => self.for_group(users, run)?,
        };
        let by_order = |a: &Judged, b: &Judged| {
            let keys = a.order.iter().zip(&b.order).map(|(a, b)| a.total_cmp(b));
            keys.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then).then(a.candidate.cmp(&b.candidate))
        };
        if judged.len() > self.request.top {
            judged.select_nth_unstable_by(self.request.top, by_order);
            judged.truncate(self.request.top);
        }
        judged.sort_unstable_by(by_order);
        let grouped = matches!(self.request.audience, Audience::GroupBy(_));
        let recommend = |(rank, judged): (usize, Judged)| Recommendation {
            user: (!grouped).then(|| name.to_owned()),
            group: grouped.then(|| name.to_owned()),
            rank,
            service: self.candidates[judged.candidate].0.to_owned(),
            prediction: judged.summary[0],
            low: judged.summary[1],
            high: judged.summary[2],
            score: judged.score,
            failure_rate: self.model.has_failures().then_some(judged.failure_rate),
            basis: judged.basis,
        };
        Ok((1..).zip(judged).map(recommend).collect())
    }
}
