//! The features that LDIF starts from.

use std::path::Path;

use qoscast_core::{Cell, Error, Reader, Result, Row, Run, Shape, Side, Training, Writer};
use rand::RngExt;
use rayon::prelude::*;

use super::location::Locations;
use super::statistics::Statistics;
use crate::common::log_offset;
use crate::groups::Groups;

const FOLDS: u8 = 10;

/// Describes a pair by [`Inputs::WIDTH`] numbers from 0 to 1, the user's and the service's in turn,
/// as [`scan`](super::scan) reads them.
///
/// Each side has the mean, median and 85th percentile of its log values, three means over groups,
/// its latitude and longitude, and the similarity of the two locations. The user's groups are its
/// rows toward the service's place, network and provider. The service's are its provider's rows from
/// everywhere, from the user's place and from the user's network.
pub struct Inputs {
    /// The offset, the least logarithm and the span of the logarithms.
    scale: [f32; 3],
    groups: Groups,
    locations: Locations,
    statistics: Statistics,
}

impl Inputs {
    pub const WIDTH: usize = 18;

    /// Also returns the features to train on, for each of `data.rows`. Their statistics come from
    /// the other folds, so that no row's features hold its own value.
    ///
    /// `glove` is a text file of word vectors for the names of places.
    pub fn fit(data: &Training, glove: Option<&Path>, run: &Run) -> Result<(Self, Vec<[f32; Self::WIDTH]>)> {
        let offset = log_offset(data.rows);
        let logs = data.rows.iter().map(|row| (row.value + offset).ln());
        let (low, high) = logs.fold((f32::MAX, f32::MIN), |(low, high), log| (low.min(log), high.max(log)));
        let (groups, places) = Groups::new(data);
        let mut inputs = Self {
            scale: [offset, low, (high - low).max(f32::MIN_POSITIVE)],
            locations: Locations::new(data, &places, glove, run)?,
            statistics: Statistics::new(&[], &groups),
            groups,
        };
        inputs.learn(data.rows);

        let mut rng = run.rng(0);
        let folds: Vec<u8> = data.rows.iter().map(|_| rng.random_range(0..FOLDS)).collect();
        let mut features = vec![[0.0; Self::WIDTH]; data.rows.len()];
        let mut members: Vec<Vec<_>> = (0..FOLDS).map(|_| Vec::new()).collect();
        for ((row, features), &fold) in data.rows.iter().zip(&mut features).zip(&folds) {
            members[usize::from(fold)].push((row.cell(), features));
        }
        (0..FOLDS).into_par_iter().zip(members).try_for_each(|(fold, members)| {
            let others = data.rows.iter().zip(&folds).filter(|&(_, &other)| other != fold);
            let statistics = inputs.statistics_of(others.map(|(row, _)| row));
            members.into_iter().for_each(|(cell, features)| *features = inputs.describe(&statistics, cell));
            run.check()
        })?;
        Ok((inputs, features))
    }

    /// Takes the statistics from `rows` instead, on the same scale.
    pub fn learn(&mut self, rows: &[Row]) {
        self.statistics = self.statistics_of(rows.iter());
    }

    fn statistics_of<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Statistics {
        let rows: Vec<Row> = rows.map(|row| Row { value: self.target(row.value), ..*row }).collect();
        Statistics::new(&rows, &self.groups)
    }

    /// The features of a pair that is to be predicted.
    pub fn features(&self, cell: Cell) -> [f32; Self::WIDTH] {
        self.describe(&self.statistics, cell)
    }

    fn describe(&self, statistics: &Statistics, cell: Cell) -> [f32; Self::WIDTH] {
        let mut features = [self.locations.similarity(&self.groups, cell.user, cell.service); Self::WIDTH];
        for (side, statistics) in Side::BOTH.into_iter().zip(statistics.of(&self.groups, cell)) {
            let own = statistics.into_iter().chain(self.locations.coordinates(side, cell.entity(side)));
            features[side as usize..].iter_mut().step_by(2).zip(own).for_each(|(slot, value)| *slot = value);
        }
        features
    }

    /// The logarithm of a value, from 0 for the least training value to 1 for the greatest.
    pub fn target(&self, value: f32) -> f32 {
        let [offset, low, span] = self.scale;
        (((value + offset).ln() - low) / span).clamp(0.0, 1.0)
    }

    /// The inverse of [`Self::target`].
    pub fn value(&self, target: f32) -> f32 {
        let [offset, low, span] = self.scale;
        (low + span * target).exp() - offset
    }

    pub fn save(&self, out: &mut Writer) {
        out.put("scale", &self.scale);
        self.groups.save(&mut out.scope("groups"));
        self.locations.save(&mut out.scope("locations"));
        self.statistics.save(&mut out.scope("statistics"));
    }

    pub fn load(saved: &Reader, shape: Shape) -> Result<Self> {
        Ok(Self {
            scale: saved
                .get_finite("scale", &[3])?
                .try_into()
                .map_err(|_| Error::damaged("it has no scale"))?,
            groups: Groups::load(&saved.scope("groups"), shape)?,
            locations: Locations::load(&saved.scope("locations"), shape)?,
            statistics: Statistics::load(&saved.scope("statistics"), shape)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::testing::Sample;

    fn sample() -> Sample {
        let countries: &[&str] = &["New Spain", "New Spain", "Peru", "Atlantis"];
        let columns = [("country", countries), ("lat", &["0"; 4]), ("lon", &["0", "0", "180", "60"])];
        Sample::from_fn([4, 4, 1], |u, s, _| Some((1 + u + 4 * s) as f32)).with_attributes(&columns, &columns)
    }

    fn with_glove(text: &str) -> Result<Inputs> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        Inputs::fit(&sample().training(), Some(file.path()), &Run::new(0)).map(|(inputs, _)| inputs)
    }

    #[test]
    fn similarity_comes_from_words_and_else_from_coordinates() {
        let inputs = with_glove("\u{feff}new 3 0\r\nthe 9 9\r\nSpain 0 4\r\nperu 2 0\r\n").unwrap();
        let cosine = |service| 2.0 * inputs.features(Cell { user: 0, service, time: 0 })[17] - 1.0;
        for (service, expected) in [(1, 1.0), (2, 0.6), (3, 0.5)] {
            assert!((cosine(service) - expected).abs() < 1e-6, "{service}");
        }
    }

    #[test]
    fn a_broken_word_file_is_refused_by_line() {
        for (text, line) in [("new 1 2\nperu 1\n", "line 2"), ("a,b,c\n", "line 1"), ("", "line 1")] {
            assert!(with_glove(text).err().unwrap().to_string().contains(line), "{text}");
        }
    }

    #[test]
    fn a_rows_training_features_do_not_depend_on_its_value() {
        let mut sample = sample();
        let features = |sample: &Sample| Inputs::fit(&sample.training(), None, &Run::new(0)).unwrap().1;
        let before = features(&sample);
        // The row stays on its side of the median and within the range, so the scale stays too.
        sample.rows[4].value = 5.5;
        let after = features(&sample);
        assert_eq!(before[4], after[4]);
        assert_ne!(before, after);
    }
}
