"""The Simulator: a heap, a release, and the objects made on them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from numbers import Integral
from types import TracebackType
from typing import Any, ClassVar

from layout import abi
from layout.abi import Release, ReleaseLike
from layout.abi.devices import Device
from layout.abi.dtypes import DType
from layout.api import torch_names
from layout.api.heap import Heap
from layout.api.tracing import tracing
from layout.aten import alternatives, factories, fills
from layout.aten.spellings import DeviceName
from layout.aten.tensor import Tensor
from layout.c10 import undefined_tensor
from layout.c10.handle import checked
from layout.c10.machine import Machine
from layout.c10.marks import public
from layout.c10.python_sym_int import SymbolicInt
from layout.c10.sizes_and_strides import SizesAndStrides
from layout.c10.storage_impl import Storage
from layout.c10.sym_bool import SymBool
from layout.c10.sym_float import SymFloat
from layout.c10.sym_int import SymInt
from layout.c10.sym_node import SymNode
from layout.c10.symbols import check_symbolic_rank
from layout.errors import CheckError, unknown_name
from layout.memory.block import OwnsMemory
from layout.memory.events import Trace
from layout.memory.heap import MAX_BYTES
from layout.rules import arguments, formats, geometry, key_set
from layout.rules.symbolic import any_symbolic
from layout.tracing.simulated.watchers import WATCHERS

Shape = Iterable[int | SymInt] | int | SymInt | str


class Simulator(OwnsMemory):
    """Makes c10 objects in real, checked memory, laid out as in one release of torch.

    `release` defaults to the installed torch's, or else the newest. A simulator refuses to hold
    more than `max_bytes` at once. Closing it destroys its objects, and raises if any block leaked.
    """

    MACHINE: ClassVar[type[Machine]] = Machine

    def __init__(self, release: ReleaseLike = None, *, max_bytes: int = MAX_BYTES) -> None:
        chosen = abi.release(WATCHERS[-1].release if release is None and WATCHERS else release)
        self.machine = self.MACHINE(chosen, arguments.size_t(max_bytes))
        self.heap = Heap(self.machine)
        for watcher in WATCHERS:
            watcher.follow(self)

    @property
    def release(self) -> Release:
        return self.machine.release

    @property
    def guards(self) -> tuple[str, ...]:
        """What has been assumed about the symbols so far, in order."""
        return tuple(map(str, self.machine.symbols.guards))

    # Values

    @public("sim.sizes_and_strides", "Makes a shape on its own, with one dimension of size 0.")
    def sizes_and_strides(self) -> SizesAndStrides:
        return SizesAndStrides.default(self.machine)

    @public("sim.sym_int")
    def sym_int(self, value: int | SymNode = 0) -> SymInt:
        """From an integer, or from a node that stands for one."""
        if not isinstance(value, SymNode):
            return SymInt.of(self.machine, arguments.int64(value))
        node = checked(self.machine, value, SymNode)
        if node.constant_int() is None and node.term().kind is not int:
            raise CheckError(f"the node {node} does not stand for an integer")
        return SymInt.from_node(node.copy())

    @public("sim.sym_bool")
    def sym_bool(self, value: bool = False) -> SymBool:
        self.release.require(self.release.traits.has_sym_bool, "SymBool")
        return SymBool.of(self.machine, bool(value))

    @public("sim.sym_float")
    def sym_float(self, value: float = 0.0) -> SymFloat:
        return SymFloat.of(self.machine, float(value))

    @public("sim.symbol", "Makes a node for the symbol, and a SymInt that points at it.")
    def symbol(self, name: str, hint: int | None = None) -> SymInt:
        """A symbolic integer. `hint` is its value in this run; a positive one implies `> 0`."""
        if not isinstance(name, str):
            raise TypeError(f"a symbol's name is a string, not {type(name).__name__}")
        if not name.strip():
            raise ValueError("a symbol needs a name")
        machine = self.machine
        term = machine.symbols.symbol(name, None if hint is None else arguments.int64(hint))
        return SymInt.from_node(SymNode.make(machine, term))

    # Storages and tensors

    @public("sim.storage", "Makes a StorageImpl, with a block for any data that it needs.")
    def storage(
        self, nbytes: int | SymInt = 0, *, device: object = "cpu", resizable: bool = True
    ) -> Storage:
        """A StorageImpl, with unwritten data unless its size is symbolic."""
        machine, place = self.machine, key_set.simulated_device(self.release, device)
        return Storage.create(machine, nbytes, place, bool(resizable))

    @public("sim.empty", "Makes a tensor as torch.empty does, and writes no element.")
    def empty(
        self,
        *args: Any,
        size: Shape | None = None,
        dtype: object = None,
        memory_format: object = None,
        device: object = None,
        layout: object = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """As `torch.empty`. Data that nothing has written yet reads as bytes of 0xcd.

        The size is `2, 3`, or one sequence or text, which a dtype may follow.
        """
        alternatives.refuse_autograd(requires_grad)
        if size is not None:
            args = (size, *args)
        if len(args) == 2 and dtype is None and not isinstance(args[1], Integral | SymInt | float):
            dtype, args = args[1], (args[0],)
        if not args:
            raise TypeError("a size is needed, such as (2, 3); a scalar's is ()")
        sizes = self._dimensions(args if args[1:] else args[0])
        common = (Tensor, self.machine, sizes, self._dtype(dtype), self._device(device))
        name = str(layout or "strided").strip().lower().removeprefix("torch.").lstrip("_")
        format_ = formats.named(memory_format or formats.CONTIGUOUS)
        if name == "strided":
            return factories.empty(*common, format_)
        if name not in factories.STORAGELESS:
            raise unknown_name("layout", name, ["strided", *factories.STORAGELESS])
        return factories.empty_storageless(*common, name)

    @public("sim.empty_strided", "Makes a tensor with these strides, and writes no element.")
    def empty_strided(
        self,
        size: Shape,
        stride: Shape,
        dtype: object = None,
        *,
        device: object = None,
        requires_grad: bool = False,
    ) -> Tensor:
        alternatives.refuse_autograd(requires_grad)
        sizes, strides = self._dimensions(size), self._dimensions(stride)
        options = self._dtype(dtype), self._device(device)
        return factories.empty_strided(Tensor, self.machine, sizes, strides, *options)

    @public(
        "sim.tensor",
        "Makes a tensor, and copies the values in.",
        write="The values are copied into the storage's data.",
    )
    def tensor(
        self, data: Any, dtype: object = None, *, device: object = None, requires_grad: bool = False
    ) -> Tensor:
        """A copy of any array-like. As in torch, Python floats become float32."""
        from layout.aten import array_likes

        alternatives.refuse_autograd(requires_grad)
        if isinstance(data, Tensor):
            data, dtype = data.walkable(data.geometry()).read(), dtype or data.dtype()
        wanted = None if dtype is None else self._dtype(dtype)
        array, name, strides = array_likes.read(data, wanted, self.machine.heap.check_room)
        if strides:
            tensor = self.empty_strided(array.shape, strides, name, device=self._device(device))
        else:
            tensor = self.empty(array.shape, name, device=device)
        if tensor.has_values():
            tensor.stored().array()[...] = array
        return tensor

    # These take the keywords of `empty`.

    @public("sim.zeros", "Makes a tensor, and writes 0 into every element.")
    def zeros(self, *size: Any, **options: Any) -> Tensor:
        return fills.with_zeros(self.empty(*size, **options))

    @public("sim.ones", "Makes a tensor, and writes 1 into every element.")
    def ones(self, *size: Any, **options: Any) -> Tensor:
        return fills.with_number(self.empty(*size, **options), 1)

    @public("sim.full", "Makes a tensor, and writes one value into every element.")
    def full(self, size: Shape, fill_value: Any, *, dtype: object = None, **options: Any) -> Tensor:
        fill_value = fill_value.item() if isinstance(fill_value, Tensor) else fill_value
        tensor = self.empty(size, dtype=dtype or fills.dtype_of(fill_value), **options)
        return fills.with_number(tensor, fill_value)

    @public("sim.rand", "Makes a tensor of random numbers from 0 up to 1.")
    def rand(self, *size: Any, **options: Any) -> Tensor:
        """The numbers are the same on every run of a script, and are not torch's."""
        return fills.with_random(self.empty(*size, **options), normal=False)

    @public("sim.randn", "Makes a tensor of random numbers around 0.")
    def randn(self, *size: Any, **options: Any) -> Tensor:
        return fills.with_random(self.empty(*size, **options), normal=True)

    @public("sim.arange", "Makes a tensor of evenly spaced numbers.")
    def arange(
        self,
        start: Any = 0,
        end: Any = None,
        step: Any = 1,
        *,
        dtype: object = None,
        **options: Any,
    ) -> Tensor:
        bounds = (0, start, step) if end is None else (start, end, step)
        start, end, step = (
            each.to_python() if isinstance(each, SymInt) else each for each in bounds
        )
        count, name = fills.range_of(start, end, step, dtype and self._dtype(dtype).name)
        return fills.with_range(self.empty(count, dtype=name, **options), start, step)

    @public("sim.empty_like", "Makes a tensor with another's sizes, and writes no element.")
    def empty_like(
        self,
        input: Tensor,
        *,
        dtype: object = None,
        memory_format: object = None,
        device: object = None,
        requires_grad: bool = False,
    ) -> Tensor:
        alternatives.refuse_autograd(requires_grad)
        like, format_ = checked(self.machine, input, Tensor), memory_format or formats.PRESERVE
        options = self._dtype(dtype or like.dtype), self._device(device or like.device)
        return like.unwritten_like(formats.named(format_), *options)

    @public(
        "sim.zeros_like", "Makes a tensor with another's sizes, and writes 0 into every element."
    )
    def zeros_like(self, input: Tensor, **options: Any) -> Tensor:
        return fills.with_zeros(self.empty_like(input, **options))

    @public(
        "sim.ones_like", "Makes a tensor with another's sizes, and writes 1 into every element."
    )
    def ones_like(self, input: Tensor, **options: Any) -> Tensor:
        return fills.with_number(self.empty_like(input, **options), 1)

    @public(
        "sim.from_torch",
        "Makes a twin of a real tensor.",
        write="The twin gets a copy of what the real tensor holds.",
    )
    def from_torch(self, tensor: Any) -> Tensor:
        """A twin of a real dense tensor: its shape and offset, over a copy of its whole storage.

        The real one is left untouched. Values are copied only from the CPU.
        """
        from layout.api import copies

        return copies.from_torch(self.machine, tensor)

    def device(self, name: object, index: int | None = None) -> DeviceName:
        """As `torch.device`, to compare with a tensor's."""
        return DeviceName(str(self._device(name if index is None else f"{name}:{index}")))

    @public("sim.undefined", "Gives the one static object that every undefined tensor points at.")
    def undefined(self) -> Tensor:
        return undefined_tensor.undefined(Tensor, self.machine)

    # Watching and ending

    def trace(self) -> AbstractContextManager[Trace]:
        """Gives a list that fills with events while the `with` block runs."""
        return tracing(self.machine)

    def close(self) -> None:
        """Destroy every object and free all memory. Raises MemoryFault if any block leaked."""
        if fault := self.machine.close():
            raise fault

    def __enter__(self) -> Simulator:
        self.check()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self.machine.close()  # A leak report would only hide the real error.

    def __repr__(self) -> str:
        return f"<{'closed ' if self.machine.closed else ''}Simulator of torch {self.release}>"

    def __getattr__(self, name: str) -> Any:
        """Torch's constants, such as `float32`, and its functions, such as `transpose`."""
        return torch_names.look_up(self, name)

    def check(self) -> None:
        self.heap.check()

    def _dtype(self, dtype: object) -> DType:
        if isinstance(dtype, Integral):
            raise TypeError(f"{dtype} is not a dtype; give a shape as one tuple, as in (2, 3)")
        return self.release.dtypes.named("float32" if dtype is None else dtype)

    def _device(self, device: object) -> Device:
        return key_set.simulated_device(self.release, "cpu" if device is None else device)

    def _dimensions(self, shape: Any) -> list[Any]:
        """A shape as the plain and symbolic numbers that the rules work on."""
        if isinstance(shape, str):
            from layout.api.shapes import parse_shape

            shape = parse_shape(shape, self.symbol)
        elif isinstance(shape, Integral | SymInt | SymbolicInt):
            shape = [shape]
        sizes = arguments.sym_int64s(shape)
        if any_symbolic(sizes):
            check_symbolic_rank(len(sizes))
        return geometry.passed(sizes, self.machine.traits)
