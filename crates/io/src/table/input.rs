//! The bytes of a file or of standard input, unpacked.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;
use qoscast_core::{Error, Result, message, model_file};

use crate::limits;

pub(super) type Bytes = Box<dyn Read + Send>;

const GZIP: &[u8] = b"\x1f\x8b";
const FOREIGN: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a zip archive or an Excel workbook; unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or pipe it in and give - as its name"),
    (b"\xfd7zXZ\0", "packed with xz; unpack it, or pipe it in and give - as its name"),
    (b"BZh91AY&SY", "packed with bzip2; unpack it, or pipe it in and give - as its name"),
    (b"ARROW1\0", "an Arrow file; save it as Parquet"),
    (b"SQLite format 3", "a SQLite database; export the table as CSV"),
];

/// How much of a source has been taken, in a unit of its own.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    done: Arc<AtomicU64>,
    /// 0 where it is not known.
    pub total: u64,
}

impl Progress {
    pub fn of(total: u64) -> Self {
        Self { total, ..Self::default() }
    }

    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }

    pub fn advance(&self, amount: usize) {
        self.done.fetch_add(amount as u64, Ordering::Relaxed);
    }
}

struct Counted(Bytes, Progress);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.advance(count))
    }
}

struct Unpacked {
    decoder: MultiGzDecoder<Bytes>,
    packed: Progress,
    size: u64,
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|cause| {
            io::Error::other(format!("the gzip data is damaged or cut short ({cause}); copy the file again"))
        })?;
        self.size += count as u64;
        let allowed = self.packed.done().saturating_mul(limits::UNPACKED_RATIO);
        if self.size > allowed.clamp(limits::FREELY_UNPACKED_BYTES, limits::UNPACKED_BYTES) {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!(
                    "it unpacks to more than the limit of {} times its size or {} GiB; if that is right, \
                     unpack it first",
                    limits::UNPACKED_RATIO,
                    limits::UNPACKED_BYTES >> 30
                ),
            ));
        }
        Ok(count)
    }
}

pub(super) fn read_error(name: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| match cause.kind() {
        io::ErrorKind::FileTooLarge => Error::limit(format!("{name}: {cause}")),
        io::ErrorKind::NotFound => Error::Io {
            context: message!["cannot read {name}"],
            source: io::Error::new(cause.kind(), "there is no such file; check the path"),
        },
        _ => Error::io("read", Path::new(name))(cause),
    }
}

/// Appends the rest of a source that has to be held whole.
pub(super) fn read_document(name: &str, bytes: impl Read, into: &mut Vec<u8>) -> Result<()> {
    bytes.take(limits::DOCUMENT_BYTES).read_to_end(into).map_err(read_error(name))?;
    if into.len() as u64 >= limits::DOCUMENT_BYTES {
        return Err(Error::limit(format!(
            "{name} has to be held whole and is larger than the limit of {} MiB; split it, or give it \
             as CSV, JSON Lines or a plain Parquet file",
            limits::DOCUMENT_BYTES >> 20
        )));
    }
    Ok(())
}

fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(16).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

/// The bytes of sources that can be read only once, held for further passes.
#[derive(Clone, Default)]
pub(crate) struct Pipes(foldhash::HashMap<String, Arc<[u8]>>);

impl Pipes {
    pub fn hold<'a>(sources: impl Iterator<Item = &'a String>) -> Result<Self> {
        let hold = |source: &String| {
            let (input, mut bytes) = (Input::open(source, &Self::default())?, Vec::new());
            read_document(&input.name, input.bytes, &mut bytes).map(|()| (source.clone(), bytes.into()))
        };
        sources.map(hold).collect::<Result<_>>().map(Self)
    }
}

pub(super) struct Input {
    pub name: String,
    pub bytes: Bytes,
    pub progress: Progress,
    /// A file on disk, which can be opened again.
    pub repeatable: bool,
    pub packed: bool,
    start: Vec<u8>,
}

impl Input {
    pub fn open(source: &str, pipes: &Pipes) -> Result<Self> {
        let name = if source == "-" { "standard input" } else { source };
        let input = Self::unpack(source, name, pipes).map_err(read_error(name))?;
        let model = model_file::looks_like_model(&input.start).then_some("a model; give a table here");
        let foreign = FOREIGN.iter().find(|(magic, _)| input.start.starts_with(magic)).map(|found| found.1);
        match model.or(foreign) {
            Some(what) => Err(Error::data(format!("{name} is {what}"))),
            None => Ok(input),
        }
    }

    fn unpack(source: &str, name: &str, pipes: &Pipes) -> io::Result<Self> {
        let (bytes, size): (Bytes, _) = if let Some(held) = pipes.0.get(source) {
            (Box::new(Cursor::new(held.clone())), None)
        } else if source == "-" {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(source)?;
            let metadata = file.metadata()?;
            (Box::new(file), metadata.is_file().then_some(metadata.len()))
        };
        let progress = Progress::of(size.unwrap_or(0));
        let (mut start, mut bytes) = peek(Box::new(Counted(bytes, progress.clone())))?;
        let packed = start.starts_with(GZIP);
        if packed {
            let decoder = MultiGzDecoder::new(bytes);
            (start, bytes) = peek(Box::new(Unpacked { decoder, packed: progress.clone(), size: 0 }))?;
        }
        Ok(Self { name: name.to_owned(), bytes, progress, repeatable: size.is_some(), packed, start })
    }

    pub fn is_parquet(&self) -> bool {
        // A line of text may begin with the same letters.
        self.start.starts_with(b"PAR1")
            && self.start.get(4).is_none_or(|byte| !byte.is_ascii_graphic())
            && self.start.get(4) != Some(&b'\t')
    }
}
