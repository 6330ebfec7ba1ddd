//! Puts the checker into a command and all that it starts.

use crate::cache::{self, Cache};
use crate::failure::{Context, Result, failure};
use report::{Device, Placement, Settings, Variable};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

static EMULATOR_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload"));
static GPU_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/gpu"));
const LIBRARY_NAME: &str = "libcuwhy.so";
static RUNTIME_FACADE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/facade"));
const RUNTIME_NAMES: [&str; 3] = ["libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13"];
const DRIVER_NAMES: [&str; 2] = ["libcuda.so", "libcuda.so.1"];
static PYTHON_FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));
/// Findings skip the frames of a directory of this name.
const PYTHON_DIRECTORY: &str = "site-packages";
/// The emulator guards managed and pinned memory by pages of this size. Some kernels for AArch64 have larger ones.
const PAGE_BYTES: usize = 4096;
const KEPT_LIBRARIES: usize = 4;
/// A memory pool hides overflows, and machine code cannot be checked.
const GPU_DEFAULTS: [(&str, &str); 2] =
    [("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"), ("CUPY_COMPILE_WITH_PTX", "1")];

/// Unpacks the device's library into the cache and returns its path. The emulator's is also there under
/// the names of NVIDIA's libraries.
pub fn library(cache: &Cache, device: Device) -> Result<PathBuf> {
    let other = env::var_os("CUWHY_PRELOAD").map(fs::canonicalize).transpose().context("cannot use CUWHY_PRELOAD")?;
    let name = cache::key(&(device, env!("CUWHY_LIBRARY_HASH"), PYTHON_FILES, &other));
    let forbids_code = |about: rustix::fs::StatVfs| about.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC);
    if rustix::fs::statvfs(&cache.root).is_ok_and(forbids_code) {
        let problem = format!("the cache `{}` is mounted noexec, so cuwhy's library cannot load", cache.root.display());
        return Err(failure(problem, "set XDG_CACHE_HOME to a place that is not mounted noexec"));
    }
    if device == Device::Cpu && rustix::param::page_size() != PAGE_BYTES {
        let problem =
            format!("the emulator needs pages of 4 KiB, and this kernel has {} KiB", rustix::param::page_size() >> 10);
        return Err(failure(problem, "use a kernel or a virtual machine with pages of 4 KiB"));
    }
    let directory = cache.root.join("library").join(name);
    unpack(&directory, device, other.as_deref()).context("cannot unpack cuwhy's library into the cache")?;
    cache::touch(&directory);
    Ok(directory.join(LIBRARY_NAME))
}

/// Writes whatever is missing or cut short. The loader would skip such a library, and let the program run unchecked.
fn unpack(directory: &Path, device: Device, other: Option<&Path>) -> std::result::Result<(), String> {
    let library = directory.join(LIBRARY_NAME);
    let python = PYTHON_FILES.iter().map(|(path, text)| (directory.join(PYTHON_DIRECTORY).join(path), text.as_bytes()));
    let mut files: Vec<_> = python.collect();
    let mut links = Vec::new();
    match (other, device) {
        (Some(other), _) => links.push((library, other)),
        (None, Device::Cpu) => files.push((library, EMULATOR_LIBRARY)),
        (None, Device::Gpu) => files.push((library, GPU_LIBRARY)),
    }
    if device == Device::Cpu {
        files.extend(RUNTIME_NAMES.map(|name| (directory.join(name), RUNTIME_FACADE)));
        links.extend(DRIVER_NAMES.map(|name| (directory.join(name), Path::new(LIBRARY_NAME))));
    }
    if !directory.exists() {
        cache::prune(directory.parent().unwrap_or(directory), KEPT_LIBRARIES);
    }
    for (path, bytes) in files {
        if !path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64) {
            cache::write_atomically(&path, bytes).map_err(|failure| failure.message)?;
        }
    }
    for (path, target) in links {
        match symlink(target, path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.to_string()),
            _ => {}
        }
    }
    Ok(())
}

fn python_setup(directory: &Path) -> PathBuf {
    directory.join(PYTHON_DIRECTORY).join("sitecustomize.py")
}

/// Whether the dynamic loader would take the path for a list, or expand a part of it.
pub fn confuses_loader(path: &Path) -> bool {
    path.to_string_lossy().contains([' ', ':', ';', '$'])
}

/// Completes the settings, and gives them to the command. `run_dir` is a directory of this run's own.
pub fn prepare(
    command: &mut Command,
    library: &Path,
    preloads: &[OsString],
    run_dir: &Path,
    settings: &mut Settings,
) -> Result<()> {
    let mut directory = library.parent().expect("the library is in the cache").to_owned();
    settings.python_setup = python_setup(&directory);
    if confuses_loader(&directory) {
        let link = run_dir.join("library");
        symlink(directory, &link).context("cannot link to cuwhy's library")?;
        directory = link;
    }
    settings.environment = variables(&directory, settings.device);
    // The library of an outer run of cuwhy gives way to this one's.
    let mut theirs = [&inherited("LD_PRELOAD"), preloads].concat();
    theirs.retain(|path| !Path::new(path).ends_with(LIBRARY_NAME));
    for variable in &settings.environment {
        let current = match variable.name.as_str() {
            "LD_PRELOAD" => Some(theirs.join(OsStr::new(":"))),
            name => env::var_os(name),
        };
        command.envs(variable.adjusted(current.as_deref()).map(|value| (&variable.name, value)));
    }
    command.env(Settings::VARIABLE, serde_json::to_string(settings).context("cannot pass on the current directory")?);
    Ok(())
}

fn variables(directory: &Path, device: Device) -> Vec<Variable> {
    let variable = |name: &str, value: &Path, placement| Variable {
        name: name.into(),
        value: value.to_string_lossy().into(),
        placement,
    };
    let mut variables = vec![
        // A sanitizer's runtime that the user preloads has to stay first.
        variable("LD_PRELOAD", &directory.join(LIBRARY_NAME), Placement::Back),
        // AddressSanitizer refuses to start behind a preloaded library, and guards addresses that a GPU's driver maps.
        variable("ASAN_OPTIONS", "verify_asan_link_order=0:protect_shadow_gap=0".as_ref(), Placement::Front),
        variable("PYTHONPATH", &directory.join(PYTHON_DIRECTORY), Placement::First),
    ];
    match device {
        Device::Cpu => variables.extend([
            variable("LD_LIBRARY_PATH", directory, Placement::Front),
            variable("NVTX_INJECTION64_PATH", &directory.join(LIBRARY_NAME), Placement::Default),
        ]),
        Device::Gpu => {
            variables.extend(GPU_DEFAULTS.map(|(name, value)| variable(name, value.as_ref(), Placement::Default)))
        }
    }
    variables
}

fn inherited(name: &str) -> Vec<OsString> {
    env::var_os(name).iter().flat_map(env::split_paths).map(OsString::from).filter(|part| !part.is_empty()).collect()
}
