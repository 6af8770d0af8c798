"""What a crash was, and how a dying process learns the address that it died of."""

from __future__ import annotations

import ctypes
import faulthandler
import platform
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from layout.kernels.isolation import pages

_WITH_INFO, _ONCE = 4, 0x80000000  # SA_SIGINFO and SA_RESETHAND.
_NO_ADDRESS = 0x80  # SI_KERNEL: x86's general protection fault.
_RIP, _ERROR_CODE = 21, 24  # Words of x86-64's ucontext_t.
_WRITE = 2  # In the error code.

_handlers: list[Any] = []  # Kept alive, for the kernel to call.


@dataclass(unsafe_hash=True)
class Crash(Exception):
    """A run that ended its process. To the checks it is one more error that a kernel may raise."""

    verb: str  # It follows "the kernel".
    cause: str = ""  # A clause, such as "it reads 12 bytes past the end of `x`".
    details: tuple[str, ...] = ()
    fault: pages.Fault | None = None
    wanted: int = 0  # The bytes that it asked for, if that is what ended it.

    def __str__(self) -> str:
        return "; ".join(filter(None, [f"it {self.verb}", self.cause, *self.details]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Crash, (self.verb, self.cause, self.details, self.fault, self.wanted)


class _Info(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int),
        ("errno", ctypes.c_int),
        ("code", ctypes.c_int),
        ("address", ctypes.c_size_t),
    )


_Handler = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.POINTER(_Info), ctypes.POINTER(ctypes.c_size_t)
)


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_char * 128),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )


class _Symbol(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_size_t),
    )


def on_fault(die: Callable[[Crash], NoReturn]) -> None:
    """Call `die` when this process touches a bad address, or divides an integer by 0.

    Python is not safe in a signal handler, but the process is lost either way. If the handler
    fails, the parent still learns which signal it was.
    """

    def handle(number: int, info: Any, context: Any) -> None:
        die(_crash_of(number, info.contents, context))

    faulthandler.disable()
    _handlers.append(_Handler(handle))
    action = _Action(_handlers[-1], b"", _WITH_INFO | _ONCE, None)
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE):
        ctypes.CDLL(None).sigaction(int(number), ctypes.byref(action), None)


def from_status(status: int, last_words: str) -> Crash:
    """A crash of which the parent knows only the exit status, and the last of the output."""
    details = (f"its last output: {last_words}",) if last_words else ()
    if status >= 0:
        return Crash("ends the process", f"the exit status is {status}", details)
    if status == -signal.SIGABRT:
        return Crash("aborts", details=details)
    return Crash("crashes", details=(_signal_text(-status), *details))


def _crash_of(number: int, info: _Info, context: Any) -> Crash:
    is_x86 = platform.machine() == "x86_64"
    details = (_signal_text(number) + (_code_at(context[_RIP]) if is_x86 else ""),)
    if info.code <= 0:  # It was sent, and is no fault.
        return Crash("crashes", details=details)
    if number == signal.SIGFPE:
        return Crash("crashes", "it divides an integer by 0" if info.code == 1 else "", details)
    if info.code == _NO_ADDRESS:
        why = "no address is given, as for an aligned vector access to unaligned data"
        return Crash("crashes", details=(*details, why))
    verb = ("writes" if context[_ERROR_CODE] & _WRITE else "reads") if is_x86 else "touches"
    fault = pages.locate(info.address)
    cause = f"it {verb} {fault.where if fault else f'address {info.address:#x}'}"
    if fault and fault.is_wrapped:
        cause += ", which is where an offset lands that overflows 32 bits"
    return Crash("crashes", cause, details, fault)


def _signal_text(number: int) -> str:
    names = {each.value: each.name for each in signal.Signals}
    return f"{names.get(number, number)} ({signal.strsignal(number)})"


def _code_at(address: int) -> str:
    """The library and the offset of an instruction, as addr2line takes them."""
    symbol = _Symbol()
    if not ctypes.CDLL(None).dladdr(ctypes.c_size_t(address), ctypes.byref(symbol)):
        return ""
    return f" at {Path(symbol.path.decode(errors='replace')).name}+{address - symbol.base:#x}"
