//! Files as people save and name them, and programs that are as wrong as they can be.

use crate::support::{CUWHY, FOUND, INCOMPLETE, Outcome, Place, STEPS, repository};

const OVERFLOW: &str = "__global__ void fill(int *out) {
\t/* COMMENT */ out[threadIdx.x] = VALUE;
}
int main() {
    int *d_out;
    cudaMalloc(&d_out, 32 * sizeof(int));
    fill<<<1, 33>>>(d_out);
    cudaFree(d_out);
}
";

#[test]
fn a_source_gives_the_same_finding_however_it_is_saved() {
    let place = Place::new("saved");
    let source = OVERFLOW.replace("VALUE", "1").replace("COMMENT", "gr??e");
    let finding = |name: &str, bytes: &[u8]| {
        place.write(name, bytes);
        let outcome = place.run(&[name]).finds(&["out-of-bounds"]);
        outcome.findings()[0]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| *key != "process")
            .map(|(_, value)| value.to_string().replace(name, "FILE"))
            .collect::<Vec<_>>()
    };
    let clean = finding("clean.cu", source.as_bytes());
    let windows = format!("\u{feff}{}", source.replace('\n', "\r\n").replace("??", "öß"));
    assert_eq!(finding("Mes documents/exposé 1.CU", windows.as_bytes()), clean);
    let latin1: Vec<u8> = source.bytes().map(|byte| if byte == b'?' { 0xf6 } else { byte }).collect();
    assert_eq!(finding("größe.cu", &latin1), clean);
    place.write("wide.cu", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    place.run(&["wide.cu"]).exits(INCOMPLETE).says("save it as UTF-8");
}

#[test]
fn names_and_source_text_stay_text() {
    let place = Place::new("hostile");
    let inside = Place(place.0.join("cwd $(touch ran)"));
    inside.write("`touch ran`,/value.h", "#define VALUE 1");
    let comment = "<script>document.title='ran'</script> \x1b]0;ran\x07 \u{9b}31m";
    for name in ["a$(touch ran).cu", "b\"; touch ran; \".cu"] {
        inside.write(name, format!("#include <value.h>\n{}", OVERFLOW.replace("COMMENT", comment)));
        let outcome = inside.run(&["--report", "page.html", "-I", "`touch ran`,", name]).exits(FOUND).says("<script>");
        assert_eq!(outcome.findings()[0]["location"]["file"], name);
        assert!(!outcome.stderr.contains(['\x1b', '\x07', '\u{9b}']));
        let page = inside.read("page.html");
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    }
    assert_eq!(Outcome::of(place.command("find").args([".", "-name", "ran"])).stdout, "");
}

#[test]
fn a_kernel_that_writes_everywhere_harms_nothing() {
    let outcome = Place::new("scribble").run(&[&STEPS, "scribble"]).exits(FOUND).prints("host memory intact");
    assert_eq!((&outcome.report["program_status"], &outcome.report["complete"]), (&0.into(), &true.into()));
}

#[test]
fn a_module_past_a_limit_is_refused_within_caps_on_memory_and_time() {
    let place = Place(repository("tests/fixtures"));
    place.run(&["-lcuda", "oversized.cu", "--", "none"]).clean("loaded\n");
    for (what, limit) in [("size", "268435456"), ("nesting", "64"), ("registers", "4194304")] {
        let capped = "ulimit -d 2000000; ulimit -t 20; exec \"$0\" run -lcuda oversized.cu -- $1";
        Outcome::of(place.command("sh").args(["-c", capped, CUWHY, what]))
            .exits(INCOMPLETE)
            .prints("refused")
            .says(limit);
    }
}

#[test]
fn characters_pasted_from_a_web_page_are_named_as_the_cause() {
    let place = Place::new("pasted");
    place.write("pasted.cu", "int main() {\n\u{a0}\u{a0}return 0;\n}\n");
    place.run(&["pasted.cu"]).exits(INCOMPLETE).says("no-break spaces");
}
