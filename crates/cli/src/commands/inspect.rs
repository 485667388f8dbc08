use qoscast::io::read_dataset;
use qoscast::{Result, Run};

use super::inspect_model;
use crate::data_options::DataOptions;
use crate::output::{print, print_json};

/// Show how measurements are understood, or what a model holds
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast inspect probes.csv
  qoscast inspect model.qos --json")]
pub struct Inspect {
    /// Files or folders of measurements, or one model file
    #[arg(value_name = "DATA|MODEL", required = true)]
    sources: Vec<String>,
    /// Write a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataOptions,
}

impl Inspect {
    pub fn run(self, run: &Run) -> Result<()> {
        if let [source] = &self.sources[..]
            && inspect_model::is_model_file(source.as_ref())
        {
            return inspect_model::show(source.as_ref(), self.json);
        }
        let (_, report) = read_dataset(&self.sources, &self.data.read_options(None), run)?;
        if self.json { print_json(&report) } else { print(&(report.one_line() + "\n")) }
    }
}
