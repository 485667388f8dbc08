//! Decides which column of a table is what.

use qoscast_core::{ColumnNames, Error, Named, Parameter, Result, Side, TimeKind, message};

use crate::ReadOptions;
use crate::cell::{Unit, is_missing, is_number, is_value, kind_of_time, listed, quoted};
use crate::column::TimeColumns;
use crate::names;
use crate::names::OutcomeKind;
use crate::options::says_none;
use crate::outcome::{Outcome, is_outcome};
use crate::quantity::{Family, Quantity};
use crate::table::{Format, TableReader, UNNAMED_INDEX};

/// The columns that make a pair.
pub(crate) struct PairColumns {
    pub ids: [usize; 2],
    pub time: Option<TimeColumns>,
    /// Named columns with no role, which may hold attributes.
    pub others: Vec<usize>,
}

pub(crate) struct Roles {
    pub pair: PairColumns,
    pub value: usize,
    pub unit: Option<usize>,
    pub outcomes: Vec<Outcome>,
}

/// Whether the first line is a row of data and not a header.
pub(crate) fn starts_with_data(table: &TableReader) -> bool {
    let is_data = |cell: &String| {
        !cell.is_empty() && (is_number(cell) || is_missing(cell) || kind_of_time(cell).is_some())
    };
    // A header may have names such as 50% or 0.99 beside its plain ones.
    let heads_numbers = |(column, name): (usize, &String)| {
        let mut cells = table.cells(column).peekable();
        (names::value_rank(name) == Some(0) || names::is_plain_time(name))
            && !is_data(name)
            && cells.peek().is_some()
            && cells.take(20).all(is_value)
    };
    table.is_text()
        && table.header.iter().any(is_data)
        && !table.header.iter().enumerate().any(heads_numbers)
        && table.header.iter().filter(|name| names::is_id(name)).count() < 2
}

/// What a column is for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    User,
    Service,
    Time,
    Value,
    Success,
    Failure,
    Unit,
}

impl Role {
    /// The option that names the column.
    fn parameter(self) -> Option<Parameter> {
        match self {
            Self::User => Some(Parameter::UserColumn),
            Self::Service => Some(Parameter::ServiceColumn),
            Self::Time => Some(Parameter::TimeColumn),
            Self::Value => Some(Parameter::ValueColumn),
            Self::Success => Some(Parameter::SuccessColumn),
            Self::Failure => Some(Parameter::FailureColumn),
            Self::Unit => None,
        }
    }
}

impl From<Side> for Role {
    fn from(side: Side) -> Self {
        [Self::User, Self::Service][side as usize]
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(["user", "service", "time", "value", "success", "failure", "unit"][*self as usize])
    }
}

struct ColumnChooser<'a> {
    table: &'a TableReader,
    options: &'a ReadOptions,
    taken: Vec<bool>,
}

impl<'a> ColumnChooser<'a> {
    fn new(table: &'a TableReader, options: &'a ReadOptions) -> Result<Self> {
        table.check_table_width()?;
        let taken = table.header.iter().map(|name| name.is_empty() || options.ignores(name)).collect();
        Ok(Self { table, options, taken })
    }

    fn noun(&self) -> &'static str {
        if self.table.format == Format::Prometheus { "label" } else { "column" }
    }

    fn free(&self) -> impl Iterator<Item = usize> + use<'_, 'a> {
        (0..self.taken.len()).filter(|&column| !self.taken[column])
    }

    /// The columns that may hold attributes.
    fn others(&self) -> Vec<usize> {
        let is_statistic = |column| self.table.hints.sums_up && self.mostly(column, is_number);
        // A status that another column overrules would still give the answer away.
        let is_overruled = |column| {
            OutcomeKind::of(self.name(column)).is_some_and(|kind| kind.is_plain() && !kind.is_count())
                && is_outcome(self.table, column)
        };
        self.free()
            .filter(|&column| {
                self.name(column) != UNNAMED_INDEX && !is_statistic(column) && !is_overruled(column)
            })
            .collect()
    }

    fn name(&self, column: usize) -> &'a str {
        &self.table.header[column]
    }

    fn mostly(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        let cells = self.table.cells(column).filter(|cell| !is_missing(cell)).take(100);
        2 * cells.clone().filter(|cell| test(cell)).count() > cells.count()
    }

    /// The one free column of the lowest rank.
    fn best(&mut self, role: Role, rank: impl Fn(&Self, usize) -> Option<u8>) -> Result<Option<usize>> {
        let ranked: Vec<(u8, usize)> =
            self.free().filter_map(|column| Some((rank(self, column)?, column))).collect();
        let lowest = ranked.iter().map(|found| found.0).min();
        let best: Vec<usize> =
            ranked.iter().filter(|found| Some(found.0) == lowest).map(|found| found.1).collect();
        match best[..] {
            [] => Ok(None),
            [column] => {
                self.taken[column] = true;
                Ok(Some(column))
            }
            [first, second, ..] => {
                let names = listed(best.iter().map(|&column| self.name(column)));
                let fault = Error::data(format!("the {role} could be any of the {}s {names}", self.noun()));
                Err(fault.within(self.table.name()).advise(match role.parameter() {
                    Some(option) if self.name(first) == self.name(second) => {
                        message!["choose one with ", option.with((first + 1).to_string()), ", by its number"]
                    }
                    Some(option) => message!["choose one with ", option],
                    None => message!["give the others to ", Parameter::IgnoreColumn],
                }))
            }
        }
    }

    fn named(&mut self, role: Role, name: &str) -> Result<Option<usize>> {
        self.best(role, |this, column| {
            names::same(this.name(column), name).then(|| (this.name(column) != name).into())
        })
    }

    /// The column that an option names, or numbers from 1.
    fn given(&mut self, role: Role, option: &Option<String>) -> Result<Option<usize>> {
        let (Some(name), Some(parameter)) = (option, role.parameter()) else {
            return Ok(None);
        };
        if let Some(column) = self.named(role, name)? {
            return Ok(Some(column));
        }
        let number = name.parse::<usize>().ok();
        if let Some(column) = self.best(role, |_, column| (Some(column + 1) == number).then_some(0))? {
            return Ok(Some(column));
        }
        let noun = self.noun();
        Err(match self.table.header.iter().any(|other| names::same(other, name)) {
            true => Error::data(message![
                parameter.with(name),
                " names a {noun} that has another role; name another"
            ]),
            false => Error::unknown(
                Named::Column,
                name,
                format!("{} has no {noun} {}", self.table.name(), quoted(name)),
            )
            .advise(message!["give ", parameter, " one of ", listed(&self.table.header)]),
        })
    }

    /// The column that has the name it had in earlier data, or else the one that the format defines.
    fn familiar(
        &mut self,
        role: Role,
        name: impl Fn(&ColumnNames) -> Option<&String>,
        defined: Option<&str>,
    ) -> Result<Option<usize>> {
        let earlier = self.options.like.as_ref().and_then(|like| name(&like.names));
        for name in earlier.map(String::as_str).into_iter().chain(defined) {
            // A tool may leave a column empty, and it then means nothing.
            let is_unused =
                |column| defined.is_some_and(|own| own != name) && self.table.cells(column).next().is_none();
            if !self.table.column(name).is_some_and(is_unused)
                && let Some(column) = self.named(role, name)?
            {
                return Ok(Some(column));
            }
        }
        Ok(None)
    }

    fn not_found(&self, role: Role) -> Error {
        let (table, noun) = (self.table.name(), self.noun());
        let one_client = message!["pass ", Parameter::UserId.with("ID"), " if one client wrote it"];
        let matrix = message![
            "pass ",
            Parameter::Layout.with("matrix"),
            " if each row is a user and each column a service"
        ];
        let free = listed(self.free().map(|column| self.name(column)));
        let Some(option) = role.parameter().filter(|_| !free.is_empty()) else {
            let fault =
                Error::data(format!("{table} has no {role} {noun}, only {}", listed(&self.table.header)))
                    .advise("add one");
            return if role == Role::User { fault.advise(one_client) } else { fault };
        };
        let fault = Error::data(format!("{table}: cannot tell which {noun} is the {role}, of {free}"));
        let name_it = message!["name it with ", option];
        match role {
            _ if matches!(self.table.format, Format::Prometheus) => fault.advise(name_it),
            _ if self.table.headerless => {
                fault.advise(name_it.then(" and its number")).advise("add a header")
            }
            Role::Value => fault.advise(name_it),
            Role::User if self.table.hints.tool.is_some() => fault.advise(name_it).advise(one_client),
            Role::User => fault.advise(name_it).advise(one_client).advise(matrix),
            _ => fault.advise(name_it).advise(matrix),
        }
    }

    /// The ids and the time, as far as options and earlier data name them.
    fn stated(&mut self) -> Result<[Option<usize>; 3]> {
        let (options, known) = (self.options, self.table.hints);
        let timeless = says_none(&options.time_column);
        let mut found = [
            self.given(Role::User, &options.user_column)?,
            self.given(Role::Service, &options.service_column)?,
            if timeless { None } else { self.given(Role::Time, &options.time_column)? },
        ];
        if found[0].is_none() {
            found[0] = self.familiar(Role::User, |names| Some(&names.user), known.user)?;
        }
        if found[1].is_none() {
            found[1] = self.familiar(Role::Service, |names| Some(&names.service), known.service)?;
        }
        if found[2].is_none() && !timeless {
            found[2] = self.familiar(Role::Time, |names| names.time.as_ref(), known.time)?;
        }
        Ok(found)
    }

    fn time_rank(&self, column: usize) -> Option<u8> {
        let (name, is_instant) =
            (self.name(column), |cell: &str| kind_of_time(cell) == Some(TimeKind::Instant));
        if self.table.headerless {
            // The third column numbers slices in WS-DREAM's order; other tools put a date last.
            let dated = |column| self.mostly(column, is_instant);
            let time = if dated(3) && !dated(2) { 3 } else { 2 };
            (self.taken.len() == 4 && column == time).then_some(0)
        } else if names::is_plain_time(name) {
            // Beside a date, a column of clock times is only its second half.
            (self.table.sample.is_empty() || self.mostly(column, |_| true))
                .then(|| if self.is_clock(column) { 3 } else { (names::letters(name) == "date").into() })
        } else {
            ((names::mentions_time(name) || self.is_dated_index(column)) && self.mostly(column, is_instant))
                .then_some(2)
        }
    }

    fn is_dated_index(&self, column: usize) -> bool {
        self.table.is_index(column) && !self.mostly(column, is_number)
    }

    fn is_clock(&self, column: usize) -> bool {
        self.mostly(column, |cell| matches!(cell.find(':'), Some(1 | 2)))
    }

    fn time(&mut self, stated: Option<usize>) -> Result<Option<TimeColumns>> {
        let main = match stated {
            None if says_none(&self.options.time_column) => None,
            None => self.best(Role::Time, Self::time_rank)?,
            stated => stated,
        };
        let Some(main) = main else {
            return Ok(None);
        };
        let dates = self.mostly(main, |cell| !cell.contains(':') && !is_number(cell));
        let clock = |this: &Self, column| {
            (dates && names::is_plain_time(this.name(column)) && this.is_clock(column)).then_some(0)
        };
        Ok(Some(TimeColumns { main, clock: self.best(Role::Time, clock)? }))
    }

    fn ids(&mut self, stated: [Option<usize>; 2]) -> Result<[usize; 2]> {
        let mut ids = [0; 2];
        for side in Side::BOTH {
            let rank = |this: &Self, column: usize| match this.name(column) {
                _ if this.table.headerless => (column == side as usize).then_some(0),
                name if names::value_rank(name).is_some()
                    || OutcomeKind::of(name).is_some_and(OutcomeKind::is_plain) =>
                {
                    None
                }
                name => names::id_rank(name, side),
            };
            let found = stated[side as usize]
                .map_or_else(|| self.best(side.into(), rank), |column| Ok(Some(column)))?;
            ids[side as usize] = found.ok_or_else(|| self.not_found(side.into()))?;
        }
        Ok(ids)
    }

    /// The columns that options or the format give as outcomes.
    fn stated_outcomes(&mut self) -> Result<Vec<OutcomeOption<'a>>> {
        let (mut stated, options) = (Vec::new(), self.options);
        let success = options.success_column.as_ref().filter(|_| !says_none(&options.success_column));
        for (role, option) in [(Role::Success, success), (Role::Failure, options.failure_column.as_ref())] {
            let Some(option) = option else { continue };
            let listing = option.split_once('=').filter(|_| self.table.column(option).is_none());
            let name = listing.map_or(option.as_str(), |(name, _)| name);
            let column = self.given(role, &Some(name.to_owned()))?;
            let (marks_failures, cells) = (role == Role::Failure, listing.map(|(_, cells)| cells));
            stated.extend(column.map(|column| OutcomeOption { column, marks_failures, cells }));
        }
        if options.success_column.is_none() {
            let column = self.familiar(Role::Success, |_| None, self.table.hints.success)?;
            stated.extend(column.map(|column| OutcomeOption { column, marks_failures: false, cells: None }));
        }
        Ok(stated)
    }

    /// Takes the outcomes whose names are of a `wanted` kind.
    fn take_outcomes(&mut self, wanted: impl Fn(Option<OutcomeKind>) -> bool) -> Vec<usize> {
        let is_wanted = |&column: &usize| {
            let (name, kind) = (self.name(column), OutcomeKind::of(self.name(column)));
            // `dst_loss` is what is known of a side.
            let is_attribute = kind == Some(OutcomeKind::Loss)
                && names::side_prefix(name).is_some_and(|_| !name.starts_with("probe"));
            wanted(kind) && !is_attribute && is_outcome(self.table, column)
        };
        let columns: Vec<usize> = self.free().filter(is_wanted).collect();
        columns.iter().for_each(|&column| self.taken[column] = true);
        columns
    }

    fn value_rank(&self, column: usize) -> Option<u8> {
        let (name, numeric) = (self.name(column), self.mostly(column, is_value));
        let quantity = Quantity::of(name);
        let has_unit = || self.mostly(column, |cell| cell.ends_with(char::is_alphabetic) && is_number(cell));
        let is_total_time = ["timetotal", "totaltime"].contains(&names::letters(name).as_str());
        let named = (numeric && is_total_time).then_some(0).or(names::value_rank(name));
        let named = named.or_else(|| (numeric && (quantity.is_average() || has_unit())).then_some(2));
        match named.filter(|_| quantity.family != Some(Family::Loss)) {
            // `latency_class` is not meant beside `latency`, but a lone column of text is at fault.
            Some(rank) if numeric || self.table.cells(column).all(is_missing) => Some(rank),
            Some(_) => Some(3),
            None => (numeric
                && (named.is_some() || names::side_prefix(name).is_none())
                && !self.table.is_index(column)
                && !names::is_coordinate(name)
                && !names::words(name).last().is_some_and(|word| word == "id" || word == "port"))
            .then_some(4),
        }
    }

    fn value(&mut self) -> Result<usize> {
        if let Some(column) =
            self.familiar(Role::Value, |names| Some(&names.value), self.table.hints.value)?
        {
            return Ok(column);
        }
        let ranked: Vec<(usize, u8, Quantity)> = self
            .free()
            .filter_map(|column| Some((column, self.value_rank(column)?, Quantity::of(self.name(column)))))
            .collect();
        let is_minor = |quantity: &Quantity| matches!(quantity.family, Some(Family::Jitter | Family::Hops));
        let best_major = ranked.iter().filter(|found| !is_minor(&found.2)).map(|found| found.1).min();
        let has_average = ranked.iter().any(|found| found.2.is_average());
        let rank = |_: &Self, column| {
            let (_, rank, quantity) = ranked.iter().find(|found| found.0 == column)?;
            // Jitter or hops may be meant, but no more plainly than a time beside them.
            let rank = best_major
                .filter(|major| is_minor(quantity) && *major <= 2)
                .map_or(*rank, |major| major.max(*rank));
            (!has_average || !quantity.is_spread()).then_some(rank)
        };
        self.best(Role::Value, rank)?.ok_or_else(|| self.not_found(Role::Value))
    }
}

/// An outcome column as an option gives it.
struct OutcomeOption<'a> {
    column: usize,
    marks_failures: bool,
    cells: Option<&'a str>,
}

impl PairColumns {
    pub fn find(table: &TableReader, options: &ReadOptions) -> Result<Self> {
        let mut chooser = ColumnChooser::new(table, options)?;
        let [user, service, time] = chooser.stated()?;
        if let Some(value) =
            options.value_column.as_ref().or(options.like.as_ref().map(|like| &like.names.value))
        {
            // It is ignored, and must not be taken for the time.
            let _ = chooser.named(Role::Value, value);
        }
        let time = chooser.time(time)?;
        Ok(Self { ids: chooser.ids([user, service])?, time, others: chooser.others() })
    }

    /// The names of the user's, the service's and the time's column.
    pub fn names(&self, table: &TableReader) -> (String, String, Option<String>) {
        let name = |column: usize, role: &str| {
            if table.headerless { role.to_owned() } else { table.header[column].clone() }
        };
        (
            name(self.ids[0], "user"),
            name(self.ids[1], "service"),
            self.time.map(|time| name(time.main, "time")),
        )
    }
}

impl Roles {
    pub fn find(table: &TableReader, options: &ReadOptions) -> Result<Self> {
        let mut chooser = ColumnChooser::new(table, options)?;
        // With no header, a value column's name is only what to call the values.
        let label = table.headerless
            && options.value_column.as_ref().is_some_and(|name| !name.contains(|c: char| c.is_ascii_digit()));
        let value = if label { None } else { chooser.given(Role::Value, &options.value_column)? };
        let [user, service, time] = chooser.stated()?;
        let stated = chooser.stated_outcomes()?;
        let looks = !says_none(&options.success_column);
        // A plain success column has the last word over statuses and errors.
        let mut found =
            chooser.take_outcomes(|kind| looks && stated.is_empty() && kind == Some(OutcomeKind::Success));
        let looks_further = looks && stated.is_empty() && found.is_empty();
        let is_status = |kind: OutcomeKind| kind.is_plain() && !kind.is_count();
        found.extend(chooser.take_outcomes(|kind| looks_further && kind.is_some_and(is_status)));
        let time = chooser.time(time)?;
        let ids = chooser.ids([user, service])?;
        let value = value.map_or_else(|| chooser.value(), Ok)?;
        found.extend(chooser.take_outcomes(|kind| match kind {
            Some(kind) if kind.is_count() => looks && table.hints.success.is_none(),
            _ => looks_further,
        }));
        let stated = stated
            .iter()
            .map(|one| Ok(Outcome::given(table, one.column, value, one.marks_failures, one.cells)));
        let outcomes = stated.chain(found.iter().map(|&column| Outcome::found(table, column, value)));
        let outcomes = outcomes.collect::<Result<_>>()?;
        let unit = chooser.best(Role::Unit, |this, column| {
            let named = ["unit", "units"].contains(&names::letters(this.name(column)).as_str());
            (named && this.mostly(column, |cell| Unit::named(cell).is_some())).then_some(0)
        });
        let unit = unit.unwrap_or(None);
        Ok(Self { pair: PairColumns { ids, time, others: chooser.others() }, value, unit, outcomes })
    }
}
