//! The ways in which an attribute's text becomes a key that entities can share.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::Column;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Derivation {
    Whole,
    /// The /24 of an IPv4 address, or the /48 of an IPv6 one.
    Subnet,
    Host,
    /// The top-level domain of a URL.
    Domain,
    /// The last part of a URL's path, which hosts that run the same software share.
    Endpoint,
    /// `AS3356` of `AS3356 Level 3`, since one network goes by several names.
    AsNumber,
    /// The range that a number falls in, between these edges.
    Band(Vec<f64>),
}

const BANDS: usize = 8;
const MANY_NUMBERS: usize = 64;

pub(super) fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|x: &f64| x.is_finite())
}

/// The host and the path.
fn split_url(text: &str) -> Option<(&str, &str)> {
    let address = text.split_once("://")?.1.split(['?', '#']).next()?;
    Some(address.split_once('/').unwrap_or((address, "")))
}

impl Derivation {
    pub(super) fn apply<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        match self {
            Self::Whole => Some(text.to_lowercase().into()),
            Self::Subnet => Some(match text.parse().ok()? {
                IpAddr::V4(address) => format!("{:?}", &address.octets()[..3]).into(),
                IpAddr::V6(address) => format!("{:x?}", &address.segments()[..3]).into(),
            }),
            Self::Host => Some(split_url(text)?.0.to_lowercase().into()),
            Self::Domain => {
                let (_, domain) = split_url(text)?.0.split(':').next()?.rsplit_once('.')?;
                domain.starts_with(char::is_alphabetic).then(|| domain.to_lowercase().into())
            }
            Self::Endpoint => {
                Some(split_url(text)?.1.rsplit('/').find(|part| !part.is_empty())?.to_lowercase().into())
            }
            Self::AsNumber => {
                let word = text.split_whitespace().next()?;
                let (letters, digits) = word.split_at_checked(2)?;
                (letters.eq_ignore_ascii_case("as") && digits.parse::<u32>().is_ok()).then_some(digits.into())
            }
            Self::Band(edges) => {
                let value = number(text)?;
                Some(edges.partition_point(|&edge| edge <= value).to_string().into())
            }
        }
    }

    /// The derivations that suit most of the column's values.
    pub(super) fn suited_to(column: &Column, entities: usize) -> Vec<Self> {
        let values = column.values();
        let suits = |derivation: &Self| {
            let fitting = values.names().take(1000).filter(|v| derivation.apply(v).is_some());
            2 * fitting.count() > values.len().min(1000)
        };
        if suits(&Self::AsNumber) {
            return vec![Self::AsNumber];
        }
        if values.len() > MANY_NUMBERS.max(entities * 3 / 4) && suits(&Self::Band(Vec::new())) {
            let mut numbers: Vec<f64> = values.names().filter_map(number).collect();
            numbers.sort_by(f64::total_cmp);
            return vec![Self::Band((1..BANDS).map(|i| numbers[i * numbers.len() / BANDS]).collect())];
        }
        [Self::Whole, Self::Subnet, Self::Host, Self::Domain, Self::Endpoint]
            .into_iter()
            .filter(suits)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Derivation::{Domain, Endpoint, Host};

    #[test]
    fn a_url_gives_its_host_domain_and_endpoint() {
        let parts =
            |url| [Host, Domain, Endpoint].map(|part| part.apply(url).unwrap_or("-".into()).into_owned());
        assert_eq!(
            parts("https://API.example.de:8443/v1/Health/?to=a/b"),
            ["api.example.de:8443", "de", "health"]
        );
        assert_eq!(parts("http://10.0.0.1?x"), ["10.0.0.1", "-", "-"]);
    }
}
