//! `--save-launch`, and opening its files without the program.

use crate::support::{FOUND, INCOMPLETE, Place, USAGE, for_each, read, repository};
use std::fs;

/// Gives the message of the case's finding, and the name of its file. The source is gone by then.
fn save(place: &Place, case: &str) -> (String, String) {
    place.write("bug.cu", read(repository(&format!("tests/cases/{case}/bug.cu"))));
    let outcome = place.run(&["--save-launch", "saved here", "bug.cu"]).exits(FOUND).says("holds the program's data");
    fs::remove_file(place.0.join("bug.cu")).unwrap();
    let files = Vec::from_iter(fs::read_dir(place.0.join("saved here")).unwrap().map(|file| file.unwrap().path()));
    let [file] = &files[..] else { panic!("{files:?}") };
    (outcome.findings()[0]["message"].as_str().unwrap().to_owned(), file.to_str().unwrap().to_owned())
}

#[test]
fn a_saved_launch_gives_its_finding_again() {
    let cases = [
        "sync/missing-syncthreads-after-tile-load",
        "uninit/memset-given-element-count",
        "memory/guard-off-by-one",
        "memory/constant-table-shorter-than-radius",
    ];
    for_each(cases.map(|case| (case.to_owned(), case)), |case| {
        let place = Place::new(&format!("saved-{}", case.replace('/', "-")));
        let (message, file) = save(&place, case);
        // The marker shows that the source came along.
        let opened = place.run(&[&file]).exits(FOUND).says("//~");
        assert_eq!(opened.findings()[0]["message"], *message);
    });
}

#[test]
fn the_debugger_stops_at_the_finding_of_a_saved_launch() {
    let place = Place::new("saved-debugged");
    let (_, file) = save(&place, "uninit/memset-given-element-count");
    place.run(&[&file]).says("this sets only 150 ints");
    let printed = place.debug(&[&file], "run\nprint s\nprint stores\n").stdout;
    assert!(printed.contains("$1 = 150") && printed.contains("$2 = 600"), "{printed}");
}

#[test]
fn a_file_of_version_1_opens() {
    let file = repository("tests/fixtures/version-1.launch");
    Place::new("saved-version-1").run(&[file.to_str().unwrap()]).exits(FOUND).finds(&["out-of-bounds"]);
}

#[test]
fn a_file_that_is_no_whole_launch_is_refused() {
    let place = Place::new("saved-refused");
    let whole = fs::read(repository("tests/fixtures/version-1.launch")).unwrap();
    let replaced = |old: &str, new: &str| String::from_utf8_lossy(&whole).replacen(old, new, 1).into_bytes();
    for (bytes, reason) in [
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..200].to_vec(), "cut short"),
        (Vec::new(), "no launch that cuwhy has saved"),
        (b"\x7fELF".repeat(100), "no launch that cuwhy has saved"),
        (replaced("launch 1", "launch 2"), "of version 2"),
        (replaced("\"block\":[32,", "\"block\":[99999,"), "do not fit the kernel"),
        (replaced("\"unwritten\":[]", "\"unwritten\":[{\"start\":0,\"end\":99999}]"), "objects is damaged"),
    ] {
        place.write("bad.launch", bytes);
        place.run(&["bad.launch"]).exits(INCOMPLETE).says(reason).finds(&[]);
    }
    place.write("huge.launch", &whole);
    fs::File::options().write(true).open(place.0.join("huge.launch")).unwrap().set_len(5 << 30).unwrap();
    place.run(&["huge.launch"]).exits(INCOMPLETE).says("larger than a saved launch can be");
    fs::remove_file(place.0.join("huge.launch")).unwrap();
    place.run(&["missing.launch"]).exits(INCOMPLETE).says("cannot open the launch `missing.launch`");
    place.cuwhy(&["run", "bad.launch", "argument"]).exits(USAGE);
}
