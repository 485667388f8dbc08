//! Which existing files an output may replace. Each check also passes a new file, an empty one, a
//! device and a pipe, where nothing can be lost.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::model_file::looks_like_model;
use crate::{Error, Result};

/// How far into a model file the name of its manifest lies at most.
const START_BYTES: u64 = 64;

/// The first bytes of the file that writing to `output` would replace.
fn replaced(output: &Path) -> Result<Option<Vec<u8>>> {
    let mut start = Vec::new();
    if output.is_file() {
        let read = File::open(output).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
        read.map_err(Error::io("check what would be replaced in", output))?;
    }
    Ok((!start.is_empty()).then_some(start))
}

fn refuse(output: &Path, reason: &str) -> Result<()> {
    Err(Error::usage(format!("{} {reason}", output.display())))
}

/// A model replaces only a model.
pub fn check_model(output: &Path) -> Result<()> {
    // Other programs' weights are safetensors too.
    let ours =
        |start: &[u8]| looks_like_model(start) && String::from_utf8_lossy(start).contains("\"qoscast\"");
    match replaced(output)? {
        Some(start) if !ours(&start) => {
            refuse(output, "is not a qoscast model, and a model replaces nothing else; write to another file")
        }
        _ => Ok(()),
    }
}

/// A table replaces neither a model nor a store.
pub fn check_table(output: &Path) -> Result<()> {
    match replaced(output)? {
        Some(start) if looks_like_model(&start) || start.starts_with(b"SQLite format 3\0") => {
            refuse(output, "is a model or a store, which a table does not replace; write to another file")
        }
        _ => Ok(()),
    }
}

/// Nothing replaces one of `inputs`, or a file in a folder that is one.
pub fn check_not_input(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Some(target) = output.canonicalize().ok().filter(|target| target.is_file()) else { return Ok(()) };
    match inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| target.starts_with(input))) {
        true => refuse(output, "is also an input; write to another file"),
        false => Ok(()),
    }
}

/// `output` replaces nothing; `advice` says what to do otherwise.
pub fn check_new(output: &Path, advice: &str) -> Result<()> {
    replaced(output)?.map_or(Ok(()), |_| refuse(output, &format!("exists already; {advice}")))
}
