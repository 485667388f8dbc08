//! The files of `qoscast probe`, whose metrics are all read without being named.

use std::path::Path;

use qoscast_core::Result;
use qoscast_core::names::{AGENT_COLUMNS, AGENT_METRICS};

use super::folder::{self, File};
use crate::ReadOptions;
use crate::table::{OpenOptions, Record, TableReader};

/// `None` unless it is a file of the agent. A fault is left for the reading proper to report.
fn metrics_in(path: &Path) -> Option<Vec<&'static str>> {
    // The agent writes no JSON document, which would be parsed whole just to be looked at.
    let may_be = path.is_file() && !path.to_string_lossy().trim_end_matches(".gz").ends_with(".json");
    let mut table =
        may_be.then(|| TableReader::open(&path.to_string_lossy(), &OpenOptions::default()))?.ok()?;
    let is_agents = table.header.iter().take(AGENT_COLUMNS.len()).eq(AGENT_COLUMNS);
    let (column, header) = (table.column("metric").filter(|_| is_agents)?, table.header.clone());
    let (mut metrics, mut has_others) = (Vec::new(), false);
    let mut note = |record: &Record| -> Result<()> {
        match AGENT_METRICS.into_iter().find(|&metric| metric == record.get(column)) {
            Some(metric) if !metrics.contains(&metric) => metrics.push(metric),
            Some(_) => {}
            None => has_others |= !record.is_filler() && !record.repeats(&header),
        }
        Ok(())
    };
    table.visit(&mut note).ok()?;
    (!has_others).then_some(metrics)
}

/// `options` with every metric of `sources` named, if all are the agent's and no option chooses.
pub(super) fn name_metrics(sources: &[String], options: &ReadOptions) -> Option<ReadOptions> {
    if options.value_column.is_some() || !options.conditions.is_empty() || options.ignores("metric") {
        return None;
    }
    let mut metrics = Vec::new();
    for path in sources.iter().map(Path::new) {
        let files = if path.is_dir() { folder::files_in(path).ok()? } else { vec![File::named(path.into())] };
        for file in files {
            for metric in metrics_in(&file.path)? {
                metrics.extend((!metrics.contains(&metric)).then_some(metric));
            }
        }
    }
    (metrics.len() > 1).then(|| ReadOptions { value_column: Some(metrics.join(",")), ..options.clone() })
}
