//! Patterns for affine addresses that are not strided, as in a block of three axes or of short rows.
//!
//! How the lanes lie to each other depends only on the strides, so that table is made once and serves every block.

use super::{Affine, Class, Extent, Geometry, LaneSet, Layout, Offsets, Pattern};

const KEPT: usize = 8;

struct Lattice {
    /// With a base that makes the lowest lane's offset zero.
    steps: Affine,
    size: u32,
    offsets: Offsets,
    /// For `Pattern::follows`: if all lanes are there, and for the latest lanes.
    all_follow: [u32; 32],
    follows: [u32; 32],
    ascends: bool,
}

/// Those that a core has used last.
#[derive(Default)]
pub(crate) struct Lattices {
    kept: Vec<Lattice>,
    made: usize,
}

impl Lattice {
    fn new(strides: Affine, size: u32, geometry: &Geometry) -> Option<Self> {
        let whole = geometry.extent(&LaneSet::first_n(geometry.threads));
        let bounds = strides.bounds(Class::Wide, true, &whole).filter(|own| own.high - own.low < 1 << 30)?;
        let steps = Affine { base: -bounds.low as u64, ..strides };
        let (mut offsets, mut all_follow, mut ascends) = (Offsets::default(), [0; 32], true);
        for lane in 0..geometry.threads {
            offsets.0[lane] = steps.at(geometry.point(lane)) as u32;
            let Some(end) = lane.checked_sub(1).map(|before| offsets.0[before] + size) else { continue };
            all_follow[lane / 32] |= u32::from(offsets.0[lane] == end) << (lane % 32);
            ascends &= offsets.0[lane] >= end;
        }
        Some(Self { steps, size, offsets, all_follow, follows: [0; 32], ascends })
    }
}

impl Lattices {
    /// `None` unless all lanes are within `0..limit`. They must be aligned.
    #[inline]
    pub fn pattern<'a>(
        &'a mut self,
        offset: Affine,
        (size, limit): (u32, u64),
        (lanes, extent): (&'a LaneSet, &Extent),
        geometry: &'a Geometry,
    ) -> Option<Pattern<'a>> {
        let lattice = self.find(Affine { base: 0, ..offset }, size, geometry)?;
        let [low, high] = if lattice.ascends {
            [lanes.first(), lanes.last()].map(|lane| offset.at(geometry.point(lane)))
        } else {
            offset.bounds(Class::Wide, false, extent).map(|bounds| [bounds.low as u64, bounds.high as u64])?
        };
        (low <= high && high < limit && high + u64::from(size) <= limit).then_some(())?;
        for warp in lanes.warps() {
            lattice.follows[warp] = lattice.all_follow[warp] & lanes.word(warp) & lanes.word(warp) << 1;
        }
        let (origin, offsets) = (offset.base.wrapping_sub(lattice.steps.base), &lattice.offsets.0[..geometry.x.len()]);
        Some(Pattern {
            lanes,
            geometry,
            layout: Layout::Scattered { origin, offsets },
            size,
            span: low..high + u64::from(size),
            ascends: lattice.ascends,
            run: None,
            follows: Some(&lattice.follows),
            steps: Some(&lattice.steps),
        })
    }

    fn find(&mut self, strides: Affine, size: u32, geometry: &Geometry) -> Option<&mut Lattice> {
        /// Past this many, the strides change too often for a table to pay.
        const MOST_MADE: usize = 64;
        let is_wanted = |own: &Lattice| Affine { base: 0, ..own.steps } == strides && own.size == size;
        if let Some(index) = self.kept.iter().position(is_wanted) {
            return Some(&mut self.kept[index]);
        }
        let (index, lattice) =
            (self.made % KEPT, (self.made < MOST_MADE).then(|| Lattice::new(strides, size, geometry))??);
        self.made += 1;
        if index < self.kept.len() {
            self.kept[index] = lattice
        } else {
            self.kept.push(lattice)
        }
        Some(&mut self.kept[index])
    }
}
