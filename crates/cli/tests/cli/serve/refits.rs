//! A server that starts with nothing, and fits its own models.

use std::time::Duration;

use serde_json::{Value, json};

use super::counting::fitted_fleet;
use super::{FIT, Server, fleet};
use crate::support::Scratch;

const ADD: &str = "/v1/measurements";

pub fn includes_more_than(rows: u64) -> impl Fn(&Value) -> bool {
    move |model| model["store"]["included"].as_u64() > Some(rows)
}

#[test]
fn an_empty_server_answers_from_its_first_value_and_finds_the_best_services() {
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "");
    server.ok(ADD, &json!({"measurements": [{"user": "u0", "service": "s4", "success": false, "time": fleet::time(-2)}]}));
    let (status, reply) = server.post("/v1/recommend", &json!({"user": "u0"}));
    assert!(status == 409 && reply["error"].as_str().unwrap().contains("no model yet"), "{reply}");
    assert_eq!(server.get("/v1/incidents")["incidents"], json!([]));
    assert_eq!(
        [&server.get("/healthz")["status"], &server.model()["file_digest"]],
        [&json!("ok"), &Value::Null]
    );
    assert_eq!(scratch.ok("export network.sqlite").lines().count(), 2);
    drop(server);

    let server = Server::unattended(&scratch, "");
    server.ok(
        ADD,
        &json!({"measurements": [{"user": "u0", "service": "s0", "value": 21, "time": fleet::time(-1)}]}),
    );
    server.settled();
    assert!((server.predict("u0", "s0")["prediction"].as_f64().unwrap() - 21.0).abs() < 0.5);
    for round in 0..5 {
        server.ok(ADD, &fleet::rounds(round..round + 1));
    }
    let model = server.once(includes_more_than(2));
    assert_eq!(
        [&model["measurements"], &model["fitted_by_server"]],
        [&json!(2 + 5 * fleet::PAIRS), &json!(true)]
    );
    for user in 0..fleet::USERS {
        assert_eq!(server.ranking(&format!("u{user}"))[0], format!("s{}", user % fleet::SERVICES));
    }
    drop(server);

    // The store alone is enough.
    scratch.write("network.sqlite.model", "damaged");
    assert_eq!(Server::unattended(&scratch, "").model()["measurements"], 2 + 5 * fleet::PAIRS);
    scratch.fails("serve network.sqlite.model --store network.sqlite --listen 0", 2, &["writes", "a copy"]);
}

#[test]
fn a_refit_keeps_running_incidents_and_never_writes_the_given_file() {
    let scratch = fitted_fleet();
    let file = std::fs::read(scratch.path("model.qos")).unwrap();
    let server = Server::with(&scratch, "model.qos");
    // By the end, most of what is known of the two services is from their incidents.
    let troubled = fleet::with(fleet::with(fleet::rounds(20..80), "s1", fleet::slow), "s2", fleet::dead);
    server.ok(ADD, &troubled);
    assert_eq!(server.once(includes_more_than(40 * fleet::PAIRS))["measurements"], 80 * fleet::PAIRS);
    let check = |server: &Server| {
        let listed = server.get("/v1/incidents")["incidents"].take();
        let summary =
            listed.as_array().unwrap().iter().map(|one| json!([one["service"], one["kind"], one["since"]]));
        let expected = [json!(["s1", "worse", fleet::time(20)]), json!(["s2", "failing", fleet::time(20)])];
        assert_eq!(Vec::from_iter(summary), expected);
        assert_eq!(server.ranking("u1")[0], "s3");
    };
    check(&server);
    drop(server);

    let server = Server::start(&scratch, "");
    assert_eq!(server.model()["fitted_by_server"], true);
    check(&server);
    server.ok(ADD, &fleet::rounds(80..83));
    server.settled();
    assert_eq!(server.ranking("u1")[..2], ["s1", "s2"]);
    assert_eq!(std::fs::read(scratch.path("model.qos")).unwrap(), file);

    // A new file takes the place of what descends from the old one.
    scratch.ok(&format!("fit probes.csv --seed 5 {FIT}"));
    let model = server.ok("/v1/model/reload", &json!({}));
    assert_eq!(
        [&model["fitted_by_server"], &model["measurements"]],
        [&json!(false), &json!(83 * fleet::PAIRS)]
    );
}

#[test]
fn a_refit_that_is_worse_is_not_used() {
    let scratch = fitted_fleet();
    let server = Server::with(&scratch, "model.qos");
    // A late log of a long, old incident misleads a new fit about newcomers, who come last.
    let services = (0..fleet::SERVICES).map(|service| format!("s{service}"));
    let mut batch =
        services.fold(fleet::rounds(-540..-500), |batch, id| fleet::with(batch, &id, fleet::slow));
    let mut newcomers = fleet::rounds(20..30);
    for (number, row) in newcomers["measurements"].as_array_mut().unwrap().iter_mut().enumerate() {
        row["user"] = format!("new{number}").into();
        batch["measurements"].as_array_mut().unwrap().push(row.take());
    }
    server.ok(ADD, &batch);
    let model = server.once(|model| model["refits"]["last"].is_string());
    assert!(
        model["refits"]["last"].as_str().unwrap().contains("its loss on the last 300 measurements"),
        "{model}"
    );
    assert_eq!([&model["refits"]["rejected"], &model["store"]["included"]], [1, 0]);
}

#[test]
fn kill_9_in_a_refit_loses_nothing_and_counts_nothing_twice() {
    let (scratch, mut rounds) = (fitted_fleet(), 20);
    // At the start of a refit, in it, and as its model is swapped in.
    for (line, milliseconds) in [("refitting", 0), ("refitting", 150), ("serving", 0), ("refitting", 40)] {
        let mut server = Server::with(&scratch, "model.qos");
        let model = server.model();
        assert_eq!(model["measurements"], rounds as u64 * fleet::PAIRS, "{model}");
        let more = rounds * 3 / 5;
        assert_eq!(server.add(&rounds.to_string(), &fleet::rounds(rounds..rounds + more)).unwrap().0, 200);
        rounds += more;
        server.await_line(line);
        std::thread::sleep(Duration::from_millis(milliseconds));
    }
    let server = Server::with(&scratch, "model.qos");
    assert_eq!(server.model()["measurements"], rounds as u64 * fleet::PAIRS);
    let samples = server.ok("/v1/pair", &json!({"user": "u2", "service": "s3"}))["samples"].take();
    let times = samples.as_array().unwrap().iter().map(|sample| sample["time"].as_str().unwrap());
    assert_eq!(Vec::from_iter(times), Vec::from_iter((0..rounds).map(fleet::time)));
}
