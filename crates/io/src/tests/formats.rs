//! Matrices, JSON, Parquet, Arrow, WS-DREAM's files, and what we write.

use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, BooleanArray, DictionaryArray, DurationMicrosecondArray, Float64Array, Int64Array, RecordBatch,
    TimestampNanosecondArray,
};

use super::*;
use crate::{ArrowTable, Field, TableWriter, Texts, read_metrics_from_arrow};

#[test]
fn matrices_read_with_or_without_labels() {
    let labelled = "a x 1.5, a y 0, b y 3";
    assert_reads(",x,y\na,1.5,0\nb,,3", "", labelled);
    assert_reads("Title;;\n;x;y;\na;1,5;0;\nb;-1;3;", "", labelled);
    assert_reads("user,x,y\na,1.5,0\nb,NA,3", "", labelled);
    assert_reads("\"x\" \"y\"\n\"a\" 1.5 0\n\"b\" NA 3", "", labelled);
    assert_reads("user,x,y,Total\na,1.5,0,1.5\nb,,3,3\nTotal,1.5,3,4.5", "", labelled);
    let (data, report) = read("w,x,y,z,zone,client\n1,2,,,eu,a\n,3,4,,us,b", "");
    assert_eq!((show(&data), report.services), ("a w 1, a x 2, b x 3, b y 4".into(), 4));
    assert_eq!(attribute(&data.users, "b", "zone"), Some("us"));
    assert_reads("service,a,b\nx,1.5,\ny,0,3", "", labelled);
    assert_reads(",0,1\n0,0,2\n1,3,0", "", "0 1 2, 1 0 3");
    assert_reads("from,a,b\nb,4,0\na,0,5", "", "b a 4, a b 5");
    assert_reads("0 1 2\n1 0 0\n2 3 0", "", "0 1 1, 0 2 2, 1 0 1, 1 2 0, 2 0 2, 2 1 3");
    assert_reads("x,y,z\n0.5,,2\n,,\n1.5,,", "", "0 x 0.5, 0 z 2, 2 x 1.5");
    assert_reads("a,1.5,,,\nb,,,,2.5", "", "a 0 1.5, b 3 2.5");
    assert_reads("0 1 0.5\n0 2 0.7\n1 1 0.9", "", "0 1 0.5, 0 2 0.7, 1 1 0.9");
    assert_refused(",30,12\n30,,25\n12,25,", "", &["labels or values"]);
    assert_reads("NA,30,12\n30,,25\n12,25,", "", "0 1 30, 0 2 12, 1 0 30, 1 2 25, 2 0 12, 2 1 25");
    assert_refused("1 2 3\n4 5 6", "", &["--layout"]);
    assert_reads("1 2 3\n4 5 6", r#""layout": "long""#, "1 2 3, 4 5 6");
    assert_refused(",x,y\na,1,2\nb,1\nc,1,2", "", &["line 3", "2 fields"]);
    let (data, _) = read(",x,y\na,1,2", r#""value_column": "rtt_ms""#);
    assert_eq!((&*data.names.value, data.unit.as_deref()), ("rtt_ms", Some("ms")));
}

#[test]
fn json_reads_by_line_or_as_a_document() {
    let records = [
        r#"{"user": 7, "service": "é", "rtt": 1.5}"#,
        r#"{"rtt": "2", "service": "\u00e9", "user": "007", "x": [1]}"#,
    ];
    let rows = "7 é 1.5, 007 é 2";
    assert_reads(records.join("\r\n\r\n"), "", rows);
    assert_reads(format!("[{}]", records.join(",")), "", rows);
    assert_reads(format!("```json\n[{}]\n```\n", records.join(",")), "", rows);
    assert_reads(format!("// exported\n{}", records.join("\n")), "", rows);
    assert_reads(format!("{{\"measurements\": [\n{}]}}", records.join(",\n")), "", rows);
    assert_reads(records.join("\n").replace(',', ",\n"), "", rows);
    assert_reads(
        r#"{"user": "NaN", "service": "b", "rtt": NaN}"#.to_owned() + "\n" + &records.join("\n"),
        "",
        rows,
    );
    let (data, _) =
        read(r#"{"client": {"id": "a", "city": "Oslo"}, "target": "b", "rtt": 1, "ok": false}"#, "");
    assert_eq!((show(&data), attribute(&data.users, "a", "client.city")), ("a b inf".into(), Some("Oslo")));
    assert_refused(format!("{}\n{{\"user\": 1,", records[0]), "", &["line 2", "JSON"]);
    let late = format!("{}\n", records[0]).repeat(20_000)
        + r#"{"user": 1, "service": 2, "rtt": 3, "error": "lost"}"#;
    assert_refused(late, "", &["line 20001", "\"error\""]);
}

#[test]
fn arrow_columns_mean_what_their_text_would() {
    let columns: [(&str, ArrayRef); 6] = [
        ("user", Arc::new(Int64Array::from(vec![Some(7), Some(7), None]))),
        ("service", Arc::new(Float64Array::from(vec![1.0, 2.0, 2.0]))),
        (
            "time",
            Arc::new(
                TimestampNanosecondArray::from(vec![1_706_709_900_000_000_000; 3])
                    .with_timezone("Asia/Tokyo"),
            ),
        ),
        ("latency", Arc::new(DurationMicrosecondArray::from(vec![1500, 10, 10]))),
        ("success", Arc::new(BooleanArray::from(vec![true, false, true]))),
        ("user_zone", Arc::new(DictionaryArray::<Int8Type>::from_iter(["eu", "eu", "us"]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let table = ArrowTable {
        name: "the table".into(),
        schema: batch.schema(),
        batches: vec![batch.slice(0, 1), batch.slice(1, 2)],
    };
    let (data, report) =
        read_metrics_from_arrow(table, [None, None], &options(""), &[], &Run::default()).unwrap().remove(0);
    assert_eq!(show(&data), "7 1 1.5 @2024-01-31T14:05:00Z, 7 2 inf @2024-01-31T14:05:00Z");
    assert_eq!((data.unit.as_deref(), attribute(&data.users, "7", "user_zone")), (Some("ms"), Some("eu")));
    assert_eq!(report.first_skipped["missing id"], "the table, row 3");
}

#[test]
fn what_is_written_reads_back_and_holds_no_formula() {
    let folder = Folder::new();
    let ids = Texts::from_iter(["=1+1", "@a;-b", "-5", "+x \"y\"", "007", "gone"]);
    let header = ["user", "service", "value"].map(String::from);
    for name in ["a.csv", "a.tsv", "a.CSV.gz", "a.jsonl", "a.parquet", "a.parquet.gz"] {
        let mut writer = TableWriter::create(Some(Path::new(&folder.path(name))), &header).unwrap();
        for _ in 0..2 {
            writer
                .write(&[
                    Field::Text(&ids),
                    Field::Text(&ids),
                    Field::Number(&[0.1, 2.0, 1e-7, 3e12, 0.0, f32::NAN]),
                ])
                .unwrap();
        }
        writer.finish().unwrap();
        let (data, report) = read_dataset(&[folder.path(name)], &options(""), &Run::default()).unwrap();
        assert!(data.users.ids.names().eq(ids.iter().take(5)), "{name}");
        assert!(data.rows.iter().map(|row| row.value).eq([0.1, 2.0, 1e-7, 3e12, 0.0].repeat(2)), "{name}");
        assert_eq!(report.skipped, 2, "{name}");
    }
    let text = std::fs::read_to_string(folder.path("a.csv")).unwrap();
    assert!(
        text.starts_with("user,service,value\n'=1+1,'=1+1,0.1\n\"'@a;-b\",\"'@a;-b\",2\n-5,-5,1e-7\n"),
        "{text}"
    );
    let parquet = std::fs::read(folder.path("a.parquet")).unwrap();
    assert_refused(&parquet[..parquet.len() - 20], "", &["cannot read", "export it again"]);
}

#[test]
fn wsdream_folders_number_by_position_and_take_zero_for_missing() {
    let folder = Folder::new();
    folder.write("rtMatrix.txt", "0.5\t0\t-1\t\r\n-1\t2\t3\t\r\n");
    folder.write("tpMatrix.txt", "9\t-1\t-1\t\r\n-1\t-1\t-1\t\r\n");
    folder
        .write("wslist.txt", b"[Service ID]\t[Country]\r\n=====\t\r\n2\tPer\xfa\r\n2\tnull\r\n2\tChile\r\n");
    let read = |path: String, fields| read_dataset(&[path], &options(fields), &Run::default()).unwrap().0;
    let data = read(folder.path(""), "");
    assert_eq!((show(&data), &*data.names.value), ("0 0 0.5, 1 1 2, 1 2 3".into(), "response_time"));
    assert_eq!(
        ["0", "1", "2"].map(|id| attribute(&data.services, id, "country")),
        [Some("Perú"), None, Some("Chile")]
    );
    let data = read(folder.path(""), r#""value_column": "throughput""#);
    assert_eq!((show(&data), data.unit.as_deref(), data.users.len()), ("0 0 9".into(), Some("kbps"), 2));
    let data = read(folder.write("rtdata.txt", "0 1 2 4.180\n0 1 3 0\n1 0 3 1\n"), "");
    assert_eq!((show(&data), &*data.names.value), ("0 1 4.18 @2, 1 0 1 @3".into(), "response_time"));
}

#[test]
fn a_folder_gives_its_files_in_order() {
    let folder = Folder::new();
    folder.write("b.csv.gz", gzip(b"rtt,target,source\n2,x,b\n"));
    folder.write("a.jsonl", r#"{"user": "a", "service": "x", "rtt": 1}"#);
    folder.write("_SUCCESS", "");
    assert_eq!(
        show(&read_dataset(&[folder.path("")], &options(""), &Run::default()).unwrap().0),
        "a x 1, b x 2"
    );
}
