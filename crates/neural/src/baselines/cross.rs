//! The Deep & Cross Network (Wang et al., 2017) and its second version (Wang et al., 2021).

use std::sync::Arc;

use super::{field_model, tower};
use crate::autodiff::Matrix;
use crate::fields::Fields;
use crate::fitted::{Batch, Head, Network};
use crate::layers::{Linear, Mlp};
use crate::pass::Pass;
use crate::settings::settings;
use crate::weights::{Id, Plan, Start};

settings! {
    /// The settings of `dcn`.
    Dcn {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
        /// Cross layers.
        layers: usize = 2 => 0..=8,
    }
}

field_model!(Dcn, "dcn", "The Deep & Cross Network");

settings! {
    /// The settings of `dcn-v2`.
    DcnV2 {
        epochs: 15, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
        /// Cross layers.
        layers: usize = 2 => 0..=8,
        /// In each cross layer.
        experts: usize = 2 => 1..=16,
        /// Of an expert.
        rank: usize = 16 => 1..=1024,
    }
}

field_model!(DcnV2, "dcn-v2", "The Deep & Cross Network with mixtures of low-rank experts");

impl Dcn {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        first_version(fields.count() * self.width, self.hidden, self.layers)
    }
}

impl DcnV2 {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        let (inputs, rank) = (fields.count() * self.width, self.rank);
        DeepAndCross::network(inputs, self.hidden, self.layers, &|plan| {
            let expert =
                |_| [(inputs, rank), (rank, rank), (rank, inputs)].map(|(i, o)| Linear::new(plan, i, o));
            Cross::Mixture {
                experts: (0..self.experts).map(expert).collect(),
                gate: Linear::new(plan, inputs, self.experts),
            }
        })
    }
}

pub fn first_version(inputs: usize, hidden: usize, layers: usize) -> Network {
    DeepAndCross::network(inputs, hidden, layers, &|plan| Cross::Vector {
        weight: Linear::new(plan, inputs, 1),
        bias: plan.add(1, inputs, Start::Constant(0.0)),
    })
}

enum Cross {
    Vector { weight: Linear, bias: Id },
    Mixture { experts: Vec<[Linear; 3]>, gate: Linear },
}

impl Cross {
    /// `x` plus its interactions with the network's `input`.
    fn apply(&self, pass: &mut Pass, input: Matrix, x: Matrix) -> Matrix {
        match self {
            Self::Vector { weight, bias } => input * weight.apply(pass, x.clone()) + pass.weight(*bias) + x,
            Self::Mixture { experts, gate } => {
                let shares = gate.apply(pass, x.clone()).softmax();
                let parts = experts.iter().enumerate().map(|(index, [down, across, up])| {
                    let low = down.apply(pass, x.clone()).tanh();
                    let low = across.apply(pass, low).tanh();
                    up.apply(pass, low) * shares.columns(index, 1)
                });
                input * parts.reduce(|sum, part| sum + part).expect("there is an expert") + x
            }
        }
    }
}

struct DeepAndCross {
    crosses: Vec<Cross>,
    of_crosses: Linear,
    deep: Mlp,
}

impl DeepAndCross {
    fn network(inputs: usize, hidden: usize, layers: usize, cross: &dyn Fn(&mut Plan) -> Cross) -> Network {
        Network::new(|plan| Self {
            crosses: (0..layers).map(|_| cross(plan)).collect(),
            of_crosses: Linear::new(plan, inputs, 1),
            deep: tower(plan, inputs, hidden),
        })
    }
}

impl Head for DeepAndCross {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let input = &batch.vectors;
        let crossed = self.crosses.iter().fold(input.clone(), |x, cross| cross.apply(pass, input.clone(), x));
        self.of_crosses.apply(pass, crossed) + self.deep.apply(pass, input.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::Array;
    use crate::autodiff::matrix;
    use crate::weights::Weights;

    #[test]
    fn a_cross_layer_scales_the_input_by_a_projection_of_the_last_layer() {
        let mut plan = Plan::default();
        let cross = Cross::Vector { weight: Linear::new(&mut plan, 2, 1), bias: Id(2) };
        let weights = [(vec![1.0, 2.0], 1), (vec![0.0], 1), (vec![0.5, 0.25], 2)];
        let weights = Weights(weights.map(|(values, columns)| Array::new(values, columns)).into());
        // (2, 3) × (4 + 2 × 5) + (0.5, 0.25) + (4, 5)
        let out =
            cross.apply(&mut Pass::fixed(&weights), matrix(vec![2.0, 3.0], 2), matrix(vec![4.0, 5.0], 2));
        assert_eq!(out.values(), [32.5, 47.25]);
    }
}
