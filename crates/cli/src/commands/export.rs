use std::path::PathBuf;

use qoscast::{Result, Run};

use super::check_output;

/// Write the measurements that `qoscast serve` has stored, for a refit
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast export model.qos.sqlite -o new.csv
  qoscast fit probes.csv new.csv -o model.qos")]
pub struct Export {
    /// The server's store, which may be in use
    store: PathBuf,
    /// Write here, as .csv, .tsv, .jsonl or .parquet [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub fn run(self, run: &Run) -> Result<()> {
        if let Some(output) = &self.output {
            let model = self.store.with_extension("");
            check_output(output, [self.store.as_path(), &model])?;
        }
        let count = qoscast_server::export(&self.store, self.output.as_deref(), run)?;
        run.notice(format!("exported {count} measurements"));
        Ok(())
    }
}
