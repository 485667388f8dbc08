//! Choosing the model to serve, and putting it in place.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use qoscast::{Error, Model, Result};

use super::follow::Reader;
use super::{Live, lock};
use crate::intake::{Intake, Newcomers};
use crate::served::{Base, GivenFile, Served};
use crate::store::{self, Position, Store};
use crate::{log, refit};

impl Live {
    /// Swaps in the model file as it now is. On failure the old model stays.
    pub fn reload(&self, includes: Option<u64>) -> Result<()> {
        match self.options.model {
            Some(_) => self.adopt(includes, None),
            None => Err(Error::unsupported("the server was started without a model file")),
        }
    }

    /// Serves the server's own model if it descends from the user's file, and otherwise that file.
    /// How many stored measurements the file contains is `stated`, or else as recorded, or else
    /// `if_new`, or else as the file says.
    pub(super) fn adopt(&self, stated: Option<u64>, if_new: Option<u64>) -> Result<()> {
        let mut claim = lock(&self.swapping);
        let given = self.options.model.as_deref().map(GivenFile::read).transpose()?;
        let path = self.options.store.as_deref();
        if let Some(path) = path.filter(|path| path.exists() || given.is_none()) {
            let store = self.claimed(&mut claim, path)?;
            let origin = given.as_ref().map(|given| &*given.digest);
            if let Some(own) = store.own_model(origin)?.filter(|_| stated.is_none()) {
                return self.install(own, store);
            }
            if given.is_none() {
                self.stored.store(store.end()?.rows, Ordering::Release);
                *lock(&self.intake) = Some(Intake { store, newcomers: Newcomers::default() });
                return Ok(());
            }
        }
        let given = given.ok_or_else(|| Error::usage("give a model file, a store, or both"))?;
        let (mut base, newly_converted) = given.open(path, &self.run)?;
        let Some(path) = path.filter(|path| base.model.check_can_update().is_ok() || path.exists()) else {
            log::info(format!("{}, which takes no measurements", self.describe(&base)));
            self.served.store(Some(Arc::new(Served::new(Arc::new(base), &self.options.attributes))));
            return Ok(());
        };
        let store = self.claimed(&mut claim, path)?;
        base.includes.rows = match (stated, store.recorded(&base.digest)?) {
            (None, Some(recorded)) => recorded,
            _ => store.included_in(&base.model, stated.or(if_new))?,
        };
        if newly_converted && let Err(error) = store::save_converted(path, &base.model) {
            log::warn(format!("the model file will be converted again at the next start: {error}"));
        }
        if stated.is_some() {
            store.discard_own_model()?;
        }
        self.install(base, store)
    }

    fn claimed(&self, claim: &mut Option<File>, path: &Path) -> Result<Store> {
        if claim.is_none() {
            *claim = Some(store::claim(path)?);
        }
        // A file that has taken the store's place is not the store that is claimed.
        lock(&self.intake).as_mut().map(|intake| intake.store.check_intact()).transpose()?;
        let store = Store::create(path)?;
        self.options.model.iter().try_for_each(|model| store.check_not_written(model))?;
        Ok(store)
    }

    fn describe(&self, base: &Base) -> String {
        let source = match self.options.model.as_ref().filter(|_| !base.is_fitted_by_server()) {
            Some(path) => path.display().to_string(),
            None => "the server's own fit".into(),
        };
        format!("serving {} from {source}", base.model.spec().name())
    }

    /// Brings `base` up to the end of the log and serves it. The caller holds `swapping`.
    fn install(&self, base: Base, mut writer: Store) -> Result<()> {
        let (what, includes) = (self.describe(&base), base.includes.rows);
        if self.options.retain.is_some() {
            refit::check_can_retain(&base.model)?;
        }
        let (reader, began) = (Store::open(writer.path())?, Instant::now());
        let resumes = reader.is_latest(&base.digest, includes)?;
        if resumes && self.served_if_any().is_some_and(|served| served.base.digest == base.digest) {
            log::info(format!("{what}, which has not changed"));
            return Ok(());
        }
        let listed = refit::listed(&self.options, &reader)?;
        let start = Served::new(Arc::new(base), &listed);
        let nearly = match resumes {
            true => start.resumed(&reader, &listed, &self.run)?,
            false => start.apply_at_once(&reader, reader.end()?, &self.run)?,
        };
        // Writers wait only for what came during the long replay.
        let (mut old_reader, mut intake) = (lock(&self.reader), lock(&self.intake));
        let served = nearly.apply_at_once(&reader, reader.end()?, &self.run)?;
        intake.as_mut().map(|intake| intake.store.check_intact()).transpose()?;
        // A restart has to work on a full disk, so it writes nothing.
        if !resumes {
            writer.record(&served.base.digest, includes, &served.model, &[nearly.applied, served.applied])?;
        }
        let (stored, path) = (served.applied.rows, writer.path().display().to_string());
        let newcomers = Newcomers::between(&served.base.model, &served.model);
        *intake = Some(Intake { store: writer, newcomers });
        *old_reader = Some(Reader::new(reader, began.elapsed()));
        self.stored.store(stored, Ordering::Release);
        self.served.store(Some(Arc::new(served)));
        log::info(format!(
            "{what}; of the {stored} measurements in {path}, the file contains {includes} and {} were applied",
            stored - includes
        ));
        Ok(())
    }

    /// Saves and serves `model`, which the server has fitted on the log up to `includes`. Nothing
    /// happens, and the result is false, if another base has taken the place of `old` meanwhile.
    pub fn replace(&self, old: Option<&Base>, model: Model, includes: Position) -> Result<bool> {
        let mut claim = lock(&self.swapping);
        let served = self.served_if_any();
        let is_current =
            served.as_ref().map(|served| Arc::as_ptr(&served.base)) == old.map(std::ptr::from_ref);
        let Some(path) = self.options.store.as_deref().filter(|_| is_current) else { return Ok(false) };
        let mut store = self.claimed(&mut claim, path)?;
        let base = store.save_own_model(model, old.and_then(|old| old.origin.clone()), includes)?;
        self.install(base, store).map(|()| true)
    }

    /// Gives a server that has no model its first one, if the store has a value.
    pub(super) fn fit_first_model(&self) -> Result<()> {
        let Some(path) = self.options.store.as_deref().filter(|_| self.served_if_any().is_none()) else {
            return Ok(());
        };
        let store = Store::open(path)?;
        let end = store.end()?;
        if let Some(model) = refit::first_model(self, &store, end)? {
            self.replace(None, model, end)?;
        }
        Ok(())
    }
}
