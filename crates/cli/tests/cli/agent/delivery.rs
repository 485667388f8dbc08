//! The agent against a server that is away, refuses or misleads.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::*;
use crate::support::Scratch;

const MEASUREMENTS: &str = "/v1/measurements";

fn probe(server: &Host, options: &str) -> String {
    format!(
        "probe --user fra --targets targets.csv --every 30ms --server http://{} {options}",
        server.address
    )
}

fn accept(request: &Request) -> Option<(String, String)> {
    reply(200, json!({"accepted": request.json()["measurements"].as_array().map(Vec::len)}))
}

/// The measurements of each key once, in the order of their coming. A retry must be the same batch.
fn delivered(server: &Host) -> Vec<Value> {
    let (mut bodies, mut rows) = (HashMap::new(), Vec::new());
    for request in server.requests(MEASUREMENTS) {
        match bodies.insert(request.header("idempotency-key").unwrap().to_owned(), request.body.clone()) {
            Some(earlier) => assert_eq!(earlier, request.body),
            None => rows.extend(request.json()["measurements"].as_array().unwrap().clone()),
        }
    }
    rows
}

#[test]
fn a_batch_is_sent_again_with_its_key_until_it_is_acknowledged() {
    let (scratch, host, attempts) = (Scratch::new(), Host::healthy(), AtomicUsize::new(0));
    let server = Host::start(move |request| match attempts.fetch_add(1, SeqCst) % 4 {
        0 => None,
        1 => reply(429, ""),
        2 => reply(503, ""),
        _ => accept(request),
    });
    scratch.write("targets.csv", host.targets(2));
    // The second agent has the same seed, and must not have the same keys.
    for _ in 0..2 {
        scratch.ok(&probe(&server, "--rounds 5"));
    }
    assert_eq!((delivered(&server).len(), server.requests(MEASUREMENTS).len() % 4), (20, 0));
}

#[test]
fn while_the_server_is_away_probes_go_on_and_the_queue_keeps_the_newest() {
    static IS_BACK: AtomicBool = AtomicBool::new(false);
    let (scratch, host) = (Scratch::new(), Host::healthy());
    let server = Host::start(|request| accept(request).filter(|_| IS_BACK.load(SeqCst)));
    scratch.write("targets.csv", host.targets(1));
    let agent = Running::start(&mut scratch.command(&probe(&server, "--queue 3")));
    eventually(|| !server.requests(MEASUREMENTS).is_empty());
    let before = host.requests("/").len();
    eventually(|| host.requests("/").len() >= before + 10);
    // Targets are read again when their file changes.
    scratch.write("next.csv", host.targets(1).replace("s0", "later"));
    std::fs::rename(scratch.path("next.csv"), scratch.path("targets.csv")).unwrap();
    eventually(|| host.requests("/later").len() > 3);
    IS_BACK.store(true, SeqCst);
    eventually(|| delivered(&server).len() > 3);
    assert_eq!(agent.terminate(), Some(0));
    let first = server.requests(MEASUREMENTS)[0].json()["measurements"].as_array().unwrap().len();
    assert!(delivered(&server)[first..].iter().all(|row| row["service"] == "later"));
}

#[test]
fn the_server_chooses_among_the_agents_own_targets_within_the_budget() {
    let (scratch, host, stranger) = (Scratch::new(), Host::healthy(), Host::healthy());
    let foreign = format!("http://{}/", stranger.address);
    let server = Host::start(move |request| match &*request.path {
        "/v1/plan" => {
            reply(200, json!({"probes": ([&foreign, "s4", "s2", "s1"].map(|id| json!({"service": id})))}))
        }
        _ => accept(request),
    });
    scratch.write("targets.csv", host.targets(6));
    scratch.ok(&probe(&server, "--rounds 2 --budget 2").replace("30ms", "1s"));
    let services = Vec::from_iter(delivered(&server).iter().map(|row| row["service"].clone()));
    assert_eq!((services, host.requests("/").len()), (["s4", "s2", "s4", "s2"].map(Value::from).to_vec(), 4));
    let asked = server.requests("/v1/plan")[0].json();
    assert_eq!((&asked["budget"], asked["candidates"].as_array().unwrap().len()), (&json!(2), 6));
    assert!(stranger.requests("").is_empty());
}

#[test]
fn a_refusal_at_the_start_ends_the_agent_and_the_token_follows_no_redirect() {
    let (scratch, host, elsewhere) = (Scratch::new(), Host::healthy(), Host::healthy());
    let moved = format!("307 Moved\r\nLocation: http://{}/", elsewhere.address);
    let server = Host::start(move |request| match request.header("authorization") {
        Some("bearer right") => Some((moved.clone(), String::new())),
        _ => reply(401, json!({"error": "send the token"})),
    });
    scratch.write("targets.csv", host.targets(1));
    scratch.write("token", "right\n");
    scratch.fails(&probe(&server, ""), 1, &["not acknowledged", "401", "send the token"]);
    scratch.fails(&probe(&server, "--token-file token"), 1, &["307"]);
    assert!(elsewhere.requests("").is_empty());
}

#[test]
fn a_later_batch_that_is_refused_does_not_block_the_queue() {
    let (scratch, host, attempts) = (Scratch::new(), Host::healthy(), AtomicUsize::new(0));
    let server = Host::start(move |request| match attempts.fetch_add(1, SeqCst) {
        1 => reply(422, json!({"error": "no"})),
        _ => accept(request),
    });
    scratch.write("targets.csv", host.targets(1));
    let agent = Running::start(&mut scratch.command(&probe(&server, "")));
    eventually(|| server.requests(MEASUREMENTS).len() > 2);
    assert_eq!(agent.terminate(), Some(0));
    let requests = server.requests(MEASUREMENTS);
    assert_ne!(requests[1].body, requests[2].body);
}
