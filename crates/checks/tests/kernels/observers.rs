//! The emulator's ports for other checks: several observers at once, values, and pausing.

use crate::support::{ALL, bench};
use emulator::{
    Access, Camera, Control, Detail, FaultKind, Kernel, Objection, Observer, Operation, Paused, Reason, RunOptions,
    Snapshot, Timeline,
};
use std::sync::Arc;

#[derive(Debug)]
struct ZeroDivisor;

impl Reason for ZeroDivisor {}

struct Divisions<'a>(&'a Kernel);

impl Observer for Divisions<'_> {
    fn detail(&self) -> Detail {
        Detail::Operations
    }

    fn operation(&mut self, operation: &Operation, objections: &mut Vec<Objection>) -> bool {
        if self.0.site(operation.site).instruction.opcode() == "div" && operation.inputs.len() == 2 {
            let lanes = operation.threads.iter().filter(|lane| operation.inputs[1][*lane] == 0);
            objections.extend(lanes.map(|lane| Objection {
                lane,
                offset: None,
                other: None,
                reason: Arc::new(ZeroDivisor),
            }));
        }
        true
    }
}

#[derive(Default)]
struct Accesses(u64);

impl Observer for Accesses {
    fn access(&mut self, _: &Access, _: &mut Vec<Objection>) {
        self.0 += 1;
    }
}

#[test]
fn an_observer_sees_the_accesses_of_blocks_that_could_follow_a_plan() {
    let mut bench = bench("st.shared.u32 [%slot], %g; st.global.u32 [%mine], %g;", 500, 32);
    let (_, counts) =
        emulator::run(&bench.launch, &mut bench.memory, RunOptions::default(), &Control::default(), &|work| {
            let mut accesses = Accesses::default();
            work(&mut [&mut accesses]);
            accesses.0
        });
    assert_eq!(counts.iter().sum::<u64>(), 1000);
}

#[test]
fn one_of_several_observers_objects_to_a_value() {
    let mut bench = bench("sub.u32 %r1, %g, 70; div.u32 %r2, %t, %r1; st.global.u32 [%mine], %r2;", 40, 32);
    let launch = &bench.launch;
    let (outcome, counts) =
        emulator::run(launch, &mut bench.memory, RunOptions::default(), &Control::default(), &|work| {
            let mut accesses = Accesses::default();
            work(&mut [&mut accesses, &mut Divisions(&launch.kernel)]);
            accesses.0
        });
    let [fault] = &outcome.faults[..] else { panic!("{:?}", outcome.faults) };
    assert!(matches!(&fault.kind, FaultKind::Objected(objected) if format!("{:?}", objected.reason) == "ZeroDivisor"));
    assert_eq!((fault.thread.block, fault.thread.thread, counts.iter().sum::<u64>()), (2, 6, 40));
}

/// What each load is about to read.
struct Loads(Vec<u64>);

impl Observer for Loads {
    fn detail(&self) -> Detail {
        Detail::Pauses
    }

    fn pause(&mut self, paused: &Paused) -> bool {
        let load = paused.access(0).filter(|access| access.kind == emulator::AccessKind::Read);
        self.0.extend(load.map(|load| paused.read(0, load.address, load.size).unwrap()));
        true
    }
}

#[test]
fn a_timeline_goes_back_and_forth_in_a_memory_of_its_own() {
    let mut bench = bench("ld.global.u32 %r1, [%data]; add.u32 %r1, %r1, 5; st.global.u32 [%data], %r1;", 3, 1);
    let mut start = Snapshot::default();
    Camera::default().add_launch(&mut start, &bench.launch, &bench.memory);
    bench.run(cuwhy_checks::Options { checks: report::Checks::ALL.without(report::Check::Race), ..ALL });
    let (mut timeline, mut loads) = (Timeline::new(bench.launch.clone(), start, 0).unwrap(), Loads(Vec::new()));
    for block in [2, 2, 0, 1] {
        timeline.visit(&bench.launch, block, &mut loads, &Control::default()).unwrap();
    }
    timeline.play(0..3, &mut loads, &Control::default()).unwrap();
    assert_eq!(loads.0, [10, 10, 0, 5, 0, 5, 10]);
    assert_eq!(bench.word(0), 15);
}
