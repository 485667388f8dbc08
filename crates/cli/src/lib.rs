//! The `qoscast` command, as a library so that the Python package can ship it too.

mod commands;
mod data_options;
mod destination;
mod logging;
mod model_options;
mod output;
mod signals;
mod terminal;
mod wording;

use std::ffi::OsString;
use std::sync::Arc;

use clap::Parser;
use qoscast::core::ErrorKind;
use qoscast::{Error, Result, Run};

use commands::Command;
use terminal::Terminal;

const USAGE_ERROR: u8 = 2;

/// Predict latency and throughput from few measurements, with calibrated intervals.
#[derive(Parser)]
#[command(
    name = "qoscast",
    version,
    max_term_width = 100,
    after_help = "Example:
  qoscast fit probes.csv -o model.qos
  qoscast recommend model.qos --user u1"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The seed of everything random
    #[arg(long, global = true, default_value_t = 0, help_heading = "General")]
    seed: u64,
    /// How many threads to use; results do not depend on it [default: all cores]
    #[arg(long, global = true, help_heading = "General", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

/// Runs the command line, which begins with the program's name, and gives the exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Vec::from_iter(arguments);
    let terminal = Arc::new(Terminal::default());
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        // The message may repeat an argument, such as a file's name, which clap does not escape.
        Err(message)
            if message.use_stderr()
                && arguments.iter().any(|a| a.to_string_lossy().contains(char::is_control)) =>
        {
            message.to_string().lines().for_each(|line| terminal.line(line));
            return USAGE_ERROR;
        }
        Err(message) => {
            let _ = message.print();
            return if message.use_stderr() { USAGE_ERROR } else { 0 };
        }
    };
    let mut run = Run::new(cli.seed);
    run.observer = Some(terminal.clone());
    let outcome = prepare(&cli).and_then(|()| cli.command.run(&run));
    // A server that was told to stop may still be writing a snapshot.
    drop(qoscast::core::discard_unfinished_files());
    match outcome {
        Ok(()) => 0,
        Err(error) if error.is_broken_pipe() => 0,
        Err(error) => {
            terminal.line(&format!("error: {}", error.worded(wording::as_flags)));
            if error.kind() == ErrorKind::Usage { USAGE_ERROR } else { 1 }
        }
    }
}

fn prepare(cli: &Cli) -> Result<()> {
    let failed = |context: &str, cause| Error::Io { context: context.into(), source: cause };
    if let Some(threads) = cli.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global();
        pool.map_err(|cause| failed("cannot start the threads", std::io::Error::other(cause)))?;
    }
    if !cli.command.handles_signals() {
        signals::exit_on_signals().map_err(|cause| failed("cannot watch for signals", cause))?;
    }
    Ok(())
}
