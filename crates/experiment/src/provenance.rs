//! What a run's figures depend on, beside its data and settings.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use qoscast_core::{Error, Result};
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

/// The release, and a digest of the code.
pub(super) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("QOSCAST_CODE"));

/// This machine, in words.
pub(super) static HARDWARE: LazyLock<String> = LazyLock::new(|| {
    let field = |file: &str, name: &str| {
        let text = std::fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let kibibytes =
        field("/proc/meminfo", "MemTotal").and_then(|text| text.split(' ').next()?.parse::<f64>().ok());
    let parts = [
        field("/proc/cpuinfo", "model name"),
        std::thread::available_parallelism().ok().map(|count| format!("{count} cores")),
        kibibytes.map(|size| format!("{:.0} GiB", size / f64::from(1 << 20))),
        Some(format!("{} on {}", std::env::consts::OS, std::env::consts::ARCH)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
});

pub(super) fn file_digest(path: &Path) -> Result<String> {
    let mut file = std::fs::File::open(path).map_err(Error::io("read", path))?;
    let (mut hash, mut buffer) = (Xxh3::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).map_err(Error::io("read", path))? {
            0 => return Ok(format!("{:016x}", hash.digest())),
            count => hash.update(&buffer[..count]),
        }
    }
}

/// The digests of the files that settings name. Each file is read once.
#[derive(Default)]
pub(super) struct NamedFiles(BTreeMap<String, String>);

impl NamedFiles {
    pub fn of(&mut self, settings: &Value) -> Result<BTreeMap<String, String>> {
        let inner: Vec<&Value> = match settings {
            Value::String(name) if Path::new(name).is_file() => {
                if !self.0.contains_key(name) {
                    self.0.insert(name.clone(), file_digest(name.as_ref())?);
                }
                return Ok([(name.clone(), self.0[name].clone())].into());
            }
            Value::Object(table) => table.values().collect(),
            Value::Array(list) => list.iter().collect(),
            _ => Vec::new(),
        };
        let found = inner.into_iter().map(|value| self.of(value)).collect::<Result<Vec<_>>>()?;
        Ok(found.into_iter().flatten().collect())
    }
}

pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("jobs are plain data");
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&json))
}
