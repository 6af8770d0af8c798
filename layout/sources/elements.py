"""A tensor's values, copied out of a target into numpy arrays."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from layout.abi.classes import DENSE_TENSORS
from layout.abi.rtti import Read
from layout.decode.invariants import STALE_FLAG
from layout.decode.snapshot import TensorSnapshot
from layout.errors import LayoutError, MemoryFault
from layout.rules import key_set, overlap
from layout.rules.bfloat16 import from_bfloat16
from layout.rules.geometry import Geometry

_BLOCK = 4 * 2**20
_LARGEST_EXPANSION = 2**28
"""The bytes that a tensor may fill by repeating its storage's elements, as `expand` does."""
_HIGHEST_RANK = 64 if int(np.__version__.partition(".")[0]) > 1 else 32
_PREVIEWED = 3000


class NoValues(LayoutError):
    """A tensor's values cannot be had. The message says why."""

    def __init__(self, reason: object) -> None:
        super().__init__(f"its values cannot be read: {reason}")


class Memory(Protocol):
    @property
    def read(self) -> Read: ...


class _Float8(NamedTuple):
    mantissa_bits: int
    bias: int
    specials: dict[int, float]


_FLOAT8 = {
    "float8_e4m3fn": _Float8(3, 7, {0x7F: math.nan, 0xFF: math.nan}),
    "float8_e4m3fnuz": _Float8(3, 8, {0x80: math.nan}),
    "float8_e5m2fnuz": _Float8(2, 16, {0x80: math.nan}),
}
_WIDENED = {"bfloat16": "float32", "float8_e5m2": "float32", "complex32": "complex64"}
_WIDENED |= dict.fromkeys(_FLOAT8, "float32")
_QUANTIZED = {"qint8": "int8", "quint8": "uint8", "qint32": "int32"}


class Elements:
    """A tensor's elements. Unless all are in CPU memory, this or a later read raises NoValues."""

    def __init__(self, target: Memory, tensor: TensorSnapshot) -> None:
        if reason := _obstacle(tensor):
            raise NoValues(reason)
        assert tensor.storage is not None
        self._target, self._tensor, self._name = target, tensor, str(tensor.dtype)
        self.sizes = cast("tuple[int, ...]", tensor.sizes)
        self._steps = tuple(cast(int, stride) * tensor.itemsize for stride in tensor.strides)
        self._first = tensor.storage.data_ptr + cast(int, tensor.storage_offset) * tensor.itemsize
        self._bits = np.dtype(f"V{tensor.itemsize}")
        self.note: str | None = None
        """How the array's dtype differs from the tensor's."""
        if self._name in _WIDENED:
            self.note = f"numpy has no {self._name}, so the values are {_WIDENED[self._name]}"
        elif self._name in _QUANTIZED:
            self.note = "the values are the stored integers, before scale and zero point"
        elif not _is_numpys(self._name):
            self.note = f"numpy has no {self._name}, so the values are its bits, as integers"

    def all(self) -> NDArray[Any]:
        """A contiguous copy of every element."""
        nbytes = math.prod(self.sizes) * self._bits.itemsize
        span = _reach(self.sizes, self._steps) + self._bits.itemsize
        if nbytes > max(span, _LARGEST_EXPANSION):
            raise NoValues(f"it repeats {span:,} bytes of storage to fill {nbytes:,}")
        try:
            if nbytes:  # Before allocating as much as untrusted sizes ask for.
                self._target.read(self._first + span - 1, 1)
            bits = np.empty(self.sizes, self._bits)
            if nbytes:
                self._copy(bits, self._first)
        except (MemoryFault, MemoryError, ValueError) as error:
            raise NoValues(error) from None
        return self._convert(bits)

    def corners(self, most: int = 1000) -> tuple[NDArray[Any], int]:
        """The elements to print, and how many of them are at each end of a long dimension.

        Such a dimension has one more in the middle, which numpy will print as `...`. A tensor of up
        to `most` elements comes whole.
        """
        if math.prod(self.sizes) <= most:
            return self.all(), max(self.sizes, default=1)
        for edge in (3, 2, 1):
            shape = [min(size, 2 * edge + 1) for size in self.sizes]
            if math.prod(shape) <= _PREVIEWED:
                break
        else:
            raise NoValues("it has too many dimensions to print; save them instead")
        addresses = [self._first]
        for size, step, kept in zip(self.sizes, self._steps, shape, strict=True):
            indexes = [i if i <= edge else size - kept + i for i in range(kept)]
            addresses = [address + i * step for address in addresses for i in indexes]
        try:
            data = b"".join(self._target.read(each, self._bits.itemsize) for each in addresses)
        except MemoryFault as fault:
            raise NoValues(fault) from None
        return self._convert(np.frombuffer(data, self._bits).reshape(shape)), edge

    def _copy(self, out: NDArray[Any], address: int) -> None:
        """Fill `out`, halving it until a piece is dense and small enough to read at once."""
        span = _reach(out.shape, self._steps) + out.itemsize
        if span <= min(_BLOCK, max(256 * out.nbytes, 2**16)):
            steps = [
                step if size > 1 else 0 for size, step in zip(out.shape, self._steps, strict=True)
            ]
            out[...] = np.ndarray(out.shape, out.dtype, self._target.read(address, span), 0, steps)
            return
        dim = max(range(out.ndim), key=lambda d: (out.shape[d] - 1) * self._steps[d])
        half = out.shape[dim] // 2
        low, high = np.split(out, [half], dim)
        self._copy(low, address)
        self._copy(high, address + half * self._steps[dim])

    def _convert(self, bits: NDArray[Any]) -> NDArray[Any]:
        values = _numbers(bits.reshape(-1), self._name)
        # These views leave the bytes alone, and set a bit that asks every reader to do the work.
        if key_set.CONJUGATE in self._tensor.dispatch_keys and values.dtype.kind == "c":
            values = values.conj()
        if key_set.NEGATIVE in self._tensor.dispatch_keys and values.dtype.kind != "b":
            values = -values
        return values.reshape(bits.shape)


def _obstacle(tensor: TensorSnapshot) -> str | None:
    """Why the tensor's values cannot be read, or None if they can."""
    storage, flags = tensor.storage, tensor.flags
    if tensor.type not in DENSE_TENSORS:
        return "it is not a plain, dense tensor"
    if flags["has_symbolic_sizes_strides_"]:
        return "its shape is symbolic"
    if flags["sizes_strides_policy_"] or flags["device_policy_"]:
        return "a subclass answers for its shape or its device"
    if grave := [each for each in tensor.problems if not each.startswith(STALE_FLAG)]:
        return f"the tensor has problems: {grave[0]}"
    if storage is None or not tensor.itemsize:
        return "it has no storage"
    if storage.device == "meta":
        return "a meta tensor has none"
    if str(storage.device).partition(":")[0] != "cpu":
        return f"they are in the memory of {storage.device}"
    if not storage.data_ptr and 0 not in tensor.sizes:
        return "its storage has no data"
    if any(cast(int, stride) < 0 for stride in tensor.strides):
        return "it has a negative stride"
    if tensor.release.dtypes.named(tensor.dtype).per_byte > 1:
        return f"{tensor.dtype} packs several into a byte"
    if len(tensor.sizes) > _HIGHEST_RANK:
        return f"a numpy array has at most {_HIGHEST_RANK} dimensions"
    return None


def _reach(sizes: tuple[int, ...], steps: tuple[int, ...]) -> int:
    return overlap.extent(Geometry([*sizes], [*steps], 0))[1]


def _is_numpys(name: str) -> bool:
    return name in np.sctypeDict and np.dtype(name).kind != "V" and name not in _WIDENED


def _numbers(bits: NDArray[Any], name: str) -> NDArray[Any]:
    if name == "bool":
        return np.asarray(bits.view("u1") != 0)
    if name == "bfloat16":
        return from_bfloat16(bits)
    if name == "float8_e5m2":  # The top half of a float16.
        return np.asarray(bits.view("u1").astype("<u2") << 8).view("<f2").astype("<f4")
    if name == "complex32":
        return bits.view("<f2").astype("<f4").view("<c8")
    if name in _FLOAT8:
        return np.asarray(_float8_values(name)[bits.view("u1")])
    return bits.view(name if _is_numpys(name) else _QUANTIZED.get(name, f"<u{bits.itemsize}"))


@cache
def _float8_values(name: str) -> NDArray[np.float32]:
    width, bias, specials = _FLOAT8[name]

    def value(code: int) -> float:
        exponent, mantissa = divmod(code & 0x7F, 1 << width)
        leading_bit = 1 if exponent else 0  # Subnormal numbers have none.
        size = math.ldexp(leading_bit + mantissa / (1 << width), max(exponent, 1) - bias)
        return specials.get(code, -size if code & 0x80 else size)

    return np.array([value(code) for code in range(256)], np.float32)
