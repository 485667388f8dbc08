//! Measurements from files and from model files, which hold theirs.

use std::path::Path;
use std::sync::Arc;

use qoscast_core::{
    Dataset, Error, Observation, Result, Run, Side, TimeKind, TimeRuns, Timeline, describe_duplicates,
    model_file, remove_duplicates,
};
use qoscast_io::{Conventions, ReadOptions, ReadReport, read_attributes_like, read_dataset, slice_length};

use crate::model::Contents;

/// Like [`read_dataset`], but a source may be a model file. The report is of the other sources.
pub fn read_data(
    sources: &[String],
    options: &ReadOptions,
    run: &Run,
) -> Result<(Dataset, Option<ReadReport>)> {
    let (models, files): (Vec<String>, Vec<String>) =
        sources.iter().cloned().partition(|source| model_file::is_model_file(Path::new(source)));
    let Some((first, others)) = models.split_first() else {
        return read_dataset(sources, options, run).map(|(data, report)| (data, Some(report)));
    };
    check_only_for_files(options, first)?;
    let (mut data, mut starts, mut report) = (held_by(first, run)?, vec![0], None);
    for name in others {
        append(&mut data, &mut starts, held_by(name, run)?, [first, name])?;
    }
    let like = Conventions::from(&data);
    if let Some(name) = files.first() {
        let (more, read) =
            read_dataset(&files, &ReadOptions { like: Some(like), interval: None, ..options.clone() }, run)?;
        report = Some(read);
        append(&mut data, &mut starts, more, [first, name])?;
    } else {
        let lists = [(&options.users, &mut data.users), (&options.services, &mut data.services)];
        for (side, (path, entities)) in Side::BOTH.into_iter().zip(lists) {
            if let Some(path) = path {
                Arc::make_mut(entities).overlay(&read_attributes_like(path, side, &like, run)?);
            }
        }
    }
    data.symmetric |= options.symmetric;
    if let Some(limit) = options.max_value {
        data.max_value = Some(data.max_value.map_or(limit, |old| old.min(limit)));
        data.rows.iter_mut().filter(|row| row.value >= limit).for_each(|row| row.value = Observation::FAILED);
    }
    if let Some(timeline) = data.timeline {
        let removed = if timeline.kind == TimeKind::Instant {
            remove_duplicates(&mut data.rows, &starts).len()
        } else {
            0
        };
        if removed > 0 {
            run.notice(describe_duplicates(removed));
        }
        let runs = TimeRuns::new(timeline.kind, &data.rows);
        data.timeline = Some(Timeline::of(&runs, &data.rows, slice_length(options)?)?);
    }
    let of_files = data.positions.iter().filter(|position| position.file().is_some()).count();
    if 0 < of_files && of_files < data.positions.len() {
        run.notice("a model from a file of format 1 does not say which rows of an export it already has, so any that it has count twice");
    }
    Ok((data, report))
}

/// Refuses a choice of rows that would leave those of a model file as they are.
fn check_only_for_files(options: &ReadOptions, model: &str) -> Result<()> {
    match options.since.is_some() || options.until.is_some() {
        true => Err(Error::Usage(format!(
            "--since and --until do not apply to the measurements in {model}; leave them out"
        ))),
        false => Ok(()),
    }
}

fn held_by(name: &str, run: &Run) -> Result<Dataset> {
    let contents = Contents::open(Path::new(name))?;
    let data = contents.dataset();
    let forgotten =
        contents.describe_forgotten(data.rows.len()).map(|text| format!("; {text}")).unwrap_or_default();
    run.notice(format!(
        "read {} measurements of {} from the model {name}{forgotten}",
        data.rows.len(),
        data.names.value
    ));
    Ok(data)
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
        return Err(Error::Data(format!("{first} and {name} {how}")));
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
