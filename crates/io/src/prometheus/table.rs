//! Probes as the records of a long table.

use std::collections::BTreeSet;
use std::fmt::Write;

use qoscast_core::{Error, Result};

use super::{Context, Probe, Probes};
use crate::limits;
use crate::table::{Chunk, Format, Origin, TableReader, Visitor};

pub(super) const TIME: &str = "time";
const SAMPLES_PER_CHUNK: usize = 1 << 14;

struct Samples {
    /// Each series's labels in the order of the table's columns, and its probes.
    series: Vec<(Vec<String>, Vec<Probe>)>,
    first: u64,
    /// Whether 1 in the outcome's column is a failure.
    is_failure: bool,
}

impl Chunk for Samples {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let (mut time, mut value, mut number) = (String::new(), ryu::Buffer::new(), self.first);
        for (labels, probes) in &self.series {
            for probe in probes {
                time.clear();
                let _ = match jiff::Timestamp::from_millisecond(probe.at) {
                    Ok(instant) => write!(time, "{instant}"),
                    Err(_) => write!(time, "{} ms", probe.at),
                };
                let outcome = if probe.failed == self.is_failure { "true" } else { "false" };
                let own = [time.as_str(), value.format(probe.value), outcome];
                let fields: Vec<_> = own.into_iter().chain(labels.iter().map(String::as_str)).collect();
                origin.offer(&fields, number, each)?;
                number += 1;
            }
        }
        Ok(())
    }
}

/// `outcome` is the name of the column that says which probes failed, and whether it is true for those.
pub(super) fn new(
    probes: Probes,
    value: &str,
    outcome: Option<(&str, bool)>,
    context: &Context,
) -> Result<TableReader> {
    let columns: BTreeSet<String> = probes.keys().flat_map(|labels| labels.keys().cloned()).collect();
    if columns.len() > limits::COLUMNS {
        return Err(Error::limit(format!(
            "{} has more labels than the limit of {}; drop some in the query",
            context.name,
            limits::COLUMNS
        )));
    }
    // A column with no name is not used.
    let (outcome, is_failure) = outcome.unwrap_or_default();
    let (mut chunks, mut number) = (Vec::<Samples>::new(), 1);
    for (mut labels, probes) in probes {
        if chunks.last().is_none_or(|last| number - last.first >= SAMPLES_PER_CHUNK as u64) {
            chunks.push(Samples { series: Vec::new(), first: number, is_failure });
        }
        number += probes.len() as u64;
        let cells = columns.iter().map(|column| labels.remove(column).unwrap_or_default()).collect();
        chunks.last_mut().expect("one was just added").series.push((cells, probes));
    }
    let header = [TIME, value, outcome].map(str::to_owned).into_iter().chain(columns).collect();
    let chunks = chunks.into_iter().map(|chunk| Ok(Box::new(chunk) as Box<dyn Chunk>));
    TableReader::new(
        Origin { name: context.name.clone(), noun: "sample" },
        Format::Prometheus,
        header,
        Box::new(chunks),
    )
}
