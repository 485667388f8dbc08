//! What every registered model must do. Set `QOSCAST_MODELS=a,b` to check only some.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use qoscast::core::{Message, Meter, Observer};
use qoscast::registry::MODELS;
use qoscast::{Basis, Dataset, Error, Model, Run, Simulation};

use crate::support::*;

fn names() -> impl Iterator<Item = &'static str> {
    let only = std::env::var("QOSCAST_MODELS").ok();
    let chosen = move |name: &&str| only.as_ref().is_none_or(|only| only.split(',').any(|one| one == *name));
    MODELS.iter().map(|entry| entry.name).filter(chosen)
}

fn structured() -> (Dataset, Dataset) {
    divide(&simulated(40, 60, 2000), 0.75)
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[test]
fn learns_structure_and_is_repeatable() {
    let (train, test) = structured();
    let mean = train.rows.iter().map(|row| row.value).sum::<f32>() / train.rows.len() as f32;
    let of_mean =
        test.rows.iter().map(|row| f64::from((row.value - mean).abs())).sum::<f64>() / test.rows.len() as f64;
    for name in names() {
        let model = on_threads(1, || fit(name, &train));
        let scores = model.score_rows(&test, test.rows.iter(), None, &Run::new(0)).unwrap();
        assert!(
            scores.errors.mae < of_mean,
            "{name} has MAE {} and the global mean {of_mean}",
            scores.errors.mae
        );
        assert!((0.68..0.92).contains(&scores.coverage.unwrap()), "{name} covers {:?}", scores.coverage);

        let bytes = model.to_bytes();
        assert!(
            on_threads(3, || fit(name, &train)).to_bytes() == bytes,
            "{name} depends on the thread count"
        );

        let asked = cells(&model, &test);
        let answers = ask(&model, &asked);
        let loaded = Model::from_bytes(bytes.clone()).unwrap();
        assert!(ask(&loaded, &asked) == answers, "{name} changes when saved and loaded");
        assert!(loaded.to_bytes() == bytes, "{name} saves other bytes after loading");
        let alone = ask(&model, &asked[7..8]).prediction[0];
        assert!(
            (alone - answers.prediction[7]).abs() <= 1e-4 * alone,
            "{name} depends on the rest of a batch"
        );

        let seconds = fit(name, &map_values(&train, |row| row.value / 1000.0));
        let gap = |other: &Model, unit: f32| {
            let pairs = ask(other, &asked).prediction.into_iter().zip(&answers.prediction);
            pairs.map(|(theirs, ours)| (unit * theirs - ours).abs()).sum::<f32>()
                / answers.prediction.iter().sum::<f32>()
        };
        // Stochastic training amplifies rounding, but never beyond what another seed does.
        let (by_unit, by_seed) =
            (gap(&seconds, 1000.0), || gap(&Model::fit(&train, &fast(name), &Run::new(2)).unwrap(), 1.0));
        assert!(
            by_unit < 0.03 || by_unit < by_seed().min(0.05),
            "{name} differs by {by_unit} between seconds and milliseconds"
        );

        let strangers = [("nobody", "s1"), ("u1", "nothing"), ("nobody", "nothing")];
        let strangers = strangers.map(|(user, service)| model.cell(user, service, None).unwrap());
        assert_eq!(ask(&model, &strangers).basis, [Basis::Prior; 3], "{name}");
    }
}

#[test]
fn takes_time_repeats_and_failures() {
    let plan = Simulation {
        users: 12,
        services: 15,
        rows: 900,
        repeats: 6,
        slices: 8,
        failures: 0.05,
        ..Simulation::default()
    };
    let data = plan.dataset(&Run::new(2)).unwrap();
    for name in names() {
        let model = fit(name, &data);
        let mut asked = cells(&model, &data);
        asked.push(model.cell("u1", "s1", None).unwrap());
        let answers = ask(&model, &asked);
        assert_eq!(answers.basis[0], Basis::Measured, "{name}");
        assert!(ask(&Model::from_bytes(model.to_bytes()).unwrap(), &asked) == answers, "{name}");
    }
}

#[test]
fn fits_five_rows_and_one() {
    let five = [("a", "x", 1.0), ("a", "y", 2.0), ("b", "x", 3.0), ("b", "z", 4.0), ("c", "y", 5.0)];
    let one_user = [("a", "x", 1.0), ("a", "y", 2.0), ("a", "z", 5.0)];
    for name in names() {
        for rows in [&five[..], &five[..1], &one_user[..]] {
            let model = fit(name, &table(rows.iter().copied()));
            let asked = [("a", "z"), ("c", "x"), ("a", "x")].map(|(u, s)| model.cell(u, s, None).unwrap());
            let predictions = ask(&model, &asked).prediction;
            assert!(predictions.iter().all(|p| (0.9..=5.5).contains(p)), "{name}: {predictions:?}");
        }
    }
}

#[test]
fn a_constant_is_predicted_exactly() {
    let data = simulated(10, 12, 110);
    for name in names() {
        for constant in [0.0, 42.5] {
            let model = fit(name, &map_values(&data, |_| constant));
            let answers = ask(&model, &cells(&model, &data));
            let all =
                answers.prediction.iter().chain(&answers.mean).chain(answers.quantiles.iter().flatten());
            assert!(all.into_iter().all(|value| (value - constant).abs() <= 1e-5 * constant), "{name}");
        }
    }
}

#[test]
fn zeros_are_values() {
    let data = map_values(&simulated(16, 20, 300), |row| match (row.user % 2, row.service % 2) {
        (1, 1) => row.value,
        _ => 0.0,
    });
    for name in names() {
        let model = fit(name, &data);
        let predictions = ask(&model, &cells(&model, &data)).prediction;
        let mean_where = |zero: bool| {
            let picked = predictions.iter().zip(&data.rows).filter(|(_, row)| (row.value == 0.0) == zero);
            qoscast::core::stats::mean_and_deviation(picked.map(|(&p, _)| f64::from(p))).0
        };
        assert!(mean_where(true) < mean_where(false), "{name}: {} {}", mean_where(true), mean_where(false));
    }
}

/// Cancels a run at the second step of one of its tasks, and counts what comes after.
struct Canceller {
    run: Run,
    /// The number of that task, in the order in which they start.
    task: usize,
    started: Mutex<Vec<String>>,
    later_steps: Arc<AtomicUsize>,
}

struct Steps {
    run: Run,
    cancels: bool,
    taken: AtomicUsize,
    later_steps: Arc<AtomicUsize>,
}

impl Observer for Canceller {
    fn start(&self, name: &str, _: u64) -> Box<dyn Meter> {
        let mut started = self.started.lock().unwrap();
        let (run, cancels) = (self.run.clone(), started.len() == self.task);
        started.push(name.into());
        Box::new(Steps { run, cancels, taken: 0.into(), later_steps: self.later_steps.clone() })
    }

    fn notice(&self, _: &Message) {}
}

impl Meter for Steps {
    fn advance(&self, _: u64) {
        if self.run.check().is_err() {
            self.later_steps.fetch_add(1, Ordering::Relaxed);
        } else if self.cancels && self.taken.fetch_add(1, Ordering::Relaxed) == 1 {
            self.run.cancel();
        }
    }
}

#[test]
fn a_cancelled_fit_stops() {
    let plan =
        Simulation { users: 16, services: 20, rows: 500, repeats: 2, slices: 4, ..Simulation::default() };
    let data = plan.dataset(&Run::new(2)).unwrap();
    for name in names() {
        let mut interrupted = 0;
        for task in 0.. {
            let mut run = Run::new(0);
            let (started, later_steps) = Default::default();
            let canceller = Arc::new(Canceller { run: run.clone(), task, started, later_steps });
            run.observer = Some(canceller.clone());
            // On one thread, the tasks start in the same order each time.
            let result = on_threads(1, || Model::fit(&data, &fast(name), &run));
            let Some(work) = canceller.started.lock().unwrap().get(task).cloned() else { break };
            if run.check().is_err() {
                interrupted += 1;
                assert!(
                    matches!(result, Err(Error::Cancelled)),
                    "{name} ends well though cancelled in {work:?}"
                );
                // A task that runs beside this one notices at its own next step.
                let later = canceller.later_steps.load(Ordering::Relaxed);
                assert!(later <= 1, "{name} takes {later} more steps when cancelled in {work:?}");
            }
        }
        assert!(interrupted > 0, "{name} reports no progress");
    }
}
