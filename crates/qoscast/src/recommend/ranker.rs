//! One ranking: each candidate's distribution, assessed by the criterion.

use qoscast_core::{Better, Distribution, Moment, Query, Result, Run};
use qoscast_live::Effect;
use rayon::prelude::*;

use super::remarks::{Remarks, is_notable};
use super::{Criterion, Recommendation, Request, SloChance};
use crate::slo::Objective;
use crate::{Answer, Basis, Model, Predictions};

const UNRELIABLE: f32 = 0.2;

struct Assessed {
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

impl Assessed {
    /// A median hardly moves until half of the probes fail, so frequent failures count apart.
    fn is_unreliable(&self) -> bool {
        self.score.is_none() || self.failure_rate >= UNRELIABLE
    }
}

pub(super) struct Ranker<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub criterion: Criterion,
    /// Where the criterion is one or more SLOs.
    pub objective: Option<Objective>,
    pub better: Better,
    pub candidates: Vec<(&'a str, u32)>,
}

/// An incident is a group's if it reaches half of its users.
fn of_most(mut effects: Vec<Effect>, users: usize) -> Vec<Effect> {
    effects.sort_by_key(|effect| (effect.scope, effect.direction));
    let same = effects.chunk_by(|a, b| (a.scope, a.direction) == (b.scope, b.direction));
    same.filter(|same| 2 * same.len() >= users).map(|same| same[0]).collect()
}

impl Ranker<'_> {
    /// `chance` is that of meeting the objective, if there is one.
    fn assess(
        &self,
        candidate: usize,
        values: &Distribution,
        failure_rate: f32,
        basis: Basis,
        chance: Option<f32>,
    ) -> Assessed {
        let criterion = &self.criterion;
        let score = chance.or_else(|| criterion.score(values, failure_rate, self.better));
        let cost = score.map_or(f32::INFINITY, |score| match criterion {
            Criterion::Slo(_) | Criterion::AllOf(_) => -score,
            Criterion::Quantile(_) => self.better.cost(score),
        });
        let [low, high] = Predictions::DEFAULT_LEVELS;
        let summary = [0.5, low, high].map(|level| values.quantile(level));
        let order = [cost, failure_rate, self.better.cost(summary[0])];
        Assessed {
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

    fn for_user(&self, user: u32, run: &Run) -> Result<Vec<Assessed>> {
        let cells =
            (0..self.candidates.len()).filter_map(|candidate| Some((candidate, self.cell(user, candidate)?)));
        let (candidates, cells): (Vec<usize>, Vec<Query>) = cells.unzip();
        let assess = |answer: &Answer, chance| Assessed {
            last_measured: answer.last_measured,
            effects: answer.effects.iter().copied().filter(is_notable).collect(),
            ..self.assess(0, answer.distribution, answer.failure_rate, answer.basis, chance)
        };
        let assessed = match &self.objective {
            Some(objective) => {
                objective.map_chances(&cells, run, |answer, chance| assess(answer, Some(chance)))?
            }
            None => self.model.map_answers(&cells, run, |answer| assess(answer, None))?,
        };
        Ok(assessed
            .into_iter()
            .zip(candidates)
            .map(|(assessed, candidate)| Assessed { candidate, ..assessed })
            .collect())
    }

    /// A group's outcome is that of a probe by one of its users, drawn at random.
    fn for_group(&self, users: &[u32], run: &Run) -> Result<Vec<Assessed>> {
        let assessed = (0..self.candidates.len()).into_par_iter().filter_map(|candidate| {
            let cells: Vec<Query> = users.iter().filter_map(|&user| self.cell(user, candidate)).collect();
            let (mut members, mut bases, mut times, mut effects) =
                (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            let mut chances = 0.0;
            self.model.for_each_chance(self.objective.as_ref(), &cells, |answer, chance| {
                chances += chance.unwrap_or(0.0);
                members.push((answer.distribution.clone(), (1.0 - answer.failure_rate).max(1e-6)));
                bases.push(answer.basis);
                times.extend(answer.last_measured);
                effects.extend(answer.effects.iter().copied().filter(is_notable));
            });
            bases.sort_unstable();
            let basis = *bases.get(bases.len().saturating_sub(1) / 2)?;
            let failing = 1.0 - members.iter().map(|member| member.1).sum::<f32>() / members.len() as f32;
            let chance = self.objective.as_ref().map(|_| chances / members.len() as f32);
            Some(run.check().map(|()| Assessed {
                last_measured: times.into_iter().max_by_key(|time| time.at),
                effects: of_most(effects, members.len()),
                ..self.assess(candidate, &Distribution::pooled(&members), failing, basis, chance)
            }))
        });
        assessed.collect()
    }

    /// Each of several SLOs on its own, and the incidents of other metrics that reach most of the users.
    fn each_slo(&self, users: &[u32], candidate: usize) -> (Vec<SloChance>, Vec<String>) {
        let (mut slos, mut notes) = (Vec::new(), Vec::new());
        let objective = self.objective.iter().filter(|_| matches!(self.criterion, Criterion::AllOf(_)));
        for term in objective.flat_map(|objective| &objective.terms) {
            let cells: Vec<Query> = users.iter().filter_map(|&user| self.cell(user, candidate)).collect();
            let (mut members, mut chance, mut effects) = (Vec::new(), 0.0, Vec::new());
            term.model.for_each_answer(&cells, |answer| {
                members.push((answer.distribution.clone(), (1.0 - answer.failure_rate).max(1e-6)));
                chance += term.chance(answer) / cells.len() as f32;
                effects.extend(answer.effects.iter().copied().filter(is_notable));
            });
            let metric = term.model.names().value.clone();
            if term.model.metric_place() != self.model.metric_place() {
                let describe = |effect| format!("{metric} of {}", term.model.describe_effect(&effect));
                notes.extend(of_most(effects, cells.len()).into_iter().map(describe));
            }
            let prediction = match &members[..] {
                [(only, _)] => only.median(),
                _ => Distribution::pooled(&members).median(),
            };
            slos.push(SloChance { metric, prediction, chance });
        }
        (slos, notes)
    }

    /// Smaller is better: the median in ordinary times.
    fn usual_cost(&self, assessed: &Assessed) -> f32 {
        self.better.cost(assessed.summary[0] / Effect::likely_factor(&assessed.effects))
    }

    pub fn ranking(&self, name: &str, users: &[u32], run: &Run) -> Result<(Vec<Recommendation>, Remarks)> {
        let mut assessed = match users {
            &[user] => self.for_user(user, run)?,
            _ => self.for_group(users, run)?,
        };
        let by_order = |a: &Assessed, b: &Assessed| {
            let keys = a.order.iter().zip(&b.order).map(|(a, b)| a.total_cmp(b));
            let [first, second] = [a, b].map(|one| self.objective.is_none() && one.is_unreliable());
            keys.fold(first.cmp(&second), std::cmp::Ordering::then).then(a.candidate.cmp(&b.candidate))
        };
        let mut remarks = Remarks::default();
        remarks.left_out_self = users
            .iter()
            .any(|&user| (0..self.candidates.len()).any(|candidate| self.cell(user, candidate).is_none()));
        if assessed.len() > self.request.top() {
            assessed.select_nth_unstable_by(self.request.top(), by_order);
            let unlisted = assessed.split_off(self.request.top());
            let worst = assessed.iter().map(|listed| self.usual_cost(listed)).fold(f32::MIN, f32::max);
            let displaced = unlisted
                .iter()
                .filter(|assessed| !assessed.effects.is_empty() && self.usual_cost(assessed) < worst);
            displaced.for_each(|assessed| remarks.moved_by(&assessed.effects));
        }
        assessed.sort_unstable_by(by_order);
        let grouped = self.request.group_by.is_some();
        let recommend = |(rank, assessed): (usize, Assessed)| {
            let (slos, mut notes) = self.each_slo(users, assessed.candidate);
            notes.splice(
                ..0,
                remarks.note(self.model, self.candidates[assessed.candidate].1, &assessed.effects),
            );
            Recommendation {
                slos,
                user: (!grouped).then(|| name.to_owned()),
                group: grouped.then(|| name.to_owned()),
                rank,
                service: self.candidates[assessed.candidate].0.to_owned(),
                prediction: assessed.summary[0],
                low: assessed.summary[1],
                high: assessed.summary[2],
                score: assessed.score,
                failure_rate: self.model.has_failures().then_some(assessed.failure_rate),
                basis: assessed.basis,
                note: (!notes.is_empty()).then(|| notes.join("; ")),
                last_measured: self
                    .model
                    .time_kind()
                    .map(|_| assessed.last_measured.map(|time| time.to_string())),
            }
        };
        let listed = (1..).zip(assessed).map(recommend).collect();
        Ok((listed, remarks))
    }
}
