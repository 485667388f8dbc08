//! Saving and loading.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qoscast_core::{AtomicFile, Entities, Error, Features, History, Result, Side, Store, World, model_file};

use super::{Failures, Manifest, Model};
use crate::{ModelSpec, registry};

impl Model {
    fn write(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let mut store = Store::default();
        let mut parts = store.writer();
        for side in Side::BOTH {
            let mut parts = parts.scope(side.noun());
            self.entities(side).save(&mut parts.scope("entities"));
            self.features[side as usize].save(&mut parts.scope("features"));
        }
        self.history.save(&mut parts.scope("history"));
        self.failures.save(&mut parts.scope("failures"));
        self.forecaster.save(&mut parts.scope("model"));
        model_file::write(&self.manifest, &store, out)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).expect("writing to memory does not fail");
        bytes
    }

    /// The file appears whole or not at all, and replaces only a model or an empty file. It holds
    /// measurements, so a new one is for its owner alone.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.save_from(path, &[])
    }

    /// Like [`Self::save`], but the file is as readable as all of `sources`, the files and folders
    /// that the model was made from, and no more.
    pub fn save_from(&self, path: &Path, sources: &[PathBuf]) -> Result<()> {
        let mut file = AtomicFile::create_model(path, sources)?;
        self.write(&mut file).map_err(Error::io("write", path))?;
        file.commit()
    }

    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
        Self::from_bytes(bytes).map_err(|cause| Error::ModelFile(format!("{}: {cause}", path.display())))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let (manifest, store): (Manifest, Store) = model_file::read(bytes)?;
        let entry = registry::find(&manifest.model).map_err(|_| {
            Error::ModelFile(format!(
                "this build of qoscast lacks the model {:?}; upgrade, or build with default features",
                manifest.model
            ))
        })?;
        if manifest.timeline.is_some_and(|timeline| timeline.step < 1 || timeline.slices == 0) {
            return Err(Error::damaged("its timeline is empty"));
        }
        let parts = store.reader();
        let side = |side: Side| -> Result<_> {
            let parts = parts.scope(side.noun());
            let entities = Entities::load(&parts.scope("entities"))?;
            let features = Features::load(&parts.scope("features"), entities.len())?;
            Ok((Arc::new(entities), Arc::new(features)))
        };
        let ((users, user_features), (services, service_features)) =
            (side(Side::User)?, side(Side::Service)?);
        let slices = manifest.timeline.map_or(0, |timeline| timeline.slices);
        let history = History::load(&parts.scope("history"), services.len(), slices)?;
        if history.users() as usize > users.len() || (manifest.symmetric && users.ids != services.ids) {
            return Err(Error::damaged("its ids do not match its measurements"));
        }
        let spec = ModelSpec { entry, settings: manifest.settings.clone() };
        let world = World { features: [&user_features, &service_features], history: &history, slices };
        Ok(Self {
            forecaster: spec.load(&parts.scope("model"), &world)?.into(),
            failures: Arc::new(Failures::load(&parts.scope("failures"), slices > 0)?),
            history: Arc::new(history),
            entities: [users, services],
            features: [user_features, service_features],
            manifest,
            spec,
        })
    }
}
