"""The live check of `verify`, on the real torch and on stand-ins that misbehave."""

from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from layout.abi import platforms, versions
from layout.verify import live
from layout.verify.build import TorchBuild

SABOTAGED_CHILD = """
import sys
from layout.aten.tensor import Tensor
from layout.verify.live import child
from layout.verify.live import handover

counting = handover._counting

def mislabelled(sim, sizes):
    tensor = counting(sim, sizes)
    tensor.raw.data_type_ = tensor.machine.release.dtypes.named("int32").number
    return tensor

handover._counting = mislabelled
Tensor.bump_version = lambda self: None
child._decode_specimens = lambda *args: "nothing"
child.main(*sys.argv[1:])
"""


def stand_in(
    tmp_path, source, extension=f"_C{EXTENSION_SUFFIXES[-1]}", name="torch", platform=None
):
    folder = tmp_path / name
    folder.mkdir()
    (folder / extension).touch()
    if source is not None:
        (folder / "__init__.py").write_text(source)
    return TorchBuild.at(folder, f"2.13@{platform or platforms.host()}")


@pytest.mark.oracle
def test_the_installed_torch_agrees():
    result = live.check(TorchBuild.at(versions.installed_folder()))
    assert (result.status, result.mismatches) == ("agree", ()), result.summary
    assert "cannot make" not in result.summary
    assert "torch ran on the simulator's bytes" in result.summary


@pytest.mark.oracle
def test_another_release_does_not():
    result = live.check(TorchBuild.at(versions.installed_folder(), "2.12"))
    numel = next(each for each in result.mismatches if each.field == "numel_")
    assert (result.status, numel.struct, numel.real) == ("mismatch", "TensorImpl", "30")


@pytest.mark.oracle
def test_torch_notices_wrong_bytes_and_wrong_behaviour(monkeypatch):
    monkeypatch.setattr(live, "_CHILD", ("-c", SABOTAGED_CHILD))
    result = live.check(TorchBuild.at(versions.installed_folder()))
    assert result.status == "mismatch"
    assert {each.field for each in result.mismatches} >= {"printed", "version after resize_"}
    assert "handing torch a simulated tensor" in result.mismatches[0].steps[0]


@pytest.mark.parametrize(
    ("arguments", "status", "summary"),
    [
        ((None,), "not run", "needs an installed torch"),
        (("", "_C.cpython-27-x86_64-linux-gnu.so"), "not run", "not built for Python 3."),
        (("import absent_dependency",), "not run", "No module named 'absent_dependency'"),
        (("", "_C.so", "torch", "linux-aarch64"), "not run", "to be run, on linux-aarch64"),
        pytest.param(
            *(("import os; os.abort()",), "failed", "while importing torch: it crashed (Aborted)"),
            marks=pytest.mark.needs("posix"),
        ),
        (("import os; os._exit(3)",), "failed", "while importing torch: exit status 3"),
        (("",), "failed", "while decoding the probe tensors: AttributeError"),
    ],
)
def test_a_torch_that_cannot_be_checked(tmp_path, arguments, status, summary):
    result = live.check(stand_in(tmp_path, *arguments))
    assert result.status == status
    assert summary in result.summary


def test_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "TIMEOUT", 0.5)
    result = live.check(stand_in(tmp_path, "import time; time.sleep(60)"))
    assert result.status == "failed"
    assert "did not finish in 0.5 seconds" in result.summary
