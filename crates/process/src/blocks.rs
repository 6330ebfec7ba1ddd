//! The exact size of each live `malloc` block, which the allocator itself rounds up and forgets.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

/// Only the first blocks get a stack: most buffers are among them, and unwinding is slow.
const TRACED_BLOCKS: u32 = 512;
/// Past this many live blocks the program is building a linked structure, and small ones are no longer noted.
const MANY_BLOCKS: usize = 1 << 14;
const SMALL_BYTES: u64 = 256;

#[derive(Clone, Debug)]
pub struct Block {
    pub base: u64,
    pub size: u64,
    pub stack: Option<Arc<[u64]>>,
}

static TRACKING: AtomicBool = AtomicBool::new(false);
static HAS_MANY: AtomicBool = AtomicBool::new(false);
static LOCKED: AtomicBool = AtomicBool::new(false);

static TRACED: AtomicU32 = AtomicU32::new(0);
static mut BLOCKS: BTreeMap<u64, Block> = BTreeMap::new();

/// How many noted blocks have each hash. Most small ones are not noted, and their `free` then takes no lock.
static NOTED: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];

fn noted_like(base: u64) -> &'static AtomicU32 {
    &NOTED[(base >> 4) as usize % NOTED.len()]
}

/// The id of the process, while it forks and until the child has seen to the lock. Otherwise 0.
static FORKING: AtomicU32 = AtomicU32::new(0);

// `fork` must not hold the lock: other libraries' handlers allocate, or wait for threads that do, as OpenBLAS's does. So it
// is a bare flag, which a child can take from a thread that it does not have.
fn lock() {
    while LOCKED.swap(true, Ordering::Acquire) {
        // Another library's handler may come here in the child before ours has run.
        if ![0, std::process::id()].contains(&FORKING.load(Ordering::Relaxed)) {
            after_fork_in_child();
        }
        std::thread::yield_now();
    }
}

fn unlock() {
    LOCKED.store(false, Ordering::Release);
}

extern "C" fn before_fork() {
    FORKING.store(std::process::id(), Ordering::Relaxed);
}

extern "C" fn after_fork_in_parent() {
    FORKING.store(0, Ordering::Relaxed);
}

extern "C" fn after_fork_in_child() {
    if FORKING.swap(0, Ordering::Relaxed) != 0 && LOCKED.load(Ordering::Acquire) {
        // SAFETY: this is the only thread. The old map may be half changed, so it is not even dropped.
        unsafe { (&raw mut BLOCKS).write(BTreeMap::new()) };
        unlock();
    }
}

fn with_blocks<T>(use_them: impl FnOnce(&mut BTreeMap<u64, Block>) -> T) -> Option<T> {
    TRACKING.load(Ordering::Relaxed).then(|| {
        let blocks = &raw mut BLOCKS;
        lock();
        // SAFETY: the lock is held. The map's own nodes come from an allocator that is not hooked.
        let result = use_them(unsafe { &mut *blocks });
        unlock();
        result
    })
}

/// Notes blocks from now on. Until then the hooks only pass calls on.
pub fn track() {
    if !TRACKING.swap(true, Ordering::Relaxed) {
        // SAFETY: the handlers wait for nothing.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child)) };
    }
}

/// The live block that holds `address`.
pub fn find(address: u64) -> Option<Block> {
    let before = with_blocks(|blocks| blocks.range(..=address).next_back().map(|(_, block)| block.clone()))??;
    (address == before.base || address - before.base < before.size).then_some(before)
}

/// The block, or else the executable's variable, that holds `address`.
pub fn or_variable(address: u64) -> Option<Block> {
    let variable = || crate::variables::holding(address);
    find(address)
        .or_else(|| variable().map(|bytes| Block { base: bytes.start, size: bytes.end - bytes.start, stack: None }))
}

pub(crate) fn note(base: u64, size: u64) {
    if base == 0 || !TRACKING.load(Ordering::Relaxed) || size < SMALL_BYTES && HAS_MANY.load(Ordering::Relaxed) {
        return;
    }

    let traced = TRACED.load(Ordering::Relaxed) < TRACED_BLOCKS && !crate::stack::is_unwinding();
    let stack = traced.then(|| {
        TRACED.fetch_add(1, Ordering::Relaxed);
        crate::stack::uncached()
    });
    with_blocks(|blocks| {
        if blocks.insert(base, Block { base, size, stack }).is_none() {
            noted_like(base).fetch_add(1, Ordering::Relaxed);
        }
        HAS_MANY.store(blocks.len() >= MANY_BLOCKS, Ordering::Relaxed);
    });
}

/// Gives whether the block was known.
pub(crate) fn forget(base: u64) -> bool {
    let remove = |blocks: &mut BTreeMap<u64, Block>| {
        HAS_MANY.store(blocks.len() > MANY_BLOCKS, Ordering::Relaxed);
        blocks.remove(&base).inspect(|_| _ = noted_like(base).fetch_sub(1, Ordering::Relaxed))
    };
    base != 0 && noted_like(base).load(Ordering::Relaxed) > 0 && with_blocks(remove).flatten().is_some()
}

static CLAIM: OnceLock<fn(u64) -> bool> = OnceLock::new();

/// `claim` sees each unknown pointer that is passed to `free`, and keeps it from the allocator by giving true.
pub fn claim_frees(claim: fn(u64) -> bool) {
    let _ = CLAIM.set(claim);
}

pub(crate) fn is_claimed(address: u64) -> bool {
    CLAIM.get().is_some_and(|claim| claim(address))
}

#[cfg(test)]
mod tests {
    extern "C" fn allocate() {
        // SAFETY: the block is only freed.
        unsafe { libc::free(std::hint::black_box(libc::malloc(1000))) };
    }

    /// After another library has registered handlers of `fork` that allocate.
    fn track() {
        static REGISTERED: std::sync::Once = std::sync::Once::new();
        // SAFETY: glibc allows `malloc` in all three.
        REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(Some(allocate), Some(allocate), Some(allocate)) });
        super::track();
    }

    #[test]
    fn a_fork_gets_through_while_handlers_and_other_threads_allocate() {
        track();
        let forks = std::thread::spawn(|| {
            // SAFETY: the child only allocates and ends.
            (0..200).all(|_| unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    allocate();
                    libc::_exit(0);
                }
                libc::waitpid(child, &mut status, 0) == child && status == 0
            })
        });
        while !forks.is_finished() {
            allocate();
        }
        assert!(forks.join().unwrap());
    }

    #[test]
    fn a_block_is_known_to_the_byte_until_it_is_freed() {
        track();
        // SAFETY: the block is only freed.
        let base = std::hint::black_box(unsafe { libc::calloc(3, 33_331) }) as u64;
        assert_eq!(super::find(base + 99_992).map(|block| (block.base, block.size)), Some((base, 99_993)));
        assert!(super::find(base + 99_993).is_none());
        // SAFETY: it came from calloc.
        unsafe { libc::free(base as _) };
        assert!(super::find(base).is_none_or(|block| block.size != 99_993));
    }
}
