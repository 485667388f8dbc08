//! Times a fit and a prediction with everything already in memory, for `benchmarks/python_overhead.py`.
//!
//! Usage: `library_times TRAIN USERS SERVICES PAIRS`

use std::time::Instant;

use qoscast::io::{PairReader, ReadOptions, read_dataset};
use qoscast::registry::DEFAULT_MODEL;
use qoscast::{Error, Model, ModelSpec, Predictions, Preset, Result, Run};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [train, users, services, pairs] = &arguments[..] else {
        return Err(Error::usage("give TRAIN USERS SERVICES PAIRS"));
    };
    let run = Run::new(0);
    let options =
        ReadOptions { users: Some(users.into()), services: Some(services.into()), ..ReadOptions::default() };
    let (data, _) = read_dataset(std::slice::from_ref(train), &options, &run)?;
    let mut reader = PairReader::open(pairs, &ReadOptions::default(), &run)?;
    let batches = std::iter::from_fn(|| reader.next_batch().transpose()).collect::<Result<Vec<_>>>()?;

    let start = Instant::now();
    let model = Model::fit(&data, &ModelSpec::new(DEFAULT_MODEL, Preset::Default, &[])?, &run)?;
    let fit = start.elapsed().as_secs_f64();

    let mut predict = Vec::new();
    for _ in 0..3 {
        let (start, mut cells) = (Instant::now(), Vec::new());
        for (user, service) in batches.iter().flat_map(|batch| batch.users.iter().zip(batch.services.iter()))
        {
            cells.push(model.cell(user, service, None)?);
        }
        std::hint::black_box(model.predict(&cells, &Predictions::DEFAULT_LEVELS, &run)?);
        predict.push(start.elapsed().as_secs_f64());
    }
    println!("{}", serde_json::json!({ "fit": fit, "predict": predict }));
    Ok(())
}
