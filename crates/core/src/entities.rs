use crate::names::same;
use crate::{Error, Ids, Reader, Result, Writer};

const MISSING: u32 = u32::MAX;

/// One attribute of the users or of the services, as text.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    values: Ids,
    /// May be shorter than the list of entities; the rest have no value.
    codes: Vec<u32>,
}

impl Column {
    pub fn get(&self, entity: u32) -> Option<&str> {
        let code = *self.codes.get(entity as usize)?;
        (code != MISSING).then(|| self.values.name(code))
    }

    pub fn set(&mut self, entity: u32, value: &str) {
        let entity = entity as usize;
        if self.codes.len() <= entity {
            self.codes.resize(entity + 1, MISSING);
        }
        self.codes[entity] = self.values.intern(value);
    }

    /// Every text that was ever set.
    pub fn values(&self) -> &Ids {
        &self.values
    }

    /// The position of the entity's value in [`Self::values`].
    pub fn code(&self, entity: u32) -> Option<u32> {
        self.codes.get(entity as usize).copied().filter(|&code| code != MISSING)
    }
}

/// The users, or the services: their ids and what is known of each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entities {
    pub ids: Ids,
    pub columns: Vec<Column>,
}

impl Entities {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|c| same(&c.name, name))
    }

    /// The column of that name, which is added if it is new.
    pub fn column_mut(&mut self, name: &str) -> &mut Column {
        let found = self.columns.iter().position(|c| same(&c.name, name));
        let index = found.unwrap_or_else(|| {
            self.columns.push(Column { name: name.to_owned(), values: Ids::default(), codes: Vec::new() });
            self.columns.len() - 1
        });
        &mut self.columns[index]
    }

    /// Adds the entities of `other` and fills in attributes that are missing here. Values that
    /// are already set stay. Returns where each of `other`'s entities now is.
    pub fn merge(&mut self, other: &Self) -> Vec<u32> {
        let places: Vec<u32> = other.ids.names().map(|id| self.ids.intern(id)).collect();
        for source in &other.columns {
            let target = self.column_mut(&source.name);
            for (entity, &place) in (0..).zip(&places) {
                if let (None, Some(value)) = (target.code(place), source.get(entity)) {
                    target.set(place, value);
                }
            }
        }
        places
    }

    /// Like [`Self::merge`], but the values of `newer` replace the old ones.
    pub fn overlay(&mut self, newer: &Self) -> Vec<u32> {
        let places = self.merge(newer);
        for source in &newer.columns {
            let target = self.column_mut(&source.name);
            (0..)
                .zip(&places)
                .filter_map(|(own, &place)| Some((place, source.get(own)?)))
                .for_each(|(place, value)| target.set(place, value));
        }
        places
    }

    pub fn save(&self, out: &mut Writer) {
        self.ids.save(&mut out.scope("ids"));
        let names: Vec<&str> = self.columns.iter().map(|c| c.name.as_str()).collect();
        out.put_json("columns", &names);
        for (index, column) in self.columns.iter().enumerate() {
            let mut out = out.scope(index);
            column.values.save(&mut out);
            out.put("codes", &column.codes);
        }
    }

    pub fn load(saved: &Reader) -> Result<Self> {
        let ids = Ids::load(&saved.scope("ids"))?;
        let mut columns = Vec::new();
        for (index, name) in saved.get_json::<Vec<String>>("columns")?.into_iter().enumerate() {
            let saved = saved.scope(index);
            let values = Ids::load(&saved)?;
            let codes: Vec<u32> = saved.get("codes")?;
            if codes.iter().any(|&c| c != MISSING && c as usize >= values.len()) {
                return Err(Error::damaged("an attribute has no text"));
            }
            columns.push(Column { name, values, codes });
        }
        Ok(Self { ids, columns })
    }
}
