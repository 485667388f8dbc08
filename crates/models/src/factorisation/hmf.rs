//! Location-based hierarchical matrix factorisation (He et al., 2014).

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, Estimator, Predictor, Reader, Result, Row, Run, Settings, Shape, Side, Training, Writer,
};
use serde::{Deserialize, Serialize};

use super::{Factors, PLAIN, Pmf, Recipe};
use crate::clus::k_means;
use crate::groups::{Groups, Level};

const NO_GROUP: u32 = u32::MAX;

/// Matrix factorisation of all pairs, blended with another one within each region.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hmf {
    pub rank: usize,
    /// As in `pmf`.
    #[serde(with = "qoscast_core::auto")]
    pub lambda: Option<f32>,
    pub epochs: usize,
    /// The regions into which the coordinates are sorted.
    pub clusters: usize,
    /// Of the global model, for a pair within one region.
    pub weight: f32,
}

impl Default for Hmf {
    fn default() -> Self {
        Self { rank: 10, lambda: None, epochs: 20, clusters: 5, weight: 0.8 }
    }
}

impl Settings for Hmf {
    const NAME: &'static str = "hmf";
    const SUMMARY: &'static str = "Matrix factorisation of all pairs, blended with one within each region";

    fn fast() -> Self {
        Self { epochs: 8, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within("clusters", self.clusters, 1..=1000)?;
        within("weight", self.weight, 0.05..=1.0)?;
        self.recipe().check()
    }
}

/// The region of each user and of each service.
struct Regions([Vec<u32>; 2]);

impl Regions {
    /// By k-means on the positions of both sides together or, without any, by place.
    fn new(data: &Training, clusters: usize, run: &Run) -> Result<Self> {
        let positions = |side: Side| {
            (0..data.shape.count(side) as u32).map(move |entity| data.features(side).position(entity))
        };
        if Side::BOTH.into_iter().any(|side| positions(side).all(|position| position.is_none())) {
            let (groups, _) = Groups::new(data);
            let places = |side| {
                (0..groups.entities(side) as u32)
                    .map(|entity| groups.key(side, Level::Place, entity).unwrap_or(NO_GROUP))
                    .collect()
            };
            return Ok(Self(Side::BOTH.map(places)));
        }
        let points = Vec::from_iter(Side::BOTH.into_iter().flat_map(positions).flatten().flatten());
        let mut found = k_means(&points, 3, clusters, &mut run.rng(1), run)?.into_iter();
        let mut region = |position: Option<_>| position.and_then(|_| found.next()).unwrap_or(NO_GROUP);
        Ok(Self(Side::BOTH.map(|side| positions(side).map(&mut region).collect())))
    }

    fn share(&self, cell: Cell) -> bool {
        let region = self.0[0][cell.user as usize];
        region != NO_GROUP && region == self.0[1][cell.service as usize]
    }

    /// The same, but for those that are not in `rows`, of which a local model knows nothing.
    fn of_measured(&self, rows: &[Row]) -> Self {
        Self(Side::BOTH.map(|side| {
            let all = &self.0[side as usize];
            let mut kept = vec![NO_GROUP; all.len()];
            rows.iter().map(|row| row.entity(side) as usize).for_each(|entity| kept[entity] = all[entity]);
            kept
        }))
    }

    fn within(&self, rows: &[Row]) -> Vec<Row> {
        rows.iter().filter(|row| self.share(row.cell())).copied().collect()
    }
}

pub struct Hierarchy {
    global: Factors,
    /// The regions share no row, so one factorisation holds all of theirs.
    local: Option<Factors>,
    regions: Regions,
    weight: f32,
}

fn value(model: &Factors, cell: Cell) -> f32 {
    let mut out = [0.0];
    model.predict(&[cell], &mut out);
    out[0]
}

impl Predictor for Hierarchy {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        self.global.predict(cells, out);
        let Some(local) = &self.local else { return };
        for (&cell, out) in cells.iter().zip(out).filter(|(cell, _)| self.regions.share(**cell)) {
            *out = self.weight * *out + (1.0 - self.weight) * value(local, cell);
        }
    }

    fn save(&self, out: &mut Writer) {
        self.global.save(&mut out.scope("global"));
        self.local.iter().for_each(|local| local.save(&mut out.scope("local")));
        out.put_json("has_local", &self.local.is_some());
        Side::BOTH.into_iter().for_each(|side| out.put(side.noun(), &self.regions.0[side as usize]));
    }
}

impl Hmf {
    fn recipe(&self) -> Recipe {
        Pmf { rank: self.rank, lambda: self.lambda, epochs: self.epochs }.recipe()
    }

    fn train(&self, data: &Training, earlier: Option<Hierarchy>, run: &Run) -> Result<Hierarchy> {
        let regions = Regions::new(data, self.clusters, run)?;
        let rows = regions.within(data.rows);
        let (regions, weight) = (regions.of_measured(&rows), self.weight);
        let within = Training { rows: &rows, validation: &regions.within(data.validation), ..*data };
        let chosen = earlier.as_ref().and_then(|earlier| Some(earlier.local.as_ref()?.lambda));
        let local = (!rows.is_empty()).then(|| self.recipe().fit(&within, chosen, run)).transpose()?;
        // The global model learns what makes the blend right.
        let rest = |row: &Row| match local.as_ref().filter(|_| regions.share(row.cell())) {
            Some(local) => {
                Row { value: (row.value - (1.0 - weight) * value(local, row.cell())) / weight, ..*row }
            }
            None => *row,
        };
        let [rows, validation] =
            [data.rows, data.validation].map(|rows| Vec::from_iter(rows.iter().map(rest)));
        let chosen = earlier.map(|earlier| earlier.global.lambda);
        let global =
            self.recipe().fit(&Training { rows: &rows, validation: &validation, ..*data }, chosen, run)?;
        Ok(Hierarchy { global, local, regions, weight })
    }
}

impl Estimator for Hmf {
    type Fitted = Hierarchy;
    const COSTLY_REFIT: bool = true;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        self.recipe().check_size(Self::NAME, shape, rows)
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Hierarchy> {
        self.train(data, None, run)
    }

    fn refit(&self, first: Hierarchy, all: &Training, run: &Run) -> Result<Hierarchy> {
        self.train(all, Some(first), run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Hierarchy> {
        let factors = |name: &str| Factors::load(PLAIN, self.rank, &saved.scope(name), shape);
        let [users, services] = Side::BOTH.map(|side| saved.get_shaped(side.noun(), &[shape.count(side)]));
        Ok(Hierarchy {
            global: factors("global")?,
            local: saved.get_json::<bool>("has_local")?.then(|| factors("local")).transpose()?,
            regions: Regions([users?, services?]),
            weight: self.weight,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn only_pairs_within_a_region_get_its_model() {
        let places: &[(&str, &[&str])] =
            &[("latitude", &["50", "51", "-30", "-31"]), ("longitude", &["8", "9", "150", "151"])];
        let sample = Sample::from_fn([4, 4, 1], |u, s, _| Some(if u / 2 == s / 2 { 1.0 } else { 5.0 }))
            .with_attributes(places, places);
        let model = sample.fit(&Hmf { clusters: 2, lambda: Some(0.001), weight: 0.5, ..Hmf::default() });
        let cells = [(0, 1), (0, 2), (3, 2)].map(|(user, service)| Cell { user, service, time: 0 });
        assert_eq!(cells.map(|cell| model.regions.share(cell)), [true, false, true]);
        assert!((value(model.local.as_ref().unwrap(), cells[0]) - 1.0).abs() < 0.05);
        assert!(
            (Sample::ask(&model, 0, 1, 0) - 1.0).abs() < 0.05
                && (Sample::ask(&model, 0, 2, 0) - 5.0).abs() < 0.05
        );
    }
}
