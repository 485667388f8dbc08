//! What lies in an experiment's folder.

use std::path::Path;

use qoscast_core::{Result, overwrite};

pub const RUNS: &str = "runs";
pub const SPLITS: &str = "splits";
pub const PREDICTIONS: &str = "predictions";
pub const PAGE: &str = "report.html";
pub const TABLES: [&str; 3] = ["tables.md", "tables.tex", "tables.csv"];
pub const PLOTS: &str = "plots";
pub const INDEX: &str = "index.csv";
const ADVICE: &str = "write the report to another folder";

pub fn holds(path: &Path, words: &[&str]) -> bool {
    std::fs::read_to_string(path).is_ok_and(|text| words.iter().all(|word| text.contains(word)))
}

/// Refuses a folder in which a report would replace files of another origin.
pub fn check_folder(folder: &Path) -> Result<()> {
    // The page is written first. Without it, the tables' Markdown shows whose they are.
    let is_ours = |name: &str| holds(&folder.join(name), &["qoscast ", " runs finished and "]);
    let names = [PAGE].into_iter().chain(TABLES).map(|name| folder.join(name));
    match (is_ours(PAGE), is_ours(TABLES[0])) {
        (true, _) => Ok(()),
        (false, true) => overwrite::check_new(&folder.join(PAGE), ADVICE),
        _ => names
            .chain([folder.join(PREDICTIONS).join(INDEX)])
            .try_for_each(|path| overwrite::check_new(&path, ADVICE)),
    }
}
