//! Fetches ahead for loops that take long steps through a large array, as grid-stride loops do. The processor follows only
//! short ones.

use crate::memory::Storage;
use crate::{Pattern, SiteId};

const SITES: usize = 32;
/// A smaller array stays in the processor's caches.
const LARGE_ARRAY: u64 = 1 << 20;
const MOST_FETCHED: u64 = 4096;

/// By site, modulo their number: where its last access started. A mix-up only fetches in vain.
#[derive(Default)]
pub(in crate::exec) struct Strides([u64; SITES]);

impl Strides {
    #[inline(always)]
    pub fn fetch_ahead(&mut self, site: SiteId, storage: &Storage, pattern: &Pattern) {
        let span = pattern.span();
        if storage.len() >= LARGE_ARRAY && span.end - span.start <= MOST_FETCHED && pattern.has_runs() {
            let step = span.start.wrapping_sub(std::mem::replace(&mut self.0[site.0 as usize % SITES], span.start));
            if (2 * MOST_FETCHED..storage.len() - span.start).contains(&step) {
                storage.prefetch(span.start + step..span.end + step);
            }
        }
    }
}
