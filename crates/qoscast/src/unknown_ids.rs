use qoscast_core::{Query, Run, Side};

/// Counts the ids of a question that the model does not know, to warn when they are most of them.
#[derive(Debug, Default)]
pub(crate) struct UnknownIds {
    asked: [u64; 2],
    unknown: [u64; 2],
    example: [Option<String>; 2],
}

impl UnknownIds {
    /// `number` is what [`crate::Model::find`] gave for `id`.
    pub(crate) fn count(&mut self, side: Side, id: &str, number: u32) {
        self.asked[side as usize] += 1;
        if number == Query::UNKNOWN {
            self.unknown[side as usize] += 1;
            self.example[side as usize].get_or_insert_with(|| id.to_owned());
        }
    }

    pub(crate) fn report(&self, run: &Run) {
        for side in Side::BOTH {
            let (asked, unknown) = (self.asked[side as usize], self.unknown[side as usize]);
            if let Some(example) = self.example[side as usize].as_ref().filter(|_| 2 * unknown > asked) {
                run.notice(format!(
                    "{unknown} of the {asked} {} ids asked for are unknown to the model, such as {example:?}; \
                     check that this is the right file and column",
                    side.noun()
                ));
            }
        }
    }
}
