//! The rows of a server's export say where they stand in its log, so that each counts once.

use qoscast_core::{Error, LogPosition, Result};

use crate::cell::quoted;

/// The rows from `first` to `last` of one store.
#[derive(Clone)]
struct Span {
    store: String,
    first: u64,
    last: u64,
}

/// The parts of servers' logs that have been read.
#[derive(Clone, Default)]
pub(super) struct LogSpans(Vec<Span>);

impl LogSpans {
    pub fn up_to(positions: &[LogPosition]) -> Self {
        Self(
            positions.iter().map(|end| Span { store: end.store.clone(), first: 1, last: end.rows }).collect(),
        )
    }

    /// Notes the row whose cell in the column of positions is `text`, and says whether `earlier` has it.
    pub fn see(&mut self, text: &str, earlier: &Self) -> Result<bool> {
        if text.is_empty() {
            return Ok(false);
        }
        let parsed = text.rsplit_once(':').and_then(|(store, number)| Some((store, number.parse().ok()?)));
        let (store, number) = parsed.ok_or_else(|| {
            Error::data(format!(
                "{} in {} is not as a server's export has it; export again",
                quoted(text),
                LogPosition::COLUMN
            ))
        })?;
        self.widen(store, number, number);
        Ok(earlier.0.iter().any(|span| span.store == store && (span.first..=span.last).contains(&number)))
    }

    fn widen(&mut self, store: &str, first: u64, last: u64) {
        match self.0.iter_mut().find(|span| span.store == store) {
            Some(span) => (span.first, span.last) = (span.first.min(first), span.last.max(last)),
            None => self.0.push(Span { store: store.into(), first, last }),
        }
    }

    /// Adds another chunk of the same table.
    pub fn join(&mut self, chunk: &Self) {
        chunk.0.iter().for_each(|span| self.widen(&span.store, span.first, span.last));
    }

    /// Adds another table, which need not meet the earlier ones.
    pub fn add(&mut self, table: Self) {
        self.0.extend(table.0);
    }

    pub fn positions(&self) -> Vec<LogPosition> {
        let mut positions = Vec::new();
        for span in &self.0 {
            LogPosition { store: span.store.clone(), rows: span.last }.add_to(&mut positions);
        }
        positions
    }
}
