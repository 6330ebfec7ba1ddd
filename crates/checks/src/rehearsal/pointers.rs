//! Reads from unoptimized PTX and its DWARF which subscripts and which pointer variables lead to each access.
//!
//! Such code mirrors the source: `tile[y][x]` adds `y` rows to the address of `tile`, and then `x` elements. So the
//! type that each register points to is known from the variable that it started as, and the size of a step tells which
//! array of that type it is a subscript of. A pointer variable starts afresh with its own type, which makes a flat view
//! no subscript of the array behind it.

use debuginfo::{DebugInfo, Type, TypeId, Variable};
use emulator::{Kernel, SiteId};
use explain::draft::SourceCache;
use ptx::{Instruction, Number, Operand};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const DEPOT: &str = "__local_depot";
const DEEPEST_TYPE: usize = 32;

/// An addition of a number of elements to the start of an array whose length is declared.
#[derive(Clone, Debug)]
pub struct Subscript {
    /// The operand that has the distance in bytes.
    pub operand: usize,
    pub element_bytes: u64,
    pub length: u64,
    pub array: Array,
    /// The variable that the expression starts with.
    pub root: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Array {
    /// The variable itself.
    Whole,
    Row,
    Member(String),
}

/// What leads to an access.
#[derive(Clone, Default)]
pub struct Lineage {
    pub subscripts: SmallVec<[SiteId; 2]>,
    /// Where the variables that the address is derived from were set, the nearest last.
    pub variables: SmallVec<[SiteId; 2]>,
}

#[derive(Default)]
pub struct Pointers {
    pub subscripts: FxHashMap<SiteId, Subscript>,
    /// The name of each pointer variable that a site sets, and whether that is an array's own.
    pub variables: FxHashMap<SiteId, (String, bool)>,
    /// With the call that is passed an element to update.
    pub accesses: FxHashMap<SiteId, Lineage>,
    /// The user's code keeps an array or a struct in local memory.
    pub has_local_arrays: bool,
}

/// What a register points into.
#[derive(Clone)]
struct Pointee {
    ty: TypeId,
    /// How many of the type's dimensions have been indexed.
    indexed: usize,
    offset: u64,
    /// It is one of any number, as behind a pointer.
    is_repeated: bool,
    /// No subscript has been applied to the variable yet, and that is in local memory.
    whole: Option<bool>,
    root: String,
}

#[derive(Clone, Default)]
struct Value {
    pointee: Option<Pointee>,
    lineage: Lineage,
    /// The constant that an index was last multiplied by.
    scale: Option<u64>,
}

struct Walk<'a> {
    debug: &'a DebugInfo,
    function: Option<&'a debuginfo::Function>,
    values: FxHashMap<&'a str, Value>,
    /// What has been stored for the next call.
    passed: Vec<Lineage>,
    found: &'a mut Pointers,
}

fn element_bytes(debug: &DebugInfo, element: TypeId, inner: &[u64]) -> Option<u64> {
    inner.iter().try_fold(debug.size(element)?, |bytes, &length| bytes.checked_mul(length)).filter(|&bytes| bytes > 0)
}

impl Pointee {
    fn of(ty: TypeId, root: &str) -> Pointee {
        Pointee { ty, indexed: 0, offset: 0, is_repeated: false, whole: None, root: root.to_owned() }
    }

    /// What a value of type `ty` points to.
    fn behind(debug: &DebugInfo, ty: TypeId, root: &str) -> Option<Pointee> {
        let Type::Pointer(Some(pointee)) = debug.resolve(ty)? else { return None };
        Some(Pointee { is_repeated: true, ..Pointee::of(*pointee, root) })
    }

    /// Goes into arrays and members at its offset, until `stops` says so of a type. Also gives the last member's name,
    /// if no subscript has come since, and whether that member ends its struct.
    fn descend(
        mut self,
        debug: &DebugInfo,
        stops: impl Fn(&Pointee) -> bool,
    ) -> Option<(Pointee, Option<(String, bool)>)> {
        let mut member = None;
        if std::mem::take(&mut self.is_repeated) {
            self.offset %= debug.size(self.ty).filter(|&size| size > 0)?;
        }
        for _ in 0..DEEPEST_TYPE {
            if stops(&self) {
                return Some((self, member));
            }
            self.whole = None;
            match debug.resolve(self.ty)? {
                Type::Array(element, lengths) => {
                    self.offset %= element_bytes(debug, *element, lengths.get(self.indexed + 1..)?)?;
                    (self, member) = (self.element(*element, lengths.len()), None);
                }
                Type::Record { members, .. } => {
                    let holds = |own: &&debuginfo::Member| {
                        self.offset.checked_sub(own.offset).zip(debug.size(own.ty)).is_some_and(|(at, size)| at < size)
                    };
                    // Which member of a union is meant is not known.
                    let own = explain::source::only(members.iter().filter(holds))?;
                    member = Some((own.name.clone(), members.iter().all(|other| other.offset <= own.offset)));
                    (self.ty, self.offset) = (own.ty, self.offset - own.offset);
                }
                _ => return None,
            }
        }
        None
    }

    fn element(self, element: TypeId, dimensions: usize) -> Pointee {
        match self.indexed + 1 < dimensions {
            true => Pointee { indexed: self.indexed + 1, whole: None, ..self },
            false => Pointee { ty: element, indexed: 0, whole: None, ..self },
        }
    }

    /// Adds a multiple of `scale` bytes. Gives what that points into, and the array if its length is to be checked.
    fn step(self, debug: &DebugInfo, scale: u64) -> Option<(Pointee, Option<(Array, u64)>)> {
        if self.is_repeated && debug.size(self.ty) == Some(scale) {
            return Some((self, None));
        }
        let has_such_elements = |own: &Pointee| match debug.resolve(own.ty) {
            Some(Type::Array(element, lengths)) if own.offset == 0 => {
                lengths.get(own.indexed + 1..).and_then(|inner| element_bytes(debug, *element, inner)) == Some(scale)
            }
            _ => false,
        };
        let (array, member) = self.descend(debug, has_such_elements)?;
        let Type::Array(element, lengths) = debug.resolve(array.ty)? else { return None };
        let length = lengths[array.indexed];
        let checked = match (array.whole, member) {
            // Any run finds an access outside a variable that is not local.
            (Some(is_local), _) => is_local.then_some(Array::Whole),
            // A struct may be allocated with room for more of its last array.
            (_, Some((_, true))) if length <= 1 => None,
            (_, Some((name, _))) => Some(Array::Member(name)),
            _ => Some(Array::Row),
        };
        Some((array.element(*element, lengths.len()), checked.filter(|_| length > 0).map(|array| (array, length))))
    }

    /// What the pointer that is stored here points to.
    fn load(self, debug: &DebugInfo) -> Option<Pointee> {
        let is_pointer = |own: &Pointee| own.offset == 0 && matches!(debug.resolve(own.ty), Some(Type::Pointer(_)));
        let (pointer, _) = self.descend(debug, is_pointer)?;
        Pointee::behind(debug, pointer.ty, &pointer.root)
    }
}

fn register(operand: Option<&Operand>) -> Option<&str> {
    if let Some(Operand::Name(name)) = operand { Some(name) } else { None }
}

fn constant(operand: Option<&Operand>) -> Option<u64> {
    if let Some(Operand::Number(Number::Int(value))) = operand { u64::try_from(*value).ok() } else { None }
}

impl<'a> Walk<'a> {
    /// The address of a byte of a PTX variable, or of the frame.
    fn in_symbol(&self, name: &str, offset: u64) -> Option<Pointee> {
        let is_local = name.starts_with("%SP");
        let is_it = |symbol: &str| if is_local { symbol.starts_with(DEPOT) } else { symbol == name };
        let global = |own: &&Variable| own.symbol.as_ref().is_some_and(|(symbol, _)| symbol == name);
        let own = self.function.and_then(|function| function.in_symbol(is_it, offset));
        let (variable, offset) = own.or_else(|| Some((self.debug.globals.iter().find(global)?, offset)))?;
        let ty = variable.ty.filter(|&ty| self.debug.size(ty).is_none_or(|size| size == 0 || offset < size))?;
        Some(Pointee { offset, whole: Some(is_local), ..Pointee::of(ty, &variable.name) })
    }

    /// A register or a symbol, moved on by a constant.
    fn value(&self, name: &str, offset: Option<u64>) -> Value {
        let mut value = self.values.get(name).cloned().unwrap_or_default();
        value.pointee = match name.starts_with('%') && !name.starts_with("%SP") {
            true => value.pointee.zip(offset).map(|(own, by)| Pointee { offset: own.offset + by, ..own }),
            false => offset.and_then(|offset| self.in_symbol(name, offset)),
        };
        value
    }

    fn address(&self, instruction: &Instruction) -> Value {
        let address = instruction.operands.iter().find_map(|operand| match operand {
            Operand::Address { base: Some(name), offset } => Some(self.value(name, u64::try_from(*offset).ok())),
            _ => None,
        });
        address.unwrap_or_default()
    }

    fn sum(&mut self, site: SiteId, instruction: &Instruction) -> Option<Value> {
        let operands = &instruction.operands;
        if let Some(Operand::Number(_)) = operands.get(2) {
            return Some(self.value(register(operands.get(1))?, constant(operands.get(2))));
        }
        let values = [self.value(register(operands.get(1))?, Some(0)), self.value(register(operands.get(2))?, Some(0))];
        let is_pointer = |value: &Value| value.pointee.is_some() || !value.lineage.variables.is_empty();
        let base = values.iter().position(is_pointer)?;
        let (Value { pointee, mut lineage, .. }, element_bytes) =
            (values[base].clone(), values[1 - base].scale.unwrap_or(1));
        let (pointee, checked) = pointee.and_then(|own| own.step(self.debug, element_bytes)).unzip();
        if let Some(((array, length), pointee)) = checked.flatten().zip(pointee.as_ref()) {
            let subscript = Subscript { operand: 2 - base, element_bytes, length, array, root: pointee.root.clone() };
            self.found.subscripts.insert(site, subscript);
            lineage.subscripts.push(site);
        }
        Some(Value { pointee, lineage, scale: None })
    }

    fn result(&mut self, site: SiteId, instruction: &Instruction) -> Option<Value> {
        let operands = &instruction.operands;
        let scaled = |scale| Some(Value { scale: Some(scale), ..Value::default() });
        match (instruction.opcode(), operands.get(1)?) {
            ("mov" | "cvta", Operand::Name(symbol)) if !symbol.starts_with('%') => {
                let mut value = self.value(symbol, Some(0));
                self.found.variables.insert(site, (explain::words::identifier(symbol), true));
                value.lineage.variables.push(site);
                Some(value)
            }
            // A copy is an assignment to a variable, which may have another type.
            ("mov", Operand::Name(name)) => {
                let variables = self.value(name, None).lineage.variables;
                Some(Value { lineage: Lineage { variables, ..Lineage::default() }, ..Value::default() })
            }
            ("cvta" | "cvt", Operand::Name(name)) => Some(Value { scale: None, ..self.value(name, Some(0)) }),
            ("add", _) if instruction.mnemonic.ends_with("64") => self.sum(site, instruction),
            ("shl", _) => scaled(1u64.checked_shl(constant(operands.get(2))? as u32)?),
            ("mul", _) => scaled(constant(operands.get(2))?),
            ("ld", _) if instruction.mnemonic.ends_with("64") => {
                Some(Value { pointee: self.address(instruction).pointee?.load(self.debug), ..Value::default() })
            }
            _ => None,
        }
    }

    fn note_access(&mut self, site: SiteId, instruction: &Instruction) {
        // These update the element that they are passed. Any other function may be passed the end of a row.
        const UPDATING: [&str; 3] = ["tomic", "6__half", "13__nv_bfloat16"];
        let lineage = match instruction.opcode() {
            "st" if instruction.has("param") => {
                let value = register(instruction.operands.get(1)).map(|name| self.value(name, None));
                return self.passed.extend(value.map(|value| value.lineage));
            }
            "call" => {
                let callee =
                    instruction.operands.iter().find_map(|operand| register(Some(operand))).unwrap_or_default();
                let updates = UPDATING.iter().any(|part| callee.contains(part)) && !callee.contains("matrix");
                let first = std::mem::take(&mut self.passed).into_iter().next().filter(|_| updates);
                Lineage { subscripts: first.unwrap_or_default().subscripts, ..Lineage::default() }
            }
            "ld" | "st" | "atom" | "red" => self.address(instruction).lineage,
            _ => return,
        };
        if !lineage.subscripts.is_empty() || !lineage.variables.is_empty() {
            self.found.accesses.insert(site, lineage);
        }
    }

    fn visit(&mut self, site: SiteId, instruction: &'a Instruction) {
        self.note_access(site, instruction);
        let Some(target) = register(instruction.operands.first()).filter(|name| name.starts_with('%')) else { return };
        let mut value = self.result(site, instruction).unwrap_or_default();
        let held = self.function.into_iter().flat_map(|function| function.in_register(target));
        let is_pointer =
            |own: &&Variable| matches!(own.ty.and_then(|ty| self.debug.resolve(ty)), Some(Type::Pointer(_)));
        let variable = held.into_iter().find(is_pointer);
        if let Some(variable) = variable {
            value.pointee = variable.ty.and_then(|ty| Pointee::behind(self.debug, ty, &variable.name));
            value.lineage.subscripts.clear();
        }
        // A parameter that is never assigned to is described where it was passed.
        let name = value.pointee.as_ref().filter(|own| own.is_repeated && own.offset == 0).map(|own| &own.root);
        let is_set = variable.is_some() || instruction.opcode() == "mov" || instruction.has("param");
        if let Some(name) = name.filter(|_| is_set) {
            self.found.variables.insert(site, (name.clone(), false));
            value.lineage.variables.push(site);
        }
        self.values.insert(target, value);
    }
}

impl Pointers {
    /// Of the user's own code.
    pub fn of(kernel: &Kernel, cache: &SourceCache) -> Pointers {
        let mut found = Pointers::default();
        let sites: Vec<(SiteId, emulator::Site)> =
            kernel.sites().filter(|(_, site)| explain::device::is_users(site)).collect();
        for sites in sites.chunk_by(|one, other| std::ptr::eq(one.1.function, other.1.function)) {
            let debug = cache.debug_info(kernel, sites[0].1.unit);
            let function = debug.function(&sites[0].1.function.name);
            let is_local_array = |own: &Variable| {
                own.symbol.as_ref().is_some_and(|(symbol, _)| symbol.starts_with(DEPOT))
                    && matches!(own.ty.and_then(|ty| debug.resolve(ty)), Some(Type::Array(..) | Type::Record { .. }))
            };
            found.has_local_arrays |= function.is_some_and(|function| function.variables.iter().any(is_local_array));
            let mut walk =
                Walk { debug: &debug, function, values: FxHashMap::default(), passed: Vec::new(), found: &mut found };
            sites.iter().for_each(|(id, site)| walk.visit(*id, site.instruction));
        }
        found
    }
}
