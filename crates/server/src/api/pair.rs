//! Finding ids, and all that is known of one pair.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::recommend::Criterion;
use qoscast::request::{Amount, Direction, Text};
use qoscast::{Answer, Basis, Better, Model, Predictions, Query, Run, Side};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body::Body;
use super::input::{clean, for_metric, value};
use super::{BasisSchema, Shared};
use crate::problem::{ApiResult, Problem};

const POINTS_PER_PERIOD: i64 = 120;
const MOST_PERIODS: usize = 4;
/// A pair measured at fewer times than this is shown over all the time of the fit.
const FEW_TIMES: u32 = 12;
const SUGGESTIONS: usize = 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PairRequest<'a> {
    #[serde(borrow)]
    user: Text<'a>,
    #[serde(borrow)]
    service: Text<'a>,
    /// One of the model's metrics. The default is its first.
    metric: Option<String>,
    /// Also give the chance of a value at least as good as this.
    slo: Option<Amount>,
    /// Which values are better, where the value column's name does not say.
    #[schema(value_type = Option<Direction>)]
    better: Option<Better>,
}

/// A time is a slice number, or a date and time in UTC.
#[derive(Serialize, ToSchema)]
struct Point {
    time: Option<String>,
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
struct Slo {
    /// In the model's unit.
    limit: f32,
    /// With failures counted, as in a ranking.
    chance: Option<f32>,
}

#[derive(Serialize, ToSchema)]
struct PairReply {
    #[schema(value_type = BasisSchema)]
    basis: Basis,
    failure_rate: Option<f32>,
    /// The quantiles of a probe that succeeds, at 0.01, 0.02 and so on up to 0.99.
    percentiles: Vec<f32>,
    slo: Option<Slo>,
    /// The measurements that the model remembers, oldest first.
    samples: Vec<Sample>,
    /// Predictions over each period of measuring, up to the present; empty without time.
    periods: Vec<Vec<Point>>,
}

fn time_text(model: &Model, time: i64) -> Option<String> {
    model.moment(time).map(|moment| moment.to_string())
}

/// The first and last of each run of `times`, which rise. Runs are parted by the gaps that would
/// each take more of a chart than all the runs together.
fn runs(times: &[i64]) -> Vec<[i64; 2]> {
    let mut gaps = Vec::from_iter(times.array_windows().map(|[a, b]| b - a));
    gaps.sort_unstable_by_key(|&gap| Reverse(gap));
    let is_long = |&index: &usize| gaps[index] > gaps[index + 1..].iter().sum();
    let shortest = (0..gaps.len().min(MOST_PERIODS - 1)).rfind(is_long).map_or(i64::MAX, |index| gaps[index]);
    times.chunk_by(|a, b| b - a < shortest).map(|run| [run[0], run[run.len() - 1]]).collect()
}

fn periods(model: &Model, cell: Query, run: &Run) -> ApiResult<Vec<Vec<Point>>> {
    let mut times = Vec::from_iter(model.history().of_pair(cell.user, cell.service).iter().map(|s| s.time));
    times.dedup();
    if let Some(line) = model.timeline().filter(|_| times.len() < FEW_TIMES as usize) {
        times.extend((0..=FEW_TIMES).map(|step| line.start_of(step * (line.slices - 1) / FEW_TIMES).at));
    }
    times.push(model.present());
    times.retain(|&time| model.moment(time).is_some());
    times.sort_unstable();
    times.dedup();
    let point = |answer: &Answer| {
        let [low, high] = Predictions::DEFAULT_LEVELS.map(|level| answer.distribution.quantile(level));
        Point {
            time: time_text(model, answer.cell.time),
            prediction: answer.distribution.median(),
            low,
            high,
        }
    };
    let period = |[first, last]: [i64; 2]| {
        let steps = (last - first).min(POINTS_PER_PERIOD);
        let time = |step: i64| first + (last - first) * step / steps.max(1);
        let cells = Vec::from_iter((0..=steps).map(|step| Query { time: time(step), ..cell }));
        Ok(model.map_answers(&cells, run, point)?)
    };
    runs(&times).into_iter().map(period).collect()
}

fn describe(model: &Model, request: &PairRequest, run: &Run) -> ApiResult<PairReply> {
    let cell = model.cell(&clean(&request.user.0, "user")?, &clean(&request.service.0, "service")?, None)?;
    let slo = request.slo.as_ref().map(|slo| {
        let better = model.better(request.better).map_err(Problem::of("better"))?;
        ApiResult::Ok((value(slo, model.conventions().unit.as_deref(), "slo")?, better))
    });
    let slo = slo.transpose()?;
    let present = |answer: &Answer| (answer.distribution.clone(), answer.failure_rate, answer.basis);
    let (values, failure_rate, basis) = model.map_answers(&[cell], run, present)?.remove(0);
    let samples = model.history().of_pair(cell.user, cell.service).iter().map(|sample| Sample {
        time: time_text(model, sample.time),
        value: (!sample.failed()).then_some(sample.value),
    });
    Ok(PairReply {
        basis,
        failure_rate: model.has_failures().then_some(failure_rate),
        percentiles: (1..100_u8).map(|percent| values.quantile(f32::from(percent) / 100.0)).collect(),
        slo: slo.map(|(limit, better)| Slo {
            limit,
            chance: Criterion::Slo(limit).score(&values, failure_rate, better),
        }),
        samples: samples.collect(),
        periods: periods(model, cell, run)?,
    })
}

/// The distribution of one pair, its measurements and its course in time
#[utoipa::path(post, path = "/v1/pair", request_body = PairRequest, responses(
    (status = 200, description = "The pair", body = PairReply),
))]
pub async fn pair(State(app): Shared, body: Body) -> Response {
    let work = app.predictions.run(&app, move |job| {
        let (request, served): (PairRequest, _) = (body.parse()?, job.app.live.served()?);
        describe(&*for_metric(&served.model, request.metric.as_deref())?, &request, &job.run).map(Json)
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

/// The ids that contain `part` in any letter case: itself, then those that begin with it, the shortest first.
fn search(model: &Model, side: Side, part: &str) -> Vec<String> {
    let (part, lower) = (part.trim(), part.trim().to_lowercase());
    let ids = model.entities(side).ids.names();
    if part.is_empty() {
        return ids.take(SUGGESTIONS).map(Into::into).collect();
    }
    let mut found = Vec::from_iter(ids.filter_map(|id| Some((id.to_lowercase().find(&lower)?, id))));
    found.sort_by_key(|&(start, id)| (id != part, start > 0, id.len()));
    found.into_iter().take(SUGGESTIONS).map(|(_, id)| id.into()).collect()
}

/// Find up to 20 ids that contain a text, the closest first
#[utoipa::path(post, path = "/v1/ids", request_body = IdsRequest, responses(
    (status = 200, description = "The ids", body = IdsReply),
))]
pub async fn ids(State(app): Shared, body: Body) -> Response {
    let work = app.predictions.run(&app, move |job| {
        let (request, served): (IdsRequest, _) = (body.parse()?, job.app.live.served()?);
        let found =
            |side, part: Option<String>| part.map_or(Vec::new(), |part| search(&served.model, side, &part));
        Ok(Json(IdsReply {
            users: found(Side::User, request.user),
            services: found(Side::Service, request.service),
        }))
    });
    work.await
}

#[cfg(test)]
mod tests {
    use super::runs;

    #[test]
    fn only_gaps_that_would_fill_a_chart_part_its_periods() {
        assert_eq!(runs(&[]), Vec::<[i64; 2]>::new());
        assert_eq!(runs(&[0, 1, 2, 3, 4, 7, 8]), [[0, 8]]);
        assert_eq!(runs(&[0, 1, 2, 3, 4, 100, 101, 9000]), [[0, 4], [100, 101], [9000, 9000]]);
    }
}
