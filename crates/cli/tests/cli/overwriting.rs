//! No command loses a file, leaks measurements or steers a terminal.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::*;

const PROBES: &str = "user,service,latency_ms\na,x,1\na,y,2\nb,x,3\n";

fn with_probes(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in names {
        fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
        scratch.write(name, PROBES);
    }
    scratch
}

fn chmod(scratch: &Scratch, name: &str, mode: u32) {
    fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
}

fn mode(scratch: &Scratch, name: &str) -> u32 {
    scratch.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_model_replaces_only_a_model_or_an_empty_file() {
    let scratch = with_probes(&["a.csv", "b.csv", "days/c.csv"]);
    std::os::unix::fs::symlink("a.csv", scratch.path("link")).unwrap();
    scratch.write("weights", b"\x08\0\0\0\0\0\0\0{}      ");
    scratch.write("m", "");
    for (data, output) in
        [("b.csv", "a.csv"), ("days", "days/c.csv"), ("b.csv", "link"), ("b.csv", "weights")]
    {
        scratch.fails(&format!("fit {data} -o {output} --model imean"), 2, &[output, "not a qoscast model"]);
    }
    scratch.ok("fit a.csv -o m --model imean");
    scratch.ok("fit b.csv -o m --model umean");
    scratch.fails("update m b.csv -o a.csv", 2, &["a.csv", "not a qoscast model"]);
    assert_eq!(scratch.json("inspect m")["model"], "umean");
    assert_eq!([scratch.read("a.csv"), scratch.read("days/c.csv")], [PROBES; 2]);
}

#[test]
fn a_table_replaces_no_input_and_no_model() {
    let scratch = with_probes(&["a.csv"]);
    scratch.ok("fit a.csv -o m --model imean");
    scratch.ok("fit a.csv -o other --model imean");
    scratch.fails("predict m a.csv -o ./a.csv", 2, &["also an input"]);
    scratch.fails("predict m a.csv -o other", 2, &["other is a model"]);
    let redirected = fs::File::open(scratch.path("a.csv")).unwrap();
    let finished = scratch.command("predict m - -o a.csv").stdin(redirected).output().unwrap();
    assert_eq!((finished.status.code(), scratch.read("a.csv")), (Some(2), PROBES.into()));
    scratch.ok("predict m a.csv -o out.csv");
    scratch.ok("predict m a.csv -o out.csv --quantiles 0.5");
}

#[test]
fn simulate_and_a_report_replace_nothing_of_another_origin() {
    let scratch = with_probes(&["probes.csv", "site/services.csv", "tables.csv"]);
    scratch.fails("simulate --rows 9 -o probes.csv", 2, &["probes.csv", "--force"]);
    scratch.fails("simulate --rows 9 -o site", 2, &["services.csv", "--force"]);
    assert_eq!(scratch.path("site").read_dir().unwrap().count(), 1);
    scratch.write("suite.toml", "models = ['imean']\nsource.own.files = ['tables.csv']");
    scratch.fails("experiment suite.toml -o .", 2, &["tables.csv", "another folder"]);
    assert_eq!([scratch.read("probes.csv"), scratch.read("tables.csv")], [PROBES; 2]);
    scratch.ok("simulate --rows 9 -o probes.csv --force");
    assert_eq!(scratch.read("probes.csv").lines().count(), 10);
}

#[test]
fn a_model_is_as_readable_as_its_inputs_and_no_more() {
    let scratch = with_probes(&["all.csv", "group.csv", "own.csv", "shut/all.csv", "open/own.csv"]);
    let usual = mode(&scratch, "all.csv");
    for (name, mode) in [("group.csv", 0o640), ("own.csv", 0o600), ("shut", 0o700), ("open/own.csv", 0o600)] {
        chmod(&scratch, name, mode);
    }
    for (data, output, allowed) in [
        ("all.csv", "m1", 0o666),
        ("all.csv group.csv", "m2", 0o660),
        ("own.csv all.csv", "m3", 0o600),
        ("shut/all.csv", "m4", 0o600),
        ("shut/all.csv", "shut/m", 0o666),
        ("open", "m5", 0o600),
        ("own.csv", "m1", 0o600),
        ("all.csv", "m1", 0o600),
    ] {
        scratch.ok(&format!("fit {data} -o {output} --model imean"));
        assert_eq!(mode(&scratch, output), usual & allowed, "{data} to {output}");
    }
}

#[test]
fn a_model_from_a_pipe_is_private_until_its_owner_says_otherwise() {
    let scratch = Scratch::new();
    let fit = || {
        let mut child = scratch.command("fit - -o m --model imean").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(PROBES.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success());
        mode(&scratch, "m")
    };
    assert_eq!(fit(), 0o600);
    chmod(&scratch, "m", 0o644);
    assert_eq!(fit(), 0o644);
}

#[test]
fn sigterm_leaves_no_temporary_file() {
    let scratch = Scratch::new();
    let files = || scratch.path("").read_dir().unwrap().count();
    let mut child = scratch.command("simulate --rows 10000000000 -o big.csv").spawn().unwrap();
    while files() == 0 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
    assert_eq!((child.wait().unwrap().code(), files()), (Some(143), 0));
}

/// util-linux's `script` lends the command a terminal.
#[cfg(target_os = "linux")]
#[test]
fn no_control_character_reaches_a_terminal() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "user,service,latency_ms\na,x\u{1b}[2Jx,1\na,y\u{9b}2Jy,2\nb,z\u{7}z,3\n");
    scratch.ok("fit a.csv -o m --model imean");
    for (arguments, escape) in [
        ("predict m a.csv", "\\u001b"),
        ("predict m a.csv -o /dev/stdout", "\\u001b"),
        ("recommend m --user a", "\\u001b"),
        ("recommend m --user a --json", "\\u009b"),
        ("models one y\u{9b}2J", "\\u009b"),
        ("fit a.csv --model imean -o /dev/stdout", "is a terminal"),
    ] {
        let line = format!("TERM=dumb {} {arguments}", env!("CARGO_BIN_EXE_qoscast"));
        let shown =
            Command::new("script").args(["-qc", &line, "/dev/null"]).current_dir(scratch.path("")).output();
        let shown = String::from_utf8(shown.unwrap().stdout).unwrap().replace("\r\n", " ");
        assert!(shown.contains(escape) && !shown.contains(char::is_control), "{arguments}: {shown:?}");
    }
    assert!(scratch.ok("predict m a.csv").contains('\u{1b}'), "a pipe gets the ids as they are");
}

#[test]
fn a_store_and_its_export_are_for_their_owner_alone() {
    let scratch = with_probes(&["a.csv"]);
    scratch.ok("fit a.csv -o m --preset fast --threads 1");
    scratch.write("given", "");
    chmod(&scratch, "given", 0o666);
    for store in ["new", "given"] {
        let mut serve = scratch.command(&format!("serve m --store {store} --listen 127.0.0.1:0"));
        let mut server = serve.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
        let listens = log.any(|line| line.unwrap().starts_with("listening"));
        server.kill().and_then(|()| server.wait()).unwrap();
        assert!(listens);
        assert_eq!([mode(&scratch, store), mode(&scratch, &format!("{store}-wal"))], [0o600; 2]);
    }
    scratch.fails("export new -o new-wal", 2, &["also an input"]);
    scratch.fails("export new -o given", 2, &["a store"]);
    scratch.ok("export new -o out.csv");
    assert_eq!(mode(&scratch, "out.csv"), 0o600);
}
