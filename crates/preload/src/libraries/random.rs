//! cuRAND's host API.

use super::{BAD_HANDLE, Library, Objects};
use crate::argument::{Ptr, Word};
use libraries::DataType::{self, F32, F64, I32};
use libraries::random::{self, Algorithm, Distribution, Generator};
use runtime::{Failure, Handle, Result, Runtime, Status};

const ODD_LENGTH: Status = Status::INVALID_CONFIGURATION;
const BAD_TYPE: Status = Status::INVALID_CHANNELS;

pub static CURAND: Library = Library {
    name: "cuRAND",
    prefix: "curand",
    creator: "curandCreateGenerator",
    statuses: &[
        (BAD_HANDLE, 101, "CURAND_STATUS_NOT_INITIALIZED"),
        (BAD_TYPE, 103, "CURAND_STATUS_TYPE_ERROR"),
        (Status::INVALID_VALUE, 104, "CURAND_STATUS_OUT_OF_RANGE"),
        (ODD_LENGTH, 105, "CURAND_STATUS_LENGTH_NOT_MULTIPLE"),
        (Status::NOT_SUPPORTED, 204, "CURAND_STATUS_ARCH_MISMATCH"),
        (Status::UNKNOWN, 202, "CURAND_STATUS_PREEXISTING_FAILURE"),
    ],
};

struct Source {
    /// `None` for a kind that the emulator lacks, which is refused when it is first used.
    generator: Option<(Algorithm, Generator)>,
    /// `None` if it writes to the host.
    stream: Option<Handle>,
}

static SOURCES: Objects<Source> = Objects::new("generator");

fn create(kind: u32, stream: Option<Handle>) -> Result<Handle> {
    let algorithm = match kind {
        100 | 101 => Some(Algorithm::Xorwow),
        161 => Some(Algorithm::Philox),
        121 | 141 | 142 | 200..=204 => None,
        _ => return Err(BAD_TYPE.because(format!("{kind} is no `curandRngType_t`"))),
    };
    SOURCES.add(Source { generator: algorithm.map(|algorithm| (algorithm, Generator::new(algorithm, 0, 0))), stream })
}

fn restart(handle: Handle, seed: Option<u64>, offset: Option<u64>) -> Result {
    SOURCES.with(handle, |source| Ok(source.generator.as_mut().map(|(_, own)| own.restart(seed, offset)))).map(drop)
}

fn generate(
    runtime: &mut Runtime,
    handle: Handle,
    (to, count): (Word, u64),
    ty: DataType,
    distribution: Distribution,
) -> Result {
    let length = count.saturating_mul(ty.bytes());
    let (stream, bytes) = SOURCES.with(handle, |source| {
        let lacking = || Failure::unsupported("cuRAND's generators other than XORWOW and Philox");
        let (algorithm, generator) = source.generator.as_mut().ok_or_else(lacking)?;
        let comes_in_pairs = *algorithm == Algorithm::Xorwow && matches!(distribution, Distribution::Normal { .. });
        ODD_LENGTH.unless(
            !comes_in_pairs || count % 2 == 0,
            &format!("normal values come in pairs, and {count} are asked for"),
        )?;
        let fits = match source.stream {
            Some(_) => runtime.has_room(to.address(), length),
            None => to.bytes(length as usize).map(|_| true)?,
        };
        Ok((source.stream, if fits { generator.generate(distribution, ty, count as usize) } else { Vec::new() }))
    })?;
    match stream {
        Some(stream) => runtime.submit_routine(stream, random::store(to.address(), ty, count, bytes), false).map(drop),
        None => to.write(&bytes),
    }
}

macro_rules! distributions {
    ($($ending:literal $ty:ident $float:ty;)*) => { $(library_api! { CURAND;
        concat!("curandGenerateUniform", $ending) => (runtime, handle: Handle, to: Word, count: u64) {
            generate(runtime, handle, (to, count), $ty, Distribution::Uniform)
        }
        concat!("curandGenerateNormal", $ending) => (runtime, handle: Handle, to: Word, count: u64, mean: $float, deviation: $float) {
            let normal = Distribution::Normal { mean: f64::from(mean), deviation: f64::from(deviation), is_logarithm: false };
            generate(runtime, handle, (to, count), $ty, normal)
        }
        concat!("curandGenerateLogNormal", $ending) => (runtime, handle: Handle, to: Word, count: u64, mean: $float, deviation: $float) {
            let normal = Distribution::Normal { mean: f64::from(mean), deviation: f64::from(deviation), is_logarithm: true };
            generate(runtime, handle, (to, count), $ty, normal)
        }
    })* };
}

distributions! { "" F32 f32; "Double" F64 f64; }

library_api! { CURAND;
    "curandCreateGenerator" => (_, handle: Ptr<Handle>, kind: u32) { handle.create(|| create(kind, Some(0))) }
    "curandCreateGeneratorHost" => (_, handle: Ptr<Handle>, kind: u32) { handle.create(|| create(kind, None)) }
    "curandDestroyGenerator" => (runtime, handle: Handle) { SOURCES.remove(handle).and_then(|()| runtime.synchronize_device()) }
    "curandSetPseudoRandomGeneratorSeed" => (_, handle: Handle, seed: u64) { restart(handle, Some(seed), None) }
    "curandSetGeneratorOffset" => (_, handle: Handle, offset: u64) { restart(handle, None, Some(offset)) }
    "curandGenerateSeeds" => (_, handle: Handle) { restart(handle, None, None) }
    "curandSetGeneratorOrdering" => (_, handle: Handle, ordering: u32) {
        // The best and the legacy ordering are the default one for these generators.
        if matches!(ordering, 100 | 101 | 103) { restart(handle, None, None) } else { Err(Failure::unsupported("this ordering of cuRAND's")) }
    }
    "curandSetStream" => (_, handle: Handle, stream: Handle) {
        SOURCES.with(handle, |source| Ok(source.stream.as_mut().map(|own| *own = stream))).map(drop)
    }
    "curandGenerate" => (runtime, handle: Handle, to: Word, count: u64) { generate(runtime, handle, (to, count), I32, Distribution::Bits) }
}
