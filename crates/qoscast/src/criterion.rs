//! The criterion of a decision, from the options that users give.

use qoscast_core::{Better, Distribution, Error, Parameter, Result, message};

use crate::slo::Slo;
use crate::{Model, check_levels};

#[derive(Clone, Debug)]
pub enum Criterion {
    /// The value at this level of the distribution; 0.5 is the median.
    Quantile(f32),
    /// The chance of a value at least as good as this one.
    Slo(f32),
    /// The chance of meeting all of these, which may be for any of the model's metrics.
    AllOf(Vec<Slo>),
}

impl Criterion {
    /// The criterion's value where a share `failing` of probes counts as worse than any value. One
    /// distribution does not give that of [`Self::AllOf`].
    pub fn score(&self, values: &Distribution, failing: f32, better: Better) -> Option<f32> {
        let working = 1.0 - failing;
        match (self, better) {
            (Self::AllOf(_), _) => None,
            (&Self::Slo(limit), Better::Lower) => Some(working * values.chance_at_most(limit)),
            (&Self::Slo(limit), Better::Higher) => Some(working * (1.0 - values.chance_below(limit))),
            (&Self::Quantile(level), Better::Lower) => {
                (level < working).then(|| values.quantile(level / working))
            }
            (&Self::Quantile(level), Better::Higher) => {
                (level > failing).then(|| values.quantile((level - failing) / working))
            }
        }
    }
}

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
