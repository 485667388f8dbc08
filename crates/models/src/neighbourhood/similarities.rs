//! One entity's positive similarities, which in sparse data are few.

const WORD: usize = u64::BITS as usize;

/// A bit for every entity, and a value for each bit that is set.
pub(super) struct Similarities {
    /// With each word, how many values come before it.
    words: Box<[(u64, u32)]>,
    values: Box<[f32]>,
}

impl Similarities {
    /// From the (entity, similarity) of some of `count` entities, in rising order.
    pub fn new(count: usize, similar: &[(u32, f32)]) -> Self {
        let mut words = vec![(0_u64, 0); count.div_ceil(WORD)];
        for (place, &(entity, _)) in similar.iter().enumerate().rev() {
            let word = &mut words[entity as usize / WORD];
            *word = (word.0 | 1 << (entity as usize % WORD), place as u32);
        }
        Self { words: words.into(), values: similar.iter().map(|&(_, value)| value).collect() }
    }

    pub fn contains(&self, entity: u32) -> bool {
        self.words[entity as usize / WORD].0 >> (entity as usize % WORD) & 1 == 1
    }

    /// Of an entity that it contains.
    pub fn of(&self, entity: u32) -> f32 {
        let (bits, before) = self.words[entity as usize / WORD];
        self.values[(before + (bits & ((1 << (entity as usize % WORD)) - 1)).count_ones()) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_found_across_the_ends_of_words() {
        let similar = [(0, 0.1), (5, 0.2), (63, 0.3), (64, 0.4), (192, 0.5), (199, 0.6)];
        let similarities = Similarities::new(200, &similar);
        let held = (0..200).filter(|&entity| similarities.contains(entity));
        assert_eq!(Vec::from_iter(held.map(|entity| (entity, similarities.of(entity)))), similar);
    }
}
