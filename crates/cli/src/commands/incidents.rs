use std::path::PathBuf;

use qoscast::incidents::{Incident, Request};
use qoscast::{Model, Result, Run};

use crate::output::{number, percent, print, print_json, table};

/// Show what is off, since when, by how much, and whose fault it is
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast update model.qos new-probes.csv -o model.qos
  qoscast incidents model.qos")]
pub struct Incidents {
    /// A model file from `qoscast fit` or `qoscast update`
    model: PathBuf,
    #[command(flatten)]
    request: Request,
    /// Write a JSON list
    #[arg(long)]
    json: bool,
}

impl Incidents {
    pub fn run(self, run: &Run) -> Result<()> {
        let incidents = Model::open(&self.model, run)?.incidents(&self.request, run)?;
        if self.json {
            return print_json(&incidents);
        } else if incidents.is_empty() {
            return print(if self.request.all { "No incident is known.\n" } else { "No incident lasts.\n" });
        }
        let header =
            ["scope", "user", "service", "kind", "factor", "probes hit", "since", "until", "witnesses"];
        let header = incidents[0].metric.iter().map(|_| "metric").chain(header).map(String::from).collect();
        print(&table(&Vec::from_iter([header].into_iter().chain(incidents.iter().map(row)))))
    }
}

fn row(incident: &Incident) -> Vec<String> {
    let or = |text: &Option<String>, otherwise: &str| text.as_deref().unwrap_or(otherwise).to_owned();
    let flaps = if incident.episodes > 1 { format!(", {} times", incident.episodes) } else { String::new() };
    let cells = [
        incident.scope.into(),
        or(&incident.user, "all"),
        or(&incident.service, "all"),
        format!("{}{flaps}", incident.kind),
        incident.factor.map_or("-".into(), number),
        percent(incident.share),
        or(&incident.since, "-"),
        or(&incident.until, "lasts"),
        incident.witnesses.to_string(),
    ];
    incident.metric.iter().cloned().chain(cells).collect()
}
