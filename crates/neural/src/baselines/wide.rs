//! A linear model beside a perceptron: Wide & Deep (Cheng et al., 2016) and DeepFM (Guo et al., 2017).

use std::sync::Arc;

use qoscast_core::Side;
use qoscast_core::stats::mix;

use super::{field_model, tower};
use crate::autodiff::Matrix;
use crate::fields::Fields;
use crate::fitted::{Batch, Head, Network};
use crate::layers::Mlp;
use crate::pass::Pass;
use crate::settings::settings;
use crate::weights::{Id, Start};

/// Crossed features are hashed into this many weights for each plain one, up to the limit.
const CROSSES_PER_ROW: usize = 8;
const MOST_CROSSES: usize = 1 << 22;

settings! {
    /// The settings of `wdl`.
    Wdl {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.0005, attributes: NoAddresses]
    }
}

field_model!(Wdl, "wdl", "Wide & Deep: a linear model of crossed attributes beside a perceptron");

settings! {
    /// The settings of `deepfm`.
    Deepfm {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.0005, attributes: NoAddresses]
    }
}

field_model!(Deepfm, "deepfm", "A factorisation machine beside a perceptron, on shared embeddings");

impl Wdl {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        let crosses = MOST_CROSSES.min(CROSSES_PER_ROW * fields.size);
        WideAndDeep::network(fields, self.width, self.hidden, Pairs::Crossed(crosses))
    }
}

impl Deepfm {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        WideAndDeep::network(fields, self.width, self.hidden, Pairs::Factorised)
    }
}

/// How the wide part treats pairs of fields.
#[derive(Clone, Copy)]
enum Pairs {
    /// One of so many weights for each pair of a user's attribute and a service's.
    Crossed(usize),
    /// The inner product of the two embeddings.
    Factorised,
}

struct WideAndDeep {
    fields: Arc<Fields>,
    pairs: Pairs,
    /// One weight per row of the fields, then those of the crosses.
    wide: Id,
    deep: Mlp,
}

impl WideAndDeep {
    fn network(fields: &Arc<Fields>, width: usize, hidden: usize, pairs: Pairs) -> Network {
        let crosses = match pairs {
            Pairs::Crossed(crosses) => crosses,
            Pairs::Factorised => 0,
        };
        Network::new(|plan| Self {
            fields: fields.clone(),
            pairs,
            wide: plan.add(fields.size + crosses, 1, Start::Constant(0.0)),
            deep: tower(plan, fields.count() * width, hidden),
        })
    }

    fn wide_rows(&self, batch: &Batch) -> Vec<u32> {
        let plain = self.fields.rows(batch.cells);
        let Pairs::Crossed(crosses) = self.pairs else { return plain };
        let mut rows = Vec::new();
        for own in plain.chunks_exact(self.fields.count()) {
            rows.extend(own);
            let (user, service) = own.split_at(self.fields.of_side(Side::User));
            for &a in &user[1..] {
                let hashes = service[1..].iter().map(|&b| mix(u64::from(a) << 32 | u64::from(b)));
                rows.extend(hashes.map(|hash| (self.fields.size as u64 + hash % crosses as u64) as u32));
            }
        }
        rows
    }
}

/// The sum of the inner products of all pairs of fields.
fn pairwise(vectors: Matrix, width: usize) -> Matrix {
    (vectors.sum_of_fields(width).square().row_sums() - vectors.square().row_sums()) * 0.5
}

impl Head for WideAndDeep {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let (rows, vectors) = (self.wide_rows(batch), batch.vectors.clone());
        let per_cell = rows.len() / batch.cells.len();
        let score = pass.rows(self.wide, rows, per_cell).row_sums() + self.deep.apply(pass, vectors.clone());
        match self.pairs {
            Pairs::Crossed(_) => score,
            Pairs::Factorised => score + pairwise(vectors, batch.vectors.dims()[1] / self.fields.count()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::autodiff::matrix;

    #[test]
    fn the_factorisation_machine_counts_each_pair_once() {
        // (1, 2)·(3, 4) + (1, 2)·(5, 6) + (3, 4)·(5, 6)
        let sum = super::pairwise(matrix(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 6), 2);
        assert_eq!(sum.values(), [11.0 + 17.0 + 39.0]);
    }
}
