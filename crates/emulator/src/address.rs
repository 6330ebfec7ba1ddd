//! The device's address space. Every object has a window of its own, so a pointer names its object however far it
//! strays.

const WINDOW_BITS: u32 = 38;
const FIRST_WINDOW: u64 = 1 << 56;
/// Linux on AArch64 ignores an address's top byte. With the next bit set, the rest is the kernel's, and faults too. That
/// holds for the first 131,072 objects; a later one could meet the host's memory only by a rare chance.
const FLIPPED: u64 = if cfg!(target_arch = "aarch64") { 1 << 55 } else { 0 };
const LOCAL: u64 = 4 << 60;
const LOCAL_WINDOW_BITS: u32 = 36;
/// A generic pointer to shared memory is this plus the 32-bit shared address.
pub(crate) const SHARED: u64 = (0x60 << 56) + (1 << 40);
pub(crate) const PARAMS: u64 = (0x61 << 56) + (1 << 40);
const FUNCTIONS: u64 = 0x62 << 56;

pub(crate) const MAX_OBJECTS: usize = ((LOCAL - FIRST_WINDOW) >> WINDOW_BITS) as usize;
pub(crate) const MAX_OBJECT_BYTES: u64 = 1 << (WINDOW_BITS - 1);
pub(crate) const MAX_LOCAL_ARRAYS: usize = 1 << 14;
/// A local pointer holds its frame's call depth modulo this.
pub(crate) const DEPTHS: u32 = 1 << 11;

pub(crate) enum Window {
    Object(usize),
    Local {
        array: usize,
        depth: u32,
    },
    Shared,
    Params,
    /// Host memory, or nothing.
    Other,
}

#[inline]
pub(crate) fn window(address: u64) -> Window {
    match address >> 56 {
        0x01..0x40 => Window::Object((((address ^ FLIPPED) - FIRST_WINDOW) >> WINDOW_BITS) as usize),
        0x40..0x60 => {
            let key = ((address - LOCAL) >> LOCAL_WINDOW_BITS) as usize;
            Window::Local { array: key % MAX_LOCAL_ARRAYS, depth: (key / MAX_LOCAL_ARRAYS) as u32 }
        }
        0x60 => Window::Shared,
        0x61 => Window::Params,
        _ => Window::Other,
    }
}

pub fn is_device_address(address: u64) -> bool {
    !matches!(window(address), Window::Other)
}

pub(crate) fn is_object_address(address: u64) -> bool {
    matches!(window(address), Window::Object(_))
}

/// Objects start at scattered places in their windows. Otherwise an index that wraps at 2^32 could step exactly from one
/// object into another.
pub(crate) fn object_base(id: usize) -> u64 {
    const ALIGNMENT_BITS: u32 = 21;
    const PLACE_BITS: u32 = WINDOW_BITS - 2 - ALIGNMENT_BITS;
    let place = (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACE_BITS);
    ((FIRST_WINDOW + ((id as u64) << WINDOW_BITS)) ^ FLIPPED) + MAX_OBJECT_BYTES - (place << ALIGNMENT_BITS)
}

/// The objects from whose addresses a program gets `address` by clearing the top 16 bits, with the offset in each.
pub(crate) fn before_truncation(address: u64) -> impl Iterator<Item = (usize, u64)> {
    const KEPT_BITS: u32 = 48;
    let low = address % (1 << KEPT_BITS);
    let is_cleared = matches!(address.cast_signed() >> KEPT_BITS, 0 | -1);
    let ids = ((low >> WINDOW_BITS) as usize..if is_cleared { MAX_OBJECTS } else { 0 })
        .step_by(1 << (KEPT_BITS - WINDOW_BITS));
    ids.map(move |id| (id, low.wrapping_sub(object_base(id) % (1 << KEPT_BITS))))
}

/// Where the frame at `depth` starts, as seen through pointers to `array`.
pub(crate) fn frame_base(array: usize, depth: u32) -> u64 {
    let key = (depth % DEPTHS) as u64 * MAX_LOCAL_ARRAYS as u64 + array as u64;
    LOCAL + (key << LOCAL_WINDOW_BITS) + (1 << (LOCAL_WINDOW_BITS - 1))
}

/// Function pointers are numbered within the process, so one from another module is wild.
pub(crate) fn function_pointer(number: u64) -> u64 {
    FUNCTIONS + number * 16
}

pub(crate) fn function_number(pointer: u64) -> Option<u64> {
    pointer.checked_sub(FUNCTIONS).filter(|offset| offset % 16 == 0).map(|offset| offset / 16)
}

/// Divides the 32-bit shared address space between a kernel's shared variables.
#[derive(Clone, Default)]
pub(crate) struct SharedWindows {
    bits: u32,
    /// For a kernel with matrix descriptors, which keep 18 bits of an address: where each variable starts, and where
    /// its window ends. They are then as far apart as that allows.
    packed: Vec<(u32, u32)>,
    pub with_ranks: bool,
}

impl SharedWindows {
    /// An address in another block of the cluster has that block's rank plus one from this bit up.
    pub const RANK_SHIFT: u32 = 27;

    /// `None` if the windows would be too small for the largest variable.
    pub fn new(variables: usize, with_ranks: bool) -> Option<Self> {
        let total = if with_ranks { Self::RANK_SHIFT } else { 31 };
        let bits = total.checked_sub((variables + 1).next_power_of_two().ilog2())?;
        (bits >= 19).then_some(Self { bits, with_ranks, packed: Vec::new() })
    }

    /// `sizes` has `None` for dynamic shared memory, which comes last. `None` if they do not fit.
    pub fn packed(sizes: &[Option<u64>], with_ranks: bool) -> Option<Self> {
        const SPACE: u64 = 1 << 18;
        /// What a swizzle repeats after.
        const ALIGNMENT: u64 = 1024;
        let fixed: u64 = sizes.iter().flatten().map(|size| (*size).min(SPACE).next_multiple_of(ALIGNMENT)).sum();
        let declared = sizes.iter().flatten().fold(0, |sum: u64, size| sum.saturating_add(*size));
        let dynamic = if sizes.contains(&None) {
            crate::Gpu::emulated().opt_in_shared_bytes().saturating_sub(declared)
        } else {
            0
        };
        let gap = SPACE.checked_sub(fixed + dynamic + ALIGNMENT)? / (sizes.len() as u64 + 1) / ALIGNMENT * ALIGNMENT;
        let (mut packed, mut next) = (vec![(0, 0); sizes.len()], ALIGNMENT + gap);
        for is_dynamic in [false, true] {
            for (variable, size) in sizes.iter().enumerate().filter(|(_, size)| size.is_none() == is_dynamic) {
                let end = next + size.unwrap_or(dynamic).next_multiple_of(ALIGNMENT);
                packed[variable] = (next as u32, if is_dynamic { u32::MAX } else { (end + gap / 2) as u32 });
                next = end + gap;
            }
        }
        Some(Self { bits: 0, with_ranks, packed })
    }

    /// The same shared address in the block of this rank.
    pub fn in_block(address: u64, rank: u64) -> u64 {
        address % (1 << Self::RANK_SHIFT) + ((rank + 1) << Self::RANK_SHIFT)
    }

    pub fn base(&self, variable: usize) -> u64 {
        match self.packed.get(variable) {
            Some(&(start, _)) => start.into(),
            None => ((variable as u64 + 1) << self.bits) + (1 << (self.bits - 1)),
        }
    }

    /// The first window stays empty, for null pointers.
    #[inline]
    pub fn variable(&self, address: u32) -> Option<usize> {
        if !self.packed.is_empty() {
            let reaching = self.packed.iter().enumerate().filter(|(_, (_, end))| (1024..*end).contains(&address));
            return reaching.min_by_key(|(_, (_, end))| *end).map(|(variable, _)| variable);
        }
        ((address >> self.bits) as usize).checked_sub(1)
    }
}
