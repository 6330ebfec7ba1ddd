//! Scripts written for compute-sanitizer.

use crate::support::{CUWHY, Outcome, Place, STEPS, USAGE, repository};

fn sanitize(place: &Place, flags: &str, steps: &str) -> Outcome {
    place.cuwhy(&flags.split_whitespace().chain([STEPS.as_str()]).chain(steps.split_whitespace()).collect::<Vec<_>>())
}

#[track_caller]
fn assert_errors(place: &Place, flags: &str, steps: &str, errors: &str) {
    let stdout = sanitize(place, flags, steps).stdout;
    assert!(stdout.ends_with(&format!("========= ERROR SUMMARY: {errors}\n")), "{flags} {steps}:\n{stdout}");
}

#[test]
fn streams_and_statuses_follow_its_manual() {
    let place = Place(repository(""));
    let clean = sanitize(&place, "--error-exitcode 9", "fill").exits(0);
    assert_eq!(
        (&*clean.stdout, &*clean.stderr),
        ("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n", "")
    );
    let faulty = sanitize(&place, "", "overflow").exits(0).prints("========= error[out-of-bounds]");
    assert!(faulty.stdout.lines().all(|line| line.starts_with("=========")));
    sanitize(&place, "--error-exitcode=9", "overflow").exits(9);
    sanitize(&place, "--error-exitcode=9", "overflow fail").exits(7);
    place.cuwhy(&["true"]).exits(255);
    place.cuwhy(&["--require-cuda-init", "no", "true"]).exits(0);
    place.cuwhy(&["./missing"]).exits(1);
}

#[test]
fn flags_choose_what_is_reported() {
    let place = Place(repository(""));
    for (flags, steps, errors) in [
        ("--tool memcheck", "uninit race leak", "0 errors"),
        ("--tool racecheck", "race", "1 error"),
        ("--tool=initcheck", "uninit", "1 error"),
        ("--tool synccheck", "race", "0 errors"),
        ("--leak-check full", "leak", "1 error"),
        ("--report-api-errors all", "bad-device", "1 error"),
        ("--report-api-errors no", "bad-device", "0 errors"),
        ("--kernel-name kns=bump,kne=_Z4fillPi", "overflow", "1 error"),
        ("--kernel-name kns=collide", "overflow", "0 errors"),
        ("--kernel-name-exclude regex=f.l{1,2}", "overflow", "0 errors"),
        ("--launch-skip 1", "overflow fill", "0 errors"),
        ("--launch-count 1", "fill overflow", "0 errors"),
        ("-s 1 -c 1", "fill overflow", "1 error"),
        ("--target-processes all timeout 100", "overflow", "1 error"),
        ("--target-processes application-only --require-cuda-init no timeout 100", "overflow", "0 errors"),
        ("--target-processes-filter other", "overflow", "0 errors"),
        ("--padding 32 --force-blocking-launches --track-unused-memory yes --show-backtrace no", "overflow", "1 error"),
    ] {
        assert_errors(&place, flags, steps, errors);
    }
    let limited = sanitize(&place, "--print-limit 1", "bad-device overflow").prints("ERROR SUMMARY: 2 errors");
    assert_eq!(limited.stdout.matches("error[").count(), 1);
}

#[test]
fn leaks_are_summed_up() {
    let place = Place(repository(""));
    sanitize(&place, "--leak-check full", "leak leak")
        .prints("========= LEAK SUMMARY: 200 bytes leaked in 2 allocations\n");
    sanitize(&place, "--leak-check full", "fill").prints("LEAK SUMMARY: 0 bytes leaked in 0 allocations\n");
}

#[test]
fn later_kernels_run_if_a_fault_ends_only_its_own() {
    let place = Place(repository(""));
    assert_errors(&place, "--leak-check full --destroy-on-device-error context", "overflow null leak", "1 error");
    assert_errors(&place, "--leak-check full --destroy-on-device-error kernel", "overflow null leak", "3 errors");
}

#[test]
fn launches_are_listed_with_their_fate() {
    let outcome = sanitize(&Place(repository("")), "--dump-kernel-launches --kernel-name kns=fill", "race fill");
    outcome.prints("`_Z7collidePi`, filtered out").prints("launch 1 of process").prints("`_Z4fillPi`, checked");
}

#[test]
fn the_log_file_takes_all_output() {
    let place = Place::new("log-file");
    let mut command = place.command("sh");
    command.args(["-c", "echo $$; exec \"$0\" --log-file '%q{RANK}-%p-%%.log' \"$1\" overflow", CUWHY, &STEPS]);
    let process = Outcome::of(command.env("RANK", "3")).exits(0).stdout;
    assert!(place.read(&format!("3-{}-%.log", process.trim())).ends_with("ERROR SUMMARY: 1 error\n"));
    sanitize(&place, "--log-file %x", "").exits(USAGE);
}

#[test]
fn xml_records_suppress_what_they_describe() {
    let place = Place::new("xml");
    place.write(
        "theirs.xml",
        "<?xml version='1.0' encoding='utf-8'?>\n<ComputeSanitizerOutput>
         <record><kind>Api</kind><what><api>cudaSetDev.*</api><result>101</result></what>
           <hostStack><frame><func>main</func></frame></hostStack></record>
         <record><kind>Precise</kind><what><text>Invalid __global__ write of size 4 bytes</text></what>
           <where><func>fill(int *)</func></where></record>
         </ComputeSanitizerOutput>",
    );
    assert_errors(&place, "--suppressions theirs.xml", "bad-device overflow", "0 errors");
    assert_errors(
        &place,
        "--suppressions theirs.xml",
        "bad-device scribble",
        &sanitize(&place, "", "scribble").stdout.rsplit_once(": ").unwrap().1.replace('\n', ""),
    );
    sanitize(&place, "--xml --save ours.xml", "overflow");
    assert_errors(&place, "--suppressions ours.xml", "bad-device overflow", "1 error");
    let read_back = place.cuwhy(&["--read", "ours.xml", "--error-exitcode", "3"]).exits(3);
    read_back.prints("========= Error: `fill` writes").prints("steps.cu:8").prints("ERROR SUMMARY: 1 error");
    place.write("broken.xml", "<record>");
    sanitize(&place, "--suppressions broken.xml", "").exits(USAGE).says("broken.xml");
}
