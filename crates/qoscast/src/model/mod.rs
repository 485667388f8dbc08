//! A fitted model of any kind, with all that is needed to ask it by id.

mod attributes;
mod describe;
mod file;
mod format_1;
mod manifest;
mod mesh;
mod metrics;
mod pairs;
mod predict;
mod refit;
mod relations;
mod update;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use qoscast_core::{
    ColumnNames, Dataset, Entities, Error, Features, Forecaster, History, LogPosition, Moment, Observation,
    Parameter, Query, Result, Run, Side, TimeKind, Timeline, World, message,
};
use qoscast_io::{Conventions, clean_id};
use qoscast_live::{Live, Network};

use crate::ModelSpec;
pub use describe::Description;
pub(crate) use file::Contents;
use manifest::{Manifest, Schema};
pub use metrics::MetricDescription;
use metrics::OtherMetrics;
pub use predict::{Answer, Basis, PredictOptions, Predictions, check_levels};
pub(crate) use predict::{BATCH, in_batches};
pub use update::UpdateReport;

/// Immutable and cheap to share: updates give a new model. Where it has several metrics it answers
/// for the first, and [`Model::metric`] gives the same model answering for another.
#[derive(Clone)]
pub struct Model {
    manifest: Manifest,
    spec: ModelSpec,
    /// Indexed by [`Side`], as is `features`.
    entities: [Arc<Entities>; 2],
    features: [Arc<Features>; 2],
    history: Arc<History>,
    /// Of `history`, once a machine of a mesh has been asked about itself.
    value_of_nearest_pairs: Arc<OnceLock<f32>>,
    forecaster: Arc<dyn Forecaster>,
    live: Arc<Live>,
    follows_clock: bool,
    others: OtherMetrics,
}

/// `rows` in both directions, where users and services are numbered alike.
fn mirrored(rows: impl Iterator<Item = Observation>) -> Vec<Observation> {
    let both = |row: Observation| {
        let back = Observation { user: row.service, service: row.user, ..row };
        std::iter::once(row).chain((row.user != row.service).then_some(back))
    };
    rows.flat_map(both).collect()
}

impl Model {
    pub fn fit(data: &Dataset, spec: &ModelSpec, run: &Run) -> Result<Self> {
        if data.successes().next().is_none() {
            return Err(Error::data("no row has a value to learn from")
                .advise(message!["check the value column, the success column and ", Parameter::MaxValue]));
        }
        let (entities, rows) = if data.symmetric {
            let mut machines = Entities::clone(&data.users);
            let places = machines.merge(&data.services);
            let rows =
                data.rows.iter().map(|&row| Observation { service: places[row.service as usize], ..row });
            let machines = Arc::new(machines);
            ([machines.clone(), machines], Cow::Owned(mirrored(rows)))
        } else {
            ([data.users.clone(), data.services.clone()], Cow::Borrowed(&data.rows[..]))
        };
        let features = Features::of_both([&entities[0], &entities[1]]).map(Arc::new);
        run.check()?;
        let mut history = History::new(&rows, entities[0].len(), entities[1].len());
        let world =
            World { features: [&features[0], &features[1]], history: &history, timeline: data.timeline };
        let forecaster: Arc<dyn Forecaster> = spec.fit(&world, run)?.into();
        let live = match spec.entry.adapts {
            true => spec.fit_live(&Network { world, model: &*forecaster }, &rows, run)?,
            false => Live::frozen(&world, &rows),
        };
        drop(rows);
        history.trim();
        let manifest = Manifest {
            written_by: format!("qoscast {}", env!("CARGO_PKG_VERSION")),
            model: spec.name().into(),
            settings: spec.settings.clone(),
            seed: run.seed,
            data_fingerprint: data.fingerprint(),
            fitted_rows: data.rows.len() as u64,
            updated_rows: 0,
            fitted_entities: Side::BOTH.map(|side| measured(&history, side, &entities[side as usize])),
            schema: Schema { names: data.names.clone(), unit: data.unit.clone(), max_value: data.max_value },
            timeline: data.timeline,
            symmetric: data.symmetric,
            mesh: data.symmetric || mesh::is_mesh(data),
            positions: data.positions.clone(),
        };
        let (history, live) = (Arc::new(history), Arc::new(live));
        Ok(Self {
            manifest,
            spec: spec.clone(),
            entities,
            features,
            history,
            value_of_nearest_pairs: Arc::default(),
            forecaster,
            live,
            follows_clock: false,
            others: OtherMetrics::default(),
        })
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
        &self.manifest.schema.names
    }

    /// What a file must line up with to be used with this model.
    pub fn conventions(&self) -> Conventions {
        let Manifest { schema: Schema { names, unit, max_value }, timeline, positions, .. } =
            self.manifest.clone();
        let attributes = Conventions::attribute_names([&self.entities[0], &self.entities[1]]);
        Conventions { names, timeline, unit, max_value, attributes, positions }
    }

    /// Whether the data was read as symmetric.
    pub fn is_symmetric(&self) -> bool {
        self.manifest.symmetric
    }

    /// The number of an id, or [`Query::UNKNOWN`].
    pub fn find(&self, side: Side, id: &str) -> u32 {
        let ids = &self.entities(side).ids;
        ids.find(id.trim()).or_else(|| ids.find(&clean_id(id))).unwrap_or(Query::UNKNOWN)
    }

    /// `None` until the model has a measurement with a time.
    pub fn time_kind(&self) -> Option<TimeKind> {
        self.live.clock().kind()
    }

    /// The time that a question without one is about: that of the newest measurement, strays aside.
    pub fn present(&self) -> i64 {
        let alike = self.each_metric().filter(|model| model.time_kind() == self.time_kind());
        let newest = alike.map(|model| model.live.clock().newest()).max().unwrap_or_default();
        match self.follows_clock && self.time_kind() == Some(TimeKind::Instant) {
            true => newest.max(Moment::now().at),
            false => newest,
        }
    }

    /// The same model, whose present is the clock's, as a server needs.
    pub fn following_clock(self) -> Self {
        self.map_metrics(|model| Self { follows_clock: true, ..model })
    }

    /// A time as users know it; `None` for that of measurements which had none.
    pub fn moment(&self, time: i64) -> Option<Moment> {
        self.live.clock().moment(time)
    }

    /// How much of each server's log the model stands for.
    pub fn positions(&self) -> &[LogPosition] {
        &self.manifest.positions
    }

    /// The same model, known to stand for exactly so much of one server's log.
    pub fn at_position(self, position: LogPosition) -> Self {
        self.map_metrics(|mut model| {
            model.manifest.positions.retain(|known| known.store != position.store);
            model.manifest.positions.push(position.clone());
            model
        })
    }

    /// The question about one pair. No time means the present; a model fitted without time ignores it.
    pub fn cell(&self, user: &str, service: &str, time: Option<Moment>) -> Result<Query> {
        let (user, service) = (self.find(Side::User, user), self.find(Side::Service, service));
        let time = self.manifest.timeline.zip(time).map(|(timeline, time)| time.of_kind(timeline.kind));
        Ok(Query { user, service, time: time.transpose()?.unwrap_or(Query::PRESENT) })
    }

    /// The same model, which also knows these users and services by their attributes. Those that
    /// have measurements are predicted as before, since the model has learnt them as they were.
    pub fn with_attributes(&self, users: &Entities, services: &Entities) -> Self {
        if self.has_several_metrics() {
            return self.map_metrics(|model| model.with_attributes(users, services));
        }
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

    /// Gives the question about each row of `data`, with the numbers that this model uses for its ids.
    pub fn renumbering(&self, data: &Dataset) -> Result<impl Fn(&Observation) -> Query + Sync + use<>> {
        let places: [Vec<u32>; 2] =
            Side::BOTH.map(|side| data.entities(side).ids.names().map(|id| self.find(side, id)).collect());
        let both = self.manifest.timeline.zip(data.timeline);
        let timed = both.map(|(own, given)| given.start_of(0).of_kind(own.kind)).transpose()?.is_some();
        Ok(move |row: &Observation| Query {
            user: places[0][row.user as usize],
            service: places[1][row.service as usize],
            time: if timed { row.time } else { Query::PRESENT },
        })
    }

    pub(crate) fn live(&self) -> &Live {
        &self.live
    }

    pub(crate) fn world(&self) -> World<'_> {
        World {
            features: [&self.features[0], &self.features[1]],
            history: &self.history,
            timeline: self.manifest.timeline,
        }
    }

    fn network(&self) -> Network<'_> {
        Network { world: self.world(), model: &*self.forecaster }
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
