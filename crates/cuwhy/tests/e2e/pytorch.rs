//! PyTorch and Triton on the emulator, with the wheels in `tests/python/requirements.txt`.

mod tools {
    use crate::support::{FOUND, INCOMPLETE, Outcome, Place, read, repository};

    fn pytest(place: &Place, words: &[&str]) -> Outcome {
        place.run(
            &[&["--deny", "invalid-number", "python3", "-m", "pytest", "-q", "-p", "no:cacheprovider"], words].concat(),
        )
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn correct_tests_pass_and_are_silent() {
        let outcome = pytest(&Place(repository("tests/torch")), &["test_correct.py"]).finds(&[]).exits(0);
        assert_eq!(outcome.report["complete"], true);
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn each_mistake_fails_its_own_test_under_xdist() {
        let source = read(repository("tests/torch/test_faulty.py"));
        let outcome = pytest(&Place(repository("tests/torch")), &["-n", "2", "test_faulty.py"]).exits(FOUND);
        let tests: Vec<&str> = source.split("\ndef test_").skip(1).collect();
        let Outcome { report, stdout, stderr, .. } = outcome.prints(&format!("\n{} failed", tests.len()));
        for test in tests {
            let name = format!("test_{}", test.split('(').next().unwrap());
            let findings = report["findings"].as_array().unwrap().iter();
            let own: Vec<_> =
                findings.filter(|own| own["test"] == format!("tests/torch/test_faulty.py::{name}")).collect();
            let [finding] = own[..] else { panic!("{name} has not one finding:\n{stderr}") };
            let line = source.lines().nth(finding["location"]["line"].as_u64().unwrap() as usize - 1).unwrap();
            assert!(line.ends_with(&format!("~ {}", finding["kind"].as_str().unwrap())), "{name}:\n{stderr}");
            let message = stdout.split(&format!("_ {name} _")).nth(1).unwrap().split("\n___").next().unwrap();
            for text in test.lines().filter_map(|line| line.trim().strip_prefix("# says: ")) {
                assert!(message.contains(text), "no `{text}` in:\n{message}");
            }
            assert!(!message.contains("__syncthreads"), "{message}");
        }
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn a_script_without_functions_gets_its_own_lines_and_names() {
        let place = Place::new("torch-top-level");
        let script = "import torch
side, table, tokens = torch.cuda.Stream(), torch.nn.Embedding(500, 8).cuda(), torch.tensor([1, 500] * 64, device='cuda')
tokens += 0
with torch.cuda.stream(side):
    tokens.sum()
torch.cuda.synchronize()
torch.compile(table)(tokens)
";
        place.write("flat.py", script);
        let outcome = place.run(&["python3", "flat.py"]).finds(&["stream-race", "assert"]).says("`side.wait_stream(");
        assert_eq!(outcome.findings()[1]["location"]["line"], 7);
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn common_operators_agree_with_the_cpu() {
        let names =
            "add matmul cumsum sort index_put scatter_add nn.functional.conv2d nn.functional.layer_norm fft.fft";
        let script = repository("tests/torch/opinfo.py");
        // Some of the samples are made to give NaNs.
        let words = ["--checks", "memory,api,leak,uninit,race,sync", "python3", script.to_str().unwrap(), "--backward"]
            .into_iter()
            .chain(names.split(' '));
        Place::new("opinfo").run(&words.collect::<Vec<_>>()).clean("9 of 9 operators agree with the CPU\n");
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn what_cannot_run_or_be_hooked_leaves_the_run_incomplete() {
        let place = Place::new("torch-gaps");
        let run = |script: &str| place.run(&["python3", "-c", script]).exits(INCOMPLETE);
        run("import torch; del torch._C._storage_Use_Count; torch.empty(1, device='cuda')")
            .says("cannot be set up for checking");
        run("import torch.distributed as d; d.init_process_group('nccl', store=d.HashStore(), rank=0, world_size=1)")
            .says("NCCL");
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn an_extension_from_setup_py_is_built_and_checked() {
        let place = Place::new("torch-setup");
        place.write("own.cu", read(repository("tests/python/extension.cu")));
        place.write(
            "setup.py",
            "from setuptools import setup\nfrom torch.utils.cpp_extension import BuildExtension, CUDAExtension\n\
             setup(name='own', ext_modules=[CUDAExtension('own', ['own.cu'])], cmdclass={'build_ext': BuildExtension})",
        );
        place.run(&["--require-cuda-init", "no", "python3", "setup.py", "build_ext", "--inplace"]).exits(0);
        let script = "import ctypes, glob, torch; ctypes.CDLL(glob.glob('./own*.so')[0]).last_of(30)";
        place.run(&["python3", "-c", script]).finds(&["out-of-bounds"]).says("own.cu:2");
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn triton_compiles_for_the_emulated_gpu() {
        let place = Place::new("torch-emulate");
        place.write(
            "target.py",
            "import torch, triton, triton.language as tl\n@triton.jit\ndef one(x):\n    tl.store(x, 1.0)\n\
             ptx = one[(1,)](torch.empty(1, device='cuda')).asm['ptx']\n\
             print(torch.cuda.get_device_capability(), ptx.split('.target ')[1].split()[0])",
        );
        place.run(&["--emulate", "sm_80", "python3", "target.py"]).clean("(8, 0) sm_80\n");
    }
}
