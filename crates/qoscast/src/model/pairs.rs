//! Answering a table of pairs, batch by batch.

use qoscast_core::{Query, Result, Run, Side};
use qoscast_io::{PairBatch, PairReader};

use super::{Model, PredictOptions, Predictions};
use crate::Strangers;

impl Model {
    /// The cells of a batch of pairs, whose unknown ids are counted in `strangers`.
    fn cells(&self, batch: &PairBatch, strangers: &mut Strangers) -> Result<Vec<Query>> {
        let pairs = batch.users.iter().zip(batch.services.iter()).enumerate();
        let cells = pairs.map(|(index, (user, service))| {
            let cell = self.cell(user, service, batch.times.get(index).copied().flatten())?;
            strangers.count(Side::User, user, cell.user);
            strangers.count(Side::Service, service, cell.service);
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
        let (mut model, mut strangers) = (self.clone(), Strangers::default());
        let (mut next, mut answered) = (reader.next_batch()?, None);
        let mut hand_over =
            |answered: Option<_>| answered.map_or(Ok(()), |(batch, answers)| deliver(batch, answers));
        while let Some(batch) = next {
            model = model.with_attributes(&batch.attributes[0], &batch.attributes[1]);
            let (answers, following) = rayon::join(
                || model.predict_with(&model.cells(&batch, &mut strangers)?, options, run),
                || hand_over(answered.take()).and_then(|()| reader.next_batch()),
            );
            (next, answered) = (following?, Some((batch, answers?)));
        }
        strangers.report(run);
        hand_over(answered)
    }
}
