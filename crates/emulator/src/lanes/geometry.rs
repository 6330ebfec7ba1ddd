//! How a block's lanes map to thread indexes.

use super::backend::Backend;
use super::{LaneSet, MAX_THREADS};

/// Enough for a reciprocal to divide any row's number exactly.
const FRACTION_BITS: u32 = 21;

/// A block seen as rows: `x` is `threadIdx.x`, and `y` counts rows through all the planes.
pub struct Geometry {
    pub(super) x: Box<[u32]>,
    pub(super) y: Box<[u32]>,
    /// The reciprocal of the block's height, rounded up.
    pub(super) per_height: u32,
    pub(super) backend: Backend,
    /// Each lane's plane, for a block that extends along both its y and z axes. It is empty for any other.
    pub(super) z: Box<[u32]>,
    pub shape: [u32; 3],
    pub threads: usize,
}

/// A box around a set of lanes: its corner, and the distances to its far sides.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub x: i64,
    pub y: i64,
    pub z: i64,
    pub across: i64,
    pub down: i64,
    pub deep: i64,
}

impl Geometry {
    pub fn new(shape: [u32; 3]) -> Self {
        let threads = shape.iter().map(|&side| side as usize).product::<usize>();
        assert!((1..=MAX_THREADS).contains(&threads), "a block has 1 to {MAX_THREADS} threads");
        let padded = threads.next_multiple_of(32);
        let rows = || (0..).flat_map(|y| (0..shape[0]).map(move |x| (x, y))).take(padded);
        let (x, y) = (rows().map(|(x, _)| x).collect(), rows().map(|(_, y)| y).collect());
        let is_deep = shape[1] > 1 && shape[2] > 1;
        let z = rows().take(if is_deep { padded } else { 0 }).map(|(_, y)| y / shape[1]).collect();
        Self {
            x,
            y,
            per_height: (1u32 << FRACTION_BITS).div_ceil(shape[1]),
            backend: Backend::chosen(),
            z,
            shape,
            threads,
        }
    }

    #[inline]
    pub fn warps(&self) -> usize {
        self.x.len() / 32
    }

    /// Whether no half-warp lies in two rows, which lets any affine address be a strided pattern.
    pub(crate) fn has_even_rows(&self) -> bool {
        self.width() % 16 == 0 || self.width() as usize == self.threads
    }

    pub(crate) fn has_avx2(&self) -> bool {
        self.backend.pick(&[false, true, true])
    }

    #[inline]
    pub fn width(&self) -> i64 {
        self.shape[0].into()
    }

    #[inline]
    pub fn position(&self, lane: usize) -> (i64, i64) {
        (self.x[lane].into(), self.y[lane].into())
    }

    #[inline]
    pub fn thread_index(&self, lane: usize) -> [u32; 3] {
        let plane = (self.y[lane] * self.per_height) >> FRACTION_BITS;
        [self.x[lane], self.y[lane] - plane * self.shape[1], plane]
    }

    /// The rows of a plane. A block with only two axes has one plane.
    #[inline]
    pub(crate) fn height(&self) -> i64 {
        if self.z.is_empty() { self.shape[1] * self.shape[2] } else { self.shape[1] }.into()
    }

    /// The axis of an affine value that an axis of `threadIdx` is.
    #[inline]
    pub(crate) fn axis_of(&self, thread_axis: usize) -> usize {
        if self.z.is_empty() { thread_axis.min(1) } else { thread_axis }
    }

    /// A lane's place along the axes of affine values.
    #[inline]
    pub(crate) fn point(&self, lane: usize) -> [i64; 3] {
        let ((x, row), z) = (self.position(lane), self.z.get(lane).map_or(0, |&z| z.into()));
        [x, row - z * i64::from(self.shape[1]), z]
    }

    #[inline]
    pub(crate) fn extent(&self, lanes: &LaneSet) -> Extent {
        let ([x, y, z], [last_x, last_y, last_z]) = (self.point(lanes.first()), self.point(lanes.last()));
        let (y, down) = if z == last_z { (y, last_y - y) } else { (0, self.height() - 1) };
        let (x, across) = match self.width() {
            _ if down == 0 => (x, last_x - x),
            width @ (8 | 16 | 32) => {
                let mut columns = lanes.warps().fold(0, |columns, warp| columns | lanes.word(warp));
                for half in [16, 8].into_iter().filter(|&half| width <= half) {
                    columns = (columns | columns >> half) & ((1 << half) - 1);
                }
                let x = columns.trailing_zeros().into();
                (x, i64::from((columns | 1).ilog2()) - x)
            }
            width => (0, width - 1),
        };
        Extent { x, y, z, across, down, deep: last_z - z }
    }
}

impl Extent {
    #[inline(always)]
    pub fn corner(&self) -> [i64; 3] {
        [self.x, self.y, self.z]
    }
}
