//! The layers of the cascade: a scan, then two stages of forests.

use qoscast_core::{Reader, Result, Run, Writer};

use super::{Inputs, Ldif, scan, scan_len, window};
use crate::forest::{Binned, Cuts, Edges, Forest, bin, edges};

/// A stage's forests see the same features, and the next stage sees their predictions too.
const STAGES: [&[Cuts]; 2] =
    [&[Cuts::Best, Cuts::Random], &[Cuts::Best, Cuts::Best, Cuts::Random, Cuts::Random]];
pub(super) const FORESTS: usize = STAGES[0].len() + STAGES[1].len();

/// The number of features after a layer that starts with `width`.
pub(super) fn width_after(width: usize, order: usize) -> usize {
    width + scan_len(width, window(width), order) + FORESTS
}

/// Rows of features from 0 to 1, with room for the columns that the current layer adds.
pub(super) struct FeatureRows {
    values: Vec<f32>,
    bins: Vec<u8>,
    stride: usize,
    width: usize,
    binned: usize,
}

impl FeatureRows {
    pub fn new(inputs: Vec<[f32; Inputs::WIDTH]>) -> Self {
        let values = inputs.into_flattened();
        Self { bins: vec![0; values.len()], values, stride: Inputs::WIDTH, width: Inputs::WIDTH, binned: 0 }
    }

    fn scanned(&self, order: usize, run: &Run) -> Result<Self> {
        let (window, stride) = (window(self.width), width_after(self.width, order));
        // Dividing by the greatest possible value keeps products of products from overflowing.
        let mut greatest = Vec::new();
        scan(&vec![1.0; self.width], window, order, &mut greatest);
        let size = self.values.len() / self.stride * stride;
        let (mut values, mut bins) = (Vec::with_capacity(size), Vec::with_capacity(size));
        for (row, row_bins) in self.values.chunks(self.stride).zip(self.bins.chunks(self.stride)) {
            run.check()?;
            values.extend_from_slice(row);
            let first = values.len();
            scan(row, window, order, &mut values);
            values[first..].iter_mut().zip(&greatest).for_each(|(value, greatest)| *value /= greatest);
            values.extend([0.0; FORESTS]);
            bins.extend_from_slice(row_bins);
            bins.resize(values.len(), 0);
        }
        Ok(Self { values, bins, stride, width: stride - FORESTS, binned: self.binned })
    }

    fn push(&mut self, column: Vec<f32>) {
        self.values.chunks_mut(self.stride).zip(column).for_each(|(row, value)| row[self.width] = value);
        self.width += 1;
    }

    /// The edges for the columns that have no bins yet.
    fn new_edges(&self) -> Vec<Edges> {
        (self.binned..self.width)
            .map(|column| edges(self.values.chunks(self.stride).map(|row| row[column])))
            .collect()
    }

    fn bin(&mut self, new_edges: &[Edges], run: &Run) -> Result<Binned<'_>> {
        for (values, bins) in self.values.chunks(self.stride).zip(self.bins.chunks_mut(self.stride)) {
            run.check()?;
            for ((slot, &value), edges) in
                bins[self.binned..].iter_mut().zip(&values[self.binned..]).zip(new_edges)
            {
                *slot = bin(edges, value);
            }
        }
        self.binned = self.width;
        Ok(Binned { bins: &self.bins, stride: self.stride, width: self.width })
    }

    /// For each row, the mean of the last stage's predictions.
    pub fn predictions(&self) -> impl Iterator<Item = f32> {
        let last = STAGES[1].len();
        self.values
            .chunks(self.stride)
            .map(move |row| row[row.len() - last..].iter().sum::<f32>() / last as f32)
    }
}

struct Stage {
    /// For the columns that are new to this stage.
    edges: Vec<Edges>,
    forests: Vec<Forest>,
}

pub(super) struct Layer(Vec<Stage>);

impl Layer {
    /// Adds this layer's columns to `table`. Its predictions there are out of bag.
    pub fn fit(
        table: &mut FeatureRows,
        targets: &[f32],
        settings: &Ldif,
        number: usize,
        run: &Run,
    ) -> Result<Self> {
        let task = run.task(&format!("growing layer {number}"), (FORESTS * settings.trees) as u64);
        let mut rng = run.rng(number as u64);
        *table = table.scanned(settings.order, run)?;
        let stages = STAGES.iter().map(|kinds| {
            let edges = table.new_edges();
            let features = table.bin(&edges, run)?;
            let fitted = kinds
                .iter()
                .map(|&cuts| Forest::fit(features, targets, settings.growth(), cuts, &mut rng, &task));
            let (forests, columns): (Vec<_>, Vec<_>) = fitted.collect::<Result<_>>()?;
            columns.into_iter().for_each(|column| table.push(column));
            Ok(Stage { edges, forests })
        });
        Ok(Self(stages.collect::<Result<_>>()?))
    }

    /// Adds this layer's columns to a table of new rows.
    pub fn apply(&self, table: &mut FeatureRows, order: usize, run: &Run) -> Result<()> {
        *table = table.scanned(order, run)?;
        for stage in &self.0 {
            let features = table.bin(&stage.edges, run)?;
            let columns: Vec<_> = stage.forests.iter().map(|forest| forest.predict(features)).collect();
            columns.into_iter().for_each(|column| table.push(column));
        }
        Ok(())
    }

    pub fn save(&self, out: &mut Writer) {
        for (index, stage) in self.0.iter().enumerate() {
            let mut out = out.scope(index);
            out.put("edges", stage.edges.as_flattened());
            for (index, forest) in stage.forests.iter().enumerate() {
                forest.save(&mut out.scope(index));
            }
        }
    }

    /// Reads the first `count` layers.
    pub fn load_all(saved: &Reader, count: usize, settings: &Ldif) -> Result<Vec<Self>> {
        let (mut width, mut binned) = (Inputs::WIDTH, 0);
        let layers = (0..count).map(|layer| {
            width = width_after(width, settings.order) - FORESTS;
            let stages = STAGES.iter().enumerate().map(|(index, kinds)| {
                let saved = saved.scope(layer).scope(index);
                let edges =
                    saved.get_finite("edges", &[width - binned, size_of::<Edges>() / size_of::<f32>()])?;
                let forests =
                    (0..kinds.len()).map(|index| Forest::load(&saved.scope(index), settings.trees, width));
                let forests = forests.collect::<Result<_>>()?;
                (binned, width) = (width, width + kinds.len());
                Ok(Stage { edges: edges.as_chunks().0.to_vec(), forests })
            });
            stages.collect::<Result<_>>().map(Self)
        });
        layers.collect()
    }
}
