//! The GPUs that the emulator can be. The limits are those of the CUDA Programming Guide's table of compute
//! capabilities, and the sizes those of each card's data sheet.

use std::sync::OnceLock;

pub struct Gpu {
    /// 86 for `sm_86`.
    pub architecture: u32,
    pub name: &'static str,
    pub memory_bytes: u64,
    pub l2_bytes: u32,
    pub multiprocessors: u32,
    /// What one multiprocessor holds at once.
    pub resident_warps: u32,
    pub resident_blocks: u32,
    pub shared_bytes: u64,
    /// The part of that which each block leaves to the system.
    pub reserved_shared_bytes: u64,
}

const fn gpu(architecture: u32, name: &'static str, memory_bytes: u64, sizes: [u32; 6]) -> Gpu {
    let [l2_mib, multiprocessors, resident_warps, resident_blocks, shared_kib, reserved_kib] = sizes;
    Gpu {
        architecture,
        name,
        memory_bytes,
        l2_bytes: l2_mib << 20,
        multiprocessors,
        resident_warps,
        resident_blocks,
        shared_bytes: (shared_kib as u64) << 10,
        reserved_shared_bytes: (reserved_kib as u64) << 10,
    }
}

const H100: Gpu = gpu(90, "NVIDIA H100 80GB HBM3", 85_017_493_504, [50, 132, 64, 32, 228, 1]);
static ALL: [Gpu; 5] = [
    gpu(75, "Tesla T4", 16 << 30, [4, 40, 32, 16, 64, 0]),
    gpu(80, "NVIDIA A100-SXM4-40GB", 40 << 30, [40, 108, 64, 32, 164, 1]),
    gpu(86, "NVIDIA A10", 24 << 30, [6, 72, 48, 16, 100, 1]),
    gpu(89, "NVIDIA L4", 24 << 30, [48, 58, 48, 24, 100, 1]),
    H100,
];
static CHOSEN: OnceLock<&Gpu> = OnceLock::new();

impl Gpu {
    /// All the devices of a process are of one kind, so only its first choice counts.
    pub fn choose(architecture: u32) {
        if let Some(gpu) = ALL.iter().find(|gpu| gpu.architecture == architecture) {
            CHOSEN.get_or_init(|| gpu);
        }
    }

    pub fn emulated() -> &'static Gpu {
        CHOSEN.get().copied().unwrap_or(&H100)
    }

    pub fn has_clusters(&self) -> bool {
        self.architecture >= 90
    }

    /// The most shared memory that a block can ask for.
    pub fn opt_in_shared_bytes(&self) -> u64 {
        self.shared_bytes - self.reserved_shared_bytes
    }

    /// Each quarter of a multiprocessor has 16,384 registers, which it hands out in eights for each thread.
    pub fn warps_per_multiprocessor(&self, registers: u32) -> u32 {
        (4 * (16_384 / (32 * registers.max(1).next_multiple_of(8)))).min(self.resident_warps)
    }

    pub fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u64, registers: u32) -> u32 {
        let each = shared_bytes.min(self.shared_bytes).next_multiple_of(128) + self.reserved_shared_bytes;
        let by_warps = self.warps_per_multiprocessor(registers) / threads.div_ceil(32).max(1);
        by_warps.min(self.resident_blocks).min((self.shared_bytes / each.max(1)) as u32)
    }
}
