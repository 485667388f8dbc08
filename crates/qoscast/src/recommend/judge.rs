//! One ranking: each candidate's distribution, judged by the criterion.

use qoscast_core::{Better, Distribution, Moment, Query, Result, Run};
use qoscast_live::{Direction, Effect};
use rayon::prelude::*;

use super::remarks::{Remarks, is_notable};
use super::{Criterion, Recommendation, Request};
use crate::{Answer, Basis, Model, Predictions};

struct Judged {
    candidate: usize,
    /// Smaller is better; later entries break ties.
    order: [f32; 3],
    summary: [f32; 3],
    score: Option<f32>,
    failure_rate: f32,
    basis: Basis,
    last_measured: Option<Moment>,
    /// The notable ones.
    effects: Vec<Effect>,
}

pub(super) struct Judge<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub better: Better,
    pub candidates: Vec<(&'a str, u32)>,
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
        Judged {
            candidate,
            order,
            summary,
            score,
            failure_rate,
            basis,
            last_measured: None,
            effects: Vec::new(),
        }
    }

    fn cell(&self, user: u32, candidate: usize) -> Option<Query> {
        let service = self.candidates[candidate].1;
        (self.request.include_self || !self.model.is_same_machine(user, service)).then_some(Query {
            user,
            service,
            time: Query::PRESENT,
        })
    }

    fn for_user(&self, user: u32, run: &Run) -> Result<Vec<Judged>> {
        let cells =
            (0..self.candidates.len()).filter_map(|candidate| Some((candidate, self.cell(user, candidate)?)));
        let (candidates, cells): (Vec<usize>, Vec<Query>) = cells.unzip();
        let judge = |answer: &Answer| Judged {
            last_measured: answer.last_measured,
            effects: answer.effects.iter().copied().filter(is_notable).collect(),
            ..self.judge(0, answer.distribution, answer.failure_rate, answer.basis)
        };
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
            let cells: Vec<Query> = users.iter().filter_map(|&user| self.cell(user, candidate)).collect();
            let (mut members, mut bases, mut times, mut effects) =
                (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            self.model.for_each_answer(&cells, |answer| {
                members.push((answer.distribution.clone(), (1.0 - answer.failure_rate).max(1e-6)));
                bases.push(answer.basis);
                times.extend(answer.last_measured);
                effects.extend(answer.effects.iter().copied().filter(is_notable));
            });
            bases.sort_unstable();
            let basis = *bases.get(bases.len().saturating_sub(1) / 2)?;
            let failing = 1.0 - members.iter().map(|member| member.1).sum::<f32>() / members.len() as f32;
            // An incident is the group's if it reaches half of its users.
            effects.sort_by_key(|effect| (effect.scope, effect.direction));
            let same = effects.chunk_by(|a, b| (a.scope, a.direction) == (b.scope, b.direction));
            Some(run.check().map(|()| Judged {
                last_measured: times.into_iter().max_by_key(|time| time.at),
                effects: same.filter(|same| 2 * same.len() >= members.len()).map(|same| same[0]).collect(),
                ..self.judge(candidate, &Distribution::pooled(&members), failing, basis)
            }))
        });
        judged.collect()
    }

    /// Smaller is better: the median in ordinary times.
    fn usual_cost(&self, judged: &Judged) -> f32 {
        let shifts = judged
            .effects
            .iter()
            .filter(|effect| effect.direction != Direction::Failing && effect.chance > 0.5);
        self.better.cost(judged.summary[0] / shifts.map(|effect| effect.factor).product::<f32>())
    }

    pub fn ranking(&self, name: &str, users: &[u32], run: &Run) -> Result<(Vec<Recommendation>, Remarks)> {
        let mut judged = match users {
            &[user] => self.for_user(user, run)?,
            _ => self.for_group(users, run)?,
        };
        let by_order = |a: &Judged, b: &Judged| {
            let keys = a.order.iter().zip(&b.order).map(|(a, b)| a.total_cmp(b));
            keys.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then).then(a.candidate.cmp(&b.candidate))
        };
        let mut remarks = Remarks::default();
        remarks.left_out_self = users
            .iter()
            .any(|&user| (0..self.candidates.len()).any(|candidate| self.cell(user, candidate).is_none()));
        if judged.len() > self.request.top {
            judged.select_nth_unstable_by(self.request.top, by_order);
            let unlisted = judged.split_off(self.request.top);
            let worst = judged.iter().map(|listed| self.usual_cost(listed)).fold(f32::MIN, f32::max);
            let displaced = unlisted
                .iter()
                .filter(|judged| !judged.effects.is_empty() && self.usual_cost(judged) < worst);
            displaced.for_each(|judged| remarks.moved_by(&judged.effects));
        }
        judged.sort_unstable_by(by_order);
        let grouped = self.request.audience.is_of_groups();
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
            note: remarks.note(self.model, self.candidates[judged.candidate].1, &judged.effects),
            last_measured: self.model.time_kind().map(|_| judged.last_measured.map(|time| time.to_string())),
        };
        let listed = (1..).zip(judged).map(recommend).collect();
        Ok((listed, remarks))
    }
}
