use std::io::Read;
use std::path::{Path, PathBuf};

use clap::ArgGroup;
use qoscast::route::{Format, Request};
use qoscast::{Error, Result, Run};

use crate::data_options::{DataOptions, listed_services, one_of};
use crate::destination;
use crate::model_options::Direction;
use crate::output::{TextOutput, percent};

const LARGEST_PREVIOUS: u64 = 256 << 20;
const FORMATS: [(&str, Format); 4] = [
    ("haproxy", Format::Haproxy),
    ("nginx", Format::Nginx),
    ("envoy", Format::Envoy),
    ("json", Format::Json),
];

/// Write a user's or a group's best services as a load balancer's weights and backups
#[derive(clap::Args)]
#[command(group = ArgGroup::new("audience").required(true), after_help = "Example:
  qoscast route model.qos --user u1 --format haproxy
  qoscast route model.qos --group region=eu --format nginx --previous upstream.conf -o upstream.conf")]
pub struct Route {
    /// A model file from `qoscast fit`
    model: PathBuf,
    /// Route this user's traffic
    #[arg(long, value_name = "ID", group = "audience")]
    user: Option<String>,
    /// Route the traffic of the users that have this attribute
    #[arg(long, value_name = "ATTRIBUTE=VALUE", group = "audience")]
    group: Option<String>,
    /// What is to read the answer
    #[arg(long, value_parser = one_of(FORMATS), default_value = "json")]
    format: Format,
    /// Go by the chance of a value at least as good as this, such as 200ms; repeat it for several metrics
    #[arg(long, value_name = "[NAME=]VALUE", conflicts_with = "quantile")]
    slo: Vec<String>,
    /// The metric to go by, where the model has several [default: its first]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Go by this quantile [default: the median]
    #[arg(long, value_name = "LEVEL")]
    quantile: Option<f32>,
    /// Choose only among the services in this file, whose further columns are attributes
    #[arg(long, value_name = "FILE")]
    candidates: Option<PathBuf>,
    /// The last answer, in any format; noise then moves no traffic
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    /// The name of the backend, upstream or cluster
    #[arg(long, default_value = Request::DEFAULT_NAME)]
    name: String,
    /// The services' attribute that holds their addresses [default: address, url, host or ip, or else the id]
    #[arg(long, value_name = "ATTRIBUTE")]
    address: Option<String>,
    /// The port of an address that has none
    #[arg(long, default_value_t = Request::DEFAULT_PORT)]
    port: u16,
    /// How many backups to list
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_BACKUPS)]
    backups: usize,
    /// Which values are better, where the value column's name does not say
    #[arg(long, value_enum, ignore_case = true)]
    better: Option<Direction>,
    /// Write here. It may be the file of --previous, which then need not exist yet
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
}

impl Route {
    pub fn run(self, run: &Run) -> Result<()> {
        let file = self.output.as_deref().filter(|&path| path != "-");
        if let Some(file) = file {
            let inputs = self.candidates.iter().chain([&self.model]).map(PathBuf::as_path);
            destination::check_table(file, inputs.chain(self.data.attribute_files()))?;
        }
        let previous = self.previous.as_deref().filter(|&path| path.exists() || Some(path) != file);
        let previous = previous.map(read_previous).transpose()?;
        let mut model = self
            .data
            .load_model_with_newer_attributes(&self.model, run)?
            .metric_or_default(self.metric.as_deref())?;
        let request = Request {
            user: self.user,
            group: self.group,
            format: self.format,
            slo: self.slo,
            quantile: self.quantile,
            candidates: listed_services(self.candidates.as_deref(), &mut model, run)?,
            previous,
            name: Some(self.name),
            address: self.address,
            port: Some(self.port),
            backups: Some(self.backups),
            better: self.better.map(Into::into),
        };
        let route = model.route(&request, run)?;
        if let Some(moved) = route.moved.filter(|&moved| moved > 0.0) {
            run.notice(format!("{} of the traffic moves", percent(moved)));
        }
        let mut out = TextOutput::create(file)?;
        out.write(&route.text())?;
        out.finish()
    }
}

fn read_previous(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(&destination::inputs([path])[0])
        .and_then(|file| file.take(LARGEST_PREVIOUS).read_to_string(&mut text));
    match read.map_err(Error::io("read", path))? as u64 {
        0 => Err(Error::data(format!(
            "{} is empty, as after a `>` to it; to replace the previous answer, name it with -o",
            path.display()
        ))),
        LARGEST_PREVIOUS => {
            Err(Error::limit(format!("{} is too large for an answer of route", path.display())))
        }
        _ => Ok(text),
    }
}
