"""Import torch, and say what the real loader makes of each library: `loader.py FILE...`.

This also runs under Wine, and so imports nothing of ours. The answers come as lines of JSON.
"""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

import torch  # noqa: F401

INITIALIZER_FAILED = 1114
"""Windows's error for a library that was linked, and then failed in its own code."""


def refusal(path):
    """The loader's complaint. Empty if it links the library."""
    try:
        ctypes.CDLL(os.path.abspath(path))
    except OSError as error:
        name, is_absent, _ = str(error).partition(": cannot open shared object file")
        if is_absent and (sibling := next(Path(path).parent.rglob(name), None)):
            return refusal(sibling) or refusal(path)  # As torchaudio loads its own, one by one.
        return "" if getattr(error, "winerror", None) == INITIALIZER_FAILED else str(error)
    return ""


def refusal_in_a_child(path):
    """A library that is linked starts to run, and with a wrong layout it may then crash or hang."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(60)
        os.write(writing, refusal(path).encode()[:4096])
        os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as answer:
        return answer.read()


for each in sys.argv[1:]:
    print(json.dumps((refusal_in_a_child if hasattr(os, "fork") else refusal)(each)), flush=True)
