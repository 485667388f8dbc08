//! The options that describe DATA, which are the same in every command.

use std::path::{Path, PathBuf};

use clap::Args;
use qoscast::io::{Conventions, ReadOptions, read_attributes, read_dataset};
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
    /// The column that names the service
    #[arg(long, value_name = "NAME")]
    service_column: Option<String>,
    /// The column that holds the time
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The column that holds the measured value
    #[arg(long, value_name = "NAME")]
    value_column: Option<String>,
    /// Values from here up are time-outs
    #[arg(long, value_name = "VALUE")]
    max_value: Option<f32>,
    /// The length of a time slice, such as 15m
    #[arg(long, value_name = "DURATION")]
    interval: Option<String>,
    /// A measurement of a to b also holds for b to a
    #[arg(long)]
    symmetric: bool,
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
            like,
            ..ReadOptions::default()
        }
    }

    pub fn attribute_files(&self) -> impl Iterator<Item = &Path> {
        self.users.iter().chain(&self.services).map(PathBuf::as_path)
    }

    /// Reads DATA, and says in one line how it was understood.
    pub fn read(&self, sources: &[String], like: Option<Conventions>, run: &Run) -> Result<Dataset> {
        let (data, report) = read_dataset(sources, &self.read_options(like), run)?;
        run.notice(report.one_line());
        Ok(data)
    }

    /// The model in the file, which also knows the entities of `--users` and `--services`.
    pub fn load_model(&self, path: &Path, run: &Run) -> Result<Model> {
        let model = Model::load(path)?;
        let read = |path: &Option<PathBuf>, side| match path {
            Some(path) => read_attributes(path, side, run),
            None => Ok(Entities::default()),
        };
        Ok(model.with_attributes(&read(&self.users, Side::User)?, &read(&self.services, Side::Service)?))
    }
}
