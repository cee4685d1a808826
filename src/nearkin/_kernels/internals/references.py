"""Named tuples that Python hands to a kernel are passed on as one pointer.

Numba would pass a collector field by field, and copy every field at every call and assignment.
Writing that code, and optimising it away again, makes a kernel slower to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)


class Reference(types.Type):
    """The Numba type of a pointer to a named tuple. Kernels can only read its fields by name."""

    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(f"&{target}")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> Any:
        return "Reference", (self.target,)

    def field_type(self, name: str) -> Any:
        return by_reference(self.target[self.target.fields.index(name)])

    def emit_field(self, builder: Any, pointer: Any, name: str) -> Any:
        address = cgutils.gep_inbounds(builder, pointer, 0, self.target.fields.index(name))
        return address if isinstance(self.field_type(name), Reference) else builder.load(address)


def by_reference(kind: Any) -> Any:
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


def mark_constant(module: ir.Module, target_data: Any) -> None:
    """Tell LLVM that nothing writes to these tuples, so that it may keep fields in registers."""
    for function in module.functions:
        for argument in function.args:
            if fields := getattr(argument.type, "tuple_fields", None):
                argument.add_attribute("noalias")
                argument.attributes.align = fields.get_abi_alignment(target_data)
                argument.attributes.dereferenceable = fields.get_abi_size(target_data)


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        fields = manager.lookup(kind.target).get_value_type()
        pointer = ir.PointerType(fields)
        pointer.tuple_fields = fields
        super().__init__(manager, kind, pointer)


@unbox(Reference)
def _unbox(kind: Reference, python_object: Any, context: Any) -> NativeValue:
    native = context.unbox(kind.target, python_object)
    return NativeValue(cgutils.alloca_once_value(context.builder, native.value), native.is_error)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return kind.field_type(name) if name in kind.target.fields else None


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    return kind.emit_field(builder, pointer, name)
