//! The live state on real logs.

use crate::support::*;

const ATLAS: &str = "data/networks/atlas-shifts/measurements.csv.gz";

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn a_replay_beats_each_pairs_own_history() {
    let scratch = Scratch::with_real_data();
    for log in [ATLAS, "data/networks/seattle/measurements.csv.gz"] {
        let results = scratch.json(&format!("evaluate {log} --replay"));
        let [ours, peer] = [0, 2].map(|row| results[row]["horizons"].as_array().unwrap());
        assert_eq!(results[2]["model"], "own history");
        for (ours, peer) in ours.iter().zip(peer) {
            let ratio = ours["pinball"].as_f64().unwrap() / peer["pinball"].as_f64().unwrap();
            let coverage = ours["coverage"].as_f64().unwrap();
            assert!(ratio <= 1.02 && (0.76..=0.85).contains(&coverage), "{log}: {ratio} {coverage}");
        }
    }
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn the_loop_of_the_guide_blames_paths_for_their_own_shifts() {
    let scratch = Scratch::with_real_data();
    scratch.ok(&format!("fit {ATLAS} --until 2016-12-04 --preset fast -o m"));
    scratch.ok(&format!("update m {ATLAS} --since 2016-12-04 -o m"));
    let incidents = scratch.json("incidents m --all");
    let count =
        |scope: &str| incidents.as_array().unwrap().iter().filter(|one| one["scope"] == scope).count();
    assert!(
        (100..400).contains(&count("pair")) && count("service") < 10,
        "{} {}",
        count("pair"),
        count("service")
    );
    // This user's probes stop on the first day.
    let first = &scratch.json("recommend m --user 11320")[0];
    assert!(first["last_measured"].as_str().unwrap().starts_with("2016-11-25"), "{first}");
    assert_eq!(scratch.ok("plan m --budget 5").lines().count(), 6);
}
