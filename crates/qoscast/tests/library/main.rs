mod conformance;
mod decisions;
mod fleet;
mod forecasts;
mod incidents;
mod properties;
mod support;
mod variational;
