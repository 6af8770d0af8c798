"""The part that runs in gdb's own Python, which has no packages and may be as old as 3.6.

It decodes nothing. It gets one word out of a value, and asks `helper.py` what that word means.
"""

import json
import os
import re
import signal
import subprocess
from typing import Any

import gdb

_WORD_IN = {
    "at::Tensor": ("tensor", "impl_", "target_"),
    "at::TensorBase": ("tensor", "impl_", "target_"),
    "c10::SymInt": ("sym_int", "data_"),
}
"""For each type, the question to ask, and then the members that lead to its one word."""
_FAULT_ADDRESS = "$_siginfo._sifields._sigfault.si_addr"
_PAUSES = (0, signal.SIGINT, signal.SIGTRAP, signal.SIGSTOP, signal.SIGTSTP)
_SI_KERNEL = 0x80
"""A fault whose si_code is below this, and above 0, comes with its address."""


class Helper:
    """A process that runs c10-layout, and looks at whatever gdb is debugging now."""

    def __init__(self, command: "list[str]", search_path: str) -> None:
        self._command, self._search_path = command, search_path
        self._process: Any = None
        self._pid = 0

    def ask(self, question: str, word: int) -> str:
        if self._pid != gdb.selected_inferior().pid:
            self.stop()
        if self._process is None:
            self._start()
        try:
            self._process.stdin.write(f"{question} {word % 2**64}\n".encode())
            answer = json.loads(self._process.stdout.readline())
        except (OSError, ValueError):
            self.stop()
            raise gdb.GdbError(f"c10-layout has stopped in {self._command[0]}") from None
        except KeyboardInterrupt:  # Or its answer would be taken for that to the next question.
            self.stop()
            raise
        if "error" in answer:
            raise gdb.GdbError(answer["error"])
        return str(answer["text"])

    def stop(self, event: object = None) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def _start(self) -> None:
        self._pid = gdb.selected_inferior().pid
        target = gdb.execute("info target", to_string=True)
        core = re.search(r"core dump file:\s*`(.*)',\s*file type", target)
        if not core and "Native process" not in target:
            raise gdb.GdbError("c10-layout needs a core file, or a process on this machine")
        environment = dict(os.environ, PYTHONPATH=self._search_path)
        environment.pop("PYTHONHOME", None)
        opened = []
        try:
            if core:
                arguments = [f"--core={os.path.abspath(core[1])}"]
            else:  # Often only the debugger may open this, so the helper is handed it open.
                opened.append(os.open(f"/proc/{self._pid}/mem", os.O_RDONLY))
                arguments = [f"--pid={self._pid}", f"--memory={opened[0]}"]
            self._process = subprocess.Popen(
                self._command + arguments,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=opened,
                cwd="/",  # So that no file of the user's is imported.
                env=environment,
                start_new_session=True,  # Ctrl-C is for gdb alone.
            )
        except OSError as error:
            raise gdb.GdbError(f"cannot start c10-layout: {error}") from None
        finally:
            for descriptor in opened:
                os.close(descriptor)


class Printer:
    def __init__(self, helper: Helper, question: str, word: int) -> None:
        self._helper, self._question, self._word = helper, question, word

    def to_string(self) -> str:
        try:
            return self._helper.ask(self._question, self._word)
        except gdb.GdbError as error:
            return f"<{self._word % 2**64:#x}: {error}>"


class Printers:
    """Picks a value's printer. `disable pretty-printer global c10-layout` switches it off."""

    name, enabled, subprinters = "c10-layout", True, None

    def __init__(self, helper: Helper) -> None:
        self._helper = helper

    def __call__(self, value: Any) -> "Printer | None":
        try:
            found = _word_in(value)
        except gdb.error:  # It was optimized out, or is unreadable, and gdb can say so itself.
            return None
        return Printer(self._helper, *found) if found else None


class Command(gdb.Command):  # type: ignore[misc]
    """A command that asks the helper about an address. A subclass's docstring is its `help`."""

    question = ""

    def __init__(self, helper: Helper) -> None:
        super().__init__(f"c10-{self.question}", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
        self._helper = helper

    def default(self) -> str:
        """The expression to use when none is given."""
        raise gdb.GdbError(f"usage: c10-{self.question} TENSOR")

    def invoke(self, argument: str, from_tty: bool) -> None:
        expression = argument.strip() or self.default()
        try:
            value = gdb.parse_and_eval(expression)
            found = _word_in(value)
            word = found[1] if found else int(value.cast(gdb.lookup_type("unsigned long")))
        except gdb.error as error:
            raise gdb.GdbError(f"{expression}: {error}") from None
        gdb.write(self._helper.ask(self.question, word) + "\n")


class Map(Command):
    """Show a tensor's byte map: every field of its TensorImpl, and all that it points to.
    Usage: c10-map TENSOR
    TENSOR is an at::Tensor, or the address of one or of a TensorImpl, such as $rdi."""

    question = "map"


class Whose(Command):
    """Say which tensor's data an address is in, or whose storage it has run off.
    Usage: c10-whose [ADDRESS]
    With no ADDRESS, it is the one whose access crashed the program."""

    question = "whose"

    def default(self) -> str:
        try:
            info = gdb.parse_and_eval("$_siginfo")
            number, code = int(info["si_signo"]), int(info["si_code"])
        except (gdb.error, TypeError):  # Nothing is running, or the core records no signal.
            number, code = 0, 0
        if number in _PAUSES:
            raise gdb.GdbError("there was no crash; give an address")
        if number not in (signal.SIGSEGV, signal.SIGBUS) or not 0 < code < _SI_KERNEL:
            raise gdb.GdbError(f"signal {number} tells of no faulty access; give an address")
        return _FAULT_ADDRESS


def _word_in(value: Any) -> "tuple[str, int] | None":
    """Give the helper's question for a tensor or a SymInt, and the word that the value holds."""
    type_ = value.type.strip_typedefs()
    is_reference = type_.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    type_ = (type_.target() if is_reference else type_).strip_typedefs().unqualified()
    if type_.tag not in _WORD_IN:
        return None
    question, *members = _WORD_IN[type_.tag]
    value = value.referenced_value() if is_reference else value
    if not type_.sizeof:  # The debug information only declares the type.
        return question, int(value.address.cast(gdb.lookup_type("long").pointer()).dereference())
    for member in members:
        value = value[member]
    return question, int(value)


def register(command: "list[str]", search_path: str) -> None:
    helper = Helper(command, search_path)
    others = [each for each in gdb.pretty_printers if getattr(each, "name", "") != Printers.name]
    gdb.pretty_printers[:] = [Printers(helper), *others]
    Map(helper)
    Whose(helper)
    for event in (gdb.events.new_objfile, gdb.events.clear_objfiles, gdb.events.exited):
        event.connect(helper.stop)
