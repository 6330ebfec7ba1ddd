//! Takes an address apart into a pointer and the offsets that were added to it.

use super::{Term, TermKind};
use crate::source::Span;
use debuginfo::{DebugInfo, TypeId};

/// An index, or an offset that was added to a pointer.
#[derive(Clone)]
pub struct Part {
    pub term: Term,
    /// The bytes that one of it moves the address by.
    pub scale: i128,
    /// The access itself added it to the pointer.
    pub is_own: bool,
    /// Or else this assignment or argument did.
    pub derivation: Option<Span>,
}

#[derive(Clone, Default)]
pub struct Address {
    /// What it starts from: an argument, a variable's address or a pointer from memory.
    pub root: Term,
    /// The innermost first.
    pub parts: Vec<Part>,
    /// The last variable that held the pointer.
    pub pointer: Option<String>,
    /// The assignments and arguments that handed the pointer on, the earliest first.
    pub derivations: Vec<Span>,
    pub(super) pointee: Option<TypeId>,
    /// The member of a struct that it is of, such as `.low`.
    pub(super) member: Option<String>,
}

impl Part {
    pub fn bytes(&self) -> Option<i128> {
        self.term.value?.checked_mul(self.scale)
    }

    fn of(offset: Term, sign: i128, derivation: Option<Span>) -> Part {
        let factor =
            offset.operands("*").filter(|(_, factor)| factor.kind == TermKind::Constant && offset.span.is_none());
        let (mut term, scale) = match factor.and_then(|(index, factor)| Some((index, factor.value?))) {
            Some((index, scale)) => (index.clone(), scale),
            None => (offset, 1),
        };
        // An index is widened to the size of an address.
        if let (TermKind::Conversion, [inner]) = (term.kind, &term.parts[..])
            && inner.value == term.value
            && term.pickers.is_empty()
        {
            term = inner.clone();
        }
        Part { term, scale: scale * sign, is_own: false, derivation }
    }
}

impl Address {
    pub(super) fn of(mut term: Term) -> Address {
        let (mut address, mut derivation, mut is_stored) = (Address::default(), None, false);
        loop {
            is_stored |= term.kind == TermKind::Variable;
            if matches!(term.kind, TermKind::Variable | TermKind::Argument(_) | TermKind::Symbol) {
                address.pointer = address.pointer.or(term.name().map(str::to_owned));
                address.pointee = address.pointee.or(term.pointee);
            }
            if term.is_boundary() && term.definition.is_some() && term.copied().is_some() {
                derivation = term.definition.clone();
                address.derivations.extend(derivation.clone());
            }
            let is_integer =
                term.kind == TermKind::Variable && !term.is_pointer && !term.parts.iter().any(|part| part.is_pointer);
            term = match (term.kind, term.parts.len()) {
                (TermKind::Operator(operator @ ("+" | "-")), 2) => {
                    let is_swapped = operator == "+" && term.parts[1].is_pointer && !term.parts[0].is_pointer;
                    let offset = term.parts.remove(usize::from(!is_swapped));
                    let part = Part::of(offset, if operator == "-" { -1 } else { 1 }, derivation.clone());
                    address.parts.push(Part { is_own: !is_stored, ..part });
                    term.parts.remove(0)
                }
                _ if term.copied().is_some() && !is_integer => term.parts.remove(0),
                _ => break,
            };
        }
        address.parts.reverse();
        address.derivations.reverse();
        address.derivations.dedup();
        Address { root: term, ..address }
    }

    /// The path and type of the scalar that lies `byte` bytes on, within the type that its pointer points to.
    pub(super) fn scalar(&self, debug: &DebugInfo, byte: u32) -> Option<(String, TypeId)> {
        let own = self.parts.iter().filter(|part| part.is_own && part.term.kind == TermKind::Constant);
        let offset = own.filter_map(Part::bytes).sum::<i128>() + i128::from(byte);
        debug.scalar_at(self.pointee?, u64::try_from(offset).ok()?.checked_rem(debug.size(self.pointee?)?)?)
    }

    pub fn terms(&self) -> Vec<&Term> {
        self.parts.iter().rev().map(|part| &part.term).collect()
    }

    /// The terms that the address grows with, each with the bytes that one more of it adds.
    pub fn linear(&self) -> Vec<(&Term, i128)> {
        self.parts.iter().flat_map(|part| part.term.linear(part.scale)).collect()
    }
}
