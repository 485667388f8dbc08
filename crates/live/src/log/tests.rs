use std::ops::Range;

use qoscast_core::Store;

use super::*;
use crate::Scope;
use crate::testing::*;

/// Blocks of two rounds of one user's probes, which lets a short log have many.
const BLOCK: usize = 2 * SIZE as usize;

/// Service 1 fails from 12 to 16, and service 2 is slow from 15 on.
fn rounds(times: Range<i64>) -> Vec<Observation> {
    probes(times, |user, service, time| match (user, service, time) {
        (0, 1, 12..16) => Some(FAILED),
        (0, 2, 15..) => Some(300.0),
        _ => (user == 0).then_some(100.0),
    })
}

const INCIDENTS: [(i64, Option<i64>); 2] = [(12, Some(16)), (15, None)];

struct Fitted {
    fleet: Fleet,
    baselines: Baselines,
    clock: Clock,
}

impl Fitted {
    /// On the rounds before 10, with a clock that has seen those before 30.
    fn new() -> Self {
        let fleet = Fleet::new(&rounds(0..10));
        Self {
            baselines: Baselines::fit(&fleet.world()),
            clock: Clock::fit(&fleet.world(), &rounds(0..30)),
            fleet,
        }
    }

    fn add(&self, log: &Log, rows: &[Observation]) -> Log {
        log.with_rows(rows, &self.fleet.network(), &self.baselines, &self.clock, &Run::default()).unwrap()
    }

    fn log(&self, times: Range<i64>) -> Log {
        self.add(&Log { block_size: BLOCK, ..Log::new(&self.fleet.world()) }, &rounds(times))
    }

    fn spans(&self, log: &Log) -> Vec<(i64, Option<i64>)> {
        log.causes().incidents(&self.clock, 29).iter().map(|one| (one.since, one.until)).collect()
    }
}

fn times(log: &Log) -> Vec<i64> {
    log.blocks.iter().flat_map(|block| &block.probes).map(|probe| probe.row.time).collect()
}

#[test]
fn only_the_blocks_from_the_oldest_new_row_on_are_searched_again() {
    let fitted = Fitted::new();
    let whole = fitted.log(10..30);
    assert_eq!(fitted.spans(&whole), INCIDENTS);
    let early = fitted.log(10..15);
    let gapped = fitted.add(&early, &rounds(20..30));
    let filled = fitted.add(&gapped, &rounds(15..20));
    assert_eq!((fitted.spans(&filled), times(&filled)), (INCIDENTS.into(), times(&whole)));
    let shared = |a: &Log, b: &Log| a.blocks.iter().zip(&b.blocks).filter(|(a, b)| Arc::ptr_eq(a, b)).count();
    assert_eq!([shared(&early, &gapped), shared(&gapped, &filled)], [2, 2]);
}

#[test]
fn dropped_blocks_leave_their_causes_and_take_no_late_rows() {
    let fitted = Fitted::new();
    let mut log = fitted.log(10..28);
    (0..7).for_each(|_| log.drop_oldest());
    let log = fitted.add(&log, &[rounds(11..12), rounds(28..30)].concat());
    assert_eq!((fitted.spans(&log), times(&log)), (INCIDENTS.into(), times(&fitted.log(24..30))));
}

#[test]
fn a_log_continues_the_causes_from_before_it() {
    let fitted = Fitted::new();
    let earlier = fitted.log(10..30).causes().rescoped(Some::<Scope>);
    let continued = |times| {
        fitted.log(times).continuing(earlier.clone(), &fitted.fleet.world(), &fitted.baselines, &fitted.clock)
    };
    let log = continued(20..28);
    assert_eq!(times(&log), times(&fitted.log(20..28)));
    assert_eq!(fitted.spans(&fitted.add(&log, &rounds(19..20))), INCIDENTS);
    assert!(!continued(12..30).truncated);
}

#[test]
fn a_fit_s_log_has_its_newest_rows() {
    let log = Log::new(&Fleet::new(&[]).world());
    let latest = log.latest(&series(0, 0, &vec![1.0; 150_000]));
    assert_eq!((latest.len(), latest[0].time), (17 * 8192, 150_000 - 17 * 8192));
}

#[test]
fn a_log_that_no_fit_gives_is_refused() {
    let fitted = Fitted::new();
    let world = &fitted.fleet.world();
    let sound = fitted.add(&Log::new(world), &rounds(10..20));
    let load = |change: &fn(&mut Log, &mut Vec<Probe>)| {
        let (mut log, mut probes, mut store) =
            (sound.clone(), sound.blocks[0].probes.clone(), Store::default());
        change(&mut log, &mut probes);
        log.save(&mut store.writer());
        store.writer().put_records("probes", &probes);
        Log::load(&store.reader(), world).ok()
    };
    let changes: [fn(&mut Log, &mut Vec<Probe>); 9] = [
        |_, _| {},
        |log, _| log.block_size = 100,
        |_, probes| probes.clear(),
        |log, probes| (log.truncated, log.blocks, *probes) = (true, Vec::new(), Vec::new()),
        |_, probes| probes[0].row.value = -1.0,
        |_, probes| probes[79].row.service = SIZE,
        |_, probes| probes[0].inferred[1] = 100.0,
        |_, probes| probes.swap(0, 1),
        |log, _| log.ended = Arc::new(log.causes().rescoped(|_| Some(service(SIZE)))),
    ];
    assert_eq!(fitted.spans(&load(&changes[0]).unwrap()), INCIDENTS);
    assert_eq!(changes[1..].iter().position(|change| load(change).is_some()), None);
}
