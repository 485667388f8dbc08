//! The field embedding: one vector for an entity's id and one for each of its attributes.

use std::sync::Arc;

use qoscast_core::{Cell, Error, KeyTable, Reader, Result, Role, Run, Shape, Side, Training, Writer};
use serde::{Deserialize, Serialize};

use crate::array::Array;
use crate::autodiff::{Matrix, matrix};
use crate::fitted::Vectors;
use crate::pass::Pass;
use crate::train::Encoder;
use crate::weights::{Id, Plan, Start, Weights, load_array};

/// Each attribute widens a network's input, or adds an edge to every node.
const MOST_ATTRIBUTES: usize = 32;
/// The most fields that a model may add to each side's.
pub const MOST_ADDED: usize = 16;
pub const EMBEDDING_START: Start = Start::Within(0.03);

/// Which attributes a model uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attributes {
    All,
    /// All but IP addresses, subnets and host names.
    NoAddresses,
    None,
}

impl Attributes {
    pub(crate) fn tables<'a>(self, data: &'a Training, side: Side, run: &Run) -> Vec<&'a KeyTable> {
        let wanted = |table: &&KeyTable| match self {
            Self::All => true,
            Self::NoAddresses => table.role() != Role::Address,
            Self::None => false,
        };
        let mut tables: Vec<&KeyTable> = data.features(side).tables.iter().filter(wanted).collect();
        if let Some(first_unused) = tables.get(MOST_ATTRIBUTES) {
            let (noun, column) = (side.noun(), first_unused.column());
            run.notice(format!(
                "this model takes {MOST_ATTRIBUTES} {noun} attributes; those from {column:?} on are left out"
            ));
            tables.truncate(MOST_ATTRIBUTES);
        }
        tables
    }
}

/// Finds the rows of a pair in one table of vectors: users, then services, then attribute values.
pub struct Fields {
    users: u32,
    /// The attributes of each side.
    attributes: [usize; 2],
    /// The attributes' rows, entity by entity.
    keys: [Vec<u32>; 2],
    /// The rows of the table.
    pub size: usize,
}

impl Fields {
    pub fn ids(shape: Shape) -> Self {
        Self {
            users: shape.users as u32,
            attributes: [0; 2],
            keys: Default::default(),
            size: shape.users + shape.services,
        }
    }

    pub fn new(data: &Training, attributes: Attributes, run: &Run) -> Self {
        let mut fields = Self::ids(data.shape);
        for side in Side::BOTH {
            let tables = attributes.tables(data, side, run);
            let mut keys = vec![0; tables.len() * data.shape.count(side)];
            for (index, table) in tables.iter().enumerate() {
                // The row after an attribute's values stands for a missing one.
                let missing = table.keys().len();
                for (entity, key) in (0..).zip(keys.iter_mut().skip(index).step_by(tables.len())) {
                    *key = fields.size as u32 + table.key(entity).unwrap_or(missing as u32);
                }
                fields.size += missing + 1;
            }
            (fields.attributes[side as usize], fields.keys[side as usize]) = (tables.len(), keys);
        }
        fields
    }

    /// Adds `count` fields to one side. `keys` has them entity by entity, each below `values`.
    pub fn add(&mut self, side: Side, count: usize, values: u32, keys: &[u32]) {
        let mut all = Vec::new();
        for (entity, own) in (0..).zip(keys.chunks(count)) {
            all.extend(self.attribute_rows(side, entity));
            all.extend((0..).zip(own).map(|(field, key): (u32, _)| self.size as u32 + field * values + key));
        }
        self.keys[side as usize] = all;
        self.attributes[side as usize] += count;
        self.size += count * values as usize;
    }

    /// The fields of one side: its id and its attributes.
    pub fn of_side(&self, side: Side) -> usize {
        1 + self.attributes[side as usize]
    }

    /// The fields of a pair.
    pub fn count(&self) -> usize {
        self.of_side(Side::User) + self.of_side(Side::Service)
    }

    pub fn attribute_rows(&self, side: Side, entity: u32) -> &[u32] {
        let count = self.attributes[side as usize];
        &self.keys[side as usize][entity as usize * count..][..count]
    }

    /// For each cell: the user, its attributes, the service, its attributes.
    pub fn rows(&self, cells: &[Cell]) -> Vec<u32> {
        let mut rows = Vec::with_capacity(cells.len() * self.count());
        for cell in cells {
            rows.push(cell.user);
            rows.extend(self.attribute_rows(Side::User, cell.user));
            rows.push(self.users + cell.service);
            rows.extend(self.attribute_rows(Side::Service, cell.service));
        }
        rows
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("fields", &(self.attributes, self.size));
        for side in Side::BOTH {
            out.put(side.noun(), &self.keys[side as usize]);
        }
    }

    pub fn load(saved: &Reader, shape: Shape) -> Result<Self> {
        let (attributes, size): ([usize; 2], u32) = saved.get_json("fields")?;
        let size = size as usize;
        let mut fields = Self { attributes, size, ..Self::ids(shape) };
        for side in Side::BOTH {
            let (count, keys) = (attributes[side as usize], saved.get_indices(side.noun(), size)?);
            if size < shape.users + shape.services
                || count > MOST_ATTRIBUTES + MOST_ADDED
                || keys.len() != count * shape.count(side)
            {
                return Err(Error::damaged("the attribute keys do not fit the ids"));
            }
            fields.keys[side as usize] = keys;
        }
        Ok(fields)
    }
}

/// Learns the table of some [`Fields`] directly.
pub struct Embedding {
    fields: Arc<Fields>,
    table: Id,
}

impl Embedding {
    pub fn new(plan: &mut Plan, fields: Arc<Fields>, width: usize) -> Self {
        Self { table: plan.add(fields.size, width, EMBEDDING_START), fields }
    }
}

impl Encoder for Embedding {
    fn encode(&mut self, pass: &mut Pass, cells: &[Cell]) -> Matrix {
        pass.rows(self.table, self.fields.rows(cells), self.fields.count())
    }

    fn finish(&mut self, weights: &Weights) -> Arc<dyn Vectors> {
        Arc::new(VectorTable { fields: self.fields.clone(), array: weights[self.table].clone() })
    }
}

/// The learnt vectors of some [`Fields`].
pub struct VectorTable {
    pub fields: Arc<Fields>,
    pub array: Array,
}

impl VectorTable {
    pub fn load(saved: &Reader, fields: Arc<Fields>, width: usize) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { array: load_array(saved, "table", [fields.size, width])?, fields }))
    }
}

impl Vectors for VectorTable {
    fn of(&self, cells: &[Cell]) -> Matrix {
        matrix(self.array.gather(&self.fields.rows(cells)), self.fields.count() * self.array.columns())
    }

    fn save(&self, out: &mut Writer) {
        self.fields.save(out);
        out.put("table", self.array.values());
    }
}
