//! The two residual towers of NCRL (Zou et al., 2023).

use std::sync::Arc;

use qoscast_core::Side;

use super::{field_model, tower};
use crate::autodiff::Matrix;
use crate::fields::Fields;
use crate::fitted::{Batch, Head, Network};
use crate::layers::Mlp;
use crate::pass::Pass;
use crate::settings::settings;

settings! {
    /// The settings of `ncrl`.
    Ncrl {
        epochs: 20, rate: 0.002, hidden: 128;
        [embedding_rate: 0.004, attributes: NoAddresses]
        /// Residual units in each tower.
        layers: usize = 2 => 0..=16,
    }
}

field_model!(Ncrl, "ncrl", "A residual tower over each side's id and location, under a perceptron", 3e-2);

struct Towers {
    /// For each side, the width of its vectors and its residual units.
    sides: [(usize, Vec<Mlp>); 2],
    top: Mlp,
}

impl Ncrl {
    fn network(&self, fields: &Arc<Fields>) -> Network {
        Network::new(|plan| Towers {
            sides: Side::BOTH.map(|side| {
                let width = fields.of_side(side) * self.width;
                (width, (0..self.layers).map(|_| Mlp::new(plan, width, &[self.hidden / 2], width)).collect())
            }),
            top: tower(plan, fields.count() * self.width, self.hidden),
        })
    }
}

impl Head for Towers {
    fn score(&self, pass: &mut Pass, batch: &Batch) -> Matrix {
        let features = self.sides.iter().zip([0, self.sides[0].0]).map(|((width, units), start)| {
            let input = batch.vectors.columns(start, *width);
            units.iter().fold(input, |x, unit| x.clone() + unit.apply(pass, x))
        });
        let both = Matrix::side_by_side(features);
        self.top.apply(pass, both)
    }
}
