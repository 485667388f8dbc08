//! The Deep & Cross Network on LDIF's features and their scan, in place of embeddings.

use std::sync::Arc;

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Cell, Estimator, Reader, Result, Row, Run, Shape, Training, Writer};
use qoscast_models::ldif::{Inputs, scan, scan_len, window};

use super::baseline;
use super::cross::first_version;
use crate::array::Array;
use crate::autodiff::{Matrix, matrix};
use crate::fitted::{Fitted, Network, Vectors};
use crate::pass::Pass;
use crate::settings::settings;
use crate::train::{Encoder, Trainer, fit_by_training};
use crate::weights::{Weights, load_array};

/// A feature that hardly varies in training must not become huge when it does.
const LEAST_DEVIATION: f32 = 0.05;

type Features = [f32; Inputs::WIDTH];

settings! {
    /// The settings of `dcn-ldif`.
    DcnLdif {
        epochs: 30, rate: 0.004, hidden: 128;
        /// Cross layers.
        layers: usize = 2 => 0..=8,
        /// The highest order of the scan's interactions; 1 turns it off.
        order: usize = 3 => 1..=10,
    }
}

baseline!(DcnLdif, "dcn-ldif", "The Deep & Cross Network on LDIF's scanned features", hidden: 32);

fn scanned_width(order: usize) -> usize {
    Inputs::WIDTH + scan_len(Inputs::WIDTH, window(Inputs::WIDTH), order)
}

/// Each row of features, followed by its scan.
fn scanned(rows: &mut dyn Iterator<Item = Features>, order: usize) -> Vec<f32> {
    let mut values = Vec::new();
    for features in rows {
        values.extend(features);
        scan(&features, window(Inputs::WIDTH), order, &mut values);
    }
    values
}

struct Scanner {
    inputs: Inputs,
    order: usize,
    /// The mean and the deviation of each scanned feature, a row each.
    moments: Array,
}

impl Scanner {
    fn new(inputs: Inputs, order: usize, features: &[Features]) -> Self {
        let sample = scanned(&mut features.iter().copied().step_by(features.len().div_ceil(10_000)), order);
        let width = scanned_width(order);
        let column = |index| sample.iter().skip(index).step_by(width).map(|&value| f64::from(value));
        let moments = (0..width).map(|index| mean_and_deviation(column(index)));
        let moments =
            moments.flat_map(|(mean, deviation)| [mean as f32, (deviation as f32).max(LEAST_DEVIATION)]);
        Self { inputs, order, moments: Array::new(moments.collect(), 2) }
    }

    fn standardised(&self, rows: &mut dyn Iterator<Item = Features>) -> Matrix {
        let (mut values, moments) = (scanned(rows, self.order), self.moments.values().as_chunks().0);
        for (value, [mean, deviation]) in values.iter_mut().zip(moments.iter().cycle()) {
            *value = (*value - mean) / deviation;
        }
        matrix(values, moments.len())
    }
}

impl Vectors for Scanner {
    fn of(&self, cells: &[Cell]) -> Matrix {
        self.standardised(&mut cells.iter().map(|&cell| self.inputs.features(cell)))
    }

    fn save(&self, out: &mut Writer) {
        self.inputs.save(&mut out.scope("inputs"));
        out.put("moments", self.moments.values());
    }
}

/// Serves each training row the features that were made without it.
struct OutOfFold<'a> {
    scanner: Arc<Scanner>,
    rows: &'a [Row],
    features: Vec<Features>,
}

impl Encoder for OutOfFold<'_> {
    fn encode(&mut self, _pass: &mut Pass, cells: &[Cell]) -> Matrix {
        let indices = cells.iter().map(|&cell| self.rows.partition_point(|row| row.cell() < cell));
        self.scanner.standardised(&mut indices.map(|index| self.features[index]))
    }

    fn finish(&mut self, _weights: &Weights) -> Arc<dyn Vectors> {
        self.scanner.clone()
    }
}

impl DcnLdif {
    fn network(&self) -> Network {
        first_version(scanned_width(self.order), self.hidden, self.layers)
    }

    fn train(&self, earlier: Option<Fitted>, data: &Training, run: &Run) -> Result<Fitted> {
        let (inputs, features) = Inputs::fit(data, None, run)?;
        let scanner = Arc::new(Scanner::new(inputs, self.order, &features));
        let mut encoder = OutOfFold { scanner, rows: data.rows, features };
        Trainer::new(self.network()).fit(&mut encoder, self.common(), earlier, data, run)
    }
}

impl Estimator for DcnLdif {
    fit_by_training!();

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        self.common().check_size(shape, rows, Inputs::WIDTH, |_| usize::MAX)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Fitted> {
        let scanner = Scanner {
            inputs: Inputs::load(&saved.scope("inputs"), shape)?,
            order: self.order,
            moments: load_array(saved, "moments", [scanned_width(self.order), 2])?,
        };
        Fitted::load(saved, Arc::new(scanner), self.network())
    }
}
