//! A run of bytes that every thread of a block has, at the same strides.
//!
//! It stands for one strided access, or for the union of several with equal strides, such as those of a loop.

use super::{Geometry, LaneSet, Layout, Pattern};
use num_integer::Integer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stripe {
    pub dx: i64,
    pub dy: i64,
    /// The bounds of the first thread's bytes.
    pub start: i64,
    pub end: i64,
}

impl Stripe {
    /// `None` for a scattered access.
    #[inline]
    pub fn of(pattern: &Pattern) -> Option<Self> {
        let Layout::Strided { start, dx, dy } = pattern.layout() else { return None };
        Some(Self { dx, dy, start, end: start + i64::from(pattern.size()) })
    }

    /// The same access with another's strides, if its lanes leave those free: one lane both, and one row the step to the next.
    #[inline]
    pub fn like(self, other: Self, lanes: &LaneSet, geometry: &Geometry) -> Self {
        let ((x, y), (last_x, last_y)) = (geometry.position(lanes.first()), geometry.position(lanes.last()));
        if y != last_y || x != last_x && self.dx != other.dx {
            return self;
        }
        let shift = (self.dx - other.dx) * x + (self.dy - other.dy) * y;
        Self { start: self.start + shift, end: self.end + shift, ..other }
    }

    /// As one access, of [`Stripe::size`] bytes a thread.
    #[inline]
    pub fn layout(self) -> Layout<'static> {
        Layout::Strided { start: self.start, dx: self.dx, dy: self.dy }
    }

    #[inline]
    pub fn size(self) -> u32 {
        (self.end - self.start) as u32
    }

    /// How far it lies from `earlier`, if their strides agree.
    #[inline]
    pub fn shift_from(self, earlier: Self) -> Option<i64> {
        ((self.dx, self.dy) == (earlier.dx, earlier.dy)).then(|| self.start.wrapping_sub(earlier.start))
    }

    /// The stripe around both, if their strides agree.
    #[inline]
    pub fn join(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        ((self.dx, self.dy) == (other.dx, other.dy)).then_some(Self { start, end, ..self })
    }

    /// Whether the two keep to different columns of an array whose rows are a block's, as a pivot and the rest do.
    #[inline]
    pub fn is_beside(self, other: Self, geometry: &Geometry) -> bool {
        let pitch = self.dy.abs().max(other.dy.abs());
        let columns = |own: Self| {
            let reach = own.dx * (geometry.width() - 1);
            (own.start + reach.min(0), own.end - own.start + reach.abs())
        };
        let ((first, length), (others_first, others_length)) = (columns(self), columns(other));
        let is_of_array = |own: Self| own.dy == 0 || own.dy.abs() == pitch;
        pitch > 0
            && is_of_array(self)
            && is_of_array(other)
            && (length..=pitch - others_length).contains(&(others_first - first).rem_euclid(pitch))
    }

    /// Whether each keeps to the gaps of the other, as odd and even elements do, or neighbouring diagonals.
    pub fn interleaves(self, other: Self) -> bool {
        let period = [self.dx, self.dy, other.dx, other.dy].into_iter().fold(0, |all, step| all.gcd(&step));
        let room = self.end - self.start..=period - (other.end - other.start);
        period > 0 && room.contains(&(other.start - self.start).rem_euclid(period))
    }

    /// Whether each thread's bytes belong to that thread alone.
    #[inline]
    pub fn is_private(self, geometry: &Geometry) -> bool {
        let (dx, dy, size) = (self.dx.unsigned_abs(), self.dy.unsigned_abs(), self.start.abs_diff(self.end));
        let (width, rows) = (u64::from(geometry.shape[0]), u64::from(geometry.shape[1] * geometry.shape[2]));
        dx >= size && dy >= dx * (width - 1) + size || dy >= size && dx >= dy * (rows - 1) + size
    }
}
