//! Simulated incidents.

use std::ops::Range;

use qoscast_core::{Dataset, Error, Result, Side};

use super::{HashRng, Host, REGIONS, Simulation};

const MOST_INCIDENTS: u32 = 1000;
const FEWEST_SLICES: u32 = 8;

#[derive(Clone, Copy, Debug)]
enum Affected {
    All,
    Host(u64),
    Region(usize),
}

/// What was done to a simulated network, in the terms of `qoscast incidents`.
#[derive(Clone, Debug)]
pub struct SimulatedIncident {
    pub user: Option<String>,
    pub service: Option<String>,
    /// `None` for an outage.
    pub factor: Option<f64>,
    pub since: String,
    pub until: Option<String>,
    parties: [Affected; 2],
    slices: Range<u64>,
}

impl SimulatedIncident {
    pub(super) fn hits(&self, numbers: [u64; 2], hosts: [Host; 2], slice: u64) -> bool {
        let covers = |side: usize| match self.parties[side] {
            Affected::All => true,
            Affected::Host(number) => number == numbers[side],
            Affected::Region(region) => region == hosts[side].region,
        };
        self.slices.contains(&slice) && covers(0) && covers(1)
    }
}

/// Services, users and pairs of regions take turns, and so do slowdowns and outages.
pub(super) fn plan(
    plan: &Simulation,
    rng: HashRng,
    hosts: &[Vec<Host>; 2],
    frame: &Dataset,
) -> Result<Vec<SimulatedIncident>> {
    let Some(timeline) =
        frame.timeline.filter(|_| plan.slices >= FEWEST_SLICES && plan.incidents <= MOST_INCIDENTS)
    else {
        return match plan.incidents {
            0 => Ok(Vec::new()),
            _ => Err(Error::usage(format!(
                "a log has up to {MOST_INCIDENTS} incidents, if it has {FEWEST_SLICES} slices or more"
            ))),
        };
    };
    let (slices, count) = (u64::from(plan.slices), u64::from(plan.incidents));
    let incident = |number: u64| {
        let (own, turn) = (rng.of(number), count - 1 - number);
        let [user, service] = [0, 1].map(|side| own.of(side).0 % hosts[side as usize].len() as u64);
        let parties = match turn % 3 {
            0 => [Affected::All, Affected::Host(service)],
            1 => [Affected::Host(user), Affected::All],
            _ => [
                Affected::Region(hosts[0][user as usize].region),
                Affected::Region(hosts[1][service as usize].region),
            ],
        };
        let [user, service] = Side::BOTH.map(|side| match parties[side as usize] {
            Affected::All => None,
            Affected::Host(number) => Some(frame.entities(side).ids.name(number as u32).to_owned()),
            Affected::Region(region) => Some(format!("region={}", REGIONS[region].0)),
        });
        let length = (slices / (4 * count)).clamp(2, slices / 4);
        let end = slices / 2 + (number + 1) * (slices - slices / 2) / count;
        let time = |slice: u64| timeline.start_of(slice as u32).to_string();
        SimulatedIncident {
            user,
            service,
            factor: (turn % 2 == 1).then(|| (4.0 + 6.0 * own.about("factor").uniform()).round()),
            since: time(end - length),
            until: (end < slices).then(|| time(end)),
            parties,
            slices: end - length..end,
        }
    };
    Ok((0..count).map(incident).collect())
}
