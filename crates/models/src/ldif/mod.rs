//! LDIF, the location-aware deep interaction forest. Its [`Inputs`] and its [`scan`] can feed other
//! models too.

mod cascade;
mod inputs;
mod location;
mod scan;
mod statistics;

use std::path::PathBuf;

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, EarlyStop, Error, Estimator, Predictor, Reader, Result, Row, Run, Settings, Shape, Training,
    Verdict, Writer,
};
use serde::{Deserialize, Serialize};

use crate::common::{check_memory, pairs_at_most};
use crate::forest::{Growth, MOST_ROWS};
use cascade::{FORESTS, FeatureRows, Layer, width_after};
pub use inputs::Inputs;
pub use scan::{scan, scan_len, window};

/// A node has 16 bits for its feature.
const MOST_FEATURES: usize = u16::MAX as usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ldif {
    /// In each of a layer's six forests.
    pub trees: usize,
    /// Of a tree.
    pub depth: usize,
    /// The fewest rows in a leaf.
    pub leaf: usize,
    /// The share of the features that each split tries.
    pub feature_share: f32,
    /// The highest order of interaction; 1 turns the scan off.
    pub order: usize,
    /// The most layers.
    pub layers: usize,
    /// So many layers without gain end the cascade; 0 keeps all `layers`.
    pub patience: usize,
    /// A text file of word vectors for the names of places.
    pub glove: Option<PathBuf>,
}

impl Default for Ldif {
    fn default() -> Self {
        Self {
            trees: 30,
            depth: 16,
            leaf: 5,
            feature_share: 0.33,
            order: 3,
            layers: 4,
            patience: 1,
            glove: None,
        }
    }
}

impl Settings for Ldif {
    const NAME: &'static str = "ldif";
    const SUMMARY: &'static str = "A cascade of forests over scanned location and history features";

    fn fast() -> Self {
        Self { trees: 15, depth: 12, layers: 1, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within("trees", self.trees, 1..=10_000)?;
        within("depth", self.depth, 1..=100)?;
        within("leaf", self.leaf, 1..=1_000_000)?;
        within("feature_share", self.feature_share, 0.001..=1.0)?;
        within("order", self.order, 1..=10)?;
        within("layers", self.layers, 1..=12)?;
        within("patience", self.patience, 0..=12)?;
        match self.last_width() <= MOST_FEATURES {
            true => Ok(()),
            false => Err(Error::usage(format!(
                "{} layers of order {} make more than {MOST_FEATURES} features; lower layers or order",
                self.layers, self.order
            ))),
        }
    }
}

impl Ldif {
    fn growth(&self) -> Growth {
        Growth { trees: self.trees, depth: self.depth, leaf: self.leaf, feature_share: self.feature_share }
    }

    fn last_width(&self) -> usize {
        (0..self.layers).fold(Inputs::WIDTH, |width, _| width_after(width, self.order))
    }
}

/// The fitted layers, up to the best one.
pub struct Cascade {
    inputs: Inputs,
    order: usize,
    layers: Vec<Layer>,
}

/// The mean absolute error of the table's predictions for `rows`.
fn error(table: &FeatureRows, rows: &[Row], inputs: &Inputs) -> f64 {
    let errors = table
        .predictions()
        .zip(rows)
        .map(|(target, row)| f64::from((inputs.value(target) - row.value).abs()));
    errors.sum::<f64>() / rows.len() as f64
}

impl Estimator for Ldif {
    type Fitted = Cascade;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        let pairs = pairs_at_most(shape, rows);
        let nodes = (2.0 * pairs as f64 / self.leaf as f64).min(2_f64.powi(self.depth as i32 + 1));
        let trees = (self.layers * FORESTS * self.trees) as f64;
        // A layer's table is built beside the one before it, at five bytes a feature.
        let bytes = pairs as f64 * (8 * self.last_width() + 300) as f64 + 8.0 * nodes * trees;
        const { assert!(MOST_ROWS * (8 * (Inputs::WIDTH + FORESTS) + 300) > 8_000_000_000) };
        check_memory(Self::NAME, bytes, format_args!("{pairs} pairs and {trees} trees"))
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Cascade> {
        let (inputs, features) = Inputs::fit(data, self.glove.as_deref(), run)?;
        let targets: Vec<f32> = data.rows.iter().map(|row| inputs.target(row.value)).collect();
        let mut table = FeatureRows::new(features);
        let mut held_out =
            FeatureRows::new(data.validation.iter().map(|row| inputs.features(row.cell())).collect());
        let (mut layers, mut best, mut stop) = (Vec::new(), 1, EarlyStop::new(self.patience));
        for number in 1..=self.layers {
            let layer = Layer::fit(&mut table, &targets, self, number, run)?;
            layer.apply(&mut held_out, self.order, run)?;
            layers.push(layer);
            let error = match data.validation {
                [] => error(&table, data.rows, &inputs),
                rows => error(&held_out, rows, &inputs),
            };
            match stop.judge((self.patience > 0).then_some(error)) {
                Verdict::Best => best = number,
                Verdict::Continue => {}
                Verdict::Stop => break,
            }
        }
        layers.truncate(best);
        Ok(Cascade { inputs, order: self.order, layers })
    }

    /// The statistics take in the held-out rows; the forests stay.
    fn refit(&self, mut first: Cascade, all: &Training, _run: &Run) -> Result<Cascade> {
        first.inputs.learn(all.rows);
        Ok(first)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Cascade> {
        let count: usize = saved.get_json("layers")?;
        if self.check().is_err() || !(1..=self.layers).contains(&count) {
            return Err(Error::damaged("its layers do not fit its settings"));
        }
        let inputs = Inputs::load(&saved.scope("inputs"), shape)?;
        Ok(Cascade { inputs, order: self.order, layers: Layer::load_all(saved, count, self)? })
    }
}

impl Predictor for Cascade {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        let mut table = FeatureRows::new(cells.iter().map(|&cell| self.inputs.features(cell)).collect());
        let run = Run::default();
        for layer in &self.layers {
            layer.apply(&mut table, self.order, &run).expect("nobody can cancel this run");
        }
        out.iter_mut().zip(table.predictions()).for_each(|(out, target)| *out = self.inputs.value(target));
    }

    fn save(&self, out: &mut Writer) {
        self.inputs.save(&mut out.scope("inputs"));
        out.put_json("layers", &self.layers.len());
        for (index, layer) in self.layers.iter().enumerate() {
            layer.save(&mut out.scope(index));
        }
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::Store;

    use super::*;
    use crate::testing::Sample;

    #[test]
    fn a_layer_turns_eighteen_features_into_forty() {
        assert_eq!(width_after(18, 3), 40);
    }

    #[test]
    fn a_deep_cascade_loads_and_one_that_gains_nothing_is_cut_back() {
        let mut sample = Sample::from_fn([12, 15, 1], |u, s, _| Some(((1 + u) * (1 + s)) as f32));
        let settings = Ldif { trees: 4, layers: 3, patience: 0, ..Ldif::default() };
        let deep = sample.fit(&settings);
        let mut store = Store::default();
        deep.save(&mut store.writer());
        let loaded = settings.load(&store.reader(), sample.shape).unwrap();
        assert_eq!((loaded.layers.len(), Sample::ask(&loaded, 3, 4, 0)), (3, Sample::ask(&deep, 3, 4, 0)));

        let first = Sample::ask(&sample.fit(&Ldif { layers: 1, ..settings.clone() }), 3, 4, 0);
        sample.validation.push(Row { user: 3, service: 4, time: 0, value: first });
        assert_eq!(sample.fit(&Ldif { patience: 2, ..settings }).layers.len(), 1);
    }
}
