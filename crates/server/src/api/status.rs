//! The state of the server, and the swap of its model.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use qoscast::Description;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Shared;
use super::body::Body;
use crate::live::Live;
use crate::problem::{Outcome, Problem, in_api_terms};

/// Counts of stored measurements.
#[derive(Serialize, ToSchema)]
struct StoreState {
    stored: i64,
    /// Those that predictions reflect.
    applied: i64,
    /// Those that the model file itself contains.
    included: i64,
}

/// Also has every field of `qoscast inspect MODEL --json`.
#[derive(Serialize, ToSchema)]
struct ModelState {
    #[serde(flatten)]
    #[schema(value_type = Object)]
    description: Description,
    /// Changes with the model file.
    file_digest: String,
    accepts_measurements: bool,
    store: StoreState,
}

fn state(live: &Live) -> Json<ModelState> {
    let served = live.served();
    let description = served.model.describe();
    Json(ModelState {
        accepts_measurements: description.can_update && live.options.store.is_some(),
        description,
        file_digest: served.file.clone(),
        store: StoreState {
            stored: live.stored().max(served.applied.rows),
            applied: served.applied.rows,
            included: served.includes,
        },
    })
}

/// Describe the model
#[utoipa::path(get, path = "/v1/model", responses((status = 200, description = "The model", body = ModelState)))]
pub async fn describe(State(app): Shared) -> Response {
    app.predictions.run(&app, |job| Ok(state(&job.app.live))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReloadRequest {
    /// How many stored measurements the file contains. Needed only where the server cannot tell.
    includes: Option<u64>,
}

/// Swap in the model file as it now is
///
/// The stored measurements that it lacks are applied first. On failure the old model stays.
#[utoipa::path(post, path = "/v1/model/reload", request_body = Option<ReloadRequest>, responses(
    (status = 200, description = "The new model", body = ModelState),
))]
pub async fn reload(State(app): Shared, body: Body) -> Response {
    let work = app.swaps.run(&app, move |job| {
        let request: ReloadRequest = body.parse()?;
        match job.app.live.reload(request.includes) {
            Ok(()) => Ok(state(&job.app.live)),
            Err(error) => {
                let message = format!("the old model stays: {}", in_api_terms(&error.to_string()));
                Err(Problem::new(StatusCode::CONFLICT, message))
            }
        }
    });
    work.await
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

/// Whether the server is well
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "It is", body = Health)))]
pub async fn health(State(app): Shared) -> Outcome<Json<Health>> {
    match app.live.is_stuck() {
        false => Ok(Json(Health { status: "ok" })),
        true => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "measurements are not being applied; see the log",
        )),
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text"),
))]
pub async fn metrics(State(app): Shared) -> impl IntoResponse {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], app.metrics.render(&app.live))
}
