//! Copies and memsets. Each comes as a call that waits and as one that takes a stream.

use super::is_13;
use super::memory::{PitchedPtr, Triple};
use crate::argument::Ptr;
use model::Side::{self, Destination, Source};
use runtime::{Direction, Fill, Handle, PitchedAddress, Result, Runtime, Status, Transfer};

/// One side of a three-dimensional copy.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Operand {
    array: Handle,
    corner: Triple,
    memory: PitchedPtr,
}

/// A `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    from: Operand,
    to: Operand,
    extent: Triple,
    direction: Direction,
}

/// A `cudaMemcpy3DPeerParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Copy3DPeer {
    from: Operand,
    from_device: i32,
    to: Operand,
    to_device: i32,
    extent: Triple,
}

impl PitchedPtr {
    pub fn describing(PitchedAddress { address, pitch, slice_pitch }: PitchedAddress, extent: [u64; 3]) -> Self {
        let pitch = if extent[1..] == [1, 1] { extent[0] } else { pitch };
        let height = slice_pitch.checked_div(pitch).unwrap_or(0).max(extent[1]);
        PitchedPtr { address, pitch, width: extent[0], height }
    }

    pub fn place(self, [x, y, z]: [u64; 3]) -> PitchedAddress {
        let slice_pitch = self.pitch.wrapping_mul(self.height);
        let offset = z.wrapping_mul(slice_pitch).wrapping_add(y.wrapping_mul(self.pitch)).wrapping_add(x);
        PitchedAddress { address: self.address.wrapping_add(offset), pitch: self.pitch, slice_pitch }
    }

    /// Checks that a box from `corner` stays within the rows and slices that the pointer describes.
    fn check_box(self, corner: [u64; 3], extent: [u64; 3], too_large: Status) -> Result {
        let [width, height, depth] = extent;
        if extent.contains(&0) {
            return Ok(());
        }
        let status = |has_more: bool| if has_more { too_large } else { Status::INVALID_VALUE };
        let (has_rows, has_slices) = (self.pitch > 0 || height > 1 || depth > 1, self.height > 0 || depth > 1);
        status(height > 1 || depth > 1).unless(!has_rows || width <= self.pitch, "the width exceeds the pitch")?;
        status(depth > 1).unless(!has_slices || height <= self.height, "the height exceeds the pointer's `ysize`")?;
        Status::INVALID_VALUE
            .unless(!has_rows || corner[0] <= self.pitch - width, "the position and the width exceed the pitch")
    }
}

/// The side of a two-dimensional copy that is no array.
fn beside_array(address: u64, pitch: u64, [width, height, _]: [u64; 3]) -> Result<PitchedAddress> {
    Status::INVALID_PITCH.unless(width <= pitch || height <= 1, "the width exceeds the pitch")?;
    Ok(PitchedAddress::pitched(address, pitch))
}

impl Copy3D {
    pub fn transfer(self, runtime: &Runtime) -> Result<Transfer> {
        // Where an array takes part, widths are in its elements.
        let array = [self.from.array, self.to.array].into_iter().find(|array| *array != 0);
        let element = array.map_or(Ok(1), |array| runtime.array(array).map(|array| array.element_bytes))?;
        let in_bytes = |Triple([x, y, z])| [x.saturating_mul(element), y, z];
        let (extent, direction) = (in_bytes(self.extent), self.direction);
        let place = |operand: Operand, side| {
            let either = (operand.array == 0) != (operand.memory.address == 0);
            Status::INVALID_VALUE.unless(either, "each side must be either an array or a pointer")?;
            match operand.array {
                0 => operand
                    .memory
                    .check_box(operand.corner.0, extent, Status::INVALID_PITCH)
                    .map(|()| operand.memory.place(operand.corner.0)),
                array => runtime.array_place(array, in_bytes(operand.corner), extent, side, direction),
            }
        };
        Ok(Transfer { to: place(self.to, Destination)?, from: place(self.from, Source)?, extent, direction })
    }

    pub fn describing(Transfer { to, from, extent, direction }: Transfer) -> Self {
        let operand = |place| Operand { memory: PitchedPtr::describing(place, extent), ..Operand::default() };
        Copy3D { from: operand(from), to: operand(to), extent: Triple(extent), direction }
    }
}

fn between_peers(runtime: &Runtime, devices: [i32; 2]) -> Result<Direction> {
    devices.into_iter().try_for_each(|device| runtime.device(device).map(drop)).map(|()| Direction::DEVICE_TO_DEVICE)
}

/// A run of bytes in an array, from a column and a row. It may go on into the following rows.
pub fn in_array(
    runtime: &Runtime,
    array: Handle,
    [x, y]: [u64; 2],
    bytes: u64,
    side: Side,
    direction: Direction,
) -> Result<u64> {
    let pitch = runtime.array(array)?.size()[0];
    let rows = x.saturating_add(bytes).div_ceil(pitch);
    Ok(runtime.array_place(array, [0, y, 0], [pitch, rows, 1], side, direction)?.address + x)
}

fn bytes_of(to: PitchedAddress, extent: [u64; 3], value: u32) -> Fill {
    Fill { to, extent, value, element_bytes: 1 }
}

/// Exports both forms of each call. The body gives the [`Transfer`] or [`Fill`] that `$run` is to carry out.
macro_rules! both {
    ($run:ident: $(
        $($waits:ident)|+ / $($streamed:ident)|* ($runtime:ident $(, $parameter:ident: $type:ty)*) $body:block
    )*) => {
        $(both!(@pair $run [$($waits)|+] [$($streamed)|*] $runtime [$(, $parameter: $type)*] $body);)*
    };
    (@pair $run:ident [$($waits:tt)*] [$($($streamed:tt)+)?] $runtime:ident $parameters:tt $body:block) => {
        both!(@form $run [$($waits)*] $runtime $parameters [] None, $body);
        $(both!(@form $run [$($streamed)+] $runtime $parameters [, stream: Handle] Some(stream), $body);)?
    };
    (@form $run:ident [$($names:tt)*] $runtime:ident [$($parameters:tt)*] [$($more:tt)*] $stream:expr, $body:block) => {
        api! { $($names)* ($runtime $($parameters)* $($more)*) { let work = $body; $runtime.$run(work, $stream) } }
    };
}
pub(crate) use both;

both! { copy:
    cudaMemcpy | cudaMemcpy_ptds / cudaMemcpyAsync | cudaMemcpyAsync_ptsz
    (runtime, to: u64, from: u64, bytes: u64, direction: Direction) { Transfer::linear(to, from, bytes, direction) }

    cudaMemcpyPeer / cudaMemcpyPeerAsync(runtime, to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64) {
        Transfer::linear(to, from, bytes, between_peers(runtime, [to_device, from_device])?)
    }

    cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds / cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz
    (runtime, symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction) {
        runtime.symbol_transfer(Destination, (symbol, offset), from, bytes, direction)?
    }

    cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds / cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz
    (runtime, to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction) {
        runtime.symbol_transfer(Source, (symbol, offset), to, bytes, direction)?
    }

    cudaMemcpy2D | cudaMemcpy2D_ptds / cudaMemcpy2DAsync | cudaMemcpy2DAsync_ptsz
    (runtime, to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, direction: Direction) {
        let (to, from) = (PitchedAddress::pitched(to, to_pitch), PitchedAddress::pitched(from, from_pitch));
        Transfer { to, from, extent: [width, height, 1], direction }
    }

    cudaMemcpy3D | cudaMemcpy3D_ptds / cudaMemcpy3DAsync | cudaMemcpy3DAsync_ptsz(runtime, copy: Ptr<Copy3D>) {
        copy.get()?.transfer(runtime)?
    }

    cudaMemcpy3DPeer | cudaMemcpy3DPeer_ptds / cudaMemcpy3DPeerAsync | cudaMemcpy3DPeerAsync_ptsz(
        runtime, copy: Ptr<Copy3DPeer>
    ) {
        let Copy3DPeer { from, from_device, to, to_device, extent } = copy.get()?;
        Copy3D { from, to, extent, direction: between_peers(runtime, [to_device, from_device])? }.transfer(runtime)?
    }

    cudaMemcpy2DToArray | cudaMemcpy2DToArray_ptds / cudaMemcpy2DToArrayAsync | cudaMemcpy2DToArrayAsync_ptsz
    (runtime, array: Handle, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, direction: Direction) {
        let extent = [width, height, 1];
        let from = beside_array(from, pitch, extent)?;
        Transfer { to: runtime.array_place(array, [x, y, 0], extent, Destination, direction)?, from, extent, direction }
    }

    cudaMemcpy2DFromArray | cudaMemcpy2DFromArray_ptds / cudaMemcpy2DFromArrayAsync | cudaMemcpy2DFromArrayAsync_ptsz
    (runtime, to: u64, pitch: u64, array: Handle, x: u64, y: u64, width: u64, height: u64, direction: Direction) {
        let extent = [width, height, 1];
        let to = beside_array(to, pitch, extent)?;
        Transfer { to, from: runtime.array_place(array, [x, y, 0], extent, Source, direction)?, extent, direction }
    }

    cudaMemcpy2DArrayToArray | cudaMemcpy2DArrayToArray_ptds /
    (
        runtime, to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, width: u64, height: u64,
        direction: Direction
    ) {
        let extent = [width, height, 1];
        let to = runtime.array_place(to, [to_x, to_y, 0], extent, Destination, direction)?;
        Transfer { to, from: runtime.array_place(from, [x, y, 0], extent, Source, direction)?, extent, direction }
    }

    cudaMemcpyToArray | cudaMemcpyToArray_ptds / cudaMemcpyToArrayAsync | cudaMemcpyToArrayAsync_ptsz
    (runtime, array: Handle, x: u64, y: u64, from: u64, bytes: u64, direction: Direction) {
        Transfer::linear(in_array(runtime, array, [x, y], bytes, Destination, direction)?, from, bytes, direction)
    }

    cudaMemcpyFromArray | cudaMemcpyFromArray_ptds / cudaMemcpyFromArrayAsync | cudaMemcpyFromArrayAsync_ptsz
    (runtime, to: u64, array: Handle, x: u64, y: u64, bytes: u64, direction: Direction) {
        Transfer::linear(to, in_array(runtime, array, [x, y], bytes, Source, direction)?, bytes, direction)
    }

    cudaMemcpyArrayToArray | cudaMemcpyArrayToArray_ptds /
    (runtime, to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, bytes: u64, direction: Direction) {
        let to = in_array(runtime, to, [to_x, to_y], bytes, Destination, direction)?;
        Transfer::linear(to, in_array(runtime, from, [x, y], bytes, Source, direction)?, bytes, direction)
    }
}

both! { fill:
    cudaMemset | cudaMemset_ptds / cudaMemsetAsync | cudaMemsetAsync_ptsz(runtime, to: u64, value: u32, bytes: u64) {
        bytes_of(PitchedAddress::linear(to), [bytes, 1, 1], value)
    }
    cudaMemset2D | cudaMemset2D_ptds / cudaMemset2DAsync | cudaMemset2DAsync_ptsz
    (runtime, to: u64, pitch: u64, value: u32, width: u64, height: u64) {
        bytes_of(PitchedAddress::pitched(to, pitch), [width, height, 1], value)
    }
    cudaMemset3D | cudaMemset3D_ptds / cudaMemset3DAsync | cudaMemset3DAsync_ptsz(
        runtime, to: PitchedPtr, value: u32, extent: Triple
    ) {
        if extent.0[2] > 1 {
            to.check_box([0; 3], extent.0, Status::INVALID_VALUE)?;
        }
        bytes_of(to.place([0; 3]), extent.0, value)
    }
}

/// A `cudaMemcpyAttributes`, which starts with `srcAccessOrder`.
type CopyAttributes = [u32; 6];

api! {
    cudaMemcpyBatchAsync | cudaMemcpyBatchAsync_ptsz(
        runtime, to: Ptr<u64>, from: Ptr<u64>, bytes: Ptr<u64>, count: usize,
        attributes: Ptr<CopyAttributes>, firsts: Ptr<usize>, attribute_count: usize, stream: Handle, old_stream: Handle,
    ) {
        let stream = if is_13() { stream } else { old_stream };
        Status::INVALID_VALUE.unless((1..=count).contains(&attribute_count), "there must be from one attribute to one for each copy")?;
        let are_ordered = attributes.read(attribute_count)?.iter().all(|attribute| (1..=3).contains(&attribute[0]));
        Status::INVALID_VALUE.unless(are_ordered, "an attribute's `srcAccessOrder` is not set")?;
        let firsts = firsts.read(attribute_count)?;
        let cover_all = firsts[0] == 0 && firsts.is_sorted() && firsts[attribute_count - 1] < count;
        Status::INVALID_VALUE.unless(cover_all, "the attributes' indexes must rise from 0")?;
        Status::INVALID_VALUE.unless(!runtime.stream(stream)?.is_legacy(), "a batch cannot go to the legacy default stream")?;
        (0..count).try_for_each(|index| {
            let [to, from, bytes] = [to, from, bytes].map(|list| list.at(index).get());
            let transfer = Transfer::linear(to?, from?, bytes?, Direction::INFERRED);
            runtime.copy(transfer, Some(stream))
        })
    }
}
