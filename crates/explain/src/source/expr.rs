//! Parses an expression. Whatever is not understood becomes an opaque node, with the parts that are.

use super::lex::TokenKind;
use super::{File, Span};
use std::ops::Range;

const DEEPEST: usize = 48;
const UNARY: u8 = 14;

#[derive(Clone)]
pub struct Expr {
    pub span: Span,
    pub node: Node,
}

#[derive(Clone)]
pub enum Node {
    Number(i128),
    /// The last part of a qualified name.
    Name(String),
    /// With `.` or `->`.
    Member(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>),
    Call(Box<Expr>, Vec<Expr>),
    Prefix(&'static str, Box<Expr>),
    Postfix(&'static str, Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    /// With the operator of a compound assignment, such as `+`.
    Assign(Option<&'static str>, Box<Expr>, Box<Expr>),
    Cast(Span, Box<Expr>),
    /// With what stands in its parentheses.
    SizeOf(Span),
    /// The condition and both arms of `?:`.
    Choice(Box<[Expr; 3]>),
    Opaque(Vec<Expr>),
}

/// From the loosest to the tightest, after assignment and `?:`.
const BINARY: [&[&str]; 10] = [
    &["||", "or"],
    &["&&", "and"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%", "//"],
];

fn binary(word: &str) -> Option<(&'static str, u8)> {
    let level = BINARY.iter().position(|level| level.contains(&word))?;
    let operator = match word {
        "or" => "||",
        "and" => "&&",
        _ => BINARY[level].iter().find(|known| **known == word)?,
    };
    Some((operator, level as u8 + 3))
}

struct Parser<'a> {
    whole: &'a Span,
    file: &'a File,
    at: usize,
    depth: usize,
}

impl Span {
    pub fn expr(&self) -> Expr {
        self.parse(0)
    }

    /// The expressions between its commas.
    pub fn listed(&self) -> Vec<Expr> {
        self.file.split(self.tokens.clone(), ",").into_iter().map(|part| self.part(part).expr()).collect()
    }

    fn parse(&self, depth: usize) -> Expr {
        let mut parser = Parser { whole: self, file: &self.file, at: self.tokens.start, depth };
        let mut parts = Vec::new();
        while parser.at < self.tokens.end && depth < DEEPEST {
            parts.push(parser.expression(0));
        }
        match <[Expr; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => Expr { span: self.clone(), node: Node::Opaque(parts) },
        }
    }

    /// The expressions that a statement evaluates: of a declaration, its initializers.
    pub fn expressions(&self) -> Vec<Expr> {
        let declared = self.declarations();
        if self.first() == "return" {
            vec![self.part(self.tokens.start + 1..self.tokens.end).expr()]
        } else if declared.is_empty() || self.has(";") {
            vec![self.expr()]
        } else {
            declared.iter().filter_map(|variable| Some(variable.initializer()?.expr())).collect()
        }
    }

    /// Every expression and subexpression of a statement, each before its parts.
    pub fn subexpressions(&self) -> Vec<Expr> {
        self.expressions().iter().flat_map(|expr| expr.walk().into_iter().cloned().collect::<Vec<_>>()).collect()
    }
}

impl Parser<'_> {
    fn peek(&self) -> &str {
        if self.at < self.whole.tokens.end { self.file.word(self.at) } else { "" }
    }

    fn finish(&self, start: usize, node: Node) -> Expr {
        Expr { span: self.whole.part(start..self.at.min(self.whole.tokens.end)), node }
    }

    fn take_group(&mut self) -> Range<usize> {
        let inside = self.file.inside(self.at);
        self.at = self.file.skip(self.at);
        inside
    }

    fn nested(&self, range: Range<usize>) -> Expr {
        self.whole.part(range).parse(self.depth + 1)
    }

    fn take_list(&mut self) -> Vec<Expr> {
        let inside = self.take_group();
        self.file.split(inside, ",").into_iter().map(|part| self.nested(part)).collect()
    }

    fn expression(&mut self, loosest: u8) -> Expr {
        let (start, outer_depth) = (self.at, self.depth);
        self.depth += 1;
        let mut left = self.operand();
        // Each operator deepens the tree, and the walks over it are recursive.
        while self.depth < DEEPEST {
            self.depth += 1;
            let word = self.peek().to_owned();
            let compound = word.strip_suffix('=').and_then(binary).map(|(operator, _)| operator);
            let node = if let Some((operator, level)) = binary(&word) {
                if level < loosest {
                    break;
                }
                self.at += 1;
                Node::Binary(operator, Box::new(left), Box::new(self.expression(level + 1)))
            } else if (word == "=" || compound.is_some()) && loosest <= 1 {
                self.at += 1;
                Node::Assign(compound, Box::new(left), Box::new(self.expression(1)))
            } else if word == "?" && loosest <= 2 {
                self.at += 1;
                let yes = self.expression(0);
                self.at += 1;
                Node::Choice(Box::new([left, yes, self.expression(1)]))
            } else {
                break;
            };
            left = self.finish(start, node);
        }
        self.depth = outer_depth;
        left
    }

    fn operand(&mut self) -> Expr {
        let start = self.at;
        if self.depth >= DEEPEST || self.peek().is_empty() {
            self.at = self.whole.tokens.end.max(start);
            return self.finish(start, Node::Opaque(Vec::new()));
        }
        if let Some(operator) = ["-", "+", "!", "~", "*", "&", "++", "--"].into_iter().find(|mark| *mark == self.peek())
        {
            self.at += 1;
            let node = Node::Prefix(operator, Box::new(self.expression(UNARY)));
            return self.finish(start, node);
        }
        if self.peek() == "(" && self.is_cast() {
            let ty = self.take_group();
            let node = Node::Cast(self.whole.part(ty), Box::new(self.expression(UNARY)));
            return self.finish(start, node);
        }
        let node = self.primary();
        let mut expr = self.finish(start, node);
        for _ in 0..DEEPEST {
            let node = match self.peek() {
                "[" => {
                    let index = self.take_group();
                    Node::Index(Box::new(expr), Box::new(self.nested(index)))
                }
                "(" | "{" => Node::Call(Box::new(expr), self.take_list()),
                "<<<" => {
                    self.take_group();
                    continue;
                }
                "." | "->" => {
                    self.at += 2;
                    Node::Member(Box::new(expr), self.file.word(self.at - 1).to_owned())
                }
                "++" | "--" => {
                    let operator = if self.peek() == "++" { "++" } else { "--" };
                    self.at += 1;
                    Node::Postfix(operator, Box::new(expr))
                }
                _ => break,
            };
            expr = self.finish(start, node);
        }
        expr
    }

    fn is_cast(&self) -> bool {
        let (inside, next) = (self.whole.part(self.file.inside(self.at)), self.file.skip(self.at));
        let operand_follows = self.file.tokens.get(next).is_some_and(|token| token.kind != TokenKind::Mark);
        !self.file.python && next < self.whole.tokens.end && (inside.is_type() || operand_follows)
    }

    fn primary(&mut self) -> Node {
        let word = self.peek().to_owned();
        if word == "(" || word == "{" || word == "[" {
            return match <[Expr; 1]>::try_from(self.take_list()) {
                Ok([only]) => only.node,
                Err(parts) => Node::Opaque(parts),
            };
        }
        let kind = self.file.tokens[self.at].kind;
        self.at += 1;
        match kind {
            TokenKind::Number => integer(&word).map_or(Node::Opaque(Vec::new()), Node::Number),
            TokenKind::Word if word == "sizeof" => {
                let operand = if self.peek() == "(" { self.take_group() } else { self.expression(UNARY).span.tokens };
                Node::SizeOf(self.whole.part(operand))
            }
            TokenKind::Word => self.name(word),
            _ => Node::Opaque(Vec::new()),
        }
    }

    fn name(&mut self, mut word: String) -> Node {
        loop {
            let after = self.file.skip_template(self.at).filter(|_| !self.file.python);
            if let Some(after) = after.filter(|&after| matches!(self.file.word(after), "(" | "::" | "{" | "<<<")) {
                let arguments = self.whole.part(self.at + 1..after - 1);
                self.at = after;
                if word.ends_with("_cast") && self.peek() == "(" {
                    let operand = self.take_group();
                    return Node::Cast(arguments, Box::new(self.nested(operand)));
                }
            }
            if self.peek() != "::" {
                return Node::Name(word);
            }
            self.file.word(self.at + 1).clone_into(&mut word);
            self.at += 2;
        }
    }
}

fn integer(literal: &str) -> Option<i128> {
    let digits = literal.to_ascii_lowercase().replace(['\'', '_'], "");
    let digits = digits.trim_end_matches(['u', 'l']);
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (rest, 16),
        Some(("0b", rest)) => (rest, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok().map(i128::from)
}

impl Expr {
    pub fn children(&self) -> Vec<&Expr> {
        match &self.node {
            Node::Number(_) | Node::Name(_) | Node::SizeOf(_) => Vec::new(),
            Node::Member(inner, _) | Node::Prefix(_, inner) | Node::Postfix(_, inner) | Node::Cast(_, inner) => {
                vec![inner]
            }
            Node::Index(left, right) | Node::Binary(_, left, right) | Node::Assign(_, left, right) => vec![left, right],
            Node::Call(callee, arguments) => std::iter::once(&**callee).chain(arguments).collect(),
            Node::Choice(parts) => parts.iter().collect(),
            Node::Opaque(parts) => parts.iter().collect(),
        }
    }

    /// This expression and all that are in it, each before its parts.
    pub fn walk(&self) -> Vec<&Expr> {
        std::iter::once(self).chain(self.children().into_iter().flat_map(Expr::walk)).collect()
    }

    pub fn name(&self) -> Option<&str> {
        if let Node::Name(name) = &self.node { Some(name) } else { None }
    }

    /// The name and arguments of the function or method that this calls.
    pub fn call(&self) -> Option<(&str, &[Expr])> {
        let Node::Call(callee, arguments) = &self.node else { return None };
        match &callee.node {
            Node::Name(name) | Node::Member(_, name) => Some((name, arguments)),
            _ => None,
        }
    }

    pub fn operator(&self) -> Option<&'static str> {
        if let Node::Binary(operator, ..) = self.node { Some(operator) } else { None }
    }

    /// The token between its two operands.
    pub fn operator_token(&self) -> Option<Span> {
        let Node::Binary(_, left, right) = &self.node else { return None };
        Some(left.span.until(&right.span)).filter(|between| between.tokens.len() == 1)
    }

    /// The indexes on the way to this element, the last first.
    pub fn subscripts(&self) -> Vec<&Expr> {
        match &self.node {
            Node::Index(base, index) => {
                let own = match &index.node {
                    Node::Opaque(axes) if self.span.is_python() => {
                        axes.iter().rev().filter(|axis| axis.span.first() != ",").collect()
                    }
                    _ => vec![&**index],
                };
                [own, if base.declaration().is_some() { Vec::new() } else { base.subscripts() }].concat()
            }
            Node::Member(owner, _) if owner.span.word_after() == "." => owner.subscripts(),
            _ => Vec::new(),
        }
    }

    pub fn without_casts(&self) -> &Expr {
        if let Node::Cast(_, inner) = &self.node { inner.without_casts() } else { self }
    }

    /// The variable that a pointer or an element belongs to: `v` of `&v[2]`, `v.data() + 1` and `(char *)v`.
    pub fn root(&self) -> &Expr {
        match (&self.node, self.call()) {
            (Node::Call(callee, _), Some(("data" | "get" | "begin", []))) => {
                callee.children().pop().unwrap_or(self).root()
            }
            (_, Some(("raw_pointer_cast", [inner]))) => inner.root(),
            (Node::Cast(_, inner) | Node::Prefix("&" | "*", inner) | Node::Index(inner, _), _) => inner.root(),
            (Node::Binary("+" | "-", inner, _) | Node::Postfix(_, inner), _) => inner.root(),
            _ => self,
        }
    }

    /// The variable or member that this names.
    pub fn declaration(&self) -> Option<super::Declaration> {
        match &self.node {
            Node::Name(name) => self.span.lookup(name),
            Node::Member(_, name) => self.span.member(name),
            _ => None,
        }
    }
}
