//! Searches for assignments, calls and launches.

use super::{Declaration, Expr, Node, Span};

/// A statement's change to a variable.
#[derive(Clone)]
pub struct Assignment {
    /// From the variable to the end of its value.
    pub span: Span,
    /// `+` for `+=` and for `++`.
    pub operator: Option<&'static str>,
    /// `None` for `++` and `--`.
    pub value: Option<Expr>,
}

impl Expr {
    /// What this expression changes, and how.
    pub fn assignment(&self) -> Option<(&Expr, Assignment)> {
        let (target, operator, value) = match &self.node {
            Node::Assign(operator, target, value) => (target, *operator, Some((**value).clone())),
            Node::Prefix("++", target) | Node::Postfix("++", target) => (target, Some("+"), None),
            Node::Prefix("--", target) | Node::Postfix("--", target) => (target, Some("-"), None),
            _ => return None,
        };
        Some((target, Assignment { span: self.span.clone(), operator, value }))
    }
}

impl Declaration {
    /// The tokens that refer to it, after its own.
    pub fn uses(&self) -> Vec<Span> {
        let name = self.name();
        let mut uses = self.reach().find(name.first());
        uses.retain(|found| {
            let is_member = matches!(found.word_before(), "." | "->");
            *found != name && !is_member && found.lookup(name.first()).as_ref() == Some(self)
        });
        uses
    }

    pub fn initial_assignment(&self) -> Option<Assignment> {
        let value = self.initializer()?;
        Some(Assignment { span: self.name().through(&value), operator: None, value: Some(value.expr()) })
    }

    /// In the order of the text, its initializer first.
    pub fn assignments(&self) -> Vec<Assignment> {
        let later = self.uses().into_iter().filter(Span::may_be_assigned).filter_map(|found| {
            let changes = found.statement()?.subexpressions();
            changes.iter().filter_map(Expr::assignment).find(|(target, _)| target.span == found).map(|(_, how)| how)
        });
        self.initial_assignment().into_iter().chain(later).collect()
    }

    /// Whether code that is not in sight may change it.
    pub fn escapes(&self) -> bool {
        self.uses().iter().any(|found| match found.word_before() {
            "&" => matches!(found.file.word(found.tokens.start.wrapping_sub(2)), "(" | "," | "=" | ")"),
            ">>" => found.statement().is_some_and(|statement| statement.has("cin")),
            "(" | "," => found.is_reference_argument(),
            _ => false,
        })
    }
}

/// The text of `kernel<<<configuration>>>(arguments)`, or of Python's `kernel[configuration](arguments)`.
#[derive(Clone)]
pub struct LaunchText {
    pub span: Span,
    pub kernel: String,
    pub configuration: Vec<Expr>,
    pub arguments: Vec<Expr>,
}

impl Span {
    pub fn word_before(&self) -> &str {
        self.file.word(self.tokens.start.wrapping_sub(1))
    }

    pub fn word_after(&self) -> &str {
        self.file.word(self.tokens.end)
    }

    fn may_be_assigned(&self) -> bool {
        let is_step = |word: &str| word == "++" || word == "--";
        is_step(self.word_before()) || is_step(self.word_after()) || self.word_after().ends_with('=')
    }

    fn is_reference_argument(&self) -> bool {
        self.passed_to().iter().any(|parameter| parameter.is_reference() && !parameter.specifiers().has("const"))
    }

    /// The parameters that this span is the argument for.
    pub fn passed_to(&self) -> Vec<Declaration> {
        let exprs = self.statement().map(|statement| statement.subexpressions()).unwrap_or_default();
        let calls = exprs.iter().filter_map(Expr::call);
        let parameters = calls.filter_map(|(name, arguments)| {
            let position = arguments.iter().position(|argument| argument.without_casts().span == *self)?;
            super::only(self.functions_named(name))?.parameter(position)
        });
        parameters.collect()
    }

    /// The calls of `name` in this span, in the order of the text.
    pub fn calls(&self, name: &str) -> Vec<Expr> {
        let calls = self.find(name).into_iter().filter_map(|token| {
            let is_this = |expr: &Expr| match &expr.node {
                Node::Call(callee, _) => {
                    callee.span.contains(&token) && expr.call().is_some_and(|(own, _)| own == name)
                }
                _ => false,
            };
            token.statement()?.subexpressions().into_iter().find(is_this)
        });
        calls.collect()
    }

    pub fn launches(&self) -> Vec<LaunchText> {
        let opener = if self.is_python() { "[" } else { "<<<" };
        let launches = self.find(opener).into_iter().filter_map(|open| {
            let arguments = self.file.skip(open.tokens.start);
            let is_this = |expr: &Expr| {
                matches!(expr.node, Node::Call(..))
                    && expr.span.contains(&open)
                    && expr.span.tokens.end == self.file.skip(arguments)
            };
            let call = open.statement()?.subexpressions().into_iter().find(is_this)?;
            let Node::Call(callee, arguments) = call.node else { return None };
            let configuration = self.file.split(self.file.inside(open.tokens.start), ",");
            Some(LaunchText {
                span: call.span,
                kernel: callee.root().name().unwrap_or_default().to_owned(),
                configuration: configuration.into_iter().map(|part| self.part(part).expr()).collect(),
                arguments,
            })
        });
        launches.collect()
    }

    /// The assignments in this span to elements or members of what `root` spells.
    pub fn stores_into(&self, root: &str) -> Vec<Assignment> {
        let exprs: Vec<Expr> =
            self.statements().iter().filter(|own| own.has(root)).flat_map(Span::subexpressions).collect();
        let changes = exprs.iter().filter_map(Expr::assignment);
        changes
            .filter(|(target, _)| target.name().is_none() && target.span.first() == root)
            .map(|(_, how)| how)
            .collect()
    }

    /// The variable that this statement declares or assigns to.
    pub fn assignee(&self) -> Option<Span> {
        let declared = super::only(self.declarations()).map(|variable| variable.name());
        declared.or_else(|| Some(self.expr().assignment()?.0.span.clone()))
    }
}
