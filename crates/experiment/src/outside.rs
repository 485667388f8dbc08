//! Models that are not qoscast's, and the tables that they get.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use qoscast_core::{Cell, Dataset, Error, Result, Run, Side};
use qoscast_io::{ReadOptions, Texts, read_dataset};

use super::protocol::{Parts, Setup};
use qoscast::table::Table;

/// One prediction for each cell that was asked for, and the time taken where it is known.
pub struct Answers {
    pub predictions: Vec<f32>,
    pub fit_seconds: Option<f64>,
    pub predict_seconds: Option<f64>,
}

pub trait Outside: Send + Sync {
    fn name(&self) -> &str;

    /// A saved run is used again only while this stays the same.
    fn revision(&self, setup: &Setup) -> String;

    /// Learns from `train` and answers for `cells`, which are numbered like its rows.
    fn answer(&self, setup: &Setup, train: &Dataset, cells: &[Cell], run: &Run) -> Result<Answers>;
}

/// The columns `user`, `service` and, where `frame` has time, `time`, which is the slice's number.
pub fn pairs_table(frame: &Dataset, cells: impl Iterator<Item = Cell> + Clone) -> Table {
    let mut table = Table::default();
    for side in Side::BOTH {
        let ids = &frame.entities(side).ids;
        table.text(side.noun(), cells.clone().map(|cell| ids.name(cell.entity(side))).collect());
    }
    if frame.timeline.is_some() {
        table.whole("time", cells.map(|cell| cell.time.into()).collect());
    }
    table
}

/// The rows that have a value: the columns of [`pairs_table`], then `value`.
pub fn training_table(train: &Dataset) -> Table {
    let rows = train.rows.iter().filter(|row| !row.failed());
    let mut table = pairs_table(train, rows.clone().map(|row| train.cell(row)));
    table.number("value", rows.map(|row| row.value).collect());
    table
}

/// The ids of one side, and a column for each attribute.
pub fn attributes_table(data: &Dataset, side: Side) -> Table {
    let (entities, mut table) = (data.entities(side), Table::default());
    table.text(side.noun(), entities.ids.names().collect());
    for column in &entities.columns {
        let values = (0..entities.len() as u32).map(|entity| column.get(entity).unwrap_or(""));
        table.text(&column.name, values.collect::<Texts>());
    }
    table
}

/// Writes what an outside model may know of a split. The test rows come without their values.
pub(super) fn export(Parts { train, test }: &Parts, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    training_table(train).write(&folder.join("train.csv.gz"))?;
    pairs_table(test, test.rows.iter().map(|row| test.cell(row))).write(&folder.join("test.csv.gz"))?;
    Side::BOTH.into_iter().try_for_each(|side| {
        attributes_table(train, side).write(&folder.join(format!("{}s.csv.gz", side.noun())))
    })
}

/// A model whose predictions lie in each exported split's folder as `NAME.csv`.
pub struct PredictionFiles {
    name: String,
    splits: PathBuf,
}

impl PredictionFiles {
    /// `folder` is the experiment's.
    pub fn new(name: &str, folder: &Path) -> Self {
        Self { name: name.into(), splits: folder.join(super::SPLITS) }
    }

    fn path(&self, setup: &Setup) -> PathBuf {
        let named = |ending| self.splits.join(setup.name()).join(format!("{}.{ending}", self.name));
        ["csv", "csv.gz", "parquet"].map(named).into_iter().find(|path| path.exists()).unwrap_or(named("csv"))
    }
}

impl Outside for PredictionFiles {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self, setup: &Setup) -> String {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&std::fs::read(self.path(setup)).unwrap_or_default()))
    }

    fn answer(&self, setup: &Setup, train: &Dataset, cells: &[Cell], run: &Run) -> Result<Answers> {
        let path = self.path(setup).to_string_lossy().into_owned();
        let options = ReadOptions { value_column: Some("prediction".into()), ..ReadOptions::default() };
        let (given, _) = read_dataset(std::slice::from_ref(&path), &options, run)?;
        fn key<'a>(data: &'a Dataset, cell: &Cell, slice: i64) -> (&'a str, &'a str, i64) {
            (data.users.ids.name(cell.user), data.services.ids.name(cell.service), slice)
        }
        let values: HashMap<_, f32> =
            given.successes().map(|row| (key(&given, &given.cell(row), row.time), row.value)).collect();
        let predictions = cells.iter().map(|cell| {
            let key = key(train, cell, cell.time.into());
            values.get(&key).copied().ok_or_else(|| {
                Error::Data(format!(
                    "{path} has no prediction for user {:?} and service {:?}; \
                     give every row of test.csv.gz, with all its columns, a prediction from 0 up",
                    key.0, key.1
                ))
            })
        });
        Ok(Answers {
            predictions: predictions.collect::<Result<_>>()?,
            fit_seconds: None,
            predict_seconds: None,
        })
    }
}
