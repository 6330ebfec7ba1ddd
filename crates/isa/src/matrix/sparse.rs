//! Where the elements of a sparse A belong. Of every four units of a row it holds two, and its metadata say which.

/// The metadata of one warp's 16 rows.
pub struct Sparsity {
    /// For each row, two bits for each unit that is held.
    rows: [u64; 16],
    element_bits: usize,
    unit_bits: usize,
}

impl Sparsity {
    /// `metadata` has each lane's register, and `k` is the length of a whole row.
    pub fn new(metadata: &[u32; 32], selector: u64, element_bits: usize, k: usize) -> Self {
        let unit_bits = element_bits.clamp(8, 16);
        // A row takes a bit for each of its units, and four lanes serve two rows. The selector picks among those lanes.
        let lanes = (k * element_bits / unit_bits / 16).clamp(1, 4);
        let row = |row: usize| {
            let words = &metadata[row % 8 * 4 + selector as usize % (4 / lanes) * lanes..][..lanes];
            match unit_bits {
                16 => words.iter().rfold(0, |bits, word| bits << 16 | u64::from(word >> (row / 8 * 16) & 0xffff)),
                _ => words.iter().skip(row / 8).step_by(2).rfold(0, |bits, word| bits << 32 | u64::from(*word)),
            }
        };
        Sparsity { rows: std::array::from_fn(row), element_bits, unit_bits }
    }

    /// The column of the `index`th element that is held of a row.
    pub fn column(&self, row: usize, index: usize) -> usize {
        let (unit, within) = (index * self.element_bits / self.unit_bits, index * self.element_bits % self.unit_bits);
        let place = unit / 2 * 4 + (self.rows[row] >> (2 * unit) & 3) as usize;
        (place * self.unit_bits + within) / self.element_bits
    }
}
