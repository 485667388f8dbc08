//! What the first release stored still opens. `format1` holds its files, and its answers for `pairs.csv`.

use crate::support::*;

fn with_old_files() -> Scratch {
    let scratch = Scratch::new();
    for file in repository().join("crates/cli/tests/format1").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), scratch.path(file.file_name().to_str().unwrap())).unwrap();
    }
    scratch
}

#[test]
fn point_models_give_the_same_answers() {
    let scratch = with_old_files();
    let classic = ["imean", "uipcc", "biasmf", "ntf", "clus", "amf", "vivaldi", "tltc", "ldif"];
    let neural = ["qosmgaa", "pdsnet", "ncf"].into_iter().filter(|_| cfg!(feature = "neural"));
    for name in classic.into_iter().chain(neural) {
        let (old, new) =
            (scratch.read(&format!("{name}.csv")), scratch.ok(&format!("predict {name}.qos pairs.csv")));
        assert_eq!(old.lines().count(), new.lines().count());
        let cells = old.lines().zip(new.lines()).flat_map(|(old, new)| old.split(',').zip(new.split(',')));
        for (old, new) in cells {
            // Processors round differently.
            let close = old
                .parse::<f64>()
                .ok()
                .zip(new.parse::<f64>().ok())
                .is_some_and(|(a, b)| (a - b).abs() <= 1e-4 * a);
            assert!(old == new || close, "{name}: {old} became {new}");
        }
    }
}

#[test]
fn a_default_model_is_fitted_again_from_all_that_it_holds() {
    let scratch = with_old_files();
    let before = scratch.run("predict variational.qos pairs.csv");
    assert!(
        before.stderr.contains("152 measurements")
            && before.stderr.contains("qoscast fit variational.qos -o"),
        "{}",
        before.stderr
    );
    assert!(scratch.ok("recommend variational.qos --group-by region --top 1").contains("us-east"));

    scratch.ok("fit variational.qos -o variational.qos");
    let after = scratch.run("predict variational.qos pairs.csv");
    assert!(
        !after.stderr.contains("format 1") && after.stdout.lines().count() == before.stdout.lines().count()
    );
    assert_eq!(scratch.json("inspect variational.qos")["measurements"], 152);
}

#[test]
fn forgotten_rows_are_mentioned() {
    let said = with_old_files().run("inspect forgetful.qos").stderr;
    assert!(said.contains("forgotten 6 of its 1032"), "{said}");
}
