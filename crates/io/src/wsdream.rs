//! WS-DREAM's own files and folders.

use std::path::{Path, PathBuf};

use qoscast_core::{Better, Entities, Error, Named, Parameter, Result, Run, Side, message};

use crate::attributes::{self, Numbering};
use crate::cell::quoted;
use crate::roles::starts_with_data;
use crate::table::{Describe, FormatHints, TableReader};
use crate::{Layout, ReadOptions, Zero};

/// The files of response times and of throughputs in data set 1, and in data set 2.
pub(crate) const MATRICES: [&str; 2] = ["rtMatrix.txt", "tpMatrix.txt"];
pub(crate) const SERIES: [&str; 2] = ["rtdata.txt", "tpdata.txt"];
pub(crate) const LISTS: [&str; 2] = ["userlist.txt", "wslist.txt"];
const QUANTITIES: [Describe; 2] =
    [|_| Some(("response_time".into(), "s")), |_| Some(("throughput".into(), "kbps"))];

/// What a file's name says of it, unless it has been given a header.
pub(crate) fn known(path: &Path, table: &TableReader) -> Option<FormatHints> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let find = |(files, layout): ([&str; 2], Layout)| {
        let quantity = QUANTITIES[files.iter().position(|file| file.eq_ignore_ascii_case(name))?];
        Some(FormatHints {
            describe: Some(quantity),
            zero: Some(Zero::Missing),
            layout: Some(layout),
            ..FormatHints::NOTHING
        })
    };
    let found = [(MATRICES, Layout::Matrix), (SERIES, Layout::Long)].into_iter().find_map(find);
    found.filter(|_| starts_with_data(table))
}

fn file_in(folder: &Path, name: &str) -> Option<PathBuf> {
    [folder.join(name), folder.join(format!("{name}.gz"))].into_iter().find(|path| path.is_file())
}

/// The file to read, if this is a WS-DREAM folder: its response times unless throughput is asked for.
pub(crate) fn measurements_in(folder: &Path, options: &ReadOptions, run: &Run) -> Result<Option<PathBuf>> {
    let [times, rates] = [0, 1]
        .map(|quantity| file_in(folder, MATRICES[quantity]).or_else(|| file_in(folder, SERIES[quantity])));
    let earlier = options.like.as_ref().and_then(|like| Better::from_name(&like.names.value));
    let Some(name) = options.value_column.as_ref().filter(|_| times.is_some() || rates.is_some()) else {
        if times.is_some() && rates.is_some() && earlier.is_none() {
            run.notice(message!["reading the response times"].advise(message![
                "pass ",
                Parameter::ValueColumn.with("throughput"),
                " for the throughputs"
            ]));
        }
        return Ok(if earlier == Some(Better::Higher) { rates } else { times.or(rates) });
    };
    let file = Better::from_name(name).and_then(|better| if better == Better::Lower { times } else { rates });
    file.map(Some).ok_or_else(|| {
        Error::unknown(Named::Column, name, format!("{} holds no {}", folder.display(), quoted(name))).advise(
            message!["give ", Parameter::ValueColumn, " response_time or throughput, whichever it has"],
        )
    })
}

/// The list of users or services. The matrices follow its rows, and a few of its ids are wrong.
pub(crate) fn list_in(folder: &Path, side: Side, run: &Run) -> Result<Option<Entities>> {
    // The lists describe data set 1 alone, whose users and services are not those of data set 2.
    let has_matrix = MATRICES.iter().any(|name| file_in(folder, name).is_some());
    let read = |path: PathBuf| {
        attributes::read(attributes::open(&path, None)?, side, None, Numbering::ByPosition, run)
    };
    file_in(folder, LISTS[side as usize]).filter(|_| has_matrix).map(read).transpose()
}
