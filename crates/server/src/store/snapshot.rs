//! A saved copy of the served model, which keeps a restart short. Losing it loses nothing.

use std::path::PathBuf;

use qoscast::{Error, Model, Result};

use super::{Position, Store};

impl Store {
    fn snapshot_path(&self) -> Result<PathBuf> {
        Ok(self.path.canonicalize().map_err(Error::io("read", &self.path))?.with_added_extension("snapshot"))
    }

    pub fn save_snapshot(&self, model: &Model) -> Result<()> {
        model.save_from(&self.snapshot_path()?, std::slice::from_ref(&self.path))
    }

    pub(super) fn discard_snapshot(&self) -> Result<()> {
        let path = self.snapshot_path()?;
        if path.exists() { std::fs::remove_file(&path).map_err(Error::io("remove", &path)) } else { Ok(()) }
    }

    /// The snapshot and its place in the log, if it comes from `file`, which is the latest model.
    pub fn snapshot(&self, file: &Model, includes: i64) -> Result<Option<(Model, Position)>> {
        if let Ok(model) = Model::load(&self.snapshot_path()?) {
            let (then, now) = (file.describe(), model.describe());
            let rows = includes + now.measurements as i64 - then.measurements as i64;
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
