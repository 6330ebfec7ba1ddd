//! What the command line tells a checked process.

use crate::{Address, Checks, Question, Variable};
use serde::{Deserialize, Serialize};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Device {
    #[default]
    Cpu,
    Gpu,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub device: Device,
    pub checks: Checks,
    pub seed: u64,
    /// The emulator and the race detector take no shortcut.
    pub exact: bool,
    pub kernels: KernelFilter,
    pub api_errors: ApiErrors,
    /// A kernel's bad access leaves no error behind, so later launches run.
    pub survives_faults: bool,
    /// Each launch is named, with whether the filter selects it.
    pub lists_launches: bool,
    pub emulated_devices: u32,
    /// 86 for `sm_86`. On a GPU it is that GPU's.
    pub emulated_architecture: u32,
    /// The size of each emulated device's memory, if the user set one.
    pub device_memory: Option<u64>,
    /// Private to the user, and kept between runs.
    pub cache_dir: PathBuf,
    /// Where cuwhy was started.
    pub working_dir: PathBuf,
    /// Where the answers of this machine's ptxas are kept.
    pub assembly_dir: PathBuf,
    pub address: Address,
    /// What a child needs besides these settings, to be checked too.
    pub environment: Vec<Variable>,
    /// The script that prepares Python's packages for checking.
    pub python_setup: PathBuf,
    /// cuwhy's own executable.
    pub executable: PathBuf,
    /// cuwhy compiled the program, and ptxas has accepted its code.
    pub is_assembled: bool,
    /// Prints the paths of the program's `-G` PTX, one a line. Empty unless cuwhy compiled the program.
    pub debug_ptx_command: Vec<String>,
    /// Each process answers them as it ends.
    pub questions: Vec<Question>,
    /// Each launch waits for the debugger.
    pub is_debugged: bool,
    /// The directory that takes a file for each launch with a finding.
    pub saved_launches: Option<PathBuf>,
    /// On a GPU: the number of a launch around which all are to be replayed.
    pub replay_around: Option<u32>,
}

impl Settings {
    /// The environment variable that holds the settings, as JSON.
    pub const VARIABLE: &str = "CUWHY_SETTINGS";

    pub const DEFAULT_ARCHITECTURE: u32 = 90;

    /// What the name of a saved launch ends in.
    pub const LAUNCH_EXTENSION: &str = "launch";

    pub fn new(device: Device) -> Self {
        Self {
            device,
            checks: Checks::ALL,
            seed: 0,
            exact: std::env::var_os("CUWHY_EXACT").is_some_and(|value| value == "1"),
            kernels: KernelFilter::default(),
            api_errors: ApiErrors::default(),
            survives_faults: false,
            lists_launches: false,
            emulated_devices: 1,
            emulated_architecture: Self::DEFAULT_ARCHITECTURE,
            device_memory: None,
            cache_dir: PathBuf::new(),
            working_dir: std::env::current_dir().unwrap_or_default(),
            assembly_dir: PathBuf::new(),
            address: Address::default(),
            environment: Vec::new(),
            python_setup: PathBuf::new(),
            executable: std::env::current_exe().unwrap_or_default(),
            is_assembled: false,
            debug_ptx_command: Vec::new(),
            questions: Vec::new(),
            is_debugged: false,
            saved_launches: None,
            replay_around: None,
        }
    }

    /// `None` unless the text is a value of [`Settings::VARIABLE`].
    pub fn parse(text: &[u8]) -> Option<Self> {
        serde_json::from_slice(text).ok()
    }

    /// A source path as the user would write it.
    pub fn display_path(&self, path: &str) -> String {
        let mut tidy: PathBuf = self.working_dir.join(path).components().collect();
        // CUDA source in a Python string is compiled as `HASH/PATH.cu`, a copy of the script with all else blanked.
        if let Ok(copy) = tidy.strip_prefix(self.cache_dir.join("embedded")) {
            tidy = Path::new("/").join(copy.iter().skip(1).collect::<PathBuf>()).with_extension("");
        }
        // Paths that are unsafe to give nvcc reach it as links in the cache.
        if tidy.starts_with(&self.cache_dir) || tidy.components().any(|part| part == Component::ParentDir) {
            tidy = tidy.canonicalize().unwrap_or(tidy);
        }
        tidy.strip_prefix(&self.working_dir).unwrap_or(&tidy).to_string_lossy().into_owned()
    }

    /// The files that hold the program's `-G` PTX, if there can be any. The first call for a build takes seconds.
    pub fn debug_ptx(&self) -> Vec<PathBuf> {
        let Some((program, arguments)) = self.debug_ptx_command.split_first() else { return Vec::new() };
        let mut command = Command::new(program);
        // Other settings than this run's keep cuwhy from following the child.
        command.args(arguments).env_remove("LD_PRELOAD").env(Self::VARIABLE, "").stdin(Stdio::null());
        let printed = command.output().map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&printed).lines().map(|line| Path::new(line).to_owned()).collect()
    }
}

/// Which failed API calls are findings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApiErrors {
    #[default]
    Reported,
    Ignored,
}

/// Which launches are checked. The others run, and give no findings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KernelFilter {
    /// If there are any, a kernel must match one.
    pub include: Vec<KernelPattern>,
    pub exclude: Vec<KernelPattern>,
    pub launch_skip: u64,
    pub launch_count: Option<u64>,
}

/// Matches a kernel's mangled name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KernelPattern {
    Exact(String),
    Substring(String),
    Regex(String),
}

impl KernelPattern {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(text) => name == text,
            Self::Substring(text) => name.contains(text),
            Self::Regex(text) => regex_lite::Regex::new(text).is_ok_and(|regex| regex.is_match(name)),
        }
    }
}

impl KernelFilter {
    pub fn selects_name(&self, name: &str) -> bool {
        let any = |patterns: &[KernelPattern]| patterns.iter().any(|pattern| pattern.matches(name));
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }

    /// `earlier` counts the launches so far whose names were selected.
    pub(crate) fn selects_launch(&self, earlier: u64) -> bool {
        earlier.checked_sub(self.launch_skip).is_some_and(|index| self.launch_count.is_none_or(|count| index < count))
    }
}
