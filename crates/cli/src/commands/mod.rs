mod completions;
mod evaluate;
mod experiment;
mod export;
mod fetch;
mod fit;
mod incidents;
mod inspect;
mod inspect_model;
mod models;
mod place;
mod plan;
mod predict;
mod probe;
mod recommend;
mod route;
mod serve;
mod simulate;
mod update;

use clap::Subcommand;
use qoscast::{Result, Run};

#[derive(Subcommand)]
pub enum Command {
    Fit(fit::Fit),
    Predict(predict::Predict),
    Recommend(recommend::Recommend),
    Place(place::Place),
    Route(route::Route),
    Incidents(incidents::Incidents),
    Evaluate(evaluate::Evaluate),
    Update(update::Update),
    Plan(plan::Plan),
    Inspect(inspect::Inspect),
    Experiment(experiment::Experiment),
    Serve(serve::Serve),
    Probe(probe::Probe),
    Export(export::Export),
    Simulate(simulate::Simulate),
    Fetch(fetch::Fetch),
    Models(models::Models),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, run: &Run) -> Result<()> {
        match self {
            Self::Fit(command) => command.run(run),
            Self::Predict(command) => command.run(run),
            Self::Recommend(command) => command.run(run),
            Self::Place(command) => command.run(run),
            Self::Route(command) => command.run(run),
            Self::Incidents(command) => command.run(run),
            Self::Evaluate(command) => command.run(run),
            Self::Update(command) => command.run(run),
            Self::Plan(command) => command.run(run),
            Self::Inspect(command) => command.run(run),
            Self::Experiment(command) => command.run(run),
            Self::Serve(command) => command.run(run),
            Self::Probe(command) => command.run(),
            Self::Export(command) => command.run(run),
            Self::Simulate(command) => command.run(run),
            Self::Fetch(command) => command.run(run),
            Self::Models(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }

    /// Whether the command winds down by itself on Ctrl-C and SIGTERM.
    pub fn handles_signals(&self) -> bool {
        matches!(self, Self::Serve(_) | Self::Probe(_))
    }
}
