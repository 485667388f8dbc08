//! The store: an SQLite log of acknowledged measurements and attributes.

mod edits;
mod expiry;
mod export;
mod intact;
mod log;
mod metrics;
mod models;
mod own_model;
mod position;
mod replay;
mod snapshot;
#[cfg(test)]
mod tests;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use qoscast::core::{Parameter, message, open_private};
use qoscast::{Error, Result};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

pub use edits::{Change, Edit, Retired};
pub use export::export;
use intact::Files;
pub use log::{Attribute, Measurement, Position};
use log::{add_step, end, position, side};
pub use metrics::Metric;
pub use snapshot::{converted, save_converted};

const FORMAT_VERSION: i32 = 2;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"QoSc");
const SCHEMA: &str = include_str!("schema.sql");
const LOG: &str = include_str!("log.sql");
const FROM_FORMAT_1: &str = include_str!("from_format_1.sql");

/// One connection. Any number may read beside the one server that writes.
pub struct Store {
    connection: Connection,
    path: PathBuf,
    /// Whether the next batch may join the last step.
    step_open: bool,
    /// As this connection last saw them; `None` once they are lost.
    files: Option<Files>,
}

/// Keeps other servers off a store until it is dropped or the process dies.
pub fn claim(path: &Path) -> Result<File> {
    let elsewhere = || message!["pass ", Parameter::Store.with("FILE"), " or ", Parameter::ReadOnly];
    let cannot = |source| Error::Io {
        context: message![format!("cannot keep a store at {}", path.display()), " (", elsewhere(), ")"],
        source,
    };
    // The store is made first, so that every link to it leads to one lock.
    if !path.exists() {
        open_private(path).map_err(cannot)?;
    }
    Store::connect(path)?;
    // Only now is a file that was there known to be a store.
    open_private(path).map_err(cannot)?;
    let lock =
        open_private(&path.canonicalize().map_err(cannot)?.with_added_extension("lock")).map_err(cannot)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(source)) => Err(cannot(source)),
        Err(TryLockError::WouldBlock) => {
            Err(Error::data(format!("another server is using the store {}", path.display()))
                .advise("stop it")
                .advise(elsewhere()))
        }
    }
}

fn failed(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |cause| Error::Io {
        context: format!("cannot use the store {}", path.display()).into(),
        source: std::io::Error::other(cause),
    }
}

fn foreign(path: &Path) -> Error {
    Error::data(format!("{} is not a qoscast store; name the store that a server keeps", path.display()))
}

impl Store {
    /// Opens a store or an empty file, and gives its format version or 0. Nothing is written.
    fn connect(path: &Path) -> Result<(Self, i32)> {
        // SQLite gives names such as `:memory:` a meaning of their own, but not absolute ones.
        let absolute = path.canonicalize().map_err(Error::io("read", path))?;
        if !absolute.is_file() {
            return Err(foreign(path));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&absolute, flags).map_err(failed(path))?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(failed(path))?;
        let marks = connection.query_row(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| <(i32, i32, i64)>::try_from(row),
        );
        let version = match marks {
            Ok((APPLICATION_ID, version @ 1..=FORMAT_VERSION, _)) => version,
            Ok((0, 0, 0)) => 0,
            Ok((APPLICATION_ID, version, _)) if version > FORMAT_VERSION => {
                return Err(Error::data(format!(
                    "the store {} has format version {version}, newer than the {FORMAT_VERSION} that this \
                     qoscast reads; upgrade qoscast",
                    path.display()
                )));
            }
            Err(cause) if cause.sqlite_error_code() != Some(rusqlite::ErrorCode::NotADatabase) => {
                return Err(failed(path)(cause));
            }
            _ => return Err(foreign(path)),
        };
        let durable = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 8000000";
        connection.execute_batch(durable).map_err(failed(path))?;
        let files = Some(Files::of(absolute));
        Ok((Self { connection, path: path.to_owned(), step_open: false, files }, version))
    }

    pub fn open(path: &Path) -> Result<Self> {
        match Self::connect(path)? {
            (store, FORMAT_VERSION) => Ok(store),
            (_, 0) => Err(foreign(path)),
            // The claim keeps the change from a server that still writes the old format.
            _ => claim(path).and_then(|_claim| Self::create(path)),
        }
    }

    /// Like [`Self::open`], but makes a store of an empty file. The caller holds the [`claim`].
    pub fn create(path: &Path) -> Result<Self> {
        let (mut store, version) = Self::connect(path)?;
        let change = match version {
            FORMAT_VERSION => return Ok(store),
            0 => format!("{SCHEMA} {LOG}"),
            _ => format!("ALTER TABLE measurements RENAME TO old_measurements; {LOG} {FROM_FORMAT_1}"),
        };
        store.ask(|db| db.execute_batch("PRAGMA journal_mode = WAL"))?;
        let marks =
            format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}");
        store.write(|db| db.execute_batch(&format!("{change} {marks}")))?;
        Ok(store)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn ask<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).map_err(failed(&self.path))
    }

    /// All of `change` is on disk when this succeeds, and none of it when it fails.
    fn write<T>(&mut self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.check_intact()?;
        let begun = self.connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let done = begun.and_then(|transaction| {
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        });
        self.check_intact()?;
        done.map_err(failed(&self.path))
    }
}
