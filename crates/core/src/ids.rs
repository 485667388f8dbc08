use std::hash::BuildHasher;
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
    index: OnceLock<HashTable<u32>>,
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

    pub fn find(&self, name: &str) -> Option<u32> {
        let hash = |index: &u32| self.hasher.hash_one(self.name(*index));
        let table = self.index.get_or_init(|| {
            let mut table = HashTable::with_capacity(self.len());
            for index in 0..self.len() as u32 {
                table.insert_unique(hash(&index), index, hash);
            }
            table
        });
        let same = |&index: &u32| &self.text.as_bytes()[span(&self.ends, index)] == name.as_bytes();
        table.find(self.hasher.hash_one(name), same).copied()
    }

    /// The number of `name`, which is added if it is new.
    pub fn intern(&mut self, name: &str) -> u32 {
        if let Some(index) = self.find(name) {
            return index;
        }
        let index = self.len() as u32;
        self.text.push_str(name);
        self.ends.push(self.text.len() as u64);
        let hash = |index: &u32| self.hasher.hash_one(&self.text[span(&self.ends, *index)]);
        if let Some(table) = self.index.get_mut() {
            table.insert_unique(hash(&index), index, hash);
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
