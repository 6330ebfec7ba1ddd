use cuwhy_checks::race::{Missing, Race};
use cuwhy_checks::{Checked, Footprinted, Options};
use emulator::{Control, DeviceMemory, FaultKind, Launch, Module, Object};
use std::sync::Arc;

pub const ALL: Options = Options {
    checks: report::Checks::ALL,
    seed: 0,
    footprint: Footprinted::Nothing,
    journal: false,
    exact: false,
    starts_early: false,
    trial: None,
};

pub fn footprinted(is_wanted: bool) -> Footprinted {
    if is_wanted { Footprinted::Everything } else { Footprinted::Nothing }
}

/// Makes the value in `%r1` matter, without which a racing read is no fault.
pub const USE: &str = "and.b32 %r9, %r1, 0xffff; setp.eq.u32 %p9, %r9, 0xbeef; @%p9 trap;";

pub struct Bench {
    pub memory: DeviceMemory,
    pub module: Arc<Module>,
    pub launch: Launch,
    /// Zeroed, at `%data`.
    pub data: Arc<Object>,
    /// Unwritten, at `%fresh`.
    pub fresh: Arc<Object>,
}

/// `body` has `%t` for the thread, `%b` for the block, `%g` for the thread in the grid, `%mine` for its word of `%data`,
/// the shared array `tile` with `%slot` for its word of that, and spare registers.
pub fn bench(body: &str, blocks: u32, threads: u32) -> Bench {
    bench_with("", body, blocks, threads)
}

pub fn bench_with(functions: &str, body: &str, blocks: u32, threads: u32) -> Bench {
    // Blocks with shared memory do not run in gangs.
    let [tile, slot] = match [functions, body].iter().any(|text| text.contains("tile") || text.contains("%slot")) {
        true => [".shared .align 16 .b8 tile[8192];", "mov.u32 %slot, tile; mad.lo.u32 %slot, %t, 4, %slot;"],
        false => [""; 2],
    };
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{functions}
        .entry k(.param .u64 data, .param .u64 fresh, .param .u64 input, .param .u64 output, .param .u64 counters,
            .param .u64 flags) {{
            .reg .b32 %t, %b, %g, %slot, %r<10>;
            .reg .b64 %data, %fresh, %mine, %d<10>;
            .reg .pred %p<10>;
            {tile}
            ld.param.u64 %data, [data];
            ld.param.u64 %fresh, [fresh];
            mov.u32 %t, %tid.x;
            mov.u32 %b, %ctaid.x;
            mad.lo.u32 %g, %b, {threads}, %t;
            mad.wide.u32 %mine, %g, 4, %data;
            {slot}
            {body}
        }}"
    );
    let mut memory = DeviceMemory::new();
    let bytes = (u64::from(blocks * threads) * 4).max(1 << 15);
    let (data, fresh) = (memory.allocate(bytes).unwrap(), memory.allocate(bytes).unwrap());
    data.fill(0, bytes, 0);
    let module = Module::load(vec![Arc::new(ptx::parse(&text).unwrap())], &|_| None, &mut memory).unwrap();
    let launch = Launch {
        registers: 0,
        kernel: module.kernel("k").unwrap(),
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        cluster: [1; 3],
        dynamic_shared: 0,
        arguments: [data.base(), fresh.base()].map(u64::to_le_bytes).concat(),
        cooperative: false,
        stack_limit: 1024,
        views: Default::default(),
        stores_replicas: false,
        chosen: None,
    };
    Bench { memory, module, launch, data, fresh }
}

impl Bench {
    pub fn run(&mut self, options: Options) -> Checked {
        let checked = cuwhy_checks::run(&self.launch, &mut self.memory, options, &Control::default());
        assert!(checked.outcome.stopped.is_none(), "{:?}", checked.outcome.stopped);
        checked
    }

    pub fn faults(&mut self) -> Vec<FaultKind> {
        self.run(ALL).outcome.faults.into_iter().map(|fault| fault.kind).collect()
    }

    #[track_caller]
    pub fn clean(mut self) -> Self {
        let faults = self.faults();
        assert!(faults.is_empty(), "{faults:?}");
        self
    }

    #[track_caller]
    pub fn race(mut self) -> Missing {
        match &self.run(ALL).outcome.faults[..] {
            [fault] if Race::of(fault).is_some() => Race::of(fault).unwrap().missing,
            faults => panic!("{faults:?}"),
        }
    }

    pub fn word(&self, index: u64) -> u32 {
        let mut bytes = [0; 4];
        self.data.read(index * 4, &mut bytes);
        u32::from_le_bytes(bytes)
    }
}
