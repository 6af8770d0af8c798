"""The recipe in docs/debugging.md: from an at::Tensor in a gdb frame to `read`."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import layout
from layout.abi import versions

pytestmark = pytest.mark.oracle

GUIDE = Path(__file__).parents[3] / "docs" / "debugging.md"


def test_what_gdb_prints_can_be_pasted_into_read(cli, tmp_path):
    torch = versions.installed_folder()
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={layout.release().cxx11_abi:d}"
    compiler = [
        "g++",
        "-std=c++20",
        "-g",
        abi,
        f"-I{torch}/include",
        Path(__file__).with_name("frame.cpp"),
    ]
    linker = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-lc10", "-o", tmp_path / "program"]
    subprocess.run([*compiler, *linker], check=True)

    recipe = re.findall(r"^\(gdb\) ((?:print|x/|info).*)", GUIDE.read_text("utf-8"), re.MULTILINE)
    assert len(recipe) == 4
    commands = ["break my_kernel", "run", f"gcore {tmp_path / 'core'}"]
    commands += [each for command in recipe for each in ("echo ---\\n", command)]
    gdb = [
        "gdb",
        "-batch",
        "-nx",
        *(f"-ex={command}" for command in commands),
        tmp_path / "program",
    ]
    printed = subprocess.check_output(gdb, text=True).split("---\n")[1:]

    assert len(printed) == len(recipe)
    for text in printed:
        status, out, err = cli("read", text, "--core", tmp_path / "core", "--json")
        assert (status, err) == (0, ""), text
        assert json.loads(out)["values"] == [[0, 1.5, 3], [4.5, 6, 7.5]]

    found = layout.scan(core=tmp_path / "core").tensors
    assert sorted(tensor.type for tensor in found) == ["OwnTensorImpl", "c10::TensorImpl"]
