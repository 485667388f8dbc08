//! The few services, or sites, that together serve the users best.

mod problem;
mod report;
mod request;
mod search;
mod selection_bias;
mod sketch;

use qoscast_core::{Error, Parameter, Query, Result, Run, message};
use serde::Serialize;

use crate::recommend::Criterion;
use crate::{Basis, Model};
use problem::Problem;
pub use request::Request;

pub const MOST_SITES: usize = 1000;
const MOST_PAIRS: usize = 100_000_000;
/// A pair takes eight times as much memory for a quantile as for an SLO.
const MOST_PAIRS_FOR_QUANTILE: usize = 50_000_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Placement {
    /// The kept sites, and then the others by what each adds.
    pub services: Vec<String>,
    /// The expected share of the users who meet the SLO, or who reach `quantile`.
    pub covered: f32,
    /// What has been taken off `covered`, since a search favours sites whose predictions are too good.
    pub luck: f32,
    /// The value of the quantile, if one was asked for, and then null where it falls among failures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantile: Option<Option<f32>>,
    /// Whether the search has ruled out every other set.
    pub exact: bool,
    /// In the order of `services`.
    pub sites: Vec<Site>,
    /// The best site to add to these.
    pub next: Option<NextSite>,
    pub users: Vec<Assignment>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Site {
    pub service: String,
    pub kept: bool,
    /// What it adds to the sites before it.
    pub gain: f32,
    /// By it and the sites before it.
    pub covered: f32,
    /// By all the other sites.
    pub covered_if_lost: f32,
    /// The share of the users who are sent to it.
    pub share: f32,
    /// What is known of the site: `inferred` if it has measurements.
    pub basis: Basis,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NextSite {
    pub service: String,
    pub gain: f32,
}

/// A user and its site.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assignment {
    pub user: String,
    pub service: String,
    pub prediction: f32,
    /// Of meeting the SLO, or of reaching the quantile.
    pub chance: f32,
    pub basis: Basis,
}

impl Model {
    /// Each user is sent to the site where it is likeliest to be served, which in a mesh may be itself.
    pub fn place(&self, request: &Request, run: &Run) -> Result<Placement> {
        if !(1..=MOST_SITES).contains(&request.count) {
            let count = request.count;
            return Err(Error::usage(message![Parameter::Count, " is from 1 to {MOST_SITES}, not {count}"]));
        } else if request.slo.is_empty() && request.quantile.is_none() {
            return Err(Error::usage(message!["give ", Parameter::Slo, " or ", Parameter::Quantile]));
        }
        let model = self.metric_or_default(request.metric.as_deref())?;
        let criterion = model.criterion_of(&request.slo, request.quantile)?;
        let mut problem = Problem::new(&model, request, run)?;
        let pairs = problem.users().saturating_mul(problem.sites.len());
        let most = if request.quantile.is_some() { MOST_PAIRS_FOR_QUANTILE } else { MOST_PAIRS };
        if pairs > most {
            return Err(Error::limit(format!(
                "this would score {pairs} pairs, more than the limit of {most}"
            ))
            .advise(message!["narrow it with ", Parameter::Candidates]));
        }
        let solution = match criterion {
            Criterion::Slo(limit) => problem.most_within(limit, run)?,
            Criterion::AllOf(slos) => {
                problem.objective = Some(model.objective(&slos, request.better)?);
                // The limit now only gives the scale on which medians break ties.
                let anyone = Query { user: Query::UNKNOWN, service: Query::UNKNOWN, time: Query::PRESENT };
                problem.most_within(model.predict(&[anyone], &[], run)?.prediction[0], run)?
            }
            Criterion::Quantile(level) => problem.best_quantile(level, run)?,
        };
        let quantile = request.quantile.map(|_| solution.is_reached.then_some(solution.limit));
        Ok(Placement { quantile, ..report::placement(&problem, &solution, run)? })
    }
}
