mod conformance;
mod decisions;
mod properties;
mod suites;
mod support;
mod variational;
