//! The server's answers are those of the commands.

use serde_json::{Value, json};

use super::{FIT, Server, batch, fitted, fleet};
use crate::support::Scratch;

const PAIRS: [(&str, &str); 5] =
    [("u1", "s1"), ("u2", "s30"), ("new", "s3"), ("u3", "other"), ("7", "<b>x</b>")];

fn assert_rows_equal(csv: &str, objects: &Value) {
    let mut lines = csv.lines().map(|line| Vec::from_iter(line.split(',')));
    let header = lines.next().unwrap();
    let objects = objects.as_array().unwrap();
    assert!(!objects.is_empty() && lines.clone().count() == objects.len());
    for (fields, object) in lines.zip(objects) {
        assert_eq!(Vec::from_iter(object.as_object().unwrap().keys()), header);
        for (name, field) in header.iter().zip(fields) {
            match &object[name] {
                Value::String(text) => assert_eq!(text, field),
                Value::Null => assert_eq!(field, ""),
                number => assert_eq!(number.as_f64().map(|x| x as f32), field.parse().ok(), "{name}"),
            }
        }
    }
}

/// Writes `pairs.csv`, and gives the same as JSON.
fn pairs(scratch: &Scratch, repeats: usize) -> Value {
    let pairs = PAIRS.repeat(repeats);
    let lines: String = pairs.iter().map(|(user, service)| format!("{user},{service}\n")).collect();
    scratch.write("pairs.csv", format!("user,service\n{lines}"));
    pairs.iter().map(|(user, service)| json!({"user": user, "service": service})).collect()
}

#[test]
fn answers_equal_the_commands() {
    let scratch = fitted("--slices 8 --repeats 3 --failures 0.05");
    // A server's present is the clock's, and a file's is its newest time. Numbered slices have no clock.
    let probes = scratch.read("probes.csv");
    let column = probes.lines().next().unwrap().split(',').position(|name| name == "time").unwrap();
    let numbered = probes.lines().enumerate().map(|(line, text)| {
        let (mut fields, slice) = (Vec::from_iter(text.split(',')), (line * 8 / 301).to_string());
        fields[column] = if line == 0 { "time" } else { &slice };
        fields.join(",") + "\n"
    });
    scratch.write("probes.csv", String::from_iter(numbered));
    scratch.ok(&format!("fit probes.csv --users users.csv --services services.csv {FIT}"));
    let server = Server::start(&scratch, "");
    for repeats in [1, 200] {
        let reply = server.ok("/v1/predict", &json!({"pairs": pairs(&scratch, repeats)}));
        assert_rows_equal(&scratch.ok("predict model.qos pairs.csv"), &reply["predictions"]);
    }
    let reply = server.ok("/v1/predict", &json!({"pairs": pairs(&scratch, 1), "slo": "0.1s"}));
    assert_rows_equal(&scratch.ok("predict model.qos pairs.csv --slo 100"), &reply["predictions"]);
    assert_eq!(
        server.ok("/v1/predict", &json!({"pairs": [{"user": 7, "service": "s1"}]}))["predictions"][0]["user"],
        "7"
    );

    let model = server.model();
    let (attribute, time) =
        (model["user_attributes"][0].as_str().unwrap(), model["time_range"][0].as_str().unwrap());
    let groups = server.ok("/v1/recommend", &json!({"group_by": attribute, "quantile": 0.8, "top": 2}));
    let expected =
        scratch.json(&format!("recommend model.qos --group-by {attribute} --quantile 0.8 --top 2"));
    assert_eq!(groups["recommendations"], expected);
    let ranking = server.ok("/v1/recommend", &json!({"user": "u2", "slo": 90}));
    assert_eq!(ranking["recommendations"], scratch.json("recommend model.qos --user u2 --slo 90"));
    let plan = server.ok("/v1/plan", &json!({"budget": 9, "per_user": 1}));
    assert_rows_equal(&scratch.ok("plan model.qos --budget 9 --per-user 1"), &plan["probes"]);

    let group = expected[0]["group"].as_str().unwrap();
    scratch.write("users.csv", format!("user,{attribute}\nnew,{group}\n"));
    scratch.write("timed.csv", format!("user,service,time\nnew,s3,{time}\n"));
    let request = json!({
        "pairs": [{"user": "new", "service": "s3", "time": time}],
        "quantiles": [0.95],
        "users": {"new": {attribute: group}},
    });
    let expected = scratch.ok("predict model.qos timed.csv --quantiles 0.95 --users users.csv");
    assert_rows_equal(&expected, &server.ok("/v1/predict", &request)["predictions"]);
}

#[test]
fn measurements_act_as_update_does_and_a_restart_changes_no_answer() {
    let scratch = fitted("--slices 4");
    let file = std::fs::read(scratch.path("model.qos")).unwrap();
    let server = Server::start(&scratch, "");
    let (attribute, time) =
        (server.model()["user_attributes"][0].as_str().unwrap().to_owned(), fleet::time(-1));
    let lines: String = PAIRS.iter().map(|(user, service)| format!("{user},{service},{time}\n")).collect();
    scratch.write("pairs.csv", format!("user,service,time\n{lines}"));
    let question = json!({"pairs": PAIRS.map(|(user, service)| json!({"user": user, "service": service, "time": time}))});
    let before = server.predict("u1", "s1");

    let rows = [("u1", "s1", 900.0), ("new", "s3", 12.5), ("u1", "s1", 950.0)];
    let rows = rows.map(
        |(user, service, value)| json!({"user": user, "service": service, "value": value, "time": time}),
    );
    server.ok("/v1/measurements", &json!({"measurements": rows, "users": {"new": {&attribute: "x"}}}));
    server.settled();
    assert!(server.predict("u1", "s1")["prediction"].as_f64() > before["prediction"].as_f64());
    scratch.ok("export model.qos.sqlite -o new.csv");
    scratch.ok("update model.qos new.csv -o updated.qos");
    let updated = server.ok("/v1/predict", &question);
    assert_rows_equal(&scratch.ok("predict updated.qos pairs.csv"), &updated["predictions"]);

    for number in 0..9 {
        server.ok("/v1/measurements", &batch(number, 7));
        if number % 4 == 0 {
            server.settled();
        }
    }
    let live = server.ok("/v1/predict", &question);
    drop(server);
    // No snapshot, one from after the first batch, one of another fit, and a damaged one.
    scratch.ok("fit updated.qos --preset fast -o other.qos");
    for snapshot in [None, Some("updated.qos"), Some("other.qos"), Some("new.csv")] {
        let path = scratch.path("model.qos.sqlite.snapshot");
        if let Some(name) = snapshot {
            std::fs::copy(scratch.path(name), &path).unwrap();
        }
        assert_eq!(Server::start(&scratch, "").ok("/v1/predict", &question), live, "{snapshot:?}");
        assert_eq!(path.exists(), snapshot == Some("updated.qos"));
    }
    scratch.fails("export model.qos.sqlite -o model.qos", 2, &["model.qos"]);
    assert_eq!(std::fs::read(scratch.path("model.qos")).unwrap(), file);
}

#[test]
fn the_matrix_shows_each_pair_and_metrics_count_requests() {
    let server = Server::start(&fitted(""), "--read-only");
    let view = server.ok("/v1/matrix", &json!({"users": {"first": "u2", "last": "u4"}}));
    let [users, services] = ["users", "services"].map(|side| view[side]["bins"].as_array().unwrap());
    assert_eq!((users.len(), services.len()), (3, 40));
    let pairs = users
        .iter()
        .flat_map(|u| services.iter().map(|s| json!({"user": u["first"], "service": s["first"]})));
    let answers = server.ok("/v1/predict", &json!({"pairs": Vec::from_iter(pairs)}));
    for (index, answer) in answers["predictions"].as_array().unwrap().iter().enumerate() {
        let block = &view["blocks"][index / 40][index % 40];
        assert_eq!(block["prediction"], answer["prediction"]);
        assert_eq!(block["measured"] == 1.0, answer["basis"] == "measured");
    }
    let metrics = server.send("/metrics", &[], None).unwrap().1;
    let line = "qoscast_request_duration_seconds_count{route=\"/v1/predict\",status=\"200\"} 1\n";
    assert!(metrics.as_str().unwrap().contains(line), "{metrics}");
}
