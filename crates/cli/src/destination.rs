//! Refuses, before any long work, an output that cannot be written or that would lose data.

use std::path::{Path, PathBuf};

use qoscast::Result;
use qoscast::core::{AtomicFile, overwrite};

/// What a command reads, as paths.
pub fn inputs<'a>(named: impl IntoIterator<Item = &'a Path>) -> Vec<PathBuf> {
    let path = |path: &Path| if path == "-" { "/dev/stdin".into() } else { path.to_owned() };
    named.into_iter().map(path).collect()
}

fn check_writable(output: &Path) -> Result<()> {
    // Opening a pipe just to try it would end its reader's input.
    if output.exists() && !output.is_file() && !output.is_dir() {
        return Ok(());
    }
    AtomicFile::create(output).map(drop)
}

pub fn check_model(output: &Path) -> Result<()> {
    overwrite::check_model(output)?;
    check_writable(output)
}

pub fn check_table<'a>(output: &Path, read: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if output == "-" {
        return Ok(());
    }
    overwrite::check_not_input(output, &inputs(read))?;
    overwrite::check_table(output)?;
    check_writable(output)
}
