//! What an expression stands for, and its elements and members.

use super::evaluate::Operation;
use super::types::Declared;
use super::{Lanes, Node, Type};
use debuginfo::TypeId;
use explain::numbers::NumberType;

#[derive(Clone)]
pub enum Operand {
    Value(Type, Node),
    /// At this address.
    Memory(Type, Node),
    /// The same for a variable of the thread's own.
    Variable(Type, Node),
    /// One of Numba's arrays, a tensor of the host's, or `a[0]@n`. Each axis has its length, and its stride in bytes.
    View {
        element: Type,
        data: Node,
        axes: Vec<[Node; 2]>,
    },
    /// `threadIdx`, or a shape. The names of the latter's parts are subscripts.
    Parts(Vec<(String, Operand)>),
}

fn long(node: Node) -> Operand {
    Operand::Value(NumberType::LONG.into(), node)
}

fn times(left: Node, right: Node) -> Node {
    Node::binary(Operation::Multiply, NumberType::LONG, left, right)
}

/// Those of base classes too, each with its offset.
pub fn members((debug, id): &Declared) -> Vec<(String, u64, TypeId)> {
    let Some(debuginfo::Type::Record { members: own, .. }) = debug.resolve(*id) else { return Vec::new() };
    let flattened = own.iter().flat_map(|member| match member.name.is_empty() {
        true if member.ty != *id => members(&(debug.clone(), member.ty))
            .into_iter()
            .map(|(name, offset, ty)| (name, member.offset + offset, ty))
            .collect(),
        _ => vec![(member.name.clone(), member.offset, member.ty)],
    });
    flattened.collect()
}

impl Operand {
    /// A reference stands for what it refers to, and Numba's struct for its array.
    pub fn declared((debug, id): &Declared, make: impl FnOnce(Type) -> Operand) -> Result<Operand, String> {
        let operand = make(Type::declared(debug, Some(*id)));
        if debug.is_reference(*id) {
            return operand.pointee();
        } else if !debug.name(*id).is_some_and(|name| name.contains("array(") && name.ends_with("i64]})")) {
            return Ok(operand);
        }
        let (Type::Pointer(element), data) = operand.member("data")?.scalar()? else { return Ok(operand) };
        let (shape, strides) = (operand.member("shape")?, operand.member("strides")?);
        let rank = if let Some(Type::Array(_, rank)) = shape.ty() { *rank } else { 0 };
        let entry = |of: &Operand, axis| Ok::<_, String>(of.element(Node::Constant(axis))?.scalar()?.1);
        let axes =
            (0..rank).map(|axis| Ok([entry(&shape, axis)?, entry(&strides, axis)?])).collect::<Result<_, String>>()?;
        Ok(Operand::View { element: *element, data, axes })
    }

    pub fn ty(&self) -> Option<&Type> {
        match self {
            Operand::Value(ty, _) | Operand::Memory(ty, _) | Operand::Variable(ty, _) => Some(ty),
            _ => None,
        }
    }

    pub fn type_name(&self) -> String {
        match self {
            Operand::View { element, axes, .. } => format!("{}[{}]", element.name(), vec![":"; axes.len()].join(", ")),
            _ => self.ty().map(Type::name).unwrap_or_default(),
        }
    }

    /// As a number or a pointer. An array gives the address of its first element.
    pub fn scalar(&self) -> Result<(Type, Node), String> {
        match self {
            Operand::Value(ty, node) => Ok((ty.clone(), node.clone())),
            Operand::Memory(Type::Array(element, _), address) | Operand::Variable(Type::Array(element, _), address) => {
                Ok((Type::Pointer(element.clone()), address.clone()))
            }
            Operand::Memory(ty, address) | Operand::Variable(ty, address) => {
                let bytes = ty.number().ok_or(format!("a `{}` is no number", ty.name()))?.bytes();
                let is_variable = matches!(self, Operand::Variable(..));
                Ok((ty.clone(), Node::Load { address: address.clone().into(), bytes, is_variable }))
            }
            _ => Err("it has several numbers; pick one".into()),
        }
    }

    pub fn address(&self) -> Result<(Type, Node), String> {
        match self {
            Operand::Memory(ty, address) | Operand::Variable(ty, address) => Ok((ty.clone(), address.clone())),
            _ => Err("it is no variable, element or member in memory".into()),
        }
    }

    /// Its type and address for the first lane. A view must have one axis and no gaps.
    pub fn in_memory(&self, lanes: &Lanes) -> Result<(Type, u64), String> {
        if let Operand::View { element, data, axes } = self
            && let [[length, stride]] = &axes[..]
            && Some(stride.value(lanes)?) == element.size()
        {
            return Ok((Type::Array(element.clone().into(), length.value(lanes)?), data.value(lanes)?));
        }
        let (ty, address) = self.address()?;
        Ok((ty, address.value(lanes)?))
    }

    pub fn pointee(&self) -> Result<Operand, String> {
        match self.scalar()? {
            (Type::Pointer(pointee), address) if !matches!(*pointee, Type::Void) => {
                Ok(Operand::Memory(*pointee, address))
            }
            (ty, _) => Err(format!("a `{}` points to nothing that has a type", ty.name())),
        }
    }

    /// `index` is a 64-bit integer.
    pub fn element(&self, index: Node) -> Result<Operand, String> {
        match (self, &index) {
            (Operand::View { element, data, axes }, _) => {
                let ([length, stride], rest) = axes.split_first().ok_or("the array has no axis")?;
                let place = Node::binary(Operation::Wrap, NumberType::LONG, index, length.clone());
                let (element, data) = (element.clone(), data.clone().plus(times(place, stride.clone())));
                Ok(if rest.is_empty() {
                    Operand::Memory(element, data)
                } else {
                    Operand::View { element, data, axes: rest.into() }
                })
            }
            (Operand::Parts(_), Node::Constant(index)) => self.member(&format!("[{index}]")),
            _ => {
                let (ty, address) = self.pointee()?.address()?;
                let address = address.plus(times(index, Node::Constant(ty.size().ok_or("the elements have no size")?)));
                let is_own = matches!(self, Operand::Variable(Type::Array(..), _));
                Ok(if is_own { Operand::Variable(ty, address) } else { Operand::Memory(ty, address) })
            }
        }
    }

    pub fn member(&self, name: &str) -> Result<Operand, String> {
        let missing = || format!("it has no member `{name}`");
        match self {
            Operand::Parts(parts) => {
                parts.iter().find(|(own, _)| own == name).map(|(_, part)| part.clone()).ok_or_else(missing)
            }
            Operand::View { axes, .. } => {
                let each = |field: usize| axes.iter().map(move |axis| axis[field].clone());
                let tuple = |field| {
                    Operand::Parts(each(field).enumerate().map(|(at, own)| (format!("[{at}]"), long(own))).collect())
                };
                match name {
                    "shape" => Ok(tuple(0)),
                    "strides" => Ok(tuple(1)),
                    "size" => Ok(long(each(0).fold(Node::Constant(1), times))),
                    "ndim" => Ok(long(Node::Constant(axes.len() as u64))),
                    _ => Err(missing()),
                }
            }
            Operand::Memory(Type::Record(record), address) | Operand::Variable(Type::Record(record), address) => {
                let (_, offset, id) = members(record).into_iter().find(|(own, ..)| own == name).ok_or_else(missing)?;
                let address = address.clone().plus(Node::Constant(offset));
                let make = if matches!(self, Operand::Variable(..)) { Operand::Variable } else { Operand::Memory };
                Operand::declared(&(record.0.clone(), id), |ty| make(ty, address))
            }
            _ if matches!(self.ty(), Some(Type::Pointer(pointee)) if matches!(**pointee, Type::Record(_))) => {
                self.pointee()?.member(name)
            }
            _ => Err(missing()),
        }
    }
}
