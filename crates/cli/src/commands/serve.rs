use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use qoscast::io::read_attributes;
use qoscast::{Entities, Error, Result, Run, Side};
use qoscast_server::{DEFAULT_NEW_IDS, Options, default_store};

/// Answer over HTTP, take new measurements, and show a page to explore the model
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  qoscast serve model.qos
  curl localhost:8080/v1/predict --json '{"pairs": [{"user": "u1", "service": "s1"}]}'"#)]
pub struct Serve {
    /// A model file from `qoscast fit`; it is never written
    model: PathBuf,
    /// HOST:PORT, or a port on loopback; any other address needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Where measurements are kept [default: MODEL.sqlite]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Serve the model file as it is: use no store, and refuse measurements
    #[arg(long, conflicts_with_all = ["store", "includes"])]
    read_only: bool,
    /// A file with the bearer token that requests must carry [default: $QOSCAST_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How many stored measurements a new model file contains, where the server cannot tell
    #[arg(long, value_name = "N")]
    includes: Option<u64>,
    /// How many users and services may be added before a refit
    #[arg(long, value_name = "N", default_value_t = DEFAULT_NEW_IDS)]
    max_new_ids: usize,
    /// A table of more users' attributes
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// A table of more services' attributes
    #[arg(long, value_name = "FILE")]
    services: Option<PathBuf>,
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("give a host and a port, such as 127.0.0.1:8080")
}

impl Serve {
    pub fn run(self, run: &Run) -> Result<()> {
        let token = match &self.token_file {
            Some(path) => Some(std::fs::read_to_string(path).map_err(Error::io("read", path))?),
            None => std::env::var_os("QOSCAST_TOKEN").map(|token| token.to_string_lossy().into_owned()),
        };
        let read = |path: Option<PathBuf>, side| {
            path.map_or_else(|| Ok(Entities::default()), |path| read_attributes(&path, side, run))
        };
        let options = Options {
            store: (!self.read_only).then(|| self.store.unwrap_or_else(|| default_store(&self.model))),
            model: self.model,
            listen: self.listen,
            includes: self.includes,
            token,
            max_new_ids: self.max_new_ids,
            attributes: [read(self.users, Side::User)?, read(self.services, Side::Service)?],
        };
        qoscast_server::serve(options, run)
    }
}
