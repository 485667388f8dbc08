//! The model file: safetensors, with one JSON manifest in its metadata.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::Path;

use safetensors::SafeTensors;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::Xxh3;

use crate::{Action, Error, Result, Store, message};

pub const FORMAT_VERSION: u32 = 2;
const METADATA_KEY: &str = "qoscast";
const HEADER_LENGTH_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
struct Envelope {
    format_version: u32,
    checksum: String,
    manifest: Box<RawValue>,
}

#[derive(Deserialize)]
struct Version {
    format_version: u64,
}

fn checksum(manifest: &RawValue, store: &Store) -> String {
    let mut hash = Xxh3::new();
    hash.update(manifest.get().as_bytes());
    for (name, (dtype, range)) in &store.arrays {
        hash.update(format!("{name} {dtype} {}", range.len()).as_bytes());
        hash.update(&store.bytes[range.clone()]);
    }
    format!("{:016x}", hash.digest())
}

pub fn write(manifest: &impl Serialize, store: &Store, out: &mut dyn Write) -> std::io::Result<()> {
    let manifest = serde_json::value::to_raw_value(manifest)?;
    let envelope = serde_json::to_string(&Envelope {
        format_version: FORMAT_VERSION,
        checksum: checksum(&manifest, store),
        manifest,
    })?;
    // Wide numbers first keeps every array aligned, which other safetensors readers rely on.
    let mut arrays: Vec<_> = store.arrays.iter().collect();
    arrays.sort_by_key(|(_, (dtype, _))| std::cmp::Reverse(dtype.bitsize()));
    let mut end = 0;
    let infos = arrays.iter().map(|&(name, (dtype, range))| {
        end += range.len();
        let info = TensorInfo {
            dtype: *dtype,
            shape: vec![range.len() * 8 / dtype.bitsize()],
            data_offsets: (end - range.len(), end),
        };
        (name.clone(), info)
    });
    let entry = HashMap::from([(METADATA_KEY.to_owned(), envelope)]);
    let metadata = Metadata::new(Some(entry), infos.collect()).map_err(std::io::Error::other)?;
    let mut header = serde_json::to_vec(&metadata)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    arrays.iter().try_for_each(|(_, (_, range))| out.write_all(&store.bytes[range.clone()]))
}

/// Identifies a file by all its bytes.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Whether a file that begins with `start` is meant as a model rather than as measurements.
pub fn looks_like_model(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub fn is_model_file(path: &Path) -> bool {
    let mut start = [0; 9];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && looks_like_model(&start)
}

/// Whether `bytes` are a model file of the format that is written now.
pub fn is_current(bytes: &[u8]) -> bool {
    let version = || {
        let (_, metadata) = SafeTensors::read_metadata(bytes).ok()?;
        serde_json::from_str::<Version>(metadata.metadata().as_ref()?.get(METADATA_KEY)?).ok()
    };
    version().is_some_and(|version| version.format_version == u64::from(FORMAT_VERSION))
}

pub fn read<M: DeserializeOwned>(bytes: Vec<u8>) -> Result<(M, Store)> {
    let foreign = || {
        Error::model_file("this is not a qoscast model file").advise(message![Action::Fit, " to make one"])
    };
    if !looks_like_model(&bytes) {
        return Err(foreign());
    }
    let (header_length, metadata) = SafeTensors::read_metadata(&bytes)
        .map_err(|cause| Error::damaged(format!("truncated or altered: {cause}")))?;
    let entries = metadata.metadata().as_ref();
    let text = entries.and_then(|e| e.get(METADATA_KEY)).ok_or_else(foreign)?;
    let Version { format_version } = serde_json::from_str(text).map_err(Error::damaged)?;
    if format_version > FORMAT_VERSION.into() {
        return Err(Error::model_file(format!(
            "the model file has format version {format_version}, newer than the {FORMAT_VERSION} \
             that this qoscast reads; upgrade qoscast"
        )));
    }
    let envelope: Envelope = serde_json::from_str(text).map_err(Error::damaged)?;
    let start = HEADER_LENGTH_BYTES + header_length;
    let arrays = metadata.tensors().into_iter().map(|(name, info)| {
        let (from, to) = info.data_offsets;
        (name, (info.dtype, start + from..start + to))
    });
    let store = Store { format_version: envelope.format_version, arrays: arrays.collect(), bytes };
    if format_version == 0 || checksum(&envelope.manifest, &store) != envelope.checksum {
        return Err(Error::damaged("altered: its checksum does not match"));
    }
    let manifest = serde_json::from_str(envelope.manifest.get()).map_err(Error::damaged)?;
    Ok((manifest, store))
}
