//! Services ranked for a user, or for a group of users.

mod answer;
mod ranker;
mod remarks;
mod request;
mod table;

use std::collections::BTreeMap;

use qoscast_core::{Better, Error, Parameter, Query, Result, Run, Side, message};
use rayon::prelude::*;

use crate::Model;
pub use crate::criterion::Criterion;
use crate::slo::Slo;
pub use answer::{Recommendation, SloChance};
use ranker::Ranker;
use remarks::Remarks;
pub use request::{Audience, Request};

/// A larger group is judged by so many of its users, spread evenly.
pub const GROUP_SAMPLE: usize = 128;
const MOST_PAIRS: u64 = 2_000_000_000;
/// About so many pairs are scored between two deliveries of rankings.
const PAIRS_PER_ROUND: usize = 1 << 16;

impl Model {
    /// `given`, or else what the value column's name says.
    pub fn better(&self, given: Option<Better>) -> Result<Better> {
        let name = &self.names().value;
        given.or_else(|| Better::from_name(name)).ok_or_else(|| {
            Error::usage(format!("the value column {name:?} does not say whether lower or higher is better"))
                .advise(message![
                    "pass ",
                    Parameter::Better.with("lower"),
                    " or ",
                    Parameter::Better.with("higher")
                ])
        })
    }

    /// The metrics of [`Recommendation::slos`] under this criterion.
    pub fn slo_metrics(&self, criterion: &Criterion) -> Vec<&str> {
        let (Criterion::AllOf(slos), names) = (criterion, self.metric_names()) else { return Vec::new() };
        let place =
            |slo: &Slo| slo.metric.as_ref().map_or(Some(self.metric_place()), |name| self.place_of(name));
        slos.iter().filter_map(place).map(|place| names[place]).collect()
    }

    /// Every ranking, one after the other, each best first.
    pub fn recommend(&self, request: &Request, run: &Run) -> Result<Vec<Recommendation>> {
        let mut all = Vec::new();
        self.recommend_each(request, run, |part| {
            all.extend(part);
            Ok(())
        })?;
        Ok(all)
    }

    /// Like [`Self::recommend`], but hands the rankings over as they are ready, several at a time.
    pub fn recommend_each(
        &self,
        request: &Request,
        run: &Run,
        deliver: impl FnMut(Vec<Recommendation>) -> Result<()>,
    ) -> Result<()> {
        self.metric_or_default(request.metric.as_deref())?.rank(request, None, run, deliver)
    }

    /// Of the groups that the request names, `only_group` alone is ranked for, if it is given.
    pub(crate) fn rank(
        &self,
        request: &Request,
        only_group: Option<&str>,
        run: &Run,
        mut deliver: impl FnMut(Vec<Recommendation>) -> Result<()>,
    ) -> Result<()> {
        let (audience, criterion) = (request.audience()?, self.criterion_of(&request.slo, request.quantile)?);
        let objective = match criterion {
            Criterion::Quantile(_) => None,
            Criterion::Slo(limit) => Some(self.objective(&[limit.into()], request.better)?),
            Criterion::AllOf(ref slos) => Some(self.objective(slos, request.better)?),
        };
        if request.top() == 0 {
            return Err(Error::usage(message![Parameter::Top, " must be at least 1"]));
        }
        let ranker = Ranker {
            model: self,
            request,
            criterion,
            objective,
            better: self.better(request.better)?,
            candidates: self.candidates(request, run)?,
        };
        let audiences = self.audiences(&audience, only_group, run)?;
        let users: usize = audiences.iter().map(|(_, users)| users.len()).sum();
        let pairs = users as u64 * ranker.candidates.len() as u64;
        if pairs > MOST_PAIRS {
            return Err(Error::limit(format!(
                "this would score {pairs} pairs, more than the limit of {MOST_PAIRS}"
            ))
            .advise(message!["narrow it with ", Parameter::Candidates])
            .advise(message!["use ", Parameter::GroupBy]));
        }
        let task = run.task("ranking", audiences.len() as u64);
        let per_round = (PAIRS_PER_ROUND * audiences.len() / (pairs as usize).max(1)).max(1);
        let mut remarks = Remarks::default();
        for round in audiences.chunks(per_round) {
            let rankings = round.par_iter().map(|(name, users)| ranker.ranking(name, users, run));
            let (rankings, more): (Vec<_>, Vec<_>) = rankings.collect::<Result<_>>()?;
            more.into_iter().for_each(|more| remarks.add(more));
            deliver(rankings.concat())?;
            task.advance(round.len() as u64)?;
        }
        remarks.report(self, run);
        Ok(())
    }

    fn candidates<'a>(&'a self, request: &'a Request, run: &Run) -> Result<Vec<(&'a str, u32)>> {
        let Some(given) = &request.candidates else {
            let named = |service| (self.entities(Side::Service).ids.name(service), service);
            return Ok(self.default_candidates(run).into_iter().map(named).collect());
        };
        let mut seen = std::collections::HashSet::new();
        let distinct = given.iter().map(|id| id.trim()).filter(|id| seen.insert(*id));
        let found: Vec<_> = distinct.map(|id| (id, self.find(Side::Service, id))).collect();
        if found.is_empty() {
            return Err(Error::data("the list of candidates is empty; name at least one service"));
        }
        let mut unknown_ids = crate::UnknownIds::default();
        found.iter().for_each(|&(id, service)| unknown_ids.count(Side::Service, id, service));
        unknown_ids.report(run);
        Ok(found)
    }

    fn audiences<'a>(
        &'a self,
        audience: &'a Audience,
        only_group: Option<&str>,
        run: &Run,
    ) -> Result<Vec<(&'a str, Vec<u32>)>> {
        let users = self.entities(Side::User);
        match audience {
            Audience::User(id) => {
                let user = self.find(Side::User, id);
                if user == Query::UNKNOWN {
                    run.notice(
                        message!["the user {id:?} is unknown to the model, so this ranking is for any user"]
                            .advise("check the id")
                            .advise(message!["give its attributes with ", Parameter::Users]),
                    );
                }
                Ok(vec![(id.trim(), vec![user])])
            }
            Audience::AllUsers => Ok(users.ids.names().zip(0..).map(|(id, user)| (id, vec![user])).collect()),
            Audience::GroupBy(attribute) => {
                let Some(value) = only_group else { return self.groups(attribute, run) };
                let mut groups = self.groups(attribute, &run.silent())?;
                let examples = Vec::from_iter(groups.iter().take(10).map(|group| group.0)).join(", ");
                groups.retain(|group| group.0.to_lowercase() == value.trim().to_lowercase());
                match groups.is_empty() {
                    true => Err(Error::data(format!(
                        "no user has the {attribute} {value:?}; they have values such as {examples}"
                    ))),
                    false => Ok(groups),
                }
            }
        }
    }

    fn groups(&self, attribute: &str, run: &Run) -> Result<Vec<(&str, Vec<u32>)>> {
        let users = self.entities(Side::User);
        let column = self.attribute(Side::User, attribute)?;
        let mut groups: BTreeMap<String, (&str, Vec<u32>)> = BTreeMap::new();
        let mut without = 0;
        for user in 0..users.len() as u32 {
            match column.get(user) {
                Some(value) => groups.entry(value.to_lowercase()).or_insert((value, Vec::new())).1.push(user),
                None => without += 1,
            }
        }
        if without > 0 {
            run.notice(format!("{without} users have no {} and are in no group", column.name));
        }
        let sample = |(name, users): (_, Vec<u32>)| {
            let size = users.len().min(GROUP_SAMPLE);
            (name, (0..size).map(|i| users[i * users.len() / size]).collect())
        };
        Ok(groups.into_values().map(sample).collect())
    }
}
