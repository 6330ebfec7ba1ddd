//! Kernels as the host knows them: their attributes, and the checks before a launch.

use crate::shape::{self, Demands, Shape};
use crate::{Handle, KernelWork, Limit, Result, Runtime, Status};
use emulator::{Kernel, Launch};
use model::{HostFaultKind, HostStack, RefusedLaunch};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// Packs a launch's argument bytes, given where each argument goes.
pub type Packer<'a> = &'a dyn Fn(&[Range<usize>]) -> Result<Vec<u8>>;

pub(crate) struct FunctionEntry {
    pub module: Handle,
    name: String,
    pub loaded: FxHashMap<usize, Function>,
    launched_from: FxHashSet<HostStack>,
}

/// A kernel on one device.
#[derive(Clone)]
pub struct Function {
    pub kernel: Arc<Kernel>,
    pub demands: Demands,
    /// ptxas has been asked for the figures in `demands`.
    pub(crate) is_measured: bool,
    carveout: i32,
    cluster_policy: i32,
}

pub struct FunctionAttributes {
    pub constant_bytes: u64,
    pub most_threads: u32,
    pub registers: u32,
    /// The architecture that the PTX is for, such as 90.
    pub ptx_target: u32,
    pub carveout: i32,
    pub cluster_policy: i32,
}

impl Function {
    pub fn attributes(&self) -> FunctionAttributes {
        let module = self.kernel.module();
        let constants = module
            .units()
            .iter()
            .flat_map(|unit| &unit.variables)
            .filter(|variable| variable.space == ptx::Space::Const);
        let target = module.units().iter().find_map(|unit| crate::resources::target(unit));
        let required = self.demands.block.map(|block| shape::volume(block) as u32);
        FunctionAttributes {
            constant_bytes: constants.map(ptx::Variable::bytes).sum(),
            most_threads: self.demands.most_threads.or(required).unwrap_or(self.demands.threads_within_registers()),
            registers: self.demands.registers,
            ptx_target: target.map_or(emulator::Gpu::emulated().architecture, |(_, number)| number),
            carveout: self.carveout,
            cluster_policy: self.cluster_policy,
        }
    }

    /// Sets a `cudaFuncAttribute`.
    pub fn set_attribute(&mut self, attribute: u32, value: i32) -> Result {
        let demands = &mut self.demands;
        let invalid = Status::INVALID_VALUE;
        match attribute {
            8 => {
                let most = emulator::Gpu::emulated().opt_in_shared_bytes().saturating_sub(demands.static_shared);
                let bytes = u64::try_from(value).ok().filter(|bytes| *bytes <= most).ok_or_else(|| {
                    invalid.because(format!(
                        "{value} bytes of dynamic shared memory are asked for, and the kernel can have {most}"
                    ))
                })?;
                demands.most_dynamic_shared = Some(bytes);
                self.kernel.allowed_shared_bytes.store(bytes, std::sync::atomic::Ordering::Relaxed);
            }
            9 => {
                invalid.unless((-1..=100).contains(&value), "the carveout is a percentage")?;
                self.carveout = value;
            }
            11..=13 => demands.cluster.get_or_insert([1; 3])[attribute as usize - 11] = value as u32,
            14 => demands.large_clusters = value != 0,
            15 => self.cluster_policy = value,
            _ => return Err(invalid.because(format!("{attribute} is no `cudaFuncAttribute` that can be set"))),
        }
        Ok(())
    }
}

impl Runtime {
    /// Names a kernel of `module` by `key`: the address of its host stub, or else a new handle. Gives the key.
    pub fn add_function(&mut self, module: Handle, key: Option<u64>, name: String) -> u64 {
        let key = key.unwrap_or_else(crate::handles::fresh);
        let entry = FunctionEntry { module, name, loaded: FxHashMap::default(), launched_from: FxHashSet::default() };
        self.modules.functions.insert(key, entry);
        key
    }

    pub(crate) fn function_entry(&mut self, key: u64) -> Result<&mut FunctionEntry> {
        self.modules.functions.get_mut(&key).ok_or_else(|| match key {
            0 => Status::INVALID_FUNCTION.because("the kernel is null"),
            _ => Status::INVALID_HANDLE.because("the function is not `__global__`"),
        })
    }

    pub fn function(&mut self, key: u64) -> Result<&mut Function> {
        self.usable()?;
        let device = self.thread.device;
        let entry = self.function_entry(key)?;
        if !entry.loaded.contains_key(&device) {
            let (module, name) = (entry.module, entry.name.clone());
            let kernel = self.load_module(module)?.kernel(&name).ok_or_else(|| {
                Status::INVALID_FUNCTION
                    .because(format!("the device code has no kernel `{}`", checks::kernel_name(&name)))
            })?;
            let demands = Demands::of(kernel.source(), kernel.static_shared_bytes());
            self.function_entry(key)?
                .loaded
                .insert(device, Function { kernel, demands, is_measured: false, carveout: -1, cluster_policy: 0 });
        }
        self.function_entry(key)?.loaded.get_mut(&device).ok_or_else(|| Status::INVALID_FUNCTION.quietly())
    }

    /// Checks a launch.
    pub fn prepare_launch(&mut self, function: u64, shape: Shape, arguments: Packer) -> Result<KernelWork> {
        if let (Err(failure), Ok(entry)) = (self.usable(), self.function_entry(function)) {
            let name = entry.name.clone();
            self.findings.mask(checks::skipped_launch(&name));
            return Err(failure);
        }
        if self.function(function)?.needs_figures(&shape) {
            self.measured_function(function)?;
        }
        let Function { kernel, demands, .. } = self.function(function)?.clone();
        let arguments = arguments(kernel.params())?;
        let Shape { grid, block, dynamic_shared, starts_early, .. } = shape;
        if let Err((limit, status)) = demands.check(&shape) {
            arguments.as_chunks().0.iter().for_each(|word| self.excuse(u64::from_le_bytes(*word)));
            let status = self.launch_error(&limit, status);
            let (kernel, error) = (kernel.name().to_owned(), status.name());
            let refused = RefusedLaunch { kernel, grid, block, dynamic_shared, limit, error };
            return Err(status.blaming(HostFaultKind::RefusedLaunch(refused)));
        }

        let call = self.call();
        if self.function_entry(function)?.launched_from.insert(call.stack.clone()) {
            self.findings.explainer.shadowed_symbols(&self.findings.reporter, &kernel, &call);
            self.note_first_launch(&kernel);
        }
        let stack_limit = self.limit(Limit::STACK)?;
        let views = self.views(&arguments);
        let launch =
            Shape { cluster: shape.cluster.or(demands.cluster), ..shape }.launch(kernel, arguments, stack_limit, &call);
        let launch = Launch { registers: demands.registers, views, ..launch };
        Ok(KernelWork { launch, function, starts_early, device: self.thread.device })
    }

    fn note_first_launch(&mut self, kernel: &Kernel) {
        let used = [(Limit::HEAP, kernel.uses_heap()), (Limit::PRINTF, kernel.prints())];
        self.current().fixed_limits.extend(used.into_iter().filter(|(_, is_used)| *is_used).map(|(limit, _)| limit));
    }

    /// Runtimes before CUDA 13 have an error of their own for a grid or block that is too large.
    fn launch_error(&self, limit: &model::Limit, status: Status) -> Status {
        use model::Limit::{BlockAxis, BlockThreads, Empty, GridAxis};
        let of_size = matches!(limit, Empty | BlockThreads { .. } | BlockAxis { .. } | GridAxis { .. });
        if of_size && self.host.runtime_version() < 13_000 { Status::INVALID_CONFIGURATION } else { status }
    }

    pub fn launch(&mut self, work: KernelWork, stream: Handle) -> Result {
        let same_device = self.stream(stream)?.device == work.device;
        Status::INVALID_HANDLE.unless(same_device, "the stream belongs to another device than the current one")?;
        self.submit_launch(stream, crate::Work::Kernel(work))
    }
}
