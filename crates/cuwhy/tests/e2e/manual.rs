//! `cuwhy explain`, and the pages that quote cuwhy.

use crate::support::{FOUND, Place, USAGE, for_each, read, repository, snapshot};
use report::Kind;

fn markdown() -> String {
    Place(repository("")).cuwhy(&["explain", "--markdown"]).exits(0).stdout
}

#[test]
fn each_faulty_example_gives_its_kind_and_each_mended_one_nothing() {
    let page = markdown();
    let place = Place::new("manual");
    for_each(Kind::ALL.iter().map(|kind| (kind.to_string(), kind.name())), |kind| {
        let section = page.split_once(&format!("\n## {kind}\n")).unwrap().1;
        let examples = section.split("```cuda\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        ["faulty.cu", "mended.cu"].into_iter().zip(examples).for_each(|(name, code)| place.write(name, code));
        let faulty = place.run(&["faulty.cu"]);
        assert_eq!(
            faulty.findings().first().and_then(|first| first["kind"].as_str()),
            Some(kind),
            "\n{}",
            faulty.stderr
        );
        place.run(&["mended.cu"]).clean(if kind == "lost-output" { "hello from the device\n" } else { "" });
    });
}

#[test]
fn the_findings_page_is_current() {
    snapshot(&repository("docs/findings.md"), &markdown());
}

#[test]
fn the_readme_shows_what_its_example_prints() {
    let outcome = Place(repository("")).run(&["examples/clamp.cu"]).exits(FOUND);
    let finding = outcome.stderr[outcome.stderr.find("error[").unwrap()..].split("\n\n").next().unwrap();
    let readme = read(repository("README.md"));
    let (before, rest) = readme.split_once("```text\n").unwrap();
    snapshot(
        &repository("README.md"),
        &format!("{before}```text\n{finding}\n```{}", rest.split_once("```").unwrap().1),
    );
}

#[test]
fn the_first_finding_goes_as_its_page_says() {
    let (place, page) = (Place::new("first-finding"), read(repository("docs/first-finding.md")));
    let shown: Vec<&str> = page.split("```text\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    place.write("add.cu", read(repository("examples/add.cu")));
    place.run(&["add.cu"]).exits(FOUND).says(shown[0]).prints("the last sum is 0");
    place.cuwhy(&["fix", "--write", "add.cu"]).exits(0);
    let mended = place.run(&["add.cu"]).exits(0);
    assert_eq!(mended.stdout + &mended.stderr, shown[1]);
}

#[test]
fn a_cuda_error_leads_to_the_kinds_behind_it() {
    let place = Place(repository(""));
    for topic in ["unspecified launch failure", "719", "cudaErrorLaunchFailure"] {
        place.cuwhy(&["explain", topic]).exits(0).prints("cudaErrorLaunchFailure (719)").prints("null-pointer");
    }
    place.cuwhy(&["explain", "data-race"]).exits(0).prints("Faulty:").prints("Mended:");
    place.cuwhy(&["explain", "NaN"]).exits(0).prints("invalid-number (warning of the `numeric` check)");
    place.cuwhy(&["explain"]).exits(0).prints("deadlock");
    place.cuwhy(&["explain", "banana"]).exits(USAGE).says("lists the kinds");
}
