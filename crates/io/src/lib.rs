//! Every reader and writer of qoscast.

mod options;
mod plain;
mod texts;
mod write;

pub use options::{Conventions, DateOrder, DecimalMark, Layout, ReadOptions};
pub use plain::{
    PairBatch, PairReader, ReadReport, parse_moment, parse_value, read_attributes, read_dataset, read_ids,
};
pub use texts::Texts;
pub use write::{Field, TableWriter, to_record_batch};
