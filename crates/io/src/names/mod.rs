//! What a column's name says of its role. A lower rank is a plainer name.

mod outcome;

pub(crate) use outcome::OutcomeKind;
pub(crate) use qoscast_core::names::{is_coordinate, letters, same, words};
use qoscast_core::{Better, Side};

use crate::cell::Unit;

const SIDE_WORDS: [&[&str]; 2] = [
    &[
        "user",
        "client",
        "source",
        "src",
        "prober",
        "probe",
        "prb",
        "from",
        "origin",
        "vantagepoint",
        "vantage",
        "consumer",
        "caller",
        "sender",
    ],
    &[
        "service",
        "svc",
        "endpoint",
        "target",
        "destination",
        "dest",
        "dst",
        "to",
        "server",
        "webservice",
        "ws",
        "item",
        "callee",
        "receiver",
    ],
];
/// These name a side only where no other column does.
const WEAK_SIDE_WORDS: [&[&str]; 2] = [
    &["uid", "agent", "agentid", "monitor", "monitorid"],
    &["sid", "instance", "url", "peer", "host", "hostname"],
];
/// What may follow a side's word, from the plainest on.
const ID_ENDINGS: [&[&str]; 3] = [
    &["", "s", "id", "machine", "machineid", "node", "nodeid", "host", "hostid", "key", "index"],
    &["name", "hostname", "machinename", "nodename"],
    &["ip", "addr", "address", "ipaddress", "url"],
];
const WEAK_RANK: u8 = ID_ENDINGS.len() as u8;
const TIME_WORDS: [&str; 16] = [
    "time",
    "timestamp",
    "ts",
    "datetime",
    "date",
    "slice",
    "timeslice",
    "slot",
    "timeslot",
    "t",
    "epoch",
    "unixtime",
    "when",
    "period",
    "timestep",
    "unix",
];

/// The side that a name such as `src_city` begins with, and the rest of the name.
pub fn side_prefix(name: &str) -> Option<(Side, String)> {
    let words = words(name);
    let (first, rest) = words.split_first()?;
    let side = Side::BOTH.into_iter().find(|&side| SIDE_WORDS[side as usize].contains(&first.as_str()))?;
    Some((side, rest.join("_")))
}

/// The rank of a name that says outright that its column holds this side's ids.
pub(crate) fn plain_id_rank(name: &str, side: Side) -> Option<u8> {
    let name = letters(name);
    let endings = SIDE_WORDS[side as usize].iter().filter_map(|word| name.strip_prefix(word));
    let rank = endings.filter_map(|ending| ID_ENDINGS.iter().position(|known| known.contains(&ending))).min();
    let weak = WEAK_SIDE_WORDS[side as usize].contains(&name.as_str());
    rank.map(|rank| rank as u8).or(weak.then_some(WEAK_RANK))
}

/// With no plainer name, `client_region` may stand for the client.
pub(crate) fn id_rank(name: &str, side: Side) -> Option<u8> {
    let prefixed = || side_prefix(name).is_some_and(|found| found.0 == side).then_some(WEAK_RANK + 1);
    plain_id_rank(name, side).or_else(prefixed)
}

pub(crate) fn is_id(name: &str) -> bool {
    Side::BOTH.into_iter().any(|side| plain_id_rank(name, side).is_some())
}

/// The rank of an id's name that belongs to neither side, such as `machine_id`.
pub(crate) fn neutral_id_rank(name: &str) -> Option<u8> {
    match letters(name).as_str() {
        "id" => Some(0),
        "machineid" | "nodeid" | "hostid" => Some(1),
        "machine" | "node" | "host" | "hostname" | "name" | "indexlevel0" => Some(2),
        _ => None,
    }
}

/// Whether the name is that of a time, with no word to say which.
pub(crate) fn is_plain_time(name: &str) -> bool {
    let name = letters(name);
    let mut endings = TIME_WORDS.iter().filter_map(|word| name.strip_prefix(word));
    name != "tid" && endings.any(|ending| ["", "id", "utc", "index"].contains(&ending))
}

/// Whether the name may be that of a time: `detect_time` is one, and `connect_time` is not.
pub(crate) fn mentions_time(name: &str) -> bool {
    let timely =
        |word: &String| TIME_WORDS.contains(&word.as_str()) || ["at", "day", "hour"].contains(&word.as_str());
    words(name).iter().any(timely) || letters(name).ends_with("time")
}

pub(crate) fn value_rank(name: &str) -> Option<u8> {
    let words = words(name);
    let general = matches!(words.first().map(String::as_str), Some("value" | "qos" | "measurement"))
        && words.len() <= 2
        || words == ["metric", "value"];
    if general || Better::from_name(name).is_some() {
        // `dst_bandwidth` is more likely what is known of a side than what was measured.
        Some(side_prefix(name).is_some().into())
    } else {
        Unit::in_name(name).map(|_| 2)
    }
}

/// Whether the name says only that its column holds the values.
pub(crate) fn is_bare_value(name: &str) -> bool {
    ["value", "values", "val", "metricvalue", "qos", "measurement", "result"]
        .contains(&letters(name).as_str())
}
