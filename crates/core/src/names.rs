//! What the name of a column says of its values.

use serde::{Deserialize, Serialize};

/// What the agent calls its times, and the columns with which its files begin.
pub const AGENT_METRICS: [&str; 3] = ["http_ms", "tcp_ms", "icmp_ms"];
pub const AGENT_COLUMNS: [&str; 6] = ["time", "user", "service", "metric", "value", "success"];

pub(crate) const LATITUDE: [&str; 2] = ["latitude", "lat"];
pub(crate) const LONGITUDE: [&str; 4] = ["longitude", "lon", "lng", "long"];

fn letters_of(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// The name's letters and digits in lower case.
pub fn letters(name: &str) -> String {
    letters_of(name).collect()
}

/// Names match whatever their letter case, spaces and punctuation, unless they have nothing else.
pub fn same(a: &str, b: &str) -> bool {
    a == b || letters_of(a).next().is_some() && letters_of(a).eq(letters_of(b))
}

/// The words of `response_time`, `Response Time` or `responseTime`, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

pub(crate) fn mentions(name: &str, wanted: &[&str]) -> bool {
    words(name).iter().any(|word| wanted.contains(&word.as_str()))
}

pub fn is_coordinate(name: &str) -> bool {
    mentions(name, &LATITUDE) || mentions(name, &LONGITUDE)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Lower,
    Higher,
}

impl Better {
    /// What a value column's name says, where that is plain.
    pub fn from_name(name: &str) -> Option<Self> {
        const LOWER_PARTS: [&str; 7] =
            ["latenc", "delay", "duration", "responsetime", "roundtrip", "elapsed", "jitter"];
        const LOWER_WORDS: [&str; 6] = ["rt", "ping", "ttfb", "hops", "hop", "loss"];
        const HIGHER_PARTS: [&str; 6] = ["throughput", "bandwidth", "goodput", "bitrate", "speed", "bps"];
        const HIGHER_WORDS: [&str; 2] = ["tp", "availability"];
        let words = words(name);
        let joined = words.concat();
        let says = |parts: &[&str], whole: &[&str]| {
            parts.iter().any(|part| joined.contains(part)) || mentions(name, whole)
        };
        // Across words, these three letters also turn up in names such as start_time.
        let round_trip = words.iter().any(|word| word.starts_with("rtt") || word.ends_with("rtt"));
        // A time in seconds may be an uptime, and `mb_s` is a rate.
        let short_time = words
            .last()
            .is_some_and(|last| ["ms", "us", "ns", "millis", "milliseconds"].contains(&last.as_str()))
            && !mentions(name, &["per"]);
        match (
            round_trip || short_time || says(&LOWER_PARTS, &LOWER_WORDS),
            says(&HIGHER_PARTS, &HIGHER_WORDS),
        ) {
            (true, false) => Some(Self::Lower),
            (false, true) => Some(Self::Higher),
            _ => None,
        }
    }

    /// Maps values so that smaller is better.
    #[inline]
    pub fn cost(self, value: f32) -> f32 {
        match self {
            Self::Lower => value,
            Self::Higher => -value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Better, same};

    #[test]
    fn names_of_punctuation_alone_are_kept_apart() {
        assert!(same("User ID", "user_id") && same("%", "%") && !same("%", "#"));
    }

    #[test]
    fn direction_comes_only_from_plain_names() {
        for name in ["Latency (ms)", "response_time", "rtt_ms", "pingMs", "tcp_out_delay", "hops", "query_ms"]
        {
            assert_eq!(Better::from_name(name), Some(Better::Lower), "{name}");
        }
        for name in ["throughput", "download_Mbps"] {
            assert_eq!(Better::from_name(name), Some(Better::Higher), "{name}");
        }
        for name in ["value", "score", "port", "start_time", "bytes_per_ms", "mb_s", "throughput_per_latency"]
        {
            assert_eq!(Better::from_name(name), None, "{name}");
        }
    }
}
