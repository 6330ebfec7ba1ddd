//! Tells from the source that code does not depend on one of the thread's positions. In doubt, it says that it may.

use super::positions::{Position, built_in, keeps_low_bits, range_at};
use explain::scene::Scene;
use explain::source::{Declaration, Expr, FunctionText, Node, Scope, Span};

/// Library functions of their arguments alone, also with `__` before them or `f` after.
const PLAIN_FUNCTIONS: [&str; 15] =
    ["min", "max", "abs", "fmin", "fmax", "fabs", "fma", "sqrt", "exp", "log", "sin", "cos", "pow", "len", "range"];

pub struct Influence<'a> {
    scene: &'a Scene<'a>,
    position: &'a Position,
    /// Variables that have been followed, or are not to be.
    passed: Vec<Declaration>,
}

fn is_plain_function(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    PLAIN_FUNCTIONS.contains(&name.strip_suffix('f').unwrap_or(name))
}

impl<'a> Influence<'a> {
    /// What comes through `excepted` does not count.
    pub fn of(scene: &'a Scene<'a>, position: &'a Position, excepted: Option<Declaration>) -> Self {
        Influence { scene, position, passed: excepted.into_iter().collect() }
    }

    pub fn may_reach(&mut self, expr: &Expr) -> bool {
        self.may_reach_at(expr, 0)
    }

    fn may_reach_at(&mut self, expr: &Expr, macros: usize) -> bool {
        /// A macro may name itself.
        const MOST_MACROS: usize = 8;
        if let Some(own @ ("threadIdx" | "blockIdx", _)) = built_in(expr) {
            return self.position.made_from.contains(&own);
        } else if keeps_low_bits(expr).zip(self.position.keeps_low_bits).is_some_and(|(one, other)| one != other) {
            return false;
        } else if let Some(body) = expr.macro_expansion() {
            return macros > MOST_MACROS || self.may_reach_at(&body, macros + 1);
        }
        let is_here = match &expr.node {
            Node::Name(name) | Node::Member(_, name) if matches!(&**name, "threadIdx" | "blockIdx" | "laneid") => true,
            Node::Name(_) => expr.declaration().is_some_and(|variable| self.may_reach_variable(variable)),
            Node::Call(..) => !self.is_plain_call(expr),
            _ => false,
        };
        is_here || expr.children().into_iter().any(|part| self.may_reach_at(part, macros))
    }

    fn is_plain_call(&self, call: &Expr) -> bool {
        let is_plain = |function: &FunctionText| {
            let mut exprs = function.body().statements().into_iter().flat_map(|statement| statement.subexpressions());
            !["threadIdx", "blockIdx", "__shared__", "asm"].iter().any(|word| function.body().has(word))
                && exprs.all(|expr| expr.call().is_none_or(|(name, _)| is_plain_function(name)))
        };
        match &call.callees()[..] {
            [] => call.call().is_some_and(|(name, _)| is_plain_function(name) || name == "__syncthreads"),
            callees => callees.iter().all(is_plain),
        }
    }

    fn may_reach_variable(&mut self, variable: Declaration) -> bool {
        if self.passed.contains(&variable) {
            return false;
        } else if variable.specifiers().has("__shared__") {
            return self.position.made_from.iter().all(|(name, _)| *name == "blockIdx");
        }
        let Some(function) = variable.name().function() else { return variable.scope() == Scope::Member };
        let is_local = variable.scope() == Scope::Local;
        // A caller or a callee may give each thread its own value.
        if !is_local && self.scene.arguments.position_of(&variable).is_none() || variable.escapes() {
            return true;
        }
        self.passed.push(variable.clone());
        let (name, mut assignments) = (variable.name(), variable.assignments());
        if is_local && variable.stars() == 0 {
            assignments.extend(function.body().stores_into(name.first()));
        }
        let mut sources: Vec<Expr> = function.body().find(name.first()).iter().filter_map(range_at).collect();
        if let Some(value) = variable.fixed_value() {
            sources.push(value.expr());
        }
        if variable.fixed_value().is_none() || assignments.len() > 1 {
            // Which of them ran, and how often, is part of its value too.
            let conditions = assignments.iter().flat_map(|how| how.span.conditions()).filter(|own| !own.exits);
            let statements = assignments.iter().filter_map(|how| how.span.statement());
            let code: Vec<Span> = statements.chain(conditions.map(|condition| condition.span)).collect();
            sources.extend(code.iter().flat_map(Span::expressions));
        }
        // A local array can be filled through a pointer.
        let is_set_unseen = is_local && (sources.is_empty() || !variable.dimensions().is_empty());
        is_set_unseen || sources.iter().any(|source| self.may_reach(source))
    }
}
