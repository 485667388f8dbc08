//! The store: an append-only SQLite log of acknowledged measurements and attributes.

mod export;
mod lineage;
mod models;
mod replay;
mod snapshot;

use std::borrow::Cow;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use qoscast::core::TimeKind;
use qoscast::{Entities, Error, Moment, Result, Row, Side};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

pub use export::export;
pub use lineage::copies;

const FORMAT_VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"QoSc");
const SCHEMA: &str = include_str!("schema.sql");

/// How much of the log is meant: the numbers of its last measurement and its last attribute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub rows: i64,
    pub attributes: i64,
}

pub struct Measurement<'a> {
    pub user: Cow<'a, str>,
    pub service: Cow<'a, str>,
    pub time: Moment,
    /// [`Row::FAILED`] for a probe that failed.
    pub value: f32,
    /// How many equal measurements the model held when this one came.
    pub copies: u32,
}

struct Attribute {
    /// How many measurements were stored before it.
    after: i64,
    side: Side,
    id: String,
    name: String,
    value: String,
}

/// What is remembered of a batch, to answer its retry.
pub struct Batch {
    pub digest: String,
    /// The number of the last measurement that was stored with it or before it.
    pub last: i64,
}

/// One connection. Any number may read beside the one server that writes.
pub struct Store {
    connection: Connection,
    path: PathBuf,
    /// Whether the next batch may join the last step.
    step_open: bool,
}

/// Keeps other servers off a store until it is dropped or the process dies.
pub fn claim(path: &Path) -> Result<File> {
    let cannot = |source| Error::Io {
        context: format!("cannot keep a store at {} (pass --store FILE or --read-only)", path.display()),
        source,
    };
    // The store is made first, so that every link to it leads to one lock.
    if !path.exists() {
        File::options().append(true).create(true).open(path).map_err(cannot)?;
    }
    Store::connect(path)?;
    let lock = File::options()
        .append(true)
        .create(true)
        .open(path.canonicalize().map_err(cannot)?.with_added_extension("lock"));
    let lock = lock.map_err(cannot)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(source)) => Err(cannot(source)),
        Err(TryLockError::WouldBlock) => Err(Error::Data(format!(
            "another server is using the store {}; stop it, or pass --store FILE or --read-only",
            path.display()
        ))),
    }
}

fn failed(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |cause| Error::Io {
        context: format!("cannot use the store {}", path.display()),
        source: std::io::Error::other(cause),
    }
}

fn foreign(path: &Path) -> Error {
    Error::Data(format!(
        "{} is not a qoscast store; name the store that `qoscast serve` keeps",
        path.display()
    ))
}

impl Store {
    /// Opens a store or an empty file, and says whether it is empty. Nothing is written.
    fn connect(path: &Path) -> Result<(Self, bool)> {
        // SQLite gives names such as `:memory:` a meaning of their own, but not absolute ones.
        let absolute = path.canonicalize().map_err(Error::io("read", path))?;
        if !absolute.is_file() {
            return Err(foreign(path));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(absolute, flags).map_err(failed(path))?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(failed(path))?;
        let marks = connection.query_row(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| <(i32, i32, i64)>::try_from(row),
        );
        let empty = match marks {
            Ok((APPLICATION_ID, FORMAT_VERSION, _)) => false,
            Ok((0, 0, 0)) => true,
            Ok((APPLICATION_ID, version, _)) if version > FORMAT_VERSION => {
                return Err(Error::Data(format!(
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
        Ok((Self { connection, path: path.to_owned(), step_open: false }, empty))
    }

    pub fn open(path: &Path) -> Result<Self> {
        match Self::connect(path)? {
            (store, false) => Ok(store),
            (_, true) => Err(foreign(path)),
        }
    }

    /// Like [`Self::open`], but makes a store of an empty file. The caller holds the [`claim`].
    pub fn create(path: &Path) -> Result<Self> {
        let (store, empty) = Self::connect(path)?;
        if empty {
            let script = format!(
                "PRAGMA journal_mode = WAL; BEGIN; {SCHEMA}
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            );
            store.connection.execute_batch(&script).map_err(failed(path))?;
        }
        Ok(store)
    }

    fn ask<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).map_err(failed(&self.path))
    }

    /// All of `change` is on disk when this succeeds, and none of it when it fails.
    fn write<T>(&mut self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let begun = self.connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let done = begun.and_then(|transaction| {
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        });
        done.map_err(failed(&self.path))
    }

    pub fn end(&self) -> Result<Position> {
        self.ask(end)
    }

    /// Ends the step that batches have been joining, so that it can be applied.
    pub fn close_step(&mut self) -> Result<Position> {
        self.step_open = false;
        self.end()
    }

    pub fn batch(&self, key: &str) -> Result<Option<Batch>> {
        self.ask(|db| {
            let mut query = db.prepare_cached("SELECT digest, last FROM batches WHERE key = ?")?;
            query.query_row([key], |row| Ok(Batch { digest: row.get(0)?, last: row.get(1)? })).optional()
        })
    }

    /// `retry` is the batch's (idempotency key, digest). Gives the number of the last measurement.
    pub fn append(
        &mut self,
        retry: Option<(&str, &str)>,
        rows: &[Measurement],
        attributes: &[Entities; 2],
    ) -> Result<i64> {
        let step_open = self.step_open;
        let (before, after) = self.write(|db| {
            let before = end(db)?;
            let mut insert = db.prepare_cached(
                "INSERT OR IGNORE INTO attributes (after, side, id, name, value) VALUES (?, ?, ?, ?, ?)",
            )?;
            for (side, entities) in Side::BOTH.into_iter().zip(attributes) {
                for (entity, id) in (0..).zip(entities.ids.names()) {
                    for column in &entities.columns {
                        if let Some(value) = column.get(entity) {
                            insert.execute(params![before.rows, side.noun(), id, column.name, value])?;
                        }
                    }
                }
            }
            let mut insert = db.prepare_cached("INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?)")?;
            for (number, row) in (before.rows + 1..).zip(rows) {
                let (instant, value) =
                    (row.time.kind == TimeKind::Instant, (row.value != Row::FAILED).then_some(row.value));
                insert.execute(params![
                    number,
                    row.user,
                    row.service,
                    instant,
                    row.time.at,
                    value,
                    row.copies
                ])?;
            }
            let after = end(db)?;
            if let Some((key, digest)) = retry {
                let mut insert = db.prepare_cached("INSERT INTO batches VALUES (?, ?, ?)")?;
                insert.execute(params![key, digest, after.rows])?;
            }
            if step_open {
                let sql = "DELETE FROM steps WHERE measurements = ? AND attributes = ?";
                db.prepare_cached(sql)?.execute([before.rows, before.attributes])?;
            }
            add_step(db, after).map(|()| (before, after))
        })?;
        self.step_open |= before != after;
        Ok(after.rows)
    }

    /// Visits the measurements after number `after`, up to number `last`, each with its number.
    fn measurements(
        &self,
        after: i64,
        last: i64,
        mut visit: impl FnMut(i64, Measurement) -> Result<()>,
    ) -> Result<()> {
        fn read<'a>(row: &'a rusqlite::Row) -> rusqlite::Result<(i64, Measurement<'a>)> {
            let kind = if row.get(3)? { TimeKind::Instant } else { TimeKind::Slice };
            let measurement = Measurement {
                user: row.get_ref(1)?.as_str()?.into(),
                service: row.get_ref(2)?.as_str()?.into(),
                time: Moment { kind, at: row.get(4)? },
                value: row.get::<_, Option<f32>>(5)?.unwrap_or(Row::FAILED),
                copies: row.get(6)?,
            };
            Ok((row.get(0)?, measurement))
        }
        let failed = failed(&self.path);
        let sql = "SELECT * FROM measurements WHERE number > ? AND number <= ? ORDER BY number";
        let mut query = self.connection.prepare_cached(sql).map_err(&failed)?;
        let mut rows = query.query([after, last]).map_err(&failed)?;
        while let Some(row) = rows.next().map_err(&failed)? {
            let (number, measurement) = read(row).map_err(&failed)?;
            visit(number, measurement)?;
        }
        Ok(())
    }

    fn attributes(&self, after: i64, last: i64) -> Result<Vec<Attribute>> {
        self.ask(|db| {
            let mut query = db.prepare_cached(
                "SELECT after, side = 'user', id, name, value FROM attributes
                 WHERE number > ? AND number <= ? ORDER BY number",
            )?;
            let rows = query.query_map([after, last], |row| {
                let (after, of_user, id, name, value) = row.try_into()?;
                Ok(Attribute {
                    after,
                    side: if of_user { Side::User } else { Side::Service },
                    id,
                    name,
                    value,
                })
            });
            rows?.collect()
        })
    }
}

fn end(db: &Connection) -> rusqlite::Result<Position> {
    let mut query = db.prepare_cached(
        "SELECT ifnull((SELECT max(number) FROM measurements), 0), ifnull((SELECT max(number) FROM attributes), 0)",
    )?;
    query.query_row([], position)
}

fn position(row: &rusqlite::Row) -> rusqlite::Result<Position> {
    Ok(Position { rows: row.get(0)?, attributes: row.get(1)? })
}

fn add_step(db: &Connection, end: Position) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO steps VALUES (?, ?)")?
        .execute([end.rows, end.attributes])
        .map(drop)
}
