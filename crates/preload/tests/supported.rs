//! Writes `docs/supported.md` from the code that does the supporting.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const INTRODUCTION: &str = "# Supported CUDA

<!-- Generated: BLESS=1 cargo test -p cuwhy-preload --test supported -->

What the CPU emulator runs. An instruction or call that it does not support is named when the program reaches it, and
the run ends as incomplete (exit 125). Other kernels of the same program are unaffected.
";

const INSTRUCTIONS: &str = "
## Instructions

PTX as CUDA 11 to 13 emit it for sm_50 to sm_90. These are refused:

| Refused | |
|---|---|
| Hopper's asynchronous matrix units | `wgmma`, tensor-map and multicast `cp.async.bulk`, `st.async`, `red.async` |
| Rare forms | `mma.sp`, 128-bit atomics, `multimem`, `alloca`, `sured`, `sust.p`, multisample textures, gradients on cube maps |
| Anything newer than sm_90 | `tcgen05`, `.f32x2`, four- and six-bit floats |

Results are bit for bit those of an sm_90 GPU, [as recorded](../crates/recordings/README.md), with these exceptions:

- `.approx` instructions and `div.full` are within their documented error, so the last bits of `expf`, `rsqrtf` and the
  like can differ.
- Float `mma` and `wmma` sums are rounded after each term in f32, where tensor cores keep other bits.
- The scalar video instructions follow the manual where a saturation or second operation needs a 33rd bit.
- Which of several f64 NaNs an operation passes on can differ.
- sRGB textures, filtered signed bytes, and blends of mip levels can differ by a step of the filter.

### Memory, control flow and warps
";

const RECORDED: &str = "
### Recorded forms

Braces list alternatives, as in a shell. Other combinations of the same modifiers run too.
";

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

fn read(relative: &str) -> String {
    fs::read_to_string(path(relative)).unwrap()
}

/// A paragraph of names.
fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    format!("\n{}\n", quoted.chunks(4).map(|line| line.join(" ")).collect::<Vec<_>>().join("\n"))
}

/// The opcodes that the emulator picks out before it turns to `isa`.
fn lowered_opcodes() -> String {
    let source = read("crates/emulator/src/lower/builder.rs");
    let dispatch = source.split_once("fn instruction(").unwrap().1.split_once("\n    }\n").unwrap().0;
    let arms = dispatch.lines().filter(|line| line.trim_start().starts_with(['"', '|']));
    let patterns = arms.filter_map(|line| line.split(" =>").next()?.split(" if ").next());
    list(patterns.flat_map(|pattern| pattern.split('"').skip(1).step_by(2)).collect::<BTreeSet<_>>())
}

fn recorded_forms() -> String {
    let family = |text: &str| {
        let (title, patterns) = text.trim().trim_start_matches("# ").split_once('\n').unwrap();
        format!("\n{title}:\n\n```text\n{patterns}\n```\n")
    };
    read("crates/isa/src/forms.txt").split("\n\n").map(family).collect()
}

/// The calls that a source file exports, as a program spells them: without `_v2` or `_ptsz`.
fn calls(source: &str) -> impl Iterator<Item = &str> {
    let in_macro = |line: &&str| ["    cu", "    __cu", "    | cu"].iter().any(|start| line.starts_with(start));
    let declared = source.lines().filter(in_macro).filter_map(|line| line.split(['(', '=']).next());
    let functions = source.split("extern \"C\" fn ").skip(1).filter_map(|rest| rest.split('(').next());
    let names = declared.chain(functions).flat_map(str::split_whitespace).filter_map(|name| name.split('_').next());
    names.filter(|name| name.trim_start_matches("cuda").trim_start_matches("cu").starts_with(char::is_uppercase))
}

fn api(title: &str, module: &str) -> String {
    let directory = format!("crates/preload/src/{module}");
    let files = fs::read_dir(path(&directory)).unwrap().map(|entry| entry.unwrap().path());
    let sources: String = files.filter(|file| !file.ends_with("refused.rs")).flat_map(fs::read_to_string).collect();
    let supported: BTreeSet<_> = calls(&sources).collect();
    let refusals = read(&format!("{directory}/refused.rs"));
    let refused: BTreeSet<_> = calls(&refusals).filter(|name| !supported.contains(name)).collect();
    let (count, refused_count) = (supported.len(), refused.len());
    format!("\n## {title}\n\n{count} calls run:\n{}\n{refused_count} are refused:\n{}", list(supported), list(refused))
}

#[test]
fn the_page_is_current() {
    let apis = [api("Runtime API", "cudart"), api("Driver API", "driver")].concat();
    let page = [INTRODUCTION, INSTRUCTIONS, &lowered_opcodes(), RECORDED, &recorded_forms(), &apis].concat();
    if std::env::var_os("BLESS").is_some() {
        fs::write(path("docs/supported.md"), &page).unwrap();
    }
    assert!(read("docs/supported.md") == page, "docs/supported.md is stale; rerun with BLESS=1");
}
