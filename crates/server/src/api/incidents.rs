//! What is off, and whose fault it is.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use qoscast::incidents;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use super::body::Body;
use super::work::Job;
use crate::problem::{ApiResult, Problem};

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Step {
    since: Option<String>,
    factor: f32,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Incident {
    /// Present where the model has several.
    metric: Option<String>,
    /// `pair`, `user`, `service` or `groups`.
    scope: String,
    /// An id, `ATTRIBUTE=VALUE`, or null for all.
    user: Option<String>,
    service: Option<String>,
    /// `worse`, `better` or `failing`.
    kind: String,
    /// The values over the usual ones; null for failures.
    factor: Option<f32>,
    since: Option<String>,
    /// Null while it lasts.
    until: Option<String>,
    /// How many pairs showed it.
    witnesses: u32,
    /// The share of the probes in its scope that it hits.
    share: f32,
    /// More than one where it flaps.
    episodes: usize,
    /// Each factor that it has had.
    steps: Vec<Step>,
}

#[derive(Serialize, ToSchema)]
struct IncidentsReply {
    #[schema(value_type = Vec<Incident>)]
    incidents: Vec<incidents::Incident>,
    notices: Vec<String>,
}

fn reply(job: &Job, request: &incidents::Request) -> ApiResult<Json<IncidentsReply>> {
    let found = job.app.live.served_if_any().map(|served| served.model.incidents(request, &job.run));
    let incidents = found.transpose()?.unwrap_or_default();
    Ok(Json(IncidentsReply { incidents, notices: job.notices() }))
}

/// List the incidents that last, or all that are remembered
#[utoipa::path(get, path = "/v1/incidents", params(incidents::Request), responses(
    (status = 200, description = "The incidents, oldest first", body = IncidentsReply),
))]
pub async fn get_incidents(
    State(app): Shared,
    query: Result<Query<incidents::Request>, QueryRejection>,
) -> ApiResult<Response> {
    let Query(request) =
        query.map_err(|cause| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause.body_text()))?;
    Ok(app.predictions.run(&app, move |job| reply(job, &request)).await)
}

/// The same, with the fields in a body
#[utoipa::path(post, path = "/v1/incidents", request_body = Option<incidents::Request>, responses(
    (status = 200, description = "The incidents, oldest first", body = IncidentsReply),
))]
pub async fn post_incidents(State(app): Shared, body: Body) -> Response {
    app.predictions.run(&app, move |job| reply(job, &body.parse()?)).await
}
