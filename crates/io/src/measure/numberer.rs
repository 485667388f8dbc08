use foldhash::HashMap;
use qoscast_core::{Ids, Result};

use crate::cell::checked_id;

/// The number of the id in a cell with each [`key`](crate::table::Cells::key).
pub(super) type Keys = HashMap<u64, u32>;

/// The last text seen in a column and its number: sorted files repeat it many times.
#[derive(Default)]
pub(super) struct Last<T = u32> {
    text: String,
    number: T,
}

impl<T: Copy> Last<T> {
    #[inline]
    pub fn get(&self, text: &str) -> Option<T> {
        let (known, text) = (self.text.as_bytes(), text.as_bytes());
        // For a few bytes a loop is quicker than a call to memcmp.
        let same = known.len() == text.len()
            && if text.len() < 8 { known.iter().zip(text).all(|(a, b)| a == b) } else { known == text };
        same.then_some(self.number)
    }

    #[inline]
    pub fn set(&mut self, text: &str, number: T) -> T {
        self.text.clear();
        self.text.push_str(text);
        self.number = number;
        number
    }
}

/// Numbers the ids of one side within a chunk. New ones follow the known ones.
pub(super) struct Numberer<'a> {
    known: &'a Ids,
    known_keys: &'a Keys,
    pub fresh: Ids,
    pub fresh_keys: Keys,
    last: Last,
    last_key: Option<(u64, u32)>,
}

impl<'a> Numberer<'a> {
    pub fn new(known: &'a Ids, known_keys: &'a Keys) -> Self {
        let (fresh, fresh_keys, last, last_key) = Default::default();
        Self { known, known_keys, fresh, fresh_keys, last, last_key }
    }

    #[inline(always)]
    pub fn recall(&mut self, key: Option<u64>) -> Option<u32> {
        let key = key?;
        if self.last_key.is_none_or(|(last, _)| last != key) {
            self.last_key = Some((key, *self.known_keys.get(&key).or_else(|| self.fresh_keys.get(&key))?));
        }
        self.last_key.map(|(_, number)| number)
    }

    /// Numbers an id, and remembers it by its key if it has one.
    pub fn learn(&mut self, key: Option<u64>, text: &str) -> Result<u32> {
        let number = self.number(text)?;
        self.fresh_keys.extend(key.map(|key| (key, number)));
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
