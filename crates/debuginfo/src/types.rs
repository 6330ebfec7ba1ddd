//! The types of variables.

use crate::DebugInfo;

/// Ends a cycle of types in damaged debug information.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub(crate) usize);

#[derive(Debug, PartialEq)]
pub enum Type {
    Integer {
        bytes: u64,
        signed: bool,
    },
    Bool,
    Float {
        bytes: u64,
    },
    /// Or a reference.
    Pointer(Option<TypeId>),
    /// With the length of each dimension, 0 if unknown.
    Array(TypeId, Vec<u64>),
    Record {
        bytes: u64,
        members: Vec<Member>,
    },
    /// A `typedef`, or a qualifier such as `const`.
    Alias(TypeId),
}

#[derive(Debug, PartialEq)]
pub struct Member {
    /// Empty for a base class.
    pub name: String,
    pub offset: u64,
    pub ty: TypeId,
}

impl DebugInfo {
    /// Past any aliases.
    pub fn resolve(&self, id: TypeId) -> Option<&Type> {
        let next = |ty: &&Type| if let Type::Alias(inner) = ty { self.types.get(inner) } else { None };
        std::iter::successors(self.types.get(&id), next).take(DEEPEST).last()
    }

    pub fn size(&self, mut id: TypeId) -> Option<u64> {
        let mut count = 1u64;
        for _ in 0..DEEPEST {
            match self.resolve(id)? {
                Type::Array(element, lengths) => {
                    count = lengths.iter().try_fold(count, |count, &length| count.checked_mul(length))?;
                    id = *element;
                }
                Type::Integer { bytes, .. } | Type::Float { bytes } | Type::Record { bytes, .. } => {
                    return count.checked_mul(*bytes);
                }
                Type::Bool => return Some(count),
                Type::Pointer(_) => return count.checked_mul(8),
                Type::Alias(_) => return None,
            }
        }
        None
    }

    /// The scalar that starts at `offset` in a value of this type, with the path to it, such as `.size[1]`.
    pub fn scalar_at(&self, mut id: TypeId, mut offset: u64) -> Option<(String, TypeId)> {
        let mut path = String::new();
        for _ in 0..DEEPEST {
            match self.resolve(id)? {
                Type::Array(element, lengths) => {
                    let mut stride = self.size(id).filter(|&size| offset < size)?;
                    for length in lengths {
                        stride /= length;
                        path += &format!("[{}]", offset / stride);
                        offset %= stride;
                    }
                    id = *element;
                }
                Type::Record { members, .. } => {
                    let holds = |member: &&Member| {
                        offset.checked_sub(member.offset).zip(self.size(member.ty)).is_some_and(|(at, size)| at < size)
                    };
                    // Members of a union overlap, and which of them is meant is not known.
                    let mut holders = members.iter().filter(holds);
                    let member = holders.next().filter(|_| holders.next().is_none())?;
                    if !member.name.is_empty() {
                        path += &format!(".{}", member.name);
                    }
                    (id, offset) = (member.ty, offset - member.offset);
                }
                _ => return (offset == 0).then_some((path, id)),
            }
        }
        None
    }
}
