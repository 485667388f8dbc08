//! The training rows, drawn straight from the history so that no second copy of them is made.

use qoscast_core::stats::Shuffle;
use qoscast_core::{History, Rng, Row, Sample};
use rand::RngExt;

const ROWS_PER_MARK: usize = 64;

pub(super) struct Examples<'a> {
    history: &'a History,
    /// Where each user's samples end among all samples.
    ends: Vec<usize>,
    /// The user of every [`ROWS_PER_MARK`]th sample.
    marks: Vec<u32>,
}

/// A row, and where it stands among its user's samples.
pub(super) struct Example<'a> {
    pub row: Row,
    samples: &'a [Sample],
    index: usize,
}

impl<'a> Example<'a> {
    /// The samples of the row's pair. Searching outward from the row stays within the cache.
    pub fn pair(&self) -> &'a [Sample] {
        let Self { row, samples, index } = *self;
        let differs =
            |at: Option<usize>| at.and_then(|at| samples.get(at)).is_none_or(|s| s.service != row.service);
        let mut reach = 4;
        while !(differs(index.checked_sub(reach)) && differs(Some(index + reach))) {
            reach *= 2;
        }
        let near = &samples[index.saturating_sub(reach)..samples.len().min(index + reach)];
        &near[near.partition_point(|s| s.service < row.service)
            ..near.partition_point(|s| s.service <= row.service)]
    }
}

/// One member's way through the examples, in a new random order on each pass.
pub(super) struct Walk {
    order: Shuffle,
    next: u64,
}

impl<'a> Examples<'a> {
    pub fn new(history: &'a History) -> Self {
        let (mut ends, mut marks, mut end) = (Vec::new(), Vec::new(), 0);
        for user in 0..history.users() {
            end += history.of_user(user).len();
            ends.push(end);
            marks.resize(end.div_ceil(ROWS_PER_MARK), user);
        }
        Self { history, ends, marks }
    }

    fn len(&self) -> u64 {
        self.ends.last().map_or(0, |&end| end as u64)
    }

    /// Every row that has a value, sorted by cell.
    pub fn rows(&self) -> impl Iterator<Item = Row> + use<'a> {
        let history = self.history;
        let of_user = move |user| history.of_user(user).iter().map(move |sample| sample.row(user));
        (0..history.users()).flat_map(of_user).filter(|row| !row.failed())
    }

    fn user_of(&self, index: usize) -> u32 {
        let mut user = self.marks[index / ROWS_PER_MARK];
        while self.ends[user as usize] <= index {
            user += 1;
        }
        user
    }

    #[inline]
    fn at(&self, index: usize, user: u32) -> Example<'a> {
        let samples = self.history.of_user(user);
        let index = index + samples.len() - self.ends[user as usize];
        Example { row: samples[index].row(user), samples, index }
    }

    pub fn walk(&self, rng: &mut Rng) -> Walk {
        Walk { order: Shuffle::new(self.len(), rng.random()), next: 0 }
    }

    /// Fills `batch` with the next rows that have a value and are `wanted`, which some row is.
    pub fn draw(
        &self,
        walk: &mut Walk,
        rng: &mut Rng,
        size: usize,
        wanted: impl Fn(&Row) -> bool,
        batch: &mut Vec<Example<'a>>,
    ) {
        batch.clear();
        while batch.len() < size {
            if walk.next == self.len() {
                *walk = self.walk(rng);
            }
            // Rows are found, fetched and looked at in turn, so that their cache misses overlap.
            let (kept, end) = (batch.len(), self.len().min(walk.next + (size - batch.len()) as u64));
            let places = (walk.next..end).map(|index| walk.order.at(index) as usize);
            let places: Vec<(usize, u32)> = places.map(|index| (index, self.user_of(index))).collect();
            batch.extend(places.into_iter().map(|(index, user)| self.at(index, user)));
            batch.extract_if(kept.., |Example { row, .. }| row.failed() || !wanted(row)).for_each(drop);
            walk.next = end;
        }
    }
}
