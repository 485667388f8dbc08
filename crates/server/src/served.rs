//! A model file with a part of the store applied to it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use qoscast::core::model_file;
use qoscast::{Error, Model, Result, Run, Side};

use crate::Options;
use crate::store::{self, Position, Store};

#[derive(Clone)]
pub struct Served {
    pub model: Model,
    /// The model as its file has it, and whether that took a conversion which is not saved yet.
    loaded: Arc<Model>,
    newly_converted: bool,
    /// The digest of the model file.
    pub file: String,
    /// How many stored measurements the file itself contains.
    pub includes: i64,
    pub applied: Position,
    refit_due: OnceLock<bool>,
}

fn prepared(model: &Model, options: &Options) -> Model {
    let model = model.with_attributes(&options.attributes[0], &options.attributes[1]).following_clock();
    // The first look-up builds an index, which no request should wait for.
    for side in Side::BOTH {
        model.find(side, "");
    }
    model
}

impl Served {
    pub fn load(options: &Options, run: &Run) -> Result<Self> {
        let bytes = std::fs::read(&options.model).map_err(Error::io("read", &options.model))?;
        let (file, is_old) = (model_file::digest(&bytes), !model_file::is_current(&bytes));
        let converted =
            options.store.as_ref().filter(|_| is_old).and_then(|path| store::converted(path, &file));
        let newly_converted = is_old && converted.is_none();
        let loaded = Arc::new(converted.map_or_else(|| Model::open_bytes(bytes, &options.model, run), Ok)?);
        let (model, applied) = (prepared(&loaded, options), Position::default());
        Ok(Self { model, loaded, newly_converted, file, includes: 0, applied, refit_due: OnceLock::new() })
    }

    /// Spares the next start the conversion of a file of format 1.
    pub fn keep_conversion(&self, store: &Path) -> Result<()> {
        match self.newly_converted && self.loaded.check_can_update().is_ok() {
            true => store::save_converted(store, &self.loaded),
            false => Ok(()),
        }
    }

    fn with(&self, model: Model, applied: Position) -> Self {
        let (loaded, file, refit_due) = (self.loaded.clone(), self.file.clone(), OnceLock::new());
        Self { model, loaded, applied, file, refit_due, ..*self }
    }

    /// The loaded file, known to contain the first `includes` stored measurements.
    pub fn including(&self, includes: i64) -> Self {
        Self { includes, applied: Position { rows: includes, attributes: 0 }, ..self.clone() }
    }

    /// The same with the log up to `end`, taken in one step.
    pub fn leap(&self, store: &Store, end: Position, run: &Run) -> Result<Self> {
        if end.rows > self.applied.rows && self.model.check_can_update().is_err() {
            return Err(Error::Unsupported(format!(
                "{} cannot be updated, and lacks measurements that the store has; fit it on a new \
                 `qoscast export`, or serve it with --read-only",
                self.model.spec().name()
            )));
        }
        Ok(self.with(store.replay(&self.model, &self.loaded, self.applied, end, run)?, end))
    }

    /// The same with the log up to `end`, taken in the steps that the store has recorded.
    pub fn walk(&self, store: &Store, end: Position, run: &Run) -> Result<Self> {
        let mut steps = store.steps(self.applied)?.into_iter().filter(|&step| step < end).chain([end]);
        steps.try_fold(self.clone(), |served, step| served.leap(store, step, run))
    }

    /// The loaded file as the last server on this store left it.
    pub fn resumed(&self, store: &Store, options: &Options, run: &Run) -> Result<Self> {
        let saved = store.snapshot(&self.model)?;
        let saved = saved.map(|(model, position)| self.with(prepared(&model, options), position));
        saved.as_ref().unwrap_or(self).walk(store, store.end()?, run)
    }

    pub fn refit_due(&self) -> bool {
        *self.refit_due.get_or_init(|| self.model.refit_due().is_some())
    }
}
