//! Which embedding tables there are, and which of their rows a user or a service has.

use std::sync::Arc;

use qoscast_core::{Features, Ids, Side, World};
use serde::{Deserialize, Serialize};

/// In place of a table's row: the table adds nothing.
pub(crate) const ABSENT: u32 = u32::MAX;
/// Every table's first row stands for all the keys that it has not learnt.
pub(crate) const UNSEEN: u32 = 0;

/// What a table is keyed by on one side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Key {
    Id,
    /// One of the side's attribute tables.
    Attribute(usize),
}

impl Key {
    fn names(self, features: &Features) -> &Ids {
        match self {
            Self::Id => features.common_ids(),
            Self::Attribute(table) => features.tables[table].keys(),
        }
    }

    fn count(self, features: &Features) -> usize {
        match self {
            Self::Id => features.len(),
            Self::Attribute(_) => self.names(features).len(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum TableKeys {
    OneSide(Side, Key),
    /// In a mesh, a name has one row, on whichever side it occurs.
    Shared {
        keys: [Key; 2],
        /// Per side, the row of each key that was known at the last fit or update.
        rows: Arc<[Vec<u32>; 2]>,
    },
}

impl TableKeys {
    pub fn all(world: &World, mesh: bool) -> Vec<Self> {
        let mut tables = Vec::new();
        for side in Side::BOTH {
            let [own, other] = [side, side.other()].map(|side| &world.features[side as usize].tables);
            let attributes = own.iter().enumerate().map(|(index, table)| {
                let counterpart = other.iter().position(|other| other.is_comparable_to(table));
                (Key::Attribute(index), counterpart.map(Key::Attribute))
            });
            for (key, counterpart) in [(Key::Id, Some(Key::Id))].into_iter().chain(attributes) {
                match (counterpart.filter(|_| mesh), side) {
                    (None, _) => tables.push(Self::OneSide(side, key)),
                    (Some(other), Side::User) => {
                        tables.push(Self::Shared { keys: [key, other], rows: Arc::default() });
                    }
                    (Some(_), Side::Service) => {}
                }
            }
        }
        tables.iter_mut().for_each(|table| table.extend(world));
        tables
    }

    /// Gives rows to the keys that `world` has gained.
    pub fn extend(&mut self, world: &World) {
        let mut size = self.size(world) as u32;
        let Self::Shared { keys, rows } = self else { return };
        let names = [0, 1].map(|side| keys[side].names(world.features[side]));
        for (side, other) in [(0, 1), (1, 0)] {
            for key in rows[side].len()..names[side].len() {
                let counterpart = names[other].find(names[side].name(key as u32));
                let row = counterpart.and_then(|key| rows[other].get(key as usize).copied()).unwrap_or(size);
                size = size.max(row + 1);
                Arc::make_mut(rows)[side].push(row);
            }
        }
    }

    #[inline]
    pub fn key(&self, side: Side) -> Option<Key> {
        match *self {
            Self::OneSide(own, key) => (own == side).then_some(key),
            Self::Shared { keys, .. } => Some(keys[side as usize]),
        }
    }

    /// The sides whose vectors the table adds to.
    pub fn sides(&self) -> impl Iterator<Item = Side> {
        Side::BOTH.into_iter().filter(|&side| self.key(side).is_some())
    }

    pub fn is_of_ids(&self) -> bool {
        Side::BOTH.into_iter().any(|side| self.key(side) == Some(Key::Id))
    }

    /// How many rows the table needs.
    pub fn size(&self, world: &World) -> usize {
        1 + match self {
            Self::OneSide(side, key) => key.count(world.features[*side as usize]),
            Self::Shared { rows, .. } => rows.iter().flatten().max().map_or(0, |&last| last as usize),
        }
    }

    #[inline]
    pub fn row(&self, world: &World, side: Side, entity: u32) -> u32 {
        let number = match self.key(side) {
            Some(Key::Id) => entity,
            Some(Key::Attribute(table)) => match world.features[side as usize].tables[table].key(entity) {
                Some(number) => number,
                None => return ABSENT,
            },
            None => return ABSENT,
        };
        let Self::Shared { keys, rows } = self else { return number.checked_add(1).unwrap_or(UNSEEN) };
        // A name that is new on this side may be known on the other.
        let by_name = || {
            let [own, other] =
                [side, side.other()].map(|s| keys[s as usize].names(world.features[s as usize]));
            let name = ((number as usize) < own.len()).then(|| own.name(number))?;
            rows[side.other() as usize].get(other.find(name)? as usize)
        };
        rows[side as usize].get(number as usize).or_else(by_name).copied().unwrap_or(UNSEEN)
    }

    pub fn is_valid(&self, world: &World) -> bool {
        let exists = |side: Side| match self.key(side) {
            Some(Key::Attribute(table)) => table < world.features[side as usize].tables.len(),
            _ => true,
        };
        Side::BOTH.into_iter().all(exists)
            && match self {
                Self::OneSide(..) => true,
                Self::Shared { rows, .. } => self.size(world) <= 1 + rows[0].len() + rows[1].len(),
            }
    }
}
