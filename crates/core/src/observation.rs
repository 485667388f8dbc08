//! Measurements and questions, each at its own time.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Side;
use crate::stats::mix;

/// One probe. It is packed, since a log may hold a billion.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Observation {
    pub user: u32,
    pub service: u32,
    /// Unix milliseconds or a slice number, as [`crate::TimeKind`] says; 0 where the data has no time.
    pub time: i64,
    /// From 0 to [`Self::MAX_VALUE`], or [`Self::FAILED`].
    pub value: f32,
}

impl Observation {
    /// The value of a probe that failed or timed out.
    pub const FAILED: f32 = f32::INFINITY;
    /// Leaves room to square and sum values in `f32`.
    pub const MAX_VALUE: f32 = 1e15;
    /// Later than any time that a reader or a server takes, and far from overflowing.
    pub const LATEST_TIME: i64 = 1 << 50;

    /// Whether its time and value are in range.
    pub fn is_valid(&self) -> bool {
        (0..=Self::LATEST_TIME).contains(&{ self.time })
            && ((0.0..=Self::MAX_VALUE).contains(&self.value) || self.failed())
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.value == Self::FAILED
    }

    #[inline]
    pub fn query(&self) -> Query {
        Query { user: self.user, service: self.service, time: self.time }
    }

    #[inline]
    pub fn entity(&self, side: Side) -> u32 {
        self.query().entity(side)
    }
}

/// A question about one user and one service at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub user: u32,
    pub service: u32,
    /// As in an [`Observation`], or [`Self::PRESENT`].
    pub time: i64,
}

impl Query {
    /// In place of a user or service of which nothing is known.
    pub const UNKNOWN: u32 = u32::MAX;
    /// In place of a time: the next probe.
    pub const PRESENT: i64 = i64::MAX;

    #[inline]
    pub fn entity(&self, side: Side) -> u32 {
        match side {
            Side::User => self.user,
            Side::Service => self.service,
        }
    }
}

/// How much of a server's log some data stands for: its first `rows` measurements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    /// The identity of the store.
    pub store: String,
    pub rows: u64,
}

impl LogPosition {
    /// The column of an export in which each row has its position, as `STORE:NUMBER`.
    pub const COLUMN: &str = "qoscast_log";

    const FILE: &str = "file ";

    /// A model file of format 1 recorded no position. A store that served it knows it by its digest.
    pub fn of_file(digest: &str) -> Self {
        Self { store: format!("{}{digest}", Self::FILE), rows: 0 }
    }

    /// The digest that [`Self::of_file`] was given.
    pub fn file(&self) -> Option<&str> {
        self.store.strip_prefix(Self::FILE)
    }

    /// Moves `positions`, which has one entry for each store, on to this one.
    pub fn add_to(&self, positions: &mut Vec<Self>) {
        match positions.iter_mut().find(|known| known.store == self.store) {
            Some(known) => known.rows = known.rows.max(self.rows),
            None => positions.push(self.clone()),
        }
    }

    /// How many rows of `store` are among `positions`.
    pub fn of(store: &str, positions: &[Self]) -> Option<u64> {
        positions.iter().find(|known| known.store == store).map(|known| known.rows)
    }
}

/// Takes out, and returns, the rows that an earlier part has already brought. The parts of `rows`
/// begin at `starts`. Equal rows within one part are true repeats, and stay.
pub fn remove_duplicates(rows: &mut Vec<Observation>, starts: &[usize]) -> Vec<Observation> {
    let ends = starts.iter().skip(1).copied().chain([rows.len()]);
    let parts = Vec::from_iter(starts.iter().zip(ends).map(|(&start, end)| start..end));
    if parts.len() < 2 {
        return Vec::new();
    }
    let span = |part: &[Observation]| {
        part.iter().fold((i64::MAX, i64::MIN), |(first, last), row| (first.min(row.time), last.max(row.time)))
    };
    let spans: Vec<(i64, i64)> = parts.par_iter().map(|part| span(&rows[part.clone()])).collect();
    // Only rows at a time that another part also spans are compared, which spares a series of files.
    let mut hashes: Vec<(u64, usize)> = Vec::new();
    for (index, (part, &(first, last))) in parts.iter().zip(&spans).enumerate() {
        let others =
            spans.iter().enumerate().filter(|&(i, span)| i != index && span.0 <= last && first <= span.1);
        let (from, to) =
            others.fold((i64::MAX, i64::MIN), |(a, b), (_, span)| (a.min(span.0), b.max(span.1)));
        hashes.extend(part.clone().filter(|&at| (from..=to).contains(&{ rows[at].time })).map(|at| {
            let Observation { user, service, time, value } = rows[at];
            let pair = mix(u64::from(user) << 32 | u64::from(service));
            (mix(mix(pair ^ time as u64) ^ u64::from(value.to_bits())), at)
        }));
    }
    hashes.par_sort_unstable();
    let part_of = |at: usize| starts.partition_point(|&start| start <= at);
    let mut doubled = vec![false; rows.len()];
    for equal in hashes.chunk_by(|a, b| a.0 == b.0 && rows[a.1] == rows[b.1]).filter(|equal| equal.len() > 1)
    {
        let mut brought = 0;
        for own in equal.chunk_by(|a, b| part_of(a.1) == part_of(b.1)) {
            own.iter().take(brought).for_each(|&(_, at)| doubled[at] = true);
            brought = brought.max(own.len());
        }
    }
    let mut doubled = doubled.into_iter();
    rows.extract_if(.., |_| doubled.next() == Some(true)).collect()
}

/// What users are told of the rows that [`remove_duplicates`] took out.
pub fn describe_duplicates(count: usize) -> String {
    format!("{count} measurements were given before, with the same pair, time and value, and count once")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_counts_as_often_as_one_part_has_it() {
        let row = |time| Observation { user: 0, service: 0, time, value: 1.0 };
        let mut rows = [1, 2, 2, 2, 3, 3, 2, 2, 2, 1].map(row).to_vec();
        assert_eq!(remove_duplicates(&mut rows, &[0, 3, 6]), [2, 2, 2, 1].map(row));
        assert_eq!(rows, [1, 2, 2, 3, 3, 2].map(row));
    }
}
