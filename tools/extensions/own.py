"""Compile an extension of our own against some headers, and let it read a real tensor."""

import json
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "tests" / "extensions" / "misreads.cpp"
TRUTH = [15, 5, 2]
"""The numel, storage offset and rank of `ones(4, 5)[1:]`."""

_LOOK = """
import ctypes, sys, torch
tensor, seen = torch.ones(4, 5)[1:], (ctypes.c_int64 * 3)()
ctypes.CDLL(sys.argv[1]).look(ctypes.c_void_p(tensor._cdata), seen)
print(list(seen))
"""


def compile_against(torch: Path, output: Path, *flags: str) -> Path:
    """Build it with the headers and the libc10 in a `torch` folder."""
    command = ["g++", "-std=c++20", "-shared", "-fPIC", "-O1", *flags, f"-I{torch / 'include'}"]
    subprocess.run([*command, SOURCE, f"-L{torch / 'lib'}", "-lc10", "-o", output], check=True)
    return output


def what_it_reads(library: Path) -> list[int]:
    """Run it beside the installed torch."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _LOOK, library]))
