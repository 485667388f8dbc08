use crate::support::*;

#[test]
fn every_command_has_an_example_in_its_help() {
    let scratch = Scratch::new();
    let help = scratch.ok("--help");
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands =
        listed.lines().filter(|line| !line.starts_with("   ")).filter_map(|l| l.split_whitespace().next());
    let commands: Vec<&str> = commands.filter(|&command| command != "help").collect();
    assert!(commands.len() >= 9);
    for command in commands {
        assert!(
            scratch.ok(&format!("{command} --help")).contains(&format!("  qoscast {command}")),
            "{command}"
        );
    }
}

#[test]
fn bad_input_gets_one_line_and_the_right_exit_code() {
    let scratch = Scratch::new();
    scratch.write("good.csv", "user,service,value\na,x,1\na,y,2\nb,x,3\n");
    scratch.write("text.csv", "user,service,value\na,x,1\na,y,slow\n");
    scratch.write("empty.csv", "user,service,value\n");
    scratch.ok("fit good.csv -o m --model imean");
    scratch.fails("fit missing.csv -o n --model imean", 1, &["missing.csv"]);
    scratch.fails("fit text.csv -o n --model imean", 1, &["text.csv", "3", "slow"]);
    scratch.fails("fit empty.csv -o n --model imean", 1, &["empty.csv"]);
    scratch.fails("fit good.csv -o n --model nope", 2, &["nope", "imean"]);
    scratch.fails("fit good.csv -o n --model imean --set depth=3", 2, &["depth"]);
    scratch.fails("fit good.csv -o good.csv --model imean", 2, &["good.csv", "not a qoscast model"]);
    scratch.fails("fit good.csv -o nowhere/n --model imean", 1, &["nowhere"]);
    scratch.fails("predict good.csv good.csv", 1, &["not a qoscast model"]);
    scratch.fails("predict m good.csv --quantiles 90", 2, &["between 0 and 1"]);
    scratch.fails("recommend m --user a", 2, &["--better"]);
    scratch.fails("update m good.csv -o n", 1, &["imean cannot be updated"]);
    scratch.fails("evaluate good.csv --model imean --last-slices 2", 1, &["time"]);
    assert!(!scratch.path("n").exists());
}

#[test]
fn predictions_keep_the_order_and_say_their_basis() {
    let scratch = Scratch::new();
    scratch.write("data.csv", "client,endpoint,latency\na,x,1\na,y,2\nb,x,3\n");
    scratch.write("pairs.csv", "client,endpoint,latency\nb,y,junk\nc,x,\na,x,9\n");
    scratch.ok("fit data.csv -o m --model imean");
    scratch.ok("predict m pairs.csv --quantiles 0.25 -o out.csv");
    let out = scratch.read("out.csv");
    let rows: Vec<Vec<&str>> = out.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0], ["client", "endpoint", "prediction", "mean", "q0.25", "basis"]);
    let seen: Vec<_> = rows[1..].iter().map(|row| (row[0], row[2].parse::<f32>().unwrap(), row[5])).collect();
    assert_eq!(seen, [("b", 2.0, "inferred"), ("c", 2.0, "prior"), ("a", 2.0, "measured")]);

    scratch.write("other.csv", "client,endpoint\np,x\nq,x\n");
    assert!(scratch.run("predict m other.csv").stderr.contains("2 of the 2 user ids"));
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn user_means_on_real_response_times() {
    let split = "data/wsdream1/rt-5.train.csv.gz --test data/wsdream1/rt-5.test.csv.gz";
    let results = Scratch::with_real_data().json(&format!("evaluate {split} --model umean"));
    assert_eq!((results[0]["train"].as_u64(), results[0]["test"].as_u64()), (Some(98_699), Some(96_801)));
    assert!((results[0]["mae"].as_f64().unwrap() - 0.863).abs() < 0.001);
}
