//! A value that one thread had, with what it was computed from.

use crate::source::{IntType, Span, apply};
use crate::words::{AXES, number};
use std::fmt;

#[derive(Clone, Default)]
pub struct Term {
    pub kind: TermKind,
    /// Of an integer or a pointer.
    pub value: Option<i128>,
    /// How to show a value that is neither.
    pub(super) shown: Option<String>,
    pub ty: Option<IntType>,
    /// The operands that the value follows from.
    pub parts: Vec<Term>,
    /// What only picked it out: the subscripts of a load, or the condition of a choice.
    pub pickers: Vec<Term>,
    /// The names that a variable, argument or function has here. For a load, that of its pointer.
    pub(super) names: Vec<String>,
    /// Its own code, if that was found.
    pub span: Option<Span>,
    /// The statement that uses it.
    pub statement: Option<Span>,
    /// For a variable, the assignment or argument that set it. For a call, what the function returned.
    pub definition: Option<Span>,
    /// The event that made it.
    pub event: Option<usize>,
    /// The event that uses it, and as which operand.
    pub user: Option<(usize, usize)>,
    /// Another path through the code, or another turn of a loop, gives it another value.
    pub varies: bool,
    pub is_pointer: bool,
    pub(super) pointee: Option<debuginfo::TypeId>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum TermKind {
    Constant,
    /// `threadIdx` or `blockIdx`, which is below `extent`.
    Position {
        axis: usize,
        extent: i128,
        across_blocks: bool,
    },
    /// `blockDim` or `gridDim`.
    Shape {
        axis: usize,
        across_blocks: bool,
    },
    /// The kernel's parameter at this position, or a member of it.
    Argument(usize),
    /// Its one part, if known, is the value that it was given.
    Variable,
    /// The address of a variable.
    Symbol,
    Load,
    Operator(&'static str),
    /// A cast or the chosen arm of a `?:`.
    Conversion,
    /// Its one part is the result, for an integer. For a floating-point number its parts are the arguments.
    Call,
    /// What the earlier turns of a loop have added.
    Turns,
    #[default]
    Unknown,
}

/// From the loosest to the tightest.
const PRECEDENCE: [&[&str]; 8] = [
    &["||"],
    &["&&"],
    &["|", "^", "&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

fn precedence(operator: &str) -> Option<usize> {
    PRECEDENCE.iter().position(|level| level.contains(&operator))
}

/// Its code, or else code that would compute the same.
impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(span) = &self.span {
            return span.unwrapped().fmt(out);
        }
        let owner = |across_blocks, names: [&'static str; 2]| names[usize::from(across_blocks)];
        match (self.kind, &self.parts[..], self.name()) {
            (TermKind::Position { axis, across_blocks, .. }, ..) => {
                write!(out, "{}.{}", owner(across_blocks, ["threadIdx", "blockIdx"]), AXES[axis])
            }
            (TermKind::Shape { axis, across_blocks }, ..) => {
                write!(out, "{}.{}", owner(across_blocks, ["blockDim", "gridDim"]), AXES[axis])
            }
            (TermKind::Operator(operator), [left, right], _) if precedence(operator).is_some() => {
                write!(out, "{} {operator} {}", left.as_operand(operator, false), right.as_operand(operator, true))
            }
            (TermKind::Operator(name), [left, right], _) => write!(out, "{name}({left}, {right})"),
            (TermKind::Operator(name), [only], _) => write!(out, "{name}({only})"),
            (TermKind::Load, _, Some(pointer)) => write!(out, "{pointer}[...]"),
            (TermKind::Call, _, Some(function)) => write!(out, "{function}(...)"),
            (_, _, Some(name)) => out.write_str(name),
            (TermKind::Conversion | TermKind::Call, [only], _) => only.fmt(out),
            _ => {
                out.write_str(&self.shown.clone().or(self.value.map(|value| value.to_string())).unwrap_or("...".into()))
            }
        }
    }
}

impl Term {
    pub(super) fn of(kind: TermKind, parts: Vec<Term>) -> Term {
        Term { kind, parts, ..Term::default() }
    }

    pub(super) fn integer(kind: TermKind, value: i128, ty: IntType) -> Term {
        Term { kind, value: Some(ty.wrap(value)), ty: Some(ty), ..Term::default() }
    }

    pub fn name(&self) -> Option<&str> {
        self.names.first().map(String::as_str)
    }

    pub fn is_thread_index(&self) -> bool {
        matches!(self.kind, TermKind::Position { across_blocks: false, .. })
    }

    /// Of a built-in value such as `threadIdx.y`.
    pub fn axis(&self) -> Option<usize> {
        match self.kind {
            TermKind::Position { axis, .. } | TermKind::Shape { axis, .. } => Some(axis),
            _ => None,
        }
    }

    /// Whether its text is the program's own, and no bare number.
    pub fn is_named(&self) -> bool {
        match (self.kind, &self.span) {
            (TermKind::Constant, Some(span)) => span.words().any(|word| word.starts_with(char::is_alphabetic)),
            (TermKind::Position { .. } | TermKind::Shape { .. }, _) | (_, Some(_)) => true,
            (TermKind::Variable | TermKind::Argument(_), _) => self.name().is_some(),
            _ => false,
        }
    }

    /// Its text, in parentheses if `operator` would split it.
    pub fn as_operand(&self, operator: &str, is_right: bool) -> String {
        let own = match (&self.span, self.uncast().kind) {
            (Some(span), _) => span.expr().operator().and_then(precedence),
            (None, TermKind::Operator(own)) => precedence(own),
            _ => None,
        };
        let splits = own.zip(precedence(operator)).is_some_and(|(own, outer)| own < outer + usize::from(is_right));
        if splits { format!("({self})") } else { self.to_string() }
    }

    /// This term and all that it was made from, each before its parts.
    pub fn walk(&self) -> Vec<&Term> {
        std::iter::once(self).chain(self.parts.iter().flat_map(Term::walk)).collect()
    }

    /// Like `walk`, with what picked each out.
    pub fn walk_all(&self) -> Vec<&Term> {
        std::iter::once(self).chain(self.parts.iter().chain(&self.pickers).flat_map(Term::walk_all)).collect()
    }

    /// Like `walk`, but it stops at variables and calls.
    pub fn walk_expression(&self) -> Vec<&Term> {
        let parts = self.parts.iter().filter(|_| !self.is_boundary());
        std::iter::once(self).chain(parts.flat_map(Term::walk_expression)).collect()
    }

    /// Whether its parts were computed by another statement.
    pub fn is_boundary(&self) -> bool {
        matches!(self.kind, TermKind::Variable | TermKind::Call)
    }

    /// Whether it is the same in every thread and every turn.
    pub fn is_uniform(&self) -> bool {
        match self.kind {
            _ if self.varies => false,
            TermKind::Constant | TermKind::Shape { .. } | TermKind::Argument(_) => true,
            _ => !self.parts.is_empty() && self.parts.iter().chain(&self.pickers).all(Term::is_uniform),
        }
    }

    pub fn is_negative(&self) -> bool {
        self.value.is_some_and(|value| value < 0)
    }

    /// What it is, past casts.
    pub fn uncast(&self) -> &Term {
        self.copies().find(|term| term.kind != TermKind::Conversion).unwrap_or(self)
    }

    /// What it is, past casts and plain copies.
    pub fn core(&self) -> &Term {
        self.copies().last().unwrap_or(self)
    }

    /// This term and those that it is a plain copy of.
    pub fn copies(&self) -> impl Iterator<Item = &Term> {
        std::iter::successors(Some(self), |term| term.copied())
    }

    pub(super) fn copied(&self) -> Option<&Term> {
        match (self.kind, &self.parts[..]) {
            (TermKind::Variable | TermKind::Conversion, [only]) => Some(only),
            (TermKind::Call, [only]) if self.value.is_some() => Some(only),
            _ => None,
        }
    }

    /// The two operands, if this applies `operator`.
    pub fn operands(&self, operator: &str) -> Option<(&Term, &Term)> {
        match (&self.kind, &self.parts[..]) {
            (TermKind::Operator(own), [left, right]) if *own == operator => Some((left, right)),
            _ => None,
        }
    }

    /// Whether the two are one value of the run, or are computed alike from such values.
    pub fn is_same(&self, other: &Term) -> bool {
        let (one, other) = (self.core(), other.core());
        let is_alike = match one.kind {
            TermKind::Load | TermKind::Unknown | TermKind::Turns | TermKind::Variable => one.event == other.event,
            TermKind::Argument(_) => one.names == other.names,
            _ => one.parts.len() == other.parts.len() && one.parts.iter().zip(&other.parts).all(|(a, b)| a.is_same(b)),
        };
        one.kind == other.kind && one.value == other.value && is_alike
    }

    /// Whether `other` went into this term.
    pub fn uses(&self, other: &Term) -> bool {
        self.walk().iter().any(|own| own.is_same(other))
    }

    /// The variables, loads, built-in values and constants that this expression names, without following them.
    pub fn inputs(&self) -> Vec<&Term> {
        match self.kind {
            TermKind::Operator(_) | TermKind::Conversion => self.parts.iter().flat_map(Term::inputs).collect(),
            TermKind::Call if self.definition.is_none() && self.value.is_none() => {
                self.parts.iter().flat_map(Term::inputs).collect()
            }
            _ => vec![self],
        }
    }

    /// What the expression comes to in unlimited arithmetic, from the values of its inputs.
    pub fn exact(&self) -> Option<i128> {
        match (&self.kind, &self.parts[..]) {
            (TermKind::Operator(operator @ ("+" | "-" | "*" | "/" | "<<" | "min" | "max")), [left, right]) => {
                apply(operator, left.exact()?, right.exact()?)
            }
            (TermKind::Conversion, [only]) if only.value.is_some() => only.exact(),
            _ => self.value,
        }
    }

    /// The terms that this one grows with in proportion, itself first, each with its factor.
    pub fn linear(&self, factor: i128) -> Vec<(&Term, i128)> {
        let parts = self.addends(factor).into_iter().flat_map(|(part, factor)| part.linear(factor));
        std::iter::once((self, factor)).chain(parts).collect()
    }

    /// One level of [`Term::linear`].
    pub fn addends(&self, factor: i128) -> Vec<(&Term, i128)> {
        let times = |uniform: &Term| factor.checked_mul(uniform.value.filter(|_| uniform.is_uniform())?);
        let scaled = match (&self.kind, &self.parts[..]) {
            (_, [only]) if self.copied().is_some() && only.value.is_some() => vec![(only, Some(factor))],
            (TermKind::Operator("+"), [left, right]) => vec![(left, Some(factor)), (right, Some(factor))],
            (TermKind::Operator("-"), [left, right]) => vec![(left, Some(factor)), (right, Some(-factor))],
            (TermKind::Operator("*"), [left, right]) => vec![(left, times(right)), (right, times(left))],
            _ => Vec::new(),
        };
        scaled.into_iter().filter_map(|(part, factor)| Some((part, factor?))).collect()
    }

    /// The greatest value over the launch, if it is a sum of multiples of thread and block indexes.
    pub fn greatest(&self) -> Option<i128> {
        match (&self.kind, &self.parts[..]) {
            _ if self.varies => None,
            _ if self.is_uniform() => self.value,
            (TermKind::Position { extent, .. }, _) => Some(extent - 1),
            (_, [only]) if self.copied().is_some() => only.greatest(),
            (TermKind::Operator(operator @ ("+" | "*")), [left, right]) => {
                apply(operator, left.greatest()?, right.greatest()?)
            }
            (TermKind::Operator(operator @ ("-" | "/" | ">>")), [left, right]) if right.is_uniform() => {
                apply(operator, left.greatest()?, right.value?)
            }
            (TermKind::Operator("%"), [left, right]) if right.is_uniform() => {
                Some(left.greatest()?.min(right.value? - 1))
            }
            _ => None,
        }
    }

    /// Its value for a reader, to whom an address says nothing.
    pub fn shown(&self) -> Option<String> {
        self.shown.clone().or(self.value.filter(|_| !self.is_pointer).map(number))
    }

    /// "x = -1"
    pub fn stated(&self) -> Option<String> {
        Some(format!("{self} = {}", self.shown().filter(|_| self.is_named())?))
    }
}
