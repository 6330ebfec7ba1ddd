//! The types of an expression's values.

use debuginfo::{DebugInfo, TypeId};
use explain::numbers::NumberType;
use explain::why::ElementType;
use std::sync::Arc;

/// Ends a cycle of types in damaged debug information.
const DEEPEST: usize = 16;

/// A type of the program's.
pub type Declared = (Arc<DebugInfo>, TypeId);

#[derive(Clone)]
pub enum Type {
    /// The declaration tells a character or an enumeration from a plain integer.
    Number(NumberType, Option<Declared>),
    Pointer(Box<Type>),
    Array(Box<Type>, u64),
    Record(Declared),
    Void,
}

impl From<NumberType> for Type {
    fn from(number: NumberType) -> Self {
        if number == NumberType::Pointer { Type::Pointer(Type::Void.into()) } else { Type::Number(number, None) }
    }
}

impl From<ElementType> for Type {
    fn from(element: ElementType) -> Self {
        match element {
            ElementType::Number(number) => number.into(),
            ElementType::Declared(debug, ty) => Type::declared(&debug, Some(ty)),
        }
    }
}

impl Type {
    pub fn declared(debug: &Arc<DebugInfo>, id: Option<TypeId>) -> Type {
        Type::nested(debug, id, 0)
    }

    fn nested(debug: &Arc<DebugInfo>, id: Option<TypeId>, depth: usize) -> Type {
        let Some((id, ty)) = id.filter(|_| depth < DEEPEST).and_then(|id| Some((id, debug.resolve(id)?))) else {
            return Type::Void;
        };
        match (ty, NumberType::declared(debug, id)) {
            (debuginfo::Type::Pointer(pointee), _) => Type::Pointer(Type::nested(debug, *pointee, depth + 1).into()),
            (_, Some(number)) => Type::Number(number, Some((debug.clone(), id))),
            (debuginfo::Type::Array(element, lengths), _) => {
                let element = Type::nested(debug, Some(*element), depth + 1);
                lengths.iter().rev().fold(element, |inner, &length| Type::Array(inner.into(), length))
            }
            (debuginfo::Type::Record { .. }, _) => Type::Record((debug.clone(), id)),
            _ => Type::Void,
        }
    }

    pub fn number(&self) -> Option<NumberType> {
        match self {
            Type::Number(number, _) => Some(*number),
            Type::Pointer(_) => Some(NumberType::Pointer),
            _ => None,
        }
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Type::Array(element, length) => element.size()?.checked_mul(*length),
            Type::Record((debug, id)) => debug.size(*id),
            _ => Some(self.number()?.bytes().into()),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Type::Number(_, Some((debug, id))) | Type::Record((debug, id)) => {
                debug.name(*id).unwrap_or("struct").into()
            }
            Type::Number(NumberType::Integer { bytes, signed }, _) => {
                format!("{}int{}_t", if *signed { "" } else { "u" }, bytes * 8)
            }
            Type::Number(NumberType::Float(format), _) => format!("float{}", format.bits()),
            Type::Number(..) => "bool".into(),
            Type::Pointer(pointee) => format!("{} *", pointee.name()),
            Type::Array(element, length) => {
                let inner = element.name();
                let (base, lengths) = inner.split_at(inner.find('[').unwrap_or(inner.len()));
                format!("{base}[{length}]{lengths}")
            }
            Type::Void => "void".into(),
        }
    }
}
