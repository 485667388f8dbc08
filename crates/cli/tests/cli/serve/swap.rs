//! Whatever model file comes, each stored measurement is in the served model once.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{FIT, FITTED_ROWS, Server, batch, fitted};
use crate::support::Scratch;

const RELOAD: &str = "/v1/model/reload";

fn refit(scratch: &Scratch) {
    scratch.ok("export model.qos.sqlite -o new.csv");
    scratch.ok(&format!("fit probes.csv new.csv --users users.csv {FIT}"));
}

#[test]
fn a_refit_is_swapped_in_under_load() {
    let scratch = fitted("--slices 6");
    let original = std::fs::read(scratch.path("model.qos")).unwrap();
    let server = Server::start(&scratch, "");
    let time = server.model()["time_range"][1].clone();
    let add = |number: u64| {
        let mut batch = batch(number, 10);
        batch["measurements"].as_array_mut().unwrap().iter_mut().for_each(|row| row["time"] = time.clone());
        batch["measurements"][0]["success"] = false.into();
        assert_eq!(server.add(&number.to_string(), &batch).unwrap().0, 200);
    };
    (0..3).for_each(add);
    refit(&scratch);
    add(3);

    let swapped = AtomicBool::new(false);
    let added = std::thread::scope(|scope| {
        let writer = scope.spawn(|| (4..).take_while(|_| !swapped.load(Ordering::Relaxed)).map(add).count());
        scope.spawn(|| {
            while !swapped.load(Ordering::Relaxed) {
                assert_eq!(server.predict("u1", "s1")["basis"], "measured");
            }
        });
        let replies = [(); 4].map(|()| server.post(RELOAD, &json!({})));
        swapped.store(true, Ordering::Relaxed);
        assert!(replies.iter().all(|reply| reply.1["store"]["included"] == 30), "{replies:?}");
        writer.join().unwrap() as u64
    });
    let total = FITTED_ROWS + 10 * (4 + added);
    assert_eq!(server.settled()["measurements"], total);
    drop(server);

    let mut server = Server::start(&scratch, "");
    assert_eq!(server.model()["measurements"], total);
    scratch.write("model.qos", &original[..100]);
    assert_eq!(server.post(RELOAD, &json!({})).0, 409);
    scratch.write("model.qos", original);
    server.signal("HUP");
    server.await_line("serving");
    assert_eq!([&server.model()["measurements"], &server.model()["store"]["included"]], [total, 0]);
}

#[test]
fn an_export_carries_ids_attributes_and_the_present_time_to_a_refit() {
    let scratch = fitted("--slices 6");
    let server = Server::start(&scratch, "");
    let ids = ["=1+1", "a,\"b\"", " Zu\u{308}rich ", "007", "-5"];
    let rows = ids.map(|id| json!({"user": id, "service": "s1", "value": "0.25s"}));
    server.ok(
        "/v1/measurements",
        &json!({"measurements": rows, "users": {"007": {"rack": "r1", "user_region": "moon"}}}),
    );
    refit(&scratch);
    let groups = scratch.ok("recommend model.qos --group-by region --top 1");
    assert!(groups.contains("moon"), "{groups}");
    let model = server.ok(RELOAD, &json!({}));
    assert_eq!([&model["measurements"], &model["store"]["included"]], [FITTED_ROWS + 5, 5]);
    assert_eq!(model["user_attributes"], json!(["region", "network", "latitude", "longitude", "user_rack"]));
    for id in ids.into_iter().chain(["Zürich"]) {
        assert_eq!(
            server.ok("/v1/pair", &json!({"user": id, "service": "s1"}))["samples"][0]["value"],
            250.0
        );
    }
}

#[test]
fn repeated_values_are_told_apart_by_their_number() {
    let scratch = Scratch::new();
    scratch.write("probes.csv", "user,service,latency\na,x,20\na,x,20\na,y,30\nb,x,25\nb,y,20\n");
    scratch.ok(&format!("fit probes.csv {FIT}"));
    let server = Server::start(&scratch, "");
    let add = || {
        server.ok("/v1/measurements", &json!({"measurements": [{"user": "a", "service": "x", "value": 20}]}))
    };
    add();
    scratch.ok("export model.qos.sqlite -o first.csv");
    add();
    scratch.ok("export model.qos.sqlite -o second.csv");
    add();
    drop(server);
    let makers =
        [("fit probes.csv first.csv", 1), ("update model.qos second.csv", 2), ("fit probes.csv --seed 9", 0)];
    for (maker, included) in makers {
        scratch.ok(&format!("{maker} -o model.qos"));
        let model = Server::start(&scratch, "").model();
        assert_eq!([&model["measurements"], &model["store"]["included"]], [8, included], "{maker}");
    }
}

#[test]
fn a_model_that_does_not_fit_the_store_is_refused() {
    let scratch = fitted("");
    let serve = "serve model.qos --listen 127.0.0.1:0";
    Server::start(&scratch, "").ok("/v1/measurements", &batch(0, 20));
    scratch.ok("fit probes.csv --model imean -o model.qos");
    scratch.fails(serve, 1, &["imean cannot be updated", "export"]);

    scratch.ok(&format!("fit probes.csv --seed 1 {FIT}"));
    scratch.fails(&format!("{serve} --includes 21"), 1, &["has 20 measurements"]);
    for options in ["--includes 20", ""] {
        assert_eq!(Server::start(&scratch, options).model()["store"]["included"], 20);
    }

    for table in ["user,service,latency_ms\na,x,1\nb,y,2\n", "user,service,throughput\nu1,s1,1\nu2,s2,2\n"] {
        scratch.write("other.csv", table);
        scratch.ok(&format!("fit other.csv {FIT}"));
        scratch.fails(serve, 1, &["another model", "--store"]);
    }
}
