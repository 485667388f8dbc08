//! Nothing that was acknowledged is lost, or counted twice.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::{FITTED_ROWS, Server, batch, fitted};

#[test]
fn every_acknowledged_batch_survives_kill_9_and_counts_once() {
    const SIZE: u64 = 25;
    let scratch = fitted("");
    let mut acknowledged = 0;
    for milliseconds in [3, 17, 40, 9, 120] {
        let server = Server::start(&scratch, "");
        let model = server.model();
        let applied = model["updated_measurements"].as_u64().unwrap();
        // The batch in flight may have reached the disk without its acknowledgement.
        assert!([acknowledged * SIZE, (acknowledged + 1) * SIZE].contains(&applied), "{model}");
        let client = server.client.clone();
        let sender = std::thread::spawn(move || {
            let sent =
                |&n: &u64| client.add(&n.to_string(), &batch(n, SIZE)).map(|r| assert_eq!(r.0, 200)).is_ok();
            (acknowledged..).take_while(sent).count() as u64
        });
        std::thread::sleep(Duration::from_millis(milliseconds));
        drop(server);
        acknowledged += sender.join().unwrap();
    }
    let server = Server::start(&scratch, "");
    server.add(&acknowledged.to_string(), &batch(acknowledged, SIZE)).unwrap();
    let total = (acknowledged + 1) * SIZE;
    assert_eq!(server.settled()["measurements"], FITTED_ROWS + total);
    let export = scratch.ok("export model.qos.sqlite");
    let values = export.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse::<u64>().unwrap());
    assert!(values.eq(500..500 + total));

    assert_eq!(
        server.add("0", &batch(0, SIZE)).unwrap().1,
        json!({"accepted": SIZE, "stored": SIZE, "duplicate": true})
    );
    let (status, reply) = server.add("0", &batch(1, SIZE)).unwrap();
    assert_eq!((status, &reply["field"]), (409, &json!("Idempotency-Key")));
    assert_eq!(server.model()["store"]["stored"], total);
}

#[test]
fn a_full_disk_acknowledges_nothing_and_keeps_answering() {
    const SIZE: u64 = 2000;
    let scratch = fitted("");
    let limited = || {
        let script = "ulimit -f 800 && exec \"$0\" serve model.qos --no-refit --listen 127.0.0.1:0";
        let arguments = ["-c", script, env!("CARGO_BIN_EXE_qoscast")];
        Server::spawn(Command::new("sh").args(arguments).current_dir(scratch.path("")))
    };
    let server = limited();
    let add = |server: &Server, number: u64| server.add(&number.to_string(), &batch(number, SIZE)).unwrap();
    let taken = (0..100).find(|&number| add(&server, number).0 != 200).unwrap();
    assert!(taken > 0);
    assert_eq!(add(&server, taken).0, 507);
    assert_eq!(server.settled()["updated_measurements"], taken * SIZE);
    drop(server);
    assert_eq!(limited().model()["updated_measurements"], taken * SIZE);

    let server = Server::start(&scratch, "");
    assert_eq!(
        add(&server, taken).1,
        json!({"accepted": SIZE, "stored": (taken + 1) * SIZE, "duplicate": false})
    );
}

#[test]
fn sigterm_finishes_the_request_in_flight() {
    let scratch = fitted("");
    let mut server = Server::start(&scratch, "");
    server.ok("/v1/measurements", &batch(1, 3));
    server.settled();
    let (mut socket, body) = (server.connect(), batch(0, 3).to_string());
    let head = "POST /v1/measurements HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
    write!(socket, "{head}\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
    socket.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    server.signal("TERM");
    server.await_line("stopping");
    socket.write_all(body.as_bytes()).unwrap();
    assert!(std::io::read_to_string(socket).unwrap().starts_with("HTTP/1.1 200"));
    assert!(server.child.wait().unwrap().success());
    assert!(!scratch.path("model.qos.sqlite-wal").exists(), "a stopped store is one file");
    assert!(scratch.path("model.qos.sqlite.snapshot").exists());
    assert_eq!(Server::start(&scratch, "").model()["updated_measurements"], 6);
}

#[test]
fn a_store_has_one_server_and_a_known_format() {
    let scratch = fitted("");
    let serve = "serve model.qos --listen 127.0.0.1:0";
    let mut server = Server::start(&scratch, "");
    std::os::unix::fs::symlink("model.qos.sqlite", scratch.path("link")).unwrap();
    scratch.fails(serve, 1, &["another server", "--read-only"]);
    scratch.fails(&format!("{serve} --store link"), 1, &["another server"]);
    assert_eq!(Server::start(&scratch, "--read-only").post("/v1/measurements", &batch(0, 1)).0, 409);
    server.signal("INT");
    assert!(server.child.wait().unwrap().success());

    for name in ["model.qos", "probes.csv"] {
        let before = std::fs::read(scratch.path(name)).unwrap();
        scratch.fails(&format!("{serve} --store {name}"), 1, &["not a qoscast store"]);
        assert_eq!(std::fs::read(scratch.path(name)).unwrap(), before);
    }
    // SQLite keeps `user_version` in bytes 60 to 63, big-endian.
    let mut store = std::fs::read(scratch.path("model.qos.sqlite")).unwrap();
    store[63] += 1;
    scratch.write("model.qos.sqlite", store);
    scratch.fails(serve, 1, &["format version 3", "upgrade"]);
    scratch.fails("export model.qos.sqlite", 1, &["format version 3", "upgrade"]);
}

#[test]
fn a_store_that_is_deleted_or_truncated_acknowledges_nothing_more() {
    let scratch = fitted("");
    let delete = |path| std::fs::remove_file(path).unwrap();
    let truncate = |path| drop(std::fs::File::create(path).unwrap());
    let replace = |path: PathBuf| {
        std::fs::copy(&path, path.with_extension("copy")).unwrap();
        std::fs::rename(path.with_extension("copy"), path).unwrap();
    };
    type Harm = fn(PathBuf);
    let harms: [(&str, Harm); 5] =
        [("", delete), ("", truncate), ("", replace), ("-wal", delete), ("-wal", truncate)];
    for (number, (suffix, harm)) in harms.into_iter().enumerate() {
        let server = Server::start(&scratch, &format!("--store store{number}"));
        assert_eq!(server.add("first", &batch(0, 3)).unwrap().0, 200);
        server.settled();
        harm(scratch.path(&format!("store{number}{suffix}")));
        for (key, batch) in [("second", batch(1, 3)), ("first", batch(0, 3))] {
            let (status, reply) = server.add(key, &batch).unwrap();
            assert!(
                status == 507 && reply["error"].as_str().unwrap().contains("restart"),
                "{number}: {reply}"
            );
        }
        assert_eq!(server.send("/healthz", &[], None).unwrap().0, 503);
        assert_eq!(server.predict("u1", "s1")["basis"], "measured");
    }
}
