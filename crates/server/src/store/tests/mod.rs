mod files;
mod log;
mod models;

use qoscast::core::TimeKind;
use qoscast::{Entities, Moment, Side};

use super::*;

/// A new store, in a folder that lasts as long as the second value.
fn new_store() -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    claim(&path).unwrap();
    (Store::create(&path).unwrap(), folder)
}

/// Of `rtt_ms`, at an instant that its client stated.
fn row(user: &'static str, service: &'static str, at: i64, value: f32) -> Measurement<'static> {
    let (user, service, time) = (user.into(), service.into(), Moment { kind: TimeKind::Instant, at });
    Measurement { user, service, metric: "rtt_ms".into(), time, value, stated_time: Some(at) }
}

fn at(rows: i64, attributes: i64) -> Position {
    Position { rows, attributes }
}

fn retire(id: &str, until: i64) -> Edit {
    Edit { side: Side::User, id: id.into(), change: Change::Retire { until } }
}

fn set_region(id: &str, value: Option<&str>) -> Edit {
    let change = Change::Attribute { name: "region".into(), value: value.map(Into::into) };
    Edit { side: Side::User, id: id.into(), change }
}

impl Store {
    /// `regions` are of users, as (id, region).
    fn add(&mut self, key: Option<&str>, rows: &[Measurement], regions: &[(&str, &str)]) -> i64 {
        let mut users = Entities::default();
        for (id, region) in regions {
            let user = users.ids.intern(id);
            users.column_mut("region").set(user, region);
        }
        let metrics = Vec::from_iter(rows.iter().map(|row| Metric::named(&row.metric)));
        self.append(key.map(|key| (key, "digest")), rows, &metrics, &[users, Entities::default()]).unwrap()
    }

    /// The numbers of the measurements that it gives.
    fn numbers(&self) -> Vec<i64> {
        let mut numbers = Vec::new();
        let visit = |number, _: Measurement| {
            numbers.push(number);
            Ok(())
        };
        self.measurements(0, i64::MAX, visit).unwrap();
        numbers
    }

    fn described_ids(&self) -> Vec<String> {
        self.attributes(0, i64::MAX).unwrap().into_iter().map(|attribute| attribute.id).collect()
    }
}

#[track_caller]
fn assert_says<T>(result: Result<T>, words: &str) {
    let message = result.map(drop).expect_err("it should be refused").to_string();
    assert!(message.contains(words), "{message}");
}
