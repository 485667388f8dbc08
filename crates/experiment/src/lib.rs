//! Suites of experiments, and their reports.
//!
//! A [`Suite`] expands into [`Job`]s. A job and its data are all that a run needs, so it can be
//! executed anywhere. Its [`Record`] is saved under the job's id, and the [`Report`] is made from
//! the saved records alone.

mod data;
mod disturb;
mod job;
pub mod outside;
mod protocol;
mod report;
mod runs;
mod study;
mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use qoscast_core::{Better, Dataset, Error, Result, Run};
use serde_json::Value;

use data::{Cut, Source};
pub use data::{pack, unpack};
pub use disturb::{Noise, NoiseKind};
pub use job::{Job, Record};
use outside::Outside;
pub use protocol::{Parts, Rules, Setup};
pub use report::Report;
use study::{Condition, Study, Variant};
pub use suite::{SHIPPED, Suite};

use qoscast::Preset;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SPLITS: &str = "splits";
const MOST_RUNS: usize = 200_000;

fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("jobs are plain data");
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&json))
}

#[derive(Clone, Default)]
pub struct Options {
    /// Where the records and the report go.
    pub folder: PathBuf,
    /// Searched for data after the suite's own folder, and before the cache of `qoscast fetch`.
    pub data_folders: Vec<PathBuf>,
    /// Data that is already in memory, by the name that the suite uses.
    pub tables: BTreeMap<String, Arc<Dataset>>,
    /// They join every study.
    pub outside: Vec<Arc<dyn Outside>>,
}

/// One data set as a study uses it.
struct Loaded {
    name: String,
    cut: Option<Cut>,
    /// Whether it is one of the public sets, so that published figures may apply.
    public: bool,
    simulated: bool,
    credit: String,
    better: Option<Better>,
    fingerprint: String,
    data: Arc<Dataset>,
}

/// One study on one data set.
struct Block {
    study: Study,
    data: Arc<Loaded>,
    variants: Vec<Variant>,
    conditions: Vec<Condition>,
    /// The id of each run, by variant, condition and round.
    runs: Vec<Vec<Vec<String>>>,
}

/// A suite with its data, and a folder that remembers which runs are done.
pub struct Experiment {
    suite: Suite,
    options: Options,
    seed: u64,
    data: Vec<Arc<Loaded>>,
    /// Optional data that was not found.
    absent: BTreeSet<String>,
    blocks: Vec<Block>,
    /// Each run once, the first round of all before the second of any.
    jobs: Vec<Job>,
}

impl Experiment {
    /// Reads the data and lists the runs. Round `i` has the run's seed plus `i`.
    pub fn new(suite: Suite, options: Options, run: &Run) -> Result<Self> {
        suite.check_models()?;
        let (data, absent, blocks, jobs) = Default::default();
        let mut experiment = Self { suite, options, seed: run.seed, data, absent, blocks, jobs };
        for mut study in experiment.suite.studies.clone() {
            if study.data.is_empty() {
                study.data.extend(experiment.options.tables.keys().cloned());
            }
            if study.data.is_empty() {
                return Err(Error::Usage(format!(
                    "the study {:?} has no data; add a [source.NAME] table with files = [\"probes.csv\"]",
                    study.name
                )));
            }
            for name in &study.data {
                if let Some(data) = experiment.load(name, study.cut, run)? {
                    experiment.add_block(&study, data)?;
                }
            }
        }
        if experiment.jobs.is_empty() {
            return Err(Error::Usage("the suite has nothing to run; check its models and data".into()));
        }
        let used = |data: &Arc<Loaded>| experiment.blocks.iter().any(|block| Arc::ptr_eq(&block.data, data));
        experiment.data.retain(used);
        let mut ids = BTreeSet::new();
        experiment.jobs.retain(|job| ids.insert(job.id()));
        experiment.jobs.sort_by_key(|job| job.setup.seed.wrapping_sub(run.seed));
        Ok(experiment)
    }

    fn load(&mut self, name: &str, cut: Option<Cut>, run: &Run) -> Result<Option<Arc<Loaded>>> {
        let known = self.data.iter().find(|data| data.name == name && data.cut == cut);
        if known.is_some() || self.absent.contains(name) {
            return Ok(known.cloned());
        }
        let (source, public) = self.source(name)?;
        let data = match (cut, self.options.tables.get(name)) {
            (Some(cut), _) => self.load(name, None, run)?.map(|whole| Arc::new(cut.apply(&whole.data))),
            (None, Some(table)) => Some(table.clone()),
            (None, None) => {
                let own =
                    (!public).then_some(&self.suite.folder).into_iter().chain(&self.options.data_folders);
                let roots: Vec<PathBuf> = own.cloned().collect();
                source.read(name, &roots, run)?.map(Arc::new)
            }
        };
        let Some(data) = data else {
            if !source.optional {
                return Err(source.not_found(name));
            }
            if self.absent.insert(name.into()) {
                run.notice(format!("left out: {}", source.not_found(name)));
            }
            return Ok(None);
        };
        self.data.push(Arc::new(Loaded {
            name: name.into(),
            simulated: source.is_simulated(),
            cut,
            public: public && cut.is_none(),
            better: source.better.or(Better::from_name(&data.names.value)),
            credit: source.credit,
            fingerprint: data.fingerprint(),
            data,
        }));
        Ok(self.data.last().cloned())
    }

    /// What a name in `data` stands for, and whether that is a public set.
    fn source(&self, name: &str) -> Result<(Source, bool)> {
        if self.options.tables.contains_key(name) {
            return Ok((Source::default(), false));
        }
        let public = Source::public();
        match (self.suite.sources.get(name), public.get(name)) {
            (Some(own), _) => Ok((own.clone(), false)),
            (None, Some(source)) => Ok((source.clone(), true)),
            (None, None) => Err(Error::Usage(format!(
                "there is no data {name:?}; describe it in a [source.NAME] table, or use one of {}",
                self.suite.sources.keys().chain(public.keys()).cloned().collect::<Vec<_>>().join(", ")
            ))),
        }
    }

    fn add_block(&mut self, study: &Study, data: Arc<Loaded>) -> Result<()> {
        let (mut variants, conditions) = (study.variants()?, study.conditions());
        for name in self.options.outside.iter().map(|model| model.name()) {
            if variants.iter().any(|variant| variant.label == name) {
                return Err(Error::Usage(format!("two models are called {name:?}; rename the outside one")));
            }
            let (label, model) = (name.into(), name.into());
            variants.push(Variant {
                label,
                model,
                settings: Value::Null,
                preset: Preset::Default,
                each_slice: false,
            });
        }
        if self.jobs.len() + variants.len() * conditions.len() * study.rounds() as usize > MOST_RUNS {
            return Err(Error::Limit(format!("the suite has more than {MOST_RUNS} runs; divide it")));
        }
        let mut add = |variant: &Variant, condition: &Condition, round: u32| {
            let setup = Setup {
                data: data.name.clone(),
                fingerprint: data.fingerprint.clone(),
                symmetric: data.data.symmetric,
                better: data.better,
                rules: study.protocol.rules.clone(),
                density: condition.density,
                noise: condition.noise,
                test_rows: study.test_rows,
                seed: self.seed.wrapping_add(round.into()),
            };
            let Variant { model, settings, each_slice, .. } = variant.clone();
            let outside = self.options.outside.iter().find(|own| settings.is_null() && own.name() == model);
            let outside = outside.map(|model| model.revision(&setup));
            let job = Job { version: VERSION.into(), setup, model, settings, each_slice, outside };
            let id = job.id();
            self.jobs.push(job);
            id
        };
        let runs = variants.iter().map(|variant| {
            let rounds =
                |condition| (0..study.rounds()).map(|round| add(variant, condition, round)).collect();
            conditions.iter().map(rounds).collect()
        });
        let runs = runs.collect();
        self.blocks.push(Block { study: study.clone(), data, variants, conditions, runs });
        Ok(())
    }

    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// The data of one of [`Self::jobs`].
    pub fn data(&self, job: &Job) -> &Arc<Dataset> {
        let Setup { data: name, fingerprint, .. } = &job.setup;
        let own = self.data.iter().find(|data| data.name == *name && data.fingerprint == *fingerprint);
        &own.expect("the job is one of this experiment's").data
    }
}
