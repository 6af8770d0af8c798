"""The part of tools/add-release that records the tables of `fits`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from layout.errors import LayoutError
from layout.extensions import tables
from tests.extensions import images
from tools.releases import assertions
from tools.releases.tables import facts, record

HEADER = """\
// TORCH_INTERNAL_ASSERT(in a comment)
#define WRAPPED(x) \\
  TORCH_INTERNAL_ASSERT(x)
void f() {
  TORCH_INTERNAL_ASSERT(a, ")");
  WRAPPED(
      g(b),
      c);
  TORCH_CHECK(d, "TORCH_INTERNAL_ASSERT(");
}
"""


def test_the_first_and_last_line_of_each_assertion_are_found():
    for text in (HEADER, HEADER.replace("\n", "\r\n")):
        assert assertions.places({"c10/a.h": text}) == {"c10/a.h:5", "c10/a.h:6", "c10/a.h:8"}


def test_a_line_that_the_compiler_reported_and_the_search_missed_stops_the_recording():
    library = {"links": [], "exports": [], "assertions": [["/src/c10/a.h", 9]]}
    with pytest.raises(LayoutError, match=r"c10/a\.h:9"):
        facts({"headers": {"c10/a.h": HEADER}, "libraries": {"libc10.so": library}})


def test_a_line_that_is_one_too_low_beside_the_right_one_does_not():
    library = {"links": [], "exports": [], "assertions": [["c10/a.h", 4], ["c10/a.h", 5]]}
    found = facts({"headers": {"c10/a.h": HEADER}, "libraries": {"libc10.so": library}})
    assert "c10/a.h:4" not in found[tables.ASSERTIONS]


def test_a_table_is_the_same_in_whatever_order_it_is_recorded(tmp_path):
    known = {"2.9.0": {"s": {"a", "b"}}, "2.9.1": {"s": {"b"}}, "2.10.0": {"s": {"a", "c"}}}
    for version in ("2.10.0", "2.9.0", "2.9.1"):
        file = record("linux-x86_64", {version: known[version]}, tmp_path)
    assert file.read_bytes() == tables.pack(known)
    table = tables.Table(file.read_bytes())
    assert {version: table.facts(version) for version in table.versions} == known


@pytest.mark.oracle  # It needs pip.
def test_every_patch_of_a_release_is_fetched_and_recorded(tmp_path):
    for version, exports in (("2.9.0", [images.COW, "memcpy"]), ("2.9.1", [images.UNDEFINED])):
        info = f"torch-{version}.dist-info"
        files = {
            "torch/lib/libc10.so": images.elf(links=["libm.so.6"], exports=exports),
            "torch/include/c10/a.h": HEADER.encode(),
            f"{info}/METADATA": b"Metadata-Version: 2.1\nName: torch\nVersion: " + version.encode(),
            f"{info}/WHEEL": b"Wheel-Version: 1.0\n",
        }
        images.wheel(tmp_path / f"torch-{version}-cp311-cp311-manylinux_2_28_x86_64.whl", files)
    env = {"XDG_CACHE_HOME": str(tmp_path), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    command = [sys.executable, Path(__file__).parents[2] / "tools/add-release", "2.9", "--tables"]
    command += ["--platform", "linux-x86_64", "--records", tmp_path]
    subprocess.run(command, env=os.environ | env, check=True)
    table = tables.Table(tables.file_of("linux-x86_64", tmp_path).read_bytes())
    assert table.index("exports libc10.so") == {images.COW: {"2.9.0"}, images.UNDEFINED: {"2.9.1"}}
    assert table.names(tables.ASSERTIONS, "2.9.1") == {"c10/a.h:5", "c10/a.h:6", "c10/a.h:8"}
