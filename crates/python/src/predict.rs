//! A table of pairs, answered with the columns of `qoscast predict`.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int8Array, RecordBatch, StringArray};
use qoscast::io::{PairBatch, Texts};
use qoscast::table::Values;
use qoscast::{Basis, Error, Model, PredictOptions, Predictions, Result, Run};

use crate::tables::{Input, array, batch};

const BASES: [Basis; 4] = [Basis::Measured, Basis::Inferred, Basis::Attributes, Basis::Prior];

fn answer_columns(answers: Predictions, levels: &[f32]) -> Vec<(String, ArrayRef)> {
    let last_measured = answers.last_measured_texts();
    let numbers = |name: &str, values| (name.to_owned(), array(Values::Number(values)));
    let mut columns = vec![numbers("prediction", answers.prediction), numbers("mean", answers.mean)];
    let quantiles = levels.iter().zip(answers.quantiles);
    columns.extend(quantiles.map(|(&level, values)| numbers(&Predictions::quantile_name(level), values)));
    columns.extend(answers.slo_chance.map(|chances| numbers("slo_chance", chances)));
    let codes = Int8Array::from_iter_values(answers.basis.into_iter().map(|basis| basis as i8));
    let names = Arc::new(StringArray::from_iter_values(BASES.map(Basis::as_str)));
    columns.push(("basis".into(), Arc::new(DictionaryArray::new(codes, names))));
    columns.extend(answers.failure_rate.map(|rates| numbers("failure_rate", rates)));
    columns.extend(last_measured.map(|times| ("last_measured".into(), array(Values::Text(times)))));
    columns
}

/// The names of the columns that say which pair a row is, and the answers. Those of a file begin
/// with these columns; for a table the caller has them already, in their own types.
pub fn table(
    model: &Model,
    pairs: &Input,
    options: &PredictOptions,
    run: &Run,
) -> Result<(Vec<String>, Vec<RecordBatch>)> {
    let model = pairs.add_attributes_to(model, run)?;
    let mut reader =
        pairs.pairs(&model, run)?.ok_or_else(|| Error::usage("give a table or a file of pairs"))?;
    let names = reader.columns().to_vec();
    let result = |texts: Vec<Texts>, answers| {
        let own = names.iter().zip(texts).filter(|_| pairs.table().is_none());
        batch(
            own.map(|(name, texts)| (name.clone(), array(Values::Text(texts))))
                .chain(answer_columns(answers, &options.quantiles)),
        )
    };
    let rows = pairs.table().map(|table| table.batches.iter().map(|batch| batch.num_rows() as u64).sum());
    let task = run.task("predicting", rows.unwrap_or(0));
    let mut batches = Vec::new();
    model.predict_pairs(
        &mut reader,
        options,
        run,
        |PairBatch { users, services, time_texts, .. }, answers| {
            task.advance(users.len() as u64)?;
            batches.push(result([users, services].into_iter().chain(time_texts).collect(), answers));
            Ok(())
        },
    )?;
    if batches.is_empty() {
        batches.push(result(vec![Texts::default(); names.len()], model.predict_with(&[], options, run)?));
    }
    Ok((names, batches))
}
