//! Long work, kept off the threads that answer short requests.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use qoscast::Run;
use qoscast::core::{Message, Meter, Observer};
use rayon::ThreadPool;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::App;
use crate::background;
use crate::live::lock;
use crate::log::SilentMeter;
use crate::problem::{ApiResult, Problem, as_fields};

/// Work on more pairs than this is large.
const MOST_PAIRS_OF_SMALL_WORK: usize = 10_000;
const MOST_LARGE_JOBS: usize = 16;

/// Where large jobs run, so that they take neither a lane nor the threads of small ones.
pub struct LargeJobs {
    pool: ThreadPool,
    places: Semaphore,
}

impl LargeJobs {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        Ok(Self { pool: background::pool("bulk", threads)?, places: Semaphore::new(MOST_LARGE_JOBS) })
    }
}

/// Collects what the library has to say beside its answer.
#[derive(Default)]
struct CollectedNotices(Mutex<Vec<String>>);

impl Observer for CollectedNotices {
    fn start(&self, _: &str, _: u64) -> Box<dyn Meter> {
        Box::new(SilentMeter)
    }

    fn notice(&self, message: &Message) {
        lock(&self.0).push(message.worded(as_fields));
    }
}

pub struct Job {
    pub app: Arc<App>,
    pub run: Run,
    notices: Arc<CollectedNotices>,
    place_in_lane: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Job {
    /// Does `work`, which is about so many pairs.
    pub fn of_size<T: Send>(&self, pairs: usize, work: impl FnOnce() -> T + Send) -> ApiResult<T> {
        if pairs <= MOST_PAIRS_OF_SMALL_WORK {
            return Ok(work());
        }
        let place = self.app.bulk.places.try_acquire();
        let _place = place.map_err(|_| Problem::busy("too many large requests are running; ask again"))?;
        lock(&self.place_in_lane).take();
        Ok(self.app.bulk.pool.install(work))
    }

    pub fn notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices.0))
    }
}

struct CancelOnDrop(Run);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Runs a bounded number of jobs at a time.
pub struct Lane(Arc<Semaphore>);

impl Lane {
    pub fn new(width: usize) -> Self {
        Self(Arc::new(Semaphore::new(width)))
    }

    /// The job's run is cancelled if the client goes away.
    pub async fn run<T: IntoResponse>(
        &self,
        app: &Arc<App>,
        work: impl FnOnce(&Job) -> ApiResult<T> + Send + 'static,
    ) -> Response {
        let place_in_lane = Mutex::new(self.0.clone().acquire_owned().await.ok());
        let (mut run, notices) = (Run::new(app.live.run.seed), Arc::new(CollectedNotices::default()));
        run.observer = Some(notices.clone());
        let _cancel = CancelOnDrop(run.clone());
        let job = Job { app: app.clone(), run, notices, place_in_lane };
        let done = tokio::task::spawn_blocking(move || work(&job).into_response());
        done.await
            .unwrap_or_else(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause).into_response())
    }
}
