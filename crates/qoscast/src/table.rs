//! Results as named columns, which front ends write to a file or hand over as Arrow.

use std::path::Path;

use qoscast_core::Result;
use qoscast_io::{Field, TableWriter, Texts};

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Text(Texts),
    /// NaN where there is none.
    Number(Vec<f32>),
    Whole(Vec<i64>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResultTable {
    pub columns: Vec<(String, Values)>,
}

impl ResultTable {
    pub fn text(&mut self, name: &str, values: Texts) {
        self.columns.push((name.into(), Values::Text(values)));
    }

    pub fn number(&mut self, name: &str, values: Vec<f32>) {
        self.columns.push((name.into(), Values::Number(values)));
    }

    pub fn whole(&mut self, name: &str, values: Vec<i64>) {
        self.columns.push((name.into(), Values::Whole(values)));
    }

    pub fn header(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.0.clone()).collect()
    }

    pub fn append_to(&self, writer: &mut TableWriter) -> Result<()> {
        writer.write(&Vec::from_iter(self.columns.iter().map(|(_, values)| match values {
            Values::Text(texts) => Field::Text(texts),
            Values::Number(numbers) => Field::Number(numbers),
            Values::Whole(numbers) => Field::Whole(numbers),
        })))
    }

    /// The extension gives the format.
    pub fn write(self, path: &Path) -> Result<()> {
        let mut writer = TableWriter::create(Some(path), &self.header())?;
        self.append_to(&mut writer)?;
        writer.finish()
    }
}
