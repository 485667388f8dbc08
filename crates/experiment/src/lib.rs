//! Suites of experiments, and their reports.
//!
//! A [`Suite`] expands into [`Job`]s. A job and its data are all that a run needs, so it can be
//! executed anywhere. Its [`Record`] is saved under the job's id, and the [`Report`] is made from
//! the saved records alone.

mod data;
mod disturb;
mod holdout;
mod job;
mod loader;
pub mod outside;
mod protocol;
mod provenance;
mod report;
mod runs;
mod setup;
mod study;
mod suite;
mod variant;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use qoscast_core::{Dataset, Error, Result, Run};

pub use data::{Measurements, pack, unpack};
pub use disturb::{Noise, NoiseKind};
pub use holdout::Holdout;
pub use job::{Job, Record, quantile_levels};
use loader::{Loaded, Loader};
use outside::Outside;
pub use protocol::Rules;
use provenance::{NamedFiles, VERSION};
pub use report::Report;
pub use setup::{Parts, Setup};
use study::{Condition, Study};
pub use suite::{SHIPPED, Suite};
use variant::Variant;

const RUNS: &str = "runs";
const SPLITS: &str = "splits";
const MOST_RUNS: usize = 200_000;

fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("jobs are plain data");
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&json))
}

/// `text`, made safe as a part of a file's name.
fn file_name(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(60).collect()
}

#[derive(Default)]
pub struct Options {
    /// Where the records and the report go.
    pub folder: PathBuf,
    /// Searched for data after the suite's own folder, and before the cache of `qoscast fetch`.
    pub data_folders: Vec<PathBuf>,
    /// Data that is already in memory, by the name that the suite uses.
    pub tables: BTreeMap<String, Measurements>,
    /// Each joins the studies that name it or, if none does, all.
    pub outside: Vec<Arc<dyn Outside>>,
    /// Unless empty, the only built-in models that run. The report keeps the others' finished runs.
    pub only: Vec<String>,
    /// Replaces the `reference` of every study.
    pub reference: Option<String>,
    pub keep_predictions: bool,
    /// How the experiment was started, for the report.
    pub command: String,
}

/// One study on one data set.
#[derive(Clone)]
struct Block {
    study: Study,
    data: Arc<Loaded>,
    conditions: Vec<Condition>,
    rows: Vec<Row>,
}

/// One model of a block.
#[derive(Clone)]
struct Row {
    variant: Variant,
    /// Whether its runs are to be made.
    chosen: bool,
    /// The id of each run, by condition and round.
    runs: Vec<Vec<String>>,
}

/// A suite with its data, and a folder that remembers which runs are done.
pub struct Experiment {
    suite: Suite,
    options: Options,
    seed: u64,
    /// Optional data that was not found.
    absent: BTreeSet<String>,
    blocks: Vec<Block>,
    /// Each chosen run once, the first round of all before the second of any.
    jobs: Vec<Job>,
}

/// The rows of each study, checked before any data is read.
fn plan(suite: &mut Suite, options: &Options) -> Result<Vec<Vec<Row>>> {
    let only = options.only.iter().map(|name| variant::model_name(name, &options.outside));
    let only = only.collect::<Result<BTreeSet<_>>>()?;
    let named =
        BTreeSet::from_iter(suite.studies.iter().flat_map(|study| &study.models).map(|entry| &*entry.model));
    let joining =
        Vec::from_iter(options.outside.iter().map(|own| own.name()).filter(|name| !named.contains(name)));
    let mut all = Vec::new();
    for study in &mut suite.studies {
        study.reference = options.reference.clone().or(study.reference.take());
        if study.data.is_empty() {
            study.data.extend(options.tables.keys().cloned());
        }
        if study.data.is_empty() {
            return Err(Error::usage(format!(
                "the study {:?} has no data; add a [source.NAME] table with files = [\"probes.csv\"]",
                study.name
            )));
        }
        let variants = study.variants(&options.outside, &joining)?;
        let is_named = |variant: &Variant| only.is_empty() || only.contains(&variant.model);
        let takes_part = variants.iter().any(is_named);
        let row = |variant: Variant| Row {
            chosen: is_named(&variant) || (takes_part && variant.outside.is_some()),
            variant,
            runs: Vec::new(),
        };
        all.push(Vec::from_iter(variants.into_iter().map(row)));
    }
    let labels = BTreeSet::from_iter(all.iter().flatten().map(|row| &*row.variant.label));
    match suite
        .studies
        .iter()
        .filter_map(|study| study.reference.as_deref())
        .find(|label| !labels.contains(label))
    {
        None => Ok(all),
        Some(label) => Err(Error::usage(format!(
            "the reference {label:?} is no study's row; choose one of {}",
            Vec::from_iter(labels).join(", ")
        ))),
    }
}

impl Experiment {
    /// Reads the data and lists the runs. Round `i` has the run's seed plus `i`.
    pub fn new(mut suite: Suite, mut options: Options, run: &Run) -> Result<Self> {
        report::check_folder(&options.folder)?;
        let planned = plan(&mut suite, &options)?;
        let mut loader = Loader::new(&suite, &options.data_folders, std::mem::take(&mut options.tables));
        let (mut blocks, mut jobs, mut files, mut count) = (Vec::new(), Vec::new(), NamedFiles::default(), 0);
        for (study, rows) in suite.studies.iter().zip(planned) {
            let needed = rows.iter().any(|row| row.chosen);
            for name in study.data.iter().filter(|_| needed || options.folder.join(RUNS).exists()) {
                let Some(data) = loader.load(name, study, needed, run)? else { continue };
                let conditions = study.conditions(data.test_rows);
                count += rows.len() * conditions.len() * study.rounds() as usize;
                if count > MOST_RUNS {
                    return Err(Error::limit(format!("the suite has more than {MOST_RUNS} runs; divide it")));
                }
                let mut block = Block { study: study.clone(), data, conditions, rows: rows.clone() };
                jobs.extend(block.list_runs(run.seed, &mut files)?);
                blocks.push(block);
            }
        }
        if jobs.is_empty() {
            return Err(Error::usage("the suite has nothing to run; check its models and data"));
        }
        let mut ids = BTreeSet::new();
        jobs.retain(|job| ids.insert(job.id()));
        jobs.sort_by_key(|job| job.setup.seed.wrapping_sub(run.seed));
        jobs.iter_mut().for_each(|job| job.keep_predictions = options.keep_predictions);
        let absent = loader.absent;
        Ok(Self { suite, options, seed: run.seed, absent, blocks, jobs })
    }

    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// The data of one of [`Self::jobs`].
    pub fn data(&self, job: &Job) -> &Arc<Dataset> {
        let Setup { data: name, fingerprint, .. } = &job.setup;
        let mut all = self.blocks.iter().map(|block| &block.data);
        let own = all.find(|data| data.name == *name && data.fingerprint == *fingerprint);
        &own.expect("the job is one of this experiment's").data
    }
}

impl Block {
    /// Fills in the ids of every row's runs, and gives those of the chosen rows.
    fn list_runs(&mut self, seed: u64, files: &mut NamedFiles) -> Result<Vec<Job>> {
        let (Self { study, data, conditions, rows }, mut jobs) = (self, Vec::new());
        for Row { variant, chosen, runs } in rows {
            let files = files.of(&variant.settings)?;
            let job = |condition: &Condition, round: u32| {
                let setup = Setup {
                    data: data.name.clone(),
                    fingerprint: data.fingerprint.clone(),
                    interval: data.data.timeline.map(|timeline| timeline.step),
                    symmetric: data.data.symmetric,
                    better: data.better,
                    rules: study.protocol.rules.clone(),
                    holdout: condition.holdout,
                    noise: condition.noise,
                    test_rows: study.test_rows,
                    seed: seed.wrapping_add(round.into()),
                };
                let Variant { model, label, settings, outside, each_slice, .. } = variant.clone();
                Job {
                    version: VERSION.into(),
                    outside: outside.as_ref().map(|(own, _)| own.revision(&setup)),
                    settings: outside.map_or(settings, |(_, changes)| changes.into()),
                    files: files.clone(),
                    keep_predictions: false,
                    setup,
                    model,
                    each_slice,
                    label,
                }
            };
            for condition in &*conditions {
                let rounds = Vec::from_iter((0..study.rounds()).map(|round| job(condition, round)));
                runs.push(rounds.iter().map(Job::id).collect());
                jobs.extend(rounds.into_iter().filter(|_| *chosen));
            }
        }
        Ok(jobs)
    }
}
