//! Which probes failed.

use super::*;

#[test]
fn a_failed_probe_has_no_latency() {
    for (column, good, bad) in [
        ("success", "true", "FALSE"),
        ("probe_success", "1", "0"),
        ("is_alive", "yes", "no"),
        ("status", "OK", "connection refused"),
        ("status", "finished", "failed"),
        ("status_code", "204", "503"),
        ("response.status", "200 OK", "504 Gateway Timeout"),
        ("http_code", "200", "000"),
        ("code", "200", "500"),
        ("response", "200", "500"),
        ("healthy", "true", "false"),
        ("success", "4", "0"),
        ("success_rate", "0.8", "0.0"),
        ("err", "<nil>", "EOF"),
        ("backend_status", "302", "502"),
        ("state", "ok", "ECONNREFUSED"),
        ("verdikt", "ok", "TimedOut"),
        ("health", "up", "down"),
        ("error", "", "no route"),
        ("reason", "", "timeout"),
        ("timed_out", "no", "yes"),
        ("exit_code", "0", "124"),
        ("exit_code", "0", "200"),
        ("errno", "0", "111"),
        ("error_code", "0", "110"),
        ("grpc_status", "0", "14"),
        ("result_code", "0", "2"),
        ("resultCode", "200", "500"),
        ("loss", "0", "100"),
        ("pl", "0%", "100%"),
        ("loss_ratio", "0.5", "1"),
    ] {
        let cells = [format!("5,{good}"), format!("1,{bad}"), format!(",{bad}")];
        let cells = cells.each_ref().map(String::as_str);
        assert_eq!(values(&format!("rtt,{column}"), &cells, ""), [5.0, FAILED, FAILED], "{column}");
    }
}

#[test]
fn a_named_column_is_read_by_its_name_and_its_cells() {
    for (column, good, bad) in [
        ("x", "0", "100"),
        ("x", "0", "124"),
        ("x", "0.0", "0.5"),
        ("x", "20%", "100%"),
        ("status", "0", "7"),
        ("status", "200", "503"),
        ("loss", "0", "1"),
        ("loss", "40", "100"),
        ("errors", "0", "2"),
    ] {
        let cells = [format!("5,{good}"), format!("1,{bad}")];
        let fields = format!(r#""failure_column": "{column}""#);
        let found = values(&format!("rtt,{column}"), &cells.each_ref().map(String::as_str), &fields);
        assert_eq!(found, [5.0, FAILED], "{column} {bad}");
    }
    assert_eq!(values("rtt,exit_code", &["5,0", "1,1"], r#""success_column": "exit_code""#), [5.0, FAILED]);
    assert_eq!(values("rtt,x", &["5,1", ",2", ",0"], r#""success_column": "x""#), [5.0, FAILED, FAILED]);
    assert_refused(table("rtt,x", &["5,1", "7,2"]), r#""success_column": "x""#, &["line 3", "x=1,2"]);
    assert_eq!(values("rtt,connected,status", &["5,true,503"], ""), [FAILED]);
    assert_eq!(values("rtt,success", &["5,0"], r#""success_column": "none""#), [5.0]);
    let both = r#""success_column": "none", "failure_column": "x""#;
    assert_eq!(values("rtt,success,x", &["5,0,0", "6,1,1"], both), [5.0, FAILED]);
}

#[test]
fn only_a_ping_that_lost_everything_failed() {
    for (columns, partly, wholly) in [
        ("loss", "20", "100"),
        ("percent_packet_loss", "1", "100"),
        ("packet_loss", "0.2", "1"),
        ("sent,lost", "5,1", "5,5"),
        ("sent,lost", "200,100", "200,200"),
        ("xmt,rcv", "5,4", "5,0"),
        ("requests,errors", "50,1", "50,50"),
    ] {
        for nothing in ["", "0", "-1", "NaN"] {
            let cells = [format!("5,{partly}"), format!("{nothing},{wholly}")];
            let found = values(&format!("avg_ms,{columns}"), &cells.each_ref().map(String::as_str), "");
            assert_eq!(found, [5.0, FAILED], "{columns} {nothing}");
        }
    }
    assert_eq!(values("rtt,loss", &["5,0", ",0"], ""), [5.0]);
    assert_refused(table("rtt,loss", &["5,0", "6,1"]), "", &["line 3", "loss=1 ", "loss=100"]);
    assert_eq!(values("rtt,loss", &["6,1", "9,100.0"], r#""failure_column": "loss=100""#), [6.0, FAILED]);
    assert_eq!(values("rtt,loss", &["5,0", "6,100"], r#""value_column": "loss""#), [0.0, 100.0]);
}

#[test]
fn a_status_that_is_not_understood_is_asked_about_and_the_advice_keeps_it() {
    let served = table("rtt,status", &["5,200", "6,served", "1,refused"]);
    assert_refused(&served, "", &["line 3", "--success-column status=200,served ", "status=200 "]);
    assert_reads(&served, r#""success_column": "status=200,served""#, "a b 5, a b 6, a b inf");
    assert_reads(&served, r#""failure_column": "status=refused""#, "a b 5, a b 6, a b inf");
    for (column, cells) in [
        ("status", ["5,0", "1,1"]),
        ("status", ["5,0", "1,124"]),
        ("status", ["5,0", "1,-1"]),
        ("status", ["5,green", "1,red"]),
        ("success", ["5,1", "5,maybe"]),
        ("dns_ok", ["5,true", "1,false"]),
        ("timeout", ["5,", "1,x"]),
        ("answer", ["5,200", "1,503"]),
        ("link", ["5,up", "1,down"]),
        ("note", ["5,", "1,timed out"]),
    ] {
        let message =
            try_read(&[table(&format!("rtt,{column}"), &cells)], &options("")).unwrap_err().worded(as_flags);
        assert!(
            message.contains(&format!("--success-column {column}")) && !message.contains("none"),
            "{message}"
        );
    }
    assert_eq!(values("rtt,link", &["5,up", "1,down"], r#""ignore_column": "link""#), [5.0, 1.0]);
    let late = table("rtt,note", &["5,"; 3000]) + "a,b,1,refused\n";
    assert_refused(late, "", &["\"note\"", "refused"]);
}

#[test]
fn columns_that_only_resemble_outcomes_are_left_alone() {
    assert_eq!(values("rtt,timeout,status", &["5,3000,gold"], ""), [5.0]);
    assert_eq!(values("rtt,bytes,cache_status", &["5,500,HIT", "6,200,MISS"], ""), [5.0, 6.0]);
    assert_eq!(
        values("rtt,path,path_loss_db", &["5,/error,100", "6,/,90"], r#""value_column": "rtt""#),
        [5.0, 6.0]
    );
    let places = "user,service,rtt,state,city\na,x,1,OK,Downtown\nb,x,2,TX,Islamabad\nc,x,3,NY,Sierra Madre";
    assert_eq!(attribute(&read(places, "").0.users, "a", "state"), Some("OK"));
}

#[test]
fn zeros_far_below_the_other_latencies_are_asked_about() {
    let far = ["0", "11.2", "11.9", "14.5", "23.1", "25.7", "41.3", "88.0", "90.4"];
    assert_refused(table("rtt", &far), "", &["exactly zero", "11.2", "--zero failed"]);
    assert_eq!(values("rtt", &far, r#""zero": "failed""#)[0], FAILED);
    assert_eq!(values("rtt", &far, r#""zero": "missing""#)[0], 11.2);
    assert_eq!(values("rtt", &far, r#""zero": "value""#)[0], 0.0);
    assert_eq!(values("probe_icmp_duration_seconds", &far, "")[0], FAILED);
    for name in ["throughput", "jitter_ms"] {
        assert_eq!(values(name, &far, "")[0], 0.0, "{name}");
    }
    let rounded = ["0", "0.001", "0.002", "0.004", "0.005", "0.011", "0.03", "0.2", "0.9"];
    assert_eq!(values("rtt", &rounded, "")[0], 0.0);
    let diagonal = table("rtt", &far[1..]) + "a,a,0\n";
    assert_eq!(read(&diagonal, "").1.min, Some(0.0));
    assert_eq!(read(&diagonal, r#""zero": "failed""#).1.failed, 0);
    let matrix = ",a,b,c,d\na,0,21.5,0,33.1\nb,21.9,0,47.2,52\nc,38.4,47.9,0,61.5\nd,33,52.6,60.2,0";
    assert_refused(matrix, "", &["1 values of exactly zero", "\"a\" to \"c\""]);
    assert_eq!(read(matrix, r#""zero": "failed""#).1.failed, 1);
}

#[test]
fn each_kind_of_outcome_has_its_own_rule() {
    let (success, failure) = ("success_column", "failure_column");
    for (columns, rows, option, expected) in [
        ("success", "5,4 6,3 7,0", None, &[5.0, 6.0, FAILED][..]),
        ("success", "5,4 6,3", Some(success), &[5.0, 6.0]),
        ("up", "5,120 6,130 7,0", None, &[5.0, 6.0, 7.0]),
        ("successes", "5,4 6,0", Some(success), &[5.0, FAILED]),
        ("successes", "5,4 6,0", Some(failure), &[FAILED, 6.0]),
        ("received", "5,4 6,0 ,3 ,0", Some(success), &[5.0, 6.0, FAILED]),
        ("status", "5,200 6,0", None, &[5.0, FAILED]),
        // Among HTTP statuses, 0 with no value is a request that got no answer.
        ("error_code", "5,200 6,0 ,0 ,false", None, &[5.0, 6.0, FAILED]),
        ("error_code", "5,0 ,0 6,110", None, &[5.0, FAILED]),
        ("success,loss,error", "5,true,0,retried 6,true,100,", None, &[5.0, FAILED]),
        ("loss", "5,1% 6,100%", None, &[5.0, FAILED]),
        ("loss", "5,1%", None, &[5.0]),
        ("loss_pct", "5,1", None, &[5.0]),
        ("loss_ratio", "5,0.5 6,1", None, &[5.0, FAILED]),
        ("loss", "5,20 ,40", None, &[5.0, FAILED]),
        ("loss", "5,0.2 ,0.4", None, &[5.0, FAILED]),
        ("lost", "5,100 ,3", None, &[5.0, FAILED]),
        ("sent,lost", "5,2,1 6,1,1", None, &[5.0, FAILED]),
    ] {
        let option = option.map(|option| format!(r#", "{option}": "{columns}""#)).unwrap_or_default();
        let (fields, cells) = (format!(r#""value_column": "rtt"{option}"#), Vec::from_iter(rows.split(' ')));
        assert_eq!(values(&format!("rtt,{columns}"), &cells, &fields), expected, "{columns} {rows}");
    }
}

#[test]
fn an_unclear_cell_of_an_outcome_is_refused_with_its_line() {
    for (column, cells) in [
        ("status", &["5,ok", "6,served", "7,cached"][..]),
        ("message", &["5,timeout", "6,served", "7,cached"]),
        ("state", &["5,ok", "6,booting", "7,ok"]),
        ("loss", &[",0.4", "6,1"]),
    ] {
        assert_refused(table(&format!("rtt,{column}"), cells), "", &["line 3"]);
    }
}

#[test]
fn an_unused_column_is_asked_about_if_it_may_be_the_only_status() {
    let is_asked = |name, cells: &str, varies| {
        crate::outcome::check_unused(name, &cells.split(' ').collect(), varies).is_err()
    };
    let flags = ["true false", "true other", "false other"];
    assert_eq!(flags.map(|cells| is_asked("dns_ok", cells, false)), [true, false, false]);
    assert!(is_asked("dns_ok", "true", true));
    assert_eq!(["refused a", "refused a b"].map(|cells| is_asked("note", cells, true)), [true, false]);
    assert_refused(table("rtt,loss,note", &["5,0,", "1,0,refused"]), "", &["\"note\""]);
    assert_eq!(values("rtt,status,note", &["5,200,", "1,200,refused"], ""), [5.0, 1.0]);
}

#[test]
fn a_name_gives_the_kind_of_outcome() {
    use crate::names::OutcomeKind::{self, *};
    let kinds = ["code", "http_code", "exit_status", "job_exit_code", "connect_errno"].map(OutcomeKind::of);
    assert_eq!(kinds, [Possible, Status, ExitCode, ExitCode, ExitCode].map(Some));
}
