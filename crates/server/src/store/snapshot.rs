//! Saved copies of the served model, which keep a restart short. Losing them loses nothing.

use std::path::{Path, PathBuf};

use qoscast::core::{LogPosition, model_file};
use qoscast::{Error, Model, Result};

use super::{Position, Store};

pub(super) fn beside(store: &Path, extension: &str) -> Result<PathBuf> {
    Ok(store.canonicalize().map_err(Error::io("read", store))?.with_added_extension(extension))
}

pub(super) fn remove_if_there(path: &Path) -> Result<()> {
    if path.exists() { std::fs::remove_file(path).map_err(Error::io("remove", path)) } else { Ok(()) }
}

/// A copy that this version wrote. An older one is not worth converting.
fn load(path: &Path) -> Option<Model> {
    let bytes = std::fs::read(path).ok().filter(|bytes| model_file::is_current(bytes))?;
    Model::from_bytes(bytes).ok()
}

/// What the model file of format 1 with this digest was converted to.
pub fn converted(store: &Path, digest: &str) -> Option<Model> {
    load(&beside(store, "converted").ok()?)
        .filter(|model| model.positions().contains(&LogPosition::of_file(digest)))
}

pub fn save_converted(store: &Path, model: &Model) -> Result<()> {
    model.save_from(&beside(store, "converted")?, &[store.to_owned()])
}

impl Store {
    fn snapshot_path(&self) -> Result<PathBuf> {
        beside(&self.path, "snapshot")
    }

    pub fn save_snapshot(&self, model: &Model) -> Result<()> {
        model.save_from(&self.snapshot_path()?, std::slice::from_ref(&self.path))
    }

    pub(super) fn discard_snapshot(&self) -> Result<()> {
        remove_if_there(&self.snapshot_path()?)
    }

    /// The snapshot and its place in the log, if it comes from `file`, which is the latest model.
    pub fn snapshot(&self, file: &Model) -> Result<Option<(Model, Position)>> {
        if let Some(model) = load(&self.snapshot_path()?)
            && let Some(rows) = LogPosition::of(&self.identity()?, model.positions())
        {
            let (then, now, rows) = (file.describe(), model.describe(), rows as i64);
            // Later steps with as many rows hold only attributes, which may be applied again.
            let step = self.steps(Position { rows, attributes: 0 })?.into_iter().next();
            if let Some(step) =
                step.filter(|step| step.rows == rows && now.data_fingerprint == then.data_fingerprint)
            {
                return Ok(Some((model, step)));
            }
        }
        self.discard_snapshot().map(|()| None)
    }
}
