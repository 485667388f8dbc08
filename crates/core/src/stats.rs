//! Small statistics that several parts share.

/// The SplitMix64 finaliser: a bijection whose output looks random.
#[inline]
pub fn mix(mut x: u64) -> u64 {
    x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// A seeded permutation of `0..count` that takes no memory.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    count: u64,
    keys: [u64; 4],
}

impl Shuffle {
    pub fn new(count: u64, seed: u64) -> Self {
        Self { count, keys: [0, 1, 2, 3].map(|round| mix(mix(seed) ^ round)) }
    }

    /// How many slots the numbers are spread over: fewer than twice as many.
    pub fn slots(&self) -> u64 {
        self.count.next_power_of_two()
    }

    /// The number in a slot. One that is out of range stands for an empty slot.
    #[inline]
    pub fn in_slot(&self, slot: u64) -> u64 {
        let (mask, shift) = (self.slots() - 1, self.slots().trailing_zeros() / 2 + 1);
        self.keys.iter().fold(slot, |number, key| {
            let number = number.wrapping_mul(key | 1).wrapping_add(key >> 32) & mask;
            number ^ number >> shift
        })
    }

    /// The number at a place below the count.
    #[inline]
    pub fn at(&self, mut index: u64) -> u64 {
        loop {
            index = self.in_slot(index);
            if index < self.count {
                return index;
            }
        }
    }
}

/// The quantile with linear interpolation, as in NumPy; 0 of no values. Reorders `values`.
pub fn quantile(values: &mut [f32], level: f64) -> f32 {
    if values.is_empty() {
        return 0.0;
    }
    let rank = level * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f32::total_cmp);
    if rank.fract() == 0.0 {
        return low;
    }
    let high = above.iter().copied().reduce(f32::min).unwrap_or(low);
    low + (high - low) * rank.fract() as f32
}

pub fn median(values: &mut [f32]) -> f32 {
    quantile(values, 0.5)
}

/// The mean and the sample standard deviation; 0 where there are too few values.
pub fn mean_and_deviation(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let mut values = values.into_iter().peekable();
    // Sums are taken around the first value, which keeps the squares from cancelling.
    let first = values.peek().copied().unwrap_or(0.0);
    let (mut count, mut sum, mut squares) = (0.0_f64, 0.0, 0.0);
    for value in values {
        count += 1.0;
        sum += value - first;
        squares += (value - first) * (value - first);
    }
    let shift = sum / count.max(1.0);
    let variance = (squares - sum * shift).max(0.0) / (count - 1.0).max(1.0);
    (first + shift, variance.sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(median(&mut [4.0, 1.0, 3.0, 2.0]), 2.5);
        assert_eq!(quantile(&mut [0.0, 10.0, 20.0], 0.9), 18.0);
        assert_eq!(quantile(&mut [7.0], 0.3), 7.0);
    }

    #[test]
    fn deviation_is_the_sample_one() {
        assert_eq!(mean_and_deviation([1.0, 3.0, 5.0]), (3.0, 2.0));
        assert_eq!(mean_and_deviation([2.0]), (2.0, 0.0));
    }
}
