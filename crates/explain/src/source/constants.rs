//! The sizes of types and the values of constant expressions.

use super::{Declaration, Expr, Node, Scope, Span};

const DEEPEST: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntType {
    pub bits: u32,
    pub unsigned: bool,
}

impl IntType {
    pub const INT: IntType = IntType { bits: 32, unsigned: false };
    pub const UNSIGNED: IntType = IntType { bits: 32, unsigned: true };
    pub const LONG: IntType = IntType { bits: 64, unsigned: false };
    pub const SIZE: IntType = IntType { bits: 64, unsigned: true };

    /// What a variable of this type holds after `value` is assigned to it.
    pub fn wrap(self, value: i128) -> i128 {
        let low = value & ((1 << self.bits) - 1);
        if self.unsigned || low >> (self.bits - 1) == 0 { low } else { low - (1 << self.bits) }
    }

    /// The type in which C++ does arithmetic on the two.
    pub fn common(self, other: IntType) -> IntType {
        let bits = self.bits.max(other.bits).max(32);
        IntType { bits, unsigned: [self, other].iter().any(|ty| ty.unsigned && ty.bits == bits) }
    }

    fn named(name: &str) -> Option<IntType> {
        let name = name.rsplit("::").next()?;
        let has = |word| name.split(' ').any(|own| own == word);
        let sized = name.trim_start_matches('u').strip_prefix("int").and_then(|rest| rest.strip_suffix("_t"));
        let bits = match sized.and_then(|bits| bits.parse().ok()) {
            Some(bits @ (8 | 16 | 32 | 64)) => bits,
            _ if has("double") => return None,
            _ if has("char") || has("uchar") || has("bool") => 8,
            _ if has("short") || has("ushort") => 16,
            _ if has("long") || has("size_t") || has("ptrdiff_t") || has("ssize_t") || sized == Some("ptr") => 64,
            _ if has("int") || has("unsigned") || has("uint") => 32,
            _ => return None,
        };
        Some(IntType { bits, unsigned: name.starts_with('u') || has("size_t") || has("bool") })
    }
}

/// The exact result of an operator or of `min` or `max`.
pub fn apply(operator: &str, left: i128, right: i128) -> Option<i128> {
    let shift = || u32::try_from(right).ok().filter(|&shift| shift < 64);
    Some(match operator {
        "+" => left.checked_add(right)?,
        "-" => left.checked_sub(right)?,
        "*" => left.checked_mul(right)?,
        "/" => left.checked_div(right)?,
        "//" => left.checked_div_euclid(right)?,
        "%" => left.checked_rem(right)?,
        "<<" => left.checked_mul(1 << shift()?)?,
        ">>" => left >> shift()?,
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "min" => left.min(right),
        "max" => left.max(right),
        "<" => (left < right).into(),
        "<=" => (left <= right).into(),
        ">" => (left > right).into(),
        ">=" => (left >= right).into(),
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "&&" => (left != 0 && right != 0).into(),
        "||" => (left != 0 || right != 0).into(),
        _ => return None,
    })
}

/// The size and alignment of a type of the language or of CUDA.
fn builtin_layout(name: &str) -> Option<(u64, u64)> {
    let scalar = match name {
        "float" => Some(4),
        "double" | "longlong" | "ulonglong" | "ulong" => Some(8),
        "half" | "__half" | "__nv_bfloat16" => Some(2),
        _ => IntType::named(name).map(|ty| u64::from(ty.bits / 8)),
    };
    if let Some(size) = scalar {
        return Some((size, size));
    }
    let lanes = u64::from(name.chars().next_back()?.to_digit(5)?);
    let (lane, _) = builtin_layout(&name[..name.len() - 1])?;
    (lanes > 0).then(|| (lane * lanes, if lanes == 3 { lane } else { (lane * lanes).min(16) }))
}

impl Span {
    /// The only definition of `name` among the macros, or among the type aliases.
    fn definition(&self, name: &str, alias: bool) -> Option<Span> {
        let all = self.visible_files().into_iter().flat_map(|whole| {
            let list = if alias { &whole.file.aliases } else { &whole.file.defines };
            let named = list.iter().filter(|(own, _)| whole.file.word(*own) == name);
            named.map(|(_, body)| whole.part(body.clone())).collect::<Vec<_>>()
        });
        super::only(all)
    }

    pub fn macro_body(&self, name: &str) -> Option<Span> {
        self.definition(name, false)
    }

    /// The names of this file's macros and global variables.
    pub fn constant_names(&self) -> Vec<Span> {
        let variables = self.declarations().into_iter().filter(|variable| variable.scope() == Scope::Global);
        let macros = self.file.defines.iter().map(|&(name, _)| self.part(name..name + 1));
        variables.map(|variable| variable.name()).chain(macros).collect()
    }

    fn aliased(&self, name: &str) -> Option<Span> {
        self.definition(name, true).or_else(|| self.macro_body(name))
    }

    pub fn int_type(&self, name: &str) -> Option<IntType> {
        IntType::named(name).or_else(|| IntType::named(&self.aliased(name).filter(|ty| !ty.has("*"))?.bare_type()))
    }

    /// The size of the type that `name` spells, with any stars.
    pub fn type_size(&self, name: &str) -> Option<u64> {
        self.layout(name, 0).map(|(size, _)| size)
    }

    fn layout(&self, name: &str, depth: usize) -> Option<(u64, u64)> {
        if name.ends_with('*') {
            return Some((8, 8));
        }
        if depth > DEEPEST {
            return None;
        }
        builtin_layout(name).or_else(|| match self.aliased(name) {
            Some(ty) if ty.has("*") => Some((8, 8)),
            Some(ty) => self.layout(&ty.bare_type(), depth + 1),
            None => self.record_layout(name, depth),
        })
    }

    /// The body of the struct `name`.
    pub fn record(&self, name: &str) -> Option<Span> {
        self.visible_files().into_iter().find_map(|whole| {
            let (_, body) = whole.file.records.iter().find(|(own, _)| whole.file.word(*own) == name)?;
            Some(whole.part(body.clone()))
        })
    }

    /// Only for plain structs: no bases, virtual functions, bit fields or stated alignment.
    fn record_layout(&self, name: &str, depth: usize) -> Option<(u64, u64)> {
        let body = self.record(name)?;
        let head = |back: usize| body.file.word(body.tokens.start.wrapping_sub(back));
        if !(head(2) == "struct" || head(3) == "struct") || body.has("virtual") || body.has(":") || body.has("union") {
            return None;
        }
        let (mut size, mut alignment) = (0u64, 1);
        for member in body.declarations().iter().filter(|known| known.scope() == Scope::Member) {
            if !member.specifiers().has("static") {
                let (bytes, own) = member.layout(depth + 1)?;
                (size, alignment) = (size.checked_next_multiple_of(own)?.checked_add(bytes)?, alignment.max(own));
            }
        }
        (size > 0).then_some((size.checked_next_multiple_of(alignment)?, alignment))
    }
}

impl Declaration {
    fn layout(&self, depth: usize) -> Option<(u64, u64)> {
        let (mut size, alignment) =
            if self.stars() > 0 { (8, 8) } else { self.name().layout(&self.base_type(), depth)? };
        for dimension in self.dimensions() {
            size = size.checked_mul(dimension.expr().fold(depth + 1)?.try_into().ok()?)?;
        }
        Some((size, alignment))
    }

    pub fn size(&self) -> Option<u64> {
        self.layout(0).map(|(size, _)| size)
    }

    /// The type of what it points to, or of its elements however many dimensions it has.
    pub fn element_type(&self) -> String {
        let stars = if self.dimensions().is_empty() { self.stars().saturating_sub(1) } else { self.stars() };
        format!("{}{}{}", self.base_type(), if stars > 0 { " " } else { "" }, "*".repeat(stars))
    }

    pub fn int_type(&self) -> Option<IntType> {
        self.name().int_type(&self.base_type())
    }

    /// Its initializer, if that is the only value that it ever has.
    pub fn fixed_value(&self) -> Option<Span> {
        let is_const = self.specifiers().has("const") || self.specifiers().has("constexpr");
        let settled = match self.scope() {
            Scope::Parameter(_) => false,
            _ if self.is_device_variable() => is_const,
            Scope::Member => is_const && self.specifiers().has("static"),
            _ => is_const && self.stars() == 0 || self.assignments().len() == 1 && !self.escapes(),
        };
        self.initializer().filter(|_| settled)
    }
}

impl Expr {
    /// The value, if the source alone settles it.
    pub fn constant(&self) -> Option<i128> {
        self.fold(0)
    }

    fn fold(&self, depth: usize) -> Option<i128> {
        match &self.node {
            _ if depth > DEEPEST => None,
            Node::Number(value) => Some(*value),
            Node::Name(name) if name == "warpSize" => Some(32),
            Node::Name(_) => self.definition()?.fold(depth + 3),
            Node::Prefix("-", inner) => inner.fold(depth)?.checked_neg(),
            Node::Cast(ty, inner) => Some(ty.int_type(&ty.bare_type())?.wrap(inner.fold(depth)?)),
            Node::Binary(operator, left, right) => apply(operator, left.fold(depth)?, right.fold(depth)?),
            Node::SizeOf(operand) => operand.size_of(depth).map(i128::from),
            _ => None,
        }
    }

    /// What a name stands for: the body of a macro, or the only value of a variable.
    pub fn definition(&self) -> Option<Expr> {
        let name = self.name()?;
        let body = self.span.macro_body(name).or_else(|| {
            let variable = self.span.lookup(name).filter(|known| !matches!(&*known.base_type(), "float" | "double"));
            variable?.fixed_value()
        });
        Some(body?.expr())
    }

    /// Whether it depends on a macro that an `#ifndef` or `#if` tests, and so one that a compiler flag may set.
    pub fn uses_default(&self) -> bool {
        let parts = self.expansion();
        let is_used = |word: &str| parts.iter().any(|part| part.span.has(word));
        self.span.visible_files().iter().any(|whole| {
            let tests = ["ifndef", "if"].into_iter().flat_map(|name| whole.file.directives(name)).flatten();
            tests.filter(|&at| whole.file.is_word(at)).any(|at| is_used(whole.file.word(at)))
        })
    }

    /// This expression and the definitions of the names in it, and of those in them.
    pub fn expansion(&self) -> Vec<Expr> {
        let mut all = vec![self.clone()];
        let mut next = 0;
        while next < all.len().min(DEEPEST) {
            let found: Vec<Expr> = all[next].walk().into_iter().filter_map(Expr::definition).collect();
            all.extend(found);
            next += 1;
        }
        all
    }
}

impl Span {
    fn size_of(&self, depth: usize) -> Option<u64> {
        let operand = self.expr();
        let layout = match (operand.root().declaration(), &operand.node) {
            _ if self.last() == "*" => return Some(8),
            (Some(variable), Node::Name(_)) => variable.layout(depth + 1),
            (Some(variable), _) if variable.rank() == 1 => self.layout(&variable.element_type(), depth + 1),
            _ => self.layout(&self.bare_type(), depth + 1),
        };
        layout.map(|(size, _)| size)
    }
}
