//! The device runtime. What device code launches or copies is queued, and runs when its parent has ended.

use super::Machine;
use crate::code::{Intrinsic, Op};
use crate::{DeviceMemory, FaultKind, Launch, Module, ObjectKind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

const INVALID_CONFIGURATION: u64 = 9;
const INVALID_DEVICE_FUNCTION: u64 = 98;
const TAIL_LAUNCH_STREAM: u64 = 3;

/// Queued copies and fills run as this kernel, and so get every check. A null source fills.
const TRANSFER: &str = "
.version 7.0
.target sm_50
.address_size 64
.entry cudaMemcpyAsync(.param .u64 to, .param .u64 from, .param .u64 count, .param .u64 fill) {
    .reg .b64 %d<5>;
    .reg .b32 %r<3>;
    .reg .pred %p;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %d0, %r0, 1024;
    cvt.u64.u32 %d1, %r1;
    add.u64 %d0, %d0, %d1;
    ld.param.u64 %d1, [count];
    setp.ge.u64 %p, %d0, %d1;
    @%p ret;
    ld.param.u32 %r2, [fill];
    ld.param.u64 %d2, [from];
    setp.ne.u64 %p, %d2, 0;
    add.u64 %d3, %d2, %d0;
    @%p ld.global.u8 %r2, [%d3];
    ld.param.u64 %d4, [to];
    add.u64 %d4, %d4, %d0;
    st.global.u8 [%d4], %r2;
}";

static TRANSFER_MODULE: LazyLock<Option<Arc<Module>>> = LazyLock::new(|| {
    Module::load(vec![Arc::new(ptx::parse(TRANSFER).ok()?)], &|_| None, &mut DeviceMemory::new()).ok()
});

fn shape(xy: u64, z: u64) -> [u32; 3] {
    [xy as u32, (xy >> 32) as u32, z as u32]
}

fn broken_limit(launch: &Launch) -> Option<String> {
    let within =
        |shape: [u32; 3], limits: [u32; 3]| shape.iter().zip(limits).all(|(side, limit)| (1..=limit).contains(side));
    let kernel = &launch.kernel;
    let shared = kernel.static_shared_bytes() + u64::from(launch.dynamic_shared);
    let most_shared = (48 << 10).max(kernel.static_shared_bytes() + kernel.allowed_shared_bytes.load(Relaxed));
    let bounds = kernel.source().directives.iter().filter(|(name, _)| name == "maxntid" || name == "reqntid");
    let most_threads = bounds.map(|(_, sides)| sides.iter().product::<u64>()).min().unwrap_or(u64::MAX);
    let threads: u64 =
        launch.block.iter().map(|&side| u128::from(side)).product::<u128>().try_into().unwrap_or(u64::MAX);
    if !within(launch.block, [1024, 1024, 64]) || threads > 1024 {
        Some(format!("a block of {:?} threads; it may have 1 to 1024, and 64 along z", launch.block))
    } else if !within(launch.grid, [i32::MAX as u32, 65_535, 65_535]) {
        Some(format!(
            "a grid of {:?} blocks; it needs at least 1 along each axis, and at most 65,535 along y and z",
            launch.grid
        ))
    } else if threads > most_threads {
        Some(format!("a block of {threads} threads is over its `__launch_bounds__` of {most_threads}"))
    } else {
        (shared > most_shared).then(|| format!("{shared} bytes of shared memory; a block may have {most_shared}"))
    }
}

impl Machine<'_> {
    pub(super) fn fail(&mut self, lane: usize, error: u64) -> u64 {
        self.block.last_error.resize(self.geometry.threads, 0);
        self.block.last_error[lane] = error as u32;
        error
    }

    pub(super) fn device_runtime(&mut self, op: &Op, lane: usize, intrinsic: Intrinsic, arguments: [u64; 8]) -> u64 {
        let (parent, memory) = (self.context.launch, self.context.memory);
        let child = |kernel, grid, block, dynamic_shared, arguments| Launch {
            kernel,
            grid,
            block,
            cluster: [1; 3],
            dynamic_shared,
            arguments,
            cooperative: false,
            stack_limit: parent.stack_limit,
            views: Default::default(),
            stores_replicas: false,
            chosen: None,
            registers: 0,
        };
        match (intrinsic, arguments) {
            (Intrinsic::ParameterBuffer, [function, grid, grid_z, block, block_z, shared, ..]) => {
                let Some(kernel) = parent.kernel.module.kernel_behind(function) else {
                    self.report_bad_call(op, lane, function);
                    self.fail(lane, INVALID_DEVICE_FUNCTION);
                    return 0;
                };
                let bytes = kernel.params().last().map_or(0, |last| last.end);
                let launch = child(kernel, shape(grid, grid_z), shape(block, block_z), shared as u32, vec![0; bytes]);
                if let Some(reason) = broken_limit(&launch) {
                    let kernel = launch.kernel.name().to_string();
                    self.report(op, self.line_key("launch", op), lane, |_| FaultKind::InvalidLaunch { kernel, reason });
                    self.fail(lane, INVALID_CONFIGURATION);
                    return 0;
                }
                let buffer = memory
                    .allocate_variable("launch arguments", bytes as u64, ObjectKind::Variable)
                    .map_or(0, |buffer| buffer.base());
                self.prepared.insert(buffer, launch);
                buffer
            }
            (Intrinsic::LaunchChild, [buffer, stream, ..]) => {
                let (Some(mut launch), Some(buffer)) = (self.prepared.remove(&buffer), memory.lookup(buffer)) else {
                    return self.fail(lane, INVALID_CONFIGURATION);
                };
                buffer.read(0, &mut launch.arguments);
                self.enqueue(launch, stream)
            }
            (Intrinsic::Memcpy | Intrinsic::Memset, [to, source, count, ..]) if count > 0 => {
                let (from, fill, stream) =
                    if intrinsic == Intrinsic::Memcpy { (source, 0, arguments[4]) } else { (0, source, arguments[3]) };
                let Some(kernel) = TRANSFER_MODULE.as_ref().and_then(|module| module.kernel("cudaMemcpyAsync")) else {
                    return self.fail(lane, INVALID_DEVICE_FUNCTION);
                };
                let arguments = [to, from, count, fill].map(u64::to_le_bytes).concat();
                self.enqueue(
                    child(kernel, [count.div_ceil(1024).min(i32::MAX as u64) as u32, 1, 1], [1024, 1, 1], 0, arguments),
                    stream,
                )
            }
            (Intrinsic::NewHandle, [to, ..]) => {
                const AN_ORDINARY_STREAM: u64 = 0x100;
                self.write_word(op, lane, to, AN_ORDINARY_STREAM);
                0
            }
            (Intrinsic::LastError { clears }, _) => {
                let error = self.block.last_error.get(lane).copied().unwrap_or(0);
                if clears {
                    self.fail(lane, 0);
                }
                error.into()
            }
            (Intrinsic::ErrorText(which), [error, ..]) => {
                let text = (memory.error_wording)(error as u32)[which].to_bytes_with_nul();
                let object = memory.allocate_variable("error text", text.len() as u64, ObjectKind::Constant);
                object.inspect(|object| object.write(0, text)).map_or(0, |object| object.base())
            }
            (Intrinsic::SetConditional, [handle, value, ..]) => {
                self.harvest.conditions.push((handle, value as u32));
                0
            }
            _ => 0,
        }
    }

    fn enqueue(&mut self, launch: Launch, stream: u64) -> u64 {
        if stream == TAIL_LAUNCH_STREAM { &mut self.harvest.tail_children } else { &mut self.harvest.children }
            .push(launch);
        0
    }
}
