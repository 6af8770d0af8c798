"""Stock gdb, on a real extension that crashes through a stride bug: live, and then its core."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import layout
from layout.abi import versions

pytestmark = [pytest.mark.oracle, pytest.mark.needs("linux")]

# One row of a page, then another page that the buggy kernel gets through, and then a hole.
SCRIPT = """
import ctypes, mmap, sys, torch
open("/proc/self/coredump_filter", "w").write("0x3")
pages = mmap.mmap(-1, 3 * 4096, flags=mmap.MAP_PRIVATE)
row, other = torch.frombuffer(pages, dtype=torch.float32, count=1024).fill_(1), torch.ones(2)
ctypes.CDLL(None).mprotect(ctypes.c_void_p(row.data_ptr() + 8192), ctypes.c_size_t(4096), 0)
wide = row.expand(64, 1024)
ctypes.CDLL(sys.argv[1]).run(ctypes.c_void_p(wide._cdata), ctypes.c_void_p(other._cdata))
"""
LINE = "float32 on cpu, sizes (64, 1024), strides (0, 1)"
COMMANDS = {
    "print": "print input",
    "args": "info args",
    "bt": "bt 1",
    "map": "c10-map input",
    "whose": "c10-whose",
    "element": "c10-whose $_siginfo._sifields._sigfault.si_addr - 8180",
    "undefined": "print run::undefined",
    "promoted": "print run::promoted",
    "garbage": "print *(at::Tensor *) input.impl_.target_",
    "mistyped": "c10-map nothing_of_this_name",
}


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    folder, torch = tmp_path_factory.mktemp("gdb"), versions.installed_folder()
    library, core = folder / "extension.so", folder / "core"
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={layout.release().cxx11_abi:d}"
    source = Path(__file__).with_name("extension.cpp")
    flags = ["-std=c++20", "-O2", "-g", "-shared", "-fPIC", abi, f"-I{torch}/include"]
    links = [f"-L{torch}/lib", "-lc10", "-ltorch_cpu"]
    subprocess.run(["g++", *flags, source, *links, "-o", library], check=True)
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "a cache")}
    command = [sys.executable, "-m", "layout", "gdb"]
    script = subprocess.check_output(command, env=environment, text=True).removesuffix("\n")

    def gdb(before, after):
        asked = [each for text in COMMANDS.values() for each in ("echo @@\\n", text)]
        commands = [f"source {script}", *before, "sharedlibrary extension", *asked, "echo @@\\n"]
        command = ["gdb", "-batch", "-nx", "-iex=set auto-solib-add off"]
        command += [f"-ex={each}" for each in (*commands, *after)]
        command += ["--args", sys.executable, "-c", SCRIPT, library]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return dict(zip(COMMANDS, done.stdout.split("@@\n")[1:-1], strict=True))

    live = gdb(["run"], [f"gcore {core}"])
    yield SimpleNamespace(live=live, dumped=gdb([f"core-file {core}"], []), core=core)
    core.unlink()


@pytest.fixture(params=["live", "dumped"])
def said(request, crash):
    return getattr(crash, request.param)


def test_a_tensor_is_one_line_wherever_gdb_shows_it(said):
    assert said["print"].startswith(f"$1 = {LINE}, a view of the tensor at 0x")
    assert said["print"].count("\n") == 1
    assert f"input = {LINE}" in said["args"]
    assert f"sum_first_column (input={LINE}" in said["bt"]
    assert said["undefined"].endswith(" = the undefined tensor\n")


def test_a_sym_int_is_its_meaning(said):
    assert "rows = 64\n" in said["args"]
    assert f" = {-(2**63)}, in the node at 0x" in said["promoted"]


def test_the_byte_map(said):
    assert re.search(r"TensorImpl at 0x\w+, \d+ bytes\n.*vtable of c10::TensorImpl", said["map"])


def test_the_crash_is_traced_to_the_tensor_and_its_stride(said):
    first = said["whose"].splitlines()[0]
    assert " is 4,096 bytes past the storage of the tensor at 0x" in first
    assert f"({LINE}), whose stride 0 is 0" in first
    assert "in element [3] of" in said["element"]
    assert "in element [0, 3] of" in said["element"]


def test_mistakes_get_a_message(said):
    assert "no TensorImpl is there" in said["garbage"]
    assert said["mistyped"].startswith("nothing_of_this_name: No symbol")


def test_whose_needs_an_address_unless_an_access_crashed(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    steps = [f"source {cli('gdb')[1].strip()}", "c10-whose", "starti", "c10-whose"]
    steps += ["continue", "c10-whose"]
    command = ["gdb", "-batch", "-nx", *(f"-ex={each}" for each in steps)]
    command += ["--args", "/bin/sh", "-c", "kill -SEGV $$"]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert re.findall(r"(.*); give an address", errors) == [
        *["there was no crash"] * 2,
        "signal 11 tells of no faulty access",
    ]


def test_every_subclass_is_found_and_healthy(crash):
    found = [t for t in layout.scan(core=crash.core).tensors if t.type != "c10::TensorImpl"]
    assert sorted(tensor.type for tensor in found) == [
        "myext::OpaqueImpl",
        "myext::Tagged",
        "myext::keep_subclasses()::Local",
    ]
    for tensor in found:
        assert layout.read(tensor.address, core=crash.core).problems == ()
