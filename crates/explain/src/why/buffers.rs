//! The names that a program has for its buffers, and the element that a question means.

use super::history::Recorded;
use super::{Element, Inquiry};
use crate::launched::Launched;
use crate::numbers::NumberType;
use crate::source::{Declaration, Expr, Node, only};
use crate::subject::Subject;
use crate::words::{self, count, list};
use debuginfo::{DebugInfo, Type, TypeId};
use emulator::Object;
use model::{Allocation, Tensor};
use report::{Answer, Question};
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// So many of the latest different launches, and of the latest allocations, lend their names.
const MOST_LAUNCHES: usize = 256;
const MOST_ALLOCATIONS: usize = 4096;
const MOST_LISTED: usize = 24;
const MOST_MEMBERS: usize = 4;

#[derive(Clone)]
pub enum ElementType {
    Number(NumberType),
    Declared(Arc<DebugInfo>, TypeId),
}

#[derive(Clone)]
pub struct Buffer {
    name: String,
    /// Of its first element.
    pub address: u64,
    pub(super) object: Arc<Object>,
    pub ty: Option<ElementType>,
    /// The size and the stride, in elements, of each axis. Without them it has one, to the end of its object.
    pub axes: Option<Vec<(u64, u64)>>,
}

impl ElementType {
    fn named(name: &str) -> Option<Self> {
        NumberType::named(name).map(Self::Number)
    }

    fn bytes(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number.bytes().into()),
            Self::Declared(debug, ty) => debug.size(*ty).filter(|&bytes| bytes > 0),
        }
    }

    /// Each with its path and offset.
    fn scalars(&self) -> Vec<(String, u64, NumberType)> {
        const LARGEST_STRUCT: u64 = 1 << 16;
        let (debug, ty) = match self {
            Self::Number(number) => return vec![(String::new(), 0, *number)],
            Self::Declared(debug, ty) => (debug, *ty),
        };
        if let Some(number) = NumberType::declared(debug, ty) {
            return vec![(String::new(), 0, number)];
        }
        let scalar = |offset| {
            let (path, scalar) = debug.scalar_at(ty, offset)?;
            Some((path, offset, NumberType::declared(debug, scalar)?))
        };
        (0..self.bytes().unwrap_or(0).min(LARGEST_STRUCT)).filter_map(scalar).collect()
    }
}

impl Buffer {
    pub(super) fn of_tensor(name: String, tensor: &Tensor, object: Arc<Object>) -> Buffer {
        let (ty, axes) = (ElementType::named(tensor.dtype), Some(tensor.axes.clone()));
        Buffer { name, address: tensor.address, object, ty, axes }
    }

    fn axes(&self) -> Option<Vec<(u64, u64)>> {
        let room = (self.object.base() + self.object.size()).saturating_sub(self.address);
        self.axes.clone().or_else(|| Some(vec![(room / self.ty.as_ref()?.bytes()?, 1)]))
    }

    /// "d_out[1024]", with its lengths as a declaration has them.
    fn outline(&self) -> String {
        let lengths: Vec<String> = self.axes().iter().flatten().map(|(size, _)| size.to_string()).collect();
        if lengths.is_empty() { format!("`{}`", self.name) } else { format!("`{}[{}]`", self.name, lengths.join(", ")) }
    }

    /// The error is a clause.
    pub(super) fn elements(&self, question: &Question) -> Result<Vec<Element>, String> {
        let name = &self.name;
        let known = self.ty.as_ref().and_then(|ty| Some((ty, ty.bytes()?, self.axes()?)));
        let (ty, bytes, axes) = known.ok_or(format!("cuwhy cannot tell what numbers the elements of `{name}` are"))?;
        let is_single = axes.iter().all(|(size, _)| *size == 1) && question.index.iter().all(|&index| index == 0);
        if question.index.len() != axes.len() && !is_single {
            let (needed, given) = (count(axes.len() as u64, "subscript"), question.index.len());
            return Err(format!("`{name}` takes {needed}, not {given}"));
        }
        let mut address = self.address;
        for (axis, (&index, &(size, stride))) in question.index.iter().zip(&axes).enumerate() {
            // A script's arrays count from the end too.
            let from_start = if index < 0 && self.axes.is_some() { index.wrapping_add_unsigned(size) } else { index };
            if from_start as u64 >= size {
                let along = if axes.len() > 1 { format!(" along axis {axis}") } else { String::new() };
                return Err(format!("`{name}` has {}{along}", count(size, "element")));
            }
            address = address.wrapping_add((from_start as u64).wrapping_mul(stride).wrapping_mul(bytes));
        }
        if self.object.size().checked_sub(address.wrapping_sub(self.object.base())) < Some(bytes) {
            return Err(format!("that part of `{name}` lies outside its allocation"));
        }
        let (scalars, whole) = (ty.scalars(), Question { member: String::new(), ..question.clone() });
        let is_meant = |path: &str| {
            path.strip_prefix(&question.member).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let meant = scalars.iter().filter(|(path, ..)| is_meant(path)).take(MOST_MEMBERS);
        let element = |(path, offset, number): &(String, u64, NumberType)| Element {
            name: format!("{whole}{path}"),
            address: address + offset,
            number: *number,
        };
        let elements: Vec<Element> = meant.map(element).collect();
        if elements.is_empty() { Err(format!("`{whole}` has no number `{}`", question.member)) } else { Ok(elements) }
    }
}

/// The `v` of Thrust's `raw_pointer_cast(v.data())` and `v.data().get()`.
fn container_of(pointer: &Expr) -> Option<&Expr> {
    fn receiver<'e>(call: &'e Expr, method: &str) -> Option<&'e Expr> {
        let Node::Call(callee, _) = &call.node else { return None };
        let Node::Member(owner, name) = &callee.node else { return None };
        (name == method).then_some(owner)
    }
    match pointer.call()? {
        ("raw_pointer_cast", [inner]) => receiver(inner, "data"),
        _ => receiver(receiver(pointer, "get")?, "data"),
    }
}

impl Inquiry<'_> {
    pub(super) fn elements(&self, question: &Question) -> Result<Vec<Element>, Box<Answer>> {
        let buffers = self.buffers();
        let is_member =
            |own: &&Buffer| own.name.strip_suffix(&question.name).is_some_and(|rest| rest.ends_with(['.', '>']));
        let named = buffers.iter().find(|own| own.name == question.name);
        let found = match named.or_else(|| only(buffers.iter().filter(is_member))) {
            Some(buffer) => buffer.elements(question),
            None => Err(format!("no buffer is called `{}`", question.name)),
        };
        found.map_err(|problem| {
            let mut outlines: Vec<String> = buffers.iter().take(MOST_LISTED).map(Buffer::outline).collect();
            outlines.extend((buffers.len() > MOST_LISTED).then(|| format!("{} more", buffers.len() - MOST_LISTED)));
            let help = match outlines.len() {
                0 => {
                    "cuwhy found no name for any buffer; it takes them from the source, so compile with `-g -lineinfo`"
                        .into()
                }
                _ => format!("the buffers, with their lengths, are {}", list(&outlines)),
            };
            Box::new(Answer::refusal(question, format!("cannot answer for {question}: {problem}"), Some(help)))
        })
    }

    pub fn buffer(&self, name: &str) -> Option<Buffer> {
        self.buffers().into_iter().find(|own| own.name == name)
    }

    /// One for each name. A host's variable hides a kernel's parameter, and a later buffer an earlier.
    fn buffers(&self) -> Vec<Buffer> {
        let variable = |(name, tensor): &(String, Tensor)| self.of_tensor(name.clone(), tensor);
        let mut all: Vec<Buffer> = self.history.variables.iter().filter_map(variable).collect();
        let mut seen = FxHashSet::default();
        let launches = self.history.recorded_launches().map(|(_, recorded)| recorded);
        let different = launches.filter(|own| seen.insert((&own.call, &own.launch.arguments))).take(MOST_LAUNCHES);
        let (mut passed, mut parameters) = (Vec::new(), Vec::new());
        different.for_each(|recorded| self.add_arguments(recorded, &mut passed, &mut parameters));
        // Libraries declare many empty objects, of one byte. A variable of that size with a value is among `parameters`.
        let is_empty =
            |own: &&Allocation| own.symbol.is_some() && self.object_at(own.base).is_some_and(|own| own.size() <= 1);
        for allocation in (self.allocations)().iter().filter(|own| !is_empty(own)).take(MOST_ALLOCATIONS) {
            let subject = Subject::of_allocation(self.locator, allocation, None);
            let name = subject.name.filter(|name| !name.starts_with(['$', '_']) && name != "grid workspace");
            let ty = subject.element_type.as_deref().and_then(ElementType::named);
            all.extend(name.and_then(|name| self.of_pointer(name, allocation.base, ty)));
        }
        all.extend(passed.into_iter().chain(parameters));
        // What one name leaves unsaid, another for the same memory may tell.
        let typed: Vec<Buffer> = all.iter().filter(|own| own.ty.is_some()).cloned().collect();
        let mut names = FxHashSet::default();
        all.retain(|buffer| names.insert(buffer.name.clone()));
        for buffer in all.iter_mut().filter(|own| own.axes.is_none()) {
            let alike = || typed.iter().filter(|other| other.object.id() == buffer.object.id());
            let shaped = alike().find(|other| other.address == buffer.address && other.axes.is_some());
            match (shaped, alike().next()) {
                (Some(other), _) if buffer.ty.is_none() => {
                    (buffer.ty, buffer.axes) = (other.ty.clone(), other.axes.clone())
                }
                (_, Some(other)) if buffer.ty.is_none() => buffer.ty = other.ty.clone(),
                _ => {}
            }
        }
        all
    }

    fn of_tensor(&self, name: String, tensor: &Tensor) -> Option<Buffer> {
        Some(Buffer::of_tensor(name, tensor, self.object_at(tensor.address)?))
    }

    fn of_pointer(&self, name: String, address: u64, ty: Option<ElementType>) -> Option<Buffer> {
        Some(Buffer { name, address, object: self.object_at(address)?, ty, axes: None })
    }

    /// Adds what a launch was given, as its caller names it and as its kernel does.
    fn add_arguments(&self, recorded: &Recorded, passed: &mut Vec<Buffer>, parameters: &mut Vec<Buffer>) {
        let launched = Launched::new(self.locator, &recorded.launch, &recorded.call, self.process, None);
        let declared = self.declared_buffers(recorded);
        for position in 0..launched.arguments.count().max(launched.described().map_or(0, |own| own.arguments.len())) {
            let parameter = launched.arguments.parameter(position);
            let described = launched.described().and_then(|own| own.arguments.get(position));
            let name = described.map(|own| own.name.into()).or(parameter.as_ref().map(|own| own.name().text()));
            let name = name.unwrap_or_default();
            let tensor = launched.described().and_then(|own| own.tensors().find(|(at, _)| *at == position));
            let pointer = || {
                let address = launched.arguments.bits(position)?;
                let written =
                    parameter.as_ref().map(Declaration::element_type).and_then(|name| ElementType::named(&name));
                let ty = declared.iter().find(|own| own.address == address).and_then(|own| own.ty.clone());
                self.of_pointer(name.clone(), address, ty.or(written))
            };
            let tensor = tensor.map(|(_, tensor)| tensor.clone()).or_else(|| launched.arguments.array(position));
            let Some(buffer) = tensor.map_or_else(pointer, |tensor| self.of_tensor(name.clone(), &tensor)) else {
                continue;
            };
            let given = launched.passed(position).map(|own| container_of(own).unwrap_or(own.without_casts()));
            let given = given.filter(|own| matches!(own.node, Node::Name(_) | Node::Member(..) | Node::Index(..)));
            // An extension's function takes other arguments than its kernel.
            let given = given.filter(|_| launched.is_triton() || launched.described().is_none());
            passed.extend(given.map(|own| Buffer { name: own.span.text(), ..buffer.clone() }));
            parameters.extend(Some(buffer).filter(|own| !own.name.is_empty()));
        }
        parameters.extend(declared);
    }

    /// The pointers in a kernel's arguments and the variables of its module, as a `-G` build describes them.
    fn declared_buffers(&self, recorded: &Recorded) -> Vec<Buffer> {
        let (launch, mut found) = (&recorded.launch, Vec::new());
        let kernel = self.twin(&launch.kernel).unwrap_or(launch.kernel.clone());
        let debug = self.locator.cache.debug_info(&kernel, kernel.site(emulator::SiteId(0)).unit);
        let variables = debug.function(kernel.name()).into_iter().flat_map(|function| &function.variables);
        let parameters = variables.filter(|own| own.is_parameter && own.inlined_in.is_none());
        let is_numba = kernel.name().contains("5ArrayI");
        for (parameter, bytes) in parameters.zip(kernel.params()).filter(|_| !is_numba) {
            let words = launch.arguments.get(bytes.clone()).unwrap_or_default().as_chunks().0;
            found.extend(words.iter().zip((0..).step_by(8)).filter_map(|(word, offset)| {
                let (path, scalar) = debug.scalar_at(parameter.ty?, offset)?;
                let Type::Pointer(pointee) = debug.resolve(scalar)? else { return None };
                let ty = pointee.map(|ty| ElementType::Declared(debug.clone(), ty)).filter(|ty| ty.bytes().is_some());
                self.of_pointer(format!("{}{path}", parameter.name), u64::from_le_bytes(*word), ty)
            }));
        }
        found.extend(debug.globals.iter().filter_map(|variable| {
            let symbol = &variable.symbol.as_ref()?.0;
            let (ty, lengths) = match debug.resolve(variable.ty?)? {
                Type::Array(element, lengths) => (*element, &lengths[..]),
                _ => (variable.ty?, &[][..]),
            };
            let axes = (0..lengths.len()).map(|axis| (lengths[axis], lengths[axis + 1..].iter().product())).collect();
            let ty = Some(ElementType::Declared(debug.clone(), ty)).filter(|ty| !ty.scalars().is_empty())?;
            let buffer =
                self.of_pointer(words::identifier(symbol), kernel.module().variable(symbol)?.base(), Some(ty))?;
            Some(Buffer { axes: Some(axes), ..buffer })
        }));
        found
    }
}
