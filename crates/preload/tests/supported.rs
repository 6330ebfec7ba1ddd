//! Writes `docs/supported.md` from the tables of opcodes and calls.

use isa::Unit;
use std::fs;
use std::path::{Path, PathBuf};

const INTRODUCTION: &str = "# Supported CUDA

<!-- Generated: BLESS=1 cargo test -p cuwhy-preload --test supported -->

What the CPU emulator runs. An instruction or call that it does not support is named when the program reaches it, and
the run ends as incomplete (exit 125). Other kernels of the same program are unaffected. [Libraries](libraries.md) have
a page of their own.
";

const INSTRUCTIONS: &str = "
## Instructions

PTX as CUDA 11 to 13 emit it for sm_50 to sm_90, and [sm_90a](hopper.md). These are refused:

| Refused | |
|---|---|
| Rare forms | interleaved tensor maps, 128-bit atomics, `multimem`, `alloca`, `sured`, `sust.p`, multisample textures, gradients on cube maps |
| Anything newer than sm_90 | `tcgen05`, `.f32x2`, four- and six-bit floats |

Results are bit for bit those of an sm_90 GPU, [as recorded](../crates/recordings/README.md), with these exceptions:

- `.approx` instructions and `div.full` are within their documented error, so the last bits of `expf`, `rsqrtf` and the
  like can differ.
- Float `mma`, `wmma` and `wgmma` sums are rounded after each term in f32, where tensor cores keep other bits.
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

fn lowered_opcodes() -> String {
    let is_recorded =
        |opcode: &isa::Opcode| opcode.is_pure() && opcode.unit != Unit::AddressSpace || opcode.unit == Unit::Carry;
    let lowered = isa::OPCODES.iter().filter(|opcode| !is_recorded(opcode) && opcode.unit != Unit::Unknown);
    list(lowered.map(|opcode| opcode.name))
}

fn recorded_forms() -> String {
    let family = |text: &str| {
        let (title, patterns) = text.trim().trim_start_matches("# ").split_once('\n').unwrap();
        format!("\n{title}:\n\n```text\n{patterns}\n```\n")
    };
    read("crates/isa/src/forms.txt").split("\n\n").map(family).collect()
}

fn api(title: &str, of_runtime: bool) -> String {
    let public = api::all().filter(|call| call.is_of_runtime() == of_runtime && !call.name.starts_with('_'));
    let (run, refused): (Vec<_>, Vec<_>) = public.partition(|call| call.symbols().any(|symbol| symbol.is_emulated));
    let names = |calls: &[&api::Call]| list(calls.iter().map(|call| call.name));
    format!(
        "\n## {title}\n\n{} calls run:\n{}\n{} are refused:\n{}",
        run.len(),
        names(&run),
        refused.len(),
        names(&refused)
    )
}

#[test]
fn the_page_is_current() {
    let apis = [api("Runtime API", true), api("Driver API", false)].concat();
    let page = [INTRODUCTION, INSTRUCTIONS, &lowered_opcodes(), RECORDED, &recorded_forms(), &apis].concat();
    if std::env::var_os("BLESS").is_some() {
        fs::write(path("docs/supported.md"), &page).unwrap();
    }
    assert!(read("docs/supported.md") == page, "docs/supported.md is stale; rerun with BLESS=1");
}
