//! What the requests' flags share.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qoscast_core::Better;

/// Accepts the names of `choices`.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.map(|(name, _)| name)).map(move |name| {
        choices
            .iter()
            .find(|choice| choice.0.eq_ignore_ascii_case(&name))
            .expect("clap took one of the names")
            .1
    })
}

pub fn better() -> impl TypedValueParser<Value = Better> {
    one_of([("lower", Better::Lower), ("higher", Better::Higher)])
}

pub fn slo_help(purpose: &str) -> String {
    format!("{purpose}, such as 0.2 or 200ms; repeat it for several metrics")
}
