//! A model file with a part of the store applied to it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use qoscast::core::{Parameter, message, model_file};
use qoscast::{Entities, Error, Model, Result, Run, Side};

use crate::store::{self, Position, Store};

/// The user's model file, read and not yet parsed.
pub struct GivenFile<'a> {
    pub path: &'a Path,
    pub digest: String,
    bytes: Vec<u8>,
}

impl<'a> GivenFile<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
        Ok(Self { path, digest: model_file::digest(&bytes), bytes })
    }

    /// The model, and whether that took a conversion from format 1 which is worth keeping.
    pub fn open(self, store: Option<&Path>, run: &Run) -> Result<(Base, bool)> {
        let is_old = !model_file::is_current(&self.bytes);
        let converted = store.filter(|_| is_old).and_then(|store| store::converted(store, &self.digest));
        let newly_converted = is_old && converted.is_none();
        let model = converted.map_or_else(|| Model::open_bytes(self.bytes, self.path, run), Ok)?;
        let worth_keeping = newly_converted && model.check_can_update().is_ok();
        let origin = Some(self.digest.clone());
        Ok((Base { model, digest: self.digest, origin, includes: Position::default() }, worth_keeping))
    }
}

/// A model as its file has it: the user's, or one that the server fitted.
pub struct Base {
    pub model: Model,
    pub digest: String,
    /// The digest of the user's file that it is or descends from; `None` if the server started empty.
    pub origin: Option<String>,
    /// How much of the log the file contains.
    pub includes: Position,
}

impl Base {
    pub fn is_fitted_by_server(&self) -> bool {
        self.origin.as_ref() != Some(&self.digest)
    }
}

#[derive(Clone)]
pub struct Served {
    pub model: Model,
    pub base: Arc<Base>,
    pub applied: Position,
    refit_due: OnceLock<Option<String>>,
}

fn prepared(model: &Model, [users, services]: &[Entities; 2]) -> Model {
    let model = model.with_attributes(users, services).following_clock();
    // The first look-up builds an index, which no request should wait for.
    for side in Side::BOTH {
        model.find(side, "");
    }
    model
}

impl Served {
    /// `listed` are attributes to add to those of the model.
    pub fn new(base: Arc<Base>, listed: &[Entities; 2]) -> Self {
        Self {
            model: prepared(&base.model, listed),
            applied: base.includes,
            base,
            refit_due: OnceLock::new(),
        }
    }

    fn with(&self, model: Model, applied: Position) -> Self {
        Self { model, base: self.base.clone(), applied, refit_due: OnceLock::new() }
    }

    /// The same with the log up to `end`, taken in one step.
    pub fn apply_at_once(&self, store: &Store, end: Position, run: &Run) -> Result<Self> {
        if end.rows > self.applied.rows && self.model.check_can_update().is_err() {
            let name = self.model.spec().name();
            return Err(Error::unsupported(format!(
                "{name} cannot be updated, and lacks measurements that the store has"
            ))
            .advise("fit it on a new export of the store")
            .advise(message!["serve it with ", Parameter::ReadOnly]));
        }
        Ok(self.with(store.replay(&self.model, &self.base.model, self.applied, end, run)?, end))
    }

    /// The same with the log up to `end`, taken in the steps that the store has recorded.
    pub fn apply_in_steps(&self, store: &Store, end: Position, run: &Run) -> Result<Self> {
        let mut steps = store.steps(self.applied)?.into_iter().filter(|&step| step < end).chain([end]);
        steps.try_fold(self.clone(), |served, step| served.apply_at_once(store, step, run))
    }

    /// The base as the last server on this store left it.
    pub fn resumed(&self, store: &Store, listed: &[Entities; 2], run: &Run) -> Result<Self> {
        let saved = store.snapshot(&self.model)?;
        let saved = saved.map(|(model, position)| self.with(prepared(&model, listed), position));
        saved.as_ref().unwrap_or(self).apply_in_steps(store, store.end()?, run)
    }

    /// Why the model itself thinks that it should be fitted again.
    pub fn refit_due(&self) -> Option<&str> {
        self.refit_due.get_or_init(|| self.model.refit_due()).as_deref()
    }
}
