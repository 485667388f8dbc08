//! Long work: off the GIL, with progress, and stopped by Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use qoscast::core::{Message, Meter, Observer};
use qoscast::{Error, Result, Run};

use crate::errors::{as_keywords, raise};

const POLL: Duration = Duration::from_millis(100);
/// Cancelled work that takes longer than this to notice ends in the background.
const GRACE: Duration = Duration::from_millis(400);

struct Counter {
    name: String,
    done: AtomicU64,
    total: u64,
}

struct CounterMeter(Arc<Counter>);

impl Meter for CounterMeter {
    fn advance(&self, amount: u64) {
        self.0.done.fetch_add(amount, Ordering::Relaxed);
    }
}

/// Keeps what the workers say until the calling thread, which alone talks to Python, collects it.
#[derive(Default)]
struct PendingEvents {
    notices: Mutex<Vec<String>>,
    tasks: Mutex<Vec<Weak<Counter>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Observer for PendingEvents {
    fn start(&self, name: &str, total: u64) -> Box<dyn Meter> {
        let counter = Arc::new(Counter { name: name.into(), done: 0.into(), total });
        let mut tasks = locked(&self.tasks);
        tasks.retain(|task| task.strong_count() > 0);
        tasks.push(Arc::downgrade(&counter));
        Box::new(CounterMeter(counter))
    }

    fn notice(&self, message: &Message) {
        locked(&self.notices).push(message.worded(as_keywords));
    }
}

/// A shared pool would hang in a forked process, and keep a small call waiting behind a fit.
pub fn own_pool(threads: usize) -> PyResult<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|cause| raise(Error::limit(format!("cannot start the threads: {cause}"))))
}

/// How one call runs, and who hears of it.
#[pyclass(frozen, module = "qoscast._native")]
pub struct Call {
    seed: u64,
    /// 0 for all cores.
    threads: usize,
    notice: Py<PyAny>,
    progress: Option<Py<PyAny>>,
}

#[pymethods]
impl Call {
    #[new]
    fn new(seed: u64, threads: usize, notice: Py<PyAny>, progress: Option<Py<PyAny>>) -> Self {
        Self { seed, threads, notice, progress }
    }
}

impl Call {
    fn deliver(&self, py: Python, events: &PendingEvents) -> PyResult<()> {
        let notices = std::mem::take(&mut *locked(&events.notices));
        for message in notices {
            self.notice.call1(py, (message,))?;
        }
        let outermost = locked(&events.tasks).iter().find_map(Weak::upgrade);
        if let (Some(progress), Some(task)) = (&self.progress, outermost) {
            progress.call1(py, (&task.name, task.done.load(Ordering::Relaxed), task.total))?;
        }
        py.check_signals()
    }

    pub fn run<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Run) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let pool = own_pool(self.threads)?;
        let (events, mut run) = (Arc::new(PendingEvents::default()), Run::new(self.seed));
        run.observer = Some(events.clone());
        let ((sender, receiver), own) = (mpsc::channel(), run.clone());
        pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(&own))))));
        let receiver = Mutex::new(receiver);
        let wait = |limit| py.detach(|| locked(&receiver).recv_timeout(limit).ok());
        loop {
            let outcome = wait(POLL);
            if let Err(interruption) = self.deliver(py, &events) {
                run.cancel();
                outcome.or_else(|| wait(GRACE));
                return Err(interruption);
            }
            if let Some(outcome) = outcome {
                return outcome.unwrap_or_else(|panic| resume_unwind(panic)).map_err(raise);
            }
        }
    }
}
