//! Our readings of GraphMF (Li, Xu and Liang, 2020) and QoSGNN (Liu et al., 2024). Both convolve
//! over the attribute graphs, and see each entity's embedding and its vector after every hop.

use std::sync::Arc;

use qoscast_core::{Estimator, Reader, Result, Run, Shape, Training};

use super::{baseline, tower};
use crate::autodiff::Matrix;
use crate::fields::{Fields, VectorTable};
use crate::fitted::{Batch, Fitted, Head, Network};
use crate::graph::{GraphEncoder, GraphSettings, Readout, most_entities};
use crate::layers::{Linear, Mlp};
use crate::pass::Pass;
use crate::settings::settings;
use crate::train::{Trainer, fit_by_training};

/// Adds the settings of the convolution to those given, and implements `Estimator`.
macro_rules! graph_model {
    ($(#[$doc:meta])* $model:ident { $($settings:tt)* }) => {
        settings! {
            $(#[$doc])*
            $model {
                $($settings)*
                /// Hops of convolution.
                order: usize = 2 => 0..=8,
                dropout: f32 = 0.1 => 0.0..=0.9,
            }
        }

        impl $model {
            /// The length of all of an entity's vectors.
            fn length(&self) -> usize {
                (self.order + 1) * self.width
            }

            fn train(&self, earlier: Option<Fitted>, data: &Training, run: &Run) -> Result<Fitted> {
                let Self { attributes, width, order, dropout, .. } = *self;
                let graph = GraphSettings {
                    attributes,
                    width,
                    order,
                    dropout,
                    readout: Readout::SideBySide,
                    hop: &|plan| Box::new(Linear::new(plan, width, width)),
                };
                let mut trainer = Trainer::new(self.network());
                let mut encoder = GraphEncoder::new(&mut trainer.plan, &graph, data, run);
                trainer.fit(&mut encoder, self.common(), earlier, data, run)
            }
        }

        impl Estimator for $model {
            fit_by_training!();

            fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
                self.common().check_size(shape, rows, self.length(), most_entities)
            }

            fn load(&self, saved: &Reader, shape: Shape) -> Result<Fitted> {
                let table = VectorTable::load(saved, Arc::new(Fields::ids(shape)), self.length())?;
                Fitted::load(saved, table, self.network())
            }
        }
    };
}

graph_model! {
    /// The settings of `graphmf`.
    Graphmf {
        epochs: 30, rate: 0.002;
        [embedding_rate: 0.001, attributes: NoAddresses]
    }
}

baseline!(Graphmf, "graphmf", "Matrix factorisation of graph-convolved embeddings", embedding_rate: 5e-3, width: 8);

graph_model! {
    /// The settings of `qosgnn`.
    Qosgnn {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
    }
}

baseline!(Qosgnn, "qosgnn", "Graph convolution, attention between the two sides and a perceptron", embedding_rate: 5e-3, width: 8, hidden: 32);

fn sides(batch: &Batch) -> [Matrix; 2] {
    let length = batch.vectors.dims()[1] / 2;
    [0, length].map(|start| batch.vectors.columns(start, length))
}

struct Factorisation {
    /// The user's bias plus the service's.
    biases: Linear,
}

impl Graphmf {
    fn network(&self) -> Network {
        Network::new(|plan| Factorisation { biases: Linear::new(plan, 2 * self.length(), 1) })
    }
}

impl Head for Factorisation {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let [user, service] = sides(batch);
        (user * service).row_sums() + self.biases.apply(pass, batch.vectors.clone())
    }
}

/// Each side chooses among the other's vectors.
struct MutualAttention {
    queries: [Linear; 2],
    deep: Mlp,
}

impl Qosgnn {
    fn network(&self) -> Network {
        Network::new(|plan| MutualAttention {
            queries: [(); 2].map(|()| Linear::new(plan, self.length(), self.width)),
            deep: tower(plan, 3 * self.width, self.hidden),
        })
    }
}

/// Scaled dot-product attention of each row's query over the vectors side by side in `values`.
fn choose(query: Matrix, values: Matrix) -> Matrix {
    let width = query.dims()[1];
    let parts =
        Vec::from_iter((0..values.dims()[1]).step_by(width).map(|start| values.columns(start, width)));
    let scores = Matrix::side_by_side(parts.iter().map(|part| (part.clone() * query.clone()).row_sums()));
    let shares = (scores * (width as f32).sqrt().recip()).softmax();
    let weighted = parts.into_iter().enumerate().map(|(index, part)| part * shares.columns(index, 1));
    weighted.reduce(|sum, part| sum + part).expect("there is always the embedding")
}

impl Head for MutualAttention {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let sides = sides(batch);
        let [user, service] = [0, 1]
            .map(|side| choose(self.queries[side].apply(pass, sides[1 - side].clone()), sides[side].clone()));
        self.deep.apply(pass, Matrix::side_by_side([user.clone() * service.clone(), user, service]))
    }
}

#[cfg(test)]
mod tests {
    use crate::autodiff::matrix;
    use crate::testing::assert_close;

    #[test]
    fn attention_weighs_vectors_by_their_match_with_the_query() {
        // The scores are 0 and ln 3, so the weights are 1/4 and 3/4.
        let query = matrix(vec![0.0, 3f32.ln() * 2f32.sqrt()], 2);
        let chosen = super::choose(query, matrix(vec![8.0, 0.0, 4.0, 1.0], 4));
        assert_close(chosen.values(), &[5.0, 0.75], 1e-5);
    }
}
