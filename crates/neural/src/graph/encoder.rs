//! Vectors for users and services from stacked hops over their attribute graphs.

use std::sync::Arc;

use qoscast_core::{Cell, Run, Shape, Side, Training};

use super::{Graph, Neighbourhood};
use crate::autodiff::Matrix;
use crate::fields::{Attributes, EMBEDDING_START, Fields, VectorTable};
use crate::fitted::Vectors;
use crate::pass::Pass;
use crate::train::Encoder;
use crate::weights::{Id, Plan, Weights};

/// One round of message passing.
pub trait Hop {
    /// New vectors for the first `targets` nodes.
    fn apply(&self, pass: &mut Pass, vectors: Matrix, graph: &Arc<Neighbourhood>, targets: usize) -> Matrix;
}

/// How an entity's vectors after each hop become one.
#[derive(Clone, Copy, PartialEq)]
pub enum Readout {
    /// With no hops, the embedding itself.
    Sum,
    /// After the embedding itself.
    SideBySide,
}

pub struct GraphSettings<'a> {
    pub attributes: Attributes,
    pub width: usize,
    pub order: usize,
    pub dropout: f32,
    pub readout: Readout,
    pub hop: &'a dyn Fn(&mut Plan) -> Box<dyn Hop>,
}

struct Tower {
    graph: Graph,
    table: Id,
    hops: Vec<Box<dyn Hop>>,
}

pub struct GraphEncoder {
    towers: [Tower; 2],
    shape: Shape,
    dropout: f32,
    readout: Readout,
}

impl GraphEncoder {
    pub fn new(plan: &mut Plan, settings: &GraphSettings, data: &Training, run: &Run) -> Self {
        let towers = Side::BOTH.map(|side| {
            let mut measured = vec![false; data.shape.count(side)];
            data.rows.iter().for_each(|row| measured[row.entity(side) as usize] = true);
            let graph = Graph::new(&measured, &settings.attributes.tables(data, side, run));
            Tower {
                table: plan.add(graph.nodes(), settings.width, EMBEDDING_START),
                hops: (0..settings.order).map(|_| (settings.hop)(plan)).collect(),
                graph,
            }
        });
        Self { towers, shape: data.shape, dropout: settings.dropout, readout: settings.readout }
    }

    fn vectors(&mut self, pass: &mut Pass, side: Side, entities: Vec<u32>) -> Matrix {
        let (tower, count) = (&mut self.towers[side as usize], entities.len());
        let mut near = tower.graph.around(entities, tower.hops.len());
        let mut vectors = pass.rows(tower.table, std::mem::take(&mut near.nodes), 1);
        let near = Arc::new(near);
        let mut parts = Vec::new();
        if self.readout == Readout::SideBySide || tower.hops.is_empty() {
            parts.push(vectors.rows(0..count));
        }
        for (index, (hop, &targets)) in tower.hops.iter().zip(near.within.iter().rev()).enumerate() {
            vectors = hop.apply(pass, if index > 0 { vectors.relu() } else { vectors }, &near, targets);
            parts.push(vectors.rows(0..count));
        }
        let vectors = match self.readout {
            Readout::Sum => parts.into_iter().reduce(|sum, part| sum + part).expect("there is always a part"),
            Readout::SideBySide => Matrix::side_by_side(parts),
        };
        pass.dropout(vectors, self.dropout)
    }
}

impl Encoder for GraphEncoder {
    fn encode(&mut self, pass: &mut Pass, cells: &[Cell]) -> Matrix {
        let sides = Side::BOTH
            .map(|side| self.vectors(pass, side, cells.iter().map(|cell| cell.entity(side)).collect()));
        Matrix::side_by_side(sides)
    }

    fn finish(&mut self, weights: &Weights) -> Arc<dyn Vectors> {
        let shape = self.shape;
        let sides = Side::BOTH.map(|side| {
            self.vectors(&mut Pass::fixed(weights), side, (0..shape.count(side) as u32).collect())
        });
        Arc::new(VectorTable { fields: Arc::new(Fields::ids(shape)), array: Matrix::stacked(sides).array })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Attention;
    use crate::testing::{Sample, assert_close};

    #[test]
    fn a_batch_gets_the_vectors_that_the_whole_graph_gives() {
        let (sample, run) = (Sample::new(), Run::new(1));
        let cells = [(3, 7), (0, 7), (3, 1)].map(|(user, service)| Cell { user, service, time: 0 });
        for order in 0..=3 {
            let mut plan = Plan::default();
            let hop = &|plan: &mut Plan| Box::new(Attention::new(plan, 4, 2)) as Box<dyn Hop>;
            let settings = GraphSettings {
                attributes: Attributes::All,
                width: 4,
                order,
                dropout: 0.0,
                readout: Readout::Sum,
                hop,
            };
            let mut encoder = GraphEncoder::new(&mut plan, &settings, &sample.training(), &run);
            let weights = plan.draw(&mut run.rng(0));
            let batch = encoder.encode(&mut Pass::fixed(&weights), &cells);

            assert_close(batch.values(), encoder.finish(&weights).of(&cells).values(), 1e-6);
        }
    }
}
