//! Finding nvcc, and fetching NVIDIA's packages for the user where it or a library is missing.

use crate::cache::{self, Cache};
use crate::console::Console;
use crate::failure::{Context, Result, failure};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

const PINNED: &str = "cuda-13.0.88";
/// Every part is pinned, or the parts do not match and ptxas refuses the PTX.
const COMPILER: &[&str] = &[
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
];
/// Where the packages put their files.
const PACKAGE_ROOT: &str = "nvidia/cu13";
const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// A part of the CUDA toolkit outside the compiler.
pub struct Package {
    /// Its headers' and libraries' names start with one of these.
    pub prefixes: &'static [&'static str],
    /// The package itself, then those that it needs. Each needs only later ones.
    pins: &'static [&'static str],
}

const CUBLAS: &str = "nvidia-cublas==13.1.0.3";
const CUSPARSE: &str = "nvidia-cusparse==12.6.3.3";
const JIT_LINK: &str = "nvidia-nvjitlink==13.0.88";

pub const PACKAGES: &[Package] = &[
    Package { prefixes: &["curand"], pins: &["nvidia-curand==10.4.0.35"] },
    Package { prefixes: &["nvtx", "nvToolsExt"], pins: &["nvidia-nvtx==13.0.85"] },
    Package { prefixes: &["cuda_profiler_api", "cudaProfiler"], pins: &["nvidia-cuda-profiler-api==13.0.85"] },
    Package { prefixes: &["nvrtc"], pins: &["nvidia-cuda-nvrtc==13.0.88"] },
    Package { prefixes: &["nvJitLink"], pins: &[JIT_LINK] },
    Package { prefixes: &["cublas"], pins: &[CUBLAS] },
    Package { prefixes: &["cufft"], pins: &["nvidia-cufft==12.0.0.61", JIT_LINK] },
    Package { prefixes: &["cusparse"], pins: &[CUSPARSE, JIT_LINK] },
    Package { prefixes: &["cusolver"], pins: &["nvidia-cusolver==12.0.4.66", CUBLAS, CUSPARSE, JIT_LINK] },
    Package { prefixes: &["npp"], pins: &["nvidia-npp==13.0.1.2"] },
    Package { prefixes: &["nvjpeg"], pins: &["nvidia-nvjpeg==13.0.1.86"] },
];

impl Package {
    /// The directories, each with `include` and `lib`, of this package and those that it needs.
    pub fn fetch(&self, cache: &Cache) -> Result<Vec<PathBuf>> {
        let fetched = self.pins.iter().map(|pin| fetch(cache, &pin.replace("==", "-"), &format!("`{pin}`"), &[pin]));
        let roots = fetched.collect::<Result<Vec<_>>>()?;
        for (index, root) in roots.iter().enumerate() {
            link_libraries(root, &roots[index + 1..]).context(format!("cannot set up `{}`", self.pins[index]))?;
        }
        Ok(roots)
    }
}

pub struct Compiler {
    pub nvcc: PathBuf,
}

impl Compiler {
    /// The user's nvcc, or else the one fetched earlier. `CUWHY_NVCC` names another, or says `pinned` for the latter.
    pub fn find(cache: &Cache) -> Option<Self> {
        let pinned = cache.root.join("nvidia").join(PINNED).join(PACKAGE_ROOT).join("bin/nvcc");
        let nvcc = match env::var_os("CUWHY_NVCC").filter(|chosen| !chosen.is_empty()) {
            Some(chosen) if chosen == "pinned" => on_path(&pinned),
            Some(chosen) => on_path(Path::new(&chosen)).or(Some(chosen.into())),
            None => {
                let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
                let installed = homes.chain(["/usr/local/cuda".into()]).map(|home| home.join("bin/nvcc"));
                ["nvcc".into()].into_iter().chain(installed).chain([pinned]).find_map(|place| on_path(&place))
            }
        };
        nvcc.map(|nvcc| Self { nvcc })
    }

    pub fn find_or_fetch(cache: &Cache) -> Result<Self> {
        if let Some(compiler) = Self::find(cache) {
            return Ok(compiler);
        }
        Ok(Self {
            nvcc: fetch(cache, PINNED, "the CUDA 13.0 compiler (about 300 MB on disk)", COMPILER)?.join("bin/nvcc"),
        })
    }

    /// Such as "13.0.88".
    pub fn version(&self) -> Result<String> {
        let output = Command::new(&self.nvcc)
            .arg("--version")
            .output()
            .context(format!("cannot run `{}`", self.nvcc.display()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.split_once(", V").and_then(|(_, rest)| rest.lines().next());
        version.map(str::to_owned).ok_or_else(|| {
            failure(
                format!("`{}` does not answer as nvcc does", self.nvcc.display()),
                "set CUWHY_NVCC to the path of nvcc",
            )
        })
    }

    /// The directory above its `bin`.
    pub fn home(&self) -> PathBuf {
        let real = self.nvcc.canonicalize().unwrap_or_default();
        real.ancestors().nth(2).unwrap_or(&real).into()
    }

    pub fn ptxas(&self) -> PathBuf {
        on_path(&self.home().join("bin/ptxas")).unwrap_or("ptxas".into())
    }

    /// The directories that may hold its libraries.
    pub fn library_dirs(&self) -> Vec<PathBuf> {
        ["lib64", "lib"].iter().map(|name| self.home().join(name)).filter(|path| path.is_dir()).collect()
    }
}

/// Looks for an executable as a shell would.
pub fn on_path(program: &Path) -> Option<PathBuf> {
    let runnable =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found = match program.components().count() {
        1 => env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(program)).find(runnable),
        _ => Some(program.to_owned()).filter(runnable),
    };
    std::path::absolute(found?).ok()
}

/// An installer that knows the user's package index, proxy and certificates.
pub fn installer() -> Option<&'static [&'static str]> {
    const INSTALLERS: [&[&str]; 3] = [&["python3", "-m", "pip"], &["pip3"], &["uv", "pip"]];
    INSTALLERS.into_iter().find(|words| {
        let asked =
            Command::new(words[0]).args(&words[1..]).arg("--help").current_dir("/").stdin(Stdio::null()).output();
        asked.is_ok_and(|output| output.status.success())
    })
}

fn fetch(cache: &Cache, name: &str, what: &str, pins: &[&str]) -> Result<PathBuf> {
    let entry = cache.entry("nvidia", name, |directory| {
        let installer = installer().ok_or_else(|| {
            failure(
                format!("cannot fetch {what} without pip"),
                "install pip (Debian: `apt install python3-pip`) or the CUDA toolkit",
            )
        })?;
        let mut console = Console::stderr();
        console.remark(&format!("fetching {what} into {}, once", cache.root.display()));
        console.remark(&format!("it is NVIDIA's software, under NVIDIA's licence: {LICENCE}"));
        let mut pip = Command::new(installer[0]);
        pip.args(&installer[1..]).args(["install", "--no-deps", "--only-binary", ":all:", "--target", "."]).args(pins);
        // A user's settings for installing Python packages do not fit a plain directory.
        pip.envs([("PIP_USER", "0"), ("PIP_REQUIRE_VIRTUALENV", "0"), ("PIP_ROOT_USER_ACTION", "ignore")]);
        let status =
            pip.current_dir(directory).stdin(Stdio::null()).stdout(io::stderr()).status().context("cannot run pip")?;
        if !status.success() {
            let remedy = "check the network and pip's index (`pip config list`), or install the CUDA toolkit";
            return Err(failure(format!("pip could not fetch {what}"), remedy));
        }
        add_toolkit_links(&directory.join(PACKAGE_ROOT)).context(format!("cannot set up {what}"))
    })?;
    Ok(entry.join(PACKAGE_ROOT))
}

/// NVIDIA's libraries look for those that they need only in their own directory.
fn link_libraries(root: &Path, needed: &[PathBuf]) -> io::Result<()> {
    for library in needed.iter().flat_map(|other| cache::entries(&other.join("lib")).collect::<Vec<_>>()) {
        match symlink(&library, root.join("lib").join(library.file_name().unwrap_or_default())) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Wheels hold no links, but nvcc, CMake and the linker look for `lib64` and `libNAME.so`.
fn add_toolkit_links(root: &Path) -> io::Result<()> {
    fs::create_dir_all(root.join("lib"))?;
    symlink("lib", root.join("lib64"))?;
    for library in cache::entries(&root.join("lib")).collect::<Vec<_>>() {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let link = name.split_once(".so.").map(|(stem, _)| library.with_file_name(format!("{stem}.so")));
        if let Some(link) = link.filter(|link| !link.exists()) {
            symlink(&*name, link)?;
        }
    }
    Ok(())
}
