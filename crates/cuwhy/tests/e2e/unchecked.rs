//! Runs in which cuwhy could lose sight of the program. Each must find the fault, or say why it is incomplete.

use crate::support::{CUWHY, FOUND, INCOMPLETE, Outcome, Place, STEPS, repository};
use std::fs;

#[test]
fn a_run_without_cuda_is_incomplete_unless_that_is_allowed() {
    let place = Place::new("no-cuda");
    assert_eq!(place.run(&["true"]).exits(INCOMPLETE).says("--require-cuda-init").report["complete"], false);
    place.run(&["--require-cuda-init", "no", "true"]).exits(0).says("no CUDA call");
    let hidden = place.run_with(&[&STEPS, "overflow"], |command| _ = command.env("CUDA_VISIBLE_DEVICES", ""));
    hidden.finds(&[]).exits(INCOMPLETE).says("CUDA_VISIBLE_DEVICES");
}

#[test]
fn children_are_followed_whatever_their_environment() {
    let (place, steps) = (Place::new("environments"), &*STEPS);
    let spawn = format!("import subprocess; subprocess.run(['{steps}', 'overflow'], env={{'A': 'b'}})");
    let system = format!("import os; os.environ.clear(); os.system(\"'{steps}' overflow\")");
    for words in [
        &["env", "-i", steps, "overflow"][..],
        &["env", "LD_PRELOAD=libm.so.6", steps, "overflow"],
        &["env", "-u", "LD_PRELOAD", "sh", "-c", "\"$0\" overflow", steps],
        &["python3", "-c", &spawn],
        &["python3", "-c", &system],
    ] {
        place.run(words).finds(&["out-of-bounds"]).exits(FOUND);
    }
}

#[test]
fn python_is_set_up_whatever_its_flags_and_path() {
    let place = Place::new("python-setup");
    place.write("own/sitecustomize.py", "print('own hook')");
    place.write("probe.py", "import sys; print('cuwhy.imports.Watcher' in repr(sys.meta_path))");
    let run = |words: &[&str]| place.run(&[&["--require-cuda-init", "no"], words, &["probe.py"]].concat());
    run(&["python3"]).clean("True\n");
    run(&["python3", "-I"]).clean("True\n");
    run(&["env", "PYTHONPATH=own", "python3"]).clean("own hook\nTrue\n");
}

#[test]
fn a_job_in_the_background_is_waited_for() {
    let script = format!("(sleep 1; '{}' overflow) > /dev/null 2>&1 &", *STEPS);
    Place::new("background").run(&["sh", "-c", &script]).finds(&["out-of-bounds"]).exits(FOUND);
}

#[test]
fn a_job_that_outlasts_the_wait_is_named() {
    let script = format!("'{}' fill; sleep 15 > /dev/null 2>&1 &", *STEPS);
    Place::new("straggler").run(&["sh", "-c", &script]).exits(INCOMPLETE).says("left `sleep` running");
}

#[test]
fn findings_do_not_rest_on_the_temporary_directory() {
    let (place, directory) = (Place::new("emptied"), tempfile::tempdir().unwrap());
    let script = format!("rm -r \"$TMPDIR\"/*; ulimit -f 0; '{}' overflow", *STEPS);
    let outcome = place.run_with(&["sh", "-c", &script], |command| _ = command.env("TMPDIR", directory.path()));
    outcome.finds(&["out-of-bounds"]).exits(FOUND);
}

#[test]
fn a_truncated_library_is_unpacked_again() {
    let place = Place::new("truncated");
    let run = || place.run_with(&[&STEPS, "overflow"], |command| _ = command.env("XDG_CACHE_HOME", &place.0));
    run().exits(FOUND);
    let directory = fs::read_dir(place.0.join("cuwhy/library")).unwrap().next().unwrap().unwrap().path();
    for file in fs::read_dir(directory).unwrap().map(|file| file.unwrap().path()).filter(|path| path.is_file()) {
        fs::write(file, "").unwrap();
    }
    run().finds(&["out-of-bounds"]);
}

/// Mounting takes a user namespace, which some containers forbid.
#[test]
fn a_full_or_noexec_mount_hides_no_fault() {
    let place = Place::new("mounts");
    if !place.command("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this machine allows no user namespace");
    }
    let mounted = |options: &str, setup: &str| {
        let directory = tempfile::tempdir().unwrap();
        let script = format!("mount -t tmpfs -o {options} none \"$0\"; {setup}; '{CUWHY}' run '{}' overflow", *STEPS);
        Outcome::of(place.command("unshare").args(["-rm", "sh", "-c", &script]).arg(directory.path()))
    };
    mounted("size=4k", "cat /dev/zero > \"$0/filler\"; export TMPDIR=\"$0\"").exits(FOUND);
    mounted("noexec", "export XDG_CACHE_HOME=\"$0\"").exits(INCOMPLETE).says("noexec");
}

#[test]
fn a_process_that_is_killed_inside_a_launch_is_named() {
    let script = format!("'{}' killed-later crawl; true", *STEPS);
    let outcome = Place::new("killed").run(&["sh", "-c", &script]).exits(INCOMPLETE).says("its launch of `crawl`");
    assert_eq!(outcome.report["complete"], false);
}

#[test]
fn a_signal_to_cuwhy_is_no_clean_run_even_if_the_program_ends_well() {
    let script = format!("trap 'exit 0' TERM; '{}' fill; kill $PPID; sleep 100 & wait", *STEPS);
    let outcome = Place::new("terminated").run(&["sh", "-c", &script]).exits(INCOMPLETE).says("stopped by a signal");
    assert_eq!(outcome.report["complete"], false);
}

#[test]
fn a_timeout_needs_no_interrupt_signal() {
    let script = format!("trap '' INT; exec '{CUWHY}' run --timeout 2 '{}' crawl", *STEPS);
    Outcome::of(Place::new("ignored").command("sh").args(["-c", &script])).exits(INCOMPLETE).says("steps.cu:16");
}

#[test]
fn kernels_that_a_suppressed_fault_skips_are_named() {
    let place = Place::new("masked");
    place.write("cuwhy.toml", "[[suppress]]\nkind = \"null-pointer\"\nreason = \"known\"\n");
    place.run(&[&STEPS, "null", "overflow"]).finds(&[]).exits(INCOMPLETE).says("`fill` did not run");
}

#[test]
fn the_users_own_kernel_that_runs_unchecked_on_a_gpu_is_named() {
    let (place, source) = (Place::new("mock-gpu"), repository("tests/fixtures/machine_code.c"));
    let compile = |words: &[&str]| Outcome::of(place.command("cc").arg(&source).args(words)).exits(0);
    compile(&["-DDRIVER", "-shared", "-fPIC", "-o", "libcuda.so.1"]);
    compile(&["-DLAUNCHER", "-DPROGRAM", "-L.", "-l:libcuda.so.1", "-o", "own"]);
    compile(&["-DLAUNCHER", "-shared", "-fPIC", "-L.", "-l:libcuda.so.1", "-o", "libcublas.so"]);
    compile(&["-DPROGRAM", "-L.", "-lcublas", "-Wl,-rpath-link=.", "-o", "vendors"]);
    let run = |name| place.run_with(&["--device", "gpu", name], |command| _ = command.env("LD_LIBRARY_PATH", &place.0));
    run("./own").exits(INCOMPLETE).says("`scale` ran unchecked");
    assert_eq!(run("./vendors").exits(0).report["unchecked_kernels"][0]["kernel"], "scale");
}
