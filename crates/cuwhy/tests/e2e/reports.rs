//! Report files and suppressions.

use crate::support::{FOUND, INCOMPLETE, Place, STEPS, USAGE};
use serde_json::Value;

#[test]
fn each_format_holds_the_finding() {
    let place = Place::new("formats");
    place.write("out/a.html", "an older report");
    place.run(&["--report=out/a.sarif", "--report=out/a.html", "--report=new/a.txt", &STEPS, "overflow"]).exits(FOUND);
    let sarif: Value = serde_json::from_str(&place.read("out/a.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "out-of-bounds");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 8);
    assert!(place.read("out/a.html").contains("1 of 33 threads in block (0,0,0)"));
    assert!(place.read("new/a.txt").starts_with("error[out-of-bounds]"));
    assert_eq!(std::fs::read_dir(place.0.join("out")).unwrap().count(), 2, "a partial file was left");
}

#[test]
fn sarif_keeps_to_what_github_accepts() {
    let place = Place::new("sarif");
    place.write("a.cu", "__global__ void k(int *p) { p[0] = threadIdx.x; }\nint main() { int *p; cudaMalloc(&p, 4); k<<<1, 64>>>(p); cudaSetDevice(9); k<<<1, 1>>>(p + 1); }");
    place.nvcc(&["a.cu", "-o", "{0} bare"]);
    place.write("cuwhy.toml", "[[suppress]]\nkind = 'data-race'");
    let outcome = place.run(&["--report=a.sarif", "./{0} bare"]).exits(FOUND);
    assert!(outcome.findings().iter().any(|finding| finding["location"].is_null()));
    let run = &serde_json::from_str::<Value>(&place.read("a.sarif")).unwrap()["runs"][0];
    let results = run["results"].as_array().unwrap();
    assert_eq!(
        (results.len(), &run["properties"]["suppressed"][0]["ruleId"]),
        (outcome.findings().len(), &"data-race".into())
    );
    for result in results {
        assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "%7B0%7D%20bare");
    }
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        assert!((20..=1024).contains(&rule["fullDescription"]["text"].as_str().unwrap().len()), "{rule}");
    }
    place.run(&["--report=a.sarif", "{0}.cu"]).exits(INCOMPLETE);
    assert!(place.read("a.sarif").contains("there is no file `{{0}}.cu`"));
}

#[test]
fn a_report_that_cannot_be_written_fails_the_run() {
    let place = Place::new("unwritable");
    place.write("file", "");
    place.run(&["--report", "file/a.json", &STEPS]).exits(INCOMPLETE).says("cannot write `file/a.json`");
}

#[test]
fn suppressions_hide_what_they_name_and_unused_ones_are_noted() {
    let place = Place::new("suppressions");
    let rules =
        "[[suppress]]\nkind = 'data-race'\nkernel = 'coll*'\n\n[[suppress]]\nfile = 'vendor/'\nreason = 'not ours'\n";
    place.write("cuwhy.toml", format!("\u{feff}{}", rules.replace('\n', "\r\n")));
    place.write("build/empty", "");
    let below = Place(place.0.join("build"));
    let outcome = below.run(&[&STEPS, "race"]).clean("").says("unused suppression: ../cuwhy.toml:5 (not ours)");
    assert_eq!(outcome.says("1 suppressed").report["suppressed"][0]["kind"], "data-race");
    below.run(&[&STEPS, "race", "overflow"]).finds(&["out-of-bounds"]);

    for (rule, advice) in
        [("kind = 'races'", "data-race"), ("kernal = 'x'", "kernel"), ("reason = 'x'", "every finding")]
    {
        place.write("other.toml", format!("[[suppress]]\n{rule}"));
        place.run(&["--config", "other.toml", &STEPS]).exits(USAGE).says(advice);
    }
}
