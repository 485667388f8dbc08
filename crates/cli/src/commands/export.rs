use std::path::PathBuf;

use qoscast::{Result, Run};

use crate::destination;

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
            // The newest measurements are still in SQLite's log.
            let mut log = self.store.clone().into_os_string();
            log.push("-wal");
            destination::check_table(output, [self.store.as_path(), log.as_ref()])?;
        }
        let count = qoscast_server::export(&self.store, self.output.as_deref())?;
        run.notice(format!("exported {count} measurements"));
        Ok(())
    }
}
