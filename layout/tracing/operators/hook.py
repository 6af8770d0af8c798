"""Have torch call Python as each operator starts and ends.

This is the hook that torch's own profilers stand on, `at::addThreadLocalCallback`. Unlike them it
keeps no reference to a tensor, tells at once while the Python frames are still there, and works
beside any other user of it. Unlike a dispatch mode it sees inside kernels, and changes no dispatch.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Generator
from functools import cache, partial
from types import FrameType
from typing import Any, Protocol

import cffi

from layout.tracing.dynamo import hide_package, never_compiled
from layout.tracing.interrupts import is_interrupt, raise_later, sheltered

OPERATORS, BACKWARD_NODES = 0, 1
"""Two values of `at::RecordScope`."""
_SCOPES = 10
_SPARE_FRAMES = 60

_SYMBOLS = {
    "linux": (
        "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
        "_ZN2at14removeCallbackEm",
        "_ZNK2at14RecordFunction4nameEv",
    ),
    "darwin": (
        "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
        "_ZN2at14removeCallbackEy",
        "_ZNK2at14RecordFunction4nameEv",
    ),
    "win32": (
        "?addThreadLocalCallback@at@@YA_KVRecordFunctionCallback@1@@Z",
        "?removeCallback@at@@YAX_K@Z",
        "?name@RecordFunction@at@@QEBAPEBDXZ",
    ),
}

_ffi = cffi.FFI()
_ffi.cdef("typedef struct { uintptr_t context, unused[2]; } ReturnedInMemory;")
_NO_CONTEXT = (0,)
_in_use: list[Any] = []
"""Torch hands copies of a callback to its other threads, so none may ever be freed."""


class Listener(Protocol):
    def started(self, record: int, name: bytes, caller: FrameType | None) -> Any:
        """Hear of a RecordFunction at the address `record`. Give None to hear no more of it."""

    def ended(self, record: int, token: Any) -> None:
        """Hear that a record has ended. `token` is what `started` gave."""


class _Callback(ctypes.Structure):
    """`at::RecordFunctionCallback`."""

    _fields_ = (
        ("start", ctypes.c_void_p),
        ("end", ctypes.c_void_p),
        ("sampling_probability", ctypes.c_double),
        ("scopes", ctypes.c_bool * _SCOPES),
        ("needs_inputs", ctypes.c_bool),
        ("needs_outputs", ctypes.c_bool),
        ("needs_ids", ctypes.c_bool),
    )


class _Running(int):
    """The address of a record that has started. Dropping it closes its generator."""

    ending: Generator[None, None, None]


class Hook:
    """Tells a listener of one scope's records, on this thread and on those that work for it."""

    def __init__(self, scope: int, listener: Listener, on_fault: Callable[[Exception], None]):
        self._listener: Listener | None = listener
        self._on_fault = on_fault
        self._running: set[_Running] = set()
        add, self._remove, self._name = _functions()
        # The start must return a null unique_ptr, through memory. `max` does that whatever becomes
        # of the Python code, which it calls as its key. cffi writes just the one field it is given.
        guarded = _ffi.callback("int(uintptr_t *)", self._start, onerror=self._failed)
        start = _ffi.callback(
            "ReturnedInMemory(uintptr_t *)", partial(max, _NO_CONTEXT, key=guarded)
        )
        # The end may come while a Python exception is in flight. A finalizer is the one kind of
        # Python code that may run then, so the work is done in one.
        end = _ffi.callback("void(uintptr_t)", self._running.discard)
        pointers: list[Any] = [start, end]
        _in_use.append(pointers)
        callback = _Callback(*(int(_ffi.cast("uintptr_t", each)) for each in pointers), 1.0)
        callback.scopes[scope] = True
        callback.needs_inputs = callback.needs_outputs = scope == OPERATORS
        self._handle: int | None = add(callback)

    def close(self) -> None:
        """Remove the callback. Call this on the thread that made it, outside any operator."""
        self.mute()
        handle, self._handle = self._handle, None
        if handle is not None:
            self._remove(handle)

    def mute(self) -> None:
        self._listener, self._on_fault = None, lambda fault: None

    @sheltered
    @never_compiled
    def _start(self, pointer: Any) -> int:
        if pointer[0] and (listener := self._listener):  # Else it is `_NO_CONTEXT`.
            hide_package()
            record = int(_ffi.cast("uintptr_t", pointer))
            token = listener.started(record, self._name(record), sys._getframe().f_back)
            if token is not None:
                running = _Running(record)
                running.ending = self._end(record, token)
                next(running.ending)
                self._running.add(running)
        return 0

    @sheltered
    @never_compiled
    def _end(self, record: int, token: Any) -> Generator[None, None, None]:
        """Wait to be closed, and then tell the listener that a record has ended.

        A generator is already inside its `try` when it wakes, so no interrupt can slip by.
        """
        try:
            try:
                yield
            except GeneratorExit:
                self._tell_end(record, token)
        except BaseException as error:
            self._failed(type(error), error, error.__traceback__)

    @never_compiled
    def _tell_end(self, record: int, token: Any) -> None:
        if self._listener:
            self._listener.ended(record, token)

    @sheltered
    @never_compiled
    def _failed(self, kind: Any, error: BaseException, traceback: Any) -> None:
        if isinstance(error, Exception) and not is_interrupt(error.with_traceback(traceback)):
            self._on_fault(error)
        else:
            raise_later(error)


def is_near_recursion_limit() -> bool:
    """Whether the stack is so deep that torch may soon be unable to call Python at all."""
    try:
        sys._getframe(sys.getrecursionlimit() - _SPARE_FRAMES)
    except ValueError:
        return False
    return True


@cache
def _functions() -> tuple[Any, Any, Any]:
    """Torch's functions that add a callback, remove one, and name a record. They keep the GIL."""
    is_windows = sys.platform == "win32"
    library = ctypes.PyDLL("torch_cpu.dll" if is_windows else sys.modules["torch"]._C.__file__)
    add, remove, name = (library[symbol] for symbol in _SYMBOLS[sys.platform])
    add.argtypes, add.restype = [_Callback], ctypes.c_uint64
    remove.argtypes, remove.restype = [ctypes.c_uint64], None
    name.argtypes, name.restype = [ctypes.c_void_p], ctypes.c_char_p
    return add, remove, name
