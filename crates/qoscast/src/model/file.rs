//! Saving and loading.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qoscast_core::{
    AtomicFile, Dataset, Entities, Error, Features, History, Reader, Result, Run, Side, Store, World, Writer,
    model_file,
};
use qoscast_live::Live;

use super::manifest::Manifests;
use super::metrics::check_metrics;
use super::relations::Relations;
use super::{Manifest, Model, Schema, format_1};
use crate::{ModelSpec, registry};

impl Model {
    fn write(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let mut store = Store::default();
        let mut parts = store.writer();
        for side in Side::BOTH {
            self.entities(side).save(&mut parts.scope(side.noun()).scope("entities"));
        }
        for (place, model) in self.each_metric().enumerate() {
            match scope_of(place) {
                Some(scope) => model.save_metric(&mut parts.scope(scope)),
                None => model.save_metric(&mut parts),
            }
        }
        if self.has_several_metrics() {
            parts.put_json("relations", self.relations());
        }
        let mut further_metrics = Vec::from_iter(self.each_metric().map(|model| model.manifest.clone()));
        model_file::write(&Manifests { first: further_metrics.remove(0), further_metrics }, &store, out)
    }

    fn save_metric(&self, parts: &mut Writer) {
        for side in Side::BOTH {
            self.features[side as usize].save(&mut parts.scope(side.noun()).scope("features"));
        }
        self.history.save(&mut parts.scope("history"));
        self.live.save(&mut parts.scope("live"));
        self.forecaster.save(&mut parts.scope("model"));
    }

    /// The size of what was learnt, without the ids, attributes and measurements that the file also holds.
    pub fn parameter_bytes(&self) -> usize {
        let mut store = Store::default();
        self.forecaster.save(&mut store.writer());
        store.size()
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
        Self::open(path, &Run::default())
    }

    /// Like [`Self::load`], with a `run` that hears of it if the file has to be converted.
    pub fn open(path: &Path, run: &Run) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
        Self::open_bytes(bytes, path, run)
    }

    /// Like [`Self::open`], for the `bytes` that were read from `path`.
    pub fn open_bytes(bytes: Vec<u8>, path: &Path, run: &Run) -> Result<Self> {
        Self::read(bytes, path, run).map_err(in_file(path))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::read(bytes, Path::new("MODEL"), &Run::default())
    }

    fn read(bytes: Vec<u8>, path: &Path, run: &Run) -> Result<Self> {
        let metrics = Contents::read(bytes)?;
        let relations: Relations = match &metrics[..] {
            [first, _, ..] => first.store.reader().get_json("relations")?,
            _ => Relations::default(),
        };
        relations.check(metrics.len())?;
        let models = metrics.into_iter().map(|contents| contents.into_model(path, run));
        Ok(Self::joined(models.collect::<Result<_>>()?, 0, Arc::new(relations)))
    }
}

fn in_file(path: &Path) -> impl FnOnce(Error) -> Error {
    move |cause| match cause {
        Error::Cancelled => cause,
        _ => Error::model_file(cause.message()).within(path.display()),
    }
}

pub(super) fn dataset(manifest: &Manifest, entities: &[Arc<Entities>; 2], history: &History) -> Dataset {
    let Manifest { schema: Schema { names, unit, max_value }, timeline, symmetric, positions, .. } =
        manifest.clone();
    // A symmetric model holds each measurement in both directions.
    let rows = Vec::from_iter(history.rows().filter(|row| !symmetric || row.user <= row.service));
    let [users, services] = entities.clone();
    Dataset { users, services, rows, timeline, names, unit, max_value, symmetric, positions }
}

/// The parts of the first metric have no scope.
fn scope_of(place: usize) -> Option<String> {
    (place > 0).then(|| format!("metric{place}"))
}

fn parts_of(store: &Store, place: usize) -> Reader<'_> {
    scope_of(place).map_or(store.reader(), |scope| store.reader().scope(scope))
}

/// One metric of a model file of any format, of which only the ids, attributes and measurements have
/// been read.
pub(crate) struct Contents {
    pub(super) manifest: Manifest,
    pub(super) entities: [Arc<Entities>; 2],
    pub(super) history: History,
    store: Arc<Store>,
    place: usize,
}

impl Contents {
    pub fn open(path: &Path) -> Result<Vec<Self>> {
        Self::read(std::fs::read(path).map_err(Error::io("read", path))?).map_err(in_file(path))
    }

    fn read(bytes: Vec<u8>) -> Result<Vec<Self>> {
        let (manifest, store): (serde_json::Value, Store) = model_file::read(bytes)?;
        let (is_old, store) = (store.format_version == 1, Arc::new(store));
        let Manifests { first, further_metrics } = match is_old {
            true => Manifests { first: format_1::manifest(manifest, &store)?, further_metrics: Vec::new() },
            false => serde_json::from_value(manifest).map_err(Error::damaged)?,
        };
        let manifests = [vec![first], further_metrics].concat();
        check_metrics(&Vec::from_iter(manifests.iter().map(|own| &*own.schema.names.value)))
            .map_err(Error::damaged)?;
        let symmetric = manifests[0].symmetric;
        let [users, services] =
            Side::BOTH.map(|side| Entities::load(&store.reader().scope(side.noun()).scope("entities")));
        let (users, services) = (Arc::new(users?), Arc::new(services?));
        let metric = |(place, manifest): (usize, Manifest)| {
            if manifest.timeline.is_some_and(|timeline| !timeline.is_valid()) {
                return Err(Error::damaged("its timeline is empty"));
            }
            let parts = parts_of(&store, place).scope("history");
            let history = match is_old {
                true => History::load_format_1(&parts, services.len(), manifest.timeline)?,
                false => History::load(&parts, services.len())?,
            };
            if history.users() as usize > users.len()
                || manifest.symmetric != symmetric
                || (symmetric && users.ids != services.ids)
            {
                return Err(Error::damaged("its ids do not match its measurements"));
            }
            Ok(Self {
                manifest,
                entities: [users.clone(), services.clone()],
                history,
                store: store.clone(),
                place,
            })
        };
        manifests.into_iter().enumerate().map(metric).collect()
    }

    /// The measurements that it holds, with their ids and attributes.
    pub fn dataset(&self) -> Dataset {
        let mut data = dataset(&self.manifest, &self.entities, &self.history);
        if data.timeline.is_none() {
            data.rows.iter_mut().for_each(|row| row.time = 0);
        }
        data
    }

    /// What users are told if it has seen more measurements than the `held` ones.
    pub fn describe_forgotten(&self, held: usize) -> Option<String> {
        let seen = self.manifest.fitted_rows.saturating_add(self.manifest.updated_rows);
        let window = self.history.window();
        (seen > held as u64).then(|| {
            format!(
                "it had forgotten {} of its {seen} measurements, since it keeps {window} of a pair",
                seen - held as u64
            )
        })
    }

    fn into_model(mut self, path: &Path, run: &Run) -> Result<Model> {
        let entry = registry::find(&self.manifest.model).map_err(|_| {
            Error::model_file(format!(
                "this build of qoscast lacks the model {:?}; upgrade, or build with default features",
                self.manifest.model
            ))
        })?;
        let (spec, is_old) =
            (ModelSpec { entry, settings: self.manifest.settings.clone() }, self.store.format_version == 1);
        if is_old && entry.adapts {
            return format_1::fit_again(self, &spec, path, run);
        }
        // Format 1 took equal numbers for the same machines.
        if is_old && self.manifest.mesh && !self.manifest.symmetric {
            self.manifest.mesh = super::mesh::is_mesh(&self.dataset());
        }
        let Self { manifest, entities, history, store, place } = self;
        let parts = parts_of(&store, place);
        let [users, services] = Side::BOTH.map(|side| {
            Features::load(&parts.scope(side.noun()).scope("features"), entities[side as usize].len())
                .map(Arc::new)
        });
        let features = [users?, services?];
        let world =
            World { features: [&features[0], &features[1]], history: &history, timeline: manifest.timeline };
        let forecaster = spec.load(&parts.scope("model"), &world)?.into();
        let live = match is_old {
            true => Live::load_format_1(&parts.scope("failures"), &world)?,
            false => Live::load(&parts.scope("live"), &world)?,
        };
        let (history, live) = (Arc::new(history), Arc::new(live));
        Ok(Model {
            manifest,
            spec,
            entities,
            features,
            value_of_nearest_pairs: Arc::default(),
            history,
            forecaster,
            live,
            follows_clock: false,
            others: Default::default(),
        })
    }
}
