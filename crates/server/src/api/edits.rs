//! Retiring users and services, and changing their attributes.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use foldhash::HashSet;
use qoscast::request::Text;
use qoscast::{Model, Query, Side};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use utoipa::ToSchema;

use super::body::Body;
use super::input::{Attributes, clean, each};
use super::{App, Shared};
use crate::problem::{ApiResult, Problem};
use crate::served::Served;
use crate::store::{Change, Edit};

/// How long a reply waits for earlier measurements to be applied, and then for the refit.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"services": ["s1"]}))]
struct RetireRequest<'a> {
    #[serde(borrow, default)]
    users: Vec<Text<'a>>,
    #[serde(borrow, default)]
    services: Vec<Text<'a>>,
}

/// A null takes the attribute away.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"users": {"u2": {"region": "eu"}}}))]
struct AttributesRequest<'a> {
    #[serde(borrow, default)]
    users: Attributes<'a>,
    #[serde(borrow, default)]
    services: Attributes<'a>,
}

#[derive(Serialize, ToSchema)]
struct EditReceipt {
    /// False while the refit that brings the change is still running. The change is on disk either way.
    in_effect: bool,
    /// Present where ids were unknown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
}

#[derive(Default)]
struct Edits {
    list: Vec<Edit>,
    unknown: Vec<String>,
}

impl Edits {
    fn knows(&mut self, model: &Model, side: Side, id: &str) -> bool {
        let is_known = model.find(side, id) != Query::UNKNOWN;
        self.unknown.extend((!is_known).then(|| format!("the {} {id:?}", side.noun())));
        is_known
    }

    fn describe_unknown(&self) -> Option<String> {
        let (first, count) = (self.unknown.first()?, self.unknown.len());
        Some(format!("{count} ids are unknown to the model, such as {first}, and nothing is done about them"))
    }
}

async fn apply(
    app: Arc<App>,
    body: Body,
    read: fn(&Body, &Model) -> ApiResult<Edits>,
) -> ApiResult<Response> {
    let (live, stored) = (app.live.clone(), app.live.stored());
    live.served()?;
    if !live.wait_until(PATIENCE, |served| served.applied.rows >= stored).await {
        return Err(Problem::busy("the model is catching up; ask again"));
    }
    let work = spawn_blocking(move || {
        let model = &live.served()?.model;
        model.check_can_update()?;
        let edits = read(&body, model)?;
        let last = live.with_intake(|intake| intake.write(&live, |store| store.edit(&edits.list)))?;
        live.wake();
        ApiResult::Ok((edits, last))
    });
    let (edits, last) =
        work.await.map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))??;
    let holds = |served: &Served| {
        served.base.includes.attributes >= last || edits.list.iter().all(|edit| edit.holds_in(&served.model))
    };
    let in_effect = app.live.wait_until(PATIENCE, holds).await;
    Ok(Json(EditReceipt { in_effect, notices: edits.describe_unknown().into_iter().collect() })
        .into_response())
}

fn retirements(body: &Body, model: &Model) -> ApiResult<Edits> {
    let (request, mut edits): (RetireRequest, _) = (body.parse()?, Edits::default());
    let mut retired = <[HashSet<u32>; 2]>::default();
    for (side, ids) in Side::BOTH.into_iter().zip([&request.users, &request.services]) {
        for id in each(ids, &format!("{}s", side.noun()), |id| clean(&id.0, ""))? {
            if edits.knows(model, side, &id) {
                retired[side as usize].insert(model.find(side, &id));
            }
        }
    }
    let (mut until, mut has_value_left) = (model.time_span().map_or(0, |[_, newest]| newest), false);
    for (user, pair) in model.each_metric().flat_map(|model| model.history().pairs()) {
        match retired[0].contains(&user) || retired[1].contains(&pair[0].service) {
            true => until = until.max(pair[pair.len() - 1].time),
            false => has_value_left |= pair.iter().any(|sample| !sample.failed()),
        }
    }
    if !has_value_left {
        return Err(Problem::new(StatusCode::CONFLICT, "no measured value would be left; start a new store"));
    }
    for (side, retired) in Side::BOTH.into_iter().zip(retired) {
        let ids = retired.into_iter().map(|entity| model.entities(side).ids.name(entity).to_owned());
        edits.list.extend(ids.map(|id| Edit { side, id, change: Change::Retire { until } }));
    }
    Ok(edits)
}

fn changed_attributes(body: &Body, model: &Model) -> ApiResult<Edits> {
    let (request, mut edits): (AttributesRequest, _) = (body.parse()?, Edits::default());
    for (side, given) in Side::BOTH.into_iter().zip([&request.users, &request.services]) {
        let mut is_known = false;
        given.visit(model.entities(side), side, |id, attribute| {
            match attribute {
                None => is_known = edits.knows(model, side, id),
                Some((name, value)) => {
                    let change = Change::Attribute { name: name.into(), value: value.map(Into::into) };
                    edits.list.extend(is_known.then(|| Edit { side, id: id.into(), change }));
                }
            }
            Ok(())
        })?;
    }
    Ok(edits)
}

/// Retire users and services
///
/// The model is fitted again without them. One that is measured later comes back as a newcomer.
#[utoipa::path(post, path = "/v1/retire", request_body = RetireRequest, responses(
    (status = 200, description = "The retirement is stored", body = EditReceipt),
))]
pub async fn retire(State(app): Shared, body: Body) -> ApiResult<Response> {
    apply(app, body, retirements).await
}

/// Change attributes of users and services
///
/// The model is fitted again with the new values.
#[utoipa::path(post, path = "/v1/attributes", request_body = AttributesRequest, responses(
    (status = 200, description = "The change is stored", body = EditReceipt),
))]
pub async fn change_attributes(State(app): Shared, body: Body) -> ApiResult<Response> {
    apply(app, body, changed_attributes).await
}
