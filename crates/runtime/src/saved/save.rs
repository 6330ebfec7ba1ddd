//! Writes a launch, with all the memory that it can reach, to a file.

use super::{Argument, Call, Header, MOST_DATA_BYTES, Passed, SIGNATURE, Tensor, VERSION, Writer};
use crate::relocation::PIECE_BYTES;
use checks::{Explainer, LaunchContext};
use emulator::{DeviceMemory, Kernel, Launch, Object, ObjectKind, Start};
use model::{HostCall, Value};
use report::{Cause, Event, Incomplete, Reporter, Settings};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Saves the launch, as it began at `start`, if the user has asked for that.
pub fn save_launch(explainer: &mut Explainer, reporter: &Reporter, context: &LaunchContext, start: Start) {
    let Some(directory) = &reporter.settings().saved_launches else { return };
    let kernel = checks::kernel_name(context.launch.kernel.name());
    let mut saved = Err(io::Error::other("its memory has changed since it began"));
    let mut save = |memory: &mut DeviceMemory| {
        let objects = reached(context.launch, memory)?;
        write(directory, &kernel, &header(explainer, context, &objects, memory), &objects)
    };
    context.memory.inspect(|memory| memory.lend(&mut |memory| saved = memory.rehearse(start, &mut save)));
    match saved {
        Ok(path) => reporter.send(Event::Note(format!(
            "saved the launch of `{kernel}` as `{}`; the file holds the program's data and source",
            reporter.settings().display_path(&path.to_string_lossy())
        ))),
        Err(error) => reporter.send(Event::Incomplete(Incomplete::new(
            Cause::Limit,
            format!("a launch of `{kernel}` cannot be saved: {error}"),
        ))),
    }
}

fn for_each_piece(object: &Object, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let size = if object.is_freed() { 0 } else { object.size() };
    let mut room = vec![0; size.min(PIECE_BYTES) as usize];
    (0..size).step_by(PIECE_BYTES as usize).try_for_each(|offset| {
        let piece = &mut room[..(size - offset).min(PIECE_BYTES) as usize];
        object.read(offset, piece);
        visit(piece)
    })
}

/// Handles and addresses of code mean nothing in another process.
fn is_portable(kernel: &Kernel) -> bool {
    kernel.instructions().all(|instruction| match instruction.opcode() {
        "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" => false,
        "call" => instruction.operands.iter().filter(|own| matches!(own, ptx::Operand::Name(_))).count() == 1,
        _ => true,
    })
}

fn reached(launch: &Launch, memory: &DeviceMemory) -> io::Result<Vec<Arc<Object>>> {
    if !is_portable(&launch.kernel) {
        return Err(io::Error::other("it uses textures, surfaces or function pointers"));
    }
    let pointees = |bytes: &[u8]| {
        Vec::from_iter(bytes.as_chunks().0.iter().filter_map(|word| memory.find(u64::from_le_bytes(*word))))
    };
    let module = launch.kernel.module();
    let variables = module.units().iter().flat_map(|unit| &unit.variables).filter(|own| !own.name.starts_with('$'));
    let mut waiting = Vec::from_iter(variables.filter_map(|own| module.variable(&own.name)));
    waiting.extend(pointees(&launch.arguments));
    let (mut objects, mut bytes) = (BTreeMap::new(), 0);
    while let Some(object) = waiting.pop() {
        if objects.insert(object.id(), object.clone()).is_some() {
            continue;
        }
        bytes += if object.is_freed() { 0 } else { object.size() };
        if bytes > MOST_DATA_BYTES {
            return Err(io::Error::other(format!("it reaches more than {} GiB", MOST_DATA_BYTES >> 30)));
        } else if object.kind() == ObjectKind::Heap {
            return Err(io::Error::other("it reaches blocks that an earlier launch took from the device heap"));
        } else if launch.kernel.follows_pointers() {
            for_each_piece(&object, |piece| {
                waiting.extend(pointees(piece).into_iter().filter(|other| !objects.contains_key(&other.id())));
                Ok(())
            })?;
        }
    }
    Ok(objects.into_values().collect())
}

fn header(
    explainer: &mut Explainer,
    context: &LaunchContext,
    objects: &[Arc<Object>],
    memory: &mut DeviceMemory,
) -> Header {
    let (launch, module) = (context.launch, context.launch.kernel.module());
    let mut files = Vec::from_iter(module.units().iter().flat_map(|unit| unit.files.values().cloned()));
    let mut call = |call: &HostCall| {
        let place = explainer.locate(&call.stack).map(|at| (at.file, at.line));
        files.extend(place.iter().map(|(file, _)| file.clone()));
        Call { api: call.api.to_owned(), place }
    };
    let described = |object: &Arc<Object>| {
        let allocation = context.process.allocation(object.base());
        let (allocated, freed, writes) =
            allocation.map(|own| (own.allocated, own.freed, own.writes)).unwrap_or_default();
        super::Object {
            address: object.base(),
            writes: writes.into_iter().map(|own| (writer(&own.by), own.range, call(&own.call))).collect(),
            size: object.size(),
            symbol: object.name().map(str::to_owned),
            allocated: allocated.as_ref().map(&mut call),
            freed: object.is_freed().then(|| call(&freed.unwrap_or_default())),
            unwritten: if object.is_freed() { Vec::new() } else { object.unwritten(0..object.size()) },
        }
    };
    let objects = objects.iter().map(described).collect();
    let call = call(context.call);
    let texts = |kernel: &Kernel| Vec::from_iter(kernel.module().units().iter().map(|unit| unit.to_string()));
    let twin = context.process.debug_twin(&launch.kernel, memory).filter(|twin| !Arc::ptr_eq(twin, &launch.kernel));
    files.retain(|file| checks::is_user_file(file));
    Header {
        kernel: launch.kernel.name().to_owned(),
        grid: launch.grid,
        block: launch.block,
        cluster: launch.cluster,
        dynamic_shared: launch.dynamic_shared,
        cooperative: launch.cooperative,
        stack_limit: launch.stack_limit,
        arguments: launch.arguments.clone(),
        call,
        passed: context.call.passed.as_deref().map(passed),
        ptx: texts(&launch.kernel),
        debug_ptx: twin.as_deref().map(texts).unwrap_or_default(),
        sources: files.into_iter().filter_map(|file| Some((file.clone(), report::read_source(file)?))).collect(),
        objects,
    }
}

fn writer(writer: &model::Writer) -> Writer {
    match writer {
        model::Writer::CopyFromHost => Writer::CopyFromHost,
        model::Writer::CopyFromDevice | model::Writer::CopyOfUnwritten(_) => Writer::CopyFromDevice,
        model::Writer::Memset => Writer::Memset,
        model::Writer::Operator | model::Writer::Kernel(_) => Writer::Computation,
    }
}

fn passed(passed: &model::Passed) -> Passed {
    let argument = |own: &model::Argument| {
        let (integer, tensor) = match own.value.clone() {
            Value::Integer(value) => (Some(value), None),
            Value::Tensor(model::Tensor { address, dtype, element_bytes, axes }) => {
                (None, Some(Tensor { address, dtype: dtype.to_owned(), element_bytes, axes }))
            }
            Value::Other => (None, None),
        };
        Argument { name: own.name.to_owned(), slots: own.slots, integer, tensor }
    };
    Passed { is_triton: passed.is_triton, arguments: passed.arguments.iter().map(argument).collect() }
}

/// No earlier file is overwritten, and only the user can read the new one.
fn create(directory: &Path, kernel: &str) -> io::Result<(PathBuf, File)> {
    let name: String = kernel.chars().map(|own| if own.is_ascii_alphanumeric() { own } else { '_' }).take(64).collect();
    let mut number = 0;
    loop {
        number += 1;
        let path = directory.join(format!("{name}-{number}.{}", Settings::LAUNCH_EXTENSION));
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => return Ok((path, file?)),
        }
    }
}

fn write(directory: &Path, kernel: &str, header: &Header, objects: &[Arc<Object>]) -> io::Result<PathBuf> {
    let (path, file) = create(directory, kernel)?;
    let mut out = BufWriter::new(file);
    let written = writeln!(out, "{SIGNATURE}{VERSION}\n{}", serde_json::to_string(header)?)
        .and_then(|()| objects.iter().try_for_each(|object| for_each_piece(object, |piece| out.write_all(piece))))
        .and_then(|()| out.flush());
    written.inspect_err(|_| _ = std::fs::remove_file(&path)).map(|()| path)
}
