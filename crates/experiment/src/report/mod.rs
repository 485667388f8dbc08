//! What an experiment found, and all that is needed to repeat it.

mod chart;
mod files;
mod grid;
mod html;
mod latex;
mod listings;
mod plot;
mod published;
mod significance;
mod style;
mod text;

use std::collections::BTreeSet;

use crate::block::{Block, Row};
use crate::disturb::NoiseKind;
use crate::experiment::Experiment;
use crate::job::{Record, Records};
use crate::loader::Loaded;
use crate::provenance::VERSION;
use crate::text::{joined, sentences};
use grid::Grid;
use listings::Listing;
use plot::Picture;
use style::Styles;

/// One study on one data set.
struct Panel {
    data: String,
    grids: Vec<Grid>,
    pictures: Vec<Picture>,
}

struct Section {
    name: String,
    note: String,
    panels: Vec<Panel>,
}

pub struct Report {
    title: String,
    remarks: Vec<String>,
    sections: Vec<Section>,
    failures: Listing,
    settings: Listing,
    /// The data, how the runs were made, and what to cite.
    provenance: [Listing; 3],
    suite: String,
    /// The runs that have a record, in the order of [`Experiment::jobs`].
    pub records: Vec<Record>,
}

impl Loaded {
    fn title(&self) -> String {
        let marks = [(self.simulated, " (simulated)"), (self.cut.is_some(), " (cut)")];
        marks
            .into_iter()
            .filter(|(applies, _)| *applies)
            .fold(self.name.clone(), |title, (_, mark)| title + mark)
    }
}

impl Row {
    fn ids(&self) -> impl Iterator<Item = &String> {
        self.runs.iter().flatten()
    }
}

impl Block {
    /// The protocol and its caveats, which must go with the table wherever it is printed.
    fn method(&self, seed: u64) -> String {
        let study = &self.study;
        let rounds = match study.rounds() {
            1 => format!("One round, with seed {seed}"),
            count => {
                format!("{count} rounds, with seeds {seed} to {}", seed.wrapping_add(u64::from(count) - 1))
            }
        };
        let departure = match study.protocol.rounds {
            own if own == study.rounds() => String::new(),
            own => format!(" (the protocol has {own})"),
        };
        let fast = self.rows.iter().filter(|row| row.variant.fast).map(|row| &row.variant.label);
        let fast = match Vec::from_iter(fast) {
            labels if labels.is_empty() => None,
            labels if labels.len() == self.rows.len() => Some("every row".into()),
            labels => Some(joined(labels)),
        };
        sentences([
            Some(format!("Protocol: {}.", study.protocol.name.as_deref().unwrap_or("the suite's own"))),
            Some(study.protocol.describe(self.conditions[0].holdout)),
            Some(format!("{rounds}{departure}.")),
            study.test_rows.map(|most| {
                format!("About {most} test rows at most are scored: all those of a random sample of the users, in each slice.")
            }),
            fast.map(|labels| format!("With the fast preset: {labels}.")),
            study.noise.map(NoiseKind::describe).map(Into::into),
        ])
    }
}

impl Experiment {
    /// From the records that are saved now.
    pub fn report(&self) -> Report {
        let ids = |blocks: &[Block]| {
            BTreeSet::from_iter(blocks.iter().flat_map(|block| &block.rows).flat_map(Row::ids).cloned())
        };
        let mut records: Records = ids(&self.blocks)
            .into_iter()
            .filter_map(|id| self.record(&id).map(|record| (id, record)))
            .collect();
        let (mut blocks, mut not_run) = (self.blocks.clone(), BTreeSet::new());
        for block in &mut blocks {
            let unasked =
                block.rows.extract_if(.., |row| !row.chosen && !row.ids().any(|id| records.contains_key(id)));
            not_run.extend(unasked.map(|row| row.variant.family));
        }
        blocks.retain(|block| !block.rows.is_empty());
        let styles = Styles::new(&self.blocks);
        let panel = |block: &Block| Panel {
            data: block.data.name.clone(),
            grids: Grid::of(block, &records, block.method(self.seed)),
            pictures: block.study.plots.iter().flat_map(|plot| plot.draw(block, &records, &styles)).collect(),
        };
        let section = |blocks: &[Block]| Section {
            name: blocks[0].study.name.clone(),
            note: blocks[0].study.note.clone(),
            panels: blocks.iter().map(panel).collect(),
        };
        let failed = records.values().filter(|record| record.error.is_some()).count();
        let remarks = [
            Some(self.suite.about.clone()),
            Some(format!(
                "qoscast {VERSION}. {} of {} runs finished and {failed} failed.",
                records.len() - failed,
                ids(&blocks).len()
            )),
            (!self.absent.is_empty()).then(|| format!("Not found, and left out: {}.", joined(&self.absent))),
            (!not_run.is_empty()).then(|| format!("Not run, and left out: {}.", joined(&not_run))),
        ];
        Report {
            title: self.suite.title.clone() + if self.suite.reduced { " (reduced)" } else { "" },
            remarks: remarks.into_iter().flatten().filter(|remark| !remark.is_empty()).collect(),
            sections: blocks.chunk_by(|a, b| a.study.name == b.study.name).map(section).collect(),
            failures: Listing::failures(&blocks, &records),
            settings: Listing::settings(&blocks),
            provenance: [
                Listing::data(&blocks),
                Listing::how_made(self, &records),
                Listing::citations(&blocks),
            ],
            suite: self.suite.text.clone(),
            records: self.jobs.iter().filter_map(|job| records.remove(&job.id())).collect(),
        }
    }
}
