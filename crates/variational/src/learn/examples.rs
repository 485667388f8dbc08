//! The training rows, drawn straight from the history so that no second copy of them is made.

use qoscast_core::stats::Shuffle;
use qoscast_core::{History, Observation, Rng, Sample};
use rand::RngExt;

const ROWS_PER_MARK: usize = 64;

pub(super) struct Examples<'a> {
    /// Each page of the history, with its user and with where it ends among all samples.
    pages: Vec<(u32, &'a [Sample], usize)>,
    /// The page of every [`ROWS_PER_MARK`]th sample.
    marks: Vec<u32>,
}

/// One member's way through the examples, in a new random order on each pass.
pub(super) struct Epoch {
    order: Shuffle,
    next: u64,
}

impl<'a> Examples<'a> {
    pub fn new(history: &'a History) -> Self {
        let (mut pages, mut marks, mut end) = (Vec::new(), Vec::new(), 0);
        for user in 0..history.users() {
            for page in history.pages_of(user) {
                end += page.len();
                marks.resize(end.div_ceil(ROWS_PER_MARK), pages.len() as u32);
                pages.push((user, page, end));
            }
        }
        Self { pages, marks }
    }

    fn len(&self) -> u64 {
        self.pages.last().map_or(0, |page| page.2 as u64)
    }

    /// Every row that has a value, sorted by pair and time.
    pub fn rows(&self) -> impl Iterator<Item = Observation> {
        let rows =
            self.pages.iter().flat_map(|&(user, page, _)| page.iter().map(move |sample| sample.row(user)));
        rows.filter(|row| !row.failed())
    }

    fn locate(&self, index: usize) -> (u32, &'a Sample) {
        let mut page = self.marks[index / ROWS_PER_MARK] as usize;
        while self.pages[page].2 <= index {
            page += 1;
        }
        let (user, samples, end) = self.pages[page];
        (user, &samples[index + samples.len() - end])
    }

    pub fn epoch(&self, rng: &mut Rng) -> Epoch {
        Epoch { order: Shuffle::new(self.len(), rng.random()), next: 0 }
    }

    /// Fills `batch` with the next rows that have a value and are `wanted`, which some row is.
    pub fn draw(
        &self,
        epoch: &mut Epoch,
        rng: &mut Rng,
        size: usize,
        wanted: impl Fn(&Observation) -> bool,
        batch: &mut Vec<Observation>,
    ) {
        batch.clear();
        while batch.len() < size {
            if epoch.next == self.len() {
                *epoch = self.epoch(rng);
            }
            // Rows are found, fetched and looked at in turn, so that their cache misses overlap.
            let (kept, end) = (batch.len(), self.len().min(epoch.next + (size - batch.len()) as u64));
            let places =
                Vec::from_iter((epoch.next..end).map(|index| self.locate(epoch.order.at(index) as usize)));
            batch.extend(places.into_iter().map(|(user, sample)| sample.row(user)));
            batch.extract_if(kept.., |row| row.failed() || !wanted(row)).for_each(drop);
            epoch.next = end;
        }
    }
}
