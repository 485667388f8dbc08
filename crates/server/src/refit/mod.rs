//! The thread that fits the served model again, and lets go of what has expired.

mod data;
mod due;
mod retention;
mod trial;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use qoscast::registry::DEFAULT_MODEL;
use qoscast::{Error, Model, ModelSpec, Preset, Result};
use rayon::ThreadPool;
use serde::Serialize;
use utoipa::ToSchema;

use crate::live::{Live, lock, without_panic};
use crate::served::{Base, Served};
use crate::store::{Position, Store};
use crate::{background, log};
use data::Training;
pub use data::listed;
use due::Due;
use retention::Retention;
pub use retention::check_can_retain;

/// A refit takes one of so many cores.
const CORES_PER_THREAD: usize = 4;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
const AFTER_A_FAILURE: Duration = Duration::from_secs(60);

/// The refits since the server started.
#[derive(Clone, Default, Serialize, ToSchema)]
#[schema(as = Refits)]
pub struct Status {
    pub running: bool,
    pub accepted: u64,
    pub rejected: u64,
    pub failed: u64,
    /// What came of the last one.
    pub last: Option<String>,
}

/// A model of the log up to `end`, unless that has no value.
pub fn first_model(live: &Live, store: &Store, end: Position) -> Result<Option<Model>> {
    let metrics = Vec::from_iter(
        Training::gather(None, store, end, None, &live.options)?.into_iter().map(|(data, _)| data),
    );
    let spec = ModelSpec::new(DEFAULT_MODEL, Preset::Default, &[])?;
    (!metrics.is_empty()).then(|| Model::fit_metrics(&metrics, &spec, &live.run)).transpose()
}

/// What is remembered of the base that is being served.
struct BaseState {
    base: Arc<Base>,
    /// How many measurements it holds.
    held: i64,
    /// After a successor was rejected, the next one waits for this many stored measurements.
    retry_from: i64,
    /// The cutoff up to which its measurements were last deleted.
    deleted: i64,
}

struct Refitter {
    live: Arc<Live>,
    pool: ThreadPool,
    watched: Option<BaseState>,
    /// Unless it is forced, a refit waits for as long as the last one took.
    rested: Instant,
}

pub fn start(live: &Arc<Live>) -> std::io::Result<JoinHandle<()>> {
    let pool = background::pool("refit", rayon::current_num_threads() / CORES_PER_THREAD)?;
    let mut refitter = Refitter { live: live.clone(), pool, watched: None, rested: Instant::now() };
    thread::Builder::new().name("refits".into()).spawn(move || {
        let (mut store, mut pause) = (None, Duration::ZERO);
        while refitter.live.sleep(pause) {
            let outcome = without_panic(|| refitter.refit_if_due(&mut store));
            pause = if outcome.is_ok() { BETWEEN_LOOKS } else { AFTER_A_FAILURE };
            if let Some(error) = outcome.err().filter(|error| !matches!(error, Error::Cancelled)) {
                let error = error.within("the refit failed");
                log::warn(error.worded(refitter.live.options.wording));
                let message = error.worded(crate::problem::as_fields);
                let mut status = lock(&refitter.live.refits);
                *status =
                    Status { running: false, failed: status.failed + 1, last: Some(message), ..*status };
            }
        }
    })
}

impl Refitter {
    fn refit_if_due(&mut self, store: &mut Option<Store>) -> Result<()> {
        let live = self.live.clone();
        let served = live.served_if_any().filter(|served| served.model.check_can_update().is_ok());
        let Some((served, path)) = served.zip(live.options.store.as_ref()) else { return Ok(()) };
        let store = match store {
            Some(store) => store,
            None => store.insert(Store::open(path)?),
        };
        self.watched.take_if(|watched| !Arc::ptr_eq(&watched.base, &served.base));
        let watched = self.watched.get_or_insert_with(|| {
            let held = served
                .base
                .model
                .each_metric()
                .flat_map(|model| model.history().pairs())
                .map(|(_, pair)| pair.len() as i64)
                .sum();
            BaseState { base: served.base.clone(), held, retry_from: 0, deleted: i64::MIN }
        });
        let retention = Retention::of(&served, store, &live.options)?;
        if let Some(retention) = retention.filter(|now| now.cutoff >= watched.deleted + now.period) {
            retention.delete(&live, &served, store)?;
            watched.deleted = retention.cutoff;
        }
        let mut due = due::for_edits(&served, store)?;
        if due.is_none() && live.options.refit {
            due = due::for_measurements(&served, watched.held, store, &live.options)?;
        }
        let may_try = Instant::now() >= self.rested && served.applied.rows >= watched.retry_from;
        let Some(due) = due.filter(|due| due.is_forced || may_try) else { return Ok(()) };
        watched.retry_from = served.applied.rows + 1 + (served.applied.rows - served.base.includes.rows) / 4;

        lock(&live.refits).running = true;
        log::info(format!("refitting: {}", due.reason));
        let began = Instant::now();
        let objection = self.refit(&served, store, &due, retention.map(|retention| retention.cutoff))?;
        self.rested = Instant::now() + began.elapsed();
        let message = match &objection {
            None => format!("refitted in {:.1} s: {}", began.elapsed().as_secs_f64(), due.reason),
            Some(objection) => format!("the refitted model is not used: {objection}"),
        };
        let mut status = lock(&live.refits);
        *(if objection.is_none() { &mut status.accepted } else { &mut status.rejected }) += 1;
        (status.running, status.last) = (false, Some(message.clone()));
        log::info(message);
        Ok(())
    }

    /// Gives the reason why the new model is not served, if there is one.
    fn refit(
        &self,
        served: &Served,
        store: &mut Store,
        due: &Due,
        cutoff: Option<i64>,
    ) -> Result<Option<String>> {
        let (live, end, run) = (&*self.live, store.end()?, self.live.run.silent());
        let includes = if due.is_forced { end } else { trial::training_end(served, end) };
        let (model, reason_to_reject) = self.pool.install(move || -> Result<_> {
            let metrics = Training::gather(Some(&served.base), store, includes, cutoff, &live.options)?;
            let model = served.model.refit(metrics, served.model.spec(), &run)?;
            if due.is_forced {
                return Ok((model, None));
            }
            let listed = listed(&live.options, store)?;
            let old = Served::new(served.base.clone(), &listed).apply_at_once(store, includes, &run)?;
            let placed = model.clone().at_position(store.log_position(includes)?);
            let new = Served::new(
                Arc::new(Base { model: placed, digest: String::new(), origin: None, includes }),
                &listed,
            );
            Ok((model, trial::reason_to_reject([old, new], store, end, &run)?))
        })?;
        if reason_to_reject.is_some() {
            return Ok(reason_to_reject);
        }
        Ok((!live.replace(Some(&served.base), model, includes)?)
            .then(|| "another model was swapped in".into()))
    }
}
