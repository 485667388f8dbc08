use std::path::{Path, PathBuf};

use qoscast::core::Observation;
use qoscast::io::read_dataset;
use qoscast::{Model, Result, Run};

use crate::data_options::DataOptions;
use crate::destination;

/// Fold new measurements, users and services into a model, without the old data
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast update model.qos new-probes.csv -o model.qos")]
pub struct Update {
    /// A model file from `qoscast fit`
    model: PathBuf,
    /// Files of new measurements, or - for standard input
    #[arg(value_name = "DATA", required = true)]
    sources: Vec<String>,
    /// The model file to write; it may be the one that is read
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    data: DataOptions,
}

impl Update {
    pub fn run(self, run: &Run) -> Result<()> {
        destination::check_model(&self.output)?;
        let model = Model::open(&self.model, run)?;
        model.check_can_update()?;
        let like = model.conventions();
        let (data, read) = read_dataset(&self.sources, &self.data.read_options(Some(like.clone())), run)?;
        run.notice(read.one_line());
        read.check_scale(&data, like.unit.as_deref(), |rows| {
            let cell = |row: &Observation| {
                model.cell(data.users.ids.name(row.user), data.services.ids.name(row.service), None)
            };
            Ok(model.predict(&rows.iter().map(cell).collect::<Result<Vec<_>>>()?, &[], run)?.prediction)
        })?;
        let (updated, report) = model.update(&data, run)?;
        drop(model);
        let read = self.sources.iter().map(Path::new).chain(self.data.attribute_files());
        updated.save_from(&self.output, &destination::inputs(read.chain([self.model.as_path()])))?;
        run.notice(format!(
            "added {} measurements, {} new users and {} new services, and wrote {}",
            report.measurements,
            report.new_users,
            report.new_services,
            self.output.display()
        ));
        if let Some(reason) = report.refit_due {
            run.notice(format!("a refit is due: {reason}; run `qoscast fit` on all the data"));
        }
        Ok(())
    }
}
