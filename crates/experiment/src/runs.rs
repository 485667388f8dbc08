//! Making an experiment's runs, and keeping their records in its folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use qoscast_core::{AtomicFile, Error, Result, Run};

use super::{Experiment, Job, Record, SPLITS, outside};

const RUNS: &str = "runs";

impl Experiment {
    /// The runs that have no record yet, or that failed.
    pub fn pending(&self) -> Vec<&Job> {
        self.jobs
            .iter()
            .filter(|job| self.record(&job.id()).is_none_or(|record| record.error.is_some()))
            .collect()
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
    pub fn save(&self, record: &Record, run: &Run) -> Result<()> {
        if let Some(cause) = &record.error {
            run.notice(format!("{} failed on {}: {cause}", record.job.model, record.job.setup.name()));
        }
        let json = serde_json::to_vec_pretty(record).expect("records are plain data");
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
            let pool = pool.map_err(|cause| Error::Limit(format!("cannot start the threads: {cause}")))?;
            while let Some(job) = pending.get(next.fetch_add(1, Ordering::Relaxed)) {
                let outside =
                    self.options.outside.iter().find(|own| job.outside.is_some() && own.name() == job.model);
                let record = pool.install(|| job.execute(self.data(job), outside.map(AsRef::as_ref), run));
                let saved = record.and_then(|record| self.save(&record, run)).and_then(|()| task.advance(1));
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
