//! A view of the predicted matrix, in a bounded number of blocks however large the matrix is.

mod axis;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use qoscast::request::Direction;
use qoscast::{Better, Model, Query, Run, Side, incidents};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Shared;
use super::body::Body;
use super::input::for_metric;
use crate::problem::ApiResult;
use axis::{Axis, AxisRequest};

/// The blocks of a view share so many predictions equally.
const PAIRS_PER_VIEW: usize = 40_000;
/// The share of measured pairs is counted over at most so many users of a row.
const USERS_PER_ROW: usize = 64;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
struct MatrixRequest {
    users: AxisRequest,
    services: AxisRequest,
    /// One of the model's metrics. The default is its first.
    metric: Option<String>,
    /// Which values are better, where the value column's name does not say.
    #[schema(value_type = Option<Direction>)]
    better: Option<Better>,
}

#[derive(Serialize, ToSchema)]
struct Block {
    /// The median of the pairs' predictions, and the lowest and the highest of them.
    prediction: f32,
    lowest: f32,
    highest: f32,
    /// The mean of the pairs' failure rates.
    failure_rate: f32,
    /// The share of the pairs that were measured.
    measured: f32,
    /// Whether the figures are of a sample of the pairs.
    sampled: bool,
}

#[derive(Serialize, ToSchema)]
struct MatrixReply {
    users: Axis,
    services: Axis,
    /// A list for each row. A block that holds only a machine with itself is null.
    blocks: Vec<Vec<Option<Block>>>,
}

/// Every pair if there are at most `most`, and otherwise so many, spread evenly over both sides.
fn sample(users: &[u32], services: &[u32], most: usize) -> Vec<Query> {
    let cell = |user, service| Query { user, service, time: Query::PRESENT };
    if users.len() * services.len() <= most {
        return users.iter().flat_map(|&user| services.iter().map(move |&to| cell(user, to))).collect();
    }
    let at = |ids: &[u32], share: f64| ids[(share * ids.len() as f64) as usize];
    let lattice = (0..most).map(|index| index as f64 + 0.5);
    let spread = |step: f64| (step * std::f64::consts::GOLDEN_RATIO).fract();
    lattice.map(|step| cell(at(users, step / most as f64), at(services, spread(step)))).collect()
}

/// For each service, the share of `users` that measured it.
fn measured_shares(model: &Model, users: &[u32]) -> Vec<f32> {
    let counted = users.iter().step_by(users.len().div_ceil(USERS_PER_ROW));
    let (weight, mut shares) = (1.0 / counted.len() as f32, vec![0.0; model.entities(Side::Service).len()]);
    for pair in counted.flat_map(|&user| model.history().pairs_of(user)) {
        shares[pair[0].service as usize] += weight;
    }
    shares
}

fn row(model: &Model, users: &[u32], columns: &[Vec<u32>], pairs_per_block: usize) -> Vec<Option<Block>> {
    let shares = measured_shares(model, users);
    let block = |services: &Vec<u32>| {
        let mut cells = sample(users, services, pairs_per_block);
        cells.retain(|cell| !model.is_same_machine(cell.user, cell.service));
        let (mut values, mut failing) = (Vec::new(), 0.0);
        model.for_each_answer(&cells, |answer| {
            values.push(answer.distribution.median());
            failing += answer.failure_rate;
        });
        values.sort_unstable_by(f32::total_cmp);
        let (&lowest, &highest, count) = (values.first()?, values.last()?, values.len());
        let measured: f32 = services.iter().map(|&service| shares[service as usize]).sum();
        Some(Block {
            prediction: values[(count - 1) / 2].midpoint(values[count / 2]),
            lowest,
            highest,
            failure_rate: failing / count as f32,
            measured: measured / services.len() as f32,
            sampled: users.len() * services.len() > pairs_per_block,
        })
    };
    columns.iter().map(block).collect()
}

/// The users and the services that a lasting incident is put down to, those that fail first.
fn at_fault(model: &Model, better: Option<Better>, run: &Run) -> [Vec<u32>; 2] {
    let own = incidents::Request { all: false, metric: Some(model.names().value.clone()), better };
    // A model that follows no network has no incidents.
    let mut lasting = model.incidents(&own, run).unwrap_or_default();
    lasting.retain(|incident| incident.kind != "better");
    lasting.sort_by_key(|incident| incident.kind != "failing");
    Side::BOTH.map(|side| {
        let of_side = lasting.iter().filter(|incident| incident.scope == side.noun());
        let ids = of_side.filter_map(|incident| incident.user.as_ref().or(incident.service.as_ref()));
        ids.map(|id| model.find(side, id)).collect()
    })
}

fn view(model: &Model, request: &MatrixRequest, run: &Run) -> ApiResult<MatrixReply> {
    let [faulty_users, faulty_services] = at_fault(model, request.better, run);
    let (users, rows) = request.users.resolve(model, Side::User, &faulty_users)?;
    let (services, columns) = request.services.resolve(model, Side::Service, &faulty_services)?;
    let pairs_per_block = PAIRS_PER_VIEW.div_ceil((rows.len() * columns.len()).max(1));
    let blocks =
        rows.par_iter().map(|users| run.check().map(|()| row(model, users, &columns, pairs_per_block)));
    Ok(MatrixReply { users, services, blocks: blocks.collect::<Result<_, _>>()? })
}

/// View the predicted matrix, or a part of it, in blocks
#[utoipa::path(post, path = "/v1/matrix", request_body = MatrixRequest, responses(
    (status = 200, description = "The view", body = MatrixReply),
))]
pub async fn matrix(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (request, served): (MatrixRequest, _) = (body.parse()?, job.app.live.served()?);
        view(&*for_metric(&served.model, request.metric.as_deref())?, &request, &job.run).map(Json)
    });
    work.await
}
