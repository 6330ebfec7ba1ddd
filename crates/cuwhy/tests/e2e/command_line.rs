//! Exit statuses, streams, child processes and interruption.

use crate::support::{CUWHY, FOUND, INCOMPLETE, Outcome, Place, STEPS, USAGE, repository};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn the_program_keeps_its_streams_and_status() {
    let place = Place::new("streams");
    place.write("input", "hello\n");
    let input = File::open(place.0.join("input")).unwrap();
    let outcome = place.run_with(&[&STEPS, "fill", "echo"], |command| _ = command.stdin(input)).clean("hello\n");
    assert_eq!(outcome.stderr, "cuwhy: no findings in 1 launch on the CPU emulator\n");
    place.run(&[&STEPS, "fail"]).exits(7);
    place.run(&[&STEPS, "abort"]).exits(134).says("signal 6");
    place.run(&[&STEPS, "leak"]).finds(&["leak"]).exits(0);
}

#[test]
fn findings_survive_any_end_of_the_program() {
    let place = Place::new("ends");
    for end in ["fail", "_exit", "abort", "kill"] {
        place.run(&[&STEPS, "overflow", end]).finds(&["out-of-bounds"]).exits(FOUND);
    }
}

#[test]
fn only_the_checks_asked_for_report() {
    let place = Place::new("checks");
    place.run(&[&STEPS, "race", "bad-device"]).finds(&["data-race", "api-error"]);
    place.run(&["--checks", "memory,api", &STEPS, "race", "bad-device"]).finds(&["api-error"]).exits(0);
}

#[test]
fn the_emulated_devices_are_as_asked() {
    let place = Place::new("devices");
    place.run(&["--devices", "3", &STEPS, "count"]).clean("3 devices\n");
    place.run(&[&STEPS, "gigabyte"]).prints("cudaSuccess");
    place.run(&["--device-memory", "512M", &STEPS, "gigabyte"]).prints("cudaErrorMemoryAllocation").exits(0);
}

#[test]
fn each_emulated_gpu_has_its_own_limits_and_target() {
    let place = Place::new("emulate");
    place.write(
        "tile.cu",
        r#"#include <cstdio>
        __global__ void target() {
        #ifdef __CUDA_ARCH__
            printf("%d\n", __CUDA_ARCH__);
        #endif
        }
        int main() {
            cudaFuncSetAttribute(target, cudaFuncAttributeMaxDynamicSharedMemorySize, 120 << 10);
            target<<<1, 1, 120 << 10>>>();
            cudaDeviceSynchronize();
        }"#,
    );
    place.run(&["--emulate", "sm_80", "tile.cu"]).clean("800\n");
    place.run(&["--emulate", "sm_86", "tile.cu"]).exits(FOUND).says("101,376");
    place.run(&["--emulate", "sm_70", "tile.cu"]).exits(USAGE);
    place.run(&["--emulate", "sm_75", "-arch=sm_90", "tile.cu"]).exits(FOUND).says("sm_75");
}

#[test]
fn all_children_give_one_report() {
    let place = Place::new("children");
    let steps = &*STEPS;
    let script = format!("'{steps}' race; '{steps}' overflow & '{steps}' overflow; wait; '{steps}' fill");
    let outcome = place
        .run(&["sh", "-c", &script])
        .finds(&["data-race", "out-of-bounds"])
        .exits(FOUND)
        .says("in `steps`, process");
    assert_eq!((&outcome.findings()[1]["count"], &outcome.report["processes"]), (&2.into(), &4.into()));
}

#[test]
fn a_timeout_shows_where_the_kernel_is() {
    let outcome = Place::new("timeout").run(&["--timeout", "3", &STEPS, "crawl"]).finds(&[]).exits(INCOMPLETE);
    assert_eq!(outcome.says("did not end within 3 s").says("steps.cu:16").report["complete"], false);
}

#[test]
fn a_finding_is_shown_once_while_its_launch_runs_on() {
    let place = Place::new("foretold");
    place.write(
        "endless.cu",
        "__global__ void sum(unsigned *total, unsigned long long rounds) {
            *total += threadIdx.x;
            if (blockIdx.x == gridDim.x - 1) for (; rounds; rounds--) total[1 + threadIdx.x] += rounds;
        }
        int main() {
            unsigned *total;
            cudaMalloc(&total, 2048), cudaMemset(total, 0, 2048);
            sum<<<1000, 256>>>(total, 1ull << 60);
        }",
    );
    let mut command = place.command(CUWHY);
    command.args(["run", "--timeout", "300", "--report", "report.json", "endless.cu"]);
    let mut run = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    let is_headline = |line: &String| line.starts_with("error[data-race]");
    assert_eq!(lines.by_ref().take_while(|line| !line.contains("the launch runs on")).filter(is_headline).count(), 1);
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert_eq!((lines.filter(is_headline).count(), run.wait().unwrap().code()), (0, Some(FOUND)));
    let report: serde_json::Value = serde_json::from_str(&place.read("report.json")).unwrap();
    assert_eq!((&report["findings"][0]["kind"], &report["complete"]), (&"data-race".into(), &false.into()));
}

#[test]
fn a_timeout_ends_children_that_ignore_it() {
    let script = format!("'{}' race sleep; true", *STEPS);
    Place::new("stubborn").run(&["--timeout", "3", "sh", "-c", &script]).finds(&["data-race"]).exits(FOUND);
}

#[test]
fn a_signal_to_cuwhy_reaches_the_program_and_leaves_a_report() {
    let script = format!("'{}' race; kill $PPID; exec sleep 1000", *STEPS);
    let outcome = Place::new("signal").run(&["sh", "-c", &script]).finds(&["data-race"]).says("stopped by a signal");
    assert_eq!(outcome.report["program_status"], 143);
}

#[test]
fn wrong_usage_says_what_to_write() {
    let place = Place::new("usage");
    for (words, advice) in [
        (&["run"][..], "PROGRAM"),
        (&["run", "--checks", "speed", "app"], "uninit"),
        (&["run", "--report", "out.pdf", "app"], ".sarif"),
        (&["run", "--extended-lambda", "a.cu"], "--nvcc-flag=--extended-lambda"),
        (&["run", "a.cu", "100"], "after `--`"),
        (&["run", "-lm", "./app"], "is no source file"),
        (&["a.cu"], "cuwhy run a.cu"),
        (&["rnu", "a.cu"], "neither a command"),
    ] {
        place.cuwhy(words).exits(USAGE).says(advice);
    }
}

#[test]
fn what_cannot_be_checked_is_never_clean() {
    let place = Place::new("unchecked");
    place.run(&["missing.cu"]).exits(INCOMPLETE).says("no file `missing.cu`");
    place.run(&["./missing"]).exits(INCOMPLETE).says("cannot start");
    place.write("broken.cu", "int main() { return undeclared; }");
    assert_eq!(place.run(&["broken.cu"]).exits(INCOMPLETE).says("undeclared").report["complete"], false);

    Outcome::of(place.command("strip").args([&STEPS, "-o", "stripped"])).exits(0);
    place.run(&["./stripped", "fill"]).exits(INCOMPLETE).says("-cudart shared");
    let source = repository("tests/fixtures/steps.cu");
    place.nvcc(&["-gencode=arch=compute_90,code=sm_90", source.to_str().unwrap(), "-o", "no-ptx"]);
    place.run(&["./no-ptx", "fill", "fetch"]).finds(&[]).exits(INCOMPLETE).says("PTX");
}

#[test]
fn doctor_tells_the_truth_about_the_gpu() {
    let place = Place::new("doctor");
    let steps = &*STEPS;
    let doctor = place.cuwhy(&["doctor"]).exits(0).prints("nvcc 13.0.88").prints("vector instructions");
    let on_gpu = place.run(&["--device", "gpu", steps, "fill"]);
    match doctor.stdout.contains("for --device gpu") {
        true => on_gpu.clean(""),
        false => on_gpu.exits(INCOMPLETE).says("needs a GPU"),
    };
}

#[test]
fn bash_completes_options_and_kinds() {
    let place = Place::new("completions");
    let complete = |words: &str| {
        let script = format!(
            "source <('{CUWHY}' completions bash); COMP_WORDS=({words}); COMP_CWORD=2; _cuwhy cuwhy \"${{COMP_WORDS[2]}}\" \"${{COMP_WORDS[1]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        Outcome::of(place.command("bash").args(["-c", &script])).stdout
    };
    assert_eq!([complete("cuwhy run --che"), complete("cuwhy explain dead")], ["--checks\n", "deadlock\n"]);
}

#[test]
fn a_denied_warning_is_an_error() {
    let place = Place::new("deny");
    for denied in ["leak", "warnings"] {
        place.run(&["--deny", denied, &STEPS, "leak"]).finds(&["leak"]).exits(FOUND).says("error[leak]");
    }
    place.run(&["--deny", "invalid-number", &STEPS, "leak"]).finds(&["leak"]).exits(0);
    place.run(&["--deny", "banana", &STEPS, "leak"]).exits(USAGE).says("banana");
}
