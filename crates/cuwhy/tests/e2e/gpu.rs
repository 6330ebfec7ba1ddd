//! The library for a real GPU, with the emulator as its driver. `tests/gpu/run` tests it on a GPU.

mod tools {
    use crate::support::{CUWHY, FOUND, Outcome, Place, read, repository};

    fn on_gpu(place: &Place, options: &[&str], script: &str) -> Outcome {
        on_gpu_with(place, options, script, &[])
    }

    fn on_gpu_with(place: &Place, options: &[&str], script: &str, arguments: &[&str]) -> Outcome {
        let [pretend, script] = ["tests/gpu/pretend.py", script].map(|path| repository(path).display().to_string());
        let outer = ["run", "--checks", "sync", "sh", "-c", "DRIVER_SETTINGS=$CUWHY_SETTINGS \"$@\"", "sh"];
        let inner = [CUWHY, "run", "--device", "gpu", "--timeout", "200", "--report", "report.json"];
        let mut outcome =
            place.cuwhy(&[&outer, &inner[..], options, &["python3", &pretend, &script], arguments].concat());
        outcome.report = serde_json::from_str(&place.read("report.json")).unwrap();
        outcome
    }

    #[test]
    #[ignore = "needs Numba"]
    fn correct_scripts_are_replayed_in_full_and_silent() {
        for script in ["numba_kernels", "numba_grid_and_lto"] {
            let outcome = on_gpu(&Place::new("gpu-correct"), &[], &format!("tests/python/correct/{script}.py"));
            let report = outcome.clean("ok\n").report;
            assert!(report["launches"] != 0 && report["launches"] == report["replayed"]["whole_launches"], "{report}");
        }
    }

    #[test]
    #[ignore = "needs Numba"]
    fn a_fault_is_reported_once_and_can_be_taken_home() {
        for (script, kind) in [("numba_guard", "out-of-bounds"), ("numba_missing_barrier", "data-race")] {
            let place = Place::new(&format!("gpu-{script}"));
            on_gpu(&place, &["--save-launch", "saved"], &format!("tests/python/faulty/{script}.py"))
                .exits(FOUND)
                .finds(&[kind]);
            let files =
                Vec::from_iter(std::fs::read_dir(place.0.join("saved")).unwrap().map(|file| file.unwrap().path()));
            let [file] = &files[..] else { panic!("{files:?}") };
            place.run(&[file.to_str().unwrap()]).exits(FOUND).finds(&[kind]);
        }
    }

    #[test]
    #[ignore = "needs Python"]
    fn a_graph_faults_on_memory_that_was_freed_after_it_was_built() {
        let run = |freed| on_gpu_with(&Place::new("gpu-graph"), &[], "tests/gpu/graph_after_free.py", &[freed]);
        for freed in ["nothing", "unused"] {
            assert_eq!(run(freed).clean("ok\n").report["blind_spots"], serde_json::json!([]));
        }
        for freed in ["argument", "loaded"] {
            run(freed).exits(FOUND).finds(&["use-after-free"]).says("it runs in the graph that is launched");
        }
    }

    #[test]
    #[ignore = "needs Python"]
    fn a_module_that_is_compiled_in_parts_is_one_to_the_program() {
        let run = |threads| on_gpu_with(&Place::new("gpu-parts"), &[], "tests/gpu/many_kernels.py", &[threads]);
        run("32").clean("ok\n");
        run("33").exits(FOUND).finds(&["out-of-bounds"]).says("`fill7`");
    }

    #[test]
    #[ignore = "needs Numba"]
    fn streams_copies_and_a_late_nan_are_followed() {
        let (place, script) = (Place::new("gpu-replayed"), "tests/gpu/replayed.py");
        let outcome = on_gpu(&place, &[], script).finds(&["stream-race", "uninitialized"]).says(" of 1,109 blocks");
        for finding in outcome.findings() {
            let line = finding["location"]["line"].as_u64().unwrap() as usize;
            assert!(
                read(repository(script)).lines().nth(line - 1).unwrap().ends_with(finding["kind"].as_str().unwrap())
            );
        }
        let remedy = outcome.stderr.split("--replay-around ").nth(1).unwrap_or_else(|| panic!("{}", outcome.stderr));
        on_gpu(&place, &["--replay-around", remedy.split('`').next().unwrap()], script).finds(&[
            "stream-race",
            "uninitialized",
            "invalid-number",
        ]);
    }
}
