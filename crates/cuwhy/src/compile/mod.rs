//! Builds sources with nvcc, and reuses the build until a source, header or flag changes.

mod flags;
mod inputs;
mod options;
mod recipe;
mod repair;
mod shield;
mod stamp;

pub use flags::with_include_paths;
pub use options::takes_value;

use crate::cache::{self, Cache};
use crate::console::Console;
use crate::failure::{Context, Result, failure};
use crate::toolkit::{self, Compiler};
use flags::Flags;
use inputs::Inputs;
use recipe::Recipe;
use report::render::printable;
use report::{Cause, Device, Incomplete};
use serde::{Deserialize, Serialize};
use stamp::Stamp;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const KEPT_BUILDS: usize = 200;
const RECORD: &str = "build.json";
/// The environment variables that change what nvcc makes.
const BUILD_VARIABLES: [&str; 7] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
];

#[derive(Hash)]
pub struct Sources {
    /// Sources, objects and libraries.
    pub files: Vec<PathBuf>,
    pub flags: Vec<String>,
}

/// The extension by which nvcc knows the file's language.
fn language(path: &Path) -> Option<&'static str> {
    match path.extension()?.to_str()? {
        "c" => Some("c"),
        other => match other.to_lowercase().as_str() {
            "cu" => Some("cu"),
            "c" | "cc" | "cpp" | "cxx" | "c++" => Some("cpp"),
            _ => None,
        },
    }
}

pub fn is_source(path: &Path) -> bool {
    language(path).is_some()
}

pub fn is_input(path: &Path) -> bool {
    is_source(path)
        || path.extension().is_some_and(|extension| ["o", "a", "so"].iter().any(|known| extension == *known))
}

pub struct Build {
    pub executable: PathBuf,
    /// The program is not built for the architecture that was asked for, and that may matter.
    pub substitution: Option<Incomplete>,
    directory: PathBuf,
}

impl Build {
    pub fn debug_ptx_command(&self) -> Vec<String> {
        let words = [env::current_exe().unwrap_or_default(), "debug-ptx".into(), self.directory.clone()];
        words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    recipe: Recipe,
    stamp: Option<Stamp>,
    substitution: Option<Incomplete>,
}

impl Record {
    fn read(directory: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(directory.join(RECORD)).ok()?).ok()
    }

    fn is_fresh(&self) -> bool {
        self.stamp.as_ref().is_some_and(Stamp::is_fresh)
    }
}

/// `gpu` is the device to build for, with its architecture. `library` is the preloaded one.
pub fn build(
    sources: &Sources,
    gpu: (Device, u32),
    cache: &Cache,
    library: &Path,
    console: &mut Console,
) -> Result<Build> {
    if let Some(missing) = sources.files.iter().find(|file| !file.is_file()) {
        return Err(failure(
            format!("there is no file `{}`", missing.display()),
            "check the name and the current directory",
        ));
    }
    let is_utf16 = |file: &&PathBuf| {
        is_source(file)
            && fs::read(file).is_ok_and(|bytes| bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff"))
    };
    if let Some(file) = sources.files.iter().find(is_utf16) {
        return Err(failure(
            format!("`{}` is saved as UTF-16, which nvcc cannot read", file.display()),
            "save it as UTF-8",
        ));
    }
    if !shield::is_plain(&cache.root) {
        let problem = format!("nvcc's shell would misread the path of the cache, `{}`", cache.root.display());
        return Err(failure(problem, "set XDG_CACHE_HOME to a path of letters, digits and `._-`"));
    }
    let compiler = Compiler::find_or_fetch(cache)?;
    let working_dir = env::current_dir().context("cannot find the current directory")?;
    let compilers = (&compiler.nvcc, toolkit::on_path(Path::new("gcc")));
    let key = (env!("CARGO_PKG_VERSION"), sources, gpu, compilers, &working_dir, BUILD_VARIABLES.map(env::var_os));
    let directory = cache.root.join("builds").join(cache::key(&key));
    let stem = sources.files[0].file_stem().unwrap_or_default().to_string_lossy();
    let executable = directory.join("bin").join(stem.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"));

    let _lock = cache::lock(&directory)?;
    cache::touch(&directory);
    let record = match Record::read(&directory).filter(|record| executable.exists() && record.is_fresh()) {
        Some(record) => record,
        None => {
            cache::prune(&cache.root.join("builds"), KEPT_BUILDS);
            console.status(Some(&format!("compiling {}", sources.files[0].display())));
            let flags = Flags::parse(&sources.flags);
            let builder = Builder { sources, flags, compiler, cache, directory: &directory };
            let record = builder.build(gpu, working_dir, library, &executable, console)?;
            console.status(None);
            record
        }
    };
    Ok(Build { executable, substitution: record.substitution, directory })
}

struct Builder<'a> {
    sources: &'a Sources,
    flags: Flags,
    compiler: Compiler,
    cache: &'a Cache,
    directory: &'a Path,
}

impl Builder<'_> {
    fn build(
        &self,
        gpu: (Device, u32),
        working_dir: PathBuf,
        library: &Path,
        executable: &Path,
        console: &mut Console,
    ) -> Result<Record> {
        let major = self.compiler.version()?.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
        let architecture = self.flags.architecture(gpu.1, major);
        let prepare = || -> io::Result<Recipe> {
            let _ = fs::remove_file(self.directory.join(RECORD));
            fs::create_dir_all(self.directory.join("bin"))?;
            let recipe = self.recipe(&architecture.built, gpu.0 == Device::Cpu, working_dir, library)?;
            fs::write(self.directory.join("started"), "started")?;
            Ok(recipe)
        };
        let mut recipe = prepare().context(format!("cannot prepare the build in `{}`", self.directory.display()))?;
        let mut applied = BTreeSet::new();
        let (warnings, trace) = loop {
            let _ = fs::remove_dir_all(self.directory.join(recipe::DEBUG));
            // A kernel of the user's is rehearsed in the `-G` build, so that is made meanwhile.
            let recipe::Outcome { failed, messages, trace } = std::thread::scope(|scope| {
                let _debug =
                    (gpu.0 == Device::Cpu && self.has_kernels()).then(|| scope.spawn(|| recipe.make_debug_ptx()));
                recipe.make_executable()
            })?;
            if !failed {
                break (messages, trace);
            }
            console.status(None);
            let mut repairs = repair::repairs(&messages, self.cache, major)?;
            repairs.retain(|repair| applied.insert(repair.flags.clone()));
            if repairs.is_empty() {
                console.print(&printable(messages.trim_end()));
                return Err(self.compile_failure(&messages));
            }
            for repair in repairs {
                repair.remark.inspect(|remark| console.remark(remark));
                recipe.flags.extend(repair.flags);
            }
        };
        if !warnings.trim().is_empty() {
            console.print(&printable(warnings.trim_end()));
        }
        // An earlier build may be running, so the new one takes its place in one step.
        fs::rename(self.directory.join("linked"), executable).context("nvcc made no executable")?;
        let inputs = self.inputs(recipe.units.len(), &trace);
        let stamp = Stamp::of(&inputs.read, &inputs.sought, &self.directory.join("started"));
        // Code for an older GPU runs the same on a newer one, unless it asks which it is on.
        let refused = architecture.refused.filter(|_| inputs.tests_architecture || !architecture.is_newer);
        let substitution = refused.map(|asked| {
            let built = architecture.built;
            let message = format!("the program was built and checked for sm_{built}, not for sm_{asked} as asked");
            Incomplete::new(Cause::Unsupported, message)
                .remedy(format!("pass `-arch=sm_{built}` if that is enough, or check it on such a GPU"))
        });
        let record = Record { recipe, stamp, substitution };
        let json = serde_json::to_vec(&record).context("cannot record the build")?;
        cache::write_atomically(&self.directory.join(RECORD), json).map(|()| record)
    }

    fn has_kernels(&self) -> bool {
        let texts = self.sources.files.iter().filter(|file| is_source(file)).filter_map(|file| fs::read(file).ok());
        texts.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains("__global__"))
    }

    fn compile_failure(&self, messages: &str) -> Box<report::Incomplete> {
        let name = self.sources.files[0].display();
        if toolkit::on_path(Path::new("g++")).is_none() {
            let help = "install it (Debian: `apt install g++`)";
            return failure(format!("`{name}` did not compile, and nvcc needs g++"), help);
        }
        let help = if messages.contains("error: extended character") {
            "text pasted from a web page often has no-break spaces, curly quotes or long dashes; retype those"
        } else {
            "mend the errors above, or give nvcc what it lacks with -I, -D, -l or --nvcc-flag"
        };
        failure(format!("`{name}` did not compile"), help)
    }

    fn recipe(&self, architecture: &str, emulated: bool, working_dir: PathBuf, library: &Path) -> io::Result<Recipe> {
        // The emulator runs PTX, which is quicker to make. But only machine code shows calls between files to be unresolved.
        let alone = self.sources.files.iter().filter(|file| language(file) == Some("cu")).count() <= 1;
        let machine_code = format!("-arch=sm_{architecture}");
        // `-arch=compute_90a` would compile for `compute_90` too, which lacks what the `a` adds.
        let (architecture, judged_as) = match emulated && alone {
            true => (format!("-gencode=arch=compute_{architecture},code=compute_{architecture}"), Some(machine_code)),
            false => {
                (format!("-gencode=arch=compute_{architecture},code=[sm_{architecture},compute_{architecture}]"), None)
            }
        };
        // Unoptimized host code with debug information gives exact lines and the names of variables.
        let mut flags = vec![architecture, "-g".into(), "-Wno-deprecated-gpu-targets".into()];
        flags.extend((!self.flags.rest.iter().any(|flag| flag == "-G")).then(|| "-lineinfo".into()));
        for (option, path) in &self.flags.paths {
            flags.extend([option.clone(), shield::link(path, self.directory)?]);
        }
        flags.extend(self.flags.rest.iter().cloned());

        let (mut units, mut link) = (Vec::new(), Vec::new());
        for file in &self.sources.files {
            match language(file) {
                Some(own) => {
                    let forced =
                        self.flags.language.as_deref().and_then(|name| language(Path::new(&format!("x.{name}"))));
                    units.push(shield::source(file, forced.unwrap_or(own), self.directory)?);
                }
                None => link.push(shield::link(file, self.directory)?),
            }
        }
        let toolkit_dirs = self.compiler.library_dirs();
        if emulated && !self.flags.chooses_runtime && toolkit_dirs.iter().any(|path| path.join("libcudart.so").exists())
        {
            link.push("-cudart=shared".into());
        }
        // With no driver installed, `-lcuda` finds the emulator's.
        for path in toolkit_dirs.iter().map(PathBuf::as_path).chain(library.parent().filter(|_| emulated)) {
            link.extend(["-L".into(), shield::link(path, self.directory)?]);
        }
        Ok(Recipe {
            nvcc: self.compiler.nvcc.clone(),
            working_dir,
            directory: self.directory.into(),
            flags,
            units,
            link,
            judged_as,
        })
    }

    fn inputs(&self, units: usize, link_trace: &str) -> Inputs {
        let rules = (0..units).map(|unit| fs::read(self.directory.join(format!("{unit}.d"))).unwrap_or_default());
        let headers = rules.flat_map(|rule| Vec::from_iter(inputs::prerequisites(&String::from_utf8_lossy(&rule))));
        // Packages fetched during the build are newer than its start, but never change.
        let is_fixed = |path: &Path| {
            ["nvidia", "headers", "library"].iter().any(|group| path.starts_with(self.cache.root.join(group)))
        };
        let toolkit = self.compiler.home();
        let is_own = |path: &Path| {
            let real = path.canonicalize().unwrap_or_default();
            let is_toolkits = ["include", "targets"].iter().any(|part| real.starts_with(toolkit.join(part)));
            !is_fixed(path) && !is_toolkits && !real.starts_with("/usr/include") && !real.starts_with("/usr/lib")
        };
        let (sources, others): (Vec<_>, Vec<_>) = self.sources.files.iter().cloned().partition(|file| is_source(file));
        let mut inputs = Inputs::default();
        inputs.add_sources(&sources, headers.collect(), is_own, &self.flags);
        inputs.add_libraries(link_trace, &self.flags);
        inputs.add_named_files(&self.flags);
        inputs.read.extend(others.into_iter().chain([self.compiler.nvcc.clone()]));
        inputs.read.retain(|path| !is_fixed(path));
        inputs
    }
}

/// The `-G` PTX of a build. It is made now unless that was done beside the build, as for sources that have kernels.
pub fn debug_ptx(directory: &Path) -> Result<Vec<PathBuf>> {
    let stale = || failure("the sources have changed since they were built", "run the check again");
    let Record { recipe, .. } = Record::read(directory).filter(Record::is_fresh).ok_or_else(stale)?;
    recipe.make_debug_ptx()
}
