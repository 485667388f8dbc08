use std::path::{Path, PathBuf};

use qoscast::io::{TableWriter, read_ids};
use qoscast::recommend::{Criterion, Recommendation, Request};
use qoscast::{Model, Result, Run, Side};

use crate::data_options::DataOptions;
use crate::destination;
use crate::output::{TextOutput, number, percent, print, table};

/// Rank the services for a user, for every user or for groups of users
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast recommend model.qos --user u1 --top 5 --slo 200
  qoscast recommend model.qos --group-by region --quantile 0.95")]
pub struct Recommend {
    /// A model file from `qoscast fit`
    model: PathBuf,
    #[command(flatten)]
    request: Request,
    /// Choose only among the services in this file
    #[arg(long, value_name = "FILE")]
    candidates: Option<PathBuf>,
    /// Write a JSON list
    #[arg(long)]
    json: bool,
    /// Write here, as .csv, .tsv, .json, .jsonl or .parquet
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
}

impl Recommend {
    pub fn run(self, run: &Run) -> Result<()> {
        let file = self.output.as_deref().filter(|&path| path != "-");
        if let Some(file) = file {
            let inputs = self.candidates.as_deref().into_iter().chain([self.model.as_path()]);
            destination::check_table(file, inputs.chain(self.data.attribute_files()))?;
        }
        let model =
            self.data.load_model(&self.model, run)?.metric_or_default(self.request.metric.as_deref())?;
        let candidates = self.candidates.map(|path| read_ids(&path, Side::Service, &model.conventions()));
        let request = Request { candidates: candidates.transpose()?, ..self.request };
        if self.json || file.and_then(Path::extension).is_some_and(|end| end.eq_ignore_ascii_case("json")) {
            write_json(&model, &request, TextOutput::create(file)?, run)
        } else if self.output.is_some() {
            let columns = |part: &[Recommendation]| model.ranking_table(&request, part);
            let mut writer = TableWriter::create(file, &columns(&[])?.header())?;
            model.recommend_each(&request, run, |part| columns(&part)?.append_to(&mut writer))?;
            writer.finish()
        } else {
            let criterion = model.criterion_of(&request.slo, request.quantile)?;
            let mut header = Some(header(&request, &criterion, &model));
            model.recommend_each(&request, run, |part| {
                let rows = part.iter().map(|one| row(&criterion, one));
                print(&table(&Vec::from_iter(header.take_if(|_| !part.is_empty()).into_iter().chain(rows))))
            })
        }
    }
}

/// One list, with an object a line.
fn write_json(model: &Model, request: &Request, mut out: TextOutput, run: &Run) -> Result<()> {
    let mut is_empty = true;
    model.recommend_each(request, run, |part| {
        let lines = part.iter().map(|one| {
            let before = if std::mem::take(&mut is_empty) { "[" } else { "," };
            format!("{before}\n{}", serde_json::to_string(one).expect("results are plain data"))
        });
        out.write(&lines.collect::<String>())
    })?;
    out.write(if is_empty { "[]\n" } else { "\n]\n" })?;
    out.finish()
}

/// The heading of the score's column, unless that would only repeat the prediction.
fn score_heading(criterion: &Criterion, failures: bool) -> Option<String> {
    match *criterion {
        Criterion::Slo(_) => Some("meets SLO".into()),
        Criterion::AllOf(_) => Some("meets SLOs".into()),
        Criterion::Quantile(level) if failures => Some(format!("q{level} with failures")),
        Criterion::Quantile(level) => (level != 0.5).then(|| format!("q{level}")),
    }
}

fn header(request: &Request, criterion: &Criterion, model: &Model) -> Vec<String> {
    let failures = model.has_failures();
    let who = if request.group_by.is_some() { "group" } else { "user" };
    let mut header = [who, "rank", "service", "prediction", "80% interval"].map(String::from).to_vec();
    header.extend(score_heading(criterion, failures));
    header.extend(model.slo_metrics(criterion).into_iter().map(|metric| format!("{metric} (meets)")));
    header.extend(failures.then(|| "failure rate".into()));
    header.push("basis".into());
    header.extend(model.time_kind().into_iter().flat_map(|_| ["note".into(), "last_measured".into()]));
    header
}

fn row(criterion: &Criterion, one: &Recommendation) -> Vec<String> {
    let mut row = vec![
        one.user.clone().or_else(|| one.group.clone()).unwrap_or_default(),
        one.rank.to_string(),
        one.service.clone(),
        number(one.prediction),
        format!("{} to {}", number(one.low), number(one.high)),
    ];
    if score_heading(criterion, one.failure_rate.is_some()).is_some() {
        row.push(match (one.score, criterion) {
            (None, _) => "fails".into(),
            (Some(chance), Criterion::Slo(_) | Criterion::AllOf(_)) => percent(chance),
            (Some(value), Criterion::Quantile(_)) => number(value),
        });
    }
    row.extend(one.slos.iter().map(|slo| format!("{} ({})", number(slo.prediction), percent(slo.chance))));
    row.extend(one.failure_rate.map(percent));
    row.push(one.basis.as_str().into());
    if let Some(last_measured) = &one.last_measured {
        row.extend([&one.note, last_measured].map(|text| text.as_deref().unwrap_or("-").to_owned()));
    }
    row
}
