//! The live state as a whole, without the forecaster of recent probes. The fit sees every pair at 100.

use qoscast_core::{Distribution, Query, Store};

use super::*;
use crate::testing::*;

const FIT_ENDS: i64 = 10;

struct Followed {
    fleet: Fleet,
    live: Live,
}

/// An incident's scope, direction, start and end.
type Outline = (Scope, Direction, i64, Option<i64>);

struct Answer {
    distribution: Distribution,
    failure_rate: f32,
    last_measured: Option<i64>,
    measured: bool,
}

impl Followed {
    fn fit(rows: &[Observation]) -> Self {
        let fleet = Fleet::new(rows);
        let world = &fleet.world();
        let (clock, baselines) = (Clock::fit(world, rows), Arc::new(Baselines::fit(world)));
        let log = Log::fit(rows, &fleet.network(), &baselines, &clock, &Run::default()).unwrap();
        let causes = Arc::new(log.causes());
        let failures = Arc::new(FailureModel::fit(world, &clock, &causes));
        let tracking = Some(Tracking { baselines, recent: None, log, causes });
        Self { live: Live { clock, failures, tracking }, fleet }
    }

    fn with(mut self, rows: &[Observation]) -> Self {
        self.fleet.add(rows);
        self.live = self.live.update(&self.fleet.network(), rows, None, &Run::default()).unwrap();
        self
    }

    /// After the fit and before `end`, each probe is 100 unless `change` gives it another value.
    fn until(end: i64, change: impl Fn(u32, u32, i64) -> Option<f32>) -> Self {
        let later = probes(FIT_ENDS..end, |user, service, time| change(user, service, time).or(Some(100.0)));
        Self::fit(&probes(0..FIT_ENDS, |_, _, _| Some(100.0))).with(&later)
    }

    fn incidents(&self) -> Vec<Incident> {
        self.live.incidents(self.live.clock().newest())
    }

    fn outlines(&self) -> Vec<Outline> {
        self.incidents().iter().map(|one| (one.scope, one.direction, one.since, one.until)).collect()
    }

    fn ask(&self, user: u32, service: u32, time: i64) -> Answer {
        let (mut answers, present) = (Vec::new(), self.live.clock().newest());
        self.live.forecast(&self.fleet.network(), &[Query { user, service, time }], present, &mut |one| {
            let Forecast { failure_rate, last_measured, measured, .. } = *one;
            answers.push(Answer {
                distribution: one.distribution.clone(),
                failure_rate,
                last_measured,
                measured,
            });
        });
        answers.remove(0)
    }

    fn reloaded(&self) -> Result<Live> {
        let mut store = Store::default();
        self.live.save(&mut store.writer());
        Live::load(&store.reader(), &self.fleet.world())
    }
}

#[test]
fn a_pair_takes_three_off_probes_and_a_service_four() {
    for (value, direction) in
        [(300.0, Direction::Higher), (30.0, Direction::Lower), (FAILED, Direction::Failing)]
    {
        let of_pair = |end| Followed::until(end, |u, s, _| ([u, s] == [1, 2]).then_some(value)).outlines();
        assert_eq!([of_pair(12), of_pair(13)], [vec![], vec![(pair(1, 2), direction, 10, None)]]);
    }
    let of_service = |users: u32| {
        let rows = probes(10..11, |user, service, _| (service == 2 && user < users).then_some(300.0));
        Followed::until(10, |_, _, _| None).with(&rows).outlines()
    };
    assert_eq!([of_service(3), of_service(4)], [vec![], vec![(service(2), Direction::Higher, 10, None)]]);
}

#[test]
fn a_small_shift_has_to_last_longer() {
    // A probe gives ln(0.95 / 0.02) = 3.86, of which 0.2 + log2(1.1) = 0.3375 counts, against a penalty of 10.
    let after = |count: i64| Followed::until(10 + count, |u, s, _| ([u, s] == [1, 2]).then_some(110.0));
    assert_eq!([7, 8].map(|count| after(count).incidents().len()), [0, 1]);
}

#[test]
fn the_scope_is_the_one_that_is_off() {
    let scope = |off: fn(u32, u32) -> bool| {
        let followed = Followed::until(14, |user, service, _| off(user, service).then_some(300.0));
        Vec::from_iter(followed.incidents().iter().map(|one| (one.scope.0, one.witnesses)))
    };
    assert_eq!(scope(|user, _| user == 4), [([Party::Id(4), Party::All], 8)]);
    assert_eq!(scope(|user, service| user < 3 && service == 5), [([WEST, Party::Id(5)], 3)]);
    assert_eq!(scope(|user, service| user < 3 && service >= 3), [([WEST, EAST], 15)]);
    assert_eq!(scope(|_, _| true), [([Party::All; 2], 64)]);
    assert_eq!(scope(|_, service| service == 3 || service == 4), [(service(3).0, 8), (service(4).0, 8)]);
}

#[test]
fn an_incident_has_its_times_its_factors_and_its_share() {
    let level = |time| [(12..16, 200.0), (16..20, 800.0)].into_iter().find(|step| step.0.contains(&time));
    let followed = Followed::until(23, |_, service, time| Some(level(time).filter(|_| service == 2)?.1));
    assert_eq!(followed.outlines(), [(service(2), Direction::Higher, 12, Some(20))]);
    let Incident { factors, share, .. } = &followed.incidents()[0];
    assert_eq!(Vec::from_iter(factors.iter().map(|step| step.0)), [12, 16]);
    assert_close([factors[0].1, factors[1].1, *share], [200.1 / 100.1, 800.1 / 100.1, 64.95 / 65.0]);

    let is_ordinary = |service, time| {
        followed.live.is_ordinary(&followed.fleet.world(), 0, &Sample { service, time, value: 1.0 })
    };
    assert_eq!([11, 12, 19, 20].map(|time| is_ordinary(2, time)), [true, false, false, true]);
    assert!(is_ordinary(3, 12));
}

#[test]
fn a_pair_s_incident_ends_after_two_ordinary_probes() {
    let after = |end| Followed::until(end, |u, s, time| ([u, s] == [1, 2] && time < 15).then_some(300.0));
    assert_eq!([16, 17].map(|end| after(end).incidents()[0].until), [None, Some(15)]);
}

#[test]
fn an_incident_may_hit_only_some_probes() {
    let fails = |user: u32, time: i64| (i64::from(user) + time) % 2 == 0;
    let followed =
        Followed::until(30, |user, service, time| (service == 2 && fails(user, time)).then_some(FAILED));
    assert_eq!(followed.outlines(), [(service(2), Direction::Failing, 10, None)]);
    assert_close([followed.incidents()[0].share], [0.5]);
}

#[test]
fn an_answer_follows_the_incident_that_covers_it() {
    let followed = Followed::until(20, |_, service, _| {
        [None, Some(300.0), Some(FAILED), None][service as usize % 4].filter(|_| service < 4)
    });
    let median = |user, service, time| followed.ask(user, service, time).distribution.median();
    let now = Query::PRESENT;
    assert_close([median(0, 0, now), median(0, 1, now), median(0, 1, 9)], [100.0, 299.8, 100.0]);
    assert_close([median(Query::UNKNOWN, 1, now) / 299.8], [1.0]);
    // The fit saw no failure in 64 pairs, and the incident has 80 probes.
    let (usual, share) = (0.25 / 65.0, 80.95 / 81.0);
    let failing = |user, service| followed.ask(user, service, now).failure_rate;
    assert_close(
        [failing(Query::UNKNOWN, 0), failing(Query::UNKNOWN, 2)],
        [usual, usual + (1.0 - usual) * share],
    );
    assert!(failing(0, 0) < usual && failing(0, 2) > share);

    let known = |user, time| {
        let answer = followed.ask(user, 0, time);
        (answer.measured, answer.last_measured)
    };
    assert_eq!(
        [known(0, 7), known(0, 99), known(Query::UNKNOWN, 7)],
        [(true, Some(7)), (true, Some(19)), (false, None)]
    );
}

#[test]
fn a_pair_without_a_baseline_is_a_witness_but_no_incident_of_its_own() {
    let fitted =
        || Followed::fit(&probes(0..10, |user, service, _| (user == service && user < 7).then_some(100.0)));
    let slow = |pairs: fn(u32, u32) -> bool| {
        fitted().with(&probes(10..14, |user, service, _| pairs(user, service).then_some(900.0))).outlines()
    };
    assert_eq!(slow(|user, service| [user, service] == [0, 2]), []);
    assert_eq!(slow(|user, service| user != 2 && service == 2), [(service(2), Direction::Higher, 10, None)]);
    assert_eq!(slow(|_, service| service == 7), [], "a newcomer");
}

#[test]
fn a_service_is_silent_after_ten_of_its_gaps() {
    // Its 10 probes came 0.9 apart on average.
    let is_silent = |end| {
        let rows =
            probes(0..end, |user, service, time| (user == 0 && (service != 2 || time < 10)).then_some(100.0));
        let followed = Followed::fit(&rows);
        [2, 3].map(|service| followed.live.is_silent(&followed.fleet.world(), service))
    };
    assert_eq!([is_silent(19), is_silent(20)], [[false, false], [true, false]]);

    let silent = Followed::fit(&[series(0, 2, &[100.0; 3]), series(0, 3, &[100.0; 20])].concat());
    assert!(silent.live.is_silent(&silent.fleet.world(), 2));
    let back = silent.with(&[Observation { user: 0, service: 2, time: 19, value: 100.0 }]);
    assert!(!back.live.is_silent(&back.fleet.world(), 2));
}

#[test]
fn the_state_is_the_same_in_any_batches_and_after_saving() {
    // 300 rounds of 64 probes are three blocks, and the incidents cross their borders.
    let value = |user, service, time| match (user, service, time) {
        (_, 2, 100..) => Some(300.0),
        (1, 5, 20..40) | (4, 6, 120..270) => Some(FAILED),
        _ => None,
    };
    let whole = Followed::until(300, value);
    let expected = [
        (pair(1, 5), Direction::Failing, 20, Some(40)),
        (service(2), Direction::Higher, 100, None),
        (pair(4, 6), Direction::Failing, 120, Some(270)),
    ];
    assert_eq!(whole.outlines(), expected);
    let part = |times| probes(times, |user, service, time| value(user, service, time).or(Some(100.0)));
    let batched = Followed::until(110, value).with(&part(130..300)).with(&part(110..130));
    assert_eq!(batched.incidents(), whole.incidents());
    assert_eq!(whole.reloaded().unwrap().incidents(299), whole.incidents());

    let successor = Followed::fit(&part(50..190));
    let live = successor.live.succeeding(&whole.live, &successor.fleet.world(), Some);
    assert_eq!(Followed { live, ..successor }.outlines()[0], expected[0]);
}

#[test]
fn a_frozen_state_has_no_incidents_and_takes_no_update() {
    let rows = series(0, 0, &[100.0, 300.0, FAILED]);
    let fleet = Fleet::new(&rows);
    let frozen = Followed { live: Live::frozen(&fleet.world(), &rows), fleet };
    assert_eq!(frozen.ask(0, 0, 2).distribution.knots, uniform(90.0, 110.0).knots);
    assert!(
        frozen.reloaded().unwrap().update(&frozen.fleet.network(), &rows, None, &Run::default()).is_err()
    );
}
