//! Moves values into a register's lanes: from another register, from other lanes of a warp, and from a formula.
#![allow(unsafe_code)]

use super::backend::{Vector, versions};
use super::{Affine, Class, Geometry, LaneSet, Reg, Registers, bits};

/// For each mask of eight wide lanes, that of their sixteen words.
pub(super) static DOUBLED: [u16; 256] = {
    let (mut masks, mut mask) = ([0; 256], 1);
    while mask < 256 {
        masks[mask] = masks[mask / 2] << 2 | (mask as u16 % 2 * 3);
        mask += 1;
    }
    masks
};

/// Which lanes the lanes of a warp take their values from.
#[derive(Clone, Copy)]
pub(crate) enum Sources<'a> {
    /// The same in each warp.
    Fixed(&'a [u32; 32]),
    Register(Reg),
}

impl Registers {
    /// A shuffle among all the lanes of these warps. `result` must be open.
    #[inline]
    pub fn shuffle(&mut self, result: Reg, values: Reg, sources: Sources, warps: u32) {
        let (sources, step) = match sources {
            Sources::Fixed(sources) => (sources.as_ptr(), 0),
            Sources::Register(reg) => (self.narrow(reg, warps).as_ptr(), 1),
        };
        assert!(self.class(result) == Class::Narrow && u64::from(warps) >> self.geometry.warps() == 0);
        let (from, to) = (self.narrow(values, warps).as_ptr(), self.lanes(result, 0));
        let permute = versions!(permute(to: *mut u8, from: *const u32, sources: *const u32, step: usize, warps: u32));
        // SAFETY: all three registers are narrow and have these warps. Fixed sources stand for every warp.
        unsafe { self.geometry.backend.pick(&permute)(to, from, sources, step, warps) }
    }
}

#[inline(always)]
unsafe fn permute<V: Vector>(to: *mut u8, from: *const u32, sources: *const u32, step: usize, warps: u32) {
    for warp in bits(warps) {
        // SAFETY: the caller passes registers that have these warps.
        unsafe {
            let moved = V::permute(&*from.add(warp * 32).cast(), &*sources.add(warp * 32 * step).cast());
            to.cast::<[u32; 32]>().add(warp).write(moved);
        }
    }
}

#[inline(always)]
pub(super) unsafe fn blend<V: Vector>(to: *mut u8, from: *const u8, class: Class, lanes: &LaneSet) {
    for warp in lanes.warps() {
        let word = lanes.word(warp);
        // SAFETY: the caller passes slots of this class that have these warps.
        unsafe {
            let (to, from) = (to.add(warp * class.warp_bytes()), from.add(warp * class.warp_bytes()));
            match class {
                Class::Predicate => *to.cast::<u32>() = *to.cast::<u32>() & !word | *from.cast::<u32>() & word,
                Class::Narrow => {
                    V::blend(to, *from.cast(), word as u16);
                    V::blend(to.add(64), *from.add(64).cast(), (word >> 16) as u16);
                }
                Class::Wide => {
                    for (line, eight) in word.to_le_bytes().into_iter().enumerate() {
                        V::blend(to.add(line * 64), *from.add(line * 64).cast(), DOUBLED[usize::from(eight)]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn fill<V: Vector>(to: *mut u8, class: Class, value: Affine, warps: u32, geometry: &Geometry) {
    let (base, dx, dy) = (value.base, value.dx as u64, value.dy as u64);
    // The table of rows counts on through the planes.
    let dz = value.dz.wrapping_sub(value.dy.wrapping_mul(geometry.height())) as u64;
    for warp in bits(warps) {
        let z: Option<&[u32; 32]> = geometry.z.as_chunks().0.get(warp);
        let (x, y): (&[u32; 32], &[u32; 32]) = (&geometry.x.as_chunks().0[warp], &geometry.y.as_chunks().0[warp]);
        // SAFETY: the caller passes a slot of this class that has these warps.
        unsafe {
            match class {
                Class::Predicate => to.cast::<u32>().add(warp).write(if base != 0 { u32::MAX } else { 0 }),
                Class::Narrow if value.is_uniform() => to.cast::<[u32; 32]>().add(warp).write([base as u32; 32]),
                Class::Narrow => {
                    let mut lanes = [base as u32; 32];
                    for lane in 0..32 {
                        let step = (dx as u32).wrapping_mul(x[lane]).wrapping_add((dy as u32).wrapping_mul(y[lane]));
                        lanes[lane] = lanes[lane].wrapping_add(step);
                    }
                    if let Some(z) = z {
                        (0..32)
                            .for_each(|lane| lanes[lane] = lanes[lane].wrapping_add((dz as u32).wrapping_mul(z[lane])));
                    }
                    to.cast::<[u32; 32]>().add(warp).write(lanes);
                }
                Class::Wide if value.is_uniform() => to.cast::<[u64; 32]>().add(warp).write([base; 32]),
                Class::Wide => {
                    let mut lanes = [base; 32];
                    for lane in 0..32 {
                        let step = dx.wrapping_mul(x[lane].into()).wrapping_add(dy.wrapping_mul(y[lane].into()));
                        lanes[lane] = lanes[lane].wrapping_add(step);
                    }
                    if let Some(z) = z {
                        (0..32)
                            .for_each(|lane| lanes[lane] = lanes[lane].wrapping_add(dz.wrapping_mul(z[lane].into())));
                    }
                    to.cast::<[u64; 32]>().add(warp).write(lanes);
                }
            }
        }
    }
}
