//! Loaded modules, and which kernel a function handle stands for.

use crate::driver::{Answer, cu, get};
use crate::peek;
use model::Limit;
use runtime::shape::{Demands, volume};
use runtime::{Shape, Status};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::sync::{Arc, OnceLock, Weak};

const MOST_THREADS: u64 = 0;
const STATIC_SHARED_BYTES: u64 = 1;
const MOST_DYNAMIC_SHARED_BYTES: u64 = 8;

/// Whether a file is a library of NVIDIA's or PyTorch's, whose code is not the user's to mend.
pub fn is_vendors(path: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: &[&str] = &[
        "cublas", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse", "cutensor", "cupti", "nccl", "npp",
        "nvjpeg", "nvshmem", "nvinfer", "torch_cuda", "c10_cuda",
    ];
    let name = path.rsplit('/').next().and_then(|name| name.strip_prefix("lib"));
    name.is_some_and(|name| NAMES.iter().any(|vendor| name.starts_with(vendor)))
}

/// Whether a file is a vendor's, or a part of an installed package.
pub fn is_foreign(path: &str) -> bool {
    is_vendors(path) || !checks::is_user_file(path)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handle {
    /// A `CUlibrary`, which serves all contexts.
    Library(u64),
    /// A `CUmodule`.
    Module(u64),
}

impl Handle {
    pub fn new(address: u64, is_library: bool) -> Handle {
        if is_library { Handle::Library(address) } else { Handle::Module(address) }
    }

    pub fn address(self) -> u64 {
        let (Handle::Library(address) | Handle::Module(address)) = self;
        address
    }

    /// A `CUkernel` or `CUfunction`. A launch takes either.
    pub fn find(self, name: &str) -> Answer<u64> {
        let name = CString::new(name).unwrap_or_default();
        match self {
            Handle::Library(library) => get!(cuLibraryGetKernel(library, &*name)),
            Handle::Module(module) => get!(cuModuleGetFunction(module, &*name)),
        }
    }

    fn holds(self, name: &str, function: u64) -> bool {
        let in_context =
            |kernel| matches!(self, Handle::Library(_)) && get!(cuKernelGetFunction(kernel)) == Ok(function);
        self.find(name).is_ok_and(|found| found == function || in_context(found))
    }

    /// Of a result of [`Handle::find`].
    pub fn attribute(self, function: u64, which: u64) -> Option<u64> {
        match self {
            Handle::Library(_) => get!(cuKernelGetAttribute(which, function, get!(cuCtxGetDevice()).unwrap_or(0))),
            Handle::Module(_) => get!(cuFuncGetAttribute(which, function)),
        }
        .ok()
    }

    /// The `CUfunction` in the current context for a result of [`Handle::find`].
    pub fn in_context(self, function: u64) -> Answer<u64> {
        if matches!(self, Handle::Library(_)) { get!(cuKernelGetFunction(function)) } else { Ok(function) }
    }

    pub fn unload(self) {
        let _ = match self {
            Handle::Library(library) => cu!(cuLibraryUnload(library)),
            Handle::Module(module) => cu!(cuModuleUnload(module)),
        };
    }
}

pub struct Module {
    pub handle: Handle,
    /// The context that was current when it was loaded.
    pub context: u64,
    pub original: Arc<ptx::Module>,
    pub checked: instrument::Checked,
    pub most_registers: Option<u32>,
    /// The kernels that get a module of their own when the program asks for them, by name.
    pub left_out: FxHashMap<String, OnceLock<Answer<Handle>>>,
    /// For such a module: the one that the program has loaded.
    pub whole: Option<Weak<Module>>,
}

impl Module {
    pub fn whole(&self) -> Option<Arc<Module>> {
        self.whole.as_ref()?.upgrade()
    }

    /// Whether a copy of a variable takes its bytes from the GPU. The compiler's strings never change, and a table of
    /// addresses is right only as the emulator has filled it.
    pub fn is_data(&self, name: &str) -> bool {
        let declared = self.original.variables.iter().find(|own| own.name == name);
        let is_address = |initial: &ptx::Initial| matches!(initial, ptx::Initial::Address { .. });
        !name.starts_with('$') && declared.is_none_or(|own| !own.initializer.iter().any(is_address))
    }

    /// The file and line of a checked site.
    pub fn line_of(&self, site: u32) -> Option<(&str, u32)> {
        let site = self.checked.sites.get(site as usize)?;
        let function = &self.original.functions[site.function];
        let ptx::Statement::Instruction(instruction) = function.body.as_ref()?.get(site.statement)? else {
            return None;
        };
        let place = &function.locations[instruction.location? as usize];
        Some((self.original.files.get(&place.file)?, place.line))
    }
}

pub struct Kernel {
    pub module: Arc<Module>,
    pub name: String,
    /// As the source spells it.
    pub spoken_name: String,
    function: u64,
    pub lean: Option<u64>,
}

impl Kernel {
    pub fn plan(&self) -> &instrument::Kernel {
        &self.module.checked.kernels[&self.name]
    }

    /// Its `CUfunction` in the current context.
    pub fn function(&self) -> Answer<u64> {
        self.module.handle.in_context(self.function)
    }

    /// Gives the lean form what the program has allowed the full one, if the launch needs it.
    pub fn lean_admits(&self, shape: &Shape) -> bool {
        let copy_limit = || {
            let [full, lean] = [self.function, self.lean.unwrap_or(0)].map(|it| self.module.handle.in_context(it));
            let limit = get!(cuFuncGetAttribute(MOST_DYNAMIC_SHARED_BYTES, full?))?;
            cu!(cuFuncSetAttribute(lean?, MOST_DYNAMIC_SHARED_BYTES, limit))
        };
        shape.dynamic_shared == 0 || copy_limit().is_ok()
    }
}

#[derive(Clone)]
pub enum Resolved {
    Checked(Arc<Kernel>),
    Unchecked { name: Arc<str>, reason: Arc<str>, is_excused: bool },
}

/// A module that runs as it is.
pub struct Unchecked {
    pub handle: Handle,
    pub reason: String,
    /// It is not the user's own, or has been reported already.
    pub is_excused: bool,
}

impl Resolved {
    pub fn name(&self) -> &str {
        match self {
            Resolved::Checked(kernel) => &kernel.name,
            Resolved::Unchecked { name, .. } => name,
        }
    }
    pub fn checked(&self) -> Option<&Arc<Kernel>> {
        if let Resolved::Checked(kernel) = self { Some(kernel) } else { None }
    }

    /// The kernel's name, and the rule that made the driver refuse to launch it.
    pub fn broken_limit(&self, function: u64, shape: &Shape, status: Status) -> Option<(String, Limit)> {
        const TOO_MANY_RESOURCES: Status = Status(701);
        let (name, source) = match self {
            Resolved::Checked(kernel) => {
                (&*kernel.name, kernel.module.original.functions.iter().rfind(|source| source.name == kernel.name))
            }
            Resolved::Unchecked { name, .. } => (&**name, None),
        };
        let function = get!(cuKernelGetFunction(function)).unwrap_or(function);
        let attribute = |which: u64| get!(cuFuncGetAttribute(which, function)).ok();
        let mut demands = Demands::of(source.unwrap_or(&ptx::Function::default()), attribute(STATIC_SHARED_BYTES)?);
        demands.most_dynamic_shared = attribute(MOST_DYNAMIC_SHARED_BYTES);
        // How many blocks can be resident depends on the GPU, and only the driver knows.
        let limit = match (demands.check(&Shape { cooperative: false, ..*shape }), status) {
            (Err((limit, _)), _) => limit,
            (_, Status::COOPERATIVE_TOO_LARGE) => {
                const MULTIPROCESSORS: u64 = 16;
                let threads = volume(shape.block);
                let each =
                    get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shape.dynamic_shared)).ok()?;
                Limit::Resident { most: each * crate::driver::device_attribute(MULTIPROCESSORS) }
            }
            (_, TOO_MANY_RESOURCES) => Limit::Other(format!(
                "the kernel's registers allow at most {} threads in a block",
                attribute(MOST_THREADS)?
            )),
            _ => return None,
        };
        Some((name.to_owned(), limit))
    }
}

#[derive(Default)]
pub struct Modules {
    pub checked: Vec<Arc<Module>>,
    pub skipped: Vec<Unchecked>,
    functions: FxHashMap<u64, Resolved>,
}

impl Modules {
    /// Handles may be given out again after this.
    pub fn forget(&mut self, is_gone: impl Fn(Handle, u64) -> bool) {
        self.checked.retain(|module| !is_gone(module.handle, module.context));
        self.skipped.retain(|module| !is_gone(module.handle, 0));
        self.functions.clear();
    }

    pub fn resolve(&mut self, function: u64) -> Resolved {
        if !self.functions.contains_key(&function) {
            self.functions.insert(function, self.identify(function));
        }
        self.functions[&function].clone()
    }

    fn identify(&self, function: u64) -> Resolved {
        let name = get!(cuKernelGetName(function)).or_else(|_| get!(cuFuncGetName(function))).unwrap_or(0);
        let name = peek::text(name).to_string_lossy().into_owned();
        let holds =
            |module: &&Arc<Module>| module.checked.kernels.contains_key(&name) && module.handle.holds(&name, function);
        if let Some(module) = self.checked.iter().rev().find(holds).cloned() {
            let lean = module.checked.kernels[&name].lean.as_ref().and_then(|lean| module.handle.find(lean).ok());
            let function = module.handle.find(&name).unwrap_or(function);
            return Resolved::Checked(Arc::new(Kernel {
                module,
                spoken_name: checks::kernel_name(&name),
                name,
                function,
                lean,
            }));
        }
        let owner = get!(cuKernelGetLibrary(function)).or_else(|_| get!(cuFuncGetModule(function)));
        let skipped = self.skipped.iter().find(|module| Ok(module.handle.address()) == owner);
        let (reason, is_excused) =
            skipped.map_or(("it has no PTX", false), |module| (&module.reason, module.is_excused));
        Resolved::Unchecked { name: name.into(), reason: reason.into(), is_excused }
    }
}
