//! The agent's own list of what it may probe.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use qoscast_core::{Entities, Error, Result};
use tracing::{info, warn};

use crate::endpoint::{Endpoint, Kind};
use crate::measure;

/// These two are what a server takes in one request.
const MOST_TARGETS: usize = 100_000;
const TEXT_BYTES: usize = 2000;

pub struct Target {
    pub service: String,
    pub endpoint: Endpoint,
    /// The service's, with the origin of its first URL as `url`.
    pub attributes: Vec<(String, String)>,
}

/// The targets that give one metric.
pub struct Group {
    pub kind: Kind,
    pub targets: Vec<Arc<Target>>,
}

/// The group with the most targets comes first, so that its metric becomes the default one.
pub struct Targets(pub Vec<Group>);

pub fn check_text(text: &str) -> Result<()> {
    match text.trim().is_empty() || text.len() > TEXT_BYTES || text.contains(|c: char| c.is_ascii_control()) {
        true => Err(Error::data(format!(
            "an id or an attribute is from 1 to {TEXT_BYTES} bytes with no control character, unlike {:?}",
            String::from_iter(text.chars().take(40))
        ))),
        false => Ok(()),
    }
}

fn attributes(services: &Entities, service: u32) -> Vec<(String, String)> {
    let given = services.columns.iter().filter_map(|column| Some((&column.name, column.get(service)?)));
    given.map(|(name, value)| (name.clone(), value.to_owned())).collect()
}

impl Targets {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut rows, mut seen) = (Vec::new(), HashMap::new());
        let mut services = qoscast_io::read_targets(path, |id, service, url| {
            check_text(id)?;
            let endpoint = Endpoint::parse(url)?;
            match seen.insert((service, endpoint.kind), endpoint.uri.clone()) {
                Some(earlier) if earlier == endpoint.uri => return Ok(()),
                Some(_) => {
                    return Err(Error::data(format!(
                        "{id:?} has another URL for {} in an earlier row; give each a service of its own",
                        endpoint.kind.metric()
                    )));
                }
                None if rows.len() == MOST_TARGETS => {
                    return Err(Error::limit(format!("an agent has at most {MOST_TARGETS} targets")));
                }
                None if endpoint.kind == Kind::Icmp => measure::check_icmp_allowed()?,
                None => {}
            }
            rows.push((service, endpoint));
            Ok(())
        })?;
        services
            .columns
            .iter()
            .flat_map(|c| c.values().names().chain([c.name.as_str()]))
            .try_for_each(check_text)
            .map_err(|error| Error::data(error.message()).within(path.display()))?;
        // A ping has no port to send traffic to, so any other URL describes the service better.
        let (pings, others): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.1.kind == Kind::Icmp);
        for (service, endpoint) in others.into_iter().chain(pings) {
            let urls = services.column_mut("url");
            if urls.code(*service).is_none() {
                urls.set(*service, &endpoint.origin());
            }
        }
        let mut groups: Vec<Group> = Vec::new();
        for (service, endpoint) in rows {
            let (kind, attributes) = (endpoint.kind, attributes(&services, service));
            let target =
                Arc::new(Target { service: services.ids.name(service).into(), endpoint, attributes });
            match groups.iter_mut().find(|group| group.kind == kind) {
                Some(group) => group.targets.push(target),
                None => groups.push(Group { kind, targets: vec![target] }),
            }
        }
        groups.sort_by_key(|group| (Reverse(group.targets.len()), group.kind));
        Ok(Self(groups))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.0.iter().flat_map(|group| &group.targets)
    }

    fn describe(&self) -> String {
        let counts =
            self.0.iter().map(|group| format!("{} for {}", group.targets.len(), group.kind.metric()));
        Vec::from_iter(counts).join(", ")
    }
}

pub struct TargetsFile {
    path: PathBuf,
    version: Option<(SystemTime, u64)>,
    pub current: Targets,
}

/// `None` for a pipe, which can be read only once.
fn version(path: &Path) -> Option<(SystemTime, u64)> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some((file.modified().ok()?, file.len()))
}

impl TargetsFile {
    pub fn read(path: &Path) -> Result<Self> {
        let (version, current) = (version(path), Targets::read(path)?);
        info!("targets: {}", current.describe());
        Ok(Self { path: path.to_owned(), version, current })
    }

    /// Reads the file again if it has changed. A fault in it leaves the targets as they were.
    pub fn reload(&mut self) {
        let version = version(&self.path);
        if version.is_some() && version != self.version {
            match Self::read(&self.path) {
                Ok(fresh) => *self = fresh,
                Err(error) => {
                    self.version = version;
                    warn!("the targets stay as they were: {error}");
                }
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn read(text: &str) -> Result<Targets> {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
        std::fs::write(&file, text).unwrap();
        Targets::read(file.path())
    }

    #[test]
    fn the_commonest_kind_comes_first_and_rows_of_a_service_share_attributes() {
        let targets = read(
            "URL;Name;Region\r\nhttp://me:pw@a.example/x?k=1;a;\r\ntcp://a.example:1;a;eu\r\n\
             #tcp://c.example:1;c;eu\r\ntcp://b.example:1;b;us\r\ntcp://b.example:1;b;us\r\n",
        )
        .unwrap();
        assert_eq!(targets.describe(), "2 for tcp_ms, 1 for http_ms");
        let own = [("Region", "eu"), ("url", "http://a.example")].map(|(a, b)| (a.to_owned(), b.to_owned()));
        assert!(targets.all().filter(|target| target.service == "a").all(|target| target.attributes == own));
    }

    #[test]
    fn faults_are_named_with_their_line() {
        for (rows, words) in [
            ("a,tcp://a.example:1,eu\na,tcp://a.example:2,eu", ["3", "another URL"]),
            ("a,tcp://a.example:1,eu\na,http://a.example,us", ["3", "make them agree"]),
            ("a,tcp://a.example:1,eu\n,tcp://a.example:2,eu", ["3", "no service"]),
            ("a,tcp://a.example:1,eu\nb,,eu", ["3", "must begin"]),
            ("", ["lists no", "target"]),
        ] {
            let message = read(&format!("service,url,region\n{rows}\n")).err().unwrap().to_string();
            let message = message.split_once(".csv").unwrap().1;
            assert!(words.iter().all(|word| message.contains(word)), "{message}");
        }
        assert!(read("service,host\na,b\n").err().unwrap().to_string().contains("no url column"));
    }
}
