//! Measurements as a table with one row a probe, which `qoscast fit` reads as it is.

use std::collections::BTreeSet;
use std::path::Path;

use qoscast_core::Result;
use qoscast_core::names::AGENT_COLUMNS;
use qoscast_io::{Field, TableWriter, Texts};

use crate::User;
use crate::measure::Measurement;
use crate::targets::Targets;

const VALUE_COLUMN: usize = 4;

pub struct FileSink<'a> {
    writer: TableWriter,
    user: &'a User,
    service_attributes: BTreeSet<&'a str>,
}

impl<'a> FileSink<'a> {
    pub fn create(path: &Path, user: &'a User, targets: &'a Targets) -> Result<Self> {
        let names = targets.all().flat_map(|target| &target.attributes).map(|(name, _)| name.as_str());
        let service_attributes = BTreeSet::from_iter(names);
        let mut header = AGENT_COLUMNS.map(String::from).to_vec();
        header.extend(user.attributes.iter().map(|(name, _)| format!("user_{name}")));
        header.extend(service_attributes.iter().map(|name| format!("service_{name}")));
        Ok(Self { writer: TableWriter::create(Some(path), &header)?, user, service_attributes })
    }

    pub fn write(&mut self, rows: &[Measurement]) -> Result<()> {
        let same = |text: &str| Texts::from_iter(rows.iter().map(|_| text));
        let mut texts = vec![
            rows.iter().map(|row| row.time.to_string()).collect(),
            same(&self.user.id),
            rows.iter().map(|row| &row.target.service).collect(),
            rows.iter().map(|row| row.target.endpoint.kind.metric()).collect(),
            rows.iter().map(|row| row.milliseconds.is_some().to_string()).collect(),
        ];
        texts.extend(self.user.attributes.iter().map(|(_, value)| same(value)));
        texts.extend(self.service_attributes.iter().map(|name| {
            let found = rows.iter().map(|row| row.target.attributes.iter().find(|own| own.0 == *name));
            found.map(|own| own.map_or("", |own| &own.1)).collect()
        }));
        let values = Vec::from_iter(rows.iter().map(|row| row.milliseconds.unwrap_or(f32::NAN)));
        let mut fields = Vec::from_iter(texts.iter().map(Field::Text));
        fields.insert(VALUE_COLUMN, Field::Number(&values));
        self.writer.write(&fields)
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}
