//! `cuwhy merge`, and a report for each rank.

use crate::support::{CUWHY, FOUND, INCOMPLETE, Outcome, Place, STEPS, USAGE, read, repository};
use serde_json::{Value, json};

/// Runs each list of steps as one rank of a job.
fn job(name: &str, ranks: &[&str]) -> Place {
    let place = Place::new(name);
    for (rank, steps) in ranks.iter().enumerate() {
        let mut command = place.command(CUWHY);
        command.args(["run", "--quiet", "--report", "r-%q{RANK}.json", &STEPS]).args(steps.split(' '));
        command.env("SLURM_PROCID", rank.to_string()).env("SLURM_STEP_NUM_TASKS", ranks.len().to_string());
        assert!(!Outcome::of(&mut command).stderr.contains("-->"), "`--quiet` has shown a finding");
    }
    place
}

fn merge(place: &Place, words: &[&str]) -> Outcome {
    let mut outcome = place.cuwhy(&[&["merge", "--report", "all.json"], words].concat());
    outcome.report = serde_json::from_str(&place.read("all.json")).unwrap();
    outcome
}

#[test]
fn a_finding_that_ranks_share_is_shown_once() {
    let place = job("merge-shared", &["leak", "leak overflow", "race overflow", "leak"]);
    let words =
        ["--report=all.html", "--report=all.sarif", "r-0.json", "r-1.json", "./r-1.json", "r-2.json", "r-3.json"];
    let outcome = merge(&place, &words).exits(FOUND).finds(&["leak", "out-of-bounds", "data-race"]);
    let outcome = outcome.says("in 2 of 4 reports: `r-1.json`, `r-2.json`").says("in 3 launches of 4 processes");
    assert_eq!(outcome.stderr.matches("error[out-of-bounds]").count(), 1);
    assert_eq!((&outcome.findings()[1]["count"], &outcome.report["complete"]), (&json!(2), &json!(true)));
    assert_eq!(outcome.findings()[0]["leaked"], json!({"bytes": 200, "allocations": 2}));
    assert!(place.read("all.html").contains("1 of 33 threads") && place.read("all.sarif").contains("data-race"));

    place.write("node.json", place.read("all.json"));
    assert_eq!(merge(&place, &["node.json"]).exits(FOUND).report["launches"], 3);
}

#[test]
fn the_exit_status_is_that_of_one_run() {
    let place = job("merge-status", &["fill", "fill fail"]);
    merge(&place, &["r-0.json", "r-1.json"]).exits(7).says("no findings in 2 launches");
    merge(&place, &["--expect=1", "r-0.json"]).clean("");
    place.cuwhy(&["run", "--report=none.json", "true"]).exits(INCOMPLETE);
    merge(&place, &["--expect=2", "r-0.json", "none.json"]).exits(INCOMPLETE).says("no process used CUDA");
    place.cuwhy(&["run", "--report=some.json", "--checks=memory,api,leak,uninit,sync,numeric", &STEPS]).exits(0);
    merge(&place, &["--expect=2", "r-0.json", "some.json"]).exits(0).says("not checked: the `race` check, in 1 of 2");
    place.cuwhy(&["merge", "--report", "./r-0.json", "r-0.json"]).exits(USAGE).says("one of the reports to merge");
}

#[test]
fn a_missing_or_broken_report_makes_the_result_incomplete() {
    let place = job("merge-broken", &["fill", "fill", "overflow"]);
    let good = place.read("r-1.json");
    merge(&place, &["r-0.json", "r-1.json"]).exits(INCOMPLETE).says("no report of rank 2, in a job of 3");
    merge(&place, &["--expect=3", "r-0.json"]).exits(INCOMPLETE).says("expected 3 reports, and got 1");
    merge(&place, &["r-*.json"]).exits(INCOMPLETE).says("cannot use the report `r-*.json`");
    assert_eq!(merge(&place, &["r-0.json", "r-2.json"]).exits(FOUND).report["complete"], false);
    for (text, complaint) in [
        ("", "no whole JSON report"),
        (&good[..good.len() / 2], "no whole JSON report"),
        ("{\"version\": \"2.1.0\", \"runs\": []}", "no whole JSON report"),
        (&good.replace("\"version\": 1", "\"version\": 2"), "of version 2"),
        (&good.replace("\"complete\": true", "\"complete\": false"), "does not say why"),
    ] {
        place.write("bad.json", text);
        let outcome = merge(&place, &["--expect=2", "r-0.json", "bad.json"]).exits(INCOMPLETE).says(complaint);
        assert_eq!(outcome.report["complete"], Value::Bool(false));
    }
    place.write("é 1.json", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    merge(&place, &["--expect=2", "r-0.json", "é 1.json"]).clean("");
}

#[test]
fn a_report_of_the_first_release_is_merged_with_a_new_one() {
    let place = Place::new("merge-old");
    place.write("clamp.cu", read(repository("examples/clamp.cu")));
    place.write("old.json", read(repository("tests/fixtures/report-0.1.0.json")));
    place.cuwhy(&["run", "--report=new.json", "clamp.cu"]).exits(FOUND);
    let outcome = merge(&place, &["old.json", "new.json"]).exits(FOUND).finds(&["out-of-bounds"]);
    assert_eq!(outcome.says("in 2 of 2 reports").says("image[row * width + col]").report["complete"], true);
}

#[test]
fn a_name_that_every_rank_would_share_is_refused() {
    let place = Place::new("report-names");
    place.cuwhy(&["run", "--report", "r-%q{NO_SUCH_RANK}.json", &STEPS]).exits(USAGE).says("`NO_SUCH_RANK` is not set");
    place.cuwhy(&["run", "--report", "100%.json", &STEPS]).exits(0);
    assert!(place.read("100%.json").contains("\"complete\": true"));
}
