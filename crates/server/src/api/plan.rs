//! Which pairs to measure.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::plan;
use serde::Serialize;
use utoipa::ToSchema;

use super::body::Body;
use super::decision::Decision;
use super::input::{at_least_one, check_count, clean, each, for_metric, with_attributes};
use super::{BasisSchema, Shared};
use crate::limits;

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Probe {
    user: String,
    service: String,
    /// The width of the predicted distribution, less for what earlier probes of the plan reveal.
    /// With time, the pair's stake in a decision times the age of its last probe.
    gain: f32,
    prediction: f32,
    basis: BasisSchema,
    /// With time: `first_choice`, `displaced`, `suspect`, `contender`, `unmeasured` or `stale`.
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PlanReply {
    #[schema(value_type = Vec<Probe>)]
    probes: Vec<plan::Probe>,
    notices: Vec<String>,
}

/// List the pairs that are most worth measuring next
#[utoipa::path(post, path = "/v1/plan", request_body = plan::Request, responses(
    (status = 200, description = "The probes, best first", body = PlanReply),
))]
pub async fn plan(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (Decision::<plan::Request> { request, users, services }, served) =
            (body.parse()?, job.app.live.served()?);
        check_count(at_least_one(request.budget, "budget")?, limits::BATCH, "budget")?;
        request.per_user.map(|most| at_least_one(most, "per_user")).transpose()?;
        each(request.candidates.as_deref().unwrap_or_default(), "candidates", |(user, service)| {
            clean(user, "user").and(clean(service, "service"))
        })?;
        let model = for_metric(&served.model, request.metric.as_deref())?;
        let probes = with_attributes(&model, &users, &services)?.plan(&request, &job.run)?;
        Ok(Json(PlanReply { probes, notices: job.notices() }))
    });
    work.await
}
