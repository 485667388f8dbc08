//! The files of a folder, and of its partitions such as `user=ams`.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use qoscast_core::{Error, Result};
use walkdir::{DirEntry, WalkDir};

const EXTENSIONS: [&str; 8] = ["csv", "tsv", "txt", "json", "jsonl", "ndjson", "parquet", "gz"];
/// Hive's name for the partition of missing values.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) struct File {
    pub path: PathBuf,
    /// The columns that the names of its folders stand for, each with its text.
    pub partitions: Vec<(String, String)>,
}

fn partitions(file: &Path) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.ancestors().skip(1).map_while(|folder| folder.file_name()?.to_str()?.split_once('='));
    folders
        .map(|(key, text)| (decoded(key), if text == NULL_PARTITION { "" } else { text }))
        .map(|(key, text)| (key, decoded(text)))
        .collect()
}

impl File {
    pub fn named(path: PathBuf) -> Self {
        Self { partitions: partitions(&path), path }
    }
}

fn walk(folder: &Path, is_data: impl Fn(&str) -> bool) -> Result<Vec<File>> {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_wanted =
            if entry.path().is_dir() { name.contains('=') } else { is_data(&name) && !name.starts_with('_') };
        entry.depth() == 0 || is_wanted && !name.starts_with('.')
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let path = entry.map_err(|cause| Error::io("read", folder)(cause.into()))?.into_path();
        if path.is_file() {
            files.push(File::named(path));
        }
    }
    Ok(files)
}

/// The data files in a folder and in its partitions, by name.
pub(super) fn files_in(folder: &Path) -> Result<Vec<File>> {
    let mut files = walk(folder, |name| EXTENSIONS.contains(&name.rsplit('.').next().unwrap_or_default()))?;
    if files.is_empty() {
        // Published series of matrices are often just numbered.
        files = walk(folder, |name| !name.contains('.') && name.ends_with(|c: char| c.is_ascii_digit()))?;
    }
    if files.is_empty() {
        return Err(Error::data(format!(
            "{} holds no CSV, JSON or Parquet file; name a file",
            folder.display()
        )));
    }
    Ok(files)
}
