//! Tests that drive the real executable.

mod agent;
mod basics;
mod decisions;
mod experiment;
mod fetch;
mod format_1;
mod input;
mod live;
mod loopback;
mod main_job;
mod metrics;
mod overwriting;
mod point_models;
mod prometheus;
mod serve;
mod support;
