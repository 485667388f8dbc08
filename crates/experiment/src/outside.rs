//! Models that are not qoscast's, and the files that they read and write.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use qoscast::Predictions;
pub use qoscast::evaluate::{Answers, Question};
use qoscast_core::{Dataset, Error, Observation, Result, Run, Side};
use qoscast_io::{PairReader, ReadOptions, Zero, read_dataset};
use serde_json::{Map, Value};

use crate::folder::SPLITS;
use crate::provenance::file_digest;
use crate::setup::{Parts, Setup};
use crate::tally::quantile_levels;

pub trait Outside: Send + Sync {
    fn name(&self) -> &str;

    /// A saved run is used again only while this stays the same.
    fn revision(&self, setup: &Setup) -> String;

    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// `changes` are the study's to the model's settings.
    fn answer(&self, setup: &Setup, changes: &Value, question: Question, run: &Run) -> Result<Answers>;
}

/// The parameters of an outside model.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Settings {
    /// Where a study makes no change.
    pub values: Map<String, Value>,
    /// It also takes names that are not among these.
    pub open: bool,
}

impl Settings {
    pub(super) fn changed(mut self, model: &str, changes: &Map<String, Value>) -> Result<Value> {
        if let Some(key) = changes.keys().find(|key| !self.open && !self.values.contains_key(*key)) {
            let known = Vec::from_iter(self.values.keys().map(String::as_str)).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(Error::usage(format!("{model} has no setting {key:?}; it has {known}")));
        }
        self.values.extend(changes.clone());
        Ok(self.values.into())
    }
}

/// Writes what an outside model may know of a split. The test rows come without their values.
pub(super) fn export(parts: &Parts, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    let question = parts.question();
    question.training_table().write(&folder.join("train.csv.gz"))?;
    question.pairs_table().write(&folder.join("test.csv.gz"))?;
    Side::BOTH.into_iter().try_for_each(|side| {
        question.attributes_table(side).write(&folder.join(format!("{}s.csv.gz", side.noun())))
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
        Self { name: name.into(), splits: folder.join(SPLITS) }
    }

    fn path(&self, setup: &Setup) -> PathBuf {
        let named = |ending| self.splits.join(setup.name()).join(format!("{}.{ending}", self.name));
        ["csv", "csv.gz", "parquet"].map(named).into_iter().find(|path| path.exists()).unwrap_or(named("csv"))
    }
}

/// One column of a file of predictions, in the order of the test rows.
fn read_column(
    path: &str,
    column: &str,
    header: &[String],
    question: Question,
    run: &Run,
) -> Result<Vec<f32>> {
    let is_other =
        |name: &&String| !["user", "service", "time", column].contains(&name.to_lowercase().as_str());
    let options = ReadOptions {
        value_column: Some(column.into()),
        ignore_column: header.iter().filter(is_other).cloned().collect(),
        zero: Some(Zero::Value),
        ..ReadOptions::default()
    };
    let (given, _) = read_dataset(&[path.to_owned()], &options, run)?;
    fn ids<'a>(data: &'a Dataset, row: &Observation) -> [&'a str; 2] {
        Side::BOTH.map(|side| data.entities(side).ids.name(row.entity(side)))
    }
    let values: HashMap<_, f32> =
        given.successes().map(|row| ((ids(&given, row), row.time), row.value)).collect();
    let value = |row: &Observation| {
        let [user, service] = ids(question.test, row);
        values.get(&([user, service], question.slice(row).unwrap_or(0))).copied().ok_or_else(|| {
            Error::data(format!(
                "{path} has no {column} for user {user:?} and service {service:?}; \
                 give every row of test.csv.gz, with all its columns, a {column} from 0 up"
            ))
        })
    };
    question.test.rows.iter().map(value).collect()
}

impl Outside for PredictionFiles {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self, setup: &Setup) -> String {
        file_digest(&self.path(setup)).unwrap_or_default()
    }

    fn answer(&self, setup: &Setup, _: &Value, question: Question, run: &Run) -> Result<Answers> {
        let path = self.path(setup).to_string_lossy().into_owned();
        let header = PairReader::open(&path, &ReadOptions::default(), run)?.header().to_vec();
        let read = |column: &str| read_column(&path, column, &header, question, run);
        let levels = quantile_levels().into_iter().map(|level| (level, Predictions::quantile_name(level)));
        let quantiles = levels.filter(|(_, name)| header.contains(name));
        Ok(Answers {
            predictions: read("prediction")?,
            quantiles: quantiles.map(|(level, name)| Ok((level, read(&name)?))).collect::<Result<_>>()?,
            ..Answers::default()
        })
    }
}
