//! Text whose records are left whole, for a reader that knows their form.

use qoscast_core::Result;

use super::blocks::{Block, Blocks};
use super::{Chunk, Format, Origin, Rows, TableReader, Visitor, json};
use crate::cell::trim;

struct Lines(Block);

impl Chunk for Lines {
    fn visit(&self, origin: &Origin, each: &mut Visitor) -> Result<()> {
        json::records(&self.0).try_for_each(|(line, text)| origin.offer(&[text], line, each))
    }
}

pub(super) fn open(mut blocks: Blocks) -> Result<TableReader> {
    let (origin, progress, header) =
        (blocks.origin.clone(), blocks.progress.clone(), vec!["record".to_owned()]);
    let json_line = json::first_line(blocks.head());
    blocks.skip_to(json_line.unwrap_or(1));
    let first = blocks.first_lines(0)?;
    let first = first.lines().map(trim).find(|line| !line.is_empty()).unwrap_or_default();
    if json_line.is_some() && !(first.starts_with('{') && first.ends_with('}')) {
        let (text, mut rows) = (json::document(blocks)?, Rows::default());
        let records = json::values(&origin.name, &text)?.into_iter().flat_map(json::items);
        (1..).zip(records).for_each(|(number, record)| rows.push(number, [record]));
        let chunks = std::iter::once(Ok(Box::new(rows) as Box<dyn Chunk>));
        return TableReader::new(Origin { noun: "record", ..origin }, Format::Json, header, Box::new(chunks));
    }
    let newline = blocks.newline;
    let chunks = std::iter::from_fn(move || {
        let block = blocks.next(|bytes| memchr::memrchr(newline, bytes)).transpose()?;
        Some(block.map(|mut block| {
            if newline == b'\r' {
                block.text = block.text.replace('\r', "\n");
            }
            Box::new(Lines(block)) as Box<dyn Chunk>
        }))
    });
    let format = if json_line.is_some() { Format::Json } else { Format::Lines };
    Ok(TableReader { progress, ..TableReader::new(origin, format, header, Box::new(chunks))? })
}
