//! The report's tables of text: what failed, and how to repeat and cite the rest.

use std::collections::{BTreeMap, BTreeSet};

use qoscast_core::Side;

use crate::block::{Block, Row};
use crate::experiment::Experiment;
use crate::job::{Record, Records};
use crate::keys::reference;
use crate::loader::Loaded;
use crate::provenance::VERSION;
use crate::text::joined;

const CITATIONS: &str = include_str!("../../../../suites/reference/citations.toml");

pub struct Listing {
    pub title: &'static str,
    pub header: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

impl Loaded {
    fn sides(&self) -> Vec<usize> {
        let sides = Side::BOTH.map(|side| self.data.measured(side));
        sides.into_iter().chain(self.data.timeline.map(|line| line.slices as usize)).collect()
    }

    pub(super) fn values_per_cell(&self) -> f64 {
        self.data.successes().count() as f64
            / self.sides().iter().map(|&side| side.max(1) as f64).product::<f64>()
    }
}

fn rows(blocks: &[Block]) -> impl Iterator<Item = (&Block, &Row)> {
    blocks.iter().flat_map(|block| block.rows.iter().map(move |row| (block, row)))
}

impl Listing {
    /// Leaves out the rows that repeat an earlier one.
    fn new(
        title: &'static str,
        header: &'static [&'static str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        let mut seen = BTreeSet::new();
        Self { title, header, rows: rows.into_iter().filter(|row| seen.insert(row.clone())).collect() }
    }

    pub fn failures(blocks: &[Block], records: &Records) -> Self {
        let failures = rows(blocks).flat_map(|(block, row)| {
            row.ids().filter_map(|id| {
                let Record { job, error, .. } = records.get(id)?;
                Some(vec![
                    block.study.name.clone(),
                    row.variant.label.clone(),
                    job.setup.name(),
                    error.clone()?,
                ])
            })
        });
        Self::new("Failed runs", &["study", "row", "split", "cause"], failures)
    }

    pub fn settings(blocks: &[Block]) -> Self {
        let describe = |(block, Row { variant, .. }): (&Block, &Row)| {
            let all = variant.settings.as_object().into_iter().flatten();
            let parts = [
                variant.outside.as_ref().map(|_| "an outside model".into()),
                Some(joined(all.map(|(key, value)| format!("{key}={value}"))))
                    .filter(|text| !text.is_empty()),
                variant.each_slice.then(|| "one model for each slice".into()),
            ];
            let settings = Vec::from_iter(parts.into_iter().flatten()).join("; ");
            vec![block.study.name.clone(), variant.label.clone(), variant.model.clone(), settings]
        };
        Self::new("Settings", &["study", "row", "model", "settings"], rows(blocks).map(describe))
    }

    pub fn data(blocks: &[Block]) -> Self {
        let mut seen = BTreeSet::new();
        let distinct = blocks
            .iter()
            .map(|block| &block.data)
            .filter(|data| seen.insert((&data.name, &data.fingerprint)));
        let describe = |data: &Loaded| {
            vec![
                data.title() + if data.test_rows.is_some() { ", with its test file" } else { "" },
                data.sides().iter().map(usize::to_string).collect::<Vec<_>>().join(" × "),
                data.data.successes().count().to_string(),
                format!("{:.3}", data.values_per_cell()),
                data.fingerprint.clone(),
            ]
        };
        Self::new(
            "Data",
            &["name", "size", "values", "values per cell", "fingerprint"],
            distinct.map(|data| describe(data)),
        )
    }

    pub fn how_made(experiment: &Experiment, records: &Records) -> Self {
        let built_in = records.values().filter(|record| record.job.outside.is_none());
        let threads = BTreeSet::from_iter(built_in.map(|record| record.threads));
        let hardware = BTreeSet::from_iter(records.values().map(|record| &record.hardware));
        let files = BTreeSet::from_iter(records.values().flat_map(|record| &record.job.files));
        let facts =
            [("version", format!("qoscast {VERSION}")), ("command", experiment.options.command.clone())]
                .into_iter()
                .chain(hardware.into_iter().map(|machine| ("hardware", machine.clone())))
                .chain([("threads for each run of a built-in model", joined(threads))])
                .chain(
                    files
                        .into_iter()
                        .map(|(name, digest)| ("file in a setting", format!("{name}, fingerprint {digest}"))),
                );
        let facts = facts.filter(|(_, fact)| !fact.is_empty()).map(|(what, fact)| vec![what.into(), fact]);
        Self::new("How the runs were made", &["what", "value"], facts)
    }

    pub fn citations(blocks: &[Block]) -> Self {
        let papers: BTreeMap<String, String> = reference(CITATIONS);
        let data = blocks.iter().map(|block| vec![block.data.name.clone(), block.data.credit.clone()]);
        let built_in = rows(blocks).map(|(_, row)| &row.variant).filter(|variant| variant.outside.is_none());
        let models = built_in
            .filter_map(|variant| Some(vec![variant.model.clone(), papers.get(&variant.model)?.clone()]));
        let software = vec![
            "the implementations".into(),
            format!("qoscast {VERSION}; the models are its own, not their authors' code"),
        ];
        let all = [software].into_iter().chain(data).chain(models);
        Self::new("What to cite", &["for", "cite"], all.filter(|row| !row[1].is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_published_model_has_a_citation() {
        let papers: BTreeMap<String, String> = reference(CITATIONS);
        let names = qoscast::registry::MODELS.iter().map(|entry| entry.name);
        assert_eq!(
            Vec::from_iter(names.filter(|name| !papers.contains_key(*name))),
            ["variational", "umean", "imean"]
        );
    }
}
