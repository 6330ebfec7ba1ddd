//! The memory that a finding is about, as the source knows it.

use crate::draft::{Draft, Locator};
use crate::host::{self, Frames};
use crate::source::{Declaration, Expr, Node, Scope, Span, only};
use crate::words::{self, count, number};
use emulator::HeapOrigin;
use model::{Allocation, MemoryKind, Tensor};
use report::{Extent, Location, Role, Space};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Allocated,
    Heap,
    /// An array whose length is in its declaration.
    Declared,
    DynamicShared,
    Arguments,
}

#[derive(Clone)]
pub struct Subject {
    pub name: Option<String>,
    pub bytes: u64,
    pub element: u64,
    pub element_type: Option<String>,
    pub space: Space,
    pub storage: Storage,
    /// Its allocation or declaration.
    pub origin: Option<Location>,
    /// " at bug.cu:31", for a note.
    pub whereabouts: String,
    /// The expression for its size in bytes, and what went into that.
    pub size: Vec<Expr>,
    /// The host's calls in which that was computed.
    pub frames: Frames,
    /// The name that its allocation has for it, where `name` is another.
    pub allocated_as: Option<String>,
    pub declaration: Option<Declaration>,
    pub allocation: Option<Allocation>,
    /// The view of it that a script has.
    pub tensor: Option<Tensor>,
}

impl Subject {
    pub fn new(bytes: u64, space: Space, storage: Storage) -> Subject {
        let (whereabouts, size) = (String::new(), Vec::new());
        Subject {
            name: None,
            bytes,
            element: 1,
            element_type: None,
            space,
            storage,
            origin: None,
            whereabouts,
            size,
            frames: Frames::default(),
            allocated_as: None,
            declaration: None,
            allocation: None,
            tensor: None,
        }
    }

    /// `code` is any source from which a variable's declaration can be seen.
    pub fn of_allocation(locator: Locator, allocation: &Allocation, code: Option<&Span>) -> Subject {
        let space = match allocation.kind {
            MemoryKind::Constant => Space::Constant,
            MemoryKind::Pinned => Space::Host,
            _ => Space::Global,
        };
        let storage = if allocation.symbol.is_some() { Storage::Declared } else { Storage::Allocated };
        let mut subject =
            Subject { allocation: Some(allocation.clone()), ..Subject::new(allocation.size, space, storage) };
        if let Some(symbol) = &allocation.symbol {
            let name = words::identifier(symbol);
            subject.declare(
                locator,
                code.and_then(|code| code.lookup(&name).filter(|own| !matches!(own.scope(), Scope::Parameter(_)))),
            );
            subject.name = Some(name);
        } else if let Some(call) = &allocation.allocated {
            subject.allocate(locator, &locator.frames(call));
        }
        if let Some(variable) = &allocation.variable {
            subject.take_tensor(&variable.tensor, Some(variable.name.to_owned()).filter(|name| !name.is_empty()));
        }
        subject
    }

    pub fn allocate(&mut self, locator: Locator, frames: &Frames) {
        (self.name, self.frames) = (host::allocation_name(frames), frames.clone());
        (self.origin, self.whereabouts) = (frames.location(), locator.whereabouts(frames));
        self.size =
            frames.call().and_then(host::size_argument).map(|size| size_inputs(size, frames)).unwrap_or_default();
        let inner = frames.argument(0).and_then(|target| target.root().declaration());
        let outer = frames.0.iter().filter_map(|frame| frame.code.as_ref()?.last_token().lookup(self.name.as_ref()?));
        for pointer in inner.into_iter().chain(outer).filter(|pointer| pointer.stars() == 1).collect::<Vec<_>>() {
            self.take_type(Some(&pointer));
        }
    }

    pub fn declare(&mut self, locator: Locator, declaration: Option<Declaration>) {
        self.take_type(declaration.as_ref());
        if let Some(declaration) = declaration {
            self.name = Some(declaration.name().text());
            self.origin = Some(declaration.span().location());
            self.whereabouts = locator.at(self.origin.as_ref());
            self.declaration = Some(declaration);
        }
    }

    /// The line that allocates a tensor may only make a temporary, so the name that it assigns to is dropped.
    pub fn take_tensor(&mut self, tensor: &Tensor, name: Option<String>) {
        (self.element, self.element_type) = (tensor.element_bytes, None);
        (self.tensor, self.name, self.allocated_as) = (Some(tensor.clone()), name, None);
    }

    pub fn take_type(&mut self, array: Option<&Declaration>) {
        let known =
            array.and_then(|array| Some((array.element_type(), array.name().type_size(&array.element_type())?)));
        if let Some((name, size @ 1..)) = known {
            (self.element_type, self.element) = (Some(name), size);
        }
    }

    /// "`d_image`", or a description.
    pub fn title(&self) -> String {
        if let Some(tensor) = self.tensor.as_ref().filter(|_| self.name.is_none()) {
            return format!("the tensor of shape {}", crate::tensors::shape(tensor));
        }
        match (&self.name, self.storage, self.space) {
            (Some(name), ..) => format!("`{name}`"),

            (_, Storage::DynamicShared, _) => "the dynamic shared memory".into(),
            (_, Storage::Arguments, _) => "the kernel's arguments".into(),
            (_, Storage::Declared, Space::Local) => "a local array".into(),
            (_, Storage::Heap, _) => "a block from device `malloc`".into(),
            (_, _, Space::Host) => format!("the {}-byte host buffer", number(self.bytes)),
            _ => format!("the {}-byte allocation", number(self.bytes)),
        }
    }

    /// The name, for code in a help.
    pub fn variable(&self) -> &str {
        self.name.as_deref().unwrap_or("pointer")
    }

    pub fn length(&self) -> i128 {
        (self.bytes / self.element).into()
    }

    pub fn index(&self, offset: impl Into<i128>) -> i128 {
        offset.into().div_euclid(self.element.into())
    }

    /// "512 ints"
    pub fn elements(&self, how_many: i128) -> String {
        match self.element_type.as_deref() {
            Some(name @ ("int" | "float" | "double" | "short" | "long" | "bool" | "unsigned int")) => {
                count(how_many, name)
            }
            Some("unsigned") => count(how_many, "unsigned int"),
            Some(name) if name.ends_with('*') => count(how_many, "pointer"),
            _ if self.element == 1 => words::bytes(how_many),
            _ => count(how_many, "element"),
        }
    }

    /// "512 ints (2,048 bytes)"
    pub fn amount(&self, bytes: impl Into<i128>) -> String {
        let bytes = bytes.into();
        if self.element == 1 || self.index(bytes) == 0 {
            return words::bytes(bytes);
        }
        format!("{} ({})", self.elements(self.index(bytes)), words::bytes(bytes))
    }

    /// "d_image[3]", for a headline.
    pub fn element_at(&self, offset: impl Into<i128>) -> String {
        let offset = offset.into();
        if let Some(tensor) = &self.tensor {
            return crate::tensors::element_at(self.name.as_deref(), tensor, self.address_at(offset));
        }
        let index = self.index(offset);
        match &self.name {
            Some(name) if self.bytes == self.element && index == 0 => format!("`{name}`"),
            Some(name) => format!("{name}[{index}]"),
            None => format!("element {} of {}", number(index), self.title()),
        }
    }

    pub fn address_at(&self, offset: impl Into<i128>) -> u64 {
        self.allocation.as_ref().map_or(0, |own| own.base).wrapping_add(offset.into() as u64)
    }

    /// The place that decides its size.
    pub fn size_location(&self) -> Option<Location> {
        self.size.first().map(|size| host::value_origin(size).location()).or_else(|| self.origin.clone())
    }

    /// Names its size as a cause, and what that was computed from.
    pub fn blame_size(&self, draft: &mut Draft) {
        draft.cause(&self.size_location(), format!("room for {}", self.elements(self.length())));
        let lengths = self.declaration.iter().flat_map(Declaration::dimensions).map(|length| length.expr());
        self.size.first().cloned().into_iter().chain(lengths).for_each(|size| draft.trace_back(&size, &self.frames));
    }

    /// Says how large it is and where it came from.
    pub fn describe(&self, draft: &mut Draft) {
        let made = match self.storage {
            _ if self.whereabouts.is_empty() => "",
            Storage::Allocated | Storage::Heap => ", allocated",
            Storage::Declared => ", declared",
            Storage::DynamicShared => ", given",
            Storage::Arguments => "",
        };
        let each = match self.space {
            Space::Shared => " per block",
            Space::Local => " per thread",
            _ => "",
        };
        let other_name = self.allocated_as.as_ref().filter(|_| !made.is_empty());
        let made = other_name.map_or(made.into(), |name| format!("{made} as `{name}`"));
        draft.note(match &self.tensor {
            Some(tensor) => {
                let it = self.name.as_ref().map_or("it".into(), |_| self.title());
                format!("{it} is {}{made}{}", crate::tensors::describe(tensor), self.whereabouts)
            }
            None => format!("{} holds {}{each}{made}{}", self.title(), self.amount(self.bytes), self.whereabouts),
        });
        draft.relate(Role::Allocated, &self.origin, "");
        draft.finding.space = Some(self.space);
    }

    pub fn mark(&self, accessed: Range<i64>, draft: &mut Draft) {
        let (name, element_bytes) = (self.name.clone(), self.element as u32);
        draft.finding.extent = Some(Extent { name, bytes: self.bytes, element_bytes, accessed });
    }

    /// "1,540 bytes before the start of `d_image`"
    pub fn position(&self, offset: i128) -> String {
        match offset - i128::from(self.bytes) {
            _ if offset < 0 => format!("{} before the start of {}", words::bytes(-offset), self.title()),
            ..0 => format!("across the end of {}", self.title()),
            0 => format!("just past the end of {}", self.title()),
            beyond => format!("{} past the end of {}", words::bytes(beyond), self.title()),
        }
    }
}

/// A size expression, the definitions of its names, and what callers passed for its parameters.
pub fn size_inputs(size: &Expr, frames: &Frames) -> Vec<Expr> {
    let mut inputs = size.expansion();
    let mut newest = inputs.clone();
    for caller in frames.0.iter().skip(1) {
        let variables = newest.iter().flat_map(Expr::walk).filter(|expr| matches!(expr.node, Node::Name(_)));
        let passed = variables.filter_map(|name| match name.declaration()?.scope() {
            Scope::Parameter(position) => caller.argument(position),
            _ => None,
        });
        newest = passed.flat_map(Expr::expansion).collect();
        // A helper that passes its parameter on as it is leaves the size to its caller.
        if inputs[0].name().is_some() && only(inputs.iter()).is_some() && !newest.is_empty() {
            inputs.clear();
        }
        inputs.extend(newest.iter().cloned());
    }
    inputs
}

pub fn heap_block(locator: Locator, origin: &HeapOrigin, size: u64) -> Subject {
    let mut subject = Subject::new(size, Space::Global, Storage::Heap);
    let place = locator.place(&origin.kernel, &origin.stack);
    let statement = place.as_ref().and_then(|place| place.statement.as_ref());
    subject.name = statement.and_then(Span::assignee).map(|name| name.text());
    let call = statement.and_then(|statement| only(statement.calls("malloc")));
    subject.size = call.as_ref().and_then(host::size_argument).map(Expr::expansion).unwrap_or_default();
    subject.origin = call.map(|call| call.span.location()).or(place.map(|place| place.location));
    subject.whereabouts = locator.at(subject.origin.as_ref());
    subject
}
