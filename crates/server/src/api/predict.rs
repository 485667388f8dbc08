//! Predictions for a batch of pairs.

use std::time::Instant;

use axum::extract::State;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use qoscast::request::{self, Direction, Pair, Slos};
use qoscast::{Better, Model, PredictOptions, Predictions, Run, check_levels};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::body::Body;
use super::input::{Attributes, check_count, each, for_metric, query, with_attributes};
use super::{BasisSchema, Shared};
use crate::limits;
use crate::problem::{ApiResult, Problem};

/// Handing a request this short to another thread would cost more than answering it.
const SHORT_BODY: usize = 1024;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"pairs": [{"user": "u1", "service": "s1"}]}))]
struct PredictRequest<'a> {
    #[serde(borrow)]
    #[schema(max_items = 100_000)]
    pairs: Vec<Pair<'a>>,
    /// One of the model's metrics. The default is its first.
    metric: Option<String>,
    /// Levels between 0 and 1. The default is 0.1 and 0.9.
    #[schema(max_items = 20)]
    quantiles: Option<Vec<f32>>,
    /// Adds the chance of a value at least as good as this.
    #[serde(default, deserialize_with = "request::slos")]
    #[schema(value_type = Option<Slos>)]
    slo: Vec<String>,
    /// Which values are better, where the value column's name does not say.
    #[schema(value_type = Option<Direction>)]
    better: Option<Better>,
    #[serde(borrow, default)]
    users: Attributes<'a>,
    #[serde(borrow, default)]
    services: Attributes<'a>,
}

/// Has one more field for each quantile, such as `q0.9`.
#[derive(ToSchema)]
#[expect(dead_code, reason = "describes what `Line` writes")]
struct Prediction {
    user: String,
    service: String,
    /// As it was sent.
    time: Option<String>,
    /// The median.
    prediction: f32,
    mean: f32,
    /// That a probe succeeds and meets the `slo`, if one was given.
    slo_chance: Option<f32>,
    basis: BasisSchema,
    /// Present once the model has seen a probe fail.
    failure_rate: Option<f32>,
    /// The time of the pair's last probe. Present once the model has times.
    last_measured: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PredictReply<'a> {
    /// In the order of the pairs.
    #[schema(value_type = Vec<Prediction>)]
    predictions: Vec<Line<'a>>,
}

struct Line<'a> {
    pair: &'a Pair<'a>,
    index: usize,
    answers: &'a Predictions,
    quantile_names: &'a [String],
}

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { pair, index, answers, quantile_names } = *self;
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("user", &pair.user)?;
        fields.serialize_entry("service", &pair.service)?;
        if let Some(time) = &pair.time {
            fields.serialize_entry("time", time)?;
        }
        fields.serialize_entry("prediction", &answers.prediction[index])?;
        fields.serialize_entry("mean", &answers.mean[index])?;
        for (name, column) in quantile_names.iter().zip(&answers.quantiles) {
            fields.serialize_entry(name, &column[index])?;
        }
        if let Some(chances) = &answers.slo_chance {
            fields.serialize_entry("slo_chance", &chances[index])?;
        }
        fields.serialize_entry("basis", &answers.basis[index])?;
        if let Some(rates) = &answers.failure_rate {
            fields.serialize_entry("failure_rate", &rates[index])?;
        }
        if let Some(times) = &answers.last_measured {
            fields.serialize_entry("last_measured", &times[index].map(|time| time.to_string()))?;
        }
        fields.end()
    }
}

/// Predict the value of each pair
#[utoipa::path(post, path = "/v1/predict", request_body = PredictRequest, responses(
    (status = 200, description = "The predictions", body = PredictReply),
))]
pub async fn predict(State(app): Shared, body: Body) -> ApiResult<Response> {
    if body.0.len() <= SHORT_BODY {
        let request: PredictRequest = body.parse()?;
        if request.users.is_empty() && request.services.is_empty() {
            return answer(&request, &app.live.served()?.model, &Run::default());
        }
    }
    Ok(app
        .predictions
        .run(&app, move |job| answer(&body.parse()?, &job.app.live.served()?.model, &job.run))
        .await)
}

fn answer(request: &PredictRequest, model: &Model, run: &Run) -> ApiResult<Response> {
    let levels = request.quantiles.as_deref().unwrap_or(&Predictions::DEFAULT_LEVELS);
    check_count(levels.len(), limits::QUANTILES, "quantiles")?;
    check_levels(levels).map_err(Problem::of("quantiles"))?;
    let model = for_metric(model, request.metric.as_deref())?;
    let model = with_attributes(&model, &request.users, &request.services)?;
    let cells = each(&request.pairs, "pairs", |pair| query(pair, &model))?;
    let options =
        PredictOptions { quantiles: levels.into(), slo: request.slo.clone(), better: request.better };
    if !options.slo.is_empty() {
        model.predict_with(&[], &options, run).map_err(Problem::of("slo"))?;
    }
    let start = Instant::now();
    let answers = &model.predict_with(&cells, &options, run)?;
    let timing = format!("model;dur={:.3}", start.elapsed().as_secs_f64() * 1e3);

    let quantile_names = &Vec::from_iter(levels.iter().map(|&level| Predictions::quantile_name(level)));
    let lines =
        request.pairs.iter().enumerate().map(|(index, pair)| Line { pair, index, answers, quantile_names });
    let mut text = Vec::with_capacity((cells.len() + 1) * (128 + 24 * levels.len()));
    serde_json::to_writer(&mut text, &PredictReply { predictions: lines.collect() }).expect("plain data");
    let kind = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    Ok((kind, [("server-timing", timing)], text).into_response())
}
