//! Measurements from files and from model files, which hold theirs.

use std::path::Path;
use std::sync::Arc;

use qoscast_core::{
    Dataset, Error, Named, Observation, Parameter, Result, Run, Side, TimeKind, TimeRuns, Timeline,
    describe_duplicates, message, model_file, remove_duplicates,
};
use qoscast_io::{Conventions, ReadOptions, ReadReport, find_metric, read_attributes_like, slice_length};

use crate::model::Contents;

/// One metric's measurements from several sources.
struct Merged {
    data: Dataset,
    /// Where the rows of each source begin.
    starts: Vec<usize>,
}

/// Like [`qoscast_io::read_metrics`], but a source may be a model file, which brings all its metrics.
/// Where there are only such, `options` may choose among those. The reports are of the other sources.
pub fn read_data(
    sources: &[String],
    options: &ReadOptions,
    known: &[Conventions],
    run: &Run,
) -> Result<(Vec<Dataset>, Vec<ReadReport>)> {
    let (models, files): (Vec<String>, Vec<String>) =
        sources.iter().cloned().partition(|source| model_file::is_model_file(Path::new(source)));
    let Some(first) = models.first() else {
        return Ok(qoscast_io::read_metrics(sources, options, known, run)?.into_iter().unzip());
    };
    check_only_for_files(options, first)?;
    let (mut metrics, mut reports) = (Vec::new(), Vec::new());
    for name in &models {
        add(&mut metrics, held_by(name, run)?, [first, name])?;
    }
    let known = Vec::from_iter(metrics.iter().map(|metric| Conventions::from(&metric.data)));
    if let Some(name) = files.first() {
        let options = ReadOptions { interval: None, ..options.clone() };
        let more;
        (more, reports) = qoscast_io::read_metrics(&files, &options, &known, run)?.into_iter().unzip();
        add(&mut metrics, more, [first, name])?;
    } else {
        metrics = chosen(metrics, &options.metrics(), first)?;
        for (side, path) in Side::BOTH.into_iter().zip([&options.users, &options.services]) {
            let Some(path) = path else { continue };
            let listed = read_attributes_like(path, side, &known[0], run)?;
            for Merged { data, .. } in &mut metrics {
                Arc::make_mut(if side == Side::User { &mut data.users } else { &mut data.services })
                    .overlay(&listed);
            }
        }
    }
    let positions = &metrics[0].data.positions;
    let of_files = positions.iter().filter(|position| position.file().is_some()).count();
    if 0 < of_files && of_files < positions.len() {
        run.notice("a model from a file of format 1 does not say which rows of an export it already has, so any that it has count twice");
    }
    if let Some(limit) = options.max_value {
        let first = options.metrics().first().and_then(|name| position(&metrics, name, true));
        let data = &mut metrics[first.unwrap_or(0)].data;
        data.max_value = Some(data.max_value.map_or(limit, |old| old.min(limit)));
        data.rows.iter_mut().filter(|row| row.value >= limit).for_each(|row| row.value = Observation::FAILED);
    }
    Ok((metrics.into_iter().map(|metric| metric.finish(options, run)).collect::<Result<_>>()?, reports))
}

impl Merged {
    fn finish(self, options: &ReadOptions, run: &Run) -> Result<Dataset> {
        let Self { mut data, starts } = self;
        data.symmetric |= options.symmetric;
        if let Some(timeline) = data.timeline {
            let is_dated = timeline.kind == TimeKind::Instant;
            let removed = if is_dated { remove_duplicates(&mut data.rows, &starts).len() } else { 0 };
            if removed > 0 {
                run.notice(describe_duplicates(removed));
            }
            let runs = TimeRuns::new(timeline.kind, &data.rows);
            data.timeline = Some(Timeline::of(&runs, &data.rows, slice_length(options)?)?);
        }
        Ok(data)
    }
}

fn names(metrics: &[Merged]) -> Vec<&str> {
    metrics.iter().map(|metric| metric.data.names.value.as_str()).collect()
}

fn position(metrics: &[Merged], name: &str, is_alone: bool) -> Option<usize> {
    find_metric(name, is_alone, &names(metrics))
}

/// Appends each of one source's data sets to its metric, or else adds it as a further one.
fn add(metrics: &mut Vec<Merged>, sets: Vec<Dataset>, sources: [&str; 2]) -> Result<()> {
    let (earlier, is_alone) = (metrics.len(), sets.len() == 1);
    for data in sets {
        match position(&metrics[..earlier], &data.names.value, is_alone).map(|at| &mut metrics[at]) {
            Some(known) => append(&mut known.data, &mut known.starts, data, sources)?,
            None => metrics.push(Merged { data, starts: vec![0] }),
        }
    }
    Ok(())
}

/// The `wanted` metrics in their order, or all if none is named.
fn chosen(mut metrics: Vec<Merged>, wanted: &[&str], model: &str) -> Result<Vec<Merged>> {
    if wanted.is_empty() {
        return Ok(metrics);
    }
    let (held, is_alone) = (names(&metrics).join(", "), metrics.len() == 1);
    let take = |name: &&str| {
        let lacks =
            || {
                Error::unknown(Named::Column, name, format!("{model} has no metric {name:?}"))
                    .advise(message!["give ", Parameter::ValueColumn, " any of {held}"])
            };
        position(&metrics, name, is_alone).map(|at| metrics.remove(at)).ok_or_else(lacks)
    };
    wanted.iter().map(take).collect()
}

/// Refuses a choice of rows that would leave those of a model file as they are.
fn check_only_for_files(options: &ReadOptions, model: &str) -> Result<()> {
    match options.since.is_some() || options.until.is_some() {
        true => Err(Error::usage(message![
            Parameter::Since,
            " and ",
            Parameter::Until,
            " do not apply to the measurements in {model}; leave them out"
        ])),
        false => Ok(()),
    }
}

fn held_by(name: &str, run: &Run) -> Result<Vec<Dataset>> {
    let held = |contents: &Contents| {
        let data = contents.dataset();
        let forgotten =
            contents.describe_forgotten(data.rows.len()).map(|text| format!("; {text}")).unwrap_or_default();
        run.notice(format!(
            "read {} measurements of {} from the model {name}{forgotten}",
            data.rows.len(),
            data.names.value
        ));
        data
    };
    Ok(Contents::open(Path::new(name))?.iter().map(held).collect())
}

fn append(
    data: &mut Dataset,
    starts: &mut Vec<usize>,
    more: Dataset,
    [first, name]: [&str; 2],
) -> Result<()> {
    let kind = |data: &Dataset| data.timeline.map(|timeline| timeline.kind);
    let differing = if kind(data) != kind(&more) {
        Some("count time differently; give both the same kind of time, or none")
    } else {
        let stated = data.unit.as_ref().zip(more.unit.as_ref());
        stated.is_some_and(|(a, b)| a != b).then_some("have different units; fit them apart")
    };
    if let Some(how) = differing.filter(|_| !more.rows.is_empty()) {
        return Err(Error::data(format!("{first} and {name} {how}")));
    }
    let users = Arc::make_mut(&mut data.users).overlay(&more.users);
    let services = Arc::make_mut(&mut data.services).overlay(&more.services);
    starts.push(data.rows.len());
    let renumber = |row: Observation| Observation {
        user: users[row.user as usize],
        service: services[row.service as usize],
        ..row
    };
    data.rows.extend(more.rows.into_iter().map(renumber));
    more.positions.iter().for_each(|position| position.add_to(&mut data.positions));
    Ok(())
}
