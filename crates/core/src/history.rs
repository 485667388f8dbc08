use std::sync::Arc;

use rayon::prelude::*;

use crate::{Error, Reader, Result, Row, Side, Writer};

/// One remembered measurement of a user.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub service: u32,
    pub time: u32,
    /// 0 for the rows of the fit; the rows of updates count up from 1.
    pub arrival: u32,
    pub value: f32,
}

impl Sample {
    #[inline]
    pub fn row(&self, user: u32) -> Row {
        Row { user, service: self.service, time: self.time, value: self.value }
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.value == Row::FAILED
    }
}

/// The measurements that a model remembers, by user. Copies share the lists that they have in
/// common, so an update costs no more than the users that it touches.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Each sorted by service, time and arrival.
    lists: Vec<Arc<[Sample]>>,
    /// How many rows with a value each user and service ever had, indexed by [`Side`].
    counts: [Vec<u32>; 2],
    /// The most samples that are kept of one pair.
    window: usize,
    arrivals: u32,
}

const MAX_WINDOW: usize = 1024;
const MIN_WINDOW: usize = 4;
/// How many repeats of pairs are kept in all, where [`MIN_WINDOW`] allows.
const REPEAT_BUDGET: usize = 32_000_000;

fn pairs(list: &[Sample]) -> impl Iterator<Item = &[Sample]> {
    list.chunk_by(|a, b| a.service == b.service)
}

fn sort(list: &mut [Sample]) {
    list.sort_by_key(|sample| (sample.service, sample.time));
}

impl History {
    /// Holds every row until [`Self::trim`] is called.
    pub fn new(rows: &[Row], users: usize, services: usize) -> Self {
        let mut sizes = vec![0_usize; users];
        for row in rows {
            sizes[row.user as usize] += 1;
        }
        let mut lists: Vec<Vec<Sample>> = sizes.into_iter().map(Vec::with_capacity).collect();
        let mut history = Self { counts: [vec![0; users], vec![0; services]], ..Self::default() };
        for row in rows {
            lists[row.user as usize].push(history.admit(row));
        }
        let finish = |mut list: Vec<Sample>| {
            sort(&mut list);
            list.into()
        };
        history.lists = lists.into_par_iter().map(finish).collect();
        history.window = history.affordable_window();
        history
    }

    fn admit(&mut self, row: &Row) -> Sample {
        for side in Side::BOTH {
            let count = &mut self.counts[side as usize][row.entity(side) as usize];
            *count = count.saturating_add((!row.failed()).into());
        }
        Sample { service: row.service, time: row.time, arrival: self.arrivals, value: row.value }
    }

    /// The most samples of one pair that a trimmed history keeps.
    pub fn window(&self) -> usize {
        self.window
    }

    fn affordable_window(&self) -> usize {
        let mut pairs_of_size = vec![0_usize; MAX_WINDOW + 1];
        for pair in self.lists.iter().flat_map(|list| pairs(list)) {
            pairs_of_size[pair.len().min(MAX_WINDOW)] += 1;
        }
        let repeats = |window: usize| -> usize {
            (1..=MAX_WINDOW).map(|size| pairs_of_size[size] * (size.min(window) - 1)).sum()
        };
        let fitting = (MIN_WINDOW..=MAX_WINDOW).rev().find(|&w| repeats(w) <= REPEAT_BUDGET);
        fitting.unwrap_or(MIN_WINDOW)
    }

    /// Cuts each pair to as many samples as the budget allows: the latest, or an even spread
    /// where there is no time, since a file's order may follow its values.
    pub fn trim(&mut self, timed: bool) {
        let window = self.window;
        self.lists.par_iter_mut().for_each(|list| {
            if pairs(list).any(|pair| pair.len() > window) {
                *list = cut(list, window, timed);
            }
        });
    }

    /// A copy that also holds `rows`, for so many users and services. Row `i` gets the arrival
    /// number `self.arrivals() + 1 + i`.
    pub fn with_rows(&self, rows: &[Row], users: usize, services: usize) -> Self {
        let mut next = self.clone();
        next.lists.resize(users, Arc::default());
        next.counts[0].resize(users, 0);
        next.counts[1].resize(services, 0);
        let mut fresh = Vec::with_capacity(rows.len());
        for row in rows {
            next.arrivals = next.arrivals.saturating_add(1);
            fresh.push((row.user, next.admit(row)));
        }
        fresh.par_sort_by_key(|&(user, _)| user);
        for group in fresh.chunk_by(|a, b| a.0 == b.0) {
            let list = &mut next.lists[group[0].0 as usize];
            let mut merged = list.to_vec();
            merged.extend(group.iter().map(|&(_, sample)| sample));
            sort(&mut merged);
            *list = cut(&merged, self.window, true);
        }
        next
    }

    /// How many rows updates have added.
    pub fn arrivals(&self) -> u32 {
        self.arrivals
    }

    pub fn users(&self) -> u32 {
        self.lists.len() as u32
    }

    /// How many values the user or service was measured with; 0 for one that is unknown.
    #[inline]
    pub fn count(&self, side: Side, entity: u32) -> u32 {
        self.counts[side as usize].get(entity as usize).copied().unwrap_or(0)
    }

    /// Sorted by service, and oldest first within a service.
    #[inline]
    pub fn of_user(&self, user: u32) -> &[Sample] {
        self.lists.get(user as usize).map_or(&[], |list| list)
    }

    /// The samples of each service that the user has measured.
    pub fn pairs_of(&self, user: u32) -> impl Iterator<Item = &[Sample]> {
        pairs(self.of_user(user))
    }

    /// Oldest first.
    #[inline]
    pub fn of_pair(&self, user: u32, service: u32) -> &[Sample] {
        let list = self.of_user(user);
        let rest = &list[list.partition_point(|sample| sample.service < service)..];
        if rest.first().is_none_or(|sample| sample.service != service) {
            return &[];
        }
        &rest[..rest.partition_point(|sample| sample.service == service)]
    }

    pub fn save(&self, out: &mut Writer) {
        let field = |get: fn(&Sample) -> u32| -> Vec<u32> {
            self.lists.iter().flat_map(|list| list.iter().map(get)).collect()
        };
        // A field that is 0 throughout is stored empty.
        let optional = |values: Vec<u32>| match values.iter().all(|&value| value == 0) {
            true => Vec::new(),
            false => values,
        };
        let sizes: Vec<u32> = self.lists.iter().map(|list| list.len() as u32).collect();
        out.put("sizes", &sizes);
        out.put("service", &field(|sample| sample.service));
        out.put("time", &optional(field(|sample| sample.time)));
        out.put("arrival", &optional(field(|sample| sample.arrival)));
        out.put::<f32>("value", bytemuck::cast_slice(&field(|sample| sample.value.to_bits())));
        out.put("user_counts", &self.counts[0]);
        out.put("service_counts", &self.counts[1]);
        out.put_json("state", &(self.window, self.arrivals));
    }

    /// `services` and `slices` bound what the samples may point to.
    pub fn load(saved: &Reader, services: usize, slices: u32) -> Result<Self> {
        let sizes: Vec<u32> = saved.get("sizes")?;
        let total = sizes.iter().map(|&size| size as usize).sum();
        let value: Vec<f32> = saved.get_shaped("value", &[total])?;
        let service = saved.get_indices("service", services)?;
        let time = saved.get_indices("time", slices.max(1) as usize)?;
        let arrival: Vec<u32> = saved.get("arrival")?;
        let (window, arrivals) = saved.get_json("state")?;
        let usable = |&value: &f32| (0.0..=Row::MAX_VALUE).contains(&value) || value == Row::FAILED;
        if service.len() != total || !value.iter().all(usable) || !(1..=MAX_WINDOW).contains(&window) {
            return Err(Error::damaged("its measurements are not valid"));
        }
        let sample = |i: usize| Sample {
            service: service[i],
            time: time.get(i).copied().unwrap_or(0),
            arrival: arrival.get(i).copied().unwrap_or(0),
            value: value[i],
        };
        let mut end = 0;
        let lists = sizes.iter().map(|&size| {
            end += size as usize;
            (end - size as usize..end).map(sample).collect::<Arc<[Sample]>>()
        });
        let lists: Vec<_> = lists.collect();
        if !lists.iter().all(|list| list.is_sorted_by_key(|s| (s.service, s.time))) {
            return Err(Error::damaged("its measurements are out of order"));
        }
        Ok(Self {
            lists,
            counts: [saved.get("user_counts")?, saved.get("service_counts")?],
            window,
            arrivals,
        })
    }
}

fn cut(list: &[Sample], window: usize, keep_latest: bool) -> Arc<[Sample]> {
    let kept = pairs(list).flat_map(|pair| {
        let size = pair.len().min(window);
        (0..size).map(move |i| match keep_latest {
            true => pair[pair.len() - size + i],
            false => pair[(2 * i + 1) * pair.len() / (2 * size)],
        })
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(user: u32, service: u32, time: u32, value: f32) -> Row {
        Row { user, service, time, value }
    }

    #[test]
    fn pairs_come_oldest_first_and_updates_leave_the_original() {
        let old = History::new(&[row(0, 1, 5, 2.0), row(0, 0, 0, Row::FAILED), row(0, 1, 3, 1.0)], 1, 2);
        let new = old.with_rows(&[row(0, 1, 4, 9.0), row(1, 2, 0, 7.0)], 2, 3);
        let values = |history: &History| history.of_pair(0, 1).iter().map(|s| s.value).collect::<Vec<_>>();
        assert_eq!((values(&old), values(&new)), (vec![1.0, 2.0], vec![1.0, 9.0, 2.0]));
        assert_eq!(new.of_pair(1, 2)[0].arrival, 2);
        assert_eq!([0, 1, 2].map(|s| new.count(Side::Service, s)), [0, 3, 1]);
        assert!(old.of_pair(1, 2).is_empty());
    }

    #[test]
    fn trimming_sorted_values_without_time_keeps_their_median() {
        let rows: Vec<Row> = (0..10_000).map(|i| row(0, 0, 0, i as f32)).collect();
        let mut history = History::new(&rows, 1, 1);
        history.trim(false);
        let pair = history.of_pair(0, 0);
        assert_eq!(pair.len(), MAX_WINDOW);
        assert!((pair[MAX_WINDOW / 2].value - 5000.0).abs() < 10.0);
    }
}
