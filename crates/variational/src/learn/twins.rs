//! Keys of different tables that belong to exactly the same entities, such as a lone service's id,
//! host and address.
//!
//! Only their sum can be learnt. As separate Gaussians each would pay the KL term for narrowing it,
//! so they train as one key, whose prior is the sum of theirs, and share its mean out afterwards.

use foldhash::HashMap;
use qoscast_core::stats::mix;
use qoscast_core::{Query, World};

use crate::layout::Key;

/// Each group costs a little in every step.
const MOST_JOINT_GROUPS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Twin {
    /// The table and the row that train for this one; its own, unless it has an earlier twin.
    pub table: u16,
    pub row: u32,
    pub group: u16,
}

pub(super) struct Twins {
    /// The tables that a key and its twins are in. The first groups are each table alone.
    pub groups: Vec<Vec<usize>>,
    /// By table and row.
    pub of: Vec<Vec<Twin>>,
}

/// For each row of the table, a hash of the measured entities that have it; 0 for none.
fn memberships(key: Key, world: &World) -> Vec<u64> {
    let side = key.side();
    let mut hashes = vec![0_u64; key.rows(world)];
    for entity in
        (0..world.features[side as usize].len() as u32).filter(|&e| world.history.count(side, e) > 0)
    {
        let row = key.row(world, &Query { user: entity, service: entity, time: 0 });
        if let Some(hash) = hashes.get_mut(row as usize) {
            *hash = hash.wrapping_add(mix(2 * u64::from(entity) + side as u64));
        }
    }
    hashes
}

impl Twins {
    pub fn alone(tables: usize) -> Vec<Vec<usize>> {
        (0..tables).map(|table| vec![table]).collect()
    }

    pub fn new(tables: &[Key], world: &World) -> Self {
        let own = |(table, key): (u16, &Key)| {
            (0..key.rows(world) as u32).map(|row| Twin { table, row, group: table }).collect()
        };
        let mut twins = Self { groups: Self::alone(tables.len()), of: (0..).zip(tables).map(own).collect() };
        let mut sets: HashMap<u64, Vec<(usize, usize)>> = HashMap::default();
        // Attributes come first, so that a million ids need not all be held.
        let (ids, attributes): (Vec<_>, Vec<_>) =
            (0..tables.len()).partition(|&i| matches!(tables[i], Key::Id(_)));
        for table in attributes.into_iter().chain(ids) {
            for (row, hash) in memberships(tables[table], world).into_iter().enumerate() {
                if hash != 0 && (!matches!(tables[table], Key::Id(_)) || sets.contains_key(&hash)) {
                    sets.entry(hash).or_default().push((table, row));
                }
            }
        }
        let mut sets: Vec<_> = sets.into_values().filter(|set| set.len() > 1).collect();
        sets.iter_mut().for_each(|set| set.sort_unstable());
        sets.sort_unstable();
        sets.iter().for_each(|set| twins.join(set));
        twins
    }

    /// `set` has (table, row) of each twin, rising.
    fn join(&mut self, set: &[(usize, usize)]) {
        let tables: Vec<usize> = set.iter().map(|&(table, _)| table).collect();
        let group = self.groups.iter().position(|known| *known == tables).unwrap_or(self.groups.len());
        if group < self.of.len() + MOST_JOINT_GROUPS {
            self.groups.resize(self.groups.len().max(group + 1), tables);
            let first = Twin { table: set[0].0 as u16, row: set[0].1 as u32, group: group as u16 };
            set.iter().for_each(|&(table, row)| self.of[table][row] = first);
        }
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::{Entities, Features, History, Observation};

    use super::*;
    use crate::layout::Layout;

    #[test]
    fn keys_of_the_same_measured_entities_are_joined() {
        let mut services =
            Entities { ids: ["a", "b", "c", "unmeasured"].into_iter().collect(), ..Entities::default() };
        for (name, values) in
            [("host", ["x", "x", "y", "y"]), ("city", ["p", "p", "p", "q"]), ("rack", ["r", "r", "s", "t"])]
        {
            (0..).zip(values).for_each(|(entity, value)| services.column_mut(name).set(entity, value));
        }
        let users = Features::new(&Entities { ids: ["u"].into_iter().collect(), ..Entities::default() });
        let history = History::new(
            &[0, 1, 2].map(|service| Observation { user: 0, service, time: 0, value: 1.0 }),
            1,
            4,
        );
        let world =
            World { features: [&users, &Features::new(&services)], history: &history, timeline: None };
        let twins = Twins::new(&Layout::tables_for(&world), &world);
        // The tables are user, service, host, city and rack; their rows count from 1.
        assert_eq!(twins.groups[5..], [vec![1, 2, 4], vec![2, 4]]);
        let trains_for =
            |table: usize| Vec::from_iter(twins.of[table][1..].iter().map(|twin| (twin.table, twin.row)));
        assert_eq!(trains_for(3), [(3, 1), (3, 2)]);
        assert_eq!(trains_for(4), [(2, 1), (1, 3), (4, 3)]);
    }
}
