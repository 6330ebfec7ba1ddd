"""Has Numba describe a kernel's variables so that the debugger can read them.

Numba splits a variable into one version for each assignment, clears each after its last use, and loses some in its
debug information. So each assignment also stores to one place that is the variable's own, and only that is described.
"""

from __future__ import annotations

from typing import Any

from .settings import setting


def source_name(variable: Any) -> str:
    return str(variable.name).partition(".")[0]


def is_plumbing(assignment: Any) -> bool:
    """Where paths meet, Numba copies one version of a variable to another, or gives one no value."""
    value = assignment.value
    if type(value).__name__ == "Var":
        return source_name(value) == source_name(assignment.target)
    return type(value).__name__ == "Expr" and value.op in ("null", "undef")


def shown_type(lowerer: Any, name: str) -> Any:
    """One that holds the values of all the variable's versions, if there is one and it is data."""
    from numba.cuda import types

    versions = {types.unliteral(kind) for own, kind in lowerer.fndesc.typemap.items() if own.partition(".")[0] == name}
    kind = lowerer.context.typing_context.unify_types(*versions)
    element = kind.dtype if isinstance(kind, types.UniTuple) else kind
    is_data = isinstance(element, (types.Integer, types.Float, types.Boolean)) or isinstance(kind, types.Array)
    return kind if is_data else None


def declare(lowerer: Any, name: str, kind: Any, position: int | None) -> Any:
    from llvmlite import ir
    from numba.cuda import debuginfo

    model, builder = lowerer.context.data_model_manager[kind], lowerer.builder
    layout = model.get_data_type()
    with debuginfo.suspend_emission(builder), builder.goto_entry_block():
        place = builder.alloca(layout)
        # A variable whose address is taken stays in memory.
        builder.asm(ir.FunctionType(ir.VoidType(), [place.type]), "", "l", [place], side_effect=True)
    size = lowerer.context.get_abi_sizeof(layout)
    debuginfo.DIBuilder.mark_variable(lowerer.debuginfo, builder, place, name, layout, size, lowerer.loc.line, model, position)
    return place


def mirror(lowerer: Any, assignment: Any) -> None:
    name = source_name(assignment.target)
    kind = shown_type(lowerer, name) if name.isidentifier() and not is_plumbing(assignment) else None
    if kind is None:
        return
    places = vars(lowerer).setdefault("cuwhy_places", {})
    if name not in places:
        arguments = list(lowerer.func_ir.arg_names)
        places[name] = declare(lowerer, name, kind, arguments.index(name) + 1 if name in arguments else None)
    own, context, builder = assignment.target.name, lowerer.context, lowerer.builder
    given = context.cast(builder, lowerer.loadvar(own), lowerer.typeof(own), kind)
    builder.store(context.data_model_manager[kind].as_data(builder, given), places[name])


def set_up(lowering: Any) -> None:
    if not setting("is_debugged"):
        return
    from numba.cuda import debuginfo

    lower = lowering.CUDALower.lower_inst

    def lower_and_mirror(self: Any, instruction: Any) -> None:
        lower(self, instruction)
        is_described = self.context.enable_debuginfo and isinstance(self.debuginfo, debuginfo.CUDADIBuilder)
        if is_described and type(instruction).__name__ == "Assign":
            mirror(self, instruction)

    lowering.CUDALower.lower_inst = lower_and_mirror
    debuginfo.CUDADIBuilder.mark_variable = debuginfo.CUDADIBuilder.update_variable = lambda *_given, **_named: None
