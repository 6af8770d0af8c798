"""Hold the decoder to torch's public API, on tensors made for the purpose.

Most of its accessors leave traces, so only `shape_of` is ever called on a user's tensor.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any, NamedTuple

from layout.decode.objects import decode_tensor
from layout.decode.snapshot import Symbolic, TensorSnapshot
from layout.decode.source import Source
from layout.decode.walker import get

Shape = tuple[Sequence[Any], Sequence[Any], Sequence[Any]]
"""Sizes, strides, and the offset in a list of its own."""


class Fact(NamedTuple):
    """What the bytes say about one field, and what torch says."""

    struct: str
    field: str
    decoded: object
    real: object

    @property
    def holds(self) -> bool:
        return self.decoded == self.real


def probe_facts(torch: Any, source: Source) -> Iterator[Fact]:
    """Check a few plain tensors, which between them give each field distinct values."""

    def empty(*sizes: int, dtype: Any = torch.float32, device: str = "cpu") -> Any:
        return torch.empty(sizes, dtype=dtype, device=device)

    for tensor in (
        empty(2, 3, 5, dtype=torch.int16).fill_(1).fill_(2),
        empty(4, 7, dtype=torch.float64).requires_grad_()[1:, 2:].t(),
        empty(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        empty(2, 3, 4, 5, 6).contiguous(memory_format=torch.channels_last_3d),
        empty(1, 2, 3, 4, 5, 6, 7, dtype=torch.bfloat16, device="meta")[0:, 1:],
        torch.frombuffer(bytearray(8), dtype=torch.complex64).conj(),
    ):
        snapshot = decode_tensor(source, tensor._cdata)
        yield Fact("TensorImpl", "policy bits", "; ".join(snapshot.notes) or "clear", "clear")
        yield from facts(torch, tensor, snapshot)


def symbolic_facts(torch: Any, source: Source) -> Iterator[Fact]:
    """Check a symbolic shape, once torch has filled in its count of elements."""
    tensor = fake(torch.empty(2, 3, 5, dtype=torch.float32, device="cpu"))
    has_numel = not isinstance(tensor.numel(), int)
    snapshot = decode_tensor(source, tensor._cdata)
    yield from facts(torch, tensor, snapshot)
    yield Fact("TensorImpl", "numel_ is symbolic", snapshot.numel == Symbolic(), has_numel)


def fake(real: Any, symbolic: bool = True) -> Any:
    """Make a fake tensor like `real`. The first one takes seconds, for all that it imports."""
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    shape_env = ShapeEnv() if symbolic else None
    if "shape_env" in signature(FakeTensorMode.__init__).parameters:
        return FakeTensorMode(shape_env=shape_env).from_tensor(real)
    return FakeTensorMode().from_tensor(real, shape_env=shape_env)


def facts(torch: Any, tensor: Any, snapshot: TensorSnapshot) -> Iterator[Fact]:
    """Compare all that the API tells of any healthy tensor with a snapshot taken before."""
    for field, decoded, real in _of_tensor(torch, tensor, snapshot):
        yield Fact("TensorImpl", field, decoded, real)
    if tensor.is_nested or tensor.layout != torch.strided:
        return
    yield Fact("TensorImpl", "storage_ is set", snapshot.storage is not None, True)
    if snapshot.storage and type(tensor) is torch.Tensor and not tensor._is_zerotensor():
        decoded = snapshot.storage
        real = untyped(getattr(tensor, "untyped_storage", tensor.storage)())
        yield Fact("TensorImpl", "storage_", hex(decoded.address), hex(real._cdata))
        yield Fact("StorageImpl", "size_bytes_", decoded.nbytes, real.nbytes())
        yield Fact("StorageImpl", "data_ptr_", hex(decoded.data_ptr), hex(real.data_ptr()))
        yield Fact("StorageImpl", "data_ptr_.device_", decoded.device, str(real.device))
        if hasattr(real, "resizable"):
            yield Fact("StorageImpl", "resizable_", decoded.resizable, real.resizable())


def shape_of(torch: Any, tensor: Any) -> Shape:
    """Ask torch for a shape. These three accessors leave no trace, even on a symbolic tensor."""
    base = torch.Tensor
    return base.size(tensor), base.stride(tensor), [base.storage_offset(tensor)]


def shape_facts(snapshot: TensorSnapshot, shape: Shape) -> Iterator[Fact]:
    decoded = snapshot.sizes, snapshot.strides, [snapshot.storage_offset]
    for field, *both in zip(("sizes", "strides", "storage_offset_"), decoded, shape, strict=True):
        yield Fact("TensorImpl", field, *map(_outline, both))


def untyped(storage: Any) -> Any:
    """Find the storage inside a TypedStorage, whose own accessor warns that it is deprecated."""
    inside = vars(storage)
    return inside.get("_untyped_storage", inside.get("_storage", storage))


def _of_tensor(torch: Any, tensor: Any, snapshot: TensorSnapshot) -> Iterator[tuple[str, Any, Any]]:
    flags, region = snapshot.flags, snapshot.regions[0]
    yield "broken invariants", "; ".join(snapshot.problems) or "none", "none"
    yield "data_type_", f"torch.{snapshot.dtype}", str(tensor.dtype)
    yield "itemsize", snapshot.itemsize, tensor.element_size()
    keys = f"DispatchKeySet({', '.join(snapshot.dispatch_keys)})"
    yield "key_set_", keys, str(torch._C._dispatch_keys(tensor))
    yield "version_counter_", snapshot.version, None if tensor.is_inference() else tensor._version
    if hasattr(tensor, "_use_count"):
        yield "strong count", snapshot.use_count, tensor._use_count()
    if tensor.requires_grad:
        yield "autograd_meta_ is set", bool(get(region, "autograd_meta_")), True
    # Some releases keep an ownership flag in the pointer's low bit.
    slot = snapshot.release.pyobj
    yield slot.path, hex(slot.read(region.data) & ~1), hex(id(tensor))
    if not flags["device_policy_"]:
        yield "device_opt_", snapshot.device, str(tensor.device)
    if tensor.is_nested:
        return
    if tensor.layout != torch.strided:
        yield "sizes", snapshot.sizes, tuple(tensor.size())
        yield "numel_", snapshot.numel, tensor.numel()
        return
    yield from (fact[1:] for fact in shape_facts(snapshot, shape_of(torch, tensor)))
    if not flags["has_symbolic_sizes_strides_"]:
        yield "numel_", snapshot.numel, tensor.numel()
        for flag, memory_format in (
            ("is_contiguous_", torch.contiguous_format),
            ("is_channels_last_contiguous_", torch.channels_last),
            ("is_channels_last_3d_contiguous_", torch.channels_last_3d),
        ):
            yield flag, flags[flag], tensor.is_contiguous(memory_format=memory_format)


def _outline(numbers: Any) -> tuple[object, ...]:
    return tuple(number if isinstance(number, int) else Symbolic() for number in numbers)
