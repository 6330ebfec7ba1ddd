//! Bounds checks on whole registers of addresses, and loads and stores between registers and memory.
#![allow(unsafe_code)]

use super::backend::{Half, Vector, displaced, versions};
use super::{Class, Geometry, LaneSet, Layout, MAX_THREADS, Offsets, Pattern, Reg, Registers, bits};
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

/// The lanes of an address register that passed a bounds check, with their offsets.
#[derive(Default)]
pub(crate) struct Located {
    lanes: LaneSet,
    offsets: Offsets,
    origin: u64,
    span: Range<u64>,
    size: u32,
    ascends: bool,
    complete: bool,
}

impl Located {
    pub fn lanes(&self) -> &LaneSet {
        &self.lanes
    }

    /// Narrows the span to the bytes touched, and learns whether lanes ascend. Both spare the checks work.
    pub fn survey(&mut self) {
        let (mut low, mut high, mut ascends) = (u32::MAX, 0, true);
        self.lanes.for_each(|lane| {
            let offset = self.offsets.0[lane % MAX_THREADS];
            ascends &= offset >= high;
            (low, high) = (low.min(offset), high.max(offset + self.size));
        });
        (self.span, self.ascends) = (self.origin + u64::from(low.min(high))..self.origin + u64::from(high), ascends);
    }

    #[inline]
    pub fn pattern<'a>(&'a self, geometry: &'a Geometry) -> Pattern<'a> {
        let layout = Layout::Scattered { origin: self.origin, offsets: &self.offsets.0[..geometry.x.len()] };
        Pattern {
            lanes: &self.lanes,
            geometry,
            layout,
            size: self.size,
            span: self.span.clone(),
            ascends: self.ascends,
            run: None,
        }
    }
}

struct Check {
    /// Added to an address, gives its offset in the window.
    bias: u64,
    /// The highest offset allowed.
    last: u32,
    /// An aligned access has `offset & low_bits == phase`.
    low_bits: u32,
    phase: u32,
}

impl Registers {
    /// Finds which of `lanes` hold an aligned address of `size` bytes in `window`, a range under 2 GiB of the object at
    /// `base`. `displacement` is added to each address. Returns whether all do.
    #[inline]
    pub(crate) fn locate(
        &mut self,
        (address, displacement): (Reg, i64),
        (base, window): (u64, Range<u64>),
        size: u32,
        lanes: &LaneSet,
        into: &mut Located,
    ) -> bool {
        assert!(window.end - window.start <= i32::MAX as u64 && self.holds(lanes));
        let last =
            ((window.end - window.start) as u32).checked_sub(size).filter(|_| self.class(address) != Class::Predicate);
        let Some(last) = last else {
            into.lanes = LaneSet::default();
            return false;
        };
        let bias = (displacement as u64).wrapping_sub(base + window.start);
        let phase = (base + window.start).wrapping_neg() as u32 & (size - 1);
        let check = Check { bias, last, low_bits: size - 1, phase };
        (into.origin, into.span, into.size, into.ascends) = (window.start, window, size, false);
        let locate = match self.class(address) {
            Class::Wide => versions!(locate<u64>(from: *const u8, check: &Check, lanes: &LaneSet, into: &mut Located)),
            _ => {
                versions!(locate<u32>(from: *const u8, check: &Check, lanes: &LaneSet, into: &mut Located))
            }
        };
        // SAFETY: the register has this class and all of these lanes.
        unsafe { self.geometry.backend.pick(&locate)(self.lanes(address, lanes.warp_bits()), &check, lanes, into) };
        into.complete
    }

    #[inline]
    fn holds(&self, lanes: &LaneSet) -> bool {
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

    /// Adds one number to each lane's word, as a histogram does.
    pub(crate) fn count(&self, storage: &Storage, pattern: &Pattern, amount: u32) {
        assert!(pattern.span.end <= storage.len() && pattern.size == 4);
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

trait Address: Copy {
    fn offset(self, check: &Check) -> (u32, bool);
}

impl Address for u32 {
    #[inline(always)]
    fn offset(self, check: &Check) -> (u32, bool) {
        let offset = self.wrapping_add(check.bias as u32);
        (offset, (offset <= check.last) & (offset & check.low_bits == check.phase))
    }
}

impl Address for u64 {
    #[inline(always)]
    fn offset(self, check: &Check) -> (u32, bool) {
        let offset = self.wrapping_add(check.bias);
        (offset as u32, (offset <= check.last.into()) & (offset as u32 & check.low_bits == check.phase))
    }
}

#[inline(always)]
unsafe fn locate<V: Vector, A: Address>(from: *const u8, check: &Check, lanes: &LaneSet, into: &mut Located) {
    let all_offsets = into.offsets.0.as_chunks_mut().0;
    into.complete = lanes.narrow_into(
        &mut into.lanes,
        #[inline(always)]
        |warp| {
            // SAFETY: the caller passes a register of this class that has these warps.
            let addresses = unsafe { from.cast::<[A; 32]>().add(warp).read() };
            let (mut offsets, mut good) = ([0; 32], [0; 32]);
            for lane in 0..32 {
                let (offset, is_good) = addresses[lane].offset(check);
                (offsets[lane], good[lane]) = (offset, u32::from(is_good).wrapping_neg());
            }
            all_offsets[warp] = offsets;
            // SAFETY: the caller has the instructions.
            unsafe { V::pack(good) }
        },
    );
}

/// Where a half-warp is.
enum Spot<'a> {
    Run(*mut u8),
    Same(*mut u8),
    Spread(*mut u8, &'a Half),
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
                    visit(first, word as u16, spot(first));
                    visit(first + 16, (word >> 16) as u16, spot(first + 16));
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
            |first, mask| {
                visit(
                    first,
                    mask,
                    Spot::Spread(data.wrapping_add(origin as usize), &offsets.as_chunks().0[first / 16]),
                );
            },
        ),
    }
}

impl Spot<'_> {
    #[inline(always)]
    fn lane<T>(&self, lane: usize) -> *mut T {
        match *self {
            Spot::Run(start) => start.cast::<T>().wrapping_add(lane),
            Spot::Same(at) => at.cast(),
            Spot::Spread(base, offsets) => displaced(base, offsets[lane % 16]),
        }
    }
}

/// `lanes` is a register of `T::Lane` with the pattern's lanes, and `data` has the pattern's bytes.
#[inline(always)]
unsafe fn load<V: Vector, T: Stored>(lanes: *mut u8, data: *mut u8, pattern: &Pattern) {
    let takes_fourths = matches!(pattern.layout, Layout::Strided { dx: 16, .. });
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
                    Spot::Same(at) => values = [at.cast::<T>().read_unaligned().widen(); 16],
                    Spot::Run(at) if mask == u16::MAX => {
                        let stored = at.cast::<[T; 16]>().read_unaligned();
                        (0..16).for_each(|lane| values[lane] = stored[lane].widen());
                    }
                    Spot::Spread(base, _) if size_of::<T>() == 4 && takes_fourths && mask == u16::MAX => {
                        values = std::mem::transmute_copy(&V::read_fourths(base))
                    }
                    // A gather costs as much for one lane as for sixteen.
                    Spot::Spread(..) if mask.is_power_of_two() => {
                        let lane = mask.trailing_zeros() as usize;
                        return *to.add(lane) = spot.lane::<T>(lane).read_unaligned().widen();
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
                    V::write(to.cast(), std::mem::transmute_copy(&values), mask);
                } else {
                    bits(mask.into()).for_each(|lane| *to.add(lane) = values[lane % 16]);
                }
            }
        },
    );
}

/// As for `load`.
#[inline(always)]
unsafe fn store<V: Vector, T: Stored>(lanes: *mut u8, data: *mut u8, pattern: &Pattern) {
    let takes_fourths = matches!(pattern.layout, Layout::Strided { dx: 16, .. });
    for_each_spot::<T>(
        data,
        pattern,
        #[inline(always)]
        |first, mask, spot| {
            // SAFETY: by the contract above; memory is touched for lanes of `mask` only.
            unsafe {
                let values = &*lanes.cast::<T::Lane>().add(first).cast::<[T::Lane; 16]>();
                match spot {
                    Spot::Run(at) if mask == u16::MAX => {
                        let mut stored = [T::from_word(0); 16];
                        (0..16).for_each(|lane| stored[lane] = T::narrow(values[lane]));
                        at.cast::<[T; 16]>().write_unaligned(stored);
                    }
                    Spot::Spread(base, _) if size_of::<T>() == 4 && takes_fourths && mask == u16::MAX => {
                        V::write_fourths(base, std::mem::transmute_copy(values))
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
