//! Bad input, limits and strangers.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use super::{Server, batch, fitted};
use crate::support::Scratch;

const TOKEN: &str = "a-token-for-this-test";

fn baseline() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("probes.csv", "user,service,value\nu1,s1,1\nu1,s2,2\nu2,s1,3\n");
    scratch.ok("fit probes.csv --model imean -o model.qos");
    scratch
}

#[test]
fn errors_name_the_field() {
    let scratch = baseline();
    let server = Server::start(&scratch, "");
    let cases = [
        ("predict", r#"{}"#, 422, "pairs"),
        ("predict", r#"{"pairs": [{"user": "a", "service": "b"}, {"user": "a"}]}"#, 422, "pairs[1].service"),
        ("predict", r#"{"pairs": [{"user": null, "service": "b"}]}"#, 422, "pairs[0].user"),
        ("predict", r#"{"pairs": [{"user": "a", "service": "b", "time": "soon"}]}"#, 422, "pairs[0].time"),
        ("predict", r#"{"pairs": [], "quantiles": [95]}"#, 422, "quantiles"),
        ("predict", r#"{"pairs": [], "quantile": 0.5}"#, 422, "quantile"),
        ("predict", r#"{"pairs": [{"user": "#, 400, "pairs[0].user"),
        ("recommend", r#"{"user": "u1"}"#, 422, "better"),
        ("recommend", r#"{"user": "u1", "slo": -1}"#, 422, "slo"),
        ("recommend", r#"{"group_by": "city"}"#, 422, "group_by"),
        ("recommend", r#"{"user": "u1", "candidates": [" "]}"#, 422, "candidates[0]"),
        ("recommend", r#"{"user": "u1", "tpo": 1}"#, 422, "tpo"),
        ("recommend", r#"{"user": "u1", "all_users": true}"#, 422, "user"),
        ("place", r#"{"slo": 1}"#, 422, "count"),
        ("place", r#"{"count": 1, "keep": ["s1", null]}"#, 422, "keep[1]"),
        ("route", r#"{"user": "u1", "services": {"s1": 1}}"#, 422, "services.s1"),
        ("plan", r#"{"budget": 1, "candidates": [{"user": "u1"}]}"#, 422, "candidates[0].service"),
        ("plan", r#"{"budget": 0}"#, 422, "budget"),
        ("plan", r#"{"budget": 100001}"#, 413, "budget"),
        ("matrix", r#"{"users": {"from": 2}}"#, 422, "users.from"),
    ];
    for (path, body, status, field) in cases {
        let reply = server.send(&format!("/v1/{path}"), &[], Some(body)).unwrap();
        assert_eq!((reply.0, reply.1["field"].as_str()), (status, Some(field)), "{body}: {}", reply.1);
    }
    for (path, status) in [("/v1/predict", 405), ("/nothing", 404)] {
        let reply = server.send(path, &[], None).unwrap();
        assert!(reply.0 == status && reply.1["error"].is_string());
    }
    let (status, reply) = server.post("/v1/measurements", &batch(0, 1));
    assert!(status == 409 && reply["error"].as_str().unwrap().contains("imean cannot be updated"));
    assert!(!scratch.path("model.qos.sqlite").exists());

    let pairs = vec![r#"{"user":1,"service":1}"#; 100_001].join(",");
    let reply = server.send("/v1/predict", &[], Some(&format!(r#"{{"pairs":[{pairs}]}}"#))).unwrap();
    assert_eq!((reply.0, reply.1["field"].as_str()), (413, Some("pairs")));
    assert_eq!(server.send("/v1/predict", &[], Some(&" ".repeat(16_000_001))).unwrap().0, 413);
    let mut socket = server.connect();
    write!(socket, "POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16000001\r\n\r\n")
        .unwrap();
    assert!(BufReader::new(socket).lines().next().unwrap().unwrap().contains("413"));
}

#[test]
fn one_bad_measurement_refuses_its_whole_batch() {
    let scratch = fitted("--slices 4");
    let server = Server::start(&scratch, "--max-new-ids 2");
    let faults = [
        ("value", json!(-1)),
        ("value", json!(1e300)),
        ("value", json!(null)),
        ("value", json!("NaN")),
        ("user", json!("")),
        ("user", json!("a\nb")),
        ("service", json!("s".repeat(2001))),
        ("time", json!("2999-01-01T00:00:00Z")),
        ("time", json!("whenever")),
        ("time", json!(3)),
        ("sucess", json!(false)),
    ];
    for (field, fault) in faults {
        let mut batch = batch(0, 3);
        batch["measurements"][2][field] = fault;
        let (status, reply) = server.post("/v1/measurements", &batch);
        assert!(
            [413, 422].contains(&status) && reply["field"] == format!("measurements[2].{field}"),
            "{reply}"
        );
    }
    assert_eq!(server.model()["store"]["stored"], 0);

    let add = |server: &Server, user: &str, service: &str| {
        server
            .post(
                "/v1/measurements",
                &json!({"measurements": [{"user": user, "service": service, "value": 0}]}),
            )
            .0
    };
    let statuses = [("a", "s1"), ("b", "c"), ("a", "c"), ("d", "s1")].map(|(u, s)| add(&server, u, s));
    assert_eq!(statuses, [200, 413, 200, 413]);
    drop(server);
    let server = Server::start(&scratch, "--max-new-ids 2");
    assert_eq!([add(&server, "d", "s1"), add(&server, "a", "s2")], [413, 200]);
}

#[test]
fn another_origin_can_neither_read_nor_write() {
    let scratch = baseline();
    let server = Server::start(&scratch, "");
    let own = format!("http://{}", server.address);
    let cases = [
        (("Origin", own.as_str()), 200),
        (("Sec-Fetch-Site", "same-origin"), 200),
        (("Origin", "http://other.example"), 403),
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", "null"), 403),
        (("Sec-Fetch-Site", "same-site"), 403),
        (("Host", "rebound.example"), 403),
    ];
    for (header, status) in cases {
        assert_eq!(server.send("/v1/model", &[header], None).unwrap().0, status, "{header:?}");
        assert_eq!(server.send("/v1/model/reload", &[header], Some("{}")).unwrap().0, status, "{header:?}");
    }
    assert_eq!(
        server.send("/v1/measurements", &[("Content-Type", "text/plain")], Some("{}")).unwrap().0,
        415
    );
}

#[test]
fn a_token_guards_all_data() {
    let scratch = baseline();
    scratch.fails("serve model.qos --listen 0.0.0.0:0", 2, &["QOSCAST_TOKEN"]);
    scratch.write("token", format!("{TOKEN}\n"));
    let from_variable =
        Server::spawn(scratch.command("serve model.qos --listen 0").env("QOSCAST_TOKEN", TOKEN));
    for server in [from_variable, Server::start(&scratch, "--token-file token")] {
        let status = |path, token: &str| server.send(path, &[("Authorization", token)], None).unwrap().0;
        let right = format!("Bearer {TOKEN}");
        for path in ["/v1/model", "/metrics"] {
            let tokens = ["", "Bearer", &right[..right.len() - 1], TOKEN, &right];
            assert_eq!(tokens.map(|token| status(path, token)), [401, 401, 401, 401, 200]);
        }
        assert_eq!(server.post("/v1/measurements", &batch(0, 1)).0, 401);
        assert_eq!(["/", "/healthz"].map(|path| status(path, "")), [200, 200]);
    }
}

#[test]
fn a_read_only_token_changes_nothing() {
    const READ_TOKEN: &str = "a-token-that-only-reads";
    let scratch = Scratch::new();
    scratch.write("read", READ_TOKEN);
    scratch.fails("serve --store s --listen 0 --read-token-file read", 2, &["another token"]);
    scratch.fails(
        "serve --store s --listen 0 --read-token-file read --token-file read",
        2,
        &["another token"],
    );
    let variables =
        [("TOKEN", TOKEN), ("READ_TOKEN", READ_TOKEN), ("STORE", "s"), ("LISTEN", "0"), ("READ_ONLY", "no")];
    let server = Server::spawn(
        scratch.command("serve").envs(variables.map(|(name, value)| (format!("QOSCAST_{name}"), value))),
    );
    let status = |path, token, body| {
        server.send(path, &[("Authorization", &format!("Bearer {token}"))], body).unwrap().0
    };
    let batch = batch(0, 1).to_string();
    for path in ["/v1/measurements", "/v1/retire", "/v1/attributes", "/v1/model/reload"] {
        assert_eq!(status(path, READ_TOKEN, Some(batch.as_str())), 403, "{path}");
    }
    assert_eq!(status("/v1/measurements", TOKEN, Some(batch.as_str())), 200);
    assert_eq!(
        ["/v1/model", "/v1/incidents", "/metrics"].map(|path| status(path, READ_TOKEN, None)),
        [200; 3]
    );
}
