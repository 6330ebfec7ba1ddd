//! `--why`, and the answer that a failed `assert_close` gets. The expected values follow from the programs' arithmetic.

use crate::support::{FOUND, Place, USAGE, line_of, read, repository};
use serde_json::Value;

const CHAINS: &str = "tests/why/chains.cu";
const BODIES: &str = "tests/why/bodies.cu";

/// The answer is at the line with `statement`, and its words hold each of `texts`.
#[track_caller]
fn expect(answer: &Value, (file, statement): (&str, &str), texts: &[&str]) {
    let whole = serde_json::to_string_pretty(answer).unwrap();
    assert_eq!(answer["location"]["line"], line_of(file, statement), "{whole}");
    for text in texts {
        assert!(whole.contains(text), "no `{text}` in:\n{whole}");
    }
}

#[test]
fn an_answer_follows_the_value_to_where_it_began() {
    #[rustfmt::skip]
    let cases: [(&str, &str, &[&str]); 7] = [
        ("d_mirror[70]", "= tile[63 - t]", &["d_mirror[70] = 60.5 was last written by thread 6 of block 1", "thread 57", "d_ramp[121] = 60.5", "launch 1 of 7"]),
        ("d_rotated[30]", "__shfl_sync", &["d_rotated[30] = 3.0", "shuffle", "d_ramp[1] = 0.5"]),
        ("d_total[0]", "atomicAdd", &["a sum of 4 terms", "the largest is 1784.0", "32 terms", "d_ramp[127] = 63.5"]),
        ("d_dot[0]", "*out = sum", &["10 terms", "its largest term is 121.5", "d_ramp[9] = 4.5", "d_mirror[9] = 27.0"]),
        ("d_points[6].y", "points[i] = p", &["d_points[6].y = 27.0", "d_ramp[6] = 3.0", "scale = 3"]),
        ("d_copy[2]", "d_ramp + 16", &["copied from d_ramp[18]", "thread 18 of block 0"]),
        ("d_short[98]", "out[i] = i * 0.5f", &["nothing has written d_short[98]", "thread 31 of block 2", "d_short[95]"]),
    ];
    let questions = cases.iter().flat_map(|(question, ..)| ["--why", question]);
    let outcome = Place(repository("")).run(&questions.chain([CHAINS]).collect::<Vec<_>>()).clean("total 4064\n");
    for (index, (_, statement, texts)) in cases.into_iter().enumerate() {
        expect(&outcome.report["answers"][index], (CHAINS, statement), texts);
    }
}

#[test]
fn members_conditions_and_repeated_loads_are_told_as_the_source_has_them() {
    #[rustfmt::skip]
    let cases: [(&str, &str, &[&str]); 3] = [
        ("d_bodies[3].at.y", "bodies[i] = body", &["= 7.0", "d_bodies[3].at.y = 2.0", "d_bodies[3].speed.y = 2.5"]),
        ("d_clipped[1]", "out[i] = 0", &["leads to the store, with value = 1", "is made from d_bodies[1].at.x = 1.0"]),
        ("d_twice[0]", "*out = sum", &["24 loads of `d_bodies`", "has 24 terms"]),
    ];
    let questions = cases.iter().flat_map(|(question, ..)| ["--why", question]);
    let outcome = Place(repository("")).run(&questions.chain([BODIES]).collect::<Vec<_>>()).clean("");
    for (index, (_, statement, texts)) in cases.into_iter().enumerate() {
        expect(&outcome.report["answers"][index], (BODIES, statement), texts);
    }
}

#[test]
fn a_thrust_vector_is_asked_about_by_its_name() {
    let place = Place::new("why-thrust");
    let source = "#include <thrust/device_vector.h>
        __global__ void halve(float *out) { out[threadIdx.x] = threadIdx.x * 0.5f; }
        int main() { thrust::device_vector<float> v(8); halve<<<1, 8>>>(thrust::raw_pointer_cast(v.data())); }";
    place.write("vector.cu", source);
    let outcome = place.run(&["--why", "v[3]", "--why", "w[3]", "vector.cu"]).exits(USAGE);
    outcome.says("v[3] = 1.5 was last written by thread 3").says("are `v[8]`, `out[8]` and");
}

#[test]
fn a_question_that_names_no_element_is_told_the_buffers() {
    let ask = |question| Place(repository("")).run(&["--why", question, CHAINS]).exits(USAGE);
    ask("d_rump[0]").says("no buffer is called `d_rump`").says("`d_ramp[128]`").says("`d_points[8]`");
    ask("d_ramp[128]").says("`d_ramp` has 128 elements").says("`d_mirror[128]`");
    ask("d_ramp[1, 2]").says("takes 1 subscript, not 2");
    ask("d_points[1].z").says("has no number `.z`");
    ask("d_ramp[i]").says("whole numbers");
}

#[test]
fn a_finding_keeps_its_exit_status_beside_an_answer() {
    let words = ["--why", "data[37]", "tests/why/faults.cu", "--", "data-race"];
    let outcome = Place(repository("")).run(&words).finds(&["data-race"]).exits(FOUND);
    assert!(!outcome.report["answers"].to_string().contains("the sum"), "a loop's counter is no sum");
    outcome.says("data[37] = 13 was last written");
}

#[test]
fn the_page_has_the_answer_whatever_the_source_looks_like() {
    let (place, name) = (Place::new("why-page"), "größe 1/a b.cu");
    let source = read(repository("examples/mean.cu")).replace("/ count;", "/ count; // é <img src=x>");
    place.write(name, format!("\u{feff}{}", source.replace("    ", "\t").replace('\n', "\r\n")));
    let outcome = place.run(&["--why", "d_means[1]", "--report", "page.html", name]).exits(0);
    expect(&outcome.report["answers"][0], ("examples/mean.cu", "/ count"), &["has 64 terms", "count = 96"]);
    let page = place.read("page.html");
    assert!(page.contains("has 64 terms") && page.contains("é &lt;img src=x") && !page.contains("<img"), "{page}");
}

mod tools {
    use super::expect;
    use crate::support::{Place, read, repository};

    #[test]
    #[ignore = "needs Numba, CuPy and PyTorch"]
    fn a_scripts_arrays_are_asked_about_by_their_names() {
        let ask = |script: &str, more: &[&str]| {
            let words = [&["--why", "out[3, 5]"], more, &["python3", script]].concat();
            Place(repository("")).run(&words).clean("174.0\n").report["answers"].clone()
        };
        let (stated, source) = ("out[3, 5] = 174.0 was last written by", "matrix[3, 5] = 29.0");
        let script = "tests/why/with_numba.py";
        expect(&ask(script, &[])[0], (script, "= total"), &[stated, source]);
        let answer = ask("tests/why/with_cupy.py", &[])[0].to_string();
        assert!([stated, "`shift`", "= 29.0"].iter().all(|text| answer.contains(text)), "{answer}");
        let script = "tests/why/with_triton.py";
        let answers = ask(script, &["--why", "doubled[3, 5]"]);
        expect(&answers[0], (script, "tl.store"), &[stated, source]);
        expect(&answers[1], (script, "out * 2"), &["doubled[3, 5] = 348.0 was written by"]);
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn a_failed_comparison_is_answered_unasked() {
        let words = ["python3", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "test_mismatches.py"];
        let stdout = Place(repository("tests/why")).run(&words).finds(&[]).exits(1).prints("\n4 failed").stdout;
        for test in read(repository("tests/why/test_mismatches.py")).split("\ndef test_").skip(1) {
            let title = format!("_ test_{} _", test.split('(').next().unwrap());
            let message = stdout.split(&title).nth(1).unwrap().split("\n___").next().unwrap();
            for (rule, text) in test.lines().filter_map(|line| line.trim().strip_prefix("# ")?.split_once(": ")) {
                assert_eq!(message.contains(text), rule == "says", "{rule} `{text}`:\n{message}");
            }
        }
    }
}
