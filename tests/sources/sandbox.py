"""Run Python as an old Docker does, with `process_vm_readv` and `process_vm_writev` denied."""

import ctypes
import os
import platform
import struct
import subprocess
import sys

CALLS = {"x86_64": (310, 311), "aarch64": (270, 271)}
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
SET_SECCOMP, SET_NO_NEW_PRIVS, FILTER = 22, 38, 2


def python(code, *arguments):
    """What Python prints for these arguments, where both calls fail with the errno `code`."""
    command = [sys.executable, __file__, code, *arguments]
    return subprocess.check_output(list(map(str, command)), text=True)


def _deny(code):
    readv, writev = CALLS[platform.machine()]
    steps = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 2, 0, readv),
        (JUMP_IF_EQUAL, 1, 0, writev),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, FAIL | code),
    ]
    rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(rules))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), program) == 0


if __name__ == "__main__":
    _deny(int(sys.argv[1]))
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
