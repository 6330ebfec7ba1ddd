//! `cuwhy fix` mends what it can prove, and touches nothing else.

use crate::support::{FOUND, Outcome, Place, USAGE, for_each, read, repository};
use serde_json::Value;

const SCALE: &str = "__global__ void scale(int *x, int n) {
\tint i = blockIdx.x * blockDim.x + threadIdx.x;
\t/* café */ if (i <= n) x[i] = i;
}
";
const MAIN: &str = "int main() {
\tint *x, host[100];
\tcudaMalloc(&x, sizeof host);
\tscale<<<1, 128>>>(x, 100);
\tcudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
\tcudaFree(x);
\treturn host[99] != 99;
}
";

#[test]
fn a_mended_case_prints_what_its_twin_does() {
    let cases = [
        "core/clamp-drops-lower-bound",
        "memory/cudamalloc-missing-sizeof",
        "memory/row-stride-uses-row-count",
        "sync/global-histogram-without-atomics",
        "sync/missing-syncthreads-before-tile-reload",
        "sync/two-streams-without-event",
        "uninit/partial-tile-leaves-shared-unset",
    ];
    for_each(cases.map(|name| (name.to_owned(), name)), |name| {
        let (case, place) = (repository("tests/cases").join(name), Place::new("mended"));
        place.write("bug.cu", read(case.join("bug.cu")));
        place.cuwhy(&["fix", "--write", "bug.cu"]).exits(0).prints("+++ b/bug.cu");
        place.run(&["bug.cu"]).clean(&read(case.join("fixed.stdout")));
    });
}

#[test]
fn without_write_the_diff_applies_and_the_source_stays() {
    let (place, source) = (Place::new("diff"), format!("{SCALE}{MAIN}"));
    place.write("a.cu", &source);
    let outcome = place.cuwhy(&["fix", "a.cu", "--report", "a.sarif"]).exits(0).says("again for each edit");
    assert_eq!(place.read("a.cu"), source);
    let sarif: Value = serde_json::from_str(&place.read("a.sarif")).unwrap();
    let fix = &sarif["runs"][0]["results"][0]["fixes"][0];
    assert_eq!(fix["properties"]["evidence"], "rebuilt");
    assert_eq!(fix["artifactChanges"][0]["replacements"][0]["insertedContent"]["text"], "i < n");
    place.write("a.diff", outcome.stdout);
    Outcome::of(place.command("patch").args(["-p1", "-i", "a.diff"])).exits(0);
    assert_eq!(place.read("a.cu"), source.replace("<= n", "< n"));
    assert_eq!(place.cuwhy(&["fix", "a.cu"]).exits(0).says("nothing to fix").stdout, "");
}

#[test]
fn a_header_keeps_its_mark_and_its_line_endings() {
    let place = Place::new("as saved");
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let unguarded = SCALE.replace("if (i <= n) ", "");
    place.write("my kernels/scale.cuh", saved(&unguarded));
    place.write("src/main.cu", format!("#include \"../my kernels/scale.cuh\"\n{MAIN}"));
    place.cuwhy(&["fix", "--write", "src/main.cu"]).exits(0);
    let guarded = unguarded.replace("threadIdx.x;\n", "threadIdx.x;\n\tif (i >= n) return;\n");
    assert_eq!(place.read("my kernels/scale.cuh"), saved(&guarded));
}

#[test]
fn an_edit_that_the_program_itself_rejects_is_not_offered() {
    let (place, source) = (Place::new("rejected"), format!("{SCALE}{}", MAIN.replace("!= 99", "!= 98")));
    place.write("a.cu", &source);
    let outcome = place.cuwhy(&["fix", "--write", "a.cu"]).exits(FOUND).says("then the program ends with status 1");
    assert_eq!((outcome.stdout, place.read("a.cu")), (String::new(), source));
}

#[test]
fn it_needs_sources() {
    Place::new("no sources").cuwhy(&["fix", "./program"]).exits(USAGE).says("no source file");
}
