//! The measurements that a model holds.

mod file;

use std::sync::Arc;

use rayon::prelude::*;

use crate::{Observation, Side};

const MAX_WINDOW: usize = 1024;
const MIN_WINDOW: usize = 4;
/// How many repeats of pairs are kept in all, where [`MIN_WINDOW`] allows.
const REPEAT_BUDGET: usize = 32_000_000;
/// A page ends with the pair that brings it to so many samples.
const PAGE: usize = 512;

/// One held measurement of a user.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub service: u32,
    pub value: f32,
    pub time: i64,
}

impl Sample {
    fn of(row: &Observation) -> Self {
        Self { service: row.service, time: row.time, value: row.value }
    }

    #[inline]
    pub fn row(&self, user: u32) -> Observation {
        Observation { user, service: self.service, time: self.time, value: self.value }
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.value == Observation::FAILED
    }

    /// The value comes last, so that the order of arrival leaves no trace.
    fn order(&self) -> (u32, i64, u32) {
        (self.service, self.time, self.value.to_bits())
    }
}

/// Some whole pairs of one user, in [`Sample::order`]. It is never empty.
type Page = Arc<[Sample]>;

/// The measurements by user and service. Copies share the pages that they have in common, so an
/// update costs no more than the pages that it touches.
#[derive(Clone, Debug, Default)]
pub struct History {
    pages: Vec<Arc<[Page]>>,
    /// Indexed by [`Side`]: how many values each entity ever had, and of how many pairs.
    counts: [Vec<u32>; 2],
    pair_counts: [Vec<u32>; 2],
    /// The most samples that are kept of one pair.
    window: usize,
    has_failures: bool,
}

fn pairs(samples: &[Sample]) -> impl Iterator<Item = &[Sample]> {
    samples.chunk_by(|a, b| a.service == b.service)
}

fn paginate(mut samples: &[Sample]) -> impl Iterator<Item = Page> {
    std::iter::from_fn(move || {
        let last = samples.get(PAGE - 1).or(samples.last())?.service;
        samples.split_off(..samples.partition_point(|sample| sample.service <= last)).map(Page::from)
    })
}

/// The page that holds the service, or that would.
fn page_of(pages: &[Page], service: u32) -> usize {
    pages.partition_point(|page| page[0].service <= service).saturating_sub(1)
}

/// The latest `window` samples of each pair. Of those of one time it keeps an even spread.
fn cut(samples: &[Sample], window: usize) -> Vec<Sample> {
    let mut kept = Vec::with_capacity(samples.len());
    for pair in pairs(samples) {
        let oldest = pair[pair.len().saturating_sub(window)].time;
        let (older, later) = pair.split_at(pair.partition_point(|sample| sample.time <= oldest));
        let tied = &older[older.partition_point(|sample| sample.time < oldest)..];
        let room = tied.len().min(window - later.len());
        kept.extend((0..room).map(|i| tied[(2 * i + 1) * tied.len() / (2 * room)]));
        kept.extend(later);
    }
    kept
}

impl History {
    /// Holds every row until [`Self::trim`] is called.
    pub fn new(rows: &[Observation], users: usize, services: usize) -> Self {
        let mut sizes = vec![0_usize; users];
        rows.iter().for_each(|row| sizes[row.user as usize] += 1);
        let mut lists: Vec<Vec<Sample>> = sizes.into_iter().map(Vec::with_capacity).collect();
        let mut history = Self { counts: [vec![0; users], vec![0; services]], ..Self::default() };
        for row in rows {
            history.count_in(row);
            lists[row.user as usize].push(Sample::of(row));
        }
        let finish = |mut list: Vec<Sample>| {
            list.sort_unstable_by_key(Sample::order);
            paginate(&list).collect()
        };
        history.pages = lists.into_par_iter().map(finish).collect();
        history.window = history.affordable_window();
        history.pair_counts = history.count_pairs(services);
        history
    }

    fn count_in(&mut self, row: &Observation) {
        self.has_failures |= row.failed();
        for side in Side::BOTH {
            let count = &mut self.counts[side as usize][row.entity(side) as usize];
            *count = count.saturating_add((!row.failed()).into());
        }
    }

    fn count_pairs(&self, services: usize) -> [Vec<u32>; 2] {
        let mut counts = [vec![0; self.pages.len()], vec![0; services]];
        for (user, pair) in self.pairs().filter(|(_, pair)| !pair.iter().all(Sample::failed)) {
            counts[0][user as usize] += 1;
            counts[1][pair[0].service as usize] += 1;
        }
        counts
    }

    fn affordable_window(&self) -> usize {
        let mut pairs_of_size = vec![0_usize; MAX_WINDOW + 1];
        self.pairs().for_each(|(_, pair)| pairs_of_size[pair.len().min(MAX_WINDOW)] += 1);
        let repeats = |window: usize| -> usize {
            (1..=MAX_WINDOW).map(|size| pairs_of_size[size] * (size.min(window) - 1)).sum()
        };
        let fitting = (MIN_WINDOW..=MAX_WINDOW).rev().find(|&w| repeats(w) <= REPEAT_BUDGET);
        fitting.unwrap_or(MIN_WINDOW)
    }

    /// The most samples of one pair that a trimmed history keeps.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Cuts each pair to as many samples as the budget allows.
    pub fn trim(&mut self) {
        let window = self.window;
        self.pages.par_iter_mut().for_each(|pages| {
            if pages.iter().flat_map(|page| pairs(page)).any(|pair| pair.len() > window) {
                *pages = paginate(&cut(&pages.concat(), window)).collect();
            }
        });
    }

    /// A copy that also holds `rows`, for so many users and services.
    pub fn with_rows(&self, rows: &[Observation], users: usize, services: usize) -> Self {
        let mut next = self.clone();
        next.pages.resize(users, Arc::default());
        for counts in [&mut next.counts, &mut next.pair_counts] {
            counts[0].resize(users, 0);
            counts[1].resize(services, 0);
        }
        let mut rows = rows.to_vec();
        rows.par_sort_unstable_by_key(|row| (row.user, row.service));
        rows.iter().for_each(|row| next.count_in(row));
        for pair in rows.chunk_by(|a, b| (a.user, a.service) == (b.user, b.service)) {
            let Observation { user, service, .. } = pair[0];
            if self.of_pair(user, service).iter().all(Sample::failed) && !pair.iter().all(Observation::failed)
            {
                for (counts, entity) in next.pair_counts.iter_mut().zip([user, service]) {
                    counts[entity as usize] = counts[entity as usize].saturating_add(1);
                }
            }
        }
        for own in rows.chunk_by(|a, b| a.user == b.user) {
            let old = &next.pages[own[0].user as usize];
            let (mut pages, mut copied) = (Vec::with_capacity(old.len() + 1), 0);
            for fresh in own.chunk_by(|a, b| page_of(old, a.service) == page_of(old, b.service)) {
                let at = page_of(old, fresh[0].service);
                pages.extend_from_slice(&old[copied..at]);
                let mut merged = old.get(at).map_or(Vec::new(), |page| page.to_vec());
                merged.extend(fresh.iter().map(Sample::of));
                merged.sort_by_key(Sample::order);
                pages.extend(paginate(&cut(&merged, self.window)));
                copied = old.len().min(at + 1);
            }
            pages.extend_from_slice(&old[copied..]);
            next.pages[own[0].user as usize] = pages.into();
        }
        next
    }

    pub fn users(&self) -> u32 {
        self.pages.len() as u32
    }

    /// Whether any probe ever failed.
    pub fn has_failures(&self) -> bool {
        self.has_failures
    }

    /// How many values the user or service was measured with; 0 for one that is unknown.
    #[inline]
    pub fn count(&self, side: Side, entity: u32) -> u32 {
        self.counts[side as usize].get(entity as usize).copied().unwrap_or(0)
    }

    /// How many of its pairs have a value.
    pub fn pair_count(&self, side: Side, entity: u32) -> u32 {
        self.pair_counts[side as usize].get(entity as usize).copied().unwrap_or(0)
    }

    /// The user's samples in runs of whole pairs, sorted by service and time.
    pub fn pages_of(&self, user: u32) -> impl Iterator<Item = &[Sample]> + Clone {
        self.pages.get(user as usize).into_iter().flat_map(|pages| pages.iter().map(|page| &**page))
    }

    /// The samples of each service that the user has measured.
    pub fn pairs_of(&self, user: u32) -> impl Iterator<Item = &[Sample]> {
        self.pages_of(user).flat_map(pairs)
    }

    /// Each measured pair's user and samples.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, &[Sample])> {
        (0..self.users()).flat_map(|user| self.pairs_of(user).map(move |pair| (user, pair)))
    }

    /// Sorted by user, service and time.
    pub fn rows(&self) -> impl Iterator<Item = Observation> {
        (0..self.users()).flat_map(|user| self.pages_of(user).flatten().map(move |sample| sample.row(user)))
    }

    /// Oldest first.
    #[inline]
    pub fn of_pair(&self, user: u32, service: u32) -> &[Sample] {
        let Some(page) = self.pages.get(user as usize).and_then(|pages| pages.get(page_of(pages, service)))
        else {
            return &[];
        };
        let rest = &page[page.partition_point(|sample| sample.service < service)..];
        if rest.first().is_none_or(|sample| sample.service != service) {
            return &[];
        }
        &rest[..rest.partition_point(|sample| sample.service == service)]
    }

    /// How many held samples equal `row`.
    pub fn copies(&self, row: &Observation) -> usize {
        let (pair, order) = (self.of_pair(row.user, row.service), Sample::of(row).order());
        pair.partition_point(|sample| sample.order() <= order)
            - pair.partition_point(|sample| sample.order() < order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::mix;

    fn row(user: u32, service: u32, time: i64, value: f32) -> Observation {
        Observation { user, service, time, value }
    }

    #[test]
    fn pairs_come_oldest_first_and_updates_leave_the_original() {
        let old =
            History::new(&[row(0, 1, 5, 2.0), row(0, 0, 0, Observation::FAILED), row(0, 1, 3, 1.0)], 1, 2);
        let new = old.with_rows(&[row(0, 1, 4, 9.0), row(1, 2, 0, 7.0)], 2, 3);
        let values = |history: &History| history.of_pair(0, 1).iter().map(|s| s.value).collect::<Vec<_>>();
        assert_eq!((values(&old), values(&new)), (vec![1.0, 2.0], vec![1.0, 9.0, 2.0]));
        assert_eq!([0, 1, 2].map(|s| new.count(Side::Service, s)), [0, 3, 1]);
        assert_eq!([0, 1, 2].map(|s| new.pair_count(Side::Service, s)), [0, 1, 1]);
        assert!(old.of_pair(1, 2).is_empty());
    }

    #[test]
    fn the_highest_counts_that_a_file_can_hold_stay_the_highest() {
        let highest = || [vec![u32::MAX], vec![u32::MAX]];
        let full = History { counts: highest(), pair_counts: highest(), ..History::new(&[], 1, 1) };
        let next = full.with_rows(&[row(0, 0, 0, 1.0)], 1, 1);
        assert_eq!([next.counts, next.pair_counts], [highest(), highest()]);
    }

    #[test]
    fn batches_in_any_order_hold_the_latest_of_each_pair() {
        let draw = |i: u64| {
            row((mix(i) % 2) as u32, (mix(!i) % 40).pow(2) as u32 / 300, mix(i + 7) as i64 >> 8, 1.0)
        };
        let rows = Vec::from_iter((0..12_000).map(draw));
        let mut whole = History::new(&rows, 2, 6);
        whole.trim();
        let pieces =
            rows.rchunks(700).fold(History::new(&[], 0, 0), |held, batch| held.with_rows(batch, 2, 6));
        assert!(whole.rows().eq(pieces.rows()) && whole.of_pair(0, 0).len() == MAX_WINDOW);
        assert!(whole.pairs().all(|(user, pair)| pieces.of_pair(user, pair[0].service) == pair));
    }

    #[test]
    fn trimming_values_without_time_keeps_their_median() {
        let mut history = History::new(&Vec::from_iter((0..10_000).map(|i| row(0, 0, 0, i as f32))), 1, 1);
        history.trim();
        let pair = history.of_pair(0, 0);
        assert_eq!(pair.len(), MAX_WINDOW);
        assert!((pair[MAX_WINDOW / 2].value - 5000.0).abs() < 10.0);
    }
}
