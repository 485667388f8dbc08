//! Writing a report into its folder, where it replaces nothing but an earlier report.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use qoscast::table::ResultTable;
use qoscast_core::{AtomicFile, Error, Result, overwrite};

use super::Report;
use super::chart::SIGNATURE;
use crate::experiment::Experiment;
use crate::folder::{INDEX, PAGE, PLOTS, PREDICTIONS, TABLES, holds};
use crate::text::file_name;

impl Experiment {
    /// Writes the page, the tables and the plots, and returns the page's path.
    pub fn write_report(&self, report: &Report) -> Result<PathBuf> {
        let path = |name| self.options.folder.join(name);
        let [markdown, latex, csv] = TABLES.map(path);
        AtomicFile::write_whole(&path(PAGE), report.html().as_bytes())?;
        AtomicFile::write_whole(&markdown, report.markdown().as_bytes())?;
        AtomicFile::write_whole(&latex, report.latex().as_bytes())?;
        report.table().write(&csv)?;
        write_plots(report, &path(PLOTS))?;
        let index = self.kept_predictions();
        if let Some(index) = index {
            index.write(&path(PREDICTIONS).join(INDEX))?;
        }
        Ok(path(PAGE))
    }

    /// Which file holds the predictions of each run, if any were kept.
    fn kept_predictions(&self) -> Option<ResultTable> {
        let (mut texts, mut seeds) = (Vec::new(), Vec::new());
        for block in &self.blocks {
            for (row, id) in block.rows.iter().flat_map(|row| row.ids().map(move |id| (row, id))) {
                let path = self.predictions_path(id);
                let Some(record) = path.exists().then(|| self.record(id)).flatten() else { continue };
                let (setup, file) = (record.job.setup, path.file_name()?.to_string_lossy().into());
                texts.push([
                    block.study.name.clone(),
                    setup.data.clone(),
                    row.variant.label.clone(),
                    setup.name(),
                    file,
                ]);
                seeds.push(setup.seed.to_string());
            }
        }
        let mut table = ResultTable::default();
        for (index, name) in ["study", "data", "model", "split", "file"].into_iter().enumerate() {
            table.text(name, texts.iter().map(|row| &row[index]).collect());
        }
        table.text("seed", seeds.iter().collect());
        (!texts.is_empty()).then_some(table)
    }
}

/// The plots of an earlier report go, so that none outlives its table.
fn write_plots(report: &Report, folder: &Path) -> Result<()> {
    let existing = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    for path in existing
        .filter(|path| path.extension().is_some_and(|ending| ending == "svg") && holds(path, &[SIGNATURE]))
    {
        std::fs::remove_file(&path).map_err(Error::io("replace", &path))?;
    }
    let mut names = BTreeSet::new();
    for section in &report.sections {
        for (panel, picture) in
            section.panels.iter().flat_map(|panel| panel.pictures.iter().map(move |own| (panel, own)))
        {
            let name = [&section.name, &panel.data, &picture.name]
                .map(|part| file_name(part))
                .join("_")
                .to_lowercase();
            let mut candidates =
                (1..).map(|count| if count == 1 { name.clone() } else { format!("{name}_{count}") });
            let name = candidates.find(|name| names.insert(name.clone())).expect("there is no last number");
            let path = folder.join(name + ".svg");
            std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
            overwrite::check_new(&path, "move it away, and give the same command again")?;
            AtomicFile::write_whole(&path, picture.svg.as_bytes())?;
        }
    }
    Ok(())
}
