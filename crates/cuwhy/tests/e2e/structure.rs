//! The tables that the project is built around, held against NVIDIA's headers and against the project itself.

use crate::support::{NVCC, Outcome, Place, listing, read, repository, snapshot};
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::path::Path;

fn declared() -> BTreeSet<String> {
    api::all().flat_map(api::Call::symbols).map(|symbol| symbol.name).collect()
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn the_table_of_calls_has_all_that_the_headers_declare() {
    let (place, include) = (Place::new("headers"), Path::new(&*NVCC).ancestors().nth(2).unwrap().join("include"));
    place.write("both.c", "#include <cuda.h>\n#include <cuda_runtime_api.h>\n");
    for flag in ["-DPLAIN", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        let text =
            Outcome::of(place.command("cc").args(["-E", "-P", flag, "both.c", "-I"]).arg(&include)).exits(0).stdout;
        let in_headers = captures(r"\b(?:CUresult|cudaError_t)\s+(cu\w+)\s*\([^;{]*;", &text);
        assert!(in_headers.len() > 700, "{}", in_headers.len());
        assert_eq!(in_headers.difference(&declared()).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn the_emulator_exports_just_what_the_table_has() {
    let listed =
        Place::new("exports").run(&["--require-cuda-init=no", "sh", "-c", "nm -D --defined-only \"$LD_PRELOAD\""]);
    let exported = captures(r" (_*cu(?:da)?[A-Z]\w*)", &listed.exits(0).stdout);
    assert_eq!(exported.symmetric_difference(&declared()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_schema_lists_every_kind() {
    let path = repository("docs/report.schema.json");
    let kinds: Vec<String> = report::Kind::ALL.iter().map(|kind| format!("\"{kind}\"")).collect();
    let list = Regex::new(r#""out-of-bounds"(,\s*"[a-z-]+")*"#).unwrap();
    snapshot(&path, &list.replace(&read(&path), kinds.join(",\n            ")));
}

#[test]
fn each_crate_uses_just_the_crates_that_the_architecture_names() {
    let (page, crates) = (read(repository("ARCHITECTURE.md")), listing("crates"));
    let is_crate = |name: &String| crates.iter().any(|(other, _)| other == name);
    let row_of = |name: &str| page.find(&format!("\n| `{name}` |")).unwrap_or_else(|| panic!("`{name}` has no row"));
    for (name, path) in &crates {
        let row: Vec<&str> = page[row_of(name) + 1..].lines().next().unwrap().split('|').collect();
        let manifest: toml::Table = read(path.join("Cargo.toml")).parse().unwrap();
        let dependencies = manifest.get("dependencies").and_then(toml::Value::as_table);
        let used: BTreeSet<String> =
            dependencies.into_iter().flat_map(toml::Table::keys).filter(|name| is_crate(name)).cloned().collect();
        assert_eq!(used, captures("`([a-z]+)`", row[3]), "the crates that `{name}` uses");
        assert!(used.is_disjoint(&captures("`([a-z]+)`", row[4])), "`{name}` uses what it must not know");
        assert!(used.iter().all(|other| row_of(other) < row_of(name)), "`{name}` uses a crate below it");
    }
}
