//! Finds the separator and the header of delimited text, below any title.

use qoscast_core::{Error, Result};

use super::delimited::Dialect;
use super::{OpenOptions, Origin};
use crate::cell::is_number;
use crate::{Texts, limits, names};

/// Where several fit equally well the first is meant: text with semicolons often has commas too.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const LINES: usize = 100;

pub(super) struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub line: u64,
    pub next_line: u64,
}

struct Line {
    cells: Texts,
    number: u64,
}

/// Takes off the marks that some headers have: `[User ID]`, `# user`.
pub(super) fn column_name(cell: &str) -> &str {
    let bare = cell.strip_prefix('[').and_then(|cell| cell.strip_suffix(']'));
    bare.filter(|bare| !bare.contains(':')).or_else(|| cell.strip_prefix("# ")).unwrap_or(cell).trim()
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.cells.iter().any(is_number)
    }

    fn is_comment(&self) -> bool {
        let first = self.cells.get_or_empty(0);
        first.starts_with("# ") || first.starts_with("##")
    }

    /// How many of its cells name an id column.
    fn id_names(&self, expected: &OpenOptions) -> usize {
        let names_id = |cell: &&str| {
            names::is_id(cell)
                || expected.names.iter().any(|name| names::same(name, cell) && !is_number(name))
        };
        if self.has_number() { 0 } else { self.cells.iter().take(limits::COLUMNS).filter(names_id).count() }
    }
}

fn lines(head: &str, dialect: Dialect, origin: &Origin) -> (Vec<Line>, Result<()>) {
    let mut lines = Vec::new();
    let outcome = dialect.split(head, 1, origin, &mut |record| {
        if record.fields.len() > limits::MATRIX_COLUMNS {
            return Err(Error::limit(format!(
                "the line has more than the limit of {} columns; give one measurement a line",
                limits::MATRIX_COLUMNS
            )));
        }
        if !record.is_filler() {
            lines.push(Line { cells: record.texts(), number: record.line });
        }
        if lines.len() < LINES { Ok(()) } else { Err(Error::Cancelled) }
    });
    (lines, outcome)
}

/// The commonest number, or the greatest of several.
fn usual(numbers: impl Iterator<Item = usize> + Clone) -> usize {
    numbers
        .clone()
        .max_by_key(|&number| (numbers.clone().filter(|&n| n == number).count(), number))
        .unwrap_or(0)
}

/// The first line that is no title: it is as full as the lines below, or holds data.
fn first_of_table(lines: &[Line], expected: &OpenOptions) -> Option<usize> {
    // Above a list of ids, only an empty line and a header below it set a title apart.
    if let [title, header, ..] = lines
        && expected.list
        && title.filled() == 1
        && header.number > title.number + 1
        && header.id_names(expected) > 0
        && title.id_names(expected) == 0
    {
        return Some(1);
    }
    let body = lines.iter().filter(|line| !line.is_comment());
    let (filled, width) = (usual(body.clone().map(Line::filled)), usual(body.map(|line| line.cells.len())));
    lines.iter().position(|line| {
        // A matrix's corner and the column of a data frame's index have no name.
        let unnamed = usize::from(line.cells.len() < width || line.cells.get(0).is_empty());
        let full = line.filled() + unnamed >= filled && line.filled() >= filled.min(2);
        let named = line.id_names(expected) > 0;
        match line.is_comment() {
            true => full && named,
            false => full || line.cells.len() >= width && line.has_number() || named && line.filled() > 2,
        }
    })
}

pub(super) fn find_header(
    head: &str,
    newline: u8,
    origin: &Origin,
    expected: &OpenOptions,
) -> Result<Header> {
    let split = |separator| {
        let dialect = Dialect { separator, newline };
        let (lines, outcome) = lines(head, dialect, origin);
        (dialect, lines, outcome)
    };
    let splits = |lines: &[Line]| lines.iter().filter(|l| l.cells.len() > 1 && !l.is_comment()).count();
    let names_both = |lines: &[Line]| {
        let width = usual(lines.iter().map(|line| line.cells.len()));
        lines.iter().position(|line| line.id_names(expected) >= 2 && 2 * line.filled() > width.min(4))
    };
    let mut tried = Vec::from(SEPARATORS.map(split));
    if let Some(at) = tried.iter().position(|(.., outcome)| matches!(outcome, Err(Error::Limit(_)))) {
        tried.swap_remove(at).2?;
    }
    let named = tried.iter().position(|(_, lines, _)| names_both(lines).is_some());
    let likeliest = (0..tried.len()).rev().max_by_key(|&index| splits(&tried[index].1));
    let mut best = tried.swap_remove(named.or(likeliest).unwrap_or(0));
    if named.is_none() && 2 * splits(&best.1) <= best.1.len() {
        let spaced = split(b' ');
        if expected.list {
            best = split(b'\t');
        } else if splits(&spaced.1) > splits(&best.1) {
            best = spaced;
        } else if splits(&best.1) == 0 {
            best = split(b',');
        }
    }
    let (dialect, lines, outcome) = best;
    let index = named.and_then(|_| names_both(&lines)).or_else(|| first_of_table(&lines, expected));
    let Some(line) = lines.get(index.filter(|_| !expected.untitled).unwrap_or(0)) else {
        outcome?;
        return Err(Error::data(format!("{} is empty; check the export that made it", origin.name)));
    };
    let breaks: usize = line.cells.iter().map(|cell| cell.matches(char::from(newline)).count()).sum();
    Ok(Header {
        dialect,
        names: line.cells.iter().map(|cell| column_name(cell).to_owned()).collect(),
        line: line.number,
        next_line: line.number + 1 + breaks as u64,
    })
}
