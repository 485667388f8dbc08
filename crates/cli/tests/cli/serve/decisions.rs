//! Placements and routes over HTTP are those of the command.

use serde_json::{Value, json};

use super::{Server, fitted};

#[test]
fn the_server_places_and_routes_as_the_command_does() {
    let scratch = fitted("");
    let server = Server::start(&scratch, "--read-only");
    let without_notices = |mut reply: Value| {
        reply.as_object_mut().unwrap().remove("notices").unwrap();
        reply
    };
    scratch.write("keep.txt", "s3\n");
    assert_eq!(
        without_notices(server.ok("/v1/place", &json!({"count": 3, "slo": 80, "keep": ["s3"]}))),
        scratch.json("place model.qos --count 3 --slo 80 --keep keep.txt")
    );
    let (status, refusal) = server.post("/v1/place", &json!({"count": 3}));
    assert_eq!((status, &refusal["error"]), (422, &json!(r#"give "slo" or "quantile""#)));

    let route = server.ok("/v1/route", &json!({"user": "u1", "slo": "0.1s"}));
    let printed = scratch.ok("route model.qos --user u1 --slo 100");
    assert_eq!(without_notices(route.clone()), serde_json::from_str::<Value>(&printed).unwrap());
    assert_eq!(server.ok("/v1/route", &json!({"user": "u1", "slo": 100, "previous": route}))["moved"], 0.0);

    let printed = scratch.ok("route model.qos --user u1 --format haproxy --port 81 --slo 100");
    let fetched = server.send("/v1/route?user=u1&format=haproxy&port=81&slo=100", &[], None).unwrap();
    assert_eq!(fetched, (200, Value::String(printed)));
    assert_eq!(server.send("/v1/route?format=nginx", &[], None).unwrap().0, 422);
}
