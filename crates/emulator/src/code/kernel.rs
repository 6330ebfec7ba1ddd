//! A kernel with every function that it can reach, ready to run.

use super::{Code, Intrinsic, Module, Op};
use crate::address::SharedWindows;
use crate::lanes::{Class, Reg};
use crate::native::Candidate;
use crate::{AccessKind, DeviceMemory, Order};
use analysis::BitSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::{Arc, Mutex};

/// An instruction of a kernel or of a function that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SiteId(pub u32);

pub struct Site<'a> {
    pub unit: &'a ptx::Module,
    pub function: &'a ptx::Function,
    /// The index in the function's body.
    pub statement: usize,
    pub instruction: &'a ptx::Instruction,
}

pub(crate) struct SiteInfo {
    /// The entry of the module's functions.
    pub function: u32,
    pub statement: u32,
    /// Equal for the copies that the compiler makes of one expression.
    pub expression: u64,
    /// Equal for sites on one line of the user's code.
    pub line: u64,
    /// It is in CUB, Thrust, libcu++ or cooperative groups, perhaps inlined into the user's code.
    pub library: bool,
    /// None of the code that it is inlined into is the user's.
    pub foreign: bool,
}

pub(crate) struct Function {
    /// The entry of the module's functions.
    pub source: usize,
    pub ops: Vec<Op>,
    pub classes: Vec<Class>,
    pub constants: Vec<(Reg, u64)>,
    /// Registers below this carry values between segments. The rest are constants and temporaries.
    pub lasting: Reg,
    /// By segment.
    pub live: Vec<BitSet>,
    /// The lasting registers that can affect a branch, an address, a warp's mask or a call.
    pub steering: BitSet,
    /// `None` for those that turned out not to be plain.
    pub loops: Vec<Option<Candidate>>,
    pub params: Vec<Reg>,
    pub declared_bytes: u64,
    /// `declared_bytes`, rounded up to keep frames aligned.
    pub frame_bytes: u64,
}

pub(crate) struct SharedVariable {
    pub name: String,
    /// `None` for dynamic shared memory.
    pub bytes: Option<u64>,
}

pub(crate) struct LocalArray {
    pub function: u32,
    pub offset: u64,
    pub bytes: u64,
    pub site: Option<SiteId>,
}

/// Where a pointer can come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Root {
    /// Eight bytes at this offset in the kernel's arguments.
    Argument(u32),
    Variable(u64),
}

#[derive(Default)]
pub(crate) struct Program {
    /// The kernel is first.
    pub functions: Vec<Function>,
    /// By function number, for indirect calls.
    pub callable: FxHashMap<u64, u32>,
    pub sites: Vec<SiteInfo>,
    pub params: Vec<Range<usize>>,
    pub shared: Vec<SharedVariable>,
    pub shared_bytes: u64,
    pub windows: SharedWindows,
    pub arrays: Vec<LocalArray>,
    /// Threads' local memory is interleaved in pieces of `1 << local_granule` bytes.
    pub local_granule: u32,
    pub roots: Vec<Root>,
    /// The distinct accesses through roots.
    pub accesses: Vec<(u64, AccessKind, Order)>,
    /// What a block does can depend on what other blocks did, so blocks must run in a fixed order.
    pub communicates: bool,
    pub has_loops: bool,
    /// The most that any operation needs of its block.
    pub dependence: crate::gang::Dependence,
    /// Some loop waits for memory to change.
    pub polls: bool,
    /// Some branch or address depends on loaded data.
    pub steered_by_data: bool,
    /// Something else may differ between launches with equal arguments: who meets whom, or a clock's reading.
    pub varies: bool,
    /// The bytes of the arguments that can affect a branch, an address, a warp's mask or a call.
    pub steering_arguments: Vec<Range<usize>>,
    /// Some access outside shared and local memory has no root.
    pub follows_pointers: bool,
    /// It lets the next launch start before it has ended.
    pub triggers_early: bool,
    /// It has bulk copies, remote stores or `wgmma`.
    pub has_agents: bool,
    /// For `Kernel::finest_grain`: of all accesses, then of stores.
    pub grain: [u32; 2],
}

pub struct Kernel {
    pub(crate) module: Arc<Module>,
    pub(crate) program: Program,
    /// What a block took in the last launch; 0 before the first.
    pub(crate) block_nanoseconds: AtomicU64,
    /// For a checker to remember how closely this kernel has to be watched.
    pub scrutiny: AtomicU16,
    /// For a checker to remember the launches that it has cleared.
    pub cleared: Mutex<FxHashSet<crate::Course>>,
    /// The dynamic shared memory that the host has allowed it, which holds for launches from the device too.
    pub allowed_shared_bytes: AtomicU64,
}

impl Kernel {
    /// The mangled name.
    pub fn name(&self) -> &str {
        &self.source().name
    }

    pub fn module(&self) -> Arc<Module> {
        self.module.clone()
    }

    pub fn source(&self) -> &ptx::Function {
        self.module.function(self.program.functions[0].source).1
    }

    /// Each argument's place in `Launch::arguments`.
    pub fn params(&self) -> &[Range<usize>] {
        &self.program.params
    }

    pub fn static_shared_bytes(&self) -> u64 {
        self.program.shared_bytes
    }

    pub fn local_bytes(&self) -> u64 {
        self.program.functions[0].declared_bytes
    }

    pub fn site(&self, id: SiteId) -> Site<'_> {
        let info = self.info(id);
        let ((unit, function), statement) = (self.module.function(info.function as usize), info.statement as usize);
        match function.body.as_ref().and_then(|body| body.get(statement)) {
            Some(ptx::Statement::Instruction(instruction)) => Site { unit, function, statement, instruction },
            _ => Site { unit, function, statement, instruction: &self.module.implied_return },
        }
    }

    /// In the order of its functions and their statements.
    pub fn sites(&self) -> impl Iterator<Item = (SiteId, Site<'_>)> {
        (0..self.program.sites.len() as u32).map(|id| (SiteId(id), self.site(SiteId(id))))
    }

    /// The site of a statement of a function that the kernel can reach.
    pub fn site_of(&self, function: &str, statement: usize) -> Option<SiteId> {
        let matches = |info: &SiteInfo| {
            info.statement as usize == statement && self.module.function(info.function as usize).1.name == function
        };
        self.program.sites.iter().position(matches).map(|index| SiteId(index as u32))
    }

    pub(crate) fn info(&self, id: SiteId) -> &SiteInfo {
        &self.program.sites[id.0 as usize]
    }

    /// The fewest bytes that an access outside shared memory touches, as a power of two, up to a word.
    pub fn finest_grain(&self, stores_only: bool) -> u32 {
        self.program.grain[usize::from(stores_only)]
    }

    /// Whether what a block does can depend on what other blocks did.
    pub fn communicates(&self) -> bool {
        self.program.communicates
    }

    /// Whether some access outside shared and local memory goes through a pointer that is no argument or variable.
    pub fn follows_pointers(&self) -> bool {
        self.program.follows_pointers
    }

    pub fn has_dynamic_shared(&self) -> bool {
        self.program.shared.iter().any(|variable| variable.bytes.is_none())
    }

    /// `variable` is that of a [`Region`](crate::Region).
    pub fn is_dynamic_shared(&self, variable: u32) -> bool {
        self.program.shared[variable as usize].bytes.is_none()
    }

    /// Where a shared or generic address is in dynamic shared memory, if it is there.
    pub fn offset_in_dynamic_shared(&self, address: u64) -> Option<u64> {
        let address = u32::try_from(address.checked_sub(crate::address::SHARED).unwrap_or(address)).ok()?;
        let variable = self.program.windows.variable(address)?;
        self.program.shared.get(variable).filter(|own| own.bytes.is_none())?;
        u64::from(address).checked_sub(self.program.windows.base(variable))
    }

    pub fn may_read_unset_registers(&self) -> bool {
        self.program.functions.iter().any(|function| function.unset_registers(&self.program).next().is_some())
    }

    /// For each access, the offsets of the arguments that its address may derive from.
    pub fn arguments_behind_sites(&self) -> FxHashMap<SiteId, Vec<u32>> {
        let offset = |root| if let Root::Argument(offset) = root { Some(offset) } else { None };
        let ops = self.program.functions.iter().flat_map(|function| &function.ops);
        ops.filter_map(|op| {
            Some((op.site, self.program.roots_in(op.code.memory()?.roots).filter_map(offset).collect()))
        })
        .collect()
    }

    pub fn waits_for_other_blocks(&self) -> bool {
        self.program.communicates && self.program.polls
    }

    fn calls(&self, intrinsics: &[Intrinsic]) -> bool {
        let mut ops = self.program.functions.iter().flat_map(|function| &function.ops);
        ops.any(|op| matches!(op.code, Code::Intrinsic(called) if intrinsics.contains(&called)))
    }

    pub fn uses_heap(&self) -> bool {
        self.calls(&[Intrinsic::Malloc, Intrinsic::Free])
    }

    pub fn prints(&self) -> bool {
        self.calls(&[Intrinsic::Printf])
    }

    /// Itself, and every function that it can reach.
    pub fn functions(&self) -> impl Iterator<Item = &ptx::Function> {
        self.program.functions.iter().map(|function| self.module.function(function.source).1)
    }

    /// Every instruction that it can reach.
    pub fn instructions(&self) -> impl Iterator<Item = &ptx::Instruction> {
        self.sites().map(|(_, site)| site.instruction)
    }

    /// Whether any of its accesses is an [`Agent`](crate::Agent)'s.
    pub fn has_agents(&self) -> bool {
        self.program.has_agents
    }

    /// Whether those of one instruction are.
    pub fn is_by_agent(&self, site: SiteId) -> bool {
        let instruction = self.site(site).instruction;
        match instruction.opcode() {
            "st" | "red" => instruction.has("async"),
            opcode => opcode == "wgmma" || instruction.has("bulk"),
        }
    }

    /// Whether the instruction is in one of NVIDIA's libraries, such as CUB.
    pub fn is_in_library(&self, site: SiteId) -> bool {
        self.info(site).library
    }

    pub fn triggers_early(&self) -> bool {
        self.program.triggers_early
    }

    /// Whether the bytes that a launch touches can depend on what memory holds.
    pub fn is_steered_by_data(&self) -> bool {
        self.program.steered_by_data
    }

    /// Whether the code suggests that of the accesses of one instruction.
    pub fn is_site_steered_by_data(&self, site: SiteId) -> bool {
        let mut ops = self.program.functions.iter().flat_map(|function| &function.ops).filter(|op| op.site == site);
        self.program.steered_by_data && ops.any(|op| op.code.memory().is_none_or(|memory| memory.sparse))
    }

    /// The objects, by id, that the launch is likely to write and never to read.
    pub(crate) fn objects_only_written(&self, arguments: &[u8], memory: &DeviceMemory) -> Vec<u64> {
        let accesses = self.expected_accesses(arguments, memory);
        let is_read = |id: &u64| accesses.iter().any(|(other, kind, _)| other == id && *kind != AccessKind::Write);
        accesses.iter().map(|(id, ..)| *id).filter(|id| !is_read(id)).collect()
    }

    pub(crate) fn may_write(&self, object: &crate::Object, arguments: &[u8], memory: &DeviceMemory) -> bool {
        let writes = |&(id, kind, _): &(u64, AccessKind, Order)| id == object.id() && kind != AccessKind::Read;
        self.follows_pointers() || self.expected_accesses(arguments, memory).iter().any(writes)
    }

    /// How the launch is likely to access which objects, by id. Pointers loaded from memory are not followed.
    pub fn expected_accesses(&self, arguments: &[u8], memory: &DeviceMemory) -> Vec<(u64, AccessKind, Order)> {
        let mut found = Vec::new();
        for &(roots, kind, order) in &self.program.accesses {
            let pointers = self.program.roots_in(roots).filter_map(|root| root.value(arguments));
            found
                .extend(pointers.filter_map(|pointer| memory.lookup(pointer)).map(|object| (object.id(), kind, order)));
        }
        found
    }
}

impl Function {
    /// The registers that the user's code may read before it sets them, each with the first site that reads it.
    pub fn unset_registers<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = (Reg, SiteId)> + 'a {
        let unset = self.live[0].iter().map(|reg| reg as Reg).filter(|reg| !self.params.contains(reg));
        let read = unset.filter_map(|reg| Some((reg, self.ops.iter().find(|op| op.inputs.contains(&reg))?.site)));
        read.filter(|(_, site)| !program.sites[site.0 as usize].foreign)
    }
}

impl Program {
    pub fn roots_in(&self, set: u64) -> impl Iterator<Item = Root> + '_ {
        self.roots.iter().enumerate().filter(move |(index, _)| set >> index & 1 == 1).map(|(_, &root)| root)
    }
}

impl Root {
    pub fn value(self, arguments: &[u8]) -> Option<u64> {
        match self {
            Root::Argument(offset) => Some(u64::from_le_bytes(*arguments.get(offset as usize..)?.first_chunk()?)),
            Root::Variable(address) => Some(address),
        }
    }
}

/// Whether a file is part of one of NVIDIA's libraries of parallel algorithms.
pub(crate) fn is_library_header(path: &str) -> bool {
    const LIBRARIES: [&str; 6] =
        ["/cub/", "/thrust/", "/cuda/std/", "/cuda/__", "/cooperative_groups", "/include/cccl/"];
    path.contains("/include/") && LIBRARIES.iter().any(|part| path.contains(part))
}

/// Whether a file named in PTX belongs to the CUDA toolkit or the system rather than to the user.
pub fn is_toolkit_header(path: &str) -> bool {
    const SYSTEM: [&str; 3] = ["/include/crt/", "/include/c++/", "/include/cuwhy_"];
    const INSTALLATIONS: [&str; 4] =
        ["/bin/../include/", "/bin/..//include/", "/targets/x86_64-linux/include/", "/targets/sbsa-linux/include/"];
    let name = path.rsplit('/').next().unwrap_or(path);
    let in_include = path.contains("/include/");
    is_library_header(path)
        || SYSTEM.iter().chain(&INSTALLATIONS).any(|part| path.contains(part))
        || in_include
            && (path.contains("/nvidia/cu")
                || ["sm_", "cuda_", "device_"].iter().any(|start| name.starts_with(start)) && name.ends_with(".hpp"))
}
