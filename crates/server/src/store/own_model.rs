//! The model that the server has fitted, which lies beside the store.

use std::io::Write;
use std::path::{Path, PathBuf};

use qoscast::core::{AtomicFile, model_file};
use qoscast::{Error, Model, Result};
use rusqlite::{OptionalExtension, params};

use super::snapshot::beside;
use super::{Position, Store};
use crate::log;
use crate::served::Base;

/// After a crash the file may be an earlier one than the last that is listed.
const LISTED: i64 = 8;

impl Store {
    fn own_model_path(&self) -> Result<PathBuf> {
        beside(&self.path, "model")
    }

    /// Refuses a user's model file that has the name of one that the server writes.
    pub fn check_not_written(&self, model: &Path) -> Result<()> {
        let canonical = model.canonicalize().map_err(Error::io("read", model))?;
        for extension in ["model", "snapshot", "converted"] {
            if beside(&self.path, extension)?.canonicalize().is_ok_and(|own| own == canonical) {
                return Err(Error::usage(format!(
                    "the server writes {} itself; leave it out, or serve a copy",
                    model.display()
                )));
            }
        }
        Ok(())
    }

    /// The model, unless it descends from another file than `origin`. Any will do without one.
    pub fn own_model(&self, origin: Option<&str>) -> Result<Option<Base>> {
        let path = self.own_model_path()?;
        if !path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(&path).map_err(Error::io("read", &path))?;
        let digest = model_file::digest(&bytes);
        let sql = "SELECT origin, measurements, attributes FROM own_models WHERE digest = ?";
        let listed = self.ask(|db| db.query_row(sql, [&digest], |row| row.try_into()).optional())?;
        let Some((own_origin, rows, attributes)): Option<(Option<String>, _, _)> = listed else {
            log::warn(format!("{} is damaged or of another store, and is not used", path.display()));
            return Ok(None);
        };
        if origin.is_some() && origin != own_origin.as_deref() {
            return Ok(None);
        }
        let model = Model::from_bytes(bytes)?;
        Ok(Some(Base { model, digest, origin: own_origin, includes: Position { rows, attributes } }))
    }

    pub fn save_own_model(
        &mut self,
        model: Model,
        origin: Option<String>,
        includes: Position,
    ) -> Result<Base> {
        let model = model.at_position(self.log_position(includes)?);
        let (path, bytes) = (self.own_model_path()?, model.to_bytes());
        let digest = model_file::digest(&bytes);
        // Until this is written whole, the old one must stay listed.
        let mut file = AtomicFile::create_from(&path, std::slice::from_ref(&self.path))?;
        file.write_all(&bytes).and_then(|()| file.flush()).map_err(Error::io("write", &path))?;
        self.write(|db| {
            let values = params![digest, origin, includes.rows, includes.attributes];
            db.execute("INSERT OR REPLACE INTO own_models VALUES (NULL, ?, ?, ?, ?)", values)?;
            let old = db.last_insert_rowid() - LISTED;
            db.execute(
                "DELETE FROM models WHERE digest IN (SELECT digest FROM own_models WHERE number <= ?)",
                [old],
            )?;
            db.execute("DELETE FROM own_models WHERE number <= ?", [old])
        })?;
        file.commit()?;
        Ok(Base { model, digest, origin, includes })
    }

    /// Removes the model, which rests on a record that has been corrected.
    pub fn discard_own_model(&self) -> Result<()> {
        super::snapshot::remove_if_there(&self.own_model_path()?)
    }
}
