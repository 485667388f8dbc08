//! Reads measurements from any sources into one data set.

mod builder;
mod embedded;
mod exports;
mod layout;
mod long;
mod matrix;
mod numberer;
mod slices;
mod tally;

use std::path::{Path, PathBuf};

use qoscast_core::{Dataset, Entities, Error, Result, Row, Run, Side};

use crate::attributes::{self, Numbering};
use crate::table::{self, Expected, Opened, Table, quoted};
use crate::{
    ArrowTable, Layout, PublicData, ReadOptions, ReadReport, cell, http, prometheus, roles, wsdream,
};
use builder::Builder;
pub(crate) use embedded::side_by_name;
pub(crate) use tally::Skip;

const EXTENSIONS: [&str; 8] = ["csv", "tsv", "txt", "json", "jsonl", "ndjson", "parquet", "gz"];

/// What is known of a source's values that its table does not say.
#[derive(Clone, Copy, Default)]
pub(crate) struct Known {
    /// The name and the unit of what was measured.
    pub quantity: Option<(&'static str, &'static str)>,
    pub zero_is_missing: bool,
    pub layout: Option<Layout>,
}

impl Known {
    /// The unit of the values in a column with this name.
    fn unit(self, name: &str) -> Option<cell::Unit> {
        self.quantity.map_or_else(|| cell::Unit::in_name(name), |(_, unit)| cell::Unit::named(unit))
    }
}

fn check(options: &ReadOptions) -> Result<()> {
    if options.max_value.is_some_and(|max| !(f32::MIN_POSITIVE..=Row::MAX_VALUE).contains(&max)) {
        return Err(Error::Usage(
            "--max-value must be above 0; give the value from which a probe has timed out".into(),
        ));
    }
    options.interval.as_ref().map(|text| cell::parse_length(text, "--interval")).transpose().map(drop)
}

/// The data files directly inside a folder, by name.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(Error::io("read", folder))?;
    files.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.rsplit('.').next().unwrap_or_default();
        path.is_file() && !name.starts_with(['.', '_']) && EXTENSIONS.contains(&extension)
    });
    files.sort();
    if files.is_empty() {
        return Err(Error::Data(format!(
            "{} holds no CSV, JSON or Parquet file; name a file",
            folder.display()
        )));
    }
    Ok(files)
}

fn read_table(builder: &mut Builder, mut table: Table, known: Known) -> Result<()> {
    if let Some(labels) = layout::matrix_labels(&table, builder.options, known)? {
        return matrix::read(builder, table, labels, known);
    }
    if roles::starts_with_data(&table) {
        table.drop_header();
    }
    long::read(builder, table, known)
}

fn listed_attributes(builder: &Builder, side: Side, table: Option<Table>) -> Result<Option<Entities>> {
    let options = builder.options;
    let id_column = builder.conventions().map(|known| known.id_column(side));
    let path = [&options.users, &options.services][side as usize];
    let opened = || path.as_ref().map(|path| attributes::open(path, id_column)).transpose();
    let table = table.map_or_else(opened, |table| Ok(Some(table)))?;
    table.map(|table| attributes::read(table, side, id_column, Numbering::ById, builder.run)).transpose()
}

/// Reads files, folders, `-` for standard input, and the addresses of Prometheus servers.
///
/// Entities are numbered as they first appear in the rows; those with attributes alone follow.
/// A probe that failed or timed out stays as a row with the value [`Row::FAILED`].
pub fn read_dataset(sources: &[String], options: &ReadOptions, run: &Run) -> Result<(Dataset, ReadReport)> {
    check(options)?;
    let (mut files, mut lists) = (Vec::new(), Vec::new());
    let mut series = prometheus::Collection::default();
    for source in sources {
        let fetched = PublicData::named(source).filter(|_| !Path::new(source).exists());
        let path = fetched.map_or_else(|| Ok(PathBuf::from(source)), PublicData::fetched_folder)?;
        if http::is_url(source) {
            prometheus::query(source, options, &mut series, run)?;
        } else if !path.is_dir() {
            files.push(path);
        } else if let Some(file) = wsdream::measurements_in(&path, options, run)? {
            files.push(file);
            lists.push(path);
        } else {
            files.extend(files_in(&path)?);
        }
    }
    if let Some(query) = options.query.as_ref().filter(|_| !sources.iter().any(|source| http::is_url(source)))
    {
        return Err(Error::Usage(format!(
            "--query {} needs a Prometheus server; give its address, such as http://localhost:9090, as the data",
            quoted(query)
        )));
    }
    let mut builder = Builder::new(options, run);
    let size = |path: &PathBuf| path.metadata().map_or(0, |metadata| metadata.len());
    builder.bytes_to_come = files.iter().map(size).sum();
    let expected = Expected { names: options.expected_names(), list: false };
    for path in &files {
        builder.bytes_to_come = builder.bytes_to_come.saturating_sub(size(path));
        let source = path.to_string_lossy();
        match table::open(&source, &expected)? {
            Opened::Table(table) => {
                let known = wsdream::known(path, &table);
                read_table(&mut builder, *table, known)?;
            }
            Opened::Prometheus(text) => series.add_saved(&source, &text)?,
        }
    }
    if let Some(joined) = series.join(options, run)? {
        joined.skipped.iter().for_each(|&(reason, count)| builder.tally.skipped[reason as usize] += count);
        builder.options = &joined.options;
        long::read(&mut builder, joined.table, Known::default())?;
        return finish(builder, [None, None], &lists);
    }
    finish(builder, [None, None], &lists)
}

/// Like [`read_dataset`], for tables in memory. `attributes` are the users' and the services', and
/// stand in for the files of `options`.
pub fn read_dataset_from_arrow(
    measurements: ArrowTable,
    attributes: [Option<ArrowTable>; 2],
    options: &ReadOptions,
    run: &Run,
) -> Result<(Dataset, ReadReport)> {
    check(options)?;
    let mut builder = Builder::new(options, run);
    read_table(&mut builder, measurements.open()?, Known::default())?;
    let [users, services] = attributes.map(|table| table.map(ArrowTable::open).transpose());
    finish(builder, [users?, services?], &[])
}

fn finish(
    builder: Builder,
    tables: [Option<Table>; 2],
    wsdream_folders: &[PathBuf],
) -> Result<(Dataset, ReadReport)> {
    let mut listed = [None, None];
    for (side, table) in Side::BOTH.into_iter().zip(tables) {
        listed[side as usize] = match (listed_attributes(&builder, side, table)?, wsdream_folders.first()) {
            (None, Some(folder)) => wsdream::list_in(folder, side, builder.run)?,
            (given, _) => given,
        };
    }
    builder.finish(listed)
}
