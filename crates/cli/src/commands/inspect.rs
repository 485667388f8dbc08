use qoscast::core::Better;
use qoscast::io::{ReadReport, read_metrics};
use qoscast::{Result, Run};

use super::inspect_model;
use crate::data_options::DataOptions;
use crate::output::{print, print_json, table};

/// Show how measurements are understood, or what a model holds
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast inspect probes.csv
  qoscast inspect model.qos --json")]
pub struct Inspect {
    /// Files or folders of measurements, a Prometheus server's address, or one model file
    #[arg(value_name = "DATA|MODEL", required = true)]
    sources: Vec<String>,
    /// Write a JSON object, or a list of them for several metrics
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataOptions,
}

impl Inspect {
    pub fn run(self, run: &Run) -> Result<()> {
        if let [source] = &self.sources[..]
            && qoscast::core::model_file::is_model_file(source.as_ref())
        {
            return inspect_model::show(source.as_ref(), self.json, run);
        }
        let metrics = read_metrics(&self.sources, &self.data.read_options(None), &[], run)?;
        match &Vec::from_iter(metrics.into_iter().map(|(_, report)| report))[..] {
            [report] if self.json => print_json(report),
            reports if self.json => print_json(&reports),
            reports => print(&Vec::from_iter(reports.iter().map(describe)).join("\n")),
        }
    }
}

fn describe(report: &ReadReport) -> String {
    let mut rows = Vec::new();
    // A heading stands only beside the first of its lines, and not at all without one.
    let mut add = |heading: &str, lines: Vec<String>| {
        for (index, line) in lines.into_iter().filter(|line| !line.is_empty()).enumerate() {
            rows.push(vec![if index == 0 { heading.to_owned() } else { String::new() }, line]);
        }
    };
    let sources = report.sources.iter().map(|source| {
        let title = match source.title_lines {
            0 => String::new(),
            lines => format!(", from line {}", lines + 1),
        };
        let tool = source.tool.map(|tool| format!(" from {tool}")).unwrap_or_default();
        format!("{} ({}{tool}, {}{title})", source.name, source.format, source.layout)
    });
    add("source", sources.collect());
    let columns = &report.columns;
    add("users", vec![format!("{} (column {})", report.users, columns.user)]);
    add("services", vec![format!("{} (column {})", report.services, columns.service)]);
    let time = report.time.iter().zip(&columns.time).map(|(time, column)| {
        let length = time.interval.as_ref().map(|interval| format!(" of {interval}")).unwrap_or_default();
        format!("{}{length}, {} to {} (column {column})", report.time_slices, time.first, time.last)
    });
    add("time slices", time.collect());
    add("measurements", vec![report.measurements.to_string()]);
    add("density", vec![format!("{} ({} pairs)", report.describe_density(), report.pairs)]);
    let better = match report.better {
        Some(Better::Lower) => "lower is better",
        Some(Better::Higher) => "higher is better",
        None => "the name does not say whether lower is better",
    };
    let range = report.describe_range().unwrap_or_else(|| "none".into());
    add("values", vec![format!("{range} (column {}; {better})", columns.value)]);
    add("", report.describe_pile_up().iter().map(|remark| remark.worded(crate::wording::as_flags)).collect());
    match report.success_columns.join(", ") {
        outcome if !outcome.is_empty() => {
            add("failed", vec![format!("{} (column {outcome})", report.failed)])
        }
        _ if report.failed > 0 => add("failed", vec![report.failed.to_string()]),
        _ => {}
    }
    if report.timed_out > 0 {
        add("timed out", vec![report.timed_out.to_string()]);
    }
    add("user attributes", vec![report.user_attributes.join(", ")]);
    add("service attributes", vec![report.service_attributes.join(", ")]);
    add("left out", report.left_out.iter().map(|left| format!("{} {}", left.column, left.reason)).collect());
    let reasons = report.skipped_by_reason.iter().map(|(reason, count)| {
        let first = report.first_skipped.get(reason).map(|place| format!(" (first at {place})"));
        format!("{reason}: {count}{}", first.unwrap_or_default())
    });
    add("skipped", std::iter::once(report.skipped.to_string()).chain(reasons).collect());
    table(&rows)
}
