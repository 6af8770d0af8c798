"""What `autograd_meta_` leads to. The graph is never walked, so its size costs nothing."""

from __future__ import annotations

from functools import cache

from layout.abi import Field, Release, classes
from layout.decode.snapshot import Autograd, Region
from layout.decode.source import LeftOut
from layout.decode.walker import Walker, field_of, get, via
from layout.errors import MemoryFault

META, VIEW_META = "AutogradMeta", "DifferentiableViewMeta"


def is_decoded(release: Release) -> bool:
    """Whether autograd's structs are followed: only where a check has confirmed their layout."""
    return release.proves(META) and release.proves(VIEW_META)


@cache
def grad_fn_field(release: Release) -> Field:
    """The node's address: the whole of an intrusive_ptr, or the first half of a shared_ptr."""
    return next(each for each in release.struct(META)["grad_fn_"].walk() if each.is_pointer)


@cache
def base_fields(release: Release) -> tuple[Field, Field]:
    """Whether a view has a base for backward, and that base."""
    struct, traits = release.struct(VIEW_META), release.traits
    flag, value = (
        f"backward_info_.{each}" for each in (traits.optional_flag, traits.optional_value)
    )
    return struct[flag], struct[f"{value}.base_"]


def node_name(dynamic_type: str) -> str:
    """A node's class as Python names it, such as `MulBackward0`, without the namespaces."""
    return dynamic_type.rpartition("::")[2]


def autograd_of(walker: Walker, tensor: Region, version: int | None) -> Autograd | None:
    address = get(tensor, "autograd_meta_")
    if address and not is_decoded(walker.release):
        walker.notes.append(
            f"autograd_meta_ is not followed, as its layout is not proven for {walker.release}"
        )
        return None
    meta = _meta(walker, tensor, address)
    if meta is None:
        return None
    grad = _tensor_at(walker, meta, field_of(meta, "grad_"), "gradient")
    grad_fn, base = _grad_fn(walker, meta), None
    requires_grad = bool(get(meta, "requires_grad_") or grad_fn)
    is_leaf = grad_fn is None
    if meta.kind == VIEW_META:
        has_base, base_field = base_fields(walker.release)
        base = _tensor_at(walker, meta, base_field, "base") if has_base.read(meta.data) else None
        follows_base = base is not None and _requires_grad(walker, base)
        requires_grad |= follows_base
        if base and (grad_fn or follows_base) and get(meta, "attr_version_") != version:
            is_leaf = False
            walker.notes.append(
                "this view's data changed in place after it was made, so torch will replace its "
                "grad_fn when that is next asked for"
            )
    return Autograd(requires_grad, is_leaf, grad_fn, grad, base)


def _meta(walker: Walker, tensor: Region, address: int) -> Region | None:
    """The record, as the longer struct if it is a view's."""
    meta = walker.follow(tensor, "autograd_meta_", META, address)
    if meta is None:
        return None
    walker.dynamic_type(meta)
    is_view = get(meta, "is_view_") == 1
    if not walker.source.is_a(get(meta, "vptr"), classes.AUTOGRAD_META):
        return None
    if is_view and (whole := walker.follow(tensor, "autograd_meta_", VIEW_META, address)):
        del walker.regions[address, META]
        return whole
    return meta


def _grad_fn(walker: Walker, meta: Region) -> str | None:
    field = grad_fn_field(walker.release)
    address = field.read(meta.data)
    found = address and _class_at(walker, meta, field, classes.GRAPH_NODE)
    if not found:
        return "unknown" if address else None
    walker.labels[address] = f"{node_name(found)} at {address:#x}"
    return node_name(found)


def _tensor_at(walker: Walker, meta: Region, field: Field, role: str) -> int | None:
    """The address in an at::Tensor field. None if that is the undefined tensor's, or wrong."""
    address, found = field.read(meta.data), _class_at(walker, meta, field, classes.TENSOR)
    if found is None:
        return None
    is_undefined = found == classes.UNDEFINED_TENSOR
    walker.labels[address] = "the undefined tensor" if is_undefined else f"{role} at {address:#x}"
    return None if is_undefined else address


def _class_at(walker: Walker, meta: Region, field: Field, root: str) -> str | None:
    """The class of the object that a field points at. Only its vptr is read."""
    address, source = field.read(meta.data), walker.source
    try:
        vptr = source.word(address)
    except LeftOut as fault:
        walker.notes.append(f"{via(meta, field.path)} was not followed: {fault}")
        return None
    except MemoryFault:
        vptr = 0
    if source.is_a(vptr, root):
        return source.dynamic_type(vptr)
    pointer = via(meta, field.path)
    walker.problems.append(f"{pointer} points at {address:#x}, which is not a {root}")
    return None


def _requires_grad(walker: Walker, base: int) -> bool:
    """Whether a view's base requires grad. It is no view, so its own record has the answer."""
    release, source = walker.release, walker.source
    try:
        meta = source.word(base + release.struct("TensorImpl")["autograd_meta_"].offset)
        data = source.read(meta, release.struct(META).size) if meta else b""
    except MemoryFault:
        return False
    return any(
        f.read(data) for f in (release.struct(META)["requires_grad_"], grad_fn_field(release))
    )
