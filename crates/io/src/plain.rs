//! Reads clean delimited text.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use csv::ByteRecord;
use qoscast_core::{
    ColumnNames, Dataset, Entities, Error, Moment, Result, Row, Run, Side, TimeKind, Timeline,
};
use serde::Serialize;

use crate::{Conventions, ReadOptions, Texts};

const IDS: [&[&str]; 2] = [
    &["user", "user id", "client", "source", "probe"],
    &["service", "service id", "endpoint", "target", "destination"],
];
const TIMES: &[&str] = &["time", "timestamp", "slice"];
const VALUES: &[&str] = &["value", "latency", "rtt", "duration", "throughput", "response_time"];

struct Table {
    name: String,
    header: Vec<String>,
    reader: csv::Reader<Box<dyn Read + Send>>,
    record: ByteRecord,
}

impl Table {
    fn open(source: &str) -> Result<Self> {
        let failed = || Error::io("read", Path::new(source));
        let mut input: Box<dyn Read + Send> = match source {
            "-" => Box::new(std::io::stdin()),
            _ => Box::new(std::fs::File::open(source).map_err(failed())?),
        };
        if source.ends_with(".gz") {
            input = Box::new(flate2::read::MultiGzDecoder::new(input));
        }
        let mut input = BufReader::new(input);
        let mut first = String::new();
        input.read_line(&mut first).map_err(failed())?;
        if source.ends_with("rtdata.txt") {
            first.insert_str(0, "user service time response_time\n");
        }
        let separator = b"\t,; ".iter().copied().find(|&s| first.contains(s as char)).unwrap_or(b',');
        let input: Box<dyn Read + Send> = Box::new(Cursor::new(first).chain(input));
        let mut reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(input);
        let header = reader.headers().map_err(|cause| Error::Data(format!("{source}: {cause}")))?;
        let header = header.iter().map(|name| name.trim_matches([' ', '[', ']']).to_owned()).collect();
        Ok(Self { name: source.to_owned(), header, reader, record: ByteRecord::new() })
    }

    fn find(&self, given: &Option<String>, usual: &[&str], role: &str) -> Result<usize> {
        let fits = |name: &String| match given {
            Some(given) => name.eq_ignore_ascii_case(given),
            None => usual.iter().any(|u| name.to_lowercase().trim_end_matches("_ms") == *u),
        };
        self.header.iter().position(fits).ok_or_else(|| {
            Error::Data(format!("{} has no {role} column; name it with --{role}-column", self.name))
        })
    }

    fn ids(&self, options: &ReadOptions) -> Result<[usize; 2]> {
        let user = self.find(&options.user_column, IDS[0], "user")?;
        Ok([user, self.find(&options.service_column, IDS[1], "service")?])
    }

    fn next(&mut self) -> Result<bool> {
        self.reader.read_byte_record(&mut self.record).map_err(|cause| Error::Data(cause.to_string()))
    }

    fn text(&self, column: usize) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.record.get(column).unwrap_or_default().trim_ascii())
    }
}

fn is_missing(text: &str) -> bool {
    ["", "NA", "null", "NaN", "-1"].contains(&text)
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ReadReport {
    pub measurements: u64,
    pub skipped: u64,
}

impl ReadReport {
    pub fn one_line(&self) -> String {
        format!("read {} measurements, skipped {}", self.measurements, self.skipped)
    }

    pub fn skipped_rows(&self) -> u64 {
        self.skipped
    }
}

pub fn read_dataset(sources: &[String], options: &ReadOptions, run: &Run) -> Result<(Dataset, ReadReport)> {
    let (mut data, mut report) = (Dataset::default(), ReadReport::default());
    data.max_value = options.max_value.or(options.like.as_ref().and_then(|like| like.max_value));
    data.symmetric = options.symmetric;
    let [mut users, mut services] = <[Entities; 2]>::default();
    let mut times = Vec::new();
    for source in sources {
        let mut table = Table::open(source)?;
        let [user, service] = table.ids(options)?;
        let value = table.find(&options.value_column, VALUES, "value")?;
        let time = table.find(&options.time_column, TIMES, "time").ok();
        let name = |column: usize| table.header[column].clone();
        data.names = ColumnNames {
            user: name(user),
            service: name(service),
            time: time.map(name),
            value: name(value),
        };
        while table.next()? {
            if is_missing(&table.text(value)) {
                report.skipped += 1;
                continue;
            }
            let value = parse_value(&table.text(value), None)?;
            times.extend(time.map(|time| parse_moment(&table.text(time), None)).transpose()?);
            data.rows.push(Row {
                user: users.ids.intern(&table.text(user)),
                service: services.ids.intern(&table.text(service)),
                time: 0,
                value: if data.max_value.is_some_and(|max| value >= max) { Row::FAILED } else { value },
            });
        }
    }
    if let (Some(first), Some(last)) = (times.iter().min_by_key(|t| t.at), times.iter().map(|t| t.at).max()) {
        let step = if first.kind == TimeKind::Slice { 1 } else { 900_000 };
        let timeline = Timeline::covering(first.kind, first.at, last, step)?;
        for (row, &time) in data.rows.iter_mut().zip(&times) {
            row.time = timeline.locate(time)?;
        }
        data.timeline = Some(timeline);
    }
    for (side, path, entities) in
        [(Side::User, &options.users, &mut users), (Side::Service, &options.services, &mut services)]
    {
        if let Some(path) = path {
            entities.merge(&read_attributes(path, side, run)?);
        }
    }
    (data.users, data.services) = (Arc::new(users), Arc::new(services));
    report.measurements = data.rows.len() as u64;
    Ok((data, report))
}

pub fn read_attributes(path: &Path, side: Side, _run: &Run) -> Result<Entities> {
    let mut table = Table::open(&path.to_string_lossy())?;
    let id = table.find(&None, IDS[side as usize], side.noun()).unwrap_or(0);
    let mut entities = Entities::default();
    while table.next()? {
        if table.text(id).starts_with("===") || entities.ids.find(&table.text(id)).is_some() {
            continue;
        }
        let entity = entities.ids.intern(&table.text(id));
        for (column, name) in table.header.iter().enumerate().filter(|&(column, _)| column != id) {
            let values = entities.column_mut(name);
            if !is_missing(&table.text(column)) {
                values.set(entity, &table.text(column));
            }
        }
    }
    Ok(entities)
}

pub fn read_ids(path: &Path, side: Side, _like: &Conventions) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(path).map_err(Error::io("read", path))?;
    Ok(text
        .lines()
        .map(str::trim)
        .filter(|id| !id.is_empty() && *id != side.noun())
        .map(Into::into)
        .collect())
}

pub struct PairBatch {
    pub users: Texts,
    pub services: Texts,
    pub time_texts: Option<Texts>,
    /// Empty without a time column.
    pub times: Vec<Option<Moment>>,
    pub attributes: [Entities; 2],
}

pub struct PairReader {
    table: Table,
    ids: [usize; 2],
    time: Option<usize>,
    columns: Vec<String>,
}

impl PairReader {
    pub fn open(source: &str, options: &ReadOptions, _run: &Run) -> Result<Self> {
        let table = Table::open(source)?;
        let ids = table.ids(options)?;
        let time = table.find(&options.time_column, TIMES, "time").ok();
        let columns = ids.into_iter().chain(time).map(|column| table.header[column].clone()).collect();
        Ok(Self { table, ids, time, columns })
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn next_batch(&mut self) -> Result<Option<PairBatch>> {
        let [mut users, mut services, mut texts] = <[Texts; 3]>::default();
        let mut times = Vec::new();
        while users.len() < 1 << 16 && self.table.next()? {
            users.push(&self.table.text(self.ids[0]));
            services.push(&self.table.text(self.ids[1]));
            if let Some(text) = self.time.map(|time| self.table.text(time)) {
                texts.push(&text);
                times.push((!text.is_empty()).then(|| parse_moment(&text, None)).transpose()?);
            }
        }
        let time_texts = self.time.map(|_| texts);
        let attributes = Default::default();
        Ok((!users.is_empty()).then_some(PairBatch { users, services, time_texts, times, attributes }))
    }
}

pub fn parse_moment(text: &str, _like: Option<TimeKind>) -> Result<Moment> {
    match (text.parse::<i64>(), text.parse::<jiff::Timestamp>()) {
        (Ok(at @ ..100_000_000), _) => Ok(Moment { kind: TimeKind::Slice, at }),
        (Ok(at), _) => Ok(Moment { kind: TimeKind::Instant, at: at.saturating_mul(1000) }),
        (_, Ok(instant)) => Ok(Moment { kind: TimeKind::Instant, at: instant.as_millisecond() }),
        _ => Err(Error::Data(format!("{text:?} is not a time"))),
    }
}

pub fn parse_value(text: &str, _unit: Option<&str>) -> Result<f32> {
    let value = text.parse().ok().filter(|value| (0.0..=Row::MAX_VALUE).contains(value));
    value.ok_or_else(|| Error::Data(format!("{text:?} is not a number from 0 up")))
}
