//! Everything that is known of one fault in a kernel, and the parts that all such findings share.

use crate::chain::{AccessExpr, Evaluator, Moment, Origin, Replay, Sought};
use crate::device::{self, SourcePlace};
use crate::draft::{Draft, Locator};
use crate::host::{Frames, value_origin};
use crate::source::{Declaration, Expr, FunctionText, LaunchText, Scope, Span, only};
use crate::subject::{Storage, Subject, heap_block, size_inputs};
use crate::words::{self, AXES, coordinates, number, shape, unflatten, volume};
use crate::{LaunchContext, Process};
use emulator::{AccessKind, Fault, Launch, MemoryFault, ObjectKind, RefusedMalloc, SiteId, Target, ThreadId};
use model::HostCall;
use report::{Grid, Kind, Location, Role, Space, Thread};

const MOST_CALLERS: usize = 2;
const LONGEST_ARGUMENTS: usize = 90;

pub struct Scene<'a> {
    pub locator: Locator<'a>,
    pub fault: &'a Fault,
    pub launch: &'a Launch,
    pub process: &'a dyn Process,
    pub refused_malloc: Option<&'a RefusedMalloc>,
    pub evaluator: Evaluator<'a>,
    /// The kernel's name.
    pub name: String,
    /// The fault's stack.
    pub places: Vec<SourcePlace>,
    pub now: Option<Moment>,
    pub function: Option<FunctionText>,
    pub host: Frames,
    pub text: Option<LaunchText>,
    call: &'a HostCall,
}

pub fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "update",
    }
}

fn statements(places: &[SourcePlace]) -> Vec<Span> {
    places.iter().map_while(|place| place.statement.clone()).collect()
}

impl<'a> Scene<'a> {
    pub fn new(locator: Locator<'a>, fault: &'a Fault, replay: Option<&'a Replay>, context: &'a LaunchContext) -> Self {
        let launch = context.launch;
        let places = match replay.and_then(|replay| Some((&replay.kernel, replay.reached.as_ref()?))) {
            Some((kernel, stack)) => locator.places(kernel, stack),
            None => locator.places(&launch.kernel, &fault.stack),
        };
        let evaluator = Evaluator::new(launch, fault.thread, replay);
        let host = locator.frames(context.call);
        Scene {
            function: device::function_named(
                &launch.kernel,
                launch.kernel.name(),
                &mut locator.cache.sources.borrow_mut(),
            ),
            name: words::kernel_name(launch.kernel.name()),
            now: evaluator.moment(&statements(&places)),
            text: host.launch(launch.kernel.name()),
            process: context.process,
            refused_malloc: context.refused_malloc,
            call: context.call,
            locator,
            fault,
            launch,
            evaluator,
            places,
            host,
        }
    }

    pub fn draft(&self, kind: Kind) -> Draft {
        let mut draft = Draft::new(kind);
        let (Launch { grid, block, .. }, Fault { thread, spread, .. }) = (self.launch, self.fault);
        draft.finding.kernel = Some(self.name.clone());
        draft.finding.thread =
            Some(Thread { block: unflatten(thread.block, *grid), thread: unflatten(thread.thread.into(), *block) });
        let words = volume(*block).div_ceil(32).min(32) as usize;
        let map = spread.map.iter().map(|(block, bits)| (*block, bits[..words].to_vec())).collect();
        draft.finding.grid = Some(Grid {
            grid: *grid,
            block: *block,
            faulting_threads: spread.threads,
            faulting_blocks: spread.blocks,
            map,
        });
        draft
    }

    /// Adds the calls that led to the fault, the launch, and what would have told more.
    pub fn close(&self, draft: &mut Draft) {
        let mut callers: Vec<&SourcePlace> =
            self.places.iter().skip(1).filter(|caller| caller.location != self.places[0].location).collect();
        callers.dedup_by_key(|caller| &caller.location);
        for caller in callers.into_iter().take(MOST_CALLERS) {
            draft.relate(Role::Called, caller, "called from here");
        }
        if draft.finding.location.is_none() {
            draft.finding.location = self.host.location();
        }
        draft.note(format!("{}{}", launch_note(self.locator, self.launch, self.call), self.arguments()));
        draft.relate(Role::Launched, &self.host, "");
        if self.launch.kernel.source().locations.is_empty() {
            draft.help(format!(
                "`{}` has no line information; compile it with `-lineinfo` to see the source line and the values",
                self.name
            ));
        } else if self.host.first().is_some_and(|frame| frame.location.is_none()) {
            draft.help("compile with `-g` to see the lines of the host code too");
        }
    }

    fn arguments(&self) -> String {
        let Some(function) = self.function.as_ref().filter(|function| function.is_source_of(self.launch.kernel.name()))
        else {
            return String::new();
        };
        let shown = function.parameters().into_iter().map(|parameter| {
            let argument = self.evaluator.argument(&parameter).and_then(|argument| argument.value);
            let passed = || self.passed(self.evaluator.kernel_parameter(&parameter)?).map(|passed| passed.span.clone());
            argument.map_or_else(
                || passed().unwrap_or_else(|| parameter.name()).text(),
                |value| format!("{}={value}", parameter.name()),
            )
        });
        let shown = shown.collect::<Vec<_>>().join(", ");
        if shown.len() > LONGEST_ARGUMENTS { String::new() } else { format!("({shown})") }
    }

    pub fn location(&self) -> Option<Location> {
        self.places.first().map(|place| place.location.clone())
    }

    pub fn statement(&self) -> Option<&Span> {
        self.places.first()?.statement.as_ref()
    }

    /// The access's own expression, or else its statement.
    pub fn location_of(&self, access: Option<&AccessExpr>) -> Option<Location> {
        access.map(|access| access.expr.span.location()).or_else(|| self.location())
    }

    pub fn place(&self, stack: &[SiteId]) -> Option<SourcePlace> {
        self.locator.place(&self.launch.kernel, stack)
    }

    /// What the launch passed for a parameter.
    pub fn passed(&self, position: usize) -> Option<&Expr> {
        self.text.as_ref()?.arguments.get(position)
    }

    pub fn parameter(&self, position: usize) -> Option<Declaration> {
        self.function.as_ref().filter(|function| function.is_source_of(self.launch.kernel.name()))?.parameter(position)
    }

    /// Where the grid (0), the block (1) or the shared size (2) is written down.
    pub fn configured(&self, position: usize) -> Option<Location> {
        let written = self.text.as_ref().and_then(|text| text.configuration.get(position));
        written.map(|expr| value_origin(expr).location()).or_else(|| self.host.location())
    }

    /// "thread 3 of block 7"
    pub fn thread(&self, id: ThreadId) -> String {
        let Launch { grid, block, .. } = self.launch;
        let thread = coordinates(unflatten(id.thread.into(), *block), *block);
        format!("thread {thread} of block {}", coordinates(unflatten(id.block, *grid), *grid))
    }

    pub fn in_thread(&self) -> String {
        format!("in {}", self.thread(self.fault.thread))
    }

    /// "449 of 150,528 threads DO, all with blockIdx.y = 0". `does` is the verb for several threads, and the rest.
    pub fn pattern(&self, does: &str) -> String {
        let (Launch { grid, block, .. }, spread) = (self.launch, &self.fault.spread);
        let total = volume(*grid).saturating_mul(volume(*block));
        let (verb, rest) = does.split_at(does.find(' ').unwrap_or(does.len()));
        if spread.threads <= 1 {
            return format!("1 of {} {verb}s{rest}", words::count(total, "thread"));
        }
        if spread.threads == total {
            return format!("all {} threads {does}", number(total));
        }
        let boxes = [("blockIdx", spread.block_box, grid), ("threadIdx", spread.thread_box, block)];
        let limits = boxes.into_iter().flat_map(|(name, [low, high], extent)| {
            (0..3)
                .filter(move |&axis| {
                    // A range that leaves out only a few threads of a block says little.
                    let length = high[axis] - low[axis] + 1;
                    length < extent[axis] && (name == "blockIdx" || length * 2 <= extent[axis])
                })
                .map(move |axis| match (AXES[axis], low[axis], high[axis]) {
                    (axis, low, high) if low == high => format!("{name}.{axis} = {low}"),
                    (axis, low, high) => format!("{name}.{axis} from {low} to {high}"),
                })
        });
        let limits: Vec<String> = limits.take(2).collect();
        let all_with = if limits.is_empty() { String::new() } else { format!(", all with {}", words::list(&limits)) };
        format!("{} of {} threads {does}{all_with}", number(spread.threads), number(total))
    }

    /// Where the faulting pointer came from.
    pub fn origin(&self, memory: &MemoryFault) -> Option<Origin> {
        let traced = || self.evaluator.replay.and_then(|replay| replay.pointer_origin(replay.faulting_address()?));
        memory.argument_offset.map(Origin::Argument).or_else(traced)
    }

    pub fn faulting_access(&self, memory: &MemoryFault) -> Option<AccessExpr> {
        let parameter = match self.origin(memory) {
            Some(Origin::Argument(offset)) => self.evaluator.argument_at(offset),
            _ => None,
        };
        let offset = if memory.target.is_some() { memory.offset.into() } else { memory.address.into() };
        let address = self.evaluator.replay.and_then(Replay::faulting_address);
        let sought =
            Sought { kind: memory.access, target: memory.target.as_ref(), offset: Some(offset), parameter, address };
        self.evaluator.access(self.now.as_ref()?, sought)
    }

    /// The expression by which `thread` touched a byte, found without a replay.
    pub fn access_at(
        &self,
        stack: &[SiteId],
        thread: ThreadId,
        kind: AccessKind,
        target: &Target,
        offset: u64,
    ) -> Option<AccessExpr> {
        let evaluator = Evaluator::new(self.launch, thread, None);
        let now = evaluator.moment(&statements(&self.locator.places(&self.launch.kernel, stack)))?;
        evaluator.access(
            &now,
            Sought { kind, target: Some(target), offset: Some(offset.into()), parameter: None, address: None },
        )
    }

    /// `size` is that of an access to it, which stands in for the element's if the source does not tell.
    pub fn subject(&self, target: &Target, access: Option<&AccessExpr>, size: u32) -> Subject {
        let root = access.and_then(|access| access.root.declaration());
        let array = root.filter(|root| {
            !root.dimensions().is_empty()
                || root.specifiers().has("__shared__")
                || root.name().is_python() && root.scope() == Scope::Local
        });
        let mut subject = match target {
            Target::Object(object) => self.object(object),
            Target::Shared { name, bytes, dynamic } => self.shared(name, *bytes, *dynamic, array),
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
        let scale = access.and_then(|access| u64::try_from(access.parts.last()?.scale?.abs()).ok());
        let accessed_type = access.and_then(AccessExpr::element_type);
        let type_size = access.zip(accessed_type.as_ref()).and_then(|(access, name)| access.expr.span.type_size(name));
        if let Some(element @ 1..) = type_size.or(scale) {
            // A template parameter's name means nothing where the memory is allocated.
            let is_known =
                |name: &String| type_size.is_some() || self.statement().is_some_and(|code| code.record(name).is_some());
            let allocated_type = subject.element_type.take().filter(|_| subject.element == element);
            (subject.element, subject.element_type) = (element, accessed_type.filter(is_known).or(allocated_type));
        } else if subject.element_type.is_none() {
            subject.element = size.max(1).into();
        }
        if subject.name.is_none() && subject.storage == Storage::Allocated {
            let position = access.and_then(|access| self.evaluator.kernel_parameter(&access.root.declaration()?));
            subject.name = position
                .and_then(|position| self.passed(position))
                .or(access.map(|access| &access.root))
                .map(|name| name.root().span.text());
        }
        subject
    }

    fn object(&self, object: &emulator::Object) -> Subject {
        if let Some(origin) = object.heap_origin() {
            return heap_block(self.locator, origin, object.size());
        }
        if let Some(allocation) = self.process.allocation(object.base()) {
            return Subject::of_allocation(self.locator, &allocation, self.statement());
        }
        let space = if object.kind() == ObjectKind::Constant { Space::Constant } else { Space::Global };
        let mut subject = Subject::new(
            object.size(),
            space,
            if object.name().is_some() { Storage::Declared } else { Storage::Allocated },
        );
        subject.name = object.name().map(words::identifier);
        subject.declare(
            self.locator,
            self.statement().zip(subject.name.as_ref()).and_then(|(code, name)| code.global(name)),
        );
        subject
    }

    fn shared(&self, symbol: &str, bytes: u64, dynamic: bool, array: Option<Declaration>) -> Subject {
        let mut subject =
            Subject::new(bytes, Space::Shared, if dynamic { Storage::DynamicShared } else { Storage::Declared });
        let name = words::identifier(symbol);
        let visible = || {
            self.places.iter().find_map(|place| {
                place.statement.as_ref()?.lookup(&name).filter(|own| own.specifiers().has("__shared__"))
            })
        };
        subject.declare(self.locator, array.or_else(visible));
        subject.name.get_or_insert(name);
        if dynamic {
            let size = self.text.as_ref().and_then(|text| text.configuration.get(2));
            subject.size = size.map(|size| size_inputs(size, &self.host)).unwrap_or_default();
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
