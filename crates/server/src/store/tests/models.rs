//! How a model and a store meet.

use qoscast::core::LogPosition;
use qoscast::io::{ReadOptions, read_dataset};
use qoscast::{Model, ModelSpec, Preset, Run};

use super::*;

/// The time of the only measurement of [`fit`], which is of the pair (a, x) and has the value 7.
const FITTED_AT: i64 = 1_740_830_400_000;

fn fit(model: &str, header: &str, time: &str) -> Model {
    fit_table(model, &format!("client,server,client_region,{header}\na,x,eu,{time},7\n"))
}

fn fit_table(model: &str, table: &str) -> Model {
    let (folder, run) = (tempfile::tempdir().unwrap(), Run::default());
    let path = folder.path().join("log.csv");
    std::fs::write(&path, table).unwrap();
    let (data, _) = read_dataset(&[path.to_str().unwrap().into()], &ReadOptions::default(), &run).unwrap();
    let changes = if model == "variational" { vec![("steps".into(), 10.into())] } else { Vec::new() };
    Model::fit(&data, &ModelSpec::new(model, Preset::Fast, &changes).unwrap(), &run).unwrap()
}

fn mean_of(metric: &str) -> Model {
    fit("imean", &format!("timestamp,{metric}"), "2025-03-01T12:00:00Z")
}

fn metric_names(store: &Store) -> Vec<String> {
    store.metrics(None).unwrap().into_iter().map(|metric| metric.name).collect()
}

#[test]
fn a_model_says_how_much_of_the_log_it_has() {
    let ((mut store, _folder), model) = (new_store(), mean_of("rtt_ms"));
    store.add(None, &[row("a", "x", 1, 1.0), row("a", "y", 2, 1.0), row("b", "x", 3, 1.0)], &[]);
    let marked = model.clone().at_position(store.log_position(at(2, 0)).unwrap());
    let included = |model, stated| store.included_in(model, stated).unwrap();
    assert_eq!([included(&model, None), included(&marked, None), included(&marked, Some(3))], [0, 2, 3]);
    assert_says(store.included_in(&model, Some(4)), "fewer than 4");
    assert_ne!(store.identity().unwrap(), new_store().0.identity().unwrap());

    store.record("old", 3, &model, &[]).unwrap();
    assert_eq!(store.position_of(&marked.at_position(LogPosition::of_file("old"))).unwrap(), Some(3));
}

#[test]
fn a_model_of_something_else_is_refused() {
    let ((mut store, _folder), model) = (new_store(), mean_of("rtt_ms"));
    store.add(None, &[row("a", "y", 1, 1.0), row("b", "y", 2, 1.0)], &[]);
    assert_eq!(store.included_in(&model, None).unwrap(), 0);
    assert_says(store.included_in(&mean_of("rtt_s"), Some(0)), "values in ms");
    assert_says(store.included_in(&fit("imean", "slice,rtt_ms", "4"), Some(0)), "count time differently");
    assert_says(store.included_in(&mean_of("ping_ms"), None), "holds \"rtt_ms\"");
    store.add(None, &[row("c", "z", 3, 1.0)], &[]);
    assert_says(store.included_in(&model, None), "few of its ids");
}

#[test]
fn the_latest_model_names_the_columns_and_the_only_metric() {
    let (mut store, _folder) = new_store();
    store.record("unrelated", 0, &mean_of("mbps"), &[]).unwrap();
    store.record("first", 0, &mean_of("rtt_ms"), &[]).unwrap();
    store.add(None, &[row("a", "x", 1, 1.0), row("a", "x", 2, 1.0)], &[]);
    store.record("second", 1, &mean_of("ping_ms"), &[at(1, 0)]).unwrap();
    let recorded = ["unrelated", "first", "second"].map(|digest| store.recorded(digest).unwrap());
    assert_eq!(recorded, [None, Some(0), Some(1)]);
    let latest =
        [("first", 0), ("second", 0), ("second", 1)].map(|(digest, n)| store.is_latest(digest, n).unwrap());
    assert_eq!(latest, [false, false, true]);
    assert_eq!(
        (store.steps(at(0, 0)).unwrap(), metric_names(&store)),
        (vec![at(1, 0)], vec!["ping_ms".into()])
    );
    let names = store.column_names().unwrap();
    assert_eq!(
        (&*names.user, &*names.service, names.time.as_deref()),
        ("client", "server", Some("timestamp"))
    );
}

#[test]
fn an_edit_or_a_measurement_may_be_in_a_model_already() {
    let model = mean_of("rtt_ms");
    let edits = [retire("b", 0), retire("a", 0), set_region("a", Some("eu")), set_region("a", None)];
    assert_eq!(edits.map(|edit| edit.holds_in(&model)), [true, false, true, false]);
    let rows = [row("a", "x", FITTED_AT, 7.0), row("a", "x", FITTED_AT, 8.0), row("a", "x", 1, 7.0)];
    assert_eq!(rows.map(|row| row.is_in(&model)), [true, false, false]);
    // Equal rows with only a slice number are true repeats.
    let repeat = Measurement { time: Moment { kind: TimeKind::Slice, at: 4 }, ..row("a", "x", 0, 7.0) };
    let sliced = fit("imean", "slice,rtt_ms", "4");
    assert_eq!((repeat.copies_in(&sliced), repeat.is_in(&sliced)), (1, false));
}

#[test]
fn a_replay_applies_each_row_once() {
    let (mut store, _folder) = new_store();
    let file = fit("variational", "timestamp,rtt_ms", "2025-03-01T12:00:00Z");
    let later = FITTED_AT + 1000;
    store.add(None, &[row("a", "x", FITTED_AT, 7.0), row("b", "x", later, 8.0)], &[("b", "us")]);
    store.add(None, &[Measurement { metric: "mbps".into(), ..row("a", "x", later, 90.0) }], &[("c", "eu")]);
    let replay = |file: &Model, end| store.replay(file, file, at(0, 0), end, &Run::default()).unwrap();
    let values = |model: &Model| Vec::from_iter(model.history().rows().map(|row| (row.time, row.value)));

    let part = replay(&file, at(2, 1));
    assert_eq!(values(&part), [(FITTED_AT, 7.0), (later, 8.0)]);
    assert_eq!(part.positions(), [store.log_position(at(2, 1)).unwrap()]);
    let whole = replay(&file, at(3, 2));
    assert_eq!(values(&whole.metric("mbps").unwrap()), [(later, 90.0)]);
    assert!(
        [("b", "us"), ("c", "eu")].iter().all(|&(id, region)| set_region(id, Some(region)).holds_in(&whole))
    );
    assert_eq!(whole.entities(Side::User).len(), 3);
    assert_eq!(whole.metric("mbps").unwrap().conventions().unit.as_deref(), Some("Mbps"));
    // A file that records its position holds none of the later rows, however alike they are.
    let marked = file.at_position(store.log_position(at(0, 0)).unwrap());
    assert_eq!(values(&replay(&marked, at(1, 0))), [(FITTED_AT, 7.0); 2]);
}

#[test]
fn a_replay_takes_an_attribute_only_from_before_the_first_value() {
    let rows = (0..8).map(|user| format!("u{user},x,{}\n", ["eu,10", "us,90"][user % 2]));
    // The store's only metric has another name.
    let file =
        fit_table("variational", &format!("user,service,user_region,ping_ms\n{}", String::from_iter(rows)));
    let predicted = |before: &[(&str, &str)], after: &[(&str, &str)]| {
        let ((mut store, _folder), run) = (new_store(), Run::default());
        store.add(None, &[row("new", "y", FITTED_AT, 50.0)], before);
        store.add(None, &[], after);
        let model = store.replay(&file, &file, at(0, 0), store.end().unwrap(), &run).unwrap();
        assert_eq!(model.metric_names(), ["ping_ms"]);
        model.predict(&[model.cell("new", "x", None).unwrap()], &[], &run).unwrap().mean[0]
    };
    let (region, without) = ([("new", "us")], predicted(&[], &[]));
    assert_ne!(predicted(&region, &[]), without);
    assert_eq!(predicted(&[], &region), without);
}

#[test]
fn a_snapshot_is_used_only_at_a_step_of_its_own_file() {
    let ((mut store, folder), file) = (new_store(), mean_of("rtt_ms"));
    store.add(None, &[row("a", "x", 1, 1.0), row("a", "x", 2, 1.0)], &[("a", "eu")]);
    let found = |rows, file_now: &Model| {
        store.save_snapshot(&file.clone().at_position(store.log_position(at(rows, 0)).unwrap())).unwrap();
        let position = store.snapshot(file_now).unwrap().map(|(_, position)| position);
        assert_eq!(folder.path().join("store.snapshot").exists(), position.is_some());
        position
    };
    let other = fit("imean", "timestamp,rtt_ms", "2025-04-01T12:00:00Z");
    assert_eq!([found(2, &file), found(1, &file), found(2, &other)], [Some(at(2, 1)), None, None]);

    save_converted(store.path(), &file.at_position(LogPosition::of_file("old"))).unwrap();
    assert_eq!(["old", "other"].map(|digest| converted(store.path(), digest).is_some()), [true, false]);
}

#[test]
fn the_server_s_own_model_is_used_if_it_is_listed_and_of_the_same_origin() {
    let ((mut store, folder), model) = (new_store(), mean_of("rtt_ms"));
    let path = folder.path().join("store.model");
    let includes = |store: &Store, origin| store.own_model(origin).unwrap().map(|base| base.includes.rows);
    assert_eq!(includes(&store, None), None);
    let mut files = Vec::new();
    for rows in 1..=10 {
        store.save_own_model(model.clone(), Some("file".into()), at(rows, 0)).unwrap();
        files.push(std::fs::read(&path).unwrap());
    }
    assert_eq!(
        [None, Some("file"), Some("other")].map(|origin| includes(&store, origin)),
        [Some(10), Some(10), None]
    );
    assert_says(store.check_not_written(&path), "itself");
    assert!(store.check_not_written(store.path()).is_ok());
    for (file, expected) in files[1..].iter().zip([None, Some(3)]) {
        std::fs::write(&path, file).unwrap();
        assert_eq!(includes(&store, None), expected);
    }
    store.discard_own_model().unwrap();
    assert!(!path.exists());
}
