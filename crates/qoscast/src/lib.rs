//! Predicts the latency or throughput that a user will get from a service, from few measurements.
//!
//! ```
//! use qoscast::{Model, ModelSpec, Preset, Run, Simulation};
//!
//! let run = Run::new(1);
//! let data = Simulation { users: 20, services: 30, rows: 300, ..Simulation::default() }.dataset(&run)?;
//! let model = Model::fit(&data, &ModelSpec::new("variational", Preset::Fast, &[])?, &run)?;
//!
//! let cell = model.cell("u3", "s7", None)?;
//! let answer = model.predict(&[cell], &[0.1, 0.9], &run)?;
//! assert!(answer.quantiles[0][0] <= answer.prediction[0] && answer.prediction[0] <= answer.quantiles[1][0]);
//! # Ok::<(), qoscast::Error>(())
//! ```

mod criterion;
pub mod evaluate;
pub mod incidents;
mod model;
mod monitor;
pub mod place;
pub mod plan;
mod point;
pub mod recommend;
pub mod registry;
pub mod request;
pub mod route;
mod simulate;
pub mod slo;
mod sources;
pub mod table;
mod unknown_ids;

pub use model::{
    Answer, Basis, Description, MetricDescription, Model, PredictOptions, Predictions, UpdateReport,
    check_levels,
};
pub use qoscast_core::settings::Preset;
pub use qoscast_core::{
    Better, Cell, Dataset, Entities, Error, Moment, Observation, Query, Result, Row, Run, Side,
};
pub use registry::ModelSpec;
pub use simulate::{Network, SimulatedIncident, Simulation};
pub use sources::read_data;
use unknown_ids::UnknownIds;
pub use {qoscast_core as core, qoscast_io as io, qoscast_models as models};
