//! `qoscast._native`. The package in `python/qoscast` gives it its public face.

mod call;
mod errors;
mod experiment;
mod model;
mod outside;
mod predict;
mod tables;

use pyo3::prelude::*;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `qoscast` command and gives its exit code.
#[pyfunction]
fn main(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| qoscast_cli::main(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::call::Call;
    #[pymodule_export]
    use super::experiment::{Data, Experiment};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::model::{Model, evaluate, models};
    #[pymodule_export]
    use super::tables::Input;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
