//! Tests that drive the real executable.

mod basics;
mod support;
