//! The routes, their OpenAPI document, and what happens around every request.

mod body;
mod decision;
mod edits;
mod gzip;
mod incidents;
mod input;
mod matrix;
mod measurements;
mod pair;
mod place;
mod plan;
mod predict;
mod recommend;
mod route;
mod status;
mod work;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::sync::Semaphore;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa::{Modify, OpenApi, ToSchema};

use crate::guard::{Access, Guard};
use crate::live::Live;
use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::{limits, page};
use work::{Lane, LargeJobs};

const HEADERS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct App {
    live: Arc<Live>,
    guard: Guard,
    metrics: Metrics,
    /// Separate, so that neither kind of long work keeps the other, or a batch of pairs, waiting.
    predictions: Lane,
    decisions: Lane,
    writes: Lane,
    swaps: Lane,
    bulk: LargeJobs,
    /// The bytes that large bodies may still take.
    room_for_bodies: Arc<Semaphore>,
}

type Shared = State<Arc<App>>;

/// `measured`: the pair was in the data. `inferred`: both sides were. `attributes`: a side is known
/// only by its attributes. `prior`: nothing is known of a side.
#[derive(ToSchema)]
#[schema(as = Basis, rename_all = "snake_case")]
#[expect(dead_code, reason = "describes the library's type")]
enum BasisSchema {
    Measured,
    Inferred,
    Attributes,
    Prior,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "qoscast", description = "Predicted quality of service, with intervals."),
    paths(
        predict::predict,
        recommend::recommend,
        place::place,
        route::get_route,
        route::post_route,
        plan::plan,
        incidents::get_incidents,
        incidents::post_incidents,
        measurements::add,
        edits::retire,
        edits::change_attributes,
        status::describe,
        status::reload,
        status::health,
        status::metrics,
        matrix::matrix,
        pair::pair,
        pair::ids,
    ),
    components(schemas(Problem)),
    security((), ("token" = [])),
    modifiers(&Common),
)]
struct Document;

/// Adds what all operations have in common.
struct Common;

impl Modify for Common {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        let components = document.components.get_or_insert_default();
        components.add_security_scheme("token", scheme);
        decision::add_attributes(components);
        for item in document.paths.paths.values_mut() {
            for operation in [&mut item.get, &mut item.post].into_iter().flatten() {
                for (status, meaning) in
                    [("4XX", "The request is refused"), ("5XX", "The server cannot do it now")]
                {
                    let content = Content::new(Some(Ref::from_schema_name("Problem")));
                    let response =
                        ResponseBuilder::new().description(meaning).content("application/json", content);
                    operation.responses.responses.insert(status.into(), response.build().into());
                }
            }
        }
    }
}

pub fn router(live: Arc<Live>, guard: Guard) -> std::io::Result<Router> {
    let threads = rayon::current_num_threads();
    let app = Arc::new(App {
        live,
        guard,
        metrics: Metrics::new(),
        predictions: Lane::new(2 * threads),
        decisions: Lane::new(2 * threads),
        writes: Lane::new(2),
        swaps: Lane::new(1),
        bulk: LargeJobs::new(threads)?,
        room_for_bodies: Arc::new(Semaphore::new(limits::ALL_BODIES_BYTES)),
    });
    let router = page::router()
        .route("/healthz", get(status::health))
        .route("/metrics", get(status::metrics))
        .route("/openapi.json", get(async || Json(Document::openapi())))
        .route("/v1/predict", post(predict::predict))
        .route("/v1/recommend", post(recommend::recommend))
        .route("/v1/place", post(place::place))
        .route("/v1/route", get(route::get_route).post(route::post_route))
        .route("/v1/plan", post(plan::plan))
        .route("/v1/incidents", get(incidents::get_incidents).post(incidents::post_incidents))
        .route("/v1/measurements", post(measurements::add))
        .route("/v1/retire", post(edits::retire))
        .route("/v1/attributes", post(edits::change_attributes))
        .route("/v1/model", get(status::describe))
        .route("/v1/model/reload", post(status::reload))
        .route("/v1/matrix", post(matrix::matrix))
        .route("/v1/pair", post(pair::pair))
        .route("/v1/ids", post(pair::ids))
        .fallback(async |uri: Uri| {
            Problem::new(StatusCode::NOT_FOUND, format!("there is no {}; see /openapi.json", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let message = format!("{} does not take {method}; see /openapi.json", uri.path());
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, message)
        })
        .layer(from_fn_with_state(app.clone(), around))
        .with_state(app);
    Ok(router)
}

async fn around(State(app): Shared, request: Request, next: Next) -> Response {
    let start = Instant::now();
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let access = match &*route {
        "/healthz" | "/openapi.json" => Access::Public,
        "/v1/measurements" | "/v1/retire" | "/v1/attributes" | "/v1/model/reload" => Access::Write,
        route if page::has(route) => Access::Public,
        _ => Access::Read,
    };
    let (method, takes_gzip) = (request.method().clone(), gzip::is_accepted(request.headers()));
    let mut response = match app.guard.admit(&request, access) {
        Ok(()) if takes_gzip => gzip::compressed(next.run(request).await).await,
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    let (status, took) = (response.status().as_u16(), start.elapsed());
    tracing::debug!(%method, route, status, milliseconds = took.as_secs_f64() * 1e3, "answered");
    app.metrics.observe(route, status, took);
    response
}
