//! The queue for the server. A thread of its own empties it, so probes go on while the server is away.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use qoscast_core::{Error, Result, Rng};
use rand::{RngExt, SeedableRng};
use tracing::{error, info, warn};

use crate::client::{Client, Fault};
use crate::measure::Measurement;
use crate::{Stop, entropy};

const BATCH: usize = 2000;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long the queue may take to empty after the last round, and after a signal.
const PATIENCE_AT_END: Duration = Duration::from_secs(30);
const PATIENCE_AT_STOP: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Measurement>,
    /// How many are in the batch that is being sent. It never changes, as the server may have it.
    sending: usize,
    /// How many were given up, in all and since the last delivery.
    lost: usize,
    overflowed: usize,
    /// Why the last attempt failed.
    fault: Option<String>,
    /// Whether the server turned the agent away from the start.
    refused: bool,
}

#[derive(Clone)]
pub struct Outbox {
    shared: Arc<(Mutex<Queue>, Condvar)>,
    capacity: usize,
    stop: Stop,
}

impl Fault {
    fn will_pass(&self) -> bool {
        self.status.is_none_or(|status| status >= 500 || [408, 429].contains(&status))
    }

    fn is_of_batch(&self) -> bool {
        matches!(self.status, Some(400 | 413 | 422))
    }
}

impl Outbox {
    pub fn start(client: Client, capacity: usize, every: Duration, stop: Stop) -> Result<Self> {
        let outbox = Self { shared: Arc::default(), capacity, stop };
        let (sender, longest_pause) = (outbox.clone(), every.clamp(FIRST_PAUSE, LONGEST_PAUSE));
        let started = std::thread::Builder::new().spawn(move || sender.send_all(&client, longest_pause));
        started.map_err(|source| Error::Io { context: "cannot start a thread".into(), source })?;
        Ok(outbox)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.shared.0.lock().expect("no holder panics")
    }

    /// Past the capacity, the oldest are dropped: the newest say most about the present.
    pub fn push(&self, measurements: Vec<Measurement>) {
        let mut queue = self.queue();
        queue.waiting.extend(measurements);
        let excess = queue.waiting.len().saturating_sub(self.capacity);
        if excess > 0 && queue.overflowed == 0 {
            warn!("the queue of {} measurements is full, so the oldest are dropped", self.capacity);
        }
        queue.waiting.drain(..excess);
        queue.overflowed += excess;
        queue.lost += excess;
        self.shared.1.notify_all();
    }

    /// Waits a while for the queue to empty. Fails if any measurement was not delivered.
    pub fn finish(self) -> Result<()> {
        let (start, mut queue) = (Instant::now(), self.queue());
        let patience = || if self.stop.is_set() { PATIENCE_AT_STOP } else { PATIENCE_AT_END };
        while queue.waiting.len() + queue.sending > 0 && !queue.refused && start.elapsed() < patience() {
            queue = self.shared.1.wait_timeout(queue, FIRST_PAUSE).expect("no holder panics").0;
        }
        // A stop is no failure for what was dropped, and logged, long before.
        let lost = if self.stop.is_set() { 0 } else { queue.lost };
        let cause = queue.fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
        match lost + queue.waiting.len() + queue.sending {
            0 => Ok(()),
            count => Err(Error::data(format!("{count} measurements were not acknowledged{cause}"))),
        }
    }

    fn next_batch(&self) -> Vec<Measurement> {
        let filled = self.shared.1.wait_while(self.queue(), |queue| queue.waiting.is_empty());
        let mut queue = filled.expect("no holder panics");
        let size = queue.waiting.len().min(BATCH);
        queue.sending = size;
        queue.waiting.drain(..size).collect()
    }

    fn send_all(&self, client: &Client, longest_pause: Duration) {
        let (mut rng, mut was_accepted, mut had_notices) = (Rng::seed_from_u64(entropy()), false, false);
        loop {
            let (body, key) = (client.encode(&self.next_batch()), format!("{:032x}", rng.random::<u128>()));
            let mut pause = FIRST_PAUSE;
            loop {
                let outcome = client.deliver(&key, &body);
                let mut queue = self.queue();
                let fault = match outcome {
                    Ok(receipt) => {
                        if queue.fault.take().is_some() || !was_accepted {
                            info!("the server has taken {} measurements", receipt.accepted);
                        }
                        if queue.overflowed > 0 {
                            warn!("{} measurements were dropped", std::mem::take(&mut queue.overflowed));
                        }
                        // A clock that is ahead would bring the same notice with every batch.
                        if !std::mem::replace(&mut had_notices, !receipt.notices.is_empty()) {
                            receipt.notices.iter().for_each(|notice| warn!("the server says {notice:?}"));
                        }
                        (queue.sending, was_accepted) = (0, true);
                        break;
                    }
                    Err(fault) => fault,
                };
                let is_news = queue.fault.replace(fault.to_string()) != queue.fault;
                if !fault.will_pass() && !was_accepted {
                    queue.refused = true;
                    self.stop.set();
                    return;
                } else if fault.is_of_batch() {
                    error!("{} measurements are dropped: {fault}", queue.sending);
                    queue.lost += std::mem::take(&mut queue.sending);
                    break;
                } else if is_news {
                    warn!("measurements wait in the queue: {fault}");
                }
                drop(queue);
                std::thread::sleep(pause.mul_f64(rng.random_range(0.5..1.0)));
                pause = (2 * pause).min(longest_pause);
            }
            self.shared.1.notify_all();
        }
    }
}
