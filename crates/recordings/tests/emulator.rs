//! The emulator, on each vector back end, against what a GPU computed from the same kernels.

use std::process::Command;
use std::sync::Arc;

use cuwhy_recordings::{BLOCK, Probe, Recording, all_probes, module, to_bytes, to_words};
use emulator::{Control, DeviceMemory, Launch, Module};

const BACK_END: &str = "CUWHY_VECTOR";

fn emulate(probe: &Probe) -> Result<Vec<u64>, String> {
    let mut memory = DeviceMemory::new();
    let mut upload = |bytes: &[u8]| {
        let object = memory.allocate(bytes.len() as u64).unwrap();
        object.write(0, bytes);
        object
    };
    let mut result = vec![0; 8 * probe.output_words()];
    let (input, output) = (upload(&to_bytes(&probe.input)), upload(&result));
    let image = probe.image.as_ref().map(|image| (image.descriptor.clone(), upload(&image.texels)));
    let handle = image.map_or(0, |(descriptor, texels)| memory.add_image(descriptor, texels, 0));
    let unit = ptx::parse(&module(std::slice::from_ref(probe))).map_err(|error| error.to_string())?;
    let loaded = Module::load(vec![Arc::new(unit)], &|_| None, &mut memory)?;
    let launch = Launch {
        registers: 0,
        kernel: loaded.kernel("probe0").unwrap(),
        grid: [(probe.threads / BLOCK) as u32, 1, 1],
        block: [BLOCK as u32, 1, 1],
        cluster: [1; 3],
        dynamic_shared: 0,
        arguments: to_bytes(&[input.base(), output.base(), handle]),
        cooperative: false,
        stack_limit: 1024,
        views: Default::default(),
        stores_replicas: false,
        chosen: None,
    };
    let options = checks::Options { checks: report::Checks::ALL, ..Default::default() };
    let outcome = checks::run(&launch, &mut memory, options, &Control::default()).outcome;
    if outcome.stopped.is_some() || !outcome.faults.is_empty() {
        return Err("stopped or faulted".into());
    }
    output.read(0, &mut result);
    Ok(to_words(&result))
}

/// A process keeps to one back end, so this test runs itself again for each.
#[test]
fn every_form_gives_the_recorded_results() {
    if std::env::var_os(BACK_END).is_none() {
        for back_end in ["portable", "avx2", "avx512"] {
            let child = Command::new(std::env::current_exe().unwrap()).env(BACK_END, back_end).output().unwrap();
            assert!(child.status.success(), "{back_end}: {}", String::from_utf8_lossy(&child.stdout));
        }
        return;
    }
    let recording = Recording::committed();
    let replay =
        |probe: Probe| recording.check(&probe, &emulate(&probe).map_err(|error| format!("{}: {error}", probe.name))?);
    let failures: Vec<_> = all_probes().map(replay).filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
