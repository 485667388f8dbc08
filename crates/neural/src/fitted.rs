//! The one form in which every neural model predicts and is saved.

use std::sync::Arc;

use qoscast_core::{Cell, Predictor, Reader, Result, Writer};

use crate::autodiff::Matrix;
use crate::pass::Pass;
use crate::target::{Scale, Target};
use crate::weights::{Plan, Weights};

/// Small enough to stay in the cache.
const CELLS_AT_ONCE: usize = 64;

/// Some pairs, as a head sees them.
pub struct Batch<'a> {
    pub cells: &'a [Cell],
    /// One row per cell: the user's vectors, then the service's.
    pub vectors: Matrix,
}

/// Turns the vectors of a pair into a score.
pub trait Head: Send + Sync {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix;

    /// The loss of each row.
    fn losses(&self, pass: &mut Pass, batch: &Batch, target: &Target) -> Matrix {
        target.losses(self.score(pass, batch))
    }
}

/// A head with the plan of its parameters.
pub struct Network {
    pub plan: Plan,
    pub head: Arc<dyn Head>,
}

impl Network {
    pub fn new<H: Head + 'static>(head: impl FnOnce(&mut Plan) -> H) -> Self {
        let mut plan = Plan::default();
        Self { head: Arc::new(head(&mut plan)), plan }
    }
}

/// Where a fitted model finds the vectors of pairs.
pub trait Vectors: Send + Sync {
    /// One row per cell.
    fn of(&self, cells: &[Cell]) -> Matrix;

    fn save(&self, out: &mut Writer);
}

/// A fitted neural model: ready vectors and a head. Graphs, and whatever else only training needs,
/// are gone.
pub struct Fitted {
    pub(crate) vectors: Arc<dyn Vectors>,
    pub(crate) head: Arc<dyn Head>,
    pub(crate) weights: Weights,
    pub(crate) scale: Scale,
    /// All parameters of training, kept only until it goes on with the held-out rows.
    pub(crate) unfinished: Option<Weights>,
}

impl Fitted {
    pub(crate) fn load(saved: &Reader, vectors: Arc<dyn Vectors>, network: Network) -> Result<Self> {
        let weights = network.plan.load(&saved.scope("head"))?;
        Ok(Self { vectors, head: network.head, weights, scale: saved.get_json("scale")?, unfinished: None })
    }
}

impl Predictor for Fitted {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        for (cells, out) in cells.chunks(CELLS_AT_ONCE).zip(out.chunks_mut(CELLS_AT_ONCE)) {
            let batch = Batch { cells, vectors: self.vectors.of(cells) };
            let score = self.head.score(&mut Pass::fixed(&self.weights), &batch);
            for (out, &score) in out.iter_mut().zip(score.values()) {
                *out = self.scale.value(score);
            }
        }
    }

    fn save(&self, out: &mut Writer) {
        self.vectors.save(out);
        self.weights.save(&mut out.scope("head"));
        out.put_json("scale", &self.scale);
    }
}
