//! Every model, by name. The CLI, the server and the Python package all use this list.

use qoscast_core::settings::{Preset, resolve, to_json};
use qoscast_core::{
    Action, Error, Estimator, Forecaster, Named, Observation, Reader, Result, Run, Settings, World, message,
};
use qoscast_live::{Live, Network, TrainingPlan};
use qoscast_models as models;
use qoscast_variational::{self as variational, Variational};
use serde_json::Value;

use crate::point::PointModel;

pub const DEFAULT_MODEL: &str = Variational::NAME;

pub static MODELS: &[Entry] = &[
    Entry::variational(),
    Entry::point::<models::means::UserMean>(),
    Entry::point::<models::means::ServiceMean>(),
    Entry::point::<models::ldif::Ldif>(),
    Entry::point::<models::tltc::Tltc>(),
    Entry::point::<models::neighbourhood::Upcc>(),
    Entry::point::<models::neighbourhood::Ipcc>(),
    Entry::point::<models::neighbourhood::Uipcc>(),
    Entry::point::<models::neighbourhood::Lacf>(),
    Entry::point::<models::factorisation::Pmf>(),
    Entry::point::<models::factorisation::BiasMf>(),
    Entry::point::<models::factorisation::Nmf>(),
    Entry::point::<models::factorisation::Cmf>(),
    Entry::point::<models::factorisation::Csmf>(),
    Entry::point::<models::factorisation::Hmf>(),
    Entry::point::<models::factorisation::D2eLf>(),
    Entry::point::<models::factorisation::Ntf>(),
    Entry::point::<models::factorisation::WsPred>(),
    Entry::point::<models::clus::Clus>(),
    Entry::point::<models::amf::Amf>(),
    Entry::point::<models::vivaldi::Vivaldi>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Qosmgaa>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Pdsnet>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Ncf>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Ldcf>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Deepfm>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Wdl>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Dcn>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::DcnV2>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::DcnLdif>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Graphmf>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Qosgnn>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Nfmf>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::Ncrl>(),
    #[cfg(feature = "neural")]
    Entry::point::<qoscast_neural::HsaNet>(),
];

/// A setting's name and its new value.
pub type Change = (String, Value);

type Fitted = Result<Box<dyn Forecaster>>;

pub struct Entry {
    pub name: &'static str,
    pub summary: &'static str,
    /// Whether it takes updates and answers for entities that are known only by attributes.
    pub adapts: bool,
    resolve: fn(Preset, &[Change]) -> Result<Value>,
    fit: fn(&Value, &World, &Run) -> Fitted,
    load: fn(&Value, &Reader, &World) -> Fitted,
}

fn typed<S: Settings>(settings: &Value) -> Result<S> {
    let settings = S::deserialize(settings).map_err(Error::damaged)?;
    settings.check().map_err(Error::damaged)?;
    Ok(settings)
}

fn resolved<S: Settings>(preset: Preset, changes: &[Change]) -> Result<Value> {
    Ok(to_json(&resolve::<S>(preset, changes)?))
}

impl Entry {
    const fn variational() -> Self {
        Self {
            name: Variational::NAME,
            summary: Variational::SUMMARY,
            adapts: true,
            resolve: resolved::<Variational>,
            fit: |settings, world, run| Ok(Box::new(typed::<Variational>(settings)?.fit(world, run)?)),
            load: |_, saved, world| Ok(Box::new(variational::Fitted::load(saved, world)?)),
        }
    }

    const fn point<E: Estimator>() -> Self {
        Self {
            name: E::NAME,
            summary: E::SUMMARY,
            adapts: false,
            resolve: resolved::<E>,
            fit: |settings, world, run| Ok(Box::new(PointModel::fit(&typed::<E>(settings)?, world, run)?)),
            load: |settings, saved, _| Ok(Box::new(PointModel::load(&typed::<E>(settings)?, saved)?)),
        }
    }

    /// The settings of a preset, as a JSON object.
    pub fn settings(&self, preset: Preset) -> Result<Value> {
        (self.resolve)(preset, &[])
    }

    pub fn describe(&self) -> Result<Value> {
        Ok(serde_json::json!({
            "name": self.name,
            "summary": self.summary,
            "can_update": self.adapts,
            "settings": self.settings(Preset::Default)?,
            "fast": self.settings(Preset::Fast)?,
        }))
    }
}

pub fn find(name: &str) -> Result<&'static Entry> {
    MODELS.iter().find(|entry| entry.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let names: Vec<&str> = MODELS.iter().map(|entry| entry.name).collect();
        Error::unknown(Named::Model, name, format!("there is no model {name:?}"))
            .advise(format!("choose one of {}", names.join(", ")))
    })
}

/// A model with checked settings, ready to be fitted.
#[derive(Clone)]
pub struct ModelSpec {
    pub(crate) entry: &'static Entry,
    pub(crate) settings: Value,
}

impl ModelSpec {
    pub fn new(name: &str, preset: Preset, changes: &[Change]) -> Result<Self> {
        let entry = find(name)?;
        Ok(Self { entry, settings: (entry.resolve)(preset, changes)? })
    }

    /// Several models. A change goes to each of them that has the setting, or to one alone if it
    /// is written `model.setting`.
    pub fn several(names: &[String], preset: Preset, changes: &[Change]) -> Result<Vec<Self>> {
        let entries = names.iter().map(|name| find(name)).collect::<Result<Vec<_>>>()?;
        let defaults = entries.iter().map(|entry| entry.settings(preset)).collect::<Result<Vec<_>>>()?;
        let mut own = vec![Vec::new(); entries.len()];
        for (key, value) in changes {
            let (owner, key) = key.split_once('.').map_or((None, key.as_str()), |(o, key)| (Some(o), key));
            let takes = |&i: &usize| match owner {
                Some(owner) => entries[i].name.replace('-', "_") == owner.replace('-', "_"),
                None => entries.len() == 1 || defaults[i].get(key).is_some(),
            };
            let takers: Vec<usize> = (0..entries.len()).filter(takes).collect();
            if takers.is_empty() {
                return Err(Error::usage(format!(
                    "the setting {key:?} belongs to none of {}",
                    names.join(", ")
                ))
                .advise(message![Action::ListModels, " for a model's settings"]));
            }
            for taker in takers {
                own[taker].push((key.to_owned(), value.clone()));
            }
        }
        entries.iter().zip(own).map(|(entry, changes)| Self::new(entry.name, preset, &changes)).collect()
    }

    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    /// Every setting, as a JSON object.
    pub fn settings(&self) -> &Value {
        &self.settings
    }

    /// The live state of a model that adapts, which trains in step with the model itself.
    pub(crate) fn fit_live(&self, network: &Network, rows: &[Observation], run: &Run) -> Result<Live> {
        let own: Variational = typed(&self.settings)?;
        let plan = TrainingPlan {
            effort: own.share_of_usual_steps(),
            fit_part: &|world| Ok(Box::new(own.rough().fit(world, &run.silent())?)),
        };
        Live::fit(network, rows, &plan, run)
    }

    pub(crate) fn fit(&self, world: &World, run: &Run) -> Fitted {
        // From outside the pool, each parallel step would have to wake a thread and sleep until it is done.
        rayon::scope(|_| (self.entry.fit)(&self.settings, world, run))
    }

    pub(crate) fn load(&self, saved: &Reader, world: &World) -> Fitted {
        (self.entry.load)(&self.settings, saved, world)
    }
}
