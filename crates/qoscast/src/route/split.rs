//! From a ranking, and the previous answer, to each service's role and weight.
//!
//! A service's gap is how far it lies behind the best one, in units of what still counts as nearly
//! equal. Its weight falls from the full one at a gap of 0 to none at 1.

use qoscast_core::Better;

use super::answer::{FULL_WEIGHT, Role};
use super::previous::Previous;
use crate::recommend::Recommendation;

/// A gap of 1 in the log of the value.
const NEARLY_EQUAL_LOG: f32 = 0.15;
/// A gap of 1 in the arcsine of the root of the chance, whose noise is alike at every chance.
const NEARLY_EQUAL_ANGLE: f32 = 0.25;
/// A failure rate of 1% counts as a value that is so many percent worse.
const FAILURE_PENALTY: f32 = 2.0;
/// A service is failing while its failure rate lies so far above the lowest. It is back at half of that.
const FAILING_EXCESS: f32 = 0.2;
/// A weight stands while a gap within this margin would give it. Before it is lowered, the noise is added.
const MARGIN: f32 = 0.7;
/// The noise of a chance, in gaps.
const CHANCE_NOISE: f32 = 0.4;
/// A service without traffic counts as worse by what its noise has above this.
const HARMLESS_NOISE: f32 = 2.0;
/// Noise holds traffic in place over so many gaps at most, and over fewer while an incident hits it.
const MOST_HELD: f32 = 9.0;
const MOST_HELD_IN_INCIDENT: f32 = 3.0;

pub(super) struct Split<'a> {
    pub has_slo: bool,
    pub better: Better,
    pub backups: usize,
    pub previous: &'a Previous,
}

fn weight_at(gap: f32) -> u32 {
    (FULL_WEIGHT as f32 * (1.0 - gap.clamp(0.0, 1.0).powi(2))).round() as u32
}

fn log(value: f32) -> f32 {
    value.max(f32::MIN_POSITIVE).ln()
}

fn failure_rate(one: &Recommendation) -> f32 {
    one.failure_rate.unwrap_or(0.0)
}

/// A service that is not failing. Its figures are in gaps.
struct Contender<'a> {
    ranked: &'a Recommendation,
    /// Smaller is better.
    cost: f32,
    noise: f32,
    previous_weight: Option<u32>,
}

impl Split<'_> {
    /// The values count beside an SLO as far as no service meets it.
    fn contenders<'a>(&self, ranking: &[&'a Recommendation]) -> Vec<Contender<'a>> {
        let chance = |one: &Recommendation| one.score.filter(|_| self.has_slo).unwrap_or(0.0).clamp(0.0, 1.0);
        let missed = 1.0 - ranking.iter().map(|one| chance(one)).fold(0.0, f32::max);
        // Where one quantile falls among failures, quantiles are too erratic to compare.
        let by_score = !self.has_slo && ranking.iter().all(|one| one.score.is_some());
        let contender = |&one: &&'a Recommendation| {
            let value = one.score.filter(|_| by_score).unwrap_or(one.prediction);
            let of_value = self.better.cost(log(value)) + FAILURE_PENALTY * failure_rate(one);
            // The 80% interval spans 2.56 standard deviations.
            let deviation = (log(one.high) - log(one.low)) / 2.56;
            Contender {
                ranked: one,
                cost: missed * of_value / NEARLY_EQUAL_LOG - chance(one).sqrt().asin() / NEARLY_EQUAL_ANGLE,
                noise: missed * deviation / NEARLY_EQUAL_LOG + (1.0 - missed) * CHANCE_NOISE,
                previous_weight: self.previous.weight(&one.service),
            }
        };
        ranking.iter().map(contender).collect()
    }

    /// The services that take part: the active ones, the backups in their order, and the failing ones.
    pub fn roles<'a>(&self, ranking: &'a [Recommendation]) -> Vec<(&'a Recommendation, Role, u32)> {
        let lowest_rate = ranking.iter().map(failure_rate).fold(1.0, f32::min);
        let (mut failing, working): (Vec<_>, Vec<_>) = ranking.iter().partition(|one| {
            let was_failing = self.previous.role(&one.service) == Some(Role::Failing);
            failure_rate(one) - lowest_rate >= FAILING_EXCESS / if was_failing { 2.0 } else { 1.0 }
        });
        let mut contenders = self.contenders(&working);
        let is_hit = |one: &Contender| one.previous_weight > Some(0) && one.ranked.note.is_some();
        let most_held = if contenders.iter().any(is_hit) { MOST_HELD_IN_INCIDENT } else { MOST_HELD };
        for one in contenders.iter_mut().filter(|one| one.previous_weight == Some(0)) {
            one.cost += (one.noise - HARMLESS_NOISE).clamp(0.0, most_held);
        }
        let Some(best) = contenders.iter().min_by(|a, b| a.cost.total_cmp(&b.cost)) else {
            return Vec::new();
        };
        let (mut active, mut waiting) = (Vec::new(), Vec::new());
        for &Contender { ranked: one, cost, noise, previous_weight } in &contenders {
            let (gap, margin) = (cost - best.cost, (MARGIN + noise.hypot(best.noise)).min(most_held));
            let allowed = weight_at(gap + MARGIN)..=weight_at(gap - margin);
            let before = previous_weight.filter(|weight| allowed.contains(weight));
            match before.unwrap_or(weight_at(gap)) {
                0 => waiting.push((one, gap - margin * self.previous.standing_as_backup(&one.service))),
                weight => active.push((one, Role::Active, weight)),
            }
        }
        active.sort_by_key(|&(one, _, weight)| (std::cmp::Reverse(weight), &one.service));
        waiting.sort_by(|a, b| a.1.total_cmp(&b.1));
        failing.sort_by_key(|one| &one.service);
        // nginx uses its backups all at once, so the later ones get far less.
        let weights = std::iter::successors(Some(FULL_WEIGHT), |weight| Some((weight / 10).max(1)));
        let backups = waiting.iter().zip(weights).map(|(&(one, _), weight)| (one, Role::Backup, weight));
        active
            .extend(backups.take(self.backups).chain(failing.into_iter().map(|one| (one, Role::Failing, 0))));
        active
    }
}
