//! The model being served. Readers take it without a lock; one thread keeps it up with the store.

mod follow;

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Instant;

use arc_swap::ArcSwap;
use qoscast::{Result, Run};

use crate::Options;
use crate::intake::{Intake, Newcomers};
use crate::served::Served;
use crate::store::{self, Store};
use follow::Reader;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The locks are taken in the order of their fields.
pub struct Live {
    pub options: Options,
    run: Run,
    served: ArcSwap<Served>,
    /// Held for the whole of a swap. It keeps the claim on the store.
    swapping: Mutex<Option<File>>,
    /// Held while `served` is replaced.
    reader: Mutex<Option<Reader>>,
    /// Held while a batch is checked and written, so that no swap comes between the two.
    pub intake: Mutex<Option<Intake>>,
    stored: AtomicI64,
    follower: OnceLock<Thread>,
    stuck: AtomicBool,
}

impl Live {
    /// Returns once every stored measurement is applied.
    pub fn open(options: Options, run: &Run) -> Result<Self> {
        let loaded = Arc::new(Served::load(&options, run)?);
        let live = Self {
            options,
            run: run.clone(),
            served: ArcSwap::new(loaded.clone()),
            swapping: Mutex::default(),
            reader: Mutex::default(),
            intake: Mutex::default(),
            stored: AtomicI64::new(0),
            follower: OnceLock::new(),
            stuck: AtomicBool::new(false),
        };
        // An option that stays in a start script must not overrule what was recorded since.
        live.adopt(&mut lock(&live.swapping), loaded, None, live.options.includes)?;
        Ok(live)
    }

    /// Swaps in the model file as it now is. On failure the old model stays.
    pub fn reload(&self, includes: Option<u64>) -> Result<()> {
        let mut claim = lock(&self.swapping);
        self.adopt(&mut claim, Arc::new(Served::load(&self.options, &self.run)?), includes, None)
    }

    /// How many stored measurements the file contains is `stated`, or else as recorded, or else
    /// `if_new`, or else as the file says.
    fn adopt(
        &self,
        claim: &mut Option<File>,
        loaded: Arc<Served>,
        stated: Option<u64>,
        if_new: Option<u64>,
    ) -> Result<()> {
        let what = format!("serving {} from {}", loaded.model.spec().name(), self.options.model.display());
        let wanted = |path: &&std::path::PathBuf| loaded.model.check_can_update().is_ok() || path.exists();
        let Some(path) = self.options.store.as_ref().filter(wanted) else {
            self.served.store(loaded);
            self.run.notice(format!("{what}, which takes no measurements"));
            return Ok(());
        };
        if claim.is_none() {
            *claim = Some(store::claim(path)?);
        }
        let (mut writer, reader) = (Store::create(path)?, Store::open(path)?);
        let includes = match (stated, reader.recorded(&loaded.file)?) {
            (None, Some(recorded)) => recorded,
            _ => reader.included_in(&loaded.model, stated.or(if_new))?,
        };
        if let Err(error) = loaded.keep_conversion(path) {
            self.run.notice(format!("the model file will be converted again at the next start: {error}"));
        }
        let start = loaded.including(includes);
        let (resumes, began) = (reader.is_latest(&start.file, includes)?, Instant::now());
        if resumes && lock(&self.intake).is_some() {
            self.run.notice(format!("{what}, which has not changed"));
            return Ok(());
        }
        let nearly = match resumes {
            true => start.resumed(&reader, &self.options, &self.run)?,
            false => start.leap(&reader, reader.end()?, &self.run)?,
        };
        // Writers wait only for what came during the long replay.
        let (mut old_reader, mut intake) = (lock(&self.reader), lock(&self.intake));
        let served = nearly.leap(&reader, reader.end()?, &self.run)?;
        // A restart has to work on a full disk, so it writes nothing.
        if !resumes {
            writer.record(&served.file, includes, &served.model, &[nearly.applied, served.applied])?;
        }
        let stored = served.applied.rows;
        *intake = Some(Intake { store: writer, newcomers: Newcomers::between(&loaded.model, &served.model) });
        *old_reader = Some(Reader::new(reader, began.elapsed()));
        self.stored.store(stored, Ordering::Release);
        self.served.store(Arc::new(served));
        self.run.notice(format!(
            "{what}; of the {stored} measurements in {}, the file contains {includes} and {} were applied",
            path.display(),
            stored - includes
        ));
        Ok(())
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.load_full()
    }

    pub fn seed(&self) -> u64 {
        self.run.seed
    }

    pub fn notice(&self, message: impl AsRef<str>) {
        self.run.notice(message);
    }

    pub fn stored(&self) -> i64 {
        self.stored.load(Ordering::Acquire)
    }

    /// Tells of a batch that is on disk.
    pub fn has_stored(&self, last: i64) {
        self.stored.store(last, Ordering::Release);
        self.wake();
    }

    fn wake(&self) {
        if let Some(follower) = self.follower.get() {
            follower.unpark();
        }
    }

    /// Whether stored measurements cannot be applied.
    pub fn is_stuck(&self) -> bool {
        self.stuck.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.run.cancel();
        self.wake();
    }
}
