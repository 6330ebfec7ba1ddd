//! Lists the driver's functions that the library stands in front of.

use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let exports = api::invocation("export", |symbol| symbol.is_wrapped);
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("exports.rs"), exports).unwrap();
}
