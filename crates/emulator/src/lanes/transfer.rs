//! Loads and stores between registers and memory.
#![allow(unsafe_code)]

use super::backend::{Half, Vector, displaced, prefetch, versions};
use super::moves::DOUBLED;
use super::{Class, LaneSet, Layout, Pattern, Reg, Registers, bits};
use crate::memory::Storage;
use std::ops::Range;

/// What one lane moves between memory and one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    U8,
    S8,
    U16,
    S16,
    B32,
    B64,
}

impl Element {
    pub fn of(bytes: u32, signed: bool) -> Option<Self> {
        Some(match (bytes, signed) {
            (1, false) => Self::U8,
            (1, true) => Self::S8,
            (2, false) => Self::U16,
            (2, true) => Self::S16,
            (4, _) => Self::B32,
            (8, _) => Self::B64,
            _ => return None,
        })
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        [1, 1, 2, 2, 4, 8][self as usize]
    }

    #[inline]
    pub fn class(self) -> Class {
        if self == Self::B64 { Class::Wide } else { Class::Narrow }
    }

    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        match self {
            Self::S8 => bits as i8 as u32 as u64,
            Self::S16 => bits as i16 as u32 as u64,
            _ => bits,
        }
    }
}

trait Stored: Copy {
    type Lane: Copy + Default;
    fn widen(self) -> Self::Lane;
    fn narrow(lane: Self::Lane) -> Self;
    fn from_word(word: u32) -> Self;
}

macro_rules! stored {
    ($($ty:ty => $lane:ty),*) => {
        $(impl Stored for $ty {
            type Lane = $lane;
            #[inline(always)]
            fn widen(self) -> $lane { self as $lane }
            #[inline(always)]
            fn narrow(lane: $lane) -> Self { lane as Self }
            #[inline(always)]
            fn from_word(word: u32) -> Self { word as Self }
        })*
        /// By `Element`, then by back end.
        static LOADS: [[Transfer; 3]; 6] = [$(versions!(load<$ty>(lanes: *mut u8, data: *mut u8, pattern: &Pattern))),*];
        static STORES: [[Transfer; 3]; 6] = [$(versions!(store<$ty>(lanes: *mut u8, data: *mut u8, pattern: &Pattern))),*];
    };
}
stored!(u8 => u32, i8 => u32, u16 => u32, i16 => u32, u32 => u32, u64 => u64);

type Transfer = unsafe fn(*mut u8, *mut u8, &Pattern);

impl Registers {
    #[inline]
    pub(super) fn holds(&self, lanes: &LaneSet) -> bool {
        u64::from(lanes.warp_bits()) >> self.geometry.warps() == 0
    }

    #[inline(always)]
    fn transfer(&mut self, loads: bool, reg: Reg, element: Element, at: (&Storage, &Pattern, u32)) {
        let (storage, pattern, delta) = at;
        assert!(self.class(reg) == element.class() && self.holds(pattern.lanes));
        assert!(pattern.span.end <= storage.len() && delta + element.bytes() <= pattern.size);
        let lanes = self.lanes(reg, pattern.lanes.warp_bits());
        let data = storage.data().wrapping_add(delta as usize);
        // SAFETY: the register has the element's class and these lanes. A pattern's bytes lie within its span, and so
        // within the storage.
        unsafe {
            if let Some(first) = pattern.run
                && pattern.size == element.bytes()
                && element.bytes() >= 4
            {
                let Range { start, end } = pattern.span;
                let (lanes, data) = (lanes.add(usize::from(first) * pattern.size as usize), data.add(start as usize));
                let (to, from) = if loads { (lanes, data) } else { (data, lanes) };
                return to.copy_from_nonoverlapping(from, (end - start) as usize);
            }
            self.geometry.backend.pick(&if loads { &LOADS } else { &STORES }[element as usize])(lanes, data, pattern)
        }
    }

    /// Loads the element that is `delta` bytes into each lane's access. The register must be open.
    #[inline(always)]
    pub(crate) fn load(&mut self, reg: Reg, element: Element, storage: &Storage, pattern: &Pattern, delta: u32) {
        self.transfer(true, reg, element, (storage, pattern, delta));
    }

    #[inline(always)]
    pub(crate) fn store(&mut self, reg: Reg, element: Element, storage: &Storage, pattern: &Pattern, delta: u32) {
        self.transfer(false, reg, element, (storage, pattern, delta));
    }

    /// Moves the `N` words of each lane's vector, to registers that are open or from any. Returns false, having done
    /// nothing, unless whole warps have their vectors side by side.
    #[inline]
    fn transfer_vectors<const N: usize>(&mut self, loads: bool, regs: &[Reg; N], at: (&Storage, &Pattern)) -> bool {
        let (storage, pattern) = at;
        let (lanes, width) = (pattern.lanes, self.geometry.width());
        let Layout::Strided { dx, dy, .. } = pattern.layout else { return false };
        let is_dense = dx == 4 * N as i64 && pattern.size as usize == 4 * N && (dy == dx * width || width % 32 == 0);
        let is_narrow = regs.iter().all(|&reg| self.class(reg) == Class::Narrow);
        if !is_dense || !is_narrow || lanes.warps().any(|warp| lanes.word(warp) != u32::MAX) {
            return false;
        }
        assert!(pattern.span.end <= storage.len() && self.holds(lanes));
        let mut registers = [std::ptr::null_mut(); 4];
        registers.iter_mut().zip(regs).for_each(|(own, &reg)| *own = self.lanes(reg, lanes.warp_bits()));
        let routines = match N {
            2 => versions!(transpose<[u32; 2]>(loads: bool, lanes: &[*mut u8; 4], data: *mut u8, pattern: &Pattern)),
            _ => versions!(transpose<[u32; 4]>(loads: bool, lanes: &[*mut u8; 4], data: *mut u8, pattern: &Pattern)),
        };
        // SAFETY: the registers are narrow and have these warps, each of which has one run of the storage's bytes.
        unsafe { self.geometry.backend.pick(&routines)(loads, &registers, storage.data(), pattern) };
        true
    }

    /// Loads or stores all the elements of an access. Registers that it loads must be open.
    #[inline(always)]
    pub(crate) fn transfer_all(&mut self, loads: bool, regs: &[Reg], element: Element, at: (&Storage, &Pattern)) {
        let is_done = match *regs {
            [a, b] => self.transfer_vectors(loads, &[a, b], at),
            [a, b, c, d] => self.transfer_vectors(loads, &[a, b, c, d], at),
            _ => false,
        };
        if !is_done {
            for (&reg, index) in regs.iter().zip(0..) {
                self.transfer(loads, reg, element, (at.0, at.1, index * element.bytes()));
            }
        }
    }

    /// Adds one number to each lane's word, as a histogram does.
    pub(crate) fn count(&self, storage: &Storage, pattern: &Pattern, amount: u32) {
        assert!(pattern.span.end <= storage.len() && pattern.size == 4);
        prefetch_scattered(storage, pattern);
        for_each_spot::<u32>(
            storage.data(),
            pattern,
            #[inline(always)]
            |_, mask, spot| {
                // SAFETY: the pattern lies within the storage.
                let add = |at: *mut u32| unsafe { at.write_unaligned(at.read_unaligned().wrapping_add(amount)) };
                if mask == u16::MAX {
                    for lane in 0..16 {
                        add(spot.lane(lane));
                    }
                } else {
                    for lane in bits(mask.into()) {
                        add(spot.lane(lane));
                    }
                }
            },
        );
    }

    /// Adds each lane's float to its word, sixteen at a time where they lie side by side and all the numbers are normal.
    /// `add` takes the others. Returns whether memory changed.
    pub(crate) fn add_floats(
        &mut self,
        terms: Reg,
        (storage, pattern): (&Storage, &Pattern),
        add: impl Fn(u32, u32) -> u32,
    ) -> bool {
        assert!(pattern.span.end <= storage.len() && pattern.size == 4);
        let (terms, mut changed) = (self.narrow(terms, pattern.lanes.warp_bits()).as_chunks::<16>().0, 0);
        for_each_spot::<u32>(
            storage.data(),
            pattern,
            #[inline(always)]
            |first, mask, spot| {
                if let (Spot::Run(at), u16::MAX) = (&spot, mask) {
                    // SAFETY: the pattern lies within the storage.
                    let old = unsafe { at.cast::<[u32; 16]>().read_unaligned() };
                    let (mut sums, mut are_plain, mut differences) = ([0; 16], true, 0);
                    for ((sum, old), &term) in sums.iter_mut().zip(old).zip(&terms[first / 16]) {
                        let is_same;
                        (*sum, is_same) = plain_sum(old, term);
                        (are_plain, differences) = (are_plain & is_same, differences | *sum ^ old);
                    }
                    if are_plain {
                        changed |= differences;
                        // SAFETY: as above.
                        return unsafe { at.cast::<[u32; 16]>().write_unaligned(sums) };
                    }
                }
                for lane in bits(mask.into()) {
                    let (at, term) = (spot.lane::<u32>(lane), terms.as_flattened()[first + lane]);
                    // SAFETY: as above.
                    let (old, new) = unsafe { (at.read_unaligned(), add(at.read_unaligned(), term)) };
                    changed |= old ^ new;
                    // SAFETY: as above.
                    unsafe { at.write_unaligned(new) }
                }
            },
        );
        changed != 0
    }

    /// Applies `change` to each lane's word in turn, and returns whether memory changed. `result` must be open.
    #[inline(always)]
    pub(crate) fn update(
        &mut self,
        result: Option<Reg>,
        operands: [Reg; 2],
        storage: &Storage,
        pattern: &Pattern,
        change: impl Fn(u32, u32, u32) -> u32,
    ) -> bool {
        assert!(
            operands.iter().chain(&result).all(|&reg| self.class(reg) == Class::Narrow) && self.holds(pattern.lanes)
        );
        assert!(pattern.span.end <= storage.len() && pattern.size == 4);
        prefetch_scattered(storage, pattern);
        let warps = pattern.lanes.warp_bits();
        let [a, b] = operands.map(|reg| self.lanes(reg, warps).cast::<u32>());
        let result = result.map_or(self.spare, |reg| self.lanes(reg, warps)).cast::<u32>();
        let (data, mut changed) = (storage.data(), 0);
        pattern.for_each_offset(
            #[inline(always)]
            |lane, offset| {
                // SAFETY: the registers are narrow and have these lanes, and the pattern lies within the storage.
                unsafe {
                    let at = data.add(offset as usize).cast::<u32>();
                    let old = at.read_unaligned();
                    let new = change(old, *a.add(lane), *b.add(lane));
                    at.write_unaligned(new);
                    changed |= old ^ new;
                    *result.add(lane) = old;
                }
            },
        );
        changed != 0
    }
}

/// Whether a float is zero or normal. An atomic flushes subnormal ones, and has one NaN.
#[inline(always)]
pub(crate) fn is_plain(bits: u32) -> bool {
    let magnitude = bits & i32::MAX as u32;
    (magnitude == 0) | (f32::MIN_POSITIVE.to_bits()..f32::INFINITY.to_bits()).contains(&magnitude)
}

/// The sum of two floats, and whether an atomic gives the same.
#[inline(always)]
pub(crate) fn plain_sum(one: u32, other: u32) -> (u32, bool) {
    let sum = (f32::from_bits(one) + f32::from_bits(other)).to_bits();
    (sum, is_plain(sum) & is_plain(one) & is_plain(other))
}

const BYTES_AHEAD: usize = 192;
/// Scattered updates of more bytes than this are likely to miss the processor's nearer caches.
const CACHED_BYTES: u64 = 512 << 10;

/// Starts to fetch all the words that a scattered update will need, so that it waits for them together.
#[inline(always)]
fn prefetch_scattered(storage: &Storage, pattern: &Pattern) {
    if pattern.span.end - pattern.span.start > CACHED_BYTES {
        pattern.for_each_offset(|_, offset| prefetch(storage.data().wrapping_add(offset as usize)));
    }
}

/// Where a half-warp is.
enum Spot<'a> {
    Run(*mut u8),
    Same(*mut u8),
    Spread(*mut u8, &'a Half),
    /// Only eight lanes, which are all there and lie side by side.
    Eight(*mut u8),
}

#[inline(always)]
fn for_each_spot<T>(data: *mut u8, pattern: &Pattern, mut visit: impl FnMut(usize, u16, Spot)) {
    match pattern.layout {
        Layout::Strided { start, dx, dy } if dx == size_of::<T>() as i64 && dy == dx * pattern.geometry.width() => {
            let start = data.wrapping_offset(start as isize);
            for warp in pattern.lanes.warps() {
                let (word, first) = (pattern.lanes.word(warp), warp * 32);
                let spot = |first: usize| Spot::Run(start.wrapping_add(first * size_of::<T>()));
                if word == u32::MAX {
                    visit(first, u16::MAX, spot(first));
                    visit(first + 16, u16::MAX, spot(first + 16));
                } else {
                    for (first, mask) in [(first, word as u16), (first + 16, (word >> 16) as u16)] {
                        if mask != 0 {
                            visit(first, mask, spot(first));
                        }
                    }
                }
            }
        }
        Layout::Strided { dx, .. } if dx == size_of::<T>() as i64 => pattern.for_each_start(
            #[inline(always)]
            |first, mask, start| visit(first, mask, Spot::Run(data.wrapping_offset(start))),
        ),
        Layout::Strided { dx: 0, .. } => pattern.for_each_start(
            #[inline(always)]
            |first, mask, start| visit(first, mask, Spot::Same(data.wrapping_offset(start))),
        ),
        Layout::Strided { dx, .. } => {
            let steps = std::array::from_fn(|lane| (lane as u32).wrapping_mul(dx as u32));
            pattern.for_each_start(
                #[inline(always)]
                |first, mask, start| visit(first, mask, Spot::Spread(data.wrapping_offset(start), &steps)),
            );
        }
        Layout::Scattered { origin, offsets } => pattern.for_each_half(
            #[inline(always)]
            |first, mut mask| {
                let (start, offsets) = (data.wrapping_add(origin as usize), &offsets.as_chunks::<16>().0[first / 16]);
                let follows = pattern.follows.filter(|_| pattern.size as usize == size_of::<T>());
                let follows = follows.map_or(0, |follows| follows[first / 32 % 32] >> (first % 32));
                // Lanes go in order, so that the last of several stores to one place stays.
                let [is_low_run, is_high_run] = [follows & 0xfe == 0xfe, follows >> 8 & 0xfe == 0xfe];
                if is_low_run {
                    visit(first, 0xff, Spot::Eight(displaced(start, offsets[0])));
                    mask &= 0xff00;
                }
                mask &= if is_high_run { 0xff } else { u16::MAX };
                if mask != 0 {
                    visit(first, mask, Spot::Spread(start, offsets));
                }
                if is_high_run {
                    visit(first + 8, 0xff, Spot::Eight(displaced(start, offsets[8])));
                }
            },
        ),
    }
}

impl Spot<'_> {
    #[inline(always)]
    fn lane<T>(&self, lane: usize) -> *mut T {
        match *self {
            Spot::Run(start) | Spot::Eight(start) => start.cast::<T>().wrapping_add(lane),
            Spot::Same(at) => at.cast(),
            Spot::Spread(base, offsets) => displaced(base, offsets[lane % 16]),
        }
    }
}

/// `lanes` is a register of `T::Lane` with the pattern's lanes, and `data` has the pattern's bytes.
#[inline(always)]
unsafe fn load<V: Vector, T: Stored>(lanes: *mut u8, data: *mut u8, pattern: &Pattern) {
    let (width, threads) = (pattern.geometry.width() as usize, pattern.geometry.threads);
    if let (Layout::Scattered { origin, offsets }, Some(steps)) = (pattern.layout, pattern.steps)
        && steps.dx == size_of::<T>() as i64
        && width.is_multiple_of(8)
    {
        // SAFETY: as for this function, and each eight lanes are in one row.
        return unsafe {
            load_eights::<V, T>(lanes.cast(), data.wrapping_add(origin as usize), offsets, pattern.lanes)
        };
    }
    let rows_repeat = matches!(pattern.layout, Layout::Strided { dx, dy: 0, .. } if dx > size_of::<T>() as i64)
        && pattern.lanes.is_first_warps(threads);
    let step = if let Layout::Strided { dx, .. } = pattern.layout { dx } else { 0 };
    let gathered = if rows_repeat { width } else { threads };
    for_each_spot::<T>(
        data,
        pattern,
        #[inline(always)]
        |first, mask, spot| {
            let to = lanes.cast::<T::Lane>().wrapping_add(first);
            // SAFETY: by the contract above, only lanes of `mask` are touched on either side. A narrow load may read
            // the aligned word around its bytes, which is in the same page.
            unsafe {
                let mut values = [T::Lane::default(); 16];
                match spot {
                    _ if first >= gathered => values = to.sub(width).cast::<[T::Lane; 16]>().read(),
                    Spot::Same(at) => values = [at.cast::<T>().read_unaligned().widen(); 16],
                    Spot::Run(at) if mask == u16::MAX => {
                        let stored = at.cast::<[T; 16]>().read_unaligned();
                        (0..16).for_each(|lane| values[lane] = stored[lane].widen());
                    }
                    Spot::Eight(at) => {
                        prefetch(at.wrapping_add(BYTES_AHEAD));
                        let stored = at.cast::<[T; 8]>().read_unaligned();
                        return (0..8).for_each(|lane| *to.add(lane) = stored[lane].widen());
                    }
                    // A gather costs as much for one lane as for sixteen.
                    Spot::Spread(..) if mask.is_power_of_two() => {
                        let lane = mask.trailing_zeros() as usize;
                        return *to.add(lane) = spot.lane::<T>(lane).read_unaligned().widen();
                    }
                    // Sixteen loads beat a gather. The stores are volatile, or the compiler makes one of them after all.
                    Spot::Spread(mut at, _) if mask == u16::MAX && step != 0 => {
                        for lane in 0..16 {
                            to.add(lane).write_volatile(at.cast::<T>().read_unaligned().widen());
                            at = at.wrapping_offset(step as isize);
                        }
                        return;
                    }
                    Spot::Spread(base, offsets) if mask == u16::MAX => {
                        for lane in 0..16 {
                            let value =
                                displaced::<T>(base, offsets.as_ptr().add(lane).read_volatile()).read_unaligned();
                            to.add(lane).write_volatile(value.widen());
                        }
                        return;
                    }
                    Spot::Run(at) if size_of::<T>() == 4 => values = std::mem::transmute_copy(&V::read(at, mask)),
                    Spot::Spread(base, offsets) if size_of::<T>() == 4 => {
                        values = std::mem::transmute_copy(&V::gather(base, offsets, mask));
                    }
                    Spot::Spread(base, offsets) if size_of::<T>() < 4 => {
                        let skew = base.addr() % 4;
                        let (mut words, mut shifts) = ([0; 16], [0; 16]);
                        for lane in 0..16 {
                            let offset = offsets[lane].wrapping_add(skew as u32);
                            (words[lane], shifts[lane]) = (offset & !3, offset % 4 * 8);
                        }
                        let words = V::gather(base.wrapping_sub(skew), &words, mask);
                        for lane in 0..16 {
                            values[lane] = T::from_word(words[lane] >> shifts[lane]).widen();
                        }
                    }
                    _ => {
                        return bits(mask.into())
                            .for_each(|lane| *to.add(lane) = spot.lane::<T>(lane).read_unaligned().widen());
                    }
                }
                if mask == u16::MAX {
                    to.cast::<[T::Lane; 16]>().write(values);
                } else if size_of::<T>() <= 4 {
                    V::blend(to.cast(), std::mem::transmute_copy(&values), mask);
                } else {
                    bits(mask.into()).for_each(|lane| *to.add(lane) = values[lane % 16]);
                }
            }
        },
    );
}

/// As for `load`, where each eight lanes lie side by side.
#[inline(always)]
unsafe fn load_eights<V: Vector, T: Stored>(to: *mut T::Lane, start: *mut u8, offsets: &[u32], lanes: &LaneSet) {
    for warp in lanes.warps() {
        let (word, offsets) = (lanes.word(warp), &offsets.as_chunks::<32>().0[warp]);
        for first in [0, 8, 16, 24] {
            let (from, to) = (displaced::<T>(start, offsets[first]), to.wrapping_add(warp * 32 + first));
            let mask = word >> first & 0xff;
            // Short rows are too many for the processor to see that later blocks go on with each.
            prefetch(from.cast::<u8>().wrapping_add(BYTES_AHEAD));
            // SAFETY: only lanes of the mask are touched on either side.
            unsafe {
                if mask == 0xff {
                    to.cast::<[T::Lane; 8]>().write(from.cast::<[T; 8]>().read_unaligned().map(T::widen));
                } else if size_of::<T>() == 8 {
                    let words = DOUBLED[mask as usize];
                    V::blend(to.cast(), V::read(from.cast(), words), words);
                } else {
                    for lane in (0..8).filter(|lane| mask >> lane & 1 == 1) {
                        *to.add(lane) = from.add(lane).read_unaligned().widen();
                    }
                }
            }
        }
    }
}

/// As for `load`.
#[inline(always)]
unsafe fn store<V: Vector, T: Stored>(lanes: *mut u8, data: *mut u8, pattern: &Pattern) {
    for_each_spot::<T>(
        data,
        pattern,
        #[inline(always)]
        |first, mask, spot| {
            // SAFETY: by the contract above; memory is touched for lanes of `mask` only.
            unsafe {
                let from = lanes.cast::<T::Lane>().add(first);
                if let Spot::Eight(at) = spot {
                    let mut stored = [T::from_word(0); 8];
                    (0..8).for_each(|lane| stored[lane] = T::narrow(*from.add(lane)));
                    return at.cast::<[T; 8]>().write_unaligned(stored);
                }
                let values = &*from.cast::<[T::Lane; 16]>();
                match spot {
                    Spot::Run(at) if mask == u16::MAX => {
                        let mut stored = [T::from_word(0); 16];
                        (0..16).for_each(|lane| stored[lane] = T::narrow(values[lane]));
                        at.cast::<[T; 16]>().write_unaligned(stored);
                    }
                    Spot::Spread(base, offsets) if mask == u16::MAX => {
                        // The loads are volatile, or the compiler makes a scatter of this, which is slower.
                        for lane in 0..16 {
                            let at = displaced::<T>(base, offsets.as_ptr().add(lane).read_volatile());
                            at.write_unaligned(T::narrow(from.add(lane).read_volatile()));
                        }
                    }
                    Spot::Run(at) if size_of::<T>() == 4 => V::write(at, std::mem::transmute_copy(values), mask),
                    Spot::Spread(base, offsets) if size_of::<T>() == 4 => {
                        V::scatter(base, offsets, std::mem::transmute_copy(values), mask);
                    }
                    _ => bits(mask.into())
                        .for_each(|lane| spot.lane::<T>(lane).write_unaligned(T::narrow(values[lane % 16]))),
                }
            }
        },
    );
}

/// `W` is a lane's vector of words, and `lanes` has a register for each of those.
#[inline(always)]
unsafe fn transpose<V, W>(loads: bool, lanes: &[*mut u8; 4], data: *mut u8, pattern: &Pattern) {
    let (_, count) = (std::marker::PhantomData::<V>, size_of::<W>() / 4);
    for first in pattern.lanes.warps().map(|warp| warp * 32) {
        let (mut by_lane, mut by_register) = ([0u32; 4 * 32], [[0u32; 32]; 4]);
        let register = |index: usize| lanes[index].cast::<u32>().wrapping_add(first).cast::<[u32; 32]>();
        // SAFETY: the caller passes registers that have this warp, whose vectors lie side by side in `data`.
        unsafe {
            let (memory, copy) = (data.add(pattern.offset(first) as usize), by_lane.as_mut_ptr().cast::<u8>());
            if loads {
                copy.copy_from_nonoverlapping(memory, 32 * size_of::<W>());
                for lane in 0..32 {
                    (0..count).for_each(|index| by_register[index][lane] = by_lane[lane * count + index]);
                }
                (0..count).for_each(|index| register(index).write(by_register[index]));
            } else {
                (0..count).for_each(|index| by_register[index] = register(index).read());
                for lane in 0..32 {
                    (0..count).for_each(|index| by_lane[lane * count + index] = by_register[index][lane]);
                }
                memory.copy_from_nonoverlapping(by_lane.as_ptr().cast(), 32 * size_of::<W>());
            }
        }
    }
}
