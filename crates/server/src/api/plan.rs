//! Which pairs to measure.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::plan;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body::Body;
use super::input::{
    Attributes, Direction, Pair, at_least_one, check_count, each, for_metric, with_attributes,
};
use super::{BasisSchema, Shared};
use crate::limits;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"budget": 5}))]
struct PlanRequest<'a> {
    /// How many probes to plan.
    #[schema(minimum = 1, maximum = 100_000)]
    budget: usize,
    /// One of the model's metrics. The default is its first.
    metric: Option<String>,
    /// The most probes for any one user.
    #[schema(minimum = 1)]
    per_user: Option<usize>,
    /// Choose only among these pairs.
    #[serde(borrow)]
    candidates: Option<Vec<Pair<'a>>>,
    /// Leave out pairs measured in so many of the last slices.
    recent: Option<u32>,
    /// With time: which values are better, where the value column's name does not say.
    better: Option<Direction>,
    #[serde(borrow, default)]
    users: Attributes<'a>,
    #[serde(borrow, default)]
    services: Attributes<'a>,
}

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
#[utoipa::path(post, path = "/v1/plan", request_body = PlanRequest, responses(
    (status = 200, description = "The probes, best first", body = PlanReply),
))]
pub async fn plan(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (request, served): (PlanRequest, _) = (body.parse()?, job.app.live.served()?);
        check_count(request.budget, limits::BATCH, "budget")?;
        let candidates = request.candidates.as_ref().map(|pairs| {
            each(pairs, "candidates", |pair| pair.ids().map(|(user, service)| (user.into(), service.into())))
        });
        let checked = plan::Request {
            budget: at_least_one(request.budget, "budget")?,
            per_user: request.per_user.map(|most| at_least_one(most, "per_user")).transpose()?,
            candidates: candidates.transpose()?,
            recent: request.recent,
            better: request.better.map(Into::into),
        };
        let model = for_metric(&served.model, request.metric.as_deref())?;
        let probes = with_attributes(&model, &request.users, &request.services)?.plan(&checked, &job.run)?;
        Ok(Json(PlanReply { probes, notices: job.notices() }))
    });
    work.await
}
