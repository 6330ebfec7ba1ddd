//! Walks the tree of debugging entries.

use crate::sections::{Sections, code_at};
use crate::types::Label;
use crate::{DebugInfo, Holder, InlinedCall, Member, Type, TypeId, Variable};
use gimli::{AttributeValue, DwAt, Reader as _};
use std::ops::Range;

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Entry<'u, 'a> = gimli::DebuggingInformationEntry<'u, 'u, Bytes<'a>>;

/// What the children of an entry belong to.
#[derive(Clone)]
enum Parent {
    Code(Code),
    Type(TypeId),
    Other,
}

/// A stretch of the statements of one of the module's functions.
#[derive(Clone)]
struct Code {
    function: usize,
    statements: Range<usize>,
    inlined_in: Option<usize>,
}

struct Walk<'a> {
    module: &'a ptx::Module,
    sections: &'a Sections<'a>,
    dwarf: &'a gimli::Dwarf<Bytes<'a>>,
    unit: &'a gimli::UnitHeader<Bytes<'a>>,
    abbreviations: &'a gimli::Abbreviations,
}

pub fn read(module: &ptx::Module, sections: &Sections, info: &mut DebugInfo) -> gimli::Result<()> {
    let section = |id: gimli::SectionId| gimli::Result::Ok(Bytes::new(sections.get(id.name()), gimli::LittleEndian));
    let dwarf = &gimli::Dwarf::load(section)?;
    let Some(unit) = &dwarf.units().next()? else { return Ok(()) };
    let abbreviations = &unit.abbreviations(&dwarf.debug_abbrev)?;
    let walk = Walk { module, sections, dwarf, unit, abbreviations };
    let (mut entries, mut parents) = (unit.entries(abbreviations), Vec::new());
    while let Some((descent, entry)) = entries.next_dfs()? {
        parents.truncate(parents.len().saturating_add_signed(descent - 1));
        let parent = parents.last().cloned().unwrap_or(Parent::Other);
        parents.push(walk.visit(entry, parent, info).unwrap_or(Parent::Other));
    }
    Ok(())
}

impl<'a> Walk<'a> {
    fn visit(&self, entry: &Entry<'a, 'a>, parent: Parent, info: &mut DebugInfo) -> Option<Parent> {
        match (entry.tag(), parent) {
            (gimli::DW_TAG_subprogram, _) => {
                let code = self.code(entry)?;
                self.function(&code, info).result = self.type_of(entry);
                Some(Parent::Code(code))
            }
            (gimli::DW_TAG_lexical_block, parent) => {
                let inlined_in = if let Parent::Code(outer) = parent { outer.inlined_in } else { None };
                Some(Parent::Code(Code { inlined_in, ..self.code(entry)? }))
            }
            (gimli::DW_TAG_inlined_subroutine, _) => {
                let (code, name) = (self.code(entry)?, self.name(entry).unwrap_or_default());
                let [file, line] = [gimli::DW_AT_call_file, gimli::DW_AT_call_line].map(|it| self.number(entry, it));
                let calls = &mut self.function(&code, info).inlined;
                calls.push(InlinedCall {
                    name,
                    statements: code.statements.clone(),
                    file: file? as u32,
                    line: line? as u32,
                });
                Some(Parent::Code(Code { inlined_in: Some(calls.len() - 1), ..code }))
            }
            (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter, Parent::Code(code)) => {
                let variable = self.variable(entry, code.statements.clone(), code.inlined_in)?;
                let function = self.function(&code, info);
                for (_, holder) in &variable.holders {
                    let Holder::Register(register) = holder else { continue };
                    let held = function.by_register.entry(register.clone()).or_default();
                    held.push(function.variables.len());
                    held.dedup();
                }
                function.variables.push(variable);
                None
            }
            (gimli::DW_TAG_variable, _) => {
                info.globals.extend(self.variable(entry, 0..usize::MAX, None).filter(|own| own.symbol.is_some()));
                None
            }
            (gimli::DW_TAG_enumerator, Parent::Type(owner)) => {
                let enumerator = (unscoped(&self.name(entry)?).to_owned(), self.constant(entry)? as i64);
                info.labels.get_mut(&owner)?.enumerators.push(enumerator);
                None
            }
            (gimli::DW_TAG_member | gimli::DW_TAG_inheritance, Parent::Type(owner)) => {
                let (name, offset, ty) = (self.name(entry), self.member_offset(entry)?, self.type_of(entry)?);
                if let Some(Type::Record { members, .. }) = info.types.get_mut(&owner) {
                    // nvcc describes a base class as a member with a name of its own making.
                    let name = name.filter(|name| !name.starts_with("__b_")).unwrap_or_default();
                    members.push(Member { name, offset, ty });
                }
                None
            }
            (gimli::DW_TAG_subrange_type, Parent::Type(owner)) => {
                let bound = || self.number(entry, gimli::DW_AT_upper_bound)?.checked_add(1);
                if let Some(Type::Array(_, lengths)) = info.types.get_mut(&owner) {
                    lengths.push(self.number(entry, gimli::DW_AT_count).or_else(bound).unwrap_or(0));
                }
                None
            }
            _ => {
                let id = TypeId(entry.offset().0);
                info.types.insert(id, self.declared_type(entry)?);
                let is_reference =
                    matches!(entry.tag(), gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type);
                info.labels.insert(id, Label { name: self.name(entry), is_reference, enumerators: Vec::new() });
                Some(Parent::Type(id))
            }
        }
    }

    /// An inlined function's variables keep their names and types with the function's declaration.
    fn attribute(&self, entry: &Entry<'a, 'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
        entry.attr_value(name).ok()?.or_else(|| {
            let AttributeValue::UnitRef(origin) = entry.attr_value(gimli::DW_AT_abstract_origin).ok()?? else {
                return None;
            };
            self.unit.entry(self.abbreviations, origin).ok()?.attr_value(name).ok()?
        })
    }

    fn number(&self, entry: &Entry<'a, 'a>, name: DwAt) -> Option<u64> {
        entry.attr_value_raw(name).ok()??.udata_value()
    }

    fn name(&self, entry: &Entry<'a, 'a>) -> Option<String> {
        let name = self.attribute(entry, gimli::DW_AT_name)?.string_value(&self.dwarf.debug_str)?;
        Some(name.to_string_lossy().into_owned())
    }

    fn type_of(&self, entry: &Entry<'a, 'a>) -> Option<TypeId> {
        match self.attribute(entry, gimli::DW_AT_type)? {
            AttributeValue::UnitRef(offset) => Some(TypeId(offset.0)),
            AttributeValue::DebugInfoRef(offset) => Some(TypeId(offset.0)),
            _ => None,
        }
    }

    fn code(&self, entry: &Entry<'a, 'a>) -> Option<Code> {
        let place = |name| match entry.attr_value(name).ok()?? {
            AttributeValue::Addr(address) => code_at(address),
            _ => None,
        };
        let ((function, start), (_, end)) = (place(gimli::DW_AT_low_pc)?, place(gimli::DW_AT_high_pc)?);
        (function < self.module.functions.len()).then_some(Code { function, statements: start..end, inlined_in: None })
    }

    fn function<'i>(&self, code: &Code, info: &'i mut DebugInfo) -> &'i mut crate::Function {
        info.functions.entry(self.module.functions[code.function].name.clone()).or_default()
    }

    fn constant(&self, entry: &Entry<'a, 'a>) -> Option<u64> {
        match entry.attr_value_raw(gimli::DW_AT_const_value).ok()?? {
            AttributeValue::Sdata(value) => Some(value as u64),
            AttributeValue::Block(bytes) if bytes.len() <= 8 => {
                Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
            }
            other => other.udata_value(),
        }
    }

    fn member_offset(&self, entry: &Entry<'a, 'a>) -> Option<u64> {
        let location = self.attribute(entry, gimli::DW_AT_data_member_location)?;
        location.udata_value().or_else(|| added(location.exprloc_value()?.0))
    }

    fn declared_type(&self, entry: &Entry<'a, 'a>) -> Option<Type> {
        let bytes = || self.number(entry, gimli::DW_AT_byte_size);
        Some(match entry.tag() {
            gimli::DW_TAG_base_type => match gimli::DwAte(self.number(entry, gimli::DW_AT_encoding)? as u8) {
                gimli::DW_ATE_boolean => Type::Bool,
                gimli::DW_ATE_float => Type::Float { bytes: bytes()? },
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Type::Integer { bytes: bytes()?, signed: true },
                _ => Type::Integer { bytes: bytes()?, signed: false },
            },
            gimli::DW_TAG_enumeration_type => Type::Integer { bytes: bytes()?, signed: true },
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                Type::Pointer(self.type_of(entry))
            }
            gimli::DW_TAG_array_type => Type::Array(self.type_of(entry)?, Vec::new()),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                Type::Record { bytes: bytes()?, members: Vec::new() }
            }
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => Type::Alias(self.type_of(entry)?),
            _ => return None,
        })
    }

    /// The expressions for all the places that a variable has in its life, each with its statements.
    fn locations(&self, entry: &Entry<'a, 'a>) -> Option<Vec<(Range<usize>, Bytes<'a>)>> {
        let location = entry.attr_value(gimli::DW_AT_location).ok()??;
        let AttributeValue::LocationListsRef(offset) = location else {
            return Some(vec![(0..usize::MAX, location.exprloc_value()?.0)]);
        };
        let (mut list, mut found) =
            (self.dwarf.locations.raw_locations(offset, self.unit.encoding()).ok()?, Vec::new());
        while let Ok(Some(gimli::RawLocListEntry::AddressOrOffsetPair { begin, end, data })) = list.next() {
            let [begin, end] = [begin, end].map(|address| code_at(address).map_or(0, |(_, statement)| statement));
            found.push((begin..end, data.0));
        }
        Some(found)
    }

    fn variable(&self, entry: &Entry<'a, 'a>, scope: Range<usize>, inlined_in: Option<usize>) -> Option<Variable> {
        let mut variable = Variable {
            name: self.name(entry)?,
            ty: self.type_of(entry),
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            scope,
            symbol: None,
            holders: Vec::from_iter(self.constant(entry).map(|bits| (0..usize::MAX, Holder::Constant(bits)))),
            line: self.attribute(entry, gimli::DW_AT_decl_line).and_then(|line| line.udata_value()).unwrap_or(0) as u32,
            inlined_in,
        };
        for (statements, mut expression) in self.locations(entry).unwrap_or_default() {
            let holder = match expression.read_u8().map(gimli::DwOp) {
                Ok(gimli::DW_OP_regx) => register_name(expression).map(Holder::Register),
                Ok(gimli::DW_OP_constu) => expression.read_uleb128().ok().map(Holder::Constant),
                Ok(gimli::DW_OP_consts) => expression.read_sleb128().ok().map(|value| Holder::Constant(value as u64)),
                Ok(gimli::DW_OP_addr) => {
                    let symbol = expression.read_u64().ok().and_then(|address| self.sections.symbol(address));
                    variable.symbol = symbol.map(|name| (name.to_owned(), added(expression).unwrap_or(0)));
                    continue;
                }
                _ => None,
            };
            variable.holders.push((statements, holder.unwrap_or(Holder::Unknown)));
        }
        Some(variable)
    }
}

fn added(mut expression: Bytes) -> Option<u64> {
    (expression.read_u8().ok()? == gimli::DW_OP_plus_uconst.0).then(|| expression.read_uleb128().ok())?
}

/// The register's number spells its name. More after it would mean that it holds only a piece of the variable.
fn register_name(mut expression: Bytes) -> Option<String> {
    let letters = expression.read_uleb128().ok().filter(|_| expression.is_empty())?.to_be_bytes();
    Some(String::from_utf8_lossy(&letters).trim_start_matches('\0').to_owned())
}

/// nvcc mangles the enumerators of a scoped enumeration: `Mode::Add` is `_ZN4Mode3AddE`.
fn unscoped(name: &str) -> &str {
    let Some(parts) = name.strip_prefix("_Z").and_then(|rest| rest.strip_suffix('E')) else { return name };
    let mut splits = parts.char_indices().map(|(at, _)| parts.split_at(at));
    splits.find(|(before, last)| before.ends_with(&last.len().to_string())).map_or(name, |(_, last)| last)
}
