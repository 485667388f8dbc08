use super::evidence::Evidence;
use super::*;
use crate::baseline::{Baseline, Baselines};
use crate::log::{Probe, SearchResult};
use crate::nearby::Held;
use crate::testing::*;

/// Service 0 is four times as slow.
fn slow(since: i64, last_seen: i64, until: Option<i64>) -> Cause {
    Cause {
        scope: service(0),
        direction: Direction::Higher,
        since,
        last_seen,
        until,
        steps: vec![Step { since, shift: 4_f32.ln() }],
        shape: Shape::default(),
        scatter: 0.0,
        gap: 2,
        share: 1.0,
        confidence: 1.0,
        witnesses: 3,
    }
}

fn failing(since: i64, last_seen: i64) -> Cause {
    Cause { direction: Direction::Failing, steps: Vec::new(), ..slow(since, last_seen, None) }
}

fn episodes(spans: &[[i64; 2]]) -> Vec<Cause> {
    spans.iter().map(|&[since, until]| slow(since, until - 1, Some(until))).collect()
}

/// Each incident's start, end and number of episodes.
fn spans(causes: Vec<Cause>, present: i64) -> Vec<(i64, Option<i64>, usize)> {
    let incidents = Causes::new(causes).incidents(&Clock::default(), present);
    incidents.iter().map(|one| (one.since, one.until, one.episodes)).collect()
}

/// For a pair whose level is 1, with `values` from time 10 on: those in ordinary times, and the effects.
fn separate(causes: Vec<Cause>, values: &[f32], time: i64, shifts: Shifts) -> (Vec<Held>, Vec<Effect>) {
    let fleet = Fleet::new(&series(0, 0, &[1e-9]));
    let asked = PairAt {
        ends: [0, 0],
        time,
        clock: &Clock::default(),
        scale: Baselines::fit(&fleet.world()).scale(),
        shifts,
        baseline: &|| Baseline { level: 0.0, noise: 0.02, rates: [0.0; 3] },
    };
    let held = (10..).zip(values).map(|(time, &value)| Held { time, value, in_outage: false });
    let (mut samples, mut effects) = (Vec::from_iter(held), Vec::new());
    Causes::new(causes).separate(&fleet.world(), &asked, &mut samples, &mut effects);
    (samples, effects)
}

fn effect(cause: Cause, values: &[f32], time: i64) -> Effect {
    separate(vec![cause], values, time, Shifts::All).1[0]
}

#[test]
fn a_cause_that_is_not_seen_loses_its_chance() {
    // It lasted 8, and its probes come 2 apart.
    let cause = || Cause { confidence: 0.8, ..slow(10, 18, None) };
    assert_close([18, 28, 58].map(|time| effect(cause(), &[], time).chance), [1.0, 0.4, 0.16]);
    assert_eq!([108, 109].map(|present| spans(vec![cause()], present)[0].1), [None, Some(18)]);
    assert_eq!([9, 109].map(|time| separate(vec![cause()], &[], time, Shifts::All).1.len()), [0, 0]);
    assert_close([effect(slow(10, 18, Some(30)), &[], 28).chance], [1.0]);
}

#[test]
fn three_close_episodes_are_one_incident_that_counts_in_its_pauses() {
    let flaps = || episodes(&[[0, 2], [100, 104], [110, 112], [122, 124]]);
    assert_eq!(spans(flaps(), 139), [(0, Some(2), 1), (100, None, 3)]);
    assert_eq!(spans(flaps(), 140)[1], (100, Some(124), 3));
    assert_eq!(spans(episodes(&[[100, 104], [110, 112], [123, 125]]), 126).len(), 3);
    let small = |cause| Cause { steps: vec![Step { since: 0, shift: 0.39 }], ..cause };
    assert_eq!(spans(flaps().into_iter().map(small).collect(), 126).len(), 4);

    let partial = flaps().into_iter().map(|cause| Cause { share: 0.75, ..cause }).collect();
    let pause = separate(partial, &[], 124, Shifts::All).1[0];
    assert_close([pause.since as f32, pause.factor, pause.chance], [100.0, 4.0, 0.75 * 8.0 / 24.0]);
}

#[test]
fn an_outage_ends_a_slowdown() {
    let end = |outage| spans(vec![slow(10, 18, None), outage], 25)[0].1;
    assert_eq!([failing(20, 25), failing(18, 25)].map(end), [Some(20), None]);
    let (partial, over) =
        (Cause { share: 0.9, ..failing(20, 25) }, Cause { until: Some(23), ..failing(20, 22) });
    assert_eq!([partial, over].map(end), [None, None]);
}

#[test]
fn a_pair_s_own_probes_set_its_part_in_a_cause() {
    let cause = || Cause { scatter: 0.3, ..slow(10, 20, None) };
    // The median of the multiples 2, 2 and 2, and of two more at 1.
    let (samples, effects) = separate(vec![cause()], &[16.0, 16.0, 16.0, 1.0], 13, Shifts::All);
    assert_close([samples[0].value, samples[3].value, effects[0].factor], [1.0, 1.0, 16.0]);
    let (older, prior) = (0.7 + 0.49 + 0.343, 0.7);
    assert_close([effects[0].chance], [(older + prior) / (1.0 + older + prior)]);
    assert_close([effect(cause(), &[16.0], 10).factor], [4.0]);
    // A probe shows a large shift from a logarithm of 0.2 on.
    assert_close([1.2, 1.25].map(|value| effect(cause(), &[value], 10).chance), [0.7 / 1.7, 1.0]);
    // A small one takes three tenths of its size, and 1.5 times the noise.
    let chance = |shift, log: f32| {
        effect(Cause { steps: vec![Step { since: 10, shift }], ..cause() }, &[log.exp()], 10).chance
    };
    assert_close([chance(0.5, 0.14), chance(0.5, 0.16)], [0.7 / 1.7, 1.0]);
    assert_close([chance(0.05, 0.025), chance(0.05, 0.035)], [0.7 / 1.7, 1.0]);
    assert_close([effect(cause(), &[FAILED; 3], 12).factor], [4.0]);
    let half = Cause { share: 0.5, ..failing(10, 20) };
    assert_close([effect(half, &[FAILED, 1.0], 10).chance], [(2.85 + 1.0) / 6.7]);
}

#[test]
fn a_shift_that_the_samples_show_can_be_left_in_them() {
    let left = |cause, values: &[f32], shifts| {
        let (samples, effects) = separate(vec![cause], values, 15, shifts);
        (samples[0].value > 2.0, Vec::from_iter(effects.iter().map(|effect| effect.in_samples)))
    };
    let (running, own) = (|| slow(10, 20, None), Cause { scope: pair(0, 0), ..slow(10, 20, None) });
    assert_eq!(left(running(), &[4.0; 3], Shifts::Unseen), (true, vec![true]));
    assert_eq!(left(running(), &[4.0, 4.0, FAILED], Shifts::Unseen), (false, vec![false]));
    assert_eq!(left(own, &[4.0], Shifts::Unseen), (true, vec![true]));
    assert_eq!(left(slow(10, 12, Some(13)), &[4.0; 3], Shifts::Unseen), (false, vec![]));
    assert_eq!(left(running(), &[4.0; 3], Shifts::None), (true, vec![]));
    let flaps = episodes(&[[1, 3], [5, 7], [10, 13]]);
    assert!(separate(flaps, &[4.0; 3], 13, Shifts::Unseen).1[0].in_samples);
    let (samples, effects) = separate(vec![failing(11, 20)], &[1.0, FAILED], 15, Shifts::None);
    assert_eq!((samples[0].in_outage, samples[1].in_outage, effects.len()), (false, true, 1));
}

#[test]
fn an_effect_moves_the_distribution() {
    let moved = |cause, values: &[f32], forecast| {
        let mut distribution = uniform(1.0, 3.0);
        effect(cause, values, 20).apply(forecast, &mut distribution);
        [1e-6, 1.0].map(|level| distribution.quantile(level))
    };
    let cause = || slow(10, 20, None);
    assert_close(moved(cause(), &[], 1.0), [4.0, 12.0]);
    assert_close(moved(cause(), &[], 2.0), [2.0, 6.0]);
    let mut delayed = cause();
    delayed.shape.added = 1.0;
    assert_close(moved(delayed, &[], 1.0), [7.0, 9.0]);
    // The scatter is halved after six probes. The ends lie at odds of 19 to 1.
    let scattered = Cause { scatter: 1.7, ..cause() };
    assert_close(moved(scattered, &[4.0; 6], 1.0), [8.0 / 19_f32.sqrt(), 8.0 * 19_f32.sqrt()]);

    let with_confidence = |confidence| effect(Cause { confidence, ..slow(10, 12, Some(30)) }, &[], 20);
    assert_close([Effect::likely_factor(&[0.6, 0.5, 1.0].map(with_confidence))], [16.0]);
}

#[test]
fn a_probe_s_evidence_is_a_likelihood_ratio() {
    let fleet = Fleet::new(&series(0, 0, &[1e-9]));
    let evidence = |value| {
        let probe = Probe { row: series(1, 1, &[value])[0], inferred: [1.0, 0.1] };
        Evidence::of(&probe, &fleet.world(), &Baselines::fit(&fleet.world()))
    };
    // At 1.5 deviations, a shift by 3 is as likely as none.
    assert_close([evidence(1.15_f32.exp()).off[0], evidence(0.8_f32.exp()).off[1]], [0.5, 0.81757]);
    let ratios = [0.95_f32 / 0.02, 0.5 / 0.02, 0.15 / 0.02].map(f32::ln);
    assert_close(evidence(FAILED).gains[2], ratios);
    assert_close(evidence(99.0).gains[0], [ratios[0], ratios[1], -1.0]);
    assert_close(evidence(99.0).gains[2], [0.05_f32 / 0.98, 0.5 / 0.98, 0.85 / 0.98].map(f32::ln));
}

/// One for each (level, residual), at the times from 0 on.
fn off_probes(probes: &[(f32, f32)]) -> Vec<Evidence> {
    let evidence = |(time, &(level, residual))| Evidence {
        time,
        ends: [0, 0],
        residual,
        level,
        noise: 0.01,
        inferred: false,
        off: [1.0, 0.0, 0.0],
        gains: Default::default(),
        run: [0; 3],
    };
    (0..).zip(probes).map(evidence).collect()
}

#[test]
fn a_delay_is_told_from_a_factor() {
    let shape = |slowed: fn(f32) -> f32| {
        let probes =
            off_probes(&[10_f32, 20.0, 80.0].map(|usual| (usual.ln(), (slowed(usual) / usual).ln())));
        Shape::fit(&Vec::from_iter(&probes))
    };
    let (delay, factor) = (shape(|usual| usual + 20.0), shape(|usual| 2.0 * usual));
    let at_five = |shape: Shape, factor: f32| shape.shift_of(5_f32.ln(), factor.ln()).exp();
    assert_close([at_five(delay, 2.0), at_five(factor, 2.0), at_five(delay, 0.5)], [5.0, 2.0, 0.5]);
}

#[test]
fn a_new_level_takes_three_probes() {
    let follow = |residuals: &[f32]| {
        let (probes, mut steps) =
            (off_probes(&Vec::from_iter(residuals.iter().map(|&r| (0.0, r)))), Vec::new());
        let scatter = steps::extend(&mut steps, Shape::default(), &Vec::from_iter(&probes));
        (Vec::from_iter(steps.iter().map(|step| (step.since, step.shift))), scatter)
    };
    assert_eq!(follow(&[1.0, 1.0, 1.0, 1.0, 2.0, 2.0]).0, [(0, 1.0)]);
    assert_eq!(follow(&[1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0]).0, [(0, 1.0), (4, 2.0)]);
    assert_eq!(follow(&[3.0, 3.0, 3.0, 2.0, 2.0, 2.0, 1.0, 1.0, 1.0]).0, [(0, 3.0), (3, 2.0), (6, 1.0)]);
    assert_eq!(follow(&[1.0, 1.5, 0.5, 1.5, 0.5]), (vec![(0, 1.0)], 0.74));
}

#[test]
fn a_cause_that_no_search_gives_is_not_valid() {
    let (fleet, sound) = (Fleet::new(&[]), || slow(10, 18, None));
    let mut overdelayed = sound();
    overdelayed.shape.added = 2.0;
    let unsound = [
        Cause { scope: service(SIZE), ..sound() },
        slow(10, 9, None),
        slow(10, 18, Some(17)),
        Cause { gap: 0, ..sound() },
        overdelayed,
        Cause { scatter: -1.0, ..sound() },
        Cause { confidence: 2.0, ..sound() },
        Cause { steps: vec![Step { since: 10, shift: -200.0 }], ..sound() },
    ];
    assert!(sound().is_valid(&fleet.world()));
    assert_eq!(unsound.iter().position(|cause| cause.is_valid(&fleet.world())), None);
}

/// Searches `rows`, which come after a fit that saw every pair at 100.
fn search_in(rows: &[Observation], earlier: &[Cause]) -> SearchResult {
    let fleet = Fleet::new(&probes(0..10, |_, _, _| Some(100.0)));
    let (world, probes) =
        (&fleet.world(), Vec::from_iter(rows.iter().map(|&row| Probe { row, inferred: [0.0; 2] })));
    search([&[], &probes], earlier, world, &Baselines::fit(world), &Clock::fit(world, rows))
}

fn outlines(causes: &[Cause]) -> Vec<(Scope, i64, Option<i64>)> {
    causes.iter().map(|cause| (cause.scope, cause.since, cause.until)).collect()
}

#[test]
fn ordinary_probes_lower_the_confidence_in_a_cause_and_then_end_it() {
    let after = |values: &[f32]| {
        let rows = series(1, 2, values).into_iter().map(|row| Observation { time: 10 + 4 * row.time, ..row });
        search_in(&Vec::from_iter(rows), &[]).open.remove(0)
    };
    // The odds of 40 fall to a twentieth, which is the share of its probes that a cause spares.
    let cause = after(&[300.0, 300.0, 300.0, 100.0]);
    assert_eq!((cause.last_seen, cause.gap, cause.until), (18, 4, None));
    assert_close([cause.confidence], [(2.0 / 3.0) / (40.0 / 41.0)]);
    // Probes that are only just off count as ordinary.
    assert_eq!(after(&[300.0, 300.0, 300.0, 120.0, 120.0]).until, Some(22));
    assert_eq!(after(&[300.0, 300.0, 300.0, 140.0, 140.0]).until, None);
}

#[test]
fn a_cause_that_hits_few_probes_outlasts_its_longest_pause() {
    let burst = [&[FAILED; 2][..], &[100.0; 3], &[FAILED; 2], &[100.0; 1]].concat();
    let paused = [burst.repeat(3), vec![100.0; 8], burst.repeat(3), vec![FAILED]].concat();
    // That pause is nine probes.
    let lasts = |ordinary: usize| {
        let rows = series(1, 2, &[paused.clone(), vec![100.0; ordinary]].concat());
        Vec::from_iter(search_in(&rows, &[]).open.iter().map(|cause| cause.until.is_none()))
    };
    assert_eq!([lasts(13), lasts(14)], [[true], [false]]);
}

#[test]
fn an_earlier_cause_is_closed_resumed_or_found_again() {
    let slow_from = |start| {
        probes(10..15, move |_, service, time| {
            (service == 0).then_some(if time < start { 100.0 } else { 400.0 })
        })
    };
    let search = |start, earlier| {
        let SearchResult { closed, open } = search_in(&slow_from(start), &[earlier]);
        [outlines(&closed), outlines(&open)]
    };
    let span = |since, until| (service(0), since, until);
    assert_eq!(search(10, slow(2, 9, None)), [vec![], vec![span(2, None)]]);
    assert_eq!(search(10, slow(2, 10, Some(11))), [vec![], vec![span(2, None)]]);
    assert_eq!(search(10, slow(2, 9, Some(10))), [vec![span(2, Some(10))], vec![span(10, None)]]);
    assert_eq!(
        search(10, Cause { gap: 1, ..slow(0, 0, None) }),
        [vec![span(0, Some(1))], vec![span(10, None)]]
    );
    assert_eq!(search(13, slow(10, 12, None)), [vec![], vec![span(13, None)]]);
    assert_eq!(search(13, slow(2, 9, None)), [vec![], vec![span(2, Some(10)), span(13, None)]]);
    assert_eq!(search(99, slow(2, 12, None)), [vec![], vec![span(2, Some(11))]]);

    let mut stepped = slow(2, 12, None);
    stepped.steps.push(Step { since: 10, shift: 3.0 });
    let resumed = search_in(&slow_from(10), &[stepped]).open.remove(0);
    assert_eq!((resumed.steps.len(), resumed.steps[0].since, resumed.witnesses), (1, 2, 8));
}

#[test]
fn a_pair_that_was_off_already_is_no_witness() {
    let scopes = |rows: &[Observation], earlier: &[Cause]| {
        Vec::from_iter(search_in(rows, earlier).open.iter().map(|cause| cause.scope))
    };
    let burst =
        |users: u32| probes(15..16, move |user, service, _| (service == 2 && user < users).then_some(400.0));
    let before =
        probes(10..15, |user, service, _| (service == 2).then_some(if user == 1 { 400.0 } else { 100.0 }));
    assert_eq!(scopes(&[before.clone(), burst(4)].concat(), &[]), [pair(1, 2)]);
    assert_eq!(scopes(&[before, burst(5)].concat(), &[]), [service(2), pair(1, 2)]);
    let running = [Cause { scope: pair(1, 2), ..slow(10, 14, None) }];
    assert_eq!(scopes(&burst(4), &running), [pair(1, 2)]);
    assert_eq!(scopes(&burst(5), &running), [service(2), pair(1, 2)]);
}

#[test]
fn a_group_is_a_cause_only_if_most_of_it_is_off() {
    let scopes = |users: Range<u32>, services: Range<u32>| {
        let rows = probes(10..14, |user, service, _| {
            (users.contains(&user) && services.contains(&service)).then_some(400.0)
        });
        Vec::from_iter(search_in(&rows, &[]).open.iter().map(|cause| cause.scope))
    };
    assert_eq!(scopes(0..2, 0..2), [Scope([WEST, WEST])]);
    assert_eq!(scopes(3..6, 3..6), [Scope([EAST, EAST])]);
    assert_eq!(scopes(0..3, 3..5), [service(3), service(4)]);
}

#[test]
fn a_step_has_the_median_of_its_probes() {
    let residuals = [1.0, 1.02, 1.0, 1.02, 1.02, 2.0, 2.0, 2.0];
    let (probes, mut steps) = (off_probes(&residuals.map(|residual| (0.0, residual))), Vec::new());
    steps::extend(&mut steps, Shape::default(), &Vec::from_iter(&probes));
    let cause = Cause { steps, ..slow(0, 7, None) };
    assert_eq!([0, 4, 5].map(|time| cause.shift_at(time)), [1.02, 1.02, 2.0]);
}

#[test]
fn only_a_cause_of_failures_is_an_outage() {
    let causes = Causes::new(vec![slow(0, 1, Some(2)), Cause { until: Some(4), ..failing(2, 3) }]);
    let fleet = Fleet::new(&series(0, 0, &[1.0; 5]));
    let world = &fleet.world();
    assert_eq!(causes.outages(world, 0, world.history.of_pair(0, 0)), [false, false, true, true, false]);
    assert_eq!(
        outlines(&causes.rescoped(|_| Some(service(5)))),
        [(service(5), 0, Some(2)), (service(5), 2, Some(4))]
    );
}
