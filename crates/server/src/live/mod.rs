//! The model being served. Readers take it without a lock; one thread keeps it up with the store.

mod follow;
mod swap;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use axum::http::StatusCode;
use qoscast::{Error, Result, Run};

use crate::accuracy::RecentAccuracy;
use crate::intake::Intake;
use crate::problem::{ApiResult, Problem};
use crate::served::Served;
use crate::store::Store;
use crate::{Options, refit};
use follow::Reader;

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a thread that has to go on from dying of a panic in `work`.
pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::unsupported("it panicked")))
}

/// The locks are taken in the order of their fields.
pub struct Live {
    pub options: Options,
    pub run: Run,
    /// Empty until a server that was given no model has a value to fit.
    served: ArcSwapOption<Served>,
    /// Held for the whole of a swap. It keeps the claim on the store.
    swapping: Mutex<Option<File>>,
    /// Held while `served` is replaced.
    reader: Mutex<Option<Reader>>,
    /// Held while a batch is checked and written, so that no swap comes between the two.
    pub intake: Mutex<Option<Intake>>,
    pub accuracy: Mutex<RecentAccuracy>,
    pub refits: Mutex<refit::Status>,
    stored: AtomicI64,
    follower: OnceLock<Thread>,
    stuck: AtomicBool,
    store_lost: AtomicBool,
}

impl Live {
    /// Returns once every stored measurement is applied.
    pub fn open(options: Options, run: &Run) -> Result<Self> {
        let live = Self {
            options,
            run: run.clone(),
            served: ArcSwapOption::empty(),
            swapping: Mutex::default(),
            reader: Mutex::default(),
            intake: Mutex::default(),
            accuracy: Mutex::default(),
            refits: Mutex::default(),
            stored: AtomicI64::new(0),
            follower: OnceLock::new(),
            stuck: AtomicBool::new(false),
            store_lost: AtomicBool::new(false),
        };
        // An option that stays in a start script must not overrule what was recorded since.
        live.adopt(None, live.options.includes)?;
        live.fit_first_model()?;
        Ok(live)
    }

    pub fn served_if_any(&self) -> Option<Arc<Served>> {
        self.served.load_full()
    }

    pub fn served(&self) -> ApiResult<Arc<Served>> {
        self.served_if_any().ok_or_else(|| {
            let message = "the server has no model yet; send a measurement with a value to /v1/measurements";
            Problem::new(StatusCode::CONFLICT, message)
        })
    }

    /// Waits until what is served satisfies `condition`, and says whether that came in time.
    pub async fn wait_until(&self, patience: Duration, condition: impl Fn(&Served) -> bool) -> bool {
        let met = async {
            while !self.served_if_any().is_some_and(|served| condition(&served)) {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
        };
        tokio::time::timeout(patience, met).await.is_ok()
    }

    /// Runs `work` while nothing else is written, and no model is swapped.
    pub fn with_intake<T>(&self, work: impl FnOnce(&mut Intake) -> ApiResult<T>) -> ApiResult<T> {
        let mut intake = lock(&self.intake);
        let Some(intake) = intake.as_mut() else {
            self.served()?.model.check_can_update()?;
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "this server was started read-only, and changes nothing",
            ));
        };
        // Not even a retry is acknowledged from a store that is gone.
        intake.write(self, Store::check_intact)?;
        work(intake)
    }

    pub fn stored(&self) -> i64 {
        self.stored.load(Ordering::Acquire)
    }

    /// Tells of a batch that is on disk.
    pub fn has_stored(&self, last: i64) {
        self.stored.store(last, Ordering::Release);
        self.wake();
    }

    pub fn wake(&self) {
        if let Some(follower) = self.follower.get() {
            follower.unpark();
        }
    }

    pub fn has_lost_store(&self) {
        self.store_lost.store(true, Ordering::Relaxed);
    }

    /// What keeps the server from learning, if anything does.
    pub fn fault(&self) -> Option<&'static str> {
        if self.store_lost.load(Ordering::Relaxed) {
            Some("the store was deleted, replaced or truncated; restart the server")
        } else {
            self.stuck.load(Ordering::Relaxed).then_some("measurements are not being applied; see the log")
        }
    }

    /// Sleeps, and says whether the server is to go on.
    pub fn sleep(&self, length: Duration) -> bool {
        let until = std::time::Instant::now() + length;
        while self.run.check().is_ok() && std::time::Instant::now() < until {
            std::thread::park_timeout(until.saturating_duration_since(std::time::Instant::now()));
        }
        self.run.check().is_ok()
    }
}
