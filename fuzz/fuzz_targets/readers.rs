//! Any bytes, given to each reader, yield sound data or a message of one line.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use qoscast::io::{
    Conventions, Layout, PairReader, ReadOptions, parse_moment, parse_value, read_attributes, read_dataset,
    read_ids,
};
use qoscast::{Observation, Result, Run, Side};

static FILE: LazyLock<tempfile::NamedTempFile> = LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());

fn prepare() {
    // The Parquet reader catches its library's panics; libFuzzer still sees any that escapes.
    drop(std::panic::take_hook());
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

/// With its rows repeated, since short files never reach the short cut for plain text.
fn lengthened(bytes: &[u8]) -> Vec<u8> {
    let (header, rows) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    [header, &rows.repeat(1 + 9000 / rows.len())].concat()
}

fn read(path: &Path, bytes: &[u8]) -> Result<()> {
    let (source, run) = (path.to_string_lossy().into_owned(), Run::default());
    // The length picks the reader, so that a corpus can hold ordinary files.
    let layout = match bytes.len() % 10 {
        0 => return read_attributes(path, Side::User, &run).map(drop),
        1 => return read_ids(path, Side::Service, &Conventions::default()).map(drop),
        2 => {
            let mut pairs = PairReader::open(&source, &ReadOptions::default(), &run)?;
            while let Some(batch) = pairs.next_batch()? {
                assert_eq!(batch.users.len(), batch.services.len());
                assert_eq!(batch.times.len(), batch.time_texts.map_or(0, |texts| texts.len()));
            }
            return Ok(());
        }
        3 => Some(Layout::Matrix),
        _ => None,
    };
    // Most tools' files name no user.
    let user_id = (bytes.len() % 10 >= 8).then(|| "a".to_owned());
    let options = ReadOptions { layout, user_id, ..ReadOptions::default() };
    let (data, report) = read_dataset(&[source], &options, &run)?;
    for row in &data.rows {
        assert!((row.user as usize) < data.users.len() && (row.service as usize) < data.services.len());
        assert!(data.cell(row).time < data.slices().max(1));
        assert!(row.failed() || (0.0..=Observation::MAX_VALUE).contains(&row.value));
    }
    assert!(!report.one_line().contains('\n') && report.density > 0.0 && report.density <= 1.0);
    Ok(())
}

fuzz_target!(init: prepare(), |bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let last = text.rsplit([',', '\n']).next().unwrap_or_default();
    let _ = (parse_moment(last, None), parse_value(last, Some("ms")));
    std::fs::write(FILE.path(), if bytes.len() % 20 == 4 { lengthened(bytes) } else { bytes.to_vec() }).unwrap();
    if let Err(error) = read(FILE.path(), bytes) {
        assert!(!error.to_string().contains('\n'), "{error}");
    }
});
