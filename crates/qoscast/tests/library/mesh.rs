//! When users and services count as the same machines.

use std::sync::Arc;

use qoscast::core::stats::mix;
use qoscast::recommend::{Audience, Request};
use qoscast::{Dataset, Model, Run};

use crate::support::*;

/// Every pair of 20 numbers but those of a number with itself.
fn numbered(value: impl Fn(u64, u64) -> f32) -> Dataset {
    let pairs = (0..20).flat_map(|a| (0..20).filter(move |&b| b != a).map(move |b| (a, b)));
    table(pairs.map(|(a, b)| (a.to_string(), b.to_string(), value(a, b))))
}

fn unrelated(user: u64, service: u64) -> f32 {
    (10 + mix(100 * user + service) % 200) as f32
}

fn is_offered_itself(data: &Dataset) -> bool {
    let request = Request { top: Some(99), ..Request::new(Audience::User("7".into())) };
    fit("imean", data).recommend(&request, &Run::new(0)).unwrap().iter().any(|one| one.service == "7")
}

#[test]
fn numbers_that_merely_coincide_are_not_one_machine() {
    assert!(is_offered_itself(&numbered(unrelated)));
    assert!(is_offered_itself(&numbered(|_, _| 5.0)));
}

#[test]
fn numbers_are_one_machine_where_both_directions_agree() {
    assert!(!is_offered_itself(&numbered(|a, b| unrelated(a.min(b), a.max(b)) + unrelated(a, b) / 10.0)));
}

#[test]
fn numbers_are_one_machine_where_a_telling_attribute_agrees() {
    for (distinct_values, offered) in [(20, false), (3, true)] {
        let mut data = numbered(unrelated);
        for entities in [&mut data.users, &mut data.services].map(Arc::make_mut) {
            for number in 0..20 {
                let entity = entities.ids.intern(&number.to_string());
                entities.column_mut("host").set(entity, &format!("h{}", number % distinct_values));
            }
        }
        assert_eq!(is_offered_itself(&data), offered);
    }
}

#[test]
fn a_machine_that_may_serve_itself_is_as_near_as_the_nearest_pairs() {
    let pairs = (0..12_u32).flat_map(|a| (0..12).filter(move |&b| b != a).map(move |b| (a, b)));
    let data = table(pairs.map(|(a, b)| (format!("m{a}"), format!("m{b}"), 10.0 * a.abs_diff(b) as f32)));
    let request = Request { include_self: true, top: Some(1), ..Request::new(Audience::AllUsers) };
    let best = fit("imean", &data).recommend(&request, &Run::new(0)).unwrap();
    assert_eq!(best.len(), 12);
    assert!(best.iter().all(|one| one.user.as_ref() == Some(&one.service) && one.prediction < 10.1));
}

#[test]
fn the_nearest_pairs_are_found_again_after_an_update() {
    let pairs = (0..6_u32).flat_map(|a| (0..6).filter(move |&b| b != a).map(move |b| (a, b)));
    let data = table(pairs.map(|(a, b)| (format!("m{a}"), format!("m{b}"), 10.0 * a.abs_diff(b) as f32)));
    let to_itself = |model: &Model| ask(model, &[model.cell("m0", "m0", None).unwrap()]).prediction[0];
    let model = fit("variational", &data);
    let before = to_itself(&model);
    let (updated, _) = model.update(&table([("m4", "m5", 1.0), ("m5", "m4", 1.0)]), &Run::new(0)).unwrap();
    assert!(before > 2.0 && to_itself(&updated) < 1.1, "{before} {}", to_itself(&updated));
}
