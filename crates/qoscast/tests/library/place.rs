//! Choosing sets of sites.

use qoscast::place::{Placement, Request};
use qoscast::recommend::{self, Audience};
use qoscast::{Basis, Better, Entities, Model, Observation, Run, Side, Simulation};

use crate::support::*;

/// Six users. `middle` alone serves the most of them, but `left` and `right` together serve all.
fn trap(near: f32, far: f32) -> Model {
    let sites = [("middle", 1..5), ("left", 0..3), ("right", 3..6), ("down", 0..6)];
    let rows = sites.into_iter().flat_map(|(site, served)| {
        (0..600).map(move |turn| {
            let value = if served.contains(&(turn % 6)) { near } else { far } + turn as f32 / 600.0;
            let value = if site == "down" && turn >= 60 { Observation::FAILED } else { value };
            (format!("u{}", turn % 6), site.to_owned(), value)
        })
    });
    fit("variational", &table(rows))
}

fn within(count: usize, slo: &str) -> Request {
    Request { count, slo: vec![slo.into()], ..Request::default() }
}

fn place(model: &Model, request: &Request) -> Placement {
    model.place(request, &Run::new(0)).unwrap()
}

fn chosen(placement: &Placement) -> Vec<&str> {
    let mut services = Vec::from_iter(placement.services.iter().map(String::as_str));
    services.sort_unstable();
    services
}

fn assert_near(found: f32, expected: f32) {
    assert!((found - expected).abs() < 0.04, "{found}, not {expected}");
}

#[test]
fn the_best_set_is_not_the_best_sites_one_by_one() {
    let model = trap(10.0, 200.0);
    let one = place(&model, &within(1, "50"));
    assert_eq!((chosen(&one), one.sites[0].covered_if_lost), (vec!["middle"], 0.0));
    assert_near(one.covered, 4.0 / 6.0);
    assert_near(one.next.unwrap().gain, 1.0 / 6.0);

    let two = place(&model, &within(2, "50"));
    assert!(two.exact && chosen(&two) == ["left", "right"]);
    assert_near(two.covered, 1.0);
    for site in &two.sites {
        [site.gain, site.share, site.covered_if_lost].into_iter().for_each(|half| assert_near(half, 0.5));
    }
    assert!(two.users.iter().map(|one| &one.service).eq(["left", "left", "left", "right", "right", "right"]));

    let kept = place(&model, &Request { keep: vec!["middle".into()], ..within(2, "50") });
    assert!(kept.services[0] == "middle" && kept.sites[0].kept && !kept.sites[1].kept);
    assert_near(kept.covered, 5.0 / 6.0);
    assert_near(kept.sites[0].covered_if_lost, 0.5);
}

#[test]
fn a_quantile_is_over_all_users_in_either_direction() {
    for (better, level, near, far) in [(Better::Lower, 0.9, 10.0, 200.0), (Better::Higher, 0.1, 200.0, 10.0)]
    {
        let model = trap(near, far);
        let request = Request { count: 2, quantile: Some(level), better: Some(better), ..Request::default() };
        let two = place(&model, &request);
        assert!(two.exact && chosen(&two) == ["left", "right"]);
        assert!((two.quantile.unwrap().unwrap() / near - 1.0).abs() < 0.12, "{two:?}");
        let down = place(&model, &Request { candidates: Some(vec!["down".into()]), ..request });
        assert_eq!(down.quantile, Some(None));
        assert_near(down.covered, 0.1);
    }
}

#[test]
fn the_figures_agree_with_the_rankings() {
    let (model, run) = (fit("variational", &simulated(25, 12, 150)), Run::new(0));
    for request in [within(3, "90"), Request { count: 3, quantile: Some(0.8), ..Request::default() }] {
        let placement = place(&model, &request);
        let ranking = recommend::Request {
            top: Some(1),
            candidates: Some(placement.services.clone()),
            slo: vec![placement.quantile.flatten().unwrap_or(90.0).to_string()],
            ..recommend::Request::new(Audience::AllUsers)
        };
        let best = model.recommend(&ranking, &run).unwrap();
        let covered = best.iter().map(|one| one.score.unwrap()).sum::<f32>() / 25.0;
        assert!((placement.covered + placement.luck - covered).abs() < 1e-4);
        assert!((placement.sites.iter().map(|site| site.gain).sum::<f32>() - placement.covered).abs() < 1e-4);
        request.quantile.into_iter().for_each(|level| assert_near(placement.covered, level));
    }
}

#[test]
fn the_best_of_many_equal_sites_is_not_promised_its_luck() {
    // Half of every site's users are within the SLO, and five of each are measured.
    let draw = |site: u64, turn: u64| qoscast::core::stats::mix(8 * site + turn);
    let rows = (0..300).flat_map(|site| (0..5).map(move |turn| (site, turn))).map(|(site, turn)| {
        (format!("u{}", (site + 11 * turn) % 60), format!("s{site}"), (50 + draw(site, turn) % 100) as f32)
    });
    let model = fit("imean", &table(rows));
    let searched = place(&model, &within(1, "100"));
    let given = place(&model, &Request { keep: searched.services.clone(), ..within(1, "100") });
    assert!(given.luck < 1e-4 && given.covered > 0.6, "{} {}", given.luck, given.covered);
    assert!(
        (0.5..given.covered - 0.05).contains(&searched.covered),
        "{} {}",
        searched.covered,
        given.covered
    );
}

#[test]
fn a_machine_serves_itself() {
    let data = Simulation { users: 8, rows: 40, mesh: true, ..Simulation::default() }.dataset(&Run::new(0));
    let placement = place(&fit("imean", &data.unwrap()), &within(8, "60"));
    assert!(placement.users.iter().filter(|one| one.user == one.service).count() >= 6, "{placement:?}");
}

#[test]
fn a_site_may_be_known_only_by_its_attributes() {
    let model = fit("variational", &simulated(40, 40, 800));
    let mut copies = Entities::default();
    for site in 0..40 {
        copies.ids.intern(&format!("new{site}"));
        for column in &model.entities(Side::Service).columns {
            copies.column_mut(&column.name).set(site, column.get(site).unwrap());
        }
    }
    let informed = model.with_attributes(&Entities::default(), &copies);
    let candidates = Some(copies.ids.names().map(String::from).collect());
    let new = place(&informed, &Request { candidates, ..within(3, "100") });
    assert!(new.sites.iter().all(|site| site.basis == Basis::Attributes));
    let originals = Some(
        new.services
            .iter()
            .map(|id| model.entities(Side::Service).ids.name(id["new".len()..].parse().unwrap()).to_owned())
            .collect(),
    );
    let [like_those, best] =
        [originals, None].map(|candidates| place(&model, &Request { candidates, ..within(3, "100") }));
    assert!(like_those.covered > 0.7 * best.covered, "{} {}", like_those.covered, best.covered);
}

#[test]
fn wrong_requests_name_their_cause() {
    let mut weights = Entities::default();
    let user = weights.ids.intern("a");
    [("negative", "-1"), ("zero", "0")]
        .iter()
        .for_each(|(name, text)| weights.column_mut(name).set(user, text));
    let model = fit("imean", &table([("a", "x", 1.0), ("b", "y", 2.0)]))
        .with_attributes(&weights, &Entities::default());
    let ids = |ids: &[&str]| Vec::from_iter(ids.iter().map(|&id| id.to_owned()));
    for (request, cause) in [
        (within(0, "1"), "`count`"),
        (Request { count: 1, ..Request::default() }, "`slo` or `quantile`"),
        (Request { keep: ids(&["x", "y"]), ..within(1, "1") }, "2 kept"),
        (Request { keep: ids(&["z"]), ..within(1, "1") }, "\"z\" is unknown"),
        (Request { candidates: Some(ids(&["z"])), ..within(1, "1") }, "no candidate"),
        (Request { weight: Some("negative".into()), ..within(1, "1") }, "\"-1\""),
        (Request { weight: Some("zero".into()), ..within(1, "1") }, "above 0"),
    ] {
        let message = model.place(&request, &Run::new(0)).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
