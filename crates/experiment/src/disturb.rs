//! The papers' disturbances: false attributes, and the removal of outliers.

use qoscast_core::stats::{Shuffle, quantile};
use qoscast_core::{Dataset, Entities, Error, Features, KeyTable, Observation, Result, Rng, Role, Run, Side};
use rand::RngExt;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoiseKind {
    Edges,
    Locations,
    Outliers,
}

impl NoiseKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Edges => "edges",
            Self::Locations => "locations",
            Self::Outliers => "outliers",
        }
    }

    /// What the level is a share of.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Edges => "false edges",
            Self::Locations => "false locations",
            Self::Outliers => "outliers removed",
        }
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Edges => {
                "For each attribute, a share of the users and services is linked to another of its values, \
                 drawn at random. Coordinates stay true."
            }
            Self::Locations => "A share of the users takes all the attributes of a user in another place.",
            Self::Outliers => {
                "An isolation forest marks a share of all values as outliers, which are removed from the test rows only. The hardest \
                 rows are gone, so these figures do not compare with those on all rows."
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    pub kind: NoiseKind,
    pub level: f64,
}

/// For each entity, the one whose value it shows: itself or, for `level` of those with a key, one
/// with another key. A higher level only adds to the changes of a lower one.
fn donors(table: &KeyTable, entities: usize, level: f64, rng: &mut Rng) -> Vec<u32> {
    let mut donors: Vec<u32> = (0..entities as u32).collect();
    let keyed: Vec<(u32, u32)> =
        donors.iter().filter_map(|&entity| Some((entity, table.key(entity)?))).collect();
    let mut holders = vec![Vec::new(); table.keys().len()];
    keyed.iter().for_each(|&(entity, key)| holders[key as usize].push(entity));
    let order = Shuffle::new(keyed.len() as u64, rng.random());
    for index in 0..(level * keyed.len() as f64).round() as u64 {
        let (entity, key) = keyed[order.at(index) as usize];
        let others = &holders[(key as usize + rng.random_range(1..holders.len())) % holders.len()];
        donors[entity as usize] = others[rng.random_range(..others.len())];
    }
    donors
}

/// The users and the services with false attributes.
pub(super) fn attributes(data: &Dataset, noise: Noise, seed: u64) -> Result<[Entities; 2]> {
    let mut disturbed = false;
    let both = Side::BOTH.map(|side| {
        let truth = data.entities(side);
        let features = Features::new(truth);
        let tables = || features.tables.iter().filter(|table| table.keys().len() > 1);
        let place = tables().find(|table| table.role() == Role::Place).or(tables().next());
        let mut entities = Entities { ids: truth.ids.clone(), columns: Vec::new() };
        for (index, column) in (0..).zip(&truth.columns) {
            // With one table and one stream for all columns, a false location is a consistent one.
            let (table, stream) = match noise.kind {
                NoiseKind::Edges => (tables().find(|table| table.column() == column.name), index),
                _ => (place.filter(|_| side == Side::User), 0),
            };
            let mut rng = Run::new(!seed).rng(2 * stream + side as u64);
            let donors = table.map(|table| donors(table, truth.len(), noise.level, &mut rng));
            disturbed |= donors.is_some();
            let target = entities.column_mut(&column.name);
            for entity in 0..truth.len() as u32 {
                if let Some(value) =
                    column.get(donors.as_ref().map_or(entity, |donors| donors[entity as usize]))
                {
                    target.set(entity, value);
                }
            }
        }
        entities
    });
    match disturbed {
        true => Ok(both),
        false => Err(Error::data(format!(
            "{} need attributes, and the data has none to falsify; give users and services in its source",
            noise.kind.label()
        ))),
    }
}

const TREES: usize = 100;
const ROWS_PER_TREE: usize = 256;

/// The mean depth at which a tree would isolate one of `count` values.
fn usual_depth(count: usize) -> f32 {
    2.0 * (2..=count).map(|i| 1.0 / i as f32).sum::<f32>()
}

/// Grows an isolation tree on sorted `values`, and adds its leaves as (upper edge, depth), rising.
fn isolate(values: &[f32], edge: f32, depth: u32, rng: &mut Rng, leaves: &mut Vec<(f32, f32)>) {
    let (low, high) = (values[0], values[values.len() - 1]);
    if low == high || depth == ROWS_PER_TREE.ilog2() {
        return leaves.push((edge, depth as f32 + usual_depth(values.len())));
    }
    let cut = (low + (high - low) * rng.random::<f32>()).min(high.next_down());
    let (left, right) = values.split_at(values.partition_point(|&value| value <= cut));
    isolate(left, cut, depth + 1, rng, leaves);
    isolate(right, edge, depth + 1, rng, leaves);
}

/// Drops the test `rows` that are among the `share` of all values which an isolation forest isolates soonest.
pub(super) fn remove_outliers(train: &[Observation], rows: &mut Vec<Observation>, share: f64, seed: u64) {
    let mut values: Vec<f32> =
        train.iter().chain(&*rows).filter(|row| !row.failed()).map(|row| row.value).collect();
    if values.is_empty() {
        return;
    }
    let mut rng = Run::new(!seed).rng(0);
    let trees = [(); TREES].map(|()| {
        let (order, mut leaves) = (Shuffle::new(values.len() as u64, rng.random()), Vec::new());
        let mut sample: Vec<f32> =
            (0..values.len().min(ROWS_PER_TREE)).map(|i| values[order.at(i as u64) as usize]).collect();
        sample.sort_by(f32::total_cmp);
        isolate(&sample, f32::INFINITY, 0, &mut rng, &mut leaves);
        leaves
    });
    let depth = |steps: &[(f32, f32)], value: f32| steps[steps.partition_point(|&(edge, _)| edge < value)].1;
    // On one axis the forest is a step function, so a value costs one search, not one a tree.
    let total = |edge| (edge, trees.iter().map(|leaves| depth(leaves, edge)).sum());
    let mut forest: Vec<(f32, f32)> = trees.iter().flatten().map(|&(edge, _)| total(edge)).collect();
    forest.sort_by(|a, b| a.0.total_cmp(&b.0));
    values.iter_mut().for_each(|value| *value = depth(&forest, *value));
    let shallowest = quantile(&mut values, share);
    rows.retain(|row| row.failed() || depth(&forest, row.value) >= shallowest);
}

#[cfg(test)]
mod tests {
    use super::*;
    use qoscast::Simulation;

    fn data() -> Dataset {
        Simulation { users: 100, services: 200, ..Simulation::default() }.dataset(&Run::new(1)).unwrap()
    }

    fn changed(before: &Entities, after: &Entities, name: &str) -> Vec<u32> {
        let [before, after] = [before, after].map(|entities| entities.column(name).unwrap());
        (0..200).filter(|&entity| before.get(entity) != after.get(entity)).collect()
    }

    #[test]
    fn the_stated_share_of_edges_is_false() {
        let data = data();
        let at = |level| attributes(&data, Noise { kind: NoiseKind::Edges, level }, 5).unwrap();
        let [few, many] = [0.1, 0.25].map(|level| changed(&data.services, &at(level)[1], "region"));
        assert_eq!((few.len(), many.len()), (20, 50));
        assert!(few.iter().all(|entity| many.contains(entity)));
        assert_eq!(changed(&data.users, &at(0.25)[0], "region").len(), 25);
    }

    #[test]
    fn a_false_location_moves_the_whole_user() {
        let data = data();
        let [users, services] =
            attributes(&data, Noise { kind: NoiseKind::Locations, level: 0.1 }, 5).unwrap();
        assert_eq!(changed(&data.users, &users, "region").len(), 10);
        assert_eq!(changed(&data.users, &users, "region"), changed(&data.users, &users, "latitude"));
        assert_eq!(services, *data.services);
    }

    #[test]
    fn outliers_on_both_sides_go_first() {
        let usual = (0..980).map(|i| 100.0 + (i % 97) as f32 / 10.0);
        let strange = (0..20).map(|i| if i < 10 { i as f32 } else { 40.0 * i as f32 });
        let mut rows: Vec<Observation> =
            usual.chain(strange).map(|value| Observation { user: 0, service: 0, time: 0, value }).collect();
        remove_outliers(&[], &mut rows, 0.02, 1);
        assert!(rows.len() == 980 && rows.iter().all(|row| (100.0..110.0).contains(&row.value)));
    }
}
