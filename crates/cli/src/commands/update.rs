use std::path::{Path, PathBuf};

use qoscast::core::Observation;
use qoscast::io::{ReadReport, read_metrics};
use qoscast::{Dataset, Model, Result, Run};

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
        let known = model.metric_conventions();
        let mut metrics = Vec::new();
        for (data, read) in read_metrics(&self.sources, &self.data.read_options(None), &known, run)? {
            run.notice(read.one_line());
            if let Ok(model) = model.metric(&data.names.value) {
                check_scale(&model, &data, &read, run)?;
            }
            metrics.push(data);
        }
        let (updated, report) = model.update_metrics(&metrics, run)?;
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
        for name in report.new_metrics {
            run.notice(format!("{name} is a new metric, and was fitted on these measurements"));
        }
        if let Some(reason) = report.refit_due {
            run.notice(format!("a refit is due: {reason}; run `qoscast fit` on all the data"));
        }
        Ok(())
    }
}

fn check_scale(model: &Model, data: &Dataset, read: &ReadReport, run: &Run) -> Result<()> {
    read.check_scale(data, model.conventions().unit.as_deref(), |rows| {
        let cell = |row: &Observation| {
            model.cell(data.users.ids.name(row.user), data.services.ids.name(row.service), None)
        };
        Ok(model.predict(&rows.iter().map(cell).collect::<Result<Vec<_>>>()?, &[], run)?.prediction)
    })
}
