//! What Prometheus scrapes.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use qoscast::Side;

use crate::live::Live;

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Labels {
    route: String,
    status: u16,
}

pub struct Metrics {
    requests: Family<Labels, Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(25e-6, 4.0, 10))),
        }
    }

    /// `route` is one of the router's, so that callers cannot make up series.
    pub fn observe(&self, route: String, status: u16, took: Duration) {
        self.requests.get_or_create(&Labels { route, status }).observe(took.as_secs_f64());
    }

    pub fn render(&self, live: &Live) -> String {
        let served = live.served();
        let count = |side| served.model.entities(side).len() as i64;
        let mut registry = Registry::with_prefix("qoscast");
        registry.register("request_duration_seconds", "Time to answer", self.requests.clone());
        for (name, help, value) in [
            ("stored_measurements", "Measurements in the store", live.stored()),
            ("applied_measurements", "Stored measurements that predictions reflect", served.applied.rows),
            ("users", "Users that the model knows", count(Side::User)),
            ("services", "Services that the model knows", count(Side::Service)),
            ("refit_due", "1 once the model should be fitted again", served.refit_due().into()),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
