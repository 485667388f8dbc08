//! A simulated fleet in which every user probes every service once a round.

use std::ops::Range;

use qoscast::Moment;
use qoscast::core::stats::mix;
use serde_json::{Value, json};

pub const USERS: u64 = 6;
pub const SERVICES: u64 = 5;
pub const PAIRS: u64 = USERS * SERVICES;
const ROUND_MILLISECONDS: i64 = 1000;
/// Rounds up to this one are from just before the test, so their incidents have not faded.
const LAST_ROUND: i64 = 140;

/// The time of a round.
pub fn time(round: i64) -> String {
    thread_local!(static NOW: Moment = Moment::now());
    NOW.with(|now| Moment { at: now.at + (round - LAST_ROUND) * ROUND_MILLISECONDS, ..*now }).to_string()
}

/// User `uN` is nearest to service `sN`, counted round the services, and next to the one after it.
pub fn rounds(rounds: Range<i64>) -> Value {
    let probe = |round: i64, pair: u64| {
        let (user, service) = (pair / SERVICES, pair % SERVICES);
        let usual = 20 + 15 * ((service + 2 * SERVICES - user) % SERVICES);
        let noise = 1.0 + (mix(round as u64 ^ pair << 40) % 100) as f64 / 1000.0;
        json!({"user": format!("u{user}"), "service": format!("s{service}"), "time": time(round), "value": usual as f64 * noise})
    };
    json!({"measurements": Vec::from_iter(rounds.flat_map(|round| (0..PAIRS).map(move |pair| probe(round, pair))))})
}

/// The batch with `change` made to each measurement of one service.
pub fn with(mut batch: Value, service: &str, change: impl Fn(&mut Value)) -> Value {
    batch["measurements"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|row| row["service"] == service)
        .for_each(change);
    batch
}

pub fn slow(row: &mut Value) {
    row["value"] = (8.0 * row["value"].as_f64().unwrap()).into();
}

pub fn dead(row: &mut Value) {
    row["success"] = false.into();
}

/// The batch as a table.
pub fn table(batch: &Value) -> String {
    let line =
        |row: &Value| ["user", "service", "time", "value"].map(|name| row[name].to_string()).join(",") + "\n";
    String::from("user,service,time,latency_ms\n")
        + &String::from_iter(batch["measurements"].as_array().unwrap().iter().map(line))
}
