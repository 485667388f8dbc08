//! What a name says was measured, so that different measures are never pooled.

use qoscast_core::Better;

use crate::cell::Unit;
use crate::names;
use crate::names::OutcomeKind;

/// The spellings of each statistic, beginning with the plainest. The first is what a bare name means.
const STATISTICS: [&[&str]; 7] = [
    &["avg", "average", "mean", "median", "med", "p50"],
    &["min", "minimum", "best"],
    &["max", "maximum", "worst", "wrst"],
    &["stddev", "stdev", "std", "sd", "mdev", "deviation", "variance"],
    &["count"],
    &["sum"],
    &["last"],
];
/// The parts of a request, and the directions of a transfer.
const PHASES: [&[&str]; 10] = [
    &["dns", "resolve", "lookup", "namelookup"],
    &["connect", "connecting"],
    &["tls", "ssl", "handshake", "handshaking", "appconnect"],
    &["ttfb", "waiting", "starttransfer", "processing", "header"],
    &["transfer", "receiving"],
    &["sending"],
    &["blocked", "queue"],
    &["setup"],
    &["upload", "uplink"],
    &["download", "downlink"],
];
const PROTOCOLS: [&str; 4] = ["icmp", "http", "tcp", "udp"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Latency,
    Jitter,
    Loss,
    Hops,
    Throughput,
    Availability,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Quantity {
    pub family: Option<Family>,
    statistic: Option<String>,
    phase: Option<&'static str>,
    protocol: Option<&'static str>,
}

fn plainest(words: &[String], spellings: &[&[&'static str]]) -> Option<&'static str> {
    words
        .iter()
        .find_map(|word| spellings.iter().find(|known| known.contains(&word.as_str())))
        .map(|known| known[0])
}

impl Quantity {
    pub fn of(name: &str) -> Self {
        let words = names::words(name);
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let unit = Unit::in_name(name);
        let family = match Better::from_name(name) {
            _ if OutcomeKind::of(name) == Some(OutcomeKind::Loss) => Some(Family::Loss),
            _ if has(&["jitter"]) => Some(Family::Jitter),
            _ if has(&["hop", "hops"]) && unit.is_none() => Some(Family::Hops),
            _ if has(&["availability"]) => Some(Family::Availability),
            Some(Better::Lower) => Some(Family::Latency),
            Some(Better::Higher) => Some(Family::Throughput),
            None => unit.and_then(Unit::better).map(|better| match better {
                Better::Lower => Family::Latency,
                Better::Higher => Family::Throughput,
            }),
        };
        let is_percentile =
            |word: &&String| word.strip_prefix('p').is_some_and(|rest| rest.parse::<u16>().is_ok());
        let statistic = plainest(&words, &STATISTICS)
            .map(str::to_owned)
            .or_else(|| words.iter().find(is_percentile).cloned());
        let protocol = PROTOCOLS.into_iter().find(|protocol| has(&[protocol]));
        Self { family, statistic, phase: plainest(&words, &PHASES), protocol }
    }

    /// Whether the name is that of a measure or a statistic, and so no id's or attribute's.
    pub fn is_named(&self) -> bool {
        self.family.is_some() || self.statistic.is_some() || self.phase.is_some()
    }

    pub fn is_average(&self) -> bool {
        self.statistic.as_deref() == Some(STATISTICS[0][0])
    }

    /// Whether it is a minimum, a maximum or a deviation, as stand beside an average.
    pub fn is_spread(&self) -> bool {
        STATISTICS[1..4].iter().any(|known| self.statistic.as_deref() == Some(known[0]))
    }

    /// Whether the names rule out that the two are one measure.
    pub fn contradicts(&self, other: &Self) -> bool {
        let unusual = |quantity: &Self| quantity.statistic.clone().filter(|_| !quantity.is_average());
        // A plain throughput may be in either direction, but a plain latency is of the whole request.
        let may_lack_phase = self.family == Some(Family::Throughput) && self.phase.zip(other.phase).is_none();
        self.family.zip(other.family).is_some_and(|(a, b)| a != b)
            || self.protocol.zip(other.protocol).is_some_and(|(a, b)| a != b)
            || self.phase != other.phase && !may_lack_phase
            || unusual(self) != unusual(other)
    }
}

/// Whether a cell is the name of a measure, a statistic or a kind of probe.
pub(crate) fn is_metric_name(cell: &str) -> bool {
    let is_name = !cell.contains(['/', ':', '?']) && cell.len() < 80;
    let is_protocol = || names::words(cell).first().is_some_and(|word| PROTOCOLS.contains(&word.as_str()));
    is_name && (Quantity::of(cell).is_named() || is_protocol() && !cell.contains(['.', ' ']))
}
