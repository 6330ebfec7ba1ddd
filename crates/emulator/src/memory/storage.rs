//! Bytes that kernels on several cores may access at once, with a bit each that says whether it has been written.
//!
//! The bytes are reached through raw pointers only, never references: a racy kernel races on them as on a GPU.
#![allow(unsafe_code)]

use super::pages::{Use, Zeroed};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

pub(crate) struct Storage {
    data: AtomicPtr<u8>,
    /// 0 once released.
    len: AtomicU64,
    /// Null where all counts as written.
    written: AtomicPtr<AtomicU64>,
    /// The host can write without a word to the bitmap, which `learn` makes up for.
    pub(super) open_to_host: bool,
    /// The unwritten bits of those unwritten bytes that have some written ones, as bit fields do.
    pub(super) part_written: OnceLock<Box<Mutex<BTreeMap<u64, u8>>>>,
    /// All bytes below this are written, which spares most accesses a look at the bitmap.
    pub(super) prefix: AtomicU64,
    /// Some byte has gone back to unwritten, so `prefix` stays at zero.
    pub(super) regressed: AtomicBool,
    owned: AtomicPtr<Zeroed>,
}

impl Storage {
    pub fn new(len: u64) -> Option<Self> {
        Self::used_as(Use::General, len)
    }

    pub(super) fn used_as(usage: Use, len: u64) -> Option<Self> {
        let data_bytes = usize::try_from(len).ok()?.checked_next_multiple_of(64)?;
        let owned = Box::new(Zeroed::new(data_bytes + data_bytes / 8, usage)?);
        let data = owned.aligned();
        Some(Self::with(data, len, data.wrapping_add(data_bytes).cast(), 0, Box::into_raw(owned)))
    }

    /// Bytes without a bitmap, which are about to be filled.
    pub(super) fn plain(len: u64) -> Option<Self> {
        let owned = Box::new(Zeroed::new(usize::try_from(len).ok()?, Use::Whole)?);
        Some(Self::with(owned.aligned(), len, std::ptr::null(), len, Box::into_raw(owned)))
    }

    pub fn empty() -> Self {
        Self::with(std::ptr::dangling_mut(), 0, std::ptr::null(), 0, std::ptr::null_mut())
    }

    /// `data` must stay valid for `len` bytes until the storage is released. Unless it is `fresh`, all counts as written.
    pub unsafe fn lent(data: *mut u8, len: u64, fresh: bool) -> Self {
        let Some(bitmap) = fresh.then(|| Zeroed::new(len.div_ceil(64) as usize * 8, Use::General)).flatten() else {
            return Self::with(data, len, std::ptr::null(), len, std::ptr::null_mut());
        };
        // A fresh page that is read before it is written takes two faults in place of one.
        // SAFETY: that is the length that was asked for.
        unsafe { bitmap.aligned().write_bytes(0, len.div_ceil(64) as usize * 8) };
        let mut storage = Self::with(data, len, bitmap.aligned().cast(), 0, Box::into_raw(Box::new(bitmap)));
        storage.open_to_host = true;
        storage.write_marks(0..len);
        storage
    }

    /// Like `lent`, for written bytes that only the device goes on to change, and that may become unwritten again.
    pub unsafe fn filled(data: *mut u8, len: u64) -> Option<Self> {
        let bitmap = Box::new(Zeroed::new(len.div_ceil(64) as usize * 8, Use::General)?);
        // SAFETY: that is the length that was asked for.
        unsafe { bitmap.aligned().write_bytes(u8::MAX, len.div_ceil(64) as usize * 8) };
        Some(Self::with(data, len, bitmap.aligned().cast(), len, Box::into_raw(bitmap)))
    }

    fn with(data: *mut u8, len: u64, written: *const AtomicU64, prefix: u64, owned: *mut Zeroed) -> Self {
        Self {
            data: data.into(),
            len: len.into(),
            written: written.cast_mut().into(),
            open_to_host: false,
            part_written: OnceLock::new(),
            prefix: prefix.into(),
            regressed: false.into(),
            owned: owned.into(),
        }
    }

    pub(super) fn is_open_to_host(&self) -> bool {
        self.open_to_host
    }

    pub(super) fn has_bitmap(&self) -> bool {
        !self.written.load(Relaxed).is_null()
    }

    /// Whether no one has lent it its bytes.
    pub(super) fn owns_bytes(&self) -> bool {
        // SAFETY: the box lives until `release`, which sets the pointer to null.
        unsafe { self.owned.load(Relaxed).as_ref() }.is_some_and(|owned| owned.aligned() == self.data())
    }

    /// Exchanges all bytes and the bitmap with another's, by their addresses. As for `release`, no other thread may be
    /// accessing either.
    pub(super) fn trade_places(&self, other: &Self) {
        fn trade<T>(one: &AtomicPtr<T>, other: &AtomicPtr<T>) {
            one.store(other.swap(one.load(SeqCst), SeqCst), SeqCst);
        }
        assert!(self.len() == other.len() && self.owns_bytes() && other.owns_bytes());
        trade(&self.data, &other.data);
        trade(&self.written, &other.written);
        trade(&self.owned, &other.owned);
        self.rescan_from(0);
    }

    /// Gives the memory back. No other thread may be accessing it: `DeviceMemory` calls this between launches, or
    /// from a launch that runs on one thread.
    pub(super) fn release(&self) {
        self.len.store(0, SeqCst);
        let owned = self.owned.swap(std::ptr::null_mut(), SeqCst);
        if !owned.is_null() {
            // SAFETY: made by `Box::into_raw`, and taken out just once. With no length left, no access passes.
            drop(unsafe { Box::from_raw(owned) });
        }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data.load(Relaxed)
    }

    #[inline]
    fn at(&self, offset: u64, len: u64) -> *mut u8 {
        assert!(len <= self.len() && offset <= self.len() - len, "access outside storage");
        self.data().wrapping_add(offset as usize)
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) {
        // SAFETY: `at` checks the range.
        unsafe { into.as_mut_ptr().copy_from(self.at(offset, into.len() as u64), into.len()) }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: `at` checks the range.
        unsafe { self.at(offset, bytes.len() as u64).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    pub fn fill(&self, offset: u64, len: u64, byte: u8) {
        // SAFETY: `at` checks the range.
        unsafe { self.at(offset, len).write_bytes(byte, len as usize) }
    }

    pub fn copy_from(&self, offset: u64, source: &Self, source_offset: u64, len: u64) {
        // SAFETY: `at` checks both ranges, which may overlap.
        unsafe { self.at(offset, len).copy_from(source.at(source_offset, len), len as usize) }
    }

    pub(super) fn swap_with(&self, offset: u64, other: &Self, other_offset: u64, len: u64) {
        assert!(!std::ptr::eq(self, other));
        // SAFETY: `at` checks both ranges, and no two storages have the same bytes.
        unsafe { std::ptr::swap_nonoverlapping(self.at(offset, len), other.at(other_offset, len), len as usize) }
    }

    /// Whether any of the four-byte words in `len` bytes from `offset` is this one.
    pub(super) fn holds_word(&self, offset: u64, len: u64, word: [u8; 4]) -> bool {
        let (start, word) = (self.at(offset, len).cast::<u32>(), u32::from_ne_bytes(word));
        // SAFETY: `at` checks the range.
        (0..len as usize / 4).fold(false, |found, index| found | (unsafe { start.add(index).read_unaligned() } == word))
    }

    /// Asks the processor to fetch bytes that will soon be needed. They need not be within the storage.
    #[inline]
    pub fn prefetch(&self, bytes: Range<u64>) {
        bytes.step_by(64).for_each(|offset| crate::lanes::prefetch(self.data().wrapping_add(offset as usize)));
    }

    /// Fills the start of `larger` with this storage's bytes and bitmap.
    pub fn grown(&self, larger: Self) -> Self {
        larger.copy_from(0, self, 0, self.len());
        larger.bitmap().iter().zip(self.bitmap()).for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
        larger
    }

    /// Reads 1, 2, 4 or 8 bytes.
    #[inline]
    pub fn get(&self, offset: u64, bytes: u32) -> u64 {
        let at = self.at(offset, bytes.max(1).into());
        // SAFETY: `at` checks the range.
        unsafe {
            match bytes {
                8 => at.cast::<u64>().read_unaligned(),
                4 => at.cast::<u32>().read_unaligned().into(),
                2 => at.cast::<u16>().read_unaligned().into(),
                _ => at.read().into(),
            }
        }
    }

    #[inline]
    pub fn put(&self, offset: u64, bytes: u32, value: u64) {
        let at = self.at(offset, bytes.max(1).into());
        // SAFETY: `at` checks the range.
        unsafe {
            match bytes {
                8 => at.cast::<u64>().write_unaligned(value),
                4 => at.cast::<u32>().write_unaligned(value as u32),
                2 => at.cast::<u16>().write_unaligned(value as u16),
                _ => at.write(value as u8),
            }
        }
    }

    /// A read-modify-write that is atomic for host threads too. Returns the old value.
    pub fn update(&self, offset: u64, bytes: u32, change: impl Fn(u64) -> u64) -> u64 {
        let at = self.at(offset, bytes.into());
        assert!(at.addr().is_multiple_of(bytes as usize));
        // SAFETY: in range and aligned. A shorter value is changed through the aligned word around it.
        unsafe {
            if bytes == 8 {
                let (Ok(old) | Err(old)) =
                    AtomicU64::from_ptr(at.cast()).fetch_update(SeqCst, SeqCst, |old| Some(change(old)));
                return old;
            }
            let (shift, mask) = (at.addr() as u32 % 4 * 8, u32::MAX >> (32 - bytes * 8));
            let replace =
                |word: u32| word & !(mask << shift) | (change((word >> shift & mask).into()) as u32 & mask) << shift;
            let word = AtomicU32::from_ptr(at.map_addr(|address| address & !3).cast());
            let (Ok(old) | Err(old)) = word.fetch_update(SeqCst, SeqCst, |old| Some(replace(old)));
            (old >> shift & mask).into()
        }
    }

    /// Empty where all counts as written.
    #[inline]
    pub fn bitmap(&self) -> &[AtomicU64] {
        if !self.has_bitmap() {
            return &[];
        }
        // SAFETY: `new` put a word per 64 bytes there.
        unsafe { std::slice::from_raw_parts(self.written.load(Relaxed), self.len().div_ceil(64) as usize) }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.release();
    }
}
