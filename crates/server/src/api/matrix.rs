//! A view of the predicted matrix, in a fixed number of blocks however large the matrix is.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use foldhash::HashMap;
use qoscast::core::Column;
use qoscast::{Model, Query, Run, Side};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Shared;
use super::body::Body;
use super::input::column;
use crate::live::lock;
use crate::problem::{Outcome, Problem};
use crate::served::Served;

/// The most rows and columns of blocks.
const BINS: [usize; 2] = [48, 96];
const PAIRS_PER_BLOCK: usize = 5;
/// The share of measured pairs is counted over at most so many users of a row.
const USERS_PER_ROW: usize = 256;
/// About so many samples give the entities their order.
const ORDERING_SAMPLES: usize = 8_000_000;
/// A group is named only if it fills one part in so many of the view.
const SMALLEST_BAND: usize = 200;

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
struct AxisRequest {
    /// Keep together those that share this attribute, the largest group first.
    group_by: Option<String>,
    /// The first position to show, from 0.
    from: usize,
    /// The position after the last one to show.
    to: Option<usize>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
struct MatrixRequest {
    users: AxisRequest,
    services: AxisRequest,
}

/// Neighbouring positions of an axis.
#[derive(Serialize, ToSchema)]
struct Span {
    from: usize,
    to: usize,
    /// The id in the middle.
    id: String,
    /// Its value of the attribute.
    group: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Axis {
    total: usize,
    /// The rows, or the columns.
    bins: Vec<Span>,
    /// The larger groups, cut to the view.
    groups: Vec<Span>,
}

#[derive(Serialize, ToSchema)]
struct MatrixReply {
    users: Axis,
    services: Axis,
    /// Row by row, the median prediction of a few pairs of each block.
    prediction: Vec<f32>,
    /// Row by row, the share of each block's pairs that were measured.
    measured: Vec<f32>,
}

/// One side in the order of the view: by group, and within it by typical measured value.
struct Order {
    /// The model file, the attribute and the number of entities.
    made_for: (String, Option<String>, usize),
    entities: Vec<u32>,
    groups: Vec<Range<usize>>,
}

/// The latest order of each side. Keeping it also holds a view still while measurements come in.
#[derive(Default)]
pub struct Orders([Mutex<Option<Arc<Order>>>; 2]);

/// The mean logarithm of each entity's values; infinite for one without any.
fn levels(model: &Model, side: Side) -> Vec<f32> {
    let history = model.history();
    let per_user = (ORDERING_SAMPLES / history.users().max(1) as usize).max(1);
    let mut sums = vec![(0.0_f32, 0.0_f32); model.entities(side).len()];
    for user in 0..history.users() {
        let pages = history.pages_of(user);
        let stride = pages.clone().map(<[_]>::len).sum::<usize>().div_ceil(per_user).max(1);
        for sample in pages.flatten().skip(user as usize % stride).step_by(stride).filter(|s| !s.failed()) {
            let (sum, count) =
                &mut sums[Query { user, service: sample.service, time: 0 }.entity(side) as usize];
            (*sum, *count) = (*sum + sample.value.max(1e-9).ln(), *count + 1.0);
        }
    }
    sums.into_iter().map(|(sum, count)| if count > 0.0 { sum / count } else { f32::INFINITY }).collect()
}

impl Orders {
    fn get(&self, served: &Served, side: Side, column: Option<&Column>) -> Arc<Order> {
        let count = served.model.entities(side).len();
        let made_for = (served.file.clone(), column.map(|column| column.name.clone()), count);
        let mut kept = lock(&self.0[side as usize]);
        if let Some(order) = kept.as_ref().filter(|order| order.made_for == made_for) {
            return order.clone();
        }
        // Values that differ only in letter case are one group, as in a ranking by group.
        let mut first_spelling = HashMap::default();
        let values = column.into_iter().flat_map(|column| column.values().names()).enumerate();
        let groups_of_codes: Vec<usize> =
            values.map(|(code, value)| *first_spelling.entry(value.to_lowercase()).or_insert(code)).collect();
        let group = |entity: u32| Some(groups_of_codes[column?.code(entity)? as usize]);
        let mut sizes = vec![0_usize; groups_of_codes.len()];
        (0..count as u32).filter_map(group).for_each(|group| sizes[group] += 1);

        let levels = levels(&served.model, side);
        let mut entities = Vec::from_iter(0..count as u32);
        entities.sort_by(|&a, &b| levels[a as usize].total_cmp(&levels[b as usize]));
        entities.sort_by_cached_key(|&entity| Reverse(group(entity).map(|group| (sizes[group], group))));
        let mut end = 0;
        let groups = entities.chunk_by(|&a, &b| group(a) == group(b)).map(|members| {
            end += members.len();
            end - members.len()..end
        });
        let groups = groups.filter(|_| column.is_some()).collect();
        kept.insert(Arc::new(Order { made_for, entities, groups })).clone()
    }
}

impl AxisRequest {
    fn resolve(&self, orders: &Orders, served: &Served, side: Side) -> Outcome<(Axis, Arc<Order>)> {
        let field = |name| format!("{}s.{name}", side.noun());
        let column = self.group_by.as_ref().map(|name| column(&served.model, side, name, &field("group_by")));
        let column = column.transpose()?;
        let order = orders.get(served, side, column);
        let total = order.entities.len();
        let (from, to) = (self.from, self.to.unwrap_or(total).min(total));
        if from >= to {
            return Err(Problem::invalid(field("from"), format!("it must be below {to}")));
        }
        let span = |from: usize, to: usize| {
            let entity = order.entities[(from + to) / 2];
            let id = served.model.entities(side).ids.name(entity).to_owned();
            Span { from, to, id, group: column.and_then(|column| column.get(entity)).map(Into::into) }
        };
        let count = BINS[side as usize].min(to - from);
        let edge = |bin: usize| from + bin * (to - from) / count;
        let bins = (0..count).map(|bin| span(edge(bin), edge(bin + 1))).collect();
        let shown = order.groups.iter().map(|group| group.start.max(from)..group.end.min(to));
        let groups = shown.filter(|group| group.len() * SMALLEST_BAND >= to - from);
        let groups = groups.map(|group| span(group.start, group.end)).collect();
        Ok((Axis { total, bins, groups }, order))
    }
}

fn predictions(model: &Model, rows: &[&[u32]], columns: &[&[u32]], run: &Run) -> Outcome<Vec<f32>> {
    let time = Query::PRESENT;
    let (mut cells, mut sizes) = (Vec::new(), Vec::new());
    for (users, services) in
        rows.iter().flat_map(|users| columns.iter().map(move |services| (users, services)))
    {
        let size = PAIRS_PER_BLOCK.min(users.len().max(services.len()));
        let pick = |from: &[u32], i: usize| from[(2 * i + 1) * from.len() / (2 * size)];
        cells.extend((0..size).map(|i| Query { user: pick(users, i), service: pick(services, i), time }));
        sizes.push(size);
    }
    let mut medians = model.map_answers(&cells, run, |answer| answer.distribution.median())?;
    let mut rest = &mut medians[..];
    let middle = |size| {
        let block = rest.split_off_mut(..size).expect("every cell has an answer");
        *block.select_nth_unstable_by(size / 2, f32::total_cmp).1
    };
    Ok(sizes.into_iter().map(middle).collect())
}

fn measured_shares(model: &Model, rows: &[&[u32]], columns: &[&[u32]]) -> Vec<f32> {
    let mut column_of = vec![None; model.entities(Side::Service).len()];
    for (column, services) in columns.iter().enumerate() {
        services.iter().for_each(|&service| column_of[service as usize] = Some(column));
    }
    let row = |users: &&[u32]| {
        let counted = users.iter().step_by(users.len().div_ceil(USERS_PER_ROW));
        let (users, mut counts) = (counted.len(), vec![0_usize; columns.len()]);
        let pairs = counted.flat_map(|&user| model.history().pairs_of(user));
        pairs.filter_map(|pair| column_of[pair[0].service as usize]).for_each(|column| counts[column] += 1);
        counts
            .into_iter()
            .zip(columns)
            .map(move |(count, services)| count as f32 / (users * services.len()) as f32)
    };
    rows.iter().flat_map(row).collect()
}

/// View the predicted matrix, or a part of it, in at most 48 × 96 blocks
#[utoipa::path(post, path = "/v1/matrix", request_body = MatrixRequest, responses(
    (status = 200, description = "The view", body = MatrixReply),
))]
pub async fn matrix(State(app): Shared, body: Body) -> Response {
    let work = app.decisions.run(&app, move |job| {
        let (request, served): (MatrixRequest, _) = (body.parse()?, job.app.live.served());
        let (users, user_order) = request.users.resolve(&job.app.orders, &served, Side::User)?;
        let (services, service_order) = request.services.resolve(&job.app.orders, &served, Side::Service)?;
        let [rows, columns] = [(&users, &user_order), (&services, &service_order)].map(|(axis, order)| {
            Vec::from_iter(axis.bins.iter().map(|bin| &order.entities[bin.from..bin.to]))
        });
        let prediction = predictions(&served.model, &rows, &columns, &job.run)?;
        let measured = measured_shares(&served.model, &rows, &columns);
        Ok(Json(MatrixReply { users, services, prediction, measured }))
    });
    work.await
}
