//! The steps that a GPU's library would send, with the findings that they must and must not give.

use super::*;
use crate::Shape;
use model::{Argument, HostStack, MemoryKind, Passed, Tensor, Value};
use report::{Device, Kind, Message, Replayed, Settings};
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{Receiver, channel};

const A: u64 = 0x7f00_0000_0000;
const B: u64 = 0x7f00_4000_0000;
const COPY: &str = "ld.global.u32 %v, [%from]; mul.lo.u32 %v, %v, %v; st.global.u32 [%to], %v;";
const FILL: &str = "st.global.u32 [%to], %g;";

struct Gpu {
    replayer: Replayer,
    reporter: Arc<Reporter>,
    findings: Receiver<Kind>,
    threads: u32,
    calls: u32,
    fresh: FxHashSet<u64>,
}

impl Gpu {
    fn new(name: &str, threads: u32) -> Self {
        let mut settings = Settings::new(Device::Gpu);
        settings.address.socket = format!("/cuwhy-replay-test-{}-{name}", std::process::id()).into();
        let listener = UnixListener::bind_addr(&settings.address.sockets().unwrap()[0]).unwrap();
        let (found, findings) = channel();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten().map(BufReader::new) {
                let mut line = String::new();
                connection.read_line(&mut line).unwrap();
                if let Event::Finding { finding, .. } = serde_json::from_str::<Message>(&line).unwrap().event {
                    found.send(finding.kind).unwrap();
                }
            }
        });
        let reporter = Arc::new(Reporter::new(settings));
        let fresh = [A, B].into_iter().collect();
        Gpu { replayer: Replayer::new(reporter.clone(), false), reporter, findings, threads, calls: 0, fresh }
    }

    fn call(&mut self) -> HostCall {
        self.calls += 1;
        HostCall::new("cudaLaunchKernel", HostStack::Script([("main.py".into(), self.calls, String::new())].into()))
    }

    fn buffer(&mut self, base: u64) -> Buffer {
        let allocation = Allocation::new(base, 4 * u64::from(self.threads), MemoryKind::Device, Some(self.call()));
        Buffer { allocation, is_fresh: self.fresh.remove(&base) }
    }

    fn snapshot(&mut self, body: &str, [to, from]: [u64; 2], stream: u64) -> Snapshot {
        let text = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 to, .param .u64 from) {{
            .reg .b32 %g, %b, %v; .reg .b64 %to, %from; .reg .pred %p; ld.param.u64 %to, [to]; ld.param.u64 %from, [from];
            mov.u32 %g, %tid.x; mov.u32 %b, %ctaid.x; mad.lo.u32 %g, %b, 256, %g;
            mad.wide.u32 %to, %g, 4, %to; mad.wide.u32 %from, %g, 4, %from; {body} }}"
        );
        Snapshot {
            ptx: Arc::new(ptx::parse(&text).unwrap()),
            kernel: "k".into(),
            shape: Shape { grid: [self.threads / 256, 1, 1], block: [256, 1, 1], ..Shape::default() },
            stack_limit: 1024,
            arguments: [to, from].map(u64::to_le_bytes).concat(),
            tensor_maps: Vec::new(),
            freed: Vec::new(),
            buffers: vec![self.buffer(A), self.buffer(B)],
            queue: Queue { stream, thread: 0 },
            call: self.call(),
        }
    }

    fn launch(&mut self, body: &str, pointers: [u64; 2], stream: u64) {
        let snapshot = self.snapshot(body, pointers, stream);
        self.replayer.replay(&snapshot, Verdict::Sound, &mut |_, _, piece| {
            piece.fill(1);
            true
        });
    }

    fn found(&self) -> Vec<Kind> {
        self.findings.try_iter().collect()
    }

    fn covered(&self) -> Replayed {
        self.reporter.pulse().replayed.read()
    }
}

#[test]
fn memory_is_unwritten_until_something_may_have_written_it() {
    let mut gpu = Gpu::new("unwritten", 512);
    gpu.launch(COPY, [A, B], 0);
    assert_eq!(gpu.found(), [Kind::Uninitialized]);

    let mut gpu = Gpu::new("forgiven", 512);
    gpu.launch(FILL, [A, A], 0);
    gpu.replayer.follow(Step::Overwritten(vec![B]));
    gpu.launch(COPY, [A, B], 0);
    assert_eq!((gpu.found(), gpu.covered().whole_launches), (Vec::new(), 2));
}

#[test]
fn a_tensor_that_a_kernel_leaves_partly_unwritten_is_named() {
    for (elements, wanted) in [(256, None), (300, Some("`k` left 44 of 300 elements in `out` unwritten"))] {
        let mut gpu = Gpu::new(&format!("leftover-{elements}"), 512);
        let mut snapshot = gpu.snapshot(FILL, [A, A], 0);
        let tensor = Tensor { address: A, dtype: "int32", element_bytes: 4, axes: vec![(elements, 1)] };
        let arguments = vec![Argument { name: "out", slots: 1, value: Value::Tensor(tensor) }];
        snapshot.call.passed = Some(Arc::new(Passed { is_triton: true, arguments }));
        snapshot.shape.grid[0] = 1;
        gpu.replayer.replay(&snapshot, Verdict::Sound, &mut |_, _, _| true);
        let object = gpu.replayer.buffers[&A].object.clone();
        let named = gpu.replayer.runtime.leftover_in(&object);
        assert_eq!(named.is_some(), wanted.is_some(), "{named:?}");
        assert!(named.unwrap_or_default().contains(wanted.unwrap_or_default()));
    }
}

#[test]
fn two_streams_race_unless_an_event_orders_them() {
    for (is_ordered, wanted) in [(false, vec![Kind::StreamRace]), (true, Vec::new())] {
        let mut gpu = Gpu::new(&format!("streams-{is_ordered}"), 512);
        gpu.launch(FILL, [B, B], 100);
        if is_ordered {
            gpu.replayer.follow(Step::Record { event: 7, queue: Queue { stream: 100, thread: 0 } });
            gpu.replayer.follow(Step::WaitForEvent { event: 7, queue: Queue { stream: 200, thread: 0 } });
        }
        gpu.launch(COPY, [A, B], 200);
        assert_eq!(gpu.found(), wanted);
    }
}

#[test]
fn a_large_launch_is_checked_at_its_ends_and_counted_as_a_part() {
    const THREADS: u32 = 1 << 23;
    let mut gpu = Gpu::new("large", THREADS);
    gpu.launch(FILL, [B, B], 0);
    gpu.launch(COPY, [A, B], 0);
    assert_eq!(gpu.found(), []);
    let last = THREADS - 1;
    gpu.launch(&format!("setp.eq.u32 %p, %g, {last}; @%p st.global.u32 [%to+-1024], %g; {FILL}"), [A, A], 0);
    assert_eq!(gpu.found(), [Kind::DataRace]);
    assert_eq!(gpu.covered(), Replayed { sampled_launches: 3, blocks: 3 * 48, ..Replayed::default() });
}

#[test]
fn a_launch_that_takes_too_long_is_tried_with_fewer_blocks_down_to_two() {
    for (blocks, wanted) in
        [(1, vec![1]), (2, vec![2]), (10, vec![10, 2]), (100, vec![100, 48, 2]), (1 << 15, vec![48, 2])]
    {
        let mut gpu = Gpu::new(&format!("attempts-{blocks}"), 256 * blocks);
        let snapshot = gpu.snapshot(FILL, [A, A], 0);
        let whole = gpu.replayer.restore(&snapshot, Verdict::Sound, &mut |_, _, _| true).unwrap().unwrap();
        assert_eq!(Vec::from_iter(launches::attempts(whole).iter().map(|own| own.running_blocks())), wanted);
    }
}

#[test]
fn a_replay_that_goes_astray_gives_no_finding_and_covers_nothing() {
    let mut gpu = Gpu::new("astray", 512);
    gpu.launch(COPY, [A, 0x7e00_0000_0000], 0);
    gpu.launch(COPY, [B, A], 0);
    assert_eq!((gpu.found(), gpu.covered().whole_launches), (Vec::new(), 1));
}
