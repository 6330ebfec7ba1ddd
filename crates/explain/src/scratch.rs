//! Lets `-G` builds of code with cooperative groups run.
//!
//! Each `this_thread_block()` takes the address of shared memory that the driver reserves, which the emulator lacks.
//! Only tiles of several warps use that memory. In other code an optimizer removes the instruction, but `-G` keeps it.

use debuginfo::DebugInfo;
use ptx::{Module, Number, Operand, Statement};

fn scratch_addresses(unit: &mut Module) -> impl Iterator<Item = &mut Operand> {
    let statements = unit.functions.iter_mut().flat_map(|function| function.body.iter_mut().flatten());
    let sources = statements.filter_map(|statement| match statement {
        Statement::Instruction(instruction) => instruction.operands.get_mut(1),
        _ => None,
    });
    sources.filter(|source| matches!(source, Operand::Name(name) if name == "%reserved_smem_offset_1"))
}

fn has_tiles_of_several_warps(unit: &Module) -> bool {
    let debug = DebugInfo::read(unit);
    let inlined = unit.functions.iter().filter_map(|own| debug.function(&own.name)).flat_map(|own| &own.inlined);
    let mut names = inlined.map(|call| &call.name).chain(unit.functions.iter().map(|own| &own.name));
    names.any(|name| name.contains("sync_warps"))
}

pub fn without_unused_scratch(mut unit: Module) -> Module {
    let is_literal = unit.target.iter().any(|word| word == "debug");
    if is_literal && scratch_addresses(&mut unit).count() > 0 && !has_tiles_of_several_warps(&unit) {
        scratch_addresses(&mut unit).for_each(|address| *address = Operand::Number(Number::Int(0)));
    }
    unit
}
