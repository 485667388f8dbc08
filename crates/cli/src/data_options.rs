//! The options that describe DATA, which are the same in every command.

use std::path::{Path, PathBuf};

use clap::Args;
use qoscast::io::{
    Conventions, DateOrder, DecimalMark, Layout, ReadOptions, Zero, read_attributes_like, read_listed,
};
use qoscast::request::one_of;
use qoscast::{Dataset, Entities, Model, Result, Run, Side};

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Data")]
pub struct DataOptions {
    /// A table of the users' attributes, such as country, network and position
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// A table of the services' attributes
    #[arg(long, value_name = "FILE")]
    services: Option<PathBuf>,
    /// The column that names the user
    #[arg(long, value_name = "NAME")]
    user_column: Option<String>,
    /// The user of every row, for a log that one client wrote
    #[arg(long, value_name = "ID", conflicts_with = "user_column")]
    user_id: Option<String>,
    /// The column that names the service
    #[arg(long, value_name = "NAME")]
    service_column: Option<String>,
    /// The column that holds the time, or none
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The column that holds the measured value, or the metric to read; A,B reads several
    #[arg(long, value_name = "NAMES")]
    value_column: Option<String>,
    /// The column or Prometheus series that is true where a probe succeeded, or none; NAME=A,B lists the successes
    #[arg(long, value_name = "NAME")]
    success_column: Option<String>,
    /// The column that is true, or not 0, where a probe failed; NAME=A,B lists the failures
    #[arg(long, value_name = "NAME")]
    failure_column: Option<String>,
    /// A column that is to be given no meaning
    #[arg(long, value_name = "NAME")]
    ignore_column: Vec<String>,
    /// Read only the rows that have this value, or with != those that do not
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    conditions: Vec<String>,
    /// The unit of values that state none, such as ms
    #[arg(long)]
    unit: Option<String>,
    /// What a value of exactly 0 stands for
    #[arg(long, value_name = "MEANING")]
    #[arg(value_parser = one_of([("value", Zero::Value), ("missing", Zero::Missing), ("failed", Zero::Failed)]))]
    zero: Option<Zero>,
    /// Values from here up are time-outs
    #[arg(long, value_name = "VALUE")]
    max_value: Option<f32>,
    /// The length of a time slice, such as 15m [default: from 1m up, to make at most 200 slices]
    #[arg(long, value_name = "DURATION")]
    interval: Option<String>,
    /// A measurement of a to b also holds for b to a
    #[arg(long)]
    symmetric: bool,
    /// How to read a date such as 01/02/2024, where the file does not show it
    #[arg(long, value_name = "ORDER")]
    #[arg(value_parser = one_of([("day-first", DateOrder::DayFirst), ("month-first", DateOrder::MonthFirst)]))]
    date_order: Option<DateOrder>,
    /// The decimal mark, where the file does not show it
    #[arg(long, value_name = "MARK")]
    #[arg(value_parser = one_of([("point", DecimalMark::Point), ("comma", DecimalMark::Comma)]))]
    decimal: Option<DecimalMark>,
    /// One measurement a row, or one user a row, where the file does not show it
    #[arg(long, value_parser = one_of([("long", Layout::Long), ("matrix", Layout::Matrix)]))]
    layout: Option<Layout>,
    /// The series to read from a Prometheus server [default: probe_duration_seconds]
    #[arg(long, value_name = "SERIES")]
    query: Option<String>,
    /// A further HTTP header for Prometheus, such as 'X-Scope-OrgID: team'
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Read from this time, or for this long [default: 24h of Prometheus, all of a file]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Read up to this time, or up to this long before the present
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl DataOptions {
    /// `like` is what a model, or the training data, has already established.
    pub fn read_options(&self, like: Option<Conventions>) -> ReadOptions {
        ReadOptions {
            users: self.users.clone(),
            services: self.services.clone(),
            user_column: self.user_column.clone(),
            service_column: self.service_column.clone(),
            time_column: self.time_column.clone(),
            value_column: self.value_column.clone(),
            max_value: self.max_value,
            interval: self.interval.clone(),
            symmetric: self.symmetric,
            success_column: self.success_column.clone(),
            failure_column: self.failure_column.clone(),
            ignore_column: self.ignore_column.clone(),
            conditions: self.conditions.clone(),
            user_id: self.user_id.clone(),
            unit: self.unit.clone(),
            zero: self.zero,
            date_order: self.date_order,
            decimal: self.decimal,
            layout: self.layout,
            query: self.query.clone(),
            headers: self.header.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
            like,
        }
    }

    pub fn attribute_files(&self) -> impl Iterator<Item = &Path> {
        self.users.iter().chain(&self.services).map(PathBuf::as_path)
    }

    /// Reads each metric of DATA, and says in one line how it was understood.
    pub fn read(&self, sources: &[String], known: &[Conventions], run: &Run) -> Result<Vec<Dataset>> {
        let (data, reports) = qoscast::read_data(sources, &self.read_options(None), known, run)?;
        reports.iter().for_each(|report| run.notice(report.one_line()));
        Ok(data)
    }

    fn attributes(&self, model: &Model, run: &Run) -> Result<[Entities; 2]> {
        let read = |path: &Option<PathBuf>, side| match path {
            Some(path) => read_attributes_like(path, side, &model.conventions(), run),
            None => Ok(Entities::default()),
        };
        Ok([read(&self.users, Side::User)?, read(&self.services, Side::Service)?])
    }

    /// The model in the file, which also knows the entities of `--users` and `--services`.
    pub fn load_model(&self, path: &Path, run: &Run) -> Result<Model> {
        let model = Model::open(path, run)?;
        self.attributes(&model, run).map(|[users, services]| model.with_attributes(&users, &services))
    }

    /// Likewise, for a decision that reads weights or addresses, which may have changed since the fit.
    pub fn load_model_with_newer_attributes(&self, path: &Path, run: &Run) -> Result<Model> {
        let model = Model::open(path, run)?;
        self.attributes(&model, run).map(|[users, services]| model.with_newer_attributes(&users, &services))
    }
}

/// The services in a file, if one is named. `model` takes in the attributes beside them.
pub fn listed_services(path: Option<&Path>, model: &mut Model, run: &Run) -> Result<Option<Vec<String>>> {
    let Some(path) = path else { return Ok(None) };
    let services = read_listed(path, Side::Service, &model.conventions(), run)?;
    if !services.columns.is_empty() {
        *model = model.with_newer_attributes(&Entities::default(), &services);
    }
    Ok(Some(services.ids.names().map(String::from).collect()))
}
