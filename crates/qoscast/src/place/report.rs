//! What a set of sites does for the users, and what each site is good for.

use qoscast_core::{Result, Run, Side};

use super::problem::{Problem, Solution};
use super::search::{Utilities, total};
use super::{Assignment, NextSite, Placement, Site};
use crate::Basis;
use crate::table::ResultTable;

#[derive(Clone, Copy)]
struct SiteAnswer {
    chance: f32,
    median: f32,
    basis: Basis,
}

pub(super) fn placement(problem: &Problem, solution: &Solution, run: &Run) -> Result<Placement> {
    let Problem { model, weights, kept, .. } = problem;
    let (users, count, limit) = (problem.users(), solution.found.sites.len(), solution.limit);
    let services =
        Vec::from_iter(solution.found.sites.iter().chain(&solution.next).map(|&site| problem.sites[site]));
    let offers = problem.summarise_pairs(&services, run, |answer, chance| {
        let (chance, median) = (problem.chance(answer, chance, limit), answer.distribution.median());
        Some(SiteAnswer { chance, median, basis: answer.basis })
    })?;
    let mut offers = Vec::from_iter(offers.into_iter().flatten());
    let weighted = |offers: &[SiteAnswer]| {
        let cells = offers.iter().zip(weights.iter().cycle()).map(|(offer, weight)| offer.chance * weight);
        Utilities { users, cells: cells.collect() }
    };
    let chosen = Vec::from_iter(0..count);
    let with_luck = total(&weighted(&offers).best_of(&chosen)).min(1.0);
    offers.iter_mut().for_each(|offer| offer.chance = solution.luck.taken_from(offer.chance));
    let name = |site: usize| model.entities(Side::Service).ids.name(services[site]).to_owned();

    let (mut shares, mut losses, mut assignments) = (vec![0.0; count], vec![0.0; count], Vec::new());
    for (user, id) in model.entities(Side::User).ids.names().enumerate() {
        let offer = |site: usize| offers[site * users + user];
        let best_by = |sites: &mut dyn Iterator<Item = usize>, of: &dyn Fn(SiteAnswer) -> f32| {
            sites.min_by(|&a, &b| of(offer(b)).total_cmp(&of(offer(a))))
        };
        let site = best_by(&mut (0..count), &|offer| problem.utility(offer.chance, offer.median, limit));
        let site = site.unwrap_or_default();
        let SiteAnswer { chance, median, basis } = offer(site);
        let fallback = best_by(&mut (0..count).filter(|&other| other != site), &|offer| offer.chance);
        let loss = (chance - fallback.map_or(0.0, |site| offer(site).chance)).max(0.0);
        shares[site] += f64::from(weights[user]);
        losses[site] += f64::from(weights[user] * loss);
        assignments.push(Assignment {
            user: id.into(),
            service: name(site),
            prediction: median,
            chance,
            basis,
        });
    }

    let mut chances = weighted(&offers);
    let of_all = chances.best_of(&chosen);
    let next =
        solution.next.map(|_| NextSite { service: name(count), gain: chances.gain(count, &of_all) as f32 });
    chances.cells.truncate(count * users);
    let (covered, mut best) = (total(&of_all).min(1.0), vec![0.0; users]);
    let describe = |site: usize| {
        let gain = chances.gain(site, &best) as f32;
        chances.add(site, &mut best);
        Site {
            service: name(site),
            kept: site < *kept,
            gain,
            covered: total(&best).min(1.0) as f32,
            covered_if_lost: if count == 1 { 0.0 } else { (covered - losses[site]).max(0.0) as f32 },
            share: shares[site].min(1.0) as f32,
            basis: model.basis_of(Side::Service, services[site]),
        }
    };
    let sites =
        Vec::from_iter(chances.greedy(Vec::from_iter(0..*kept), count, run)?.into_iter().map(describe));
    Ok(Placement {
        services: sites.iter().map(|site| site.service.clone()).collect(),
        covered: covered as f32,
        luck: (with_luck - covered).max(0.0) as f32,
        quantile: None,
        exact: solution.found.exact,
        sites,
        next,
        users: assignments,
    })
}

impl Placement {
    /// [`Self::users`] as columns.
    pub fn users_table(&self) -> ResultTable {
        let (mut table, all) = (ResultTable::default(), || self.users.iter());
        table.text("user", all().map(|one| &one.user).collect());
        table.text("service", all().map(|one| &one.service).collect());
        table.number("prediction", all().map(|one| one.prediction).collect());
        table.number("chance", all().map(|one| one.chance).collect());
        table.text("basis", all().map(|one| one.basis.as_str()).collect());
        table
    }
}
