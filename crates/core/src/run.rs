use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::SeedableRng;

use crate::stats::mix;
use crate::{Error, Message, Result};

pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// Shows the progress of one piece of work, until it is dropped.
pub trait Meter: Send + Sync {
    fn advance(&self, amount: u64);
}

/// Where a front end hears of progress and notices.
pub trait Observer: Send + Sync {
    fn start(&self, name: &str, total: u64) -> Box<dyn Meter>;
    fn notice(&self, message: &Message);
}

/// What a piece of work needs beside its settings: a seed, an audience and a way to be stopped.
#[derive(Clone, Default)]
pub struct Run {
    pub seed: u64,
    pub observer: Option<Arc<dyn Observer>>,
    cancelled: Arc<AtomicBool>,
}

impl Run {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// The same audience and cancellation with another seed.
    pub fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    /// The same seed and cancellation with no audience.
    pub fn silent(&self) -> Self {
        Self { observer: None, ..self.clone() }
    }

    /// Parallel parts take a stream each, so that results do not depend on the thread count.
    pub fn rng(&self, stream: u64) -> Rng {
        Rng::seed_from_u64(mix(mix(self.seed) ^ stream))
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Fails once the run is cancelled. Long loops reach this several times a second.
    pub fn check(&self) -> Result<()> {
        match self.cancelled.load(Ordering::Relaxed) {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    pub fn notice(&self, message: impl Into<Message>) {
        if let Some(observer) = &self.observer {
            observer.notice(&message.into());
        }
    }

    pub fn task(&self, name: &str, total: u64) -> Task<'_> {
        Task { run: self, meter: self.observer.as_ref().map(|o| o.start(name, total)) }
    }
}

pub struct Task<'a> {
    run: &'a Run,
    meter: Option<Box<dyn Meter>>,
}

impl Task<'_> {
    /// Reports progress, and fails once the run is cancelled.
    pub fn advance(&self, amount: u64) -> Result<()> {
        if let Some(meter) = &self.meter {
            meter.advance(amount);
        }
        self.run.check()
    }
}
