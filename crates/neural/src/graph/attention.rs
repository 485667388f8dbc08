//! One hop of multi-head graph attention (Veličković et al., 2018).

use std::sync::Arc;

use qoscast_numeric::vectorised;

use super::{Hop, Neighbourhood};
use crate::array::Array;
use crate::autodiff::{Matrix, matrix};
use crate::layers::Linear;
use crate::pass::Pass;
use crate::weights::{Id, Plan, Start};

const LEAK: f32 = 0.2;

/// Each head owns an equal share of the projection's columns.
///
/// No neighbour is ever projected. A score `a · (W h)` is computed as `(Wᵀa) · h`, and the sum
/// `Σ α (W h)` as `W (Σ α h)`.
pub struct Attention {
    projection: Id,
    /// Two rows: the halves of `a` for the attending node and for its neighbour.
    scorer: Id,
    heads: usize,
    /// Picks each head's columns, in one row per head and half of `a`.
    scorer_mask: Matrix,
    /// The same in `width` rows per head.
    projection_mask: Matrix,
}

impl Attention {
    pub fn new(plan: &mut Plan, width: usize, heads: usize) -> Self {
        let mask = |owners: Vec<usize>| {
            let owns = |head| (0..width).map(move |column| f32::from(column * heads / width == head));
            matrix(owners.into_iter().flat_map(owns).collect(), width)
        };
        Self {
            projection: plan.add(width, width, Start::Within((3.0 / width as f32).sqrt())),
            scorer: plan.add(2, width, Start::fan_in(width / heads)),
            heads,
            scorer_mask: mask((0..2 * heads).map(|row| row / 2).collect()),
            projection_mask: mask((0..heads * width).map(|row| row / width).collect()),
        }
    }
}

impl Hop for Attention {
    fn apply(&self, pass: &mut Pass, vectors: Matrix, graph: &Arc<Neighbourhood>, targets: usize) -> Matrix {
        let projection = pass.weight(self.projection);
        let scorers = pass.weight(self.scorer).repeated(self.heads) * self.scorer_mask.clone();
        let scorers = scorers.matmul(projection.clone().transpose());
        let averages = attend(vectors, scorers, graph, targets);
        averages.matmul(projection.repeated(self.heads) * self.projection_mask.clone())
    }
}

/// Graph convolution: a dense layer on the plain mean of the neighbours.
impl Hop for Linear {
    fn apply(&self, pass: &mut Pass, vectors: Matrix, graph: &Arc<Neighbourhood>, targets: usize) -> Matrix {
        let width = vectors.dims()[1];
        self.apply(pass, attend(vectors, matrix(vec![0.0; 2 * width], width), graph, targets))
    }
}

/// For each of the first `targets` nodes and each head, the attention-weighted mean of the
/// neighbours' vectors. `scorers` has two rows per head, for a node and for its neighbour.
fn attend(vectors: Matrix, scorers: Matrix, graph: &Arc<Neighbourhood>, targets: usize) -> Matrix {
    let ((vectors, vector_slot), (scorers, scorer_slot)) = (vectors.into_parts(), scorers.into_parts());
    let mut attended = Attended { vectors, scorers, graph: graph.clone(), targets, weights: Vec::new() };
    let means = forward(&mut attended);
    Matrix::operation([vector_slot, scorer_slot], means.clone(), move |gradient, inputs| {
        inputs
            .iter()
            .zip(backward(&attended, &means, &gradient))
            .for_each(|(input, part)| input.add(|| part));
    })
}

/// What the backward pass needs of the forward one.
struct Attended {
    vectors: Array,
    scorers: Array,
    graph: Arc<Neighbourhood>,
    targets: usize,
    /// By head, then edge. The sign is that of the score before the leaky ReLU.
    weights: Vec<f32>,
}

#[inline(always)]
fn row(values: &[f32], index: usize, width: usize) -> &[f32] {
    &values[index * width..][..width]
}

#[inline(always)]
fn row_mut(values: &mut [f32], index: usize, width: usize) -> &mut [f32] {
    &mut values[index * width..][..width]
}

fn forward(attended: &mut Attended) -> Array {
    vectorised!(|lanes| {
        let (vectors, scorers, width) =
            (attended.vectors.values(), attended.scorers.values(), attended.vectors.columns());
        let (heads, lists) = (scorers.len() / width / 2, &attended.graph.lists);
        let edges = lists.starts[attended.targets];
        let mut out = vec![0.0; attended.targets * heads * width];
        let mut as_neighbour = vec![0.0; vectors.len() / width];
        attended.weights = vec![0.0; heads * edges];
        for (head, weights) in attended.weights.chunks_exact_mut(edges).enumerate() {
            for (score, vector) in as_neighbour.iter_mut().zip(vectors.chunks_exact(width)) {
                *score = lanes.dot(vector, row(scorers, 2 * head + 1, width));
            }
            for target in 0..attended.targets {
                let own = lanes.dot(row(vectors, target, width), row(scorers, 2 * head, width));
                let (weights, neighbours) =
                    (&mut weights[lists.edges(target)], &lists.neighbours[lists.edges(target)]);
                let mut highest = f32::MIN;
                for (weight, &neighbour) in weights.iter_mut().zip(neighbours) {
                    let score = own + as_neighbour[neighbour as usize];
                    *weight = score.max(LEAK * score);
                    highest = highest.max(*weight);
                }
                let mut total = 0.0;
                for weight in weights.iter_mut() {
                    // The bound keeps the weights clear of slow subnormal numbers.
                    *weight = (*weight - highest).max(-30.0).exp().copysign(*weight);
                    total += weight.abs();
                }
                let mean = row_mut(&mut out, target * heads + head, width);
                for (weight, &neighbour) in weights.iter_mut().zip(neighbours) {
                    *weight /= total;
                    lanes.add_scaled(mean, weight.abs(), row(vectors, neighbour as usize, width));
                }
            }
        }
        Array::new(out, heads * width)
    })
}

fn backward(attended: &Attended, means: &Array, gradient: &Array) -> [Array; 2] {
    vectorised!(|lanes| {
        let (vectors, scorers, width) =
            (attended.vectors.values(), attended.scorers.values(), attended.vectors.columns());
        let (means, gradient, lists) = (means.values(), gradient.values(), &attended.graph.lists);
        let heads = scorers.len() / width / 2;
        let (mut of_vectors, mut of_scorers) = (vec![0.0; vectors.len()], vec![0.0; scorers.len()]);
        for (head, weights) in attended.weights.chunks_exact(lists.starts[attended.targets]).enumerate() {
            let (mut as_target, mut as_neighbour) =
                (vec![0.0; attended.targets], vec![0.0; vectors.len() / width]);
            for (target, of_own_score) in as_target.iter_mut().enumerate() {
                let gradient = row(gradient, target * heads + head, width);
                let expected = lanes.dot(gradient, row(means, target * heads + head, width));
                for (&weight, &neighbour) in
                    weights[lists.edges(target)].iter().zip(&lists.neighbours[lists.edges(target)])
                {
                    let neighbour = neighbour as usize;
                    let slope = weight.max(-LEAK * weight);
                    let of_score = slope * (lanes.dot(gradient, row(vectors, neighbour, width)) - expected);
                    *of_own_score += of_score;
                    as_neighbour[neighbour] += of_score;
                    lanes.add_scaled(row_mut(&mut of_vectors, neighbour, width), weight.abs(), gradient);
                }
            }
            for (scorer, of_scores) in [(2 * head, as_target), (2 * head + 1, as_neighbour)] {
                for (node, of_score) in of_scores.into_iter().enumerate() {
                    lanes.add_scaled(
                        row_mut(&mut of_vectors, node, width),
                        of_score,
                        row(scorers, scorer, width),
                    );
                    lanes.add_scaled(
                        row_mut(&mut of_scorers, scorer, width),
                        of_score,
                        row(vectors, node, width),
                    );
                }
            }
        }
        [Array::new(of_vectors, width), Array::new(of_scorers, width)]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Graph;
    use crate::testing::{assert_close, assert_same_function, random};
    use crate::weights::Weights;

    #[test]
    fn attention_weights_are_the_softmax_of_leaky_scores() {
        // With one-hot vectors the mean is the list of weights. The scores of node 0 are
        // 1 + (0, 1, -6), and after the leaky ReLU (1, 2, -1).
        let graph = Arc::new(Graph::from_links(3, &[[0, 1], [0, 2]]).around(vec![0], 1));
        let one_hot = matrix(vec![1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0], 3);
        let weights = attend(one_hot, matrix(vec![1.0, 9.0, 9.0, 0.0, 1.0, -6.0], 3), &graph, 1);
        assert_close(weights.values(), &[0.259_496, 0.705_385, 0.035_119], 1e-5);
    }

    const LINKS: [[u32; 2]; 4] = [[0, 3], [1, 3], [2, 3], [0, 2]];

    /// Attention on the whole matrix of pairs, with those that are not neighbours masked out.
    fn dense(scores_of_own: Matrix, scores_of_neighbour: Matrix, vectors: Matrix) -> Matrix {
        let linked = |a, b| a == b || LINKS.contains(&[a, b]) || LINKS.contains(&[b, a]);
        let mask = (0..16).map(|pair| if linked(pair / 4, pair % 4) { 0.0 } else { -1e4 });
        let scores =
            (matrix(vec![0.0; 16], 4) + scores_of_own + scores_of_neighbour.transpose()).leaky_relu(LEAK);
        (scores + matrix(mask.collect(), 4)).softmax().matmul(vectors)
    }

    fn whole_graph() -> Arc<Neighbourhood> {
        Arc::new(Graph::from_links(4, &LINKS).around(vec![0, 1, 2, 3], 1))
    }

    #[test]
    fn sparse_attention_and_its_gradients_match_the_dense_form() {
        let inputs = [random(1, 4, 18), random(2, 4, 18)];
        assert_same_function(&inputs, &|x| attend(x[0].clone(), x[1].clone(), &whole_graph(), 3), &|x| {
            let scores = |scorer| x[0].clone().matmul(x[1].rows([scorer]).transpose());
            let heads = (0..2).map(|head| dense(scores(2 * head), scores(2 * head + 1), x[0].clone()));
            Matrix::side_by_side(heads).rows(0..3)
        });
    }

    #[test]
    fn a_hop_equals_projecting_every_node_first() {
        let hop = Attention::new(&mut Plan::default(), 6, 2);
        let (vectors, weights) =
            (Matrix::constant(random(1, 4, 6)), Weights(vec![random(2, 6, 6), random(3, 2, 6)]));
        let heads = (0..2).map(|head| {
            let [projection, scorer] =
                [0, 1].map(|id| Matrix::constant(weights[Id(id)].clone()).columns(3 * head, 3));
            let projected = vectors.clone().matmul(projection);
            let scores = |half| projected.clone().matmul(scorer.rows([half]).transpose());
            dense(scores(0), scores(1), projected.clone())
        });
        let expected = Matrix::side_by_side(heads);
        let found = hop.apply(&mut Pass::fixed(&weights), vectors, &whole_graph(), 4);
        assert_close(found.values(), expected.values(), 1e-5);
    }
}
