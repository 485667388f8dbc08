use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use qoscast::io::{ReadOptions, parse_length, read_attributes};
use qoscast::{Entities, Error, Result, Run, Side};
use qoscast_server::{DEFAULT_NEW_IDS, Options, Prometheus, default_store};

use crate::logging::LogOptions;

/// Answer over HTTP, learn from new measurements, and show a page to explore the model
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  qoscast serve --store network.sqlite
  curl localhost:8080/v1/measurements --json '{"measurements": [{"user": "u1", "service": "s1", "value": 41.5}]}'
  curl localhost:8080/v1/predict --json '{"pairs": [{"user": "u1", "service": "s1"}]}'"#)]
pub struct Serve {
    /// A model file from `qoscast fit`, which is never written [default: the server fits its own]
    #[arg(env = "QOSCAST_MODEL", required_unless_present = "store")]
    model: Option<PathBuf>,
    /// HOST:PORT, or a port on loopback; any other address needs a token
    #[arg(long, env = "QOSCAST_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Where measurements are kept [default: MODEL.sqlite]
    #[arg(long, env = "QOSCAST_STORE", value_name = "FILE")]
    store: Option<PathBuf>,
    /// Serve the model file as it is: use no store, and refuse measurements
    #[arg(long, env = "QOSCAST_READ_ONLY", value_parser = BoolishValueParser::new())]
    read_only: bool,
    /// Delete measurements that are so much older than the newest, such as 30d [default: keep all]
    #[arg(long, env = "QOSCAST_RETAIN", value_name = "DURATION", value_parser = length)]
    retain: Option<Duration>,
    /// Refit only to retire ids or to change attributes
    #[arg(long, env = "QOSCAST_NO_REFIT", value_parser = BoolishValueParser::new())]
    no_refit: bool,
    /// A file with the bearer token that requests must carry [default: $QOSCAST_TOKEN]
    #[arg(long, env = "QOSCAST_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A file with a second token, which may only read [default: $QOSCAST_READ_TOKEN]
    #[arg(long, env = "QOSCAST_READ_TOKEN_FILE", value_name = "FILE")]
    read_token_file: Option<PathBuf>,
    /// How many stored measurements a new model file contains, where the server cannot tell
    #[arg(long, env = "QOSCAST_INCLUDES", value_name = "N", requires = "model")]
    includes: Option<u64>,
    /// So many new users and services bring a refit; with --no-refit they are the limit
    #[arg(long, env = "QOSCAST_MAX_NEW_IDS", value_name = "N", default_value_t = DEFAULT_NEW_IDS)]
    max_new_ids: usize,
    /// Close a connection that is idle, or slow to send or to read, for so long
    #[arg(long, env = "QOSCAST_IDLE_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = length)]
    idle_timeout: Duration,
    /// A table of more users' attributes
    #[arg(long, env = "QOSCAST_USERS", value_name = "FILE")]
    users: Option<PathBuf>,
    /// A table of more services' attributes
    #[arg(long, env = "QOSCAST_SERVICES", value_name = "FILE")]
    services: Option<PathBuf>,
    #[command(flatten)]
    log: LogOptions,
    #[command(flatten)]
    following: Following,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Following Prometheus")]
#[group(requires = "prometheus")]
struct Following {
    /// The address of a Prometheus server to take measurements from
    #[arg(long, env = "QOSCAST_PROMETHEUS", hide_env_values = true, value_name = "URL", value_parser = url)]
    prometheus: Option<String>,
    /// The series to read [default: probe_duration_seconds]
    #[arg(long, env = "QOSCAST_QUERY", value_name = "SERIES")]
    query: Option<String>,
    /// How often to ask
    #[arg(long, env = "QOSCAST_QUERY_EVERY", value_name = "DURATION", default_value = "15s", value_parser = length)]
    every: Duration,
    /// How far to go back at the start, and at most after an outage
    #[arg(long, env = "QOSCAST_SINCE", value_name = "DURATION", default_value = "1h", value_parser = length)]
    since: Duration,
    /// A further HTTP header, such as 'X-Scope-OrgID: team'
    #[arg(long, env = "QOSCAST_HEADER", hide_env_values = true, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The label that names the user
    #[arg(long, env = "QOSCAST_USER_COLUMN", value_name = "NAME")]
    user_column: Option<String>,
    /// The user of every sample
    #[arg(long, env = "QOSCAST_USER_ID", value_name = "ID", conflicts_with = "user_column")]
    user_id: Option<String>,
    /// The label that names the service
    #[arg(long, env = "QOSCAST_SERVICE_COLUMN", value_name = "NAME")]
    service_column: Option<String>,
    /// The series that is true where a probe succeeded, or none
    #[arg(long, env = "QOSCAST_SUCCESS_COLUMN", value_name = "NAME")]
    success_column: Option<String>,
    /// The series that is not 0 where a probe failed
    #[arg(long, env = "QOSCAST_FAILURE_COLUMN", value_name = "NAME")]
    failure_column: Option<String>,
}

impl Following {
    fn source(self) -> Option<Prometheus> {
        let Self {
            query,
            every,
            since,
            user_column,
            user_id,
            service_column,
            success_column,
            failure_column,
            ..
        } = self;
        let options = ReadOptions {
            query,
            headers: self.header,
            user_column,
            user_id,
            service_column,
            success_column,
            failure_column,
            ..ReadOptions::default()
        };
        Some(Prometheus { address: self.prometheus?, options, every, since })
    }
}

fn url(text: &str) -> std::result::Result<String, &'static str> {
    let is_url = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
    is_url.then(|| text.into()).ok_or("give an address such as http://localhost:9090")
}

fn length(text: &str) -> Result<Duration> {
    parse_length(text, "the value").map(|seconds| Duration::from_secs(seconds as u64))
}

pub fn token(file: Option<PathBuf>, variable: &str) -> Result<Option<String>> {
    match file {
        Some(path) => std::fs::read_to_string(&path).map(Some).map_err(Error::io("read", &path)),
        None => Ok(std::env::var_os(variable).map(|token| token.to_string_lossy().into_owned())),
    }
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("give a host and a port, such as 127.0.0.1:8080")
}

impl Serve {
    /// To clap, a flag that the environment turns off would still conflict.
    fn check_conflicts(&self) -> Result<()> {
        let conflicts = [
            ("--read-only", "--store", self.read_only && self.store.is_some()),
            ("--read-only", "--includes", self.read_only && self.includes.is_some()),
            ("--read-only", "--retain", self.read_only && self.retain.is_some()),
            ("--read-only", "--prometheus", self.read_only && self.following.prometheus.is_some()),
            ("--no-refit", "--retain", self.no_refit && self.retain.is_some()),
        ];
        conflicts.iter().find(|conflict| conflict.2).map_or(Ok(()), |(one, other, _)| {
            Err(Error::usage(format!("{one} cannot be used with {other}; leave one out")))
        })
    }

    pub fn run(self, run: &Run) -> Result<()> {
        self.check_conflicts()?;
        self.log.start();
        let read = |path: Option<PathBuf>, side| {
            path.map_or_else(|| Ok(Entities::default()), |path| read_attributes(&path, side, run))
        };
        let options = Options {
            store: self
                .store
                .or_else(|| self.model.as_deref().map(default_store))
                .filter(|_| !self.read_only),
            model: self.model,
            listen: self.listen,
            includes: self.includes,
            token: token(self.token_file, "QOSCAST_TOKEN")?,
            read_token: token(self.read_token_file, "QOSCAST_READ_TOKEN")?,
            refit: !self.no_refit,
            retain: self.retain,
            max_new_ids: self.max_new_ids,
            timeout: self.idle_timeout,
            attributes: [read(self.users, Side::User)?, read(self.services, Side::Service)?],
            prometheus: self.following.source(),
            wording: crate::wording::as_flags,
        };
        qoscast_server::serve(options, run)
    }
}
