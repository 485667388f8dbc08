//! Simulated probe logs: geography, shared networks, heavy tails and drift, at any size.

mod incidents;

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use qoscast_core::stats::{Shuffle, mix};
use qoscast_core::{
    ColumnNames, Dataset, Entities, Error, Observation, Result, Run, Side, TimeKind, Timeline,
};
use rayon::prelude::*;

pub use incidents::SimulatedIncident;

const REGIONS: [(&str, f64, f64); 10] = [
    ("us-east", 39.0, -77.5),
    ("eu-west", 51.5, -0.1),
    ("us-west", 37.4, -122.0),
    ("eu-central", 50.1, 8.7),
    ("asia-east", 35.7, 139.7),
    ("asia-southeast", 1.3, 103.8),
    ("asia-south", 19.1, 72.9),
    ("south-america", -23.5, -46.6),
    ("oceania", -33.9, 151.2),
    ("africa-south", -26.2, 28.0),
];
const EARTH_RADIUS_KM: f64 = 6371.0;
/// There and back through fibre, on a route half as long again as the great circle.
const MILLISECONDS_PER_KM: f64 = 0.015;
const FIRST_OF_JANUARY_2025_MS: i64 = 1_735_689_600_000;
const SLICE_MS: i64 = 15 * 60 * 1000;
const SLICES_PER_DAY: f64 = 96.0;
const MOST_ENTITIES: usize = 20_000_000;

/// The size and kind of a simulated log of latencies in milliseconds.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulation {
    pub users: usize,
    pub services: usize,
    pub rows: u64,
    /// About so many measurements of each measured pair; more if the pairs run out.
    pub repeats: u64,
    /// Quarter-hours; 0 for a log without time.
    pub slices: u32,
    /// The users and the services are the same machines, so `services` is not used.
    pub mesh: bool,
    /// The share of the probes that fail, most of them at a few services.
    pub failures: f64,
    /// Slowdowns and outages in the second half of the log; the last one lasts.
    pub incidents: u32,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            users: 100,
            services: 200,
            rows: 4000,
            repeats: 1,
            slices: 0,
            mesh: false,
            failures: 0.0,
            incidents: 0,
        }
    }
}

#[derive(Clone, Copy)]
struct Host {
    region: usize,
    network: u64,
    provider: u64,
    latitude: f64,
    longitude: f64,
    /// The access link of a user, or the processing time of a service.
    delay: f64,
}

/// Random numbers that are a function of what they are about, so that no table of pairs is needed.
#[derive(Clone, Copy)]
struct HashRng(u64);

impl HashRng {
    fn about(self, what: &str) -> Self {
        what.bytes().fold(self, |rng, byte| Self(rng.0.rotate_left(7) ^ u64::from(byte))).of(0)
    }

    fn of(self, number: u64) -> Self {
        Self(mix(self.0 ^ mix(number)))
    }

    fn uniform(self) -> f64 {
        ((self.0 >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
    }

    fn normal(self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.of(1).uniform()).cos()
    }

    /// One of `count` things, the first ones more often.
    fn popular(self, count: u64) -> u64 {
        (self.uniform().powf(1.7) * count as f64) as u64
    }
}

/// A simulated network, which gives any part of its log on demand.
pub struct Network {
    plan: Simulation,
    rng: HashRng,
    hosts: [Vec<Host>; 2],
    /// The entities, names and timeline of the log, without rows.
    pub frame: Dataset,
    pub incidents: Vec<SimulatedIncident>,
}

impl Simulation {
    pub fn network(&self, run: &Run) -> Result<Network> {
        let plan = Self { services: if self.mesh { self.users } else { self.services }, ..self.clone() };
        let sizes = [plan.users, plan.services];
        if sizes.iter().any(|size| !(1 + usize::from(plan.mesh)..=MOST_ENTITIES).contains(size)) {
            return Err(Error::usage(format!(
                "users and services are from 1 (2 in a mesh) to {MOST_ENTITIES}"
            )));
        }
        if plan.rows == 0 || plan.repeats == 0 || !(0.0..1.0).contains(&plan.failures) {
            return Err(Error::usage("rows and repeats are at least 1, and failures a share below 1"));
        }
        let end = FIRST_OF_JANUARY_2025_MS + i64::from(plan.slices) * SLICE_MS - 1;
        let timeline = (plan.slices > 0)
            .then(|| Timeline::covering(TimeKind::Instant, FIRST_OF_JANUARY_2025_MS, end, SLICE_MS))
            .transpose()?;
        let rng = HashRng(mix(run.seed));
        let hosts = Side::BOTH.map(|side| {
            let count = sizes[side as usize] as u64;
            (0..count).map(|index| plan.host(rng, side, index, count)).collect::<Vec<_>>()
        });
        let [users, services] = Side::BOTH.map(|side| Arc::new(plan.entities(side, &hosts[side as usize])));
        let names = ColumnNames {
            time: timeline.map(|_| "time".into()),
            value: "latency_ms".into(),
            ..Default::default()
        };
        let frame =
            Dataset { users, services, timeline, names, unit: Some("ms".into()), ..Dataset::default() };
        let incidents = incidents::plan(&plan, rng.about("incident"), &hosts, &frame)?;
        Ok(Network { plan, rng, hosts, frame, incidents })
    }

    pub fn dataset(&self, run: &Run) -> Result<Dataset> {
        let network = self.network(run)?;
        Ok(network.frame.with_rows(network.rows(0..self.rows)))
    }

    fn host(&self, rng: HashRng, side: Side, index: u64, count: u64) -> Host {
        let own = rng.about(if self.mesh { "machine" } else { side.noun() }).of(index);
        let region = own.about("region").popular(REGIONS.len() as u64) as usize;
        let network = region as u64 * 1000 + own.about("network").popular((count.isqrt() / 4).clamp(2, 1000));
        let provider = own.about("provider").popular(count.isqrt().max(2));
        let (shared, typical) = match side {
            Side::User => (rng.about("access").of(network), 8.0),
            Side::Service => (rng.about("backend").of(provider), 15.0),
        };
        Host {
            region,
            network,
            provider,
            latitude: REGIONS[region].1 + 3.0 * own.about("north").normal(),
            longitude: REGIONS[region].2 + 4.0 * own.about("east").normal(),
            delay: typical * (0.7 * shared.normal() + 0.6 * own.about(side.noun()).normal()).exp(),
        }
    }

    fn entities(&self, side: Side, hosts: &[Host]) -> Entities {
        let prefix = if self.mesh { "m" } else { &side.noun()[..1] };
        let ids = (0..hosts.len()).map(|index| format!("{prefix}{index}")).collect();
        let mut entities = Entities { ids, columns: Vec::new() };
        let mut describe = |name: &str, text: &dyn Fn(&Host) -> String| {
            let column = entities.column_mut(name);
            (0..).zip(hosts).for_each(|(entity, host)| column.set(entity, &text(host)));
        };
        describe("region", &|host| REGIONS[host.region].0.into());
        // The numbers are in the range that is reserved for private use.
        describe("network", &|host| format!("AS{}", 4_200_000_000 + host.network));
        if side == Side::Service {
            describe("provider", &|host| format!("provider-{}", host.provider));
        }
        describe("latitude", &|host| format!("{:.2}", host.latitude));
        describe("longitude", &|host| format!("{:.2}", host.longitude));
        entities
    }
}

impl Network {
    /// A part of the log, which is in order of time.
    pub fn rows(&self, range: Range<u64>) -> Vec<Observation> {
        (range.start as usize..range.end as usize)
            .into_par_iter()
            .map(|index| self.row(index as u64))
            .collect()
    }

    fn row(&self, index: u64) -> Observation {
        let Simulation { users, services, rows, repeats, slices, mesh, .. } = self.plan;
        let targets = services as u64 - u64::from(mesh);
        let cells = users as u64 * targets;
        let pairs = rows.div_ceil(repeats).min(cells);
        let probe = self.rng.about("probe").of(index);
        let pair = if pairs == rows { index } else { probe.0 % pairs };
        let cell = Shuffle::new(cells, self.rng.0).at(pair);
        let (user, service) = (cell / targets, cell % targets);
        let service = service + u64::from(mesh && service >= user);
        let time = (u128::from(index) * u128::from(slices) / u128::from(rows)) as u64;
        let value = self.latency(user, service, time, probe);
        let time = self.frame.timeline.map_or(0, |timeline| timeline.start_of(time as u32).at);
        Observation { user: user as u32, service: service as u32, time, value }
    }

    fn latency(&self, user: u64, service: u64, time: u64, probe: HashRng) -> f32 {
        let (from, to) = (self.hosts[0][user as usize], self.hosts[1][service as usize]);
        let health = self.rng.about("health").of(service);
        let flaky = health.uniform() < 0.1;
        if probe.about("fails").uniform() < self.plan.failures * if flaky { 8.2 } else { 0.2 } {
            return Observation::FAILED;
        }
        let hits = self.incidents.iter().filter(|incident| incident.hits([user, service], [from, to], time));
        let Some(slowdown) = hits.map(|incident| incident.factor).product::<Option<f64>>() else {
            return Observation::FAILED;
        };
        let route = self.rng.about("route").of(from.network).of(to.region as u64).normal();
        let own = self.rng.about("pair").of(user).of(service).normal();
        let travel = distance_km(from, to) * MILLISECONDS_PER_KM * (0.15 * route + 0.05 * own).exp();
        let mut load = 1.0;
        if self.plan.slices > 0 {
            let day = time as f64 / SLICES_PER_DAY + to.longitude / 360.0;
            let (era, within) = (time / 24, (time % 24) as f64 / 24.0);
            let drift = (1.0 - within) * health.of(era).normal() + within * health.of(era + 1).normal();
            load = (0.25 * (TAU * day).sin() + 0.5 * drift).exp();
        }
        let queued = probe.about("queued").uniform() < if flaky { 0.15 } else { 0.03 };
        let spike = if queued { probe.about("spike").uniform().powf(-0.6).min(100.0) } else { 1.0 };
        let value = (travel + from.delay + to.delay * load)
            * slowdown
            * spike
            * (0.06 * probe.about("jitter").normal()).exp();
        ((value * 100.0).round() / 100.0) as f32
    }
}

fn distance_km(a: Host, b: Host) -> f64 {
    let [lat_a, lat_b, apart] = [a.latitude, b.latitude, a.longitude - b.longitude].map(f64::to_radians);
    let cosine = lat_a.sin() * lat_b.sin() + lat_a.cos() * lat_b.cos() * apart.cos();
    EARTH_RADIUS_KM * cosine.clamp(-1.0, 1.0).acos()
}
