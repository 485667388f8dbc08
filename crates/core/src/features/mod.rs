//! What models use of the attributes: keys that entities share, and positions.

mod derive;

use serde::{Deserialize, Serialize};

use crate::names::{LATITUDE, LONGITUDE, is_coordinate, mentions};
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
struct Recipe {
    column: String,
    derivation: Derivation,
    role: Role,
}

/// Groups the entities of one side by one attribute.
#[derive(Clone, Debug)]
pub struct KeyTable {
    recipe: Recipe,
    keys: Ids,
    of_entity: Vec<u32>,
}

impl KeyTable {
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
}

impl Features {
    pub fn new(entities: &Entities) -> Self {
        let mut features = Self::default();
        for column in entities.columns.iter().filter(|c| !is_coordinate(&c.name)) {
            for derivation in Derivation::suited_to(column, entities.len()) {
                let mut table = KeyTable {
                    recipe: Recipe {
                        column: column.name.clone(),
                        role: role_of(&column.name, &derivation),
                        derivation,
                    },
                    keys: Ids::default(),
                    of_entity: Vec::new(),
                };
                table.fill(entities, |_| true);
                if table.is_informative() && features.tables.iter().all(|t| t.of_entity != table.of_entity) {
                    features.tables.push(table);
                }
            }
        }
        features.extend(entities, |_| true);
        features
    }

    /// Takes in entities that were added since, and new attribute values of those that are `open`.
    pub fn extend(&mut self, entities: &Entities, open: impl Fn(u32) -> bool) {
        for table in &mut self.tables {
            table.fill(entities, &open);
        }
        self.positions.resize(entities.len(), [0.0; 3]);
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
        let recipes: Vec<&Recipe> = self.tables.iter().map(|table| &table.recipe).collect();
        out.put_json("recipes", &recipes);
        out.put("positions", self.positions.as_flattened());
        for (index, table) in self.tables.iter().enumerate() {
            let mut out = out.scope(index);
            table.keys.save(&mut out);
            out.put("of_entity", &table.of_entity);
        }
    }

    pub fn load(saved: &Reader, entities: usize) -> Result<Self> {
        let positions = saved.get_finite("positions", &[entities, 3])?;
        let mut tables = Vec::new();
        for (index, recipe) in saved.get_json::<Vec<Recipe>>("recipes")?.into_iter().enumerate() {
            let saved = saved.scope(index);
            let keys = Ids::load(&saved)?;
            let of_entity: Vec<u32> = saved.get_shaped("of_entity", &[entities])?;
            if of_entity.iter().any(|&key| key != NO_KEY && key as usize >= keys.len()) {
                return Err(Error::damaged("an attribute key has no text"));
            }
            tables.push(KeyTable { recipe, keys, of_entity });
        }
        Ok(Self { tables, positions: positions.as_chunks().0.to_vec() })
    }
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
    fn a_newcomer_joins_existing_keys() {
        let mut all = entities(&[("country", ["Peru", "Chile", "Peru", "Chile"])]);
        let mut features = Features::new(&all);
        let newcomer = all.ids.intern("e");
        all.column_mut("Country").set(newcomer, "CHILE");
        features.extend(&all, |_| true);
        assert_eq!(features.tables[0].key(newcomer), features.tables[0].key(1));
    }
}
