//! Any bytes, given to each reader, yield sound data or a message of one line.
//!
//! The first byte, as a letter from `a` on, picks one of [`READERS`]. The rest is the file.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use qoscast::io::{
    Conventions, PairReader, ReadOptions, parse_moment, parse_value, read_attributes, read_ids, read_listed,
    read_metrics, read_targets,
};
use qoscast::route::{self, Format};
use qoscast::{Dataset, Model, ModelSpec, Observation, Preset, Result, Run, Side, Simulation};

#[derive(Clone, Copy)]
enum Reader {
    /// With these options, as the fields of a JSON object.
    Measurements(&'static str),
    /// With the rows repeated, since short files never reach the short cut for plain text.
    LongMeasurements,
    /// Twice, the second time as an update of the first.
    Update,
    Attributes,
    Ids,
    Pairs,
    Targets,
    PreviousRoute,
}

const READERS: [Reader; 20] = [
    Reader::Measurements(""),
    // Most tools' files name no user.
    Reader::Measurements(r#""user_id": "a""#),
    Reader::Measurements(r#""layout": "matrix""#),
    Reader::Measurements(r#""value_column": "rtt_ms,mbps""#),
    Reader::Measurements(r#""value_column": "rtt_ms,mbps", "symmetric": true, "max_value": 50"#),
    Reader::Measurements(r#""value_column": "http_req_duration,http_req_waiting", "user_id": "a""#),
    Reader::Measurements(r#""value_column": "avg,min", "user_id": "a", "zero": "failed""#),
    Reader::Measurements(r#""success_column": "status=200,ok", "failure_column": "loss""#),
    Reader::Measurements(r#""failure_column": "errors", "value_column": "rtt_ms""#),
    Reader::Measurements(r#""success_column": "none", "time_column": "none", "user_id": "a""#),
    Reader::Measurements(r#""success_column": "up", "interval": "1m", "unit": "ms""#),
    Reader::Measurements(r#""where": "site!=b", "user_column": "site", "ignore_column": "status""#),
    Reader::Measurements(r#""since": "1h", "until": "2025-03-01T12:00:30Z", "user_id": "a""#),
    Reader::LongMeasurements,
    Reader::Update,
    Reader::Attributes,
    Reader::Ids,
    Reader::Pairs,
    Reader::Targets,
    Reader::PreviousRoute,
];

static FILE: LazyLock<tempfile::NamedTempFile> = LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());
static MODEL: LazyLock<Model> = LazyLock::new(|| {
    let plan = Simulation { users: 3, services: 6, rows: 60, failures: 0.3, ..Simulation::default() };
    let (run, spec) = (Run::default(), ModelSpec::new("imean", Preset::Fast, &[]).unwrap());
    Model::fit(&plan.dataset(&run).unwrap(), &spec, &run).unwrap()
});

fn prepare() {
    // The Parquet reader catches its library's panics; libFuzzer still sees any that escapes.
    drop(std::panic::take_hook());
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

fn lengthened(bytes: &[u8]) -> Vec<u8> {
    let (header, rows) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    [header, &rows.repeat(1 + 9000 / rows.len().max(1))].concat()
}

fn measurements(path: &Path, fields: &str, known: &[Conventions]) -> Result<Vec<Dataset>> {
    let options: ReadOptions = serde_json::from_str(&format!("{{{fields}}}")).unwrap();
    let metrics = read_metrics(&[path.to_string_lossy().into_owned()], &options, known, &Run::default())?;
    for (data, report) in &metrics {
        for row in &data.rows {
            assert!((row.user as usize) < data.users.len() && (row.service as usize) < data.services.len());
            assert!(data.cell(row).time < data.slices().max(1));
            assert!(row.failed() || (0.0..=Observation::MAX_VALUE).contains(&row.value));
        }
        assert!(!report.one_line().to_string().contains('\n') && report.density <= 1.0);
        // An update may hold only rows that are known.
        assert!(report.density > 0.0 || !known.is_empty() && data.rows.is_empty());
    }
    Ok(metrics.into_iter().map(|(data, _)| data).collect())
}

fn read(reader: Reader, path: &Path, text: &str) -> Result<()> {
    let (run, conventions) = (Run::default(), Conventions::default());
    match reader {
        Reader::Measurements(fields) => measurements(path, fields, &[]).map(drop),
        Reader::LongMeasurements => measurements(path, "", &[]).map(drop),
        Reader::Update => {
            let first = measurements(path, r#""value_column": "rtt_ms,mbps""#, &[])
                .or_else(|_| measurements(path, "", &[]))?;
            measurements(path, "", &Vec::from_iter(first.iter().map(Conventions::from))).map(drop)
        }
        Reader::Attributes => read_attributes(path, Side::User, &run).map(drop),
        Reader::Ids => {
            let listed = read_listed(path, Side::Service, &conventions, &run);
            read_ids(path, Side::Service, &conventions).and(listed).map(drop)
        }
        Reader::Pairs => {
            let mut pairs = PairReader::open(&path.to_string_lossy(), &ReadOptions::default(), &run)?;
            while let Some(batch) = pairs.next_batch()? {
                assert_eq!(batch.users.len(), batch.services.len());
                assert_eq!(batch.times.len(), batch.time_texts.map_or(0, |texts| texts.len()));
            }
            Ok(())
        }
        Reader::Targets => {
            let mut listed = Vec::new();
            let services = read_targets(path, |id, number, _| {
                listed.push((id.to_owned(), number));
                Ok(())
            })?;
            assert!(listed.iter().all(|(id, number)| services.ids.name(*number) == id));
            Ok(())
        }
        Reader::PreviousRoute => {
            let (user, previous) = (Some("u1".into()), Some(text.into()));
            let request = route::Request { user, previous, format: Format::Json, ..Default::default() };
            let route = MODEL.route(&request, &run)?;
            let total: f32 = route.services.iter().map(|backend| backend.share).sum();
            assert!((total - 1.0).abs() < 1e-4 && route.moved.is_some_and(|moved| moved <= 1.0001));
            Ok(())
        }
    }
}

fuzz_target!(init: prepare(), |input: &[u8]| {
    let Some((letter, bytes)) = input.split_first() else { return };
    let reader = READERS[usize::from(letter.wrapping_sub(b'a')) % READERS.len()];
    let text = String::from_utf8_lossy(bytes);
    let last = text.rsplit([',', '\n']).next().unwrap_or_default();
    let _ = (parse_moment(last, None), parse_value(last, Some("ms")));
    let is_long = matches!(reader, Reader::LongMeasurements);
    std::fs::write(FILE.path(), if is_long { lengthened(bytes) } else { bytes.to_vec() }).unwrap();
    if let Err(error) = read(reader, FILE.path(), &text) {
        assert!(!error.to_string().contains('\n'), "{error}");
    }
});
