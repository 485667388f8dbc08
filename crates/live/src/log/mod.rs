//! The latest probes in order of time, and the causes found in them.
//!
//! The log is cut into blocks by counting. Each is searched together with the one before, from the
//! causes which that search left open. New rows redo the searches from their block on, so the work
//! is bounded and the result is that of having had all the rows at once.

#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use qoscast_core::{Error, Observation, Query, Reader, Result, Run, Side, World, Writer};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::baseline::Baselines;
use crate::causes::{self, Cause, Causes};
use crate::{Clock, Network};

/// A block holds about so many probes of each pair, within these bounds.
const PROBES_PER_PAIR: usize = 8;
const BLOCK_SIZES: [usize; 2] = [1 << 13, 1 << 17];
/// The log holds at least so many probes and blocks. Older rows no longer change the causes.
const PROBES_HELD: usize = 1 << 17;
const BLOCKS_HELD: usize = 4;
const ENDED_CAUSES_HELD: usize = 2000;
/// A service is silent after so many of its usual gaps between probes.
const SILENT_GAPS: f64 = 10.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Probe {
    pub row: Observation,
    /// What the model expects of a pair whose ends the fit knew, but gave it no baseline; otherwise zeros.
    pub inferred: [f32; 2],
}

impl Probe {
    fn order(&self) -> (i64, u32, u32, u32) {
        (self.row.time, self.row.user, self.row.service, self.row.value.to_bits())
    }
}

/// The result of a block's search.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SearchResult {
    /// Those that ended before the probes of the search began, and are final.
    pub closed: Vec<Cause>,
    pub open: Vec<Cause>,
}

struct Block {
    probes: Vec<Probe>,
    found: SearchResult,
}

#[derive(Clone)]
pub(crate) struct Log {
    block_size: usize,
    /// Whether blocks were dropped. The first one is then final, and only the start of the second.
    truncated: bool,
    blocks: Vec<Arc<Block>>,
    /// The closed causes of the dropped blocks.
    ended: Arc<Vec<Cause>>,
    /// Per service, the time of its last probe.
    last_probes: OnceLock<Arc<[i64]>>,
}

fn as_probes(rows: &[Observation], network: &Network, baselines: &Baselines) -> Vec<Probe> {
    let lacks = |row: &&Observation| {
        !row.failed()
            && baselines.fitted(row.user, row.service).is_none()
            && baselines.can_infer([row.user, row.service])
    };
    let of_chunk = |rows: &[Observation]| {
        let queries: Vec<Query> = rows.iter().filter(lacks).map(Observation::query).collect();
        let mut inferred = Vec::with_capacity(queries.len());
        if !queries.is_empty() {
            network
                .model
                .forecast(&network.world, &queries, &mut |usual| inferred.push(baselines.inferred(usual)));
        }
        let mut inferred = inferred.into_iter();
        let probe = |row: &Observation| Probe {
            row: *row,
            inferred: lacks(&row).then(|| inferred.next()).flatten().unwrap_or_default(),
        };
        Vec::from_iter(rows.iter().map(probe))
    };
    rows.par_chunks(256).flat_map_iter(of_chunk).collect()
}

impl Log {
    fn new(world: &World) -> Self {
        let pairs: usize =
            (0..world.history.users()).map(|u| world.history.pair_count(Side::User, u) as usize).sum();
        let block_size = (PROBES_PER_PAIR * pairs).clamp(BLOCK_SIZES[0], BLOCK_SIZES[1]);
        Self {
            block_size,
            truncated: false,
            blocks: Vec::new(),
            ended: Arc::default(),
            last_probes: OnceLock::new(),
        }
    }

    fn most_blocks(&self) -> usize {
        (PROBES_HELD.div_ceil(self.block_size) + 1).max(BLOCKS_HELD)
    }

    /// The newest of a fit's rows: as many as the log holds, and any of the same time.
    fn latest(&self, rows: &[Observation]) -> Vec<Observation> {
        let most = self.most_blocks() * self.block_size;
        let every = rows.len().div_ceil(most).max(1);
        let mut times = Vec::from_iter(rows.iter().step_by(every).map(|row| row.time));
        let older = times.len().saturating_sub(most / every);
        let from = if older == 0 { 0 } else { *times.select_nth_unstable(older).1 };
        rows.par_iter().filter(|row| row.time >= from).copied().collect()
    }

    /// The log of a fit, whose `rows` may be far more than it holds.
    pub fn fit(
        rows: &[Observation],
        network: &Network,
        baselines: &Baselines,
        clock: &Clock,
        run: &Run,
    ) -> Result<Self> {
        let log = Self::new(&network.world);
        log.with_rows(&log.latest(rows), network, baselines, clock, run)
    }

    pub fn with_rows(
        &self,
        rows: &[Observation],
        network: &Network,
        baselines: &Baselines,
        clock: &Clock,
        run: &Run,
    ) -> Result<Self> {
        let mut fresh = as_probes(rows, network, baselines);
        if let Some(last_final) = self.blocks.first().filter(|_| self.truncated).and_then(|b| b.probes.last())
        {
            fresh.retain(|probe| probe.order() >= last_final.order());
        }
        let Some(oldest) = fresh.iter().map(Probe::order).min() else { return Ok(self.clone()) };
        // A block that has strays is searched again too, since they may no longer be strays.
        let stays = |block: &Arc<Block>| {
            let last = block.probes[block.probes.len() - 1];
            block.probes.len() == self.block_size && last.order() <= oldest && last.row.time <= clock.newest()
        };
        let kept = self.blocks.partition_point(stays).max(self.truncated.into());
        fresh.extend(self.blocks[kept..].iter().flat_map(|block| &block.probes));
        fresh.par_sort_by_key(Probe::order);

        let mut next =
            Self { blocks: self.blocks[..kept].to_vec(), last_probes: OnceLock::new(), ..self.clone() };
        for probes in fresh.chunks(self.block_size) {
            run.check()?;
            next.push_block(probes, &[], &network.world, baselines, clock);
            if next.blocks.len() > self.most_blocks() {
                next.drop_oldest();
            }
        }
        Ok(next)
    }

    /// `earlier` are the causes from before the log, for its first block.
    fn push_block(
        &mut self,
        probes: &[Probe],
        earlier: &[Cause],
        world: &World,
        baselines: &Baselines,
        clock: &Clock,
    ) {
        let (before, open) = self.blocks.last().map_or((&[][..], earlier), |b| (&b.probes, &b.found.open));
        let found = causes::search([before, probes], open, world, baselines, clock);
        self.blocks.push(Arc::new(Block { probes: probes.to_vec(), found }));
    }

    /// The same probes, searched as the continuation of a longer log that had the `earlier` causes.
    pub fn continuing(
        &self,
        mut earlier: Vec<Cause>,
        world: &World,
        baselines: &Baselines,
        clock: &Clock,
    ) -> Self {
        // The first block becomes final, which only a full one can.
        let [first, _, ..] = &self.blocks[..] else { return self.clone() };
        earlier.retain(|cause| cause.since() < first.probes[0].row.time);
        if earlier.is_empty() {
            return self.clone();
        }
        earlier.sort_by_key(|cause| cause.until().unwrap_or(i64::MAX));
        let ended = earlier.partition_point(|cause| cause.until().is_some());
        earlier.drain(..ended.saturating_sub(ENDED_CAUSES_HELD));
        let mut next = Self { truncated: true, blocks: Vec::new(), ended: Arc::default(), ..self.clone() };
        self.blocks
            .iter()
            .for_each(|block| next.push_block(&block.probes, &earlier, world, baselines, clock));
        next
    }

    fn drop_oldest(&mut self) {
        let ended = Arc::make_mut(&mut self.ended);
        ended.extend(self.blocks.remove(0).found.closed.iter().cloned());
        ended.drain(..ended.len().saturating_sub(ENDED_CAUSES_HELD));
        self.truncated = true;
    }

    pub fn causes(&self) -> Causes {
        let closed = self.blocks.iter().flat_map(|block| &block.found.closed);
        let open = self.blocks.last().into_iter().flat_map(|block| &block.found.open);
        Causes::new(self.ended.iter().chain(closed).chain(open).cloned().collect())
    }

    pub fn is_silent(&self, world: &World, clock: &Clock, service: u32) -> bool {
        let (Some(oldest), count) = (self.blocks.first(), world.history.count(Side::Service, service)) else {
            return false;
        };
        let last_probes = self.last_probes.get_or_init(|| {
            let mut last = vec![oldest.probes[0].row.time; world.features[1].len()];
            let rows = self.blocks.iter().flat_map(|block| &block.probes).map(|probe| probe.row);
            rows.filter(|row| row.time <= clock.newest())
                .for_each(|row| last[row.service as usize] = row.time);
            last.into()
        });
        let Some(&last) = last_probes.get(service as usize).filter(|_| count > 1 && world.timeline.is_some())
        else {
            return false;
        };
        let usual_gap = (last - clock.first()).max(0) as f64 / f64::from(count);
        (clock.newest() - last) as f64 > (SILENT_GAPS * usual_gap).max(3.0 * clock.cadence())
    }

    pub fn save(&self, out: &mut Writer) {
        let found = Vec::from_iter(self.blocks.iter().map(|block| &block.found));
        out.put_json("causes", &(self.block_size, self.truncated, &*self.ended, found));
        out.put_records(
            "probes",
            &Vec::from_iter(self.blocks.iter().flat_map(|block| block.probes.iter().copied())),
        );
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (block_size, truncated, ended, found): (usize, bool, Vec<Cause>, Vec<SearchResult>) =
            saved.get_json("causes")?;
        let probes: Vec<Probe> = saved.get_records("probes")?;
        let sound = |probe: &Probe| {
            let known = |side: Side| (probe.row.entity(side) as usize) < world.features[side as usize].len();
            probe.row.is_valid()
                && Side::BOTH.into_iter().all(known)
                && probe.inferred.iter().all(|x| x.abs() < 100.0)
        };
        let mut causes = found.iter().flat_map(|found| found.closed.iter().chain(&found.open)).chain(&ended);
        let whole = (BLOCK_SIZES[0]..=BLOCK_SIZES[1]).contains(&block_size)
            && probes.len().div_ceil(block_size) == found.len()
            && found.len() >= truncated.into()
            && probes.iter().all(sound)
            && probes.is_sorted_by_key(Probe::order)
            && causes.all(|cause| cause.is_valid(world));
        if !whole {
            return Err(Error::damaged("its incidents are not valid"));
        }
        let block =
            |(probes, found): (&[Probe], SearchResult)| Arc::new(Block { probes: probes.to_vec(), found });
        let blocks = probes.chunks(block_size).zip(found).map(block).collect();
        Ok(Self { block_size, truncated, blocks, ended: Arc::new(ended), last_probes: OnceLock::new() })
    }
}
