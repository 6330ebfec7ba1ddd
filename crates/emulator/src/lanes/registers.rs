//! The registers of one call frame, for every thread of a block.
#![allow(unsafe_code)]

use super::backend::{Backend, versions};
use super::geometry::Extent;
use super::moves::{blend, fill};
use super::sweep::{Lane, Operands, Pure, scalar};
use super::{Affine, Geometry, LaneOp, LaneSet, bits, ops};
use std::rc::Rc;

pub(crate) type Reg = u32;

/// Types under 32 bits are narrow, and their upper bits mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Predicate,
    Narrow,
    Wide,
}

impl Class {
    pub fn of_bits(bits: u32) -> Self {
        match bits {
            1 => Class::Predicate,
            ..=32 => Class::Narrow,
            _ => Class::Wide,
        }
    }

    pub fn copy(self) -> &'static LaneOp {
        [&ops::MOVE_PRED, &ops::MOVE_32, &ops::MOVE_64][self as usize]
    }

    pub fn select(self) -> &'static LaneOp {
        [&ops::SELECT_PRED, &ops::SELECT_32, &ops::SELECT_64][self as usize]
    }

    pub(super) fn warp_bytes(self) -> usize {
        [4, 128, 256][self as usize]
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Slot {
    /// What the register holds, if `is_affine`.
    value: Affine,
    /// The warps in which `lanes` is out of date.
    stale: u32,
    is_affine: bool,
    is_uniform: bool,
    class: Class,
    lanes: *mut u8,
}

/// Stands for an operand that an operation does not have.
const UNUSED: Slot = Slot {
    value: Affine { base: 0, dx: 0, dy: 0, dz: 0 },
    stale: u32::MAX,
    is_affine: true,
    is_uniform: true,
    class: Class::Narrow,
    lanes: std::ptr::null_mut(),
};

impl Slot {
    #[inline(always)]
    fn reset(&mut self, value: Affine) {
        (self.value, self.is_affine, self.is_uniform, self.stale) = (value, true, value.is_uniform(), u32::MAX);
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "read through pointers")] [u8; 64]);

/// Methods that write take `keep`: whether lanes outside the given set must keep their values.
pub(crate) struct Registers {
    /// Each slot points to its own part of `_arena`, with room for all the warps of `geometry`.
    slots: Box<[Slot]>,
    /// Room for a wide register.
    pub(super) spare: *mut u8,
    _arena: Vec<Line>,
    /// A bit per warp of the block.
    all_warps: u32,
    backend: Backend,
    pub(super) geometry: Rc<Geometry>,
}

impl Registers {
    /// All start as zero.
    pub fn new(classes: &[Class], geometry: Rc<Geometry>) -> Self {
        let lines = |class: Class| (class.warp_bytes() * geometry.warps()).div_ceil(64);
        let total = lines(Class::Wide) + classes.iter().map(|&class| lines(class)).sum::<usize>();
        let mut arena = vec![Line([0; 64]); total];
        let mut next = arena.as_mut_ptr();
        let mut take = |class| {
            let start = next;
            next = next.wrapping_add(lines(class));
            start.cast::<u8>()
        };
        let spare = take(Class::Wide);
        let slot = |&class| Slot { class, lanes: take(class), ..UNUSED };
        let slots = classes.iter().map(slot).collect();
        Self {
            slots,
            spare,
            _arena: arena,
            all_warps: u32::MAX >> (32 - geometry.warps()),
            backend: geometry.backend,
            geometry,
        }
    }

    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    #[inline]
    pub fn class(&self, reg: Reg) -> Class {
        self.slots[reg as usize].class
    }

    #[inline]
    pub fn affine(&self, reg: Reg) -> Option<Affine> {
        let slot = &self.slots[reg as usize];
        slot.is_affine.then_some(slot.value)
    }

    #[inline]
    pub fn uniform(&self, reg: Reg) -> Option<u64> {
        let slot = &self.slots[reg as usize];
        slot.is_uniform.then_some(slot.value.base)
    }

    /// The value of a register that is not affine, if all of `lanes` turn out to hold the same.
    #[inline]
    pub fn agreed(&mut self, reg: Reg, lanes: &LaneSet) -> Option<Affine> {
        let (slot, first, last) = (&self.slots[reg as usize], lanes.first(), lanes.last());
        assert!(last < self.geometry.x.len() && !slot.is_affine);
        // SAFETY: both lanes are within the geometry.
        let (value, other) = unsafe {
            match slot.class {
                Class::Wide => (*slot.lanes.cast::<u64>().add(first), *slot.lanes.cast::<u64>().add(last)),
                Class::Narrow => {
                    ((*slot.lanes.cast::<u32>().add(first)).into(), (*slot.lanes.cast::<u32>().add(last)).into())
                }
                Class::Predicate => return None,
            }
        };
        if value != other || first == last {
            return (first == last).then(|| Affine::uniform(value));
        }
        let sources = [slot.lanes.cast_const(), std::ptr::null(), std::ptr::null()];
        let operands = Operands { out: self.spare, sources, uniform: [value; 3], warps: lanes.warp_bits() };
        self.run(if slot.class == Class::Wide { &ops::NE_64 } else { &ops::NE_32 }, operands);
        // SAFETY: the spare has more than a word per warp.
        let differs = unsafe { std::slice::from_raw_parts(self.spare.cast::<u32>(), self.geometry.warps()) };
        lanes.warps().all(|warp| differs[warp] & lanes.word(warp) == 0).then(|| Affine::uniform(value))
    }

    /// Gives all lanes a value.
    #[inline(always)]
    pub fn reset(&mut self, reg: Reg, value: Affine) {
        let slot = &mut self.slots[reg as usize];
        slot.reset(value.wrapped(slot.class));
    }

    #[inline(always)]
    pub fn set(&mut self, reg: Reg, value: Affine, lanes: &LaneSet, keep: bool) {
        if keep {
            self.merge_affine(reg, (value.base, value.dx), (value.dy, value.dz), lanes)
        } else {
            self.reset(reg, value)
        }
    }

    /// Takes the value in pieces, which keeps it out of memory in the callers.
    #[inline(never)]
    fn merge_affine(&mut self, reg: Reg, (base, dx): (u64, i64), (dy, dz): (i64, i64), lanes: &LaneSet) {
        let (class, value) = (self.class(reg), Affine { base, dx, dy, dz });
        if self.affine(reg) != Some(value.wrapped(class)) {
            self.write_out(self.spare, class, value, lanes.warp_bits());
            self.merge(reg, self.spare, lanes);
        }
    }

    /// `from` is the lanes of a register of the same class and geometry.
    fn merge(&mut self, reg: Reg, from: *const u8, lanes: &LaneSet) {
        let out = self.open(reg, true);
        assert!(lanes.warp_bits() & !self.all_warps == 0);
        let blend = versions!(blend(to: *mut u8, from: *const u8, class: Class, lanes: &LaneSet));
        // SAFETY: both are slots of this class, and have these lanes.
        unsafe { self.backend.pick(&blend)(out, from, self.class(reg), lanes) }
    }

    #[inline(always)]
    fn run(&self, op: &LaneOp, mut operands: Operands) {
        operands.warps &= self.all_warps;
        // SAFETY: the callers in this module pass slots of the operation's classes, which have room for `all_warps`.
        unsafe { self.backend.pick(&op.vector)(&operands) }
    }

    fn write_out(&self, to: *mut u8, class: Class, value: Affine, warps: u32) {
        let fill = versions!(fill(to: *mut u8, class: Class, value: Affine, warps: u32, geometry: &Geometry));
        // SAFETY: `to` is a slot of this class, or the spare.
        unsafe { self.backend.pick(&fill)(to, class, value, warps & self.all_warps, &self.geometry) }
    }

    /// The register's lanes, up to date in `warps`.
    #[inline(always)]
    pub(super) fn lanes(&mut self, reg: Reg, warps: u32) -> *mut u8 {
        let slot = &mut self.slots[reg as usize];
        let (lanes, stale) = (slot.lanes, warps & slot.stale);
        if stale != 0 {
            self.fill(reg, stale);
        }
        lanes
    }

    #[inline(never)]
    fn fill(&mut self, reg: Reg, warps: u32) {
        let slot = &mut self.slots[reg as usize];
        slot.stale &= !warps;
        let Slot { lanes, class, value, .. } = *slot;
        self.write_out(lanes, class, value, warps);
    }

    /// Readies a register to be written lane by lane.
    #[inline(always)]
    pub fn open(&mut self, reg: Reg, keep: bool) -> *mut u8 {
        let lanes = self.lanes(reg, if keep { self.all_warps } else { 0 });
        let slot = &mut self.slots[reg as usize];
        (slot.is_affine, slot.is_uniform, slot.stale) = (false, false, 0);
        lanes
    }

    /// `regs` is the result, then the operands.
    #[inline(always)]
    pub fn compute(&mut self, op: &LaneOp, regs: &[Reg; 4], lanes: &LaneSet, extent: &Extent, keep: bool) {
        (op.compute)(self, regs, lanes, extent, keep);
    }

    /// With the operation known, the tests of its types, rule and unused operands compile away.
    pub(super) fn compute_as<P: Pure>(&mut self, regs: &[Reg; 4], lanes: &LaneSet, extent: &Extent, keep: bool) {
        let classes = [P::A::CLASS, P::B::CLASS, P::C::CLASS];
        let slot =
            |index: usize| if classes[index].is_some() { &self.slots[regs[index + 1] as usize] } else { &UNUSED };
        let (a, b, c) = (slot(0), slot(1), slot(2));
        let affine = if a.is_uniform & b.is_uniform & c.is_uniform {
            Some(Affine::uniform(scalar::<P>(a.value.base, b.value.base, c.value.base)))
        } else if a.is_affine & b.is_affine & c.is_affine {
            P::RULE.apply([&a.value, &b.value, &c.value], classes[0].unwrap_or(a.class), extent)
        } else {
            None
        };
        let class = P::Out::CLASS.unwrap_or(Class::Narrow);
        match affine {
            Some(value) if keep => {
                return self.merge_affine(regs[0], (value.base, value.dx), (value.dy, value.dz), lanes);
            }
            Some(value) => return self.slots[regs[0] as usize].reset(value.wrapped(class)),
            None => {}
        }
        let ready =
            |slot: &Slot, class| slot.is_uniform | (slot.stale & lanes.warp_bits() == 0) & (Some(slot.class) == class);
        let source =
            |slot: &Slot| std::hint::select_unpredictable(slot.is_uniform, std::ptr::null(), slot.lanes.cast_const());
        let (sources, uniform) = ([source(a), source(b), source(c)], [a.value.base, b.value.base, c.value.base]);
        let operands_ready = ready(a, classes[0]) & ready(b, classes[1]) & ready(c, classes[2]);
        let result = &mut self.slots[regs[0] as usize];
        if !operands_ready | keep | (result.class != class) {
            return self.compute_lanes(P::op(), regs, lanes, keep);
        }
        (result.is_affine, result.is_uniform, result.stale) = (false, false, 0);
        let out = result.lanes;
        self.run(P::op(), Operands { out, sources, uniform, warps: lanes.warp_bits() });
    }

    /// The operands of an operation whose result goes to the spare.
    #[inline(always)]
    fn operands(&mut self, op: &LaneOp, regs: &[Reg; 4], warps: u32) -> Operands {
        let mut operands = Operands { out: self.spare, sources: [std::ptr::null(); 3], uniform: [0; 3], warps };
        for index in 0..3 {
            let slot = &self.slots[regs[index + 1] as usize];
            if slot.is_uniform {
                operands.uniform[index] = slot.value.base;
            } else {
                assert!(op.sources[index] == Some(slot.class), "operand of {}", op.name);
                operands.sources[index] = self.lanes(regs[index + 1], warps);
            }
        }
        operands
    }

    /// Those of `lanes` for which a test holds of the first operand in `regs`, or of what `op` makes of them all. The
    /// test's other operands are numbers.
    #[inline]
    pub(super) fn probe(
        &mut self,
        op: Option<&LaneOp>,
        regs: &[Reg; 4],
        (test, [second, third]): (&LaneOp, [u64; 2]),
        lanes: &LaneSet,
    ) -> LaneSet {
        let warps = lanes.warp_bits();
        let tested = match (op, self.uniform(regs[1])) {
            (None, Some(value)) if (test.scalar)(value, second, third) == 0 => return LaneSet::default(),
            (None, Some(_)) => return lanes.clone(),
            (None, None) => self.lanes(regs[1], warps),
            (Some(op), _) => {
                let operands = self.operands(op, regs, warps);
                self.run(op, operands);
                self.spare
            }
        };
        assert!(
            test.result == Class::Predicate && test.sources[0] == Some(op.map_or(self.class(regs[1]), |op| op.result))
        );
        let (mut flags, sources) = ([0u32; 32], [tested.cast_const(), std::ptr::null(), std::ptr::null()]);
        self.run(test, Operands { out: flags.as_mut_ptr().cast(), sources, uniform: [0, second, third], warps });
        let mut found = LaneSet::default();
        if flags.iter().any(|&word| word != 0) {
            lanes.warps().for_each(|warp| found.set_word(warp, flags[warp] & lanes.word(warp)));
        }
        found
    }

    #[inline(never)]
    fn compute_lanes(&mut self, op: &LaneOp, regs: &[Reg; 4], lanes: &LaneSet, keep: bool) {
        let mut operands = self.operands(op, regs, lanes.warp_bits());
        assert!(op.result == self.class(regs[0]), "result of {}", op.name);
        if keep && lanes.warps().any(|warp| lanes.word(warp) != u32::MAX) {
            self.run(op, operands);
            self.merge(regs[0], self.spare, lanes);
        } else {
            operands.out = self.open(regs[0], keep);
            self.run(op, operands);
        }
    }

    /// Copies a register of another frame of the same block.
    pub fn copy_from(&mut self, reg: Reg, other: &Self, source: Reg, lanes: &LaneSet, keep: bool) {
        let from = &other.slots[source as usize];
        assert!(self.all_warps == other.all_warps);
        if (from.class, self.class(reg), from.is_affine, keep) == (Class::Predicate, Class::Narrow, false, false) {
            assert!(other.holds(lanes));
            self.open(reg, false);
            for warp in lanes.warps() {
                // SAFETY: a predicate slot has a word per warp.
                let flags = unsafe { *from.lanes.cast::<u32>().add(warp) };
                self.put_narrow(reg, warp, std::array::from_fn(|lane| u32::from(flags & 1 << lane != 0)));
            }
        } else if from.class != self.class(reg) && !(from.class == Class::Predicate && from.is_uniform) {
            self.open(reg, keep);
            lanes.iter().for_each(|lane| self.put(reg, lane, other.get(source, lane)));
        } else if from.is_affine {
            self.set(reg, from.value, lanes, keep);
        } else {
            self.open(reg, keep);
            self.merge(reg, from.lanes, lanes);
        }
    }

    #[inline]
    pub fn get(&self, reg: Reg, lane: usize) -> u64 {
        let slot = &self.slots[reg as usize];
        assert!(lane < self.geometry.x.len());
        if slot.is_affine {
            return Affine::uniform(slot.value.at(self.geometry.point(lane))).wrapped(slot.class).base;
        }
        // SAFETY: the lane is within the geometry.
        unsafe {
            match slot.class {
                Class::Predicate => u64::from(*slot.lanes.cast::<u32>().add(lane / 32) >> (lane % 32) & 1),
                Class::Narrow => u64::from(*slot.lanes.cast::<u32>().add(lane)),
                Class::Wide => *slot.lanes.cast::<u64>().add(lane),
            }
        }
    }

    /// Writes one lane of a register that is open.
    #[inline]
    pub fn put(&mut self, reg: Reg, lane: usize, value: u64) {
        let slot = &self.slots[reg as usize];
        assert!(lane < self.geometry.x.len());
        // SAFETY: the lane is within the geometry.
        unsafe {
            match slot.class {
                Class::Predicate => {
                    let word = &mut *slot.lanes.cast::<u32>().add(lane / 32);
                    *word = *word & !(1 << (lane % 32)) | u32::from(value != 0) << (lane % 32);
                }
                Class::Narrow => *slot.lanes.cast::<u32>().add(lane) = value as u32,
                Class::Wide => *slot.lanes.cast::<u64>().add(lane) = value,
            }
        }
    }

    /// A predicate's bit per lane.
    #[inline]
    pub fn flags(&mut self, reg: Reg, warps: u32) -> &[u32] {
        assert!(self.class(reg) == Class::Predicate);
        // SAFETY: a predicate slot has a word per warp.
        unsafe { std::slice::from_raw_parts(self.lanes(reg, warps).cast(), self.geometry.warps()) }
    }

    #[inline]
    pub fn narrow(&mut self, reg: Reg, warps: u32) -> &[u32] {
        assert!(self.class(reg) == Class::Narrow);
        // SAFETY: a narrow slot has a word per lane.
        unsafe { std::slice::from_raw_parts(self.lanes(reg, warps).cast(), self.geometry.x.len()) }
    }

    pub fn warp(&mut self, reg: Reg, warp: usize) -> [u64; 32] {
        match self.uniform(reg) {
            Some(value) => [value; 32],
            None if self.class(reg) == Class::Narrow => {
                let (lanes, mut wide) = (&self.narrow(reg, 1 << warp)[warp * 32..][..32], [0; 32]);
                wide.iter_mut().zip(lanes).for_each(|(wide, &lane)| *wide = lane.into());
                wide
            }
            None if self.class(reg) == Class::Wide && warp < self.geometry.warps() => {
                // SAFETY: the slot is wide and has this warp.
                unsafe { self.lanes(reg, 1 << warp).cast::<[u64; 32]>().add(warp).read() }
            }
            None => std::array::from_fn(|lane| self.get(reg, warp * 32 + lane)),
        }
    }

    /// Writes the lanes in `word` of a register that is open.
    pub fn put_warp(&mut self, reg: Reg, warp: usize, word: u32, values: &[u64; 32]) {
        if word == u32::MAX && self.class(reg) == Class::Narrow {
            let mut narrow = [0; 32];
            narrow.iter_mut().zip(values).for_each(|(narrow, &value)| *narrow = value as u32);
            self.put_narrow(reg, warp, narrow);
        } else if word == u32::MAX && self.class(reg) == Class::Wide && warp < self.geometry.warps() {
            // SAFETY: the slot is wide and has this warp.
            unsafe { self.slots[reg as usize].lanes.cast::<[u64; 32]>().add(warp).write(*values) }
        } else {
            bits(word).for_each(|lane| self.put(reg, warp * 32 + lane, values[lane]));
        }
    }

    /// Writes a whole warp of a register that is open.
    #[inline]
    pub fn put_narrow(&mut self, reg: Reg, warp: usize, values: [u32; 32]) {
        let slot = &self.slots[reg as usize];
        assert!(slot.class == Class::Narrow && warp < self.geometry.warps());
        // SAFETY: the slot is narrow and has this warp.
        unsafe { slot.lanes.cast::<[u32; 32]>().add(warp).write(values) }
    }

    /// As `put_narrow`, for a predicate.
    #[inline]
    pub fn put_flags(&mut self, reg: Reg, warp: usize, flags: u32) {
        let slot = &self.slots[reg as usize];
        assert!(slot.class == Class::Predicate && warp < self.geometry.warps());
        // SAFETY: a predicate slot has a word per warp.
        unsafe { slot.lanes.cast::<u32>().add(warp).write(flags) }
    }
}
