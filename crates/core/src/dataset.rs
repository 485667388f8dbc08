use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Entities, LogPosition, Observation, Side, Timeline};

/// What a point model is asked: one user, one service and one time slice (0 without time).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    pub user: u32,
    pub service: u32,
    pub time: u32,
}

impl Cell {
    #[inline]
    pub fn entity(&self, side: Side) -> u32 {
        match side {
            Side::User => self.user,
            Side::Service => self.service,
        }
    }
}

/// A value in one [`Cell`], as a point model learns it.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Row {
    pub user: u32,
    pub service: u32,
    /// The slice; 0 where the data has no time.
    pub time: u32,
    pub value: f32,
}

impl Row {
    #[inline]
    pub fn cell(&self) -> Cell {
        Cell { user: self.user, service: self.service, time: self.time }
    }

    #[inline]
    pub fn entity(&self, side: Side) -> u32 {
        self.cell().entity(side)
    }
}

/// What the data calls its columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnNames {
    pub user: String,
    pub service: String,
    pub time: Option<String>,
    pub value: String,
}

impl Default for ColumnNames {
    fn default() -> Self {
        Self { user: "user".into(), service: "service".into(), time: None, value: "value".into() }
    }
}

/// Measurements, and the users and services that they are about.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// May include entities that have attributes but no measurement.
    pub users: Arc<Entities>,
    pub services: Arc<Entities>,
    /// In the order of the source. A cell may repeat.
    pub rows: Vec<Observation>,
    /// The kind of time, and how it is cut where slices are needed; `None` without time.
    pub timeline: Option<Timeline>,
    pub names: ColumnNames,
    /// The unit of the values, where the source states one, such as `ms`.
    pub unit: Option<String>,
    /// Values from here up were marked as failed.
    pub max_value: Option<f32>,
    /// a→b also measures b→a. The rows are not mirrored here: fitting does that.
    pub symmetric: bool,
    /// For each server whose export is among the rows, how much of its log they stand for.
    pub positions: Vec<LogPosition>,
}

impl Dataset {
    pub fn entities(&self, side: Side) -> &Entities {
        match side {
            Side::User => &self.users,
            Side::Service => &self.services,
        }
    }

    /// 0 where the data has no time.
    pub fn slices(&self) -> u32 {
        self.timeline.map_or(0, |timeline| timeline.slices)
    }

    /// The row's pair and slice.
    #[inline]
    pub fn cell(&self, row: &Observation) -> Cell {
        let time = self.timeline.map_or(0, |timeline| timeline.slice_of(row.time));
        Cell { user: row.user, service: row.service, time }
    }

    /// The same entities and timeline with other rows.
    pub fn with_rows(&self, rows: Vec<Observation>) -> Self {
        Self {
            users: self.users.clone(),
            services: self.services.clone(),
            rows,
            names: self.names.clone(),
            unit: self.unit.clone(),
            positions: self.positions.clone(),
            ..*self
        }
    }

    /// The same measurements, with the ids and attributes of all of `sets`, numbered alike. The
    /// set with the fewest rows, whose fit depends most on chance, keeps its numbers.
    pub fn aligned(sets: &[Self]) -> Vec<Self> {
        let rarest = sets.iter().min_by_key(|data| data.rows.len());
        let mut all =
            Side::BOTH.map(|side| rarest.map(|data| data.entities(side).clone()).unwrap_or_default());
        let places = |data: &Self| Side::BOTH.map(|side| all[side as usize].merge(data.entities(side)));
        let places = Vec::from_iter(sets.iter().map(places));
        let [users, services] = all.map(Arc::new);
        let renumbered = |(data, places): (&Self, [Vec<u32>; 2])| {
            let renumber = |row: &Observation| Observation {
                user: places[0][row.user as usize],
                service: places[1][row.service as usize],
                ..*row
            };
            Self {
                users: users.clone(),
                services: services.clone(),
                ..data.with_rows(data.rows.iter().map(renumber).collect())
            }
        };
        sets.iter().zip(places).map(renumbered).collect()
    }

    /// The rows that have a value.
    pub fn successes(&self) -> impl Iterator<Item = &Observation> {
        self.rows.iter().filter(|row| !row.failed())
    }

    /// How many users, or services, appear in the rows.
    pub fn measured(&self, side: Side) -> usize {
        let mut seen = vec![false; self.entities(side).len()];
        for row in &self.rows {
            seen[row.entity(side) as usize] = true;
        }
        seen.into_iter().filter(|&seen| seen).count()
    }

    /// Identifies the measurements, ids and attributes.
    pub fn fingerprint(&self) -> String {
        let mut hash = Xxh3::new();
        hash.update(bytemuck::cast_slice(&self.rows));
        for entities in [&self.users, &self.services] {
            for (entity, id) in (0..).zip(entities.ids.names()) {
                let attributes = entities.columns.iter().map(|c| c.get(entity).unwrap_or(""));
                for text in std::iter::once(id).chain(attributes) {
                    hash.update(text.as_bytes());
                    hash.update(&[0]);
                }
            }
        }
        format!("{:016x}", hash.digest())
    }
}
