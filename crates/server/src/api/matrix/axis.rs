//! The rows or the columns of a view of the matrix.
//!
//! The order goes by group and id alone, never by what was measured, so that two ids name the same
//! stretch after new measurements, a refit or a restart.

use std::ops::Range;

use qoscast::core::Column;
use qoscast::{Model, Side};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::input::column;
use crate::problem::ApiResult;

/// So many ids, or groups, get a bin each. More of them share fewer bins.
const MOST_BINS: usize = 96;
const SHARED_BINS: usize = 64;
const MOST_SINGLED_OUT: usize = 8;

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AxisRequest {
    /// Give one bin to those that share this attribute.
    group_by: Option<String>,
    /// The first id to show, and the last. An end is open where its id is absent or unknown.
    first: Option<String>,
    last: Option<String>,
    /// An id whose bin is wanted.
    find: Option<String>,
}

/// Neighbours on an axis.
#[derive(Serialize, ToSchema)]
struct Span {
    first: String,
    last: String,
    count: usize,
}

#[derive(Serialize, ToSchema)]
struct Bin {
    #[serde(flatten)]
    span: Span,
    /// The attribute of the first member, and how many values of it the bin has.
    group: Option<String>,
    groups: usize,
    /// Whether it is one id that a lasting incident is put down to.
    at_fault: bool,
    /// Whether it repeats an id at fault, which a later and larger bin would hide.
    singled_out: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Axis {
    total: usize,
    shown: usize,
    /// Whether the bins are groups.
    grouped: bool,
    bins: Vec<Bin>,
    /// The index of the bin that holds `find`.
    found: Option<usize>,
    /// What to show for three times as many; null for all.
    wider: Option<Span>,
}

/// Sorts `u9` before `u10`.
fn natural(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { b'0' } else { run[0].to_ascii_lowercase() }, run.len(), run))
}

/// Each entity after its group, in order. As in a ranking by group, letter case does not part groups.
fn ordered(model: &Model, side: Side, column: Option<&Column>) -> Vec<(Option<String>, u32)> {
    let ids = &model.entities(side).ids;
    let grouped = |entity| (column.and_then(|column| column.get(entity)).map(str::to_lowercase), entity);
    let mut order = Vec::from_iter((0..ids.len() as u32).map(grouped));
    order.par_sort_unstable_by(|(group_a, a), (group_b, b)| {
        let by_group = match (group_a, group_b) {
            (Some(a), Some(b)) => natural(a).cmp(natural(b)),
            _ => group_a.is_none().cmp(&group_b.is_none()),
        };
        by_group.then_with(|| natural(ids.name(*a)).cmp(natural(ids.name(*b))))
    });
    order
}

/// `0..count` in nearly equal parts, one for each bin.
fn parts(count: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = if count <= MOST_BINS { count } else { SHARED_BINS };
    (0..parts).map(move |part| part * count / parts..(part + 1) * count / parts)
}

impl AxisRequest {
    /// The axis, and the members of each of its bins.
    pub fn resolve(&self, model: &Model, side: Side, at_fault: &[u32]) -> ApiResult<(Axis, Vec<Vec<u32>>)> {
        let field = format!("{}s.group_by", side.noun());
        let column = self.group_by.as_ref().map(|name| column(model, side, name, &field)).transpose()?;
        let order = ordered(model, side, column);
        let position = |entity: u32| order.iter().position(|member| member.1 == entity);
        let position_of = |id: &Option<String>| position(model.find(side, id.as_ref()?));
        let total = order.len();
        let shown = match (position_of(&self.first), position_of(&self.last)) {
            (Some(first), Some(last)) => first.min(last)..first.max(last) + 1,
            (first, last) => first.unwrap_or(0)..last.map_or(total, |last| last + 1),
        };

        let groups_in = |range: &Range<usize>| order[range.clone()].chunk_by(|a, b| a.0 == b.0);
        let mut borders = vec![shown.start];
        groups_in(&shown).for_each(|group| borders.push(borders[borders.len() - 1] + group.len()));
        let zoomed_to_few = (self.first.is_some() || self.last.is_some()) && shown.len() <= MOST_BINS;
        let grouped = borders.len() > 2 && !zoomed_to_few;
        let ranges: Vec<Range<usize>> = match grouped {
            true => parts(borders.len() - 1).map(|p| borders[p.start]..borders[p.end]).collect(),
            false => parts(shown.len()).map(|p| shown.start + p.start..shown.start + p.end).collect(),
        };
        let is_hidden =
            |at: &usize| ranges.iter().any(|range| range.contains(at) && (grouped || range.len() > 1));
        let mut all: Vec<Range<usize>> = Vec::new();
        for at in at_fault.iter().filter_map(|&entity| position(entity)).filter(is_hidden) {
            if all.len() < MOST_SINGLED_OUT && !all.contains(&(at..at + 1)) {
                all.push(at..at + 1);
            }
        }
        let singled_out = all.len();
        all.extend(ranges);

        let id = |at: usize| model.entities(side).ids.name(order[at].1).to_owned();
        let span = |range: &Range<usize>| Span {
            first: id(range.start),
            last: id(range.end - 1),
            count: range.len(),
        };
        let bin = |(index, range): (usize, &Range<usize>)| Bin {
            span: span(range),
            group: column.and_then(|column| column.get(order[range.start].1)).map(Into::into),
            groups: groups_in(range).count(),
            at_fault: range.len() == 1 && at_fault.contains(&order[range.start].1),
            singled_out: index < singled_out,
        };
        let wider = (3 * shown.len() < total).then(|| {
            let start = shown.start.saturating_sub(shown.len()).min(total - 3 * shown.len());
            span(&(start..start + 3 * shown.len()))
        });
        let axis = Axis {
            total,
            shown: shown.len(),
            grouped,
            bins: all.iter().enumerate().map(bin).collect(),
            found: position_of(&self.find).and_then(|at| all.iter().position(|range| range.contains(&at))),
            wider,
        };
        Ok((
            axis,
            all.into_iter().map(|range| order[range].iter().map(|member| member.1).collect()).collect(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::natural;

    #[test]
    fn numbers_in_ids_sort_by_value() {
        let mut ids = ["u10", "B", "u9", "a", "u", "u9x", "7"];
        ids.sort_by(|a, b| natural(a).cmp(natural(b)));
        assert_eq!(ids, ["7", "a", "B", "u", "u9", "u9x", "u10"]);
    }
}
