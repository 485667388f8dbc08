//! The winner's curse: a search favours the sites whose few measurements happened to be good.
//!
//! Its size is found by a parametric bootstrap. Each site's odds get a random error, the search is
//! repeated, and the errors of the sites that it then picks are averaged.

use qoscast_core::{Result, Run, Side};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::problem::Problem;
use super::search::Utilities;

/// The error of a site's log odds is this over the root of its measured pairs. It would be 1.7 for a
/// plain mean of those; the model's own caution removes about half, as found on WS-DREAM 2.
const ERROR_OF_ONE_PAIR: f32 = 0.85;
const SAMPLED_USERS: usize = 256;
/// Each draw is tried with both signs, so that a choice which errors do not change has no luck.
const MOST_DRAWS: usize = 16;
/// The draws look at about so many cells.
const EFFORT: usize = 100_000_000;

/// The factor by which luck has raised the odds of the chosen sites.
#[derive(Clone, Copy)]
pub(super) struct SelectionBias(f32);

fn with_odds_times(factor: f32, chance: f32) -> f32 {
    (chance * factor / (1.0 - chance + chance * factor)).min(1.0)
}

/// Users spread evenly over the total weight.
fn sample(weights: &[f32]) -> Vec<usize> {
    let (size, mut reached, mut users) = (SAMPLED_USERS.min(weights.len()), 0.0, Vec::new());
    for (user, &weight) in weights.iter().enumerate() {
        reached += f64::from(weight) * size as f64;
        users.resize(reached.round() as usize, user);
    }
    users
}

impl SelectionBias {
    pub const NONE: Self = Self(1.0);

    /// `worths` are those that the search went by.
    pub fn of_search(problem: &Problem, utilities: &Utilities, run: &Run) -> Result<Self> {
        let users = sample(&problem.weights);
        let of_sample = |site: &[f32]| {
            Vec::from_iter(users.iter().map(|&user| (site[user] / problem.weights[user]).min(1.0)))
        };
        let chances = Vec::from_iter(utilities.cells.chunks(utilities.users).flat_map(of_sample));
        let deviations = Vec::from_iter(problem.sites.iter().map(|&service| {
            let measured = problem.model.history().pair_count(Side::Service, service) as f32;
            let unmeasured = (1.0 - measured / problem.users() as f32).max(0.0);
            ERROR_OF_ONE_PAIR * (unmeasured / (measured + 1.0)).sqrt()
        }));
        let (mut rng, mut picked, mut all) = (run.rng(0), 0.0, 0.0);
        for _ in 0..(EFFORT / chances.len() / problem.count).clamp(1, MOST_DRAWS) {
            let errors =
                Vec::from_iter(deviations.iter().map(|size| size * rng.sample::<f32, _>(StandardNormal)));
            for sign in [1.0, -1.0] {
                let mut seeming = Utilities { users: users.len(), cells: chances.clone() };
                for (site, error) in seeming.cells.chunks_mut(users.len()).zip(&errors) {
                    let factor = (sign * error).exp();
                    site.iter_mut().for_each(|chance| *chance = with_odds_times(factor, *chance));
                }
                let sites = seeming.greedy(Vec::from_iter(0..problem.kept), problem.count, run)?;
                for user in 0..users.len() {
                    let cells = sites.iter().map(|&site| (site, site * users.len() + user));
                    let own = cells.max_by(|a, b| seeming.cells[a.1].total_cmp(&seeming.cells[b.1]));
                    let (site, cell) = own.unwrap_or_default();
                    // An error counts as far as it moves the chance.
                    let slope = f64::from(chances[cell] * (1.0 - chances[cell]));
                    (picked, all) = (picked + slope * f64::from(sign * errors[site]), all + slope);
                }
            }
        }
        Ok(Self((picked / f64::max(all, 1e-9)).max(0.0).exp() as f32))
    }

    pub fn taken_from(self, chance: f32) -> f32 {
        with_odds_times(1.0 / self.0, chance)
    }
}
