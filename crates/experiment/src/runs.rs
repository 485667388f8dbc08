//! Making an experiment's runs, and keeping their records in its folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use qoscast::Predictions;
use qoscast::evaluate::Answers;
use qoscast_core::{AtomicFile, Error, Observation, Result, Run};

use crate::experiment::Experiment;
use crate::folder::{PREDICTIONS, RUNS, SPLITS};
use crate::job::{Job, Record};
use crate::outside;

impl Experiment {
    /// The runs that have no record yet, that failed, or whose predictions are wanted and were not kept.
    pub fn pending(&self) -> Vec<&Job> {
        let is_done = |job: &Job| {
            self.record(&job.id()).is_some_and(|record| record.error.is_none())
                && (!job.keep_predictions || self.predictions_path(&job.id()).exists())
        };
        self.jobs.iter().filter(|job| !is_done(job)).collect()
    }

    /// Where the predictions of the run with this id are, if they were kept.
    pub fn predictions_path(&self, id: &str) -> PathBuf {
        self.options.folder.join(PREDICTIONS).join(format!("{id}.csv.gz"))
    }

    fn save_predictions(&self, job: &Job, answers: Answers) -> Result<()> {
        let (folder, parts) = (self.options.folder.join(PREDICTIONS), job.setup.parts(self.data(job))?);
        std::fs::create_dir_all(&folder).map_err(Error::io("create", &folder))?;
        let mut table = parts.question().pairs_table();
        let value = |row: &Observation| if row.failed() { f32::NAN } else { row.value };
        table.number("value", parts.test.rows.iter().map(value).collect());
        table.number("prediction", answers.predictions);
        for (level, values) in answers.quantiles {
            table.number(&Predictions::quantile_name(level), values);
        }
        table.write(&self.predictions_path(&job.id()))
    }

    fn record_path(&self, id: &str) -> PathBuf {
        self.options.folder.join(RUNS).join(format!("{id}.json"))
    }

    /// A record that cannot be read counts as none, so that its run is made again.
    pub(super) fn record(&self, id: &str) -> Option<Record> {
        serde_json::from_slice(&std::fs::read(self.record_path(id)).ok()?).ok()
    }

    /// Makes the folder, so that one which cannot be written is refused before any run.
    pub fn prepare_folder(&self) -> Result<()> {
        let folder = self.options.folder.join(RUNS);
        std::fs::create_dir_all(&folder).map_err(Error::io("create", &folder))?;
        AtomicFile::create(&self.record_path("trial")).map(drop)
    }

    /// A run that is saved twice still has one record.
    pub fn save(&self, mut record: Record, run: &Run) -> Result<()> {
        if let Some(cause) = &record.error {
            run.notice(format!("{} failed on {}: {cause}", record.job.label, record.job.setup.name()));
        }
        if let Some(answers) = record.answers.take() {
            self.save_predictions(&record.job, answers)?;
        }
        let json = serde_json::to_vec_pretty(&record).expect("records are plain data");
        AtomicFile::write_whole(&self.record_path(&record.job.id()), &json)
    }

    /// Makes `pending` runs on this machine, at most `at_once` side by side. Each has threads of
    /// its own, so that its times are its own too.
    pub fn run(&self, pending: &[&Job], at_once: Option<usize>, run: &Run) -> Result<()> {
        self.prepare_folder()?;
        let threads = rayon::current_num_threads();
        let workers = at_once.or(self.suite.jobs).unwrap_or(threads).min(pending.len()).clamp(1, threads);
        let (task, next) = (run.task("running", pending.len() as u64), AtomicUsize::new(0));
        let work = |worker: usize| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads((threads + worker) / workers).build();
            let pool = pool.map_err(|cause| Error::limit(format!("cannot start the threads: {cause}")))?;
            while let Some(job) = pending.get(next.fetch_add(1, Ordering::Relaxed)) {
                let outside =
                    self.options.outside.iter().find(|own| job.outside.is_some() && own.name() == job.model);
                let record = pool.install(|| job.execute(self.data(job), outside.map(AsRef::as_ref), run));
                let saved = record.and_then(|record| self.save(record, run)).and_then(|()| task.advance(1));
                saved.inspect_err(|_| next.store(pending.len(), Ordering::Relaxed))?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|worker| scope.spawn(move || work(worker))).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a run catches its panics"))
        })
    }

    /// Writes every split into a folder of its own, and returns those folders.
    pub fn export_splits(&self, run: &Run) -> Result<Vec<PathBuf>> {
        let splits: BTreeMap<String, &Job> = self.jobs.iter().map(|job| (job.setup.name(), job)).collect();
        let task = run.task("exporting", splits.len() as u64);
        let export = |(name, job): (String, &Job)| {
            let folder = self.options.folder.join(SPLITS).join(name);
            outside::export(&job.setup.parts(self.data(job))?, &folder)?;
            task.advance(1).map(|()| folder)
        };
        splits.into_iter().map(export).collect()
    }
}
