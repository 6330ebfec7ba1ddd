//! Builds the preloaded libraries, which travel inside the executable because `cargo install` installs nothing else.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The crates that become libraries: one for the emulator, one for a real GPU.
const LIBRARIES: [&str; 2] = ["preload", "gpu"];

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap());
    let workspace = package.ancestors().nth(2).unwrap();
    // The outer cargo has locked its own directory.
    let target_dir = out.ancestors().nth(4).unwrap().join("preload");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // Clippy makes no executable, so it needs no libraries.
    let linting = env::var_os("CLIPPY_ARGS").is_some();
    let (target, profile) = (env::var("TARGET").unwrap(), env::var("PROFILE").unwrap());
    if !linting {
        build(workspace, &target_dir, &target, profile == "release");
    }
    let mut hasher = DefaultHasher::new();
    for name in LIBRARIES {
        let library = target_dir.join(format!("{target}/{profile}/libcuwhy_{name}.so"));
        let bytes = if linting { Vec::new() } else { read_and_watch(&library, &target_dir) };
        hasher.write(&bytes);
        fs::write(out.join(name), bytes).unwrap();
    }
    fs::write(out.join("pages.rs"), manual_pages(&workspace.join("crates/checks/src"))).unwrap();
    let python = package.join("python");
    watch(python.clone());
    fs::write(out.join("python.rs"), format!("&[{}]", python_files(&python, &python))).unwrap();
    hasher.write(&build_runtime_facade(&out));
    println!("cargo::rustc-env=CUWHY_LIBRARY_HASH={:016x}", hasher.finish());
}

fn build(workspace: &Path, target_dir: &Path, target: &str, is_release: bool) {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap());
    cargo
        .args(["build", "--locked", "--target", target, "--target-dir"])
        .arg(target_dir)
        .args(is_release.then_some("--release"));
    cargo.args(LIBRARIES.map(|name| format!("--package=cuwhy-{name}")));
    // Flags meant for the outer build, such as maturin's, would make the libraries rebuild for each of them.
    cargo.current_dir(workspace).env_remove("CARGO_ENCODED_RUSTFLAGS");
    assert!(cargo.status().unwrap().success(), "the preloaded libraries did not build");

    let crates = fs::read_dir(workspace.join("crates")).unwrap().map(|entry| entry.unwrap().path().join("Cargo.toml"));
    crates.chain([workspace.join("Cargo.toml"), workspace.join("Cargo.lock")]).for_each(watch);
}

/// A Rust slice of the name and text of each page in the checks' folders.
fn manual_pages(checks: &Path) -> String {
    watch(checks.to_owned());
    let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = entries(checks).flat_map(|folder| entries(&folder));
    let mut pages: Vec<PathBuf> = files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect();
    pages.sort();
    let rows = pages.iter().map(|path| format!("({:?}, include_str!({path:?})),", path.file_stem().unwrap()));
    format!("&[{}]", rows.collect::<String>())
}

/// The relative path and the text of each Python file under `directory`, as the rows of a Rust slice.
fn python_files(directory: &Path, root: &Path) -> String {
    let mut paths: Vec<PathBuf> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let rows = paths.iter().map(|path| match path.extension() {
        Some(ending) if ending == "py" => format!("({:?}, include_str!({path:?})),", path.strip_prefix(root).unwrap()),
        _ if path.is_dir() => python_files(path, root),
        _ => String::new(),
    });
    rows.collect()
}

/// The loader wants libcudart to define a symbol version, which rustc cannot give a library. So the file of that name
/// is an empty one that has the versions, and that leads to the emulator's library for the symbols.
fn build_runtime_facade(out: &Path) -> Vec<u8> {
    fs::write(out.join("versions"), "libcudart.so.11.0 {}; libcudart.so.12 {}; libcudart.so.13 {};").unwrap();
    let link = |name: &str, flags: &[&str]| {
        let mut cc = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
        cc.args(["-shared", "-nostdlib", "-xc", "/dev/null", "-o", name]).args(flags).current_dir(out);
        assert!(cc.status().unwrap().success(), "cc could not link {name}");
    };
    link("libcuda.so.1", &[]);
    link("facade", &["-Wl,--version-script=versions,--no-as-needed,-rpath,$ORIGIN", "-L.", "-l:libcuda.so.1"]);
    fs::read(out.join("facade")).unwrap()
}

/// Cargo lists a library's sources in a Makefile rule beside it.
fn read_and_watch(library: &Path, target_dir: &Path) -> Vec<u8> {
    let rule = fs::read_to_string(library.with_extension("d")).unwrap().replace("\\ ", "\0");
    let sources = rule.split_whitespace().skip(1).map(|path| PathBuf::from(path.replace('\0', " ")));
    sources.filter(|path| !path.starts_with(target_dir)).for_each(watch);
    fs::read(library).unwrap()
}

fn watch(path: PathBuf) {
    if path.exists() {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}
