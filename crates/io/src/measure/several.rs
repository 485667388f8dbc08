//! Several metrics of the same sources. Each is read in a pass of its own, by the rules for one.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use qoscast_core::{
    Better, ColumnNames, Dataset, Error, Message, Meter, Named, Observer, Parameter, Result, Run, message,
};

use super::row_attributes::VARIES;
use super::shared_failures;
use crate::cell::{Unit, listed, quoted};
use crate::quantity::Quantity;
use crate::table::TableReader;
use crate::{Conventions, ReadOptions, ReadReport, limits, names};

/// The reading of one metric.
pub(super) struct Pass {
    pub options: ReadOptions,
    /// The other metrics, asked for or known. With any, a source may lack this one.
    pub others: Vec<String>,
    /// No other is asked for, so values without a name are this metric's.
    pub is_alone: bool,
    /// The name under which earlier data has it.
    known_as: Option<String>,
    /// What to do instead if the option, commas and all, is the name of one column.
    uncut: Vec<Self>,
}

/// What a pass noticed beside its rows.
#[derive(Default)]
pub(super) struct Notes {
    /// The sources that do not have the metric.
    pub lacking: Vec<String>,
    /// It is a column, so its rows' outcomes are those of the other columns too.
    pub is_column: bool,
    /// A column's name is the whole option, commas and all.
    pub is_uncut_column: bool,
}

pub(super) struct PassResult {
    /// The refusal for want of rows, where there are none.
    pub read: Result<(Dataset, ReadReport)>,
    pub notes: Notes,
}

fn without_unit(name: &str) -> String {
    let words = names::words(name);
    let has_unit = words.len() > 1 && Unit::in_name(name).is_some();
    words[..words.len() - usize::from(has_unit)].concat()
}

fn same_but_for_unit(a: &str, b: &str) -> bool {
    names::same(a, b) || names::same(&without_unit(a), &without_unit(b))
}

/// Which of the `known` metrics `name` is. A lone one may go by any name that does not rule it out,
/// if `name` `is_alone` too.
pub fn find_metric(name: &str, is_alone: bool, known: &[&str]) -> Option<usize> {
    let could_be = |only: &str| {
        [name, only].into_iter().any(names::is_bare_value)
            || !Quantity::of(name).contradicts(&Quantity::of(only))
    };
    (known.iter().position(|own| names::same(own, name)))
        .or_else(|| known.iter().position(|own| same_but_for_unit(own, name)))
        .or_else(|| matches!(known, [only] if is_alone && could_be(only)).then_some(0))
}

impl Pass {
    pub fn only(options: ReadOptions) -> Self {
        Self { options, others: Vec::new(), is_alone: true, known_as: None, uncut: Vec::new() }
    }

    /// Those for the metrics that `options` name, or else for the `known` ones.
    pub fn all(options: &ReadOptions, known: &[Conventions]) -> Result<Vec<Self>> {
        let asked = options.metrics();
        let mut passes = Self::of(&asked, options, known)?;
        if let Some(whole) = options.value_column.as_deref().filter(|_| asked.len() > 1) {
            passes[0].uncut = Self::of(&[whole], options, known)?;
        }
        Ok(passes)
    }

    fn of(asked: &[&str], options: &ReadOptions, known: &[Conventions]) -> Result<Vec<Self>> {
        let known_names = Vec::from_iter(known.iter().map(|like| like.names.value.as_str()));
        let wanted = if asked.is_empty() { &known_names } else { asked };
        let place = |name: &str| find_metric(name, wanted.len() == 1, &known_names);
        let is_new = |name: &&str| !known.is_empty() && place(name).is_none();
        if wanted.len().max(known.len()) <= 1 && !wanted.iter().any(is_new) {
            let only = Self::only(ReadOptions { like: known.first().cloned(), ..options.clone() });
            return Ok(vec![Self { known_as: known_names.first().map(|&name| name.into()), ..only }]);
        } else if wanted.len() > limits::METRICS {
            return Err(Error::limit(format!(
                "{} metrics are more than the limit of {}",
                wanted.len(),
                limits::METRICS
            ))
            .advise(message!["name fewer with ", Parameter::ValueColumn]));
        }
        let pass = |(index, &name): (usize, &&str)| {
            let own = place(name);
            let newcomer = |first: &Conventions| Conventions {
                names: ColumnNames { value: name.into(), ..first.names.clone() },
                unit: None,
                max_value: None,
                ..first.clone()
            };
            let like = own.map(|own| known[own].clone()).or_else(|| known.first().map(newcomer));
            let mut options = ReadOptions { value_column: Some(name.into()), like, ..options.clone() };
            if index > 0 {
                (options.unit, options.max_value) = (None, None);
            }
            let known_as = own.map(|own| known_names[own].to_owned());
            let others = wanted.iter().chain(&known_names).map(|&other| other.to_owned());
            let others = others.filter(|other| other != name && Some(other) != known_as.as_ref()).collect();
            Self { options, others, is_alone: wanted.len() == 1, known_as, uncut: Vec::new() }
        };
        Ok(wanted.iter().enumerate().map(pass).collect())
    }

    /// The metric, if it is one of several.
    pub fn among_several(&self) -> Option<&str> {
        self.options.value_column.as_deref().filter(|_| !self.others.is_empty())
    }

    /// Whether a table with no names for its columns, such as a matrix, is this metric's.
    pub fn takes_unnamed(&self, table: &TableReader) -> bool {
        let Some(name) = self.among_several() else { return true };
        match table.hints.describe.and_then(|describe| describe(name)) {
            Some((own, _)) => Better::from_name(&own) == Better::from_name(name),
            None if table.headerless => self.is_alone || table.column_or_number(name).is_some(),
            None => self.is_alone || table.header.first().is_some_and(|corner| names::same(corner, name)),
        }
    }

    /// Points `options` at the metric's column, if it has one, and away from those of the others.
    pub fn choose_columns(&self, table: &TableReader, options: &mut ReadOptions, notes: &mut Notes) {
        let Some(name) = self.among_several() else { return };
        notes.is_uncut_column |= self
            .uncut
            .iter()
            .flat_map(|pass| &pass.options.value_column)
            .any(|whole| table.header.contains(whole));
        let find = |name: &str| {
            let is_called = |own: &String| {
                let described = table.hints.describe.and_then(|describe| describe(own));
                same_but_for_unit(&described.map_or(own.clone(), |(called, _)| called), name)
            };
            table.column_or_number(name).or_else(|| table.header.iter().position(is_called))
        };
        let own = find(name);
        if let Some(column) = own.filter(|_| !table.headerless) {
            (options.value_column, notes.is_column) = (Some(table.header[column].clone()), true);
        }
        let others = self.others.iter().filter_map(|other| find(other)).filter(|&other| Some(other) != own);
        // A share of lost packets still says which probes failed.
        let is_outcome =
            |name: &String| crate::names::OutcomeKind::of(name).is_some_and(|kind| kind.is_plain());
        options
            .ignore_column
            .extend(others.map(|other| table.header[other].clone()).filter(|name| !is_outcome(name)));
    }
}

/// Passes each notice on once.
struct UniqueNotices(Arc<dyn Observer>, Mutex<HashSet<Message>>);

impl Observer for UniqueNotices {
    fn start(&self, name: &str, total: u64) -> Box<dyn Meter> {
        self.0.start(name, total)
    }

    fn notice(&self, message: &Message) {
        if self.1.lock().is_ok_and(|mut said| said.insert(message.to_owned())) {
            self.0.notice(message);
        }
    }
}

/// What `read` finds in each of the passes. A metric of earlier data may be absent.
pub(super) fn gather(
    passes: &[Pass],
    run: &Run,
    read: impl Fn(&Pass, &Run) -> Result<PassResult>,
) -> Result<Vec<(Dataset, ReadReport)>> {
    let mut run = run.clone();
    run.observer = run.observer.map(|observer| Arc::new(UniqueNotices(observer, Mutex::default())) as _);
    let mut found = Vec::new();
    for pass in passes {
        let one = read(pass, &run)?;
        if one.notes.is_uncut_column {
            return gather(&pass.uncut, &run, read);
        }
        found.push(one);
    }
    let wanted = || listed(passes.iter().filter_map(|pass| pass.options.value_column.as_ref()));
    let is_unused = |source: &&String| found.iter().all(|one| one.notes.lacking.contains(source));
    if let Some(source) = found[0].notes.lacking.iter().find(is_unused) {
        let name = passes[0].options.value_column.as_deref().unwrap_or_default();
        return Err(Error::unknown(
            Named::Column,
            name,
            format!("{source} has no column or metric {}", wanted()),
        )
        .advise(message!["check ", Parameter::ValueColumn, ", which may also name a new metric"]));
    }
    let (mut metrics, mut are_columns, mut refusal) = (Vec::new(), Vec::new(), None);
    for (pass, PassResult { read, notes }) in passes.iter().zip(found) {
        match read {
            Ok((mut data, report)) => {
                if let Some(name) = &pass.known_as {
                    data.names.value.clone_from(name);
                }
                metrics.push((data, report));
                are_columns.push(notes.is_column);
            }
            Err(empty) if pass.known_as.is_some() => refusal = refusal.or(Some(empty)),
            Err(empty) if notes.lacking.is_empty() || notes.is_column => return Err(empty),
            Err(_) => {
                let name = pass.among_several().unwrap_or_default();
                let message = format!("{} has no column or metric {}", notes.lacking[0], quoted(name));
                return Err(Error::unknown(Named::Column, name, message)
                    .advise(message!["check ", Parameter::ValueColumn]));
            }
        }
    }
    if let Some(refusal) = refusal.filter(|_| metrics.is_empty()) {
        return Err(refusal);
    }
    drop_false_attributes(&mut metrics);
    shared_failures::apportion(&mut metrics, &are_columns);
    Ok(metrics)
}

/// A column that varies in one metric's rows holds for another's few rows only by chance.
fn drop_false_attributes(metrics: &mut [(Dataset, ReadReport)]) {
    let left_out =
        metrics.iter().flat_map(|(_, report)| &report.left_out).filter(|left| left.reason == VARIES);
    for column in Vec::from_iter(left_out.map(|left| left.column.clone())) {
        for (data, report) in
            metrics.iter_mut().filter(|(_, report)| report.left_out.iter().all(|left| left.column != column))
        {
            for entities in [&mut data.users, &mut data.services] {
                Arc::make_mut(entities).columns.retain(|own| own.name != column);
            }
            [report.user_attributes, report.service_attributes] =
                Conventions::attribute_names([&data.users, &data.services]);
        }
    }
}
