//! A route as each load balancer reads it. Ids appear only as JSON strings, and in names made safe.

use std::borrow::Cow;
use std::net::IpAddr;

use qoscast_core::printable;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{Address, Backend, Format, Role, Route};

/// Comes between a server's settings and its id.
pub(super) const ID_MARK: &str = " # ";
pub(super) const FAILING_MARK: &str = "# failing: ";
pub(super) const METADATA_KEY: &str = "qoscast";
/// nginx refuses a comment of 4,096 bytes, and a byte may take six once it is escaped.
const LONGEST_ID: usize = 600;
const LONGEST_NAME: usize = 64;

impl Format {
    pub const NAMED: [(&str, Self); 4] =
        [("haproxy", Self::Haproxy), ("nginx", Self::Nginx), ("envoy", Self::Envoy), ("json", Self::Json)];
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

pub(super) fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len()) && text.chars().all(is_name_character)
}

/// `start`, with a hash that tells `id` from others that start alike.
fn with_hash(start: &str, id: &str) -> String {
    format!("{start}-{:016x}", xxh3_64(id.as_bytes()))
}

fn server_name(id: &str) -> String {
    let safe = id.chars().take(LONGEST_NAME / 2).map(|c| if is_name_character(c) { c } else { '_' });
    if is_name(id) { id.into() } else { with_hash(&safe.collect::<String>(), id) }
}

/// The id, unless it is too long for a comment.
pub(super) fn comment_id(id: &str) -> Cow<'_, str> {
    match id.len() <= LONGEST_ID {
        true => id.into(),
        false => with_hash(&id[..id.floor_char_boundary(LONGEST_ID / 2)], id).into(),
    }
}

impl Route {
    /// A line for each service: what `server` gives and the id, or only a comment for one that is failing.
    fn lines(&self, server: impl Fn(&Backend, &Address, &str) -> String) -> String {
        let line = |backend: &Backend| {
            let id = Value::from(comment_id(&backend.service)).to_string();
            let (id, backup) = (printable(&id), if backend.role == Role::Backup { " backup" } else { "" });
            Some(match backend.role {
                Role::Failing => format!("    {FAILING_MARK}{id}\n"),
                _ => format!(
                    "    server {}{ID_MARK}{id}\n",
                    server(backend, backend.address.as_ref()?, backup)
                ),
            })
        };
        self.services.iter().filter_map(line).collect()
    }

    fn haproxy(&self) -> String {
        let servers = self.lines(|backend, address, backup| {
            // One name that does not resolve is not to keep HAProxy from starting.
            let lookup =
                if address.host().parse::<IpAddr>().is_ok() { "" } else { " init-addr last,libc,none" };
            // Without checks, HAProxy never turns to a backup.
            format!(
                "{} {address} weight {} check{backup}{lookup}",
                server_name(&backend.service),
                backend.weight
            )
        });
        format!("backend {}\n    balance roundrobin\n{servers}", self.name)
    }

    fn nginx(&self) -> String {
        let servers =
            self.lines(|backend, address, backup| format!("{address} weight={}{backup};", backend.weight));
        format!("upstream {} {{\n{servers}}}\n", self.name)
    }

    fn envoy(&self) -> Value {
        let endpoint = |backend: &Backend| {
            let address = backend.address.as_ref()?;
            let mut endpoint = json!({
                "endpoint": {"address": {"socket_address": {"address": address.host(), "port_value": address.port()}}},
                "load_balancing_weight": backend.weight.max(1),
                "metadata": {"filter_metadata": {METADATA_KEY: {"service": backend.service, "role": backend.role}}},
            });
            if backend.role == Role::Failing {
                endpoint["health_status"] = "UNHEALTHY".into();
            }
            Some(endpoint)
        };
        let priorities = self.services.chunk_by(|a, b| a.priority == b.priority).map(|same| {
            json!({"priority": same[0].priority, "lb_endpoints": Vec::from_iter(same.iter().filter_map(endpoint))})
        });
        json!({"cluster_name": self.name, "endpoints": Vec::from_iter(priorities)})
    }

    /// The file's content, in the format that was asked for.
    pub fn text(&self) -> String {
        let document = match self.format {
            Format::Haproxy => return self.haproxy(),
            Format::Nginx => return self.nginx(),
            Format::Envoy => serde_json::to_string_pretty(&self.envoy()),
            Format::Json => serde_json::to_string_pretty(self),
        };
        document.expect("a route is plain data") + "\n"
    }
}
