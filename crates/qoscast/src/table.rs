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
pub struct Table {
    pub columns: Vec<(String, Values)>,
}

impl Table {
    pub fn text(&mut self, name: &str, values: Texts) {
        self.columns.push((name.into(), Values::Text(values)));
    }

    pub fn number(&mut self, name: &str, values: Vec<f32>) {
        self.columns.push((name.into(), Values::Number(values)));
    }

    pub fn whole(&mut self, name: &str, values: Vec<i64>) {
        self.columns.push((name.into(), Values::Whole(values)));
    }

    /// The extension gives the format.
    pub fn write(self, path: &Path) -> Result<()> {
        let (header, mut columns): (Vec<String>, Vec<Values>) = self.columns.into_iter().unzip();
        for column in &mut columns {
            if let Values::Whole(numbers) = column {
                *column = Values::Text(numbers.iter().map(i64::to_string).collect());
            }
        }
        let fields = columns.iter().filter_map(|column| match column {
            Values::Text(texts) => Some(Field::Text(texts)),
            Values::Number(numbers) => Some(Field::Number(numbers)),
            Values::Whole(_) => None,
        });
        let mut writer = TableWriter::create(Some(path), &header)?;
        writer.write(&fields.collect::<Vec<_>>())?;
        writer.finish()
    }
}
