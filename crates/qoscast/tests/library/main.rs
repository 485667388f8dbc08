mod conformance;
mod decisions;
mod properties;
mod support;
mod variational;
