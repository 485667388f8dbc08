//! Neural collaborative filtering (He et al., 2017) and its location-aware form (Zhang et al., 2019).

use std::sync::Arc;

use qoscast_core::Side;

use super::{field_model, tower};
use crate::autodiff::Matrix;
use crate::fields::{EMBEDDING_START, Fields};
use crate::fitted::{Batch, Head, Network};
use crate::layers::{Linear, Mlp};
use crate::pass::Pass;
use crate::settings::settings;
use crate::weights::{Id, Start};

settings! {
    /// The settings of `ncf`.
    Ncf {
        epochs: 30, rate: 0.002, hidden: 128;
        [embedding_rate: 0.008, attributes: None]
    }
}

field_model!(Ncf, "ncf", "Neural collaborative filtering: matrix factorisation beside a perceptron");

struct NeuralFactorisation {
    fields: Arc<Fields>,
    /// The factorisation's own embeddings.
    factors: Id,
    of_product: Linear,
    deep: Mlp,
}

impl Ncf {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        Network::new(|plan| NeuralFactorisation {
            fields: fields.clone(),
            factors: plan.add(fields.size, self.width, EMBEDDING_START),
            of_product: Linear::new(plan, self.width, 1),
            deep: tower(plan, fields.count() * self.width, self.hidden),
        })
    }
}

impl Head for NeuralFactorisation {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let factors = pass.rows(self.factors, self.fields.rows(batch.cells), self.fields.count());
        let [user, service] = sums_by_side(&self.fields, factors, 0);
        self.of_product.apply(pass, user * service) + self.deep.apply(pass, batch.vectors.clone())
    }
}

/// The sum of each side's vectors, less the first `skipped`.
fn sums_by_side(fields: &Fields, vectors: Matrix, skipped: usize) -> [Matrix; 2] {
    let width = vectors.dims()[1] / fields.count();
    [(Side::User, 0), (Side::Service, fields.of_side(Side::User))].map(|(side, first)| {
        let count = fields.of_side(side) - skipped;
        vectors.columns((first + skipped) * width, count * width).sum_of_fields(width)
    })
}

settings! {
    /// The settings of `ldcf`.
    Ldcf {
        epochs: 30, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
    }
}

field_model!(Ldcf, "ldcf", "Location-aware deep collaborative filtering");

struct LocationAware {
    fields: Arc<Fields>,
    deep: Mlp,
    /// The weight of the two locations' similarity, where both sides have attributes.
    corrector: Option<Id>,
}

impl Ldcf {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        let located = Side::BOTH.into_iter().all(|side| fields.of_side(side) > 1);
        Network::new(|plan| LocationAware {
            fields: fields.clone(),
            deep: tower(plan, fields.count() * self.width, self.hidden),
            corrector: located.then(|| plan.add(1, 1, Start::Constant(0.0))),
        })
    }
}

fn cosine([a, b]: [Matrix; 2]) -> Matrix {
    let squares = a.clone().square().row_sums() * b.clone().square().row_sums();
    (a * b).row_sums() / (squares + 1e-8).sqrt()
}

impl Head for LocationAware {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let deep = self.deep.apply(pass, batch.vectors.clone());
        match self.corrector {
            Some(weight) => {
                deep + cosine(sums_by_side(&self.fields, batch.vectors.clone(), 1)) * pass.weight(weight)
            }
            None => deep,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::autodiff::matrix;
    use crate::testing::assert_close;

    #[test]
    fn the_corrector_is_a_cosine() {
        let cosines =
            super::cosine([matrix(vec![3.0, 4.0, 0.0, 0.0], 2), matrix(vec![0.0, 2.0, 1.0, 1.0], 2)]);
        assert_close(cosines.values(), &[0.8, 0.0], 1e-6);
    }
}
