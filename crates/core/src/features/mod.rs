//! What models use of the attributes: keys that entities share, and positions.

mod derive;

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::names::{LATITUDE, LONGITUDE, is_coordinate, mentions, same};
use crate::{Entities, Error, Ids, Reader, Result, Writer};
use derive::{Derivation, number};

const NO_KEY: u32 = u32::MAX;
/// A table is kept if at least one entity in so many repeats another's key.
const RAREST_SHARING: usize = 50;

/// What a table stands for, as far as its name and values tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// A country, province, city, region or zone.
    Place,
    /// An autonomous system or ISP.
    Network,
    Provider,
    /// An IP address or a URL, or a part of one.
    Address,
    Other,
}

fn role_of(name: &str, derivation: &Derivation) -> Role {
    const PLACES: [&str; 10] =
        ["country", "province", "state", "city", "region", "zone", "continent", "location", "site", "metro"];
    match derivation {
        Derivation::AsNumber => Role::Network,
        Derivation::Subnet | Derivation::Host | Derivation::Domain | Derivation::Endpoint => Role::Address,
        Derivation::Band(_) => Role::Other,
        Derivation::Whole if mentions(name, &PLACES) => Role::Place,
        Derivation::Whole if mentions(name, &["as", "asn", "isp", "network", "carrier"]) => Role::Network,
        Derivation::Whole if mentions(name, &["provider", "vendor", "operator", "cloud"]) => Role::Provider,
        Derivation::Whole if mentions(name, &["ip", "address", "host", "url"]) => Role::Address,
        Derivation::Whole => Role::Other,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct FeatureSpec {
    column: String,
    derivation: Derivation,
    role: Role,
}

/// Groups the entities of one side by one attribute.
#[derive(Clone, Debug)]
pub struct KeyTable {
    recipe: FeatureSpec,
    keys: Ids,
    of_entity: Vec<u32>,
}

impl KeyTable {
    fn new(entities: &Entities, column: &str, derivation: Derivation) -> Self {
        let recipe =
            FeatureSpec { column: column.to_owned(), role: role_of(column, &derivation), derivation };
        let mut table = Self { recipe, keys: Ids::default(), of_entity: Vec::new() };
        table.fill(entities, |_| true);
        table
    }

    /// Whether equal keys of the two tables mean the same.
    pub fn is_comparable_to(&self, other: &Self) -> bool {
        same(self.column(), other.column()) && self.recipe.derivation == other.recipe.derivation
    }

    /// The attribute that the keys come from.
    pub fn column(&self) -> &str {
        &self.recipe.column
    }

    pub fn role(&self) -> Role {
        self.recipe.role
    }

    /// A key as the attribute spells it, where it is the attribute's whole value.
    pub fn spelling<'a>(&'a self, key: u32, entities: &'a Entities) -> &'a str {
        let holder = self.of_entity.iter().position(|&own| own == key);
        let value = holder.and_then(|holder| entities.column(self.column())?.get(holder as u32));
        let whole = matches!(self.recipe.derivation, Derivation::Whole | Derivation::AsNumber);
        value.filter(|_| whole).unwrap_or_else(|| self.keys.name(key))
    }

    /// Whether a key is a value or a part of one, and not a range of numbers.
    pub fn has_named_keys(&self) -> bool {
        !matches!(self.recipe.derivation, Derivation::Band(_))
    }

    /// The distinct keys, in lower case.
    pub fn keys(&self) -> &Ids {
        &self.keys
    }

    /// `None` where the value is missing: two missing values are not the same value.
    #[inline]
    pub fn key(&self, entity: u32) -> Option<u32> {
        self.of_entity.get(entity as usize).copied().filter(|&key| key != NO_KEY)
    }

    /// Gives a key to every entity that has none and now has a value. Old keys keep their numbers.
    fn fill(&mut self, entities: &Entities, open: impl Fn(u32) -> bool) {
        self.of_entity.resize(entities.len(), NO_KEY);
        let Some(column) = entities.column(&self.recipe.column) else {
            return;
        };
        let mut key_of_value = vec![None; column.values().len()];
        for (entity, key) in (0..).zip(&mut self.of_entity).filter(|(_, key)| **key == NO_KEY) {
            if let Some(code) = column.code(entity).filter(|_| open(entity)) {
                *key = *key_of_value[code as usize].get_or_insert_with(|| {
                    let derived = self.recipe.derivation.apply(column.values().name(code));
                    derived.map_or(NO_KEY, |text| self.keys.intern(&text))
                });
            }
        }
    }

    fn is_informative(&self) -> bool {
        let keyed = self.of_entity.iter().filter(|&&key| key != NO_KEY).count();
        let all_alike = self.keys.len() == 1 && keyed == self.of_entity.len();
        !all_alike && (keyed - self.keys.len()) * RAREST_SHARING >= keyed.max(1)
    }
}

/// The keys and positions of one side's entities.
#[derive(Clone, Debug, Default)]
pub struct Features {
    pub tables: Vec<KeyTable>,
    /// On the unit sphere; zeros where unknown.
    positions: Vec<[f32; 3]>,
    common_tables: Vec<KeyTable>,
    /// [entity][common table].
    common_keys: Vec<Option<NonZeroU32>>,
    common_ids: Ids,
}

impl Features {
    pub fn new(entities: &Entities) -> Self {
        let mut features = Self::default();
        for column in entities.columns.iter().filter(|c| !is_coordinate(&c.name)) {
            for derivation in Derivation::suited_to(column, entities.len()) {
                let table = KeyTable::new(entities, &column.name, derivation);
                if table.is_informative() && features.tables.iter().all(|t| t.of_entity != table.of_entity) {
                    features.tables.push(table);
                }
            }
        }
        features.extend(entities, |_| true);
        features
    }

    /// The features of users and services, which also know what the two sides have in common.
    pub fn of_both(sides: [&Entities; 2]) -> [Self; 2] {
        let mut both = sides.map(Self::new);
        let [few, many] = if sides[0].len() <= sides[1].len() { sides } else { [sides[1], sides[0]] };
        for column in few.columns.iter().filter(|c| !is_coordinate(&c.name) && many.column(&c.name).is_some())
        {
            for derivation in Derivation::suited_to(column, few.len()) {
                let [users, services] =
                    sides.map(|side| KeyTable::new(side, &column.name, derivation.clone()));
                let varies = users.keys.len().max(services.keys.len()) > 1;
                if varies && users.keys.names().any(|key| services.keys.find(key).is_some()) {
                    both[0].common_tables.push(users);
                    both[1].common_tables.push(services);
                }
            }
        }
        both.iter_mut().for_each(Self::hash_common_keys);
        let is_most = |count: usize| 2 * count >= many.len();
        if is_most(few.len()) && is_most(few.ids.names().filter_map(|id| many.ids.find(id)).count()) {
            both.iter_mut().zip(sides).for_each(|(features, side)| features.common_ids = side.ids.clone());
        }
        both
    }

    /// For each attribute in which a user and a service can agree, a hash of the entity's key. Both sides
    /// have the same order. Unlike [`Self::tables`], it includes attributes that differ for every entity.
    #[inline]
    pub fn common_keys(&self, entity: u32) -> &[Option<NonZeroU32>] {
        let count = self.common_tables.len();
        self.common_keys.get(entity as usize * count..(entity as usize + 1) * count).unwrap_or_default()
    }

    fn hash_common_keys(&mut self) {
        let hash = |name: &str| NonZeroU32::new(xxh3_64(name.as_bytes()) as u32);
        let of_entity =
            |entity| self.common_tables.iter().map(move |table| hash(table.keys.name(table.key(entity)?)));
        self.common_keys = (0..self.len() as u32).flat_map(of_entity).collect();
    }

    /// The entities' ids if most of them are on both sides, and otherwise none.
    pub fn common_ids(&self) -> &Ids {
        &self.common_ids
    }

    /// Takes in entities that were added since, and new attribute values of those that are `open`.
    pub fn extend(&mut self, entities: &Entities, open: impl Fn(u32) -> bool) {
        for table in self.tables.iter_mut().chain(&mut self.common_tables) {
            table.fill(entities, &open);
        }
        if !self.common_ids.is_empty() && self.common_ids.len() < entities.len() {
            self.common_ids = entities.ids.clone();
        }
        self.positions.resize(entities.len(), [0.0; 3]);
        self.hash_common_keys();
        let find = |names: &[&str]| entities.columns.iter().find(|c| mentions(&c.name, names));
        let (Some(latitudes), Some(longitudes)) = (find(&LATITUDE), find(&LONGITUDE)) else {
            return;
        };
        for (entity, position) in (0..).zip(&mut self.positions).filter(|(e, p)| **p == [0.0; 3] && open(*e))
        {
            let latitude = latitudes.get(entity).and_then(number).filter(|x| x.abs() <= 90.0);
            let longitude = longitudes.get(entity).and_then(number).filter(|x| x.abs() <= 360.0);
            if let (Some(lat), Some(lon)) = (latitude.map(f64::to_radians), longitude.map(f64::to_radians)) {
                *position = [lat.cos() * lon.cos(), lat.cos() * lon.sin(), lat.sin()].map(|x| x as f32);
            }
        }
    }

    /// The number of entities.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// The entity's point on the unit sphere.
    #[inline]
    pub fn position(&self, entity: u32) -> Option<[f32; 3]> {
        self.positions.get(entity as usize).copied().filter(|&p| p != [0.0; 3])
    }

    /// Whether the entity has any key or a position.
    pub fn describes(&self, entity: u32) -> bool {
        self.position(entity).is_some() || self.tables.iter().any(|table| table.key(entity).is_some())
    }

    pub fn save(&self, out: &mut Writer) {
        out.put("positions", self.positions.as_flattened());
        save_tables(&self.tables, out);
        let mut common = out.scope("common");
        save_tables(&self.common_tables, &mut common);
        self.common_ids.save(&mut common);
    }

    pub fn load(saved: &Reader, entities: usize) -> Result<Self> {
        let positions = saved.get_finite("positions", &[entities, 3])?.as_chunks().0.to_vec();
        let mut features = Self { tables: load_tables(saved, entities)?, positions, ..Self::default() };
        if saved.format_version() > 1 {
            features.common_tables = load_tables(&saved.scope("common"), entities)?;
            features.common_ids = Ids::load(&saved.scope("common"))?;
            features.hash_common_keys();
        }
        match [0, entities].contains(&features.common_ids.len()) {
            true => Ok(features),
            false => Err(Error::damaged("its lists of ids differ")),
        }
    }
}

fn save_tables(tables: &[KeyTable], out: &mut Writer) {
    out.put_json("recipes", &Vec::from_iter(tables.iter().map(|table| &table.recipe)));
    for (index, table) in tables.iter().enumerate() {
        let mut out = out.scope(index);
        table.keys.save(&mut out);
        out.put("of_entity", &table.of_entity);
    }
}

fn load_tables(saved: &Reader, entities: usize) -> Result<Vec<KeyTable>> {
    let load = |(index, recipe)| {
        let saved = saved.scope(index);
        let keys = Ids::load(&saved)?;
        let of_entity: Vec<u32> = saved.get_shaped("of_entity", &[entities])?;
        if of_entity.iter().any(|&key| key != NO_KEY && key as usize >= keys.len()) {
            return Err(Error::damaged("an attribute key has no text"));
        }
        Ok(KeyTable { recipe, keys, of_entity })
    };
    saved.get_json::<Vec<FeatureSpec>>("recipes")?.into_iter().enumerate().map(load).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entities(columns: &[(&str, [&str; 4])]) -> Entities {
        let mut entities = Entities { ids: ["a", "b", "c", "d"].into_iter().collect(), columns: Vec::new() };
        for (name, values) in columns {
            for (entity, value) in (0..).zip(values).filter(|(_, value)| !value.is_empty()) {
                entities.column_mut(name).set(entity, value);
            }
        }
        entities
    }

    #[test]
    fn attributes_become_the_keys_that_entities_share() {
        let features = Features::new(&entities(&[
            ("serial", ["w", "x", "y", "z"]),
            ("ip", ["10.0.0.1", "10.0.1.1", "10.0.0.2", "10.0.2.1"]),
            ("url", ["http://A.org/1", "http://b.org", "http://c.org", "https://a.org?x"]),
            ("AS", ["AS1 One", "AS1 One, Inc.", "", ""]),
            ("siteLat", ["90", "0", "", "x"]),
            ("Longitude", ["0", "0", "0", "0"]),
        ]));
        let keys: Vec<_> = features.tables.iter().map(|t| [0, 1, 2, 3].map(|e| t.key(e))).collect();
        let expected = [
            [Some(0), Some(1), Some(0), Some(2)],
            [Some(0), Some(1), Some(2), Some(0)],
            [Some(0), Some(0), None, None],
        ];
        assert_eq!(keys, expected);
        assert_eq!(features.tables[2].role(), Role::Network);
        assert_eq!((features.position(1), features.position(2)), (Some([1.0, 0.0, 0.0]), None));
    }

    #[test]
    fn both_ends_are_compared_by_an_attribute_that_one_side_never_repeats() {
        let users = entities(&[("zone", ["x", "x", "y", ""])]);
        let services = entities(&[("Zone", ["w", "X", "y", ""])]);
        let [users, services] = Features::of_both([&users, &services]);
        assert!(services.tables.is_empty());
        assert_eq!(
            [0, 1, 2].map(|service| users.common_keys(0) == services.common_keys(service)),
            [false, true, false]
        );
        assert_eq!((users.common_keys(3), users.common_keys(4)), (&[None][..], &[][..]));
    }

    #[test]
    fn a_newcomer_joins_existing_keys() {
        let mut all = entities(&[("country", ["Peru", "Chile", "Peru", "Chile"])]);
        let mut features = Features::new(&all);
        let newcomer = all.ids.intern("e");
        all.column_mut("Country").set(newcomer, "CHILE");
        features.extend(&all, |_| true);
        assert_eq!(features.tables[0].key(newcomer), features.tables[0].key(1));
    }
}
