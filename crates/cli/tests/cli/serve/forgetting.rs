//! Retirements, changed attributes, expiry and ids that churn.

use serde_json::{Value, json};

use super::counting::fitted_fleet;
use super::refits::includes_more_than;
use super::{FIT, Server, fleet};
use crate::support::Scratch;

const ADD: &str = "/v1/measurements";
const ROUNDS_A_DAY: i64 = 86_400;

#[test]
fn a_retired_id_stays_away_until_it_is_measured_again() {
    let scratch = fitted_fleet();
    scratch.write("services.csv", "service,region\ns1,eu\ns2,eu\n");
    let start = || Server::start(&scratch, "--services services.csv");
    let is_retired =
        |model: &Value| model["services"] == fleet::SERVICES - 1 && model["unmeasured_services"] == 0;
    let server = start();
    server.ok(ADD, &fleet::rounds(20..22));
    let reply = server.ok("/v1/retire", &json!({"services": ["s1", "s9"], "users": ["u5"]}));
    assert!(reply["notices"][0].as_str().unwrap().contains("\"s9\""), "{reply}");
    assert!(reply["in_effect"] == false || is_retired(&server.model()));
    let left = (fleet::USERS - 1) * (fleet::SERVICES - 1);
    assert_eq!(server.once(is_retired)["measurements"], 22 * left);
    assert_eq!(server.ranking("u1"), ["s2", "s3", "s4", "s0"]);
    assert_eq!(scratch.ok("export model.qos.sqlite").lines().count() as u64, 1 + 2 * left);
    assert_eq!(server.post("/v1/retire", &json!({"services": ["s0", "s2", "s3", "s4"]})).0, 409);
    drop(server);

    // Neither a restart, nor a late measurement, nor a model file that has it brings it back.
    let server = start();
    assert!(is_retired(&server.model()));
    server.ok(ADD, &fleet::rounds(-1..0));
    assert!(is_retired(&server.settled()));
    scratch.ok(&format!("fit probes.csv --seed 3 {FIT}"));
    server.ok("/v1/model/reload", &json!({}));
    server.once(is_retired);

    server.ok(ADD, &fleet::rounds(22..23));
    server.settled();
    assert_eq!(
        server.ok("/v1/pair", &json!({"user": "u1", "service": "s1"}))["samples"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn attributes_are_changed_and_taken_away() {
    let scratch = Scratch::new();
    let mut batch = fleet::rounds(0..2);
    batch["users"] = json!({"u0": {"region": "eu"}, "u1": {"region": "eu"}, "u2": {"region": "us"}});
    let groups = |server: &Server| {
        let reply = server.ok("/v1/recommend", &json!({"group_by": "region", "top": 1, "better": "lower"}));
        Value::from_iter(
            reply["recommendations"]
                .as_array()
                .unwrap()
                .iter()
                .map(|first| json!([first["group"], first["service"]])),
        )
    };
    let server = Server::unattended(&scratch, "");
    server.ok(ADD, &batch);
    let first = server.settled()["file_digest"].take();
    server.ok("/v1/attributes", &json!({"users": {"u1": {"user_region": "asia"}, "u2": {"region": null}}}));
    server.once(|model| model["file_digest"] != first);
    assert_eq!(groups(&server), json!([["asia", "s1"], ["eu", "s0"]]));
    drop(server);

    let server = Server::unattended(&scratch, "");
    server.ok(ADD, &batch);
    assert_eq!(groups(&server), json!([["asia", "s1"], ["eu", "s0"]]));
    let export = scratch.ok("export network.sqlite");
    assert!(export.contains(",asia,") && !export.contains(",us,"), "{export}");
}

/// A round of one of the last 30 days, in which one service has an id that no other day has.
fn day(number: i64) -> Value {
    let (round, id) = ((number - 30) * ROUNDS_A_DAY, format!("day{number}"));
    let mut batch =
        fleet::with(fleet::rounds(round..round + 1), "s4", |row| row["service"] = id.clone().into());
    batch["services"] = json!({id: {"region": "eu"}, format!("unmeasured{number}"): {"region": "us"}});
    batch
}

#[test]
fn only_retain_deletes_and_ids_go_with_their_last_measurement() {
    let scratch = Scratch::new();
    let exported = || scratch.ok("export network.sqlite").lines().count() as u64 - 1;
    let server = Server::unattended(&scratch, "--max-new-ids 1");
    for number in 0..10 {
        assert_eq!(server.add(&number.to_string(), &day(number)).unwrap().0, 200);
    }
    assert_eq!(server.once(includes_more_than(5 * fleet::PAIRS))["services"], 14);
    assert_eq!(exported(), 10 * fleet::PAIRS);
    drop(server);

    let mut server = Server::unattended(&scratch, "--retain 50h");
    for number in 10..14 {
        server.ok(ADD, &day(number));
        // A refit lets go of the ids of the days that the store has let go of.
        server.once(|model| model["measurements"] == 3 * fleet::PAIRS);
        while exported() > 3 * fleet::PAIRS {
            server.await_line("deleted");
        }
    }
    let services = server.ranking("u0");
    let has = |id: &str| services.iter().any(|service| service == id);
    assert_eq!(["day10", "day11", "unmeasured8", "unmeasured11"].map(has), [false, true, false, true]);
    drop(server);

    let server = Server::unattended(&scratch, "--no-refit");
    assert_eq!(server.model()["measurements"], 3 * fleet::PAIRS);
    let reply = server.add("0", &day(14)).unwrap().1;
    assert_eq!([&reply["duplicate"], &reply["stored"]], [&json!(false), &json!(15 * fleet::PAIRS)]);
}
