//! `cuwhy doctor`: what a run would use on this machine. It fetches nothing.

use crate::cache::Cache;
use crate::failure::{Result, failure};
use crate::toolkit::{self, Compiler};
use crate::{EXIT_INCOMPLETE, inject, machine};
use std::io::{self, Write};
use std::process::Command;

pub fn main() -> i32 {
    let gpu = match machine::gpu() {
        Ok(gpu) => format!("{} (sm_{}), for --device gpu", gpu.name, gpu.architecture),
        Err(problem) => format!("none: {problem}; the emulator needs none"),
    };
    let rows = [
        ("cuwhy", Ok(env!("CARGO_PKG_VERSION").to_owned())),
        ("compiler", compiler()),
        ("host compiler", host_compiler()),
        ("GPU", Ok(gpu)),
        ("emulator", emulator()),
        ("cache", Cache::open().map(|cache| cache.root.display().to_string())),
    ];
    for (name, row) in &rows {
        let text =
            row.clone().unwrap_or_else(|it| format!("PROBLEM: {}; {}", it.message, it.remedy.unwrap_or_default()));
        let _ = writeln!(io::stdout(), "{name:<14} {text}");
    }
    if rows.iter().all(|(_, row)| row.is_ok()) { 0 } else { EXIT_INCOMPLETE }
}

fn compiler() -> Result<String> {
    match Compiler::find(&Cache::open()?) {
        Some(compiler) => Ok(format!("nvcc {} at {}", compiler.version()?, compiler.nvcc.display())),
        None => toolkit::installer()
            .map(|pip| format!("none yet; the first `cuwhy run FILE.cu` fetches nvcc 13.0 with `{}`", pip.join(" ")))
            .ok_or_else(|| failure("there is no nvcc, and no pip to fetch it", "install pip or the CUDA toolkit")),
    }
}

fn host_compiler() -> Result<String> {
    let program = std::env::var_os("NVCC_CCBIN").unwrap_or("g++".into());
    let output = Command::new(program).arg("--version").output();
    let output =
        output.map_err(|_| failure("there is no g++, which nvcc needs", "install it (Debian: `apt install g++`)"))?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned())
}

fn emulator() -> Result<String> {
    let library = inject::library(&Cache::open()?, report::Device::Cpu)?;
    let backend = machine::vector_backend(&library).ok_or_else(|| {
        failure(
            format!("`{}` cannot be loaded", library.display()),
            "set XDG_CACHE_HOME to a place that is not mounted noexec",
        )
    })?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(format!(
        "an H100, with {backend} vector instructions; {} available",
        report::render::counted(cores as u64, "core")
    ))
}
