//! Which service to call.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::recommend::{Audience, GROUP_SAMPLE, Request};
use qoscast::{Model, Side, recommend};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::Body;
use super::decision::Decision;
use super::input::{at_least_one, check_count, check_ids, clean, column, for_metric, with_attributes};
use super::{BasisSchema, Shared};
use crate::limits;
use crate::problem::{ApiResult, Problem};

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Recommendation {
    user: Option<String>,
    group: Option<String>,
    rank: usize,
    service: String,
    prediction: f32,
    #[schema(rename = "q0.1")]
    low: f32,
    #[schema(rename = "q0.9")]
    high: f32,
    /// The quantile, or the chance of meeting the SLO. Null where the quantile falls among failures.
    score: Option<f32>,
    /// With SLOs for other metrics, each one on its own.
    slos: Option<Vec<SloChance>>,
    failure_rate: Option<f32>,
    basis: BasisSchema,
    /// The incidents that moved the service, and whether it has gone silent.
    note: Option<String>,
    /// The time of the pair's last probe. Present once the model has times.
    last_measured: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct SloChance {
    metric: String,
    prediction: f32,
    chance: f32,
}

#[derive(Serialize, ToSchema)]
struct RecommendReply {
    #[schema(value_type = Vec<Recommendation>)]
    recommendations: Vec<recommend::Recommendation>,
    notices: Vec<String>,
}

/// Checks the request against the limits, and blames a fault on its field. Gives how many pairs it ranks.
fn check(request: &Request, model: &Model) -> ApiResult<usize> {
    let everyone = model.entities(Side::User).len();
    let (field, rankings, users) = match request.audience().map_err(Problem::of("user"))? {
        Audience::User(id) => clean(&id, "user").map(|_| ("user", 1, 1))?,
        Audience::AllUsers => ("all_users", everyone, everyone),
        Audience::GroupBy(name) => {
            let groups = column(model, Side::User, &name, "group_by")?.values().len();
            ("group_by", groups, everyone.min(groups * GROUP_SAMPLE))
        }
    };
    check_ids(request.candidates.as_deref().unwrap_or_default(), "candidates")?;
    let services = request.candidates.as_ref().map_or(model.entities(Side::Service).len(), Vec::len);
    if services == 0 {
        return Err(Problem::invalid("candidates", "name at least one service"));
    }
    if users * services > limits::RANKED_PAIRS {
        let message = format!(
            "this would rank {} pairs, more than the limit of {}; give fewer candidates, or run `qoscast recommend`",
            users * services,
            limits::RANKED_PAIRS
        );
        return Err(Problem::too_large(field, message));
    }
    check_count(rankings * at_least_one(request.top(), "top")?.min(services), limits::BATCH, "top")?;
    let goal = if request.quantile.is_some() { "quantile" } else { "slo" };
    model.criterion_of(&request.slo, request.quantile).map_err(Problem::of(goal))?;
    model.better(request.better).map_err(Problem::of("better"))?;
    Ok(users * services)
}

/// Rank the services for a user, for every user or for groups of users
#[utoipa::path(post, path = "/v1/recommend", request_body = Request, responses(
    (status = 200, description = "The rankings, each best first", body = RecommendReply),
))]
pub async fn recommend(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (Decision::<Request> { request, users, services }, served) =
            (body.parse()?, job.app.live.served()?);
        let model = for_metric(&served.model, request.metric.as_deref())?;
        let model = with_attributes(&model, &users, &services)?;
        let pairs = check(&request, &model)?;
        let recommendations = job.of_size(pairs, || model.recommend(&request, &job.run))??;
        Ok(Json(RecommendReply { recommendations, notices: job.notices() }))
    });
    work.await
}
