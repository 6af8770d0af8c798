"""The compiler check, on the installed torch's headers and on patched copies."""

import json
import re

import pytest

from layout.render.lines import plain
from layout.verify import CheckResult, Mismatch, run, verify
from layout.verify.report import report_dict, report_lines
from tests.verify.builds import archive, copy_of_installed, files_in, patch, swap
from tools.releases import records

pytestmark = pytest.mark.oracle


def test_a_wheel_agrees_and_gives_the_committed_results(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    members = files_in(copy_of_installed(tmp_path / "torch", version="2.13.0+cpu"), "torch")
    wheel = archive(tmp_path / "torch-2.13.0-cp311-cp311-manylinux_2_28_x86_64.whl", members)
    report = verify(wheel, checks=["compiler"])
    assert (report.exit_status, report.is_known, report.release.name) == (0, True, "2.13")
    (check,) = report.checks
    assert "autograd's are left out" in check.summary
    found, recorded = records.entry(check.measured), records.entry(records.measured(report.release))
    assert "TensorImpl" in found["structs"]
    assert found["structs"].items() <= recorded["structs"].items()
    assert found["enums"] == recorded["enums"]


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    """The report on a nightly whose headers differ from 2.13's, though no size does."""
    folder = copy_of_installed(tmp_path_factory.mktemp("torch"), version="2.13.0.dev20260101")
    patch(folder, "c10/core/StorageImpl.h", swap("bool resizable_;", "bool received_cuda_;"))
    reserved = "bool reserved_ : 1;"
    patch(folder, "c10/core/TensorImpl.h", {reserved: f"bool inserted_ : 1; {reserved}"})
    patch(folder, "c10/core/Device.h", swap("DeviceType type_;", "DeviceIndex index_ = -1;"))
    patch(folder, "torch/headeronly/core/DeviceType.h", {"XLA = 9,": "XLA = 9, Abacus = 99,"})
    return verify(folder, checks=["compiler"])


@pytest.mark.parametrize(
    "expected",
    [
        Mismatch("StorageImpl", "resizable_", "offset 57", "offset 58"),
        Mismatch("StorageImpl", "received_cuda_", "offset 58", "offset 57"),
        Mismatch("TensorImpl", "inserted_", "absent", "1 bit at offset 166 bit 1"),
        Mismatch("TensorImpl", "reserved_", "offset 166 bit 1", "offset 166 bit 2"),
        Mismatch("Device", "index_", "offset 1", "offset 0"),
        Mismatch("DeviceType", "Abacus", "absent", "99"),
    ],
    ids=lambda mismatch: mismatch.field,
)
def test_a_patched_header_is_caught(nightly, expected):
    mismatches = nightly.checks[0].mismatches
    assert mismatches.count(expected) == 1
    assert nightly.exit_status == 1
    assert "sizeof" not in {mismatch.field for mismatch in mismatches}


def test_an_unknown_release_is_shown_with_its_real_layout(nightly):
    text = plain(report_lines(nightly))
    assert "StorageImpl::resizable_: model offset 57, real offset 58" in text
    assert "TensorImpl in this build: 176 bytes" in text
    assert re.search(r"166:1 +1b +bool inserted_", text)
    body = json.loads(json.dumps(report_dict(nightly)))
    assert (body["is_known"], body["ok"]) == (False, False)
    assert body["measured"]["structs"]["Device"]["fields"][0]["name"] == "index_"


def test_a_compile_error_is_reported_with_its_cause(cli, tmp_path):
    folder = copy_of_installed(tmp_path, version="2.13.0", library=False)
    (folder / "include/c10/core/SymFloat.h").write_text("#include <lost.h>\n")
    status, out, _ = cli("verify", folder, "--check", "compiler")
    assert status == 2
    assert re.search(r"compiler +failed .*c10/core/SymFloat.h:1.*lost\.h", out, re.DOTALL)


def test_every_check_agrees_with_the_installed_torch(cli):
    status, out, err = cli("verify", "--json")
    body = json.loads(out)
    found = {check["name"]: check["status"] for check in body["checks"]}
    assert found == {"compiler": "agree", "binary": "agree", "live": "agree"}
    assert "autograd's are left to the live check" in body["checks"][0]["summary"]
    assert "AutogradMeta" not in body["measured"]["structs"]
    assert (status, body["schema"], body["release"], err) == (0, 1, "2.13", "")


def test_asked_for_by_name_it_compiles_autograd_too(cli):
    status, out, _ = cli("verify", "--check", "compiler", "--json")
    assert (status, json.loads(out)["measured"]["structs"]["AutogradMeta"]["size"]) == (0, 184)


def test_against_another_release_it_compiles_autograd_too(monkeypatch):
    for name in ("binary", "live"):
        monkeypatch.setitem(run.CHECKS, name, lambda *_, name=name: CheckResult(name, "agree", ""))
    assert "AutogradMeta" in verify(release="2.12").checks[0].measured.structs
