//! The pairs that are most worth measuring next.
//!
//! Without time, a pair is worth as much as the model is in doubt about it. Each probe that is
//! planned for a user or service makes the next one of the same entity worth less. With time, the
//! plan is that of `monitor`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use qoscast_core::{Better, Error, Query, Result, Run, Side};
use qoscast_io::PairReader;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};

pub use crate::monitor::Reason;
use crate::table::ResultTable;
use crate::{Answer, Basis, Model, UnknownIds, request};

/// Without candidates, about so many pairs are scored for each probe of the budget.
const SCORED_PER_PROBE: usize = 40;
const FEWEST_SCORED: usize = 400_000;
const MOST_PROBES: usize = 1_000_000;
/// What is known of an entity before any measurement counts as so many probes.
const PRIOR_PROBES: f32 = 3.0;
const CELLS_PER_ROUND: usize = 1 << 16;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(as = PlanRequest, example = json!({"budget": 5})))]
pub struct Request {
    /// How many probes to plan.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    #[cfg_attr(feature = "openapi", schema(minimum = 1, maximum = 100_000))]
    pub budget: usize,
    /// One of the model's metrics. The default is its first.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub metric: Option<String>,
    /// The most probes for any one user.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    #[cfg_attr(feature = "openapi", schema(minimum = 1))]
    pub per_user: Option<usize>,
    /// Choose only among these pairs.
    #[serde(default, deserialize_with = "request::pairs")]
    #[cfg_attr(feature = "clap", arg(skip))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<request::Pair>>))]
    pub candidates: Option<Vec<(String, String)>>,
    /// Leave out pairs measured in so many of the last slices.
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub recent: Option<u32>,
    /// With time: which values are better, where the value column's name does not say.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Direction>))]
    pub better: Option<Better>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Probe {
    pub user: String,
    pub service: String,
    /// The model's doubt about the pair, less for what earlier probes of the plan reveal.
    /// With time, the pair's stake in a decision times the age of its last probe.
    pub gain: f32,
    pub prediction: f32,
    pub basis: Basis,
    /// Present with time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

struct ScoredPair {
    cell: Query,
    uncertainty: f32,
    prediction: f32,
    basis: Basis,
}

impl Model {
    /// The probes to run, best first. They are fewer than the budget only if the pairs run out.
    pub fn plan(&self, request: &Request, run: &Run) -> Result<Vec<Probe>> {
        if !(1..=MOST_PROBES).contains(&request.budget) || request.per_user == Some(0) {
            return Err(Error::usage(format!("a budget is from 1 to {MOST_PROBES} probes")));
        }
        let model = self.metric_or_default(request.metric.as_deref())?;
        let probes = match &request.candidates {
            Some(pairs) => model.plan_among(pairs, request, run)?,
            None => model.plan_cells(model.shortlist(request, run)?, request, run)?,
        };
        if probes.len() < request.budget {
            run.notice(format!(
                "the plan has {} probes, not {}: the other pairs are measured already, or past the budget per user",
                probes.len(),
                request.budget
            ));
        }
        Ok(probes)
    }

    /// The pairs of a table, for [`Request::candidates`]. The model takes in the attributes beside them.
    pub fn read_candidates(&mut self, reader: &mut PairReader) -> Result<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        while let Some(batch) = reader.next_batch()? {
            *self = self.with_attributes(&batch.attributes[0], &batch.attributes[1]);
            pairs.extend(batch.users.iter().zip(batch.services.iter()).map(|(u, s)| (u.into(), s.into())));
        }
        Ok(pairs)
    }

    pub fn plan_table(&self, probes: &[Probe]) -> ResultTable {
        let mut table = ResultTable::default();
        table.text(&self.names().user, probes.iter().map(|probe| &probe.user).collect());
        table.text(&self.names().service, probes.iter().map(|probe| &probe.service).collect());
        table.number("gain", probes.iter().map(|probe| probe.gain).collect());
        table.number("prediction", probes.iter().map(|probe| probe.prediction).collect());
        table.text("basis", probes.iter().map(|probe| probe.basis.as_str()).collect());
        if self.time_kind().is_some() {
            table
                .text("reason", probes.iter().map(|probe| probe.reason.map_or("", Reason::as_str)).collect());
        }
        table
    }

    fn plan_among(&self, pairs: &[(String, String)], request: &Request, run: &Run) -> Result<Vec<Probe>> {
        let mut unknown_ids = UnknownIds::default();
        let mut new: [crate::Entities; 2] = Default::default();
        for (side, id) in
            pairs.iter().flat_map(|(user, service)| [(Side::User, user), (Side::Service, service)])
        {
            let number = self.find(side, id);
            unknown_ids.count(side, id, number);
            if number == Query::UNKNOWN {
                new[side as usize].ids.intern(&qoscast_io::clean_id(id));
            }
        }
        unknown_ids.report(run);
        // Unknown ids get numbers, so that each has a budget and a history of its own.
        let model = self.with_attributes(&new[0], &new[1]);
        let cells =
            pairs.iter().map(|(user, service)| model.cell(user, service, None)).collect::<Result<_>>()?;
        model.plan_cells(cells, request, run)
    }

    fn plan_cells(&self, cells: Vec<Query>, request: &Request, run: &Run) -> Result<Vec<Probe>> {
        if self.time_kind().is_none() {
            return Ok(self.choose(&self.score(cells, run)?, request));
        }
        let better = self.better(request.better).unwrap_or_else(|_| {
            let name = &self.names().value;
            run.notice(format!(
                "{name:?} does not say which values are better, so lower ones count as better"
            ));
            Better::Lower
        });
        let leading = if request.candidates.is_none() { self.leading_pairs(better) } else { Vec::new() };
        self.plan_monitoring([cells, leading].concat(), better, request, run)
    }

    /// The start of the slices whose pairs the request leaves out.
    pub(crate) fn first_recent(&self, request: &Request) -> Option<i64> {
        let (timeline, recent) = self.timeline().zip(request.recent)?;
        Some(timeline.start_of(timeline.slices.saturating_sub(recent)).at)
    }

    /// A symmetric pair is worth one probe, in either direction.
    pub(crate) fn probe_key(&self, cell: &Query) -> (u32, u32) {
        match self.is_symmetric() {
            true => (cell.user.min(cell.service), cell.user.max(cell.service)),
            false => (cell.user, cell.service),
        }
    }

    pub(crate) fn ids_of(&self, cell: &Query) -> [String; 2] {
        Side::BOTH.map(|side| self.entities(side).ids.name(cell.entity(side)).to_owned())
    }

    /// Every pair of a small matrix. Of a large one, a sample that is drawn in two rounds: the
    /// first finds the users and services with wide distributions, and the second favours them.
    fn shortlist(&self, request: &Request, run: &Run) -> Result<Vec<Query>> {
        let [users, services] = Side::BOTH.map(|side| self.entities(side).len());
        let time = Query::PRESENT;
        let cell = |user: usize, service: usize| Query { user: user as u32, service: service as u32, time };
        let size = (request.budget * SCORED_PER_PROBE).max(FEWEST_SCORED);
        if users * services <= size {
            return Ok((0..users * services).map(|i| cell(i / services, i % services)).collect());
        }
        let mut rng = run.rng(0);
        let survey = (0..size / 4).map(|i| match i % 2 {
            0 => cell(i / 2 % users, rng.random_range(0..services)),
            _ => cell(rng.random_range(0..users), i / 2 % services),
        });
        let mut cells: Vec<Query> = survey.collect();
        let spreads = self.map_answers(&cells, run, |answer| f64::from(answer.distribution.spread()))?;
        let typical = (spreads.iter().sum::<f64>() / spreads.len() as f64).max(1e-30);
        let [by_user, by_service] = Side::BOTH.map(|side| {
            let mut sums = vec![(1.0, 1.0); self.entities(side).len()];
            for (cell, spread) in cells.iter().zip(&spreads) {
                let (sum, count) = &mut sums[cell.entity(side) as usize];
                (*sum, *count) = (*sum + spread / typical, *count + 1.0);
            }
            WeightedIndex::new(sums.into_iter().map(|(sum, count): (f64, f64)| (sum / count).powi(2)))
        });
        let (by_user, by_service) = (by_user.map_err(Error::damaged)?, by_service.map_err(Error::damaged)?);
        cells.extend((0..size - size / 4).map(|_| cell(rng.sample(&by_user), rng.sample(&by_service))));
        Ok(cells)
    }

    fn score(&self, mut cells: Vec<Query>, run: &Run) -> Result<Vec<ScoredPair>> {
        cells.retain(|cell| {
            self.history().of_pair(cell.user, cell.service).is_empty()
                && !self.is_same_machine(cell.user, cell.service)
        });
        cells.sort_by_key(|cell| self.probe_key(cell));
        cells.dedup_by_key(|cell| self.probe_key(cell));
        let task = run.task("scoring pairs", cells.len() as u64);
        let mut scored = Vec::with_capacity(cells.len());
        for round in cells.chunks(CELLS_PER_ROUND) {
            let answers = self.map_answers(round, run, |answer| {
                let Answer { distribution, failure_rate, basis, .. } = *answer;
                (distribution.median(), distribution.spread(), failure_rate, basis)
            })?;
            let widths = self.epistemic_widths(round, run)?;
            scored.extend((0..).zip(answers).map(|(index, (prediction, spread, failure_rate, basis))| {
                let uncertainty = widths.as_ref().map_or(spread, |widths| widths[index]);
                // A probe that fails tells nothing about the value.
                ScoredPair {
                    cell: round[index],
                    uncertainty: uncertainty * (1.0 - failure_rate),
                    prediction,
                    basis,
                }
            }));
            task.advance(round.len() as u64)?;
        }
        Ok(scored)
    }

    /// Greedy choice. Gains only fall, so a pair is scored again only when it reaches the top.
    fn choose(&self, scored: &[ScoredPair], request: &Request) -> Vec<Probe> {
        let mut planned = Side::BOTH.map(|side| vec![0_usize; self.entities(side).len()]);
        // The bits of floats that are not negative sort as the floats do.
        let mut queue: BinaryHeap<_> =
            (0..).zip(scored).map(|(i, pair)| (pair.uncertainty.to_bits(), Reverse(i))).collect();
        let mut probes = Vec::new();
        while let Some((promised, Reverse(index))) = queue.pop().filter(|_| probes.len() < request.budget) {
            let pair: &ScoredPair = &scored[index];
            if request.per_user.is_some_and(|most| planned[0][pair.cell.user as usize] >= most) {
                continue;
            }
            let [for_user, for_service] = Side::BOTH.map(|side| {
                let entity = pair.cell.entity(side);
                let known = self.history().count(side, entity) as f32 + PRIOR_PROBES;
                known / (known + planned[side as usize][entity as usize] as f32)
            });
            let gain = pair.uncertainty * for_user * for_service;
            if gain.to_bits() < promised {
                queue.push((gain.to_bits(), Reverse(index)));
                continue;
            }
            for side in Side::BOTH {
                planned[side as usize][pair.cell.entity(side) as usize] += 1;
            }
            let ([user, service], &ScoredPair { prediction, basis, .. }) = (self.ids_of(&pair.cell), pair);
            probes.push(Probe { user, service, gain, prediction, basis, reason: None });
        }
        probes
    }
}
