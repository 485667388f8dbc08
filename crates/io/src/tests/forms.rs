//! Files as people save them.

use super::*;
use crate::limits;

const CLEAN: &str = "user,service,latency\nZoë,api,12.5\n007,api,1234.5\n7,db,0\n";
const ROWS: &str = "Zoë api 12.5, 007 api 1234.5, 7 db 0";

#[test]
fn every_ordinary_form_gives_the_same_rows() {
    let forms = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n   \n,,\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234"),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1\u{a0}234"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("1234.5", "1.2345E+03").replace("12.5", "１２．５"),
        CLEAN.replace('ë', "e\u{308}"),
        CLEAN.trim_end().to_owned(),
        format!("\"{}\"", CLEAN.trim_end().replace(',', "\", \"").replace('\n', "\"\r\n\"")),
        format!("Probe report, March\n\n{CLEAN}Total,,1247\n"),
        format!("Report,,\nRows,3,\nDetails,,Values\n{CLEAN}"),
        format!("sep=;\n# Exported: today\n{}", CLEAN.replace(',', ";")),
        format!("```csv\n{CLEAN}```\n"),
        format!("# {CLEAN}# the end\n"),
        CLEAN.replace("007", "user,service,latency\n007"),
        CLEAN.replace("user,service,latency\n", ""),
        CLEAN.replace("user,service,latency", "Client ID,ENDPOINT,responseTime"),
        ",rtt,dst,src\n0,12.5,api,Zoë\n1,1234.5,api,007\n2,0,db,7".into(),
    ];
    for form in forms {
        assert_reads(form, "", ROWS);
    }
    let marked = format!("\u{feff}{CLEAN}");
    assert_reads(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "", ROWS);
    assert_reads(marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "", ROWS);
    assert_reads(encoding_rs::WINDOWS_1252.encode(CLEAN).0, "", ROWS);
    assert_reads([gzip(&CLEAN.as_bytes()[..30]), gzip(&CLEAN.as_bytes()[30..])].concat(), "", ROWS);
}

#[test]
fn quotes_keep_separators_and_line_breaks_and_must_close() {
    assert_reads(
        "user,service,rtt\n\"a,\"\"b\"\"\",\"c\nd\",1\n5\" disk,\"x\" y,2",
        "",
        "a,\"b\" c\nd 1, 5\" disk \"x\" y 2",
    );
    assert_refused("user,service,rtt\n\"a\nb\",c,1\na,b,x", "", &["line 4", "\"x\""]);
    assert_refused("user,service,rtt\na,b,1\n\"a,b,1\nc,d,2\n", "", &["line 3", "quote"]);
    assert_refused("user,service,rtt\n\"a,b,1\nc,\"d\",2\n", "", &["line 2", "quote"]);
}

#[test]
fn a_number_that_could_be_read_two_ways_is_settled_by_its_column_or_asked_about() {
    assert_reads("user;service;rtt\na;b;1,234\na;c;0,5", "", "a b 1.234, a c 0.5");
    assert_reads("user;service;rtt\na;b;1.234\na;c;0,5", "", "a b 1234, a c 0.5");
    assert_reads("user;service;rtt\na;b;1,234\na;c;2,500", "", "a b 1.234, a c 2.5");
    assert_reads("user,service,rtt\na,b,\"1,234\"\na,c,987", "", "a b 1234, a c 987");
    assert_reads("user,service,rtt\na,b,1.234\na,c,987", "", "a b 1.234, a c 987");
    assert_refused("user;service;rtt\na;b;1.234\na;c;987", "", &["line 2", "1.234", "--decimal"]);
    assert_refused(
        "user\tservice\ttp\na\tb\t1.234\na\tc\t987\na\td\t45\na\te\t300",
        "",
        &["line 2", "--decimal"],
    );
    assert_refused("user\tservice\trtt\na\tb\t1,234", "", &["line 2", "--decimal"]);
    assert_reads("user;service;rtt\na;b;1.234\na;c;987", r#""decimal": "comma""#, "a b 1234, a c 987");
    assert_refused("user;service;rtt\na;b;0.5\na;c;0,5", "", &["line 3", "decimal mark"]);
    assert_refused("user,service,rtt\na,b,12,5\na,c,13,5", "", &["line 2", "4 fields"]);
    let late = format!("user\tservice\trtt\n{}a\tb\t0,5\n", "a\tb\t1,234\n".repeat(80_000));
    assert_eq!(read(late, "").1.max, Some(1.234));
}

#[test]
fn columns_are_found_by_name_or_asked_about() {
    let columns =
        read("probe_id,probe_region,url,target,start_time,time_ms\n1,eu,u,t,1700000000,5", "").0.names;
    assert_eq!((&*columns.user, &*columns.service, &*columns.value), ("probe_id", "target", "time_ms"));
    assert_eq!(columns.time.as_deref(), Some("start_time"));
    assert_reads("user,service,score\na,b,3", "", "a b 3");
    assert_reads("user,service,time\na,b,3.5", r#""value_column": "TIME""#, "a b 3.5");
    assert_reads("x,1,a,b,9\n", r#""user_column": "3", "service_column": "4", "value_column": "5""#, "a b 9");
    assert_refused("client,source,target,rtt\na,b,c,1", "", &["\"client\", \"source\"", "--user-column"]);
    assert_refused(
        "user,service,latency,throughput\na,b,1,2",
        "",
        &["latency", "throughput", "--value-column"],
    );
    assert_refused("a,b,c\n0,1,0.5\n0,2,0.7", "", &["--user-column"]);
    assert_refused("a,b,c\n0,1,0.5\n1,2,0.7", "", &["--user-column"]);
    assert_refused(CLEAN, r#""value_column": "rtt""#, &["no column \"rtt\"", "latency"]);
    assert_refused("user,service,latency\na,b,fast", "", &["line 2", "\"fast\"", "--value-column"]);
}

#[test]
fn what_is_no_table_of_measurements_gets_its_cause() {
    assert_refused("", "", &["is empty"]);
    assert_refused("user,service,latency\n", "", &["no usable row"]);
    assert_refused("user,service,latency\na,b,NA\n", "", &["no usable row", "missing value: 1"]);
    assert_refused(b"PK\x03\x04rest", "", &["Excel", "CSV"]);
    assert_refused([0, 1, 2, 3].repeat(50), "", &["not text"]);
    assert_refused(&gzip(CLEAN.as_bytes())[..30], "", &["cut short"]);
    assert_says(
        read_dataset(&["no-such.csv".into()], &options(""), &Run::default()),
        &["no-such.csv", "check the path"],
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let header = "user,service,latency\n";
    assert_refused(
        format!("{header}{},b,1", "x".repeat(limits::ID_BYTES + 1)),
        "",
        &["line 2", "limit of 4096"],
    );
    assert_refused(
        format!("{header}a,b,1\n{}", "x".repeat(limits::LINE_BYTES + (2 << 20))),
        "",
        &["line 3", "16 MiB"],
    );
    assert_refused(format!("user,service,{}", "x,".repeat(limits::COLUMNS)), "", &["limit of 1000"]);
    assert_refused(format!("{}\n1,2\n", "1,".repeat(5000)), "", &["limit of 1000"]);
    let blank = gzip(format!("{}\n", " ".repeat(1023)).repeat(4096).as_bytes());
    assert_refused([gzip(CLEAN.as_bytes()), blank.repeat(20)].concat(), "", &["unpacks to more"]);
}
