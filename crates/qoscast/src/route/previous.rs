//! An earlier answer, read back from any of the formats.

use foldhash::HashMap;
use qoscast_core::{Error, Parameter, Result, message};
use serde::Deserialize;
use serde_json::Value;

use super::answer::{FULL_WEIGHT, Role};
use super::formats::{FAILING_MARK, ID_MARK, METADATA_KEY, comment_id};

/// What every format says of a service.
#[derive(Deserialize)]
struct Entry {
    service: String,
    role: Role,
    weight: u32,
}

/// Each service's entry and its place among the backups, by what [`comment_id`] leaves of its id.
#[derive(Default)]
pub(super) struct Previous {
    entries: HashMap<String, (Entry, usize)>,
    backups: usize,
}

fn of_json(text: &str) -> std::result::Result<Vec<Entry>, String> {
    let mut document: Value = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
    let of_envoy = |document: &Value| {
        let priorities = document["endpoints"].as_array().into_iter().flatten();
        let endpoints = priorities.filter_map(|priority| priority["lb_endpoints"].as_array()).flatten();
        let entry = |endpoint: &Value| {
            let own = &endpoint["metadata"]["filter_metadata"][METADATA_KEY];
            let weight = &endpoint["load_balancing_weight"];
            serde_json::json!({"service": own["service"], "role": own["role"], "weight": weight})
        };
        endpoints.map(entry).collect()
    };
    let entries = document.get_mut("services").map(Value::take).unwrap_or_else(|| of_envoy(&document));
    serde_json::from_value(entries).map_err(|cause| cause.to_string())
}

fn of_line(line: &str) -> Option<Entry> {
    if let Some(id) = line.strip_prefix(FAILING_MARK) {
        return Some(Entry { service: serde_json::from_str(id).ok()?, role: Role::Failing, weight: 0 });
    }
    let (settings, id) = line.strip_prefix("server ")?.split_once(ID_MARK)?;
    // The name and the address come before the weight, and may be any word.
    let words = Vec::from_iter(settings.split([' ', '=', ';']));
    let after = &words[words.iter().rposition(|&word| word == "weight")? + 1..];
    let role = if after.contains(&"backup") { Role::Backup } else { Role::Active };
    Some(Entry { service: serde_json::from_str(id).ok()?, role, weight: after.first()?.parse().ok()? })
}

/// A line of another origin is refused, since the new answer may be about to replace the file.
fn of_lines(text: &str) -> std::result::Result<Vec<Entry>, String> {
    let is_frame = |&(number, line): &(usize, &str)| match line.split_once(' ') {
        Some(("backend" | "upstream", _)) => number == 1,
        _ => ["", "}", "balance roundrobin"].contains(&line),
    };
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|line| !is_frame(line));
    lines
        .map(|(number, line)| of_line(line).ok_or_else(|| format!("route did not write line {number}")))
        .collect()
}

impl Previous {
    pub fn parse(text: &str) -> Result<Self> {
        let refuse =
            |cause: String| Error::data(message![Parameter::Previous, " is not an answer of route: {cause}"]);
        let text = text.trim_start_matches('\u{feff}');
        let entries = if text.trim_start().starts_with('{') { of_json(text) } else { of_lines(text) };
        let mut previous = Self::default();
        for mut entry in entries.map_err(refuse)? {
            let place = previous.backups;
            previous.backups += usize::from(entry.role == Role::Backup);
            entry.weight = entry.weight.min(FULL_WEIGHT);
            previous.entries.insert(comment_id(&entry.service).into_owned(), (entry, place));
        }
        match previous.entries.is_empty() {
            true => Err(refuse("it lists no service".into())),
            false => Ok(previous),
        }
    }

    fn entry(&self, service: &str) -> Option<&(Entry, usize)> {
        self.entries.get(&*comment_id(service))
    }

    pub fn role(&self, service: &str) -> Option<Role> {
        self.entry(service).map(|(entry, _)| entry.role)
    }

    /// The weight to hold on to. There is none without an earlier answer, or for a service that was failing.
    pub fn weight(&self, service: &str) -> Option<u32> {
        match self.entry(service) {
            Some((Entry { role: Role::Active, weight, .. }, _)) => Some(*weight),
            Some((Entry { role: Role::Failing, .. }, _)) => None,
            _ => (!self.entries.is_empty()).then_some(0),
        }
    }

    /// 0 for a service that was no backup, and 1 more for each place nearer the front.
    pub fn standing_as_backup(&self, service: &str) -> f32 {
        let backup = self.entry(service).filter(|(entry, _)| entry.role == Role::Backup);
        backup.map_or(0.0, |(_, place)| (self.backups - place) as f32)
    }

    /// The share of the traffic that the service had.
    pub fn shares(&self) -> Option<impl Fn(&str) -> f32> {
        let active = self.entries.values().filter(|(entry, _)| entry.role == Role::Active);
        let total = active.map(|(entry, _)| u64::from(entry.weight)).sum::<u64>().max(1) as f32;
        (!self.entries.is_empty())
            .then_some(move |service: &str| self.weight(service).unwrap_or(0) as f32 / total)
    }
}
