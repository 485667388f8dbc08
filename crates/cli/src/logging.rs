//! The log of a command that keeps running.

use clap::ValueEnum;
use qoscast::Moment;
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Warn,
    Info,
    Debug,
}

#[derive(clap::Args)]
pub struct LogOptions {
    /// Plain lines, or one JSON object a line with the time and the level
    #[arg(long, env = "QOSCAST_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// How much to log; debug has each request
    #[arg(long, env = "QOSCAST_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

impl LogOptions {
    pub fn start(&self) {
        let level = match self.log_level {
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        let log =
            tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).with_target(false);
        // It would report a closed stderr on stderr, and so panic.
        let log = log.log_internal_errors(false);
        // A program that calls the command twice keeps its first log.
        let _ = match self.log_format {
            Format::Text => log.without_time().with_level(false).try_init(),
            Format::Json => log.event_format(JsonLines).try_init(),
        };
    }
}

struct JsonLines;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for JsonLines
{
    fn format_event(&self, _: &FmtContext<S, N>, mut writer: Writer, event: &Event) -> std::fmt::Result {
        let mut entry = Entry(
            json!({"timestamp": Moment::now().to_string(), "level": event.metadata().level().as_str()}),
        );
        event.record(&mut entry);
        writeln!(writer, "{}", entry.0)
    }
}

struct Entry(Value);

impl Visit for Entry {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.name()] = value.into();
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0[field.name()] = value.into();
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0[field.name()] = value.into();
    }
}
