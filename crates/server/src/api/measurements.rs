//! Taking measurements.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::{Extension, Json};
use qoscast::core::{ColumnNames, TimeKind};
use qoscast::request::{Amount, Text};
use qoscast::{Moment, Observation, Side};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_128;

use super::Shared;
use super::body::Body;
use super::input::{self, Attributes, clean, each, moment};
use crate::intake::{Batch, Intake, check_metric_count, present, stored_time};
use crate::live::Live;
use crate::problem::{ApiResult, Problem};
use crate::store::{self, Metric};

/// How long the reply to a batch waits for the first model, so that the next question finds it.
const FIRST_FIT: Duration = Duration::from_secs(3);
const KEY: &str = "Idempotency-Key";

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Measurement<'a> {
    #[serde(borrow)]
    user: Text<'a>,
    #[serde(borrow)]
    service: Text<'a>,
    /// Needed unless the probe failed, or has `values`.
    value: Option<Amount>,
    /// What `value` is of. The default is the model's first; a failure without one is of every metric.
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    metric: Option<Text<'a>>,
    /// In place of `metric` and `value`: the values of several metrics, by name. A null is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Amount>>)]
    values: Option<BTreeMap<String, Option<Amount>>>,
    /// As in the data. The default is now or, where slices are numbered, the latest slice.
    #[serde(borrow)]
    time: Option<Text<'a>>,
    /// False for a probe that failed, whose value is then ignored.
    success: Option<bool>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"measurements": [{"user": "u1", "service": "s1", "value": 41.5}]}))]
struct MeasurementsRequest<'a> {
    #[serde(borrow)]
    #[schema(max_items = 100_000)]
    measurements: Vec<Measurement<'a>>,
    #[serde(borrow, default)]
    users: Attributes<'a>,
    #[serde(borrow, default)]
    services: Attributes<'a>,
}

#[derive(Serialize, ToSchema)]
struct Receipt {
    /// How many measurements the batch has.
    accepted: usize,
    /// The size of the store after the batch. Predictions reflect the batch once `store.applied` of
    /// `/v1/model` reaches this.
    stored: i64,
    /// Whether this was a retry, which stored nothing more.
    duplicate: bool,
    /// Present where rows were given before, or are dated ahead of the server's clock.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
}

/// Where the metric of this name is among `metrics`, which a new one joins.
fn place_of(name: &str, field: &str, metrics: &mut Vec<Metric>) -> ApiResult<usize> {
    let name = clean(name, field)?;
    if let Some(place) = metrics.iter().position(|metric| metric.is(&name)) {
        return Ok(place);
    } else if name.contains([',', '=']) || !name.contains(char::is_alphabetic) {
        return Err(Problem::invalid(field, "a metric's name has a letter, and neither a comma nor ="));
    }
    metrics.push(Metric::named(&name));
    check_metric_count(metrics).map_err(|problem| problem.at(field)).map(|()| metrics.len() - 1)
}

impl Measurement<'_> {
    /// Each value with its place among `metrics`; none for a failure of them all.
    fn values(&self, metrics: &mut Vec<Metric>) -> ApiResult<Vec<(usize, f32)>> {
        let failed = self.success == Some(false);
        let read = |place: usize, amount: Option<&Amount>, field: &str, metrics: &[Metric]| match amount {
            _ if failed => Ok((place, Observation::FAILED)),
            Some(amount) => Ok((place, input::value(amount, metrics[place].unit.as_deref(), field)?)),
            None => Err(Problem::invalid("value", "give a value, or \"success\": false")),
        };
        match (&self.metric, &self.values) {
            (Some(name), None) => {
                Ok(vec![read(place_of(&name.0, "metric", metrics)?, self.value.as_ref(), "value", metrics)?])
            }
            (None, None) if failed => Ok(Vec::new()),
            (None, None) => {
                metrics.extend(metrics.is_empty().then(unnamed));
                Ok(vec![read(0, self.value.as_ref(), "value", metrics)?])
            }
            (None, Some(values)) if self.value.is_none() => {
                let given = values.iter().filter(|(_, amount)| failed || amount.is_some());
                let one = |(name, amount): (&String, &Option<Amount>)| {
                    read(place_of(name, "values", metrics)?, amount.as_ref(), "values", metrics)
                };
                let all: Vec<_> = given.map(one).collect::<ApiResult<_>>()?;
                match all.is_empty() && !failed {
                    true => Err(Problem::invalid("values", "give a value, or \"success\": false")),
                    false => Ok(all),
                }
            }
            _ => Err(Problem::invalid("values", "give values, or else value and metric")),
        }
    }

    /// Without its metric and value.
    fn checked(&self, kind: Option<TimeKind>, now: Moment) -> ApiResult<store::Measurement<'_>> {
        let (user, service) = (clean(&self.user.0, "user")?, clean(&self.service.0, "service")?);
        let given = moment(self.time.as_ref(), kind)?;
        let stated_time = given.filter(|time| time.kind == TimeKind::Instant).map(|time| time.at);
        let (time, value) = (stored_time(given, now)?, Observation::FAILED);
        Ok(store::Measurement { user, service, metric: "".into(), time, value, stated_time })
    }
}

/// The metric of a server that has been told of none.
fn unnamed() -> Metric {
    Metric::named(&ColumnNames::default().value)
}

/// Add measurements, and attributes of newcomers
///
/// The batch is on disk, whole, before it is acknowledged; otherwise none of it is.
#[utoipa::path(
    post,
    path = "/v1/measurements",
    request_body = MeasurementsRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A retry with the same key counts once")),
    responses((status = 200, description = "The batch is stored", body = Receipt)),
)]
pub async fn add(State(app): Shared, headers: HeaderMap, body: Body) -> Response {
    let work = app.writes.run(&app, move |job| {
        let key =
            headers.get(KEY).map(|key| key.to_str().map_err(|_| Problem::invalid(KEY, "it must be ASCII")));
        let key = key.map(|key| clean(key?, KEY)).transpose()?;
        let (request, live): (MeasurementsRequest, _) = (body.parse()?, &job.app.live);
        // Of the parsed batch, so that a retry may differ in spacing and in the order of fields.
        let digest = |_| format!("{:032x}", xxh3_128(&serde_json::to_vec(&request).expect("plain data")));
        let digest = key.as_ref().map(digest);
        let retry = key.as_deref().zip(digest.as_deref());
        let receipt = live.with_intake(|intake| take(live, intake, retry, &request))?;
        let has_value = request.measurements.iter().any(|row| row.success != Some(false));
        Ok((Extension(HasValue(has_value)), Json(receipt)))
    });
    let response = work.await;
    if let Some(HasValue(true)) = response.extensions().get() {
        app.live.wait_until(FIRST_FIT, |_| true).await;
    }
    response
}

/// Whether a stored batch is enough to fit a model on.
#[derive(Clone)]
struct HasValue(bool);

fn take(
    live: &Live,
    intake: &mut Intake,
    retry: Option<(&str, &str)>,
    request: &MeasurementsRequest,
) -> ApiResult<Receipt> {
    let accepted = request.measurements.len();
    if let Some((key, digest)) = retry
        && let Some(batch) = intake.store.batch(key)?
    {
        return match digest == batch.digest {
            true => Ok(Receipt { accepted, stored: batch.last, duplicate: true, notices: Vec::new() }),
            false => {
                Err(Problem::new(StatusCode::CONFLICT, "another batch had this key; use a new one").at(KEY))
            }
        };
    }
    let served = live.served_if_any();
    let model = served.as_ref().map(|served| &served.model);
    let (mut metrics, now) = (intake.store.metrics(model)?, present(model));
    let kind = model.map_or(Some(now.kind), |model| model.timeline().map(|timeline| timeline.kind));
    let probes = each(&request.measurements, "measurements", |row| {
        Ok((row.checked(kind, now)?, row.values(&mut metrics)?))
    })?;
    metrics.extend((metrics.is_empty() && accepted > 0).then(unnamed));
    let (all_failed, mut rows) =
        (Vec::from_iter((0..metrics.len()).map(|place| (place, Observation::FAILED))), Vec::new());
    for (probe, values) in &probes {
        let values = if values.is_empty() { &all_failed } else { values };
        rows.extend(values.iter().map(|&(place, value)| store::Measurement {
            metric: metrics[place].name.as_str().into(),
            value,
            ..probe.clone()
        }));
    }
    let attributes =
        [request.users.entities(model, Side::User)?, request.services.entities(model, Side::Service)?];
    let (stored, notices) =
        intake.accept(live, Batch { rows, metrics: metrics.clone(), attributes, retry })?;
    Ok(Receipt { accepted, stored, duplicate: false, notices })
}
