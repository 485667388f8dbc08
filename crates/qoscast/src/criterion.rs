//! The criterion of a decision, from the options that users give.

use qoscast_core::{Error, Result};
use qoscast_io::parse_value;

use crate::recommend::Criterion;
use crate::{Model, check_levels};

impl Model {
    pub(crate) fn criterion_of(&self, slo: &[String], quantile: Option<f32>) -> Result<Criterion> {
        match (slo, quantile) {
            ([], level) => check_levels(level.as_slice()).map(|()| Criterion::Quantile(level.unwrap_or(0.5))),
            ([slo], None) => parse_value(slo, self.conventions().unit.as_deref()).map(Criterion::Slo),
            _ => Err(Error::Usage("give one --slo or a --quantile".into())),
        }
    }
}
