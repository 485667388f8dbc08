//! The history in a model file.

use rayon::prelude::*;

use super::{History, MAX_WINDOW, Sample, paginate};
use crate::{Element, Error, Observation, Reader, Result, Timeline, Writer};

impl History {
    fn column<T: Element + PartialEq>(&self, field: impl Fn(&Observation) -> T) -> Vec<T> {
        let mut column =
            Vec::with_capacity(self.pages.iter().flat_map(|pages| pages.iter()).map(|p| p.len()).sum());
        self.rows().for_each(|row| column.push(field(&row)));
        // A column that is 0 throughout is stored empty.
        if column.iter().all(|value| *value == T::zeroed()) { Vec::new() } else { column }
    }

    pub fn save(&self, out: &mut Writer) {
        let size = |user| self.pages_of(user).map(<[_]>::len).sum::<usize>() as u32;
        out.put("sizes", &Vec::from_iter((0..self.users()).map(size)));
        out.put("service", &self.column(|row| row.service));
        out.put("time", &self.column(|row| row.time));
        out.put("failed", &self.column(|row| u8::from(row.failed())));
        out.put("metric.0", &self.column(|row| if row.failed() { f32::NAN } else { row.value }));
        out.put("user_counts", &self.counts[0]);
        out.put("service_counts", &self.counts[1]);
        out.put("user_pairs", &self.pair_counts[0]);
        out.put("service_pairs", &self.pair_counts[1]);
        out.put_json("state", &(self.window, self.has_failures));
    }

    /// `services` bounds what the samples may point to.
    pub fn load(saved: &Reader, services: usize) -> Result<Self> {
        let (failed, mut values) = (saved.get::<u8>("failed")?, saved.get::<f32>("metric.0")?);
        values
            .iter_mut()
            .zip(failed)
            .filter(|(_, failed)| *failed != 0)
            .for_each(|(value, _)| *value = Observation::FAILED);
        let (window, has_failures) = saved.get_json("state")?;
        let pair_counts = [saved.get("user_pairs")?, saved.get("service_pairs")?];
        let history = Self::of_columns(saved, services, &saved.get::<i64>("time")?, &values, window)?;
        Ok(Self { has_failures, pair_counts, ..history })
    }

    /// Format 1 kept only the slice of a measurement, whose start stands for its time.
    pub fn load_format_1(saved: &Reader, services: usize, timeline: Option<Timeline>) -> Result<Self> {
        let values: Vec<f32> = saved.get("value")?;
        let mut slices: Vec<u32> = saved.get("time")?;
        slices.resize(values.len(), 0);
        let times =
            slices.into_iter().map(|slice| timeline.map_or(0, |timeline| timeline.start_of(slice).at));
        let (window, _): (usize, u32) = saved.get_json("state")?;
        let history = Self::of_columns(saved, services, &Vec::from_iter(times), &values, window)?;
        let has_failures = values.contains(&Observation::FAILED);
        Ok(Self { has_failures, pair_counts: history.count_pairs(services), ..history })
    }

    fn of_columns(
        saved: &Reader,
        services: usize,
        times: &[i64],
        values: &[f32],
        window: usize,
    ) -> Result<Self> {
        let (sizes, service) = (saved.get::<u32>("sizes")?, saved.get_indices("service", services)?);
        let mut end = 0;
        let ranges = Vec::from_iter(sizes.into_iter().map(|size| {
            end += size as usize;
            end - size as usize..end
        }));
        let usable =
            |&value: &f32| (0.0..=Observation::MAX_VALUE).contains(&value) || value == Observation::FAILED;
        let lengths = [service.len(), times.len(), values.len()];
        // Samples that are 0 in every column take no room in the file, so their number is bounded here.
        let whole = lengths.iter().all(|&length| length == 0 || length == end)
            && (lengths.contains(&end) || ranges.iter().all(|range| range.len() <= MAX_WINDOW));
        let timely = times.iter().all(|time| (0..=Observation::LATEST_TIME).contains(time));
        if !(whole
            && timely
            && services > 0
            && values.iter().all(usable)
            && (1..=MAX_WINDOW).contains(&window))
        {
            return Err(Error::damaged("its measurements are not valid"));
        }
        let sample = |i: usize| Sample {
            service: service.get(i).copied().unwrap_or(0),
            time: times.get(i).copied().unwrap_or(0),
            value: values.get(i).copied().unwrap_or(0.0),
        };
        let pages = ranges.into_par_iter().map_init(Vec::new, |samples, range| {
            samples.clear();
            samples.extend(range.map(sample));
            samples.sort_by_key(Sample::order);
            paginate(samples).collect()
        });
        let counts = [saved.get("user_counts")?, saved.get("service_counts")?];
        Ok(Self { pages: pages.collect(), counts, window, ..Self::default() })
    }
}
