//! The thread that applies stored measurements to the served model.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use qoscast::core::{Meter, Observer};
use qoscast::{Error, Result};

use super::{Live, lock};
use crate::served::Served;
use crate::store::Store;

/// Much of an update's cost is fixed, so after each the thread rests three times as long as it
/// worked, within these bounds, and lets batches gather.
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_millis(500);
const BETWEEN_RETRIES: Duration = Duration::from_secs(2);
/// A snapshot is saved once a restart would spend so long on updates, and so many times as long as
/// saving takes.
const WORTH_A_SNAPSHOT: Duration = Duration::from_secs(5);
const UPDATING_PER_SAVING: u32 = 50;

pub struct Reader {
    store: Store,
    /// The time spent on updates since the last snapshot.
    unsaved: Duration,
    time_to_save: Duration,
}

impl Reader {
    pub fn new(store: Store, unsaved: Duration) -> Self {
        Self { store, unsaved, time_to_save: Duration::ZERO }
    }
}

/// Gives up the core at each step of an update, so that a request on the same core waits for one
/// step and not for a whole time slice.
struct Polite;

impl Meter for Polite {
    fn advance(&self, _: u64) {
        thread::yield_now();
    }
}

impl Observer for Polite {
    fn start(&self, _: &str, _: u64) -> Box<dyn Meter> {
        Box::new(Self)
    }

    fn notice(&self, _: &str) {}
}

impl Live {
    /// Applies what is new in the store, and gives the model that this replaced.
    fn catch_up(&self) -> Result<Option<Arc<Served>>> {
        let mut reader = lock(&self.reader);
        let end = lock(&self.intake).as_mut().map(|intake| intake.store.close_step()).transpose()?;
        let (served, began) = (self.served(), Instant::now());
        let Some((reader, end)) = reader.as_mut().zip(end.filter(|&end| end != served.applied)) else {
            return Ok(None);
        };
        let mut run = self.run.clone();
        run.observer = Some(Arc::new(Polite));
        let next = Arc::new(served.walk(&reader.store, end, &run)?);
        self.served.store(next.clone());
        reader.unsaved += began.elapsed();
        if reader.unsaved > WORTH_A_SNAPSHOT.max(UPDATING_PER_SAVING * reader.time_to_save) {
            self.save_snapshot(reader);
        }
        Ok(Some(served))
    }

    fn save_snapshot(&self, reader: &mut Reader) {
        let (served, began) = (self.served(), Instant::now());
        if served.applied.rows > served.includes
            && let Err(error) = reader.store.save_snapshot(&served.model)
        {
            self.notice(format!("a restart will take longer: {error}"));
        }
        (reader.unsaved, reader.time_to_save) = (Duration::ZERO, began.elapsed());
    }

    /// Starts the thread, which runs until [`Self::stop`].
    pub fn follow(self: &Arc<Self>) -> std::io::Result<JoinHandle<()>> {
        // Updates get one thread of their own, and leave the shared pool to readers.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(std::io::Error::other)?;
        let live = self.clone();
        let follower = thread::Builder::new().name("updates".into()).spawn(move || {
            while live.run.check().is_ok() {
                let began = Instant::now();
                let outcome = catch_unwind(AssertUnwindSafe(|| pool.install(|| live.catch_up())))
                    .unwrap_or_else(|_| Err(Error::Unsupported("the update panicked".into())));
                let was_stuck = live.stuck.swap(outcome.is_err(), Ordering::Relaxed);
                match outcome {
                    Ok(None) => thread::park(),
                    // Holding the old model over the rest spares its last reader the work of freeing it.
                    Ok(Some(_replaced)) => {
                        thread::sleep((3 * began.elapsed()).clamp(SHORTEST_REST, LONGEST_REST))
                    }
                    Err(Error::Cancelled) => {}
                    Err(error) => {
                        if !was_stuck {
                            live.notice(format!("measurements are stored but not applied: {error}"));
                        }
                        thread::sleep(BETWEEN_RETRIES);
                    }
                }
            }
            if let Some(reader) = lock(&live.reader).as_mut().filter(|r| r.unsaved > r.time_to_save) {
                live.save_snapshot(reader);
            }
        })?;
        self.follower.get_or_init(|| follower.thread().clone());
        Ok(follower)
    }
}
