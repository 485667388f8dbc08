//! Whether a model is really worse than the best.

use qoscast_core::stats::mean_and_deviation;
use statrs::distribution::{ContinuousCDF, StudentsT};

pub const ALPHA: f64 = 0.05;

/// The two-sided p-value of a paired t-test; `None` with fewer than two pairs.
pub fn paired(differences: &[f64]) -> Option<f64> {
    let count = differences.len() as f64;
    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    Some(match mean_and_deviation(differences.iter().copied()) {
        (0.0, _) => 1.0,
        (_, 0.0) => 0.0,
        (mean, deviation) => 2.0 * student.sf(mean.abs() / deviation * count.sqrt()),
    })
}

/// Holm's correction of one family of p-values.
pub fn holm(mut family: Vec<&mut f64>) {
    family.sort_by(|a, b| a.total_cmp(b));
    let (count, mut floor) = (family.len(), 0.0_f64);
    for (rank, p) in family.into_iter().enumerate() {
        floor = floor.max(*p * (count - rank) as f64).min(1.0);
        *p = floor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_t_test_matches_the_closed_form_for_three_pairs() {
        let t = 2.0 * 3_f64.sqrt();
        assert!((paired(&[1.0, 2.0, 3.0]).unwrap() - (1.0 - t / (2.0 + t * t).sqrt())).abs() < 1e-9);
        assert_eq!((paired(&[1.0]), paired(&[0.0, 0.0])), (None, Some(1.0)));
    }

    #[test]
    fn holm_scales_by_rank_and_keeps_the_order() {
        let mut values = [0.25, 0.01, 0.3125, 0.875];
        holm(values.iter_mut().collect());
        assert_eq!(values, [0.75, 0.04, 0.75, 0.875]);
    }
}
