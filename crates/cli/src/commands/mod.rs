mod evaluate;
mod experiment;
mod export;
mod fetch;
mod fit;
mod inspect;
mod inspect_model;
mod models;
mod plan;
mod predict;
mod recommend;
mod serve;
mod simulate;
mod update;

use std::path::Path;

use clap::Subcommand;
use qoscast::{Error, Result, Run};

#[derive(Subcommand)]
pub enum Command {
    Fit(fit::Fit),
    Predict(predict::Predict),
    Recommend(recommend::Recommend),
    Evaluate(evaluate::Evaluate),
    Update(update::Update),
    Plan(plan::Plan),
    Inspect(inspect::Inspect),
    Experiment(experiment::Experiment),
    Serve(serve::Serve),
    Export(export::Export),
    Simulate(simulate::Simulate),
    Fetch(fetch::Fetch),
    Models(models::Models),
}

impl Command {
    pub fn run(self, run: &Run) -> Result<()> {
        match self {
            Self::Fit(command) => command.run(run),
            Self::Predict(command) => command.run(run),
            Self::Recommend(command) => command.run(run),
            Self::Evaluate(command) => command.run(run),
            Self::Update(command) => command.run(run),
            Self::Plan(command) => command.run(run),
            Self::Inspect(command) => command.run(run),
            Self::Experiment(command) => command.run(run),
            Self::Serve(command) => command.run(run),
            Self::Export(command) => command.run(run),
            Self::Simulate(command) => command.run(run),
            Self::Fetch(command) => command.run(run),
            Self::Models(command) => command.run(),
        }
    }

    /// Whether the command winds down by itself on Ctrl-C and SIGTERM.
    pub fn handles_signals(&self) -> bool {
        matches!(self, Self::Serve(_))
    }
}

/// Refuses, before any long work, an output that cannot be written or that would replace an input.
fn check_output<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if let Ok(target) = output.canonicalize() {
        if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == target)) {
            return Err(Error::Usage(format!(
                "{} is also an input; write to another file",
                output.display()
            )));
        }
        // Opening a pipe just to try it would end its reader's input.
        if !target.is_file() && !target.is_dir() {
            return Ok(());
        }
    }
    qoscast::core::AtomicFile::create(output).map(drop)
}
