//! The data model of qoscast, the traits that its models implement, splits, metrics and the
//! model file.

mod access;
mod atomic;
pub mod auto;
mod dataset;
mod distribution;
mod early_stop;
mod entities;
mod error;
mod features;
mod history;
mod ids;
mod message;
pub mod metrics;
mod model;
pub mod model_file;
pub mod names;
mod observation;
pub mod overwrite;
mod parameter;
mod printable;
mod run;
pub mod settings;
mod side;
pub mod split;
pub mod stats;
mod store;
mod time;
mod time_range;

pub use access::open_private;
pub use atomic::{AtomicFile, TemporaryFolder, discard_unfinished_files};
pub use dataset::{Cell, ColumnNames, Dataset, Row};
pub use distribution::Distribution;
pub use early_stop::{EarlyStop, Verdict};
pub use entities::{Column, Entities};
pub use error::{Error, ErrorKind, Named, Result};
pub use features::{Features, KeyTable, Role};
pub use history::{History, Sample};
pub use ids::Ids;
pub use message::{Action, Message, Term, Wording};
pub use model::{Estimator, Forecaster, Input, IsOrdinary, Predictor, Shape, Training, World};
pub use names::Better;
pub use observation::{LogPosition, Observation, Query, describe_duplicates, remove_duplicates};
pub use parameter::{Argument, Parameter};
pub use printable::{printable, printable_lines};
pub use run::{Meter, Observer, Rng, Run, Task};
pub use settings::Settings;
pub use side::Side;
pub use store::{Element, Reader, Store, Writer};
pub use time::{Moment, TimeKind, Timeline};
pub use time_range::TimeRuns;

/// The name that 0.1.0 documents for [`Estimator`].
#[doc(hidden)]
pub use Estimator as Config;
