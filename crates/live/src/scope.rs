//! The sets of pairs that a cause can cover, and what it takes to blame one.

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
struct Family([Party; 2]);

impl Party {
    /// The party of the same sort that `entity` belongs to.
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

    fn sorts(features: &Features) -> Vec<Self> {
        let rank =
            |role| [Role::Place, Role::Network, Role::Provider, Role::Other].iter().position(|&r| r == role);
        let mut tables =
            Vec::from_iter((0..u8::MAX).zip(&features.tables).filter(|(_, t)| t.has_named_keys()));
        tables.sort_by_key(|(_, table)| rank(table.role()).unwrap_or(usize::MAX));
        let groups = tables.into_iter().take(MOST_GROUPINGS).map(|(table, _)| Self::Group { table, key: 0 });
        [Self::All, Self::Id(0)].into_iter().chain(groups).collect()
    }
}

impl Family {
    fn all(world: &World) -> Vec<Self> {
        let [users, services] = world.features.map(Party::sorts);
        users.iter().flat_map(|&user| services.iter().map(move |&service| Self([user, service]))).collect()
    }

    /// The one that covers this user and service, unless either lacks the attribute.
    #[inline]
    fn scope_of(self, world: &World, [user, service]: [u32; 2]) -> Option<Scope> {
        Some(Scope([self.0[0].of(world.features[0], user)?, self.0[1].of(world.features[1], service)?]))
    }

    /// Adds to each of `scopes`, which are of this family, the places of the `pairs` that it covers.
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
    for family in BTreeSet::from_iter(members.keys().map(|scope| scope.family())) {
        let own = members.iter_mut().filter(|(scope, _)| scope.family() == family);
        family.fill(world, pairs, own.map(|(&scope, list)| (scope, list)));
    }
    members
}

/// The scopes that cover `fewest` of the `pairs` at the places `off`, each with all its places.
pub(crate) fn suspects(
    world: &World,
    pairs: &[[u32; 2]],
    off: &[u32],
    fewest: u32,
) -> Vec<(Scope, Vec<u32>)> {
    let of_family = |family: Family| {
        let (mut counts, mut found) = (HashMap::<u64, u32>::default(), Vec::new());
        for scope in off.iter().filter_map(|&index| family.scope_of(world, pairs[index as usize])) {
            let count = counts.entry(scope.key()).or_default();
            *count += 1;
            found.extend((*count == fewest).then_some((scope, Vec::new())));
        }
        family.fill(world, pairs, found.iter_mut().map(|(scope, list)| (*scope, list)));
        found
    };
    Family::all(world).into_par_iter().flat_map_iter(of_family).collect()
}

/// What the pairs of a scope say of a cause.
pub(crate) struct Support {
    /// How much likelier the probes are with this cause than with narrower ones, less its price.
    pub worth: f32,
    /// The same, had each pair needed a cause of its own. Of worthy causes, this picks the one that explains most.
    pub reach: f32,
    /// The pairs that speak for it, and their users and services.
    pub witnesses: u32,
    pub ends: [u32; 2],
}

/// The prices of causes, as log-likelihood ratios. An off probe is worth under 4, so a pair takes
/// three of them and a service four.
pub(crate) const PAIR_PRICE: f32 = 10.0;
const ENTITY_PRICE: f32 = 14.5;
const ENTITY_AND_GROUP_PRICE: f32 = 16.0;
const GROUPS_PRICE: f32 = 19.0;

impl Scope {
    /// Tells it from the others of its family.
    #[inline]
    fn key(self) -> u64 {
        u64::from(self.0[0].number()) << 32 | u64::from(self.0[1].number())
    }

    fn family(self) -> Family {
        Family(self.0.map(|party| match party {
            Party::All => Party::All,
            Party::Group { table, .. } => Party::Group { table, key: 0 },
            Party::Id(_) => Party::Id(0),
        }))
    }

    /// 2 for a pair, and 0 for the widest scopes.
    pub fn ids(self) -> usize {
        self.0.iter().filter(|party| party.is_id()).count()
    }

    pub(crate) fn price(self) -> f32 {
        let open = self.0.iter().filter(|&&party| party == Party::All).count();
        match (self.ids(), open) {
            (2, _) => PAIR_PRICE,
            (1, 1) => ENTITY_PRICE,
            (1, _) => ENTITY_AND_GROUP_PRICE,
            _ => GROUPS_PRICE + open as f32,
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
    /// cause of its own would cost, so one witness cannot condemn a service, nor one service a region.
    pub(crate) fn support(self, mut gains: Vec<([u32; 2], f32)>) -> Support {
        fn capped<K: Ord + Copy>(parts: &mut [(K, f32)], price: f32) -> Vec<(K, f32)> {
            parts.sort_by_key(|part| part.0);
            let sum =
                |same: &[(K, f32)]| same.iter().map(|part| part.1).sum::<f32>().clamp(-2.0 * price, price);
            parts.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, sum(same))).collect()
        }
        fn tally<K>(parts: &[(K, f32)]) -> (f32, u32) {
            (parts.iter().map(|part| part.1).sum(), parts.iter().filter(|part| part.1 > 1.0).count() as u32)
        }
        let pairs = capped(&mut gains, PAIR_PRICE);
        let (mut gain, witnesses) = tally(&pairs);
        let uncapped = gain;
        let ends = [0, 1].map(|side| {
            let mut parts = Vec::from_iter(pairs.iter().map(|&(ends, gain)| (ends[side], gain)));
            let (of_side, count) = tally(&capped(&mut parts, ENTITY_PRICE));
            gain = if self.ids() == 0 { gain.min(of_side) } else { gain };
            count
        });
        Support { worth: gain - self.price(), reach: uncapped - self.price(), witnesses, ends }
    }
}

/// Things by scope, found by the pairs that they cover.
pub(crate) struct ByScope<T> {
    families: Vec<Family>,
    values: HashMap<Scope, T>,
}

impl<T> Default for ByScope<T> {
    fn default() -> Self {
        Self { families: Vec::new(), values: HashMap::default() }
    }
}

impl<T> FromIterator<(Scope, T)> for ByScope<T> {
    fn from_iter<I: IntoIterator<Item = (Scope, T)>>(entries: I) -> Self {
        let values = HashMap::from_iter(entries);
        let mut families = Vec::from_iter(values.keys().map(|scope| scope.family()));
        families.sort_unstable();
        families.dedup();
        Self { families, values }
    }
}

impl<T> ByScope<T> {
    /// The wider scopes come first.
    pub fn covering(&self, world: &World, ends: [u32; 2]) -> impl Iterator<Item = &T> {
        self.families.iter().filter_map(move |family| self.values.get(&family.scope_of(world, ends)?))
    }
}
