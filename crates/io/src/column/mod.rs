//! Readers of one column's cells, which settle what is ambiguous in them from the table's sample.

mod time;
mod value;

pub(crate) use time::{TimeColumns, TimeReader};
pub(crate) use value::ValueReader;
pub use value::parse_value;
