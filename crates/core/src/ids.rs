use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{Error, Reader, Result, Writer};

/// Distinct texts, numbered in order of first appearance.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    text: String,
    ends: Vec<u64>,
    hasher: RandomState,
    // Built on first use, so that loading a model does not pay for dictionaries it never searches.
    index: OnceLock<HashTable<Slot>>,
}

/// With its hash at hand, a table grows and rules out other texts without reading any.
#[derive(Clone, Copy, Debug)]
struct Slot {
    hash: u32,
    index: u32,
}

/// The table goes by the lowest and the highest bits.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// For texts of an id's usual length, two comparisons that overlap are quicker than a call to memcmp.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn at_both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        length if length != b.len() => false,
        8..=16 => at_both_ends::<8>(a, b),
        17..=32 => at_both_ends::<16>(a, b),
        _ => a == b,
    }
}

#[inline]
fn span(ends: &[u64], index: u32) -> Range<usize> {
    index.checked_sub(1).map_or(0, |i| ends[i as usize]) as usize..ends[index as usize] as usize
}

impl Ids {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn name(&self, index: u32) -> &str {
        &self.text[span(&self.ends, index)]
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len() as u32).map(|index| self.name(index))
    }

    #[inline]
    fn hash(&self, name: &str) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name.as_bytes());
        hasher.finish() as u32
    }

    #[inline]
    fn table(&self) -> &HashTable<Slot> {
        self.index.get_or_init(|| {
            let mut table = HashTable::with_capacity(self.len());
            for (index, hash) in (0..).zip(self.names().map(|name| self.hash(name))) {
                table.insert_unique(widen(hash), Slot { hash, index }, |slot| widen(slot.hash));
            }
            table
        })
    }

    #[inline]
    fn find_hashed(&self, name: &str, hash: u32) -> Option<u32> {
        let is_it = |slot: &Slot| {
            slot.hash == hash && same(&self.text.as_bytes()[span(&self.ends, slot.index)], name.as_bytes())
        };
        self.table().find(widen(hash), is_it).map(|slot| slot.index)
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.find_hashed(name, self.hash(name))
    }

    /// [`Self::find`] for each name. Each step is taken for all of them, so that the waits for memory overlap.
    pub fn find_all(&self, names: &[&str]) -> Vec<Option<u32>> {
        let (table, text) = (self.table(), self.text.as_bytes());
        let hashes = Vec::from_iter(names.iter().map(|name| self.hash(name)));
        let likely = |&hash: &u32| table.find(widen(hash), |slot| slot.hash == hash).map(|slot| slot.index);
        let mut found = Vec::from_iter(hashes.iter().map(likely));
        let spans = Vec::from_iter(found.iter().map(|index| index.map(|index| span(&self.ends, index))));
        for ((found, span), name) in found.iter_mut().zip(spans).zip(names) {
            if span.is_some_and(|span| !same(&text[span], name.as_bytes())) {
                *found = self.find(name);
            }
        }
        found
    }

    /// The number of `name`, which is added if it is new.
    pub fn intern(&mut self, name: &str) -> u32 {
        let hash = self.hash(name);
        if let Some(index) = self.find_hashed(name, hash) {
            return index;
        }
        let index = self.len() as u32;
        self.text.push_str(name);
        self.ends.push(self.text.len() as u64);
        if let Some(table) = self.index.get_mut() {
            table.insert_unique(widen(hash), Slot { hash, index }, |slot| widen(slot.hash));
        }
        index
    }

    pub fn save(&self, out: &mut Writer) {
        out.put("text", self.text.as_bytes());
        out.put("ends", &self.ends);
    }

    pub fn load(saved: &Reader) -> Result<Self> {
        let text = String::from_utf8(saved.get("text")?).map_err(Error::damaged)?;
        let ends: Vec<u64> = saved.get("ends")?;
        let whole = ends.is_sorted() && ends.iter().all(|&end| text.is_char_boundary(end as usize));
        if !whole || ends.last().copied().unwrap_or(0) != text.len() as u64 {
            return Err(Error::damaged("a list of ids is cut in the wrong places"));
        }
        Ok(Self { text, ends, ..Self::default() })
    }
}

impl PartialEq for Ids {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.ends == other.ends
    }
}

impl<S: AsRef<str>> FromIterator<S> for Ids {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut ids = Self::default();
        for name in names {
            ids.intern(name.as_ref());
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_share_a_hash_stay_apart() {
        // Among so many, some share their 32 bits.
        let names = Vec::from_iter((0..400_000).map(|number| format!("{number:x<0$}", 6 + number % 30)));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let ids = Ids::from_iter(&names[..200_000]);
        assert!(ids.find_all(&names).into_iter().eq((0..400_000).map(|at| (at < 200_000).then_some(at))));
    }

    #[test]
    fn every_byte_of_an_id_counts() {
        for length in 0..40 {
            let id = vec![b'a'; length];
            assert!(same(&id, &id) && !same(&id, &vec![b'a'; length + 1]));
            for place in 0..length {
                let mut other = id.clone();
                other[place] = b'b';
                assert!(!same(&id, &other));
            }
        }
    }
}
