//! The stretches of a scope's probes in which a cause is likelier than none.

use std::ops::Range;

use super::Direction;
use super::evidence::{Evidence, SHARES};

/// The state without a cause follows those of the shares.
const ORDINARY: usize = SHARES.len();

pub(super) struct Episode {
    /// Among the probes that were searched. The first and the last time have an off probe.
    pub places: Range<usize>,
    /// For each of those, the place among [`SHARES`] of the share that explains it.
    pub shares: Vec<u8>,
}

/// The cause that is looked for.
pub(super) struct Hypothesis {
    pub direction: Direction,
    pub penalty: f32,
    /// How many of [`SHARES`] a cause may have.
    pub shares: usize,
    /// Whether a cause is running at the start, and so has no penalty.
    pub running: bool,
}

/// The likeliest sequence of states, by Viterbi's algorithm. Probes of one time have no order, and
/// so share a state.
pub(super) fn find(probes: &[&Evidence], hypothesis: &Hypothesis) -> Vec<Episode> {
    let Hypothesis { direction, penalty, shares, running } = *hypothesis;
    // Two changes of share cost more than a new start, so a low share never bridges two outages.
    let change = 0.5 * penalty + 0.5;
    let mut scores = [if running { 0.0 } else { f32::MIN }; ORDINARY + 1];
    scores[shares..].fill(f32::MIN);
    scores[ORDINARY] = if running { -1e-3 } else { 0.0 };
    let best =
        |scores: &[f32]| (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    let mut backpointers: Vec<(usize, [u8; ORDINARY + 1])> = Vec::new();
    for moment in probes.chunk_by(|a, b| a.time == b.time) {
        let best_share = best(&scores[..shares]);
        let (mut next, mut from) = (scores, [0, 1, 2, 3]);
        let other = match scores[best_share] - change > scores[ORDINARY] - penalty {
            true => (scores[best_share] - change, best_share),
            false => (scores[ORDINARY] - penalty, ORDINARY),
        };
        for state in 0..shares {
            if other.0 > scores[state] {
                (next[state], from[state]) = (other.0, other.1 as u8);
            }
            next[state] += moment.iter().map(|probe| probe.gains[direction as usize][state]).sum::<f32>();
        }
        if scores[best_share] > scores[ORDINARY] {
            (next[ORDINARY], from[ORDINARY]) = (scores[best_share], best_share as u8);
        }
        // Only differences matter, and small numbers keep them exact.
        scores = next.map(|score| score - next[ORDINARY]);
        backpointers.push((moment.len(), from));
    }
    let (mut states, mut state) = (Vec::with_capacity(probes.len()), best(&scores));
    for (count, from) in backpointers.into_iter().rev() {
        states.extend(std::iter::repeat_n(state as u8, count));
        state = from[state].into();
    }
    states.reverse();

    let mut end = 0;
    let runs = states.chunk_by(|&a, &b| (a == ORDINARY as u8) == (b == ORDINARY as u8));
    let episodes = runs.filter_map(|run| {
        end += run.len();
        let mut off =
            (end - run.len()..end).filter(|&at| run[0] != ORDINARY as u8 && probes[at].is_off(direction));
        let first = off.next()?;
        let [since, last] = [first, off.next_back().unwrap_or(first)].map(|at| probes[at].time);
        let start =
            if running && end == run.len() { 0 } else { probes.partition_point(|probe| probe.time < since) };
        let places = start..probes.partition_point(|probe| probe.time <= last);
        Some(Episode { shares: states[places.clone()].to_vec(), places })
    });
    episodes.collect()
}
