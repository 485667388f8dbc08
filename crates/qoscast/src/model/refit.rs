//! Fitting a model's successor without making its running incidents the usual state.

use std::sync::Arc;

use foldhash::HashMap;
use qoscast_core::{Dataset, Observation, Result, Run, Side, TimeKind, TimeRuns, Timeline};
use qoscast_live::{Direction, Incident, Party, Scope};

use super::{Model, measured};
use crate::ModelSpec;

/// With fewer probes from before it began, an incident is only a first impression that was wrong.
const PROBES_BEFORE: usize = 3;
/// A change that has lasted so long is the usual state: in milliseconds, and in numbered slices.
const LONGEST_INCIDENT: (i64, i64) = (24 * 3_600_000, 1000);
/// As a logarithm. Whether a smaller shift stands out depends on how the noise was estimated.
const CLEAR_SHIFT: f32 = 0.2;

/// A running incident, with the pairs that were measured in it.
struct OpenIncident {
    incident: Incident,
    pairs: Vec<[u32; 2]>,
}

impl Model {
    /// The measurements that the model holds, with their ids and attributes.
    pub fn dataset(&self) -> Dataset {
        super::file::dataset(&self.manifest, &self.entities, &self.history)
    }

    /// The times of the oldest measurement and the newest, of any metric, strays aside.
    pub fn time_span(&self) -> Option<[i64; 2]> {
        let timed = self.each_metric().filter(|model| model.time_kind().is_some());
        let spans = timed.map(|model| [model.live.clock().first(), model.live.clock().newest()]);
        spans.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
    }

    fn members(&self, side: Side, party: Party) -> Vec<u32> {
        let all = 0..self.entities(side).len() as u32;
        match party {
            Party::All => all.collect(),
            Party::Id(entity) => vec![entity],
            Party::Group { table, key } => {
                let table = &self.features[side as usize].tables[table as usize];
                all.filter(|&entity| table.key(entity) == Some(key)).collect()
            }
        }
    }

    /// The same users or services as `other` numbers them, if it has them.
    fn party_in(&self, other: &Self, side: Side, party: Party) -> Option<Party> {
        match party {
            Party::All => Some(Party::All),
            Party::Id(entity) => {
                other.entities(side).ids.find(self.entities(side).ids.name(entity)).map(Party::Id)
            }
            Party::Group { table, key } => {
                let own = &self.features[side as usize].tables[table as usize];
                let tables = (0..u8::MAX).zip(&other.features[side as usize].tables);
                tables.filter(|(_, theirs)| theirs.column() == own.column()).find_map(|(table, theirs)| {
                    Some(Party::Group { table, key: theirs.keys().find(own.keys().name(key))? })
                })
            }
        }
    }

    fn running_incidents(&self) -> impl Iterator<Item = OpenIncident> {
        let incidents = self.live.incidents(self.live.clock().newest());
        incidents.into_iter().filter(|incident| incident.until.is_none()).map(|incident| {
            let [users, services] =
                Side::BOTH.map(|side| self.members(side, incident.scope.0[side as usize]));
            let all = users.iter().flat_map(|&user| services.iter().map(move |&service| [user, service]));
            let is_affected = |&[user, service]: &[u32; 2]| {
                self.history.of_pair(user, service).last().is_some_and(|last| last.time >= incident.since)
            };
            OpenIncident { pairs: all.filter(is_affected).collect(), incident }
        })
    }

    /// The running incidents that a successor has to keep.
    fn incidents_to_keep(&self) -> impl Iterator<Item = OpenIncident> {
        let longest = match self.time_kind() {
            Some(TimeKind::Instant) => LONGEST_INCIDENT.0,
            _ => LONGEST_INCIDENT.1,
        };
        self.running_incidents().filter(move |OpenIncident { incident, pairs }| {
            let before = |&[user, service]: &[u32; 2]| match self.history.of_pair(user, service) {
                full if full.len() >= self.history.window() => PROBES_BEFORE,
                samples => samples.partition_point(|sample| sample.time < incident.since),
            };
            self.live.clock().newest() - incident.since < longest
                && pairs.iter().map(before).sum::<usize>() >= PROBES_BEFORE
        })
    }

    /// A model of `metrics`, each with the number of measurements that it stands for. What was measured
    /// in one of this model's running incidents is left out of the fit and given as an update, so it
    /// stays unusual.
    pub fn refit(&self, metrics: Vec<(Dataset, u64)>, spec: &ModelSpec, run: &Run) -> Result<Self> {
        let ((mut metrics, counts), mut unusual): ((Vec<_>, Vec<_>), _) =
            (metrics.into_iter().unzip(), Vec::new());
        for data in &mut metrics {
            if let Some(own) = self.find_metric(&data.names.value) {
                unusual.extend(own.take_unusual(data)?);
            }
        }
        let mut next = Self::fit_metrics(&metrics, spec, run)?;
        if !unusual.is_empty() {
            next = next.extend_metrics(&unusual, run)?.0;
        }
        let mut counts = counts.into_iter();
        Ok(next.map_metrics(|mut model| {
            if let Some(old) = self.find_metric(&model.names().value) {
                let rescope = |Scope([user, service]): Scope| {
                    Some(Scope([
                        old.party_in(&model, Side::User, user)?,
                        old.party_in(&model, Side::Service, service)?,
                    ]))
                };
                model.live = Arc::new(model.live.succeeding(&old.live, &model.world(), rescope));
            }
            model.manifest.fitted_entities =
                Side::BOTH.map(|side| measured(&model.history, side, model.entities(side)));
            (model.manifest.fitted_rows, model.manifest.updated_rows) =
                (counts.next().unwrap_or_default(), 0);
            model
        }))
    }

    /// Takes the rows of running incidents out of `data`.
    fn take_unusual(&self, data: &mut Dataset) -> Result<Option<Dataset>> {
        let mut began = HashMap::<[u32; 2], i64>::default();
        for OpenIncident { incident, pairs } in self.incidents_to_keep() {
            for pair in pairs {
                let since = began.entry(pair).or_insert(incident.since);
                *since = incident.since.min(*since);
            }
        }
        let renumber = self.renumbering(data)?;
        let in_incident = |row: &mut Observation| {
            let own = renumber(row);
            began.get(&[own.user, own.service]).is_some_and(|&since| row.time >= since)
        };
        let unusual = Vec::from_iter(data.rows.extract_if(.., in_incident));
        if let Some(timeline) = data.timeline {
            data.timeline = Some(Timeline::of(&TimeRuns::new(timeline.kind, &data.rows), &data.rows, None)?);
        }
        let timeline = self
            .time_kind()
            .filter(|_| !unusual.is_empty())
            .map(|kind| Timeline { kind, ..Timeline::numbered(1) });
        Ok(timeline.map(|_| Dataset { timeline, ..data.with_rows(unusual) }))
    }

    /// Whether a running incident is none to `successor`, which has had the same measurements.
    pub fn has_incident_that_ends_in(&self, successor: &Self) -> bool {
        self.each_metric().any(|own| {
            successor.find_metric(&own.names().value).is_some_and(|next| own.loses_incident_in(next))
        })
    }

    fn loses_incident_in(&self, successor: &Self) -> bool {
        let mut off = std::collections::BTreeSet::new();
        for OpenIncident { incident, pairs } in successor.running_incidents() {
            let own = |side: Side, entity| self.find(side, successor.entities(side).ids.name(entity));
            let own = |[user, service]: [u32; 2]| [own(Side::User, user), own(Side::Service, service)];
            off.extend(pairs.into_iter().map(|pair| (own(pair), incident.direction)));
        }
        self.incidents_to_keep().any(|OpenIncident { incident, pairs }| {
            let is_clear = incident.direction == Direction::Failing
                || incident.factors.last().is_some_and(|(_, factor)| factor.ln().abs() >= CLEAR_SHIFT);
            // The successor may put it down to another scope.
            let still_off = pairs.iter().filter(|&&pair| off.contains(&(pair, incident.direction))).count();
            is_clear && 2 * still_off < pairs.len().min(incident.witnesses as usize)
        })
    }
}
