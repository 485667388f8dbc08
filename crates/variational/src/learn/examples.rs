//! The training rows, drawn straight from the history so that no second copy of them is made.

use qoscast_core::{History, Observation, Sample};

const ROWS_PER_MARK: usize = 64;

pub(super) struct Examples<'a> {
    /// Each page of the history, with its user and with where it ends among all samples.
    pages: Vec<(u32, &'a [Sample], usize)>,
    /// The page of every [`ROWS_PER_MARK`]th sample.
    marks: Vec<u32>,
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

    /// Failures included.
    pub fn len(&self) -> usize {
        self.pages.last().map_or(0, |page| page.2)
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

    /// The rows at `indices`, failures included. All are found before any is read, so that the cache misses overlap.
    pub fn at(&self, indices: &[usize]) -> impl Iterator<Item = Observation> {
        let places = Vec::from_iter(indices.iter().map(|&index| self.locate(index)));
        places.into_iter().map(|(user, sample)| sample.row(user))
    }
}
