//! Taking measurements from a Prometheus server, again and again.

use std::sync::Arc;
use std::time::Duration;

use qoscast::core::TimeKind;
use qoscast::io::{ReadOptions, read_metrics};
use qoscast::{Dataset, Entities, Error, Moment, Observation, Result};

use crate::intake::Batch;
use crate::live::{Live, without_panic};
use crate::store::{Measurement, Metric};
use crate::{failed, limits, log};

/// A sample has the time at which its scrape began, and is stored when that ends. So each query
/// goes back this many milliseconds before the last one; what comes twice counts once.
const OVERLAP: i64 = 120_000;

pub struct Prometheus {
    pub address: String,
    /// The query, and what its labels mean.
    pub options: ReadOptions,
    pub every: Duration,
    /// The furthest that a query goes back: at the start, and after an outage.
    pub since: Duration,
}

fn instant(at: i64) -> Moment {
    Moment { kind: TimeKind::Instant, at }
}

impl Prometheus {
    /// Stores the samples from `start` up to `end`, and says how they were understood.
    fn take(&self, live: &Live, start: i64, end: i64) -> Result<String> {
        let known = live.served_if_any().map(|served| served.model.metric_conventions()).unwrap_or_default();
        let [since, until] = [start, end].map(|at| Some(instant(at).to_string()));
        let (options, mut reports) = (ReadOptions { since, until, ..self.options.clone() }, Vec::new());
        for (data, report) in
            read_metrics(std::slice::from_ref(&self.address), &options, &known, &live.run.silent())?
        {
            if data.timeline.is_none_or(|timeline| timeline.kind != TimeKind::Instant) {
                return Err(Error::usage("following Prometheus needs a model whose times are dates"));
            }
            let mut rows = data.rows.clone();
            rows.sort_by_key(|row| row.time);
            for part in rows.chunks(limits::BATCH) {
                store(live, &data, part)?;
            }
            reports.push(report.one_line().worded(live.options.wording));
        }
        Ok(reports.join("; "))
    }
}

fn store(live: &Live, data: &Dataset, rows: &[Observation]) -> Result<()> {
    let measurement = |row: &Observation| Measurement {
        user: data.users.ids.name(row.user).into(),
        service: data.services.ids.name(row.service).into(),
        metric: data.names.value.as_str().into(),
        time: instant(row.time),
        value: row.value,
        stated_time: Some(row.time),
    };
    let attributes = [&data.users, &data.services].map(|entities| Entities::clone(entities));
    let metrics = vec![Metric { name: data.names.value.clone(), unit: data.unit.clone() }];
    let batch = Batch { rows: rows.iter().map(measurement).collect(), metrics, attributes, retry: None };
    let stored = live.with_intake(|intake| intake.accept(live, batch));
    stored.map(drop).map_err(|problem| Error::data(problem.to_string()))
}

/// The thread may be waiting for Prometheus when the server stops, so it is not joined, and it
/// keeps the store open only while it asks.
pub fn start(live: &Arc<Live>) -> Result<()> {
    let Some(every) = live.options.prometheus.as_ref().map(|source| source.every) else { return Ok(()) };
    if let Some(served) = live.served_if_any() {
        served.model.check_can_update()?;
    }
    let (live, mut read_until, mut last_fault) = (Arc::downgrade(live), None, None);
    let mut ask = move || {
        let live = live.upgrade().filter(|live| live.run.check().is_ok())?;
        let (source, end) = (live.options.prometheus.as_ref()?, Moment::now().at);
        let start = (end - source.since.as_millis() as i64).max(read_until.map_or(0, |last| last - OVERLAP));
        match without_panic(|| source.take(&live, start, end))
            .map_err(|error| error.worded(live.options.wording))
        {
            Ok(report) => {
                if read_until.replace(end).is_none() | last_fault.take().is_some() {
                    log::info(format!("following Prometheus: {report}"));
                }
            }
            Err(fault) if last_fault.as_ref() == Some(&fault) => {}
            Err(fault) => {
                log::warn(format!("nothing was taken from Prometheus: {}", last_fault.insert(fault)))
            }
        }
        Some(())
    };
    let thread = std::thread::Builder::new().name("prometheus".into()).spawn(move || {
        while ask().is_some() {
            std::thread::sleep(every);
        }
    });
    thread.map(drop).map_err(failed("cannot start the threads"))
}
