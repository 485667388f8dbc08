//! How to split traffic.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use qoscast::recommend::GROUP_SAMPLE;
use qoscast::route::{self, Format};
use qoscast::{Model, Side};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::body::Body;
use super::input::{
    Amount, Attributes, Direction, Slos, Text, check_count, clean, for_metric, ids, with_newer_attributes,
};
use super::work::Job;
use super::{BasisSchema, Shared};
use crate::limits;
use crate::problem::{Outcome, Problem};

/// Carries the notices of an answer whose format has no place for them.
const NOTICE_HEADER: &str = "qoscast-notice";
const LONGEST_NOTICE: usize = 400;
const MOST_NOTICES: usize = 5;

#[derive(ToSchema)]
#[schema(as = RouteFormat, rename_all = "snake_case")]
#[expect(dead_code, reason = "describes the library's type")]
enum FormatSchema {
    Haproxy,
    Nginx,
    Envoy,
    Json,
}

/// Takes one of `user` and `group`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
#[schema(example = json!({"user": "u1", "format": "nginx"}))]
struct RouteRequest<'a> {
    #[serde(borrow)]
    user: Option<Text<'a>>,
    /// `ATTRIBUTE=VALUE`.
    group: Option<String>,
    /// The default is `json`.
    #[schema(value_type = Option<FormatSchema>)]
    format: Option<Format>,
    /// Go by the chance of a value at least as good as this.
    slo: Option<Slos>,
    /// One of the model's metrics. The default is its first.
    metric: Option<String>,
    /// Go by this quantile. The default is the median.
    quantile: Option<f32>,
    /// Choose only among these services.
    #[serde(borrow)]
    candidates: Option<Vec<Text<'a>>>,
    /// The last answer, as text or as an object. Noise then moves no traffic.
    previous: Option<Value>,
    /// Of the backend, upstream or cluster. The default is `qoscast`.
    name: Option<String>,
    /// The services' attribute that holds their addresses.
    address: Option<String>,
    /// Of an address that has none. The default is 80.
    port: Option<u16>,
    /// How many backups to list. The default is 3.
    backups: Option<usize>,
    /// Which values are better, where the value column's name does not say.
    better: Option<Direction>,
    #[serde(borrow)]
    users: Attributes<'a>,
    #[serde(borrow)]
    services: Attributes<'a>,
}

/// The fields of [`RouteRequest`] that fit in a URL.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RouteQuery {
    user: Option<String>,
    group: Option<String>,
    #[param(value_type = Option<FormatSchema>, inline)]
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

impl From<RouteQuery> for RouteRequest<'_> {
    fn from(query: RouteQuery) -> Self {
        let RouteQuery {
            user,
            group,
            format,
            slo,
            metric,
            quantile,
            previous,
            name,
            address,
            port,
            backups,
            better,
        } = query;
        let (user, slo, previous) = (
            user.map(|id| Text(id.into())),
            slo.map(|text| Slos::One(Amount::Text(text))),
            previous.map(Value::String),
        );
        Self {
            user,
            group,
            format,
            slo,
            metric,
            quantile,
            previous,
            name,
            address,
            port,
            backups,
            better,
            ..Self::default()
        }
    }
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

fn check_size(request: &route::Request, model: &Model) -> Outcome<()> {
    let services = request.candidates.as_ref().map_or(model.entities(Side::Service).len(), Vec::len);
    check_count(services, limits::BATCH.min(limits::RANKED_PAIRS / GROUP_SAMPLE), "candidates")
}

fn reply(job: &Job, given: RouteRequest) -> Outcome<Response> {
    let served = job.app.live.served()?;
    let model = for_metric(&served.model, given.metric.as_deref())?;
    let model = with_newer_attributes(&model, &given.users, &given.services)?;
    let request = route::Request {
        user: given.user.map(|id| clean(&id.0, "user").map(String::from)).transpose()?,
        group: given.group,
        format: given.format.unwrap_or_default(),
        slo: Slos::texts(given.slo.as_ref()),
        quantile: given.quantile,
        candidates: ids(given.candidates.as_deref(), "candidates")?,
        previous: given.previous.map(|last| last.as_str().map_or_else(|| last.to_string(), String::from)),
        name: given.name,
        address: given.address,
        port: given.port,
        backups: given.backups,
        better: given.better.map(Into::into),
    };
    check_size(&request, &model)?;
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
#[utoipa::path(post, path = "/v1/route", request_body = RouteRequest, responses(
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
    query: Result<Query<RouteQuery>, QueryRejection>,
) -> Outcome<Response> {
    let Query(query) =
        query.map_err(|cause| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause.body_text()))?;
    Ok(app.decisions.run(&app, move |job| reply(job, query.into())).await)
}
