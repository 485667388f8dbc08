use std::path::PathBuf;

use qoscast::place::{Placement, Request, Site};
use qoscast::{Result, Run};

use crate::data_options::{DataOptions, listed_services};
use crate::destination;
use crate::output::{number, percent, print, print_json, table};

/// With more users than this, their sites are shown only on request.
const MOST_USERS_SHOWN: usize = 200;

/// Choose the few services, or sites, that together serve the users best
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast place model.qos --count 3 --slo 80ms
  qoscast place model.qos --count 5 --quantile 0.95 --keep current.txt --weight requests")]
pub struct Place {
    /// A model file from `qoscast fit`
    model: PathBuf,
    #[command(flatten)]
    request: Request,
    /// Choose only among the services in this file, whose further columns are attributes
    #[arg(long, value_name = "FILE")]
    candidates: Option<PathBuf>,
    /// The services that are chosen already
    #[arg(long, value_name = "FILE")]
    keep: Option<PathBuf>,
    /// Write a JSON object
    #[arg(long)]
    json: bool,
    /// Write each user's site here, as .csv, .tsv, .jsonl or .parquet
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
}

impl Place {
    pub fn run(self, run: &Run) -> Result<()> {
        if let Some(output) = &self.output {
            let inputs = self.candidates.iter().chain(&self.keep).chain([&self.model]).map(PathBuf::as_path);
            destination::check_table(output, inputs.chain(self.data.attribute_files()))?;
        }
        let mut model = self.data.load_model_with_newer_attributes(&self.model, run)?;
        let request = Request {
            candidates: listed_services(self.candidates.as_deref(), &mut model, run)?,
            keep: listed_services(self.keep.as_deref(), &mut model, run)?.unwrap_or_default(),
            ..self.request
        };
        let placement = model.place(&request, run)?;
        if let Some(output) = &self.output {
            placement.users_table().write(output)?;
        }
        match (&self.output, self.json) {
            (Some(output), _) if output == "-" => Ok(()),
            (_, true) => print_json(&placement),
            (Some(_), false) => print(&sites(&placement, &request)),
            (None, false) => print(&format!("{}\n{}", sites(&placement, &request), users(&placement))),
        }
    }
}

fn sites(placement: &Placement, request: &Request) -> String {
    let (covered, level) = (percent(placement.covered), request.quantile.unwrap_or_default());
    let outcome = match placement.quantile {
        None => format!("{covered} of the users are expected to meet the SLO."),
        Some(Some(value)) => format!("q{level} is {}, which {covered} of the users reach.", number(value)),
        Some(None) => format!("q{level} falls among failures; {covered} of the users get an answer."),
    };
    let search =
        if placement.exact { "No set is predicted to do better" } else { "No swap of one site helps" };
    let header = ["service", "gain", "covered", "covered if lost", "users", "basis"];
    let row = |site: &Site| {
        let mut row = vec![format!("{}{}", site.service, if site.kept { " (kept)" } else { "" })];
        row.extend([site.gain, site.covered, site.covered_if_lost, site.share].map(percent));
        row.push(site.basis.as_str().into());
        row
    };
    let rows = [header.map(String::from).to_vec()].into_iter().chain(placement.sites.iter().map(row));
    let next = placement.next.as_ref().map_or(String::new(), |next| {
        format!("\nOne more site, {:?}, would add {}.\n", next.service, percent(next.gain))
    });
    format!("{outcome} {search}.\n\n{}{next}", table(&Vec::from_iter(rows)))
}

fn users(placement: &Placement) -> String {
    if placement.users.len() > MOST_USERS_SHOWN {
        return format!("-o FILE or --json gives the site of each of the {} users.\n", placement.users.len());
    }
    let rows = placement.users.iter().map(|one| {
        let (prediction, chance) = (number(one.prediction), percent(one.chance));
        vec![one.user.clone(), one.service.clone(), prediction, chance, one.basis.as_str().into()]
    });
    let header = ["user", "service", "prediction", "chance", "basis"].map(String::from).to_vec();
    table(&Vec::from_iter([header].into_iter().chain(rows)))
}
