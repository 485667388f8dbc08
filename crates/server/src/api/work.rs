//! Long work, kept off the threads that answer short requests.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use qoscast::Run;
use qoscast::core::{Meter, Observer};
use tokio::sync::Semaphore;

use super::App;
use crate::live::lock;
use crate::problem::{Outcome, Problem, in_api_terms};

/// Collects what the library has to say beside its answer.
#[derive(Default)]
struct Notices(Mutex<Vec<String>>);

struct Unwatched;

impl Meter for Unwatched {
    fn advance(&self, _: u64) {}
}

impl Observer for Notices {
    fn start(&self, _: &str, _: u64) -> Box<dyn Meter> {
        Box::new(Unwatched)
    }

    fn notice(&self, message: &str) {
        lock(&self.0).push(in_api_terms(message));
    }
}

pub struct Job {
    pub app: Arc<App>,
    pub run: Run,
    notices: Arc<Notices>,
}

impl Job {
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
        work: impl FnOnce(&Job) -> Outcome<T> + Send + 'static,
    ) -> Response {
        let permit = self.0.clone().acquire_owned().await;
        let (mut run, notices) = (Run::new(app.live.seed()), Arc::new(Notices::default()));
        run.observer = Some(notices.clone());
        let _cancel = CancelOnDrop(run.clone());
        let job = Job { app: app.clone(), run, notices };
        let done = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&job).into_response()
        });
        done.await
            .unwrap_or_else(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause).into_response())
    }
}
