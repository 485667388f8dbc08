use std::borrow::Cow;

use foldhash::HashMap;
use qoscast_core::{Ids, Result};

use crate::cell::checked_id;
use crate::table::Batch;

/// In place of an id that has no number yet.
pub(super) const UNNUMBERED: u32 = u32::MAX;

/// The number of the id in a cell with each [`key`](Batch::key).
pub(super) type Keys = HashMap<u64, u32>;

/// Numbers the ids of one side within a chunk. New ones follow the known ones.
pub(super) struct IdEncoder<'a> {
    known: &'a Ids,
    known_keys: &'a Keys,
    pub fresh: Ids,
    pub fresh_keys: Keys,
    /// For each entry of the chunk's dictionary.
    by_code: Vec<u32>,
}

impl<'a> IdEncoder<'a> {
    pub fn new(known: &'a Ids, known_keys: &'a Keys) -> Self {
        let (fresh, fresh_keys, by_code) = Default::default();
        Self { known, known_keys, fresh, fresh_keys, by_code }
    }

    /// Sets `out` to the number of each row's id, or else [`UNNUMBERED`].
    pub fn look_up(&mut self, batch: &impl Batch, column: usize, out: &mut Vec<u32>) {
        out.clear();
        if let Some((codes, entries)) = batch.codes(column) {
            self.by_code.resize(entries, UNNUMBERED);
            out.extend(codes.iter().map(|&code| self.by_code[code as usize]));
            if out.contains(&UNNUMBERED) {
                let rows = Vec::from_iter((0..out.len()).filter(|&row| out[row] == UNNUMBERED));
                self.look_up_texts(batch, column, &rows, out);
                rows.into_iter().for_each(|row| self.by_code[codes[row] as usize] = out[row]);
            }
            return;
        }
        // Sorted files repeat the last id many times.
        let (mut keyless, mut last) = (Vec::with_capacity(batch.len()), (None, UNNUMBERED));
        out.extend((0..batch.len()).map(|row| match batch.key(row, column) {
            Some(key) => {
                if last.0 != Some(key) {
                    let number = self.known_keys.get(&key).or_else(|| self.fresh_keys.get(&key));
                    last = (Some(key), *number.unwrap_or(&UNNUMBERED));
                }
                last.1
            }
            None => {
                keyless.push(row);
                UNNUMBERED
            }
        }));
        self.look_up_texts(batch, column, &keyless, out);
    }

    fn look_up_texts(&self, batch: &impl Batch, column: usize, rows: &[usize], out: &mut [u32]) {
        // Cleaning leaves a stored id as it is, unless it takes off another apostrophe.
        let text = |&row: &usize| match batch.text(row, column) {
            Cow::Borrowed(text) if !text.starts_with('\'') => text,
            _ => "",
        };
        let texts = Vec::from_iter(rows.iter().map(text));
        for ((&row, &text), known) in rows.iter().zip(&texts).zip(self.known.find_all(&texts)) {
            let fresh = || Some(self.known.len() as u32 + self.fresh.find(text)?);
            out[row] = known.or_else(fresh).filter(|_| !text.is_empty()).unwrap_or(UNNUMBERED);
        }
    }

    /// Numbers an id, and remembers it by its key if it has one.
    pub fn number(&mut self, text: &str, key: Option<u64>) -> Result<u32> {
        let id = checked_id(text)?;
        let number = self.known.find(&id).unwrap_or_else(|| self.known.len() as u32 + self.fresh.intern(&id));
        self.fresh_keys.extend(key.map(|key| (key, number)));
        Ok(number)
    }
}
