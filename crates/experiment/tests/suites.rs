use std::collections::BTreeSet;

use qoscast::registry::MODELS;
use qoscast_experiment::{SHIPPED, Suite};

#[test]
#[cfg(feature = "neural")]
fn every_shipped_suite_resolves_in_both_forms() {
    for (name, text) in SHIPPED {
        for reduced in [false, true] {
            // Skipped studies are checked too, since a user may turn them on.
            let suite = Suite::parse(&text.replace("skip = true", ""), name, reduced);
            suite.and_then(|suite| suite.check_models()).unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
}

#[test]
fn every_suite_file_is_shipped_and_one_has_every_model() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../suites")).unwrap();
    let names =
        files.filter_map(|file| Some(file.ok()?.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
    assert_eq!(names.collect::<BTreeSet<_>>(), SHIPPED.map(|(name, _)| name.to_owned()).into());
    let (_, all) = SHIPPED.iter().find(|(name, _)| *name == "all").unwrap();
    for entry in MODELS {
        assert!(all.contains(&format!("{:?}", entry.name)), "{}", entry.name);
    }
}
