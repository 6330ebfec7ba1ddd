//! An access through a pointer that is null, the host's, wild, misaligned or stale.

use crate::suspects::{self, Suspects};
use emulator::{MemoryFault, Problem, Target};
use explain::chain::{Access, Term, TermKind};
use explain::draft::Draft;
use explain::host::value_origin;
use explain::lifetimes::{blame_free, blame_null};
use explain::scene::{Scene, verb};
use explain::source::{Expr, Node, Span, only};
use explain::subject::Subject;
use explain::values::{Chain, Loaded};
use explain::words::{self, bytes};
use report::{Role, Space};

struct Pointer<'a> {
    scene: &'a Scene<'a>,
    memory: &'a MemoryFault,
    access: Access,
}

pub fn explain(scene: &Scene, memory: &MemoryFault, draft: &mut Draft) {
    let pointer =
        Pointer { scene, memory, access: scene.access(memory.access, memory.target.as_ref(), memory.argument_offset) };
    let subject = memory.target.as_ref().map(|target| {
        let mut subject = scene.subject(target, &pointer.access, memory.size);
        if memory.problem == Problem::Misaligned {
            (subject.element, subject.element_type) = (1, None);
        }
        subject
    });
    draft.primary(&pointer.access.location, scene.in_thread());
    draft.note(scene.pattern("run into this"));
    match (memory.problem, &subject) {
        (Problem::Null | Problem::Wild, _) if pointer.truncated(draft).is_some() => {}
        (Problem::Null, _) => pointer.null(draft),
        (Problem::Host, _) => pointer.host(draft),
        (Problem::Misaligned, _) => pointer.misaligned(subject.as_ref(), draft),
        (Problem::Freed, Some(subject)) => pointer.freed(subject, draft),
        (Problem::OutOfScope, Some(subject)) => pointer.out_of_scope(subject, draft),
        (Problem::ReadOnly, Some(subject)) => {
            draft.headline(format!("`{}` writes to {}, which device code can only read", scene.name, subject.title()));
            draft.help("keep data that a kernel changes in `__device__` or `cudaMalloc` memory");
        }
        _ => pointer.wild(draft),
    }
    if let Some(subject) = subject {
        subject.describe(draft);
        subject.mark(memory.reach.clone(), draft);
    }
    draft.settle();
}

impl Pointer<'_> {
    /// "`scale` reads matrix[0]"
    fn deed(&self) -> String {
        let what = match &self.access.expr {
            _ if self.memory.size == 0 => return format!("`{}` calls a function", self.scene.name),
            Some(expr) => self.access.spelled().unwrap_or_else(|| format!("`{}`", expr.span)),
            None => bytes(self.memory.size),
        };
        format!("`{}` {}s {what}", self.scene.name, verb(self.memory.access))
    }

    /// What the address starts from.
    fn root(&self) -> Option<&Term> {
        Some(&self.access.address.as_ref()?.root)
    }

    fn chain(&self) -> Option<Chain<'_>> {
        self.scene.own.as_ref().map(|(slicer, _)| Chain::new(self.scene, slicer.replay))
    }

    /// The kernel parameter that the pointer is, or is a member of.
    fn parameter(&self) -> Option<usize> {
        let arguments = &self.scene.arguments;
        match self.root().map(|root| root.core().kind) {
            Some(TermKind::Argument(position)) => Some(position),
            Some(TermKind::Load) => None,
            _ => (self.memory.argument_offset.and_then(|offset| arguments.position_at(offset)))
                .or_else(|| arguments.position_of(&self.access.array()?.declaration()?)),
        }
    }

    fn loaded(&self) -> Option<Loaded> {
        Loaded::of(&self.chain()?, self.root()?)
    }

    /// The member that holds the pointer.
    fn field(&self) -> Option<&str> {
        let named = self
            .root()
            .filter(|root| root.kind != TermKind::Load)
            .and_then(|root| Some(root.name()?.rsplit_once('.')?.1));
        named.or_else(|| {
            let code = self.root().and_then(|root| root.span.as_ref()).or(self.access.array().map(|own| &own.span))?;
            let is_member = code.expr().declaration().is_some_and(|own| own.scope() == explain::source::Scope::Member);
            (is_member || matches!(code.expr().node, Node::Member(..))).then(|| code.last())
        })
    }

    /// "the argument `matrix`", "`poly->coefficients`" or "the pointer"
    fn title(&self) -> String {
        let named = self.root().filter(|root| root.is_named()).map(Term::to_string);
        let written = named.or_else(|| Some(self.access.array()?.span.text()));
        match (self.parameter(), written) {
            (Some(position), written) if self.field().is_none() || written.is_none() => {
                match self.scene.arguments.parameter(position) {
                    Some(parameter) => format!("the argument `{}`", parameter.name()),
                    None => format!("argument {}", position + 1),
                }
            }
            (_, Some(written)) => format!("`{written}`"),
            (_, None) => "the pointer".into(),
        }
    }

    /// The address came in an integer argument that is too narrow for one.
    fn truncated(&self, draft: &mut Draft) -> Option<()> {
        let (scene, position) = (self.scene, self.parameter()?);
        let parameter = scene
            .arguments
            .parameter(position)
            .filter(|own| own.rank() == 0 && own.int_type().is_some_and(|ty| ty.bits < 64))?;
        draft.headline(format!(
            "{} at {:#x}, an address that was cut to fit `{}`",
            self.deed(),
            self.memory.address,
            parameter.name()
        ));
        draft.cause(
            &scene.passed(position).map(value_origin),
            "a pointer has 64 bits, and this keeps only the low ones",
        );
        draft.cause(&parameter.span(), "too narrow for an address");
        draft.help("pass it as a pointer, or as a `uintptr_t`");
        Some(())
    }

    fn null(&self, draft: &mut Draft) {
        let scene = self.scene;
        draft.headline(format!("{}, but {} is a null pointer", self.deed(), self.title()));
        if let Some(passed) = self.parameter().and_then(|position| scene.passed(position)) {
            match self.field() {
                Some(field) => self.blame_member(passed, field, "null", draft),
                None => blame_null(scene.locator, passed, &scene.host, draft),
            }
        } else if let Some(refused) = scene.refused_malloc.filter(|_| self.parameter().is_none()) {
            draft.cause(
                &scene.place(&refused.stack),
                format!("this request for {} returned null: the device heap is full", bytes(refused.bytes)),
            );
            draft.note(format!(
                "the device heap holds {}, and this launch asks for {}",
                bytes(refused.limit),
                bytes(refused.total_asked)
            ));
            let megabytes = (refused.total_asked.max(refused.limit) * 2).div_ceil(1 << 20).next_power_of_two();
            draft.help(format!(
                "before the first launch, call `cudaDeviceSetLimit(cudaLimitMallocHeapSize, size_t({megabytes}) << 20)`"
            ));
            draft.help("test the result for null, and free each block when it is no longer needed");
        } else if let Some(loaded) = self.loaded() {
            draft.note(format!("the pointer was read from {}", loaded.element));
            loaded.blame(draft);
            if loaded.writer.is_none() {
                draft.cause(&loaded.subject.origin, "nothing has stored a pointer here");
            }
            draft.help(format!("make {} point to device memory before it is used, or test it for null", self.title()));
        } else if let Some(address) = &self.access.address {
            draft.cause(&address.derivations.first().cloned(), "the pointer comes from here");
        }
    }

    /// Blames the host's last assignment to `owner.field`.
    fn blame_member(&self, owner: &Expr, field: &str, what: &str, draft: &mut Draft) {
        let before = owner.span.function().map(|function| function.body().up_to(&owner.span));
        let stores = before.map(|code| code.stores_into(owner.root().span.first())).unwrap_or_default();
        let store = stores.into_iter().rev().find(|store| store.span.has(field)).map(|store| store.span);
        let declared = owner.root().declaration().map(|variable| variable.span());
        draft.cause(&store.or(declared), format!("`{field}` is {what}"));
        draft.cause(&owner.span, "passed here");
        draft.help(format!("allocate `{field}` with `cudaMalloc` or `cudaMallocManaged` before the launch"));
    }

    fn host(&self, draft: &mut Draft) {
        let scene = self.scene;
        draft.finding.space = Some(Space::Host);
        draft.headline(format!("{}, but {} points to host memory", self.deed(), self.title()));
        if let Some(position) = self.parameter() {
            return self.host_argument(position, draft);
        }
        let Some(loaded) = self.loaded() else { return };
        let copy = loaded.writer.as_ref().map(|(location, _)| location.clone());
        if let Some(call) = self.virtual_call() {
            draft.headline(format!(
                "`{}` makes a virtual call on an object that was constructed on the host",
                scene.name
            ));
            draft.primary(&call.span, scene.in_thread());
            draft.cause(&copy, "this copies the object's pointer to the host's table of virtual functions");
            draft.cause(
                &loaded.host_source().and_then(Expr::declaration).map(|object| object.span()),
                "constructed on the host",
            );
            draft.help(
                "construct the object in device code, such as with `new` in a kernel, or do without virtual functions",
            );
            return;
        }
        let what = self.field().map_or_else(|| "each array".to_owned(), |field| format!("`{field}`"));
        if loaded.copy.is_some() {
            draft.cause(&copy, "this copies the pointer, but not what it points to");
            draft.cause(&loaded.host_store(self.field()), "a host address");
        } else {
            loaded.blame(draft);
        }
        draft.note(format!("the pointer was read from {}", loaded.element));
        draft.help(format!(
            "give {what} its own `cudaMalloc` and `cudaMemcpy`, and store that device pointer in {}",
            loaded.subject.title()
        ));
    }

    fn virtual_call(&self) -> Option<Expr> {
        let statement = self.scene.statement()?;
        let is_virtual = |name: &str| {
            let files = statement.visible_files().into_iter().flat_map(|file| file.find(name));
            files.into_iter().any(|mention| {
                let head = mention.statement().or_else(|| Some(mention.function()?.head()));
                head.is_some_and(|head| head.has("virtual") && head.contains(&mention))
            })
        };
        statement.subexpressions().into_iter().find(|expr| expr.call().is_some_and(|(name, _)| is_virtual(name)))
    }

    fn host_argument(&self, position: usize, draft: &mut Draft) {
        let scene = self.scene;
        let passed = scene.passed(position);
        let launch = passed.map(|passed| passed.span.location()).or_else(|| scene.host.location());
        if let Some(parameter) = scene.arguments.parameter(position).filter(|parameter| parameter.is_reference()) {
            draft.fix("pass it by value", [parameter.span().find("&").pop().and_then(|own| own.replaced_by(""))]);
            draft.headline(format!(
                "{}, but `{}` is a reference to a variable of the host",
                self.deed(),
                parameter.name()
            ));
            draft.cause(&parameter.span(), "a reference passes the host's address, not a copy");
            return draft.help(format!(
                "pass it by value, as `{} {}`, or pass a pointer to device memory",
                parameter.base_type(),
                parameter.name()
            ));
        }
        let pointer = scene.arguments.bits(position).unwrap_or(self.memory.address);
        if let Some(symbol) = scene.process.variable_behind(pointer) {
            let name = words::identifier(&symbol);
            draft.cause(&launch, format!("in host code, `{name}` is only a stand-in for the device's variable"));
            if let Some((passed, variable)) =
                passed.and_then(|own| Some((own, own.declaration().filter(|own| own.dimensions().len() == 1)?)))
            {
                let pointer = format!("{name}_address");
                let lookup = format!(
                    "{} *{pointer};\ncudaGetSymbolAddress((void **)&{pointer}, {name});",
                    variable.element_type()
                );
                draft.fix(
                    "pass the variable's address on the device",
                    [passed.span.statement_before(&lookup), passed.span.replaced_by(pointer)],
                );
            }
            return draft.help(format!("use `{name}` directly in the kernel, or pass the address that `cudaGetSymbolAddress(&pointer, {name})` gives"));
        }
        if let Some((passed, field)) =
            passed.zip(self.field()).filter(|_| scene.arguments.parameter(position).is_some_and(|own| own.rank() == 0))
        {
            return self.blame_member(passed, field, "a host address", draft);
        }
        draft.cause(&launch, "this is host memory, which a kernel cannot reach");
        let root = passed.map(Expr::root);
        draft.cause(
            &root
                .and_then(Expr::declaration)
                .map(|variable| root.map_or(variable.span(), |root| origin_or(root, variable.span()))),
            "it comes from here",
        );
        let help = match root.and_then(device_copy) {
            Some(copy) => {
                draft.fix(
                    "pass the copy on the device",
                    [passed.filter(|own| own.operator().is_none()).and_then(|own| own.span.replaced_by(copy.text()))],
                );
                format!("pass `{copy}`, the copy on the device")
            }
            None => {
                "allocate it with `cudaMallocManaged`, or pass a copy made with `cudaMalloc` and `cudaMemcpy`".into()
            }
        };
        draft.help(help);
    }

    fn wild(&self, draft: &mut Draft) {
        let scene = self.scene;
        draft.headline(format!("{} at {:#x}, which is in no allocation", self.deed(), self.memory.address));
        if let Some(passed) = self.parameter().and_then(|position| scene.passed(position)) {
            draft.cause(&passed.span, format!("passed as {}", self.title()));
            let unset = passed
                .root()
                .declaration()
                .filter(|own| own.assignments().is_empty() && !own.escapes() && own.stars() > 0);
            if unset.is_some() {
                blame_null(scene.locator, passed, &scene.host, draft);
            }
        } else if let Some(loaded) = self.loaded() {
            draft.note(format!("the pointer was read from {}", loaded.element));
            loaded.blame(draft);
        }
        if let Some((chain, address)) = self.chain().zip(self.access.address.as_ref()) {
            // Far enough from its object, an address is in none.
            let terms: Vec<&Term> = address.terms().into_iter().chain([&address.root]).collect();
            let trials = suspects::trials(scene);
            let suspects = Suspects::of_fault(scene, trials.as_ref(), &terms, &scene.guards());
            suspects.convict("has no fault", draft).unwrap_or_else(|| suspects.list(draft));
            chain.show(&address.terms(), Term::is_negative, draft);
        }
    }

    fn misaligned(&self, subject: Option<&Subject>, draft: &mut Draft) {
        let (size, scene) = (self.memory.size, self.scene);
        let place = match subject {
            Some(subject) => format!("byte {} of {}", words::number(self.memory.offset), subject.title()),
            None => format!("address {:#x}", self.memory.address),
        };
        draft.headline(format!("{} at an address that is not a multiple of {size}", self.deed()));
        draft.primary(&self.access.location, format!("{} at {place}, {}", bytes(size), scene.in_thread()));
        super::alignment::explain(scene, self.memory, &self.access, subject, draft);
    }

    fn freed(&self, subject: &Subject, draft: &mut Draft) {
        draft.headline(format!("{}, but {} has been freed", self.deed(), subject.title()));
        if let Some(Target::Object(object)) = &self.memory.target
            && let Some(release) = object.heap_release()
        {
            let place = self.scene.locator.place(&release.kernel, &release.stack);
            draft.relate(Role::Freed, &place, format!("freed here, by {}", self.scene.thread(release.thread)));
            draft.cause(&place, "");
            draft.help("free the block only after its last use by any thread");
        } else if let Some(allocation) = &subject.allocation {
            if self.scene.is_in_graph() {
                draft.help(format!("a graph keeps the pointer that it was made with: keep {} allocated for as long as the graph is launched, or update the graph", subject.title()));
            }
            blame_free(self.scene.locator, allocation, subject, draft);
        }
    }

    fn out_of_scope(&self, subject: &Subject, draft: &mut Draft) {
        let Some(Target::Local { function, .. }) = &self.memory.target else {
            draft.headline(format!("{} in the shared memory of another block, which may have ended", self.deed()));
            draft.cause(&self.access.location, "");
            return draft.help("call `cluster.sync()` after the last such access, so that no block ends before it");
        };
        let owner = words::identifier(function);
        draft.headline(format!(
            "{}, which is in {} of `{owner}`, after `{owner}` has returned",
            self.deed(),
            subject.title()
        ));
        let text = explain::device::function_named(
            &self.scene.launch.kernel,
            function,
            &mut self.scene.locator.cache.sources.borrow_mut(),
        );
        let escape = text.and_then(|text| only(text.returns().into_iter().filter(|last| last.has(subject.variable()))));
        draft.cause(&escape, "its address leaves the function here");
        draft.cause(&subject.origin, format!("this lives only until `{owner}` returns"));
        draft.help("declare the array in the caller and pass it in, or return its contents by value");
    }
}

fn origin_or(name: &Expr, declaration: Span) -> Span {
    Some(value_origin(name)).filter(|origin| *origin != name.span).unwrap_or(declaration)
}

/// The device pointer that the same function copies a host array to or from.
fn device_copy(host: &Expr) -> Option<Span> {
    let copies = host.span.function()?.body().calls("cudaMemcpy");
    copies.iter().find_map(|copy| {
        let (_, [to, from, ..]) = copy.call()? else { return None };
        let is_host = |side: &Expr| side.root().span.text() == host.span.text();
        [(to, from), (from, to)].into_iter().find(|(side, _)| is_host(side)).map(|(_, other)| other.root().span.clone())
    })
}
