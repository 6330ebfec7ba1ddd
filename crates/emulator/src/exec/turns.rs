//! The order in which the clusters of a grid take their turns. A block outside a cluster counts as one.

use crate::Launch;

/// The position of the `index`th cell of a box.
#[inline]
pub(super) fn position(index: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    if index < width.into() {
        return [index as u32, 0, 0];
    }
    let (row, height) = (index / u64::from(width), u64::from(height));
    [
        (index % u64::from(width)) as u32,
        (if row < height { row } else { row % height }) as u32,
        if row < height { 0 } else { (row / height) as u32 },
    ]
}

pub(super) fn linear([x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> u64 {
    (u64::from(z) * u64::from(height) + u64::from(y)) * u64::from(width) + u64::from(x)
}

/// Which cluster has a turn.
#[inline]
pub(super) fn cluster_at(turn: u64, turns: u64, seed: u64) -> u64 {
    /// A seed reorders clusters within runs this long, so that those which wait for earlier ones still fit.
    const SHUFFLED: u64 = 32;
    match seed {
        seed if turn | (SHUFFLED - 1) < turns => turn ^ (seed % SHUFFLED),
        seed if seed % 2 == 1 => turns - 1 - turn % SHUFFLED,
        _ => turn,
    }
}

impl Launch {
    pub(super) fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.map(|side| side.max(1))
    }

    pub(super) fn cluster_counts(&self) -> [u32; 3] {
        std::array::from_fn(|axis| (self.grid[axis] / self.cluster_shape()[axis]).max(1))
    }

    pub(crate) fn turns(&self) -> u64 {
        self.blocks() / u64::from(self.cluster_size())
    }

    pub(crate) fn turn_of(&self, block: u64, seed: u64) -> u64 {
        let (at, cluster) = (position(block, self.grid), self.cluster_shape());
        let turn = linear(std::array::from_fn(|axis| at[axis] / cluster[axis]), self.cluster_counts());
        // The order that a seed gives is its own inverse.
        cluster_at(turn.min(self.turns() - 1), self.turns(), seed)
    }
}
