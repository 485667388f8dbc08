//! The state of the server, and the swap of its model.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::Response;
use qoscast::{Description, Model};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Shared;
use super::body::Body;
use crate::live::{Live, lock};
use crate::problem::{ApiResult, Problem, as_fields};
use crate::{metrics, refit};

/// Counts of stored measurements.
#[derive(Serialize, ToSchema)]
struct StoreState {
    stored: i64,
    /// Those that predictions reflect.
    applied: i64,
    /// Those that the model was fitted on.
    included: i64,
}

/// Once there is a model, it also has every field of `qoscast inspect MODEL --json`.
#[derive(Serialize, ToSchema)]
struct ModelState {
    #[serde(flatten)]
    #[schema(value_type = Object)]
    description: Option<Description>,
    /// Changes with each swap and refit; null while there is no model.
    file_digest: Option<String>,
    /// The time of the newest measurement, strays aside.
    last_measured: Option<String>,
    /// Whether the server has fitted the model itself.
    fitted_by_server: bool,
    accepts_measurements: bool,
    store: StoreState,
    refits: refit::Status,
}

fn state(live: &Live) -> Json<ModelState> {
    // In this order, a refit that is counted is also served.
    let (refits, served) = (lock(&live.refits).clone(), live.served_if_any());
    let model = served.as_ref().map(|served| &served.model);
    let description = model.map(Model::describe);
    let base = served.as_ref().map(|served| &served.base);
    let applied = served.as_ref().map_or(0, |served| served.applied.rows);
    Json(ModelState {
        accepts_measurements: description.as_ref().is_none_or(|model| model.can_update)
            && live.options.store.is_some(),
        description,
        file_digest: base.map(|base| base.digest.clone()),
        last_measured: model
            .and_then(|model| model.moment(model.time_span()?[1]))
            .map(|time| time.to_string()),
        fitted_by_server: base.is_some_and(|base| base.is_fitted_by_server()),
        store: StoreState {
            stored: live.stored().max(applied),
            applied,
            included: base.map_or(0, |base| base.includes.rows),
        },
        refits,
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
                let message = error.within("the old model stays").worded(as_fields);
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
pub async fn health(State(app): Shared) -> ApiResult<Json<Health>> {
    match app.live.fault() {
        None => Ok(Json(Health { status: "ok" })),
        Some(fault) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, fault)),
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text"),
))]
pub async fn metrics(State(app): Shared) -> Response {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let work = app.decisions.run(&app, move |job| {
        let (live, served) = (&job.app.live, job.app.live.served_if_any());
        let pairs = served.as_ref().map_or(0, |served| metrics::pairs_ranked(&served.model));
        let text = job.of_size(pairs, || job.app.metrics.render(live, served.as_deref(), &job.run))?;
        Ok(([(header::CONTENT_TYPE, kind)], text))
    });
    work.await
}
