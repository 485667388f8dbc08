//! Reads measurements from any sources into one data set.

mod agent;
mod builder;
mod exports;
mod folder;
mod id_encoder;
mod layout;
mod long;
mod matrix;
mod metrics;
mod parser;
mod row_attributes;
mod scale;
mod series;
mod several;
mod shared_failures;
mod slices;
mod tally;
mod window;
mod zeros;

use std::path::{Path, PathBuf};

use qoscast_core::{Dataset, Entities, Error, Moment, Observation, Parameter, Result, Run, Side, message};

use crate::attributes::{self, Numbering};
use crate::selection::Selection;
use crate::skip::Skip;
use crate::table::{Format, OpenOptions, Pipes, TableReader};
use crate::{
    ArrowTable, Conventions, PublicData, ReadOptions, ReadReport, cell, http, prometheus, roles, tools,
    wsdream,
};
use builder::Builder;
use folder::File;
pub(crate) use row_attributes::side_by_name;
pub use several::find_metric;
use several::{Pass, PassResult};
pub use slices::slice_length;
use window::Window;

fn check(options: &ReadOptions) -> Result<()> {
    if options.max_value.is_some_and(|max| !(f32::MIN_POSITIVE..=Observation::MAX_VALUE).contains(&max)) {
        return Err(Error::usage(message![
            Parameter::MaxValue,
            " must be above 0; give the value from which a probe has timed out"
        ]));
    }
    if let Some(unit) = options.unit.as_ref().filter(|unit| cell::Unit::named(unit).is_none()) {
        return Err(Error::usage(message![
            Parameter::Unit.with(unit),
            " is no unit; give one such as ms, s or Mbps"
        ]));
    }
    slice_length(options).map(drop)
}

/// `file` is where the table is from, and `time` what the file's name says.
fn read_table(
    builder: &mut Builder,
    mut table: TableReader,
    file: Option<&File>,
    time: Option<Moment>,
) -> Result<()> {
    let labels = layout::matrix_labels(&table, builder.options)?;
    if labels.is_none() && table.hints.tool.is_none() && roles::starts_with_data(&table) {
        table.drop_header();
    }
    if (labels.is_some() || table.headerless) && !builder.pass.takes_unnamed(&table) {
        builder.notes.lacking.push(table.name().into());
        return Ok(());
    } else if let Some(labels) = labels {
        return matrix::read(builder, table, labels, time);
    }
    let mut partitions = file.map_or(Vec::new(), |file| file.partitions.clone());
    partitions.retain(|(name, _)| table.column(name).is_none() && !table.headerless);
    read_long(builder, table.with_constants(partitions)?, builder.options)
}

fn read_long(builder: &mut Builder, table: TableReader, options: &ReadOptions) -> Result<()> {
    let mut options = ReadOptions { like: builder.conventions().cloned(), ..options.clone() };
    let selection = Selection::default();
    let mut table = selection.apply(table, &mut options)?;
    if table.format != Format::Prometheus {
        let name = table.name().to_owned();
        builder.pass.choose_columns(&table, &mut options, &mut builder.notes);
        let Some(chosen) = metrics::choose(table, &mut options, builder.pass)? else {
            builder.notes.lacking.push(name);
            return Ok(());
        };
        table = chosen;
    }
    long::read(builder, table, &options)?;
    builder.tally.skipped[Skip::NotSelected as usize] += selection.left_out();
    Ok(())
}

fn listed_attributes(builder: &Builder, side: Side, table: Option<TableReader>) -> Result<Option<Entities>> {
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
/// A probe that failed or timed out stays as a row with the value [`Observation::FAILED`].
pub fn read_dataset(sources: &[String], options: &ReadOptions, run: &Run) -> Result<(Dataset, ReadReport)> {
    Ok(read_passes(sources, &[Pass::only(options.clone())], run)?.swap_remove(0))
}

/// Like [`read_dataset`], with a data set for each metric that `options` name. `known` are the
/// metrics of earlier data, in place of [`ReadOptions::like`]: they are read where none is named, keep
/// their names and units, and may be absent. A source may hold any of the metrics.
pub fn read_metrics(
    sources: &[String],
    options: &ReadOptions,
    known: &[Conventions],
    run: &Run,
) -> Result<Vec<(Dataset, ReadReport)>> {
    let named = known.is_empty().then(|| agent::name_metrics(sources, options)).flatten();
    read_passes(sources, &Pass::all(named.as_ref().unwrap_or(options), known)?, run)
}

fn read_passes(sources: &[String], passes: &[Pass], run: &Run) -> Result<Vec<(Dataset, ReadReport)>> {
    check(&passes[0].options)?;
    let piped = || sources.iter().filter(|source| *source == "-" || is_pipe(source));
    let pipes = Pipes::hold(piped().filter(|_| passes.len() > 1))?;
    let read = |window, run: &Run| {
        several::gather(passes, run, |pass, run| read_sources(sources, &pipes, pass, window, run))
    };
    let newest = || match piped().next() {
        _ if sources.iter().any(|source| http::is_url(source)) => Ok(Moment::now()),
        Some(_) => Err(Error::usage("a pipe's newest time is not known beforehand").advise(message![
            "give ",
            Parameter::Since,
            " and ",
            Parameter::Until,
            " as times"
        ])),
        None => window::newest(&read(Window::default(), &run.silent())?),
    };
    read(Window::new(&passes[0].options, newest)?, run)
}

fn is_pipe(source: &str) -> bool {
    Path::new(source).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn read_sources(
    sources: &[String],
    pipes: &Pipes,
    pass: &Pass,
    window: Window,
    run: &Run,
) -> Result<PassResult> {
    let options = &pass.options;
    let (mut files, mut lists) = (Vec::new(), Vec::new());
    let mut series = prometheus::Collection::default();
    for source in sources {
        let fetched = PublicData::named(source).filter(|_| !Path::new(source).exists());
        let path = fetched.map_or_else(|| Ok(PathBuf::from(source)), PublicData::fetched_folder)?;
        if http::is_url(source) {
            prometheus::query(source, options, &mut series, run)?;
        } else if !path.is_dir() {
            files.push(File::named(path));
        } else if let Some(file) = wsdream::measurements_in(&path, options, run)? {
            files.push(File::named(file));
            lists.push(path);
        } else {
            files.extend(folder::files_in(&path)?);
        }
    }
    if let Some(query) = options.query.as_ref().filter(|_| !sources.iter().any(|source| http::is_url(source)))
    {
        return Err(Error::usage(message![Parameter::Query.with(query), " needs a Prometheus server"])
            .advise("give its address, such as http://localhost:9090, as the data"));
    }
    let mut builder = Builder::new(pass, run);
    builder.window = window;
    let size = |file: &File| file.path.metadata().map_or(0, |metadata| metadata.len());
    builder.bytes_to_come = files.iter().map(size).sum();
    let expected =
        OpenOptions { names: options.expected_names(), pipes: pipes.clone(), ..OpenOptions::default() };
    for (file, time) in files.iter().zip(series::times(&files, options)) {
        builder.bytes_to_come = builder.bytes_to_come.saturating_sub(size(file));
        if let Some(mut table) =
            tools::open(&file.path.to_string_lossy(), &expected, &mut series, options, run)?
        {
            table.hints = wsdream::known(&file.path, &table).unwrap_or(table.hints);
            let time = time.filter(|_| table.hints.describe.is_none());
            read_table(&mut builder, table, Some(file), time)?;
        }
    }
    if let Some(sources) = pass.among_several().and_then(|_| series.lacking(options, pass.is_alone, run)) {
        builder.notes.lacking.push(sources);
    } else if let Some(joined) = series.join(options, run)? {
        joined.skipped.iter().for_each(|&(reason, count)| builder.tally.skipped[reason as usize] += count);
        // A server was asked for just the range, by a clock that has since moved on.
        if sources.iter().any(|source| http::is_url(source)) {
            builder.window = Window::default();
        }
        read_long(&mut builder, joined.table, &joined.options)?;
    }
    finish(builder, [None, None], &lists)
}

/// Like [`read_metrics`], for tables in memory. `attributes` are the users' and the services', and
/// stand in for the files of `options`.
pub fn read_metrics_from_arrow(
    measurements: ArrowTable,
    attributes: [Option<ArrowTable>; 2],
    options: &ReadOptions,
    known: &[Conventions],
    run: &Run,
) -> Result<Vec<(Dataset, ReadReport)>> {
    check(options)?;
    let passes = Pass::all(options, known)?;
    let read = |window, run: &Run| {
        several::gather(&passes, run, |pass, run| {
            let mut builder = Builder::new(pass, run);
            builder.window = window;
            read_table(
                &mut builder,
                tools::adapt(measurements.clone().open()?, &pass.options, run)?,
                None,
                None,
            )?;
            let [users, services] = attributes.clone().map(|table| table.map(ArrowTable::open).transpose());
            finish(builder, [users?, services?], &[])
        })
    };
    read(Window::new(options, || window::newest(&read(Window::default(), &run.silent())?))?, run)
}

fn finish(
    builder: Builder,
    tables: [Option<TableReader>; 2],
    wsdream_folders: &[PathBuf],
) -> Result<PassResult> {
    let mut listed = [None, None];
    for (side, table) in Side::BOTH.into_iter().zip(tables) {
        listed[side as usize] = match (listed_attributes(&builder, side, table)?, wsdream_folders.first()) {
            (None, Some(folder)) => wsdream::list_in(folder, side, builder.run)?,
            (given, _) => given,
        };
    }
    builder.finish(listed)
}
