use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Field, PairReader, TableWriter, Texts};

fn seeded() -> ProptestConfig {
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
            Ok((data, _)) => prop_assert!(data.rows.iter().all(|row| row.value >= 0.0 && row.time < data.slices().max(1))),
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
