//! Programs that use the driver API, from C++ and from Python.

use crate::support::{FOUND, Place, repository};

#[test]
fn the_driver_api_runs_and_is_checked() {
    let (place, source) = (Place::new("driver"), repository("tests/fixtures/driver.cu"));
    let run = |mistake| place.run(&["-lcuda", source.to_str().unwrap(), "--", mistake]);
    run("none").clean("ok\n");
    run("no-init").finds(&["api-error"]).says("`cuInit` has not been called").prints("CUDA_ERROR_NOT_INITIALIZED");
    run("no-context").finds(&["api-error"]).says("CUDA_ERROR_INVALID_CONTEXT").says("driver.cu:");
    run("overrun").finds(&["out-of-bounds"]).exits(FOUND).prints("CUDA_ERROR_ILLEGAL_ADDRESS");
    run("hole").finds(&["out-of-bounds"]);
    run("leak").finds(&["leak"]).exits(0);
}

/// These need the packages in `tests/python/requirements.txt`.
mod tools {
    use crate::support::{FOUND, Outcome, Place, for_each, listing, read, repository};
    use serde_json::Value;

    #[test]
    #[ignore = "needs Numba and CuPy"]
    fn correct_scripts_are_silent() {
        let place = Place(repository("tests/python/correct"));
        let names = listing("tests/python/correct").into_iter().map(|(name, _)| (name.clone(), name));
        for_each(names, |name| drop(place.run(&["python3", &name]).clean("ok\n")));
    }

    #[test]
    #[ignore = "needs Numba and CuPy"]
    fn a_kernel_in_an_installed_package_has_its_line() {
        let place = Place::new("installed");
        place.write("site-packages/own.py", read(repository("tests/python/faulty/numba_overrun.py")));
        place.write("main.py", "import site\nsite.addsitedir('site-packages')\nimport own\n");
        let Outcome { stderr, .. } = place.run(&["python3", "main.py"]).exits(FOUND);
        assert!(stderr.contains("--> site-packages/own.py:8:") && stderr.contains("launched at main.py:3"), "{stderr}");
    }

    #[test]
    #[ignore = "needs Numba and CuPy"]
    fn faults_are_shown_in_the_script() {
        let place = Place(repository("tests/python/faulty"));
        for_each(listing("tests/python/faulty"), |path| {
            let (name, source) = (path.file_name().unwrap().to_str().unwrap(), read(&path));
            let Outcome { report, stderr, .. } = place.run(&["python3", name]).exits(FOUND);
            let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("not one finding:\n{stderr}") };
            let marked = |word: &str| -> Vec<usize> {
                let has = |line: &str| line.split_once(" ~ ").is_some_and(|(_, words)| words.contains(word));
                (1..).zip(source.lines()).filter(|(_, line)| has(line)).map(|(number, _)| number).collect()
            };
            let is_at = |place: &Value, line: usize| place["file"] == name && place["line"] == line;
            let mut lines = marked(finding["kind"].as_str().unwrap()).into_iter();
            let is_shown = match marked("generated").is_empty() {
                true => lines.any(|line| is_at(&finding["location"], line)),
                false => stderr.contains("| y = x[i + 1] - x[i];"),
            };
            assert!(is_shown, "unmarked:\n{stderr}");
            for text in source.lines().filter_map(|line| line.strip_prefix("# says: ")) {
                assert!(stderr.contains(text), "without {text}:\n{stderr}");
            }
            for (role, line) in ["launched", "allocated"].map(|role| (role, marked(role).pop())) {
                let mut related = finding["related"].as_array().unwrap().iter();
                let Some(line) = line else { continue };
                assert!(related.any(|entry| entry["role"] == role && is_at(&entry["location"], line)), "{stderr}");
                assert!(stderr.contains(&format!("{name}:{line}")), "{stderr}");
            }
        });
    }

    #[test]
    #[ignore = "needs CuPy and pytest"]
    fn a_finding_names_its_test() {
        let place = Place::new("pytest with spaces");
        place.write("pytest.ini", "");
        place.write("test_kernels.py", read(repository("tests/python/test_kernels.py")).replace('\n', "\r\n"));
        let outcome = place.run(&["pytest", "-q"]).finds(&["out-of-bounds"]).says("test_kernels.py:3");
        assert_eq!(outcome.findings()[0]["test"], "test_kernels.py::test_part_of_a_warp");
    }

    #[test]
    #[ignore = "needs Python"]
    fn an_extension_with_a_static_runtime_is_checked() {
        let (place, source) = (Place::new("extension"), repository("tests/python/extension.cu"));
        place.nvcc(&["-shared", "-Xcompiler=-fPIC", "-lineinfo", "-g", source.to_str().unwrap(), "-o", "own.so"]);
        let run = |count| {
            place.run(&["python3", "-c", &format!("import ctypes; print(ctypes.CDLL('./own.so').last_of({count}))")])
        };
        run(32).clean("31\n");
        run(30).finds(&["out-of-bounds"]).says("extension.cu:2").says("extension.cu:6");
    }

    #[test]
    #[ignore = "needs Python"]
    fn the_users_own_sitecustomize_still_runs() {
        let place = Place::new("sitecustomize");
        place.write("own/sitecustomize.py", "print('first')\nNAME = 'own'\n");
        let script = "import sitecustomize; print(sitecustomize.NAME)";
        place
            .run_with(&["python3", "-c", script], |command| _ = command.env("PYTHONPATH", "own"))
            .prints("first\nown\n");
    }
}
