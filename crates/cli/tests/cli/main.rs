//! Tests that drive the real executable.

mod basics;
mod experiment;
mod support;
