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
    pub shape: [u32; 3],
    pub threads: usize,
}

/// A box around a set of lanes: its corner, and the distances to its far sides.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub x: i64,
    pub y: i64,
    pub across: i64,
    pub down: i64,
}

impl Geometry {
    pub fn new(shape: [u32; 3]) -> Self {
        let threads = shape.iter().map(|&side| side as usize).product::<usize>();
        assert!((1..=MAX_THREADS).contains(&threads), "a block has 1 to {MAX_THREADS} threads");
        let padded = threads.next_multiple_of(32);
        let rows = || (0..).flat_map(|y| (0..shape[0]).map(move |x| (x, y))).take(padded);
        let (x, y) = (rows().map(|(x, _)| x).collect(), rows().map(|(_, y)| y).collect());
        Self {
            x,
            y,
            per_height: (1u32 << FRACTION_BITS).div_ceil(shape[1]),
            backend: Backend::chosen(),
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

    #[inline]
    pub(crate) fn extent(&self, lanes: &LaneSet) -> Extent {
        let ((x, y), (last_x, last_y)) = (self.position(lanes.first()), self.position(lanes.last()));
        if y == last_y {
            Extent { x, y, across: last_x - x, down: 0 }
        } else {
            Extent { x: 0, y, across: self.width() - 1, down: last_y - y }
        }
    }
}
