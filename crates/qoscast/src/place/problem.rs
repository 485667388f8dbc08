//! The users, their weights and the sites of one placement, and the search among those.

use qoscast_core::{Better, Error, Message, Named, Parameter, Query, Result, Run, Side, message};
use qoscast_io::parse_value;
use rayon::prelude::*;

use super::Request;
use super::search::{Selection, Utilities};
use super::selection_bias::SelectionBias;
use super::sketch::{Levels, Sketch};
use crate::recommend::Criterion;
use crate::slo::Objective;
use crate::{Answer, Model};

const CELLS_PER_JOB: usize = 4096;
const MOST_QUANTILE_ROUNDS: usize = 8;
/// A better median is worth up to so much chance, which decides where the SLO does not.
const TIE_BREAK: f32 = 1e-3;

pub(super) struct Problem<'a> {
    pub model: &'a Model,
    pub better: Better,
    /// SLOs of several metrics, which take the place of a limit on the model's own.
    pub objective: Option<Objective>,
    /// Of every user of the model. They add up to 1.
    pub weights: Vec<f32>,
    /// The services to choose among, of which the first `kept` are chosen already.
    pub sites: Vec<u32>,
    pub kept: usize,
    pub count: usize,
}

pub(super) struct Solution {
    pub found: Selection,
    /// The site that would add the most to those.
    pub next: Option<usize>,
    /// The SLO, or the quantile that the sites reach.
    pub limit: f32,
    /// False where the quantile falls among failures, and `limit` is one that every value meets.
    pub is_reached: bool,
    pub luck: SelectionBias,
}

fn weights(model: &Model, attribute: Option<&str>, run: &Run) -> Result<Vec<f32>> {
    let users = model.entities(Side::User);
    let Some(attribute) = attribute else { return Ok(vec![1.0 / users.len() as f32; users.len()]) };
    let column = model.attribute(Side::User, attribute)?;
    let weight = |(user, id): (u32, &str)| {
        let parsed = column.get(user).map_or(Ok(0.0), |text| parse_value(text, None).map(f64::from));
        parsed.map_err(|_| {
            Error::data(format!(
                "the user {id:?} has the {} {:?}; a weight is a plain number from 0 up, such as 1200",
                column.name,
                column.get(user).unwrap_or_default()
            ))
        })
    };
    let weights: Vec<f64> = (0..).zip(users.ids.names()).map(weight).collect::<Result<_>>()?;
    let total: f64 = weights.iter().sum();
    if total == 0.0 {
        return Err(Error::data(format!("no user has a {} above 0, so it is no weight", column.name)));
    }
    let without = (0..users.len() as u32).filter(|&user| column.get(user).is_none()).count();
    if without > 0 {
        run.notice(format!("{without} users have no {}, and count for nothing", column.name));
    }
    Ok(weights.iter().map(|weight| (weight / total) as f32).collect())
}

impl<'a> Problem<'a> {
    pub fn new(model: &'a Model, request: &Request, run: &Run) -> Result<Self> {
        let services = model.entities(Side::Service).len();
        let (mut sites, mut is_listed) = (Vec::new(), vec![false; services]);
        let mut list = |sites: &mut Vec<u32>, service: u32| {
            sites.extend((!std::mem::replace(&mut is_listed[service as usize], true)).then_some(service));
        };
        let advised = |fault: Message| {
            fault.advise("check the id").advise(message!["give its attributes with ", Parameter::Services])
        };
        for id in &request.keep {
            match model.find(Side::Service, id) {
                Query::UNKNOWN => {
                    let message = advised(message!["the kept service {id:?} is unknown to the model"]);
                    return Err(Error::unknown(Named::Id(Side::Service), id, message));
                }
                service => list(&mut sites, service),
            }
        }
        let (kept, mut unknown) = (sites.len(), Vec::new());
        for id in request.candidates.iter().flatten() {
            match model.find(Side::Service, id) {
                Query::UNKNOWN => unknown.push(id),
                service => list(&mut sites, service),
            }
        }
        if request.candidates.is_none() {
            model.default_candidates(run).into_iter().for_each(|service| list(&mut sites, service));
        }
        if let Some(id) = unknown.first() {
            let count = unknown.len();
            run.notice(advised(message![
                "{count} candidates are unknown to the model and are left out, such as {id:?}"
            ]));
        }
        let count = request.count;
        if count < kept {
            return Err(Error::usage(message![
                Parameter::Count,
                " includes the {kept} kept services, so it cannot be {count}"
            ]));
        } else if sites.is_empty() {
            return Err(Error::data(advised("the model knows no candidate".into())));
        } else if count > sites.len() {
            run.notice(format!("there are only {} services to choose from", sites.len()));
        }
        let (better, weights) =
            (model.better(request.better)?, weights(model, request.weight.as_deref(), run)?);
        Ok(Self { model, better, objective: None, weights, count: count.min(sites.len()), sites, kept })
    }

    pub fn users(&self) -> usize {
        self.weights.len()
    }

    /// `summarise` of every user's answer for each of `services` in turn, with its chance of meeting
    /// the objective.
    pub fn summarise_pairs<T: Clone + Default + Send>(
        &self,
        services: &[u32],
        run: &Run,
        summarise: impl Fn(&Answer, Option<f32>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let users = self.users();
        let mut all = vec![T::default(); users * services.len()];
        let task = run.task("predicting", all.len() as u64);
        all.par_chunks_mut(CELLS_PER_JOB).enumerate().try_for_each(|(job, part)| {
            let cell = |i: usize| Query {
                user: (i % users) as u32,
                service: services[i / users],
                time: Query::PRESENT,
            };
            let (cells, mut filled) = (Vec::from_iter((job * CELLS_PER_JOB..).take(part.len()).map(cell)), 0);
            self.model.for_each_chance(self.objective.as_ref(), &cells, |answer, chance| {
                part[filled] = summarise(answer, chance);
                filled += 1;
            });
            task.advance(cells.len() as u64)
        })?;
        Ok(all)
    }

    pub fn chance(&self, answer: &Answer, of_objective: Option<f32>, limit: f32) -> f32 {
        of_objective
            .or_else(|| Criterion::Slo(limit).score(answer.distribution, answer.failure_rate, self.better))
            .unwrap_or(0.0)
    }

    /// What a site is worth to a user of weight 1.
    pub fn utility(&self, chance: f32, median: f32, limit: f32) -> f32 {
        let near_zero = (limit + f32::MIN_POSITIVE) / (limit + median + f32::MIN_POSITIVE);
        chance + TIE_BREAK * if self.better == Better::Lower { near_zero } else { 1.0 - near_zero }
    }

    fn solution(&self, utilities: &Utilities, found: Selection, limit: f32, run: &Run) -> Result<Solution> {
        let next = utilities.best_addition(&utilities.best_of(&found.sites), &found.sites).map(|next| next.0);
        Ok(Solution {
            found,
            next,
            limit,
            is_reached: true,
            luck: SelectionBias::of_search(self, utilities, run)?,
        })
    }

    pub fn most_within(&self, limit: f32, run: &Run) -> Result<Solution> {
        let cells = self.summarise_pairs(&self.sites, run, |answer, chance| {
            let utility =
                self.utility(self.chance(answer, chance, limit), answer.distribution.median(), limit);
            self.weights[answer.cell.user as usize] * utility
        })?;
        let utilities = Utilities { users: self.users(), cells };
        self.solution(&utilities, utilities.best_set(self.kept, self.count, &[], run)?, limit, run)
    }

    /// A set with a better quantile would serve more users within the present one. So the search for
    /// an SLO is repeated, each time with the quantile of the last set.
    pub fn best_quantile(&self, level: f32, run: &Run) -> Result<Solution> {
        let share = if self.better == Better::Lower { level } else { 1.0 - level };
        let (levels, users) = (Levels::around(share, self.better), self.users());
        let sketches: Vec<Sketch> =
            self.summarise_pairs(&self.sites, run, |answer, _| levels.sketch(answer))?;
        let quantile = |sites: &[usize], luck: SelectionBias| {
            levels.strictest(|limit| {
                let served = self.weights.par_iter().enumerate().with_min_len(1024).map(|(user, weight)| {
                    let chances =
                        sites.iter().map(|site| levels.chance(&sketches[site * users + user], limit));
                    weight * luck.taken_from(chances.fold(0.0, f32::max))
                });
                super::search::total(&served.collect::<Vec<_>>()) >= f64::from(share)
            })
        };
        let cost = |quantile: Option<f32>| quantile.map_or(f32::INFINITY, |value| self.better.cost(value));
        let mut sites = Vec::from_iter(0..self.count);
        let (mut reached, mut rounds) = (quantile(&sites, SelectionBias::NONE), 0);
        loop {
            let limit = reached.unwrap_or(levels.loosest());
            let cells = sketches.par_iter().enumerate().map(|(cell, sketch)| {
                self.weights[cell % users]
                    * self.utility(levels.chance(sketch, limit), levels.median(sketch), limit)
            });
            let utilities = Utilities { users, cells: cells.collect() };
            // The first set is arbitrary, and a poor start for swaps.
            let found =
                utilities.best_set(self.kept, self.count, if rounds == 0 { &[] } else { &sites }, run)?;
            let next = quantile(&found.sites, SelectionBias::NONE);
            rounds += 1;
            let has_improved = cost(next) < cost(reached);
            if cost(next) <= cost(reached) {
                (sites, reached) = (found.sites, next);
            }
            if !has_improved || rounds == MOST_QUANTILE_ROUNDS {
                let found = Selection { sites, exact: found.exact && !has_improved };
                let solution = self.solution(&utilities, found, limit, run)?;
                let reached = quantile(&solution.found.sites, solution.luck);
                let limit = reached.unwrap_or(levels.loosest());
                return Ok(Solution { limit, is_reached: reached.is_some(), ..solution });
            }
        }
    }
}
