//! A launch, as its source and its caller's have it.

use crate::Process;
use crate::chain::{Access, Arguments, Lend, Replay, Rerun, Slicer, Sought};
use crate::device::{self, SourcePlace};
use crate::draft::{Draft, Locator};
use crate::host::Frames;
use crate::source::{Declaration, Expr, FunctionText, LaunchText, Scope, only};
use crate::subject::{Storage, Subject, heap_block, size_inputs};
use crate::words::{self, coordinates, shape, unflatten};
use emulator::{Launch, ObjectKind, SiteId, Target, ThreadId};
use model::{HostCall, Passed, Value};
use report::{Location, Space};

const LONGEST_ARGUMENTS: usize = 90;

pub struct Launched<'a> {
    pub locator: Locator<'a>,
    pub launch: &'a Launch,
    pub process: &'a dyn Process,
    pub memory: Option<&'a dyn Lend>,
    /// The kernel's name.
    pub name: String,
    pub function: Option<FunctionText>,
    pub arguments: Arguments<'a>,
    pub host: Frames,
    pub text: Option<LaunchText>,
    call: &'a HostCall,
}

impl<'a> Launched<'a> {
    pub fn new(
        locator: Locator<'a>,
        launch: &'a Launch,
        call: &'a HostCall,
        process: &'a dyn Process,
        memory: Option<&'a dyn Lend>,
    ) -> Self {
        let (host, name) = (locator.frames(call), launch.kernel.name());
        let function = device::function_named(&launch.kernel, name, &mut locator.cache.sources.borrow_mut());
        let triton = call.passed.as_deref().filter(|passed| passed.is_triton);
        let (arguments, text) = (Arguments::new(launch, function.as_ref(), triton), host.launch(name));
        Launched {
            locator,
            launch,
            process,
            memory,
            name: words::kernel_name(name),
            function,
            arguments,
            host,
            text,
            call,
        }
    }

    /// What a script has said of the arguments.
    pub fn described(&self) -> Option<&'a Passed> {
        self.call.passed.as_deref()
    }

    pub fn is_triton(&self) -> bool {
        self.described().is_some_and(|passed| passed.is_triton)
    }

    /// What the script calls a described argument, or else its parameter's name.
    fn argument_name(&self, position: usize) -> Option<String> {
        let parameter = self.described()?.arguments.get(position)?.name;
        let is_unpacked = |text: &&LaunchText| text.arguments.iter().any(|own| own.span.first() == "*");
        let text = self.text.as_ref().filter(|text| self.is_triton() && text.kernel == self.name && !is_unpacked(text));
        let written = text.and_then(|text| crate::triton::argument(&text.arguments, position, parameter));
        let plain = written.filter(|own| !own.span.has("(") && !own.span.has("["));
        Some(plain.map_or(parameter.to_owned(), |own| own.span.text())).filter(|name| !name.is_empty())
    }

    /// Describes an allocation as the tensor that an access went through.
    fn adopt_tensor(&self, subject: &mut Subject, access: &Access) -> Option<()> {
        let (allocation, root) = (subject.allocation.as_ref()?, access.address.as_ref().and_then(|own| own.root.value));
        let inside =
            self.described()?.tensors().filter(|(_, own)| own.address.wrapping_sub(allocation.base) < allocation.size);
        let (position, tensor) = inside.min_by_key(|(_, own)| root != Some(own.address.into()))?;
        subject.take_tensor(tensor, self.argument_name(position).or(subject.name.clone()));
        Some(())
    }

    /// "launched at add.py:20: add[(98,)](x, y, n=1000, BLOCK=64)"
    fn triton_note(&self, passed: &Passed) -> String {
        let shown = passed.arguments.iter().enumerate().filter_map(|(position, argument)| match argument.value {
            Value::Integer(value) => Some(format!("{}={value}", argument.name)),
            Value::Tensor(_) => self.argument_name(position),
            Value::Other => Some(argument.name.into()),
        });
        let (grid, shown) = (self.launch.grid, shown.collect::<Vec<_>>().join(", "));
        let grid = if grid[1..] == [1, 1] { format!("({},)", grid[0]) } else { shape(grid).replace(',', ", ") };
        format!("launched{}: {}[{grid}]({shown})", self.locator.whereabouts(&self.host), self.name)
    }

    pub fn reruns(&self) -> Vec<Rerun<'a>> {
        self.memory.map(|memory| Rerun::both(self.locator, self.launch, memory, self.process)).unwrap_or_default()
    }

    pub fn slicer<'s>(&'s self, replay: &'s Replay) -> Slicer<'s> {
        Slicer::new(replay, self.arguments.clone())
    }

    /// "launched at bug.cu:36: <<<4, 256>>>(d_x, n=1000)"
    pub fn note(&self) -> String {
        if let Some(passed) = self.described().filter(|passed| passed.is_triton) {
            return self.triton_note(passed);
        }
        let integers = self.arguments.integers();
        let shown = self.arguments.parameters().into_iter().map(|parameter| {
            let name = parameter.name().text();
            let value = integers.iter().find(|own| own.name() == Some(&name)).and_then(|own| own.value);
            let passed = || Some(self.passed(self.arguments.position_of(&parameter)?)?.span.text());
            value.map(|value| format!("{name}={value}")).or_else(passed).unwrap_or(name)
        });
        let shown = shown.collect::<Vec<_>>().join(", ");
        let is_known = self.function.as_ref().is_some_and(|own| own.is_source_of(self.launch.kernel.name()));
        let arguments = if is_known && shown.len() <= LONGEST_ARGUMENTS { format!("({shown})") } else { String::new() };
        launch_note(self.locator, self.launch, self.call) + &arguments
    }

    pub fn place(&self, stack: &[SiteId]) -> Option<SourcePlace> {
        self.locator.place(&self.launch.kernel, stack)
    }

    /// What the launch passed for a parameter.
    pub fn passed(&self, position: usize) -> Option<&Expr> {
        self.text.as_ref()?.arguments.get(position)
    }

    /// What the launch has for the grid (0), the block (1) or the shared size (2).
    pub fn configuration(&self, position: usize) -> Option<&Expr> {
        self.text.as_ref()?.configuration.get(position)
    }

    /// Where that is written down.
    pub fn configured(&self, position: usize) -> Option<Location> {
        self.configuration(position)
            .map(|expr| crate::host::value_origin(expr).location())
            .or_else(|| self.host.location())
    }

    /// Names the host's code behind the grid, the block or the shared size as a cause.
    pub fn blame_configuration(&self, position: usize, message: impl Into<String>, draft: &mut Draft) {
        draft.cause(&self.configured(position), message);
        self.configuration(position).inspect(|expr| draft.trace_back(expr, &self.host));
    }

    /// The same for an argument.
    pub fn blame_argument(&self, position: usize, message: impl Into<String>, draft: &mut Draft) {
        self.passed(position).inspect(|expr| draft.blame_value(expr, &self.host, message));
    }

    /// "thread 3 of block 7", or Triton's "program 7"
    pub fn thread(&self, id: ThreadId) -> String {
        let Launch { grid, block, .. } = self.launch;
        if self.is_triton() {
            return format!("program {}", coordinates(unflatten(id.block, *grid), *grid));
        }
        let thread = coordinates(unflatten(id.thread.into(), *block), *block);
        format!("thread {thread} of block {}", coordinates(unflatten(id.block, *grid), *grid))
    }

    /// The access that an event of a replay made.
    pub fn access_of(&self, slicer: &Slicer, event: usize) -> Access {
        let (address, made) = (slicer.address(event), slicer.replay.events[event].access.as_ref());
        let Some(made) = made else { return Access::default() };
        let parameter =
            if let crate::chain::TermKind::Argument(position) = address.root.kind { Some(position) } else { None };
        let sought = Sought { kind: made.kind, target: made.target.as_ref().map(|(target, _)| target), parameter };
        let place = self.locator.place(&slicer.replay.launch.kernel, &slicer.replay.stack(event));
        Access::find(place.as_ref(), Some(address), sought, &self.arguments)
    }

    /// `size` is that of an access to it, which stands in for the element's if the source does not tell.
    pub fn subject(&self, target: &Target, access: &Access, size: u32) -> Subject {
        let root = access.array().and_then(Expr::declaration);
        let array = root.filter(|root| {
            !root.dimensions().is_empty() && !matches!(root.scope(), Scope::Parameter(_) | Scope::Member)
                || root.specifiers().has("__shared__")
                || root.name().is_python() && root.scope() == Scope::Local
        });
        let mut subject = match target {
            Target::Object(object) => self.object(object, access),
            Target::Shared { name, bytes, dynamic } => self.shared(name, *bytes, *dynamic, array, access),
            Target::Local { function, bytes, .. } => {
                let mut subject = Subject::new(*bytes, Space::Local, Storage::Declared);
                let array =
                    array.filter(|array| array.scope() == Scope::Local).or_else(|| self.local_array(function, *bytes));
                subject.bytes =
                    array.as_ref().and_then(Declaration::size).filter(|size| size <= bytes).unwrap_or(*bytes);
                subject.declare(self.locator, array);
                subject
            }
            Target::Params { bytes } => Subject::new(*bytes, Space::Param, Storage::Arguments),
        };
        let last_index = access.parts().iter().rfind(|part| part.term.kind != crate::chain::TermKind::Constant);
        let scale = last_index.and_then(|part| u64::try_from(part.scale.abs()).ok());
        let accessed_type = access.element_type();
        let type_size =
            access.expr.as_ref().zip(accessed_type.as_ref()).and_then(|(expr, name)| expr.span.type_size(name));
        let is_record = |name: &String| access.statement.as_ref().is_some_and(|code| code.record(name).is_some());
        let scale = scale.filter(|&scale| scale == u64::from(size) || accessed_type.as_ref().is_some_and(is_record));
        if let Some(element @ 1..) = type_size.or(scale) {
            // A template parameter's name means nothing where the memory is allocated.
            let known_type = accessed_type.filter(|name| type_size.is_some() || is_record(name));
            let allocated_type = subject.element_type.take().filter(|_| subject.element == element);
            (subject.element, subject.element_type) = (element, known_type.or(allocated_type));
        } else if subject.element_type.is_none() {
            subject.element = size.max(1).into();
        }
        self.adopt_tensor(&mut subject, access);
        if subject.name.is_none() && subject.storage == Storage::Allocated {
            subject.name = access.array().map(|array| array.span.text());
        }
        subject
    }

    /// Calls an allocation what the launch calls it, if that passes its start.
    pub fn rename(&self, subject: &mut Subject) {
        let Some(base) = subject.allocation.as_ref().filter(|own| own.symbol.is_none()).map(|own| own.base) else {
            return;
        };
        let arguments = self.text.iter().flat_map(|text| &text.arguments).enumerate();
        let passed = arguments.filter(|(position, _)| self.arguments.bits(*position) == Some(base));
        let names: Vec<String> = passed
            .map(|(_, expr)| expr.root())
            .filter(|root| root.call().is_none())
            .map(|root| root.span.text())
            .collect();
        // `rows[i]` and `*handle` are not the variables that they start with.
        let is_plain = |name: &&String| {
            self.text
                .iter()
                .flat_map(|text| &text.arguments)
                .all(|own| own.root().span.text() != **name || !own.span.has("[") || own.span.has("&"))
        };
        if let Some(name) =
            names.iter().find(is_plain).filter(|_| subject.name.as_ref().is_none_or(|own| !names.contains(own)))
        {
            subject.allocated_as = subject.name.replace(name.clone());
        }
    }

    fn object(&self, object: &emulator::Object, access: &Access) -> Subject {
        if let Some(origin) = object.heap_origin() {
            return heap_block(self.locator, origin, object.size());
        }
        let body = self.function.as_ref().map(FunctionText::body);
        let code = access.statement.as_ref().or(body.as_ref());
        if let Some(allocation) = self.process.allocation(object.base()) {
            let mut subject = Subject::of_allocation(self.locator, &allocation, code);
            self.rename(&mut subject);
            return subject;
        }
        let space = if object.kind() == ObjectKind::Constant { Space::Constant } else { Space::Global };
        let storage = if object.name().is_some() { Storage::Declared } else { Storage::Allocated };
        let mut subject = Subject::new(object.size(), space, storage);
        subject.name = object.name().map(words::identifier);
        subject.declare(self.locator, code.zip(subject.name.as_ref()).and_then(|(code, name)| code.global(name)));
        subject
    }

    fn shared(&self, symbol: &str, bytes: u64, dynamic: bool, array: Option<Declaration>, access: &Access) -> Subject {
        let mut subject =
            Subject::new(bytes, Space::Shared, if dynamic { Storage::DynamicShared } else { Storage::Declared });
        let name = words::identifier(symbol);
        let is_it = |own: &Declaration| own.specifiers().has("__shared__") && own.name().first() == name;
        let visible = || access.statement.as_ref()?.lookup(&name).filter(is_it);
        let in_kernel = || only(self.function.as_ref()?.body().declarations().into_iter().filter(is_it));
        subject.declare(self.locator, array.or_else(visible).or_else(in_kernel));
        subject.name.get_or_insert(name);
        if dynamic {
            subject.size = self.configuration(2).map(|size| size_inputs(size, &self.host)).unwrap_or_default();
            subject.frames = self.host.clone();
            (subject.origin, subject.whereabouts) = (self.configured(2), self.locator.whereabouts(&self.host));
        }
        subject
    }

    /// The only local array of a function, or the only one of that size.
    fn local_array(&self, function: &str, bytes: u64) -> Option<Declaration> {
        let text = device::function_named(&self.launch.kernel, function, &mut self.locator.cache.sources.borrow_mut())?;
        let mut arrays = text.body().declarations();
        arrays.retain(|own| !own.dimensions().is_empty() && !own.specifiers().has("__shared__"));
        only(&arrays).or_else(|| only(arrays.iter().filter(|array| array.size() == Some(bytes)))).cloned()
    }
}

/// "launched at bug.cu:36: <<<(28,21), (16,16), 1024>>>"
pub fn launch_note(locator: Locator, launch: &Launch, call: &HostCall) -> String {
    let shared = if launch.dynamic_shared > 0 { format!(", {}", launch.dynamic_shared) } else { String::new() };
    format!(
        "launched{}: <<<{}, {}{shared}>>>",
        locator.whereabouts(&locator.frames(call)),
        shape(launch.grid),
        shape(launch.block)
    )
}
