//! Attributes, lists of ids, and pairs.

use std::path::Path;

use qoscast_core::Side;

use super::*;
use crate::{Conventions, PairBatch, PairReader, read_attributes, read_ids};

#[test]
fn attributes_in_the_rows_go_to_the_side_within_which_they_hold() {
    let text = "src_machine_id,src_isp,dst_machine_id,dst_city,tier,note,tcp_out_delay,hops,detect_time\n\
                1,A,2,Lima,gold,x,5,3,2024-01-31T10:00:00\n\
                1,,3,Oslo,free,x,6,4,2024-01-31T10:00:00\n\
                3,A,2,Lima,gold,x,7,5,2024-01-31T10:00:00\n";
    assert_refused(text, "", &["tcp_out_delay", "hops", "--value-column"]);
    let (data, report) = read(text, r#""value_column": "tcp_out_delay""#);
    assert_eq!(
        (report.user_attributes, report.service_attributes),
        (vec!["src_isp".into()], vec!["dst_city".into(), "tier".into()])
    );
    let left_out: Vec<_> = report.left_out.iter().map(|left| (&*left.column, left.reason)).collect();
    assert_eq!(
        left_out,
        [("note", "is the same in every row"), ("hops", "varies within a user and a service")]
    );
    assert_eq!(
        (attribute(&data.users, "1", "src_isp"), attribute(&data.services, "3", "tier")),
        (Some("A"), Some("free"))
    );
    assert_refused("user,service,metric,value\na,b,rtt,1\na,b,jitter,0", "", &["mixes", "rtt", "jitter"]);
}

#[test]
fn attribute_tables_read_in_every_form() {
    let folder = Folder::new();
    for text in [
        "user,country,lat\na,Peru,-12.125\nb,null,\na,Chile,1",
        "Our clients;;\n;;\nlat;Country;ID\n-12,125;Peru;a\n;NA;b",
        "machine\tcountry\tlat\n a \tPeru\t-12.125\nb",
        "user,country,lat\na,Peru,12.125° S\nb,,\nTotal,,1",
        "user,country,lat\na,Peru,\u{2212}12.125\nb,,",
        "who,country,lat,url\na,Peru,-12.125,x\nb,,,y",
        r#"[{"country": "Peru", "client": "a", "lat": -12.125}, {"client": "b", "lat": null}]"#,
    ] {
        let users =
            read_attributes(Path::new(&folder.write("users", text)), Side::User, &Run::default()).unwrap();
        let found = [("a", "country"), ("a", "lat"), ("b", "country")]
            .map(|(id, column)| attribute(&users, id, column));
        assert_eq!((users.len(), found), (2, [Some("Peru"), Some("-12.125"), None]), "{text}");
    }
    let users = Some(folder.write("users", "country,who\nPeru,z\nChile,a").into());
    let (data, report) =
        try_read(&["who,service,rtt\na,b,1"], &ReadOptions { users, ..options(r#""user_column": "who""#) })
            .unwrap();
    assert!(data.users.ids.names().eq(["a", "z"]));
    assert_eq!((report.users, attribute(&data.users, "a", "country")), (1, Some("Chile")));
}

#[test]
fn a_list_of_ids_may_have_a_header_or_other_columns() {
    let folder = Folder::new();
    let read = |text| read_ids(Path::new(&folder.write("ids", text)), Side::Service, &Conventions::default());
    for text in [
        "New\u{a0}York\n007\n",
        "sep=,\nShort list\n\nservice\nNew York\n007",
        "Service\r\nNew York\r\n\r\n007\r\n007",
        "zone,endpoint\nus,New York\neu, 007",
    ] {
        assert_eq!(read(text).unwrap(), ["New York", "007"], "{text}");
    }
    assert_says(read("a,b\nc,d"), &["one id a line"]);
}

#[track_caller]
fn pairs(text: &str, like: Conventions) -> (Vec<String>, PairBatch) {
    let (folder, options) = (Folder::new(), ReadOptions { like: Some(like), ..options("") });
    let mut reader = PairReader::open(&folder.write("pairs", text), &options, &Run::default()).unwrap();
    let batch = reader.next_batch().unwrap().unwrap_or_default();
    assert!(reader.next_batch().unwrap().is_none());
    (reader.columns().to_vec(), batch)
}

#[test]
fn pairs_keep_every_row_and_ignore_values() {
    let like = Conventions {
        attributes: [vec!["city".into()], vec!["city".into(), "tier".into()]],
        ..Conventions::default()
    };
    let (columns, batch) =
        pairs("rtt,Target,Client,time,client_city,tier\nslow,x,a,3,Oslo,gold\n\n,x,,,,\n", like);
    assert_eq!(columns, ["Client", "Target", "time"]);
    assert!(batch.users.iter().eq(["a", ""]) && batch.time_texts.unwrap().iter().eq(["3", ""]));
    assert_eq!(batch.times.iter().map(|time| time.map(|time| time.at)).collect::<Vec<_>>(), [Some(3), None]);
    assert_eq!(attribute(&batch.attributes[0], "a", "city"), Some("Oslo"));
    assert_eq!(attribute(&batch.attributes[1], "x", "tier"), Some("gold"));
    let (columns, batch) = pairs("0,1\n2,3", Conventions::default());
    assert!(columns == ["user", "service"] && batch.services.iter().eq(["1", "3"]));
    assert!(pairs("user,service\n", Conventions::default()).1.users.is_empty());
}
