//! JSON Lines, and JSON documents that hold a list of records.

use std::borrow::Cow;
use std::sync::Arc;

use qoscast_core::{Error, Ids, Result};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess};
use serde_json::value::RawValue;

use super::blocks::{Block, Blocks};
use super::json_lines::JsonLines;
use super::{Chunk, Chunks, Format, Opened, Origin, TableReader, nested};
use crate::cell::{listed, trim};
use crate::{limits, names};

/// How deep objects inside a record become columns, named like `client.id`.
const DEPTH: usize = 3;
const USUAL_KEYS: usize = 16;
const RECORDS_PER_CHUNK: usize = 8192;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's keys and unparsed values, in order.
struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Entries;
        impl<'de> serde::de::Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
                let mut entries = Vec::with_capacity(USUAL_KEYS);
                while let Some(entry) = map.next_entry()? {
                    entries.push(entry);
                }
                Ok(Object(entries))
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

type Entry<'a> = (Cow<'a, str>, Cow<'a, str>);

/// Appends each key with its value as written.
pub(super) fn flatten<'a>(
    text: &'a str,
    prefix: Option<&str>,
    depth: usize,
    out: &mut Vec<(Cow<'a, str>, &'a str)>,
) -> serde_json::Result<()> {
    for (Text(key), value) in serde_json::from_str::<Object>(text)?.0 {
        let key = prefix.map(|prefix| format!("{prefix}.{key}").into()).unwrap_or(key);
        match value.get() {
            value if value.starts_with('{') && depth < DEPTH && key.len() < 200 => {
                flatten(value, Some(&key), depth + 1, out)?;
            }
            value => out.push((key, value)),
        }
    }
    Ok(())
}

/// A value as the text of a cell.
pub(super) fn unquoted(value: &str) -> serde_json::Result<Cow<'_, str>> {
    Ok(match value {
        "null" => "".into(),
        _ if !value.starts_with('"') => value.into(),
        _ if !value.contains('\\') => value[1..value.len() - 1].into(),
        _ => serde_json::from_str::<Text>(value)?.0,
    })
}

fn strict_entries(record: &str) -> serde_json::Result<Vec<Entry<'_>>> {
    let mut values = Vec::with_capacity(USUAL_KEYS);
    flatten(record, None, 1, &mut values)?;
    values.into_iter().map(|(key, value)| Ok((key, unquoted(value)?))).collect()
}

/// Python writes `NaN` and `Infinity`, which JSON does not have; they read well as text.
fn quote_constants(line: &str) -> String {
    let (mut out, mut rest, mut in_string) = (String::new(), line, false);
    while let Some(first) = rest.chars().next() {
        let constant = ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| rest.starts_with(word));
        let length = match constant.filter(|_| !in_string) {
            Some(word) => {
                out.extend(["\"", word, "\""]);
                word.len()
            }
            None => {
                let escaped = rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
                let length = first.len_utf8() + escaped.map_or(0, char::len_utf8);
                in_string ^= first == '"';
                out.push_str(&rest[..length]);
                length
            }
        };
        rest = &rest[length..];
    }
    out
}

pub(super) fn entries(line: &str) -> Result<Vec<Entry<'_>>> {
    let cause = match strict_entries(line) {
        Ok(entries) => return Ok(entries),
        Err(cause) => cause,
    };
    let mended = quote_constants(line);
    let entries = strict_entries(&mended).map_err(|_| {
        let cause = cause.to_string();
        let cause = cause.split(" at line ").next().filter(|cause| cause.len() < 100).unwrap_or("wrong type");
        Error::data(format!("this is not one JSON object ({cause}); mend or remove it"))
    })?;
    Ok(entries.into_iter().map(|(key, value)| (key.into_owned().into(), value.into_owned().into())).collect())
}

/// A blank line, a comment or a code fence.
fn is_filler(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..])
}

pub(super) fn records(block: &Block) -> impl Iterator<Item = (u64, &str)> {
    let (text, mut start) = (&block.text, 0);
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let lines = ends.map(move |end| trim(&text[std::mem::replace(&mut start, end + 1)..end]));
    let lines = (block.first_line..).zip(lines);
    lines.filter(|(_, line)| !is_filler(line.as_bytes()))
}

/// The columns are the keys met in the first block.
fn table(
    origin: Origin,
    mut blocks: impl Iterator<Item = Result<Block>> + Send + 'static,
) -> Result<TableReader> {
    let first = blocks.next().transpose()?;
    let mut keys = Ids::default();
    for (line, text) in first.iter().flat_map(records) {
        for (key, _) in entries(text).map_err(|error| origin.locate(line, error))? {
            keys.intern(&key);
        }
        if keys.len() > limits::COLUMNS {
            let message = format!(
                "there are more keys than the limit of {}; give one measurement a record",
                limits::COLUMNS
            );
            return Err(origin.locate(line, Error::limit(message)));
        }
    }
    if keys.is_empty() {
        return Err(Error::data(format!("{} holds no record; check the export that made it", origin.name)));
    }
    let header = keys.names().map(|key| trim(key).to_owned()).collect();
    let keys = Arc::new(keys);
    let chunk = move |block| Box::new(JsonLines { block, keys: keys.clone() }) as Box<dyn Chunk>;
    let chunks: Chunks =
        Box::new(first.map(Ok).into_iter().chain(blocks).map(move |block| block.map(&chunk)));
    TableReader::new(origin, Format::Json, header, chunks)
}

/// The number of the line on which JSON begins, if the text is JSON.
pub(super) fn first_line(head: &[u8]) -> Option<u64> {
    let filler = head.split_inclusive(|&byte| byte == b'\n').take_while(|line| is_filler(line));
    let (lines, bytes) = filler.fold((1, 0), |(lines, bytes), line| (lines + 1, bytes + line.len()));
    begins(&head[bytes..]).then_some(lines)
}

fn begins(head: &[u8]) -> bool {
    let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((marks.next(), marks.next()), (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')))
}

fn is_prometheus(text: &str) -> bool {
    text.contains("\"resultType\"") || text.contains("\"errorType\"") && text.contains("\"status\"")
}

/// The lists of records in an object such as `{"measurements": [{..}, {..}]}`, unless it is a record itself.
fn lists_in(value: &str) -> Vec<(Cow<'_, str>, &str)> {
    let Object(entries) = serde_json::from_str(value).unwrap_or(Object(Vec::new()));
    let is_record = entries.iter().any(|(key, _)| names::is_id(&key.0));
    let entries = entries.into_iter().map(|(key, value)| (key.0, value.get()));
    entries.filter(|(_, text)| !is_record && text.starts_with('[') && begins(text.as_bytes())).collect()
}

/// The items of a list; otherwise the value itself.
pub(super) fn items(value: &str) -> Vec<&str> {
    let items = serde_json::from_str::<Vec<&RawValue>>(value);
    items.map_or(vec![value], |items| items.into_iter().map(RawValue::get).collect())
}

fn unwrap_records<'a>(name: &str, value: &'a str) -> Result<Vec<&'a str>> {
    let mut lists = lists_in(value);
    if lists.len() > 1 {
        lists.retain(|(_, list)| !items(list).is_empty());
    }
    match &lists[..] {
        [] => Ok(items(value)),
        [(_, list)] => Ok(items(list)),
        _ => Err(Error::data(format!(
            "{name} holds the lists {}; give the measurements as one list",
            listed(lists.iter().map(|(key, _)| key))
        ))),
    }
}

/// The whole text, without a closing code fence.
pub(super) fn document(blocks: Blocks) -> Result<String> {
    let mut text = blocks.into_document()?;
    text.truncate(text.trim_end().trim_end_matches('`').len());
    Ok(text)
}

pub(super) fn values<'a>(name: &str, text: &'a str) -> Result<Vec<&'a str>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    values.map(|value| value.map(RawValue::get)).collect::<serde_json::Result<_>>().map_err(|cause| {
        Error::data(format!("{name} is not valid JSON ({cause}); mend it or export it again"))
    })
}

pub(super) fn open(mut blocks: Blocks) -> Result<Opened> {
    let (origin, progress) = (blocks.origin.clone(), blocks.progress.clone());
    let head = String::from_utf8_lossy(blocks.head());
    let first = head.lines().map(trim).find(|line| !line.is_empty()).unwrap_or_default();
    let by_line = entries(first).is_ok_and(|entries| {
        let answers = entries.iter().any(|(key, _)| key == "data.resultType" || key == "errorType");
        let is_whole = head.trim() == first && nested::is_matrix(first);
        lists_in(first).is_empty()
            && !is_whole
            && (!answers || entries.iter().any(|(key, _)| names::is_id(key)))
    });
    if by_line {
        let lines =
            std::iter::from_fn(move || blocks.next(|bytes| memchr::memrchr(b'\n', bytes)).transpose());
        let mut table = table(origin, lines)?;
        table.progress = progress;
        return Ok(Opened::Table(Box::new(table)));
    }
    let mut text = document(blocks)?;
    if is_prometheus(&text) {
        return Ok(Opened::Prometheus(text));
    }
    if text.contains("NaN") || text.contains("Infinity") {
        text = quote_constants(&text);
    }
    if let Some(table) = nested::open(&origin, &text)? {
        return Ok(Opened::Table(Box::new(table)));
    }
    let mut records = Vec::new();
    for value in values(&origin.name, &text)? {
        records.extend(unwrap_records(&origin.name, value)?);
    }
    let block = |(index, records): (usize, &[&str])| {
        // Inside a JSON value a line break is only ever a space.
        let lines: Vec<String> = records.iter().map(|record| record.replace('\n', " ")).collect();
        Ok(Block { text: lines.join("\n"), first_line: (1 + index * RECORDS_PER_CHUNK) as u64 })
    };
    let blocks: Vec<_> = records.chunks(RECORDS_PER_CHUNK).enumerate().map(block).collect();
    Ok(Opened::Table(Box::new(table(Origin { noun: "record", ..origin }, blocks.into_iter())?)))
}
