//! The runs of one study on one data set.

use std::sync::Arc;

use qoscast_core::Result;

use crate::job::Job;
use crate::loader::Loaded;
use crate::provenance::{NamedFiles, VERSION};
use crate::setup::Setup;
use crate::study::{Condition, Study};
use crate::variant::Variant;

/// One study on one data set.
#[derive(Clone)]
pub(crate) struct Block {
    pub study: Study,
    pub data: Arc<Loaded>,
    pub conditions: Vec<Condition>,
    pub rows: Vec<Row>,
}

/// One model of a block.
#[derive(Clone)]
pub(crate) struct Row {
    pub variant: Variant,
    /// Whether its runs are to be made.
    pub chosen: bool,
    /// The id of each run, by condition and round.
    pub runs: Vec<Vec<String>>,
}

impl Block {
    /// Fills in the ids of every row's runs, and gives those of the chosen rows.
    pub fn list_runs(&mut self, seed: u64, files: &mut NamedFiles) -> Result<Vec<Job>> {
        let (Self { study, data, conditions, rows }, mut jobs) = (self, Vec::new());
        for Row { variant, chosen, runs } in rows {
            let files = files.of(&variant.settings)?;
            let job = |condition: &Condition, round: u32| {
                let setup = Setup {
                    data: data.name.clone(),
                    fingerprint: data.fingerprint.clone(),
                    interval: data.data.timeline.map(|timeline| timeline.step),
                    symmetric: data.data.symmetric,
                    better: data.better,
                    rules: study.protocol.rules.clone(),
                    holdout: condition.holdout,
                    noise: condition.noise,
                    test_rows: study.test_rows,
                    seed: seed.wrapping_add(round.into()),
                };
                let Variant { model, label, settings, outside, each_slice, .. } = variant.clone();
                Job {
                    version: VERSION.into(),
                    outside: outside.as_ref().map(|(own, _)| own.revision(&setup)),
                    settings: outside.map_or(settings, |(_, changes)| changes.into()),
                    files: files.clone(),
                    keep_predictions: false,
                    setup,
                    model,
                    each_slice,
                    label,
                }
            };
            for condition in &*conditions {
                let rounds = Vec::from_iter((0..study.rounds()).map(|round| job(condition, round)));
                runs.push(rounds.iter().map(Job::id).collect());
                jobs.extend(rounds.into_iter().filter(|_| *chosen));
            }
        }
        Ok(jobs)
    }
}
