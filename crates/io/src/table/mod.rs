//! Any input as a header and records of text, in chunks that can be read side by side.

mod arrow;
mod arrow_batch;
mod batch;
mod blocks;
mod delimited;
mod format_hints;
mod input;
mod json;
mod json_lines;
mod lines;
mod marks;
mod nested;
mod pandas;
mod parquet;
mod plain;
mod record;
mod rewrite;
mod sniff;
mod text_batch;

use std::borrow::Cow;
use std::collections::VecDeque;

use qoscast_core::{Error, Result};

pub use arrow::ArrowTable;
pub(crate) use batch::{Batch, Cells, NO_TIME, RowSink};
pub(crate) use format_hints::{Describe, FormatHints};
pub(crate) use input::{Pipes, Progress};
pub(crate) use pandas::UNNAMED_INDEX;
pub(crate) use record::{Chunk, Origin, Record, Visitor};
pub(crate) use rewrite::Rows;

use crate::{Texts, limits, names};
use blocks::Blocks;
use input::Input;

const SAMPLE_ROWS: usize = 2000;
const HEAD_BYTES: usize = 1 << 15;

pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Box<dyn Chunk>>> + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// Text with this separator.
    Delimited(u8),
    /// Text in a form of its own.
    Lines,
    Json,
    Parquet,
    Arrow,
    Prometheus,
}

impl Format {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Delimited(b',') => "CSV",
            Self::Delimited(b'\t') => "TSV",
            Self::Delimited(b';') => "CSV with semicolons",
            Self::Delimited(b'|') => "CSV with bars",
            Self::Delimited(_) => "text with spaces",
            Self::Lines => "text",
            Self::Json => "JSON",
            Self::Parquet => "Parquet",
            Self::Arrow => "Arrow",
            Self::Prometheus => "Prometheus",
        }
    }
}

/// What the opener of a source knows before its first line is read.
#[derive(Clone, Default)]
pub(crate) struct OpenOptions {
    /// Names of id columns, beside the usual ones.
    pub names: Vec<String>,
    /// The source may have one column, so spaces and a lone field do not mislead.
    pub list: bool,
    /// No line is a title, so the first is taken for the header.
    pub untitled: bool,
    pub pipes: Pipes,
}

pub(crate) enum Opened {
    Table(Box<TableReader>),
    /// The text of saved Prometheus answers.
    Prometheus(String),
}

/// The header and a sample of a table, and the chunks that are still to be read.
pub(crate) struct TableReader {
    pub origin: Origin,
    pub format: Format,
    /// Up to the last column that has a name.
    pub header: Vec<String>,
    /// The first records that are not blank, trimmed.
    pub sample: Vec<Texts>,
    /// The header is made up, since the first line is data.
    pub headerless: bool,
    /// The line that the header is on; 0 where the format keeps it apart.
    pub header_line: u64,
    pub progress: Progress,
    pub hints: FormatHints,
    /// The names of the columns that label the rows of a data frame.
    pub index: Vec<String>,
    /// The fields of the header's line, empty ones too.
    header_width: usize,
    ahead: VecDeque<Box<dyn Chunk>>,
    rest: Chunks,
    /// How to read the source a second time, where that is possible.
    again: Option<(String, OpenOptions)>,
}

struct SingleRecord {
    fields: Texts,
    line: u64,
}

impl Chunk for SingleRecord {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        origin.offer(&self.fields.iter().collect::<Vec<_>>(), self.line, each)
    }
}

enum Content {
    Parquet(Input),
    Text(Blocks),
}

/// A file or standard input, of which only the start has been read.
pub(crate) struct Source {
    content: Content,
    /// Its path, if it can be opened again.
    path: Option<String>,
}

impl Source {
    pub fn open(source: &str, pipes: &Pipes) -> Result<Self> {
        let input = Input::open(source, pipes)?;
        let path = input.repeatable.then(|| source.to_owned());
        let content =
            if input.is_parquet() { Content::Parquet(input) } else { Content::Text(Blocks::new(input)?) };
        Ok(Self { content, path })
    }

    /// The start of its text, if it is text.
    pub fn head(&self) -> Cow<'_, str> {
        match &self.content {
            Content::Text(blocks) => {
                String::from_utf8_lossy(&blocks.head()[..blocks.head().len().min(HEAD_BYTES)])
            }
            Content::Parquet(_) => "".into(),
        }
    }

    pub fn name(&self) -> &str {
        match &self.content {
            Content::Text(blocks) => &blocks.origin.name,
            Content::Parquet(input) => &input.name,
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(&self.content, Content::Text(blocks) if json::first_line(blocks.head()).is_some())
    }

    /// A table of one column, with each line of the text or each of its JSON records whole.
    pub fn into_records(self) -> Result<TableReader> {
        match self.content {
            Content::Text(blocks) => lines::open(blocks),
            Content::Parquet(input) => parquet::open(input),
        }
    }

    pub fn into_table(self, expected: &OpenOptions) -> Result<Opened> {
        let mut opened = match self.content {
            Content::Parquet(input) => Opened::Table(Box::new(parquet::open(input)?)),
            Content::Text(mut blocks) => match json::first_line(blocks.head()) {
                Some(line) => {
                    blocks.skip_to(line);
                    json::open(blocks)?
                }
                None => Opened::Table(Box::new(delimited::open(blocks, expected)?)),
            },
        };
        if let Opened::Table(table) = &mut opened {
            table.again = self.path.map(|path| (path, expected.clone()));
        }
        Ok(opened)
    }
}

impl TableReader {
    /// Opens a source that has to be a table.
    pub fn open(source: &str, expected: &OpenOptions) -> Result<Self> {
        match Source::open(source, &expected.pipes)?.into_table(expected)? {
            Opened::Table(table) => Ok(*table),
            Opened::Prometheus(_) => Err(Error::data(format!(
                "{source} is a Prometheus answer, which can only give measurements; give a table here"
            ))),
        }
    }

    pub fn new(origin: Origin, format: Format, mut header: Vec<String>, mut rest: Chunks) -> Result<Self> {
        let header_width = header.len();
        header.truncate(header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        let (mut sample, mut ahead) = (Vec::new(), VecDeque::new());
        while sample.is_empty()
            && let Some(chunk) = rest.next().transpose()?
        {
            let seen = chunk.visit(&origin, &mut |record| {
                if !record.is_filler() {
                    sample.push(record.texts());
                }
                if sample.len() < SAMPLE_ROWS { Ok(()) } else { Err(Error::Cancelled) }
            });
            match seen {
                // A row of nulls is still a row, but blank text need not be held.
                Ok(()) if sample.is_empty() && format != Format::Arrow => {}
                Ok(()) | Err(Error::Cancelled) => ahead.push_back(chunk),
                Err(error) => return Err(error),
            }
        }
        let progress = Progress::default();
        Ok(Self {
            origin,
            format,
            header,
            sample,
            headerless: false,
            header_line: 0,
            header_width,
            progress,
            hints: FormatHints::NOTHING,
            index: Vec::new(),
            ahead,
            rest,
            again: None,
        })
    }

    pub fn name(&self) -> &str {
        &self.origin.name
    }

    /// The column with this name, or else with one that differs only in case and punctuation.
    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.header.iter().position(|known| known == name);
        exact.or_else(|| self.header.iter().position(|known| names::same(known, name)))
    }

    /// The column that an option names, or numbers from 1.
    pub fn column_or_number(&self, name: &str) -> Option<usize> {
        let numbered =
            || name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < self.header.len());
        self.column(name).or_else(numbered)
    }

    pub fn is_index(&self, column: usize) -> bool {
        self.header.get(column).is_some_and(|name| self.index.contains(name))
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, Format::Delimited(_))
    }

    /// Takes the header's line as the first record.
    pub fn drop_header(&mut self) {
        self.header.resize(self.header_width, String::new());
        let fields: Texts = self.header.iter().collect();
        self.sample.insert(0, fields.clone());
        self.ahead.push_front(Box::new(SingleRecord { fields, line: self.header_line }));
        self.header = (1..=self.filled_width()).map(|number| format!("column {number}")).collect();
        self.headerless = true;
    }

    /// The columns up to the last that holds anything in the sample.
    pub fn filled_width(&self) -> usize {
        let width = |row: &Texts| (0..row.len()).rfind(|&column| !row.get(column).is_empty());
        self.sample.iter().filter_map(width).max().map_or(0, |last| last + 1)
    }

    /// The sample's cells in one column, without the empty ones and repeats of the header.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        let name = self.header.get(column).filter(|_| self.is_text());
        let cells = self.sample.iter().map(move |row| row.get_or_empty(column));
        cells.filter(move |cell| !cell.is_empty() && name.is_none_or(|name| name != cell))
    }

    pub fn check_width(&self, limit: usize) -> Result<()> {
        match self.header.len() {
            width if width > limit => Err(Error::limit(format!(
                "{} has {width} columns, more than the limit of {limit}; keep only those that are needed",
                self.name()
            ))),
            _ => Ok(()),
        }
    }

    pub fn check_table_width(&self) -> Result<()> {
        self.check_width(limits::COLUMNS)
    }

    pub fn next_chunk(&mut self) -> Result<Option<Box<dyn Chunk>>> {
        self.ahead.pop_front().map(Ok).or_else(|| self.rest.next()).transpose()
    }

    /// Shows `each` every remaining record, in order.
    pub fn visit(&mut self, each: &mut Visitor) -> Result<()> {
        while let Some(chunk) = self.next_chunk()? {
            chunk.visit(&self.origin, each)?;
        }
        Ok(())
    }

    /// The first answer that `judge` gives for any record, looking past the sample without
    /// using up the table. A pipe is searched only as far as it has been read.
    pub fn search<T>(&self, judge: impl Fn(&Record) -> Option<T>) -> Option<T> {
        let search = |chunk: &dyn Chunk| {
            let mut found = None;
            // A fault in the source is left for the reading proper to report.
            let _ = chunk.visit(&self.origin, &mut |record| {
                found = judge(record);
                if found.is_some() { Err(Error::Cancelled) } else { Ok(()) }
            });
            found
        };
        self.ahead.iter().find_map(|chunk| search(&**chunk)).or_else(|| {
            let (source, expected) = self.again.as_ref()?;
            let mut again = Self::open(source, expected).ok()?;
            std::iter::from_fn(|| again.next_chunk().ok()?).find_map(|chunk| search(&*chunk))
        })
    }
}
