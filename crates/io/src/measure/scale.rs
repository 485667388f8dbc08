//! Values that are off by a factor like 1,000, as after a change of unit.

use foldhash::HashMap;
use qoscast_core::{Dataset, Error, Ids, Moment, Observation, Parameter, Result, TimeKind, message, stats};

use crate::ReadReport;
use crate::cell::quoted;

/// Well below 1,000, since the network changes too, and above what a whole network's trouble does.
const FACTOR: f32 = 200.0;
const SAMPLE_ROWS: usize = 200;
/// So many rows at each end are searched for a step.
const END_ROWS: usize = 20_000;

fn is_positive(row: &&Observation) -> bool {
    row.value.is_normal()
}

fn is_off(ratio: f32) -> bool {
    ratio.max(1.0 / ratio) >= FACTOR
}

fn describe_ratio(ratio: f32) -> String {
    let factor = ratio.max(1.0 / ratio);
    let unit = 10_f32.powf(factor.log10().floor());
    format!(
        "about {} times {}",
        (factor / unit).round() * unit,
        if ratio > 1.0 { "larger" } else { "smaller" }
    )
}

pub(super) fn sample(rows: &[Observation]) -> Vec<Observation> {
    rows.iter().step_by(1 + rows.len() / SAMPLE_ROWS).filter(is_positive).copied().collect()
}

/// A notice, if most pairs' last values are off from their first.
pub(super) fn describe_step(rows: &[Observation], ids: &[Ids; 2], kind: Option<TimeKind>) -> Option<String> {
    let (head, rest) = rows.split_at(rows.len().min(END_ROWS));
    let mut ends: HashMap<(u32, u32), [&Observation; 2]> = HashMap::default();
    for row in head.iter().chain(&rest[rest.len().saturating_sub(END_ROWS)..]).filter(is_positive) {
        let [first, last] = ends.entry((row.user, row.service)).or_insert([row; 2]);
        if row.time < first.time {
            *first = row;
        } else if row.time >= last.time {
            *last = row;
        }
    }
    ends.retain(|_, [first, last]| !std::ptr::eq(*first, *last));
    let mut ratios: Vec<f32> = ends.values().map(|[first, last]| last.value / first.value).collect();
    let ratio = (ratios.len() > 1).then(|| stats::median(&mut ratios)).filter(|&ratio| is_off(ratio))?;
    let (&pair, [first, _]) = ends
        .iter()
        .filter(|(_, [first, last])| is_off(last.value / first.value))
        .min_by_key(|(pair, _)| **pair)?;
    let stepped = rows
        .iter()
        .filter(is_positive)
        .filter(|row| (row.user, row.service) == pair && is_off(row.value / first.value));
    let stepped = stepped.min_by_key(|row| row.time)?;
    Some(format!(
        "the later values are {} than the earlier, as {} to {} goes from {} to {}{}; if the unit changed, give \
         each part in a file whose column names it, as latency_ms does",
        describe_ratio(ratio),
        quoted(ids[0].name(pair.0)),
        quoted(ids[1].name(pair.1)),
        first.value,
        stepped.value,
        kind.map(|kind| format!(" at {}", Moment { kind, at: stepped.time })).unwrap_or_default()
    ))
}

impl ReadReport {
    /// Refuses a source whose values were taken as they stand, and are off as a whole from what is
    /// `expected` of those rows of `data`. `unit` is that of the expected values, if it is known.
    pub fn check_scale(
        &self,
        data: &Dataset,
        unit: Option<&str>,
        expected: impl Fn(&[Observation]) -> Result<Vec<f32>>,
    ) -> Result<()> {
        for source in self.sources.iter().filter(|source| !source.unconverted.is_empty()) {
            let ratios = source
                .unconverted
                .iter()
                .zip(expected(&source.unconverted)?)
                .map(|(row, usual)| row.value / usual);
            let mut ratios: Vec<f32> = ratios.filter(|ratio| ratio.is_normal()).collect();
            let Some(ratio) =
                (!ratios.is_empty()).then(|| stats::median(&mut ratios)).filter(|&ratio| is_off(ratio))
            else {
                continue;
            };
            let cure = match unit {
                Some(unit) => message![
                    "state their unit with ",
                    Parameter::Unit,
                    ", as in ",
                    Parameter::Unit.with("s"),
                    ", or in the column's name; the model's is {unit}"
                ],
                None => message![
                    "the model's ",
                    quoted(&data.names.value),
                    " has no unit, so convert them to its scale, or fit again with ",
                    Parameter::Unit
                ],
            };
            return Err(Error::data(format!(
                "the values of {} are {} than the model's, as if in another unit",
                source.name,
                describe_ratio(ratio)
            ))
            .advise(cure));
        }
        Ok(())
    }
}
