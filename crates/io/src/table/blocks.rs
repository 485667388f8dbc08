//! Cuts a stream of text into blocks of whole records.

use std::io::Read;

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr_iter, memchr2, memrchr};
use qoscast_core::{Error, Result};

use super::input::{Bytes, Input, read_document, read_error};
use super::{Origin, Progress};
use crate::limits;

const BLOCK_BYTES: usize = 1 << 19;

/// Bytes that are not UTF-8 are Windows-1252, in whichever part of a file they are.
pub(super) fn decode(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|mixed| {
        let parts = mixed.as_bytes().utf8_chunks();
        parts
            .flat_map(|part| {
                [part.valid().into(), WINDOWS_1252.decode_without_bom_handling(part.invalid()).0]
            })
            .collect()
    })
}

pub(super) struct Block {
    pub text: String,
    pub first_line: u64,
}

pub(super) struct Blocks {
    pub origin: Origin,
    pub progress: Progress,
    /// The byte that ends a line.
    pub newline: u8,
    bytes: Bytes,
    pending: Vec<u8>,
    ended: bool,
    /// The number of the first line in `pending`.
    line: u64,
}

impl Blocks {
    pub fn new(input: Input) -> Result<Self> {
        let bytes = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input.bytes);
        let mut blocks = Self {
            origin: Origin { name: input.name, noun: "line" },
            progress: input.progress,
            newline: b'\n',
            bytes: Box::new(bytes),
            pending: Vec::new(),
            ended: false,
            line: 1,
        };
        blocks.read_more()?;
        if let Some(end) = memchr2(b'\r', b'\n', &blocks.pending)
            && blocks.pending[end..].iter().find(|&&byte| byte != b'\r') != Some(&b'\n')
        {
            blocks.newline = b'\r';
        }
        Ok(blocks)
    }

    /// What has been read and not yet handed out.
    pub fn head(&self) -> &[u8] {
        &self.pending
    }

    /// The whole lines at the start, a few at least, without handing them out.
    pub fn first_lines(&mut self, about: usize) -> Result<String> {
        const AT_LEAST: usize = 8;
        loop {
            let mut ends = memchr_iter(self.newline, &self.pending).enumerate();
            let end = match ends.find(|&(count, end)| count >= AT_LEAST && end >= about) {
                Some((_, end)) => end,
                None if self.ended => self.pending.len(),
                None if self.pending.len() > limits::LINE_BYTES => {
                    memrchr(self.newline, &self.pending).ok_or_else(|| self.too_long())?
                }
                None => {
                    self.read_more()?;
                    continue;
                }
            };
            return Ok(decode(self.pending[..end].to_vec()));
        }
    }

    /// Passes over the lines before this one, which are among the first lines.
    pub fn skip_to(&mut self, line: u64) {
        if let Some(skipped) = line.checked_sub(self.line + 1) {
            let end = memchr_iter(self.newline, &self.pending).nth(skipped as usize);
            self.pending.drain(..end.map_or(self.pending.len(), |end| end + 1));
            self.line = line;
        }
    }

    pub fn into_document(mut self) -> Result<String> {
        read_document(&self.origin.name, self.bytes, &mut self.pending)?;
        Ok(decode(self.pending))
    }

    fn read_more(&mut self) -> Result<()> {
        self.pending.reserve(BLOCK_BYTES);
        let read = self.bytes.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut self.pending);
        self.ended = read.map_err(read_error(&self.origin.name))? < BLOCK_BYTES;
        Ok(())
    }

    fn too_long(&self) -> Error {
        let message = format!(
            "the line is longer than the limit of {} MiB; check the file's line ends, and look for a \
             quote that is not closed",
            limits::LINE_BYTES >> 20
        );
        self.origin.locate(self.line, Error::limit(message))
    }

    /// `last_end` finds the line end that closes the last whole record in some bytes.
    pub fn next(&mut self, last_end: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<Block>> {
        if !self.ended && self.pending.len() < BLOCK_BYTES / 2 {
            self.read_more()?;
        }
        let length = loop {
            if self.ended {
                break self.pending.len();
            } else if let Some(end) = last_end(&self.pending) {
                break end + 1;
            } else if self.pending.len() > limits::LINE_BYTES {
                return Err(self.too_long());
            }
            self.read_more()?;
        };
        let rest = self.pending.split_off(length);
        let bytes = std::mem::replace(&mut self.pending, rest);
        let first_line = self.line;
        self.line += memchr_iter(self.newline, &bytes).count() as u64;
        Ok((length > 0).then(|| Block { text: decode(bytes), first_line }))
    }
}
