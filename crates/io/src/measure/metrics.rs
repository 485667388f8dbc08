//! Tables with one row for each metric, and the rule that two metrics are never pooled.

use std::collections::VecDeque;

use foldhash::HashMap;
use qoscast_core::{Error, Ids, Named, Parameter, Result, message};

use super::several::Pass;
use crate::cell::{is_number, is_same_cell, listed, quoted};
use crate::names::OutcomeKind;
use crate::options::says_none;
use crate::quantity::{Quantity, is_metric_name};
use crate::roles::Roles;
use crate::table::{Chunk, Record, Rows, TableReader};
use crate::{ReadOptions, Texts, names};

/// These name a row's metric.
const METRIC_COLUMNS: [&str; 9] =
    ["metric", "metricname", "stat", "statistic", "measure", "measurename", "kpi", "variable", "aggregation"];
/// These do so with numbers.
const QUANTILE_COLUMNS: [&str; 3] = ["quantile", "percentile", "le"];
/// These tell kinds of probe apart, and may also just describe a user or a service.
const KIND_COLUMNS: [&str; 11] = [
    "field",
    "module",
    "phase",
    "direction",
    "measurement",
    "measurementtype",
    "testtype",
    "probetype",
    "checktype",
    "af",
    "ipversion",
];

const HOP_COLUMNS: [&str; 4] = ["hop", "hopnumber", "hopno", "hopindex"];

fn names_metrics(table: &TableReader, column: usize) -> bool {
    let (name, letters) = (table.header[column].as_str(), names::letters(&table.header[column]));
    let is_named = METRIC_COLUMNS.contains(&letters.as_str()) || ["_field", "__name__"].contains(&name);
    table.hints.metric == Some(name)
        || is_named && !table.cells(column).all(is_number)
        || QUANTILE_COLUMNS.contains(&letters.as_str()) && table.cells(column).collect::<Ids>().len() <= 30
}

fn mixed(column: &str, metrics: &Ids) -> Error {
    let first = metrics.names().next().unwrap_or_default();
    Error::data(format!(
        "the column {} shows that the data mixes {}",
        quoted(column),
        listed(metrics.names())
    ))
    .advise(message![
        "choose one, as with ",
        Parameter::ValueColumn.with(first),
        " or ",
        Parameter::Where.with(format!("{column}={first}"))
    ])
    .advise("several with commas between them")
}

/// Refuses a column that was given no role, if it tells metrics apart. `examples` are its first few
/// texts, `varies` says that it is no attribute, and `value` names the values.
pub(super) fn check_unused(name: &str, examples: &Ids, varies: bool, value: &str) -> Result<()> {
    let letters = names::letters(name);
    let is_named =
        [&METRIC_COLUMNS[..], &QUANTILE_COLUMNS, &KIND_COLUMNS].concat().contains(&letters.as_str());
    let families: Vec<_> = examples
        .names()
        .filter(|cell| is_metric_name(cell))
        .filter_map(|cell| Quantity::of(cell).family)
        .collect();
    let mixes_families = names::is_bare_value(value) && families.iter().any(|family| *family != families[0]);
    let tells_values = examples.names().any(is_metric_name)
        || ["name", "type", "kind", "key", "series"].contains(&letters.as_str());
    let is_kind =
        is_named || examples.names().all(is_metric_name) || names::is_bare_value(value) && tells_values;
    if varies && HOP_COLUMNS.contains(&letters.as_str()) {
        return Err(Error::data(format!(
"the column {} shows that the rows are hops of a path, of which only the last measures the service", quoted(name)))
.advise("keep the last of each").advise(message!["name the hop's address with ", Parameter::ServiceColumn, " and pass ", Parameter::IgnoreColumn.with(name)]));
    }
    if examples.len() > 1 && varies && is_kind || mixes_families {
        return Err(mixed(name, examples).advise(message![
            "pass ",
            Parameter::IgnoreColumn.with(name),
            " if they are one measure"
        ]));
    }
    Ok(())
}

fn another_metric(table: &TableReader, name: &str, earlier: &str) -> Error {
    Error::data(format!(
        "{} measures {}, but the earlier data measures {}",
        table.name(),
        quoted(name),
        quoted(earlier)
    ))
    .advise("give data of the same kind")
    .advise("give its column that name if they are one")
    .advise(message!["name both with ", Parameter::ValueColumn, " for a model of both"])
}

/// Refuses a table whose values, called `name`, are not what the `earlier` ones are.
pub(super) fn check_same(
    table: &TableReader,
    name: &str,
    earlier: &str,
    options: &ReadOptions,
) -> Result<()> {
    if names::same(name, earlier) || names::is_bare_value(name) || names::is_bare_value(earlier) {
        return Ok(());
    }
    let (now, before) = (Quantity::of(name), Quantity::of(earlier));
    let is_unrelated = before.family.is_some() && !now.is_named() && options.value_column.is_none();
    let has_both = table.column(earlier).is_some() && table.column(name).is_some();
    match now.contradicts(&before) || is_unrelated || has_both {
        true => Err(another_metric(table, name, earlier)),
        false => Ok(()),
    }
}

/// The column that names each row's metric. `wanted` is a metric that the user named.
fn metric_column(table: &TableReader, wanted: Option<&str>, options: &ReadOptions) -> Option<usize> {
    let columns = || (0..table.header.len()).filter(|&column| !options.ignores(&table.header[column]));
    let is_id = |column: usize| {
        let given = [&options.user_column, &options.service_column].into_iter().flatten();
        given.map(|name| table.column_or_number(name)).any(|id| id == Some(column))
            || names::is_id(&table.header[column])
    };
    let named: Vec<usize> =
        columns().filter(|&column| names_metrics(table, column) && !is_id(column)).collect();
    let Some(wanted) = wanted else {
        return named.first().copied();
    };
    let holds = |record: &Record| {
        let mut others =
            columns().filter(|&column| !is_number(wanted) && record.get(column) == wanted && !is_id(column));
        named
            .iter()
            .copied()
            .find(|&column| is_same_cell(wanted, record.get(column)))
            .or_else(|| others.next())
    };
    match named[..] {
        [only] if table.hints.metric.is_some() => Some(only),
        _ => table.search(holds).or(named.first().copied()),
    }
}

/// The rows of a table, sorted by what their metrics are for.
#[derive(Default)]
struct RowsByMetric {
    metrics: Ids,
    /// The rows of each metric that may turn out to be the chosen one.
    candidates: HashMap<String, Rows>,
    /// The rows that name no metric and have no value: failures of every metric.
    of_all: Rows,
    outcome_metrics: Ids,
    /// For each user, service and time, the rows of each outcome metric in their order.
    outcomes: HashMap<String, Vec<VecDeque<(u64, Texts)>>>,
}

/// The table of one metric, with those that are outcomes as columns beside it; or else `table`
/// itself, if it does not have a row for each metric. `options` are changed to name the values.
/// `None` if it lacks a metric that is one of several.
pub(super) fn choose(
    mut table: TableReader,
    options: &mut ReadOptions,
    pass: &Pass,
) -> Result<Option<TableReader>> {
    let may_lack = pass.among_several().is_some();
    let is_metric = |option: &Option<String>| {
        let name = option.as_deref().filter(|_| !says_none(option))?;
        let bare = name.split('=').next().unwrap_or(name);
        (table.column_or_number(name).is_none() && table.column(bare).is_none()).then(|| bare.to_owned())
    };
    let [wanted, success, failure] =
        [&options.value_column, &options.success_column, &options.failure_column].map(is_metric);
    let Some(column) =
        (!table.headerless).then(|| metric_column(&table, wanted.as_deref(), options)).flatten()
    else {
        let unnamed = table.hints.value.filter(|_| table.hints.values_unnamed && pass.is_alone);
        if may_lack && wanted.is_some() && unnamed.is_none() && !table.headerless {
            return Ok(None);
        }
        if let (Some(name), Some(value)) = (wanted, unnamed) {
            table.header.iter_mut().filter(|own| *own == value).take(1).for_each(|own| own.clone_from(&name));
        }
        return Ok(Some(table));
    };
    let heading = table.header[column].clone();
    let mut plain = options.clone();
    plain.ignore_column.push(heading.clone());
    plain.value_column.take_if(|_| wanted.is_some());
    plain.success_column.take_if(|_| success.is_some());
    plain.failure_column.take_if(|_| failure.is_some());
    let roles = Roles::find(&table, &plain)?;
    let (value, width) = (table.header[roles.value].clone(), table.header.len());
    let name_of = |metric: &str| {
        let metric = if is_number(metric) { format!("{heading}_{metric}") } else { metric.to_owned() };
        match names::letters(&value).contains(&names::letters(&metric)) {
            true => value.clone(),
            false if names::is_bare_value(&value) => metric,
            false => format!("{metric}_{value}"),
        }
    };
    let times = roles.pair.time.iter().flat_map(|time| [Some(time.main), time.clock]).flatten();
    let keys: Vec<usize> = roles.pair.ids.into_iter().chain(times).collect();
    let key = |record: &Record| keys.iter().map(|&column| record.get(column)).collect::<Vec<_>>().join("\0");

    let earlier = options.like.as_ref().map(|like| like.names.value.as_str());
    let is_earlier = |metric: &str| earlier.is_some_and(|earlier| names::same(earlier, &name_of(metric)));
    let is_wanted = |metric: &str| {
        let is_called =
            |wanted| is_same_cell(wanted, metric) || may_lack && names::same(wanted, &name_of(metric));
        wanted.as_deref().is_some_and(is_called)
    };
    let (usual, joins) =
        (table.hints.usual_metric, table.hints.success.is_none() && !says_none(&options.success_column));
    let is_outcome = |metric: &str| {
        let is_given = [&success, &failure].into_iter().flatten().any(|name| name == metric);
        is_given
            || joins
                && !is_wanted(metric)
                && !is_earlier(metric)
                && OutcomeKind::of(metric).is_some_and(OutcomeKind::is_plain)
    };
    let mut found = RowsByMetric::default();
    table.visit_rows(&mut |record| {
        let metric = record.get(column);
        if may_lack && metric.is_empty() && record.get(roles.value).is_empty() {
            found.of_all.push(record.line, record.cells(width));
            return Ok(());
        }
        let is_new = found.metrics.find(metric).is_none() && found.outcome_metrics.find(metric).is_none();
        if is_new && is_outcome(metric) {
            found.outcome_metrics.intern(metric);
        } else if is_new {
            let is_first = found.metrics.intern(metric) == 0;
            if is_wanted(metric)
                || wanted.is_none() && (is_first || is_earlier(metric) || usual == Some(metric))
            {
                found.candidates.insert(metric.to_owned(), Rows::default());
            }
        }
        if let Some(rows) = found.candidates.get_mut(metric) {
            rows.push(record.line, record.cells(width));
        } else if let Some(number) = found.outcome_metrics.find(metric) {
            let queues = found.outcomes.entry(key(record)).or_default();
            queues.resize_with(found.outcome_metrics.len(), VecDeque::new);
            queues[number as usize].push_back((record.line, record.cells(width).collect()));
        }
        Ok(())
    })?;

    let among = |test: &dyn Fn(&str) -> bool| found.metrics.names().find(|metric| test(metric));
    let chosen = match &wanted {
        Some(wanted) => among(&is_wanted).or((!found.of_all.is_empty()).then_some(wanted.as_str())),
        None => among(&is_earlier).or(among(&|metric| usual == Some(metric) || found.metrics.len() == 1)),
    };
    let Some(chosen) = chosen.map(str::to_owned) else {
        let all = listed(found.metrics.names().chain(found.outcome_metrics.names()));
        return match &wanted {
            _ if table.sample.is_empty() => {
                *options = plain;
                table.with_rows(table.header.clone(), Rows::default()).map(Some)
            }
            Some(_) if may_lack => Ok(None),
            None if !found.metrics.is_empty() => Err(mixed(&heading, &found.metrics).within(table.name())),
            None => Err(Error::data(format!("{} holds only {all}", table.name())).advise(message![
                "name one with ",
                Parameter::ValueColumn,
                " if it is the value"
            ])),
            Some(wanted) => {
                let message = format!("{} has no column or metric {}", table.name(), quoted(wanted));
                Err(Error::unknown(Named::Column, wanted, message).advise(message![
                    "give ",
                    Parameter::ValueColumn,
                    " one of {all}"
                ]))
            }
        };
    };
    if let Some(before) = among(&is_earlier).filter(|before| *before != chosen) {
        return Err(another_metric(&table, &chosen, before));
    }
    let mut header = table.header.clone();
    // A column with no name is not used.
    (header[column], header[roles.value]) = (String::new(), name_of(&chosen));
    options.value_column = Some(name_of(&chosen));
    header.extend(found.outcome_metrics.names().map(str::to_owned));
    let rows = found.join(&chosen, &table, roles.value, key)?;
    table.with_rows(header, rows).map(Some)
}

impl RowsByMetric {
    /// The chosen metric's rows with their outcomes, and then the outcomes that have no value.
    fn join(
        mut self,
        chosen: &str,
        table: &TableReader,
        value: usize,
        key: impl Fn(&Record) -> String,
    ) -> Result<Rows> {
        let mut values = self.candidates.remove(chosen).unwrap_or_default();
        self.of_all.visit(&table.origin, &mut |record| {
            values.push(record.line, record.fields);
            Ok(())
        })?;
        if self.outcomes.is_empty() {
            return Ok(values);
        }
        let mut rows = Rows::default();
        let next = |queues: &mut Vec<VecDeque<(u64, Texts)>>| {
            queues.iter_mut().map(VecDeque::pop_front).collect::<Vec<_>>()
        };
        let text = |outcome: &Option<(u64, Texts)>| {
            outcome.as_ref().map_or("", |(_, row)| row.get(value)).to_owned()
        };
        values.visit(&table.origin, &mut |record| {
            let outcomes = self.outcomes.get_mut(&key(record)).map(next).unwrap_or_default();
            rows.push(
                record.line,
                record.fields.iter().map(|&cell| cell.to_owned()).chain(outcomes.iter().map(text)),
            );
            Ok(())
        })?;
        let mut lone = Vec::new();
        for queues in self.outcomes.values_mut() {
            lone.extend(
                std::iter::repeat_with(|| next(queues))
                    .take_while(|outcomes| outcomes.iter().any(Option::is_some)),
            );
        }
        lone.sort_by_key(|outcomes| outcomes.iter().flatten().map(|(line, _)| *line).min());
        for outcomes in &lone {
            let Some((line, row)) = outcomes.iter().flatten().next() else { continue };
            let cells = row
                .iter()
                .enumerate()
                .map(|(column, cell)| if column == value { "" } else { cell }.to_owned());
            rows.push(*line, cells.chain(outcomes.iter().map(text)));
        }
        Ok(rows)
    }
}
