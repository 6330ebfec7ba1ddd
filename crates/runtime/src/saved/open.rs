//! Reads a saved launch, and runs it. Nothing in the file is trusted.

use super::{Call, Header, MOST_DATA_BYTES, MOST_HEADER_BYTES, Passed, SIGNATURE, VERSION, Writer};
use crate::relocation::Relocation;
use crate::shape::{Demands, MOST_STACK_BYTES};
use crate::{KernelWork, Result, Runtime, Shape, Status, Twins};
use emulator::{Kernel, Launch, Module};
use model::{Allocation, HostCall, HostStack, MemoryKind, Value, Write};
use report::{Cause, Incomplete};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

type Opened<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Gives the header, and the file at the start of its data.
fn read_header(path: &Path) -> Opened<(Header, BufReader<File>)> {
    const LONGEST_FIRST_LINE: u64 = 32;
    let length = Some(fs::metadata(path)?).filter(fs::Metadata::is_file).ok_or("it is no regular file")?.len();
    let (mut file, mut first, mut second) = (BufReader::new(File::open(path)?), Vec::new(), Vec::new());
    (&mut file).take(LONGEST_FIRST_LINE).read_until(b'\n', &mut first)?;
    let version = first.strip_prefix(SIGNATURE.as_bytes()).ok_or("it is no launch that cuwhy has saved")?;
    let version = String::from_utf8_lossy(version.trim_ascii());
    if version != VERSION.to_string() {
        Err(format!("it is of version {version}, and this cuwhy reads version {VERSION}"))?;
    } else if length > MOST_HEADER_BYTES + MOST_DATA_BYTES {
        Err(format!("it is larger than a saved launch can be, which is {} GiB of data", MOST_DATA_BYTES >> 30))?;
    }
    (&mut file).take(MOST_HEADER_BYTES).read_until(b'\n', &mut second)?;
    let header: Header =
        serde_json::from_slice(&second).map_err(|error| format!("it is cut short or damaged ({error})"))?;
    let data = header.objects.iter().map(super::Object::stored_bytes).fold(0, u64::saturating_add);
    let present = length - (first.len() + second.len()) as u64;
    if data != present {
        Err(format!("it is cut short or damaged: it should have {data} bytes of data, and has {present}"))?;
    }
    Ok((header, file))
}

/// Where each source file is on this machine, by the path that it had.
struct Places(BTreeMap<String, String>);

impl Places {
    /// A file that is not here with the same text is written to the cache.
    fn of(sources: &BTreeMap<String, String>, cache: &Path) -> Opened<Self> {
        let digest = |file| BuildHasherDefault::<DefaultHasher>::default().hash_one(file);
        let mut places = BTreeMap::new();
        for (path, text) in sources.iter().filter(|(path, text)| report::read_source(path).as_ref() != Some(text)) {
            // Only the name is taken, so that no path can lead out of the cache.
            let name = Path::new(path).file_name().unwrap_or("source".as_ref());
            let copy = cache.join(format!("launches/{:08x}", digest((path, text)) as u32)).join(name);
            fs::create_dir_all(copy.parent().unwrap_or(cache))?;
            fs::write(&copy, text)?;
            places.insert(path.clone(), copy.to_string_lossy().into_owned());
        }
        Ok(Places(places))
    }

    fn file(&self, path: &str) -> String {
        self.0.get(path).map_or(path, String::as_str).to_owned()
    }

    fn call(&self, call: &Call) -> HostCall {
        let frames = call.place.iter().map(|(file, line)| (self.file(file), *line, String::new()));
        HostCall::new(call.api.clone().leak(), HostStack::Script(frames.collect()))
    }

    fn units(&self, texts: &[String]) -> Opened<Vec<Arc<ptx::Module>>> {
        let unit = |text: &String| {
            let mut unit = ptx::parse(text).map_err(|error| format!("its PTX cannot be read: {error}"))?;
            unit.files.values_mut().for_each(|path| *path = self.file(path));
            Ok(Arc::new(unit))
        };
        texts.iter().map(unit).collect()
    }
}

impl Writer {
    fn restored(self) -> model::Writer {
        match self {
            Writer::CopyFromHost => model::Writer::CopyFromHost,
            Writer::CopyFromDevice => model::Writer::CopyFromDevice,
            Writer::Memset => model::Writer::Memset,
            Writer::Computation => model::Writer::Operator,
        }
    }
}

/// A tensor that does not lie within its object is left undescribed.
fn passed(saved: Passed, objects: &[super::Object]) -> model::Passed {
    let fits = |tensor: &super::Tensor| {
        let steps = tensor.axes.iter().map(|&(size, stride)| size.saturating_sub(1).saturating_mul(stride));
        let bytes = steps.fold(1, u64::saturating_add).saturating_mul(tensor.element_bytes);
        let holds = |own: &super::Object| {
            tensor
                .address
                .checked_sub(own.address)
                .is_some_and(|start| start.saturating_add(bytes) <= own.stored_bytes())
        };
        tensor.element_bytes > 0 && objects.iter().any(holds)
    };
    let argument = |own: super::Argument| {
        let tensor = own.tensor.filter(fits).map(|super::Tensor { address, dtype, element_bytes, axes }| {
            Value::Tensor(model::Tensor { address, dtype: dtype.leak(), element_bytes, axes })
        });
        let value = tensor.or(own.integer.map(Value::Integer)).unwrap_or(Value::Other);
        model::Argument { name: own.name.leak(), slots: own.slots, value }
    };
    model::Passed { is_triton: saved.is_triton, arguments: saved.arguments.into_iter().map(argument).collect() }
}

impl Runtime {
    pub fn run_saved_launch(&mut self, path: &Path) -> Result {
        let launch = self.restore_launch(path).map_err(|why| {
            let message = format!("cannot open the launch `{}`: {why}", path.display());
            Status::INVALID_VALUE.incomplete(Incomplete::new(Cause::Setup, message))
        })?;
        self.launch(KernelWork { launch, function: 0, starts_early: false, device: 0 }, 0)?;
        // The kernel's own failure has been reported.
        let _ = self.synchronize_device();
        Ok(())
    }

    fn restore_launch(&mut self, path: &Path) -> Opened<Launch> {
        let (header, mut file) = read_header(path)?;
        let settings = self.findings.reporter.settings();
        let places = Places::of(&header.sources, &settings.cache_dir)?;
        let (mut units, mut debug_units) = (places.units(&header.ptx)?, places.units(&header.debug_ptx)?);
        if settings.is_debugged && !debug_units.is_empty() {
            units = std::mem::take(&mut debug_units);
        }
        units.iter().for_each(|unit| self.findings.explainer.add_ptx(unit));
        self.modules.twins = Twins::of(debug_units);
        let module = Module::load(units, &|_| None, &mut self.memory)?;
        let kernel = module.kernel(&header.kernel).ok_or("its PTX lacks the kernel")?;

        let Header { grid, block, cooperative, stack_limit, mut arguments, .. } = header;
        let (cluster, dynamic_shared) =
            (Some(header.cluster).filter(|own| *own != [1; 3]), header.dynamic_shared.into());
        let shape = Shape { grid, block, cluster, dynamic_shared, cooperative, starts_early: false };
        let mut demands = Demands::of(kernel.source(), kernel.static_shared_bytes());
        (demands.most_dynamic_shared, demands.large_clusters) =
            (Some(emulator::Gpu::emulated().opt_in_shared_bytes()), true);
        let argument_bytes = kernel.params().last().map_or(0, |last| last.end);
        if demands.check(&shape).is_err() || arguments.len() < argument_bytes || stack_limit > MOST_STACK_BYTES {
            Err("its shape or its arguments do not fit the kernel on the emulated GPU")?;
        }

        let relocation = self.restore_objects(&header.objects, &kernel, &places, &mut file)?;
        relocation.apply(&mut arguments);
        let passed = header.passed.map(|own| Arc::new(passed(own, &header.objects).moved(|at| relocation.moved(at))));
        if passed.is_some() {
            self.findings.explainer.speak_of_tensors();
        }
        let call = HostCall { passed, ..places.call(&header.call) };
        self.resume(&call);
        Ok(Launch { views: self.views(&arguments), ..shape.launch(kernel, arguments, stack_limit, &call) })
    }

    fn restore_objects(
        &mut self,
        saved: &[super::Object],
        kernel: &Kernel,
        places: &Places,
        data: &mut impl Read,
    ) -> Opened<Relocation> {
        let mut relocation = Relocation::default();
        for own in saved {
            let allocated = own.allocated.as_ref().map(|call| places.call(call));
            let writes = own.writes.iter().map(|(by, range, call)| Write {
                call: places.call(call),
                range: range.clone(),
                by: by.restored(),
            });
            let allocation =
                Allocation { writes: writes.collect(), ..Allocation::new(0, own.size, MemoryKind::Device, allocated) };
            let variable = own.symbol.as_ref().and_then(|name| kernel.module().variable(name));
            let object = variable
                .filter(|variable| variable.size() == own.size && own.freed.is_none())
                .or_else(|| self.stand_in_for(&allocation).ok());
            let object = object.ok_or("the host has no room for its memory")?;
            let has_bad_gap = own.unwritten.iter().any(|gap| gap.start > gap.end || gap.end > own.stored_bytes())
                || own.writes.iter().any(|(_, range, _)| range.start > range.end);
            if relocation.0.insert(own.address, object).is_some() || has_bad_gap {
                Err("its list of objects is damaged")?;
            }
        }
        for own in saved {
            let object = &relocation.0[&own.address];
            if let Some(call) = &own.freed {
                self.release(object, &places.call(call));
                continue;
            }
            relocation.fill(object, kernel.follows_pointers(), |_, piece| data.read_exact(piece))?;
            object.mark_written(0..own.size);
            own.unwritten.iter().filter(|_| object.tracks_writes()).for_each(|gap| object.mark_unwritten(gap.clone()));
        }
        Ok(relocation)
    }
}
