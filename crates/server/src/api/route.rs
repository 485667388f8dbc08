//! How to split traffic.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use qoscast::Side;
use qoscast::recommend::GROUP_SAMPLE;
use qoscast::request::Direction;
use qoscast::route::{self, Format};
use serde::Serialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::body::Body;
use super::decision::Decision;
use super::input::{Attributes, check_count, check_ids, clean, for_metric, with_newer_attributes};
use super::work::Job;
use super::{BasisSchema, Shared};
use crate::limits;
use crate::problem::{ApiResult, Problem};

/// Carries the notices of an answer whose format has no place for them.
const NOTICE_HEADER: &str = "qoscast-notice";
const LONGEST_NOTICE: usize = 400;
const MOST_NOTICES: usize = 5;

/// The fields of the request that fit in a URL.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "describes the library's type")]
struct RouteQuery {
    user: Option<String>,
    group: Option<String>,
    #[param(inline)]
    format: Option<Format>,
    slo: Option<String>,
    metric: Option<String>,
    quantile: Option<f32>,
    previous: Option<String>,
    name: Option<String>,
    address: Option<String>,
    port: Option<u16>,
    backups: Option<usize>,
    better: Option<Direction>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Backend {
    service: String,
    /// `HOST:PORT`.
    address: Option<String>,
    /// `active`, `backup` or `failing`.
    role: String,
    /// From 0 to 100, among the services of its role.
    weight: u32,
    /// Of the traffic, while the active services answer.
    share: f32,
    /// 0 for the active services, then one for each backup, and the last for those that fail.
    priority: usize,
    prediction: f32,
    score: Option<f32>,
    failure_rate: Option<f32>,
    basis: BasisSchema,
    note: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the library's type")]
struct Route {
    name: String,
    services: Vec<Backend>,
    /// The share of the traffic that goes elsewhere than in `previous`.
    moved: Option<f32>,
}

#[derive(Serialize, ToSchema)]
struct RouteReply {
    #[serde(flatten)]
    #[schema(value_type = Route)]
    route: route::Route,
    notices: Vec<String>,
}

/// The reply to `json`, or Envoy's `ClusterLoadAssignment`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "describes the replies")]
enum RouteDocument {
    Json(RouteReply),
    Envoy { cluster_name: String, endpoints: Vec<Value> },
}

fn reply(job: &Job, Decision { request, users, services }: Decision<route::Request>) -> ApiResult<Response> {
    let served = job.app.live.served()?;
    let model = for_metric(&served.model, request.metric.as_deref())?;
    let model = with_newer_attributes(&model, &users, &services)?;
    request.user.as_ref().map(|id| clean(id, "user")).transpose()?;
    check_ids(request.candidates.as_deref().unwrap_or_default(), "candidates")?;
    let services = request.candidates.as_ref().map_or(model.entities(Side::Service).len(), Vec::len);
    check_count(services, limits::BATCH.min(limits::RANKED_PAIRS / GROUP_SAMPLE), "candidates")?;
    let route = model.route(&request, &job.run)?;
    let kind = match request.format {
        Format::Json => return Ok(Json(RouteReply { route, notices: job.notices() }).into_response()),
        Format::Envoy => "application/json",
        Format::Haproxy | Format::Nginx => "text/plain; charset=utf-8",
    };
    let mut response = ([(header::CONTENT_TYPE, kind)], route.text()).into_response();
    for notice in job.notices().iter().take(MOST_NOTICES) {
        let plain = notice.chars().take(LONGEST_NOTICE).map(|c| if c.is_ascii_graphic() { c } else { ' ' });
        if let Ok(value) = HeaderValue::try_from(plain.collect::<String>()) {
            response.headers_mut().append(NOTICE_HEADER, value);
        }
    }
    Ok(response)
}

/// Give a user's or a group's best services as a load balancer's weights and backups
#[utoipa::path(post, path = "/v1/route", request_body = route::Request, responses(
    (status = 200, description = "The route, in the format asked for",
        content((RouteDocument = "application/json"), (String = "text/plain"))),
))]
pub async fn post_route(State(app): Shared, body: Body) -> Response {
    app.decisions.run(&app, move |job| reply(job, body.parse()?)).await
}

/// The same, with the fields in the URL
#[utoipa::path(get, path = "/v1/route", params(RouteQuery), responses(
    (status = 200, description = "The route, in the format asked for",
        content((RouteDocument = "application/json"), (String = "text/plain"))),
))]
pub async fn get_route(
    State(app): Shared,
    query: Result<Query<route::Request>, QueryRejection>,
) -> ApiResult<Response> {
    let Query(request) =
        query.map_err(|cause| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause.body_text()))?;
    let decision = Decision { request, users: Attributes::default(), services: Attributes::default() };
    Ok(app.decisions.run(&app, move |job| reply(job, decision)).await)
}
