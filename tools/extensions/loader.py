"""Import torch, and say what the real loader makes of each library: `loader.py FILE...`.

This also runs under Wine, and so imports nothing of ours. The answers come as lines of JSON.
"""

import ctypes
import json
import os
import sys

import torch  # noqa: F401


def refusal(path):
    """The loader's complaint. Empty if it links the library."""
    try:
        ctypes.CDLL(os.path.abspath(path))
    except OSError as error:
        return str(error)
    return ""


def refusal_in_a_child(path):
    """A library that is linked starts to run, and with a wrong layout it may then crash."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.write(writing, refusal(path).encode()[:4096])
        os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as answer:
        return answer.read()


for each in sys.argv[1:]:
    print(json.dumps((refusal_in_a_child if hasattr(os, "fork") else refusal)(each)), flush=True)
