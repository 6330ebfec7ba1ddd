//! Sets of lanes.

/// The positions of a word's set bits, lowest first.
#[inline(always)]
pub fn bits(mut word: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let next = (word != 0).then(|| word.trailing_zeros() as usize % 32);
        word &= word.wrapping_sub(1);
        next
    })
}

/// A bit per lane, a word per warp.
pub type Mask = [u32; 32];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneSet {
    words: Mask,
    /// A bit for each word that is not zero.
    warps: u32,
}

impl LaneSet {
    pub fn first_n(count: usize) -> Self {
        let mut set = Self::default();
        (0..count.div_ceil(32)).for_each(|warp| set.set_word(warp, u32::MAX >> (32 - (count - warp * 32).min(32))));
        set
    }

    pub fn single(lane: usize) -> Self {
        Self::in_warp(lane / 32, 1 << (lane % 32))
    }

    pub fn in_warp(warp: usize, word: u32) -> Self {
        let mut set = Self::default();
        set.set_word(warp, word);
        set
    }

    #[inline(always)]
    pub fn words(&self) -> &Mask {
        &self.words
    }

    #[inline(always)]
    pub fn word(&self, warp: usize) -> u32 {
        self.words[warp % 32]
    }

    #[inline(always)]
    pub fn set_word(&mut self, warp: usize, word: u32) {
        self.words[warp % 32] = word;
        self.warps = self.warps & !(1 << warp) | u32::from(word != 0) << warp;
    }

    #[inline(always)]
    pub fn warp_bits(&self) -> u32 {
        self.warps
    }

    #[inline(always)]
    pub fn warps(&self) -> impl Iterator<Item = usize> + use<> {
        bits(self.warps)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.warps().flat_map(|warp| bits(self.word(warp)).map(move |lane| warp * 32 + lane))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.warps == 0
    }

    pub fn count(&self) -> u32 {
        // The baseline processor has no instruction to count bits, and most warps are whole.
        self.warps().map(|warp| self.word(warp)).map(|word| if word == u32::MAX { 32 } else { word.count_ones() }).sum()
    }

    #[inline]
    pub fn contains(&self, lane: usize) -> bool {
        self.word(lane / 32) >> (lane % 32) & 1 == 1
    }

    /// Meaningless for the empty set, as is `last`.
    #[inline]
    pub fn first(&self) -> usize {
        let warp = self.warps.trailing_zeros() as usize % 32;
        warp * 32 + self.word(warp).trailing_zeros() as usize % 32
    }

    #[inline]
    pub fn last(&self) -> usize {
        let warp = (self.warps | 1).ilog2() as usize;
        warp * 32 + (self.word(warp) | 1).ilog2() as usize
    }

    /// Whether no lane between the first and the last is missing.
    #[inline]
    pub fn is_run(&self) -> bool {
        let (first, last) = (self.first(), self.last());
        let (head, tail) = (u32::MAX << (first % 32), u32::MAX >> (31 - last % 32));
        if first / 32 == last / 32 {
            return self.word(first / 32) == head & tail;
        }
        self.word(first / 32) == head
            && self.word(last / 32) == tail
            && self.words[first / 32 + 1..last / 32].iter().all(|&word| word == u32::MAX)
    }

    /// Whether the first `count` lanes fill whole warps and are all there.
    #[inline(always)]
    pub(super) fn is_first_warps(&self, count: usize) -> bool {
        let pairs = self.words[..count / 32].as_chunks::<2>();
        count.is_multiple_of(32)
            && pairs.0.iter().all(|pair| *pair == [u32::MAX; 2])
            && pairs.1.iter().all(|&word| word == u32::MAX)
    }

    pub fn insert(&mut self, lane: usize) {
        self.set_word(lane / 32, self.word(lane / 32) | 1 << (lane % 32));
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        other.warps().for_each(|warp| self.words[warp] |= other.word(warp));
        self.warps |= other.warps;
    }

    #[inline]
    pub fn subtract(&mut self, other: &Self) {
        bits(self.warps & other.warps).for_each(|warp| self.set_word(warp, self.word(warp) & !other.word(warp)));
    }

    /// Moves the lanes whose bit in `flags ^ flip` is set to `into`, which is empty. If that would be all of them or
    /// none, it only says which.
    #[inline(always)]
    pub(crate) fn split(&mut self, flags: &[u32], flip: u32, into: &mut Self) -> Option<bool> {
        let (mut going, mut staying) = (0, 0);
        for warp in self.warps() {
            let (word, flags) = (self.words[warp], flags[warp] ^ flip);
            into.words[warp] = word & flags;
            going |= u32::from(word & flags != 0) << warp;
            staying |= u32::from(word & !flags != 0) << warp;
        }
        if going == 0 || staying == 0 {
            return Some(staying == 0);
        }
        bits(going).for_each(|warp| self.words[warp] &= !into.words[warp]);
        (self.warps, into.warps) = (staying, going);
        None
    }

    /// Builds a subset of `self` in `into`, a word at a time.
    #[inline(always)]
    pub(super) fn narrow_into(&self, into: &mut Self, mut kept: impl FnMut(usize) -> u32) -> bool {
        bits(into.warps & !self.warps).for_each(|warp| into.words[warp] = 0);
        let (mut warps, mut lost) = (0, 0);
        for warp in self.warps() {
            let word = self.words[warp] & kept(warp);
            into.words[warp] = word;
            warps |= u32::from(word != 0) << warp;
            lost |= word ^ self.words[warp];
        }
        into.warps = warps;
        lost == 0
    }

    /// As `iter`, but compiles to two plain loops. The end of the inner one is hard to predict, so it takes two warps.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for warp in bits((self.warps | self.warps >> 1) & 0x5555_5555) {
            let mut pair = u64::from(self.word(warp)) | u64::from(self.word(warp + 1)) << 32;
            while pair != 0 {
                visit(warp * 32 + pair.trailing_zeros() as usize);
                pair &= pair - 1;
            }
        }
    }

    pub fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let mut kept = Self::default();
        self.iter().filter(|&lane| keep(lane)).for_each(|lane| kept.insert(lane));
        kept
    }
}
