//! Text for people, and JSON, on stdout or in a file.

use std::io::Write;
use std::path::Path;

use qoscast::core::{AtomicFile, printable, printable_lines};
use qoscast::{Error, Result};
use serde::Serialize;

pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let written = out.write_all(printable_lines(text).as_bytes()).and_then(|()| out.flush());
    written.map_err(|source| Error::Io { context: "cannot write to standard output".into(), source })
}

/// Standard output, or a file that appears whole or not at all.
pub struct TextOutput<'a>(Option<(AtomicFile, &'a Path)>);

impl<'a> TextOutput<'a> {
    pub fn create(path: Option<&'a Path>) -> Result<Self> {
        path.map(|path| Ok((AtomicFile::create(path)?, path))).transpose().map(Self)
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        let Some((file, path)) = &mut self.0 else { return print(text) };
        file.write_all(printable_lines(text).as_bytes()).map_err(Error::io("write", path))
    }

    pub fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), |(file, _)| file.commit())
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("results are plain data")
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(to_json(value) + "\n"))
}

/// A number with four significant digits.
pub fn number(value: impl Into<f64>) -> String {
    let value: f64 = value.into();
    match value.abs() {
        0.0 => "0".into(),
        1e-4..1e9 => format!("{value:.*}", (3 - value.abs().log10().floor() as i32).max(0) as usize),
        _ => format!("{value:.3e}"),
    }
}

pub fn percent(share: impl Into<f64>) -> String {
    format!("{:.1}%", 100.0 * share.into())
}

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, text) in widths.iter_mut().zip(row) {
            *width = printable(text).chars().count().max(*width).min(200);
        }
    }
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(text, &width)| format!("{:width$}  ", printable(text)));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
