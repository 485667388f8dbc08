//! Rankings, placements and routes through the executable.

use serde_json::Value;

use crate::support::Scratch;

#[test]
fn a_mesh_says_that_it_leaves_a_machine_out() {
    let scratch = Scratch::new();
    scratch.ok("simulate --mesh --users 8 --rows 50 -o probes.csv");
    scratch.ok("fit probes.csv --model imean -o m");
    for (options, services, says_so) in [("", 7, true), ("--include-self", 8, false)] {
        let finished = scratch.run(&format!("recommend m --user m1 {options}"));
        assert_eq!(finished.stdout.lines().count(), 1 + services);
        assert_eq!(finished.stderr.contains("--include-self"), says_so);
    }
}

#[test]
fn rankings_are_written_to_a_file() {
    let scratch = Scratch::new();
    scratch.ok("simulate --users 5 --services 6 --rows 30 -o probes.csv");
    scratch.ok("fit probes.csv --model imean -o m");
    let ask = "recommend m --all-users --top 2";
    let printed = scratch.json(ask);
    for name in ["best.csv", "best.json", "best.jsonl"] {
        assert_eq!(scratch.ok(&format!("{ask} -o {name}")), "");
    }
    let table = scratch.read("best.csv");
    assert!(table.starts_with("user,rank,service,prediction,q0.1,q0.9,score,basis\n"));
    assert_eq!(table.lines().count(), 11);
    assert_eq!(serde_json::from_str::<Value>(&scratch.read("best.json")).unwrap(), printed);
    let last: Value = serde_json::from_str(scratch.read("best.jsonl").lines().last().unwrap()).unwrap();
    assert_eq!((&last["rank"], &last["service"]), (&printed[9]["rank"], &printed[9]["service"]));
    scratch.fails(&format!("{ask} -o m"), 2, &["input"]);
}
