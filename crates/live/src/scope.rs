//! The sets of pairs that a cause can cover, and the evidence that one needs.

use std::collections::BTreeSet;

use foldhash::HashMap;
use qoscast_core::{Features, Role, Side, World};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// So many attributes of a side make groups. Places and networks come first.
const MOST_GROUPINGS: usize = 4;

/// One side of a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Party {
    All,
    /// Those with this key in this table of the side's [`Features`].
    Group {
        table: u8,
        key: u32,
    },
    Id(u32),
}

/// Users and services, indexed by [`Side`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scope(pub [Party; 2]);

/// The scopes that differ only in their keys and ids, which are 0 here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ScopeKind([Party; 2]);

impl Party {
    /// The party of the same kind that `entity` belongs to.
    #[inline]
    fn of(self, features: &Features, entity: u32) -> Option<Self> {
        Some(match self {
            Self::All => Self::All,
            Self::Group { table, .. } => {
                Self::Group { table, key: features.tables[table as usize].key(entity)? }
            }
            Self::Id(_) => Self::Id(entity),
        })
    }

    #[inline]
    fn number(self) -> u32 {
        match self {
            Self::All => 0,
            Self::Group { key: number, .. } | Self::Id(number) => number,
        }
    }

    fn is_id(self) -> bool {
        matches!(self, Self::Id(_))
    }

    fn kinds(features: &Features) -> Vec<Self> {
        let rank =
            |role| [Role::Place, Role::Network, Role::Provider, Role::Other].iter().position(|&r| r == role);
        let mut tables =
            Vec::from_iter((0..u8::MAX).zip(&features.tables).filter(|(_, t)| t.has_named_keys()));
        tables.sort_by_key(|(_, table)| rank(table.role()).unwrap_or(usize::MAX));
        let groups = tables.into_iter().take(MOST_GROUPINGS).map(|(table, _)| Self::Group { table, key: 0 });
        [Self::All, Self::Id(0)].into_iter().chain(groups).collect()
    }
}

impl ScopeKind {
    fn all(world: &World) -> Vec<Self> {
        let [users, services] = world.features.map(Party::kinds);
        users.iter().flat_map(|&user| services.iter().map(move |&service| Self([user, service]))).collect()
    }

    /// The one that covers this user and service, unless either lacks the attribute.
    #[inline]
    fn scope_of(self, world: &World, [user, service]: [u32; 2]) -> Option<Scope> {
        Some(Scope([self.0[0].of(world.features[0], user)?, self.0[1].of(world.features[1], service)?]))
    }

    /// Adds to each of `scopes`, which are of this kind, the places of the `pairs` that it covers.
    fn fill<'a>(
        self,
        world: &World,
        pairs: &[[u32; 2]],
        scopes: impl Iterator<Item = (Scope, &'a mut Vec<u32>)>,
    ) {
        let mut lists = HashMap::from_iter(scopes.map(|(scope, list)| (scope.key(), list)));
        for (index, &ends) in (0..).zip(if lists.is_empty() { &[] } else { pairs }) {
            if let Some(list) = self.scope_of(world, ends).and_then(|scope| lists.get_mut(&scope.key())) {
                list.push(index);
            }
        }
    }
}

/// For each scope, the places of the `pairs` that it covers.
pub(crate) fn members(
    world: &World,
    pairs: &[[u32; 2]],
    scopes: impl Iterator<Item = Scope>,
) -> HashMap<Scope, Vec<u32>> {
    let mut members = HashMap::from_iter(scopes.map(|scope| (scope, Vec::new())));
    for kind in BTreeSet::from_iter(members.keys().map(|scope| scope.kind())) {
        let own = members.iter_mut().filter(|(scope, _)| scope.kind() == kind);
        kind.fill(world, pairs, own.map(|(&scope, list)| (scope, list)));
    }
    members
}

/// The scopes that cover `fewest` of the `pairs` at the places `off`, each with all its places.
pub(crate) fn with_off_pairs(
    world: &World,
    pairs: &[[u32; 2]],
    off: &[u32],
    fewest: u32,
) -> Vec<(Scope, Vec<u32>)> {
    let of_kind = |kind: ScopeKind| {
        let (mut counts, mut found) = (HashMap::<u64, u32>::default(), Vec::new());
        for scope in off.iter().filter_map(|&index| kind.scope_of(world, pairs[index as usize])) {
            let count = counts.entry(scope.key()).or_default();
            *count += 1;
            found.extend((*count == fewest).then_some((scope, Vec::new())));
        }
        kind.fill(world, pairs, found.iter_mut().map(|(scope, list)| (*scope, list)));
        found
    };
    ScopeKind::all(world).into_par_iter().flat_map_iter(of_kind).collect()
}

/// What the pairs of a scope say of a cause.
pub(crate) struct Support {
    /// How much likelier the probes are with this cause than with narrower ones, less its penalty.
    pub score: f32,
    /// The same, had each pair needed a cause of its own. Of causes with a positive score, this picks the one that explains most.
    pub uncapped_score: f32,
    /// The pairs that favour it, and their users and services.
    pub witnesses: u32,
    pub ends: [u32; 2],
}

/// The penalties of causes, as log-likelihood ratios. An off probe gives under 4, so a pair takes
/// three of them and a service four.
pub(crate) const PAIR_PENALTY: f32 = 10.0;
const ENTITY_PENALTY: f32 = 14.5;
const ENTITY_AND_GROUP_PENALTY: f32 = 16.0;
const GROUPS_PENALTY: f32 = 19.0;

impl Scope {
    /// Tells it from the others of its kind.
    #[inline]
    fn key(self) -> u64 {
        u64::from(self.0[0].number()) << 32 | u64::from(self.0[1].number())
    }

    fn kind(self) -> ScopeKind {
        ScopeKind(self.0.map(|party| match party {
            Party::All => Party::All,
            Party::Group { table, .. } => Party::Group { table, key: 0 },
            Party::Id(_) => Party::Id(0),
        }))
    }

    /// 2 for a pair, and 0 for the widest scopes.
    pub fn ids(self) -> usize {
        self.0.iter().filter(|party| party.is_id()).count()
    }

    pub(crate) fn penalty(self) -> f32 {
        let open = self.0.iter().filter(|&&party| party == Party::All).count();
        match (self.ids(), open) {
            (2, _) => PAIR_PENALTY,
            (1, 1) => ENTITY_PENALTY,
            (1, _) => ENTITY_AND_GROUP_PENALTY,
            _ => GROUPS_PENALTY + open as f32,
        }
    }

    pub(crate) fn covers_entity(self, world: &World, side: Side, entity: u32) -> bool {
        let party = self.0[side as usize];
        party.of(world.features[side as usize], entity) == Some(party)
    }

    pub(crate) fn is_valid(self, world: &World) -> bool {
        self.0.iter().zip(world.features).all(|(party, features)| match *party {
            Party::All => true,
            Party::Group { table, key } => {
                features.tables.get(table as usize).is_some_and(|table| (key as usize) < table.keys().len())
            }
            Party::Id(id) => (id as usize) < features.len(),
        })
    }

    /// Sums log-likelihood ratios, each of a user and a service. A part counts for no more than a
    /// cause of its own would cost, so one pair is no evidence against a service, nor one service against a region.
    pub(crate) fn support(self, mut gains: Vec<([u32; 2], f32)>) -> Support {
        fn capped<K: Ord + Copy>(parts: &mut [(K, f32)], penalty: f32) -> Vec<(K, f32)> {
            parts.sort_by_key(|part| part.0);
            let sum = |same: &[(K, f32)]| {
                same.iter().map(|part| part.1).sum::<f32>().clamp(-2.0 * penalty, penalty)
            };
            parts.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, sum(same))).collect()
        }
        fn tally<K>(parts: &[(K, f32)]) -> (f32, u32) {
            (parts.iter().map(|part| part.1).sum(), parts.iter().filter(|part| part.1 > 1.0).count() as u32)
        }
        let pairs = capped(&mut gains, PAIR_PENALTY);
        let (mut gain, witnesses) = tally(&pairs);
        let uncapped = gain;
        let ends = [0, 1].map(|side| {
            let mut parts = Vec::from_iter(pairs.iter().map(|&(ends, gain)| (ends[side], gain)));
            let (of_side, count) = tally(&capped(&mut parts, ENTITY_PENALTY));
            gain = if self.ids() == 0 { gain.min(of_side) } else { gain };
            count
        });
        Support { score: gain - self.penalty(), uncapped_score: uncapped - self.penalty(), witnesses, ends }
    }
}

/// Things by scope, found by the pairs that they cover.
pub(crate) struct ByScope<T> {
    kinds: Vec<ScopeKind>,
    values: HashMap<Scope, T>,
}

impl<T> Default for ByScope<T> {
    fn default() -> Self {
        Self { kinds: Vec::new(), values: HashMap::default() }
    }
}

impl<T> FromIterator<(Scope, T)> for ByScope<T> {
    fn from_iter<I: IntoIterator<Item = (Scope, T)>>(entries: I) -> Self {
        let values = HashMap::from_iter(entries);
        let mut kinds = Vec::from_iter(values.keys().map(|scope| scope.kind()));
        kinds.sort_unstable();
        kinds.dedup();
        Self { kinds, values }
    }
}

impl<T> ByScope<T> {
    /// The wider scopes come first.
    pub fn covering(&self, world: &World, ends: [u32; 2]) -> impl Iterator<Item = &T> {
        self.kinds.iter().filter_map(move |kind| self.values.get(&kind.scope_of(world, ends)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{EAST, Fleet, WEST, pair, service};

    #[test]
    fn a_wider_scope_has_a_higher_penalty() {
        let wide = [[WEST, Party::Id(0)], [WEST, EAST], [WEST, Party::All], [Party::All; 2]].map(Scope);
        assert_eq!([pair(0, 0), service(0)].map(Scope::penalty), [10.0, 14.5]);
        assert_eq!(wide.map(Scope::penalty), [16.0, 19.0, 20.0, 21.0]);
    }

    #[test]
    fn a_part_counts_for_at_most_its_own_penalty() {
        let parts =
            |support: Support| (support.score, support.uncapped_score, support.witnesses, support.ends);
        let gains = vec![([0, 0], 8.0), ([1, 0], 9.0), ([0, 0], 7.0), ([2, 0], 1.0)];
        assert_eq!(parts(service(0).support(gains.clone())), (5.5, 5.5, 2, [2, 1]));
        assert_eq!(parts(Scope([WEST, WEST]).support(gains)), (-4.5, 1.0, 2, [2, 1]));
        assert_eq!(service(0).support(vec![([0, 0], -99.0)]).score, -34.5);
    }

    #[test]
    fn scopes_are_found_with_all_the_pairs_that_they_cover() {
        let (fleet, pairs) = (Fleet::new(&[]), [[0, 5], [4, 5], [1, 5], [1, 0]]);
        let mut found = with_off_pairs(&fleet.world(), &pairs, &[0, 1], 2);
        found.sort();
        let of_all = |party| Scope([Party::All, party]);
        assert_eq!(
            found,
            [
                (of_all(Party::All), vec![0, 1, 2, 3]),
                (of_all(EAST), vec![0, 1, 2]),
                (service(5), vec![0, 1, 2])
            ]
        );
        let scopes = [Scope([WEST, EAST]), pair(1, 0), pair(0, 1), pair(1, 5)];
        let members = members(&fleet.world(), &pairs, scopes.into_iter());
        assert_eq!(scopes.map(|scope| members[&scope].clone()), [vec![0, 2], vec![3], vec![], vec![2]]);
    }

    #[test]
    fn a_scope_must_name_what_exists() {
        let is_valid = |party| Scope([Party::All, party]).is_valid(&Fleet::new(&[]).world());
        assert!([EAST, Party::Id(7)].into_iter().all(is_valid));
        let unknown = [Party::Id(8), Party::Group { table: 0, key: 2 }, Party::Group { table: 1, key: 0 }];
        assert!(!unknown.into_iter().any(is_valid));
    }
}
