//! Answering a table of pairs, batch by batch.

use qoscast_core::{Query, Result, Run, Side};
use qoscast_io::{PairBatch, PairReader};

use super::{Model, PredictOptions, Predictions};
use crate::UnknownIds;

impl Model {
    /// The cells of a batch of pairs, whose unknown ids are counted in `unknown_ids`.
    fn cells(&self, batch: &PairBatch, unknown_ids: &mut UnknownIds) -> Result<Vec<Query>> {
        let pairs = batch.users.iter().zip(batch.services.iter()).enumerate();
        let cells = pairs.map(|(index, (user, service))| {
            let cell = self.cell(user, service, batch.times.get(index).copied().flatten())?;
            unknown_ids.count(Side::User, user, cell.user);
            unknown_ids.count(Side::Service, service, cell.service);
            Ok(cell)
        });
        cells.collect()
    }

    /// Hands each batch of `reader` to `deliver` with its answers, in order. Attributes beside the
    /// pairs count from their batch on.
    pub fn predict_pairs(
        &self,
        reader: &mut PairReader,
        options: &PredictOptions,
        run: &Run,
        mut deliver: impl FnMut(PairBatch, Predictions) -> Result<()> + Send,
    ) -> Result<()> {
        let (mut model, mut unknown_ids) = (self.clone(), UnknownIds::default());
        let (mut next, mut answered) = (reader.next_batch()?, None);
        let mut hand_over =
            |answered: Option<_>| answered.map_or(Ok(()), |(batch, answers)| deliver(batch, answers));
        while let Some(batch) = next {
            model = model.with_attributes(&batch.attributes[0], &batch.attributes[1]);
            let (answers, following) = rayon::join(
                || model.predict_with(&model.cells(&batch, &mut unknown_ids)?, options, run),
                || hand_over(answered.take()).and_then(|()| reader.next_batch()),
            );
            (next, answered) = (following?, Some((batch, answers?)));
        }
        unknown_ids.report(run);
        hand_over(answered)
    }
}
