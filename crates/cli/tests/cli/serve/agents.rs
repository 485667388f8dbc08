//! A server that starts empty, with real agents and hosts on loopback.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::agent::{Host, Running, eventually, reply};

const USERS: [&str; 2] = ["fra", "ams"];

fn probe(server: &Server, user: &str, options: &str) -> String {
    format!(
        "probe --server http://{} --user {user} --targets targets.csv --timeout 60s {options}",
        server.address
    )
}

/// What a user gets who gives no further option.
fn recommended(server: &Server, user: &str) -> Vec<String> {
    let reply = server.ok("/v1/recommend", &json!({"user": user}));
    reply["recommendations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["service"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_third_of_the_probes_find_the_best_host_and_follow_its_death_and_recovery() {
    let (scratch, is_dead) = (Scratch::new(), Arc::new(AtomicBool::new(false)));
    let dead = is_dead.clone();
    // The gaps are wide, so that a busy machine does not change the order.
    let host = Host::start(move |request| match &*request.path {
        "/s7" => reply(if dead.load(SeqCst) { 503 } else { 200 }, ""),
        path => {
            std::thread::sleep(Duration::from_millis(if path == "/s4" { 500 } else { 1500 }));
            reply(200, "")
        }
    });
    scratch.write("targets.csv", host.targets(12));
    let server = Server::unattended(&scratch, "");
    let first_choices_after = |rounds: usize| {
        for _ in 0..rounds {
            let commands = USERS.map(|user| probe(&server, user, "--budget 4 --rounds 1 --every 20s"));
            std::thread::scope(|scope| {
                commands.iter().for_each(|command| drop(scope.spawn(|| scratch.ok(command))))
            });
            server.settled();
        }
        USERS.map(|user| recommended(&server, user).remove(0))
    };
    assert_eq!(first_choices_after(5), ["s7"; 2]);
    assert_eq!((first_choices_after(3), host.requests("/").len()), (["s7"; 2].map(String::from), 8 * 2 * 4));
    is_dead.store(true, SeqCst);
    assert_eq!(first_choices_after(3), ["s4"; 2]);
    is_dead.store(false, SeqCst);
    assert_eq!(first_choices_after(3), ["s7"; 2]);
}

#[test]
fn mixed_kinds_are_ranked_apart() {
    let (scratch, host) = (Scratch::new(), Host::healthy());
    let at = &host.address;
    scratch.write("targets.csv", format!("{}db,tcp://{at}\ns0,tcp://{at}\n", host.targets(3)));
    let server = Server::unattended(&scratch, "");
    scratch.ok(&probe(&server, "fra", "--rounds 3 --every 50ms"));
    server.settled();
    for (request, expected) in
        [(json!({"user": "fra"}), "s0 s1 s2"), (json!({"user": "fra", "metric": "tcp_ms"}), "db s0")]
    {
        let reply = server.ok("/v1/recommend", &request);
        let listed = reply["recommendations"].as_array().unwrap().iter();
        let mut services = Vec::from_iter(listed.map(|one| one["service"].as_str().unwrap()));
        services.sort_unstable();
        assert_eq!(services.join(" "), expected);
        assert!(reply["notices"].to_string().contains("left out"), "{reply}");
    }
}

#[test]
fn killing_the_agent_or_losing_receipts_neither_loses_nor_doubles_what_was_stored() {
    let (scratch, host) = (Scratch::new(), Host::healthy());
    scratch.write("targets.csv", host.targets(3));
    let server = Server::unattended(&scratch, "--no-refit");
    let (client, passed) = (server.client.clone(), Arc::new(std::sync::Mutex::new(Vec::new())));
    let record = passed.clone();
    // Passes each batch on, and loses the receipt of its first attempt.
    let relay = Host::start(move |request| {
        let mut passed = record.lock().unwrap();
        let (status, receipt) = client.add(request.header("idempotency-key")?, &request.json()).ok()?;
        passed.push(request.body.clone());
        reply(status, &receipt).filter(|_| receipt["duplicate"] == true)
    });
    let command = probe(&server, "fra", "--every 20ms").replace(&server.address, &relay.address);
    for attempts in [3, 8, 12] {
        let _killed_on_drop = Running::start(&mut scratch.command(&command));
        eventually(|| passed.lock().unwrap().len() >= attempts);
    }
    let passed = passed.lock().unwrap();
    let batches = HashSet::<&String>::from_iter(passed.iter());
    let size = |body: &&String| {
        serde_json::from_str::<Value>(body).unwrap()["measurements"].as_array().unwrap().len()
    };
    assert!(batches.len() < passed.len());
    assert_eq!(server.settled()["store"]["stored"], batches.iter().map(size).sum::<usize>());
}
