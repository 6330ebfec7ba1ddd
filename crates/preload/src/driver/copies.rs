//! Copies and memsets.

use crate::argument::Ptr;
use crate::cudart::copies::{both, in_array};
use crate::cudart::memory::PitchedPtr;
use crate::cudart::nodes::{add, nodes};
use model::Side::{self, Destination, Source};
use runtime::{Direction, Fill, Handle, PitchedAddress, Result, Runtime, Status, Transfer, Work};

const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

#[derive(Clone, Copy)]
#[repr(C)]
struct Memory {
    kind: u32,
    host: u64,
    device: u64,
    array: Handle,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Plane {
    corner: [u64; 2],
    memory: Memory,
    pitch: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Volume {
    corner: [u64; 3],
    level: u64,
    memory: Memory,
    context: Handle,
    pitch: u64,
    height: u64,
}

/// A `CUDA_MEMCPY2D`, or with [`Volume`]s and three axes a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Described<T, const AXES: usize> {
    from: T,
    to: T,
    extent: [u64; AXES],
}

impl Described<Plane, 2> {
    fn transfer(self, runtime: &Runtime) -> Result<Transfer> {
        let volume = |Plane { corner: [x, y], memory, pitch }| Volume {
            corner: [x, y, 0],
            level: 0,
            memory,
            context: 0,
            pitch,
            height: 0,
        };
        let [width, height] = self.extent;
        Described { from: volume(self.from), to: volume(self.to), extent: [width, height, 1] }.transfer(runtime)
    }
}

impl Described<Volume, 3> {
    fn transfer(self, runtime: &Runtime) -> Result<Transfer> {
        let (extent, kinds) = (self.extent, [self.to, self.from].map(|side| side.memory.kind));
        let direction = match kinds.contains(&UNIFIED) {
            true => Direction::INFERRED,
            false => Direction(u32::from(kinds[0] != HOST) | u32::from(kinds[1] != HOST) << 1),
        };
        let place = |Volume { corner, memory, pitch, height, .. }, side| {
            let address = match memory.kind {
                HOST => memory.host,
                DEVICE | UNIFIED => memory.device,
                ARRAY => return runtime.array_place(memory.array, corner, extent, side, direction),
                other => return Err(Status::INVALID_VALUE.because(format!("{other} is no `CUmemorytype`"))),
            };
            Ok(PitchedPtr { address, pitch, width: pitch, height }.place(corner))
        };
        Ok(Transfer { to: place(self.to, Destination)?, from: place(self.from, Source)?, extent, direction })
    }

    fn describing(Transfer { to, from, extent, .. }: Transfer) -> Self {
        let volume = |place: PitchedAddress| {
            let PitchedPtr { address, pitch, height, .. } = PitchedPtr::describing(place, extent);
            let memory = Memory { kind: UNIFIED, host: 0, device: address, array: 0 };
            Volume { corner: [0; 3], level: 0, memory, context: 0, pitch, height }
        };
        Described { from: volume(from), to: volume(to), extent }
    }
}

fn in_row(runtime: &Runtime, array: Handle, offset: u64, bytes: u64, side: Side) -> Result<u64> {
    in_array(runtime, array, [offset, 0], bytes, side, Direction::INFERRED)
}

both! { copy:
    cuMemcpy | cuMemcpy_ptds / cuMemcpyAsync | cuMemcpyAsync_ptsz(runtime, to: u64, from: u64, bytes: u64) {
        Transfer::linear(to, from, bytes, Direction::INFERRED)
    }
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds / cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz
    (runtime, to: u64, from: u64, bytes: u64) { Transfer::linear(to, from, bytes, Direction::HOST_TO_DEVICE) }

    cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds / cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz
    (runtime, to: u64, from: u64, bytes: u64) { Transfer::linear(to, from, bytes, Direction::DEVICE_TO_HOST) }

    cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds / cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz
    (runtime, to: u64, from: u64, bytes: u64) { Transfer::linear(to, from, bytes, Direction::DEVICE_TO_DEVICE) }

    cuMemcpyPeer | cuMemcpyPeer_ptds / cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz
    (runtime, to: u64, to_context: Handle, from: u64, from_context: Handle, bytes: u64) {
        [to_context, from_context].into_iter().try_for_each(|context| runtime.context(context).map(drop))?;
        Transfer::linear(to, from, bytes, Direction::DEVICE_TO_DEVICE)
    }

    cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds | cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds
    / cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz(runtime, array: Handle, offset: u64, from: u64, bytes: u64) {
        Transfer::linear(in_row(runtime, array, offset, bytes, Destination)?, from, bytes, Direction::INFERRED)
    }
    cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds | cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds
    / cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz(runtime, to: u64, array: Handle, offset: u64, bytes: u64) {
        Transfer::linear(to, in_row(runtime, array, offset, bytes, Source)?, bytes, Direction::INFERRED)
    }
    cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds /
    (runtime, to: Handle, to_offset: u64, from: Handle, offset: u64, bytes: u64) {
        let to = in_row(runtime, to, to_offset, bytes, Destination)?;
        Transfer::linear(to, in_row(runtime, from, offset, bytes, Source)?, bytes, Direction::INFERRED)
    }

    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds
    / cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(runtime, copy: Ptr<Described<Plane, 2>>) {
        copy.get()?.transfer(runtime)?
    }
    cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds
    / cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz
    (runtime, copy: Ptr<Described<Volume, 3>>) { copy.get()?.transfer(runtime)? }
}

nodes! {
    cuGraphAddMemcpyNode cuGraphMemcpyNodeSetParams cuGraphExecMemcpyNodeSetParams
    (runtime, copy: Ptr<Described<Volume, 3>>) { Work::Copy(copy.get()?.transfer(runtime)?) }
}

api! {
    cuGraphMemcpyNodeGetParams(runtime, node: Handle, to: Ptr<Described<Volume, 3>>) {
        match runtime.node(node)?.work {
            Work::Copy(transfer) => to.set(Described::describing(transfer)),
            _ => Err(Status::INVALID_VALUE.because("the node is of another type")),
        }
    }
}

/// `width` is in elements.
fn elements<T: Into<u32>>(to: PitchedAddress, value: T, width: u64, height: u64) -> Result<Fill> {
    let size = size_of::<T>() as u64;
    Status::INVALID_VALUE
        .unless(to.address.is_multiple_of(size), "the pointer is not aligned to the element's size")?;
    Ok(Fill { to, extent: [width.saturating_mul(size), height, 1], value: value.into(), element_bytes: size as u32 })
}

both! { fill:
    cuMemsetD8_v2 | cuMemsetD8_v2_ptds / cuMemsetD8Async | cuMemsetD8Async_ptsz
    (runtime, to: u64, value: u8, count: u64) { elements(PitchedAddress::linear(to), value, count, 1)? }

    cuMemsetD16_v2 | cuMemsetD16_v2_ptds / cuMemsetD16Async | cuMemsetD16Async_ptsz
    (runtime, to: u64, value: u16, count: u64) { elements(PitchedAddress::linear(to), value, count, 1)? }

    cuMemsetD32_v2 | cuMemsetD32_v2_ptds / cuMemsetD32Async | cuMemsetD32Async_ptsz
    (runtime, to: u64, value: u32, count: u64) { elements(PitchedAddress::linear(to), value, count, 1)? }

    cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds / cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz
    (runtime, to: u64, pitch: u64, value: u8, width: u64, height: u64) {
        elements(PitchedAddress::pitched(to, pitch), value, width, height)?
    }
    cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds / cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz
    (runtime, to: u64, pitch: u64, value: u16, width: u64, height: u64) {
        elements(PitchedAddress::pitched(to, pitch), value, width, height)?
    }
    cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds / cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz
    (runtime, to: u64, pitch: u64, value: u32, width: u64, height: u64) {
        elements(PitchedAddress::pitched(to, pitch), value, width, height)?
    }
}
