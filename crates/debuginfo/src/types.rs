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

/// What the source says of a type, besides its layout.
#[derive(Default)]
pub(crate) struct Label {
    pub name: Option<String>,
    pub is_reference: bool,
    pub enumerators: Vec<(String, i64)>,
}

impl DebugInfo {
    /// Those of the type and of all that it is an alias of.
    fn labels(&self, id: TypeId) -> impl Iterator<Item = &Label> {
        let next = |id: &TypeId| if let Type::Alias(inner) = self.types.get(id)? { Some(*inner) } else { None };
        std::iter::successors(Some(id), next).take(DEEPEST).filter_map(|id| self.labels.get(&id))
    }

    /// Past any aliases.
    pub fn name(&self, id: TypeId) -> Option<&str> {
        self.labels(id).last()?.name.as_deref()
    }

    pub fn is_reference(&self, id: TypeId) -> bool {
        self.labels(id).any(|label| label.is_reference)
    }

    pub fn enumerator(&self, id: TypeId, value: i64) -> Option<&str> {
        let mut all = self.labels(id).flat_map(|label| &label.enumerators);
        all.find(|(_, own)| *own == value).map(|(name, _)| name.as_str())
    }

    /// The type and value of an enumerator.
    pub fn enumerator_named(&self, name: &str) -> Option<(TypeId, i64)> {
        let value = |label: &Label| label.enumerators.iter().find(|(own, _)| own == name).map(|(_, value)| *value);
        self.labels.iter().find_map(|(id, label)| Some((*id, value(label)?)))
    }

    pub fn type_named(&self, name: &str) -> Option<TypeId> {
        self.labels.iter().find(|(_, label)| label.name.as_deref() == Some(name)).map(|(id, _)| *id)
    }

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
