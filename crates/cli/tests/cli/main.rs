//! Tests that drive the real executable.

mod basics;
mod experiment;
mod main_job;
mod point_models;
mod serve;
mod support;
