//! Tests of the readers and writers through the public interface.

mod batches;
mod entities;
mod formats;
mod forms;
mod meaning;
mod metrics;
mod outcomes;
mod parquet_files;
mod properties;
mod saved_answers;
mod selection;
mod several;
mod tools;

use qoscast_core::{Argument, Dataset, Entities, Message, Result, Run, Term};

use crate::{ReadOptions, ReadReport, read_dataset};

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

/// Options as a suite would write them, in JSON without the braces.
fn options(fields: &str) -> ReadOptions {
    serde_json::from_str(&format!("{{{fields}}}")).unwrap()
}

fn try_read(contents: &[impl AsRef<[u8]>], options: &ReadOptions) -> Result<(Dataset, ReadReport)> {
    let folder = Folder::new();
    let files =
        contents.iter().enumerate().map(|(index, content)| folder.write(&format!("data{index}"), content));
    read_dataset(&files.collect::<Vec<_>>(), options, &Run::default())
}

#[track_caller]
fn read(content: impl AsRef<[u8]>, fields: &str) -> (Dataset, ReadReport) {
    try_read(&[content], &options(fields)).unwrap()
}

/// The rows as `user service value`, with `@time` where there is one.
fn show(data: &Dataset) -> String {
    let row = |row: &qoscast_core::Observation| {
        let time = data
            .timeline
            .map(|timeline| format!(" @{}", timeline.start_of(data.cell(row).time)))
            .unwrap_or_default();
        format!(
            "{} {} {}{time}",
            data.users.ids.name(row.user),
            data.services.ids.name(row.service),
            row.value
        )
    };
    data.rows.iter().map(row).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_reads(content: impl AsRef<[u8]>, fields: &str, expected: &str) {
    let found = try_read(&[&content], &options(fields)).map(|(data, _)| show(&data));
    assert_eq!(
        found.unwrap_or_else(|error| error.to_string()),
        expected,
        "{}",
        String::from_utf8_lossy(content.as_ref())
    );
}

/// A short notation for the options that a message is expected to name.
fn as_flags(term: &Term) -> Option<String> {
    let Term::Parameter(parameter, value) = term else { return None };
    let flag = format!("--{}", parameter.name().replace('_', "-"));
    Some(match value {
        Some(Argument::Text(value) | Argument::Number(value)) => format!("{flag} {value}"),
        None => flag,
    })
}

#[track_caller]
fn assert_says<T>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.map(drop).expect_err("it should be refused").worded(as_flags);
    assert!(!message.contains('\n') && words.iter().all(|word| message.contains(word)), "{message}");
}

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, fields: &str, words: &[&str]) {
    assert_says(try_read(&[content], &options(fields)), words);
}

const FAILED: f32 = qoscast_core::Observation::FAILED;

/// A table whose rows are all of one pair.
fn table(header: &str, cells: &[&str]) -> String {
    cells.iter().fold(format!("user,service,{header}\n"), |text, cell| format!("{text}a,b,{cell}\n"))
}

#[track_caller]
fn values(header: &str, cells: &[&str], fields: &str) -> Vec<f32> {
    read(table(header, cells), fields).0.rows.iter().map(|row| row.value).collect()
}

/// What reading these files says on the side.
#[track_caller]
fn notices(contents: &[&str], fields: &str) -> String {
    #[derive(Default)]
    struct Notices(std::sync::Mutex<String>);
    impl qoscast_core::Meter for Notices {
        fn advance(&self, _: u64) {}
    }
    impl qoscast_core::Observer for Notices {
        fn start(&self, _: &str, _: u64) -> Box<dyn qoscast_core::Meter> {
            Box::new(Self::default())
        }

        fn notice(&self, message: &Message) {
            self.0.lock().unwrap().push_str(&message.worded(as_flags));
        }
    }
    let (folder, said) = (Folder::new(), std::sync::Arc::new(Notices::default()));
    let files: Vec<_> =
        (0..).zip(contents).map(|(index, content)| folder.write(&format!("data{index}"), content)).collect();
    let mut run = Run::default();
    run.observer = Some(said.clone());
    read_dataset(&files, &options(fields), &run).unwrap();
    said.0.lock().unwrap().clone()
}

fn attribute<'a>(entities: &'a Entities, id: &str, column: &str) -> Option<&'a str> {
    entities.column(column)?.get(entities.ids.find(id)?)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
