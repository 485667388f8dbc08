//! Measurements of several metrics, on a simulated fleet.

use serde_json::{Value, json};

use super::refits::includes_more_than;
use super::{Server, fleet};
use crate::support::Scratch;

const ADD: &str = "/v1/measurements";

fn counts(model: &Value) -> Value {
    let metrics = model["metrics"].as_array().unwrap().iter();
    metrics.map(|metric| json!([metric["name"], metric["unit"], metric["measurements"]])).collect()
}

#[test]
fn each_measurement_goes_to_its_metric_through_restarts_and_exports() {
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "--no-refit");
    let batch = |round: i64, fields: &[Value]| {
        let rows = fields.iter().cloned().map(|mut row| {
            (row["user"], row["service"], row["time"]) = (json!("u"), json!("s"), json!(fleet::time(round)));
            row
        });
        json!({"measurements": Vec::from_iter(rows)})
    };
    server.ok(ADD, &batch(0, &[json!({"metric": "tcp_ms", "value": 2})]));
    server.settled();
    let equal_values = batch(1, &[json!({"value": 2}), json!({"metric": "hops", "value": 2})]);
    for batch in [
        batch(1, &[json!({"value": 2})]),
        equal_values,
        batch(2, &[json!({"values": {"tcp_ms": "0.002s", "mbps": 900, "hops": null}})]),
        batch(3, &[json!({"metric": "MBPS", "success": false})]),
        batch(4, &[json!({"success": false})]),
    ] {
        server.ok(ADD, &batch);
    }
    let expected = json!([["tcp_ms", "ms", 4], ["hops", null, 2], ["mbps", "Mbps", 3]]);
    assert_eq!(counts(&server.settled()), expected);

    for wrong in [
        json!({"value": 1, "values": {"hops": 1}}),
        json!({"values": {}}),
        json!({"metric": "a,b", "value": 1}),
    ] {
        assert_eq!(server.post(ADD, &batch(5, &[wrong])).0, 422);
    }
    let too_many = Vec::from_iter((0..14).map(|number| json!({"metric": format!("m{number}"), "value": 1})));
    assert_eq!(server.post(ADD, &batch(5, &too_many)).0, 413);
    let ask = |server: &Server, metric: &str| {
        server.post("/v1/predict", &json!({"pairs": [{"user": "u", "service": "s"}], "metric": metric}))
    };
    assert_eq!(ask(&server, "m0").1["field"], "metric");
    drop(server);

    let server = Server::unattended(&scratch, "--no-refit");
    assert_eq!(counts(&server.settled()), expected);
    assert!((ask(&server, "mbps").1["predictions"][0]["prediction"].as_f64().unwrap() - 900.0).abs() < 50.0);
    scratch.ok("export network.sqlite -o export.csv");
    scratch.ok("fit export.csv --value-column tcp_ms,hops,mbps --preset fast -o model.qos");
    scratch.ok("update model.qos export.csv -o model.qos");
    assert_eq!(counts(&scratch.json("inspect model.qos")), expected);
}

#[test]
fn a_refit_keeps_every_metric_and_decisions_take_an_slo_for_each() {
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "");
    // The further a service is, the more throughput it has.
    let rounds = |rounds| {
        let mut batch = fleet::rounds(rounds);
        for row in batch["measurements"].as_array_mut().unwrap() {
            let rtt = row.as_object_mut().unwrap().remove("value").unwrap();
            row["values"] = json!({"rtt_ms": rtt, "mbps": 10.0 * rtt.as_f64().unwrap()});
        }
        batch
    };
    server.ok(ADD, &json!({"measurements": [{"user": "u0", "service": "s0", "metric": "rtt_ms", "value": 21, "time": fleet::time(-1)}]}));
    server.settled();
    server.ok(ADD, &rounds(0..8));
    let model = server.once(includes_more_than(1));
    assert_eq!(
        counts(&model),
        json!([["rtt_ms", "ms", 1 + 8 * fleet::PAIRS], ["mbps", "Mbps", 8 * fleet::PAIRS]])
    );
    let first =
        |request: Value| server.ok("/v1/recommend", &request)["recommendations"][0]["service"].clone();
    assert_eq!(first(json!({"user": "u0", "metric": "mbps"})), "s4");
    assert_eq!(first(json!({"user": "u0", "slo": {"rtt_ms": "45ms", "mbps": 300}})), "s1");
}
