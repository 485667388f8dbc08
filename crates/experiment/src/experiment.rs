//! A suite with its data, and the list of its runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use qoscast_core::{Dataset, Error, Result, Run};

use crate::block::{Block, Row};
use crate::data::Measurements;
use crate::folder::{RUNS, check_folder};
use crate::job::Job;
use crate::loader::Loader;
use crate::outside::Outside;
use crate::provenance::NamedFiles;
use crate::setup::Setup;
use crate::suite::Suite;
use crate::variant::{self, Variant};

const MOST_RUNS: usize = 200_000;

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

/// A suite with its data, and a folder that remembers which runs are done.
pub struct Experiment {
    pub(crate) suite: Suite,
    pub(crate) options: Options,
    pub(crate) seed: u64,
    /// Optional data that was not found.
    pub(crate) absent: BTreeSet<String>,
    pub(crate) blocks: Vec<Block>,
    /// Each chosen run once, the first round of all before the second of any.
    pub(crate) jobs: Vec<Job>,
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
        check_folder(&options.folder)?;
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
