use std::path::{Path, PathBuf};

use qoscast::io::PairReader;
use qoscast::plan::Request;
use qoscast::{Result, Run};

use crate::data_options::DataOptions;
use crate::destination;

/// List the pairs that are most worth measuring next
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast plan model.qos --budget 500 --per-user 10 -o next.csv")]
pub struct Plan {
    /// A model file from `qoscast fit`
    model: PathBuf,
    #[command(flatten)]
    request: Request,
    /// Choose only among the pairs in this table
    #[arg(long, value_name = "FILE")]
    candidates: Option<String>,
    /// Write here, as .csv, .tsv, .jsonl or .parquet [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
}

impl Plan {
    pub fn run(self, run: &Run) -> Result<()> {
        if let Some(output) = &self.output {
            let inputs = self.candidates.iter().map(Path::new).chain([self.model.as_path()]);
            destination::check_table(output, inputs.chain(self.data.attribute_files()))?;
        }
        let mut request = self.request;
        let mut model =
            self.data.load_model(&self.model, run)?.metric_or_default(request.metric.as_deref())?;
        if let Some(source) = &self.candidates {
            let mut reader =
                PairReader::open(source, &self.data.read_options(Some(model.conventions())), run)?;
            request.candidates = Some(model.read_candidates(&mut reader)?);
        }
        model.plan_table(&model.plan(&request, run)?).write(self.output.as_deref().unwrap_or(Path::new("-")))
    }
}
