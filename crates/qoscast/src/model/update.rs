//! Folding new measurements into a model.

use std::sync::Arc;

use qoscast_core::{
    Dataset, Error, Observation, Parameter, Result, Run, Side, TimeKind, Timeline, describe_duplicates,
    message,
};
use serde::Serialize;

use super::{Model, measured, mirrored};
use crate::registry::DEFAULT_MODEL;

/// Updates leave the network and the attribute tables as they are. A refit is due once the rows,
/// or the users or services, have grown by this share.
const GROWTH_UNTIL_REFIT: f64 = 0.5;

#[derive(Clone, Debug, Default, Serialize)]
pub struct UpdateReport {
    pub measurements: usize,
    /// Rows that the model already had, and that were left out.
    pub duplicates: usize,
    pub new_users: usize,
    pub new_services: usize,
    pub new_metrics: Vec<String>,
    /// Why the model should be fitted again, once it should.
    pub refit_due: Option<String>,
}

impl Model {
    /// Fails for a model that cannot be updated.
    pub fn check_can_update(&self) -> Result<()> {
        match self.spec.entry.adapts {
            true => Ok(()),
            false => Err(Error::unsupported(format!(
                "{} cannot be updated; fit it again on all the data, or use {DEFAULT_MODEL}, which can",
                self.spec.name()
            ))),
        }
    }

    /// A model that has also learnt `data`. Rows without a time are from the newest time. A row that
    /// the model already holds, with the same pair, instant and value, counts once. The rows are of the
    /// metric that `data` names, or else of the one that the model answers for.
    pub fn update(&self, data: &Dataset, run: &Run) -> Result<(Self, UpdateReport)> {
        self.learn_metrics(
            &[(Some(self.place_of(&data.names.value).unwrap_or(self.metric_place())), data)],
            true,
            run,
        )
    }

    /// Like [`Self::update`], for rows that are known to be new, even if they equal earlier ones.
    pub fn extend(&self, data: &Dataset, run: &Run) -> Result<(Self, UpdateReport)> {
        self.learn_metrics(
            &[(Some(self.place_of(&data.names.value).unwrap_or(self.metric_place())), data)],
            false,
            run,
        )
    }

    /// The value as the model holds it.
    pub fn as_held(&self, value: f32) -> f32 {
        if self.manifest.schema.max_value.is_some_and(|limit| value >= limit) {
            Observation::FAILED
        } else {
            value
        }
    }

    /// The rows as the model will hold them, and the kind of their times if it keeps those.
    fn own_rows(&self, data: &Dataset) -> Result<(Vec<Observation>, Option<TimeKind>)> {
        let renumber = self.renumbering(data)?;
        // Slice numbers mean nothing beside a fit that had none, but instants are later than it.
        let given = data.timeline.map(|timeline| timeline.kind);
        let kind = given.filter(|&kind| self.manifest.timeline.is_some() || kind == TimeKind::Instant);
        let undated = self.live.clock().time_of_undated();
        let own = |row: &Observation| {
            let (query, time) = (renumber(row), if kind.is_some() { row.time } else { undated });
            Observation { user: query.user, service: query.service, time, value: self.as_held(row.value) }
        };
        Ok((data.rows.iter().map(own).collect(), kind))
    }

    fn without_held(&self, mut rows: Vec<Observation>) -> Vec<Observation> {
        rows.sort_unstable_by_key(|row| (row.query(), row.value.to_bits()));
        let fresh =
            rows.chunk_by(|a, b| a == b).flat_map(|equal| equal.iter().skip(self.history.copies(&equal[0])));
        fresh.copied().collect()
    }

    pub(super) fn check_symmetry(&self, data: &Dataset) -> Result<()> {
        if data.symmetric && !self.manifest.symmetric {
            return Err(Error::usage(message![
                "the model was fitted without ",
                Parameter::Symmetric,
                "; leave it out, or fit again"
            ]));
        }
        Ok(())
    }

    /// For a model of one metric that knows the ids of `data`. The report only counts the rows.
    pub(super) fn learn(&self, data: &Dataset, count_once: bool, run: &Run) -> Result<(Self, UpdateReport)> {
        self.check_symmetry(data)?;
        let mut next = self.clone();
        let (mut rows, kind) = next.own_rows(data)?;
        if count_once && kind == Some(TimeKind::Instant) {
            rows = self.without_held(rows);
        }
        let (measurements, duplicates) = (rows.len(), data.rows.len() - rows.len());
        if duplicates > 0 {
            run.notice(describe_duplicates(duplicates));
        }
        if self.manifest.symmetric {
            rows = mirrored(rows.into_iter());
        }
        let [users, services] = Side::BOTH.map(|side| next.entities(side).len());
        next.history = Arc::new(self.history.with_rows(&rows, users, services));
        next.value_of_nearest_pairs = Arc::default();
        next.live = Arc::new(self.live.update(&next.network(), &rows, kind, run)?);
        let (world, clock) = (next.world(), next.live.clock());
        let forecaster = self.forecaster.update(
            &world,
            &|user, sample| next.live.is_ordinary(&world, user, sample),
            run,
        )?;
        if let Some(strays) =
            clock.runs().filter(|_| kind.is_some()).and_then(|runs| runs.describe_strays(&rows))
        {
            run.notice(strays);
        }
        let stretched = |old: Timeline| {
            Timeline::covering(old.kind, clock.first(), clock.newest(), old.step).unwrap_or(old)
        };
        next.manifest.timeline = self.manifest.timeline.map(stretched);
        next.manifest.updated_rows = self.manifest.updated_rows.saturating_add(measurements as u64);
        data.positions.iter().for_each(|position| position.add_to(&mut next.manifest.positions));
        next.forecaster = forecaster.into();
        Ok((next, UpdateReport { measurements, duplicates, ..UpdateReport::default() }))
    }

    /// Why the model should be fitted again on all the data, once it should.
    pub fn refit_due(&self) -> Option<String> {
        let (model, reason) =
            self.each_metric().find_map(|model| Some((model, model.growth_that_needs_refit()?)))?;
        Some(if self.has_several_metrics() {
            format!("for {}, {reason}", model.names().value)
        } else {
            reason
        })
    }

    fn growth_that_needs_refit(&self) -> Option<String> {
        let (added, fitted) = (self.manifest.updated_rows, self.manifest.fitted_rows);
        if added as f64 > GROWTH_UNTIL_REFIT * fitted as f64 {
            return Some(format!("updates have added {added} measurements to the {fitted} of the fit"));
        }
        Side::BOTH.into_iter().find_map(|side| {
            let then = self.manifest.fitted_entities[side as usize];
            let now = measured(&self.history, side, self.entities(side));
            (now as f64 > (1.0 + GROWTH_UNTIL_REFIT) * then as f64)
                .then(|| format!("the {}s have grown from {then} to {now} since the fit", side.noun()))
        })
    }
}
