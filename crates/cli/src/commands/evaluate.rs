use clap::{ArgGroup, ValueEnum};
use qoscast::core::split::Denominator;
use qoscast::evaluate::{Evaluation, Holdout, Request, evaluate};
use qoscast::io::Conventions;
use qoscast::registry::DEFAULT_MODEL;
use qoscast::{Dataset, Result, Run};

use crate::data_options::DataOptions;
use crate::model_options::{Direction, ModelOptions};
use crate::output::{number, percent, print, print_json, table};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum DensityOf {
    All,
    Observed,
}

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
    /// Train on each of these shares of the cells, and test on the rest
    #[arg(long, value_name = "SHARES", value_delimiter = ',', group = "split")]
    density: Vec<f64>,
    /// Whether a density is a share of all cells or of those with a value
    #[arg(long, value_enum, default_value = "all", requires = "density")]
    density_of: DensityOf,
    /// Cross-validate with this many folds
    #[arg(long, value_name = "K", group = "split")]
    folds: Option<u32>,
    /// Test on the last N time slices
    #[arg(long, value_name = "N", group = "split")]
    last_slices: Option<u32>,
    /// Fit on the first half of the time, then predict and learn the rest batch by batch
    #[arg(long, group = "split")]
    replay: bool,
    /// Repeat with further seeds, and give the mean and the deviation
    #[arg(long, value_name = "N", default_value_t = 1)]
    rounds: u32,
    /// The models to compare; a simple baseline is added if none is among them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = DEFAULT_MODEL)]
    model: Vec<String>,
    #[command(flatten)]
    settings: ModelOptions,
    /// Which values are better, for the ranking scores
    #[arg(long, value_enum, ignore_case = true)]
    better: Option<Direction>,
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
        let holdout = self.holdout(&data, run)?;
        let request = Request {
            models,
            outside: Vec::new(),
            holdout,
            rounds: self.rounds,
            better: self.better.map(Into::into),
        };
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

    fn holdout(&self, data: &[Dataset], run: &Run) -> Result<Holdout> {
        if let Some(test) = &self.test {
            let known = Vec::from_iter(data.iter().map(Conventions::from));
            return self.data.read(std::slice::from_ref(test), &known, run).map(Holdout::Test);
        }
        let of = match self.density_of {
            DensityOf::All => Denominator::All,
            DensityOf::Observed => Denominator::Observed,
        };
        Ok(match (self.folds, self.last_slices) {
            (Some(folds), _) => Holdout::Folds(folds),
            (_, Some(count)) => Holdout::LastSlices(count),
            _ if self.replay => Holdout::Replay,
            _ if self.density.is_empty() => Holdout::Auto,
            _ => Holdout::Densities(self.density.clone(), of),
        })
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
