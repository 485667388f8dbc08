//! The linear algebra of the process: its posterior, and variances by the marginal likelihood.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, Mat};

use super::kernel::Variances;

/// The noise is Student's t, so that a wrong measurement is discounted.
const DEGREES_OF_FREEDOM: f64 = 4.0;
/// Keeps the covariance well conditioned.
const LEAST_NOISE: f64 = 1e-5;
/// Where the logarithms of the variances start.
const START: Start = Start { additive: -5.0, joint: -3.5, own: -5.0, noise: -4.0 };

const OWN_PRIOR_PRECISION: f64 = 0.2;

struct Start {
    additive: f64,
    joint: f64,
    own: f64,
    noise: f64,
}

/// A measured pair, in no direction.
pub(super) struct Point {
    pub hosts: [usize; 2],
    /// Its standardised logarithm.
    pub value: f64,
    /// The variance of that, from the disagreement of its two directions.
    pub variance: f64,
    pub trend_terms: Vec<f64>,
    /// What its noise is divided by. It falls for an outlier.
    pub precision: f64,
}

pub(super) struct Regression {
    pub hosts: usize,
    /// [host][host][way to compare].
    similarities: Vec<f32>,
    pub variances: Variances,
}

pub(super) struct Posterior {
    /// Of the points' covariance.
    inverse: Mat<f64>,
    /// That times their values.
    pub weights: Col<f64>,
    /// Of each two hosts.
    joint: Mat<f64>,
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Regression {
    pub fn new(hosts: usize, similarities: Vec<f32>) -> Self {
        let ways = similarities.len() / (hosts * hosts);
        let variances = Variances {
            additive: vec![START.additive.exp(); ways],
            joint: vec![START.joint.exp(); ways],
            own: vec![START.own.exp(); hosts],
            noise: START.noise.exp(),
        };
        Self { hosts, similarities, variances }
    }

    fn between(&self, a: usize, b: usize) -> impl Iterator<Item = f32> {
        let ways = self.variances.joint.len();
        self.similarities[(a * self.hosts + b) * ways..][..ways].iter().copied()
    }

    fn noise(&self, point: &Point) -> f64 {
        (self.variances.noise + LEAST_NOISE) / point.precision + point.variance
    }

    /// `None` if rounding has left the covariance singular.
    pub fn posterior(&self, points: &[Point]) -> Option<Posterior> {
        let [mut additive, mut joint] = [(); 2].map(|()| Mat::zeros(self.hosts, self.hosts));
        for a in 0..self.hosts {
            for b in 0..self.hosts {
                (additive[(b, a)], joint[(b, a)]) = self.variances.weigh(self.between(a, b));
            }
            joint[(a, a)] += self.variances.own[a];
        }
        let mut covariance = Mat::zeros(points.len(), points.len());
        for (column, point) in points.iter().enumerate() {
            let [(add_a, joint_a), (add_b, joint_b)] =
                point.hosts.map(|host| (additive.col_as_slice(host), joint.col_as_slice(host)));
            let below = &mut covariance.col_as_slice_mut(column)[column..];
            for (entry, Point { hosts: [c, d], trend_terms, .. }) in below.iter_mut().zip(&points[column..]) {
                *entry = (add_a[*c] + add_a[*d] + add_b[*c] + add_b[*d])
                    + (joint_a[*c] * joint_b[*d] + joint_a[*d] * joint_b[*c])
                    + dot(&point.trend_terms, trend_terms);
            }
            below[0] += self.noise(point);
        }
        let inverse = covariance.llt(faer::Side::Lower).ok()?.inverse();
        let weights = &inverse * Col::from_fn(points.len(), |index| points[index].value);
        Some(Posterior { inverse, weights, joint })
    }

    /// The points' next precisions, by expectation-maximisation for the Student's t noise.
    pub fn precisions(&self, points: &[Point], Posterior { inverse, weights, .. }: &Posterior) -> Vec<f64> {
        let next = |(index, point): (usize, &Point)| {
            let noise = self.noise(point);
            let square = noise + noise * noise * (weights[index].powi(2) - inverse[(index, index)]);
            (DEGREES_OF_FREEDOM + 1.0) / (DEGREES_OF_FREEDOM + square.max(0.0) / (noise * point.precision))
        };
        points.iter().enumerate().map(next).collect()
    }

    /// Of the negative logarithm of the marginal likelihood, by each variance.
    fn gradient(&self, points: &[Point], posterior: &Posterior) -> Variances {
        let Posterior { inverse, weights, joint } = posterior;
        let mut gradient = self.variances.clone();
        gradient.values_mut().for_each(|value| *value = 0.0);
        let [mut by_additive, mut by_joint] = [(); 2].map(|()| Mat::<f64>::zeros(self.hosts, self.hosts));
        for (column, point) in points.iter().enumerate() {
            let by_entry = |row: usize| 0.5 * (inverse[(row, column)] - weights[row] * weights[column]);
            for [own, other] in [point.hosts, [point.hosts[1], point.hosts[0]]] {
                let (by_additive, by_joint) =
                    (by_additive.col_as_slice_mut(own), by_joint.col_as_slice_mut(own));
                let joint = joint.col_as_slice(other);
                for (row, &Point { hosts: [c, d], .. }) in points.iter().enumerate() {
                    let by_entry = by_entry(row);
                    by_additive[c] += by_entry;
                    by_additive[d] += by_entry;
                    by_joint[c] += by_entry * joint[d];
                    by_joint[d] += by_entry * joint[c];
                }
            }
            gradient.noise += by_entry(column) / point.precision;
        }
        for a in 0..self.hosts {
            for b in 0..self.hosts {
                for (way, alike) in self.between(a, b).map(f64::from).enumerate() {
                    gradient.additive[way] += alike * by_additive[(b, a)];
                    gradient.joint[way] += alike * by_joint[(b, a)];
                }
            }
            gradient.own[a] = by_joint[(a, a)];
        }
        gradient
    }

    /// One step of resilient backpropagation on the variances' logarithms, which needs few steps and no
    /// rate. `moves` has each variance's last step.
    pub fn improve(&mut self, points: &[Point], posterior: &Posterior, moves: &mut Vec<f64>) {
        let mut gradient = self.gradient(points, posterior);
        // A host's own variance rests on few pairs, so it has a log-normal prior.
        for (gradient, own) in gradient.own.iter_mut().zip(&self.variances.own) {
            *gradient += OWN_PRIOR_PRECISION * (own.ln() - START.own) / own;
        }
        moves.resize(gradient.values().count(), 0.0);
        for ((variance, gradient), last) in self.variances.values_mut().zip(gradient.values()).zip(moves) {
            let size = match *last * gradient {
                0.0 => 0.5,
                ..0.0 => (1.2 * last.abs()).min(0.7),
                _ => 0.5 * last.abs(),
            };
            *last = -size.copysign(gradient);
            *variance *= last.exp();
        }
    }
}

impl Posterior {
    /// What the other points predict for those at `indices`.
    pub fn leave_out(&self, points: &[Point], indices: &[usize]) -> Option<Vec<f64>> {
        let block = Mat::from_fn(indices.len(), indices.len(), |i, j| self.inverse[(indices[i], indices[j])]);
        let weights = Col::from_fn(indices.len(), |i| self.weights[indices[i]]);
        let residuals = block.llt(faer::Side::Lower).ok()?.inverse() * weights;
        Some(indices.iter().zip(residuals.iter()).map(|(&i, residual)| points[i].value - residual).collect())
    }
}

#[cfg(test)]
mod tests {
    use qoscast_core::stats::mix;

    use super::*;

    const HOSTS: usize = 6;

    fn case() -> (Regression, Vec<Point>) {
        let compare = |a: usize, b: usize| [(-(a.abs_diff(b) as f32)).exp(), f32::from(a % 2 == b % 2)];
        let similarities = (0..HOSTS * HOSTS).flat_map(|i| compare(i / HOSTS, i % HOSTS)).collect();
        let draw = |seed: usize| (mix(seed as u64) % 1000) as f64 / 1000.0;
        let points = (0..HOSTS * HOSTS).filter(|i| i / HOSTS <= i % HOSTS).map(|i| Point {
            hosts: [i / HOSTS, i % HOSTS],
            value: draw(i),
            variance: 0.01 * draw(i + 100),
            trend_terms: vec![1.0, draw(i + 200)],
            precision: 0.5 + draw(i + 300),
        });
        (Regression::new(HOSTS, similarities), points.collect())
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        let (regression, points) = case();
        let gradient = regression.gradient(&points, &regression.posterior(&points).unwrap());
        for (index, derived) in gradient.values().enumerate() {
            let [above, below] = [1e-7, -1e-7].map(|nudge| {
                let mut nudged = case().0;
                *nudged.variances.values_mut().nth(index).unwrap() += nudge;
                let Posterior { inverse, weights, .. } = nudged.posterior(&points).unwrap();
                let fit: f64 =
                    points.iter().zip(weights.iter()).map(|(point, weight)| point.value * weight).sum();
                let factor = inverse.llt(faer::Side::Lower).unwrap();
                0.5 * fit - (0..points.len()).map(|i| factor.L()[(i, i)].ln()).sum::<f64>()
            });
            let numeric = (above - below) / 2e-7;
            assert!((numeric - derived).abs() < 1e-4 * (1.0 + numeric.abs()), "{index}: {numeric} {derived}");
        }
    }

    #[test]
    fn points_that_are_left_out_have_no_say_in_their_answers() {
        let (regression, mut points) = case();
        let answers =
            |points: &[Point]| regression.posterior(points).unwrap().leave_out(points, &[2, 5]).unwrap();
        let before = answers(&points);
        points[2].value += 3.0;
        assert!(before.iter().zip(answers(&points)).all(|(before, after)| (before - after).abs() < 1e-9));
        points[3].value += 3.0;
        assert!((before[0] - answers(&points)[0]).abs() > 0.01);
    }
}
