//! Aliases: keys of different tables that belong to exactly the same entities, such as a lone service's id,
//! host and address.
//!
//! Only their sum can be learnt. As separate Gaussians each would pay the KL term for narrowing it,
//! so they train as one key, whose prior is the sum of theirs, and share its mean out afterwards.

use foldhash::HashMap;
use qoscast_core::World;
use qoscast_core::stats::mix;

use crate::tables::{ABSENT, TableKeys};

/// Each group costs a little in every step.
const MOST_JOINT_GROUPS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Alias {
    /// The table and the row that train for this one; its own, unless it has an earlier alias.
    pub table: u16,
    pub row: u32,
    pub group: u16,
}

pub(super) struct Aliases {
    /// The tables that a key and its aliases are in. The first groups are each table alone.
    pub groups: Vec<Vec<usize>>,
    /// By table and row.
    pub of: Vec<Vec<Alias>>,
}

/// For each row of the table, a hash of the measured entities that have it; 0 for none.
fn memberships(table: &TableKeys, world: &World) -> Vec<u64> {
    let mut hashes = vec![0_u64; table.size(world)];
    for side in table.sides() {
        let entities = 0..world.features[side as usize].len() as u32;
        for entity in entities.filter(|&entity| world.history.count(side, entity) > 0) {
            if let Some(hash) = hashes.get_mut(table.row(world, side, entity) as usize) {
                *hash = hash.wrapping_add(mix(2 * u64::from(entity) + side as u64));
            }
        }
    }
    hashes
}

impl Aliases {
    pub fn alone(tables: usize) -> Vec<Vec<usize>> {
        (0..tables).map(|table| vec![table]).collect()
    }

    pub fn new(tables: &[TableKeys], world: &World) -> Self {
        let own = |(table, key): (u16, &TableKeys)| {
            (0..key.size(world) as u32).map(|row| Alias { table, row, group: table }).collect()
        };
        let mut aliases =
            Self { groups: Self::alone(tables.len()), of: (0..).zip(tables).map(own).collect() };
        let mut sets: HashMap<u64, Vec<(usize, usize)>> = HashMap::default();
        // Attributes come first, so that a million ids need not all be held.
        let (ids, attributes): (Vec<_>, Vec<_>) = (0..tables.len()).partition(|&i| tables[i].is_of_ids());
        for table in attributes.into_iter().chain(ids) {
            for (row, hash) in memberships(&tables[table], world).into_iter().enumerate() {
                if hash != 0 && (!tables[table].is_of_ids() || sets.contains_key(&hash)) {
                    sets.entry(hash).or_default().push((table, row));
                }
            }
        }
        let mut sets: Vec<_> = sets.into_values().filter(|set| set.len() > 1).collect();
        sets.iter_mut().for_each(|set| set.sort_unstable());
        sets.sort_unstable();
        sets.iter().for_each(|set| aliases.join(set));
        aliases
    }

    /// `row`, or [`ABSENT`] if a key of another table trains for it.
    pub fn if_trained(&self, table: usize, row: u32) -> u32 {
        let trains = self.of[table].get(row as usize).is_some_and(|alias| usize::from(alias.table) == table);
        if trains { row } else { ABSENT }
    }

    /// `set` has (table, row) of each alias, rising.
    fn join(&mut self, set: &[(usize, usize)]) {
        let tables: Vec<usize> = set.iter().map(|&(table, _)| table).collect();
        let group = self.groups.iter().position(|known| *known == tables).unwrap_or(self.groups.len());
        if group < self.of.len() + MOST_JOINT_GROUPS {
            self.groups.resize(self.groups.len().max(group + 1), tables);
            let first = Alias { table: set[0].0 as u16, row: set[0].1 as u32, group: group as u16 };
            set.iter().for_each(|&(table, row)| self.of[table][row] = first);
        }
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::{Entities, Features, History, Observation};

    use super::*;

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
        let aliases = Aliases::new(&TableKeys::all(&world, false), &world);
        // The tables are user, service, host, city and rack; their rows count from 1.
        assert_eq!(aliases.groups[5..], [vec![1, 2, 4], vec![2, 4]]);
        let trains_for = |table: usize| {
            Vec::from_iter(aliases.of[table][1..].iter().map(|alias| (alias.table, alias.row)))
        };
        assert_eq!(trains_for(3), [(3, 1), (3, 2)]);
        assert_eq!(trains_for(4), [(2, 1), (1, 3), (4, 3)]);
    }
}
