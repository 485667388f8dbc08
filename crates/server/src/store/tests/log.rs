//! Appending, editing, expiring and exporting.

use qoscast::Observation;

use super::*;

const FAILED: f32 = Observation::FAILED;

#[test]
fn what_is_appended_is_read_back_in_order() {
    let (mut store, _folder) = new_store();
    let slice = Moment { kind: TimeKind::Slice, at: 3 };
    let other =
        Measurement { metric: "mbps".into(), time: slice, stated_time: None, ..row("b", "y", 0, FAILED) };
    assert_eq!(store.add(None, &[row("a", "x", 5, 1.5)], &[("a", "eu")]), 1);
    assert_eq!(store.add(None, &[other, row("a", "x", 6, 2.5)], &[("a", "us"), ("b", "us"), ("c", "eu")]), 3);
    assert_eq!(store.end().unwrap(), at(3, 3));

    let mut rows = Vec::new();
    let visit = |number, Measurement { user, service, metric, time, value, stated_time }: Measurement| {
        rows.push(format!(
            "{number} {user} {service} {metric} {:?} {} {value} {stated_time:?}",
            time.kind, time.at
        ));
        Ok(())
    };
    store.measurements(0, 2, visit).unwrap();
    assert_eq!(rows, ["1 a x rtt_ms Instant 5 1.5 Some(5)", "2 b y mbps Slice 3 inf None"]);
    let attributes = store.attributes(0, 2).unwrap().into_iter();
    let attributes = attributes.map(|one| format!("{} {:?} {} {}", one.after, one.side, one.id, one.value));
    assert_eq!(Vec::from_iter(attributes), ["0 User a eu", "1 User b us"]);
}

#[test]
fn a_retry_is_known_by_its_key_or_by_its_rows() {
    let (mut store, _folder) = new_store();
    store.add(None, &[row("a", "x", 5, 1.0), row("a", "x", 5, 1.0), row("a", "x", 5, FAILED)], &[]);
    store.add(Some("key"), &[row("a", "x", 5, 1.0)], &[]);
    let batch = |key| store.batch(key).unwrap().map(|batch| (batch.digest, batch.last));
    assert_eq!([batch("key"), batch("other")], [Some(("digest".into(), 4)), None]);
    let copies =
        [(5, 1.0), (5, FAILED), (6, 1.0)].map(|(at, value)| store.copies(&row("a", "x", at, value)).unwrap());
    assert_eq!(copies, [(3, 1), (1, 0), (0, 0)]);
}

#[test]
fn batches_join_a_step_until_it_is_closed() {
    let (mut store, _folder) = new_store();
    let one = [row("a", "x", 5, 1.0)];
    store.add(None, &one, &[]);
    store.add(None, &[], &[]);
    store.add(None, &one, &[]);
    assert_eq!(store.close_step().unwrap(), at(2, 0));
    store.add(None, &[], &[]);
    store.add(None, &one, &[]);
    assert_eq!(store.edit(&[set_region("a", None), set_region("b", None)]).unwrap(), 2);
    store.add(None, &one, &[]);
    assert_eq!(store.steps(at(0, 0)).unwrap(), [at(2, 0), at(3, 0), at(3, 2), at(4, 2)]);
}

#[test]
fn a_retired_id_loses_its_attributes_and_its_measurements_so_far() {
    let (mut store, _folder) = new_store();
    let rows = [row("a", "x", 5, 1.0), row("a", "x", 6, 1.0), row("b", "a", 5, 1.0)];
    store.add(None, &rows, &[("a", "eu"), ("b", "eu")]);
    store.edit(&[set_region("a", Some("us"))]).unwrap();
    assert_eq!(store.edit(&[retire("a", 5)]).unwrap(), 4);
    assert_eq!((store.numbers(), store.described_ids()), (vec![2, 3], vec!["b".into()]));
    assert_eq!([0, 4].map(|after| store.edits(after).unwrap().len()), [1, 0]);
}

#[test]
fn expiry_keeps_the_last_row_of_each_kind() {
    let (mut store, _folder) = new_store();
    store.add(Some("old"), &[row("a", "x", 10, 1.0), row("a", "x", 11, 1.0)], &[("a", "eu"), ("b", "eu")]);
    store.add(Some("new"), &[row("a", "x", 12, 1.0), row("a", "x", 13, 1.0)], &[]);
    store.edit(&[retire("c", 11), retire("d", 12)]).unwrap();
    store.add(None, &[], &[("e", "eu"), ("f", "eu")]);
    assert_eq!(store.expire_measurements(0, 4, 12).unwrap(), 2);
    assert_eq!((store.expired().unwrap(), store.time_after(0).unwrap()), (2, Some(12)));

    store.expire_the_rest(6, 12, |side, id| (side, id) == (Side::User, "a")).unwrap();
    assert_eq!(["old", "new"].map(|key| store.batch(key).unwrap().is_some()), [false, true]);
    assert_eq!(store.described_ids(), ["a", "f"]);
    assert_eq!(Vec::from_iter(store.edits(0).unwrap().into_iter().map(|edit| edit.id)), ["d"]);
    store.expire_measurements(0, 4, 99).unwrap();
    assert_eq!((store.numbers(), store.end().unwrap()), (vec![4], at(4, 6)));
}

#[test]
fn an_export_has_only_the_columns_that_it_needs() {
    let (mut store, folder) = new_store();
    let exported = |store: &Store| {
        let path = folder.path().join(format!("{}.csv", store.end().unwrap().rows));
        let count = export(store.path(), Some(&path)).unwrap();
        (count, std::fs::read_to_string(path).unwrap().replace(&store.identity().unwrap(), "ID"))
    };
    store.add(None, &[row("a", "x", 1000, 1.5)], &[]);
    assert_eq!(
        exported(&store),
        (1, "user,service,time,qoscast_log,rtt_ms\na,x,1970-01-01T00:00:01Z,ID:1,1.5\n".into())
    );
    store.add(None, &[Measurement { metric: "mbps".into(), ..row("b", "x", 2000, FAILED) }], &[("a", "eu")]);
    store.edit(&[set_region("a", None), set_region("b", Some("us"))]).unwrap();
    let table = "user,service,time,user_region,success,qoscast_log,metric,value\n\
                 a,x,1970-01-01T00:00:01Z,,1,ID:1,rtt_ms,1.5\n\
                 b,x,1970-01-01T00:00:02Z,us,0,ID:2,mbps,\n";
    assert_eq!(exported(&store), (2, table.into()));
}
