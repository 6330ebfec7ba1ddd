//! The library for a real GPU, with the emulator as its driver. `tests/gpu/run` tests it on a GPU.

mod tools {
    use crate::support::{CUWHY, FOUND, Outcome, Place, read, repository};
    use std::collections::BTreeMap;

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

    /// Runs each form of a script that `tests/gpu/scripts.json` lists, and gives the outcomes.
    fn forms_of(script: &str) -> BTreeMap<String, Outcome> {
        let all: serde_json::Value = serde_json::from_str(&read(repository("tests/gpu/scripts.json"))).unwrap();
        let run = |(form, kind): (&String, &serde_json::Value)| {
            let place = Place::new(&format!("gpu-{script}-{form}"));
            let outcome = on_gpu_with(&place, &[], &format!("tests/gpu/{script}"), &[form]);
            let outcome = match kind.as_str() {
                Some(kind) => outcome.exits(FOUND).finds(&[kind]),
                None => outcome.clean("ok\n"),
            };
            (form.clone(), outcome)
        };
        all[script].as_object().unwrap().iter().map(run).collect()
    }

    #[test]
    #[ignore = "needs Python"]
    fn a_graph_faults_on_memory_that_was_freed_after_it_was_built() {
        for (_, outcome) in forms_of("graph_after_free.py") {
            match outcome.findings() {
                [] => assert_eq!(outcome.report["blind_spots"], serde_json::json!([])),
                _ => drop(outcome.says("it runs in the graph that is launched")),
            }
        }
    }

    #[test]
    #[ignore = "needs Python"]
    fn a_graph_is_replayed_along_its_dependencies_and_with_its_changes() {
        for (form, Outcome { report, .. }) in forms_of("graph_replays.py") {
            let counts =
                [&report["launches"], &report["replayed"]["whole_launches"], &report["replayed"]["graph_launches"]];
            assert_eq!(counts, if form == "disabled" { [6, 0, 3] } else { [6, 6, 0] }, "{form}");
        }
    }

    #[test]
    #[ignore = "needs Python"]
    fn the_host_must_wait_for_a_copy_before_it_uses_the_pinned_bytes() {
        let outcomes = forms_of("pinned.py");
        assert!(outcomes.values().all(|outcome| outcome.stdout == "ok\n"));
        for (form, line) in [("read", "early = result[7]"), ("save", "assert os.write(")] {
            assert!(outcomes[form].stderr.contains(line), "{}", outcomes[form].stderr);
        }
    }

    #[test]
    #[ignore = "needs Python"]
    fn a_tensor_map_that_describes_more_than_an_allocation_is_replayed_however_late() {
        assert_eq!(forms_of("tensor_map.py")["unused"].report["replayed"]["whole_launches"], 258);
    }

    #[test]
    #[ignore = "needs Python"]
    fn a_module_that_is_compiled_in_parts_is_one_to_the_program() {
        assert!(forms_of("many_kernels.py")["33"].stderr.contains("`fill7`"));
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
