//! Simulated measurements in the forms that tools write.

use proptest::prelude::*;

use super::*;

const ME: &str = r#""user_id": "me""#;
const NINE: &str = "@2024-05-01T09:00:00Z";

const K6: &str = "metric_name,timestamp,metric_value,error,error_code,expected_response,name,scenario,service,status,url,extra_tags
vus,1714554000,1,,,,,,,,,
http_req_duration,1714554000,12.5,,,true,/item,default,,200,/item?1,site=oslo&tier=a
http_req_waiting,1714554000,11,,,true,/item,default,,200,/item?1,site=oslo&tier=a
http_req_failed,1714554000,0,,,true,/item,default,,200,/item?1,site=oslo&tier=a
http_req_duration,1714554000,0,refused,1212,false,/cart,default,,0,/cart,site=oslo
http_req_duration,1714554000,3,,1404,true,/gone,default,,404,/gone,site=oslo
";
const K6_JSON: &str = r#"{"type":"Metric","data":{"name":"http_req_duration","type":"trend"},"metric":"http_req_duration"}
{"metric":"http_req_duration","type":"Point","data":{"time":"2024-05-01T09:00:00Z","value":12.5,"tags":{"expected_response":"true","name":"/item","site":"oslo"}}}
{"metric":"vus","type":"Point","data":{"time":"2024-05-01T09:00:00Z","value":1,"tags":null}}
{"metric":"http_req_duration","type":"Point","data":{"time":"2024-05-01T09:00:00Z","value":0,"tags":{"error_code":"1212","name":"/cart","site":"oslo"}}}
"#;
const LOCUST: &str = "Type,Name,Request Count,Failure Count,Median Response Time,Requests/s,50%,99%
GET,/,40,0,12,4.0,12,30
POST,/,40,3,25,4.0,25,70
GET,/cart,9,9,1,1.0,1,2
GET,/idle,0,0,0,0.0,N/A,N/A
,Aggregated,89,12,14,9.0,14,66
";
const MTR: &str = "Mtr_Version,Start_Time,Status,Host,Hop,Ip,Loss%,Snt, ,Last,Avg,Best,Wrst,StDev,
MTR.0.95,1714554000,OK,x,1,10.0.0.1,0.00,5,0,1,1,1,1,0
MTR.0.95,1714554000,OK,x,2,???,100.00,5,5,0,0,0,0,0
MTR.0.95,1714554000,OK,x,3,192.0.2.7,20.00,5,1,9,8.5,8,9,0.4
Mtr_Version,Start_Time,Status,Host,Hop,Ip,Loss%,Snt, ,Last,Avg,Best,Wrst,StDev,
MTR.0.95,1714554000,OK,x,1,10.0.0.1,0.00,5,0,1,1,1,1,0
MTR.0.95,1714554000,OK,x,2,???,100.00,5,5,0,0,0,0,0
MTR.0.95,1714554000,OK,192.0.2.9,1,10.0.0.1,0.00,5,0,1,1,1,1,0
";
const MTR_JSON: &str = r#"{"report": {
  "mtr": {"src": "a", "dst": "x"},
  "hubs": [{"count": 1, "host": "gw", "Loss%": 0.0, "Avg": 1}, {"count": 2, "host": "x", "Loss%": 0.0, "Avg": 8.5}]
}}"#;
const FPING: &str = "[1714554000.1] x  : [0], 64 bytes, 4.5 ms (4.5 avg, 0% loss)
[1714554000.2] x  : duplicate for [0], 64 bytes, 9 ms
ICMP Host Unreachable from 10.0.0.1 for ICMP Echo sent to yy
[1714554000.3] yy : [0], timed out (NaN avg, 100% loss)

x  : xmt/rcv/%loss = 1/1/0%, min/avg/max = 4.5/4.5/4.5
yy : xmt/rcv/%loss = 1/0/100%
";
const NGINX: &str = r#"{"hostname":"lb","status":"200","request_time":"0.5","upstream_addr":"x:80, y:80 : z:80","upstream_status":"502, 504 : 200","upstream_response_time":"0.001, 0.3 : 0.125"}
{"hostname":"lb","status":"200","request_time":"0","upstream_addr":"-","upstream_status":"-","upstream_response_time":"-"}
{"hostname":"lb","status":"499","request_time":"0.25","upstream_addr":"x:80","upstream_status":"-","upstream_response_time":"0.25"}
"#;
const INFLUX: &str = "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string
#default,_result,,,,,,,x
,result,table,_start,_time,_value,_field,host,url
,,0,2024-01-01T00:00:00Z,2024-05-01T09:00:00Z,4.5,average_response_ms,a,
,,1,2024-01-01T00:00:00Z,2024-05-01T09:00:00Z,20,percent_packet_loss,a,

#datatype,string,long,dateTime:RFC3339,double,string,string,string,string
#default,_result,,,,,,,
,result,table,_time,_value,_field,host,rack,url
,,2,2024-05-01T09:00:00Z,100,percent_packet_loss,b,r1,x
";
const VICTORIA_METRICS: &str = r#"{"metric":{"__name__":"probe_duration_seconds","probe":"a","instance":"x"},"values":[0.25,0.001,null],"timestamps":[1714554000000,1714554001000,1714554002000]}
{"metric":{"__name__":"probe_success","probe":"a","instance":"x"},"values":[1,0,NaN],"timestamps":[1714554000000,1714554001000,1714554002000]}
"#;
const GRAFANA: &str = r#""Time","{instance=""x, y"", probe=""a""}","{instance=""z"", probe=""a"", zone=""eu""}"
2024-05-01 09:00:00,12 ms,1.5 s
2024-05-01 09:00:00,14 ms,
"#;

fn iperf3(start: &str, rest: &str) -> String {
    format!(
        r#"{{"start": {{"connected": [{{"local_host": "a", "remote_host": "192.0.2.7"}}], "system_info": "Linux",
        "timestamp": {{"timesecs": 1714554000}}, {start}}}, "intervals": [{{"sum": {{"bits_per_second": 1}}}}], {rest}}}"#
    )
}

fn atlas(results: &[&str]) -> String {
    let result = |own: &&str| {
        format!(
            r#"{{"fw": 5080, "prb_id": 7, "msm_id": 1, "timestamp": 1714554000, "from": "192.0.2.1", {own}}}"#
        )
    };
    format!("[{}]", results.iter().map(result).collect::<Vec<_>>().join(","))
}

/// The rows without their time, which is [`NINE`]; the values' name; and their unit.
#[track_caller]
fn assert_gives(content: &str, fields: &str, rows: &str, name: &str, unit: &str) {
    let (data, _) = read(content, fields);
    let found = show(&data).replace(&format!(" {NINE}"), "");
    assert_eq!((&*found, &*data.names.value, data.unit.as_deref().unwrap_or("")), (rows, name, unit));
}

#[test]
fn k6_gives_one_metric_and_the_script_s_verdict() {
    let by_site = r#""user_column": "site""#;
    assert_gives(K6, ME, "me /item 12.5, me /cart inf, me /gone 3", "http_req_duration", "ms");
    assert_gives(
        K6,
        &format!(r#"{by_site}, "value_column": "http_req_waiting""#),
        "oslo /item 11",
        "http_req_waiting",
        "ms",
    );
    assert_gives(K6_JSON, by_site, "oslo /item 12.5, oslo /cart inf", "http_req_duration", "ms");
    assert_refused(K6, "", &["--user-id"]);
}

#[test]
fn locust_gives_a_row_for_each_name() {
    assert_gives(LOCUST, ME, "me GET / 12, me POST / 25, me /cart inf", "Median Response Time", "ms");
    assert_gives(
        LOCUST,
        &format!(r#"{ME}, "value_column": "99%""#),
        "me GET / 30, me POST / 70, me /cart inf",
        "p99 Response Time",
        "ms",
    );
    assert!(notices(&[LOCUST], ME).contains("in 1 rows some requests failed"));
    assert!(read(LOCUST, ME).1.service_attributes.iter().all(|name| name == "Type"));
    let history =
        "Timestamp,User Count,Type,Name,Requests/s,Failures/s,50%\n1714554000,1,,Aggregated,2,0,9\n";
    assert_refused(history, ME, &["--csv-full-history"]);
    let history = format!("{history}1714554000,1,GET,/,0,0,0\n1714554000,1,GET,/,2,0,9");
    assert_gives(&history, ME, "me / 9", "p50 Response Time", "ms");
}

#[test]
fn mtr_gives_the_last_hop() {
    assert_gives(MTR, ME, "me x 8.5, me x inf, me 192.0.2.9 inf", "rtt_avg", "ms");
    let mirrored =
        MTR.lines().map(|line| line.trim_end_matches(',').rsplit(',').collect::<Vec<_>>().join(",") + "\n");
    assert_gives(&mirrored.collect::<String>(), ME, "me x 8.5, me x inf, me 192.0.2.9 inf", "rtt_avg", "ms");
    assert_gives(&MTR_JSON.repeat(2), "", "a x 8.5, a x 8.5", "rtt_avg", "ms");
    let dated = MTR_JSON.replace(r#"{"report""#, r#"{"site": "b", "slice": 4, "report""#);
    assert_reads(dated, r#""user_column": "site""#, "b x 8.5 @4");
    assert_refused("HOST: a  Loss%  Snt  Avg\n 1.|-- gw  0.0%  2  0.1\n", ME, &["--csv"]);
}

#[test]
fn iperf3_gives_the_rate_that_arrived() {
    let client = |reverse| {
        format!(
            r#""connecting_to": {{"host": "x"}}, "test_start": {{"protocol": "TCP", "reverse": {reverse}}}"#
        )
    };
    let end = r#""end": {"sum_sent": {"bits_per_second": 9e6}, "sum_received": {"bits_per_second": 8e6}}"#;
    let upload = iperf3(&client(0), end);
    let broken = upload.clone() + &iperf3(&client(0), r#""end": {}, "error": "the server has terminated""#);
    assert_gives(&broken, "", "a x 8000000, a x inf", "throughput", "bps");
    assert_gives(
        &iperf3(r#""accepted_connection": {}"#, end),
        "",
        "192.0.2.7 a 8000000",
        "throughput",
        "bps",
    );
    assert_refused(upload.clone() + &iperf3(&client(1), end), "", &["--where direction=upload"]);
    let refused =
        r#"{"start": {"connected": [], "system_info": "Linux"}, "end": {}, "error": "unable to connect"}"#;
    assert!(notices(&[refused, &upload], "").contains("1 tests failed"));
}

#[test]
fn fping_gives_each_ping_once() {
    let gives = |text: &str, rows| assert_gives(text, ME, rows, "rtt", "ms");
    gives(FPING, "me x 4.5, me yy inf");
    gives("x  : 4.5 - 5\n::1 : - 2 3", "me x 4.5, me x inf, me x 5, me ::1 inf, me ::1 2, me ::1 3");
    gives("x is alive (4.5 ms)\nyy is unreachable", "me x 4.5, me yy inf");
    gives("gone: Name or service not known\rx : 4.5\r", "me gone inf, me x 4.5");
    let summary = |average| format!("x : xmt/rcv/%loss = 5/4/20%, min/avg/max = 1/{average}/9\n");
    gives(&format!("[09:00:00]\n{}[09:01:00]\n{}{}", summary(2), summary(4), summary(3)), "me x 2, me x 4");
    let json = r#"{"resp": {"host": "x", "seq": 0, "rtt": 4.5}}
        {"timeout": {"host": "x", "seq": 1}}
        {"summary": {"host": "x", "xmt": 2, "rcv": 1, "loss": 50, "rttAvg": 4.5}}
        {"vSum": {"host": "y", "values": [null, 2]}}
        {"stats": {"targets": 2}}"#;
    gives(json, "me x 4.5, me x inf, me y inf, me y 2");
    let sourced = json.replace("}}", r#"}, "source": "a", "time": 1714554000}"#);
    assert_gives(
        &sourced.replace("source", "host"),
        r#""user_column": "host""#,
        "a x 4.5, a x inf, a y inf, a y 2",
        "rtt",
        "ms",
    );
    assert_gives(&sourced, "", "a x 4.5, a x inf, a y inf, a y 2", "rtt", "ms");
    assert_refused("x : 4.5\nx is alive", ME, &["line 2"]);
}

#[test]
fn nginx_gives_each_attempt() {
    assert_gives(NGINX, "", "lb x:80 inf, lb y:80 inf, lb z:80 0.125", "upstream_response_time", "s");
    assert_gives(
        NGINX,
        r#""value_column": "request_time", "success_column": "status""#,
        "lb z:80 0.5, lb x:80 inf",
        "request_time",
        "s",
    );
    assert_refused(NGINX.replace("502, ", ""), "", &["line 1", "2 attempts"]);
}

#[test]
fn influx_s_blocks_and_fields_are_joined() {
    assert_gives(INFLUX, "", "a x 4.5, b x inf", "average_response_ms", "ms");
    assert_refused(
        format!("{INFLUX}\n#datatype,string,string\n,error,reference\n,out of memory,"),
        "",
        &["out of memory"],
    );
    let grouped = "name,tags,time,average_response_ms\nping,\"host=a,url=x\",1714554000000000000,4.5";
    assert_gives(grouped, "", "a x 4.5", "average_response_ms", "ms");
}

#[test]
fn victoria_metrics_export_is_read_as_prometheus_series() {
    assert_gives(VICTORIA_METRICS, "", "a x 0.25, a x inf", "probe_duration_seconds", "s");
    let two = VICTORIA_METRICS.replace(r#""probe":"a""#, r#""module":"icmp""#)
        + &VICTORIA_METRICS.replace(r#""probe":"a""#, r#""module":"http""#).replace("0.25", "0.5");
    assert_gives(
        &two,
        &format!(r#"{ME}, "where": "module=http""#),
        "me x 0.5, me x inf",
        "probe_duration_seconds",
        "s",
    );
    assert_refused(VICTORIA_METRICS.replacen("0.25,", "", 1), "", &["line 1", "one time for each value"]);
}

#[test]
fn atlas_gives_each_type_s_round_trip() {
    let ping = r#""type": "ping", "dst_name": "x", "avg": 4.5, "min": 4, "result": [{"rtt": 4}, {"x": "*"}]"#;
    let dns = r#""type": "dns", "dst_addr": "x", "result": {"rt": 4.5}"#;
    for (name, results) in [
        ("ping", [ping, r#""type": "ping", "dst_name": "x", "avg": -1, "rcvd": 0"#]),
        ("dns", [dns, r#""type": "dns", "resultset": [{"dst_addr": "x", "error": {"timeout": 5000}}]"#]),
        (
            "http",
            [
                r#""type": "http", "uri": "x", "result": [{"rt": 4.5, "res": 200}]"#,
                r#""type": "http", "uri": "x", "result": [{"rt": 1, "res": 503}]"#,
            ],
        ),
        (
            "sslcert",
            [
                r#""type": "sslcert", "dst_name": "x", "rt": 4.5"#,
                r#""type": "sslcert", "dst_name": "x", "err": "timeout""#,
            ],
        ),
        (
            "traceroute",
            [
                r#""type": "traceroute", "dst_addr": "x", "result": [{"result": [{"from": "r", "rtt": 1}]}, {"result": [{"from": "x", "rtt": 4}, {"x": "*"}, {"from": "x", "rtt": 5}]}]"#,
                r#""type": "traceroute", "dst_addr": "x", "result": [{"result": [{"from": "r", "rtt": 1}]}]"#,
            ],
        ),
    ] {
        assert_gives(&atlas(&results), "", "7 x 4.5, 7 x inf", &format!("{name}_rtt"), "ms");
    }
    assert_gives(&atlas(&[ping]), r#""value_column": "min""#, "7 x 4", "ping_min", "ms");
    assert_refused(atlas(&[ping, dns]), "", &["--value-column ping"]);
}

#[test]
fn grafana_s_columns_are_series() {
    assert_gives(GRAFANA, r#""value_column": "rtt""#, "a x, y 12, a z 1500, a x, y 14", "rtt", "ms");
    let time = "2024-05-01 09:00:00";
    assert_gives(&format!("Time,a → x,a → y\n{time},1,2"), "", "a x 1, a y 2", "value", "");
    assert_gives(&format!("Time,x,y\n{time},1,2"), ME, "me x 1, me y 2", "value", "");
    let named = format!("Time\trtt_ms {{src: a, dst: x}}\tup {{src: a, dst: x}}\n{time}\t1\t1\n{time}\t2\t0");
    assert_gives(&named, "", "a x 1, a x inf", "rtt_ms", "ms");
    let unchecked = GRAFANA.replace("{inst", "probe_duration_seconds{inst");
    assert!(notices(&[&unchecked], "").contains("no probe_success"));
    assert_refused(named.replace("rtt_ms", "rtt_sum"), "", &["counter"]);
}

#[test]
fn json_is_a_matrix_only_as_an_object_of_objects() {
    let nested = r#"{"a": {"x": 1, "y": null}, "7": {"y": 2, "z": 3}}"#;
    assert_reads(nested, "", "a x 1, 7 y 2, 7 z 3");
    assert_reads(nested.replace(", ", ",\n"), "", "a x 1, 7 y 2, 7 z 3");
    let records = r#"[{"name": "a", "v": 1, "w": 2, "x": 3, "y": 4}]"#;
    assert_refused(records, "", &["--layout matrix"]);
    assert_reads(records, r#""layout": "matrix""#, "a v 1, a w 2, a x 3, a y 4");
    assert_refused(r#"{"a": {"min": 1, "avg": 2}, "b": {"min": 1, "avg": 2}}"#, "", &["user"]);
    let record = r#"[{"user": "a", "service": "x", "rtt": 1}]"#;
    assert_refused(
        format!(r#"{{"answered": {record}, "unanswered": {record}}}"#),
        "",
        &["\"unanswered\"", "one list"],
    );
}

proptest! {
    #![proptest_config(properties::seeded())]

    #[test]
    fn a_damaged_file_of_any_tool_gives_sound_rows_or_one_line(
        tool in 0..12_usize,
        place in any::<prop::sample::Index>(),
        removed in 0..30_usize,
        added in prop::sample::select(&["", ",", "\n", "\"", "-1", "{", "]", " : ", "é", "1e99"][..]),
    ) {
        let (atlas, iperf3) = (atlas(&[r#""avg": 4.5, "dst_name": "x""#]), iperf3(r#""test_start": {}"#, r#""end": {}"#));
        let text = [K6, K6_JSON, LOCUST, MTR, MTR_JSON, FPING, NGINX, INFLUX, VICTORIA_METRICS, GRAFANA, &atlas, &iperf3][tool];
        let start = place.index(text.len());
        let damaged = [&text[..start], added, &text[text.len().min(start + removed)..]].concat();
        match try_read(&[damaged], &options(ME)) {
            Ok((data, _)) => prop_assert!(data.rows.iter().all(|row| row.value >= 0.0)),
            Err(error) => prop_assert!(!error.to_string().contains('\n')),
        }
    }
}
