//! Tables made from other tables.

use qoscast_core::Result;

use super::{Chunk, Chunks, Origin, Record, TableReader, Visitor};
use crate::Texts;

/// More than a sample takes.
const ROWS_PER_CHUNK: usize = 1 << 12;

/// Records in memory, each with its line in the source.
#[derive(Default)]
pub(crate) struct Rows {
    cells: Texts,
    /// Where each record's cells end, and its line.
    ends: Vec<(usize, u64)>,
    /// Shorter records are filled up with empty cells.
    width: usize,
}

impl Rows {
    pub fn push<S: AsRef<str>>(&mut self, line: u64, cells: impl IntoIterator<Item = S>) {
        cells.into_iter().for_each(|cell| self.cells.push(cell.as_ref()));
        self.ends.push((self.cells.len(), line));
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }
}

impl Chunk for Rows {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        let (mut fields, mut start) = (Vec::new(), 0);
        for &(end, line) in &self.ends {
            fields.clear();
            fields.extend((start..end).map(|cell| self.cells.get(cell)));
            fields.resize(fields.len().max(self.width), "");
            origin.offer(&fields, line, each)?;
            start = end;
        }
        Ok(())
    }
}

impl TableReader {
    /// Another table from the same source.
    pub(super) fn derive(&self, header: Vec<String>, chunks: Chunks) -> Result<Self> {
        Ok(Self {
            header_line: self.header_line,
            headerless: self.headerless,
            progress: self.progress.clone(),
            hints: self.hints,
            index: self.index.clone().into_iter().filter(|name| header.contains(name)).collect(),
            ..Self::new(self.origin.clone(), self.format, header, chunks)?
        })
    }

    pub(super) fn take_chunks(&mut self) -> Chunks {
        let rest = std::mem::replace(&mut self.rest, Box::new(std::iter::empty()));
        Box::new(std::mem::take(&mut self.ahead).into_iter().map(Ok).chain(rest))
    }

    /// Wraps `each` so that it sees only rows: no blank line or repeated header, and none too wide.
    fn only_rows(&self) -> impl Fn(&Record) -> Result<bool> + use<> {
        let (header, is_text) = (self.header.clone(), self.is_text());
        move |record| match is_text && (record.is_filler() || record.repeats(&header)) {
            true => Ok(false),
            false => record.check_width(header.len()).map(|()| true),
        }
    }

    /// Like [`Self::visit`], without blank lines and repeated headers.
    pub fn visit_rows(&mut self, each: &mut Visitor) -> Result<()> {
        let is_row = self.only_rows();
        self.visit(&mut |record| if is_row(record)? { each(record) } else { Ok(()) })
    }

    /// The table of these rows, which were gathered from this one.
    pub fn with_rows<S: Into<String>>(
        &self,
        header: impl IntoIterator<Item = S>,
        rows: Rows,
    ) -> Result<Self> {
        let header: Vec<String> = header.into_iter().map(Into::into).collect();
        let chunk: Box<dyn Chunk> = Box::new(Rows { width: header.len(), ..rows });
        self.derive(header, Box::new(std::iter::once(Ok(chunk))))
    }

    /// The table of the rows that `each` makes of this one's, which are read as they are needed.
    pub fn rewrite<S: Into<String>>(
        mut self,
        header: impl IntoIterator<Item = S>,
        mut each: impl FnMut(&Record, &mut Rows) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let header: Vec<String> = header.into_iter().map(Into::into).collect();
        let (mut chunks, origin, is_row) = (self.take_chunks().fuse(), self.origin.clone(), self.only_rows());
        let width = header.len();
        let mut next = move || {
            let mut rows = Rows { width, ..Rows::default() };
            while rows.ends.len() < ROWS_PER_CHUNK
                && let Some(chunk) = chunks.next()
            {
                chunk?.visit(&origin, &mut |record| {
                    if is_row(record)? { each(record, &mut rows) } else { Ok(()) }
                })?;
            }
            Ok((!rows.is_empty()).then(|| Box::new(rows) as Box<dyn Chunk>))
        };
        self.derive(header, Box::new(std::iter::from_fn(move || next().transpose())))
    }

    /// With more columns, each a name and the text of all its cells.
    pub fn with_constants(mut self, constants: Vec<(String, String)>) -> Result<Self> {
        let (width, (names, texts)): (_, (Vec<_>, Vec<_>)) =
            (self.header.len(), constants.into_iter().unzip());
        let header = [self.header.clone(), names].concat();
        if texts.is_empty() {
            return Ok(self);
        }
        // Typed columns are read much faster than their text.
        if self
            .ahead
            .front()
            .is_some_and(|chunk| chunk.as_arrow().is_some_and(|batch| batch.width() == width))
        {
            let name = self.name().to_owned();
            let widen = move |chunk: Result<Box<dyn Chunk>>| {
                let chunk = chunk?;
                let batch = chunk.as_arrow().expect("a table's chunks are of one kind");
                Ok(Box::new(batch.with_constants(&name, &texts)?) as Box<dyn Chunk>)
            };
            let chunks = Box::new(self.take_chunks().map(widen));
            return self.derive(header, chunks);
        }
        self.rewrite(header, move |record, rows| {
            rows.push(record.line, record.cells(width).chain(texts.iter().map(String::as_str)));
            Ok(())
        })
    }
}
