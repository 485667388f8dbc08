//! Splitting traffic.

use std::sync::Arc;

use qoscast::route::{Format, Request, Role, Route};
use qoscast::{Better, Model, Observation, Run};

use crate::support::*;

const FORMATS: [Format; 4] = [Format::Haproxy, Format::Nginx, Format::Envoy, Format::Json];

/// One user, whose services each have a usual value, and fail so many probes in ten.
fn network(services: &[(&str, f32, usize)]) -> Model {
    let rows = services.iter().flat_map(|&(service, usual, failing)| {
        let value = move |turn: usize| usual * (1.0 + turn as f32 / 5000.0);
        (0..100).map(move |turn| {
            ("u", service, if turn % 10 < failing { Observation::FAILED } else { value(turn) })
        })
    });
    let mut data = table(rows);
    for service in 0..services.len() as u32 {
        Arc::make_mut(&mut data.services).column_mut("address").set(service, &format!("10.0.0.{service}:81"));
    }
    fit("variational", &data)
}

fn route(model: &Model, request: Request) -> Route {
    model.route(&Request { user: Some("u".into()), ..request }, &Run::new(0)).unwrap()
}

fn with_role(route: &Route, role: Role) -> Vec<&str> {
    route.services.iter().filter(|one| one.role == role).map(|one| one.service.as_str()).collect()
}

#[test]
fn nearly_equal_services_share_and_a_failing_one_gets_nothing() {
    let model = network(&[("a", 20.0, 0), ("b", 20.5, 0), ("c", 40.0, 0), ("d", 90.0, 0), ("fast", 5.0, 4)]);
    let by_median = route(&model, Request::default());
    let roles = [Role::Active, Role::Backup, Role::Failing].map(|role| with_role(&by_median, role));
    assert_eq!(roles, [vec!["a", "b"], vec!["c", "d"], vec!["fast"]]);
    assert!(
        by_median.services[1].share > 0.45
            && by_median.services.iter().map(|one| one.priority).eq([0, 0, 1, 2, 3])
    );

    let active = |request| with_role(&route(&model, request), Role::Active).join(" ");
    assert_eq!(active(Request { better: Some(Better::Higher), ..Request::default() }), "d");
    assert_eq!(active(Request { slo: vec!["60".into()], ..Request::default() }).len(), "a b c".len());
    // No service meets this SLO, so the values decide.
    assert_eq!(active(Request { slo: vec!["1".into()], ..Request::default() }), "a b");
}

#[test]
fn where_all_fail_traffic_still_goes_somewhere() {
    let model = network(&[("a", 20.0, 9), ("b", 60.0, 9)]);
    assert_eq!(with_role(&route(&model, Request::default()), Role::Active), ["a"]);
}

#[test]
fn noise_moves_no_traffic_but_a_real_change_does() {
    let long = "é".repeat(2000);
    let names = ["a # \"weight 1\" backup;\n}", &long, "c"];
    let at = |values: [f32; 3]| {
        network(&Vec::from_iter(names.iter().zip(values).map(|(&id, value)| (id, value, 0))))
    };
    let (before, noisy, slow) = (at([20.0, 21.0, 24.0]), at([21.0, 20.0, 22.0]), at([60.0, 21.0, 40.0]));
    assert_eq!(with_role(&route(&noisy, Request::default()), Role::Active).len(), 3);
    for format in FORMATS {
        let first = route(&before, Request { format, ..Request::default() }).text();
        let next =
            |model| route(model, Request { format, previous: Some(first.clone()), ..Request::default() });
        assert_eq!(next(&noisy).moved, Some(0.0), "{format:?}");
        assert!(format == Format::Json || next(&noisy).text() == first);
        assert!(next(&slow).moved > Some(0.5) && with_role(&next(&slow), Role::Active) == [&long]);

        let previous = Some(next(&slow).text());
        let recovered = route(&before, Request { previous, ..Request::default() });
        assert_eq!(with_role(&recovered, Role::Active).len(), 2);
    }
}

#[test]
fn the_wider_probes_scatter_the_more_it_takes_to_move_traffic() {
    let scattered = |spread: f32, [a, b]: [f32; 2]| {
        let probes = |(service, usual): (&'static str, f32)| {
            (0..101).map(move |turn| ("u", service, usual * (spread * (turn as f32 / 50.0 - 1.0)).exp()))
        };
        fit("variational", &table([("a", a), ("b", b)].into_iter().flat_map(probes)))
    };
    for (spread, slower, moved) in [(0.02, 45.0, 1.0), (1.5, 45.0, 0.0), (1.5, 900.0, 1.0)] {
        let previous = Some(route(&scattered(spread, [20.0, 30.0]), Request::default()).text());
        let next = route(&scattered(spread, [slower, 30.0]), Request { previous, ..Request::default() });
        assert_eq!(next.moved, Some(moved), "{spread} {slower}");
    }
}

#[test]
fn a_damaged_previous_answer_is_read_or_refused() {
    let model = network(&[("a", 20.0, 0), ("b", 40.0, 0), ("c", 5.0, 8)]);
    for format in FORMATS {
        let (text, mut refused) = (route(&model, Request { format, ..Request::default() }).text(), 0);
        for cut in 0..text.len() {
            let previous = Some([&text[..cut], &text[cut + 1..]].concat());
            match model
                .route(&Request { user: Some("u".into()), previous, ..Request::default() }, &Run::new(0))
            {
                Ok(route) => assert_eq!(with_role(&route, Role::Active), ["a"]),
                Err(error) => refused += usize::from(error.to_string().contains("`previous`")),
            }
        }
        assert!(refused > 10, "{format:?}");
    }
}

#[test]
fn a_service_without_an_address_is_listed_only_in_json() {
    let model = fit("imean", &table([("u", "aws:eu-1", 1.0), ("u", "7", 1.0), ("u", "example.org", 9.0)]));
    assert_eq!(route(&model, Request::default()).services.len(), 3);
    let request = Request { user: Some("u".into()), format: Format::Nginx, ..Request::default() };
    let text = route(&model, request.clone()).text();
    assert_eq!(text, "upstream qoscast {\n    server example.org:80 weight=100; # \"example.org\"\n}\n");
    let error =
        model.route(&Request { candidates: Some(vec!["7".into()]), ..request }, &Run::new(0)).unwrap_err();
    assert!(error.to_string().contains("no service has a usable address"));
}
