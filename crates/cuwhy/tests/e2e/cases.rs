//! Each faulty program gives its finding; each correct one gives none, and prints what a GPU prints.

use crate::support::{FOUND, Place, for_each, listing, read, repository, snapshot};
use regex_lite::Regex;
use serde_json::Value;
use std::path::PathBuf;

fn all_cases() -> impl Iterator<Item = (String, PathBuf)> {
    let groups = listing("tests/cases").into_iter().map(|(group, _)| group);
    groups.flat_map(|group| {
        listing(&format!("tests/cases/{group}")).into_iter().map(move |(name, path)| (format!("{group}/{name}"), path))
    })
}

/// The flags in a first line `// nvcc: FLAGS`.
fn flags(source: &str) -> Vec<String> {
    let line = source.lines().next().and_then(|line| line.strip_prefix("// nvcc:")).unwrap_or_default();
    line.split_whitespace().map(|flag| format!("--nvcc-flag={flag}")).collect()
}

/// Runs it without the emulator's shortcuts and with them, which must make no difference.
fn run(place: &Place, file: &str, options: &[&str]) -> crate::support::Outcome {
    let flags = flags(&place.read(file));
    let words: Vec<&str> = flags.iter().map(String::as_str).chain(options.iter().copied()).chain([file]).collect();
    let exact = place.run_with(&words, |command| _ = command.env("CUWHY_EXACT", "1"));
    let fast = place.run(&words);
    // A count that is only a lower bound need not be the exact one.
    let is_sampled = fast.findings().iter().any(|finding| finding["grid"]["at_least"] == true);
    let told = |outcome: &crate::support::Outcome| {
        let mut findings = outcome.findings().to_vec();
        for finding in &mut findings {
            finding["process"] = Value::Null;
            if is_sampled {
                finding["grid"] = Value::Null;
                finding["notes"].as_array_mut().unwrap().retain(|note| !note.as_str().unwrap().contains(" threads "));
            }
        }
        (outcome.status, masked(&outcome.stdout), masked(&format!("{:#}", Value::from(findings))))
    };
    assert!(
        told(&fast) == told(&exact),
        "fast:\n{}{}exact:\n{}{}",
        fast.stdout,
        fast.stderr,
        exact.stdout,
        exact.stderr
    );
    fast
}

/// Whether `location` is a line of `source` that carries the marker `word`.
fn is_marked(file: &str, source: &str, location: &Value, word: &str) -> bool {
    let line = location["line"].as_u64().and_then(|line| source.lines().nth(line as usize - 1));
    let marker = line.and_then(|line| line.split_once("//~")).map_or("", |(_, marker)| marker);
    location["file"] == file && marker.split_whitespace().any(|marked| marked == word)
}

fn related<'a>(finding: &'a Value, role: &'a str) -> impl Iterator<Item = &'a Value> {
    finding["related"]
        .as_array()
        .unwrap()
        .iter()
        .filter(move |entry| entry["role"] == role)
        .map(|entry| &entry["location"])
}

fn check_markers(file: &str, source: &str, outcome: &crate::support::Outcome) {
    let first = outcome.findings().first().unwrap_or_else(|| panic!("no finding:\n{}", outcome.stderr));
    let mut sides = related(first, "other-access").chain([&first["location"]]);
    assert!(
        sides.any(|at| is_marked(file, source, at, first["kind"].as_str().unwrap())),
        "unmarked:\n{}",
        outcome.stderr
    );
    let causes: Vec<_> = related(first, "cause").collect();
    let blames_rightly = !source.contains(" cause\n") || causes.iter().any(|at| is_marked(file, source, at, "cause"));
    assert!(causes.len() <= 3 && blames_rightly, "wrong cause:\n{}", outcome.stderr);
    for (expectation, is_wanted) in [("// says: ", true), ("// never: ", false)] {
        for text in source.lines().filter_map(|line| line.strip_prefix(expectation)) {
            assert_eq!(first.to_string().contains(text), is_wanted, "`{text}` in:\n{}", outcome.stderr);
        }
    }
    let has_error = outcome.findings().iter().any(|finding| finding["severity"] == "error");
    assert_eq!(outcome.status == Some(FOUND), has_error);
}

/// Drops the markers, and host addresses, which differ from run to run.
fn masked(text: &str) -> String {
    let text = Regex::new(r" *//~.*").unwrap().replace_all(text, "");
    Regex::new("0x[0-9a-f]{9,}").unwrap().replace_all(&text, "0xADDRESS").into_owned()
}

#[test]
fn faults_are_found_and_explained() {
    let scratch = Place::new("faults");
    let text_report = scratch.0.join("report.txt");
    for_each(all_cases(), |directory| {
        let place = Place(directory);
        let (source, outcome) =
            (place.read("bug.cu"), run(&place, "bug.cu", &["--report", text_report.to_str().unwrap()]));
        check_markers("bug.cu", &source, &outcome);
        snapshot(&place.0.join("bug.stderr"), &masked(&read(&text_report)));
    });
}

#[test]
fn causes_are_found_in_other_styles() {
    let place = Place(repository("tests/causes"));
    for_each(listing("tests/causes").into_iter().map(|(name, _)| (name.clone(), name)), |name| {
        check_markers(&name, &place.read(&name), &run(&place, &name, &[]));
    });
}

#[test]
fn mended_twins_are_silent() {
    for_each(all_cases(), |directory| {
        let place = Place(directory);
        run(&place, "fixed.cu", &[]).clean(&place.read("fixed.stdout"));
    });
}

#[test]
fn correct_programs_are_silent() {
    let place = Place(repository("tests/programs"));
    let sources = listing("tests/programs").into_iter().filter(|(name, _)| name.ends_with(".cu"));
    for_each(sources.map(|(name, _)| (name.clone(), name)), |name| {
        run(&place, &name, &[]).clean(&place.read(&name.replace(".cu", ".stdout")));
    });
}

#[test]
fn what_a_stopped_thread_leaves_undone_is_no_second_finding() {
    let (place, source) = (Place::new("stopped"), repository("tests/fixtures/stopped.cu"));
    let run = |form| place.run(&[source.to_str().unwrap(), "--", form]);
    for form in ["shared", "global", "shuffle", "flag"] {
        run(form).finds(&["assert"]);
    }
    run("cause").finds(&["uninitialized", "assert"]);
    run("elsewhere").finds(&["assert", "uninitialized"]);
}
