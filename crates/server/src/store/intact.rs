//! SQLite goes on writing to a file that has been deleted, and trusts its cache over a truncated one.

use std::fs::Metadata;
use std::path::PathBuf;

use qoscast::{Error, Result};

use super::{Store, end};

#[derive(Clone, Copy)]
struct FileState {
    identity: (u64, u64),
    length: u64,
}

impl FileState {
    fn of(metadata: Metadata) -> Self {
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        // Elsewhere an open file cannot be deleted.
        #[cfg(not(unix))]
        let identity = (0, 0);
        Self { identity, length: metadata.len() }
    }
}

/// The database and its write-ahead log.
pub(super) struct Files {
    path: PathBuf,
    seen: [Option<FileState>; 2],
}

impl Files {
    pub fn of(path: PathBuf) -> Self {
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        Self { seen: [&path, &log.into()].map(|path| path.metadata().ok().map(FileState::of)), path }
    }
}

impl Store {
    /// Fails, and does so from then on, if the files are no longer those that were opened.
    pub fn check_intact(&mut self) -> Result<()> {
        self.files = self.files.take().and_then(|then| {
            let now = Files::of(then.path);
            let compared = |file: usize, holds: fn(FileState, FileState) -> bool| {
                then.seen[file].is_none_or(|then| now.seen[file].is_some_and(|now| holds(then, now)))
            };
            let is_same = |file| compared(file, |then, now| then.identity == now.identity);
            let is_as_long = |file| compared(file, |then, now| then.length <= now.length);
            // A checkpoint shortens the write-ahead log too.
            (is_same(0) && is_same(1) && is_as_long(0) && (is_as_long(1) || self.reads_from_disk()))
                .then_some(now)
        });
        match self.is_lost() {
            false => Ok(()),
            true => Err(Error::Io {
                context: format!("cannot use the store {}", self.path.display()).into(),
                source: std::io::Error::other("it was deleted, replaced or truncated; restart the server"),
            }),
        }
    }

    pub fn is_lost(&self) -> bool {
        self.files.is_none()
    }

    /// Whether a connection without a cache can read the pages that were written last.
    fn reads_from_disk(&self) -> bool {
        Self::connect(&self.path).and_then(|(fresh, _)| fresh.ask(end)).is_ok()
    }

    /// The bytes on disk of the store at `path`.
    pub fn size(path: &std::path::Path) -> u64 {
        let files = path.canonicalize().map(Files::of);
        files.iter().flat_map(|files| files.seen).flatten().map(|seen| seen.length).sum()
    }
}
