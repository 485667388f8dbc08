//! Which targets a round probes, where the budget does not cover all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::targets::{Group, Target, Targets};

/// Goes round the targets, with the kinds interleaved so that each gets its share of the budget.
pub struct Rotation {
    done: usize,
    /// Where in each group it starts, so that a fleet's first round covers many services.
    offset: usize,
}

impl Rotation {
    pub fn new(offset: usize) -> Self {
        Self { done: 0, offset }
    }

    /// The targets of the next round, by group. `plan` may name the services of a group that it
    /// wants in so many probes. Whatever it says, only own targets come out, and within the budget.
    pub fn next(
        &mut self,
        targets: &Targets,
        budget: usize,
        mut plan: impl FnMut(&Group, usize) -> Vec<String>,
    ) -> Vec<Arc<Target>> {
        let places = targets.0.iter().enumerate().flat_map(|(number, group)| {
            let (size, offset) = (group.targets.len(), self.offset % group.targets.len());
            (0..size).map(move |i| ((i as f64 + 0.5) / size as f64, number, (i + offset) % size))
        });
        let mut places = Vec::from_iter(places);
        if budget >= places.len() {
            return targets.all().cloned().collect();
        }
        places.sort_by(|a, b| a.0.total_cmp(&b.0));
        let start = self.done % places.len();
        let turn = Vec::from_iter(places.iter().cycle().skip(start).take(budget));
        self.done = start + budget;

        let mut chosen = Vec::new();
        for (number, group) in targets.0.iter().enumerate() {
            let due = Vec::from_iter(turn.iter().filter(|place| place.1 == number).map(|place| place.2));
            let (quota, mut seen) = (due.len(), HashSet::new());
            let wanted = if (1..group.targets.len()).contains(&quota) { plan(group, quota) } else { vec![] };
            let own: HashMap<&str, usize> =
                group.targets.iter().map(|t| t.service.as_str()).zip(0..).collect();
            let picks = wanted.iter().filter_map(|service| own.get(service.as_str()).copied()).chain(due);
            chosen.extend(picks.filter(|&i| seen.insert(i)).take(quota).map(|i| group.targets[i].clone()));
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Kind;

    /// Eight for TCP and four for HTTP.
    fn targets() -> Targets {
        let row = |i| format!("s{i},{}://127.0.0.1:1\n", if i < 8 { "tcp" } else { "http" });
        crate::targets::tests::read(&format!("service,url\n{}", String::from_iter((0..12).map(row)))).unwrap()
    }

    #[test]
    fn without_a_plan_every_target_has_its_turn_and_every_kind_its_share() {
        let (targets, mut rotation, mut seen) = (targets(), Rotation::new(usize::MAX), HashSet::new());
        for _ in 0..4 {
            let round = rotation.next(&targets, 3, |_, _| Vec::new());
            assert!(round.iter().map(|target| target.endpoint.kind).eq([Kind::Tcp, Kind::Tcp, Kind::Http]));
            seen.extend(round.iter().map(|target| target.service.clone()));
        }
        assert_eq!(seen.len(), 12);
    }

    #[test]
    fn a_plan_chooses_only_among_own_targets_within_the_budget() {
        let plan = |_: &Group, _| ["stranger", "s5", "s5", "s6", "s7"].map(String::from).to_vec();
        let round = Rotation::new(0).next(&targets(), 3, plan);
        assert_eq!(Vec::from_iter(round.iter().map(|target| &*target.service)), ["s5", "s6", "s8"]);
    }
}
