//! Gives the code that decides a run's figures a digest, so that no run of other code is used again.

use std::path::{Path, PathBuf};

const CRATES: [&str; 9] =
    ["core", "experiment", "io", "live", "models", "neural", "numeric", "qoscast", "variational"];

fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.into()] };
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.sort();
    paths.iter().flat_map(|path| files(path)).collect()
}

fn main() {
    let sources = CRATES.map(|name| PathBuf::from(format!("../{name}/src")));
    // FNV-1a, since the standard library's hash may change with the compiler.
    let mut digest = 0xcbf2_9ce4_8422_2325_u64;
    for source in sources.iter().filter(|source| source.exists()) {
        println!("cargo::rerun-if-changed={}", source.display());
        for file in files(source).iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs"))
        {
            for byte in std::fs::read(file).expect("the sources can be read") {
                digest = (digest ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            }
        }
    }
    println!("cargo::rustc-env=QOSCAST_CODE={:08x}", digest >> 32);
}
