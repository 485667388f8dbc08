//! The scanning interaction structure.

/// The width of the window for so many features.
pub fn window(features: usize) -> usize {
    (features / 8).max(1)
}

/// How many values [`scan`] adds for so many features.
pub fn scan_len(features: usize, window: usize, order: usize) -> usize {
    (features / 2 + 1).saturating_sub(window) * order.saturating_sub(1)
}

/// Adds the interactions of `features` to `out`.
///
/// The features are read as pairs of a user's value and a service's; an odd last one is left out.
/// Each run of `window` pairs is a matrix `A` with the user's values in one row and the service's in
/// the other. For each run in turn, the scan gives the mean entry of `A Aᵀ`, of `A Aᵀ A`, and so on
/// up to the product of `order` factors.
///
/// ```
/// let mut out = Vec::new();
/// qoscast_models::ldif::scan(&[1.0, 3.0, 2.0, 4.0], 2, 3, &mut out);
/// assert_eq!(out, [13.0, 75.0]);
/// ```
///
/// # Panics
///
/// If `window` is 0.
pub fn scan(features: &[f32], window: usize, order: usize, out: &mut Vec<f32>) {
    for run in features.as_chunks().0.windows(window) {
        let (mut uu, mut us, mut ss, mut totals) = (0.0, 0.0, 0.0, [0.0; 2]);
        for &[user, service] in run {
            (uu, us, ss) = (uu + user * user, us + user * service, ss + service * service);
            totals = [totals[0] + user, totals[1] + service];
        }
        // The column sums of a power of A Aᵀ are all that the means need.
        let mut sums = [1.0; 2];
        for factors in 2..=order {
            if factors % 2 == 0 {
                sums = [sums[0] * uu + sums[1] * us, sums[0] * us + sums[1] * ss];
                out.push((sums[0] + sums[1]) / 4.0);
            } else {
                out.push((sums[0] * totals[0] + sums[1] * totals[1]) / (2 * window) as f32);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;

    #[test]
    fn second_and_third_order_are_the_means_of_the_written_out_matrices() {
        let (u1, u2, s1, s2) = (0.2_f32, 0.9, 0.5, 0.4);
        let second = [u1 * u1 + u2 * u2, u1 * s1 + u2 * s2, u1 * s1 + u2 * s2, s1 * s1 + s2 * s2];
        let third = [
            u1 * u1 * u1 + u1 * u2 * u2 + u1 * s1 * s1 + u2 * s2 * s1,
            u1 * u1 * u2 + u2 * u2 * u2 + u1 * s1 * s2 + u2 * s2 * s2,
            u1 * u1 * s1 + u1 * u2 * s2 + s1 * s1 * s1 + s2 * s2 * s1,
            u1 * u2 * s1 + u2 * u2 * s2 + s1 * s1 * s2 + s2 * s2 * s2,
        ];
        let mut out = Vec::new();
        scan(&[u1, s1, u2, s2], 2, 3, &mut out);
        assert_eq!(out.len(), 2);
        for (found, entries) in out.iter().zip([second, third]) {
            assert!((found - entries.iter().sum::<f32>() / 4.0).abs() < 1e-6);
        }
    }

    #[test]
    fn any_order_and_window_match_the_matrix_product() {
        let features: Vec<f32> = (0..15).map(|i| (i as f32).sin().abs()).collect();
        let mut out = Vec::new();
        scan(&features, 3, 6, &mut out);
        assert_eq!(out.len(), scan_len(15, 3, 6));
        for (start, found) in out.chunks(5).enumerate() {
            let a = Mat::from_fn(2, 3, |side, i| features[2 * (start + i) + side]);
            let mut product = a.clone();
            for (factors, found) in (2..).zip(found) {
                product = product * if factors % 2 == 0 { a.transpose() } else { a.as_ref() };
                let mean = product.sum() / (2 * product.ncols()) as f32;
                assert!((found / mean - 1.0).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn eighteen_features_gain_sixteen() {
        assert_eq!((window(18), scan_len(18, 2, 3), window(40)), (2, 16, 5));
    }
}
