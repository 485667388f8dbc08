//! Taking measurements.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use qoscast::core::{TimeKind, describe_duplicates};
use qoscast::io::Conventions;
use qoscast::{Model, Moment, Observation, Side};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_128;

use super::Shared;
use super::body::Body;
use super::input::{Amount, Attributes, Text, clean, each, moment};
use crate::intake::{present, stored_time};
use crate::limits;
use crate::live::{Live, lock};
use crate::problem::{Outcome, Problem};
use crate::store;

const KEY: &str = "Idempotency-Key";

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Measurement<'a> {
    #[serde(borrow)]
    user: Text<'a>,
    #[serde(borrow)]
    service: Text<'a>,
    /// Needed unless the probe failed.
    value: Option<Amount>,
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

impl Measurement<'_> {
    fn checked(&self, model: &Model, like: &Conventions, now: Moment) -> Outcome<store::Measurement<'_>> {
        let (user, service) = (clean(&self.user.0, "user")?, clean(&self.service.0, "service")?);
        let value = match (&self.value, self.success) {
            (_, Some(false)) => Observation::FAILED,
            (Some(amount), _) => amount.value(like.unit.as_deref(), "value")?,
            (None, _) => return Err(Problem::invalid("value", "give a value, or \"success\": false")),
        };
        let given = moment(self.time.as_ref(), model)?;
        let stated_time = given.filter(|time| time.kind == TimeKind::Instant).map(|time| time.at);
        Ok(store::Measurement { user, service, time: stored_time(given, model, now)?, value, stated_time })
    }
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
        take(&job.app.live, key.as_deref(), &body.parse()?).map(Json)
    });
    work.await
}

fn take(live: &Live, key: Option<&str>, request: &MeasurementsRequest) -> Outcome<Receipt> {
    let accepted = request.measurements.len();
    // Of the parsed batch, so that a retry may differ in spacing and in the order of fields.
    let digest = key.map(|_| format!("{:032x}", xxh3_128(&serde_json::to_vec(request).expect("plain data"))));
    let mut intake = lock(&live.intake);
    let served = live.served();
    let model = &served.model;
    let Some(intake) = intake.as_mut() else {
        model.check_can_update()?;
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "this server takes no measurements; drop --read-only",
        ));
    };
    if let Some(batch) = key.map(|key| intake.store.batch(key)).transpose()?.flatten() {
        return match digest == Some(batch.digest) {
            true => Ok(Receipt { accepted, stored: batch.last, duplicate: true, notices: Vec::new() }),
            false => {
                Err(Problem::new(StatusCode::CONFLICT, "another batch had this key; use a new one").at(KEY))
            }
        };
    }
    model.check_can_update()?;
    if live.stored() - served.applied.rows > limits::BACKLOG {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "the model is catching up; send the batch again",
        ));
    }
    let (like, now) = (model.conventions(), present(model));
    let rows = each(&request.measurements, "measurements", |row| row.checked(model, &like, now))?;
    let rows = intake.without_duplicates(rows, key.is_some(), model)?;
    let ahead = rows.iter().filter(|row| row.stated_time.is_some_and(|stated| stated > row.time.at)).count();
    let mut notices =
        Vec::from_iter((rows.len() < accepted).then(|| describe_duplicates(accepted - rows.len())));
    notices.extend((ahead > 0).then(|| {
        format!("{ahead} measurements are dated after the server's clock, and count as from {now}")
    }));
    let attributes =
        [request.users.entities(model, Side::User)?, request.services.entities(model, Side::Service)?];
    let ids = rows.iter().flat_map(|row| [(Side::User, &*row.user), (Side::Service, &*row.service)]);
    let fresh = intake.newcomers.check(model, ids, &attributes, live.options.max_new_ids)?;

    let stored = intake.store.append(key.zip(digest.as_deref()), &rows, &attributes).map_err(|error| {
        let message = format!("the batch was not stored; check that the disk has room ({error})");
        live.notice(&message);
        Problem::new(StatusCode::INSUFFICIENT_STORAGE, message)
    })?;
    intake.newcomers.add(&fresh);
    live.has_stored(stored);
    Ok(Receipt { accepted, stored, duplicate: false, notices })
}
