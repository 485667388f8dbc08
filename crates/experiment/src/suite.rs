//! Reading a suite file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qoscast_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::data::Source;
use crate::keys::typed;
use crate::study::{SPLIT_KEYS, Study};

macro_rules! shipped {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../suites/", $name, ".toml")))),*] };
}

/// The suites that can be run by name, with their text.
pub const SHIPPED: [(&str, &str); 7] =
    shipped!("qosmgaa", "qosmgaa-eel", "pdsnet", "ldif", "tltc", "tltc-throughput", "all");

/// What to run: one or more studies, and the data that they name.
#[derive(Clone, Debug)]
pub struct Suite {
    pub title: String,
    pub about: String,
    pub reduced: bool,
    /// As it was given, for the report.
    pub(super) text: String,
    /// The most runs at a time, for data of which memory holds few copies.
    pub(super) jobs: Option<usize>,
    pub(super) sources: BTreeMap<String, Source>,
    pub(super) studies: Vec<Study>,
    /// Where the suite's own files are looked for first.
    pub(super) folder: PathBuf,
}

#[derive(Deserialize)]
struct File {
    title: Option<String>,
    #[serde(default)]
    about: String,
    jobs: Option<usize>,
    #[serde(default)]
    source: BTreeMap<String, Source>,
    #[serde(default)]
    study: Vec<Map<String, Value>>,
    /// Every other key holds for each study that does not set it.
    #[serde(flatten)]
    shared: Map<String, Value>,
}

/// Takes out every `reduced` table and, if `apply`, puts its keys in place of their neighbours.
/// Returns whether there was one.
fn reduce(value: &mut Value, apply: bool) -> bool {
    let mut found = false;
    if let Some(table) = value.as_object_mut().filter(|t| t.get("reduced").is_some_and(Value::is_object))
        && let Some(Value::Object(changes)) = table.shift_remove("reduced")
    {
        found = true;
        table.extend(changes.into_iter().filter(|_| apply));
    }
    match value {
        Value::Object(table) => table.values_mut().for_each(|inner| found |= reduce(inner, apply)),
        Value::Array(list) => list.iter_mut().for_each(|inner| found |= reduce(inner, apply)),
        _ => {}
    }
    found
}

impl Suite {
    /// A file, or one of [`SHIPPED`] by its name.
    pub fn open(path: &Path, reduced: bool) -> Result<Self> {
        let name = path.to_string_lossy();
        if !path.is_file() {
            let Some((name, text)) = SHIPPED.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)) else {
                let names = SHIPPED.map(|(name, _)| name).join(", ");
                return Err(Error::usage(format!(
                    "there is no suite {name:?}; give a file, or one of {names}"
                )));
            };
            return Self::parse(text, name, reduced);
        }
        let text = std::fs::read_to_string(path).map_err(Error::io("read", path))?;
        Ok(Self { folder: path.with_file_name(""), ..Self::parse(&text, &name, reduced)? })
    }

    /// From TOML. `name` is for messages, and the title if there is no other.
    pub fn parse(text: &str, name: &str, reduced: bool) -> Result<Self> {
        let value = toml::from_str(text).map_err(|cause| {
            let before = &text.as_bytes()[..cause.span().map_or(0, |span| span.start.min(text.len()))];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            Error::usage(format!("{name}, line {line}: {}", cause.message().replace('\n', "; ")))
        })?;
        Ok(Self { text: text.into(), ..Self::from_value(value, name, reduced)? })
    }

    /// From the same keys as a JSON object.
    pub fn from_value(mut value: Value, name: &str, reduced: bool) -> Result<Self> {
        let text = format!("{value:#}");
        if !reduce(&mut value, reduced) && reduced {
            return Err(Error::usage(format!(
                "{name} has no reduced form; add a [reduced] table, or run it whole"
            )));
        }
        let mut file: File = typed(value, name)?;
        if file.study.is_empty() {
            file.study.push(Map::new());
        }
        let several = file.study.len() > 1;
        let mut studies = Vec::new();
        for (number, own) in (1..).zip(file.study) {
            let mut keys = file.shared.clone();
            if SPLIT_KEYS.iter().any(|key| own.contains_key(*key)) {
                keys.retain(|key, _| !SPLIT_KEYS.contains(&key.as_str()));
            }
            keys.extend(own);
            keys.entry("name")
                .or_insert(if several { format!("Study {number}") } else { "Comparison".into() }.into());
            if keys.get("data").is_some_and(Value::is_object) {
                return Err(Error::usage(format!(
                    "{name}: data is a list of names; describe each one in a [source.NAME] table"
                )));
            }
            keys.entry("data").or_insert_with(|| file.source.keys().cloned().collect());
            let place = if several { format!("{name}, study {number}") } else { name.to_owned() };
            let study: Study = typed(keys.into(), &place)?;
            study.check().map_err(|cause| cause.within(&place))?;
            if studies.iter().any(|other: &Study| other.name == study.name) {
                return Err(Error::usage(format!(
                    "{place}: two studies are called {:?}; rename one",
                    study.name
                )));
            }
            studies.extend((!study.skip).then_some(study));
        }
        Ok(Self {
            title: file.title.unwrap_or_else(|| name.to_owned()),
            about: file.about,
            reduced,
            text,
            jobs: file.jobs,
            sources: file.source,
            studies,
            folder: PathBuf::new(),
        })
    }

    /// Checks every model and setting, which needs no data.
    pub fn check_models(&self) -> Result<()> {
        self.studies.iter().try_for_each(|study| study.variants(&[], &[]).map(drop))
    }
}
