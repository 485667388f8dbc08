//! What an experiment found, and all that is needed to repeat it.

mod grid;
mod html;
mod metric;
mod plot;
mod published;
mod significance;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use qoscast_core::{AtomicFile, Result, Side};

use super::{Block, Experiment, Loaded, NoiseKind, Record, VERSION};
use grid::Grid;
pub(super) use metric::Metric;
use plot::Picture;
pub(super) use plot::Plot;
use qoscast::Preset;

const KEY: &str = "Figures are the mean ± the sample deviation over the rounds. The best of a column is bold. \
    † marks a model that is worse than the best at p < 0.05, by a two-sided t-test paired by split and \
    Holm-corrected within the column. With few rounds, the lack of a mark says little.";

/// One study on one data set.
struct Panel {
    data: String,
    grids: Vec<Grid>,
    pictures: Vec<Picture>,
}

struct Section {
    name: String,
    remarks: String,
    /// What must go with a table wherever it is printed.
    caveat: String,
    panels: Vec<Panel>,
}

/// A table of texts.
struct Listing {
    title: &'static str,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

pub struct Report {
    title: String,
    remarks: Vec<String>,
    sections: Vec<Section>,
    listings: [Listing; 3],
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

    fn sides(&self) -> Vec<usize> {
        let sides = Side::BOTH.map(|side| self.data.measured(side));
        sides.into_iter().chain(self.data.timeline.map(|line| line.slices as usize)).collect()
    }

    fn values_per_cell(&self) -> f64 {
        self.data.successes().count() as f64
            / self.sides().iter().map(|&side| side.max(1) as f64).product::<f64>()
    }

    fn describe(&self) -> Vec<String> {
        vec![
            self.title(),
            self.sides().iter().map(usize::to_string).collect::<Vec<_>>().join(" × "),
            self.data.successes().count().to_string(),
            format!("{:.3}", self.values_per_cell()),
            self.fingerprint.clone(),
            self.credit.clone(),
        ]
    }
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Experiment {
    fn section(&self, blocks: &[Block], records: &BTreeMap<String, Record>) -> Section {
        let Block { study, variants, .. } = &blocks[0];
        let rounds = match study.rounds() {
            1 => format!("One round, with seed {}", self.seed),
            count => format!(
                "{count} rounds, with seeds {} to {}",
                self.seed,
                self.seed.wrapping_add(u64::from(count) - 1)
            ),
        };
        let departure = match study.protocol.rounds {
            own if own == study.rounds() => String::new(),
            own => format!(" (the protocol has {own})"),
        };
        let fast: BTreeSet<&str> =
            variants.iter().filter(|own| own.preset == Preset::Fast).map(|own| &*own.model).collect();
        let caveat = [
            Some(format!("{rounds}{departure}.")),
            study
                .test_rows
                .map(|most| format!("At most about {most} test rows, drawn at random, are scored.")),
            (!fast.is_empty()).then(|| format!("With the fast preset: {}.", joined(fast))),
            study.noise.map(NoiseKind::describe).map(Into::into),
        ];
        let caveat = caveat.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let name = study.protocol.name.as_deref().unwrap_or("the suite's own");
        let remarks = format!("{} Protocol: {name}. {} {caveat}", study.note, study.protocol.describe());
        let panel = |block: &Block| {
            let mut grids = Grid::of(block, records);
            grids[0].notes.extend(sizes(block, records));
            let pictures = study.plots.iter().filter_map(|plot| plot.draw(block, records)).collect();
            Panel { data: block.data.name.clone(), grids, pictures }
        };
        Section {
            name: study.name.clone(),
            remarks: remarks.trim().into(),
            caveat,
            panels: blocks.iter().map(panel).collect(),
        }
    }

    /// From the records that are saved now.
    pub fn report(&self) -> Report {
        let ids: Vec<String> = self.jobs.iter().map(|job| job.id()).collect();
        let mut records: BTreeMap<String, Record> =
            ids.iter().filter_map(|id| Some((id.clone(), self.record(id)?))).collect();
        let studies = || self.blocks.chunk_by(|a, b| a.study.name == b.study.name);
        let sections = studies().map(|blocks| self.section(blocks, &records)).collect();
        let records: Vec<Record> = ids.iter().filter_map(|id| records.remove(id)).collect();
        let failures = records.iter().filter_map(|Record { job, error, .. }| {
            Some(vec![job.model.clone(), job.setup.name(), error.clone()?])
        });
        let failures: Vec<_> = failures.collect();
        let settings = studies()
            .flat_map(|blocks| blocks[0].variants.iter().map(|variant| (&blocks[0].study.name, variant)));
        let settings = settings.map(|(study, variant)| {
            let settings = match variant.settings.as_object() {
                Some(all) => joined(all.iter().map(|(key, value)| format!("{key}={value}"))),
                None => "an outside model".into(),
            };
            vec![
                study.clone(),
                variant.label.clone(),
                settings + if variant.each_slice { "; one model for each slice" } else { "" },
            ]
        });
        let remarks = [
            self.suite.about.clone(),
            format!(
                "qoscast {VERSION}. {} of {} runs finished and {} failed. Threads for each run of a built-in model: {}.",
                records.len() - failures.len(),
                ids.len(),
                failures.len(),
                joined(
                    records
                        .iter()
                        .filter(|record| record.job.outside.is_none())
                        .map(|record| record.threads)
                        .collect::<BTreeSet<_>>()
                )
            ),
            if self.absent.is_empty() {
                String::new()
            } else {
                format!("Not found, and left out: {}.", joined(&self.absent))
            },
        ];
        Report {
            title: self.suite.title.clone() + if self.suite.reduced { " (reduced)" } else { "" },
            remarks: remarks.into_iter().filter(|remark| !remark.is_empty()).collect(),
            sections,
            listings: [
                Listing { title: "Failed runs", header: &["model", "split", "cause"], rows: failures },
                Listing {
                    title: "Data",
                    header: &["name", "size", "values", "values per cell", "fingerprint", "credit"],
                    rows: self.data.iter().map(|data| data.describe()).collect(),
                },
                Listing {
                    title: "Settings",
                    header: &["study", "model", "settings"],
                    rows: settings.collect(),
                },
            ],
            records,
        }
    }

    /// Writes the page and the tables, and returns the page's path.
    pub fn write_report(&self, report: &Report) -> Result<PathBuf> {
        let path = |name| self.options.folder.join(name);
        AtomicFile::write_whole(&path("tables.md"), report.markdown().as_bytes())?;
        AtomicFile::write_whole(&path("tables.tex"), report.latex().as_bytes())?;
        report.table().write(&path("tables.csv"))?;
        AtomicFile::write_whole(&path("report.html"), report.html().as_bytes())?;
        Ok(path("report.html"))
    }
}

/// How many rows the first round of each condition had.
fn sizes(block: &Block, records: &BTreeMap<String, Record>) -> Option<String> {
    let mut sizes: Vec<String> = (0..block.conditions.len())
        .filter_map(|condition| {
            let mut first_rounds = block.runs.iter().filter_map(|runs| records.get(&runs[condition][0]));
            let figures = &first_rounds.find(|record| record.error.is_none())?.figures;
            Some(format!("{} and {}", figures.get("train")?, figures.get("test")?))
        })
        .collect();
    sizes.dedup();
    (!sizes.is_empty()).then(|| format!("Training and test rows in the first round: {}.", sizes.join("; ")))
}
