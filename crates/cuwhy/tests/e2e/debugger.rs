//! `cuwhy debug` through a pipe and a terminal, and `cuwhy dap`. `reversal.rs` holds it against random kernels.

use crate::support::{
    CUWHY, Conversation, FOUND, Outcome, Place, USAGE, for_each, line_of, read, repository, snapshot,
};
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const MEAN: &str = "examples/mean.cu";
const CHAINS: &str = "tests/why/chains.cu";
const FAULTS: &str = "tests/why/faults.cu";

/// Stdout holds `texts`, in this order.
#[track_caller]
fn in_order(outcome: &Outcome, texts: &[&str]) {
    let mut rest = outcome.stdout.as_str();
    for text in texts {
        let found = rest.split_once(text);
        rest = found.unwrap_or_else(|| panic!("no `{text}` in its place:\n{}{}", outcome.stdout, outcome.stderr)).1;
    }
}

fn debug(words: &[&str], script: &str) -> Outcome {
    Place(repository("")).debug(words, &script.replace("; ", "\n"))
}

#[test]
fn calls_are_stepped_into_and_out_of_in_both_directions() {
    let script = "break place if threadIdx.x == 6; run; next 2; step; backtrace; up; print p; down; finish; next; \
        info locals; reverse-step 2; print result; reverse-finish; print in[i - 1]@3; print/x i * 3 + sizeof(Point); \
        list; continue";
    let launch = format!("main [host] at {CHAINS}:{}", line_of(CHAINS, "place<<<"));
    #[rustfmt::skip]
    in_order(&debug(&[CHAINS], script).exits(0), &[
        "[launch 6, place<<<(1,1,1),(8,1,1)>>>", "thread (6,0,0)]", "#0  square (value=3)", "#1  place (", &launch,
        "$1 = {x = 3, y = 0, tag = 6}\n", "Value returned is $2 = 9\n", "p = {x = 3, y = 27, tag = 6}\n", "$3 = 9\n",
        "p.y = square", "$4 = {2.5, 3, 3.5}\n", "$5 = 0x1e\n", "__global__ void place", "total 4064\n", "with status 0",
    ]);
}

#[test]
fn the_focus_moves_to_any_thread_and_lanes_shows_its_warp() {
    let line = line_of(CHAINS, "atomicAdd");
    let script = format!(
        "break {line}; run; cuda block 3,0,0 thread 0,0,0; print part; lanes threadIdx.x * 2; why part; cuda block 4"
    );
    let outcome = debug(&[CHAINS], &script).says("no block (4,0,0)");
    in_order(&outcome, &["block (3,0,0), thread (0,0,0)]", "$1 = 1784\n", "lane 31, thread (31,0,0): 62", "32 terms"]);
}

#[test]
fn cooperative_groups_enumerations_and_loops_are_shown_as_the_source_has_them() {
    let file = "tests/why/bodies.cu";
    let script = format!(
        "break advance; run; print mode == Mode::Drift; display threadIdx.x; cuda lane 5; whatis dt; print bodies[2].at.x; delete; \
        tbreak {} if i == 3; continue; why body.at.y; break {}; continue; why sum; continue",
        line_of(file, "bodies[i] = body"),
        line_of(file, "*out = sum")
    );
    let assignment = format!("--> {file}:{}:", line_of(file, "sum +="));
    #[rustfmt::skip]
    in_order(&debug(&[file], &script).exits(0), &[
        "mode=Drift", "$1 = true", "thread (5,0,0)]", "1: threadIdx.x = 5", "type = float", "$2 = 2\n",
        "step.y = 5.0", "sum = 132.0", &assignment,
    ]);
}

#[test]
fn a_watchpoint_follows_global_memory_through_blocks_and_back() {
    let script = "start; watch d_total[0]; continue 3; reverse-continue 2; print *sum; delete; continue";
    #[rustfmt::skip]
    in_order(&debug(&[CHAINS], script).exits(0), &[
        "launch 4", "Old value = 0\nNew value = 248", "block (1,0,0)", "New value = 1008", "New value = 2280",
        "Old value = 2280\nNew value = 1008", "block (1,0,0)", "$1 = 248\n", "total 4064",
    ]);
}

#[test]
fn it_stops_just_before_a_finding_in_the_faulting_thread() {
    let kinds = ["out-of-bounds", "uninitialized", "assert", "division-by-zero", "misaligned", "data-race"];
    for_each(kinds.map(|kind| (kind.to_owned(), kind)), |kind| {
        let outcome = debug(&[FAULTS, "--", kind], "run; print k; print data[37]").exits(FOUND).says(kind);
        let line = format!("\n{}\t", line_of(FAULTS, &format!("~ {kind}")));
        in_order(&outcome, &["block (1,0,0), thread (5,0,0)]", "Stopped just before", &line, "$1 = 2\n"]);
    });
}

#[test]
fn an_executable_is_debugged_as_far_as_its_flags_allow() {
    let (place, name) = (Place::new("debug-executable"), "größe 1/a b.cu");
    place.write(name, format!("\u{feff}{}", read(repository(MEAN)).replace("    ", "\t").replace('\n', "\r\n")));
    let line = line_of(MEAN, "/ count");
    let script = format!("\u{feff}break a b.cu:{line} if threadIdx.x == 2\r\nrun\r\nprint sums[row] + count\r\n");
    place.nvcc(&["-G", "-g", name, "-o", "full"]);
    let launch = format!("a b.cu:{}", line_of(MEAN, "divide<<<"));
    in_order(&place.debug(&["./full"], &script).exits(0), &[&launch, "/ count;\n", "$1 = 224\n"]);
    place.nvcc(&["-lineinfo", name, "-o", "lines"]);
    place.debug(&["./lines"], &script).prints("compile it with -G").says("no variable");
}

#[test]
fn wrong_commands_are_refused_and_the_session_goes_on() {
    let script = "next; break 999; frobnicate; re; break main; start; print 1 +; print 1 / 0; print matrix[384]; \
        watch 3; up 9; finish; cuda thread 96; print t; continue";
    let mut outcome = debug(&[MEAN], script).exits(0).prints("$1 = <not set yet>").prints("host code is not stepped");
    assert_eq!(outcome.stderr.lines().filter(|line| line.starts_with("error: ")).count(), 11, "{}", outcome.stderr);
    outcome = outcome.says("no command `frobnicate`").says("division by zero").says("out of bounds");
    outcome.says("no thread (96,0,0)");
    debug(&["missing.cu"], "").exits(USAGE).says("no file `missing.cu`");
    debug(&["--device", "gpu", MEAN], "").exits(USAGE).says("only the CPU emulator");
}

/// `cuwhy debug` on a pseudo-terminal, which util-linux's `script` provides.
struct Terminal {
    process: Child,
    output: Receiver<u8>,
}

impl Terminal {
    fn open(words: &str) -> Self {
        let mut command = Place(repository("")).command("script");
        command.args(["-qec", &format!("exec '{CUWHY}' debug {words}"), "/dev/null"]).env("TERM", "xterm");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (screen, (sender, output)) = (std::io::BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || screen.bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte)));
        Terminal { process, output }
    }

    fn press(&mut self, keys: &str) {
        self.process.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str) {
        let mut seen = Vec::new();
        while !seen.ends_with(text.as_bytes()) {
            let byte = self.output.recv_timeout(Duration::from_secs(120));
            seen.push(byte.unwrap_or_else(|_| panic!("no `{text}` in:\n{}", String::from_utf8_lossy(&seen))));
        }
    }

    #[track_caller]
    fn at_prompt(&mut self, keys: &str, reply: &str) {
        self.wait_for("(cuwhy) ");
        self.press(keys);
        self.wait_for(reply);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_terminal_has_completion_history_and_ctrl_c() {
    const UP: &str = "\x1b[A";
    let mut terminal = Terminal::open(&format!("{FAULTS} -- endless"));
    terminal.at_prompt("tbr\tendl\t\r", "Temporary breakpoint 1 in endless");
    terminal.at_prompt("run\r", "turn = 0");
    terminal.at_prompt("next\r", "data[1] = turn");
    terminal.at_prompt("\r", "turn++");
    terminal.at_prompt("print 6 * 7\r", "$1 = 42");
    terminal.at_prompt(&format!("{UP}\r"), "$2 = 42");
    terminal.at_prompt("continue\r", "\n");
    // Nothing shows when the kernel has begun to run, and until then Ctrl-C belongs to the prompt.
    std::thread::sleep(Duration::from_secs(1));
    terminal.press("\x03");
    terminal.wait_for("Interrupted.");
    terminal.at_prompt("print turn > 1\r", "$3 = ");
    terminal.at_prompt("\x04", "\n");
    assert_eq!(terminal.process.wait().unwrap().code(), Some(0));
}

/// In a page's `console` blocks, each `$ cuwhy` line is run, with the `(cuwhy)` lines below it as its script.
#[test]
fn the_manual_shows_what_its_examples_print() {
    for page in ["docs/why.md", "docs/debugger.md"].map(repository) {
        let text = read(&page);
        let mut parts = text.split("```console\n");
        let mut current = parts.next().unwrap().to_owned();
        for (block, rest) in parts.map(|part| part.split_once("```").unwrap()) {
            current += &format!("```console\n{}```{rest}", transcript(block));
        }
        snapshot(&page, &current);
    }
}

fn transcript(block: &str) -> String {
    let first = block.lines().next().unwrap();
    let words = shlex::split(first.strip_prefix("$ cuwhy ").unwrap()).unwrap();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    if words[0] == "run" {
        let Outcome { stdout, stderr, .. } = Place(repository("")).cuwhy(&words).exits(0);
        let answer = stderr[stderr.find("answer").unwrap()..].split("\n\n").next().unwrap();
        return format!("{first}\n{stdout}{answer}\n");
    }
    let mut debugger = Conversation::start(&Place(repository("")), words[1]);
    let commands = block.lines().filter_map(|line| line.strip_prefix("(cuwhy) "));
    let replies: String = commands.map(|command| format!("(cuwhy) {command}\n{}", debugger.ask(command))).collect();
    format!("{first}\n{replies}")
}

mod tools {
    use super::{debug, in_order};
    use crate::support::{CUWHY, Outcome, Place, line_of, repository};

    #[test]
    #[ignore = "needs Numba"]
    fn a_numba_script_is_debugged() {
        let file = "tests/why/with_numba.py";
        let script = format!(
            "break {} if row == 3 and column == 5 and k == 2; run; print total; step; next; backtrace; print weight; \
            finish; print matrix[row, -1]; reverse-continue; print k; continue",
            line_of(file, "total +=")
        );
        let launch = format!("from {file}:{}, block (1,0,0), thread (1,3,0)]", line_of(file, "scale_rows["));
        let texts =
            [&launch, "$1 = 87\n", "#0  weigh (", "#1  scale_rows (", "$2 = 3\n", " = 31\n", " = 2\n", "174.0\n"];
        in_order(&debug(&[file], &script).exits(0), &texts);
    }

    #[test]
    #[ignore = "needs Node.js, and `npm ci` in editors/vscode"]
    fn the_adapter_serves_microsofts_test_client() {
        let mut npm = Place(repository("editors/vscode")).command("npm");
        Outcome::of(npm.arg("test").env("CUWHY", CUWHY)).exits(0).prints(" fail 0\n");
    }

    #[test]
    #[ignore = "needs Node.js, and `npm ci` in editors/vscode"]
    fn the_extension_builds_into_a_package() {
        let (place, mut npm) = (Place::new("vsix"), Place(repository("editors/vscode")).command("npm"));
        Outcome::of(npm.args(["run", "package", "--", "--out"]).arg(place.0.join("cuwhy.vsix"))).exits(0);
        Outcome::of(place.command("python3").args(["-m", "zipfile", "-e", "cuwhy.vsix", "."])).exits(0);
        let manifest: serde_json::Value = serde_json::from_str(&place.read("extension/package.json")).unwrap();
        assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
        Outcome::of(place.command("node").args(["--check", "extension/extension.js"])).exits(0);
    }
}
