//! Which service to call.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::recommend::{Audience, Criterion, GROUP_SAMPLE};
use qoscast::{Model, Side, check_levels, recommend};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body::Body;
use super::input::{
    Amount, Attributes, Direction, Slos, Text, at_least_one, check_count, clean, column, each, for_metric,
    with_attributes,
};
use super::{BasisSchema, Shared};
use crate::limits;
use crate::problem::{Outcome, Problem};

/// Takes exactly one of `user`, `all_users` and `group_by`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"user": "u1", "top": 3, "slo": 200}))]
struct RecommendRequest<'a> {
    #[serde(borrow)]
    user: Option<Text<'a>>,
    #[serde(default)]
    all_users: bool,
    /// Rank for each group of users that share this attribute.
    group_by: Option<String>,
    /// How many services to list. The default is 10.
    #[schema(minimum = 1)]
    top: Option<usize>,
    /// Choose only among these services.
    #[serde(borrow)]
    candidates: Option<Vec<Text<'a>>>,
    /// Rank by the chance of a value at least as good as this.
    slo: Option<Slos>,
    /// One of the model's metrics. The default is its first.
    metric: Option<String>,
    /// Rank by this quantile. The default is the median.
    quantile: Option<f32>,
    /// Which values are better, where the value column's name does not say.
    better: Option<Direction>,
    /// Where users and services are the same machines, also rank each for itself.
    #[serde(default)]
    include_self: bool,
    #[serde(borrow, default)]
    users: Attributes<'a>,
    #[serde(borrow, default)]
    services: Attributes<'a>,
}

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

impl RecommendRequest<'_> {
    /// Also gives how many pairs it ranks.
    fn checked(&self, model: &Model) -> Outcome<(recommend::Request, usize)> {
        let everyone = model.entities(Side::User).len();
        let (audience, field, rankings, users) = match (&self.user, self.all_users, &self.group_by) {
            (Some(user), false, None) => (Audience::User(clean(&user.0, "user")?.into()), "user", 1, 1),
            (None, true, None) => (Audience::AllUsers, "all_users", everyone, everyone),
            (None, false, Some(name)) => {
                let groups = column(model, Side::User, name, "group_by")?.values().len();
                (Audience::GroupBy(name.clone()), "group_by", groups, everyone.min(groups * GROUP_SAMPLE))
            }
            _ => return Err(Problem::invalid("user", "give exactly one of user, all_users and group_by")),
        };
        let candidates = self
            .candidates
            .as_ref()
            .map(|ids| each(ids, "candidates", |id| Ok(clean(&id.0, "")?.into_owned())));
        let candidates = candidates.transpose()?;
        let services = candidates.as_ref().map_or(model.entities(Side::Service).len(), Vec::len);
        if services == 0 {
            return Err(Problem::invalid("candidates", "name at least one service"));
        }
        if users * services > limits::RANKED_PAIRS {
            let message = format!(
                "this would rank {} pairs, more than the limit of {}; give fewer candidates, or run \
                 `qoscast recommend`",
                users * services,
                limits::RANKED_PAIRS
            );
            return Err(Problem::too_large(field, message));
        }
        let top = at_least_one(self.top.unwrap_or(recommend::Request::DEFAULT_TOP), "top")?;
        check_count(rankings * top.min(services), limits::BATCH, "top")?;
        let criterion = match (&self.slo, self.quantile) {
            (Some(_), Some(_)) => return Err(Problem::invalid("quantile", "give slo or quantile, not both")),
            (Some(Slos::One(slo @ Amount::Number(_))), None) => Criterion::Slo(slo.value(None, "slo")?),
            (Some(slos), None) => {
                model.criterion_of(&Slos::texts(Some(slos)), None).map_err(Problem::of("slo"))?
            }
            (None, level) => {
                check_levels(level.as_slice()).map_err(Problem::of("quantile"))?;
                Criterion::Quantile(level.unwrap_or(0.5))
            }
        };
        let better = self.better.map(Into::into);
        model.better(better).map_err(|_| {
            let name = &model.names().value;
            Problem::invalid(
                "better",
                format!("{name:?} does not say which is better; give \"lower\" or \"higher\""),
            )
        })?;
        let include_self = self.include_self;
        Ok((
            recommend::Request { audience, top, candidates, criterion, better, include_self },
            users * services,
        ))
    }
}

/// Rank the services for a user, for every user or for groups of users
#[utoipa::path(post, path = "/v1/recommend", request_body = RecommendRequest, responses(
    (status = 200, description = "The rankings, each best first", body = RecommendReply),
))]
pub async fn recommend(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (request, served): (RecommendRequest, _) = (body.parse()?, job.app.live.served()?);
        let model = for_metric(&served.model, request.metric.as_deref())?;
        let model = with_attributes(&model, &request.users, &request.services)?;
        let (request, pairs) = request.checked(&model)?;
        let recommendations = job.of_size(pairs, || model.recommend(&request, &job.run))??;
        Ok(Json(RecommendReply { recommendations, notices: job.notices() }))
    });
    work.await
}
