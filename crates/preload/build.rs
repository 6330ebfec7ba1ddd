//! Lists the refused calls, and declares the symbol versions that programs ask of `libcudart.so`. Without those the
//! loader prints a warning.

use std::env;
use std::process::{Command, Stdio};

fn main() {
    println!("cargo::rerun-if-changed=versions.map");
    let refusals = api::invocation("refuse", |symbol| !symbol.is_emulated);
    std::fs::write(format!("{}/refused.rs", env::var("OUT_DIR").unwrap()), refusals).unwrap();
    // A program that asks for the driver then gets this library, whatever its search path has become.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
    let argument = format!("-Wl,--version-script={}/versions.map", env::var("CARGO_MANIFEST_DIR").unwrap());
    // LLD, which rustup's toolchains use, takes a version script beside rustc's own. GNU ld does not.
    let mut probe = Command::new(env::var_os("RUSTC").unwrap());
    probe.args(["-", "--crate-type=cdylib", "--out-dir"]).arg(env::var_os("OUT_DIR").unwrap());
    probe.args(["--target", &env::var("TARGET").unwrap()]);
    probe.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    probe.arg(format!("-Clink-arg={argument}")).stdin(Stdio::null());
    if probe.output().is_ok_and(|output| output.status.success()) {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
}
