//! Finding, cutting and packing a suite's data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qoscast_core::split::sorted;
use qoscast_core::{
    Action, Better, ColumnNames, Dataset, Entities, Error, Observation, Parameter, Result, Run, Side, Store,
    Timeline, message, model_file,
};
use qoscast_io::{PublicData, ReadOptions, read_dataset};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::keys::{as_keys, one_or_more, reference, typed};
use qoscast::Simulation;

const PUBLIC: &str = include_str!("../../../suites/reference/sources.toml");

/// A data set, and its fixed test rows if it has any.
pub struct Measurements {
    pub data: Dataset,
    pub test: Option<Dataset>,
}

/// A `[source.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Source {
    /// Read together.
    #[serde(deserialize_with = "one_or_more")]
    files: Vec<PathBuf>,
    /// Fixed test rows, beside `files`.
    #[serde(deserialize_with = "one_or_more")]
    test: Vec<PathBuf>,
    /// Read in place of `files` where those are not found.
    otherwise: Vec<PathBuf>,
    /// The files may also lie in one of these, inside a data folder.
    folders: Vec<PathBuf>,
    /// The argument of `qoscast fetch` that brings the files.
    fetch: Option<String>,
    /// The suite goes on without it.
    pub optional: bool,
    simulate: Option<Simulation>,
    pub better: Option<Better>,
    pub credit: String,
    #[serde(flatten)]
    read: Map<String, Value>,
}

impl Source {
    /// The public data sets that any suite can name.
    pub fn public() -> BTreeMap<String, Self> {
        reference(PUBLIC)
    }

    pub fn is_simulated(&self) -> bool {
        self.simulate.is_some()
    }

    /// `None` where the files are in none of `roots`, nor in the cache of `qoscast fetch`.
    pub fn read(&self, name: &str, roots: &[PathBuf], run: &Run) -> Result<Option<Measurements>> {
        let mut options: ReadOptions = typed(self.read.clone().into(), &format!("source.{name}"))?;
        match (&self.simulate, self.files.is_empty()) {
            (Some(simulation), true) if self.test.is_empty() => {
                return Ok(Some(Measurements { data: simulation.dataset(run)?, test: None }));
            }
            (None, false) => {}
            _ => {
                return Err(Error::usage(format!(
                    "source.{name} needs either files, with any test file, or simulate"
                )));
            }
        }
        let inside = |root: &PathBuf| {
            Vec::from_iter(self.folders.iter().map(|folder| root.join(folder)).chain([root.clone()]))
        };
        let cache = self.fetch.as_deref().and_then(|set| PublicData::named(set)?.cache_folder().ok());
        let folders: Vec<PathBuf> = roots.iter().flat_map(inside).chain(cache).collect();
        let holds = |folder: &Path, files: &[PathBuf]| {
            !files.is_empty() && files.iter().all(|file| folder.join(file).exists())
        };
        let found = [&self.files, &self.otherwise]
            .into_iter()
            .find_map(|files| Some((folders.iter().find(|folder| holds(folder, files))?, files)));
        let Some((folder, files)) = found else { return Ok(None) };
        for path in [&mut options.users, &mut options.services].into_iter().flatten() {
            *path = folder.join(&path);
        }
        let read = |files: &[PathBuf], options: &ReadOptions| {
            let files =
                Vec::from_iter(files.iter().map(|file| folder.join(file).to_string_lossy().into_owned()));
            let (data, report) = read_dataset(&files, options, run).map_err(|cause| {
                cause.map_message(|message| message.worded(as_keys).into()).within(format!("source.{name}"))
            })?;
            run.notice(format!("{name}: {}", report.one_line().worded(as_keys)));
            Ok::<_, Error>(data)
        };
        let data = read(files, &options)?;
        options.like = Some((&data).into());
        let test = (!self.test.is_empty()).then(|| read(&self.test, &options)).transpose()?;
        Ok(Some(Measurements { data, test }))
    }

    pub fn not_found(&self, name: &str) -> Error {
        let files: Vec<_> = self.files.iter().map(|file| file.to_string_lossy()).collect();
        let fault = Error::data(format!("cannot find {} for the data {name}", files.join(" and ")));
        let fetch = self.fetch.clone().map(Action::Fetch);
        fetch
            .into_iter()
            .fold(fault, Error::advise)
            .advise(message!["name its folder with ", Parameter::DataFolder])
    }
}

/// The rows of `train` and then those of `test`, with the ids and the slices of both.
pub(super) fn with_test_rows(train: &Dataset, test: &Dataset) -> Result<Dataset> {
    let mut all = train.clone();
    let users = Arc::make_mut(&mut all.users).merge(&test.users);
    let services = Arc::make_mut(&mut all.services).merge(&test.services);
    if let Some(own) = train.timeline {
        let other = test.timeline.ok_or_else(|| {
            Error::data("the test rows have no time; give them one, or set time_column = \"none\"")
        })?;
        let last = |line: Timeline| line.start_of(line.slices).at - 1;
        let (first, last) =
            (own.origin.min(other.start_of(0).of_kind(own.kind)?), last(own).max(last(other)));
        all.timeline = Some(Timeline::covering(own.kind, first, last, own.step)?);
    }
    all.rows.extend(test.rows.iter().map(|row| Observation {
        user: users[row.user as usize],
        service: services[row.service as usize],
        time: if train.timeline.is_some() { row.time } else { 0 },
        ..*row
    }));
    let parts = <[_; 2]>::from(all.rows.split_at(train.rows.len()));
    let [mut joined, test] = parts.map(|rows| sorted(&all, rows.to_vec()));
    joined.rows.extend(test.rows);
    Ok(joined)
}

/// A smaller data set: evenly spaced users and services, and the first slices.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cut {
    users: Option<usize>,
    services: Option<usize>,
    slices: Option<u32>,
}

impl Cut {
    pub fn apply(self, data: &Dataset) -> Dataset {
        let spaced = |side: Side, most: Option<usize>, row: &Observation| {
            let all = data.entities(side).len();
            most.is_none_or(|most| row.entity(side) as usize * most.min(all) % all < most)
        };
        let slices = self.slices.unwrap_or(u32::MAX);
        let kept = |row: &&Observation| {
            data.cell(row).time < slices
                && spaced(Side::User, self.users, row)
                && spaced(Side::Service, self.services, row)
        };
        Dataset {
            timeline: data.timeline.map(|line| Timeline { slices: line.slices.min(slices), ..line }),
            ..data.with_rows(data.rows.iter().filter(kept).copied().collect())
        }
    }
}

#[derive(Serialize, Deserialize)]
struct PackedHeader {
    timeline: Option<Timeline>,
    names: ColumnNames,
    unit: Option<String>,
    max_value: Option<f32>,
    symmetric: bool,
}

/// The data as bytes, for a run on another machine.
pub fn pack(data: &Dataset) -> Vec<u8> {
    let mut store = Store::default();
    let mut parts = store.writer();
    for side in Side::BOTH {
        data.entities(side).save(&mut parts.scope(side.noun()));
    }
    parts.put("rows", bytemuck::cast_slice::<Observation, u32>(&data.rows));
    let Dataset { timeline, names, unit, max_value, symmetric, .. } = data.with_rows(Vec::new());
    let mut bytes = Vec::new();
    model_file::write(&PackedHeader { timeline, names, unit, max_value, symmetric }, &store, &mut bytes)
        .expect("writing to memory does not fail");
    bytes
}

/// Undoes [`pack`].
pub fn unpack(bytes: Vec<u8>) -> Result<Dataset> {
    let (PackedHeader { timeline, names, unit, max_value, symmetric }, store) = model_file::read(bytes)?;
    let parts = store.reader();
    let [users, services] = Side::BOTH.map(|side| Entities::load(&parts.scope(side.noun())).map(Arc::new));
    let rows = bytemuck::try_cast_slice(&parts.get::<u32>("rows")?).map_err(Error::damaged)?.to_vec();
    Ok(Dataset {
        users: users?,
        services: services?,
        rows,
        timeline,
        names,
        unit,
        max_value,
        symmetric,
        ..Dataset::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data() -> Dataset {
        Simulation { rows: 20_000, slices: 8, failures: 0.1, ..Simulation::default() }
            .dataset(&Run::new(1))
            .unwrap()
    }

    #[test]
    fn packed_data_comes_back_the_same() {
        let (data, back) = (data(), unpack(pack(&data())).unwrap());
        assert_eq!(
            (data.fingerprint(), data.timeline, data.names),
            (back.fingerprint(), back.timeline, back.names)
        );
    }

    #[test]
    fn a_cut_has_the_stated_size() {
        let cut = Cut { users: Some(1000), services: Some(37), slices: Some(3) }.apply(&data());
        assert_eq!((cut.measured(Side::User), cut.measured(Side::Service), cut.slices()), (100, 37, 3));
        assert!(
            cut.rows
                .iter()
                .all(|row| cut.cell(row).time < 3 && row.time < cut.timeline.unwrap().start_of(3).at)
        );
    }
}
