use std::path::{Path, PathBuf};
use std::time::Instant;

use qoscast::registry::DEFAULT_MODEL;
use qoscast::{Model, Result, Run};

use crate::data_options::DataOptions;
use crate::destination;
use crate::model_options::ModelOptions;

/// Learn a model from measurements
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast fit probes.csv --users users.csv --services services.csv -o model.qos")]
pub struct Fit {
    /// Files or folders of measurements, model files, or - for standard input
    #[arg(value_name = "DATA", required = true)]
    sources: Vec<String>,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// The kind of model; `qoscast models` lists them
    #[arg(long, value_name = "NAME", default_value = DEFAULT_MODEL)]
    model: String,
    #[command(flatten)]
    settings: ModelOptions,
    #[command(flatten)]
    data: DataOptions,
}

impl Fit {
    pub fn run(self, run: &Run) -> Result<()> {
        let spec = self.settings.specs(&[self.model])?.remove(0);
        destination::check_model(&self.output)?;
        let data = self.data.read(&self.sources, &[], run)?;
        let start = Instant::now();
        let model = Model::fit_metrics(&data, &spec, run)?;
        let seconds = start.elapsed().as_secs_f64();
        drop(data);
        let read = self.sources.iter().map(Path::new).chain(self.data.attribute_files());
        model.save_from(&self.output, &destination::inputs(read))?;
        run.notice(format!("fitted {} in {seconds:.2} s and wrote {}", spec.name(), self.output.display()));
        Ok(())
    }
}
