use std::path::{Path, PathBuf};

use qoscast::io::{Field, PairReader, TableWriter, Texts};
use qoscast::{PredictOptions, Predictions, Result, Run, check_levels};

use crate::data_options::DataOptions;
use crate::destination;

/// Predict the value of each pair in a table
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast predict model.qos pairs.csv --quantiles 0.5,0.95 -o predictions.csv")]
pub struct Predict {
    /// A model file from `qoscast fit`
    model: PathBuf,
    /// A table with a user and a service in each row, or - for standard input
    pairs: String,
    /// The metric to predict, where the model has several [default: its first]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    #[command(flatten)]
    options: PredictOptions,
    /// Write here, as .csv, .tsv, .jsonl or .parquet [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
}

impl Predict {
    pub fn run(self, run: &Run) -> Result<()> {
        let options = self.options;
        check_levels(&options.quantiles)?;
        if let Some(output) = &self.output {
            let inputs = [&self.model, Path::new(&self.pairs)];
            destination::check_table(output, inputs.into_iter().chain(self.data.attribute_files()))?;
        }
        let model = self.data.load_model(&self.model, run)?.metric_or_default(self.metric.as_deref())?;
        let mut reader =
            PairReader::open(&self.pairs, &self.data.read_options(Some(model.conventions())), run)?;
        let mut header = reader.columns().to_vec();
        header.extend(["prediction".into(), "mean".into()]);
        header.extend(options.quantiles.iter().map(|&level| Predictions::quantile_name(level)));
        header.extend((!options.slo.is_empty()).then(|| "slo_chance".into()));
        header.push("basis".into());
        header.extend(model.has_failures().then(|| "failure_rate".into()));
        header.extend(model.time_kind().map(|_| "last_measured".into()));
        // Before the header is written.
        model.predict_with(&[], &options, run)?;
        let mut writer = TableWriter::create(self.output.as_deref(), &header)?;
        model.predict_pairs(&mut reader, &options, run, |batch, answers| {
            let basis: Texts = answers.basis.iter().map(|kind| kind.as_str()).collect();
            let mut fields = vec![Field::Text(&batch.users), Field::Text(&batch.services)];
            fields.extend(batch.time_texts.as_ref().map(Field::Text));
            fields.extend([Field::Number(&answers.prediction), Field::Number(&answers.mean)]);
            fields.extend(answers.quantiles.iter().map(|column| Field::Number(column)));
            fields.extend(answers.slo_chance.as_deref().map(Field::Number));
            fields.push(Field::Text(&basis));
            fields.extend(answers.failure_rate.as_deref().map(Field::Number));
            let last_measured = answers.last_measured_texts();
            fields.extend(last_measured.as_ref().map(Field::Text));
            writer.write(&fields)
        })?;
        writer.finish()
    }
}
