//! cuwhy beside other tools, which `.ci/run` installs.

use crate::support::{CUWHY, FOUND, INCOMPLETE, Outcome, Place, STEPS, listing, read, repository};
use regex_lite::Regex;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fs};

/// A directory that holds the CMake example.
fn cmake_project(name: &str) -> Place {
    let place = Place::new(name);
    listing("examples/cmake").iter().for_each(|(name, path)| place.write(name, read(path)));
    place
}

#[test]
#[ignore = "needs CMake"]
fn the_documented_cmake_commands_find_the_failing_test() {
    let place = cmake_project("cmake");
    let page = read(repository("docs/ci.md"));
    let commands =
        page.split("```sh\n").map(|block| block.split("```").next().unwrap()).find(|block| block.starts_with("cmake"));
    let path = format!("{}:{}", Path::new(CUWHY).parent().unwrap().display(), env::var("PATH").unwrap());
    let outcome = Outcome::of(place.command("sh").args(["-ec", commands.unwrap()]).env("PATH", path));
    outcome
        .exits(FOUND)
        .says("scale.cu:7")
        .says("1 error in 2 launches of 2 processes")
        .prints("1 tests failed out of 2");
    place.run(&["make", "-C", "build", "test"]).finds(&["out-of-bounds"]);
}

#[test]
#[ignore = "needs CMake and actionlint"]
fn the_action_lints_and_runs() {
    let place = cmake_project("action");
    let workflow = read(repository("examples/github/workflow.yml"));
    // With the action in the same repository, actionlint checks it and the inputs given to it.
    place.write(".github/workflows/check.yml", workflow.replace("OWNER/cuwhy@main", "./"));
    place.write("action.yml", read(repository("action.yml")));
    Outcome::of(place.command("sh").args(["-c", "git init -q && actionlint"])).exits(0);

    let input = |name: &str| workflow.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
    fs::create_dir(place.0.join("bin")).unwrap();
    std::os::unix::fs::symlink(CUWHY, place.0.join("bin/cuwhy")).unwrap();
    let mut action = place.command(repository(".github/action.sh"));
    action.env("CUWHY_ROOT", &place.0).envs([
        ("CUWHY_BUILD", input("build:")),
        ("CUWHY_RUN", input("run:")),
        ("CUWHY_CHECKS", ""),
    ]);
    Outcome::of(&mut action).exits(FOUND);
    assert!(place.read("cuwhy.sarif").contains("\"uri\": \"scale.cu\""));
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_make_one_mistake_give_one_finding() {
    let place = Place::new("mpi");
    place.nvcc(&[
        "-ccbin",
        "mpicxx",
        "-lineinfo",
        repository("tests/fixtures/ranks.cu").to_str().unwrap(),
        "-o",
        "ranks",
    ]);
    // Shared memory is all that ranks on one machine need.
    let words =
        ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "3", "./ranks"];
    let outcome = place.run(&words).finds(&["out-of-bounds"]).exits(FOUND);
    assert_eq!((&outcome.findings()[0]["count"], &outcome.report["processes"]), (&2.into(), &3.into()));

    // As on a cluster, where each rank has a cuwhy of its own. Open MPI would end the job at the first status of 66.
    let each = ["sh", "-c", "\"$0\" run --report 'r-%q{RANK}.json' ./ranks || true", CUWHY];
    Outcome::of(place.command(words[0]).args(&words[1..words.len() - 1]).args(each)).exits(0);
    let merged = place.cuwhy(&["merge", "r-0.json", "r-1.json", "r-2.json"]).exits(FOUND);
    merged.says("in 2 of 3 reports: `r-1.json`, `r-2.json`").says("cuwhy: 1 error in 3 launches of 3 processes");
    place.cuwhy(&["merge", "r-0.json"]).exits(INCOMPLETE).says("no report of ranks 1, 2, in a job of 3");
}

#[test]
#[ignore = "needs libasan"]
fn address_sanitizer_checks_the_host_in_the_same_run() {
    let place = Place(repository("tests/fixtures"));
    let run = |steps: &[&str]| place.run(&[&["-Xcompiler", "-fsanitize=address", "steps.cu", "--"], steps].concat());
    run(&["fill"]).clean("");
    run(&["overflow", "host-overflow"]).finds(&["out-of-bounds"]).says("AddressSanitizer: heap-buffer-overflow");
}

#[test]
#[ignore = "needs Python's jsonschema"]
fn reports_are_valid_against_their_schemas() {
    let place = Place::new("schemas");
    // This crate carries the OASIS schema; `cargo info` unpacks it.
    Outcome::of(place.command(env!("CARGO")).args(["info", "serde-sarif@0.8.0"])).exits(0);
    let registries = fs::read_dir(Path::new(&env::var_os("CARGO_HOME").unwrap()).join("registry/src")).unwrap();
    let mut sarif = registries.map(|registry| registry.unwrap().path().join("serde-sarif-0.8.0/src/schema.json"));
    let schemas =
        [("a.sarif", sarif.find(|path| path.exists()).unwrap()), ("a.json", repository("docs/report.schema.json"))];
    place.write("cuwhy.toml", "[[suppress]]\nkind = 'uninitialized'\n[[suppress]]\nkind = 'assert'");
    place.write("mean.cu", read(repository("examples/mean.cu")));
    let asking = &["--why=d_means[1]", "--why=none[0]", "mean.cu"];
    for words in [&[&STEPS, "uninit", "race", "bad-device", "overflow"][..], &[&STEPS, "leak"], &["missing.cu"], asking]
    {
        place.run(&[&["--report=a.sarif", "--report=a.json"], words].concat());
        for (report, schema) in &schemas {
            let validate =
                "import json, sys, jsonschema; jsonschema.validate(*(json.load(open(name)) for name in sys.argv[1:]))";
            Outcome::of(place.command("python3").args(["-c", validate, report]).arg(schema)).exits(0);
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_draws_the_page() {
    let place = Place::new("browser");
    place.write("clamp.cu", read(repository("examples/clamp.cu")).replace("col];", "col]; // <img src=x> </table>"));
    place.run(&["--report", "page.html", "clamp.cu"]).exits(FOUND);
    // The page allows no script, so a copy without that rule measures it.
    let probe = "<script>const size = s => document.querySelector(s).getBoundingClientRect().width > 0;
        document.title = ['mark.fault', 'mark.cause', '.blocks .bad', '.threads .bad', '.extent rect.bad'].map(size)
            + ' images=' + document.images.length + ' overflow=' + (document.body.scrollWidth > innerWidth)</script>";
    place.write("probe.html", place.read("page.html").replace("Content-Security-Policy", "Off") + probe);
    browse(&place, "probe.html").prints("<title>true,true,true,true,true images=0 overflow=false</title>");
}

#[test]
#[ignore = "needs Jupyter, Numba and Chromium"]
fn a_notebook_shows_findings_inline() {
    let place = Place::new("notebook");
    let path = format!("{}:{}", Path::new(CUWHY).parent().unwrap().display(), env::var("PATH").unwrap());
    place.write("installed/empty", "");
    std::os::unix::fs::symlink(repository("crates/cuwhy/python/cuwhy"), place.0.join("installed/cuwhy")).unwrap();
    let mut jupyter = place.command("python3");
    jupyter.arg(repository("tests/notebook/cells.py")).env("PATH", path).env("PYTHONPATH", place.0.join("installed"));
    Outcome::of(&mut jupyter).exits(0).prints("ok");
    let probe = "<script>onload = () => { const page = frames[0].document;
        const size = s => page.querySelector(s).getBoundingClientRect().width > 0;
        document.title = ['mark.fault', '.blocks .bad', '.extent rect.bad'].map(size)
            + ' images=' + (page.images.length + document.images.length)
            + ' cut=' + (page.documentElement.offsetHeight > frames[0].innerHeight) }</script>";
    place.write("probe.html", place.read("shown.html") + probe);
    browse(&place, "probe.html").prints("<title>true,true,true images=0 cut=false</title>");
}

/// Prints the document as it stands once the page has loaded.
fn browse(place: &Place, page: &str) -> Outcome {
    let mut chromium = place.command("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--user-data-dir=profile", "--dump-dom", page]);
    if place.0.metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    Outcome::of(&mut chromium)
}

#[test]
#[ignore = "needs NVIDIA's compute-sanitizer"]
fn every_option_of_compute_sanitizers_help_is_accepted() {
    let place = Place::new("their-help");
    let find = "from importlib.metadata import files
print(next(it for it in files('nvidia-cuda-sanitizer-api') if it.match('compute-sanitizer/compute-sanitizer')).locate())";
    let theirs = Outcome::of(place.command("python3").args(["-c", find])).exits(0).stdout;
    let help = Outcome::of(place.command(theirs.trim()).arg("--help")).stdout;
    place.write("1", "<ComputeSanitizerOutput/>");
    let options = Regex::new(r"(?m)^  (?:-\w \[ )?(--[\w-]+)(?: \])?( arg(?: \(=(\S+)\))?)?").unwrap();
    assert!(options.find_iter(&help).count() > 70, "{help}");
    for option in options.captures_iter(&help) {
        let sample = match &option[1] {
            "--kernel-name" | "--kernel-name-exclude" => "kns=fill",
            "--log-file" | "--save" => "written",
            "--preload-library" => "libm.so.6",
            _ => "1",
        };
        let value = option.get(2).map(|_| option.get(3).map_or(sample, |default| default.as_str()));
        let words: Vec<&str> = [&option[1]].into_iter().chain(value).chain([&STEPS, "fill"]).collect();
        place.cuwhy(&words).exits(0);
    }
}
