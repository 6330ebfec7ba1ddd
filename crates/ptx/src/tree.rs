//! The syntax tree of a PTX module. It keeps instructions as spelled, so an unknown one is no error here.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    /// `.version`, as major and minor.
    pub version: (u32, u32),
    /// The words after `.target`, such as `sm_90` and `debug`.
    pub target: Vec<String>,
    /// `.file` entries by their number.
    pub files: BTreeMap<u32, String>,
    pub variables: Vec<Variable>,
    /// Definitions and declarations, in the order of the text.
    pub functions: Vec<Function>,
    /// `.alias NAME, TARGET`.
    pub aliases: Vec<(String, String)>,
    /// `.section` blocks: the name and the text between the braces.
    pub sections: Vec<(String, String)>,
    /// `.pragma` lines outside functions, as written.
    pub pragmas: Vec<String>,
    /// Its [notes](crate::notes) tell ptxas to keep each multiplication apart from the additions after it.
    pub forbids_fusing: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Internal,
    Visible,
    Extern,
    Weak,
    Common,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Reg,
    Param,
    Local,
    Shared,
    Const,
    Global,
}

impl Space {
    /// The word without its dot.
    pub fn name(self) -> &'static str {
        match self {
            Space::Reg => "reg",
            Space::Param => "param",
            Space::Local => "local",
            Space::Shared => "shared",
            Space::Const => "const",
            Space::Global => "global",
        }
    }

    pub fn named(word: &str) -> Option<Space> {
        let all = [Space::Reg, Space::Param, Space::Local, Space::Shared, Space::Const, Space::Global];
        all.into_iter().find(|space| space.name() == word)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub linkage: Linkage,
    pub space: Space,
    /// The element type without its dot: `u32`, `b8`, `pred`, `texref`.
    pub ty: String,
    /// 2, 4 or 8 for `.v2`, `.v4` and `.v8`; otherwise 1.
    pub vector: u32,
    pub align: Option<u32>,
    /// Array dimensions. `[]` is 0, unless an initializer gives the length.
    pub dimensions: Vec<u64>,
    /// `N` in `%r<N>`, which declares `%r0` to `%r(N-1)`.
    pub range: Option<u32>,
    pub managed: bool,
    /// The initializer, flattened to one entry per element.
    pub initializer: Vec<Initial>,
}

impl Variable {
    pub fn element_bytes(&self) -> u64 {
        u64::from(type_bits(&self.ty).unwrap_or(64).div_ceil(8))
    }

    pub fn bytes(&self) -> u64 {
        self.dimensions.iter().fold(self.element_bytes() * u64::from(self.vector), |size, n| size.saturating_mul(*n))
    }

    /// The dimensions, then the vector length if there is one: the nesting of an initializer's braces.
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions.iter().copied().chain((self.vector > 1).then_some(u64::from(self.vector))).collect()
    }

    pub fn alignment(&self) -> u64 {
        self.align.map_or(self.element_bytes() * u64::from(self.vector), u64::from).max(1)
    }
}

/// The width of a type named without its dot, or `None` if the word is no type.
pub fn type_bits(name: &str) -> Option<u32> {
    Some(match name {
        "pred" => 1,
        "b8" | "u8" | "s8" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" | "e4m3x2" | "e5m2x2" => 16,
        "b32" | "u32" | "s32" | "f32" | "tf32" | "f16x2" | "bf16x2" | "u16x2" | "s16x2" => 32,
        "b64" | "u64" | "s64" | "f64" => 64,
        "b128" => 128,
        _ => return None,
    })
}

#[derive(Clone, Debug, PartialEq)]
pub enum Initial {
    Number(Number),
    /// `name+offset` or `generic(name)+offset`. `byte` picks one byte of it: `0xFF00(name)` is byte 1.
    Address {
        name: String,
        offset: i64,
        generic: bool,
        byte: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
    /// Directives between the parameters and the body, without the dot: `("maxntid", [128, 1, 1])`.
    pub directives: Vec<(String, Vec<u64>)>,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement>>,
    /// Every `.loc` of the body, in order.
    pub locations: Vec<Loc>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loc {
    pub file: u32,
    pub line: u32,
    pub column: u32,
    /// For inlined code: the call's entry in `Function::locations`, always an earlier one.
    pub inlined_at: Option<u32>,
    /// For inlined code: the label in `.debug_str` of the inlined function's name.
    pub function_name: Option<String>,
}

/// A body is flat: `Open` and `Close` stand for the braces of nested scopes.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Open,
    Close,
    Declare(Box<Variable>),
    Label(String),
    Instruction(Instruction),
    /// `name: .branchtargets a, b;`
    BranchTargets {
        name: String,
        labels: Vec<String>,
    },
    /// `.pragma`, `.callprototype` and `.calltargets`, as written, with any label and the semicolon.
    Verbatim(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub guard: Option<Guard>,
    /// The opcode with all its modifiers: `ld.global.nc.v4.f32`.
    pub mnemonic: String,
    /// For `call`: an optional `List` of results, the callee, an optional `List` of arguments, an optional prototype.
    pub operands: Vec<Operand>,
    /// The entry of `Function::locations` in force.
    pub location: Option<u32>,
}

impl Instruction {
    /// The mnemonic of a statement that could not be parsed. Its one operand is a `Name` that holds the text.
    pub const UNPARSED: &str = "unparsed";

    pub fn opcode(&self) -> &str {
        self.mnemonic.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl DoubleEndedIterator<Item = &str> {
        let mut words = self.mnemonic.split('.');
        words.next();
        words
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|word| word == modifier)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub predicate: String,
    pub negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A register, variable, label or `_`, with any selector: `%tid.x`, `%r1.b0`.
    Name(String),
    Number(Number),
    /// `!p`
    Not(String),
    /// `-r`, in video instructions.
    Negated(String),
    /// `name+4` outside brackets.
    Offset(String, i64),
    /// `a|b`
    Pair(Box<Operand>, Box<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`
    List(Vec<Operand>),
    /// `[base+offset]`, or `[offset]`.
    Address {
        base: Option<String>,
        offset: i64,
    },
    /// `[handle, {x, y}]`: brackets with several entries.
    Indexed(Vec<Operand>),
}
