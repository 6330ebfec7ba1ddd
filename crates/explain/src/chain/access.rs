//! Finds which expression of a statement made a memory access.

use super::{Address, Arguments, Part, TermKind, spelling};
use crate::device::SourcePlace;
use crate::source::{Declaration, Expr, Node, Scope, Span};
use crate::words;
use emulator::{AccessKind, Target};
use report::Location;

/// What is known of the access that is looked for.
#[derive(Clone, Copy)]
pub struct Sought<'a> {
    pub kind: AccessKind,
    pub target: Option<&'a Target>,
    /// The kernel parameter that the pointer came from.
    pub parameter: Option<usize>,
}

#[derive(Clone, Default)]
pub struct Access {
    pub expr: Option<Expr>,
    pub statement: Option<Span>,
    /// Of the expression, or else of its line.
    pub location: Option<Location>,
    /// If there was a replay.
    pub address: Option<Address>,
}

/// The type that a pointer expression points to.
fn pointee(pointer: &Expr, subscripts: usize) -> Option<String> {
    let starred = |base: String, stars: usize| if stars == 0 { base } else { format!("{base} {}", "*".repeat(stars)) };
    match &pointer.node {
        Node::Cast(ty, _) => Some(starred(ty.bare_type(), ty.count("*").checked_sub(subscripts + 1)?)),
        Node::Index(inner, _) | Node::Prefix("*", inner) => pointee(inner, subscripts + 1),
        Node::Prefix("&", inner) => pointee(inner.children().first()?, subscripts),
        Node::Binary(_, inner, _) | Node::Postfix(_, inner) => pointee(inner, subscripts),
        _ => {
            let variable = pointer.declaration()?;
            let stars = variable.rank().checked_sub(subscripts + 1)?.min(variable.stars());
            Some(starred(variable.base_type(), stars))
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

impl Access {
    /// Picks the likeliest access on the line. Without a replay, only its kind and its array's name tell.
    pub fn find(
        place: Option<&SourcePlace>,
        mut address: Option<Address>,
        sought: Sought,
        arguments: &Arguments,
    ) -> Access {
        let statement = place.and_then(|place| place.statement.as_ref());
        let exprs = spelling::on_line(statement);
        let targets: Vec<_> = exprs.iter().filter_map(Expr::assignment).collect();
        let scored = exprs.iter().flat_map(candidates).filter_map(|(expr, by_call)| {
            let assigned = targets
                .iter()
                .find(|(target, _)| target.span.starts_with(&expr.span) && is_whole_target(&target.span, &expr.span));
            let kind_fits = match (sought.kind, assigned.map(|(_, how)| how.operator.is_some())) {
                (AccessKind::Atomic, _) => 3 * i32::from(by_call),
                (AccessKind::Write, None) if by_call => 0,
                (AccessKind::Write, None) | (AccessKind::Read, Some(false)) => return None,
                (AccessKind::Read, Some(true)) => 1,
                _ => 2,
            };
            let pointer_fits = match &address {
                Some(address) if address.pointer.as_ref().is_some_and(|name| is_through(expr, name)) => 5,
                _ => root_fits(expr.root(), sought, arguments)?,
            };
            let subscripts_fit = address.clone().map_or(0, |mut address| lay_subscripts(&mut address, expr));
            let member = address.as_ref().and_then(|own| own.member.as_ref()?.rsplit('.').next());
            let member_fits = member.is_some_and(|own| {
                own == expr.span.last() || expr.span.word_after() == "." && own == expr.span.block_end().word_after()
            });
            Some((kind_fits + pointer_fits + 2 * subscripts_fit + i32::from(member_fits), expr))
        });
        let scored: Vec<(i32, &Expr)> = scored.collect();
        let best = scored.iter().map(|(score, _)| *score).max();
        let mut likeliest = scored.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, expr)| expr);
        let expr = likeliest.next().filter(|first| {
            likeliest.all(|other| {
                other.span.text() == first.span.text()
                    || other.span.contains(&first.span)
                    || first.span.contains(&other.span)
            })
        });
        if let Some(address) = &mut address {
            expr.inspect(|expr| _ = lay_subscripts(address, expr));
            let own = address.parts.iter_mut().filter(|part| part.is_own);
            own.map(|part| &mut part.term).chain([&mut address.root]).for_each(|term| spelling::search(term, &exprs));
        }
        Access {
            location: expr.map(|expr| expr.span.location()).or(place.map(|place| place.location.clone())),
            statement: expr.and_then(|expr| expr.span.statement()).or(statement.cloned()),
            expr: expr.cloned(),
            address,
        }
    }

    /// The pointer or array, as the access spells it.
    pub fn array(&self) -> Option<&Expr> {
        Some(self.expr.as_ref()?.root())
    }

    pub fn element_type(&self) -> Option<String> {
        let expr = self.expr.as_ref()?;
        let pointer = match &expr.node {
            Node::Index(pointer, _) | Node::Prefix("*", pointer) | Node::Member(pointer, _) => pointer,
            _ => expr,
        };
        pointee(pointer, 0).filter(|name| !matches!(&**name, "" | "auto" | "void"))
    }

    pub fn parts(&self) -> &[Part] {
        self.address.as_ref().map_or(&[], |address| &address.parts)
    }

    /// With its subscripts filled in, such as `tile[3][-1]`, if the run gave the values of all of them.
    pub fn spelled(&self) -> Option<String> {
        let expr = self.expr.as_ref().filter(|expr| matches!(expr.node, Node::Index(..)))?;
        let mut text = expr.span.text();
        for subscript in expr.subscripts().into_iter().filter(|own| !matches!(own.node, Node::Number(_))) {
            let terms = self.parts().iter().flat_map(|part| part.term.copies());
            let term = terms.into_iter().find(|term| {
                term.span
                    .as_ref()
                    .is_some_and(|span| *span == subscript.without_casts().span || *span == subscript.span)
            })?;
            // An unsigned index that wrapped is clearer as the negative number that was meant.
            let value = term.exact().filter(|exact| (-(1 << 31)..0).contains(exact)).or(term.value)?;
            let start = text.rfind(&format!("[{}]", subscript.span))?;
            text.replace_range(start + 1..start + 1 + subscript.span.text().len(), &value.to_string());
        }
        Some(text)
    }
}

fn is_through(access: &Expr, pointer: &str) -> bool {
    let last = pointer.rsplit('.').next();
    last == Some(access.root().span.last()) || access.walk().into_iter().find_map(Expr::name) == Some(pointer)
}

/// Lays the address's own offsets on the subscripts, the last first. Returns how many fit.
fn lay_subscripts(address: &mut Address, access: &Expr) -> i32 {
    let mut parts = address.parts.iter_mut().rev().filter(|part| part.is_own && part.term.kind != TermKind::Constant);
    let subscripts = access.subscripts().into_iter().filter(|subscript| subscript.constant().is_none());
    subscripts
        .map(|subscript| i32::from(parts.next().is_some_and(|part| spelling::lay_on(&mut part.term, subscript))))
        .sum()
}

/// How well an array's declaration goes with the memory that was touched, or `None` if it cannot.
fn root_fits(root: &Expr, sought: Sought, arguments: &Arguments) -> Option<i32> {
    let Some(variable) = root.name().and_then(|_| root.declaration()) else { return Some(0) };
    let is_named = |symbol: &str| root.name() == Some(&words::identifier(symbol));
    let is_array = !variable.dimensions().is_empty();
    let fits = match (sought.target, arguments.position_of(&variable), variable.scope()) {
        (target, ..) if variable.specifiers().has("__shared__") => {
            matches!(target, Some(Target::Shared { name, dynamic, .. }) if *dynamic && variable.specifiers().has("extern") || is_named(name))
        }
        (target, _, Scope::Local) if is_array => matches!(target, Some(Target::Local { .. })),
        (target, _, Scope::Global) if is_array => {
            matches!(target, Some(Target::Object(object)) if object.name().is_some_and(is_named))
        }
        (Some(Target::Params { .. }), Some(_), _) => variable.rank() == 0,
        (_, Some(own), _) if sought.parameter.is_some() => Some(own) == sought.parameter,
        (Some(Target::Object(object)), Some(own), _) if variable.rank() > 0 || root.span.is_python() => {
            arguments.bits(own)?.abs_diff(object.base()) <= object.size().saturating_mul(2)
        }
        (Some(Target::Shared { .. }), Some(_), _) => false,
        _ => return Some(0),
    };
    fits.then_some(4)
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
