//! What the names in an expression mean in one frame.

use super::{Node, Operand, Type};
use crate::code::{Code, Level};
use crate::marks;
use debuginfo::{DebugInfo, Variable};
use emulator::Launch;
use explain::numbers::NumberType;
use explain::why::Buffer;
use explain::words::AXES;
use std::sync::Arc;

const UNSIGNED: NumberType = NumberType::Integer { bytes: 4, signed: false };
const WARP_SIZE: u64 = 32;

/// A variable's name, and what it stands for or why it cannot be read.
pub type Named = (String, Result<Operand, String>);

pub struct Scope<'s> {
    code: &'s Code,
    launch: &'s Launch,
    pub level: &'s Level,
    buffers: Vec<(String, Buffer)>,
}

impl<'s> Scope<'s> {
    pub fn new(code: &'s Code, launch: &'s Launch, level: &'s Level) -> Self {
        Scope { code, launch, level, buffers: Vec::new() }
    }

    /// These of the host's can be named too.
    pub fn with_buffers(self, buffers: Vec<(String, Buffer)>) -> Self {
        Scope { buffers, ..self }
    }

    pub(super) fn is_python(&self) -> bool {
        self.level.location.file.ends_with(".py")
    }

    fn debug(&self) -> &Arc<DebugInfo> {
        self.code.debug(self.level.site)
    }

    /// Each with its slot, those of the innermost block first.
    fn visible(&self) -> Vec<(usize, &Variable)> {
        let statement = self.code.kernel.site(self.level.site).statement;
        let all = self.code.described(self.level.site).into_iter().flat_map(|own| own.variables.iter().enumerate());
        let mut visible: Vec<_> =
            all.filter(|(_, own)| own.inlined_in == self.level.inlined && own.scope.contains(&statement)).collect();
        // Numba keeps its temporaries under names that no script can have.
        visible.retain(|(_, own)| !own.name.contains(['$', '.']));
        visible.sort_by_key(|(slot, own)| (own.scope.len(), own.line, *slot));
        visible
    }

    fn symbol(&self, symbol: &str, offset: u64) -> Option<Node> {
        Some(Node::Address(self.code.kernel.anchor(self.level.site, symbol)?).plus(Node::Constant(offset)))
    }

    fn variable(&self, slot: usize, variable: &Variable) -> Result<Operand, String> {
        const ABSENT: &str = "optimized out";
        let declared = (self.debug().clone(), variable.ty.ok_or(ABSENT)?);
        if let Some(bits) = marks::constant(variable) {
            return Operand::declared(&declared, |ty| Operand::Value(ty, Node::Constant(bits)));
        }
        let in_slot =
            || self.symbol(marks::SLOTS, (slot * marks::SLOT_BYTES) as u64).filter(|_| marks::has_slot(variable));
        let address = match &variable.symbol {
            Some((symbol, offset)) if variable.holders.is_empty() => self.symbol(symbol, *offset),
            _ => {
                in_slot().filter(|_| self.debug().size(declared.1).is_some_and(|size| size <= marks::SLOT_BYTES as u64))
            }
        };
        let address = address.ok_or(ABSENT)?;
        Operand::declared(&declared, |ty| Operand::Variable(ty, address))
    }

    /// What the function is about to return.
    pub fn result(&self) -> Option<Operand> {
        let function = self.code.described(self.level.site)?;
        let address = self.symbol(marks::SLOTS, (function.variables.len() * marks::SLOT_BYTES) as u64)?;
        let ty = Some(Type::declared(self.debug(), function.result)).filter(|ty| ty.number().is_some())?;
        Some(Operand::Variable(ty, address))
    }

    /// The parameters, or the other variables.
    pub fn variables(&self, parameters: bool) -> Result<Vec<Named>, String> {
        self.code.described(self.level.site).ok_or("the kernel has no debug information; compile it with -G")?;
        let wanted = self.visible().into_iter().filter(|(_, own)| own.is_parameter == parameters);
        Ok(wanted.map(|(slot, own)| (own.name.clone(), self.variable(slot, own))).collect())
    }

    pub fn lacks(&self, name: &str) -> bool {
        self.find(name).is_none()
    }

    pub(super) fn named(&self, name: &str) -> Result<Operand, String> {
        let found = self.find(name).ok_or_else(|| {
            let functions = self.code.kernel.site(self.level.site).unit.functions.iter();
            let mut variables =
                functions.filter_map(|own| self.debug().function(&own.name)).flat_map(|own| &own.variables);
            let is_undescribed = !self.is_python()
                && !variables.any(|own| own.name == name)
                && report::read_source(&self.level.location.file)
                    .is_some_and(|text| super::names_in(&text).iter().any(|own| own == name));
            let unknown =
                "; nvcc describes no macro, no template parameter, and no `bool` that only holds a comparison";
            format!("there is no variable `{name}` here{}", if is_undescribed { unknown } else { "" })
        })?;
        found.map_err(|problem| format!("`{name}` is {problem}"))
    }

    fn find(&self, name: &str) -> Option<Result<Operand, String>> {
        let own = |name: &str| {
            self.visible().into_iter().find(|(_, own)| own.name == name).map(|(slot, own)| self.variable(slot, own))
        };
        let member = || own("this")?.ok()?.member(name).ok().map(Ok);
        let global = || self.debug().globals.iter().find(|own| own.name == name).map(|own| self.variable(0, own));
        own(name).or_else(member).or_else(global).or_else(|| self.built_in(name).or_else(|| self.buffer(name)).map(Ok))
    }

    fn built_in(&self, name: &str) -> Option<Operand> {
        let number = if self.is_python() { NumberType::LONG } else { UNSIGNED };
        let triple = |node: &dyn Fn(usize) -> Node| {
            Operand::Parts((0..3).map(|axis| (AXES[axis].into(), Operand::Value(number.into(), node(axis)))).collect())
        };
        let constant = |number: NumberType, bits| Operand::Value(number.into(), Node::Constant(bits));
        Some(match name {
            "threadIdx" => triple(&Node::ThreadIndex),
            "blockIdx" => triple(&Node::BlockIndex),
            "blockDim" => triple(&|axis| Node::Constant(self.launch.block[axis].into())),
            "gridDim" => triple(&|axis| Node::Constant(self.launch.grid[axis].into())),
            "warpSize" | "warpsize" => constant(NumberType::INT, WARP_SIZE),
            "true" | "True" => constant(NumberType::Bool, 1),
            "false" | "False" => constant(NumberType::Bool, 0),
            "nullptr" | "NULL" => constant(NumberType::Pointer, 0),
            "cuda" => {
                let names = ["threadIdx", "blockIdx", "blockDim", "gridDim"];
                Operand::Parts(names.into_iter().filter_map(|own| Some((own.into(), self.built_in(own)?))).collect())
            }
            _ => {
                let (ty, value) = self.debug().enumerator_named(name)?;
                Operand::Value(Type::declared(self.debug(), Some(ty)), Node::Constant(value as u64))
            }
        })
    }

    fn buffer(&self, name: &str) -> Option<Operand> {
        let (_, buffer) = self.buffers.iter().find(|(own, _)| own == name)?;
        let (element, data) = (buffer.ty.clone().map_or(Type::Void, Type::from), Node::Constant(buffer.address));
        let Some((axes, size)) = buffer.axes.as_ref().zip(element.size()) else {
            return Some(Operand::Value(Type::Pointer(element.into()), data));
        };
        let axes =
            axes.iter().map(|&(length, stride)| [length, stride.wrapping_mul(size)].map(Node::Constant)).collect();
        Some(Operand::View { element, data, axes })
    }

    pub(super) fn type_named(&self, name: &str) -> Option<Type> {
        let declared = || self.debug().type_named(name).map(|id| Type::declared(self.debug(), Some(id)));
        declared()
            .or(NumberType::named(name).map(Type::from))
            .or(matches!(name, "void" | "signed").then_some(Type::Void))
    }
}
