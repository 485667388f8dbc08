//! The criterion of a decision, from the options that users give.

use qoscast_core::{Error, Parameter, Result, message};

use crate::recommend::Criterion;
use crate::slo::Slo;
use crate::{Model, check_levels};

impl Model {
    /// Each of `slo` is `VALUE` or `METRIC=VALUE`. With neither argument it is the median.
    pub fn criterion_of(&self, slo: &[String], quantile: Option<f32>) -> Result<Criterion> {
        match (slo, quantile) {
            ([], level) => check_levels(level.as_slice()).map(|()| Criterion::Quantile(level.unwrap_or(0.5))),
            (_, Some(_)) => Err(Error::usage(message![
                "give ",
                Parameter::Slo,
                " or ",
                Parameter::Quantile,
                ", not both"
            ])),
            (texts, None) => {
                let slos = texts.iter().map(|text| self.parse_slo(text)).collect::<Result<Vec<Slo>>>()?;
                Ok(match &slos[..] {
                    [Slo { metric, limit }]
                        if metric
                            .as_ref()
                            .is_none_or(|name| self.place_of(name) == Some(self.metric_place())) =>
                    {
                        Criterion::Slo(*limit)
                    }
                    _ => Criterion::AllOf(slos),
                })
            }
        }
    }
}
