//! Reading a part of the rows, and what the names of files and folders add to them.

use super::*;
use crate::Conventions;

#[track_caller]
fn read_path(path: String, options: &ReadOptions) -> String {
    show(&read_dataset(&[path], options, &Run::default()).unwrap().0)
}

#[test]
fn where_keeps_the_rows_asked_for() {
    let rows = "user,service,rtt,env,port\na,x,1,prod,80\nb,x,2,test,80.0\nc,y,3,prod,443\nd,y,bad,dev,080";
    assert_reads(rows, r#""where": "env=prod""#, "a x 1, c y 3");
    assert_reads(rows, r#""where": ["env=prod", "env=test", "service!=y"]"#, "a x 1, b x 2");
    assert_reads(rows, r#""where": "port=80""#, "a x 1, b x 2");
    let report = read(rows, r#""where": "user=c""#).1;
    assert_eq!((report.users, report.skipped_by_reason["not selected"]), (1, 3));
    assert_refused(rows, r#""where": "env=dev""#, &["line 5", "\"bad\""]);
    assert_refused(rows, r#""where": "env=qa""#, &["not selected: 4", "--where"]);
    assert_refused(rows, r#""where": "zone=1""#, &["no column \"zone\"", "\"env\""]);
    assert_refused(rows, r#""where": "prod""#, &["COLUMN=VALUE"]);
    assert_refused(",x,y\na,1,2", r#""where": "x=1""#, &["matrix"]);
}

#[test]
fn one_client_s_log_is_given_its_user() {
    let log = "url,latency_ms\n/a,1\n/b,2\nTotal,3";
    assert_refused(log, "", &["--user-id"]);
    assert_reads(log, r#""user_id": "oslo""#, "oslo /a 1, oslo /b 2");
    assert_reads("user,url,rtt\nroot,/a,1", r#""user_id": "oslo""#, "oslo /a 1");
    assert_refused(log, r#""user_id": "oslo", "user_column": "url""#, &["in place of"]);
}

#[test]
fn since_and_until_work_on_files() {
    let hours: String = (1..=6).map(|hour| format!("u{hour},x,{hour},2024-05-01T0{hour}:00:00Z\n")).collect();
    let hours = format!("user,service,rtt,time\n{hours}");
    let kept = |fields| {
        let (data, report) = read(&hours, fields);
        assert_eq!((report.users, report.skipped), (data.rows.len(), 6 - data.rows.len() as u64));
        data.rows.iter().map(|row| row.value).collect::<Vec<_>>()
    };
    assert_eq!(kept(r#""since": "2024-05-01 02:00", "until": "2024-05-01T04:00:00Z""#), [2.0, 3.0, 4.0]);
    assert_eq!(kept(r#""since": "2h""#), [5.0, 6.0]);
    assert_eq!(kept(r#""since": "2h", "until": "3h""#), [2.0, 3.0]);
    assert_reads(table("rtt,slice", &["1,4", "2,5"]), r#""since": "5""#, "a b 2 @5");
    assert_refused(&hours, r#""since": "2025-01-01""#, &["outside the time range: 6"]);
    assert_refused(&hours, r#""since": "5""#, &["dates"]);
    assert_refused(&hours, r#""until": "soon""#, &["--until", "6h"]);
    assert_refused(table("rtt", &["1"]), r#""since": "2024-01-01""#, &["no times"]);
}

#[test]
fn matrices_named_by_date_or_number_are_a_series() {
    for (names, times) in [
        (["2024-05-01.csv", "2024-05-02.csv"], ["2024-05-01T00:00:00Z", "2024-05-02T00:00:00Z"]),
        (
            ["rtt_20240501T0900.txt", "rtt_20240501T1000.txt"],
            ["2024-05-01T09:00:00Z", "2024-05-01T10:00:00Z"],
        ),
        (["1714554000.csv", "1714557600.csv"], ["2024-05-01T09:00:00Z", "2024-05-01T10:00:00Z"]),
        (["Data_1", "Data_2"], ["1", "2"]),
        (["v2_round10.csv", "v2_round9.csv"], ["10", "9"]),
    ] {
        let folder = Folder::new();
        folder.write(names[0], ",x,y\na,1,");
        folder.write(names[1], ",x,y\na,2,");
        let hourly = options(if times[0].contains('T') { r#""interval": "1h""# } else { "" });
        assert_eq!(read_path(folder.path(""), &hourly), format!("a x 1 @{}, a x 2 @{}", times[0], times[1]));
        assert_eq!(read_path(folder.path(""), &options(r#""time_column": "none""#)), "a x 1, a x 2");
        assert_eq!(read_path(folder.path(names[0]), &options("")), "a x 1");
    }
    let folder = Folder::new();
    folder.write("east1.csv", ",x,y\na,1,");
    folder.write("west2.csv", ",x,y\nb,2,");
    assert_eq!(read_path(folder.path(""), &options("")), "a x 1, b x 2");
    let like = Some(Conventions::from(&read(table("rtt,slice", &["1,7"]), "").0));
    let like = ReadOptions { like, ..options("") };
    assert_eq!(read_path(folder.write("round8.csv", ",x,y\na,1,"), &like), "a x 1 @8");
    assert_eq!(read_path(folder.path("west2.csv"), &like), "b x 2");
}

#[test]
fn folders_named_key_equals_value_are_columns() {
    let folder = Folder::new();
    for (path, rtt) in [
        ("user=a%2Fb/slice=1", 1),
        ("user=c/slice=2", 2),
        ("user=__HIVE_DEFAULT_PARTITION__/slice=2", 3),
        ("old", 4),
    ] {
        std::fs::create_dir_all(folder.path(path)).unwrap();
        folder.write(&format!("{path}/part.csv"), format!("service,rtt\nx,{rtt}"));
    }
    assert_eq!(read_path(folder.path(""), &options("")), "a/b x 1 @1, c x 2 @2");
    assert_eq!(read_path(folder.path("user=c"), &options("")), "c x 2 @2");
    assert_eq!(read_path(folder.path(""), &options(r#""where": "slice=1""#)), "a/b x 1 @1");
}

#[test]
fn the_parts_of_a_split_export_count_once_and_whole() {
    let part = |numbers: &[u64]| {
        let row = |number: &u64| format!("a,b,store:{number},{number}\n");
        format!("user,service,qoscast_log,rtt\n{}", numbers.iter().map(row).collect::<String>())
    };
    let parts = [part(&[7, 1, 2, 5]), part(&[2, 3, 6]), part(&[1, 2, 3, 4, 5, 6, 7])];
    let (data, report) = try_read(&parts, &options("")).unwrap();
    assert_eq!(Vec::from_iter(data.rows.iter().map(|row| row.value)), [7.0, 1.0, 2.0, 5.0, 3.0, 6.0, 4.0]);
    assert_eq!((report.skipped, data.positions.len(), data.positions[0].rows), (7, 1, 7));
}
