//! cuFFT's plans.

use super::{BAD_HANDLE, Library, Objects, require};
use crate::argument::Ptr;
use libraries::DataType::{self, C32, C64, F32, F64};
use libraries::fft::{Layout, Plan};
use runtime::{Failure, Handle, Result, Runtime, Status};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const BAD_SIZE: Status = Status::INVALID_CONFIGURATION;
const BAD_TYPE: Status = Status::INVALID_CHANNELS;

pub static CUFFT: Library = Library {
    name: "cuFFT",
    prefix: "cufft",
    creator: "cufftCreate",
    statuses: &[
        (BAD_HANDLE, 1, "CUFFT_INVALID_PLAN"),
        (BAD_TYPE, 3, "CUFFT_INVALID_TYPE"),
        (Status::INVALID_VALUE, 4, "CUFFT_INVALID_VALUE"),
        (BAD_SIZE, 8, "CUFFT_INVALID_SIZE"),
        (Status::NOT_SUPPORTED, 16, "CUFFT_NOT_SUPPORTED"),
        (Status::UNKNOWN, 6, "CUFFT_EXEC_FAILED"),
    ],
};

/// The stream, and the plan once it has been made.
static PLANS: Objects<(Handle, Option<Plan>)> = Objects::new("plan");

fn create(plan: Option<Plan>) -> Result<i32> {
    static NEXT: AtomicI32 = AtomicI32::new(1);
    Ok(PLANS.put(NEXT.fetch_add(1, Relaxed) as Handle, (0, plan)) as i32)
}

/// The emulator needs no work area.
fn make(handle: i32, plan: Plan, work_bytes: Ptr<usize>) -> Result {
    PLANS.with(handle as Handle, |own| Ok(own.1.replace(plan))).and(work_bytes.offer(0))
}

fn types(kind: u32) -> Result<[DataType; 2]> {
    Ok(match kind {
        0x2a => [F32, C32],
        0x2c => [C32, F32],
        0x29 => [C32, C32],
        0x6a => [F64, C64],
        0x6c => [C64, F64],
        0x69 => [C64, C64],
        _ => return Err(BAD_TYPE.because(format!("{kind} is no `cufftType`"))),
    })
}

fn positive<T: Copy + Into<i64>>(values: &[T]) -> Result<Vec<u64>> {
    let values = values.iter().map(|&value| u64::try_from(value.into()).ok().filter(|&value| value > 0));
    values.collect::<Option<_>>().ok_or_else(|| BAD_SIZE.because("a size, stride or batch is not positive"))
}

fn packed(sizes: &[i32], kind: u32, batch: i32) -> Result<Plan> {
    Ok(Plan { sizes: positive(sizes)?, batch: positive(&[batch])?[0], types: types(kind)?, layouts: None })
}

/// Each side is its embedding, stride and distance.
fn many<T: Copy + Into<i64>>(
    rank: i32,
    sizes: Ptr<T>,
    sides: [(Ptr<T>, T, T); 2],
    types: [DataType; 2],
    batch: T,
) -> Result<Plan> {
    BAD_SIZE.unless((1..=3).contains(&rank), "`rank` must be 1, 2 or 3")?;
    let layout = |(embedding, stride, distance): (Ptr<T>, T, T)| -> Result<Layout> {
        let embedding = embedding.read(rank as usize)?.into_iter().map(|size| size.into() as u64).collect();
        Ok(Layout { embedding, stride: positive(&[stride])?[0], distance: distance.into() as u64 })
    };
    let layouts =
        if sides.iter().any(|side| side.0.is_null()) { None } else { Some([layout(sides[0])?, layout(sides[1])?]) };
    Ok(Plan { sizes: positive(&sizes.read(rank as usize)?)?, batch: positive(&[batch])?[0], types, layouts })
}

/// `expected` are the types that the call is for.
fn execute(
    runtime: &mut Runtime,
    handle: i32,
    expected: Option<[DataType; 2]>,
    ends: [u64; 2],
    direction: i32,
) -> Result {
    let (stream, plan) = PLANS.get(handle as Handle)?;
    let plan = plan.ok_or_else(|| BAD_HANDLE.because("the plan has been created, but not made"))?;
    let [from, to] = plan.types.map(DataType::name);
    Status::UNKNOWN.unless(expected.is_none_or(|own| own == plan.types), &format!("the plan is for {from} to {to}"))?;
    require(!ends.contains(&0), "`idata` or `odata` is null")?;
    let is_inverse = if plan.types[0] == plan.types[1] {
        require(direction.abs() == 1, "`direction` is neither `CUFFT_FORWARD` nor `CUFFT_INVERSE`")
            .map(|()| direction == 1)?
    } else {
        plan.types[0].is_complex()
    };
    runtime.submit_routine(stream, plan.routine(ends, is_inverse), false).map(drop)
}

/// Each way to describe a plan has a call that creates one, one that makes one, and two for the size of its work area.
macro_rules! plans {
    ($($name:literal ($($parameter:ident: $type:ty),*) $plan:expr;)*) => { $(library_api! { CUFFT;
        concat!("cufftPlan", $name) => (_, handle: Ptr<i32>, $($parameter: $type),*) { handle.create(|| create(Some($plan?))) }
        concat!("cufftMakePlan", $name) => (_, handle: i32, $($parameter: $type,)* bytes: Ptr<usize>) { make(handle, $plan?, bytes) }
        concat!("cufftGetSize", $name) => (_, _handle: i32, $($parameter: $type,)* bytes: Ptr<usize>) { $plan.and(bytes.set(0)) }
        concat!("cufftEstimate", $name) => (_, $($parameter: $type,)* bytes: Ptr<usize>) { $plan.and(bytes.set(0)) }
    })* };
}

plans! {
    "1d" (x: i32, kind: u32, batch: i32) packed(&[x], kind, batch);
    "2d" (x: i32, y: i32, kind: u32) packed(&[x, y], kind, 1);
    "3d" (x: i32, y: i32, z: i32, kind: u32) packed(&[x, y, z], kind, 1);
    "Many" (rank: i32, n: Ptr<i32>, a: Ptr<i32>, a_stride: i32, a_distance: i32, b: Ptr<i32>, b_stride: i32, b_distance: i32, kind: u32, batch: i32)
        many(rank, n, [(a, a_stride, a_distance), (b, b_stride, b_distance)], types(kind)?, batch);
    "Many64" (rank: i32, n: Ptr<i64>, a: Ptr<i64>, a_stride: i64, a_distance: i64, b: Ptr<i64>, b_stride: i64, b_distance: i64, kind: u32, batch: i64)
        many(rank, n, [(a, a_stride, a_distance), (b, b_stride, b_distance)], types(kind)?, batch);
}

library_api! { CUFFT;
    "cufftCreate" => (_, handle: Ptr<i32>) { handle.create(|| create(None)) }
    "cufftDestroy" => (runtime, handle: i32) { PLANS.remove(handle as Handle).and_then(|()| runtime.synchronize_device()) }
    "cufftSetStream" => (_, handle: i32, stream: Handle) { PLANS.with(handle as Handle, |own| Ok(std::mem::replace(&mut own.0, stream))).map(drop) }
    "cufftGetSize" => (_, handle: i32, bytes: Ptr<usize>) { PLANS.get(handle as Handle).and(bytes.set(0)) }
    // A work area of no bytes is there, whoever allocates it.
    "cufftSetAutoAllocation" => (_, handle: i32, _allocates: i32) { PLANS.get(handle as Handle).map(drop) }
    "cufftSetWorkArea" => (_, handle: i32, _area: u64) { PLANS.get(handle as Handle).map(drop) }
    "cufftXtMakePlanMany" => (
        _, handle: i32, rank: i32, n: Ptr<i64>, a: Ptr<i64>, a_stride: i64, a_distance: i64, a_type: u32, b: Ptr<i64>,
        b_stride: i64, b_distance: i64, b_type: u32, batch: i64, bytes: Ptr<usize>,
    ) {
        let known = |number| DataType::numbered(number).filter(|ty| matches!(ty.real(), F32 | F64));
        let types = known(a_type).zip(known(b_type)).ok_or_else(|| Failure::unsupported("cuFFT in half precision"))?;
        make(handle, many(rank, n, [(a, a_stride, a_distance), (b, b_stride, b_distance)], types.into(), batch)?, bytes)
    }
    "cufftXtExec" => (runtime, plan: i32, from: u64, to: u64, direction: i32) { execute(runtime, plan, None, [from, to], direction) }
    "cufftExecC2C" => (runtime, plan: i32, from: u64, to: u64, direction: i32) { execute(runtime, plan, Some([C32; 2]), [from, to], direction) }
    "cufftExecZ2Z" => (runtime, plan: i32, from: u64, to: u64, direction: i32) { execute(runtime, plan, Some([C64; 2]), [from, to], direction) }
    "cufftExecR2C" => (runtime, plan: i32, from: u64, to: u64) { execute(runtime, plan, Some([F32, C32]), [from, to], 0) }
    "cufftExecC2R" => (runtime, plan: i32, from: u64, to: u64) { execute(runtime, plan, Some([C32, F32]), [from, to], 0) }
    "cufftExecD2Z" => (runtime, plan: i32, from: u64, to: u64) { execute(runtime, plan, Some([F64, C64]), [from, to], 0) }
    "cufftExecZ2D" => (runtime, plan: i32, from: u64, to: u64) { execute(runtime, plan, Some([C64, F64]), [from, to], 0) }
}
