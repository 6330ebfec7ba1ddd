//! Applies a pure scalar function across warps, in loops shaped for the compiler to vectorize.
#![allow(unsafe_code)]

use super::backend::Vector;
use super::{Class, Extent, LaneSet, Reg, Registers, Rule, bits};
use std::arch::asm;
use std::mem::MaybeUninit;

/// A type as which lanes are read or written.
pub(super) trait Lane: Copy {
    const CLASS: Option<Class>;
    /// A warp's values as a register holds them.
    type Warp: Copy;
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
    fn splat(bits: u64) -> Self::Warp;
    /// As a lane of a result is held until `close`.
    type Result: Copy;
    /// `bit` is `1 << lane`.
    fn pick(warp: &Self::Warp, lane: usize, bit: u32) -> Self;
    fn hold(self) -> Self::Result;
    /// Needs the instructions of `V`.
    unsafe fn close<V: Vector>(lanes: [Self::Result; 32]) -> Self::Warp;
}

macro_rules! plain_lanes {
    ($($ty:ty: $class:expr, $from:expr, $to:expr;)*) => {$(
        impl Lane for $ty {
            const CLASS: Option<Class> = $class;
            type Warp = [Self; 32];
            type Result = Self;
            #[inline(always)]
            fn from_bits(bits: u64) -> Self { $from(bits) }
            #[inline(always)]
            fn to_bits(self) -> u64 { $to(self) }
            #[inline(always)]
            fn splat(bits: u64) -> Self::Warp { [Lane::from_bits(bits); 32] }
            #[inline(always)]
            fn pick(warp: &Self::Warp, lane: usize, _: u32) -> Self { warp[lane] }
            #[inline(always)]
            fn hold(self) -> Self { self }
            #[inline(always)]
            unsafe fn close<V: Vector>(lanes: [Self; 32]) -> Self::Warp { lanes }
        }
    )*};
}

plain_lanes! {
    (): None, |_| (), |()| 0;
    u32: Some(Class::Narrow), |bits| bits as u32, u64::from;
    i32: Some(Class::Narrow), |bits| bits as i32, |value| value as u32 as u64;
    f32: Some(Class::Narrow), |bits| f32::from_bits(bits as u32), |value| u64::from(f32::to_bits(value));
    u64: Some(Class::Wide), u64::from, u64::from;
    i64: Some(Class::Wide), u64::cast_signed, i64::cast_unsigned;
    f64: Some(Class::Wide), f64::from_bits, f64::to_bits;
}

impl Lane for bool {
    const CLASS: Option<Class> = Some(Class::Predicate);
    type Warp = u32;
    type Result = u32;

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        bits != 0
    }

    #[inline(always)]
    fn to_bits(self) -> u64 {
        self.into()
    }

    #[inline(always)]
    fn splat(bits: u64) -> u32 {
        if bits != 0 { u32::MAX } else { 0 }
    }

    #[inline(always)]
    fn pick(warp: &u32, _: usize, bit: u32) -> Self {
        warp & bit != 0
    }

    #[inline(always)]
    fn hold(self) -> u32 {
        u32::from(self).wrapping_neg()
    }

    #[inline(always)]
    unsafe fn close<V: Vector>(lanes: [u32; 32]) -> u32 {
        // SAFETY: the caller has the instructions.
        unsafe { V::pack(lanes) }
    }
}

/// A total function: it also runs on whatever the idle lanes of a warp hold.
pub(super) trait Pure {
    type A: Lane;
    type B: Lane;
    type C: Lane;
    type Out: Lane;
    const RULE: Rule;
    fn op() -> &'static LaneOp;
    fn apply(a: Self::A, b: Self::B, c: Self::C) -> Self::Out;
}

pub(super) struct Operands {
    pub out: *mut u8,
    /// Null for an operand that is `uniform`.
    pub sources: [*const u8; 3],
    pub uniform: [u64; 3],
    pub warps: u32,
}

pub(crate) struct LaneOp {
    pub name: &'static str,
    pub rule: Rule,
    pub sources: [Option<Class>; 3],
    pub result: Class,
    pub scalar: fn(u64, u64, u64) -> u64,
    /// `Registers::compute`, compiled for this operation.
    pub(super) compute: fn(&mut Registers, &[Reg; 4], &LaneSet, &Extent, bool),
    pub(super) vector: [unsafe fn(&Operands); 3],
}

impl LaneOp {
    /// Whether each bit of its result depends on at most one bit of each operand, besides a shift's distance.
    pub fn only_routes_bits(&self) -> bool {
        use Rule::*;
        let family = self.name.split('_').next().unwrap_or_default();
        matches!(self.rule, Copy | And | Or | Widen(_) | Select | ShiftLeft | ShiftRight(_))
            || matches!(family, "AND" | "OR" | "XOR" | "NOT" | "HIGH" | "JOIN" | "EXTEND" | "FUNNEL" | "PERMUTE")
    }
}

#[inline]
pub(super) fn scalar<P: Pure>(a: u64, b: u64, c: u64) -> u64 {
    P::apply(Lane::from_bits(a), Lane::from_bits(b), Lane::from_bits(c)).to_bits()
}

#[repr(align(64))]
struct Aligned<T>(T);

static LANE_BITS: [u32; 32] = {
    let (mut bits, mut lane) = ([0; 32], 0);
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// Where warp 0 of an operand is, and a mask for the distance to another.
#[inline(always)]
fn cursor<T: Lane>(
    operands: &Operands,
    index: usize,
    spare: &mut Aligned<MaybeUninit<T::Warp>>,
) -> (*const T::Warp, usize) {
    let lanes = operands.sources[index];
    let splat: *const T::Warp = spare.0.write(T::splat(operands.uniform[index]));
    let mut first = std::hint::select_unpredictable(lanes.is_null(), splat, lanes.cast());
    let mut mask = usize::from(!lanes.is_null()).wrapping_neg();
    // If the compiler could see which operands are uniform, it would load those lane by lane, in loops of their own.
    // SAFETY: there is no instruction, and both values come back as they are.
    unsafe { asm!("/* {} {} */", inout(reg) first, inout(reg) mask, options(pure, readonly, nostack, preserves_flags)) }
    (first, mask)
}

/// The cursor's register must have the warp.
#[inline(always)]
unsafe fn at_warp<'a, W>((first, mask): (*const W, usize), warp: usize) -> &'a W {
    // SAFETY: by the contract above, or it is the one warp of a uniform operand.
    unsafe { &*first.byte_add((warp * size_of::<W>()) & mask) }
}

/// Each pointer must be to an aligned register of its class that has all of `operands.warps`.
#[inline(always)]
pub(super) unsafe fn sweep<V: Vector, P: Pure>(operands: &Operands) {
    if P::Out::CLASS == Some(Class::Predicate) && P::A::CLASS == Some(Class::Predicate) {
        // SAFETY: an operation whose first operand is a predicate has no other kind.
        return unsafe { sweep_predicates::<P>(operands) };
    }
    let mut spare = (Aligned(MaybeUninit::uninit()), Aligned(MaybeUninit::uninit()), Aligned(MaybeUninit::uninit()));
    let a = cursor::<P::A>(operands, 0, &mut spare.0);
    let b = cursor::<P::B>(operands, 1, &mut spare.1);
    let c = cursor::<P::C>(operands, 2, &mut spare.2);
    let out = operands.out.cast::<<P::Out as Lane>::Warp>();
    // If the compiler could see the bits, it would treat some lanes specially and give up on vectors.
    let reads_flags = [P::A::CLASS, P::B::CLASS, P::C::CLASS].contains(&Some(Class::Predicate));
    let lane_bits = if reads_flags { std::hint::black_box(&LANE_BITS) } else { &LANE_BITS };
    for warp in bits(operands.warps) {
        // SAFETY: by the contract above. A warp is read whole before it is written, so operands may alias.
        unsafe {
            let (a, b, c) = (at_warp(a, warp), at_warp(b, warp), at_warp(c, warp));
            let mut results = [P::Out::from_bits(0).hold(); 32];
            for (lane, &bit) in lane_bits.iter().enumerate() {
                results[lane] =
                    P::apply(P::A::pick(a, lane, bit), P::B::pick(b, lane, bit), P::C::pick(c, lane, bit)).hold();
            }
            out.add(warp).write(P::Out::close::<V>(results));
        }
    }
}

/// As `sweep`, a word at a time. The operation's truth table is known when this is compiled.
#[inline(always)]
unsafe fn sweep_predicates<P: Pure>(operands: &Operands) {
    for warp in bits(operands.warps) {
        let word = |index: usize| match operands.sources[index].cast::<u32>() {
            lanes if lanes.is_null() => bool::splat(operands.uniform[index]),
            // SAFETY: the register has this warp.
            lanes => unsafe { *lanes.add(warp) },
        };
        let (words, mut result) = ([word(0), word(1), word(2)], 0);
        for row in 0..8 {
            let lanes = |index: usize| if row >> index & 1 == 1 { words[index] } else { !words[index] };
            if scalar::<P>(row & 1, row >> 1 & 1, row >> 2) != 0 {
                result |= lanes(0) & lanes(1) & lanes(2);
            }
        }
        // SAFETY: as above.
        unsafe { operands.out.cast::<u32>().add(warp).write(result) }
    }
}

/// Declares lane operations: `NAME, rule, |a: T, b: U| -> R { .. }`.
macro_rules! lane_ops {
    ($($name:ident, $rule:expr, |$($parameter:ident: $ty:ty),+| -> $out:ty $body:block)*) => {
        $(lane_ops!(@one $name, $rule, $out, $body, $($parameter: $ty,)+ _unused: (), _spare: (),);)*
        #[cfg(test)]
        pub(crate) static ALL: &[&LaneOp] = &[$(&$name),*];
    };
    (@one $name:ident, $rule:expr, $out:ty, $body:block, $a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty, $($rest:tt)*) => {
        #[allow(unsafe_code)]
        pub(crate) static $name: LaneOp = {
            use $crate::lanes::sweep::{Lane, Operands, Pure, scalar, sweep};
            struct Op;
            impl Pure for Op {
                type A = $A;
                type B = $B;
                type C = $C;
                type Out = $out;
                const RULE: Rule = $rule;
                #[inline(always)]
                fn op() -> &'static LaneOp { &$name }
                #[inline(always)]
                fn apply($a: $A, $b: $B, $c: $C) -> $out $body
            }
            LaneOp {
                name: stringify!($name),
                rule: $rule,
                sources: [<$A>::CLASS, <$B>::CLASS, <$C>::CLASS],
                result: <$out>::CLASS.unwrap(),
                scalar: scalar::<Op>,
                compute: $crate::lanes::Registers::compute_as::<Op>,
                vector: $crate::lanes::backend::versions!(sweep<Op>(operands: &Operands)),
            }
        };
    };
}
pub(super) use lane_ops;
