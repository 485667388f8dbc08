//! One fault, as the command and the API each word it.

use serde_json::json;

use super::{Server, batch, fitted};
use crate::support::Scratch;

#[test]
fn an_option_is_a_flag_or_a_field() {
    let scratch = Scratch::new();
    scratch.write("probes.csv", "user,service,value\nu1,s1,1\nu1,s2,2\nu2,s1,3\n");
    scratch.ok("fit probes.csv --model imean -o model.qos");
    scratch.fails("route model.qos --user u1", 2, &["is better; pass --better lower or --better higher"]);
    let (status, reply) = Server::start(&scratch, "").post("/v1/route", &json!({"user": "u1"}));
    let message = reply["error"].as_str().unwrap();
    assert!(status == 422 && message.ends_with(r#"is better; pass "better": "lower" or "better": "higher""#));
}

#[test]
fn the_api_leaves_out_advice_about_columns() {
    let scratch = fitted("");
    scratch.write("bad.csv", "user,service,time,latency\nu1,s1,2024-01-31,1\nu1,s2,whenever,1\n");
    let advice = "a date such as 2024-01-31T12:00:00Z";
    scratch.fails(
        "inspect bad.csv",
        1,
        &["bad.csv, line 3", &format!("{advice}, or pass --time-column none")],
    );
    let mut batch = batch(0, 1);
    batch["measurements"][0]["time"] = "whenever".into();
    let (_, reply) = Server::start(&scratch, "").post("/v1/measurements", &batch);
    assert!(reply["error"].as_str().unwrap().ends_with(advice), "{reply}");
}
