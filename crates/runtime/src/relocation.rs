//! Moves pointers from the addresses that memory had elsewhere to those of its copy on the emulator.

use emulator::Object;
use std::collections::BTreeMap;
use std::sync::Arc;

/// By the address that each object had.
#[derive(Default)]
pub(crate) struct Relocation(pub BTreeMap<u64, Arc<Object>>);

impl Relocation {
    /// A pointer that is outside every object goes with the nearest, if that is close.
    pub fn moved(&self, address: u64) -> Option<u64> {
        // The emulator's objects lie far apart, and a GPU's have only a gap between them.
        let reach = if emulator::is_device_address(address) { 1 << 36 } else { 256 };
        let before =
            self.0.range(..=address).next_back().map(|own| ((address - own.0).saturating_sub(own.1.size()), own));
        let after = self.0.range(address..).next().map(|own| (own.0 - address, own));
        let (distance, (old, object)) = before.into_iter().chain(after).min_by_key(|(distance, _)| *distance)?;
        (distance <= reach).then(|| object.base().wrapping_add(address.wrapping_sub(*old)))
    }

    /// Takes every aligned word that could be a pointer for one.
    pub fn apply(&self, bytes: &mut [u8]) {
        const LOWEST_POINTER: u64 = 1 << 32;
        for word in bytes.as_chunks_mut().0 {
            if let Some(moved) =
                Some(u64::from_le_bytes(*word)).filter(|&own| own >= LOWEST_POINTER).and_then(|own| self.moved(own))
            {
                *word = moved.to_le_bytes();
            }
        }
    }

    /// Gives an object its values, piece by piece. `read` takes a piece's offset. Pointers are moved if `has_pointers`.
    pub fn fill<E>(
        &self,
        object: &Object,
        has_pointers: bool,
        mut read: impl FnMut(u64, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut room = vec![0; object.size().min(PIECE_BYTES) as usize];
        for offset in (0..object.size()).step_by(PIECE_BYTES as usize) {
            let piece = &mut room[..(object.size() - offset).min(PIECE_BYTES) as usize];
            read(offset, piece)?;
            if has_pointers {
                self.apply(piece);
            }
            object.set_values(offset, piece);
        }
        Ok(())
    }
}

/// The most that is read at a time.
pub const PIECE_BYTES: u64 = 4 << 20;
