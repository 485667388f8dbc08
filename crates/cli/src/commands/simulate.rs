use std::path::{Path, PathBuf};

use qoscast::core::overwrite;
use qoscast::io::{Field, TableWriter, Texts};
use qoscast::{Entities, Error, Network, Observation, Result, Run, Side, SimulatedIncident, Simulation};

const ROWS_PER_ROUND: u64 = 1 << 16;
/// What a probe that timed out reports as its duration.
const TIMEOUT_MS: f32 = 10_000.0;

/// Write a simulated probe log
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast simulate --users 200 --services 500 --rows 20000 -o probes.csv
  qoscast simulate --slices 96 --repeats 10 --failures 0.02 -o folder")]
pub struct Simulate {
    /// A file (.csv, .csv.gz, .jsonl, .parquet), which gets the attributes in its rows, or a folder,
    /// which gets probes.csv, users.csv and services.csv [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE|FOLDER")]
    output: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long, requires = "output")]
    force: bool,
    /// How many users
    #[arg(long, value_name = "N", default_value_t = Simulation::default().users)]
    users: usize,
    /// How many services
    #[arg(long, value_name = "N", default_value_t = Simulation::default().services, conflicts_with = "mesh")]
    services: usize,
    /// How many measurements
    #[arg(long, value_name = "N", default_value_t = Simulation::default().rows)]
    rows: u64,
    /// About this many measurements of each measured pair
    #[arg(long, value_name = "N", default_value_t = Simulation::default().repeats)]
    repeats: u64,
    /// Spread the probes over this many quarter-hours; 0 for no time
    #[arg(long, value_name = "N", default_value_t = 0)]
    slices: u32,
    /// The users and the services are the same machines
    #[arg(long)]
    mesh: bool,
    /// The share of the probes that fail
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    failures: f64,
    /// Add this many slowdowns and outages to the second half of the slices; the last one lasts
    #[arg(long, value_name = "N", default_value_t = 0)]
    incidents: u32,
}

/// The ids of `picked`, and with `attributes` a column for each of those.
fn describe(entities: &Entities, picked: &[u32], attributes: bool) -> Vec<Texts> {
    let ids = Texts::from_iter(picked.iter().map(|&entity| entities.ids.name(entity)));
    let columns = entities.columns.iter().filter(|_| attributes);
    let columns =
        columns.map(|column| Texts::from_iter(picked.iter().map(|&entity| column.get(entity).unwrap_or(""))));
    std::iter::once(ids).chain(columns).collect()
}

fn describe_incident(incident: &SimulatedIncident) -> String {
    let [user, service] = [&incident.user, &incident.service].map(|party| party.as_deref().unwrap_or("all"));
    let effect = incident.factor.map_or("fails".into(), |factor| format!("is {factor} times slower"));
    let until = incident.until.as_deref().unwrap_or("the end");
    format!("simulated incident: {user} to {service} {effect} from {} to {until}", incident.since)
}

impl Simulate {
    pub fn run(self, run: &Run) -> Result<()> {
        let Self { users, services, rows, repeats, slices, mesh, failures, incidents, .. } = self;
        let network =
            Simulation { users, services, rows, repeats, slices, mesh, failures, incidents }.network(run)?;
        network.incidents.iter().for_each(|incident| run.notice(describe_incident(incident)));
        let Some(folder) = self.output.as_ref().filter(|path| path.is_dir() || path.extension().is_none())
        else {
            self.output.iter().try_for_each(|path| self.check_output(path))?;
            return self.write_probes(&network, self.output.as_deref(), true, run);
        };
        let [users, services, probes] =
            ["users.csv", "services.csv", "probes.csv"].map(|name| folder.join(name));
        [&probes, &users, &services].into_iter().try_for_each(|path| self.check_output(path))?;
        std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
        for (side, path) in Side::BOTH.into_iter().zip([users, services]) {
            let entities = network.frame.entities(side);
            let names = entities.columns.iter().map(|column| column.name.clone());
            let header: Vec<String> = std::iter::once(side.noun().into()).chain(names).collect();
            let mut writer = TableWriter::create(Some(&path), &header)?;
            let columns = describe(entities, &Vec::from_iter(0..entities.len() as u32), true);
            writer.write(&Vec::from_iter(columns.iter().map(Field::Text)))?;
            writer.finish()?;
        }
        self.write_probes(&network, Some(&probes), false, run)
    }

    fn check_output(&self, path: &Path) -> Result<()> {
        if self.force {
            Ok(())
        } else {
            overwrite::check_new(path, "write elsewhere, or replace it with --force")
        }
    }

    fn write_probes(
        &self,
        network: &Network,
        path: Option<&Path>,
        attributes: bool,
        run: &Run,
    ) -> Result<()> {
        let frame = &network.frame;
        let mut header = Vec::new();
        for side in Side::BOTH {
            let columns = frame.entities(side).columns.iter().filter(|_| attributes);
            header.push(side.noun().to_owned());
            header.extend(columns.map(|column| format!("{}_{}", side.noun(), column.name)));
        }
        header.extend(frame.names.time.clone());
        header.extend((self.failures > 0.0 || self.incidents > 0).then(|| "success".into()));
        header.push(frame.names.value.clone());
        let times = frame
            .timeline
            .iter()
            .flat_map(|line| (0..line.slices).map(|slice| line.start_of(slice).to_string()));
        let times: Vec<String> = times.collect();

        let mut writer = TableWriter::create(path, &header)?;
        let task = run.task("simulating", self.rows);
        for start in (0..self.rows).step_by(ROWS_PER_ROUND as usize) {
            let rows = network.rows(start..self.rows.min(start + ROWS_PER_ROUND));
            let mut columns = Vec::new();
            for side in Side::BOTH {
                let picked: Vec<u32> = rows.iter().map(|row| row.entity(side)).collect();
                columns.extend(describe(frame.entities(side), &picked, attributes));
            }
            columns
                .extend((self.slices > 0).then(|| {
                    Texts::from_iter(rows.iter().map(|row| &*times[frame.cell(row).time as usize]))
                }));
            let success = |row: &Observation| if row.failed() { "0" } else { "1" };
            columns.extend(
                (self.failures > 0.0 || self.incidents > 0)
                    .then(|| Texts::from_iter(rows.iter().map(success))),
            );
            let values: Vec<f32> =
                rows.iter().map(|row| if row.failed() { TIMEOUT_MS } else { row.value }).collect();
            writer.write(&Vec::from_iter(columns.iter().map(Field::Text).chain([Field::Number(&values)])))?;
            task.advance(rows.len() as u64)?;
        }
        writer.finish()
    }
}
