//! Every reader and writer of qoscast.
//!
//! Each format becomes a table of text records (`table`), whose columns are given roles by their
//! names (`roles`) and whose cells are parsed in one way (`cell`). Measurements (`measure`), pairs
//! and attributes are all read from such tables. What other programs write is first put in that form
//! (`tools`).

mod attributes;
mod cell;
mod column;
mod fetch;
mod http;
pub mod limits;
mod measure;
mod names;
mod options;
mod outcome;
mod pairs;
mod prometheus;
mod public_data;
mod quantity;
mod report;
mod roles;
mod selection;
mod skip;
mod table;
mod targets;
#[cfg(test)]
mod tests;
mod texts;
mod tools;
mod write;
mod wsdream;

pub use attributes::{
    read_attributes, read_attributes_from_arrow, read_attributes_like, read_ids, read_listed,
};
pub use cell::{clean_id, parse_length, parse_moment, unit_in_name};
pub use column::parse_value;
pub use http::agent_without_redirects;
pub use measure::{find_metric, read_dataset, read_metrics, read_metrics_from_arrow, slice_length};
pub use names::side_prefix;
pub use options::{Conventions, DateOrder, DecimalMark, Layout, ReadOptions, Zero};
pub use pairs::{PairBatch, PairReader};
pub use public_data::PublicData;
pub use report::{LeftOut, ReadReport, SourceReport, TimeReport, ValuesAtMaximum};
pub use table::ArrowTable;
pub use targets::read_targets;
pub use texts::Texts;
pub use write::{Field, TableWriter};
