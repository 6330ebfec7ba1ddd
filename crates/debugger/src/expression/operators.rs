//! Gives an expression's operators their meaning, by the types of their operands.

use super::evaluate::Operation;
use super::syntax::{self, Syntax};
use super::{Node, Operand, Scope, Type};
use explain::numbers::NumberType;

const SIZE: NumberType = NumberType::Integer { bytes: 8, signed: false };

fn value(number: NumberType, node: Node) -> Operand {
    Operand::Value(number.into(), node)
}

fn number_of(operand: &Operand) -> Result<NumberType, String> {
    operand.scalar()?.0.number().ok_or_else(|| "it is no number".into())
}

fn converted(operand: &Operand, to: NumberType) -> Result<Node, String> {
    Ok(match (operand.scalar()?.1, number_of(operand)?) {
        (node, from) if from == to => node,
        // A subscript of a shape must stay a constant.
        (Node::Constant(bits), from) if !from.is_float() && to == NumberType::LONG => {
            Node::Constant(from.whole(bits) as u64)
        }
        (node, from) => Node::Convert(node.into(), from, to),
    })
}

fn index(operand: &Operand) -> Result<Node, String> {
    match number_of(operand)? {
        NumberType::Float(_) | NumberType::Pointer => Err("an index must be an integer".into()),
        _ => converted(operand, NumberType::LONG),
    }
}

/// The type in which C does arithmetic on the two.
fn common(one: NumberType, other: NumberType) -> NumberType {
    let bytes = one.bytes().max(other.bytes()).max(4);
    let is_unsigned =
        |own: NumberType| own.bytes() == bytes && !matches!(own, NumberType::Integer { signed: true, .. });
    match [one, other] {
        both if both.contains(&NumberType::DOUBLE) => NumberType::DOUBLE,
        _ if one.is_float() || other.is_float() => NumberType::FLOAT,
        _ => NumberType::Integer { bytes, signed: !is_unsigned(one) && !is_unsigned(other) },
    }
}

fn choice(condition: &Operand, chosen: &Operand, other: &Operand) -> Result<Operand, String> {
    let (ty, number) = match (chosen.scalar()?.0, number_of(other)?) {
        (ty, number) if ty.number() == Some(number) => (ty, number),
        (_, number) => (common(number_of(chosen)?, number).into(), common(number_of(chosen)?, number)),
    };
    let parts = [converted(condition, NumberType::Bool)?, converted(chosen, number)?, converted(other, number)?];
    Ok(Operand::Value(ty, Node::Choice(parts.into())))
}

impl Scope<'_> {
    pub fn compile(&self, text: &str) -> Result<Operand, String> {
        self.operand(&syntax::parse(text, &|name| self.lacks(name) && self.type_named(name).is_some())?)
    }

    /// Gives 0 or 1.
    pub fn condition(&self, text: &str) -> Result<Node, String> {
        converted(&self.compile(text)?, NumberType::Bool)
    }

    fn operand(&self, syntax: &Syntax) -> Result<Operand, String> {
        match syntax {
            Syntax::Number(text) => self.literal(text).ok_or_else(|| format!("`{text}` is no number")),
            Syntax::Character(byte) => Ok(value(NumberType::INT, Node::Constant((*byte).into()))),
            Syntax::Name(name) => self.named(name),
            Syntax::Member(owner, name) => self.operand(owner)?.member(name),
            Syntax::Index(array, subscript) => self.operand(array)?.element(index(&self.operand(subscript)?)?),
            Syntax::Call(name, given) => {
                self.call(name, &given.iter().map(|own| self.operand(own)).collect::<Result<Vec<_>, _>>()?)
            }
            Syntax::Prefix(operator, inner) => self.prefix(operator, &self.operand(inner)?),
            Syntax::Binary(operator, left, right) => self.binary(operator, &self.operand(left)?, &self.operand(right)?),
            Syntax::Choice(parts) => {
                choice(&self.operand(&parts[0])?, &self.operand(&parts[1])?, &self.operand(&parts[2])?)
            }
            Syntax::Type(name, stars) => {
                let base = self.type_named(name).ok_or_else(|| format!("there is no type `{name}`"))?;
                Ok(Operand::Value((0..*stars).fold(base, |ty, _| Type::Pointer(ty.into())), Node::Constant(0)))
            }
            Syntax::Cast(ty, inner) => {
                let (ty, _) = self.operand(ty)?.scalar()?;
                let number = ty.number().ok_or("only a number or a pointer can be cast to")?;
                Ok(Operand::Value(ty, converted(&self.operand(inner)?, number)?))
            }
        }
    }

    fn literal(&self, text: &str) -> Option<Operand> {
        let text = text.to_lowercase().replace('_', "");
        let (digits, radix) = match text.split_at_checked(2) {
            Some(("0x", digits)) => (digits, 16),
            Some(("0b", digits)) => (digits, 2),
            _ => (&*text, 10),
        };
        if radix == 10 && digits.contains(['.', 'e', 'f']) {
            let number = if digits.ends_with('f') { NumberType::FLOAT } else { NumberType::DOUBLE };
            return Some(value(number, Node::Constant(number.nearest(digits.trim_end_matches('f').parse().ok()?))));
        }
        let bare = digits.trim_end_matches(['u', 'l']);
        let (bits, suffix) = (u64::from_str_radix(bare, radix).ok()?, &digits[bare.len()..]);
        let may_be_unsigned = suffix.contains('u') || radix != 10;
        let is_long = self.is_python() || suffix.contains('l') || bits >> (31 + u32::from(may_be_unsigned)) != 0;
        let bytes = if is_long { 8 } else { 4 };
        Some(value(
            NumberType::Integer { bytes, signed: !suffix.contains('u') && bits >> (bytes * 8 - 1) == 0 },
            Node::Constant(bits),
        ))
    }

    fn prefix(&self, operator: &str, inner: &Operand) -> Result<Operand, String> {
        let int = |number: i32| value(NumberType::INT, Node::Constant(number as u32 as u64));
        match operator {
            "*" => inner.pointee(),
            "&" => inner.address().map(|(ty, address)| Operand::Value(Type::Pointer(ty.into()), address)),
            "sizeof" => {
                Ok(value(SIZE, Node::Constant(inner.ty().and_then(Type::size).ok_or("its size is not known")?)))
            }
            "!" => self.binary("==", inner, &int(0)),
            "~" => self.binary("^", inner, &int(-1)),
            "-" => self.binary("*", inner, &int(-1)),
            _ => self.binary("+", inner, &int(0)),
        }
    }

    fn binary(&self, operator: &str, left: &Operand, right: &Operand) -> Result<Operand, String> {
        let truth = |operand: &Operand| Ok::<_, String>(value(NumberType::Bool, converted(operand, NumberType::Bool)?));
        let flag = |bits| value(NumberType::Bool, Node::Constant(bits));
        let is_pointer = |operand: &Operand| number_of(operand) == Ok(NumberType::Pointer);
        let operation = match operator {
            "&&" => return choice(left, &truth(right)?, &flag(0)),
            "||" => return choice(left, &flag(1), &truth(right)?),
            ">" => return self.binary("<", right, left),
            ">=" => return self.binary("<=", right, left),
            "@" => {
                let (element, data) = left.address()?;
                let stride = Node::Constant(element.size().ok_or("its size is not known")?);
                return Ok(Operand::View { element, data, axes: vec![[index(right)?, stride]] });
            }
            "-" if is_pointer(left) && is_pointer(right) => {
                let size = Node::Constant(left.pointee()?.ty().and_then(Type::size).unwrap_or(1));
                let bytes = Node::binary(Operation::Subtract, NumberType::LONG, left.scalar()?.1, right.scalar()?.1);
                return Ok(value(NumberType::LONG, Node::binary(Operation::Divide, NumberType::LONG, bytes, size)));
            }
            "+" if is_pointer(right) && !is_pointer(left) => return self.binary("+", right, left),
            "+" | "-" if is_pointer(left) => {
                let steps = self.prefix(operator, &value(NumberType::LONG, index(right)?))?;
                return self.prefix("&", &left.element(index(&steps)?)?);
            }
            "+" => Operation::Add,
            "-" => Operation::Subtract,
            "*" => Operation::Multiply,
            "/" => Operation::Divide,
            "//" => Operation::FloorDivide,
            "%" if self.is_python() => Operation::Modulo,
            "%" => Operation::Remainder,
            "&" => Operation::And,
            "|" => Operation::Or,
            "^" => Operation::Xor,
            "<<" => Operation::ShiftLeft,
            ">>" => Operation::ShiftRight,
            "==" => Operation::Equal,
            "!=" => Operation::Unequal,
            "<" => Operation::Less,
            _ => Operation::AtMost,
        };
        let number = match (operator, common(number_of(left)?, number_of(right)?)) {
            ("&" | "|" | "^" | "<<" | ">>", NumberType::Float(_)) => {
                return Err(format!("`{operator}` needs integers"));
            }
            ("<<" | ">>", _) => common(number_of(left)?, NumberType::INT),
            ("/", number) if self.is_python() && !number.is_float() => NumberType::DOUBLE,
            (_, number) => number,
        };
        let node = Node::binary(operation, number, converted(left, number)?, converted(right, number)?);
        Ok(value(if matches!(operator, "==" | "!=" | "<" | "<=") { NumberType::Bool } else { number }, node))
    }

    fn call(&self, name: &str, given: &[Operand]) -> Result<Operand, String> {
        let real = |function: fn(f64) -> f64, inner: &Operand| {
            let number = Some(number_of(inner)?).filter(|own| own.is_float()).unwrap_or(NumberType::DOUBLE);
            Ok::<_, String>(value(number, Node::Function(function, number, converted(inner, number)?.into())))
        };
        let constant = |number: f64| value(NumberType::DOUBLE, Node::Constant(number.to_bits()));
        match (name, given) {
            ("min" | "fmin" | "fminf", [one, other]) => choice(&self.binary("<", other, one)?, other, one),
            ("max" | "fmax" | "fmaxf", [one, other]) => choice(&self.binary(">", other, one)?, other, one),
            ("abs" | "fabs" | "fabsf", [only]) => {
                choice(&self.binary("<", only, &constant(0.))?, &self.prefix("-", only)?, only)
            }
            ("sqrt" | "sqrtf", [only]) => real(f64::sqrt, only),
            ("isnan", [only]) => self.binary("!=", only, only),
            ("isinf", [only]) => self.binary("==", &real(f64::abs, only)?, &constant(f64::INFINITY)),
            ("len", [array]) => array.member("shape")?.element(Node::Constant(0)),
            _ => Err(format!("`{name}` cannot be called so; there are min, max, abs, sqrt, isnan, isinf and len")),
        }
    }
}
