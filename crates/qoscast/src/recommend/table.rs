//! Rankings as columns.

use qoscast_core::Result;

use super::{Recommendation, Request};
use crate::Model;
use crate::table::ResultTable;

impl Model {
    /// The columns are the same whatever the `rankings`, even for none.
    pub fn ranking_table(&self, request: &Request, rankings: &[Recommendation]) -> Result<ResultTable> {
        let model = self.metric_or_default(request.metric.as_deref())?;
        let criterion = model.criterion_of(&request.slo, request.quantile)?;
        let all = || rankings.iter();
        let numbers =
            |of: fn(&Recommendation) -> Option<f32>| all().map(|one| of(one).unwrap_or(f32::NAN)).collect();
        let mut table = ResultTable::default();
        let who = if request.group_by.is_some() { "group" } else { "user" };
        table.text(who, all().filter_map(|one| one.user.as_ref().or(one.group.as_ref())).collect());
        table.whole("rank", all().map(|one| one.rank as i64).collect());
        table.text("service", all().map(|one| &one.service).collect());
        table.number("prediction", numbers(|one| Some(one.prediction)));
        table.number("q0.1", numbers(|one| Some(one.low)));
        table.number("q0.9", numbers(|one| Some(one.high)));
        table.number("score", numbers(|one| one.score));
        for (index, metric) in model.slo_metrics(&criterion).into_iter().enumerate() {
            table.number(
                &format!("{metric}_prediction"),
                all().map(|one| one.slos[index].prediction).collect(),
            );
            table.number(&format!("{metric}_chance"), all().map(|one| one.slos[index].chance).collect());
        }
        if model.has_failures() {
            table.number("failure_rate", numbers(|one| one.failure_rate));
        }
        table.text("basis", all().map(|one| one.basis.as_str()).collect());
        if model.time_kind().is_some() {
            table.text("note", all().map(|one| one.note.as_deref().unwrap_or("")).collect());
            let times = all().map(|one| one.last_measured.clone().flatten().unwrap_or_default());
            table.text("last_measured", times.collect());
        }
        Ok(table)
    }
}
