//! The host's side: getting into a program, the runtime API's answers, and the checks of calls and streams.

use crate::support::{INCOMPLETE, Place, for_each, read, repository};
use regex_lite::Regex;

fn build(place: &Place, source: &str, flags: &[&str]) {
    place.nvcc(&[flags, &["-lineinfo", "-g", repository(source).to_str().unwrap(), "-o", "app"]].concat());
}

fn scenarios(name: &str, flags: &[&str]) {
    let (place, path) = (Place::new(&format!("host-{name}")), format!("tests/host/{name}.cu"));
    build(&place, &path, flags);
    run_scenarios(&place, &path, &["./app"]);
}

/// Each scenario of the file at `path` gives exactly the findings that are marked in it.
fn run_scenarios(place: &Place, path: &str, command: &[&str]) {
    let (start, marker) = (Regex::new(r"^SCENARIO\((\w+)\)").unwrap(), Regex::new(r"//~ (\S+)").unwrap());
    let mut scenarios: Vec<(String, Vec<(String, u64)>)> = Vec::new();
    for (number, line) in (1..).zip(read(repository(path)).lines()) {
        scenarios.extend(start.captures(line).map(|name| (name[1].to_owned(), Vec::new())));
        if let Some(kind) = marker.captures(line) {
            scenarios.last_mut().unwrap().1.push((kind[1].to_owned(), number));
        }
    }
    for_each(scenarios.into_iter().map(|scenario| (scenario.0.clone(), scenario)), |(name, marked)| {
        let outcome = place.run(&[command, &[&name]].concat());
        let found = outcome.findings().iter().map(|finding| {
            (finding["kind"].as_str().unwrap().to_owned(), finding["location"]["line"].as_u64().unwrap_or(0))
        });
        assert_eq!(found.collect::<Vec<_>>(), marked, "\n{}", outcome.stderr);
        if marked.is_empty() {
            outcome.clean("");
        }
    });
}

#[test]
fn streams_events_and_graphs_order_work_as_cuda_does() {
    scenarios("streams", &[]);
}

#[test]
fn copies_and_frees_are_checked() {
    scenarios("memory", &["-cudart", "shared"]);
}

#[test]
fn work_is_unfinished_until_something_waits() {
    scenarios("waits", &["-arch=sm_90"]);
}

#[test]
fn unwritten_values_are_followed_through_all_memory() {
    scenarios("values", &[]);
}

#[test]
fn the_arguments_of_library_calls_are_checked() {
    let path = "tests/host/libraries.cu";
    let source = repository(path);
    run_scenarios(
        &Place::new("host-libraries"),
        path,
        &[source.to_str().unwrap(), "-lcublas", "-lcufft", "-lcurand", "--"],
    );
}

/// The lines that `crates/runtime/h100/NAME.cu` prints here, each with the one that it printed on an H100.
fn beside_recording(name: &str) -> Vec<(String, String)> {
    let (place, path) = (Place::new(&format!("h100-{name}")), format!("crates/runtime/h100/{name}"));
    build(&place, &format!("{path}.cu"), &["-arch=sm_90", "-Wno-deprecated-declarations"]);
    let (outcome, recorded) = (place.run(&["./app"]), read(repository(&format!("{path}.stdout"))));
    assert_eq!(outcome.stdout.lines().count(), recorded.lines().count(), "{}", outcome.stderr);
    outcome.stdout.lines().zip(recorded.lines()).map(|(ours, real)| (ours.to_owned(), real.to_owned())).collect()
}

#[test]
fn bad_calls_get_the_answers_of_an_h100_and_calls_wait_as_they_do_there() {
    let mut lines = [beside_recording("calls"), beside_recording("waits")].concat();
    lines.retain(|(ours, real)| ours != real);
    assert_eq!(lines, []);
}

#[test]
fn each_bad_argument_gets_the_answer_of_an_h100() {
    /// Arguments that cuwhy refuses with another error, or refuses where an H100 lets them pass.
    const STRICTER: &[(&str, &str)] = &[
        ("cudaMemcpyFromArray", "6:Success"),
        ("cudaMemcpyFromArrayAsync", "6:Success"),
        ("cudaMemcpyToArray", "6:Success"),
        ("cudaMemcpyToArrayAsync", "6:Success"),
        ("cudaMemcpy2DArrayToArray", "1:InvalidValue"),
        ("cudaMemcpyArrayToArray", "7:MemoryAllocation"),
        ("cudaCreateTextureObject", "3:InvalidResourceHandle"),
        ("cudaGetSurfaceObjectResourceDesc", "1:InvalidDevice"),
        ("cudaGetTextureObjectTextureDesc", "1:InvalidResourceHandle"),
        ("cudaMallocArray", "4:Success"),
        ("cudaGetFuncBySymbol", "1:Success"),
    ];
    let mut differing = Vec::new();
    for (ours, real) in beside_recording("arguments") {
        let call = real.split('(').next().unwrap();
        for (ours, real) in ours.split('\t').zip(real.split('\t')).filter(|(ours, real)| ours != real) {
            let may_differ = real.ends_with("crash") || STRICTER.contains(&(call, real));
            if !may_differ || ours.ends_with("Success") {
                differing.push(format!("{call}: {ours}, not {real}"));
            }
        }
    }
    assert_eq!(differing, [""; 0]);
}

#[test]
fn a_static_runtime_is_redirected_in_a_library_however_it_is_loaded() {
    let place = Place::new("host-library");
    place.write(
        "plugin.cu",
        "__global__ void store(int *to) { to[1] = 1; }
         extern \"C\" void work() { int *to; cudaMalloc(&to, 4); store<<<1, 1>>>(to); }",
    );
    place.write("linked.c", "void work(void); int main(void) { work(); }");
    place.write(
        "loaded.c",
        "#include <dlfcn.h>
         int main(void) {
             dlclose(dlopen(\"./libplugin.so\", RTLD_NOW));
             ((void (*)(void))dlsym(dlopen(\"./libplugin.so\", RTLD_NOW), \"work\"))();
         }",
    );
    place.nvcc(&["-lineinfo", "-shared", "-Xcompiler=-fPIC", "plugin.cu", "-o", "libplugin.so"]);
    for words in [&["linked.c", "./libplugin.so"], &["loaded.c", "-ldl"]] {
        assert!(place.command("cc").args(words).args(["-o", "app"]).status().unwrap().success());
        place.run(&["./app"]).finds(&["out-of-bounds"]).says("plugin.cu:1");
    }
}

#[test]
fn a_closed_library_is_refused_at_its_first_call_that_computes() {
    let place = Place::new("host-closed");
    place.write(
        "sparse.c",
        "int cusparseCreate(void *handle) { return 1; }
         int cusparseSpMV(void *handle) { return 0; }",
    );
    place.write(
        "app.cu",
        "#include <cstdio>
         extern \"C\" { int cusparseCreate(void **); int cusparseSpMV(void *); }
         int main(int count, char **) {
             void *handle;
             printf(\"%d\\n\", cusparseCreate(&handle));
             if (count > 1) cudaIpcCloseMemHandle(0), printf(\"%d\\n\", cusparseSpMV(handle));
         }",
    );
    assert!(place.command("cc").args(["-shared", "sparse.c", "-o", "libcusparse.so"]).status().unwrap().success());
    place.nvcc(&["app.cu", "-Xlinker=./libcusparse.so", "-o", "app"]);
    place.run(&["./app"]).clean("0\n");
    let computing = place.run(&["./app", "compute"]).exits(INCOMPLETE).prints("0\n10\n");
    computing.says("`cudaIpcCloseMemHandle`").says("cuSPARSE's `cusparseSpMV`");
}

#[test]
fn libraries_refuse_bad_arguments_with_their_real_statuses() {
    let place = Place(repository("crates/runtime/h100"));
    let outcome = place.run(&["libraries.cu", "-lcublas", "-lcufft", "-lcurand", "-lcuda"]);
    let recorded = place.read("libraries.stdout");
    assert_eq!(outcome.stdout.lines().count(), recorded.lines().count(), "{}", outcome.stderr);
    let pairs = outcome.stdout.lines().zip(recorded.lines());
    let (differing, real): (Vec<_>, Vec<_>) = pairs.filter(|(ours, real)| ours != real).unzip();
    // The manuals forbid these, though an H100 lets them pass.
    let forbidden = [
        "cublasSgemv(h, N, 4, 4, &one, x, 4, y, 0, &one, z, 1) = 7",
        "cublasSetWorkspace(h, x + 1, 1024) = 7",
        "cufftPlan2d(&p, 4, -4, CUFFT_C2C) = 8",
        "cufftExecR2C(p, x, (cufftComplex *)y) = 6",
    ];
    assert_eq!(differing, forbidden);
    assert!(real.iter().all(|line| line.ends_with("= 0")), "{real:?}");
}
