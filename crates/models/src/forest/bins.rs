//! Turns a feature's values into bytes, so that splits are found from histograms.

const EDGES: usize = 255;
const SAMPLE: usize = 8192;

/// Rising bounds between one feature's bins. Half lie at quantiles, and half are evenly spaced, so
/// that a thin tail is not one bin.
pub(crate) type Edges = [f32; EDGES];

pub(crate) fn edges(column: impl ExactSizeIterator<Item = f32>) -> Edges {
    let step = column.len().div_ceil(SAMPLE);
    let mut sample: Vec<f32> = column.step_by(step).collect();
    sample.sort_unstable_by(f32::total_cmp);
    let (low, high) = (sample[0], sample[sample.len() - 1]);
    let mut edges: Edges = std::array::from_fn(|i| match i % 2 {
        0 => low + (high - low) * (i + 1) as f32 / (EDGES + 1) as f32,
        _ => sample[sample.len() * i / EDGES],
    });
    // An edge that sits on a common value would let rounding choose that value's bin.
    edges.iter_mut().for_each(|edge| *edge += (high - low) * 1.2345e-4 + 1e-7);
    edges.sort_unstable_by(f32::total_cmp);
    edges
}

/// The number of edges below `value`.
pub(crate) fn bin(edges: &Edges, value: f32) -> u8 {
    edges.partition_point(|&edge| edge < value) as u8
}

/// Rows of binned features, of which the first `width` in each row of `stride` are set.
#[derive(Clone, Copy)]
pub(crate) struct Binned<'a> {
    pub bins: &'a [u8],
    pub stride: usize,
    pub width: usize,
}

impl Binned<'_> {
    pub fn rows(&self) -> usize {
        self.bins.len() / self.stride
    }

    pub fn row(&self, row: u32) -> &[u8] {
        &self.bins[row as usize * self.stride..][..self.stride]
    }
}
