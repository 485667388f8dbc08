//! The rows of a server's export say where they stand in its log, so that each counts once.

use qoscast_core::{Error, LogPosition, Result};

use crate::cell::quoted;

/// The parts of servers' logs that have been read: for each store, runs of consecutive positions.
/// An export that was filtered or split has gaps, which another file may fill.
#[derive(Clone, Default)]
pub(super) struct LogSpans(Vec<(String, Vec<(u64, u64)>)>);

impl LogSpans {
    pub fn up_to(positions: &[LogPosition]) -> Self {
        Self(positions.iter().map(|end| (end.store.clone(), vec![(1, end.rows)])).collect())
    }

    fn runs(&mut self, store: &str) -> &mut Vec<(u64, u64)> {
        let place = self.0.iter().position(|known| known.0 == store).unwrap_or_else(|| {
            self.0.push((store.into(), Vec::new()));
            self.0.len() - 1
        });
        &mut self.0[place].1
    }

    /// Notes the row whose cell in the column of positions is `text`, and says whether `earlier` has it.
    pub fn see(&mut self, text: &str, earlier: &Self) -> Result<bool> {
        if text.is_empty() {
            return Ok(false);
        }
        let parsed = text.rsplit_once(':').and_then(|(store, number)| Some((store, number.parse().ok()?)));
        let (store, number): (_, u64) = parsed.ok_or_else(|| {
            Error::data(format!(
                "{} in {} is not as a server's export has it; export again",
                quoted(text),
                LogPosition::COLUMN
            ))
        })?;
        let runs = self.runs(store);
        match runs.last_mut().filter(|run| run.1.checked_add(1) == Some(number)) {
            Some(run) => run.1 = number,
            None => runs.push((number, number)),
        }
        let holds = |runs: &[(u64, u64)]| {
            runs.get(runs.partition_point(|run| run.1 < number)).is_some_and(|run| run.0 <= number)
        };
        Ok(earlier.0.iter().any(|(known, runs)| known == store && holds(runs)))
    }

    /// Adds another chunk of the same table.
    pub fn join(&mut self, chunk: &Self) {
        chunk.0.iter().for_each(|(store, runs)| self.runs(store).extend(runs));
    }

    /// Adds a whole table, and puts the runs in the order that [`Self::see`] needs of earlier ones.
    pub fn add(&mut self, table: Self) {
        self.join(&table);
        for (_, runs) in &mut self.0 {
            runs.sort_unstable();
            runs.dedup_by(|next, run| {
                let joins = next.0 <= run.1.saturating_add(1);
                run.1 = if joins { run.1.max(next.1) } else { run.1 };
                joins
            });
        }
    }

    pub fn positions(&self) -> Vec<LogPosition> {
        let position = |(store, runs): &(String, Vec<(u64, u64)>)| LogPosition {
            store: store.clone(),
            rows: runs.last().map_or(0, |run| run.1),
        };
        self.0.iter().map(position).collect()
    }
}
