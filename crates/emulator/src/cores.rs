//! How many cores a launch gets, and putting a thread on each.

use crate::Launch;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

pub fn worthwhile(launch: &Launch) -> usize {
    /// Less work than this does not pay for starting a thread.
    const WORTH_A_CORE_NANOSECONDS: u64 = 120_000;
    static CORES: LazyLock<u64> = LazyLock::new(|| {
        let chosen = std::env::var("CUWHY_THREADS").ok().and_then(|text| text.parse().ok());
        chosen
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, |cores: std::num::NonZero<usize>| cores.get() as u64)
    });
    let program = &launch.kernel.program;
    let per_block = match launch.kernel.block_nanoseconds.load(Relaxed) {
        // A loop's length can change from one launch to the next, so the measurement may be too low.
        measured if program.has_loops && (measured == 0 || launch.blocks() >= 16) => measured.max(20_000),
        0 => 1_000,
        measured => measured,
    };
    let wanted = per_block.saturating_mul(launch.blocks()) / WORTH_A_CORE_NANOSECONDS;
    if wanted < 2 { 1 } else { wanted.min(launch.blocks()).min(*CORES) as usize }
}

/// Works on the first share here and on each other in a thread of its own. A share whose thread cannot start is left out.
pub fn spread<S: Send, T: Send>(shares: &mut [S], work: impl Fn(&mut S) -> T + Sync) -> Vec<T> {
    let (own, others) = match shares {
        [] => return Vec::new(),
        [only] => return vec![work(only)],
        [own, others @ ..] => (own, others),
    };
    // Linux often starts a thread on its parent's core, where one of them waits milliseconds to be moved. So the
    // parent lets the helpers run, and they move themselves.
    let taken = sched_getcpu();
    let help = |share| {
        leave(taken);
        work(share)
    };
    std::thread::scope(|scope| {
        let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, || help(share)).ok();
        let helpers: Vec<_> = others.iter_mut().filter_map(spawn).collect();
        std::thread::yield_now();
        let own = work(own);
        std::iter::once(own).chain(helpers.into_iter().filter_map(|helper| helper.join().ok())).collect()
    })
}

/// Moves this thread off a core, if it is there and may use another. It stays free to come back.
fn leave(core: usize) {
    if sched_getcpu() == core
        && core < CpuSet::MAX_CPU
        && let Ok(allowed) = sched_getaffinity(None)
    {
        let mut elsewhere = allowed;
        elsewhere.unset(core);
        // A refusal costs only time.
        let _ = sched_setaffinity(None, &elsewhere).and_then(|()| sched_setaffinity(None, &allowed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cores_of_each_share() -> Vec<(u32, CpuSet)> {
        spread(&mut [0, 1, 2], |share| (*share, sched_getaffinity(None).unwrap()))
    }

    #[test]
    fn helpers_keep_the_cores_that_the_program_allows() {
        let allowed = sched_getaffinity(None).unwrap();
        assert_eq!(cores_of_each_share(), [0, 1, 2].map(|share| (share, allowed)));
        leave(sched_getcpu());
        assert_eq!(sched_getaffinity(None).unwrap(), allowed);
    }

    #[test]
    fn a_program_held_to_one_core_stays_there() {
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        assert_eq!(cores_of_each_share(), [0, 1, 2].map(|share| (share, one)));
    }
}
