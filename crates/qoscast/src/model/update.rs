//! Folding new measurements into a model.

use std::sync::Arc;

use qoscast_core::{Cell, Dataset, Error, Result, Row, Run, Side, Timeline};
use serde::Serialize;

use super::{Model, measured, mirrored};
use crate::registry::DEFAULT_MODEL;

/// Updates leave the network and the attribute tables as they are. A refit is due once the rows,
/// or the users or services, have grown by this share.
const GROWTH_UNTIL_REFIT: f64 = 0.5;

#[derive(Clone, Debug, Serialize)]
pub struct UpdateReport {
    pub measurements: usize,
    pub new_users: usize,
    pub new_services: usize,
    /// Why the model should be fitted again, once it should.
    pub refit_due: Option<String>,
}

impl Model {
    /// Fails for a model that cannot be updated.
    pub fn check_can_update(&self) -> Result<()> {
        match self.spec.entry.adapts {
            true => Ok(()),
            false => Err(Error::Unsupported(format!(
                "{} cannot be updated; fit it again on all the data, or use {DEFAULT_MODEL}, which can",
                self.spec.name()
            ))),
        }
    }

    /// A model that has also learnt `data`. Its rows count in their order, within a slice, and
    /// rows without a time belong to the latest slice.
    pub fn update(&self, data: &Dataset, run: &Run) -> Result<(Self, UpdateReport)> {
        self.check_can_update()?;
        if data.symmetric && !self.manifest.symmetric {
            return Err(Error::Usage(
                "the model was fitted without --symmetric; leave it out, or fit again".into(),
            ));
        }
        let before = self.with_attributes(&data.users, &data.services);
        let mut rows: Vec<Row> = data.rows.iter().map(before.renumbering(data)?).collect();
        let mut next = before.clone();
        if let Some(timeline) = &mut next.manifest.timeline {
            let latest = rows.iter().map(|row| row.time).filter(|&time| time != Cell::FUTURE).max();
            let last = latest.unwrap_or(0).max(timeline.slices - 1);
            *timeline = Timeline::covering(
                timeline.kind,
                timeline.origin,
                timeline.start_of(last).at,
                timeline.step,
            )?;
            rows.iter_mut().for_each(|row| row.time = row.time.min(last));
            rows.sort_by_key(|row| row.time);
        }
        if let Some(limit) = self.manifest.max_value {
            rows.iter_mut().filter(|row| row.value >= limit).for_each(|row| row.value = Row::FAILED);
        }
        if self.manifest.symmetric {
            rows = mirrored(rows.into_iter());
        }
        let [users, services] = Side::BOTH.map(|side| before.entities(side).len());
        next.history = Arc::new(self.history.with_rows(&rows, users, services));
        next.failures = Arc::new(self.failures.with_rows(&rows, services));
        next.manifest.updated_rows = self.manifest.updated_rows.saturating_add(data.rows.len() as u64);
        next.forecaster = self.forecaster.update(&before.world(), &next.world(), &rows, run)?.into();

        let [new_users, new_services] = Side::BOTH.map(|side| {
            measured(&next.history, side, next.entities(side))
                - measured(&self.history, side, next.entities(side))
        });
        let refit_due = next.refit_due();
        Ok((next, UpdateReport { measurements: data.rows.len(), new_users, new_services, refit_due }))
    }

    /// Why the model should be fitted again on all the data, once it should.
    pub fn refit_due(&self) -> Option<String> {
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
