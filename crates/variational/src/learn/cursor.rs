//! The order in which examples are shown.

use qoscast_core::Observation;
use qoscast_core::stats::Shuffle;

/// So many slots of the order are looked at together, so that their cache misses overlap.
const SLOTS_AT_ONCE: usize = 256;

/// One shard's way through the examples. Each pass has a new random order, which the shards take turns in.
// Threads work on neighbouring cursors, which must not share a cache line.
#[repr(align(128))]
pub(super) struct Cursor {
    seed: u64,
    pass: u64,
    slot: u64,
    shards: u64,
    /// The rows that are drawn, of which the first `shown` have been.
    rows: Vec<Observation>,
    shown: usize,
}

impl Cursor {
    pub fn all(shards: usize, seed: u64) -> Vec<Self> {
        let shards = shards as u64;
        Vec::from_iter((0..shards).map(|slot| Self {
            seed,
            pass: 0,
            slot,
            shards,
            rows: Vec::new(),
            shown: 0,
        }))
    }

    /// The next `count` rows. `fetch` adds those that are wanted among some indices below `length`, as some row is.
    pub fn next(
        &mut self,
        count: usize,
        length: usize,
        mut fetch: impl FnMut(&[usize], &mut Vec<Observation>),
    ) -> &[Observation] {
        self.rows.drain(..std::mem::replace(&mut self.shown, count));
        while self.rows.len() < count {
            let order = Shuffle::new(length as u64, self.seed ^ self.pass);
            let (mut indices, mut found) = ([0; SLOTS_AT_ONCE], 0);
            for slot in (self.slot..order.slots()).step_by(self.shards as usize).take(SLOTS_AT_ONCE) {
                // Which slots are empty cannot be foreseen, so they are sorted out without a branch.
                indices[found] = order.in_slot(slot) as usize;
                found += usize::from(indices[found] < length);
                self.slot += self.shards;
            }
            if self.slot >= order.slots() {
                (self.pass, self.slot) = (self.pass + 1, self.slot - order.slots());
            }
            fetch(&indices[..found], &mut self.rows);
        }
        &self.rows[..count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_together_show_every_row_once_in_each_pass() {
        for (length, shards) in [(1, 1), (3, 8), (700, 1), (700, 4)] {
            let mut seen = vec![vec![0; length]; 3];
            for mut cursor in Cursor::all(shards, 7) {
                while cursor.pass < 3 {
                    // One row from each call makes `next` look at one lot of slots.
                    let pass = cursor.pass as usize;
                    cursor.next(1, length, |indices, rows| {
                        indices.iter().for_each(|&index| seen[pass][index] += 1);
                        rows.push(Observation { user: 0, service: 0, time: 0, value: 1.0 });
                    });
                }
            }
            assert_eq!(seen, vec![vec![1; length]; 3], "{length} rows, {shards} shards");
        }
    }
}
