//! The agent: it times its targets in rounds, and hands the results to a server or a file. It knows
//! nothing of models.

mod client;
mod endpoint;
mod file;
mod measure;
mod outbox;
mod rounds;
mod selection;
mod stop;
mod targets;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use qoscast_core::{Error, Result};

use client::Client;
use file::FileSink;
use outbox::Outbox;
use rounds::Rounds;
pub use stop::Stop;
use targets::TargetsFile;

pub const DEFAULT_QUEUE: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

/// The id and the attributes of the machine that probes.
#[derive(Clone)]
pub struct User {
    pub id: String,
    pub attributes: Vec<(String, String)>,
}

pub enum Destination {
    Server {
        url: String,
        token: Option<String>,
        /// The most measurements that wait for the server.
        queue: usize,
    },
    File(PathBuf),
}

pub struct Options {
    pub user: User,
    pub targets: PathBuf,
    pub destination: Destination,
    pub every: Duration,
    /// `None` is half of `every`, from 1 to 5 s.
    pub timeout: Option<Duration>,
    /// The most probes in a round; `None` is every target.
    pub budget: Option<usize>,
    /// `None` goes on until it is stopped.
    pub rounds: Option<u64>,
}

/// Probes until the rounds are done or `stop` is set.
pub fn run(options: &Options, stop: &Stop) -> Result<()> {
    let User { id, attributes } = &options.user;
    let mut texts = attributes.iter().flat_map(|(name, value)| [name, value]).chain([id]);
    texts.try_for_each(|text| targets::check_text(text)).map_err(|error| Error::usage(error.message()))?;
    let mut targets = TargetsFile::read(&options.targets)?;
    let mut rounds = Rounds::new(options, stop);
    match &options.destination {
        Destination::File(path) => {
            let mut sink = FileSink::create(path, &options.user, &targets.current)?;
            while rounds.await_next() {
                sink.write(&rounds.probe(&targets.current, None))?;
            }
            sink.finish()
        }
        Destination::Server { url, token, queue } => {
            let client = Client::new(url, token.as_deref(), options.user.clone())?;
            let outbox = Outbox::start(client.clone(), *queue, options.every, stop.clone())?;
            while rounds.await_next() {
                targets.reload();
                outbox.push(rounds.probe(&targets.current, Some(&client)));
            }
            outbox.finish()
        }
    }
}

/// Differs from one process to the next whatever the seed, so that agents neither share
/// idempotency keys nor move in step.
fn entropy() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::time::SystemTime::now())
}
