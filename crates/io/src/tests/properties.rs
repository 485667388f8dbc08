use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Field, PairReader, TableWriter, Texts};

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn text_of(parts: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(parts), 1..most).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_id_and_value_survive_writing_and_reading(
        rows in prop::collection::vec((text_of(&["a", "0", "é", "=", "-", "'", "\"", ",", ";", "x\ty", "x\ny", "x y"], 5), 0f32..1e15), 1..8),
        name in prop::sample::select(&["out.csv", "out.tsv"][..]),
    ) {
        let folder = Folder::new();
        let (ids, values): (Texts, Vec<f32>) = (rows.iter().map(|row| &row.0).collect(), rows.iter().map(|row| row.1).collect());
        let header = ["user", "service", "value"].map(String::from);
        let mut writer = TableWriter::create(Some(Path::new(&folder.path(name))), &header).unwrap();
        writer.write(&[Field::Text(&ids), Field::Text(&ids), Field::Number(&values)]).unwrap();
        writer.finish().unwrap();
        let (data, _) = read_dataset(&[folder.path(name)], &options(""), &Run::default()).unwrap();
        let found: Vec<_> = data.rows.iter().map(|row| (data.services.ids.name(row.service).to_owned(), row.value)).collect();
        prop_assert_eq!(found, rows);
    }

    #[test]
    fn any_text_gives_sound_rows_or_one_line(
        header in prop::sample::select(&["", "user,service,rtt\n", "user;service;time;rtt;ok\n", ",a,b\n", "{\"user\":"][..]),
        body in text_of(&["a", "1", "0", "-1", "2.5", ",", ",", ";", "\n", "\n", "\r", "\"", " ", "ms", "e9", "é", "/", "}", "2024"], 30),
    ) {
        let folder = Folder::new();
        let path = folder.write("data", format!("{header}{body}"));
        let _ = PairReader::open(&path, &options(""), &Run::default()).and_then(|mut reader| reader.next_batch());
        match read_dataset(&[path], &options(""), &Run::default()) {
            Ok((data, _)) => prop_assert!(data.rows.iter().all(|row| row.value >= 0.0 && data.cell(row).time < data.slices().max(1))),
            Err(error) => prop_assert!(!error.to_string().contains('\n')),
        }
    }
}

#[test]
fn a_file_of_many_blocks_reads_alike_on_any_number_of_threads() {
    let rows = 150_000_u32;
    let pair = |row: u32| (row / 7, row * 7919 % 5003);
    let mut text = "user,service,rtt,plan,almost,note\n".to_owned();
    for row in 0..rows {
        let (user, service) = pair(row);
        let note = if row > rows / 2 { "\"two\nlines, \"\"quoted\"\"\"" } else { "" };
        text += &format!(
            "u{user},s{service},{row},p{},c{},{note}\n",
            user % 5,
            if row == rows - 1 { 9 } else { service % 3 }
        );
    }
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let (data, report) = pool.install(|| read(&text, ""));
        assert_eq!((data.rows.len(), report.left_out[0].column.as_str()), (rows as usize, "almost"));
        for (index, row) in (0..).zip(&data.rows) {
            assert_eq!((row.user, row.service, row.value), (pair(index).0, index % 5003, index as f32));
        }
        assert_eq!(data.services.ids.name(5002), format!("s{}", pair(5002).1));
        assert_eq!(attribute(&data.users, "u21003", "plan"), Some("p3"));
    }
    let lines = text.lines().count();
    assert_refused(text + "u,s,x", "", &[&format!("line {}", lines + 1)]);
}

#[test]
fn the_short_cut_for_plain_text_changes_nothing() {
    let ids = ["7", "007", " 7", "12345678", "123456789", "é", "", "# x", "'=a"];
    let times = ["0", "63", "1234567", "", " 5", "2.0"];
    let odd = [
        "0",
        "-1",
        "NA",
        "20",
        "1e1",
        ".5",
        "5.",
        "00.10",
        "12345678",
        "0.123456789",
        " 3 ",
        "timeout",
        "2,",
        "1\r",
    ];
    let mut rows = String::new();
    for row in 0..20_000 {
        let draw = |salt: u64, count: usize| qoscast_core::stats::mix(row * 8 + salt) as usize % count;
        let number = format!("{:.*}", draw(0, 7), draw(1, 30_000_000) as f64 / 1e6);
        let value = odd.get(draw(2, 4 * odd.len())).copied().unwrap_or(&number);
        let (user, time) = (ids[draw(3, ids.len())], times[draw(4, times.len())]);
        rows += &format!(
            "{user},s{},{time},{value}\n{}",
            draw(5, 9000),
            ["", "\n", "a,b\n"][draw(6, 40).saturating_sub(37)]
        );
    }
    // One quote that is needed sends the whole block the slow way.
    let read = |first, rows: &str| {
        read(format!("user,service,time,rtt\n{first},b,1,0.5\n{rows}"), r#""max_value": 20"#)
    };
    let ((quick, quick_report), (slow, slow_report)) = (read("a", &rows), read(" \"a\"", &rows));
    let quoted: String = rows.lines().map(|line| format!("\"{}\"\r\n", line.replace(',', "\",\""))).collect();
    assert_eq!(read("a", &quoted).0.fingerprint(), slow.fingerprint());
    assert!(rows.len() < 1 << 19 && quick.rows.len() > 10_000);
    assert_eq!((quick.fingerprint(), quick_report.one_line()), (slow.fingerprint(), slow_report.one_line()));
}

#[test]
fn typed_columns_read_as_their_text_does() {
    use std::sync::Arc;

    use arrow_array::{
        ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray, TimestampMillisecondArray,
    };
    use arrow_cast::cast;
    use arrow_schema::DataType;

    fn drawn<T: Copy>(salt: u64, choices: &[T]) -> Vec<Option<T>> {
        let index = |row: u64| qoscast_core::stats::mix(row * 8 + salt) as usize % (choices.len() + 1);
        (0..5000).map(|row| choices.get(index(row)).copied()).collect()
    }
    let day = 1_735_689_600_000;
    let columns: [(&str, ArrayRef); 5] = [
        ("user", Arc::new(Int32Array::from(drawn(0, &[0, -1, 7, 123_456_789])))),
        ("service", Arc::new(StringArray::from(drawn(1, &["a", " a", "", "é", "12345678", "123456789"])))),
        ("time", Arc::new(TimestampMillisecondArray::from(drawn(2, &[day, day + 59_999, day + 60_000])))),
        (
            "rtt",
            Arc::new(Float64Array::from(drawn(
                3,
                &[0.0, -0.0, 0.1, -1.0, -2.5, 20.0, f64::NAN, f64::INFINITY],
            ))),
        ),
        ("success", Arc::new(Int32Array::from_iter_values((0..5000).map(|row| i32::from(row % 5 > 0))))),
    ];
    let as_text = columns.clone().map(|(name, column)| (name, cast(&column, &DataType::Utf8).unwrap()));
    let [typed, spelled] = [columns, as_text].map(|columns| {
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let table = crate::ArrowTable { name: "table".into(), schema: batch.schema(), batches: vec![batch] };
        let options = options(r#""max_value": 20"#);
        let (data, report) =
            crate::read_metrics_from_arrow(table, [None, None], &options, &[], &Run::default())
                .unwrap()
                .remove(0);
        assert_eq!((data.users.len(), data.services.len(), data.slices()), (4, 4, 2));
        (data.fingerprint(), report.one_line())
    });
    assert_eq!(typed, spelled);
}
