//! Every PTX opcode that cuwhy knows, declared once.
//!
//! Lowering, the tracking of unwritten bits, the GPU's instrumenter and the explainer all read this table. What an
//! opcode computes is in the module that its [`Unit`] leads to.

/// The part of a GPU that an opcode keeps busy, which decides who interprets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Integer or float arithmetic.
    Number,
    /// Arithmetic that takes in the carry flag.
    Carry,
    Logic,
    /// Moves, comparisons and selections.
    Choice,
    Conversion,
    Video,
    AddressSpace,
    Load,
    Store,
    Atomic,
    AsyncCopy,
    Mbarrier,
    TensorMap,
    Warpgroup,
    Jump,
    Call,
    Barrier,
    Fence,
    Collective,
    Tensor,
    Image,
    DependentLaunch,
    /// About time, caches or registers, none of which the emulator has.
    Hint,
    CachePolicy,
    /// The emulator refuses it.
    Unknown,
}

/// Which bits of the result a bit of an operand can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    All,
    /// One, at a place that the operands from `controls` on decide.
    One {
        controls: usize,
    },
    /// All, or with a `16x2` type only those of its own half.
    Half,
    /// Those of its own byte's product, and of the sum.
    DotProduct,
}

#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub name: &'static str,
    pub unit: Unit,
    /// The first operand is a result, unless it is an address.
    pub has_result: bool,
    pub reach: Reach,
    /// It computes nothing: an unwritten value that passes through it has merely been moved.
    pub only_moves: bool,
}

impl Opcode {
    const fn new(name: &'static str, unit: Unit) -> Self {
        Opcode { name, unit, has_result: true, reach: Reach::All, only_moves: false }
    }

    const fn without_result(self) -> Self {
        Opcode { has_result: false, ..self }
    }

    const fn moves(self) -> Self {
        Opcode { only_moves: true, ..self }
    }

    const fn bitwise(self) -> Self {
        self.steered_from(usize::MAX)
    }

    const fn steered_from(self, controls: usize) -> Self {
        self.reaching(Reach::One { controls })
    }

    const fn paired(self) -> Self {
        self.reaching(Reach::Half)
    }

    const fn reaching(self, reach: Reach) -> Self {
        Opcode { reach, ..self }
    }

    pub fn named(name: &str) -> &'static Opcode {
        const UNKNOWN: Opcode = Opcode::new("", Unit::Unknown);
        OPCODES.binary_search_by_key(&name, |opcode| opcode.name).map_or(&UNKNOWN, |index| &OPCODES[index])
    }

    /// Whether it only maps one thread's operands to its results.
    pub fn is_pure(&self) -> bool {
        use Unit::*;
        matches!(self.unit, Number | Logic | Choice | Conversion | Video | AddressSpace)
    }

    /// For a load, store or atomic: which operand is the address.
    pub fn address_operand(&self) -> Option<usize> {
        matches!(self.unit, Unit::Load | Unit::Store | Unit::Atomic).then_some(self.has_result.into())
    }
}

macro_rules! opcodes {
    ($($name:literal $unit:ident $(.$property:ident($($argument:expr)?))*;)*) => {
        /// In alphabetical order.
        pub const OPCODES: &[Opcode] = &[$(Opcode::new($name, Unit::$unit)$(.$property($($argument)?))*),*];
    };
}

opcodes! {
    "abs" Number.paired();
    "activemask" Collective;
    "add" Number.paired();
    "addc" Carry;
    "and" Logic.bitwise().moves();
    "applypriority" Hint.without_result();
    "atom" Atomic;
    "bar" Barrier;
    "barrier" Barrier;
    "bfe" Logic.steered_from(1).moves();
    "bfi" Logic.steered_from(2).moves();
    "bfind" Logic;
    "bmsk" Logic;
    "bra" Jump.without_result();
    "brev" Logic.bitwise();
    "brkpt" Jump.without_result();
    "brx" Jump.without_result();
    "call" Call;
    "clz" Logic;
    "cnot" Logic;
    "copysign" Number;
    "cos" Number;
    "cp" AsyncCopy.without_result().moves();
    "createpolicy" CachePolicy;
    "cvt" Conversion;
    "cvta" AddressSpace;
    "discard" Hint.without_result();
    "div" Number;
    "dp2a" Number;
    "dp4a" Number.reaching(Reach::DotProduct);
    "elect" Collective;
    "ex2" Number.paired();
    "exit" Jump.without_result();
    "fence" Fence.without_result();
    "fma" Number.paired();
    "fns" Logic;
    "getctarank" AddressSpace;
    "griddepcontrol" DependentLaunch.without_result();
    "isspacep" AddressSpace;
    "ld" Load.moves();
    "ldmatrix" Tensor.moves();
    "ldu" Load;
    "lg2" Number;
    "lop3" Logic.bitwise().moves();
    "mad" Number;
    "mad24" Number;
    "madc" Carry;
    "mapa" AddressSpace;
    "match" Collective;
    "max" Number.paired();
    "mbarrier" Mbarrier;
    "membar" Fence.without_result();
    "min" Number.paired();
    "mma" Tensor;
    "mov" Choice.bitwise().moves();
    "movmatrix" Tensor;
    "mul" Number.paired();
    "mul24" Number;
    "nanosleep" Hint.without_result();
    "neg" Number.paired();
    "not" Logic.bitwise();
    "or" Logic.bitwise().moves();
    "pmevent" Hint.without_result();
    "popc" Logic;
    "prefetch" Hint.without_result();
    "prefetchu" Hint.without_result();
    "prmt" Logic.steered_from(2).moves();
    "rcp" Number;
    "red" Atomic.without_result();
    "redux" Collective;
    "rem" Number;
    "ret" Jump.without_result();
    "rsqrt" Number;
    "sad" Number;
    "selp" Choice.bitwise().moves();
    "set" Choice.paired();
    "setmaxnreg" Hint.without_result();
    "setp" Choice;
    "shf" Logic.steered_from(2).moves();
    "shfl" Collective;
    "shl" Logic.steered_from(1).moves();
    "shr" Logic.steered_from(1).moves();
    "sin" Number;
    "slct" Choice.steered_from(2);
    "sqrt" Number;
    "st" Store.without_result().moves();
    "stackrestore" Unknown.without_result();
    "stmatrix" Tensor.without_result().moves();
    "sub" Number.paired();
    "subc" Carry;
    "suld" Image;
    "suq" Image;
    "sust" Image.without_result();
    "szext" Logic.steered_from(1);
    "tanh" Number.paired();
    "tensormap" TensorMap.without_result().moves();
    "testp" Choice;
    "tex" Image;
    "tld4" Image;
    "trap" Jump.without_result();
    "txq" Image;
    "vabsdiff" Video;
    "vabsdiff2" Video;
    "vabsdiff4" Video;
    "vadd" Video;
    "vadd2" Video;
    "vadd4" Video;
    "vavrg2" Video;
    "vavrg4" Video;
    "vmad" Video;
    "vmax" Video;
    "vmax2" Video;
    "vmax4" Video;
    "vmin" Video;
    "vmin2" Video;
    "vmin4" Video;
    "vote" Collective;
    "vset" Video;
    "vset2" Video;
    "vset4" Video;
    "vshl" Video;
    "vshr" Video;
    "vsub" Video;
    "vsub2" Video;
    "vsub4" Video;
    "wgmma" Warpgroup;
    "wmma" Tensor.moves();
    "xor" Logic.bitwise();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_sorted_and_has_each_recorded_form() {
        assert!(OPCODES.is_sorted_by(|one, next| one.name < next.name));
        for form in crate::forms() {
            assert_ne!(Opcode::named(form.split(['.', ' ']).next().unwrap()).unit, Unit::Unknown, "{form}");
        }
    }
}
