//! The PTX that GPU mode makes, assembled by ptxas and run on the emulator. `tests/gpu/run` runs it on a GPU.

use crate::support::{NVCC, Outcome, Place, for_each, read, repository};
use emulator::{DeviceMemory, Launch, Object};
use instrument::device::{self, Claim, Control, FirstNan, Record};
use instrument::{ADDRESSES_KERNEL, Checked};
use regex_lite::Regex;
use std::path::Path;
use std::sync::Arc;

const ARRAY_BYTES: u64 = 256;
/// `out` is this far from `in`, in one object, so that only the inserted checks can tell them apart.
const OUT_AT: u64 = 512;

struct Device {
    memory: DeviceMemory,
    module: Arc<emulator::Module>,
    arena: Arc<Object>,
    first_nan: Option<FirstNan>,
}

impl Device {
    fn new(unit: &Arc<ptx::Module>) -> Self {
        let mut memory = DeviceMemory::new();
        let module = emulator::Module::load(vec![unit.clone()], &|_| None, &mut memory).unwrap();
        let arena = memory.allocate(2 * OUT_AT).unwrap();
        arena.fill(0, arena.size(), 0);
        arena.write(0, &(0..64).flat_map(i32::to_le_bytes).collect::<Vec<_>>());
        Device { memory, module, arena, first_nan: None }
    }

    fn holding(&mut self, bytes: &[u8], size: usize) -> Arc<Object> {
        self.memory.allocate(size as u64).inspect(|object| object.write(0, bytes)).unwrap()
    }

    fn arguments(&self, step: u64) -> Vec<u8> {
        [self.arena.base(), self.arena.base() + OUT_AT, step].map(u64::to_le_bytes).concat()
    }

    /// The emulator itself must have nothing to complain of. Returns `out`.
    fn launch(&mut self, name: &str, mut arguments: Vec<u8>) -> Vec<u8> {
        let kernel = self.module.kernel(name).unwrap();
        arguments.truncate(kernel.params().last().unwrap().end);
        let (grid, block, cluster) = ([2, 1, 1], [32, 1, 1], [1; 3]);
        let launch = Launch {
            registers: 0,
            kernel,
            grid,
            block,
            cluster,
            dynamic_shared: 128,
            arguments,
            cooperative: false,
            stack_limit: 1 << 16,
            views: Default::default(),
            stores_replicas: false,
            chosen: None,
        };
        let outcome = checks::run(&launch, &mut self.memory, checks::Options::default(), &Default::default()).outcome;
        assert!(outcome.faults.is_empty() && outcome.stopped.is_none(), "{:?} {:?}", outcome.faults, outcome.stopped);
        bytes_of(&self.arena, OUT_AT, ARRAY_BYTES)
    }

    /// Does what the library does for a launch. Returns `out` and the records.
    fn launch_checked(&mut self, checked: &Checked, name: &str, form: &str, step: u64) -> (Vec<u8>, Vec<Record>) {
        let list = self.holding(&[], 8 * checked.globals.len());
        self.launch(ADDRESSES_KERNEL, list.base().to_le_bytes().to_vec());
        let object = |base, size, claim| device::Object { base, size, freed_at: device::Object::LIVE, claim };
        let mut objects = Vec::from([0, OUT_AT].map(|at| object(self.arena.base() + at, ARRAY_BYTES, Claim::Whole)));
        for (base, &index) in device::words_of(&bytes_of(&list, 0, list.size())).zip(&checked.globals) {
            objects.push(object(base, checked.variables[index].bytes.unwrap(), Claim::Forward));
        }
        objects.sort_by_key(|object| object.base);

        let table = device::table(objects.iter().copied());
        let [records, alarm, heap] =
            [64 * device::RECORD_BYTES, 4, device::HEAP_ENTRY_BYTES << 16].map(|size| self.holding(&[], size));
        let table = self.holding(&table, table.len()).base();
        let control = Control {
            table,
            records: records.base(),
            alarm: alarm.base(),
            heap: heap.base(),
            heap_entries: 1 << 16,
            reaches_host: false,
        };
        let control = self.holding(&control.bytes(), device::CONTROL_BYTES);

        let arguments = self.arguments(step);
        let find = |pointer| objects.iter().copied().find(|it| (it.base..=it.base + it.size).contains(&pointer));
        let launch = device::Launch { control: control.base(), number: 1, stack: 1024 };
        let last = checked.kernels[name].last_argument(launch, &arguments, find);
        let out = self.launch(form, [arguments, last].concat());
        let count = device::word_at(&bytes_of(&control, 0, control.size()), device::RECORD_COUNT_AT);
        self.first_nan = FirstNan::in_control(&bytes_of(&control, 0, control.size()));
        assert_eq!(bytes_of(&alarm, 0, 1) != [0], count != 0);
        (out, Record::all(&bytes_of(&records, 0, count * device::RECORD_BYTES as u64)))
    }
}

fn bytes_of(object: &Object, offset: u64, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    object.read(offset, &mut bytes);
    bytes
}

/// The source lines of a site and of the calls that it is inlined at.
fn lines(unit: &ptx::Module, site: &instrument::Site) -> Vec<usize> {
    let function = &unit.functions[site.function];
    let ptx::Statement::Instruction(instruction) = &function.body.as_ref().unwrap()[site.statement] else {
        panic!("{site:?}")
    };
    let places = std::iter::successors(instruction.location, |&place| function.locations[place as usize].inlined_at);
    places.map(|place| function.locations[place as usize].line as usize).collect()
}

fn rewrite(place: &Place, source: &str, flags: &[&str]) -> (Arc<ptx::Module>, Checked) {
    place.nvcc(&[flags, &["-arch=sm_90", "-ptx", repository(source).to_str().unwrap(), "-o", "plain.ptx"]].concat());
    let original = Arc::new(ptx::parse(&place.read("plain.ptx")).unwrap());
    let checked = assembled(place, &original);
    (original, checked)
}

/// Gives the checked form, once ptxas has accepted both.
fn assembled(place: &Place, original: &ptx::Module) -> Checked {
    let options = instrument::Options { screens_floats: true, ..Default::default() };
    let checked = instrument::instrument(original, &options).unwrap();
    for text in [original.to_string(), checked.text.clone()] {
        place.write("printed.ptx", text);
        Outcome::of(place.command(Path::new(&*NVCC).with_file_name("ptxas")).args([
            "-O0",
            "-arch=sm_90a",
            "printed.ptx",
        ]))
        .exits(0);
    }
    checked
}

#[test]
fn checked_kernels_compute_the_same_and_record_their_mistakes() {
    let (original, checked) = rewrite(&Place::new("instrumented"), "tests/gpu/kernels.cu", &["-lineinfo"]);
    let (source, rewritten) = (read(repository("tests/gpu/kernels.cu")), Arc::new(ptx::parse(&checked.text).unwrap()));
    let kernel = Regex::new(r"(?ms)^KERNEL\((\w+)\).*?//~").unwrap();
    let kernels = kernel.captures_iter(&source).map(|found| (found[1].to_owned(), found));
    // On the emulator, heap blocks and the arrays of a frame lie far apart. Looking them up counts on a GPU's layout.
    let needs_gpu = |name: &str| ["heap", "free", "local_argument"].iter().any(|word| name.contains(word));
    for_each(kernels.filter(|(name, _)| !needs_gpu(name)), |found| {
        let (name, own_line) = (&found[1], source[..found.get(0).unwrap().end()].lines().count());
        let is_marked = |line: usize| {
            line == own_line
                || source
                    .lines()
                    .nth(line.saturating_sub(1))
                    .is_some_and(|text| text.contains("//~") && text.contains(name))
        };
        let mut plain = Device::new(&original);
        let wanted = plain.launch(name, plain.arguments(0));
        for form in [Some(name), checked.kernels[name].lean.as_deref()].into_iter().flatten() {
            assert_eq!(Device::new(&rewritten).launch_checked(&checked, name, form, 0), (wanted.clone(), Vec::new()));
            let (_, records) = Device::new(&rewritten).launch_checked(&checked, name, form, 1);
            let site = &checked.sites[records.first().expect("no record").site as usize];
            assert!(lines(&original, site).into_iter().any(is_marked), "{form}: {site:?}");
        }
    });
}

#[test]
fn virtual_calls_and_unoptimized_code_assemble_once_checked() {
    let (_, checked) = rewrite(&Place::new("instrumented-debug"), "tests/programs/flow-shape-scene.cu", &["-G"]);
    assert!(checked.sites.iter().any(|site| site.kind == instrument::SiteKind::IndirectCall));
}

#[test]
fn a_stored_nan_is_noted_only_if_the_kernel_has_computed_it() {
    let place = Place::new("screened");
    let kernel = |(name, body)| {
        format!("extern \"C\" __global__ void {name}(const int *in, float *out, long step) {{ {body}; }}\n")
    };
    let bodies = [
        ("single", "out[threadIdx.x] = in[threadIdx.x] / float(step)"),
        ("wide", "((double *)out)[threadIdx.x] = in[threadIdx.x] / double(step)"),
        ("halves", "((__half *)out)[threadIdx.x] = in[threadIdx.x] / float(step)"),
        ("constant", "out[threadIdx.x] = __int_as_float(0x7fc00000 + step)"),
    ];
    place.write("screened.cu", "#include <cuda_fp16.h>\n".to_owned() + &bodies.map(kernel).concat());
    let (original, checked) = rewrite(&place, place.0.join("screened.cu").to_str().unwrap(), &["-lineinfo"]);
    let rewritten = Arc::new(ptx::parse(&checked.text).unwrap());
    for (line, (name, _)) in (2..).zip(bodies) {
        let noted = |step| {
            let mut device = Device::new(&rewritten);
            device.launch_checked(&checked, name, name, step);
            device
                .first_nan
                .map(|own| (own.launch, lines(&original, &checked.sites[own.site as usize]).contains(&line)))
        };
        assert_eq!([noted(0), noted(1)], [(name != "constant").then_some((1, true)), None], "{name}");
    }
}

#[test]
fn linked_units_are_assembled() {
    let place = Place::new("linked-ptx");
    let unit = |name: &str| {
        let source = repository(&format!("tests/gpu/{name}.cu"));
        place.nvcc(&["-lineinfo", "-rdc=true", "-arch=sm_90", "-ptx", source.to_str().unwrap(), "-o", "unit.ptx"]);
        place.read("unit.ptx")
    };
    let barrier = ".version 8.0\n.extern .func (.param .b32 r) cudaCGSynchronize(.param .b64 h, .param .b32 f);";
    let linked = ptx::link(&[unit("linked"), unit("linked-callee"), barrier.to_owned()]).unwrap();
    let checked = assembled(&place, &linked);
    assert!(checked.sites.iter().any(|site| linked.functions[site.function].name.contains("put")));
}

mod tools {
    use super::*;

    #[test]
    #[ignore = "needs Triton"]
    fn a_kernel_of_tritons_is_assembled() {
        let place = Place::new("triton-ptx");
        let mut compile = place.command("python3");
        let text = Outcome::of(compile.arg(repository("tests/gpu/triton_ptx.py")).env("TRITON_CACHE_DIR", &place.0))
            .exits(0)
            .stdout;
        let checked = assembled(&place, &ptx::parse(&text).unwrap());
        assert!(text.contains("wgmma") && checked.kernels["product"].lean.is_some());
    }
}
