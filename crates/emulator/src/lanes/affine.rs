//! Values of the form `base + dx * x + dy * y + dz * z`, which cost one scalar operation for a whole block.

use super::Class;
use super::geometry::Extent;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub base: u64,
    pub dx: i64,
    pub dy: i64,
    pub dz: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compare {
    Equal,
    Unequal,
    Less,
    AtMost,
}

/// How an operation acts on affine operands. A `bool` says whether they are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    None,
    Copy,
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    MultiplyWide(bool),
    Widen(bool),
    ShiftLeft,
    ShiftRight(bool),
    And,
    Or,
    Minimum(bool),
    Maximum(bool),
    Compare(Compare, bool),
    Select,
}

/// An affine value that does not wrap over some lanes: its exact value at their corner, and its bounds.
pub(crate) struct Bounds {
    pub corner: i64,
    pub low: i64,
    pub high: i64,
}

impl Class {
    #[inline(always)]
    fn bits(self) -> u64 {
        if self == Class::Wide { 64 } else { 32 }
    }
}

impl Affine {
    #[inline(always)]
    pub fn uniform(base: u64) -> Self {
        Self { base, dx: 0, dy: 0, dz: 0 }
    }

    /// A thread's own position along one axis.
    #[inline(always)]
    pub fn axis(axis: usize) -> Self {
        Self { base: 0, dx: (axis == 0).into(), dy: (axis == 1).into(), dz: (axis == 2).into() }
    }

    /// The bits of all its strides.
    #[inline(always)]
    pub fn stride_bits(&self) -> i64 {
        self.dx | self.dy | self.dz
    }

    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        self.stride_bits() == 0
    }

    #[inline(always)]
    pub fn at(&self, [x, y, z]: [i64; 3]) -> u64 {
        let steps = self.dx.wrapping_mul(x).wrapping_add(self.dy.wrapping_mul(y)).wrapping_add(self.dz.wrapping_mul(z));
        self.base.wrapping_add_signed(steps)
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self {
            base: self.base.wrapping_add(other.base),
            dx: self.dx.wrapping_add(other.dx),
            dy: self.dy.wrapping_add(other.dy),
            dz: self.dz.wrapping_add(other.dz),
        }
    }

    #[inline(always)]
    fn scaled(self, factor: u64) -> Self {
        let scale = |stride: i64| stride.wrapping_mul(factor as i64);
        Self { base: self.base.wrapping_mul(factor), dx: scale(self.dx), dy: scale(self.dy), dz: scale(self.dz) }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Option<Self> {
        if other.is_uniform() {
            Some(self.scaled(other.base))
        } else {
            self.is_uniform().then(|| other.scaled(self.base))
        }
    }

    #[inline(always)]
    pub fn wrapped(self, class: Class) -> Self {
        let unused = 64 - class.bits();
        let wrap = |stride: i64| stride << unused >> unused;
        Self { base: self.base << unused >> unused, dx: wrap(self.dx), dy: wrap(self.dy), dz: wrap(self.dz) }
    }

    #[inline(always)]
    pub fn bounds(&self, class: Class, signed: bool, extent: &Extent) -> Option<Bounds> {
        // With strides below this, no sum over a block overflows.
        const STRIDE_LIMIT: u64 = 1 << 48;
        let bits = self.at(extent.corner());
        let (corner, least, most) = match (class, signed) {
            (Class::Wide, _)
                if self.dx.unsigned_abs() | self.dy.unsigned_abs() | self.dz.unsigned_abs() >= STRIDE_LIMIT =>
            {
                return None;
            }
            (Class::Wide, _) => (bits as i64, if signed { i64::MIN } else { 0 }, i64::MAX),
            (_, true) => (bits as i32 as i64, i32::MIN.into(), i32::MAX.into()),
            (_, false) => (bits as u32 as i64, 0, u32::MAX.into()),
        };
        let (across, down, deep) = (self.dx * extent.across, self.dy * extent.down, self.dz * extent.deep);
        let low = corner.checked_add(across.min(0) + down.min(0) + deep.min(0))?;
        let high = corner.checked_add(across.max(0) + down.max(0) + deep.max(0))?;
        (least <= low && high <= most).then_some(Bounds { corner, low, high })
    }

    /// The value with these strides that is `corner` at the extent's corner.
    #[inline(always)]
    pub fn through(self, corner: i64, extent: &Extent) -> Self {
        Self { base: (corner as u64).wrapping_sub(Self { base: 0, ..self }.at(extent.corner())), ..self }
    }

    #[inline(always)]
    fn widened(self, signed: bool, extent: &Extent) -> Option<Self> {
        Some(self.through(self.bounds(Class::Narrow, signed, extent)?.corner, extent))
    }

    #[inline(always)]
    fn shifted_right(self, by: u64, class: Class, signed: bool, extent: &Extent) -> Option<Self> {
        let bounds = self.bounds(class, signed, extent).filter(|_| by < class.bits())?;
        if bounds.low >> by == bounds.high >> by {
            return Some(Self::uniform((bounds.low >> by) as u64));
        }
        let exact = u64::from(self.stride_bits().trailing_zeros()) >= by;
        exact.then(|| {
            Self { base: 0, dx: self.dx >> by, dy: self.dy >> by, dz: self.dz >> by }
                .through(bounds.corner >> by, extent)
        })
    }

    /// `self & mask`, when the mask keeps all of the bits that vary between lanes, or none.
    #[inline(always)]
    fn masked(self, mask: u64, class: Class, extent: &Extent) -> Option<Self> {
        let bounds = self.bounds(class, false, extent)?;
        let up_to_highest = u64::MAX.checked_shr((bounds.low ^ bounds.high).leading_zeros()).unwrap_or(0);
        let varying = up_to_highest & u64::MAX.checked_shl(self.stride_bits().trailing_zeros()).unwrap_or(0);
        let corner = bounds.corner as u64 & mask;
        match mask & varying {
            0 => Some(Self::uniform(corner)),
            kept if kept == varying => Some(self.through(corner as i64, extent)),
            _ => None,
        }
    }
}

impl Rule {
    /// The result over the lanes in `extent`, if it is affine too. `class` is that of the first operand.
    #[inline(always)]
    pub fn apply(self, [a, b, c]: [&Affine; 3], class: Class, extent: &Extent) -> Option<Affine> {
        let (a, b) = (*a, *b);
        let varying_and_fixed =
            || if b.is_uniform() { Some((a, b.base)) } else { a.is_uniform().then_some((b, a.base)) };
        match self {
            Rule::None => None,
            Rule::Copy => Some(a),
            Rule::Add => Some(a.plus(b)),
            Rule::Subtract => Some(a.plus(b.scaled(u64::MAX))),
            Rule::Multiply => a.times(b),
            Rule::MultiplyAdd => Some(a.times(b)?.plus(*c)),
            Rule::MultiplyWide(signed) => a.widened(signed, extent)?.times(b.widened(signed, extent)?),
            Rule::Widen(signed) => a.widened(signed, extent),
            Rule::ShiftLeft => (b.is_uniform() && b.base < class.bits()).then(|| a.scaled(1 << b.base)),
            Rule::ShiftRight(signed) => a.shifted_right(b.is_uniform().then_some(b.base)?, class, signed, extent),
            Rule::And => {
                let (value, mask) = varying_and_fixed()?;
                value.masked(mask, class, extent)
            }
            Rule::Or => {
                let (value, set) = varying_and_fixed()?;
                Some(value.masked(!set, class, extent)?.plus(Affine::uniform(set)))
            }
            Rule::Minimum(signed) | Rule::Maximum(signed) => {
                let (left, right) = (a.bounds(class, signed, extent)?, b.bounds(class, signed, extent)?);
                let a_is_less = left.high <= right.low;
                (a_is_less || right.high <= left.low)
                    .then(|| if a_is_less == (self == Rule::Minimum(signed)) { a } else { b })
            }
            Rule::Compare(compare, signed) => {
                let (left, right) = (a.bounds(class, signed, extent)?, b.bounds(class, signed, extent)?);
                let apart = left.high < right.low || right.high < left.low;
                let (always, never) = match compare {
                    Compare::Equal => (false, apart),
                    Compare::Unequal => (apart, false),
                    Compare::Less => (left.high < right.low, left.low >= right.high),
                    Compare::AtMost => (left.high <= right.low, left.low > right.high),
                };
                (always || never).then(|| Affine::uniform(always.into()))
            }
            Rule::Select => Some(if c.base != 0 { a } else { b }),
        }
    }
}
