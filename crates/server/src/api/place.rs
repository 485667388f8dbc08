//! Where to put replicas.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::{Side, place};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::Body;
use super::decision::Decision;
use super::input::{at_least_one, check_ids, for_metric, with_newer_attributes};
use super::{BasisSchema, Shared};
use crate::limits;
use crate::problem::Problem;

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Site {
    service: String,
    kept: bool,
    /// What it adds to the sites before it.
    gain: f32,
    /// By it and the sites before it.
    covered: f32,
    /// By all the other sites.
    covered_if_lost: f32,
    /// The share of the users who are sent to it.
    share: f32,
    basis: BasisSchema,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct NextSite {
    service: String,
    gain: f32,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Assignment {
    user: String,
    service: String,
    prediction: f32,
    /// Of meeting the SLO, or of reaching the quantile.
    chance: f32,
    basis: BasisSchema,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Placement {
    /// The kept sites, and then the others by what each adds.
    services: Vec<String>,
    /// The expected share of the users who meet the SLO, or who reach `quantile`.
    covered: f32,
    /// What has been taken off `covered`, since a search favours sites whose predictions are too good.
    luck: f32,
    /// The value of the quantile, if one was asked for. Null where it falls among failures.
    quantile: Option<f32>,
    /// Whether the search has ruled out every other set.
    exact: bool,
    sites: Vec<Site>,
    /// The best site to add to these.
    next: Option<NextSite>,
    users: Vec<Assignment>,
}

#[derive(Serialize, ToSchema)]
struct PlaceReply {
    #[serde(flatten)]
    #[schema(value_type = Placement)]
    placement: place::Placement,
    notices: Vec<String>,
}

/// Choose the few services that together serve the users best
#[utoipa::path(post, path = "/v1/place", request_body = place::Request, responses(
    (status = 200, description = "The sites, and each user's", body = PlaceReply),
))]
pub async fn place(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (Decision::<place::Request> { request, users, services }, served) =
            (body.parse()?, job.app.live.served()?);
        let model = for_metric(&served.model, request.metric.as_deref())?;
        let model = with_newer_attributes(&model, &users, &services)?;
        at_least_one(request.count, "count")?;
        check_ids(request.candidates.as_deref().unwrap_or_default(), "candidates")?;
        check_ids(&request.keep, "keep")?;
        let [users, services] = Side::BOTH.map(|side| model.entities(side).len());
        let sites = request.candidates.as_ref().map_or(services, |ids| ids.len() + request.keep.len());
        if users > limits::BATCH || users * sites > limits::PLACED_PAIRS {
            let message = format!(
                "{users} users and {sites} sites pass the limit of {} users or of {} pairs; give fewer \
                 candidates, or run `qoscast place`",
                limits::BATCH,
                limits::PLACED_PAIRS
            );
            return Err(Problem::too_large("candidates", message));
        }
        let placement = job.of_size(users * sites, || model.place(&request, &job.run))??;
        Ok(Json(PlaceReply { placement, notices: job.notices() }))
    });
    work.await
}
