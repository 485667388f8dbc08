//! Different measures are never pooled.

use super::*;
use crate::Conventions;

#[test]
fn a_table_with_a_row_for_each_metric_gives_one() {
    for (column, first, second, name) in [
        ("metric", "latency_ms", "jitter_ms", "latency_ms"),
        ("stat", "p50", "p99", "p50"),
        ("_field", "rtt", "ttl", "rtt"),
        ("quantile", "0.5", "0.99", "quantile_0.5"),
        ("module", "icmp", "http_2xx", "icmp"),
        ("type", "tcp_connect", "http_total", "tcp_connect"),
        ("name", "rtt", "ttl", "rtt"),
        ("kind", "latency", "throughput", "latency"),
    ] {
        let rows = table(
            &format!("{column},value"),
            &[&format!("{first},1"), &format!("{second},9"), &format!("{first},2")],
        );
        assert_refused(&rows, "", &[column, second, &format!("--value-column {first}")]);
        let (data, _) = read(&rows, &format!(r#""value_column": "{first}""#));
        assert_eq!((show(&data), &*data.names.value), ("a b 1, a b 2".into(), name));
        assert_reads(&rows, &format!(r#""where": "{column}={second}""#), "a b 9");
    }
    let rows = table("stat,rtt_ms", &["p50,1", "p99,9"]);
    assert_eq!(read(&rows, r#""value_column": "p99""#).0.names.value, "p99_rtt_ms");
    assert_refused(&rows, r#""value_column": "rtt_ms""#, &["mixes"]);
    assert_refused(&rows, r#""value_column": "p75""#, &["\"p50\", \"p99\""]);
    assert_reads(&rows, r#""ignore_column": "stat""#, "a b 1, a b 9");
}

#[test]
fn metrics_are_told_apart_wherever_they_lie_in_the_file() {
    let sorted = table("metric,value,unit", &["latency,1,ms"; 50_000]) + "a,b,throughput,8,Mbps\n";
    assert_refused(&sorted, "", &["latency", "throughput"]);
    let (data, _) = read(&sorted, r#""value_column": "throughput""#);
    assert_eq!((show(&data), data.unit.as_deref()), ("a b 8".into(), Some("Mbps")));
    assert_refused("user,service,kind,value\na,x,latency,1\nb,y,throughput,9", "", &["mixes"]);
    assert_reads("user,service,module,rtt\na,x,icmp,1\na,y,tcp,9", "", "a x 1, a y 9");
}

#[test]
fn outcomes_in_rows_of_their_own_are_joined() {
    let rows =
        table("slice,metric,value", &["1,rtt,5", "2,rtt,1", "1,success,1", "2,success,0", "3,success,0"]);
    assert_reads(rows, "", "a b 5 @1, a b inf @2, a b inf @3");
    let rows = table("metric,value", &["rtt,5", "broke,0", "rtt,1", "broke,1"]);
    assert_reads(rows, r#""failure_column": "broke""#, "a b 5, a b inf");
}

#[test]
fn a_time_is_the_value_before_a_loss_and_an_average_before_its_spread() {
    let name = |header: &str| read(table(header, &["5,2,3,4"]), "").0.names.value;
    assert_eq!(name("packet_loss,min_ms,avg_ms,max_ms"), "avg_ms");
    assert_eq!(name("rtt_min,rtt_mean,rtt_max,rtt_stddev"), "rtt_mean");
    assert_refused(table("time_total,speed_download", &["0.1,2"]), "", &["time_total", "speed_download"]);
    assert_refused(table("hop,rtt", &["1,1", "2,9"]), r#""value_column": "rtt""#, &["hops of a path"]);
    assert_eq!(values("rta,pl", &["6.5ms,0%"], ""), [6.5]);
    assert_refused(table("jitter,reply_ms", &["1,2"]), "", &["jitter", "reply_ms"]);
    assert_reads("user,service,p50_ms,99%\na,b,1,2", "", "a b 1");
    assert_reads(
        "who,what,latency,99%\na,b,1,2",
        r#""user_column": "who", "service_column": "what""#,
        "a b 1",
    );
}

#[test]
fn later_data_is_of_the_same_metric() {
    let first = read(table("latency_ms", &["1"]), "").0;
    let later = |header: &str, cells: &str, fields: &str| {
        let like = ReadOptions { like: Some(Conventions::from(&first)), ..options(fields) };
        try_read(&[table(header, &[cells])], &like).map(|(data, _)| show(&data))
    };
    for name in ["rtt_ms", "value", "avg_ms", "response_time"] {
        assert_eq!(later(name, "2", "").unwrap(), "a b 2", "{name}");
    }
    for name in ["jitter_ms", "loss", "p99_latency_ms", "dns_ms", "cpu"] {
        assert_says(later(name, "2", ""), &[name, "same kind"]);
    }
    assert_says(later("mbps", "2", r#""value_column": "mbps""#), &["same kind"]);
    assert_says(later("latency_ms,think_ms", "2,3", r#""value_column": "think_ms""#), &["same kind"]);
    assert_says(later("metric,value", "jitter,2", ""), &["same kind"]);
    assert_eq!(later("latency", "0.2", r#""unit": "s""#).unwrap(), "a b 200");
}

#[test]
fn a_step_like_a_change_of_unit_gets_a_notice() {
    let log = |later: f32| {
        let row = |slice: u32, service: u32| {
            format!("a,{service},{slice},{}\n", (10 + service) as f32 * if slice < 3 { 1.0 } else { later })
        };
        format!(
            "user,service,slice,rtt\n{}",
            (0..5).flat_map(|slice| (0..3).map(move |service| row(slice, service))).collect::<String>()
        )
    };
    let said = notices(&[&log(0.001)], "");
    assert!(said.contains("about 1000 times smaller") && said.contains(" at 3"), "{said}");
    assert_eq!(notices(&[&log(20.0)], ""), "");
}
