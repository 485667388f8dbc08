//! A small simulated network for the tests.

use std::ops::Range;

use qoscast_core::{
    Distribution, Entities, Features, Forecaster, History, Observation, Query, Timeline, World, Writer,
};

use crate::{Network, Party, Scope};

pub const FAILED: f32 = Observation::FAILED;
/// The users, and the services. The first three of each are in the west, and the others in the east.
pub const SIZE: u32 = 8;
pub const WEST: Party = Party::Group { table: 0, key: 0 };
pub const EAST: Party = Party::Group { table: 0, key: 1 };

pub fn pair(user: u32, service: u32) -> Scope {
    Scope([Party::Id(user), Party::Id(service)])
}

pub fn service(service: u32) -> Scope {
    Scope([Party::All, Party::Id(service)])
}

/// A probe of every pair at each of `times`, where `value` of the user, the service and the time has one.
pub fn probes(times: Range<i64>, value: impl Fn(u32, u32, i64) -> Option<f32>) -> Vec<Observation> {
    let all = times.flat_map(|time| (0..SIZE * SIZE).map(move |pair| (pair / SIZE, pair % SIZE, time)));
    let row =
        |(user, service, time)| Some(Observation { user, service, time, value: value(user, service, time)? });
    all.filter_map(row).collect()
}

/// Probes of one pair, at the times from 0 on.
pub fn series(user: u32, service: u32, values: &[f32]) -> Vec<Observation> {
    (0..).zip(values).map(|(time, &value)| Observation { user, service, time, value }).collect()
}

pub fn uniform(low: f32, high: f32) -> Distribution {
    Distribution { knots: vec![(low, 0.0), (high, 1.0)] }
}

/// Its model expects from 90 to 110 of every pair.
pub struct Fleet {
    features: Features,
    history: History,
    timeline: Option<Timeline>,
}

impl Fleet {
    pub fn new(rows: &[Observation]) -> Self {
        let mut entities = Entities::default();
        for entity in 0..SIZE {
            entities.ids.intern(&entity.to_string());
            entities.column_mut("region").set(entity, if entity < 3 { "west" } else { "east" });
        }
        let history = History::new(rows, SIZE as usize, SIZE as usize);
        Self { features: Features::new(&entities), history, timeline: Some(Timeline::numbered(1)) }
    }

    pub fn timeless(self) -> Self {
        Self { timeline: None, ..self }
    }

    pub fn add(&mut self, rows: &[Observation]) {
        self.history = self.history.with_rows(rows, SIZE as usize, SIZE as usize);
    }

    pub fn world(&self) -> World<'_> {
        World { features: [&self.features; 2], history: &self.history, timeline: self.timeline }
    }

    pub fn network(&self) -> Network<'_> {
        Network { world: self.world(), model: self }
    }
}

impl Forecaster for Fleet {
    fn forecast(&self, _: &World, queries: &[Query], answer: &mut dyn FnMut(&Distribution)) {
        queries.iter().for_each(|_| answer(&uniform(90.0, 110.0)));
    }

    fn save(&self, _: &mut Writer) {}
}

/// To within a thousandth.
#[track_caller]
pub fn assert_close<const N: usize>(found: [f32; N], expected: [f32; N]) {
    let is_close = |(found, expected): (&f32, f32)| (found - expected).abs() <= 1e-3 * expected.abs() + 1e-6;
    assert!(found.iter().zip(expected).all(is_close), "{found:?} should be {expected:?}");
}
