//! Turns operands into registers of the right class, and results back into the registers that PTX names.

use super::builder::Builder;
use super::{Constant, Lowered, Refusal, malformed};
use crate::address;
use crate::code::{Code, Special, Symbol, literal_bits};
use crate::lanes::{Class, Reg, ops};
use analysis::Binding;
use ptx::{Operand, Space, type_bits};

pub(super) fn class_of(ty: &str) -> Lowered<Class> {
    type_bits(ty).filter(|&bits| bits <= 64).map_or_else(malformed, |bits| Ok(Class::of_bits(bits)))
}

/// Splits `%r1.b0` into the name and `.b0`.
pub(super) fn split_selector(name: &str) -> (&str, &str) {
    name.find('.').map_or((name, ""), |dot| name.split_at(dot))
}

impl<'a> Builder<'a, '_> {
    pub fn declared(&self, name: &str) -> Option<(usize, u32, &'a ptx::Variable)> {
        match self.names.lookup(self.statement, name)? {
            Binding::Declared { declaration, member } => {
                Some((declaration, member, self.names.declarations()[declaration]))
            }
            Binding::Statement(_) => None,
        }
    }

    /// A register's parts: one, a vector's elements, or the halves of 128 bits.
    pub fn parts(&mut self, name: &str) -> Option<Vec<Reg>> {
        let (name, selector) = split_selector(name);
        let (declaration, member, variable) =
            self.declared(name).filter(|(_, _, variable)| variable.space == Space::Reg)?;
        let bits = type_bits(&variable.ty)?;
        let component =
            ["xr", "yg", "zb", "wa"].iter().position(|letters| selector.len() == 2 && letters.contains(&selector[1..]));
        let parts = match component.filter(|_| variable.vector > 1) {
            Some(component) => component as u32..component as u32 + 1,
            None => 0..variable.vector.min(8) * bits.div_ceil(64),
        };
        Some(parts.map(|part| self.register((declaration, member, part), Class::of_bits(bits))).collect())
    }

    fn single(&mut self, name: &str) -> Option<Reg> {
        self.parts(name).filter(|parts| parts.len() == 1).map(|parts| parts[0])
    }

    /// The value of a name, in whatever class it comes.
    pub fn value(&mut self, name: &str) -> Lowered<Reg> {
        if let Some(reg) = self.single(name) {
            return Ok(reg);
        }
        if let Some((declaration, _, variable)) = self.declared(name) {
            return match (self.frame.get(&declaration), variable.space) {
                (Some(&offset), _) => self.frame_address(offset, variable.bytes(), None),
                (_, Space::Param) if self.function.is_kernel && declaration < self.function.params.len() => {
                    let offset = self.linker.program.params[declaration].start as u64;
                    Ok(self.constant(address::PARAMS + offset, Class::Wide))
                }
                _ => self.shared_address(variable),
            };
        }
        let module = self.linker.module;
        match module.resolve(self.unit, name) {
            Some(&Symbol::Declared(unit, index)) => self.shared_address(&module.units()[unit].variables[index]),
            Some(symbol) => Ok(self.constant(module.address_of(symbol).unwrap_or(0), Class::Wide)),
            None => self.special(name).ok_or_else(|| Refusal(format!("`{name}`, which no PTX of the program defines"))),
        }
    }

    fn shared_address(&mut self, variable: &ptx::Variable) -> Lowered<Reg> {
        if variable.space != Space::Shared {
            return Err(Refusal(format!("the address of `{}`", variable.name)));
        }
        let index = self.linker.shared_variable(variable);
        Ok(self.known(Constant::Shared(index), Class::Narrow))
    }

    fn special(&mut self, name: &str) -> Option<Reg> {
        let (stem, selector) = split_selector(name);
        let axis = [".x", ".y", ".z"].iter().position(|&axis| axis == selector);
        let mask = |below, this, above| Special::LaneMask { below, this, above };
        let special = match stem {
            "%tid" => Special::Thread(axis?),
            "%ntid" => Special::BlockShape(axis?),
            "%ctaid" => Special::Block(axis?),
            "%nctaid" => Special::GridShape(axis?),
            "%clusterid" => Special::Cluster(axis?),
            "%nclusterid" => Special::ClusterCount(axis?),
            "%cluster_ctaid" => Special::BlockInCluster(axis?),
            "%cluster_nctaid" => Special::ClusterShape(axis?),
            "%cluster_ctarank" => Special::RankInCluster,
            "%cluster_nctarank" => Special::ClusterSize,
            "%is_explicit_cluster" => {
                let size = self.produce(Code::Special(Special::ClusterSize), Class::Narrow, &[]);
                return Some(self.apply_with(&ops::NE_32, size, 1));
            }
            "%laneid" => Special::Lane,
            "%warpid" => Special::Warp,
            "%lanemask_eq" => mask(false, true, false),
            "%lanemask_lt" => mask(true, false, false),
            "%lanemask_le" => mask(true, true, false),
            "%lanemask_gt" => mask(false, false, true),
            "%lanemask_ge" => mask(false, true, true),
            "%smid" => Special::Multiprocessor,
            "%clock" | "%globaltimer_lo" => Special::Clock,
            "%clock64" | "%globaltimer" => return Some(self.produce(Code::Special(Special::Clock), Class::Wide, &[])),
            "%clock_hi" | "%globaltimer_hi" => {
                let whole = self.special("%clock64")?;
                return Some(self.apply(&ops::HIGH_HALF, &[whole]));
            }
            "%envreg1" => Special::GridWorkspace { high: true },
            "%envreg2" => Special::GridWorkspace { high: false },
            "%dynamic_smem_size" => Special::DynamicShared,
            "%total_smem_size" | "%aggr_smem_size" => Special::TotalShared,
            "WARP_SZ" => return Some(self.constant(32, Class::Narrow)),
            "%nwarpid" => return Some(self.constant(64, Class::Narrow)),
            "%nsmid" => return Some(self.constant(crate::Gpu::emulated().multiprocessors.into(), Class::Narrow)),
            "%gridid" => return Some(self.constant(1, Class::Wide)),
            _ => return None,
        };
        Some(self.produce(Code::Special(special), Class::Narrow, &[]))
    }

    pub fn convert(&mut self, reg: Reg, class: Class, signed: bool) -> Lowered<Reg> {
        Ok(match (self.class(reg), class) {
            (from, to) if from == to => reg,
            (Class::Wide, Class::Narrow) => self.apply(&ops::NARROW, &[reg]),
            (Class::Narrow, Class::Wide) => self.apply(if signed { &ops::WIDEN_S32 } else { &ops::WIDEN_U32 }, &[reg]),
            _ => return malformed(),
        })
    }

    /// An operand as a value of the named type.
    pub fn source(&mut self, operand: &Operand, ty: &str) -> Lowered<Reg> {
        let class = class_of(ty)?;
        let reg = match operand {
            Operand::Number(number) => return Ok(self.constant(literal_bits(*number, ty), class)),
            Operand::Name(name) if name == "_" => return Ok(self.constant(0, class)),
            Operand::Name(name) | Operand::Negated(name) | Operand::Not(name) | Operand::Offset(name, _) => {
                self.value(name)?
            }
            Operand::Vector(elements) if elements.len() == 1 => return self.source(&elements[0], ty),
            _ => return malformed(),
        };
        let reg = self.convert(reg, class, false)?;
        Ok(match (operand, class) {
            (Operand::Not(_), Class::Predicate) => self.apply(&ops::NOT_PRED, &[reg]),
            (Operand::Offset(_, offset), Class::Narrow) => self.apply_with(&ops::ADD_32, reg, *offset as u64),
            (Operand::Offset(_, offset), Class::Wide) => self.apply_with(&ops::ADD_64, reg, *offset as u64),
            (Operand::Not(_) | Operand::Offset(..), _) => return malformed(),
            _ => reg,
        })
    }

    pub fn nth(&mut self, operands: &[Operand], index: usize, ty: &str) -> Lowered<Reg> {
        operands.get(index).map_or_else(malformed, |operand| self.source(operand, ty))
    }

    /// Every register and number in an operand, each in its own class.
    pub fn flattened(&mut self, operand: &Operand) -> Lowered<Vec<Reg>> {
        match operand {
            Operand::Vector(elements) | Operand::Indexed(elements) | Operand::List(elements) => {
                Ok(elements.iter().map(|element| self.flattened(element)).collect::<Lowered<Vec<_>>>()?.concat())
            }
            Operand::Name(name) | Operand::Address { base: Some(name), offset: 0 } => match self.parts(name) {
                Some(parts) => Ok(parts),
                None => Ok(vec![self.value(name)?]),
            },
            Operand::Number(ptx::Number::F64(_)) => Ok(vec![self.source(operand, "f64")?]),
            _ => Ok(vec![self.source(operand, "b32")?]),
        }
    }

    /// The elements of a source operand that is a scalar, a vector in braces, or a vector register.
    pub fn sources(&mut self, operand: Option<&Operand>, ty: &str) -> Lowered<Vec<Reg>> {
        match operand {
            Some(Operand::Vector(elements)) => elements.iter().map(|element| self.source(element, ty)).collect(),
            Some(Operand::Name(name)) if self.parts(name).is_some_and(|parts| parts.len() > 1) => {
                let class = class_of(ty)?;
                self.parts(name).unwrap_or_default().into_iter().map(|part| self.convert(part, class, false)).collect()
            }
            Some(operand) => Ok(vec![self.source(operand, ty)?]),
            None => malformed(),
        }
    }

    /// The registers that an operand names as results; `None` for each `_`.
    pub fn destinations(&mut self, operand: Option<&Operand>) -> Lowered<Vec<Option<Reg>>> {
        match operand {
            Some(Operand::Name(name)) if name == "_" => Ok(vec![None]),
            Some(Operand::Name(name)) => {
                self.parts(name).map_or_else(malformed, |parts| Ok(parts.into_iter().map(Some).collect()))
            }
            Some(Operand::Pair(first, second)) => {
                Ok([self.destinations(Some(first))?, self.destinations(Some(second))?].concat())
            }
            Some(Operand::Vector(elements)) => Ok(elements
                .iter()
                .map(|element| self.destinations(Some(element)))
                .collect::<Lowered<Vec<_>>>()?
                .concat()),
            _ => malformed(),
        }
    }

    /// Puts a value in a destination. If the last operation has just made it as a temporary, that writes there instead.
    pub fn deliver(&mut self, to: Option<Reg>, value: Reg, signed: bool) -> Lowered {
        let Some(to) = to else { return Ok(()) };
        let value = self.convert(value, self.class(to), signed)?;
        let fresh = self.fresh.contains(&value);
        match self.draft.ops.last_mut().filter(|op| fresh && (op.outputs.len() == 1 || !op.inputs.contains(&to))) {
            Some(op) if op.outputs.contains(&value) && !op.inputs.contains(&value) => {
                op.outputs.iter_mut().filter(|output| **output == value).for_each(|output| *output = to);
            }
            _ => self.copy(to, value),
        }
        Ok(())
    }

    pub fn assign(&mut self, operand: Option<&Operand>, value: Reg, signed: bool) -> Lowered {
        self.assign_all(operand, &[value], signed)
    }

    /// Values beyond the operand's registers are dropped.
    pub fn assign_all(&mut self, operand: Option<&Operand>, values: &[Reg], signed: bool) -> Lowered {
        let destinations = self.destinations(operand)?;
        if destinations.len() > values.len() {
            return malformed();
        }
        destinations.into_iter().zip(values).try_for_each(|(to, &value)| self.deliver(to, value, signed))
    }

    /// Emits an operation with results of the given classes, and assigns them.
    pub fn emit_into(
        &mut self,
        code: Code,
        operand: Option<&Operand>,
        classes: &[Class],
        inputs: &[Reg],
        signed: bool,
    ) -> Lowered {
        let outputs: Vec<Reg> = classes.iter().map(|&class| self.temporary(class)).collect();
        self.emit(code, &outputs, inputs);
        self.assign_all(operand, &outputs, signed)
    }
}
