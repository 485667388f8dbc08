//! What Prometheus scrapes. No label takes more values than a stated limit.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use qoscast::core::TimeKind;
use qoscast::recommend::{Audience, Request};
use qoscast::{Model, Run, Side, incidents};

use crate::live::{Live, lock};
use crate::served::Served;
use crate::store::Store;

/// First choices are given for so many users, as long as that ranks no more than so many pairs.
const MOST_USERS: usize = 1000;
const MOST_PAIRS: usize = 250_000;
const MOST_INCIDENTS: usize = 100;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RequestLabels {
    route: String,
    status: u16,
}

pub struct Metrics {
    requests: Family<RequestLabels, Histogram>,
}

fn users_ranked(model: &Model) -> usize {
    model
        .entities(Side::User)
        .len()
        .min(MOST_USERS)
        .min(MOST_PAIRS / model.entities(Side::Service).len().max(1))
}

/// How many pairs a scrape has ranked.
pub fn pairs_ranked(model: &Model) -> usize {
    users_ranked(model) * model.entities(Side::Service).len()
}

/// Nothing where the model's values do not say which are better.
fn first_choices(model: &Model, run: &Run) -> Gauges {
    let choices = Gauges::default();
    for user in model.entities(Side::User).ids.names().take(users_ranked(model)) {
        let request = Request { top: Some(1), ..Request::new(Audience::User(user.into())) };
        for first in model.recommend(&request, run).unwrap_or_default() {
            let labels = vec![("user", user.into()), ("service", first.service)];
            choices.get_or_create(&labels).set(first.prediction.into());
        }
    }
    choices
}

fn register_incidents(registry: &mut Registry, model: &Model, run: &Run) {
    let mut running = model.incidents(&incidents::Request::default(), run).unwrap_or_default();
    running.sort_by_key(|incident| (incident.kind == "better", std::cmp::Reverse(incident.witnesses)));
    let (counts, witnesses, factors) = (Gauges::default(), Gauges::default(), Gauges::default());
    for kind in ["failing", "worse", "better"] {
        let count = running.iter().filter(|incident| incident.kind == kind).count();
        counts.get_or_create(&vec![("kind", kind.into())]).set(count as f64);
    }
    for incident in running.into_iter().take(MOST_INCIDENTS) {
        let mut labels = vec![
            ("scope", incident.scope.into()),
            ("user", incident.user.unwrap_or_default()),
            ("service", incident.service.unwrap_or_default()),
            ("kind", incident.kind.into()),
        ];
        labels.extend(incident.metric.map(|metric| ("metric", metric)));
        witnesses.get_or_create(&labels).set(incident.witnesses.into());
        if let Some(factor) = incident.factor {
            factors.get_or_create(&labels).set(factor.into());
        }
    }
    registry.register("incidents", "Running incidents", counts);
    registry.register("incident_witnesses", "Pairs that show a running incident", witnesses);
    registry.register("incident_factor", "Values in a running incident over the usual ones", factors);
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(25e-6, 4.0, 10))),
        }
    }

    /// `route` is one of the router's, so that callers cannot make up series.
    pub fn observe(&self, route: String, status: u16, took: Duration) {
        self.requests.get_or_create(&RequestLabels { route, status }).observe(took.as_secs_f64());
    }

    pub fn render(&self, live: &Live, served: Option<&Served>, run: &Run) -> String {
        let mut registry = Registry::with_prefix("qoscast");
        registry.register("request_duration_seconds", "Time to answer", self.requests.clone());
        let (model, refits) = (served.map(|served| &served.model), lock(&live.refits).clone());
        let count = |side| model.map_or(0, |model| model.entities(side).len() as i64);
        let is_due = served.is_some_and(|served| served.refit_due().is_some());
        for (name, help, value) in [
            ("stored_measurements", "Measurements that the store has taken", live.stored()),
            (
                "applied_measurements",
                "Stored measurements that predictions reflect",
                served.map_or(0, |s| s.applied.rows),
            ),
            (
                "store_bytes",
                "Size of the store on disk",
                live.options.store.as_deref().map_or(0, Store::size) as i64,
            ),
            ("users", "Users that the model knows", count(Side::User)),
            ("services", "Services that the model knows", count(Side::Service)),
            ("refit_due", "1 once the model should be fitted again", is_due.into()),
            ("healthy", "0 while measurements cannot be stored or applied", live.fault().is_none().into()),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let outcomes = Family::<Labels, Counter>::default();
        for (outcome, count) in
            [("accepted", refits.accepted), ("rejected", refits.rejected), ("failed", refits.failed)]
        {
            outcomes.get_or_create(&vec![("outcome", outcome.into())]).inc_by(count);
        }
        registry.register("refits", "Refits since the start", outcomes);

        let dated = model.filter(|model| model.time_kind() == Some(TimeKind::Instant));
        let newest = dated.and_then(Model::time_span).map(|[_, newest]| newest as f64 / 1e3);
        let [error, coverage] = {
            let accuracy = lock(&live.accuracy);
            [accuracy.relative_error(), accuracy.coverage()].map(|share| share.map(f64::from))
        };
        for (name, help, value) in [
            ("newest_measurement_timestamp_seconds", "Time of the newest measurement", newest),
            ("recent_error_ratio", "Median error of recent predictions, as a share of the value", error),
            ("recent_coverage_ratio", "Share of recent values inside their 80% interval", coverage),
        ] {
            value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value)));
        }
        if let Some(model) = model {
            let help = "Predicted value of the service that is best for the user";
            registry.register("first_choice", help, first_choices(model, run));
            register_incidents(&mut registry, model, run);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
