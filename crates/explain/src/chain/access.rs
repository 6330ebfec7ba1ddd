//! Finds which expression of a statement made a memory access, and takes its address apart.

use super::{Evaluator, Moment, Term};
use crate::source::{Declaration, Expr, Node, Scope, Span, only};
use crate::words;
use emulator::{AccessKind, Input, ObjectKind, Target};

/// What is known of the access that is looked for.
#[derive(Clone, Copy)]
pub struct Sought<'a> {
    pub kind: AccessKind,
    pub target: Option<&'a Target>,
    /// From the start of the target, or else the address.
    pub offset: Option<i128>,
    /// The kernel parameter that the pointer came from.
    pub parameter: Option<usize>,
    pub address: Option<Input>,
}

/// An index, or an offset that was added to a pointer.
#[derive(Clone)]
pub struct Part {
    pub term: Term,
    /// The bytes that one of it moves the address by.
    pub scale: Option<i128>,
}

#[derive(Clone)]
pub struct AccessExpr {
    pub expr: Expr,
    pub moment: Moment,
    /// What the address starts from: a parameter, an array, a member or a call.
    pub root: Expr,
    /// The innermost first.
    pub parts: Vec<Part>,
    /// The assignments that derived the pointer from `root`, the earliest first.
    pub derivations: Vec<Span>,
    /// Whether the parts are known to add up to the address.
    pub verified: bool,
}

/// The type that a pointer expression points to, and how many of them make one of its elements.
fn pointee(pointer: &Expr, subscripts: usize) -> Option<(String, Option<i128>)> {
    let starred = |base: String, stars: usize| if stars == 0 { base } else { format!("{base} {}", "*".repeat(stars)) };
    match &pointer.node {
        Node::Cast(ty, _) => Some((starred(ty.bare_type(), ty.count("*").checked_sub(subscripts + 1)?), Some(1))),
        Node::Index(inner, _) | Node::Prefix("*", inner) => pointee(inner, subscripts + 1),
        Node::Prefix("&", inner) => pointee(inner.children().first()?, subscripts),
        Node::Binary(_, inner, _) | Node::Postfix(_, inner) => pointee(inner, subscripts),
        _ => {
            let variable = pointer.declaration()?;
            let stars = variable.rank().checked_sub(subscripts + 1)?.min(variable.stars());
            let row = variable
                .dimensions()
                .iter()
                .skip(subscripts + 1)
                .try_fold(1i128, |row, length| row.checked_mul(length.expr().constant()?));
            Some((starred(variable.base_type(), stars), row))
        }
    }
}

/// Whether `expr` is a row of an array with several dimensions, so an address and no load.
fn is_row(expr: &Expr) -> bool {
    let subscripts =
        std::iter::successors(Some(expr), |expr| if let Node::Index(base, _) = &expr.node { Some(base) } else { None });
    let subscripts: Vec<&Expr> = subscripts.collect();
    let array = subscripts.last().and_then(|array| array.declaration());
    subscripts.len() > 1 && array.is_some_and(|array| array.dimensions().len() >= subscripts.len())
}

impl AccessExpr {
    /// The pointer or array, as the access spells it.
    pub fn array(&self) -> &Expr {
        self.expr.root()
    }

    fn pointer(&self) -> &Expr {
        match &self.expr.node {
            Node::Index(pointer, _) | Node::Prefix("*", pointer) | Node::Member(pointer, _) => pointer,
            _ => &self.expr,
        }
    }

    pub fn element_type(&self) -> Option<String> {
        pointee(self.pointer(), 0).map(|(name, _)| name).filter(|name| !matches!(&**name, "" | "auto" | "void"))
    }

    /// The subscript that the access itself has.
    pub fn index(&self) -> Option<&Part> {
        self.parts.last().filter(|part| self.expr.span.contains(&part.term.span))
    }

    pub fn terms(&self) -> Vec<&Term> {
        self.parts.iter().flat_map(|part| part.term.walk()).collect()
    }

    fn byte_offset(&self) -> Option<i128> {
        self.parts.iter().try_fold(0i128, |sum, part| sum.checked_add(part.term.value?.checked_mul(part.scale?)?))
    }
}

impl Evaluator<'_> {
    /// The likeliest access on the statement's lines, if there is one that can be the one sought.
    pub fn access(&self, now: &Moment, sought: Sought) -> Option<AccessExpr> {
        let moments = now.statement.line_mates().into_iter().map(|statement| Moment { statement, ..now.clone() });
        let scored: Vec<(i32, AccessExpr)> = moments.flat_map(|moment| self.scored_accesses(&moment, sought)).collect();
        scored.into_iter().rev().max_by_key(|(score, _)| *score).map(|(_, access)| access)
    }

    fn scored_accesses(&self, now: &Moment, sought: Sought) -> Vec<(i32, AccessExpr)> {
        let exprs = now.statement.subexpressions();
        let targets: Vec<(Span, bool)> = exprs
            .iter()
            .filter_map(Expr::assignment)
            .map(|(target, how)| (target.span.clone(), how.operator.is_some()))
            .collect();
        let scored = exprs.iter().flat_map(candidates).filter_map(|(expr, by_call)| {
            let assigned = targets
                .iter()
                .find(|(target, _)| target.starts_with(&expr.span) && is_whole_target(target, &expr.span));
            let kind_fits = match (sought.kind, assigned) {
                (AccessKind::Atomic, _) => 3 * i32::from(by_call),
                (AccessKind::Write, None) | (AccessKind::Read, Some((_, false))) => -4,
                (AccessKind::Read, Some((_, true))) => 1,
                _ => 2,
            };
            self.restart();
            let mut access = self.take_apart(expr, by_call, now, sought.address.filter(|_| self.literal().is_some()));
            let root_fits = self.root_fits(&access.root, sought)?;
            let offset_fits = self.verify(&mut access, sought);
            Some((kind_fits + root_fits + offset_fits - self.misfits.get().min(3) as i32, access))
        });
        scored.collect()
    }

    fn take_apart(&self, expr: &Expr, is_pointer: bool, now: &Moment, hint: Option<Input>) -> AccessExpr {
        let mut access = AccessExpr {
            expr: expr.clone(),
            moment: now.clone(),
            root: expr.clone(),
            parts: Vec::new(),
            derivations: Vec::new(),
            verified: false,
        };
        // A member's offset is added last.
        let hint = match self.operation(hint, "+", now) {
            Some((_, &[whole, offset])) if offset.from.is_none() && expr.span.word_after() == "." => Some(whole),
            _ => hint,
        };
        if is_pointer && !matches!(expr.node, Node::Index(..)) {
            self.pointer(expr, now, hint, &mut access);
        } else {
            self.element(expr, now, hint, &mut access);
        }
        access
    }

    /// Takes apart the address of `expr`.
    fn element(&self, expr: &Expr, now: &Moment, hint: Option<Input>, access: &mut AccessExpr) {
        let referred = match (&expr.node, expr.macro_expansion()) {
            (_, Some(body)) => Some((body, now.clone())),
            (Node::Name(_), _) if expr.declaration().is_some_and(|own| own.is_reference()) => {
                let definition = expr.declaration().and_then(|reference| self.binding(&reference, now));
                definition.and_then(|(assignment, then)| Some((assignment.value?, then)))
            }
            _ => self.returned(expr, now, hint),
        };
        match (&expr.node, referred) {
            (_, Some((inner, then))) => drop(self.following(&expr.span, || self.element(&inner, &then, hint, access))),
            (Node::Index(base, index), _) => self.offset(base, index, 1, now, hint, access),
            (Node::Member(owner, _), _) if owner.span.word_after() == "." => self.element(owner, now, hint, access),
            (Node::Prefix(_, pointer) | Node::Member(pointer, _), _) => self.pointer(pointer, now, hint, access),
            _ => access.root = expr.clone(),
        }
    }

    fn pointer(&self, expr: &Expr, now: &Moment, hint: Option<Input>, access: &mut AccessExpr) {
        access.root = expr.clone();
        match &expr.node {
            Node::Cast(_, inner) => self.pointer(inner, now, hint, access),
            Node::Binary("+", base, index) => self.offset(base, index, 1, now, hint, access),
            Node::Binary("-", base, index) => self.offset(base, index, -1, now, None, access),
            Node::Index(base, index) if is_row(expr) => self.offset(base, index, 1, now, hint, access),
            Node::Prefix("&", inner) => self.element(inner, now, hint, access),
            Node::Call(..) => {
                if let Some((value, then)) = self.returned(expr, now, hint) {
                    self.following(&expr.span, || self.pointer(&value, &then, hint, access));
                }
            }
            Node::Name(_) => {
                let variable = expr
                    .declaration()
                    .filter(|variable| variable.dimensions().is_empty() || variable.scope() != Scope::Local);
                let local = variable.filter(|variable| matches!(variable.scope(), Scope::Local | Scope::Parameter(_)));
                let Some((assignment, then)) =
                    local.and_then(|variable| self.definition(&variable, &expr.span, now, None))
                else {
                    return;
                };
                // In Python a call makes the array, as `cuda.shared.array` does.
                let Some(value) =
                    assignment.value.as_ref().filter(|value| !value.span.is_python() || value.call().is_none())
                else {
                    return;
                };
                self.following(&assignment.span, || {
                    match assignment.operator {
                        None => self.pointer(value, &then, hint, access),
                        Some(operator) => {
                            let before = Expr { span: assignment.span.first_token(), node: expr.node.clone() };
                            self.offset(&before, value, if operator == "-" { -1 } else { 1 }, &then, hint, access);
                        }
                    }
                    access.derivations.push(assignment.span.clone());
                });
            }
            _ => {}
        }
    }

    fn offset(
        &self,
        base: &Expr,
        index: &Expr,
        sign: i128,
        now: &Moment,
        hint: Option<Input>,
        access: &mut AccessExpr,
    ) {
        if let Some(axes) = self.numba_axes(base, index) {
            access.root = base.clone();
            let part = |(index, stride)| Part { term: self.term(&index, now, None), scale: Some(stride) };
            return access.parts.extend(axes.into_iter().map(part));
        }
        let mut scale =
            pointee(base, 0).and_then(|(name, row)| i128::from(base.span.type_size(&name)?).checked_mul(row?));
        let (base_hint, mut index_hint) = match self.operation(hint, "+", now) {
            Some((_, &[base, offset])) if offset.from.is_some() && index.constant().is_none() => {
                (Some(base), Some(offset))
            }
            Some((_, &[base, _])) if index.constant().is_some() => (Some(base), None),
            _ => (hint.filter(|_| index.constant().is_some()), None),
        };
        if scale != Some(1) {
            match self.operation(index_hint, "*", now) {
                Some((opcode, &[unscaled, factor])) if factor.from.is_none() => {
                    scale = Some(if opcode == "shl" { 1 << (factor.value & 63) } else { factor.value.into() });
                    index_hint = Some(unscaled);
                }
                _ => index_hint = None,
            }
        }
        self.pointer(base, now, base_hint, access);
        access.parts.push(Part { term: self.term(index, now, index_hint), scale: scale.map(|scale| scale * sign) });
    }

    /// How well a pointer's root goes with the access, or `None` if it cannot.
    fn root_fits(&self, root: &Expr, sought: Sought) -> Option<i32> {
        let variable = root.name().and_then(|_| root.declaration());
        let is_named = |symbol: &str| root.name() == Some(&words::identifier(symbol));
        let fits = match (&variable, sought.target) {
            (Some(variable), _) if variable.specifiers().has("__shared__") => {
                matches!(sought.target, Some(Target::Shared { name, dynamic, .. }) if *dynamic && variable.specifiers().has("extern") || is_named(name))
            }
            (Some(variable), target) if !variable.dimensions().is_empty() => match (variable.scope(), target) {
                (Scope::Local, target) => matches!(target, Some(Target::Local { .. })),
                (Scope::Global, target) => {
                    matches!(target, Some(Target::Object(object)) if object.name().is_some_and(is_named))
                }
                _ => return Some(0),
            },
            (Some(variable), target) => match (self.kernel_parameter(variable), sought.parameter, target) {
                (None, ..) => return Some(0),
                (Some(_), _, Some(Target::Params { .. })) => variable.rank() == 0,
                (Some(own), Some(parameter), _) => own == parameter,
                (Some(own), None, Some(Target::Object(object)))
                    if variable.rank() > 0 || self.is_numba_array(variable) =>
                {
                    self.argument_bits(own)?.abs_diff(object.base()) <= object.size().saturating_mul(2)
                }
                (Some(_), None, Some(Target::Shared { .. })) => false,
                _ => return Some(0),
            },
            (None, Some(Target::Object(object))) if root.call().is_some_and(|(name, _)| name == "malloc") => {
                object.kind() == ObjectKind::Heap
            }
            (None, _) => return Some(i32::from(sought.parameter.is_none())),
        };
        fits.then_some(4)
    }

    /// Where the root points, from the start of the target.
    pub fn root_offset(&self, root: &Expr, target: Option<&Target>) -> Option<i128> {
        let variable = root.name().and_then(|_| root.declaration());
        let unchanged = variable.as_ref().filter(|variable| variable.assignments().is_empty());
        match (unchanged.and_then(|variable| self.kernel_parameter(variable)), target) {
            (Some(position), Some(Target::Object(object))) => {
                Some(i128::from(self.argument_bits(position)?) - i128::from(object.base()))
            }
            (Some(position), None) => self.argument_bits(position).map(i128::from),
            _ if root.call().is_some_and(|(name, _)| name == "malloc") => Some(0),
            _ => variable.as_ref().filter(|array| is_array(array)).map(|_| 0),
        }
    }

    /// Checks the parts against the address, and works out the one that is unknown. Returns how well they fit.
    fn verify(&self, access: &mut AccessExpr, sought: Sought) -> i32 {
        let recorded = self.literal().is_some() && sought.address.is_some() && self.misfits.get() == 0;
        access.verified = recorded;
        let Some(offset) = sought.offset else { return 0 };
        let start = self.root_offset(&access.root, sought.target);
        let distance = offset - start.unwrap_or(0);
        if let Some(sum) = access.byte_offset() {
            let element = access.parts.last().and_then(|part| part.scale).unwrap_or(i128::MAX);
            // Shared addresses have 32 bits.
            let rest = if let Some(Target::Shared { .. }) = sought.target {
                i128::from((distance - sum) as i32)
            } else {
                distance - sum
            };
            let fits = (0..element).contains(&rest);
            access.verified = fits || recorded && start.is_none();
            return if fits { 3 } else { -3 * i32::from(start.is_some()) };
        }
        let known = access.parts.iter().filter_map(|part| part.term.value?.checked_mul(part.scale?)).sum::<i128>();
        let unknown = only(access.parts.iter_mut().filter(|part| part.term.value.is_none() || part.scale.is_none()));
        match (unknown, start) {
            (Some(Part { term, scale: Some(scale @ 1..) }), Some(_)) => {
                term.solve((distance - known).div_euclid(*scale))
            }
            (Some(Part { term: Term { value: Some(index), .. }, scale: scale @ None }), _) if *index != 0 => {
                *scale = Some((distance - known) / *index)
                    .filter(|scale| (1..=1024).contains(scale) && (distance - known) % *index == 0);
                access.verified |= scale.is_some();
                return 0;
            }
            _ => return 0,
        }
        access.verified = true;
        0
    }

    /// The replay's step that loaded `expr`, if the statement's run has only one that can have.
    pub(super) fn load_step(&self, expr: &Expr, now: &Moment) -> Option<usize> {
        let replay = self.replay?;
        let root = expr.root();
        let on_line: Vec<Expr> = now.statement.line_mates().iter().flat_map(Span::subexpressions).collect();
        let accesses_on_line = on_line.iter().flat_map(candidates).count();
        let loads = now.steps.clone().filter(|&step| replay.is_load(step) && replay.is_in(step, &now.statement));
        let fitting = loads.filter(|&step| {
            let target = replay.steps[step].access.as_ref().and_then(|access| Some(&access.target.as_ref()?.0));
            let sought = Sought { kind: AccessKind::Read, target, offset: None, parameter: None, address: None };
            self.root_fits(root, sought).is_some_and(|fit| fit > 1 || accesses_on_line == 1)
        });
        only(fitting)
    }
}

fn is_array(variable: &Declaration) -> bool {
    matches!(variable.scope(), Scope::Local | Scope::Global) && !variable.dimensions().is_empty()
}

/// Whether assigning to `target` stores through `access`, as in `access = 1` and `access.x = 1`.
fn is_whole_target(target: &Span, access: &Span) -> bool {
    target == access || access.word_after() == "." && target.count("[") == access.count("[")
}

/// The accesses that `expr` itself may make, each with whether it is a pointer that a function goes through.
fn candidates(expr: &Expr) -> Vec<(&Expr, bool)> {
    let is_shared_or_global =
        |variable: Declaration| variable.specifiers().has("__shared__") || variable.is_device_variable();
    match (&expr.node, expr.call()) {
        (Node::Index(..), _) if !is_row(expr) => vec![(expr, false)],
        (Node::Prefix("*", _), _) => vec![(expr, false)],
        (Node::Call(..), _) if gives_element(expr) => vec![(expr, false)],
        (Node::Member(owner, _), _)
            if owner.span.word_after() == "->" || owner.declaration().is_some_and(|owner| owner.is_reference()) =>
        {
            vec![(expr, false)]
        }
        (Node::Name(_), _)
            if expr
                .declaration()
                .filter(|own| own.rank() == 0)
                .is_some_and(|own| own.is_reference() || is_shared_or_global(own)) =>
        {
            vec![(expr, false)]
        }
        (_, Some((name, arguments)))
            if name.starts_with("atomic")
                || name.starts_with("__") && arguments.len() < 3
                || name.contains("memcpy")
                || name == "memset" =>
        {
            let pointers = arguments.iter().take(1 + usize::from(name.contains("memcpy")));
            let accesses = pointers.map(|pointer| match &pointer.without_casts().node {
                Node::Prefix("&", element) if matches!(element.node, Node::Index(..)) => (&**element, true),
                _ => (pointer, true),
            });
            accesses
                .filter(|(pointer, _)| {
                    pointer.root().declaration().is_some_and(|root| root.rank() > 0 || pointer.span.has("&"))
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a call is of a function that returns a reference, or of a macro for an element.
fn gives_element(call: &Expr) -> bool {
    let is_element = |body: Expr| matches!(body.node, Node::Index(..) | Node::Prefix("*", _));
    call.callees().iter().any(|callee| callee.result_type().last() == "&")
        || call.macro_expansion().is_some_and(is_element)
}

/// The access with its subscripts filled in, such as `tile[3][-1]`.
pub fn spelled(access: &AccessExpr) -> Option<String> {
    fn spell(expr: &Expr, access: &AccessExpr) -> Option<String> {
        let Node::Index(base, index) = &expr.node else { return Some(expr.span.text()) };
        let term = &access.parts.iter().find(|part| part.term.span == index.span)?.term;
        // An unsigned index that wrapped is clearer as the negative number that was meant.
        let value = term.exact().filter(|exact| (-(1 << 31)..0).contains(exact)).or(term.value)?;
        Some(format!("{}[{value}]", spell(base, access).unwrap_or_else(|| base.span.text())))
    }
    spell(&access.expr, access).filter(|_| access.verified && matches!(access.expr.node, Node::Index(..)))
}
