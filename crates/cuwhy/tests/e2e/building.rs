//! Compiling sources, and the cache.

use crate::support::{CUWHY, INCOMPLETE, NVCC, Outcome, Place};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;
use std::{env, fs};

fn write_script(place: &Place, name: &str, body: &str) {
    place.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(place.0.join(name), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_build_is_reused_until_a_source_header_or_flag_changes() {
    let place = Place::new("reuse");
    write_script(&place, "bin/nvcc", &format!("echo \"$@\" >> calls; exec '{}' \"$@\"", *NVCC));
    place.write("my headers/value.h", "#define VALUE 1");
    let source = "#include <cstdio>\n#include \"value.h\"\nint main(int, char **argv) { printf(\"%d %s\", VALUE + EXTRA, argv[1]); }";
    place.write("main.cpp", source);
    let run = |extra: &str, output: &str| {
        place.write("calls", "");
        let words = ["--require-cuda-init=no", "-I", "my headers", "main.cpp", extra, "--", "-x"];
        place.run_with(&words, |command| _ = command.env("CUWHY_NVCC", "bin/nvcc")).clean(output);
        !place.read("calls").is_empty()
    };
    assert!(run("-DEXTRA=0", "1 -x"));
    assert!(!run("-DEXTRA=0", "1 -x"));
    place.write("my headers/value.h", "#define VALUE 2");
    assert!(run("-DEXTRA=0", "2 -x"));
    place.write("main.cpp", source.replace('+', "*"));
    assert!(run("-DEXTRA=0", "0 -x"));
    assert!(run("-DEXTRA=5", "10 -x"));
}

#[test]
fn a_build_is_stale_when_the_compiler_would_find_other_files() {
    let place = Place::new("stale");
    place.write("one.h", "#define LINKED 1");
    place.write("two.h", "#define LINKED 2");
    place.write("far/found.h", "#define FOUND 1");
    fs::create_dir(place.0.join("near")).unwrap();
    place.write(
        "main.cpp",
        "#include <cstdio>\n#include \"linked.h\"\n#include <found.h>\n#if __has_include(\"extra.h\")\n#define EXTRA 2\n#else\n\
         #define EXTRA 1\n#endif\nextern \"C\" int archived();\nint main() { printf(\"%d%d%d%d\", LINKED, FOUND, EXTRA, archived()); }",
    );
    let link = |target| {
        let _ = fs::remove_file(place.0.join("linked.h"));
        symlink(target, place.0.join("linked.h")).unwrap();
    };
    let archive = |value: u32| {
        place.write("part.c", format!("int archived(void) {{ return {value}; }}"));
        Outcome::of(place.command("sh").args(["-c", "cc -c -fPIC part.c && ar rcs libpart.a part.o"])).exits(0);
    };
    let prints =
        |text| place.run(&["--require-cuda-init=no", "-Inear", "-Ifar", "-L.", "-lpart", "main.cpp"]).clean(text);
    link("one.h");
    archive(1);
    prints("1111");
    link("two.h");
    prints("2111");
    place.write("near/found.h", "#define FOUND 2");
    prints("2211");
    place.write("extra.h", "");
    prints("2221");
    archive(2);
    prints("2222");
}

#[test]
fn what_ptxas_refuses_does_not_pass() {
    let place = Place::new("ptxas");
    let main = "int main() { int *out; cudaMalloc(&out, 4); run<<<1, 1>>>(out, 0); cudaFree(out); }";
    let constant = "__constant__ int table[20000]; __global__ void run(int *out, int i) { *out = table[i]; }";
    place.write("constant.cu", format!("{constant}\n{main}"));
    place.run(&["constant.cu"]).exits(INCOMPLETE).says("constant");

    let inline = r#"__global__ void run(int *out, int i) { if (i) asm volatile("add.b32 %0, 1, 2;" : "=r"(*out)); }"#;
    place.write("inline.cu", format!("{inline}\n{main}"));
    place.run(&["inline.cu"]).exits(INCOMPLETE).says("'add'");
    let ptx = r#".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { .reg .b32 r; ret; add.b32 r, 1, 2; }"#;
    let load = "cudaLibrary_t library; cudaKernel_t kernel; cudaLibraryLoadData(&library, PTX, 0, 0, 0, 0, 0, 0);";
    let launch = "cudaLibraryGetKernel(&kernel, library, \"k\"); cudaLaunchKernel(kernel, 1, 1, nullptr);";
    place.write("loaded.cu", format!("#define PTX \"{ptx}\"\nint main() {{ {load} {launch} }}"));
    place.run(&["loaded.cu"]).exits(INCOMPLETE).says("'add'");
}

#[test]
fn device_code_is_linked_across_files() {
    let place = Place::new("rdc");
    place.write("store.cu", "__device__ void store(int *out, int i) {\n    out[i] = i;\n}\n");
    place.write("size.cpp", "int size() { return 32; }");
    place.write(
        "main.cu",
        "int size();\nextern __device__ void store(int *, int);\n__global__ void fill(int *out) { store(out, threadIdx.x); }\n\
         int main() { int *out; cudaMalloc(&out, 4 * size()); fill<<<1, 33>>>(out); cudaFree(out); }",
    );
    let outcome = place.run(&["main.cu", "store.cu", "size.cpp"]).finds(&["out-of-bounds"]).says("-rdc=true");
    let location = &outcome.findings()[0]["location"];
    assert_eq!((location["file"].as_str(), location["line"].as_u64()), (Some("store.cu"), Some(2)));
}

/// A stand-in for pip fails once half way, and then works slowly while a second cuwhy waits for it.
#[test]
fn a_broken_or_concurrent_fetch_leaves_a_whole_private_cache() {
    let place = Place::new("fetch");
    let pip = format!(
        "case \"$*\" in *--help) exit;; esac
         echo >> '{home}/fetches'; mkdir -p nvidia/cu13/bin; cp /bin/true nvidia/cu13/bin/nvcc
         [ -e '{home}/online' ] && sleep 1 && touch nvidia/cu13/bin/whole",
        home = place.0.display()
    );
    write_script(&place, "bin/python3", &pip);
    let fetch = || {
        let mut command = place.command(CUWHY);
        let path = format!("{}/bin:{}", place.0.display(), env::var("PATH").unwrap());
        command.arg("compiler").env("PATH", path).env("XDG_CACHE_HOME", place.0.join("cache"));
        command
    };
    Outcome::of(&mut fetch()).exits(125).says("NVIDIA's licence").says("pip could not fetch");
    place.write("online", "");
    let mut other = fetch().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let nvcc = Outcome::of(&mut fetch()).exits(0).stdout;
    assert!(other.wait().unwrap().success());
    assert!(std::path::Path::new(nvcc.trim()).with_file_name("whole").exists());
    assert_eq!(place.read("fetches").lines().count(), 2);
    assert_eq!(place.0.join("cache/cuwhy").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn an_options_value_may_be_the_next_word_or_in_a_file() {
    let place = Place::new("option-values");
    place.write("my headers/value.h", "#define VALUE 1");
    place.write(
        "main.cu",
        "#include <cstdio>\n#include <value.h>\nint main() { printf(\"%d %d\", VALUE + EXTRA, __CUDA_ARCH_LIST__); }",
    );
    let run = |extra: u32| {
        place.write(
            "my options",
            format!("\u{feff}-I \"my headers\"\r\n-DEXTRA={extra} -arch sm_80\r\n-o elsewhere\r\n"),
        );
        place.run(&["--require-cuda-init=no", "-t", "2", "-m", "64", "main.cu", "-optf", "my options", "-dopt", "on"])
    };
    run(1).clean("2 800");
    run(2).clean("3 800");
    place.run(&["-optf", "absent", "main.cu"]).exits(INCOMPLETE).says("absent");
}

#[test]
fn every_option_that_takes_a_value_in_nvccs_help_takes_one_here() {
    let place = Place::new("nvcc-help");
    let help = Outcome::of(place.command(&*NVCC).arg("--help")).exits(0).stdout;
    let options = regex_lite::Regex::new(r"(?m)^--\S+ +[^-( ].*\((-\S+)\) *$").unwrap();
    assert!(options.find_iter(&help).count() > 60);
    for option in options.captures_iter(&help) {
        // A value that was left over would be taken for the program.
        place.run(&[&option[1], "value", "absent.cu"]).says("there is no file `absent.cu`");
    }
}

#[test]
fn a_product_is_rounded_if_ptxas_is_told_not_to_fuse_it() {
    let place = Place::new("fmad");
    place.write(
        "main.cu",
        r#"#include <cstdio>
__global__ void k(float a, float c) {
    float square, sum;
    asm("mul.f32 %0, %1, %1;" : "=f"(square) : "f"(a));
    asm("add.f32 %0, %1, %2;" : "=f"(sum) : "f"(square), "f"(c));
    printf("%g", sum);
}
int main() { k<<<1, 1>>>(0x1.001p0f, -0x1.002p0f); cudaDeviceSynchronize(); }"#,
    );
    place.run(&["main.cu"]).clean("5.96046e-08");
    place.run(&["-Xptxas", "-fmad=false", "main.cu"]).clean("0");
    place.run(&["-Xptxas=--fmad,false", "main.cu"]).clean("0");
}
