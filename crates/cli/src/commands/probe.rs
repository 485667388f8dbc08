use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use qoscast::core::overwrite;
use qoscast::io::clean_id;
use qoscast::{Error, Result};
use qoscast_probe::{DEFAULT_QUEUE, Destination, Options, Stop, User};

use crate::logging::LogOptions;
use crate::{destination, signals};

const SERVER_VARIABLE: &str = "QOSCAST_SERVER";

/// Time HTTP, TCP and ICMP targets, for a server or into a file
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast probe --server http://localhost:8080 --user fra --targets targets.csv
  qoscast probe --user fra --targets targets.csv -o probes.csv --rounds 30 --every 1s")]
pub struct Probe {
    /// The id of this machine
    #[arg(long, value_name = "ID", env = "QOSCAST_USER")]
    user: String,
    /// A table of service, url and any attributes; a URL is http, https, tcp or icmp
    #[arg(long, value_name = "FILE", env = "QOSCAST_TARGETS")]
    targets: PathBuf,
    /// Send the measurements to this `qoscast serve`
    #[arg(long, value_name = "URL", env = SERVER_VARIABLE, hide_env_values = true)]
    #[arg(required_unless_present = "output")]
    server: Option<String>,
    /// Write them here instead, as .csv, .tsv, .jsonl or .parquet, or - for standard output
    #[arg(short, long, value_name = "FILE", requires = "rounds")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// Stop after so many rounds [default: go on]
    #[arg(long, value_name = "N", env = "QOSCAST_ROUNDS")]
    rounds: Option<NonZeroU64>,
    /// The time from one round to the next
    #[arg(long, value_name = "LENGTH", env = "QOSCAST_EVERY", default_value = "10s", value_parser = length)]
    every: Duration,
    /// The most probes in a round, which the server chooses [default: every target]
    #[arg(long, value_name = "N", env = "QOSCAST_BUDGET")]
    budget: Option<NonZeroUsize>,
    /// A probe fails after this long [default: half of --every, from 1s to 5s]
    #[arg(long, value_name = "LENGTH", env = "QOSCAST_TIMEOUT", value_parser = length)]
    timeout: Option<Duration>,
    /// What is known of this machine, such as region=eu-central,zone=b
    #[arg(long, value_name = "NAME=VALUE", env = "QOSCAST_ATTRIBUTE")]
    #[arg(value_delimiter = ',', value_parser = attribute)]
    attribute: Vec<(String, String)>,
    /// The most measurements that wait for the server; past it, the oldest are dropped
    #[arg(long, value_name = "N", env = "QOSCAST_QUEUE", default_value_t = DEFAULT_QUEUE)]
    queue: NonZeroUsize,
    /// A file with the server's token [default: $QOSCAST_TOKEN]
    #[arg(long, value_name = "FILE", env = "QOSCAST_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    log: LogOptions,
}

fn length(text: &str) -> std::result::Result<Duration, &'static str> {
    let length = text.parse::<jiff::SignedDuration>().ok().and_then(|length| length.try_into().ok());
    let allowed = Duration::from_millis(1)..=Duration::from_secs(86_400);
    length
        .filter(|length| allowed.contains(length))
        .ok_or("give a length from 1ms to 24h, such as 500ms, 10s or 5m")
}

fn attribute(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as region=eu-central")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl Probe {
    fn destination(&self) -> Result<Destination> {
        let Some(output) = &self.output else {
            let token = super::serve::token(self.token_file.clone(), "QOSCAST_TOKEN")?;
            let url = self.server.clone().unwrap_or_default();
            return Ok(Destination::Server { url, token, queue: self.queue.get() });
        };
        // The command line overrides the environment.
        if self.server != std::env::var(SERVER_VARIABLE).ok() {
            return Err(Error::usage("give --server or --output, not both"));
        }
        destination::check_table(output, [self.targets.as_path()])?;
        if !self.force && output != "-" {
            overwrite::check_new(output, "write elsewhere, or replace it with --force")?;
        }
        Ok(Destination::File(output.clone()))
    }

    pub fn run(self) -> Result<()> {
        self.log.start();
        let options = Options {
            destination: self.destination()?,
            user: User { id: clean_id(&self.user).into_owned(), attributes: self.attribute },
            targets: self.targets,
            every: self.every,
            timeout: self.timeout,
            budget: self.budget.map(NonZeroUsize::get),
            rounds: self.rounds.map(NonZeroU64::get),
        };
        let stop = Stop::default();
        let stopper = stop.clone();
        signals::wind_down_on_signals(move || stopper.set())
            .map_err(|source| Error::Io { context: "cannot watch for signals".into(), source })?;
        qoscast_probe::run(&options, &stop)
    }
}
