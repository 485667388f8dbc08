//! The thread that applies stored measurements to the served model.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use qoscast::core::{Message, Meter, Observer};
use qoscast::{Error, Result};

use super::{Live, lock, without_panic};
use crate::accuracy::{ScoredMeasurement, sample};
use crate::log;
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
/// So many rows of an update are compared with what was predicted for them.
const ROWS_CHECKED: i64 = 128;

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

    fn save_snapshot(&mut self, served: &Served) {
        let began = Instant::now();
        if served.applied.rows > served.base.includes.rows
            && let Err(error) = self.store.save_snapshot(&served.model)
        {
            log::warn(format!("a restart will take longer: {error}"));
        }
        (self.unsaved, self.time_to_save) = (Duration::ZERO, began.elapsed());
    }
}

/// Gives up the core at each step of an update, so that a request on the same core waits for one
/// step and not for a whole time slice.
struct YieldingObserver;

impl Meter for YieldingObserver {
    fn advance(&self, _: u64) {
        thread::yield_now();
    }
}

impl Observer for YieldingObserver {
    fn start(&self, _: &str, _: u64) -> Box<dyn Meter> {
        Box::new(Self)
    }

    fn notice(&self, _: &Message) {}
}

impl Live {
    /// Applies what is new in the store, and gives the model that this replaced.
    fn catch_up(&self) -> Result<Option<Arc<Served>>> {
        let mut reader = lock(&self.reader);
        let end = lock(&self.intake).as_mut().map(|intake| intake.store.close_step()).transpose()?;
        let (Some(served), began) = (self.served_if_any(), Instant::now()) else { return Ok(None) };
        let Some((reader, end)) = reader.as_mut().zip(end.filter(|&end| end != served.applied)) else {
            return Ok(None);
        };
        let mut run = self.run.clone();
        run.observer = Some(Arc::new(YieldingObserver));
        let rows = sample(&reader.store, served.applied.rows, end.rows, ROWS_CHECKED)?;
        let checked = ScoredMeasurement::all(&served.model, &rows, &run)?;
        lock(&self.accuracy).add(checked);
        let next = Arc::new(served.apply_in_steps(&reader.store, end, &run)?);
        self.served.store(Some(next.clone()));
        reader.unsaved += began.elapsed();
        if reader.unsaved > WORTH_A_SNAPSHOT.max(UPDATING_PER_SAVING * reader.time_to_save) {
            reader.save_snapshot(&next);
        }
        Ok(Some(served))
    }

    /// Starts the thread, which runs until the run is cancelled and it is woken.
    pub fn follow(self: &Arc<Self>) -> std::io::Result<JoinHandle<()>> {
        // Updates get one thread of their own, and leave the shared pool to readers.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(std::io::Error::other)?;
        let live = self.clone();
        let follower = thread::Builder::new().name("updates".into()).spawn(move || {
            while live.run.check().is_ok() {
                let began = Instant::now();
                let outcome = without_panic(|| {
                    live.fit_first_model()?;
                    pool.install(|| live.catch_up())
                });
                let failed = !matches!(outcome, Ok(_) | Err(Error::Cancelled));
                let was_stuck = live.stuck.swap(failed, Ordering::Relaxed);
                match outcome {
                    Ok(None) => thread::park(),
                    // Holding the old model over the rest spares its last reader the work of freeing it.
                    Ok(Some(_replaced)) => {
                        thread::sleep((3 * began.elapsed()).clamp(SHORTEST_REST, LONGEST_REST))
                    }
                    Err(Error::Cancelled) => {}
                    Err(error) => {
                        if !was_stuck {
                            log::warn(format!("measurements are stored but not applied: {error}"));
                        }
                        thread::sleep(BETWEEN_RETRIES);
                    }
                }
            }
            if let Some(reader) = lock(&live.reader).as_mut().filter(|r| r.unsaved > r.time_to_save)
                && let Some(served) = live.served_if_any().filter(|_| live.fault().is_none())
            {
                reader.save_snapshot(&served);
            }
        })?;
        self.follower.get_or_init(|| follower.thread().clone());
        Ok(follower)
    }
}
