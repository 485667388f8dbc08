use clap::ArgGroup;

use qoscast::evaluate::{Evaluation, Request, evaluate};
use qoscast::io::Conventions;
use qoscast::registry::DEFAULT_MODEL;
use qoscast::{Result, Run};

use crate::data_options::DataOptions;
use crate::model_options::ModelOptions;
use crate::output::{number, percent, print, print_json, table};

/// Measure how well models predict rows that they have not seen
///
/// With no split option, a random fifth of the cells is held out. Data with time is replayed.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("split"), after_help = "Example:
  qoscast evaluate probes.csv --model variational,uipcc --folds 5")]
pub struct Evaluate {
    /// Files or folders of measurements, or - for standard input
    #[arg(value_name = "DATA", required = true)]
    sources: Vec<String>,
    /// Train on all of DATA and test on this file
    #[arg(long, value_name = "FILE", group = "split")]
    test: Option<String>,
    #[command(flatten)]
    request: Request,
    /// The models to compare; a simple baseline is added if none is among them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = DEFAULT_MODEL)]
    model: Vec<String>,
    #[command(flatten)]
    settings: ModelOptions,
    /// Write a JSON list with one object per model and split
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataOptions,
}

impl Evaluate {
    pub fn run(self, run: &Run) -> Result<()> {
        let models = self.settings.specs(&self.model)?;
        let data = self.data.read(&self.sources, &[], run)?;
        let known = Vec::from_iter(data.iter().map(Conventions::from));
        let test = self.test.map(|test| self.data.read(&[test], &known, run)).transpose()?;
        let request = Request { models, test, ..self.request };
        let results = evaluate(&data, &request, run)?;
        if self.json {
            return print_json(&results);
        }
        print(
            &results
                .chunk_by(|a, b| (&a.split, &a.metric) == (&b.split, &b.metric))
                .map(report)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

/// The models of one split side by side, with one line per figure.
fn report(results: &[Evaluation]) -> String {
    let first = &results[0];
    let partly_unseen = first.mean["unseen_test"] != first.mean["test"];
    type Show = fn(f64) -> String;
    let figures: [(&str, &str, Show); 17] = [
        ("MAE", "mae", number),
        ("RMSE", "rmse", number),
        ("NMAE", "nmae", number),
        ("MRE", "mre", number),
        ("NPRE", "npre", number),
        ("MRE of the fastest 5%", "fastest_mre", number),
        ("RMSE of the mean", "rmse_of_mean", number),
        ("MAE, pairs never seen", "unseen_mae", number),
        ("RMSE, pairs never seen", "unseen_rmse", number),
        ("80% interval covers", "coverage", percent),
        ("80% interval width", "interval_width", number),
        ("pinball loss", "pinball", number),
        ("Brier score of failures", "brier", number),
        ("NDCG@10", "ndcg_at_10", number),
        ("regret of top choice", "regret", number),
        ("fit seconds", "fit_seconds", |seconds| format!("{seconds:.2}")),
        ("predict seconds", "predict_seconds", |seconds| format!("{seconds:.2}")),
    ];
    let names =
        results.iter().map(|one| match (one.settings.get("window").filter(|_| one.baseline), one.frozen) {
            (Some(window), _) => format!("{} (last {window})", one.model),
            (_, Some(true)) => {
                format!("{} ({}frozen)", one.model, if one.baseline { "baseline, " } else { "" })
            }
            _ => format!("{}{}", one.model, if one.baseline { " (baseline)" } else { "" }),
        });
    let mut rows = vec![Vec::from_iter(std::iter::once(String::new()).chain(names))];
    for (label, key, show) in figures {
        if first.mean[key].is_null() || (key.starts_with("unseen") && !partly_unseen) {
            continue;
        }
        let cells = results.iter().map(|one| {
            let deviation = one.deviation.get(key).and_then(|value| value.as_f64());
            let mean = one.mean[key].as_f64().map_or("-".into(), show);
            deviation.map_or(mean.clone(), |deviation| format!("{mean} ± {}", show(deviation)))
        });
        rows.push(std::iter::once(label.to_owned()).chain(cells).collect());
    }
    for (index, horizon) in first.horizons.iter().enumerate().filter(|_| first.horizons.len() > 1) {
        let by_horizon = ["mae", "coverage", "pinball", "brier", "regret"];
        for (label, key, show) in
            figures.iter().filter(|(_, key, _)| by_horizon.contains(key) && !horizon[*key].is_null())
        {
            let label = format!("{} probes: {label}", horizon["horizon"].as_str().unwrap_or_default());
            let cells = results.iter().map(|one| one.horizons[index][*key].as_f64().map_or("-".into(), show));
            rows.push(std::iter::once(label).chain(cells).collect());
        }
    }
    let trials = match first.trials.len() {
        1 => String::new(),
        count => format!("; mean ± deviation of {count} trials"),
    };
    let (train, test) = (&first.mean["train"], &first.mean["test"]);
    format!(
        "{}Protocol: {}.\n{train} training rows, {test} test rows{trials}.\n\n{}",
        first.metric.as_ref().map(|metric| format!("Metric: {metric}.\n")).unwrap_or_default(),
        first.protocol,
        table(&rows)
    )
}
