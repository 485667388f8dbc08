use std::path::PathBuf;
use std::sync::Arc;

use qoscast::{Error, Result, Run};
use qoscast_experiment::outside::{Outside, PredictionFiles};
use qoscast_experiment::{self as experiment, Options, Suite};

use crate::output::{print, table};

/// Run a suite of experiments and write its report
///
/// Each finished run is saved at once, so the same command goes on where an interrupted one stopped.
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast fetch wsdream1
  qoscast experiment qosmgaa --reduced -o results
  qoscast experiment mine.toml -o results")]
pub struct Experiment {
    /// A TOML file, or a shipped suite: qosmgaa, qosmgaa-eel, pdsnet, ldif, tltc, tltc-throughput or all
    suite: PathBuf,
    /// Where the runs and the report go
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// Run the suite's reduced form
    #[arg(long)]
    reduced: bool,
    /// Look here for the data, before the cache of `qoscast fetch`
    #[arg(long, value_name = "FOLDER", env = "QOSCAST_DATA")]
    data: Vec<PathBuf>,
    /// Run only these of the suite's models; the report keeps the finished runs of the others
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    model: Vec<String>,
    /// The most runs at a time [default: one for each thread]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// List the runs that remain, and make none
    #[arg(long)]
    list: bool,
    /// Write each split to FOLDER/splits, for an outside model, and make no run
    #[arg(long, conflicts_with = "list")]
    export_splits: bool,
    /// Also score the predictions in NAME.csv of each exported split
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    outside: Vec<String>,
    /// Test the other rows against this one, not against the best
    #[arg(long, value_name = "LABEL")]
    reference: Option<String>,
    /// Write each run's prediction for every test row to FOLDER/predictions
    #[arg(long)]
    keep_predictions: bool,
}

/// `word`, as a shell would need it.
fn quoted(word: &str) -> String {
    match word.chars().all(|c| c.is_alphanumeric() || "-_./,".contains(c)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

impl Experiment {
    /// With every option that bears on the report, those from the environment too.
    fn command_line(&self, seed: u64) -> String {
        let path = |path: &PathBuf| path.to_string_lossy().into_owned();
        let list = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
        let options = [
            ("-o", Some(path(&self.output))),
            ("--model", list(&self.model)),
            ("--outside", list(&self.outside)),
            ("--reference", self.reference.clone()),
            ("--jobs", self.jobs.map(|jobs| jobs.to_string())),
            ("--seed", Some(seed.to_string())),
        ];
        let mut line = format!("qoscast experiment {}", quoted(&path(&self.suite)));
        for (option, value) in
            options.into_iter().chain(self.data.iter().map(|folder| ("--data", Some(path(folder)))))
        {
            line.extend(value.map(|value| format!(" {option} {}", quoted(&value))));
        }
        line.extend(self.reduced.then_some(" --reduced"));
        line.extend(self.keep_predictions.then_some(" --keep-predictions"));
        line
    }

    pub fn run(self, run: &Run) -> Result<()> {
        let suite = Suite::open(&self.suite, self.reduced)?;
        let files = |name: &String| Arc::new(PredictionFiles::new(name, &self.output)) as Arc<dyn Outside>;
        let options = Options {
            outside: self.outside.iter().map(files).collect(),
            command: self.command_line(run.seed),
            folder: self.output,
            data_folders: self.data,
            only: self.model,
            reference: self.reference,
            keep_predictions: self.keep_predictions,
            ..Options::default()
        };
        let experiment = experiment::Experiment::new(suite, options, run)?;
        if self.list {
            let runs = experiment
                .pending()
                .into_iter()
                .map(|job| vec![job.id(), job.label.clone(), job.setup.name()]);
            return print(&table(&runs.collect::<Vec<_>>()));
        }
        if self.export_splits {
            let folders = experiment.export_splits(run)?;
            return folders.iter().try_for_each(|folder| print(&format!("{}\n", folder.display())));
        }
        let (all, pending) = (experiment.jobs().len(), experiment.pending());
        run.notice(format!("{all} runs, {} of them already done", all - pending.len()));
        experiment.run(&pending, self.jobs.map(Into::into), run)?;
        let report = experiment.report();
        run.notice(format!("wrote {}", experiment.write_report(&report)?.display()));
        print(&report.markdown())?;
        match report.records.iter().filter(|record| record.error.is_some()).count() {
            0 => Ok(()),
            failed => Err(Error::data(format!(
                "{failed} of {} runs failed; the report gives the causes, and the same command tries them again",
                report.records.len()
            ))),
        }
    }
}
