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

/// Latencies between users and sites on a line, ten apart.
fn on_a_line() -> Scratch {
    let scratch = Scratch::new();
    let pairs = (0..9_u32).flat_map(|user| (0..9).map(move |site| (user, site)));
    let rows = pairs.flat_map(|(user, site)| {
        (0..30).map(move |turn| format!("u{user},s{site},{}.{turn:02}\n", 5 + 10 * user.abs_diff(site)))
    });
    scratch.write("probes.csv", format!("user,service,latency_ms\n{}", rows.collect::<String>()));
    scratch.write(
        "users.csv",
        format!("id,requests\n{}", (0..9).map(|u| format!("u{u},1\n")).collect::<String>()),
    );
    scratch.ok("fit probes.csv --users users.csv --preset fast -o m");
    scratch
}

#[test]
fn place_reads_its_files_and_writes_each_users_site() {
    let scratch = on_a_line();
    let placement = scratch.json("place m --count 3 --slo 20ms -o sites.csv");
    let mut services =
        Vec::from_iter(placement["services"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()));
    services.sort_unstable();
    assert!(services == ["s1", "s4", "s7"] && placement["covered"].as_f64().unwrap() > 0.95, "{placement}");
    assert!(scratch.read("sites.csv").starts_with("user,service,prediction,chance,basis\nu0,s1,15."));

    // The weights have changed since the fit.
    scratch.write("busy.csv", "id,requests\nu8,1000\n");
    assert_eq!(
        scratch.json("place m --count 1 --slo 10 --weight requests --users busy.csv")["services"][0],
        "s8"
    );

    scratch.write("keep.txt", "s0\n");
    scratch.write("offers.csv", "service;region\ns5;eu\nnew;us\n");
    let printed = scratch.ok("place m --count 3 --quantile 0.9 --keep keep.txt --candidates offers.csv");
    assert!(["s0 (kept)", "\ns5 ", "\nnew "].iter().all(|part| printed.contains(part)), "{printed}");
    scratch.fails("place m --count 2 --slo 20 --keep keep.txt -o keep.txt", 2, &["input"]);
    scratch.fails("place m --count 2 --slo 20 --weight size", 1, &["size", "requests"]);
}

#[test]
fn route_replaces_its_own_previous_answer_and_nothing_else() {
    let scratch = on_a_line();
    let ask = "route m --user u4 --format nginx --port 8080 --previous up.conf";
    scratch.fails(ask, 1, &["cannot read", "up.conf"]);
    scratch.ok(&format!("{ask} -o up.conf"));
    let first = scratch.read("up.conf");
    assert!(first.starts_with("upstream qoscast {\n    server s4:8080 weight=100; # \"s4\"\n"), "{first}");
    assert_eq!(scratch.ok(ask), first);

    scratch.write("moved.csv", "service,address\ns4,http://10.0.0.4/health\n");
    assert!(scratch.ok(&format!("{ask} --candidates moved.csv")).contains("server 10.0.0.4:80 weight=100;"));

    let whole = format!("{first}server {{ listen 80; }}\n");
    scratch.write("up.conf", &whole);
    scratch.fails(&format!("{ask} -o up.conf"), 1, &["--previous", "line 7"]);
    assert_eq!(scratch.read("up.conf"), whole);
    scratch.fails("route m --user u4 -o m", 2, &["input"]);
    scratch.fails("route m --user u4 --name a;b", 2, &["--name"]);
    scratch.fails("route m --group requests=7", 1, &["no user", "7"]);
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn three_sites_serve_real_users_about_as_well_as_promised() {
    let scratch = Scratch::with_real_data();
    let folder = "data/networks/cloudflare-d1";
    let file = std::fs::File::open(scratch.path(&format!("{folder}/measurements.csv.gz"))).unwrap();
    let all = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
    let (header, rows) = all.split_once('\n').unwrap();
    let (mut promised, mut served) = (0.0, 0.0);
    for seed in 0..3 {
        let known =
            (0..).zip(rows.lines()).filter(|(row, _)| qoscast::core::stats::mix(3 * row + seed) % 100 < 15);
        scratch.write("known.csv", known.fold(header.to_owned(), |text, (_, row)| text + "\n" + row));
        scratch
            .ok(&format!("fit known.csv --users {folder}/users.csv --services {folder}/services.csv -o m"));
        let placement = scratch.json("place m --count 3 --slo 80ms");
        let users = placement["users"].as_array().unwrap();
        let is_served = |row: &&str| {
            let [user, site, value] = Vec::from_iter(row.split(','))[..] else { panic!("{row}") };
            value.parse::<f32>().unwrap() <= 80.0
                && users.iter().any(|one| one["user"] == user && one["service"] == site)
        };
        served += rows.lines().filter(is_served).count() as f64 / users.len() as f64 / 3.0;
        promised += placement["covered"].as_f64().unwrap() / 3.0;
    }
    assert!(served >= 0.68 && (promised - served).abs() <= 0.06, "{promised} {served}");
}
