//! What the readers refuse.

/// One line of text, or one record with line breaks inside its quotes.
pub const LINE_BYTES: usize = 16 << 20;
/// The columns of a table.
pub const COLUMNS: usize = 1000;
/// The columns of a matrix.
pub const MATRIX_COLUMNS: usize = 1_000_000;
/// The metrics of one model.
pub const METRICS: usize = 16;
/// One id, or one attribute's text.
pub const ID_BYTES: usize = 4096;
/// The users, and the services.
pub const IDS: usize = 50_000_000;
pub const ROWS: usize = 1_000_000_000;
/// The samples read from Prometheus, which are all held before they are joined.
pub const SAMPLES: usize = 200_000_000;
/// What one gzip file may unpack to.
pub const UNPACKED_BYTES: u64 = 64 << 30;
/// How many times its own size a gzip file may unpack to, once past [`FREELY_UNPACKED_BYTES`].
pub const UNPACKED_RATIO: u64 = 250;
pub const FREELY_UNPACKED_BYTES: u64 = 64 << 20;
/// Input that is held whole: a JSON document, or Parquet that is piped or gzipped.
pub const DOCUMENT_BYTES: u64 = 512 << 20;
/// A download of public data, and each file in it.
pub const DOWNLOAD_BYTES: u64 = 2 << 30;
