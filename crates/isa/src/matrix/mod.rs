//! Warp-wide matrix instructions, with the hardware's fragment layouts.

mod layout;
mod product;
mod sparse;
mod warpgroup;

pub use warpgroup::{Descriptor, Factor, Part, WarpgroupProduct};

use layout::{Element, Layout, Role, Shape};

use crate::mnemonic::Modifiers;

/// Maps a warp's source registers to its destination registers, both in operand order with vectors flattened.
pub type WarpFunction = Box<dyn Fn(&[[u64; 32]], &mut [[u64; 32]]) + Send + Sync>;

/// Decodes `mma.sync`, `mma.sp`, `wmma.mma` or `movmatrix`.
pub fn multiply(mnemonic: &str) -> Option<WarpFunction> {
    Modifiers::decode(mnemonic, |opcode, m| {
        synchronous(m)?;
        match opcode {
            "mma" => product::decode(false, m),
            "wmma" if m.flag("mma") => product::decode(true, m),
            "movmatrix" if m.flag("m8n8") && m.flag("trans") && m.flag("b16") => Some(Box::new(transpose)),
            _ => None,
        }
    })
}

fn synchronous(m: &mut Modifiers) -> Option<()> {
    // Before PTX 6.3, `.aligned` went without saying.
    m.flag("aligned");
    m.require("sync")
}

fn row_major(m: &mut Modifiers) -> Option<bool> {
    m.choose(&[("row", true), ("col", false)])
}

fn transpose(sources: &[[u64; 32]], results: &mut [[u64; 32]]) {
    let ([source], [result]) = (sources, results) else { return };
    let element = |row: usize, column: usize| source[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
    *result = std::array::from_fn(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16);
}

/// Where the registers of `wmma.load` or `wmma.store` lie in memory.
pub struct Fragment {
    /// For each register, part and lane: the row of memory, and the byte within that row.
    places: Vec<[(u32, u32); 32]>,
    parts: usize,
    part_bytes: u32,
    element_bits: u64,
    default_stride: u64,
}

/// Decodes `wmma.load` or `wmma.store`.
pub fn fragment(mnemonic: &str) -> Option<Fragment> {
    Modifiers::decode(mnemonic, |opcode, m| {
        synchronous(m).filter(|()| opcode == "wmma")?;
        let role = match m.one_of(&["load", "store"])? {
            "load" => m.choose(&[("a", Role::A), ("b", Role::B), ("c", Role::Accumulator)])?,
            _ => m.choose(&[("d", Role::Accumulator)])?,
        };
        m.one_of(&["global", "shared", "shared::cta"]);
        let (row_major, shape, element) = (row_major(m)?, Shape::parse(m)?, Element::parse(m)?);
        let layout = Layout::wmma(role, shape, element)?;
        let in_memory = |[row, column]: [usize; 2]| if row_major { [row, column] } else { [column, row] };
        // A register whose elements are adjacent in memory moves in one piece.
        let is_contiguous = element.per_register() == 1 || in_memory(layout.place(0, 0, 1)) == [0, 1];
        let parts = if is_contiguous { 1 } else { element.per_register() };
        let part_bytes = (element.bits() * element.per_register() / parts / 8) as u32;
        let place = |lane, index| {
            let [row, column] = in_memory(layout.place(lane, index / parts, index % parts));
            (row as u32, (column * element.bits() / 8) as u32)
        };
        (part_bytes > 0).then(|| Fragment {
            places: (0..layout.registers() * parts).map(|i| std::array::from_fn(|lane| place(lane, i))).collect(),
            parts,
            part_bytes,
            element_bits: element.bits() as u64,
            default_stride: in_memory(shape.size(role))[1] as u64,
        })
    })
}

impl Fragment {
    pub fn registers(&self) -> usize {
        self.places.len() / self.parts
    }

    /// The separate pieces of memory in each register, low bits first.
    pub fn parts(&self) -> usize {
        self.parts
    }

    pub fn part_bytes(&self) -> u32 {
        self.part_bytes
    }

    /// The stride, in elements, of an instruction that gives none.
    pub fn default_stride(&self) -> u64 {
        self.default_stride
    }

    pub fn element_bits(&self) -> u64 {
        self.element_bits
    }

    /// The row and the byte in it of the piece that lies furthest from the start.
    pub fn last_place(&self) -> (u32, u32) {
        self.places.iter().flatten().copied().max().unwrap_or_default()
    }

    /// The earlier register that this one repeats, if any.
    pub fn original_of(&self, register: usize) -> Option<usize> {
        (0..register).find(|earlier| self.places[earlier * self.parts] == self.places[register * self.parts])
    }

    #[inline]
    pub fn byte_offset(&self, lane: usize, register: usize, part: usize, stride: u64) -> u64 {
        let (row, byte) = self.places[register * self.parts + part][lane];
        u64::from(row).wrapping_mul(stride.wrapping_mul(self.element_bits) / 8).wrapping_add(byte.into())
    }
}
