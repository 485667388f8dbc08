//! A simulated fleet whose incidents the tests write themselves.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use qoscast::core::stats::mix;
use qoscast::core::{TimeKind, TimeRuns, Timeline};
use qoscast::{Dataset, Entities, Model, Observation, Predictions, Query, Run, incidents};

use crate::support::*;

pub const USERS: u32 = 18;
pub const SERVICES: u32 = 9;
pub const ZONES: u32 = 3;
pub const MINUTE: i64 = 60_000;
/// The first round after the fit.
pub const NOW: i64 = 100;
const START: i64 = 1_750_000_000_000;

pub static FITTED: LazyLock<Model> =
    LazyLock::new(|| fit("variational", &dataset(rounds(0..NOW, |_, _, _| 1.0))));

pub fn usual(user: u32, service: u32) -> f32 {
    (4 + user % 5 + 2 * service + 30 * (user % ZONES).abs_diff(service % ZONES)) as f32
}

fn chance(user: u32, service: u32, round: i64, salt: u64) -> f32 {
    let bits = mix(mix(mix(salt) ^ u64::from(user * SERVICES + service)) ^ round as u64);
    (bits >> 40) as f32 / (1 << 24) as f32
}

/// With a factor of [`Observation::FAILED`], the probe fails.
pub fn probe(user: u32, service: u32, round: i64, factor: f32) -> Observation {
    let noise = 1.0 + 0.1 * (chance(user, service, round, 1) - chance(user, service, round, 2));
    let time = START + round * MINUTE + (50_000.0 * chance(user, service, round, 3)) as i64;
    Observation { user, service, time, value: usual(user, service) * noise * factor }
}

pub fn pairs() -> impl Iterator<Item = (u32, u32)> + Clone {
    (0..USERS).flat_map(|user| (0..SERVICES).map(move |service| (user, service)))
}

/// A quarter of the pairs in each round. One probe in a hundred is a spike, and one in 300 fails.
pub fn rounds(rounds: Range<i64>, factor: impl Fn(u32, u32, i64) -> f32) -> Vec<Observation> {
    let all = rounds.flat_map(|round| pairs().map(move |(user, service)| (user, service, round)));
    let one = |(user, service, round)| {
        let luck = match chance(user, service, round, 4) {
            ..0.003 => Observation::FAILED,
            0.99.. => 3.0,
            _ => 1.0,
        };
        probe(user, service, round, luck * factor(user, service, round))
    };
    all.filter(|&(user, service, round)| chance(user, service, round, 0) < 0.25).map(one).collect()
}

pub fn dataset(rows: Vec<Observation>) -> Dataset {
    let [users, services] = [("u", USERS), ("s", SERVICES)].map(|(letter, count)| {
        let mut entities = Entities::default();
        for number in 0..count {
            entities.ids.intern(&format!("{letter}{number}"));
            entities.column_mut("zone").set(number, &format!("z{}", number % ZONES));
        }
        Arc::new(entities)
    });
    let timeline = Timeline::of(&TimeRuns::new(TimeKind::Instant, &rows), &rows, None).unwrap();
    Dataset { users, services, rows, timeline: Some(timeline), ..table::<&str>([]) }
}

pub fn updated(model: &Model, rows: Vec<Observation>) -> Model {
    model.update(&dataset(rows), &Run::new(0)).unwrap().0
}

pub fn now(model: &Model, pairs: impl Iterator<Item = (u32, u32)>) -> Predictions {
    ask(model, &Vec::from_iter(pairs.map(|(user, service)| Query { user, service, time: Query::PRESENT })))
}

/// The lowest and the highest of the pairs' medians over their usual values.
pub fn factors(model: &Model, is_asked: impl Fn(u32, u32) -> bool) -> [f32; 2] {
    let asked = pairs().filter(|&(user, service)| is_asked(user, service));
    let medians = now(model, asked.clone()).prediction;
    extremes(asked.zip(medians).map(|((user, service), median)| median / usual(user, service)))
}

pub fn failure_rates(model: &Model, is_asked: impl Fn(u32, u32) -> bool) -> [f32; 2] {
    let asked = pairs().filter(|&(user, service)| is_asked(user, service));
    extremes(now(model, asked).failure_rate.unwrap().into_iter())
}

fn extremes(values: impl Iterator<Item = f32>) -> [f32; 2] {
    values.fold([f32::MAX, f32::MIN], |[low, high], value| [low.min(value), high.max(value)])
}

/// The running incidents, as `SCOPE USER SERVICE KIND`.
pub fn blamed(model: &Model) -> Vec<String> {
    let found = model.incidents(&incidents::Request::default(), &Run::new(0)).unwrap();
    let words = |one: incidents::Incident| {
        let [user, service] = [one.user, one.service].map(|party| party.unwrap_or("*".into()));
        format!("{} {user} {service} {}", one.scope, one.kind)
    };
    found.into_iter().map(words).collect()
}
