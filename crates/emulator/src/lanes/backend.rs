//! The vector instruction sets, and the few routines that the compiler cannot derive for them.
#![allow(unsafe_code)]

use super::bits;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute;
use std::sync::LazyLock;

/// A value of this type proves that the processor has its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Backend(usize);

/// Every AArch64 processor has NEON, so the compiler uses it for the portable loops.
const BASELINE: &str = if cfg!(target_arch = "aarch64") { "NEON" } else { "portable" };
const NAMES: [(&str, &str); 3] = [("portable", BASELINE), ("avx2", "AVX2"), ("avx512", "AVX-512")];

impl Backend {
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let best = {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
            let avx512 = avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            usize::from(avx2) + usize::from(avx512)
        };
        #[cfg(not(target_arch = "x86_64"))]
        let best = 0;
        (0..=best).map(Self)
    }

    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<Backend> = LazyLock::new(|| {
            let wanted = std::env::var("CUWHY_VECTOR").unwrap_or_default();
            let cap = NAMES.iter().position(|(key, _)| *key == wanted).unwrap_or(NAMES.len());
            Backend::available().take(cap + 1).last().unwrap_or(Backend(0))
        });
        *CHOSEN
    }

    #[inline(always)]
    pub fn pick<T: Copy>(self, versions: &[T; 3]) -> T {
        versions[self.0]
    }
}

pub fn vector_backend() -> &'static str {
    NAMES[Backend::chosen().0].1
}

/// Runs `work` with round-to-nearest and subnormals on, whatever mode the host program has set.
pub(crate) fn default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    let _restore = {
        struct Mode(u32);
        impl Drop for Mode {
            fn drop(&mut self) {
                // SAFETY: the value is the default mode, or one read from this register.
                unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &self.0, options(nostack)) }
            }
        }
        let mut saved = Mode(0);
        // SAFETY: writes four bytes to a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &mut saved.0, options(nostack)) }
        drop(Mode(0x1f80));
        saved
    };
    #[cfg(target_arch = "aarch64")]
    let _restore = {
        struct Mode(u64);
        impl Drop for Mode {
            fn drop(&mut self) {
                // SAFETY: the value is the default mode, or one read from this register.
                unsafe { std::arch::asm!("msr fpcr, {}", in(reg) self.0, options(nostack)) }
            }
        }
        let mut saved = Mode(0);
        // SAFETY: it only reads a register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) saved.0, options(nostack)) }
        drop(Mode(0));
        saved
    };
    work()
}

/// An array of one function per back end, each a copy of the generic `$body` compiled for it.
macro_rules! versions {
    ($body:ident $(<$($fixed:ty),*>)? ($($argument:ident: $ty:ty),*)) => {{
        use $crate::lanes::backend::*;
        unsafe fn portable($($argument: $ty),*) {
            // SAFETY: the caller keeps the contract of the body.
            unsafe { $body::<Portable $($(, $fixed)*)?>($($argument),*) }
        }
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
        unsafe fn avx2($($argument: $ty),*) {
            // SAFETY: as above, and a `Backend` picks this only where it can run.
            unsafe { $body::<Avx2 $($(, $fixed)*)?>($($argument),*) }
        }
        #[cfg_attr(
            target_arch = "x86_64",
            target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl")
        )]
        unsafe fn avx512($($argument: $ty),*) {
            // SAFETY: as above.
            unsafe { $body::<Avx512 $($(, $fixed)*)?>($($argument),*) }
        }
        [portable as unsafe fn($($ty),*), avx2, avx512]
    }};
}
pub(super) use versions;

pub(super) type Half = [u32; 16];

/// All methods need the instructions of `Self`. Those with a `mask` touch memory for its lanes only, which must be
/// valid there.
pub(super) trait Vector {
    /// A bit for each lane, which is all ones or all zeros.
    #[inline(always)]
    unsafe fn pack(flags: [u32; 32]) -> u32 {
        (0..32).fold(0, |word, lane| word | flags[lane] & 1 << lane)
    }

    #[inline(always)]
    unsafe fn read(from: *const u8, mask: u16) -> Half {
        // SAFETY: the same lanes at the same addresses.
        unsafe { Self::gather(from, &std::array::from_fn(|lane| lane as u32 * 4), mask) }
    }

    #[inline(always)]
    unsafe fn write(to: *mut u8, values: Half, mask: u16) {
        // SAFETY: the same lanes at the same addresses.
        unsafe { Self::scatter(to, &std::array::from_fn(|lane| lane as u32 * 4), values, mask) }
    }

    /// As `write`, for a register, whose other lanes may be written back as they are. Masked stores are slow on AMD's
    /// processors.
    #[inline(always)]
    unsafe fn blend(to: *mut u8, values: Half, mask: u16) {
        // SAFETY: all sixteen lanes are valid.
        let to = unsafe { &mut *to.cast::<Half>() };
        for lane in 0..16 {
            let taken = u32::from(u32::from(mask) & 1 << lane != 0).wrapping_neg();
            to[lane] = values[lane] & taken | to[lane] & !taken;
        }
    }

    /// For each lane, the value of the lane that its source names, modulo 32.
    #[inline(always)]
    unsafe fn permute(values: &[u32; 32], sources: &[u32; 32]) -> [u32; 32] {
        std::array::from_fn(|lane| values[sources[lane] as usize % 32])
    }

    /// A bit for each lane whose offset is `step` more than that of the lane before it. The first means nothing.
    #[inline(always)]
    unsafe fn steps(offsets: &[u32; 32], step: u32) -> u32 {
        (1..32).fold(0, |word, lane| word | u32::from(offsets[lane].wrapping_sub(offsets[lane - 1]) == step) << lane)
    }

    /// Offsets are signed.
    #[inline(always)]
    unsafe fn gather(from: *const u8, offsets: &Half, mask: u16) -> Half {
        let mut values = [0; 16];
        for lane in bits(mask.into()) {
            // SAFETY: the lane is in the mask.
            values[lane % 16] = unsafe { displaced::<u32>(from, offsets[lane % 16]).read_unaligned() };
        }
        values
    }

    #[inline(always)]
    unsafe fn scatter(to: *mut u8, offsets: &Half, values: Half, mask: u16) {
        for lane in bits(mask.into()) {
            // SAFETY: the lane is in the mask.
            unsafe { displaced::<u32>(to, offsets[lane % 16]).write_unaligned(values[lane % 16]) };
        }
    }
}

#[inline(always)]
pub(super) fn displaced<T>(base: *const u8, offset: u32) -> *mut T {
    base.wrapping_offset(offset as i32 as isize).cast_mut().cast()
}

/// Asks the processor to fetch bytes that will soon be needed. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

pub(super) struct Portable;
pub(super) struct Avx2;
pub(super) struct Avx512;

impl Vector for Portable {}
#[cfg(not(target_arch = "x86_64"))]
impl Vector for Avx2 {}
#[cfg(not(target_arch = "x86_64"))]
impl Vector for Avx512 {}

#[cfg(target_arch = "x86_64")]
impl Avx2 {
    /// The mask's bits in the sign bits of two vectors.
    #[inline(always)]
    unsafe fn signs(mask: u16) -> [__m256i; 2] {
        // SAFETY: plain integers of equal size.
        unsafe { transmute::<Half, _>(std::array::from_fn(|lane| u32::from(mask) << (31 - lane))) }
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for Avx2 {
    #[inline(always)]
    unsafe fn pack(flags: [u32; 32]) -> u32 {
        // SAFETY: plain numbers of equal size.
        unsafe {
            let [a, b, c, d] = transmute::<[u32; 32], [__m256; 4]>(flags);
            (_mm256_movemask_ps(a)
                | _mm256_movemask_ps(b) << 8
                | _mm256_movemask_ps(c) << 16
                | _mm256_movemask_ps(d) << 24) as u32
        }
    }

    #[inline(always)]
    unsafe fn read(from: *const u8, mask: u16) -> Half {
        // SAFETY: masked-off lanes are not accessed.
        unsafe {
            let [low, high] = Self::signs(mask);
            transmute([_mm256_maskload_epi32(from.cast(), low), _mm256_maskload_epi32(displaced(from, 32), high)])
        }
    }

    #[inline(always)]
    unsafe fn write(to: *mut u8, values: Half, mask: u16) {
        // SAFETY: masked-off lanes are not accessed.
        unsafe {
            let ([low, high], values) = (Self::signs(mask), transmute::<Half, [__m256i; 2]>(values));
            _mm256_maskstore_epi32(to.cast(), low, values[0]);
            _mm256_maskstore_epi32(displaced(to, 32), high, values[1]);
        }
    }

    #[inline(always)]
    unsafe fn blend(to: *mut u8, values: Half, mask: u16) {
        // SAFETY: all sixteen lanes are valid, and a register is aligned.
        unsafe {
            let signs = transmute::<[__m256i; 2], [__m256; 2]>(Self::signs(mask));
            let values = transmute::<Half, [__m256; 2]>(values);
            for half in 0..2 {
                let to = to.cast::<__m256>().add(half);
                // Volatile, or the compiler makes a masked store of it after all.
                to.write_volatile(_mm256_blendv_ps(to.read(), values[half], signs[half]));
            }
        }
    }

    #[inline(always)]
    unsafe fn steps(offsets: &[u32; 32], step: u32) -> u32 {
        // SAFETY: plain numbers of equal size.
        unsafe {
            let (rotation, step) = (_mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6), _mm256_set1_epi32(step as i32));
            let (mut word, mut last) = (0, step);
            for (index, own) in transmute::<[u32; 32], [__m256i; 4]>(*offsets).into_iter().enumerate() {
                let rotated = _mm256_permutevar8x32_epi32(own, rotation);
                let expected = _mm256_add_epi32(_mm256_blend_epi32::<1>(rotated, last), step);
                let follows = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(own, expected)));
                (word, last) = (word | (follows as u32) << (8 * index), rotated);
            }
            word
        }
    }

    #[inline(always)]
    unsafe fn permute(values: &[u32; 32], sources: &[u32; 32]) -> [u32; 32] {
        // SAFETY: plain numbers of equal size.
        unsafe {
            let [a, b, c, d] = transmute::<[u32; 32], [__m256; 4]>(*values);
            let mut moved = [a; 4];
            for (moved, from) in moved.iter_mut().zip(transmute::<[u32; 32], [__m256i; 4]>(*sources)) {
                let is_odd = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(from));
                let is_upper = _mm256_castsi256_ps(_mm256_slli_epi32::<27>(from));
                let lower =
                    _mm256_blendv_ps(_mm256_permutevar8x32_ps(a, from), _mm256_permutevar8x32_ps(b, from), is_odd);
                let upper =
                    _mm256_blendv_ps(_mm256_permutevar8x32_ps(c, from), _mm256_permutevar8x32_ps(d, from), is_odd);
                *moved = _mm256_blendv_ps(lower, upper, is_upper);
            }
            transmute(moved)
        }
    }

    #[inline(always)]
    unsafe fn gather(from: *const u8, offsets: &Half, mask: u16) -> Half {
        // SAFETY: masked-off lanes are not accessed.
        unsafe {
            let ([low, high], offsets) = (Self::signs(mask), transmute::<Half, [__m256i; 2]>(*offsets));
            let zero = _mm256_setzero_si256();
            transmute([
                if mask & 0xff == 0 {
                    zero
                } else {
                    _mm256_mask_i32gather_epi32::<1>(zero, from.cast(), offsets[0], low)
                },
                if mask >> 8 == 0 {
                    zero
                } else {
                    _mm256_mask_i32gather_epi32::<1>(zero, from.cast(), offsets[1], high)
                },
            ])
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for Avx512 {
    #[inline(always)]
    unsafe fn pack(flags: [u32; 32]) -> u32 {
        // SAFETY: plain integers of equal size.
        unsafe {
            let [low, high] = transmute::<[u32; 32], [__m512i; 2]>(flags);
            u32::from(_mm512_movepi32_mask(low)) | u32::from(_mm512_movepi32_mask(high)) << 16
        }
    }

    #[inline(always)]
    unsafe fn read(from: *const u8, mask: u16) -> Half {
        // SAFETY: masked-off lanes are not accessed.
        unsafe { transmute(_mm512_maskz_loadu_epi32(mask, from.cast())) }
    }

    #[inline(always)]
    unsafe fn write(to: *mut u8, values: Half, mask: u16) {
        // SAFETY: masked-off lanes are not accessed.
        unsafe { _mm512_mask_storeu_epi32(to.cast(), mask, transmute::<Half, __m512i>(values)) }
    }

    #[inline(always)]
    unsafe fn blend(to: *mut u8, values: Half, mask: u16) {
        // SAFETY: it touches fewer lanes than it may.
        unsafe { Self::write(to, values, mask) }
    }

    #[inline(always)]
    unsafe fn steps(offsets: &[u32; 32], step: u32) -> u32 {
        // SAFETY: a processor with AVX-512 has AVX2.
        unsafe { Avx2::steps(offsets, step) }
    }

    #[inline(always)]
    unsafe fn permute(values: &[u32; 32], sources: &[u32; 32]) -> [u32; 32] {
        // SAFETY: plain integers of equal size.
        unsafe {
            let [low, high] = transmute::<[u32; 32], [__m512i; 2]>(*values);
            let [first, second] = transmute::<[u32; 32], [__m512i; 2]>(*sources);
            transmute([_mm512_permutex2var_epi32(low, first, high), _mm512_permutex2var_epi32(low, second, high)])
        }
    }

    #[inline(always)]
    unsafe fn gather(from: *const u8, offsets: &Half, mask: u16) -> Half {
        // SAFETY: masked-off lanes are not accessed.
        unsafe {
            let offsets = transmute::<Half, __m512i>(*offsets);
            transmute(_mm512_mask_i32gather_epi32::<1>(_mm512_setzero_si512(), mask, offsets, from.cast()))
        }
    }

    #[inline(always)]
    unsafe fn scatter(to: *mut u8, offsets: &Half, values: Half, mask: u16) {
        // SAFETY: masked-off lanes are not accessed.
        unsafe {
            let [offsets, values] = transmute::<[Half; 2], [__m512i; 2]>([*offsets, values]);
            _mm512_mask_i32scatter_epi32::<1>(to.cast(), mask, offsets, values);
        }
    }
}
