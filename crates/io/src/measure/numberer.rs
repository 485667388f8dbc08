use qoscast_core::{Ids, Result};

use crate::cell::checked_id;

const RECENT_BITS: u32 = 12;

/// The last text seen in a column and its number: sorted files repeat it many times.
#[derive(Default)]
pub(super) struct Last {
    text: String,
    number: u32,
}

impl Last {
    #[inline]
    pub fn get(&self, text: &str) -> Option<u32> {
        let (known, text) = (self.text.as_bytes(), text.as_bytes());
        // For a few bytes a loop is quicker than a call to memcmp.
        let same = known.len() == text.len()
            && if text.len() < 8 { known.iter().zip(text).all(|(a, b)| a == b) } else { known == text };
        same.then_some(self.number)
    }

    #[inline]
    pub fn set(&mut self, text: &str, number: u32) -> u32 {
        self.text.clear();
        self.text.push_str(text);
        self.number = number;
        number
    }
}

/// Numbers the ids of one side within a chunk. New ones follow the known ones.
pub(super) struct Numberer<'a> {
    known: &'a Ids,
    pub fresh: Ids,
    last: Last,
    /// Short ids that were met lately, each as a word beside its number. No id is the word 0.
    recent: Vec<(u64, u32)>,
}

impl<'a> Numberer<'a> {
    pub fn new(known: &'a Ids) -> Self {
        Self { known, fresh: Ids::default(), last: Last::default(), recent: vec![(0, 0); 1 << RECENT_BITS] }
    }

    fn slot(word: u64) -> usize {
        ((word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize
    }

    #[inline]
    pub fn recall(&self, word: Option<u64>) -> Option<u32> {
        let (known, number) = self.recent[Self::slot(word?)];
        (Some(known) == word && known != 0).then_some(number)
    }

    /// Numbers an id, and remembers it by its word if it is short enough to have one.
    pub fn learn(&mut self, word: Option<u64>, text: &str) -> Result<u32> {
        let number = self.number(text)?;
        if let Some(word) = word {
            self.recent[Self::slot(word)] = (word, number);
        }
        Ok(number)
    }

    #[inline]
    fn number(&mut self, text: &str) -> Result<u32> {
        self.last.get(text).map_or_else(|| self.look_up(text), Ok)
    }

    fn look_up(&mut self, text: &str) -> Result<u32> {
        let id = checked_id(text)?;
        let number = self.known.find(&id).unwrap_or_else(|| self.known.len() as u32 + self.fresh.intern(&id));
        Ok(self.last.set(text, number))
    }
}
