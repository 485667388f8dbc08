//! Each measurement counts once, however it comes, and at its own time.

use qoscast::Moment;
use serde_json::{Value, json};

use super::{FIT, FITTED_ROWS, Server, batch, fitted, fleet};
use crate::support::{Scratch, repository};

const RELOAD: &str = "/v1/model/reload";

/// A folder with `model.qos`, fitted on the fleet's first 20 rounds.
pub fn fitted_fleet() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("probes.csv", fleet::table(&fleet::rounds(0..20)));
    scratch.ok(&format!("fit probes.csv {FIT}"));
    scratch
}

#[test]
fn export_fit_and_reload_count_each_measurement_once_with_or_without_time() {
    for simulation in ["", "--slices 4"] {
        let scratch = fitted(simulation);
        let server = Server::start(&scratch, "");
        // Equal batches with the server's own time are true repeats.
        let add = || server.ok("/v1/measurements", &batch(0, 4));
        let makers = ["probes.csv 1.csv", "probes.csv 1.csv 2.csv", "model.qos 3.csv"];
        for (round, sources) in (1..).zip(makers) {
            add();
            scratch.ok(&format!("export model.qos.sqlite -o {round}.csv"));
            add();
            scratch.ok(&format!("fit {sources} {FIT}"));
            let model = server.ok(RELOAD, &json!({}));
            let counts = [&model["measurements"], &model["store"]["included"]];
            assert_eq!(counts, [FITTED_ROWS + 8 * round, 8 * round - 4], "{simulation}: {sources}");
        }
    }
}

#[test]
fn rows_that_another_batch_brought_count_once_unless_the_keys_differ() {
    let scratch = fitted_fleet();
    let server = Server::start(&scratch, "");
    let taken = |key: Option<&str>, rows: &[&Value]| {
        let (before, batch) =
            (server.model()["store"]["stored"].as_u64().unwrap(), json!({"measurements": rows}));
        let reply = key
            .map_or_else(|| server.ok("/v1/measurements", &batch), |key| server.add(key, &batch).unwrap().1);
        let taken = reply["stored"].as_u64().unwrap() - before;
        assert_eq!(
            reply["notices"][0].as_str().is_some_and(|text| text.contains("count once")),
            taken < rows.len() as u64
        );
        taken
    };
    let (old, new) = (fleet::rounds(19..20), fleet::rounds(20..21));
    let [in_file, a, b] = [&old["measurements"][0], &new["measurements"][0], &new["measurements"][1]];
    assert_eq!(taken(None, &[in_file, a, a]), 2);
    assert_eq!(taken(None, &[a, a, a]), 1);
    assert_eq!(taken(Some("1"), &[in_file, a, b]), 1);
    server.settled();
    assert_eq!(taken(Some("2"), &[b]), 1);
    assert_eq!(taken(None, &[b, b]), 0);
    assert_eq!(server.settled()["measurements"], 20 * fleet::PAIRS + 5);

    // A new model file that was fitted on the same probes, and not on an export.
    scratch.write("more.csv", fleet::table(&fleet::rounds(21..22)));
    server.ok("/v1/measurements", &fleet::rounds(21..23));
    scratch.ok(&format!("fit probes.csv more.csv {FIT}"));
    assert_eq!(server.ok(RELOAD, &json!({}))["measurements"], 22 * fleet::PAIRS + 5);
}

#[test]
fn a_clock_that_runs_ahead_cannot_move_the_present() {
    let scratch = fitted_fleet();
    let server = Server::start(&scratch, "");
    let in_ten_hours = fleet::rounds(36_000..36_001);
    let reply = server.ok("/v1/measurements", &in_ten_hours);
    assert!(reply["notices"][0].as_str().unwrap().contains("after the server's clock"), "{reply}");
    assert_eq!(server.ok("/v1/measurements", &in_ten_hours)["stored"], fleet::PAIRS);
    for time in [&server.settled()["present"], &server.predict("u0", "s0")["last_measured"]] {
        let at = qoscast::io::parse_moment(time.as_str().unwrap(), None).unwrap().at;
        assert!((0..600_000).contains(&(Moment::now().at - at)), "{time}");
    }
}

#[test]
fn an_incident_is_listed_while_it_lasts_and_moves_the_ranking() {
    let scratch = fitted_fleet();
    let server = Server::start(&scratch, "");
    assert_eq!(server.get("/v1/incidents")["incidents"], json!([]));
    server.ok("/v1/measurements", &fleet::with(fleet::rounds(20..24), "s1", fleet::slow));
    server.settled();
    let listed = server.get("/v1/incidents")["incidents"].take();
    let [incident] = &listed.as_array().unwrap()[..] else { panic!("{listed}") };
    let fields =
        ["scope", "user", "service", "kind", "since", "until", "witnesses"].map(|name| &incident[name]);
    assert_eq!(json!(fields), json!(["service", null, "s1", "worse", fleet::time(20), null, fleet::USERS]));
    assert!((7.5..8.5).contains(&incident["factor"].as_f64().unwrap()), "{incident}");
    assert_eq!(server.ranking("u1")[0], "s2");

    server.ok("/v1/measurements", &fleet::rounds(24..28));
    server.settled();
    assert_eq!(server.get("/v1/incidents")["incidents"], json!([]));
    assert_eq!(server.get("/v1/incidents?all=true")["incidents"][0]["until"], fleet::time(24));
    assert_eq!(server.ok("/v1/incidents", &json!({"all": true})), server.get("/v1/incidents?all=true"));
    assert_eq!(server.send("/v1/incidents?every=1", &[], None).unwrap().0, 422);
    assert_eq!(server.ranking("u1")[0], "s1");
}

#[test]
fn a_store_of_format_1_is_migrated_whole_and_its_model_converted_once() {
    let scratch = Scratch::new();
    for suffix in ["", ".sqlite", ".sqlite.snapshot"] {
        let fixture = repository().join(format!("crates/cli/tests/format1/served.qos{suffix}"));
        scratch.write(&format!("model.qos{suffix}"), std::fs::read(fixture).unwrap());
    }
    let file = std::fs::read(scratch.path("model.qos")).unwrap();
    for conversions in [1, 0] {
        let server = Server::start(&scratch, "");
        assert_eq!(server.said.iter().filter(|line| line.contains("has format 1")).count(), conversions);
        let model = server.model();
        assert_eq!(
            [&model["measurements"], &model["store"]["included"], &model["store"]["stored"]],
            [41, 3, 5]
        );
        let (status, reply) = server.add("first", &batch(0, 1)).unwrap();
        assert_eq!((status, &reply["field"]), (409, &json!("Idempotency-Key")));
    }
    assert_eq!(std::fs::read(scratch.path("model.qos")).unwrap(), file);
    let export = scratch.ok("export model.qos.sqlite");
    let without_position = |line: &str| {
        let mut fields = Vec::from_iter(line.split(','));
        fields.remove(fields.len() - 2);
        fields.join(",")
    };
    let rows = ["u0,s1,,1,41.5", "u0,s1,,1,41.5", "new,s2,eu-west,0,", "u1,s1,,1,60", "new,s3,eu-west,1,70"];
    assert_eq!(Vec::from_iter(export.lines().skip(1).map(without_position)), rows);

    // The command that the notice gives, after which the store still knows the model.
    scratch.ok(&format!("fit model.qos {FIT}"));
    let model = Server::start(&scratch, "").model();
    assert_eq!([&model["measurements"], &model["store"]["included"]], [41, 3]);
}
