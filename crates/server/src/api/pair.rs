//! Finding ids, and all that is known of one pair.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::{Basis, Model, Moment, Predictions, Query, Run, Side};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body::Body;
use super::input::Pair;
use super::{BasisSchema, Shared};
use crate::problem::Outcome;

const COURSE_POINTS: u32 = 192;
const SUGGESTIONS: usize = 20;

/// A time is a slice number, or the start of a slice in UTC.
#[derive(Serialize, ToSchema)]
struct Point {
    time: String,
    prediction: f32,
    #[serde(rename = "q0.1")]
    low: f32,
    #[serde(rename = "q0.9")]
    high: f32,
}

#[derive(Serialize, ToSchema)]
struct Sample {
    time: Option<String>,
    /// Null for a probe that failed.
    value: Option<f32>,
}

#[derive(Serialize, ToSchema)]
struct PairReply {
    #[schema(value_type = BasisSchema)]
    basis: Basis,
    failure_rate: Option<f32>,
    /// The quantiles at 0.01, 0.02 and so on up to 0.99.
    percentiles: Vec<f32>,
    /// The measurements that the model remembers, oldest first.
    samples: Vec<Sample>,
    /// Predictions spread over the model's time; empty without time.
    course: Vec<Point>,
}

fn course(model: &Model, cell: Query, run: &Run) -> Outcome<Vec<Point>> {
    let Some(line) = model.timeline() else { return Ok(Vec::new()) };
    let slices = (0..line.slices).rev().step_by(line.slices.div_ceil(COURSE_POINTS) as usize).rev();
    let cells = Vec::from_iter(slices.map(|slice| Query { time: line.start_of(slice).at, ..cell }));
    Ok(model.map_answers(&cells, run, |answer| {
        let [low, high] = Predictions::DEFAULT_LEVELS.map(|level| answer.distribution.quantile(level));
        let time = Moment { kind: line.kind, at: answer.cell.time }.to_string();
        Point { time, prediction: answer.distribution.median(), low, high }
    })?)
}

/// The distribution of one pair, its measurements and its course in time
#[utoipa::path(post, path = "/v1/pair", request_body = Pair, responses(
    (status = 200, description = "The pair", body = PairReply),
))]
pub async fn pair(State(app): Shared, body: Body) -> Response {
    let work = app.predictions.run(&app, move |job| {
        let model = &job.app.live.served().model;
        let cell = body.parse::<Pair>()?.cell(model)?;
        let levels = Vec::from_iter((1..100_u8).map(|percent| f32::from(percent) / 100.0));
        let answer = model.predict(&[cell], &levels, &job.run)?;
        let samples = model.history().of_pair(cell.user, cell.service).iter().map(|sample| Sample {
            time: model.timeline().map(|line| Moment { kind: line.kind, at: sample.time }.to_string()),
            value: (!sample.failed()).then_some(sample.value),
        });
        Ok(Json(PairReply {
            basis: answer.basis[0],
            failure_rate: answer.failure_rate.map(|rates| rates[0]),
            percentiles: answer.quantiles.concat(),
            samples: samples.collect(),
            course: course(model, cell, &job.run)?,
        }))
    });
    work.await
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
struct IdsRequest {
    /// A part of a user's id.
    user: Option<String>,
    /// A part of a service's id.
    service: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct IdsReply {
    users: Vec<String>,
    services: Vec<String>,
}

/// Find up to 20 ids that contain a text
#[utoipa::path(post, path = "/v1/ids", request_body = IdsRequest, responses(
    (status = 200, description = "The ids", body = IdsReply),
))]
pub async fn ids(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (request, served): (IdsRequest, _) = (body.parse()?, job.app.live.served());
        let search = |side, part: Option<String>| {
            let ids = served.model.entities(side).ids.names();
            let found = |part: String| {
                ids.filter(|id| id.contains(part.trim())).take(SUGGESTIONS).map(Into::into).collect()
            };
            part.map(found).unwrap_or_default()
        };
        Ok(Json(IdsReply {
            users: search(Side::User, request.user),
            services: search(Side::Service, request.service),
        }))
    });
    work.await
}
