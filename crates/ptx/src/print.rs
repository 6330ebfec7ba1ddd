//! Tree to PTX text that ptxas accepts.

use crate::{Function, Initial, Instruction, Linkage, Loc, Module, Number, Operand, Statement, Variable};
use rustc_hash::FxHashSet;
use std::fmt::{Display, Formatter, Result};

struct Commas<'a, T>(&'a [T]);

impl<T: Display> Display for Commas<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.0.iter().enumerate().try_for_each(|(index, item)| {
            f.write_str(if index == 0 { "" } else { ", " })?;
            item.fmt(f)
        })
    }
}

/// An offset after a name. PTX spells a negative one `+-4`.
struct Plus(i64);

impl Display for Plus {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if self.0 == 0 { Ok(()) } else { write!(f, "+{}", self.0) }
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let (major, minor) = self.version;
        writeln!(f, ".version {major}.{minor}")?;
        if !self.target.is_empty() {
            writeln!(f, ".target {}", Commas(&self.target))?;
        }
        writeln!(f, ".address_size 64")?;
        self.pragmas.iter().try_for_each(|pragma| writeln!(f, "{pragma}"))?;
        // Bodies name variables and initializers name functions, and each must be declared before its use.
        let (declarations, rest) =
            self.functions.split_at(self.functions.iter().take_while(|f| f.body.is_none()).count());
        let mut undeclared = FxHashSet::default();
        for initial in self.variables.iter().flat_map(|variable| &variable.initializer) {
            if let Initial::Address { name, .. } = initial {
                undeclared.insert(name);
            }
        }
        for (index, function) in self.functions.iter().enumerate() {
            if undeclared.remove(&function.name) || index < declarations.len() {
                signature(f, function)?;
                writeln!(f, ";")?;
            }
        }
        self.variables.iter().try_for_each(|variable| writeln!(f, "{variable};"))?;
        rest.iter().try_for_each(|function| function.fmt(f))?;
        self.aliases.iter().try_for_each(|(name, target)| writeln!(f, ".alias {name}, {target};"))?;
        for (number, path) in &self.files {
            write!(f, ".file {number} \"")?;
            for byte in path.bytes() {
                match byte {
                    b' '..=b'~' if !b"\"\\".contains(&byte) => write!(f, "{}", char::from(byte))?,
                    _ => write!(f, "\\{byte:03o}")?,
                }
            }
            writeln!(f, "\"")?;
        }
        self.sections.iter().try_for_each(|(name, text)| writeln!(f, ".section {name} {{{text}}}"))
    }
}

impl Display for Linkage {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Linkage::Internal => "",
            Linkage::Visible => ".visible ",
            Linkage::Extern => ".extern ",
            Linkage::Weak => ".weak ",
            Linkage::Common => ".common ",
        })
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}.{}", self.linkage, self.space.name())?;
        if self.managed {
            f.write_str(" .attribute(.managed)")?;
        }
        self.align.iter().try_for_each(|align| write!(f, " .align {align}"))?;
        if self.vector > 1 {
            write!(f, " .v{}", self.vector)?;
        }
        write!(f, " .{} {}", self.ty, self.name)?;
        self.range.iter().try_for_each(|count| write!(f, "<{count}>"))?;
        self.dimensions.iter().try_for_each(|n| if *n == 0 { f.write_str("[]") } else { write!(f, "[{n}]") })?;
        if self.initializer.is_empty() {
            return Ok(());
        }
        write!(f, " = {}", Rows(&self.shape(), &self.initializer))
    }
}

/// Elements, in braces nested to a shape.
struct Rows<'a>(&'a [u64], &'a [Initial]);

impl Display for Rows<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Rows([], [only]) => only.fmt(f),
            Rows([] | [_], elements) => write!(f, "{{{}}}", Commas(elements)),
            Rows([_, inner @ ..], elements) => {
                let length = inner.iter().fold(1usize, |length, n| length.saturating_mul(*n as usize));
                let rows: Vec<_> = elements.chunks(length.max(1)).map(|row| Rows(inner, row)).collect();
                write!(f, "{{{}}}", Commas(&rows))
            }
        }
    }
}

impl Display for Initial {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Initial::Number(number) => number.fmt(f),
            Initial::Address { name, offset, generic, byte } => {
                let address = if *generic { format!("generic({name})") } else { name.clone() };
                match byte {
                    Some(byte) => write!(f, "0xFF{}({address}{})", "00".repeat(usize::from(*byte)), Plus(*offset)),
                    None => write!(f, "{address}{}", Plus(*offset)),
                }
            }
        }
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Number::Int(value) => value.fmt(f),
            Number::F32(bits) => write!(f, "0f{bits:08X}"),
            Number::F64(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

fn signature(f: &mut Formatter, function: &Function) -> Result {
    write!(f, "{}{} ", function.linkage, if function.is_kernel { ".entry" } else { ".func" })?;
    if !function.returns.is_empty() {
        write!(f, "({}) ", Commas(&function.returns))?;
    }
    write!(f, "{}({})", function.name, Commas(&function.params))?;
    function.directives.iter().try_for_each(|(name, values)| write!(f, "\n.{name} {}", Commas(values)))
}

fn location(f: &mut Formatter, all: &[Loc], loc: &Loc) -> Result {
    write!(f, "\t.loc {} {} {}", loc.file, loc.line, loc.column)?;
    loc.function_name.iter().try_for_each(|name| write!(f, ", function_name {name}"))?;
    if let Some(call) = loc.inlined_at.and_then(|index| all.get(index as usize)) {
        write!(f, ", inlined_at {} {} {}", call.file, call.line, call.column)?;
    }
    writeln!(f)
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> Result {
        signature(f, self)?;
        let Some(body) = &self.body else { return writeln!(f, ";") };
        writeln!(f, "\n{{")?;
        let (mut printed, mut current) = (0, None);
        for statement in body {
            if let Statement::Instruction(Instruction { location: Some(index), .. }) = statement
                && current.replace(*index) != Some(*index)
            {
                // Entries that no instruction uses are printed too: later ones are inlined at them.
                let end = *index as usize + 1;
                let due = self.locations.get(printed.min(end - 1)..end).unwrap_or_default();
                due.iter().try_for_each(|loc| location(f, &self.locations, loc))?;
                printed = printed.max(end);
            }
            writeln!(f, "{}{statement}", if matches!(statement, Statement::Label(_)) { "" } else { "\t" })?;
        }
        self.locations.iter().skip(printed).try_for_each(|loc| location(f, &self.locations, loc))?;
        writeln!(f, "}}")
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Statement::Open => f.write_str("{"),
            Statement::Close => f.write_str("}"),
            Statement::Declare(variable) => write!(f, "{variable};"),
            Statement::Label(name) => write!(f, "{name}:"),
            Statement::Instruction(instruction) => write!(f, "{instruction};"),
            Statement::BranchTargets { name, labels } => write!(f, "{name}: .branchtargets {};", Commas(labels)),
            Statement::Verbatim(text) => f.write_str(text),
        }
    }
}

/// Without the semicolon.
impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Some(guard) = &self.guard {
            write!(f, "@{}{} ", if guard.negated { "!" } else { "" }, guard.predicate)?;
        }
        if self.mnemonic != Instruction::UNPARSED || self.operands.is_empty() {
            f.write_str(&self.mnemonic)?;
            f.write_str(if self.operands.is_empty() { "" } else { " " })?;
        }
        Commas(&self.operands).fmt(f)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Operand::Name(name) => f.write_str(name),
            Operand::Number(number) => number.fmt(f),
            Operand::Not(name) => write!(f, "!{name}"),
            Operand::Negated(name) => write!(f, "-{name}"),
            Operand::Offset(name, offset) => write!(f, "{name}{}", Plus(*offset)),
            Operand::Pair(first, second) => write!(f, "{first}|{second}"),
            Operand::Vector(items) => write!(f, "{{{}}}", Commas(items)),
            Operand::List(items) => write!(f, "({})", Commas(items)),
            Operand::Address { base: Some(base), offset } => write!(f, "[{base}{}]", Plus(*offset)),
            Operand::Address { base: None, offset } => write!(f, "[{offset}]"),
            Operand::Indexed(items) => write!(f, "[{}]", Commas(items)),
        }
    }
}
