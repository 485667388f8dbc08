//! A fitted model of any kind, with all that is needed to ask it by id.

mod describe;
mod failures;
mod file;
mod pairs;
mod predict;
mod update;

use std::sync::Arc;

use qoscast_core::{
    Cell, ColumnNames, Dataset, Entities, Error, Features, Forecaster, History, Moment, Observation, Result,
    Row, Run, Side, Timeline, World,
};
use qoscast_io::{Conventions, clean_id};
use serde::{Deserialize, Serialize};

use crate::ModelSpec;
pub use describe::Description;
use failures::Failures;
pub use predict::{Answer, Basis, Predictions, check_levels};
pub use update::UpdateReport;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    written_by: String,
    model: String,
    settings: serde_json::Value,
    seed: u64,
    data_fingerprint: String,
    fitted_rows: u64,
    updated_rows: u64,
    /// How many users and services had values at the fit.
    fitted_entities: [usize; 2],
    names: ColumnNames,
    unit: Option<String>,
    max_value: Option<f32>,
    timeline: Option<Timeline>,
    symmetric: bool,
    /// Users and services are the same machines, and none measures itself.
    mesh: bool,
}

/// Immutable and cheap to share: updates give a new model.
#[derive(Clone)]
pub struct Model {
    manifest: Manifest,
    spec: ModelSpec,
    /// Indexed by [`Side`], as is `features`.
    entities: [Arc<Entities>; 2],
    features: [Arc<Features>; 2],
    history: Arc<History>,
    failures: Arc<Failures>,
    forecaster: Arc<dyn Forecaster>,
}

/// `rows` in both directions, where users and services are numbered alike.
fn mirrored(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let both = |row: Row| {
        let back = Row { user: row.service, service: row.user, ..row };
        std::iter::once(row).chain((row.user != row.service).then_some(back))
    };
    rows.flat_map(both).collect()
}

fn is_mesh(data: &Dataset) -> bool {
    let twins: Vec<Option<u32>> = data.services.ids.names().map(|id| data.users.ids.find(id)).collect();
    let shared = twins.iter().flatten().count();
    shared * 10 >= data.users.len().max(data.services.len()) * 9
        && data.rows.iter().all(|row| twins[row.service as usize] != Some(row.user))
}

impl Model {
    pub fn fit(data: &Dataset, spec: &ModelSpec, run: &Run) -> Result<Self> {
        if data.successes().next().is_none() {
            return Err(Error::Data(
                "no row has a value to learn from; check the value column, the success column and --max-value".into(),
            ));
        }
        let rows = data.rows.iter().map(|row| Row {
            user: row.user,
            service: row.service,
            time: data.cell(row).time,
            value: row.value,
        });
        let (entities, rows) = if data.symmetric {
            let mut machines = Entities::clone(&data.users);
            let places = machines.merge(&data.services);
            let rows = rows.map(|row| Row { service: places[row.service as usize], ..row });
            let machines = Arc::new(machines);
            ([machines.clone(), machines], mirrored(rows))
        } else {
            ([data.users.clone(), data.services.clone()], rows.collect())
        };
        let features = entities.each_ref().map(|entities| Arc::new(Features::new(entities)));
        run.check()?;
        let mut history = History::new(&rows, entities[0].len(), entities[1].len());
        drop(rows);
        let world =
            World { features: [&features[0], &features[1]], history: &history, slices: data.slices() };
        let forecaster = spec.fit(&world, run)?.into();
        let failures = Failures::new(&history, entities[1].len(), data.timeline.is_some());
        history.trim(data.timeline.is_some());
        let manifest = Manifest {
            written_by: format!("qoscast {}", env!("CARGO_PKG_VERSION")),
            model: spec.name().into(),
            settings: spec.settings.clone(),
            seed: run.seed,
            data_fingerprint: data.fingerprint(),
            fitted_rows: data.rows.len() as u64,
            updated_rows: 0,
            fitted_entities: Side::BOTH.map(|side| measured(&history, side, &entities[side as usize])),
            names: data.names.clone(),
            unit: data.unit.clone(),
            max_value: data.max_value,
            timeline: data.timeline,
            symmetric: data.symmetric,
            mesh: data.symmetric || is_mesh(data),
        };
        let (history, failures) = (Arc::new(history), Arc::new(failures));
        Ok(Self { manifest, spec: spec.clone(), entities, features, history, failures, forecaster })
    }

    pub fn spec(&self) -> &ModelSpec {
        &self.spec
    }

    pub fn entities(&self, side: Side) -> &Entities {
        &self.entities[side as usize]
    }

    /// The measurements that the model remembers.
    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn timeline(&self) -> Option<Timeline> {
        self.manifest.timeline
    }

    /// What the fitted data called its columns.
    pub fn names(&self) -> &ColumnNames {
        &self.manifest.names
    }

    /// What a file must line up with to be used with this model.
    pub fn conventions(&self) -> Conventions {
        let Manifest { names, timeline, unit, max_value, .. } = self.manifest.clone();
        let attributes = Conventions::attribute_names([&self.entities[0], &self.entities[1]]);
        Conventions { names, timeline, unit, max_value, attributes, positions: Vec::new() }
    }

    /// Whether the data was read as symmetric.
    pub fn is_symmetric(&self) -> bool {
        self.manifest.symmetric
    }

    /// Whether `user` and `service` are one machine, which has no use for an answer about itself.
    pub fn is_same_machine(&self, user: u32, service: u32) -> bool {
        self.manifest.mesh
            && user != Cell::UNKNOWN
            && service != Cell::UNKNOWN
            && self.entities[0].ids.name(user) == self.entities[1].ids.name(service)
    }

    /// The number of an id, or [`Cell::UNKNOWN`].
    pub fn find(&self, side: Side, id: &str) -> u32 {
        let ids = &self.entities(side).ids;
        ids.find(id.trim()).or_else(|| ids.find(&clean_id(id))).unwrap_or(Cell::UNKNOWN)
    }

    /// The slice of a question. No time means "from now on"; a model without time ignores it.
    pub fn slice(&self, time: Option<Moment>) -> Result<u32> {
        match (self.manifest.timeline, time) {
            (None, _) => Ok(0),
            (Some(_), None) => Ok(Cell::FUTURE),
            (Some(timeline), Some(time)) => Ok(((time.of_kind(timeline.kind)? - timeline.origin)
                / timeline.step)
                .clamp(0, i64::from(u32::MAX - 1)) as u32),
        }
    }

    pub fn cell(&self, user: &str, service: &str, time: Option<Moment>) -> Result<Cell> {
        let (user, service) = (self.find(Side::User, user), self.find(Side::Service, service));
        Ok(Cell { user, service, time: self.slice(time)? })
    }

    /// The same model, which also knows these users and services by their attributes. Those that
    /// have measurements are predicted as before, since the model has learnt them as they were.
    pub fn with_attributes(&self, users: &Entities, services: &Entities) -> Self {
        let mut next = self.clone();
        for (side, given) in [(Side::User, users), (Side::Service, services)] {
            for side in Side::BOTH.into_iter().filter(|&s| s == side || self.manifest.symmetric) {
                if adds_to(given, next.entities(side)) {
                    let entities = Arc::make_mut(&mut next.entities[side as usize]);
                    entities.merge(given);
                    let unmeasured = |entity| self.history.count(side, entity) == 0;
                    Arc::make_mut(&mut next.features[side as usize]).extend(entities, unmeasured);
                }
            }
        }
        next
    }

    /// Gives each row of `data` the numbers that this model uses for its ids and time.
    pub fn renumbering(&self, data: &Dataset) -> Result<impl Fn(&Observation) -> Row + Sync + use<>> {
        let places: [Vec<u32>; 2] =
            Side::BOTH.map(|side| data.entities(side).ids.names().map(|id| self.find(side, id)).collect());
        let slices: Vec<u32> = match data.timeline {
            Some(own) => {
                (0..own.slices).map(|slice| self.slice(Some(own.start_of(slice)))).collect::<Result<_>>()?
            }
            None => vec![self.slice(None)?],
        };
        let timeline = data.timeline;
        Ok(move |row: &Observation| Row {
            user: places[0][row.user as usize],
            service: places[1][row.service as usize],
            time: slices[timeline.map_or(0, |own| own.slice_of(row.time)) as usize],
            value: row.value,
        })
    }

    fn world(&self) -> World<'_> {
        World {
            features: [&self.features[0], &self.features[1]],
            history: &self.history,
            slices: self.manifest.timeline.map_or(0, |timeline| timeline.slices),
        }
    }
}

/// Whether `given` has an id or an attribute value that `known` lacks.
fn adds_to(given: &Entities, known: &Entities) -> bool {
    let columns: Vec<_> = given.columns.iter().map(|column| (column, known.column(&column.name))).collect();
    (0..).zip(given.ids.names()).any(|(entity, id)| {
        known.ids.find(id).is_none_or(|place| {
            columns
                .iter()
                .any(|(new, old)| new.code(entity).is_some() && old.and_then(|c| c.code(place)).is_none())
        })
    })
}

/// How many entities of one side have a value.
fn measured(history: &History, side: Side, entities: &Entities) -> usize {
    (0..entities.len() as u32).filter(|&entity| history.count(side, entity) > 0).count()
}
